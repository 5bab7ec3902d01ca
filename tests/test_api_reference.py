"""The generator of docs/api.md formats attrs classes, keyword options and docstrings. CI checks that it is current."""

import runpy
from typing import TypedDict, Unpack

import attrs
import pytest

import tairt
from tests.support.helpers import ROOT


@attrs.define
class Disk:
    radius: float = attrs.field(converter=float)
    tags: list[str] = attrs.field(factory=list)
    is_open: bool = attrs.field(default=False, kw_only=True)


class DiskOptions(TypedDict, total=False):
    """Options of `create_disk`."""

    is_open: bool


def create_disk(radius: float = 1, **options: Unpack[DiskOptions]) -> "Disk":
    """Create a disk.

    radius: in world units,
        greater than 0. options: passed to `Disk`.
    """
    return Disk(radius, **options)


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(ROOT / "scripts" / "generate_api_reference.py"))


def test_attrs_signature_has_field_types_and_defaults(generator):
    expected = "class Disk(radius: float, tags: list[str] = ..., *, is_open: bool = False)"
    assert generator["format_class_signature"](Disk) == expected


def test_function_entry_lists_parameters_and_links_its_options(generator):
    writer = generator["ReferenceWriter"]()
    assert list(writer.describe_function("create_disk", create_disk)) == [
        "```python\ncreate_disk(radius: float = 1, **options: Unpack[DiskOptions]) -> Disk\n```",
        "Create a disk.\n\n- `radius`: in world units,\n  greater than 0.\n- `options`: passed to `Disk`.",
        "Keyword options: [`DiskOptions`](#diskoptions).",
    ]
    assert list(writer.describe_option_types())[1:] == [
        "### DiskOptions",
        "Options of `create_disk`.",
        "```python\nis_open: bool\n```",
    ]


def test_reference_has_an_entry_for_every_export(generator):
    lines = generator["generate_reference"]().splitlines()
    assert [name for name in tairt.__all__ if f"### {name}" not in lines] == []
