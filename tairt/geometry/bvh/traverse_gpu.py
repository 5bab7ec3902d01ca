"""The traversal of the format BVH4: one ray per thread, in registers, and one stack for both levels.

A stack item of a closest-hit traversal is a reference in the low 32 bits and its entry distance in the high 32, so
that items beyond the closest hit are skipped. That of an any-hit traversal is the reference alone.
"""

from tairt.device.records import Record, as_float, as_int, load_opaque_zero, load_words, make_local_array
from tairt.device.runtime import ti
from tairt.device.types import Int3, Static, Vec3
from tairt.geometry import coincidence, intersect
from tairt.geometry.bvh import bvh4_layout
from tairt.geometry.bvh.layout import INSTANCE, PLANE, SPHERES, TRIANGLES, InstanceRecord, load_vertex

MISSED = 0x7FFFFFFF  # sorts after the bits of any entry distance
# The slab test multiplies coordinates of up to 130 times a node's extent by the inverse direction, without overflow.
MIN_DIRECTION_RATIO = 1e-12
SLAB_ERROR = 2.0**-19  # bounds the relative error of a distance to a plane, with an approximate division
# Children whose bounds are decoded by bit operations. The others use conversions, which run on another unit.
BIT_DECODED_CHILD_COUNT = 2
# Nodes that a thread visits before its warp tests leaves. With more, the threads that have reached a leaf are idle.
MAX_CONSECUTIVE_NODES = 2


class SpilledState(coincidence.BackFaceHit):
    """The values that only instances and hits need. They are in local memory, which frees registers."""

    origin: Vec3  # in world space
    direction: Vec3
    origin_error: Vec3  # in the current instance's space


class LocalRay(Record):
    """The ray as the distance functions of `intersect.py` take it."""

    origin: Vec3
    origin_error: Vec3
    direction: Vec3
    shear: Vec3


class TraversalState(Record):
    """The ray in the current coordinate space, and the position in the BVH."""

    reference: ti.i32  # to visit next; 0 ends the traversal
    stack_size: ti.i32
    node_type: ti.i32  # of the nodes in the current space
    instance_address: ti.i32
    origin: Vec3
    direction: Vec3
    inverse_direction: Vec3
    shear: Vec3
    major_axis: ti.i32


@ti.func
def _get_opaque_zero(state: Static) -> ti.i32:
    """Return a 0 that LLVM can neither fold nor hoist out of the traversal loop."""
    return ti.bit_shr(state.stack_size, 16)


@ti.func
def _get_spilled_state(spilled_states: Static, state: Static) -> Static:
    """Return the `SpilledState`. The opaque index keeps it out of registers."""
    return spilled_states[_get_opaque_zero(state)]


@ti.func
def _push_reference(state: Static, stack: Static, reference: ti.i32, t_enter: ti.i32, any_hit: Static) -> None:
    if ti.static(any_hit):
        stack[state.stack_size] = reference
    else:
        stack[state.stack_size] = (ti.cast(t_enter, ti.i64) << 32) | ti.cast(ti.cast(reference, ti.u32), ti.i64)
    state.stack_size += 1


@ti.func
def _pop_reference(state: Static, stack: Static, ray: Static, any_hit: Static) -> None:
    while True:
        state.stack_size -= 1
        item = stack[state.stack_size]
        state.reference = ti.cast(item, ti.i32)
        if ti.static(any_hit) or ti.cast(ti.cast(item, ti.i64) >> 32, ti.i32) <= as_int(ray.t):
            break


@ti.func
def _visit_node(heap: Static, state: Static, stack: Static, ray: Static, any_hit: Static) -> None:
    """Continue at one of the children that the ray hits, the nearest unless `any_hit`, and push the others."""
    words = load_words(heap, bvh4_layout.get_address(state.reference), bvh4_layout.NODE_WORDS)
    inverse = state.inverse_direction
    t_origin = (
        ti.Vector([as_float(words[bvh4_layout.GRID_ORIGIN + k]) for k in ti.static(range(3))]) - state.origin
    ) * inverse
    t_step = ti.Vector([as_float(words[bvh4_layout.GRID_STEP + k]) for k in ti.static(range(3))]) * inverse
    t_far_origin = t_origin + SLAB_ERROR * ti.abs(t_origin)
    lower_words = Int3([words[bvh4_layout.LOWER_BOUNDS + k] for k in ti.static(range(3))])
    upper_words = Int3([words[bvh4_layout.UPPER_BOUNDS + k] for k in ti.static(range(3))])
    near_words = ti.select(inverse < 0, upper_words, lower_words)
    far_words = ti.select(inverse < 0, lower_words, upper_words)

    byte_mask = 0xFF00 | _get_opaque_zero(state)

    references = ti.Vector([words[bvh4_layout.CHILD_REFS + k] for k in ti.static(range(bvh4_layout.WIDTH))])
    t_enter = ti.Vector([MISSED] * bvh4_layout.WIDTH)
    for k in ti.static(range(bvh4_layout.WIDTH)):
        near = Vec3(0)
        far = Vec3(0)
        if ti.static(k < BIT_DECODED_CHILD_COUNT):
            near = bvh4_layout.decode_biased_bytes(near_words, k, byte_mask) * t_step + t_origin
            far = bvh4_layout.decode_biased_bytes(far_words, k, byte_mask) * t_step + t_far_origin
        else:
            near = bvh4_layout.decode_bytes(near_words, k) * t_step + (t_origin + bvh4_layout.GRID_BIAS * t_step)
            far = bvh4_layout.decode_bytes(far_words, k) * t_step + (t_far_origin + bvh4_layout.GRID_BIAS * t_step)
        t_near = ti.max(as_int(near.x), as_int(near.y), as_int(near.z), as_int(ray.t_min))
        t_far = ti.min(as_int(far.x), as_int(far.y), as_int(far.z), as_int(ray.t))
        is_hit = t_near <= t_far
        t_enter[k] = ti.select(is_hit, t_near, MISSED)

    if ti.static(any_hit):
        state.reference = 0
        for k in ti.static(range(bvh4_layout.WIDTH)):
            if t_enter[k] != MISSED:
                if state.reference != 0:
                    _push_reference(state, stack, state.reference, 0, any_hit)
                state.reference = references[k]
        if state.reference == 0:
            _pop_reference(state, stack, ray, any_hit)
    else:
        for i, j in ti.static(((0, 1), (2, 3), (0, 2), (1, 3), (1, 2))):
            is_reversed = t_enter[j] < t_enter[i]
            t_enter[i], t_enter[j] = ti.min(t_enter[i], t_enter[j]), ti.max(t_enter[i], t_enter[j])
            references[i], references[j] = (
                ti.select(is_reversed, references[j], references[i]),
                ti.select(is_reversed, references[i], references[j]),
            )
        for k in ti.static((3, 2, 1)):
            if t_enter[k] != MISSED:
                _push_reference(state, stack, references[k], t_enter[k], any_hit)
        state.reference = references[0]
        if t_enter[0] == MISSED:
            _pop_reference(state, stack, ray, any_hit)


@ti.func
def _enter_instance(heap: Static, state: Static, spilled_states: Static) -> None:
    """Transform the ray to the space of the instance at `state.reference`, and continue at the root of its BLAS."""
    instance = InstanceRecord.get_view(heap, bvh4_layout.get_address(state.reference))
    spilled = _get_spilled_state(spilled_states, state)
    origin = spilled.origin
    direction = spilled.direction
    local_from_world = instance.local_from_world
    state.origin, spilled.origin_error = intersect.transform_to_local(local_from_world, instance.local_offset, origin)
    state.direction = local_from_world @ direction
    state.inverse_direction = intersect.invert_direction(state.direction, MIN_DIRECTION_RATIO)
    is_x_major, is_y_major = intersect.find_major_axis(state.direction)
    state.major_axis = ti.select(is_x_major, 0, ti.select(is_y_major, 1, 2))
    state.shear = intersect.compute_shear(intersect.rotate_axes(state.direction, is_x_major, is_y_major))
    state.instance_address = instance.address
    state.node_type = bvh4_layout.BLAS_NODE
    state.reference = instance.blas_ref


@ti.func
def _commit_hit(
    heap: Static,
    root: Static,
    state: Static,
    spilled_states: Static,
    ray: Static,
    source_ray: Static,
    t: ti.f32,
    is_back: ti.u1,
    address: ti.i32,
    primitive_type: Static,
    callback: Static,
) -> None:
    """Store the hit at `t` on the primitive at `address` of the current instance if it is in range and is accepted."""
    is_hit = ray.t_min < t < ray.t
    if ti.static(callback.filters_type(primitive_type)):
        if is_hit:
            local_point = state.origin + t * state.direction
            if ti.static(primitive_type == PLANE):
                plane = InstanceRecord.get_view(heap, state.instance_address)
                local_point = plane.local_from_world @ (ray.origin + t * ray.direction) + plane.local_offset
            is_hit = callback.accept_hit(heap, root, source_ray, state.instance_address, address, t, local_point)
    if ti.static(not callback.ends_at_first_hit and primitive_type != SPHERES):
        if is_hit & is_back:
            is_hit = False
            back = _get_spilled_state(spilled_states, state)
            if t < back.back_t:
                back.back_t = t
                back.back_instance_address = state.instance_address
                back.back_primitive_address = address
                limit = coincidence.compute_search_limit(t, back.origin_error.sum(), state.shear, primitive_type)
                ray.instance_address = ti.select(limit < ray.t, 0, ray.instance_address)  # discards a front face
                ray.t = ti.min(limit, ray.t)
    if is_hit:
        ray.instance_address = state.instance_address
        if ti.static(not callback.ends_at_first_hit):
            ray.primitive_address = address
            ray.t = t


@ti.func
def _add_dependency(vector: Vec3, opaque_zero: ti.i32) -> Vec3:
    return ti.Vector([as_float(as_int(component) | opaque_zero) for component in vector])


@ti.func
def _intersect_triangle(
    heap: Static, root: Static, state: Static, spilled_states: Static, ray: Static, source_ray: Static, callback: Static
) -> ti.u1:
    """Intersect the triangle at `state.reference`, and return whether its leaf has another."""
    address = bvh4_layout.get_address(state.reference)
    words = load_words(heap, address, bvh4_layout.PRIMITIVE_WORDS[TRIANGLES])
    vertices = [ti.Vector([as_float(words[3 * k + axis]) for axis in ti.static(range(3))]) for k in ti.static(range(3))]
    offsets = [intersect.rotate_axes(v - state.origin, state.major_axis == 0, state.major_axis == 1) for v in vertices]
    is_candidate, depths = intersect.test_sheared_triangle(offsets, state.shear, ray.t_min, ray.t)
    if is_candidate:
        local_ray = LocalRay.make_soa(1)[0]
        local_ray.origin = state.origin
        local_ray.origin_error = _get_spilled_state(spilled_states, state).origin_error
        local_ray.direction = state.direction
        local_ray.shear = state.shear
        t, is_back, is_accurate = intersect.estimate_triangle_distance(vertices, depths, local_ray)
        if not is_accurate:
            # Without this dependency on the triangle, LLVM converts the ray to float64 ahead of the loop, for all rays.
            opaque_zero = words[9] & (1 << 30)
            local_ray.origin = _add_dependency(state.origin, opaque_zero)
            local_ray.direction = _add_dependency(state.direction, opaque_zero)
            reloaded = [load_vertex(heap, address + opaque_zero, k) for k in ti.static(range(3))]
            t, is_back = intersect.compute_triangle_distance(reloaded, depths, local_ray)
        if ti.static(callback.counts_edges_once):
            t = intersect.select_unique_crossing(offsets, local_ray, t)
        _commit_hit(heap, root, state, spilled_states, ray, source_ray, t, is_back, address, TRIANGLES, callback)
    return words[9] & bvh4_layout.HAS_NEXT != 0


@ti.func
def _intersect_sphere(
    heap: Static, root: Static, state: Static, spilled_states: Static, ray: Static, source_ray: Static, callback: Static
) -> ti.u1:
    """Intersect the sphere at `state.reference`, and return whether its leaf has another."""
    address = bvh4_layout.get_address(state.reference)
    words = load_words(heap, address, bvh4_layout.PRIMITIVE_WORDS[SPHERES])
    center = ti.Vector([as_float(words[axis]) for axis in ti.static(range(3))]) - state.origin
    origin_error = _get_spilled_state(spilled_states, state).origin_error.sum()
    distances = intersect.compute_sphere_distances(center, as_float(words[3]), state.direction, origin_error)
    t = ti.select(distances.x > ray.t_min, distances.x, distances.y)
    # If `callback` can reject the near side, the far side is a candidate too.
    for _ in range(ti.select(distances.x > ray.t_min, ti.static(2 if callback.filters_type(SPHERES) else 1), 1)):
        _commit_hit(heap, root, state, spilled_states, ray, source_ray, t, False, address, SPHERES, callback)
        t = distances.y
    return words[4] & bvh4_layout.HAS_NEXT != 0


@ti.func
def traverse_gpu(heap: Static, root: Static, ray: Static, source_ray: Static, callback: Static) -> ti.i32:
    """Trace `ray`, a copy of `source_ray`; see `traverse_rays`.

    Returns the number of nodes, instances and leaves visited.
    """
    any_hit = ti.static(callback.ends_at_first_hit)
    state = TraversalState.make_soa(1)[0]
    ray.instance_address = 0
    ray.primitive_address = 0
    spilled_states = SpilledState.make_aos(2)  # with one record, the index would be constant
    spilled_states[0].origin = ray.origin
    spilled_states[0].direction = ray.direction
    if ti.static(not any_hit):
        spilled_states[0].back_t = ti.math.inf
    for index in range(root.plane_count):
        plane = InstanceRecord.get_view(heap, root.plane_address, index)
        state.instance_address = plane.address
        t, is_back = intersect.compute_plane_distance(plane, ray.origin, ray.direction)
        _commit_hit(heap, root, state, spilled_states, ray, source_ray, t, is_back, 0, PLANE, callback)

    stack = make_local_array(ti.i32 if ti.static(any_hit) else ti.i64, bvh4_layout.STACK_SIZE)
    state.instance_address = 0
    _push_reference(state, stack, 0, 0, any_hit)
    state.node_type = bvh4_layout.BLAS_NODE
    state.reference = ti.select(ray.t > ray.t_min, root.tlas_ref, 0)
    if ti.static(any_hit):
        state.reference = ti.select(ray.instance_address != 0, 0, state.reference)
    step_count = load_opaque_zero(heap)  # a read ahead of the loop lets LLVM load the heap's base address only once
    while state.reference != 0:
        # Return to world space only when a TLAS node needs it.
        if (state.reference & bvh4_layout.TYPE_MASK == bvh4_layout.TLAS_NODE) & (
            state.node_type != bvh4_layout.TLAS_NODE
        ):
            spilled = _get_spilled_state(spilled_states, state)
            state.origin = spilled.origin
            state.inverse_direction = intersect.invert_direction(spilled.direction, MIN_DIRECTION_RATIO)
            state.node_type = bvh4_layout.TLAS_NODE
        for _ in range(MAX_CONSECUTIVE_NODES):
            if state.reference & bvh4_layout.TYPE_MASK != state.node_type:
                break
            _visit_node(heap, state, stack, ray, any_hit)
            step_count += 1
        if state.reference & bvh4_layout.TYPE_MASK == INSTANCE:
            _enter_instance(heap, state, spilled_states)
            step_count += 1
        leaf_type = state.reference & bvh4_layout.TYPE_MASK
        if (leaf_type == TRIANGLES) | (leaf_type == SPHERES):
            if leaf_type == TRIANGLES:
                while _intersect_triangle(heap, root, state, spilled_states, ray, source_ray, callback):
                    state.reference += bvh4_layout.PRIMITIVE_WORDS[TRIANGLES] << 2
            else:
                while _intersect_sphere(heap, root, state, spilled_states, ray, source_ray, callback):
                    state.reference += bvh4_layout.PRIMITIVE_WORDS[SPHERES] << 2
            step_count += 1
            _pop_reference(state, stack, ray, any_hit)
            if ti.static(any_hit):
                state.reference = ti.select(ray.instance_address != 0, 0, state.reference)
    spilled = _get_spilled_state(spilled_states, state)
    ray.origin = spilled.origin
    ray.direction = spilled.direction
    if ti.static(not any_hit):
        if spilled.back_t < ray.t:
            coincidence.select_final_hit(heap, ray, spilled)
    return step_count
