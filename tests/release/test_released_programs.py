"""The commands and programs that release 0.1.0 documents still run unchanged."""

import re
from pathlib import Path

import pytest

from tests.support.helpers import ROOT
from tests.support.manual import (
    RUNNABLE_PAGES,
    CodeBlock,
    enter_checkout,
    extract_code_blocks,
    run_code_blocks,
    run_script,
)

pytestmark = pytest.mark.filterwarnings("ignore::tairt.Notice")

# The command line of each example, and a file that it must write.
EXAMPLE_RUNS = {
    "examples/depth_sensor.py": (["assets/horse.ply", "sweep.ply"], "sweep.ply"),
    "examples/figure.py": (["assets/horse.ply", "figure.png"], "figure.png"),
    "examples/opencv_views.py": (["assets/horse.ply", "views"], "views/transforms.json"),
    "examples/simulation.py": (["steps", "splash.mp4"], "splash.mp4"),
}


def load_released_blocks():
    """Return the released code blocks by the path of their page or example."""
    markdown = Path(__file__).with_name("manual-0.1.0.md").read_text()
    _, *parts = re.split(r"^## (.*)$", markdown, flags=re.MULTILINE)
    return {name: extract_code_blocks(section) for name, section in zip(parts[::2], parts[1::2], strict=True)}


def load_current_blocks():
    """Return the code blocks and the examples that tests/test_docs.py runs."""
    page_blocks = {block for page in RUNNABLE_PAGES for block in extract_code_blocks(page.read_text())}
    return page_blocks | {CodeBlock("python", path.read_text().strip()) for path in ROOT.glob("examples/*.py")}


def select_untested_blocks(blocks, tested_blocks):
    """Return the blocks that are not in `tested_blocks`, with the earlier blocks that they may depend on.

    A Python block depends on the variables of earlier Python blocks, and a command on the files of the other blocks.
    """
    last_untested_index = {
        block.language == "python": index for index, block in enumerate(blocks) if block not in tested_blocks
    }
    return [
        block for index, block in enumerate(blocks) if index <= last_untested_index.get(block.language == "python", -1)
    ]


RELEASED_BLOCKS = load_released_blocks()
CURRENT_BLOCKS = load_current_blocks()
UNTESTED_BLOCKS = {name: select_untested_blocks(blocks, CURRENT_BLOCKS) for name, blocks in RELEASED_BLOCKS.items()}


@pytest.mark.parametrize("name", [name for name, blocks in UNTESTED_BLOCKS.items() if blocks])
def test_released_code_runs(name, tmp_path, monkeypatch):
    enter_checkout(tmp_path, monkeypatch)
    if name in EXAMPLE_RUNS:
        arguments, output_path = EXAMPLE_RUNS[name]
        Path("example.py").write_text(UNTESTED_BLOCKS[name][0].code)
        run_script("example.py", *arguments)
        assert Path(output_path).stat().st_size > 0
    else:
        run_code_blocks(UNTESTED_BLOCKS[name], name)


def test_released_manual_is_parsed_completely():
    assert sum(map(len, RELEASED_BLOCKS.values())) == 35


def test_changed_block_is_selected_with_its_prerequisites():
    setup, changed, unchanged = (CodeBlock("python", code) for code in ("a = 1", "b = a", "c = b"))
    command = CodeBlock("sh", "tairt render")
    blocks = [setup, command, changed, unchanged]
    assert select_untested_blocks(blocks, {setup, command, unchanged}) == [setup, changed]
    assert select_untested_blocks(blocks, set(blocks)) == []
