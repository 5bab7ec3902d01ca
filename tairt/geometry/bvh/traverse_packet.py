"""The traversal of the format BVH8 for a packet of 64 rays with a common origin.

In packet space, the origin is 0 and ray k is t * (slope.x, slope.y, 1). What depends only on the origin is computed
once for the packet: an AABB is tested against the packet's frustum, and a primitive is projected and culled against
each quad of 4 rays. Only then is it intersected with the rays of a quad, in one SIMD step.
"""

from tairt.device.records import Record, as_float, as_int, load_float, load_opaque_zero, make_local_array
from tairt.device.runtime import ti
from tairt.device.types import Mat3, Static, Vec2, Vec3, Vec4, macro
from tairt.geometry.bvh.bvh8_layout import (
    ADDRESS_MASK,
    CHILD_REFS,
    LEAF_WIDTH,
    MAX_LEVEL_COUNT,
    NODE_MASK,
    SPHERE_RADII,
    TYPE_MASK,
    WIDTH,
)
from tairt.geometry.bvh.frustum import PADDED_PLANE_COUNT, FrustumPlane, compute_frustum, intersect_children
from tairt.geometry.bvh.layout import INSTANCE, NODE, TRIANGLES, InstanceRecord, load_vertex
from tairt.geometry.coincidence import compute_inv_t_scale, compute_vertex_magnitude
from tairt.geometry.intersect import (
    FLOAT_ERROR_BOUND,
    compute_plane_height,
    compute_sphere_distance,
    compute_triangle_plane,
    contains_origin_2d,
    transform_to_local,
)

PACKET_SIZE = 64
QUAD_SIZE = 4
QUAD_COUNT = PACKET_SIZE // QUAD_SIZE
STACK_SIZE = (WIDTH - 1) * MAX_LEVEL_COUNT + 1
INACTIVE_INV_T = ti.math.inf
INFINITY_BITS = 0x7F800000
# After this many nodes and leaves, the primitives are so much smaller than the packet that single rays are faster.
MAX_STEP_COUNT = 400
# The ratio of a triangle's maximum and minimum depth up to which its plane is computed in float32.
MAX_FLOAT32_DEPTH_RATIO = 1.02


class PacketRay(Record):
    slope: Vec2
    inv_t: ti.f32  # 1 / t of the closest hit, or of the ray's end; INACTIVE_INV_T if the ray is finished or unused
    biased_inv_t: ti.f32  # internal to a closest-hit traversal; see `coincidence.py`
    instance_address: ti.i32  # the address of the hit's instance record
    primitive_address: ti.i32  # the address of the hit's primitive


class RayQuad(Record):
    """The bounds of the active rays among 4 consecutive ones."""

    lower_slope: Vec2
    upper_slope: Vec2
    min_inv_t: ti.f32


class ProjectedPrimitive(Record):
    """A primitive in packet space. The projection of a point is (slope.x, slope.y, 1 / t)."""

    a: Vec3  # the vertices; a sphere's center is `a`
    b: Vec3
    c: Vec3
    lower: Vec3  # the bounds of the projection
    upper: Vec3
    anchor: Vec3  # the projection of a point in the triangle's plane
    gradient: Vec2  # of 1 / t with respect to the slopes
    inv_t_scale: ti.f32  # applies the bias of a hit
    needs_float64: ti.i32  # `anchor`, `gradient` and `inv_t_scale` are inaccurate


@ti.func
def _to_ordered_bits(bits: ti.i32) -> ti.i32:
    """Map the bits of floats of either sign to integers in the same order. The mapping is its own inverse."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@macro
def _get_limit(ray: Static, callback: Static) -> Static:
    """Return the 1 / t that a hit must exceed."""
    return ray.inv_t if callback.ends_at_first_hit else ray.biased_inv_t


@ti.func
def _compute_quad_bounds(rays: Static, quads: Static, callback: Static) -> Vec4:
    """Set `quads` from `rays`. Return the lower x, lower y, upper x and upper y of the slopes of all active rays."""
    keys = ti.Vector([INFINITY_BITS] * 4)
    for index in range(QUAD_COUNT):
        bounds = Vec4(ti.math.inf)
        for k in ti.static(range(QUAD_SIZE)):
            ray = rays[index * QUAD_SIZE + k]
            bounds = ti.min(bounds, ti.select(ray.inv_t < INACTIVE_INV_T, Vec4(ray.slope, -ray.slope), ti.math.inf))
        quads[index].lower_slope = bounds.xy
        quads[index].upper_slope = -bounds.zw
        quads[index].min_inv_t = ti.min(
            *[_get_limit(rays[index * QUAD_SIZE + k], callback) for k in ti.static(range(QUAD_SIZE))]
        )
        keys = ti.min(keys, ti.Vector([_to_ordered_bits(as_int(bound)) for bound in bounds]))
    return ti.Vector([as_float(_to_ordered_bits(key)) for key in keys]) * Vec4(1, 1, -1, -1)


@ti.func
def _compute_min_inv_t(quads: Static) -> ti.f32:
    min_bits = INFINITY_BITS
    for index in range(QUAD_COUNT):
        min_bits = ti.min(min_bits, as_int(quads[index].min_inv_t))
    return as_float(min_bits)


@ti.func
def _project_hull(primitive: Static, points: Static) -> ti.f32:
    """Set `primitive` to the projection of the hull of three `points`, which is unbounded if one has z <= 0.

    Returns twice the signed area of the projection.
    """
    a, b, c = [Vec3(point.xy, 1) * (1 / point.z) for point in points]
    lower = ti.min(a, b, c)
    upper = ti.max(a, b, c)
    is_in_front = ti.min(points[0].z, points[1].z, points[2].z) > 0
    padding = 2 * FLOAT_ERROR_BOUND
    padded_lower = Vec3(lower.xy - padding * ti.abs(lower.xy), lower.z * (1 - padding))
    padded_upper = Vec3(upper.xy + padding * ti.abs(upper.xy), upper.z * (1 + padding))
    primitive.lower = ti.select(is_in_front, padded_lower, Vec3(-ti.math.inf, -ti.math.inf, 0))
    primitive.upper = ti.select(is_in_front, padded_upper, ti.math.inf)
    normal = (b - a).cross(c - a)
    gradient = normal.xy * (-1 / normal.z)
    primitive.anchor = a
    primitive.gradient = gradient
    primitive.needs_float64 = ti.select(
        is_in_front & (upper.z < MAX_FLOAT32_DEPTH_RATIO * lower.z) & (ti.abs(normal.z) > 1e-30), 0, 1
    )
    return normal.z


@ti.func
def _compute_plane_scale(coefficients: Vec3, origin_error: ti.f32, center_slope: Vec2, is_back_face: ti.u1) -> ti.f32:
    """Return the `inv_t_scale` of the plane where 1 / t = `coefficients` . (slope, 1), for rays near `center_slope`.

    origin_error: the error of the plane's distance from the origin, relative to that distance.
    """
    direction = Vec3(center_slope, 1)
    inverse_cosine = ti.abs(coefficients).max() * ti.abs(direction).max() / ti.abs(coefficients.dot(direction))
    return compute_inv_t_scale(origin_error + FLOAT_ERROR_BOUND * inverse_cosine, is_back_face)


@ti.func
def _refine_plane(
    heap: Static,
    address: ti.i32,
    origin: Static,
    origin_error: Static,
    local_from_packet: Static,
    center_slope: Static,
    triangle: Static,
    callback: Static,
) -> ti.u1:
    """Recompute the plane of `triangle` in float64. Return False if `origin` lies in it."""
    vertices = [load_vertex(heap, address, k) for k in ti.static(range(3))]
    normal, height = compute_triangle_plane(vertices[0], vertices[1], vertices[2], origin)
    local_coefficients = ti.cast(normal * (1 / height), ti.f32)
    coefficients = local_coefficients @ local_from_packet
    triangle.anchor = Vec3(0, 0, coefficients.z)
    triangle.gradient = coefficients.xy
    if ti.static(not callback.ends_at_first_hit):
        local_error = origin_error + FLOAT_ERROR_BOUND * compute_vertex_magnitude(vertices)
        relative_error = ti.abs(local_coefficients).dot(local_error)
        triangle.inv_t_scale = _compute_plane_scale(coefficients, relative_error, center_slope, height > 0)
    # At grazing incidence 1 / t is ill-conditioned, so it is clamped to these bounds.
    error = 4 * FLOAT_ERROR_BOUND * ti.max(ti.abs(triangle.lower.xy), ti.abs(triangle.upper.xy)).sum()
    triangle.lower = triangle.lower * Vec3(1, 1, 1 - ti.min(error, 1))
    triangle.upper = triangle.upper * Vec3(1, 1, 1 + error)
    return (height != 0) & ((triangle.upper.z < ti.math.inf) | (ti.abs(height) > ti.abs(normal).dot(origin_error)))


@ti.func
def _commit_hit(
    ray: Static, is_hit: ti.u1, inv_t: ti.f32, scale: ti.f32, instance: ti.i32, address: ti.i32, callback: Static
) -> None:
    """Store the hit at `inv_t` if it is the closest after its bias, which multiplies `inv_t` by `scale`."""
    if ti.static(callback.ends_at_first_hit):
        is_closer = is_hit & (inv_t > ray.inv_t)
        ray.instance_address = ti.select(is_closer, instance, ray.instance_address)
        ray.inv_t = ti.select(is_closer, INACTIVE_INV_T, ray.inv_t)
    else:
        is_closer = is_hit & (inv_t * scale > ray.biased_inv_t)
        instance_address = ti.select(is_closer, instance, ray.instance_address)
        primitive_address = ti.select(is_closer, address, ray.primitive_address)
        closest_inv_t = ti.select(is_closer, inv_t, ray.inv_t)
        ray.biased_inv_t = ti.select(is_closer, inv_t * scale, ray.biased_inv_t)
        ray.inv_t = closest_inv_t
        ray.instance_address = instance_address
        ray.primitive_address = primitive_address


@ti.func
def traverse_packet(
    heap: Static, root: Static, origin: Vec3, world_from_packet: Mat3, rays: Static, callback: Static
) -> ti.u1:
    """Trace `rays`, PACKET_SIZE `PacketRay` records, from `origin`. A ray's `instance` changes only if it has a hit.

    root: a `TraversalRoot`. callback: a `HitCallback` without `accept_hit`, which cannot run in SIMD lanes.
    Returns False if the traversal stopped at MAX_STEP_COUNT. The hits are then valid, but others may exist.
    """
    ti.static_assert(not callback.accept_hit, "callback: a packet cannot run accept_hit; use traverse_rays")
    is_closest_hit = ti.static(not callback.ends_at_first_hit)
    center_slope = Vec2(0)
    if ti.static(is_closest_hit):
        center_slope = 0.5 * (rays[0].slope + rays[PACKET_SIZE - 1].slope)
        for k in range(PACKET_SIZE):
            rays[k].biased_inv_t = rays[k].inv_t
    for index in range(root.plane_count):
        plane = InstanceRecord.get_view(heap, root.plane_address, index)
        height = compute_plane_height(plane, origin)
        coefficients = Vec3(0, 0, -1 / height) @ plane.local_from_world @ world_from_packet
        scale = 1.0
        if ti.static(is_closest_hit):
            height_error = transform_to_local(plane.local_from_world, plane.local_offset, origin)[1].z
            scale = _compute_plane_scale(coefficients, height_error / ti.abs(height), center_slope, height < 0)
        for k in range(PACKET_SIZE):
            _commit_hit(rays[k], True, coefficients.dot(Vec3(rays[k].slope, 1)), scale, plane.address, 0, callback)

    quads = RayQuad.make_soa(QUAD_COUNT)
    frustum = FrustumPlane.make_soa(PADDED_PLANE_COUNT)
    primitives = ProjectedPrimitive.make_soa(LEAF_WIDTH)
    stack_refs = make_local_array(ti.i32, STACK_SIZE)
    stack_t_enter = make_local_array(ti.i32, STACK_SIZE)
    child_t_enter = make_local_array(ti.i32, WIDTH)
    slopes = _compute_quad_bounds(rays, quads, callback)
    min_inv_t = _compute_min_inv_t(quads)
    packet_from_world = world_from_packet.inverse()
    # The current coordinate space, which is world space in the TLAS:
    packet_from_local = packet_from_world
    local_from_packet = world_from_packet
    local_origin = origin
    origin_error = Vec3(0)
    position_error = 0.0  # of the origin in the current instance, in packet space
    handedness = 1.0  # has the sign of the determinant of `packet_from_local`
    has_frustum = False
    opaque_one = 1 + load_opaque_zero(heap)
    # With a constant count, LLVM first unrolls the loop over a quad, and then vectorizes only half of it.
    opaque_quad_size = QUAD_SIZE + (load_opaque_zero(heap) & QUAD_SIZE)
    stack_refs[0] = root.tlas_ref
    stack_t_enter[0] = 0
    stack_size = ti.i32(root.tlas_ref != 0)
    step_count = 0
    instance_address = 0
    instance_stack_size = 0  # stack items from this index up are in the local space of that instance

    while stack_size > 0 and step_count < MAX_STEP_COUNT and min_inv_t < INACTIVE_INV_T:
        stack_size -= 1
        if as_float(stack_t_enter[stack_size]) * min_inv_t > 1:
            continue
        if stack_size < instance_stack_size:
            packet_from_local = packet_from_world
            local_from_packet = world_from_packet
            local_origin = origin
            instance_stack_size = 0
            has_frustum = False
        reference = stack_refs[stack_size]
        reference_type = reference & TYPE_MASK
        address = reference & ADDRESS_MASK
        step_count += 1
        if reference_type == NODE:
            if not has_frustum:
                compute_frustum(frustum, slopes, packet_from_local, local_from_packet, local_origin)
                has_frustum = True
            # Push the children by insertion sort, with the nearest on top.
            node = reference & NODE_MASK
            first_index = stack_size
            hit_mask = intersect_children(heap, node, frustum, min_inv_t, child_t_enter)
            while hit_mask != 0:
                k = 31 - ti.math.clz(hit_mask)
                hit_mask ^= 1 << k
                index = stack_size
                while index > first_index and stack_t_enter[index - 1] < child_t_enter[k]:
                    stack_refs[index] = stack_refs[index - 1]
                    stack_t_enter[index] = stack_t_enter[index - 1]
                    index -= 1
                stack_refs[index] = heap[node + CHILD_REFS + k]
                stack_t_enter[index] = child_t_enter[k]
                stack_size += 1
            continue
        if reference_type == INSTANCE:
            instance = InstanceRecord.get_view(heap, address)
            local_origin, origin_error = transform_to_local(instance.local_from_world, instance.local_offset, origin)
            packet_from_local = packet_from_world @ instance.world_from_local
            local_from_packet = instance.local_from_world @ world_from_packet
            if ti.static(is_closest_hit):
                position_error = FLOAT_ERROR_BOUND * (ti.abs(origin).max() + instance.center_magnitude)
                handedness = instance.handedness * world_from_packet.determinant()
            has_frustum = False
            stack_refs[stack_size] = instance.blas_ref
            instance_address = address
            instance_stack_size = stack_size
            stack_size += 1
            continue

        # Project the leaf. A vertex has the same projection in each of its triangles, which makes this watertight.
        if reference_type == TRIANGLES:
            for k in range(LEAF_WIDTH):
                a, b, c = [
                    packet_from_local @ (load_vertex(heap, address + k, j) - local_origin) for j in ti.static(range(3))
                ]
                primitives[k].a = a
                primitives[k].b = b
                primitives[k].c = c
                area = _project_hull(primitives[k], (a, b, c))
                if ti.static(is_closest_hit):
                    inverse_height = ti.max(ti.abs(primitives[k].gradient).max(), primitives[k].anchor.z)
                    error = inverse_height * (position_error + FLOAT_ERROR_BOUND * a.z)
                    primitives[k].inv_t_scale = compute_inv_t_scale(error, area * handedness > 0)
        else:
            axis_scales = ti.Vector([packet_from_local[row, :].norm() for row in ti.static(range(3))])
            for k in range(LEAF_WIDTH):
                center = packet_from_local @ (load_vertex(heap, address + k, 0) - local_origin)
                radius = load_float(heap, address + SPHERE_RADII + k)
                half_extent = axis_scales * radius + FLOAT_ERROR_BOUND * ti.abs(center).sum()
                lower = center - half_extent
                upper = center + half_extent
                lower_point = Vec3(lower.xy * ti.select(lower.xy < 0, 1, lower.z / upper.z), lower.z)
                upper_point = Vec3(upper.xy * ti.select(upper.xy > 0, 1, lower.z / upper.z), lower.z)
                primitives[k].a = center
                _project_hull(
                    primitives[k], (lower_point, upper_point, Vec3(center.xy * (upper.z / center.z), upper.z))
                )

        # Set a bit for each pair of a primitive and a quad whose bounds overlap.
        pair_mask = ti.u64(0)
        for k in range(LEAF_WIDTH):
            primitive = primitives[k]
            quad_mask = 0
            for index in range(QUAD_COUNT):
                overlaps = (primitive.lower.xy <= quads[index].upper_slope) & (
                    primitive.upper.xy >= quads[index].lower_slope
                )
                quad_mask += ti.select(
                    overlaps.x & overlaps.y & (primitive.upper.z > quads[index].min_inv_t), opaque_one << index, 0
                )
            quad_mask = ti.select(primitive.a.z == primitive.a.z, quad_mask, 0)  # an unused lane is NaN
            if (reference_type == TRIANGLES) & (quad_mask != 0) & (primitive.needs_float64 != 0):
                is_visible = _refine_plane(
                    heap, address + k, local_origin, origin_error, local_from_packet, center_slope, primitive, callback
                )
                quad_mask = ti.select(is_visible, quad_mask, 0)
            pair_mask |= ti.cast(quad_mask, ti.u64) << (QUAD_COUNT * k)
        if pair_mask == 0:
            continue
        while pair_mask != 0:
            pair = (63 - ti.cast(ti.math.clz(pair_mask), ti.i32)) & 63
            pair_mask ^= ti.u64(1) << pair
            primitive = primitives.get_lane(pair >> 4)
            primitive_address = address + (pair >> 4)
            first_ray = (pair & 15) * QUAD_SIZE
            min_inv_t_bits = INFINITY_BITS
            if reference_type == TRIANGLES:
                a = primitive.a
                b = primitive.b
                c = primitive.c
                anchor = primitive.anchor
                gradient = primitive.gradient
                scale = primitive.inv_t_scale
                lower_bits = as_int(primitive.lower.z)
                upper_bits = as_int(primitive.upper.z)
                for k in range(opaque_quad_size):
                    ray = rays[first_ray + k]
                    x = ray.slope.x
                    y = ray.slope.y
                    is_hit = contains_origin_2d(
                        a.x - x * a.z, a.y - y * a.z, b.x - x * b.z, b.y - y * b.z, c.x - x * c.z, c.y - y * c.z
                    )
                    inv_t_bits = as_int(anchor.z + gradient.dot(ray.slope - anchor.xy))
                    inv_t = as_float(ti.min(ti.max(inv_t_bits, lower_bits), upper_bits))
                    _commit_hit(ray, is_hit, inv_t, scale, instance_address, primitive_address, callback)
                    min_inv_t_bits = ti.min(min_inv_t_bits, as_int(_get_limit(ray, callback)))
            else:
                center = load_vertex(heap, primitive_address, 0) - local_origin
                radius = load_float(heap, primitive_address + SPHERE_RADII)
                for k in range(opaque_quad_size):
                    ray = rays[first_ray + k]
                    direction = local_from_packet @ Vec3(ray.slope, 1)
                    t = compute_sphere_distance(center, radius, direction, 0, origin_error.sum())
                    _commit_hit(ray, t > 0, 1 / t, 1, instance_address, primitive_address, callback)
                    min_inv_t_bits = ti.min(min_inv_t_bits, as_int(_get_limit(ray, callback)))
            quads.get_lane(pair & 15).min_inv_t = as_float(min_inv_t_bits)
        min_inv_t = _compute_min_inv_t(quads)
    return step_count < MAX_STEP_COUNT
