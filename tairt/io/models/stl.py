"""Reads binary and ASCII STL models."""

import re
from pathlib import Path

import numpy as np

from tairt.core import limits
from tairt.core.color import decode_srgb
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.io.models.mesh_data import MeshData
from tairt.io.models.tokens import TokenizedText
from tairt.io.models.triangulate import split_into_fans, triangulate_concave_faces
from tairt.io.parsing import is_padding, warn_about_file

BINARY_HEADER_BYTES = 84  # The last 4 bytes are the triangle count.
TRIANGLE_DTYPE = np.dtype([("normal", "<f4", 3), ("vertices", "<f4", (3, 3)), ("attribute", "<u2")])
FACET_PATTERN = re.compile(rb"outer\s+loop\s+vertex\s", re.IGNORECASE)
SOLID_PATTERN = re.compile(rb"(?:\xef\xbb\xbf)?\s*solid", re.IGNORECASE)
UTF16_PREFIXES = tuple(f"{mark}solid".encode(f"utf-16-{order}") for mark in ("", "\ufeff") for order in ("le", "be"))
COLOR_FLAG = 0x8000
FILLER_ATTRIBUTES = (0xFFFF, 0xCCCC, 0xCDCD)  # White, and the patterns of uninitialized memory in MSVC.
TOKENS_PER_VERTEX = 4


def check_stl_limits(prefix: bytes, size: int) -> None:
    """Raise `LimitError` if a file of `size` bytes that starts with `prefix` is binary, with too many triangles."""
    triangle_count = _get_declared_count(prefix)
    if size >= BINARY_HEADER_BYTES + TRIANGLE_DTYPE.itemsize * triangle_count and not FACET_PATTERN.search(prefix):
        limits.check_limit(triangle_count, limits.MAX_PRIMITIVE_COUNT, "triangles")


def _get_declared_count(content: bytes) -> int:
    return int.from_bytes(content[BINARY_HEADER_BYTES - 4 : BINARY_HEADER_BYTES], "little")


def read_stl(path: Path, content: bytes) -> list[MeshData]:
    """Parse the `content` of the STL file `path`. Each face has its own vertices."""
    triangle_count = _get_declared_count(content)
    # Binary files may start with "solid" too, and the name in an ASCII file may be padded with NUL bytes.
    if len(content) != BINARY_HEADER_BYTES + TRIANGLE_DTYPE.itemsize * triangle_count:
        is_text = b"\0" not in content[:512]
        if FACET_PATTERN.search(content, 0, 4096) or (is_text and SOLID_PATTERN.match(content)):
            return _read_ascii(path, content)
        if is_text:
            raise Error("not an STL file: it is text that does not start with 'solid'")
        if content.startswith(UTF16_PREFIXES) and "endsolid".encode("utf-16-le")[:-1] in content:
            raise Error("the file is UTF-16 text, which must be saved as UTF-8")
        triangle_count = _correct_triangle_count(path, content, triangle_count)
    limits.check_limit(triangle_count, limits.MAX_PRIMITIVE_COUNT, "triangles")
    triangles = np.frombuffer(content, TRIANGLE_DTYPE, triangle_count, BINARY_HEADER_BYTES)
    faces = np.arange(3 * triangle_count, dtype=np.int32).reshape(-1, 3)
    colors = _decode_colors(content[: BINARY_HEADER_BYTES - 4], triangles["attribute"].copy())
    return [MeshData(triangles["vertices"].reshape(-1, 3), faces, face_colors=colors)]


def _correct_triangle_count(path: Path, content: bytes, declared_count: int) -> int:
    """Return the number of triangles to read from a binary file whose size does not match `declared_count`."""
    declared_size = BINARY_HEADER_BYTES + TRIANGLE_DTYPE.itemsize * declared_count
    if len(content) < declared_size:
        raise Error(f"the file is truncated: it is too short for the {declared_count:,} triangles in its header")
    trailer = content[declared_size:]
    if is_padding(trailer):
        return declared_count
    extra_count, remainder = divmod(len(trailer), TRIANGLE_DTYPE.itemsize)
    if extra_count and is_padding(trailer[len(trailer) - remainder :]) and not trailer.isascii():
        count = declared_count + extra_count
        warn_about_file(path, f"the header declares {declared_count:,} triangles, but {count:,} are read")
        return count
    message = f"{len(trailer):,} bytes follow the {declared_count:,} triangles that the header declares"
    if not declared_count:
        raise Error(message)
    warn_about_file(path, f"{message}; they are ignored")
    return declared_count


def _decode_colors(header: bytes, attributes: Array) -> Array | None:
    """Decode the 15-bit colors in the triangles' `attributes` (F,) to linear RGB (F, 3), if the file has any."""
    is_flagged = attributes >= COLOR_FLAG
    is_uniform = (attributes == attributes[:1]).all()
    if match := re.search(rb"(?s)COLOR=(...)", header):
        # Materialise: red is in the low bits, and the flag selects the header's color. MeshLab sets it on every face.
        shifts = [0, 5, 10]
        default_color = np.frombuffer(match[1], np.uint8) / 255
        has_color = is_flagged if is_flagged.all() and not is_uniform else ~is_flagged & attributes.any()
    else:
        # VisCAM and SolidView: blue is in the low bits, and the flag marks a color. Other values are not colors.
        if not is_flagged.any() or attributes[~is_flagged].any() or (is_uniform and attributes[0] in FILLER_ATTRIBUTES):
            return None
        shifts = [10, 5, 0]
        default_color = np.ones(3)
        has_color = is_flagged
    colors = decode_srgb(np.arange(32) / 31).astype(np.float32)[attributes[:, None] >> np.array(shifts, np.uint16) & 31]
    colors[~has_color] = decode_srgb(default_color)
    return colors


def _read_ascii(path: Path, content: bytes) -> list[MeshData]:
    text = TokenizedText(content)
    initials = text.characters[text.offsets[:-1]] | 0x20

    def find_keyword(keyword: str) -> Array:
        tokens = np.flatnonzero(initials == ord(keyword[0]))
        return tokens[text.match_keyword(tokens, keyword)]

    # The name after "solid" or "endsolid" may contain keywords. It extends to the next "facet normal" or "outer loop".
    solid_ends = find_keyword("endsolid")
    name_starts = np.sort(np.concatenate([[-1], find_keyword("solid"), solid_ends]))
    facet_starts = [np.array([len(initials)])]
    for first_keyword, second_keyword in (("facet", "normal"), ("outer", "loop")):
        tokens = find_keyword(first_keyword)
        facet_starts.append(tokens[text.match_keyword(np.minimum(tokens + 1, len(initials) - 1), second_keyword)])
    facet_tokens = np.sort(np.concatenate(facet_starts), kind="stable")
    name_ends = facet_tokens[facet_tokens.searchsorted(name_starts)]
    tokens = find_keyword("vertex")
    tokens = tokens[tokens > name_ends[name_starts.searchsorted(tokens) - 1]]
    if not len(tokens):
        return []
    if not len(solid_ends) or solid_ends[-1] < tokens[-1]:
        raise Error("the file is truncated: it has no final 'endsolid'")

    gaps = np.diff(tokens, append=solid_ends[-1])
    for index in np.flatnonzero(gaps < TOKENS_PER_VERTEX)[:1]:
        raise Error(f"{text.describe_token(tokens[index])}: vertex: expected 3 numbers, got {gaps[index] - 1}")
    loop_starts = np.flatnonzero(np.diff(facet_tokens.searchsorted(tokens), prepend=-1))
    sizes = np.diff(loop_starts, append=len(tokens))
    fans = split_into_fans(path, sizes, lambda index: text.describe_token(tokens[loop_starts[index]]))
    vertices = text.parse_rows(tokens + 1, 3)
    faces = triangulate_concave_faces(vertices, fans.select_corners(np.arange(len(vertices))), sizes)
    return [MeshData(vertices, faces, polygon_ids=fans.polygon_ids)]
