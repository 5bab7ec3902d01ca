"""Reads OBJ models.

trimesh loads the positions and the faces' position indices, from text that is normalized to a form that it reads
correctly, quickly and in the file's order. It reorders the vertices if it is given UVs, normals or materials, so those
are attached afterwards.
"""

import io
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tairt.core import limits
from tairt.core.errors import Error
from tairt.core.interrupts import defer_interrupt
from tairt.core.types import Array
from tairt.io.input_files import read_text
from tairt.io.models.colors import decode_file_colors, fill_missing_colors
from tairt.io.models.mesh_data import FaceGroup, MeshData
from tairt.io.models.mtl import MaterialLibrary, read_statements, resolve_library_names
from tairt.io.models.seams import assign_corner_attributes
from tairt.io.models.tokens import NEWLINE, TokenizedText, expand_ranges
from tairt.io.models.triangulate import Fans, split_into_fans, triangulate_concave_faces
from tairt.io.parsing import decode_text, warn_about_file

MIN_VALUE_COUNTS = {"v": 3, "vt": 1, "vn": 3}
# Grouping and display attributes, which do not affect the geometry, and the details of free-form geometry.
IGNORED_KEYWORDS = ("g", "o", "s", "mg", "lod", "bevel", "c_interp", "d_interp", "usemap", "maplib", "ctech", "stech")
FREE_FORM_DETAIL_KEYWORDS = ("vp", "cstype", "deg", "bmat", "step", "parm", "trim", "hole", "scrv", "sp", "end", "con")
FREE_FORM_KEYWORDS = ("surf", "curv", "curv2")
# trimesh's time is proportional to the number of face lines, so the indices are passed in long lines of equal length.
INDICES_PER_LINE = 1024


class _Statements(NamedTuple):
    """The lines of one keyword: the token of the keyword (N,), and the number of values after it (N,)."""

    tokens: Array
    value_counts: Array


class _Corners(NamedTuple):
    """The corners of all faces, each of the form `v`, `v/vt`, `v//vn` or `v/vt/vn`."""

    tokens: Array  # (C,)
    # Up to four arrays (C,). Field k is the characters from boundaries[k], its separator, to boundaries[k + 1].
    boundaries: list[Array]


def register_obj_references(path: Path) -> None:
    """Register the MTL files of an OBJ file, and all of their maps, as inputs."""
    text = read_text(path)
    if "\\" in text:
        text = re.sub(r"(?m)^([^#\n]*)\\[ \t]*\n", r"\1 ", text)
    # The literal newline lets the regular expression engine skip from line to line.
    for argument in dict.fromkeys(re.findall(r"\n[ \t]*(?i:mtllib)[ \t]+(\S.*)", "\n" + text)):
        with suppress(Error, OSError):  # An unreadable library must not hide the later ones.
            for library_path in filter(None, resolve_library_names(path.parent, argument.strip(" \t")).values()):
                read_statements(library_path)


def read_obj(path: Path, content: bytes) -> list[MeshData]:
    """Parse the `content` of the OBJ file `path` into one mesh or one point cloud."""
    if b"\0" in content[:512].rstrip(b"\0"):
        raise Error("not an OBJ file: it is binary, or UTF-16 text that must be saved as UTF-8")
    text = TokenizedText(content, has_continuations=True)
    statements, other_tokens = _group_statements(text)
    library = MaterialLibrary(path)
    for argument in dict.fromkeys(filter(None, text.get_arguments(statements["mtllib"].tokens, "mtllib"))):
        library.add_files(decode_text(argument))
    if not len(statements["v"].tokens):
        return []
    faces = statements["f"]
    _report_unsupported_statements(path, text, other_tokens, has_faces=len(faces.tokens) > 0)
    limits.check_limit(len(statements["v"].tokens), limits.MAX_VERTEX_COUNT, "vertices")
    fans = split_into_fans(path, faces.value_counts, lambda index: text.describe_token(faces.tokens[index]))

    corners = _locate_corners(text, faces)
    vertices, position_indices = _load_geometry(text, statements["v"], corners)
    mesh = MeshData(vertices, colors=_parse_colors(text, statements["v"]))
    if not len(faces.tokens):
        return [mesh]
    mesh.faces = fans.select_corners(position_indices)
    mesh.polygon_ids = fans.polygon_ids

    attributes = {}
    attribute_masks = []
    for name, keyword, field_index in (("uv", "vt", 1), ("normals", "vn", 2)):
        indices = _parse_attribute_indices(text, keyword, statements[keyword], corners, field_index)
        has_attribute = np.zeros(len(mesh.faces), bool)
        if indices is not None:
            indices = fans.select_corners(indices)
            has_attribute = _find_complete_polygons(indices, fans)
            indices[~has_attribute] = -1
        if indices is not None and has_attribute.any():
            attributes[name] = _parse_attribute_table(text, keyword, statements[keyword]).take(indices.ravel(), axis=0)
        attribute_masks.append(has_attribute)
    if attributes:
        mesh = assign_corner_attributes(mesh, **attributes)
    assert mesh.faces is not None
    mesh.faces = triangulate_concave_faces(mesh.vertices, mesh.faces, faces.value_counts)

    face_tokens = faces.tokens if fans.polygon_ids is None else faces.tokens[fans.polygon_ids]
    material_names, material_indices = _find_materials(text, statements["usemtl"], face_tokens)
    keys, mesh.face_groups = _group_keys(4 * material_indices + 2 * attribute_masks[0] + attribute_masks[1])
    mesh.groups = [
        FaceGroup(library.get_material(material_names[key // 4]), has_uv=bool(key & 2), has_normals=bool(key & 1))
        for key in keys
    ]
    return [mesh]


def _group_statements(text: TokenizedText) -> tuple[dict[str, _Statements], Array]:
    """Return the statements that are read, by keyword, and the first tokens of all other lines."""
    statements = {}
    tokens = text.first_tokens
    value_counts = text.token_counts - 1
    for keyword in ("f", *MIN_VALUE_COUNTS, "usemtl", "mtllib"):
        is_match = text.match_keyword(tokens, keyword)
        statements[keyword] = _Statements(tokens[is_match], value_counts[is_match])
        tokens = tokens[~is_match]
        value_counts = value_counts[~is_match]
    for keyword, min_count in MIN_VALUE_COUNTS.items():
        for index in np.flatnonzero(statements[keyword].value_counts < min_count)[:1]:
            token, count = (column[index] for column in statements[keyword])
            raise Error(f"{text.describe_token(token)}: {keyword}: expected {min_count} numbers, got {count}")
    return statements, tokens


def _report_unsupported_statements(path: Path, text: TokenizedText, tokens: Array, has_faces: bool) -> None:
    for keyword in (*IGNORED_KEYWORDS, *FREE_FORM_DETAIL_KEYWORDS, *(() if has_faces else ("p",))):
        tokens = tokens[~text.match_keyword(tokens, keyword)]
    for keyword in FREE_FORM_KEYWORDS if not has_faces else ():
        for token in tokens[text.match_keyword(tokens, keyword)][:1]:
            location = text.describe_token(token)
            raise Error(f"{location}: free-form geometry ({keyword}) is not supported; export it as polygons")
    if len(tokens):
        keywords = dict.fromkeys(repr(text.get_token(token)[:20]) for token in tokens[:1000])
        warn_about_file(
            path,
            f"{len(tokens):,} unsupported statement(s) are ignored, from {text.describe_token(tokens[0])} on: "
            + ", ".join(list(keywords)[:5]),
        )


def _locate_corners(text: TokenizedText, faces: _Statements) -> _Corners:
    tokens = expand_ranges(faces.tokens + 1, faces.value_counts)
    starts = text.offsets[tokens] - 1
    ends = text.offsets[1:][tokens] - 1
    slashes = np.flatnonzero(text.characters[starts[0] : ends[-1]] == ord("/")) + starts[0] if len(tokens) else tokens
    if not len(slashes):
        return _Corners(tokens, [starts, ends])
    first_slashes = slashes.searchsorted(starts)
    slashes = np.append(slashes, [ends[-1]] * 3)
    return _Corners(tokens, [starts, *(np.minimum(slashes[first_slashes + index], ends) for index in range(3))])


def _load_geometry(text: TokenizedText, positions: _Statements, corners: _Corners) -> tuple[Array, Array]:
    """Return the positions (V, 3) and the zero-based position index of each corner (C,)."""
    with defer_interrupt():
        from trimesh.exchange.obj import load_obj

    starts, ends = corners.boundaries[:2]
    vertex_count = len(positions.tokens)
    try:
        content = _format_indices(text, starts, ends) + _format_positions(text, positions)
        if not content.isascii():  # trimesh would try to detect the encoding.
            raise ValueError("non-ASCII characters")
        loaded = load_obj(io.BytesIO(content), group_material=False, skip_materials=True, maintain_order=True)
        geometry = next(iter(loaded["geometry"].values())) if len(starts) else loaded | {"faces": starts}
        vertices = geometry["vertices"].reshape(vertex_count, 3)
        indices = geometry["faces"].reshape(len(starts) + -len(starts) % INDICES_PER_LINE)[: len(starts)]
        # trimesh reads the invalid index 0 as 1, and a negative index as relative to the end of the file.
        ambiguous = np.flatnonzero((indices == 0) | (text.characters[1:][starts] == ord("-")))
    except (ValueError, LookupError, OverflowError, StopIteration):
        # trimesh's errors have no line number.
        text.parse_rows(positions.tokens + 1, 3)
        _parse_position_indices(text, positions, corners, np.arange(len(starts)))
        raise Error("invalid OBJ vertices or faces") from None
    indices[ambiguous] = _parse_position_indices(text, positions, corners, ambiguous)
    return vertices, indices


def _format_positions(text: TokenizedText, positions: _Statements) -> bytes:
    """Return one line `v x y z` for each position."""
    offsets = text.offsets[positions.tokens]
    text.characters[offsets - 1] = NEWLINE
    text.characters[offsets] = ord("v")
    return text.extract_bytes(offsets - 1, text.offsets[positions.tokens + 4] - 1)


def _format_indices(text: TokenizedText, starts: Array, ends: Array) -> bytes:
    """Return the fields [starts, ends) as `f` lines of INDICES_PER_LINE indices. The last line is padded."""
    if not len(starts):
        return b""
    indices = text.extract_bytes(starts, ends).replace(b"\n", b" ") + b" 1" * (-len(starts) % INDICES_PER_LINE)
    line_starts = [0, *np.cumsum(ends - starts)[INDICES_PER_LINE - 1 : -1 : INDICES_PER_LINE].tolist()]
    lines = [indices[start:end] for start, end in zip(line_starts, [*line_starts[1:], None], strict=True)]
    return b"\nf".join([b"", *lines])


def _resolve_indices(indices: Array, tokens: Array, table: _Statements) -> Array:
    """Convert the `indices` at `tokens` to zero-based rows of `table`. An index before the first row is negative."""
    rows = indices - 1
    relative = np.flatnonzero(indices < 0)
    rows[relative] = indices[relative] + table.tokens.searchsorted(tokens[relative])
    return rows


def _parse_position_indices(text: TokenizedText, positions: _Statements, corners: _Corners, subset: Array) -> Array:
    indices = text.parse_fields(corners.boundaries[0][subset], corners.boundaries[1][subset], is_integer=True)
    rows = _resolve_indices(indices, corners.tokens[subset], positions)
    vertex_count = len(positions.tokens)
    for index in np.flatnonzero((rows < 0) | (rows >= vertex_count))[:1]:
        problem = "is out of range" if rows[index] < 0 else f"exceeds the vertex count {vertex_count:,}"
        raise Error(
            f"{text.describe_token(corners.tokens[subset[index]])}: the vertex index {indices[index]} {problem}"
        )
    return rows


def _parse_colors(text: TokenizedText, positions: _Statements) -> Array | None:
    has_color = positions.value_counts >= 6
    return fill_missing_colors(decode_file_colors(text.parse_rows(positions.tokens[has_color] + 4, 3)), has_color)


def _parse_attribute_indices(
    text: TokenizedText, keyword: str, table: _Statements, corners: _Corners, field_index: int
) -> Array | None:
    """Return the row of `table` for each corner (C,), or a negative number if it has none. None if no corner does."""
    if not len(table.tokens) or len(corners.boundaries) == 2:
        return None
    starts, ends = corners.boundaries[field_index : field_index + 2]
    is_present = (ends - starts > 1) & (text.characters[1:][starts] > ord(" "))
    indices = np.zeros(len(starts), np.int64)
    indices[is_present] = text.parse_fields(starts[is_present], ends[is_present], is_integer=True)
    rows = _resolve_indices(indices, corners.tokens, table)
    for index in np.flatnonzero(rows >= len(table.tokens))[:1]:
        location = text.describe_token(corners.tokens[index])
        raise Error(f"{location}: the {keyword} index {indices[index]} exceeds the count {len(table.tokens):,}")
    return rows


def _find_complete_polygons(indices: Array, fans: Fans) -> Array:
    """Return whether each triangle (F,) belongs to a polygon none of whose `indices` (F, 3) is negative."""
    is_complete = np.minimum.reduce(list(indices.T)) >= 0
    if fans.polygon_ids is None or is_complete.all():
        return is_complete
    return ~np.isin(fans.polygon_ids, fans.polygon_ids[~is_complete])


def _parse_attribute_table(text: TokenizedText, keyword: str, table: _Statements) -> Array:
    """Return the finite rows of `vt` (N + 1, 2) or `vn` (N + 1, 3). Missing values, and the last row, are 0."""
    column_count = 2 if keyword == "vt" else 3
    counts = np.minimum(table.value_counts, column_count)
    rows = np.zeros((len(counts) + 1, column_count))
    rows[:-1][np.arange(column_count) < counts[:, None]] = text.parse_tokens(table.tokens + 1, counts)
    return np.nan_to_num(rows, posinf=0, neginf=0)


def _find_materials(text: TokenizedText, usemtl: _Statements, face_tokens: Array) -> tuple[list[str | None], Array]:
    """Return the distinct material names, of which the first is None, and the index in them of each face."""
    index_by_name: dict[bytes, int] = {}
    arguments = text.get_arguments(usemtl.tokens, "usemtl")
    indices = np.array([0, *(index_by_name.setdefault(name, len(index_by_name) + 1) for name in arguments)])
    return [None, *map(decode_text, index_by_name)], indices[usemtl.tokens.searchsorted(face_tokens)]


def _group_keys(keys: Array) -> tuple[list[int], Array]:
    """Return the distinct values of the small integers `keys` (N,) by first occurrence, and each one's index (N,)."""
    distinct_keys = list(dict.fromkeys(keys[np.append(True, keys[1:] != keys[:-1])].tolist()))
    index_by_key = np.zeros(max(distinct_keys) + 1, np.int32)
    index_by_key[distinct_keys] = np.arange(len(distinct_keys))
    return distinct_keys, index_by_key[keys]
