"""The entry points of BVH traversal. The heap's BVH format selects the algorithm at compile time."""

from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3
from tairt.geometry.bvh.hit_callback import HitCallback, get_any_hit_callback, get_closest_hit_callback
from tairt.geometry.bvh.traverse_gpu import traverse_gpu
from tairt.geometry.bvh.traverse_packet import traverse_packet
from tairt.geometry.bvh.traverse_stream import traverse_stream

__all__ = [
    "HitCallback",
    "Ray",
    "get_any_hit_callback",
    "get_closest_hit_callback",
    "traverse_packet",
    "traverse_rays",
]


class Ray(Record):
    """A ray in world space, and its hit. A subclass with an int32 field `step_count` also gets the traversal's cost."""

    origin: Vec3
    direction: Vec3
    t_min: ti.f32  # not negative
    t: ti.f32  # the upper limit, and after the traversal the hit's distance
    instance_address: ti.i32  # the address of the hit's instance record, or 0
    primitive_address: ti.i32  # the address of the hit's primitive


@ti.func
def traverse_rays(
    heap: Static,
    root: Static,
    rays: Static,
    first_index: ti.i32,
    ray_count: ti.i32,
    lane_count: Static,
    callback: Static,
) -> None:
    """Trace `ray_count` <= `lane_count` `Ray` records of `rays` from `first_index`, and set their hits.

    A hit has `t_min` < t < `t`. A surface that contains the origin, within rounding error, is not hit there.

    root: a `TraversalRoot`. callback: a `HitCallback`, which decides which hit is stored.
    """
    if ti.static(heap.is_bvh4):
        ti.static_assert(lane_count == 1)
        if ray_count > 0:
            # `rays` may be in local memory, and this copy is in registers.
            source_ray = rays.get_lane(first_index)
            ray = Ray.make_soa(1)[0]
            ray.origin = source_ray.origin
            ray.direction = source_ray.direction
            ray.t_min = source_ray.t_min
            ray.t = source_ray.t
            step_count = traverse_gpu(heap, root, ray, source_ray, callback)
            source_ray.instance_address = ray.instance_address
            source_ray.primitive_address = ray.primitive_address
            source_ray.t = ray.t
            source_ray.origin = ray.origin
            source_ray.direction = ray.direction
            if ti.static("step_count" in rays.arrays):
                source_ray.step_count = step_count
    else:
        traverse_stream(heap, root, rays, first_index, ray_count, lane_count, callback)
