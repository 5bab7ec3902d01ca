"""Locates the elements in the body of a PLY file. An ASCII body is first converted to float64 values."""

import array
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tairt.core import limits
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.io.models.ply_header import VERTEX_INDICES, Element, Header
from tairt.io.models.tokens import TokenizedText, expand_ranges
from tairt.io.parsing import is_padding, warn_about_file

MAX_ROW_COUNTS = {"vertex": limits.MAX_VERTEX_COUNT, "face": limits.MAX_PRIMITIVE_COUNT}
ASCII_VALUE_BYTES = 8


class ElementData(NamedTuple):
    """The rows of an element, at the start of `body`."""

    element: Element
    body: memoryview
    offsets: Array  # The byte offset of each property: (1, P) if `stride` is not 0, otherwise (rows, P).
    stride: int  # The byte count of every row, or 0 if their list lengths differ.
    byte_count: int

    def gather_values(self, dtype: np.dtype, offsets: Array) -> Array:
        """Read one value of `dtype` at each of the byte `offsets`, which need not be aligned."""
        return np.ndarray(max(len(self.body) - dtype.itemsize + 1, 0), dtype, self.body, strides=(1,))[offsets]

    def get_offsets(self, name: str, rows: Array | None = None) -> Array:
        """Return the byte offset of the property `name` in each of `rows`, which default to all."""
        offsets = self.offsets[:, list(self.element.properties).index(name)]
        rows = np.arange(self.element.row_count) if rows is None else rows
        return offsets + self.stride * rows if self.stride else offsets[rows]

    def read_scalars(self, name: str, rows: Array | None = None) -> Array:
        """Read the scalar property `name` of `rows`, which default to all."""
        if name not in self.element.properties or self.element.properties[name].length_dtype is not None:
            raise Error(f"the scalar property {name!r} is missing")
        return self.gather_values(self.element.properties[name].stored_dtype, self.get_offsets(name, rows))

    def read_lists(self, name: str) -> tuple[Array, Array]:
        """Return the length (rows,) of each row's list `name`, and the concatenated items."""
        prop = self.element.properties.get(name)
        if prop is None or prop.length_dtype is None:
            raise Error(f"the list property {name!r} is missing")
        offsets = self.get_offsets(name)
        lengths = np.maximum(self.gather_values(prop.length_dtype, offsets).astype(np.int64), 0)
        item_offsets = prop.stored_dtype.itemsize * expand_ranges(np.zeros_like(lengths), lengths)
        item_offsets += np.repeat(offsets + prop.length_dtype.itemsize, lengths)
        return lengths, self.gather_values(prop.stored_dtype, item_offsets)


def locate_elements(path: Path, content: bytes, header: Header) -> dict[str, ElementData]:
    """Locate each element that has rows. The last one's row count is corrected if more rows follow it."""
    validate_header(header, len(content) - header.body_offset)
    elements = {name: element for name, element in header.elements.items() if element.row_count and element.properties}
    # A writer that streams its rows may have left the last count 0.
    empty_elements = {
        name: item for name, item in list(header.elements.items())[-1:] if not item.row_count and item.properties
    }
    body = memoryview(content)[header.body_offset :]
    if header.encoding == "ascii":
        text = TokenizedText(bytes(body), first_line_number=header.line_count + 1)
        numbers = text.parse_tokens(text.first_tokens, text.token_counts)
        for candidates in (elements | empty_elements, elements) if empty_elements else (elements,):
            if located := _locate_lines(path, candidates, text, numbers):
                return located
        body = numbers.view(np.uint8).data

    located = {}
    for name, element in elements.items():
        with error_context(f"element {name}"):
            located[name] = _locate_rows(body, element)
        body = body[located[name].byte_count :]
    if header.encoding == "ascii" and len(body):
        raise Error(f"the file has {len(body) // ASCII_VALUE_BYTES:,} more numbers than its header declares")
    if is_padding(bytes(body)):
        return located
    last_rows = {name: data.body for name, data in list(located.items())[-1:]}
    for name, rows in (dict.fromkeys(empty_elements, body) | last_rows).items():
        if data := _locate_remaining_rows(rows, header.elements[name]):
            warn_about_file(
                path, _describe_corrected_count(name, header.elements[name].row_count, data.element.row_count)
            )
            return located | {name: data}
    warn_about_file(path, f"{len(body):,} bytes beyond the header's counts are ignored")
    return located


def validate_header(header: Header, body_size: int) -> None:
    """Reject row counts that are too large, before any memory is allocated for them."""
    for name, element in header.elements.items():
        # An ASCII value is at least a digit and a separator, which the last value may omit.
        min_row_size = sum(
            2 if header.encoding == "ascii" else prop.min_byte_count for prop in element.properties.values()
        )
        if element.row_count * min_row_size > body_size + 1:
            raise Error(f"the file is truncated: it is too short for {element.row_count:,} rows of element {name!r}")
        if name in MAX_ROW_COUNTS:
            limits.check_limit(element.row_count, MAX_ROW_COUNTS[name], f"rows of element {name!r}")
    if "vertex" in header.elements and header.elements.keys().isdisjoint(("face", "tristrips")):
        limits.check_limit(header.elements["vertex"].row_count, limits.MAX_PRIMITIVE_COUNT, "points")
    if VERTEX_INDICES in header.elements.get("vertex", Element()).properties:
        raise Error(f"element 'vertex' has the list {VERTEX_INDICES!r}; the line 'element face' may be missing")


def _describe_corrected_count(name: str, declared_count: int, row_count: int) -> str:
    return f"the header declares {declared_count:,} rows of element {name!r}, but {row_count:,} are read"


def _locate_remaining_rows(body: memoryview, element: Element) -> ElementData | None:
    """Locate rows of equal size that fill `body`, whatever the row count of `element`, or return None."""
    with suppress(Error):
        _, stride = _scan_rows(body, element, 1)
        if len(body) % stride == 0:
            return _locate_uniform_rows(body, Element(len(body) // stride, element.properties))
    return None


def _locate_lines(
    path: Path, elements: dict[str, Element], text: TokenizedText, numbers: Array
) -> dict[str, ElementData] | None:
    """Locate ASCII elements that have one row on each line. Return None if there are too few lines, or one is short."""
    located = {}
    messages = []
    first_line = 0
    for index, (name, element) in enumerate(elements.items()):
        is_last = index == len(elements) - 1
        lines = slice(first_line, None if is_last else first_line + element.row_count)
        first_line += element.row_count
        if max(first_line, lines.start + 1) > len(text.first_tokens):
            return None
        starts = text.first_tokens[lines]
        counts = text.token_counts[lines]
        if (data := _locate_line_rows(Element(len(starts), element.properties), numbers, starts, counts)) is None:
            return None
        located[name] = data
        extra_count = counts.sum() - data.byte_count // ASCII_VALUE_BYTES
        if len(starts) > element.row_count:
            if extra_count:  # The surplus lines may belong to another element.
                return None
            messages.append(_describe_corrected_count(name, element.row_count, len(starts)))
        elif extra_count:
            messages.append(f"element {name!r} has {extra_count:,} undeclared value(s), which are ignored")
    for message in messages:
        warn_about_file(path, message)
    return located


def _locate_line_rows(element: Element, numbers: Array, starts: Array, counts: Array) -> ElementData | None:
    """Locate rows that have `counts` (N,) of `numbers` from `starts` (N,) on. `byte_count` excludes extra values."""
    numbers = numbers[starts[0] :]
    starts = starts - starts[0]
    body = numbers.view(np.uint8).data
    if (counts == counts[0]).all():
        with suppress(Error):
            data = _locate_uniform_rows(body, element)
            if data and data.stride == ASCII_VALUE_BYTES * counts[0]:
                return data
    if len(element.properties) > counts.min():
        return None
    columns = []
    cursors = starts
    ends = starts + counts
    for prop in element.properties.values():
        columns.append(cursors)
        if prop.length_dtype is not None:
            lengths = numbers.take(cursors, mode="clip")
            if not ((lengths >= 0) & (lengths < counts) & (lengths == np.floor(lengths))).all():
                return None
            cursors = cursors + lengths.astype(np.int64)
        cursors = cursors + 1
    if (cursors > ends).any():
        return None
    offsets = ASCII_VALUE_BYTES * np.column_stack(columns)
    return ElementData(element, body, offsets, 0, ASCII_VALUE_BYTES * int((cursors - starts).sum()))


def _create_struct(dtype: np.dtype) -> struct.Struct:
    # NumPy's "l" has 8 bytes, and struct's has 4.
    return struct.Struct((">" if dtype.byteorder == ">" else "<") + {"l": "q", "L": "Q"}.get(dtype.char, dtype.char))


def _scan_rows(body: memoryview, element: Element, row_count: int) -> tuple[Array, int]:
    """Return the byte offset of each property in the first `row_count` rows (row_count, P), and their end offset."""
    fields = [
        (prop.stored_dtype.itemsize, None if prop.length_dtype is None else _create_struct(prop.length_dtype))
        for prop in element.properties.values()
    ]
    offsets = array.array("q")
    offset = 0
    try:
        for _ in range(row_count):
            for item_size, length_struct in fields:
                offsets.append(offset)
                if length_struct:
                    offset += length_struct.size + item_size * max(int(length_struct.unpack_from(body, offset)[0]), 0)
                else:
                    offset += item_size
    except (struct.error, OverflowError, ValueError):
        offset = len(body) + 1
    if offset > len(body):
        raise Error(f"the file is truncated: it has fewer than the {element.row_count:,} rows that its header declares")
    return np.reshape(offsets, (row_count, len(fields))), offset


def _locate_uniform_rows(body: memoryview, element: Element) -> ElementData | None:
    """Locate the rows without a scan if every list has the same length as in the first row, or return None."""
    first_offsets, stride = _scan_rows(body, element, 1)
    if stride * element.row_count > len(body):
        return None
    for prop, offset in zip(element.properties.values(), first_offsets[0], strict=True):
        if prop.length_dtype is not None:
            lengths = np.ndarray(element.row_count, prop.length_dtype, body, offset, (stride,))
            if not (lengths == lengths[0]).all():
                return None
    return ElementData(element, body, first_offsets, stride, stride * element.row_count)


def _locate_rows(body: memoryview, element: Element) -> ElementData:
    if data := _locate_uniform_rows(body, element):
        return data
    offsets, byte_count = _scan_rows(body, element, element.row_count)
    return ElementData(element, body, offsets, 0, byte_count)
