"""Where the surfaces of one frame are in another frame of the same scene."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tairt.core import transforms
from tairt.core.errors import Notice
from tairt.core.types import Array
from tairt.scene.animation.animated_model import PosedModel
from tairt.scene.instance import Model, Shape
from tairt.scene.instance_table import InstanceState, InstanceTable
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Plane, Points, Sphere


class Deformation(NamedTuple):
    """The change of a mesh or a point cloud, in its own coordinates.

    offsets: (V, 3), of a mesh's vertices; or (N, 4), of the centers and the radii of points.
    faces: (F, 3) int32, or None for points.
    """

    offsets: Array
    faces: Array | None


class SurfaceMotion(NamedTuple):
    """The motion of each of the N rows of an `InstanceTable`.

    A point p of a row's shape moves to `next_world_from_shape` @ (p + its offset in the row's deformation).

    has_match: (N,) bool; false if the surface does not exist in the next frame.
    next_world_from_shape: (N, 4, 4) float64. deformation_indices: (N,), into `deformations`, or -1.
    """

    has_match: Array
    next_world_from_shape: Array
    deformation_indices: Array
    deformations: list[Deformation]


def _list_part_keys(shape: Shape | Model) -> Sequence[int]:
    """List for each part of `shape` a number that identifies it in every pose."""
    if isinstance(shape, PosedModel):
        return shape.part_keys
    return range(len(shape.parts) if isinstance(shape, Model) else 1)


def match_rows(states: Sequence[InstanceState], next_states: Sequence[InstanceState]) -> Array:
    """Return for each row of the table of `states` the row (N,) of the same part and copy in the next table, or -1."""
    rows: list[int] = []
    first_row = 0
    for (shape, _, transform, *_), (next_shape, _, next_transform, *_) in zip(states, next_states, strict=True):
        keys = _list_part_keys(shape)
        next_keys = keys if next_shape is shape else _list_part_keys(next_shape)
        copy_count = transform.size // 16
        next_copy_count = next_transform.size // 16
        if keys == next_keys and copy_count == next_copy_count:
            rows += range(first_row, first_row + copy_count * len(keys))
        else:
            index_by_key = {key: index for index, key in enumerate(next_keys)}
            part_indices = np.array([index_by_key.get(key, -1) for key in keys], dtype=int)
            copy_indices = np.arange(copy_count)[:, None]
            has_match = (part_indices >= 0) & (copy_indices < next_copy_count)
            rows += np.where(has_match, first_row + copy_indices * len(next_keys) + part_indices, -1).ravel().tolist()
        first_row += next_copy_count * len(next_keys)
    return np.array(rows, dtype=int)


def _compute_analytic_frame(shape: Sphere | Plane) -> Array:
    """Return the transform (4, 4) to `shape` from the unit sphere, or from the plane z = 0."""
    if isinstance(shape, Sphere):
        return transforms.translate(shape.center) @ transforms.scale(shape.radius)
    matrix = transforms.translate(shape.point).copy()
    matrix[:3, :3] = transforms.build_orthonormal_basis(shape.normal)
    return matrix


def _compare_shapes(shape: Shape, next_shape: Shape) -> Deformation | Array | None:
    """Return the deformation or the transform (4, 4) from `shape` to `next_shape`; None if no point corresponds."""
    match shape, next_shape:
        case Mesh(), Mesh() if shape.vertices.shape == next_shape.vertices.shape:
            if shape.faces is next_shape.faces or np.array_equal(shape.faces, next_shape.faces):
                return Deformation(next_shape.vertices - shape.vertices, shape.faces)
        case Points(), Points() if shape.xyz.shape == next_shape.xyz.shape:
            radius_offsets = np.broadcast_to(next_shape.radius - shape.radius, len(shape.xyz))
            return Deformation(np.column_stack([next_shape.xyz - shape.xyz, radius_offsets]), None)
        case Sphere() | Plane(), Sphere() | Plane() if type(shape) is type(next_shape):
            return _compute_analytic_frame(next_shape) @ np.linalg.inv(_compute_analytic_frame(shape))
    return None


def compute_surface_motion(table: InstanceTable, next_table: InstanceTable, next_rows: Array) -> SurfaceMotion:
    """Compute the motion from `table` to `next_table`. next_rows: the result of `match_rows`.

    A shape that is replaced by one with other primitives has no match, and gives a `Notice`.
    """
    has_match = next_rows >= 0
    next_world_from_shape = table.world_from_shape.copy()
    next_world_from_shape[has_match] = next_table.world_from_shape[next_rows[has_match]]
    deformation_indices = np.full(len(next_rows), -1)
    deformations: list[Deformation] = []

    shape_ids, next_shape_ids = (np.array(list(map(id, item.shapes)), np.int64) for item in (table, next_table))
    rows = np.flatnonzero(has_match)
    rows = rows[shape_ids[table.shape_indices[rows]] != next_shape_ids[next_table.shape_indices[next_rows[rows]]]]
    rows_by_shapes: dict[tuple[int, int], list[int]] = {}
    for row in rows.tolist():
        rows_by_shapes.setdefault((table.shape_indices[row], next_table.shape_indices[next_rows[row]]), []).append(row)

    replaced_ids: set[int] = set()
    for (shape_index, next_shape_index), shape_rows in rows_by_shapes.items():
        change = _compare_shapes(table.shapes[shape_index], next_table.shapes[next_shape_index])
        if change is None:
            has_match[shape_rows] = False
            replaced_ids.update(table.object_ids[shape_rows].tolist())
        elif isinstance(change, Deformation):
            deformation_indices[shape_rows] = len(deformations)
            deformations.append(change)
        else:
            next_world_from_shape[shape_rows] @= change
    if replaced_ids:
        others = f" and {len(replaced_ids) - 1:,} more" if len(replaced_ids) > 1 else ""
        message = f"flow is NaN on object {min(replaced_ids)}{others}: the next frame's shape has other primitives"
        warnings.warn(message, Notice, stacklevel=2)
    return SurfaceMotion(has_match, next_world_from_shape, deformation_indices, deformations)
