"""Extract the code blocks of a Markdown page, and run them as a user would."""

import re
import runpy
import shlex
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

import tairt
from tairt.cli import main
from tests.support.helpers import ARCH, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE_PAGES = [page for page in PAGES if page.name != "api.md"]  # The blocks of api.md are signatures.

# A fenced block, or an inline render command that names its output, as in the README's gallery.
_BLOCK_PATTERN = re.compile(r"^```(\w+)\n(.*?)^```|`(tairt render [^`]* -o [^`]*)`", re.MULTILINE | re.DOTALL)
# Commands that install, test or benchmark the project, or that need a running cluster.
_SKIPPED_COMMAND_PATTERN = re.compile(
    r"pip install|^ssh |pytest|bench\.py|dask |--scheduler|\.ci/run|python -m tests\."
)
_EXTRA_OPTIONS = {
    "render": ["--size", "48x32", "--samples", "2", "--arch", ARCH],
    "view": ["--port", "0", "--arch", ARCH],
}


class CodeBlock(NamedTuple):
    language: str
    code: str


def extract_code_blocks(markdown):
    return [
        CodeBlock(language or "sh", (fenced_code or inline_code).strip())
        for language, fenced_code, inline_code in _BLOCK_PATTERN.findall(markdown)
    ]


def enter_checkout(directory, monkeypatch):
    """Change to `directory`, link the checkout's input files into it, and start the back end under test."""
    for name in ("assets", "scenes", "examples"):
        (directory / name).symlink_to(ROOT / name)
    monkeypatch.chdir(directory)
    monkeypatch.setattr(tairt.Viewer, "wait", lambda viewer: None)  # as if the user pressed Ctrl-C at once
    tairt.Renderer(tairt.Scene(), ARCH)


def run_script(path, *arguments):
    """Run a Python file as the main program of this process, and return its global variables."""
    with mock.patch.object(sys, "argv", [str(path), *map(str, arguments)]):
        return runpy.run_path(str(path), run_name="__main__")


def run_command_line(line):
    """Run a `tairt` command in this process, with a small image size. Another Python script must only exist."""
    words = shlex.split(line.replace("python scripts/render.py", "tairt render"), comments=True)
    if not words or _SKIPPED_COMMAND_PATTERN.search(line):
        return
    if words[0] == "tairt":
        assert main(words[1:] + _EXTRA_OPTIONS.get(words[1], [])) == 0, line
    else:
        assert words[0] == "python" and (ROOT / words[1]).exists(), line


def run_code_blocks(blocks, page_name):
    """Run `blocks` in order in the current directory.

    Python blocks share their global variables. A TOML block is saved under the file name in its first comment.
    """
    global_variables = {}
    for language, code in blocks:
        if language == "python":
            if "import torch" in code:
                torch = pytest.importorskip("torch")
                if "as_tensors" in code and ARCH == "cuda" and not torch.cuda.is_available():
                    with pytest.raises(tairt.Error, match="PyTorch has no CUDA support"):
                        exec(compile(code, page_name, "exec"), global_variables)
                    continue
            exec(compile(code, page_name, "exec"), global_variables)
        elif language == "toml":
            Path(code.split()[1]).write_text(code)
        elif language == "sh":
            for line in code.splitlines():
                run_command_line(line)
