"""The registry of the current job's input files, which `tairt.io.output_files` never replaces."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_input_paths: ContextVar[set[str] | None] = ContextVar("input_paths", default=None)


@contextmanager
def track_inputs() -> Iterator[set[str]]:
    """Yield the set of resolved paths that `register_input` gets in the block. Nested blocks share the outermost."""
    outer_paths = _input_paths.get()
    input_paths = set() if outer_paths is None else outer_paths
    token = _input_paths.set(input_paths)
    try:
        yield input_paths
    finally:
        _input_paths.reset(token)


def register_input(path: Path) -> None:
    """Register `path` as an input of the enclosing `track_inputs` block, if there is one."""
    if (input_paths := _input_paths.get()) is not None:
        input_paths.add(os.path.realpath(path))


def is_input(path: Path) -> bool:
    """Return whether `path`, with symbolic links resolved, is a registered input."""
    input_paths = _input_paths.get()
    return input_paths is not None and os.path.realpath(path) in input_paths
