"""Normalizes any PLY file to the form that trimesh reads correctly and quickly: binary vertices and triangles.

Polygons become fans, and other elements and lists are removed.
"""

from typing import NamedTuple

import numpy as np

from tairt.core import limits
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.io.models.ply_body import ElementData
from tairt.io.models.ply_header import VERTEX_INDICES
from tairt.io.models.triangulate import triangulate_as_fans

ITEMS_PER_CORNER = {VERTEX_INDICES: 1, "texcoord": 2}  # The lists that are retained.


class _NormalizedElement(NamedTuple):
    property_lines: list[str]
    content: bytes | memoryview
    row_count: int
    polygon_sizes: Array | None


def normalize_ply(elements: dict[str, ElementData], encoding: str) -> tuple[bytes, Array | None]:
    """Return the normalized file, and the corner count of each original polygon or None if the faces are unchanged."""
    byte_order = "big" if encoding == "binary_big_endian" else "little"
    header_lines = ["ply", f"format binary_{byte_order}_endian 1.0"]
    chunks = []
    polygon_sizes = None
    for name in ("vertex", "face"):
        if name in elements:
            with error_context(f"element {name}"):
                normalized = _normalize_element(elements[name])
            header_lines += [f"element {name} {normalized.row_count}", *normalized.property_lines]
            chunks.append(normalized.content)
            polygon_sizes = normalized.polygon_sizes
    return b"".join(
        ["\n".join([*header_lines, "end_header\n"]).encode(errors="backslashreplace"), *chunks]
    ), polygon_sizes


def _normalize_element(data: ElementData) -> _NormalizedElement:
    """Rewrite an element with its scalars and its per-corner lists, and with one row for each triangle."""
    element = data.element
    properties = element.properties
    offsets = dict(zip(properties, data.offsets.T, strict=True))
    length_dtypes = {name: prop.length_dtype for name, prop in properties.items() if prop.length_dtype is not None}
    lengths = {name: data.gather_values(dtype, offsets[name]).astype(np.int64) for name, dtype in length_dtypes.items()}
    corner_counts = np.maximum(lengths.get(VERTEX_INDICES, np.zeros(1, np.int64)), 0)
    # For each per-corner list, the rows in which it has a value for every corner.
    complete_masks = {
        name: lengths[name] == item_count * corner_counts
        for name, item_count in ITEMS_PER_CORNER.items()
        if name in lengths and VERTEX_INDICES in lengths
    }

    stored_dtypes = {name: prop.stored_dtype for name, prop in properties.items()}
    output_dtypes = {
        name: np.dtype(dtype.str[0] + "i8") if name == VERTEX_INDICES and dtype.kind == "f" else dtype
        for name, dtype in stored_dtypes.items()
        if name not in lengths or (name in complete_masks and complete_masks[name].any())
    }
    property_lines = [
        f"property {'list uchar ' if name in lengths else ''}{dtype.name} {name}"
        for name, dtype in output_dtypes.items()
    ]

    # Fast path: an element that is already normalized is not copied.
    has_normalized_lists = all(dtype == np.uint8 and corner_counts[0] == 3 for dtype in length_dtypes.values())
    if data.stride and has_normalized_lists and output_dtypes == stored_dtypes:
        return _NormalizedElement(property_lines, data.body[: data.byte_count], element.row_count, None)

    polygon_sizes = None
    source_rows = np.arange(element.row_count)
    corner_indices = np.empty(0)
    if VERTEX_INDICES in lengths:
        polygon_sizes = np.broadcast_to(corner_counts, element.row_count)
        limits.check_limit(int(np.maximum(polygon_sizes - 2, 0).sum()), limits.MAX_PRIMITIVE_COUNT, "triangles")
        source_rows, corner_indices = triangulate_as_fans(polygon_sizes)
    row_count = len(source_rows)

    columns = []
    for name, output_dtype in output_dtypes.items():
        stored_dtype = stored_dtypes[name]
        starts = data.get_offsets(name, source_rows)
        if name not in lengths:
            columns.append(data.gather_values(stored_dtype, starts))
            continue
        item_count = ITEMS_PER_CORNER[name]
        is_complete = np.broadcast_to(complete_masks[name], element.row_count)[source_rows, None]
        item_indices = corner_indices[..., None] * item_count + np.arange(item_count)
        item_offsets = stored_dtype.itemsize * item_indices.reshape(row_count, 3 * item_count)
        item_offsets += starts[:, None] + length_dtypes[name].itemsize
        # An incomplete list reads offset 0, which is in bounds, and is then set to zero.
        items = data.gather_values(stored_dtype, item_offsets * is_complete)
        if output_dtype != stored_dtype and (is_fractional := items != np.floor(items)).any():
            row = source_rows[np.argwhere(is_fractional)[0, 0]]
            raise Error(f"row {row}: expected an integer index, got {items[is_fractional][0]:g}")
        columns.append(np.full(row_count, 3 * item_count, np.uint8))
        columns.append(np.where(is_complete, items, 0).astype(output_dtype))
    byte_columns = [column.view(np.uint8).reshape(row_count, -1) for column in columns if row_count]
    content = np.hstack(byte_columns).tobytes() if byte_columns else b""
    return _NormalizedElement(property_lines, content, row_count, polygon_sizes)
