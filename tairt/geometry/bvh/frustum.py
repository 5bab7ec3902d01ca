"""The frustum of a packet of rays with a common origin, and its test against the children of a BVH8 node.

`traverse_packet.py` describes packet space.
"""

from tairt.device.records import Record, as_float, as_int, load_float, make_local_array
from tairt.device.runtime import ti
from tairt.device.types import Int3, Mat3, Static, Vec3, Vec4
from tairt.geometry.bvh.bvh8_layout import (
    ADDRESS_MASK,
    CHILD_REFS,
    NODE_MASK,
    TYPE_MASK,
    WIDTH,
    get_bound_rows,
)
from tairt.geometry.bvh.layout import INSTANCE, NODE, InstanceRecord
from tairt.geometry.intersect import (
    FLOAT_ERROR_BOUND,
    transform_to_local,
)

FRUSTUM_PLANE_COUNT = 6
PADDED_PLANE_COUNT = 8  # fills the SIMD lanes
MAX_OVERLAP_STEP_COUNT = 32  # after this many nodes, `overlaps_leaf` assumes an overlap


class FrustumPlane(Record):
    normal: Vec3  # inward
    offset: ti.f32
    bound_offsets: Int3  # the offsets in a node of each AABB's innermost corner


@ti.func
def compute_frustum(
    planes: Static, slopes: Static, packet_from_local: Static, local_from_packet: Static, origin: Static
) -> None:
    """Set `planes` to the four sides of the frustum, and z >= 0 and z <= 0, each widened by its rounding error.

    slopes: the lower x, lower y, upper x and upper y of the rays in packet space. origin: in local space.
    """
    max_length = (ti.abs(local_from_packet) @ Vec3(ti.max(-slopes.xy, slopes.zw), 1)).sum()  # of a ray up to z = 1
    for k in range(PADDED_PLANE_COUNT):
        sign = ti.select(k & 1, -1.0, 1.0)
        slope = ti.select(k < 2, ti.select(k & 1, slopes.z, slopes.x), ti.select(k & 1, slopes.w, slopes.y))
        inward = sign * Vec3(
            ti.select(k < 2, 1.0, 0.0), ti.select(k >> 1 == 1, 1.0, 0.0), ti.select(k < 4, -slope, 1.0)
        )
        inward.z += 4 * FLOAT_ERROR_BOUND * max_length * (ti.abs(inward) @ ti.abs(packet_from_local)).sum()
        normal = inward @ packet_from_local
        offset = 2 * FLOAT_ERROR_BOUND * ti.abs(normal).dot(ti.abs(origin)) - normal.dot(origin)
        planes[k].normal = normal
        planes[k].offset = offset
        planes[k].bound_offsets = get_bound_rows(normal > 0)


@ti.func
def intersect_children(heap: Static, node: ti.i32, frustum: Static, min_inv_t: ti.f32, t_enter: Static) -> ti.i32:
    """Return a bit for each child of `node` that overlaps `frustum`. `t_enter` gets the bits of each minimum t."""
    hit_mask = 0
    planes = [
        (frustum[k].normal, frustum[k].offset, node + (frustum[k].bound_offsets & 56))
        for k in ti.static(range(FRUSTUM_PLANE_COUNT))
    ]
    for k in range(WIDTH):
        heights = [
            normal.dot(ti.Vector([load_float(heap, row + k) for row in rows])) + offset
            for normal, offset, rows in planes
        ]
        sign_bits = as_int(heights[0])
        for index in ti.static(range(1, FRUSTUM_PLANE_COUNT - 1)):
            sign_bits |= as_int(heights[index])
        t_bits = ti.max(as_int(-heights[FRUSTUM_PLANE_COUNT - 1]), 0)
        is_hit = (sign_bits >= 0) & (as_float(t_bits) * min_inv_t <= 1) & (heap[node + CHILD_REFS + k] != 0)
        t_enter[k] = t_bits
        hit_mask += ti.select(is_hit, 1 << k, 0)
    return hit_mask


@ti.func
def overlaps_leaf(heap: Static, root: Static, origin: Vec3, world_from_packet: Mat3, slopes: Vec4) -> ti.u1:
    """Return False only if the frustum of `slopes`, as for `compute_frustum`, overlaps no leaf. Planes are ignored.

    root: a `TraversalRoot`. origin: in world space.
    """
    frustum = FrustumPlane.make_soa(PADDED_PLANE_COUNT)
    child_t_enter = make_local_array(ti.i32, WIDTH)
    stack_refs = make_local_array(ti.i32, WIDTH * MAX_OVERLAP_STEP_COUNT)
    stack_instances = make_local_array(ti.i32, WIDTH * MAX_OVERLAP_STEP_COUNT)  # 0 in the TLAS
    stack_refs[0] = root.tlas_ref
    stack_instances[0] = 0
    stack_size = ti.i32(root.tlas_ref != 0)
    frustum_instance = -1
    for _ in range(MAX_OVERLAP_STEP_COUNT):
        if stack_size == 0:
            break
        top = stack_size - 1
        reference = stack_refs[top]
        if reference & TYPE_MASK == INSTANCE:
            stack_instances[top] = reference & ADDRESS_MASK
            reference = InstanceRecord.get_view(heap, reference & ADDRESS_MASK).blas_ref
        if reference & TYPE_MASK != NODE:
            break
        if stack_instances[top] != frustum_instance:
            frustum_instance = stack_instances[top]
            local_origin = origin
            local_from_packet = world_from_packet
            packet_from_local = world_from_packet.inverse()
            if frustum_instance != 0:
                instance = InstanceRecord.get_view(heap, frustum_instance)
                local_origin = transform_to_local(instance.local_from_world, instance.local_offset, origin)[0]
                local_from_packet = instance.local_from_world @ world_from_packet
                packet_from_local = packet_from_local @ instance.world_from_local
            compute_frustum(frustum, slopes, packet_from_local, local_from_packet, local_origin)
        stack_size = top
        node = reference & NODE_MASK
        hit_mask = intersect_children(heap, node, frustum, 0, child_t_enter)
        for k in range(WIDTH):
            stack_refs[stack_size] = heap[node + CHILD_REFS + k]
            stack_instances[stack_size] = frustum_instance
            stack_size += (hit_mask >> k) & 1
    return stack_size > 0
