"""Resolves the references in a model file, and confines them to directories near the model.

A model is untrusted input: it can name any file, whose bytes `convert` would copy into its output.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.core.input_files import register_input
from tairt.core.types import PathLike

MAX_COMPONENT_COUNT = 64  # Of a reference. The search takes time quadratic in this count.


class _Policy(NamedTuple):
    """The directories that references may lead to, with symbolic links resolved."""

    model_directory: Path
    asset_root: Path | None = None

    def is_permitted(self, path: Path) -> bool:
        path = _resolve_links(path)
        if any(root and path.is_relative_to(root) for root in self):
            return True
        parent = self.model_directory.parent
        home = _resolve_links(Path(os.path.expanduser("~")))  # noqa: PTH111 (Path.home raises for an unknown user)
        # The parent gives no access to the home directory, whether it is that directory or contains it.
        is_through_home = home.is_relative_to(parent) and path.is_relative_to(home)
        return parent != parent.parent and path.is_relative_to(parent) and not is_through_home


_active_policy: ContextVar[_Policy | None] = ContextVar("reference_policy", default=None)


def _resolve_links(path: Path) -> Path:
    return Path(os.path.realpath(path))


@contextmanager
def confine_references(model_path: Path, asset_root: PathLike | None) -> Iterator[None]:
    """Permit references to the directory of `model_path`, its parent and `asset_root` until the block ends."""
    root = None
    if asset_root is not None:
        with error_context("asset_root"):
            root = _resolve_links(validation.to_path(asset_root))
            if not root.is_dir():
                raise Error(f"{asset_root}: no such directory")
    token = _active_policy.set(_Policy(_resolve_links(model_path.parent), root))
    try:
        yield
    finally:
        _active_policy.reset(token)


def resolve_reference(directory: Path, reference: str, description: str) -> Path:
    """Return the first permitted file of `list_matching_files`, or raise an `Error` that says why there is none.

    description: the noun for the message, such as "texture". Outside `confine_references`, `directory` is taken as
    the model's directory.
    """
    policy = _active_policy.get() or _Policy(_resolve_links(directory))
    paths = list_matching_files(directory, reference)
    if path := next(filter(policy.is_permitted, paths), None):
        return path
    subject = f"the {description} {reference[:200]!r}"
    if not paths:
        raise Error(f"{subject} is missing")
    raise Error(
        f"{subject} is not read, because it is outside the model's directory; "
        f"to permit it, pass --asset-root or asset_root= with {str(_resolve_links(paths[0]).parent)!r}"
    )


def list_matching_files(directory: Path, reference: str) -> list[Path]:
    """List the local files, permitted or not, that match `reference`, which may have been written on another machine.

    The reference is tried in full, then with its leading components removed one at a time, relative to `directory`.
    Components match case-insensitively.
    """
    reference_path = PureWindowsPath(reference.strip().strip('"'))  # Accepts both path separators.
    paths = [Path(reference_path.as_posix())] if reference_path.root and not reference_path.drive else []
    components = reference_path.parts[1:] if reference_path.anchor else reference_path.parts
    components = components[-MAX_COMPONENT_COUNT:]
    paths += [_join_ignoring_case(directory, components[start:]) for start in range(len(components))]
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (Path.is_file raises for a long name)


def _join_ignoring_case(directory: Path, components: tuple[str, ...]) -> Path:
    path = directory
    for name in components:
        path /= name
        with suppress(OSError, ValueError):
            if not path.exists():
                path = min(
                    (entry for entry in path.parent.iterdir() if entry.name.lower() == name.lower()), default=path
                )
    return path


def register_referenced_file(directory: Path, reference: str) -> None:
    """Register the files that match `reference` as inputs, without reading them."""
    for path in list_matching_files(directory, reference):
        register_input(path)
