"""Reads the points3D.bin or points3D.txt of a COLMAP model as a point cloud."""

import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tairt.core import limits
from tairt.core.errors import error_context
from tairt.io.cameras.colmap_files import BinaryReader, iterate_lines
from tairt.io.input_files import get_stem, get_suffix
from tairt.io.models.mesh_data import MeshData
from tairt.io.parsing import wrap_parse_errors

TRACK_ELEMENT_BYTES = 8
COLUMN_COUNT = 7  # x, y, z, red, green, blue and the reprojection error


def is_colmap_points(path: Path) -> bool:
    return get_stem(path).lower() == "points3d" and get_suffix(path) in (".bin", ".txt")


def read_colmap_points(path: Path, content: bytes) -> list[MeshData]:
    """Read the points in the file's order, with their colors, and their reprojection errors as the property "error"."""
    values = array.array("d")
    for row in (_iterate_binary_rows if get_suffix(path) == ".bin" else _iterate_text_rows)(content):
        values.extend(row)
        limits.check_limit(len(values) // COLUMN_COUNT, limits.MAX_PRIMITIVE_COUNT, "points")
    rows = np.frombuffer(values).reshape(-1, COLUMN_COUNT)
    return [MeshData(rows[:, :3], colors=rows[:, 3:6].astype(np.uint8), vertex_properties={"error": rows[:, 6]})]


def _iterate_binary_rows(content: bytes) -> Iterator[Sequence[float]]:
    reader = BinaryReader(content)
    for location in reader.iterate_records():
        with error_context(location):
            _, *row, track_length = reader.read_values("Q3d3BdQ")
            reader.skip_bytes(TRACK_ELEMENT_BYTES * track_length)
        yield row


def _iterate_text_rows(content: bytes) -> Iterator[Sequence[float]]:
    for location, line in iterate_lines(content):
        if line:
            with error_context(location), wrap_parse_errors("point"):
                _, x, y, z, red, green, blue, error = line.split(maxsplit=COLUMN_COUNT + 1)[: COLUMN_COUNT + 1]
                row = (*map(float, (x, y, z)), *bytes(map(int, (red, green, blue))), float(error))
            yield row
