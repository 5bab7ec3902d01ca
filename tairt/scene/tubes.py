"""Builds the meshes of round tubes and arrows, with exact shading normals.

The vertices of a ring are linear combinations of a few vectors of that ring, so one matrix product gives all of them.
"""

from typing import NamedTuple

import numpy as np

from tairt.core import limits
from tairt.core.arrays import make_read_only, normalize_rows
from tairt.core.types import Array
from tairt.scene.file_order import FileOrder
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Points

# Two segments share a mitered ring instead of a sphere if their directions differ by less than this angle in radians,
MAX_MITER_ANGLE = 0.26
# and if that angle times their length is below this many radii. Otherwise their normals would describe a visible arc.
MAX_MITER_OFFSET = 1.0


class Segments(NamedTuple):
    """S segments between N points. At most one of the color arrays is given.

    points: (N, 3). edges: point indices (S, 2). polyline_indices: (S,). radii: at both ends, (S, 2).
    segment_colors: (S, 3). point_colors: (N, 3).
    """

    points: Array
    edges: Array
    polyline_indices: Array
    radii: Array
    segment_colors: Array | None
    point_colors: Array | None


def _dot_rows(first: Array, second: Array) -> Array:
    return np.einsum("ij,ij->i", first, second)


def _build_bases(directions: Array) -> tuple[Array, Array]:
    """Complete the unit `directions` (N, 3) to right-handed orthonormal bases (Duff et al. 2017)."""
    x, y, z = directions.T
    sign = np.copysign(1, z)
    a = -1 / (sign + z)
    b = x * y * a
    return np.column_stack([1 + sign * x * x * a, sign * b, -sign * x]), np.column_stack([b, sign + y * y * a, -y])


def _create_circle(side_count: int) -> Array:
    angles = 2 * np.pi * np.arange(side_count) / side_count
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _combine_vectors(weights: Array, vectors: list[Array], dtype: type = np.float64) -> Array:
    """Combine K `vectors`, each (N, 3), with each row of `weights` (M, K). The result is (N * M, 3)."""
    return (np.hstack(vectors, dtype=dtype) @ np.kron(weights.T, np.eye(3)).astype(dtype)).reshape(-1, 3)


def _create_band_faces(side_count: int) -> Array:
    """Return the triangles (2 * side_count, 3) between the ring that starts at vertex 0 and the next ring."""
    first = np.arange(side_count, dtype=np.int32)
    second = np.roll(first, -1)
    return np.column_stack(
        [first, second, second + side_count, first, second + side_count, first + side_count]
    ).reshape(-1, 3)


def _create_fan_faces(side_count: int, first_index: int, center_index: int) -> Array:
    """Return the triangles (side_count, 3) from a ring to a vertex. They face along the ring's axis."""
    ring = first_index + np.arange(side_count, dtype=np.int32)
    return np.column_stack([ring, np.roll(ring, -1), np.full_like(ring, center_index)])


def _repeat_faces(faces: Array, vertex_offsets: Array) -> Array:
    return (vertex_offsets.astype(np.int32)[:, None] + faces.ravel()).reshape(-1, 3)


def _repeat_rows(array: Array | None, indices: Array, repeat_count: int = 1) -> Array | None:
    return None if array is None else make_read_only(np.repeat(array[indices], repeat_count, axis=0))


def _adopt_mesh(file_order: FileOrder, **arrays: Array | None) -> Mesh:
    """Create a smooth mesh from valid `arrays`, without the copies and checks of the constructor."""
    values = {name: None if array is None else make_read_only(array) for name, array in arrays.items()}
    return Mesh(np.eye(3), [(0, 1, 2)], smooth=True)._copy_with(values | {"file_order": file_order})


def _find_miters(edges: Array, radii: Array, directions: Array, lengths: Array) -> Array:
    """Return whether each segment but the last shares its end ring with the next, as (S - 1,)."""
    angles = np.linalg.norm(directions[1:] - directions[:-1], axis=1)  # The chord, which a small angle equals.
    is_connected = (edges[:-1, 1] == edges[1:, 0]) & (radii[:-1, 1] == radii[1:, 0])
    offsets = angles * np.maximum(lengths[:-1], lengths[1:])
    return is_connected & (angles < MAX_MITER_ANGLE) & (offsets < MAX_MITER_OFFSET * radii[1:, 0])


def _transport_bases(directions: Array, miter_indices: Array, miter_normals: Array) -> tuple[Array, Array]:
    """Build a basis for each segment, without twist across the miters at the ends of the segments `miter_indices`."""
    u, v = _build_bases(directions)
    reflected_u = u[miter_indices] - 2 * _dot_rows(u[miter_indices], miter_normals)[:, None] * miter_normals
    twists = np.zeros((len(directions), 1))
    next_indices = miter_indices + 1
    twists[next_indices, 0] = np.arctan2(
        _dot_rows(reflected_u, v[next_indices]), _dot_rows(reflected_u, u[next_indices])
    )
    angles = twists.cumsum(axis=0)
    return np.cos(angles) * u + np.sin(angles) * v, np.cos(angles) * v - np.sin(angles) * u


def _build_joints(segments: Segments, has_joint: Array) -> Points:
    """Create one sphere at each point that is an end with `has_joint` (S, 2), with the largest radius there."""
    end_indices = np.flatnonzero(has_joint)
    end_indices = end_indices[np.argsort(-segments.radii.ravel()[end_indices], kind="stable")]
    point_indices, first_indices = np.unique(segments.edges.ravel()[end_indices], return_index=True)
    end_indices = end_indices[first_indices]
    segment_indices = end_indices // 2
    colors = _repeat_rows(segments.segment_colors, segment_indices)
    if colors is None:
        colors = _repeat_rows(segments.point_colors, point_indices)
    joints = Points(segments.points[point_indices], segments.radii.ravel()[end_indices], colors)
    file_order = FileOrder(segment_indices, segments.polyline_indices[segment_indices], point_indices)
    return joints._copy_with({"file_order": file_order, "is_fully_framed": True})


def build_tubes(segments: Segments, side_count: int) -> list[Mesh | Points]:
    """Build a tube for each of `segments`, and spheres for their ends and their sharp joints.

    A segment of length 0 is only a sphere. `primitive_ids` are segments, `polygon_ids` polylines, `vertex_ids` points.
    """
    limits.check_limit(2 * side_count * len(segments.edges), limits.MAX_PRIMITIVE_COUNT, "triangles")
    vectors = segments.points[segments.edges[:, 1]] - segments.points[segments.edges[:, 0]]
    lengths = np.sqrt(_dot_rows(vectors, vectors))
    has_joint = np.ones(segments.edges.shape, bool)
    indices = np.flatnonzero(lengths > 0)
    if len(indices) == 0:
        return [_build_joints(segments, has_joint)]
    edges = segments.edges[indices]
    radii = segments.radii[indices]
    lengths = lengths[indices]
    directions = vectors[indices] / lengths[:, None]

    miter_indices = np.flatnonzero(_find_miters(edges, radii, directions, lengths))
    miter_normals = normalize_rows(directions[miter_indices] + directions[miter_indices + 1])
    has_joint[indices[miter_indices], 1] = False
    has_joint[indices[miter_indices + 1], 0] = False

    # Each segment has a ring at its end, and one at its start unless the previous segment provides that.
    has_ring = np.ones(edges.shape, bool)
    has_ring[miter_indices + 1, 0] = False
    ring_segments, ring_ends = np.nonzero(has_ring)
    end_rings = np.flatnonzero(ring_ends)
    ring_axes = [axis[ring_segments] for axis in _transport_bases(directions, miter_indices, miter_normals)]
    shear = directions[miter_indices] / _dot_rows(directions[miter_indices], miter_normals)[:, None]
    for axis in ring_axes:
        axis[end_rings[miter_indices]] -= _dot_rows(axis[end_rings[miter_indices]], miter_normals)[:, None] * shear

    circle = _create_circle(side_count)
    weights = np.column_stack([circle, np.ones(side_count)])
    point_indices = edges[has_ring]
    ring_radii = radii[has_ring][:, None]
    taper = directions * ((radii[:, 0] - radii[:, 1]) / lengths)[:, None]
    face_count = 2 * side_count
    mesh = _adopt_mesh(
        FileOrder(
            np.repeat(indices.astype(np.int32), face_count),
            np.repeat(segments.polyline_indices[indices].astype(np.int32), face_count),
            np.repeat(point_indices.astype(np.int32), side_count),
        ),
        vertices=_combine_vectors(
            weights, [*(ring_radii * axis for axis in ring_axes), segments.points[point_indices]]
        ),
        normals=_combine_vectors(weights, [*ring_axes, taper[ring_segments]], np.float32),
        faces=_repeat_faces(_create_band_faces(side_count), (end_rings - 1) * side_count),
        colors=_repeat_rows(segments.point_colors, point_indices, side_count),
        face_colors=_repeat_rows(segments.segment_colors, indices, face_count),
    )
    return [mesh, _build_joints(segments, has_joint)]


def build_arrows(origins: Array, vectors: Array, dimensions: Array, colors: Array | None, side_count: int) -> Mesh:
    """Build a closed surface of a shaft and a cone for each of `origins` and `vectors` (N, 3), except for zero vectors.

    dimensions: (N, 3); the radius of the shaft, and the radius and the length of the cone. colors: (N, 3).
    """
    indices = np.flatnonzero(dimensions[:, 0]).astype(np.int32)
    shaft_radii, head_radii, head_lengths = dimensions[indices].T[..., None]
    origins = origins[indices]
    vectors = vectors[indices]
    directions = normalize_rows(vectors)
    u, v = _build_bases(directions)
    tips = origins + vectors
    necks = tips - head_lengths * directions
    circle = _create_circle(side_count)

    def create_ring_weights(column_count: int, circle_column: int | None, constant_column: int | None) -> Array:
        weights = np.zeros((side_count, column_count))
        if circle_column is not None:
            weights[:, circle_column : circle_column + 2] = circle
        if constant_column is not None:
            weights[:, constant_column] = 1
        return weights

    # Six rings: two of the shaft, one of the tail's disk, two of the head's base and one of its side. Then the tip.
    position_vectors = [shaft_radii * u, shaft_radii * v, head_radii * u, head_radii * v, origins, necks, tips]
    position_rings = [create_ring_weights(7, *columns) for columns in ((0, 4), (0, 5), (0, 4), (0, 5), (2, 5), (2, 5))]
    normal_vectors = [u, v, -directions, head_radii / head_lengths * directions]
    normal_rings = [create_ring_weights(4, *columns) for columns in [(0, None)] * 2 + [(None, 2)] * 3 + [(0, 3)]]
    # With a zero normal at the tip, the interpolated normals are exactly those of a cone.
    vertices = _combine_vectors(np.vstack([*position_rings, np.eye(7)[6]]), position_vectors)
    normals = _combine_vectors(np.vstack([*normal_rings, np.zeros(4)]), normal_vectors, np.float32)
    band_faces = _create_band_faces(side_count)
    disk_faces = _create_fan_faces(side_count, 2 * side_count, 2 * side_count)[1:-1, ::-1]
    cone_faces = _create_fan_faces(side_count, 5 * side_count, 6 * side_count)
    faces = np.vstack([band_faces, disk_faces, band_faces + 3 * side_count, cone_faces])
    vertex_count = 6 * side_count + 1
    primitive_ids = np.repeat(indices, len(faces))
    return _adopt_mesh(
        FileOrder(primitive_ids, primitive_ids, np.repeat(indices, vertex_count)),
        vertices=vertices,
        normals=normals,
        faces=_repeat_faces(faces, vertex_count * np.arange(len(indices))),
        face_colors=_repeat_rows(colors, indices, len(faces)),
    )
