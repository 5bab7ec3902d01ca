"""The kernel of `Renderer.find_closest_points`: a depth-first search that visits the nearest child first."""

from tairt.device.records import Record, as_float, as_int, bundle_values, load_row, make_local_array, store_row
from tairt.device.runtime import ti
from tairt.device.types import Doubles, Floats, Ints, Static, Vec2, Vec3, schedule_loop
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
from tairt.geometry.distance import find_closest_on_ellipsoid, find_closest_on_triangle
from tairt.geometry.intersect import Vec3d
from tairt.queries.instance_frames import apply_metric, compute_signed_height, create_local_space, create_world_space
from tairt.queries.point_order import get_point_index
from tairt.queries.query_scene import get_primitive_id

# A key is the bits of a squared distance, with a slot or a lane in the low bits. The key of NaN is above all others.
SLOT_MASK = 7
DISTANCE_MASK = 0x7FFFFFFF ^ SLOT_MASK
MAX_KEY = 0x7FFFFFFF
# The search extends beyond `max_distance`, because keys and bounds are rounded. Its result is then compared exactly.
MAX_DISTANCE_PADDING = 1 + 2.0**-16


class ClosestPointParams(TraversalRoot):
    max_distance_stride: ti.i32  # 0 if all rows share one value
    has_details: ti.i32  # 0 if only the distance is written


class Candidate(Record):
    """The closest primitive so far."""

    distance: ti.f32  # in world space
    instance_address: ti.i32
    primitive_address: ti.i32


@ti.func
def _bound_squared_distance(space: Static, lower: Vec3, upper: Vec3) -> ti.f32:
    """Return a lower bound of the squared distance to an AABB, which is exact unless the transform has shear."""
    gap = ti.max(lower - space.point, space.point - upper, 0)
    if ti.static(space.is_anisotropic):
        # The first bound is weak under strong shear. The second is that of the transformed box's AABB.
        center = space.metric @ (0.5 * (lower + upper) - space.point)
        rotated_gap = ti.max(ti.abs(center) - ti.abs(space.metric) @ (0.5 * (upper - lower)), 0)
        return ti.max((space.axis_weights * gap).norm_sqr(), rotated_gap.norm_sqr())
    return gap.norm_sqr()


@ti.func
def _search_bvh(
    heap: Static, root_reference: ti.i32, space: Static, limit: Static, visit_leaf: Static, context: Static
) -> None:
    """Call `visit_leaf(heap, reference, space, limit, context)` for each leaf whose key is below `limit`.

    limit: the key of the closest distance so far, without its low bits. `visit_leaf` lowers it.
    """
    width = ti.static(nodes.get_width(heap))
    stack_references = make_local_array(ti.i32, nodes.get_stack_size(heap))
    stack_keys = make_local_array(ti.i32, nodes.get_stack_size(heap))
    keys = make_local_array(ti.i32, width)
    stack_references[0] = 0
    stack_keys[0] = -1
    stack_size = 1
    reference = root_reference
    while reference != 0:
        nearest_key = MAX_KEY
        if nodes.get_reference_type(heap, reference) == NODE:
            node = nodes.get_node_address(heap, reference)
            for slot in range(width):
                lower, upper = nodes.load_child_bounds(heap, node, slot)
                key = (as_int(_bound_squared_distance(space, lower, upper)) & DISTANCE_MASK) | slot
                key = ti.select(nodes.load_child_reference(heap, node, slot) != 0, key, MAX_KEY)
                keys[slot] = key
                nearest_key = ti.min(nearest_key, key)
            if nearest_key < limit:
                for slot in ti.static(range(width)):
                    stack_references[stack_size] = nodes.load_child_reference(heap, node, slot)
                    stack_keys[stack_size] = keys[slot]
                    stack_size += ti.select((keys[slot] < limit) & (keys[slot] != nearest_key), 1, 0)
                reference = nodes.load_child_reference(heap, node, nearest_key & SLOT_MASK)
            else:
                nearest_key = MAX_KEY
        else:
            visit_leaf(heap, reference, space, limit, context)
        while nearest_key == MAX_KEY:
            stack_size -= 1
            reference = stack_references[stack_size]
            nearest_key = ti.select(stack_keys[stack_size] < limit, 0, MAX_KEY)


@ti.func
def _measure_triangle(heap: Static, space: Static, address: ti.i32) -> "tuple[ti.f32, Vec2]":
    """Return the squared distance to a triangle, and the barycentric coordinates of its closest point."""
    a, b, c = [load_vertex(heap, address, k) for k in ti.static(range(3))]
    return find_closest_on_triangle(
        apply_metric(space, space.point - a), apply_metric(space, b - a), apply_metric(space, c - a)
    )


@ti.func
def _measure_sphere(heap: Static, space: Static, address: ti.i32) -> "tuple[ti.f32, Vec3]":
    """Return the squared distance to a sphere's surface, and its closest point in local space."""
    center = load_vertex(heap, address, 0)
    radius = load_sphere_radius(heap, address)
    offset = space.point - center
    if ti.static(space.is_anisotropic):
        semi_axes = ti.sqrt((space.metric * space.metric) @ Vec3(1))
        scaled_point = apply_metric(space, offset) / ti.max(radius, ti.abs(offset).sum() * 2.0**-30, 1e-30)
        direction = (find_closest_on_ellipsoid(scaled_point, semi_axes) / semi_axes) @ space.metric
        return apply_metric(space, offset - radius * direction).norm_sqr(), center + radius * direction
    length = offset.norm()
    return (length - radius) ** 2, center + ti.select(length > 0, offset * (radius / length), Vec3(0, 0, radius))


@ti.func
def _search_leaf(
    heap: Static, reference: ti.i32, space: Static, limit: Static, primitive_address: Static, primitive_type: Static
) -> None:
    measure = ti.static(_measure_triangle if primitive_type == TRIANGLES else _measure_sphere)
    leaf = nodes.get_reference_address(heap, reference)
    nearest_key = MAX_KEY
    for lane in range(nodes.count_leaf_lanes(heap, leaf, primitive_type)):
        squared_distance = measure(heap, space, nodes.get_primitive_address(heap, leaf, lane, primitive_type))[0]
        nearest_key = ti.min(nearest_key, (as_int(squared_distance) & DISTANCE_MASK) | lane)
    address = nodes.get_primitive_address(heap, leaf, nearest_key & SLOT_MASK, primitive_type)
    primitive_address = ti.select(nearest_key < limit, address, primitive_address)
    limit = ti.min(limit, nearest_key & DISTANCE_MASK)


@ti.func
def _visit_primitives(heap: Static, reference: ti.i32, space: Static, limit: Static, primitive_address: Static) -> None:
    if nodes.get_reference_type(heap, reference) == TRIANGLES:
        _search_leaf(heap, reference, space, limit, primitive_address, TRIANGLES)
    else:
        _search_leaf(heap, reference, space, limit, primitive_address, SPHERES)


@ti.func
def _convert_to_limit(distance: ti.f32) -> ti.i32:
    """Return the `limit` of `_search_bvh` for `distance`. It is above the keys of the distance 0."""
    return ti.max(as_int(distance * distance) & DISTANCE_MASK, SLOT_MASK + 1)


@ti.func
def _visit_instance(heap: Static, reference: ti.i32, world_space: Static, world_limit: Static, query: Static) -> None:
    closest = query.closest
    instance = InstanceRecord.get_view(heap, nodes.get_reference_address(heap, reference))
    space = create_local_space(heap, query.frames, instance.address, query.point)
    limit = _convert_to_limit(closest.distance / space.scale)
    primitive_address = 0
    _search_bvh(heap, instance.blas_ref, space, limit, _visit_primitives, primitive_address)
    if primitive_address != 0:
        closest.distance = ti.sqrt(as_float(limit)) * space.scale
        closest.instance_address = instance.address
        closest.primitive_address = primitive_address
        world_limit = _convert_to_limit(closest.distance)  # noqa: F841 (a `Static` is passed by reference)


@ti.func
def _locate_closest_point(
    heap: Static, frames: Static, closest: Static, point: Vec3d, max_distance: ti.f32
) -> tuple[Vec3d, Vec2]:
    """Return the position on the `Candidate` `closest`, and its barycentric coordinates. Refine its distance.

    A candidate beyond `max_distance` is discarded.
    """
    instance = InstanceRecord.get_view(heap, closest.instance_address)
    anchor = load_row(frames.anchors, 4 * instance.instance_index)
    position = Vec3d(ti.math.inf)
    barycentric = Vec2(0)
    if closest.primitive_address != 0:
        space = create_local_space(heap, frames, instance.address, point)
        squared_distance = 0.0
        local_position = Vec3(0)
        if instance.primitive_type == TRIANGLES:
            squared_distance, barycentric = _measure_triangle(heap, space, closest.primitive_address)
            a, b, c = [load_vertex(heap, closest.primitive_address, k) for k in ti.static(range(3))]
            local_position = a + (barycentric.x * (b - a) + barycentric.y * (c - a))
        else:
            squared_distance, local_position = _measure_sphere(heap, space, closest.primitive_address)
        closest.distance = ti.sqrt(squared_distance) * space.scale
        position = anchor + instance.world_from_local @ local_position
    elif closest.instance_address != 0:
        position = point - anchor * compute_signed_height(frames.anchors, instance.instance_index, point)
    if closest.instance_address == 0 or closest.distance > max_distance:
        closest.distance = ti.math.inf
        closest.instance_address = 0
        position = Vec3d(ti.math.inf)
        barycentric = Vec2(0)
    return position, barycentric


@ti.kernel
def search_closest_points(
    heap: Static,
    is_anisotropic: Static,
    param_words: Ints,
    id_table: Ints,
    frame_records: Ints,
    anchors: Doubles,
    order: Ints,
    points: Doubles,
    max_distances: Floats,
    position: Doubles,
    distance: Floats,
    instance: Ints,
    primitive: Ints,
    barycentric: Floats,
) -> None:
    """Search for each row of `distance`. The outputs, from `position` on, are the attributes of `ClosestPoints`."""
    schedule_loop(128)
    for sorted_index in range(distance.shape[0]):
        index = get_point_index(order, sorted_index)
        params = ClosestPointParams.get_view(param_words, 0)
        frames = bundle_values(records=frame_records, anchors=anchors, is_anisotropic=is_anisotropic)
        point = load_row(points, 3 * sorted_index)
        closest = Candidate.make_soa(1)[0]
        max_distance = max_distances[params.max_distance_stride * index]
        closest.distance = max_distance * MAX_DISTANCE_PADDING
        for plane_index in range(params.plane_count):
            plane = InstanceRecord.get_view(heap, params.plane_address, plane_index)
            height = ti.abs(ti.cast(compute_signed_height(anchors, plane.instance_index, point), ti.f32))
            if height <= closest.distance:
                closest.distance = height
                closest.instance_address = plane.address
        limit = _convert_to_limit(closest.distance)
        query = bundle_values(point=point, frames=frames, closest=closest)
        _search_bvh(heap, params.tlas_ref, create_world_space(anchors, point), limit, _visit_instance, query)

        closest_position, closest_barycentric = _locate_closest_point(heap, frames, closest, point, max_distance)
        distance[index] = closest.distance
        if params.has_details:
            instance_index = InstanceRecord.get_view(heap, closest.instance_address).instance_index
            store_row(position, 3 * index, closest_position)
            instance[index] = ti.select(closest.instance_address != 0, instance_index, -1)
            primitive[index] = get_primitive_id(heap, id_table, closest.instance_address, closest.primitive_address)
            store_row(barycentric, 2 * index, closest_barycentric)
