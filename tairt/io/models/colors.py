"""Decodes the vertex and face colors of OBJ, PLY and OFF files, which declare no range."""

from pathlib import Path

import numpy as np

from tairt.core.color import decode_srgb
from tairt.core.types import Array
from tairt.io.models.mesh_data import MeshData
from tairt.io.parsing import warn_about_file

MAX_OVEREXPOSED_VALUE = 8  # In the range 0 to 255, it is nearly black.


def decode_file_colors(colors: Array, max_value: float | None = None) -> Array:
    """Convert sRGB `colors` (N, 3) in [0, `max_value`] to linear RGB. The default `max_value` is 1 or 255."""
    rgb = np.nan_to_num(colors.astype(np.float64))
    return decode_srgb(np.clip(rgb / (max_value or _infer_max_value(rgb)), 0, 1))


def _infer_max_value(rgb: Array) -> float:
    """Distinguish the range 0 to 255 from the range 0 to 1 in which some colors are overexposed."""
    if rgb.max(initial=0) <= MAX_OVEREXPOSED_VALUE:
        return 1
    brightness = np.maximum.reduce(list(rgb.T))
    is_mostly_bright = 2 * np.count_nonzero(brightness > MAX_OVEREXPOSED_VALUE) > np.count_nonzero(brightness)
    return 255 if is_mostly_bright or np.array_equal(rgb, np.round(rgb)) else 1


def fill_missing_colors(colors: Array, has_color: Array) -> Array | None:
    """Expand the linear `colors` of the rows where `has_color` (N,) is true to (N, 3), or return None if there is none.

    The other rows are white, which leaves a material's color unchanged.
    """
    if not has_color.any():
        return None
    all_colors = np.ones((len(has_color), 3))
    all_colors[has_color] = colors
    return all_colors


def _rate_colors(colors: Array) -> int:
    """Rate how unlikely `colors` (N, 3) are to be a placeholder: 0 if white, 1 if gray, 2 if uniform, otherwise 3."""
    if (colors != colors[0]).any():
        return 3
    if (colors[0] != colors[0, 0]).any():
        return 2
    return int(colors[0, 0] != (255 if colors.dtype == np.uint8 else 1))


def select_color_source(path: Path, mesh: MeshData) -> None:
    """Keep one kind of colors if `mesh` has vertex and face colors. Exporters fill the unused kind with a constant."""
    if mesh.colors is None or mesh.face_colors is None or mesh.faces is None:
        return
    vertex_rating = _rate_colors(mesh.colors)
    face_rating = _rate_colors(mesh.face_colors)
    uses_face_colors = face_rating > vertex_rating or face_rating == 3
    if min(vertex_rating, face_rating) > 1 and not (mesh.colors[mesh.faces] == mesh.face_colors[:, None]).all():
        ignored_kind = "vertex" if uses_face_colors else "face"
        warn_about_file(path, f"the file has vertex colors and face colors; the {ignored_kind} colors are ignored")
    if face_rating == 3:
        mesh.colors = None
        return
    if uses_face_colors:  # A uniform color is the same on vertices as on faces.
        mesh.colors = np.tile(mesh.face_colors[0], (len(mesh.vertices), 1))
    mesh.face_colors = None
