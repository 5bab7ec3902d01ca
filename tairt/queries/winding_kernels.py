"""The kernel of the winding number: the solid angle of all surfaces, from expansions where they are far."""

import math

from tairt.device.math import fast_atan2
from tairt.device.records import bundle_values, load_row, make_local_array
from tairt.device.runtime import ti
from tairt.device.types import Doubles, Floats, Ints, Static, schedule_loop
from tairt.geometry.bvh import nodes
from tairt.geometry.bvh.layout import (
    NODE,
    SPHERES,
    TRIANGLES,
    InstanceRecord,
    TraversalRoot,
    load_sphere_radius,
    load_vertex,
)
from tairt.queries.expansions import ExpansionRange, evaluate_expansion, get_expansion_address
from tairt.queries.instance_frames import apply_metric, compute_signed_height, create_local_space, create_world_space
from tairt.queries.point_order import get_point_index

FULL_ANGLE = 4 * math.pi
INSIDE_THRESHOLD = 0.5  # of the absolute winding number
# Each refinement multiplies `max_ratio` by this factor, and so the error and `margin` by its fourth power.
REFINEMENT_FACTOR = 2 / 3
MAX_REFINEMENT_COUNT = 2


class WindingParams(TraversalRoot):
    max_ratio: ti.f32  # of an expansion's radius to its distance; the children of a nearer slot are visited
    margin: ti.f32  # a result that is closer to INSIDE_THRESHOLD is computed again, more accurately


@ti.func
def _sum_solid_angles(
    heap: Static, root_reference: ti.i32, space: Static, expansion_range: Static, visit_leaf: Static, query: Static
) -> ti.f32:
    """Return the solid angle of a BVH. `visit_leaf(heap, reference, space, query, sums)` adds that of a near leaf."""
    width = ti.static(nodes.get_width(heap))
    # One sum for each SIMD lane, because LLVM does not reorder the additions to a single float.
    far_sums = make_local_array(ti.f32, width, True)
    near_sums = make_local_array(ti.f32, width, True)
    stack = make_local_array(ti.i32, nodes.get_stack_size(heap))
    stack[0] = root_reference
    stack_size = ti.select(root_reference != 0, 1, 0)
    while stack_size > 0:
        stack_size -= 1
        reference = stack[stack_size]
        if nodes.get_reference_type(heap, reference) == NODE:
            node = nodes.get_node_address(heap, reference)
            first_expansion = get_expansion_address(heap, expansion_range, node)
            near_mask = 0
            for slot in range(width):
                solid_angle, ratio = evaluate_expansion(heap, first_expansion + slot, space)
                far_sums[slot] += ti.select(ratio < query.max_ratio, solid_angle, 0.0)
                is_skipped = (ratio < query.max_ratio) | (nodes.load_child_reference(heap, node, slot) == 0)
                near_mask += ti.select(is_skipped, 0, 1 << slot)
            for slot in ti.static(range(width)):
                stack[stack_size] = nodes.load_child_reference(heap, node, slot)
                stack_size += (near_mask >> slot) & 1
        else:
            visit_leaf(heap, reference, space, query, near_sums)
    far_factor = 1.0
    if ti.static(space.is_anisotropic):
        far_factor = ti.abs(space.metric.determinant())
    return ti.Vector([far_factor * far_sums[slot] + near_sums[slot] for slot in ti.static(range(width))]).sum()


@ti.func
def _visit_primitives(heap: Static, reference: ti.i32, space: Static, query: Static, sums: Static) -> None:
    leaf = nodes.get_reference_address(heap, reference)
    if nodes.get_reference_type(heap, reference) == TRIANGLES:
        for lane in range(nodes.count_leaf_lanes(heap, leaf, TRIANGLES)):
            # The formula of Van Oosterom and Strackee (1983). Its numerator is computed in local space, where the
            # orientation is that of the mesh, and from the edges, which avoids cancellation.
            address = nodes.get_primitive_address(heap, leaf, lane, TRIANGLES)
            vertices = [load_vertex(heap, address, k) for k in ti.static(range(3))]
            volume = (vertices[0] - space.point).dot((vertices[1] - vertices[0]).cross(vertices[2] - vertices[0]))
            if ti.static(space.is_anisotropic):
                volume *= ti.abs(space.metric.determinant())
            a, b, c = [apply_metric(space, vertex - space.point) for vertex in vertices]
            length_a, length_b, length_c = a.norm(), b.norm(), c.norm()
            denominator = (length_a * length_b + a.dot(b)) * length_c + b.dot(c) * length_a + c.dot(a) * length_b
            solid_angle = 2 * fast_atan2(volume, denominator)
            sums[lane] += ti.select(ti.abs(volume) > 0, solid_angle, 0.0)  # 0 in the plane, and for NaN
    else:
        for lane in range(nodes.count_leaf_lanes(heap, leaf, SPHERES)):
            address = nodes.get_primitive_address(heap, leaf, lane, SPHERES)
            is_inside = (load_vertex(heap, address, 0) - space.point).norm() < load_sphere_radius(heap, address)
            sums[lane] += ti.select(is_inside, FULL_ANGLE, 0.0)


@ti.func
def _visit_instance(heap: Static, reference: ti.i32, world_space: Static, query: Static, sums: Static) -> None:
    instance = InstanceRecord.get_view(heap, nodes.get_reference_address(heap, reference))
    space = create_local_space(heap, query.frames, instance.address, query.point)
    expansion_range = ExpansionRange.get_view(query.ranges, 0, instance.instance_index).copy()
    # The expansion of spheres, 0, is exact anywhere outside its radius.
    local_query = bundle_values(max_ratio=ti.select(instance.primitive_type == SPHERES, 1.0, query.max_ratio))
    sums[0] += _sum_solid_angles(heap, instance.blas_ref, space, expansion_range, _visit_primitives, local_query)


@ti.kernel
def compute_winding_numbers(
    heap: Static,
    is_anisotropic: Static,
    param_words: Ints,
    ranges: Ints,
    frame_records: Ints,
    anchors: Doubles,
    order: Ints,
    points: Doubles,
    winding_numbers: Floats,
) -> None:
    """Write the winding number of each row of `points`. A plane adds 1 behind it, like the solid that it bounds."""
    schedule_loop(128)
    for sorted_index in range(winding_numbers.shape[0]):
        index = get_point_index(order, sorted_index)
        params = WindingParams.get_view(param_words, 0)
        frames = bundle_values(records=frame_records, anchors=anchors, is_anisotropic=is_anisotropic)
        point = load_row(points, 3 * sorted_index)
        half_space_count = 0
        for plane_index in range(params.plane_count):
            plane = InstanceRecord.get_view(heap, params.plane_address, plane_index)
            half_space_count += ti.select(compute_signed_height(anchors, plane.instance_index, point) < 0, 1, 0)
        tlas_range = ExpansionRange.get_view(ranges, ranges.shape[0] - ExpansionRange.word_count).copy()
        winding_number = 0.0
        max_ratio = params.max_ratio
        margin = params.margin
        for _ in range(1 + MAX_REFINEMENT_COUNT):
            query = bundle_values(point=point, frames=frames, ranges=ranges, max_ratio=max_ratio)
            space = create_world_space(anchors, point)
            solid_angle = _sum_solid_angles(heap, params.tlas_ref, space, tlas_range, _visit_instance, query)
            winding_number = solid_angle / FULL_ANGLE + half_space_count
            if ti.abs(ti.abs(winding_number) - INSIDE_THRESHOLD) >= margin:
                break
            max_ratio *= REFINEMENT_FACTOR
            margin *= REFINEMENT_FACTOR**4
        winding_numbers[index] = winding_number
