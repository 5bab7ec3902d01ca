"""Validated access to the JSON document of a glTF file."""

import reprlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.io.gltf.container import Json
from tairt.io.parsing import wrap_parse_errors


@contextmanager
def locate_errors(location: str) -> Iterator[None]:
    """Report any exception in the block as an `Error` at `location`, such as "nodes[3]"."""
    with error_context(location), wrap_parse_errors("glTF"):
        yield


def check_index(index: Any, count: int, section: str) -> int:
    """Return `index` if it selects one of the `count` entries of `section`. Python would accept a negative one."""
    if isinstance(index, bool) or not isinstance(index, int | float) or not 0 <= index < count or index % 1:
        raise Error(f"{section}[{reprlib.repr(index)}] does not exist; the array has {count} entries")
    return int(index)


def get_entry(owner: Json, section: str, index: Any) -> Json:
    """Return `owner[section][index]`."""
    entries = owner.get(section, [])
    return entries[check_index(index, len(entries), section)]


def make_unique_names(names: Sequence[object]) -> list[str]:
    """Replace a missing name by its index, and append the index to a repeated one."""
    unique_names: dict[str, None] = {}
    for index, name in enumerate(names):
        text = " ".join(str(name or "").split()) or str(index)
        while text in unique_names:
            text += f" ({index})"
        unique_names[text] = None
    return list(unique_names)


def find_name(category: str, key: object, names: Sequence[str]) -> int:
    """Return the index in `names` that `key` selects: a name, in any letter case, or else an index."""
    if isinstance(key, bool) or not isinstance(key, str | int):
        raise Error(f"{category}: expected a name or an index, got {reprlib.repr(key)}")
    if key in names:
        return names.index(key)
    text = " ".join(str(key).split()).lower()
    for candidates in ([str(index) for index in range(len(names))], [name.lower() for name in names]):
        if text in candidates:
            return candidates.index(text)
    raise make_unknown_name_error(category, key, names)
