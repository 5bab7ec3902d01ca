"""The points at which the CPU's single rays enter a scene: each instance if there are few, and otherwise the TLAS.

An entry point is the same for all rays in flight, so they are culled and transformed in SIMD loops. Inside the TLAS,
each ray does that on its own.
"""

import numpy as np

from tairt.core.types import Array
from tairt.device.records import Record, as_float, as_int
from tairt.device.runtime import ti
from tairt.device.types import Mat3, Static, Vec3
from tairt.geometry.bvh.bvh8_layout import TYPE_MASK
from tairt.geometry.bvh.layout import NODE, InstanceRecord
from tairt.geometry.bvh.primitives import PADDING
from tairt.geometry.intersect import FLOAT_ERROR_BOUND, SLAB_PADDING

SIGN_MASK = -(1 << 31)
MAX_ENTRY_POINT_COUNT = 24
# Of instances with more than one leaf. A ray visits all that it crosses at once, not the nearest first.
MAX_LARGE_INSTANCE_COUNT = 6


class EntryPoint(Record):
    lower: Vec3  # its AABB, in world space
    upper: Vec3
    # The slab of points p with |`normal` . p - `height`| <= `half_thickness`. It is unbounded if `normal` is 0.
    normal: Vec3
    height: ti.f32
    half_thickness: ti.f32
    local_from_world: Mat3
    local_offset: Vec3
    reference: ti.i32
    instance_address: ti.i32  # 0 for the TLAS


def has_few_instances(blas_refs: Array) -> bool:
    """Return whether each of the instances with the roots `blas_refs` (N,) is an entry point."""
    return len(blas_refs) <= MAX_ENTRY_POINT_COUNT and (blas_refs & TYPE_MASK == NODE).sum() <= MAX_LARGE_INSTANCE_COUNT


def pack_tlas_entry_point(tlas_ref: int, bounds: Array) -> Array:
    """Return the `EntryPoint` (1,) of the TLAS, whose AABB is `bounds` (2, 3)."""
    return EntryPoint.pack(lower=bounds[0], upper=bounds[1], local_from_world=np.eye(3), reference=tlas_ref)


def pack_instance_entry_points(records: Array, first_address: int, aabbs: Array, corners: list[Array | None]) -> Array:
    """Return the `EntryPoint`s (N,) of the `InstanceRecord`s `records`, which are stored from `first_address`.

    aabbs: (N, 6). corners: of each instance, the world-space triangles (F, 3, 3), or None if it has many or none.
    """
    paddings = np.abs(aabbs).sum(axis=1, keepdims=True) * (2 * PADDING)  # at least that of `pad_leaf_bounds`
    entry_points = EntryPoint.pack(
        len(records),
        lower=aabbs[:, :3] - paddings,
        upper=aabbs[:, 3:] + paddings,
        local_from_world=records["local_from_world"],
        local_offset=records["local_offset"],
        reference=records["blas_ref"],
        instance_address=first_address + InstanceRecord.word_count * np.arange(len(records)),
    )
    for entry_point, triangles in zip(entry_points, corners, strict=True):
        if triangles is not None:
            normal = np.cross(*(triangles[0, 1:] - triangles[0, 0]))
            entry_point["normal"] = normal / (np.abs(normal).max() or 1)
            heights = triangles @ entry_point["normal"]
            error = FLOAT_ERROR_BOUND * (np.abs(triangles) @ np.abs(entry_point["normal"])).max()
            entry_point["height"] = (heights.min() + heights.max()) / 2
            entry_point["half_thickness"] = np.ptp(heights) / 2 + error
    # Single leaves come first, because their hits shorten the rays for the others.
    return entry_points[np.argsort(records["blas_ref"] & TYPE_MASK == NODE, kind="stable")]


@ti.func
def test_entry_point(entry_point: Static, ray: Static, inverse_direction: Vec3, t_max: ti.f32) -> ti.u1:
    """Return whether `ray` may hit a primitive of `entry_point` before `t_max`.

    A ray that starts on a flat mesh is inside its padded AABB. The slab rejects it, because it moves away.
    """
    t_lower = (entry_point.lower - ray.origin) * inverse_direction
    t_upper = (entry_point.upper - ray.origin) * inverse_direction
    t_near = ti.min(t_lower, t_upper)
    t_far = ti.max(t_lower, t_upper)
    t_enter = ti.max(as_int(ray.t_min), as_int(t_near.x), as_int(t_near.y), as_int(t_near.z))
    t_exit = ti.min(as_int(t_max), as_int(t_far.x), as_int(t_far.y), as_int(t_far.z))
    height = entry_point.normal.dot(ray.origin) - entry_point.height
    sign_bit = as_int(entry_point.normal.dot(ray.direction)) & SIGN_MASK
    is_leaving = as_float(as_int(height) ^ sign_bit) > entry_point.half_thickness
    return (t_enter - SLAB_PADDING <= t_exit) & (is_leaving == 0)
