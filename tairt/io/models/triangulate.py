"""Triangulates polygons. The readers first split every polygon into a fan, then correct the concave ones."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tairt.core import limits
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.core.validation import MAX_MAGNITUDE
from tairt.io.parsing import warn_about_file
from tairt.scene.mesh import compute_face_normals


class Fans(NamedTuple):
    """The triangle fans of a file's polygons. Both arrays are None if every polygon is a triangle."""

    polygon_ids: Array | None  # (F,)
    corner_indices: Array | None  # (F, 3), into the concatenated corners of all polygons.

    def select_corners(self, corner_values: Array) -> Array:
        """Arrange the values (C,) of the polygons' corners by triangle (F, 3)."""
        return corner_values.reshape(-1, 3) if self.corner_indices is None else corner_values[self.corner_indices]


def split_into_fans(path: Path, polygon_sizes: Array, describe_polygon: Callable[[int], str]) -> Fans:
    """Split polygons with `polygon_sizes` (P,) corners into fans. Those with fewer than 3 give a `Notice`.

    describe_polygon: returns the location in the file `path` of the polygon with an index, such as "line 5".
    """
    triangle_count = int(np.maximum(polygon_sizes - 2, 0).sum())
    limits.check_limit(triangle_count, limits.MAX_PRIMITIVE_COUNT, "triangles")
    if (polygon_sizes == 3).all():
        return Fans(None, None)
    if not triangle_count:
        raise Error(f"{describe_polygon(0)}: a face requires at least 3 vertices, got {polygon_sizes[0]}")
    if len(skipped := np.flatnonzero(polygon_sizes < 3)):
        location = describe_polygon(int(skipped[0]))
        warn_about_file(path, f"{len(skipped):,} face(s) with fewer than 3 vertices are skipped, from {location} on")
    polygon_ids, corner_indices = triangulate_as_fans(polygon_sizes)
    corner_indices += (np.cumsum(polygon_sizes) - polygon_sizes)[polygon_ids, None]
    return Fans(polygon_ids, corner_indices)


def to_faces(indices: Array, vertex_count: int, polygon_ids: Array | None = None) -> Array:
    """Check that `indices` (F, 3) are integers in [0, `vertex_count`), and return an int32 copy.

    polygon_ids: (F,), the index of each row's face in the file, for the error message.
    """
    indices = np.array(indices, order="C")  # A view into a file may be unaligned, which slows every pass over it.
    faces = indices.astype(np.int32, copy=False)
    is_exact = faces is indices or np.array_equal(faces, indices)
    if faces.size and not (is_exact and faces.min() >= 0 and faces.max() < vertex_count):
        row, corner = np.argwhere((faces != indices) | (faces < 0) | (faces >= vertex_count))[0]
        face_index = row if polygon_ids is None else polygon_ids[row]
        raise Error(
            f"face {face_index} has the index {indices[row, corner]:.10g}, but there are {vertex_count} vertices"
        )
    return faces


def triangulate_strips(indices: Array, strip_starts: Array) -> tuple[Array, Array]:
    """Convert concatenated triangle strips to faces. A strip starts at each of `strip_starts` and after each index -1.

    Returns the faces (F, 3), without those that repeat an index to join two strips, and where each starts in `indices`.
    """
    is_start = np.append(True, indices == -1)
    is_start[strip_starts] = True
    starts = np.flatnonzero(~is_start[1:-2] & ~is_start[2:-1] & (indices[2:] != -1))
    is_odd = (starts - np.maximum.accumulate(np.arange(len(is_start)) * is_start)[starts]) % 2
    # Odd triangles swap two corners, which preserves the winding order.
    a, b, c = indices[[starts + is_odd, starts + 1 - is_odd, starts + 2]]
    is_kept = (a != b) & (b != c) & (a != c)
    return np.column_stack([a, b, c])[is_kept], starts[is_kept]


def triangulate_as_fans(polygon_sizes: Array) -> tuple[Array, Array]:
    """Split polygons with `polygon_sizes` (P,) corners into triangle fans.

    Returns each triangle's polygon index (F,), and its corner indices within that polygon (F, 3).
    """
    triangle_counts = np.maximum(polygon_sizes - 2, 0)
    polygon_indices = np.repeat(np.arange(len(polygon_sizes)), triangle_counts)
    fan_starts = np.cumsum(triangle_counts) - triangle_counts
    fan_offsets = np.arange(len(polygon_indices)) - fan_starts[polygon_indices]
    return polygon_indices, np.column_stack([np.zeros_like(fan_offsets), fan_offsets + 1, fan_offsets + 2])


def triangulate_concave_faces(vertices: Array, faces: Array, polygon_sizes: Array) -> Array:
    """Return `faces` (F, 3), the fans of polygons with `polygon_sizes` (P,) corners, with overlapping fans replaced.

    A fan overlaps itself if the normal of one of its triangles opposes the normal of its polygon.
    """
    polygon_sizes = polygon_sizes[polygon_sizes > 2]
    if len(faces) == len(polygon_sizes):
        return faces
    # `Mesh` reports an invalid vertex if a face refers to it.
    vertices = np.where(np.abs(vertices) <= MAX_MAGNITUDE, vertices, 0)
    triangle_counts = polygon_sizes - 2
    polygon_indices = np.repeat(np.arange(len(polygon_sizes)), triangle_counts)
    fan_starts = np.cumsum(triangle_counts) - triangle_counts
    face_normals = compute_face_normals(vertices.astype(np.float64, copy=False), faces)
    polygon_normals = np.add.reduceat(face_normals, fan_starts)
    tolerances = 1e-9 * np.einsum("ij,ij->i", polygon_normals, polygon_normals)
    is_flipped = np.einsum("ij,ij->i", face_normals, polygon_normals[polygon_indices]) < -tolerances[polygon_indices]
    concave_indices = np.unique(polygon_indices[is_flipped])
    faces = faces.copy()

    # A quad only needs its other diagonal.
    quad_starts = fan_starts[concave_indices[polygon_sizes[concave_indices] == 4]]
    faces[quad_starts, 2] = faces[quad_starts + 1, 2]
    faces[quad_starts + 1, 0] = faces[quad_starts, 1]
    for index in concave_indices[polygon_sizes[concave_indices] > 4]:
        fan = faces[fan_starts[index] : fan_starts[index] + triangle_counts[index]]
        boundary = np.concatenate([fan[0, :2], fan[:, 2]])
        triangles = _triangulate_polygon(vertices[boundary].astype(np.float64), polygon_normals[index])
        if triangles is not None:
            fan[:] = boundary[triangles]
    return faces


def _triangulate_polygon(boundary: Array, normal: Array) -> Array | None:
    """Return triangles (N - 2, 3) as indices into `boundary` (N, 3), or None if the polygon is degenerate."""
    import shapely

    axis = np.abs(normal).argmax()
    projected = (boundary - boundary[0])[:, [axis - 2, axis - 1]] * (1, np.sign(normal[axis]))
    # A boundary that connects to a hole through a bridge edge is not a valid shapely polygon.
    region = shapely.make_valid(shapely.Polygon(projected), method="structure", keep_collapsed=False)
    try:
        corners = shapely.get_coordinates(shapely.constrained_delaunay_triangles(region)).reshape(-1, 4, 2)[:, :3]
    except shapely.errors.GEOSException:
        return None
    index_by_point = {tuple(point): index for index, point in enumerate(projected.tolist())}
    indices = [index_by_point.get(tuple(point), -1) for point in corners.reshape(-1, 2).tolist()]
    triangles = np.array(indices).reshape(-1, 3)
    triangle_count = len(boundary) - 2
    if not 0 < len(triangles) <= triangle_count or triangles.min() < 0:
        return None
    edge_ab = corners[:, 1] - corners[:, 0]
    edge_ac = corners[:, 2] - corners[:, 0]
    is_clockwise = edge_ab[:, 0] * edge_ac[:, 1] < edge_ab[:, 1] * edge_ac[:, 0]
    triangles = np.where(is_clockwise[:, None], triangles[:, ::-1], triangles)
    # Duplicate corners give fewer triangles. Degenerate ones keep the per-face arrays aligned.
    return np.pad(triangles, ((0, triangle_count - len(triangles)), (0, 0)))
