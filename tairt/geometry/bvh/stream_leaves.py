"""The leaf tests of `traverse_stream.py`, whose `Job` and `RayState` they take as `job` and `ray_state`."""

from tairt.device.records import load_float
from tairt.device.runtime import ti
from tairt.device.types import Static
from tairt.geometry import coincidence, intersect
from tairt.geometry.bvh.bvh8_layout import LEAF_WIDTH, SPHERE_RADII
from tairt.geometry.bvh.layout import PLANE, SPHERES, InstanceRecord, load_vertex


@ti.func
def _load_offsets(heap: Static, address: ti.i32, rows: Static, origin: Static) -> Static:
    """Return the `offsets` of `test_sheared_triangle` for the triangle at `address`."""
    return [
        ti.Vector([load_float(heap, address + 12 * vertex + rows[axis]) for axis in ti.static(range(3))]) - origin
        for vertex in ti.static(range(3))
    ]


@ti.func
def find_candidate_triangles(heap: Static, leaf: ti.i32, job: Static, ray_state: Static) -> ti.i32:
    """Return a bit for each triangle of `leaf` that passes `test_sheared_triangle`."""
    rows = job.leaf_rows & 12
    origin = job.rotated_origin
    shear = job.shear
    t_min = ray_state.t_min
    t_max = ray_state.t
    candidate_mask = 0
    for k in range(LEAF_WIDTH):
        offsets = _load_offsets(heap, leaf + k, rows, origin)
        candidate_mask += ti.select(intersect.test_sheared_triangle(offsets, shear, t_min, t_max)[0], 1 << k, 0)
    return candidate_mask


@ti.func
def compute_candidate_distance(heap: Static, address: ti.i32, job: Static, callback: Static) -> "tuple[ti.f32, ti.u1]":
    """Return `compute_triangle_distance` for the triangle at `address`."""
    vertices = [load_vertex(heap, address, k) for k in ti.static(range(3))]
    depths = ti.Vector([load_float(heap, address + 12 * k + job.leaf_rows.z) for k in ti.static(range(3))])
    t, is_back = intersect.compute_triangle_distance(vertices, (depths - job.rotated_origin.z) * job.shear.z, job)
    if ti.static(callback.counts_edges_once):
        t = intersect.select_unique_crossing(_load_offsets(heap, address, job.leaf_rows, job.rotated_origin), job, t)
    return t, is_back


@ti.func
def commit_hit(
    heap: Static,
    root: Static,
    job: Static,
    ray_state: Static,
    ray: Static,
    t: ti.f32,
    is_back: ti.u1,
    address: ti.i32,
    primitive_type: Static,
    callback: Static,
) -> None:
    """Store the hit at `t` on the primitive at `address` if it is in range and is accepted."""
    is_hit = (t > ray_state.t_min) & (t < ray_state.t)
    if ti.static(not callback.ends_at_first_hit):
        is_hit &= (is_back == 0) | (t < ray_state.back_t)
    if ti.static(callback.filters_type(primitive_type)):
        if is_hit:
            local_point = job.origin + t * job.direction
            if ti.static(primitive_type == PLANE):
                plane = InstanceRecord.get_view(heap, job.instance_address)
                local_point = plane.local_from_world @ (ray.origin + t * ray.direction) + plane.local_offset
            is_hit = callback.accept_hit(heap, root, ray, job.instance_address, address, t, local_point)
    if ti.static(callback.ends_at_first_hit):
        ray.instance_address = ti.select(is_hit, job.instance_address, ray.instance_address)
        # With an empty range and an empty stack, the next step ends the job.
        ray_state.t = ti.select(is_hit, -1.0, ray_state.t)
        job.stack_top = ti.select(is_hit, 0, job.stack_top)
    else:
        # A back face discards a front face that is beyond its search limit.
        limit = ti.select(
            is_back, coincidence.compute_search_limit(t, job.origin_error.sum(), job.shear, primitive_type), t
        )
        is_shortened = is_hit & (limit < ray_state.t)
        ray.instance_address = ti.select(
            is_shortened, ti.select(is_back, 0, job.instance_address), ray.instance_address
        )
        ray.primitive_address = ti.select(is_shortened, address, ray.primitive_address)
        ray_state.t = ti.select(is_shortened, limit, ray_state.t)
        is_back_hit = is_hit & is_back
        ray_state.back_t = ti.select(is_back_hit, t, ray_state.back_t)
        ray_state.back_instance_address = ti.select(is_back_hit, job.instance_address, ray_state.back_instance_address)
        ray_state.back_primitive_address = ti.select(is_back_hit, address, ray_state.back_primitive_address)


@ti.func
def intersect_sphere(
    heap: Static, root: Static, job: Static, ray_state: Static, ray: Static, address: ti.i32, callback: Static
) -> None:
    """Intersect the sphere at `address`. If `callback` can reject its near side, its far side is a candidate too."""
    center = load_vertex(heap, address, 0) - job.origin
    radius = load_float(heap, address + SPHERE_RADII)
    distances = intersect.compute_sphere_distances(center, radius, job.direction, job.origin_error.sum())
    if distances.y > ray_state.t_min:
        is_outside = distances.x > ray_state.t_min
        t = ti.select(is_outside, distances.x, distances.y)
        for _ in range(ti.select(is_outside, ti.static(2 if callback.filters_type(SPHERES) else 1), 1)):
            commit_hit(heap, root, job, ray_state, ray, t, False, address, SPHERES, callback)
            t = distances.y
