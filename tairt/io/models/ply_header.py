"""Parses the header of a PLY file."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tairt.core.errors import Error, make_unknown_name_error
from tairt.io.parsing import decode_text

MAX_HEADER_BYTES = 1 << 20
MAGIC_PATTERN = re.compile(rb"(?:\xef\xbb\xbf)?\s*ply\b", re.IGNORECASE)
END_PATTERN = re.compile(rb"(?<=[\r\n])[ \t]*end_header[ \t]*(\r?\n|\r|\Z)", re.IGNORECASE)
C_TYPE_NAMES = ("char", "uchar", "short", "ushort", "int", "uint", "int64", "uint64", "float", "double")
SIZED_TYPE_NAMES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64")
DTYPE_NAMES = dict(zip(C_TYPE_NAMES, SIZED_TYPE_NAMES, strict=True)) | {name: name for name in SIZED_TYPE_NAMES}
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
VERTEX_INDICES = "vertex_indices"


class Property(NamedTuple):
    """The types of a scalar or list property. An ASCII body is converted to float64 before it is read."""

    declared_dtype: np.dtype
    stored_dtype: np.dtype
    length_dtype: np.dtype | None  # The stored type of a list's length; None for a scalar.

    @property
    def min_byte_count(self) -> int:
        return (self.stored_dtype if self.length_dtype is None else self.length_dtype).itemsize


@dataclass
class Element:
    row_count: int = 0
    properties: dict[str, Property] = field(default_factory=dict)


@dataclass
class Header:
    body_offset: int
    line_count: int
    encoding: str = ""  # A key of BYTE_ORDERS.
    elements: dict[str, Element] = field(default_factory=dict)
    texture_references: list[str] = field(default_factory=list)


def parse_header(content: bytes) -> Header:
    """Parse the header at the start of `content`. Element and property names are converted to lowercase."""
    if not MAGIC_PATTERN.match(content):
        raise Error("not a PLY file: it does not start with 'ply'")
    if not (end := END_PATTERN.search(content, 0, MAX_HEADER_BYTES)):
        raise Error("the PLY header is truncated: it has no 'end_header'")
    lines = decode_text(content[: end.start()]).split("\n")
    header = Header(body_offset=end.end(), line_count=len(lines))
    element = Element()
    for line_number, line in enumerate(lines, 1):
        match line.lower().split():
            case ["format", encoding, *_] if encoding in BYTE_ORDERS:
                header.encoding = encoding
            case ["element", name, count] if (
                count.isdecimal() and len(count) < 19 and header.encoding and name not in header.elements
            ):
                element = header.elements[name] = Element(int(count))
            case ["property", "list", length_type, item_type, name] if header.encoding:
                item_dtypes = _parse_type(item_type, header.encoding)
                _, length_dtype = _parse_type(length_type, header.encoding)
                element.properties[name.replace("vertex_index", VERTEX_INDICES)] = Property(*item_dtypes, length_dtype)
            case ["property", type_name, name] if header.encoding and name not in element.properties:
                element.properties[name] = Property(*_parse_type(type_name, header.encoding), None)
            case ["comment", "texturefile", _, *_]:
                header.texture_references.append(line.split(maxsplit=2)[2].strip())
            case ["format" | "element" | "property", *_]:
                raise Error(f"line {line_number}: invalid header line {line.strip()[:60]!r}")
    return header


def _parse_type(name: str, encoding: str) -> tuple[np.dtype, np.dtype]:
    """Return the declared and the stored dtype of the PLY type `name`."""
    if name not in DTYPE_NAMES:
        raise make_unknown_name_error("type", name, DTYPE_NAMES)
    dtype = np.dtype(DTYPE_NAMES[name])
    return dtype, np.dtype("f8" if encoding == "ascii" else BYTE_ORDERS[encoding] + dtype.char)
