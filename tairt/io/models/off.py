"""Reads OFF models. trimesh's OFF reader discards colors."""

import re
from pathlib import Path

import numpy as np

from tairt.core import limits
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.io.models.colors import decode_file_colors, fill_missing_colors, select_color_source
from tairt.io.models.mesh_data import MeshData
from tairt.io.models.tokens import TokenizedText, expand_ranges
from tairt.io.models.triangulate import split_into_fans, to_faces, triangulate_concave_faces
from tairt.io.parsing import warn_about_file

# ModelNet's files have no space between the keyword and the vertex count.
HEADER_PATTERN = re.compile(
    rb"\s*(?P<uv>ST)?C?(?P<normals>N)?OFF\s*(?P<vertex_count>\d{1,18})\s+(?P<face_count>\d{1,18})(?=\s)", re.IGNORECASE
)
MIN_LINE_BYTES = len("0 0 0\n")


def check_off_limits(prefix: bytes, size: int) -> None:
    """Raise `LimitError` if a file of `size` bytes that starts with `prefix` has too many vertices, faces or points."""
    if header := HEADER_PATTERN.match(TokenizedText(prefix).characters.data):
        vertex_count = int(header["vertex_count"])
        face_count = int(header["face_count"])
        if size >= MIN_LINE_BYTES * (vertex_count + face_count):  # otherwise, it is truncated
            limits.check_limit(vertex_count, limits.MAX_VERTEX_COUNT, "vertices")
            limits.check_limit(
                face_count or vertex_count, limits.MAX_PRIMITIVE_COUNT, "faces" if face_count else "points"
            )


def read_off(path: Path, content: bytes) -> list[MeshData]:
    """Parse the `content` of the OFF file `path` into one mesh or one point cloud."""
    text = TokenizedText(content)
    if not (header := HEADER_PATTERN.match(text.characters.data)):
        raise Error("not an ASCII OFF file: it does not start with 'OFF' and the vertex and face counts")
    vertex_count = int(header["vertex_count"])
    face_count = int(header["face_count"])
    first_line = text.first_tokens.searchsorted(text.offsets.searchsorted(header.end()))
    tokens = text.first_tokens[first_line:]
    counts = text.token_counts[first_line:]
    if len(tokens) < (line_count := vertex_count + face_count):
        raise Error(f"the file is truncated: it has {len(tokens):,} data lines, but its header declares {line_count:,}")
    if not vertex_count:
        return []
    limits.check_limit(vertex_count, limits.MAX_VERTEX_COUNT, "vertices")
    if extra_count := len(tokens) - line_count:
        if _are_faces(text, tokens[line_count:], counts[line_count:]):
            warn_about_file(
                path, f"the header declares {face_count:,} faces, but {face_count + extra_count:,} are read"
            )
            line_count = len(tokens)
        else:
            location = text.describe_token(tokens[line_count])
            warn_about_file(path, f"{extra_count:,} line(s) beyond the header's counts are ignored, from {location} on")

    mesh = _read_vertices(text, tokens[:vertex_count], counts[:vertex_count], header)
    if line_count > vertex_count:
        _read_faces(path, text, tokens[vertex_count:line_count], counts[vertex_count:line_count], mesh)
    return [mesh]


def _are_faces(text: TokenizedText, tokens: Array, counts: Array) -> bool:
    try:
        sizes = text.parse_rows(tokens, 1)[:, 0]
    except Error:
        return False
    return bool(((sizes >= 3) & (sizes < counts)).all())


def _check_value_counts(text: TokenizedText, tokens: Array, counts: Array, min_counts: Array | int) -> None:
    for index in np.flatnonzero(counts < min_counts)[:1]:
        min_count = np.broadcast_to(min_counts, len(counts))[index]
        problem = "the file is truncated: " if tokens[index] == text.first_tokens[-1] else ""
        raise Error(
            f"{text.describe_token(tokens[index])}: {problem}expected {min_count:g} numbers, got {counts[index]}"
        )


def _read_vertices(text: TokenizedText, tokens: Array, counts: Array, header: re.Match[bytes]) -> MeshData:
    """Read lines of a position, an optional normal, an optional color and an optional UV."""
    color_column = 6 if header["normals"] else 3
    required_count = color_column + (2 if header["uv"] else 0)
    _check_value_counts(text, tokens, counts, required_count)
    return MeshData(
        text.parse_rows(tokens, 3),
        normals=text.parse_rows(tokens + 3, 3) if header["normals"] else None,
        colors=_parse_colors(text, tokens + color_column, counts - required_count >= 3),
        uv=text.parse_rows(tokens + counts - 2, 2) if header["uv"] else None,
    )


def _read_faces(path: Path, text: TokenizedText, tokens: Array, counts: Array, mesh: MeshData) -> None:
    """Read lines of a corner count, the vertex indices and an optional color into `mesh`."""
    numbers = text.parse_tokens(tokens, counts)
    rows = tokens - tokens[0]
    sizes = numbers[rows]
    for index in np.flatnonzero(~((sizes >= 0) & (sizes == np.floor(sizes))))[:1]:
        raise Error(f"{text.describe_token(tokens[index])}: expected a face's vertex count, got {sizes[index]:g}")
    _check_value_counts(text, tokens, counts, sizes + 1)
    sizes = sizes.astype(np.int64)
    fans = split_into_fans(path, sizes, lambda index: text.describe_token(tokens[index]))
    faces = to_faces(fans.select_corners(numbers[expand_ranges(rows + 1, sizes)]), len(mesh.vertices), fans.polygon_ids)
    mesh.faces = triangulate_concave_faces(mesh.vertices, faces, sizes)
    mesh.polygon_ids = fans.polygon_ids

    color_counts = counts - sizes - 1
    if (color_counts == 1).any():
        warn_about_file(path, "face colors that are colormap indices are ignored")
    if (colors := _parse_colors(text, tokens + sizes + 1, color_counts >= 3)) is not None:
        mesh.face_colors = colors if fans.polygon_ids is None else colors[fans.polygon_ids]
    select_color_source(path, mesh)


def _parse_colors(text: TokenizedText, tokens: Array, has_color: Array) -> Array | None:
    """Parse the colors at `tokens` (N,) into linear RGB (N, 3). Integers span 0 to 255, and decimals 0 to 1."""
    if not has_color.any():
        return None
    tokens = tokens[has_color]
    colors = text.parse_rows(tokens, 3)
    points = np.flatnonzero(text.characters == ord("."))
    is_decimal = points.searchsorted(text.offsets[tokens]) < points.searchsorted(text.offsets[tokens + 3])
    colors[is_decimal] = decode_file_colors(colors[is_decimal])
    # The format %g prints the decimal 1.0 as "1".
    colors[~is_decimal] = decode_file_colors(colors[~is_decimal], 255 if (colors[~is_decimal] > 1).any() else 1)
    return fill_missing_colors(colors, has_color)
