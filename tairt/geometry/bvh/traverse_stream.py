"""The traversal of the format BVH8 for incoherent rays.

A single ray spends most of its time on cache misses and mispredicted branches. So a thread keeps many rays in flight,
in one queue for each type of reference, and processes one queue at a time in short loops without branches. The
latencies of the rays then overlap. A ray has one job for each entry point that it may hit; see `entry_points.py`.

A stack item is one word: a node's address, and a bit for each child that remains to be visited. A ray continues at a
child directly if only one remains, or if the order is irrelevant. Otherwise it intersects the node's remaining AABBs
again, which costs as much as storing and sorting their distances. Item 0 is 0, which leads to the reference 0 and so
ends the traversal.
"""

from tairt.device.records import Record, as_int, has_field, load_float, load_opaque_zero, make_local_array
from tairt.device.runtime import ti
from tairt.device.types import Int3, Static, Vec3
from tairt.geometry import coincidence, intersect
from tairt.geometry.bvh.bvh8_layout import (
    ADDRESS_MASK,
    CHILD_REFS,
    LEAF_WIDTH,
    MAX_LEVEL_COUNT,
    NODE_MASK,
    NODE_WORDS,
    SPHERE_IDS,
    TRIANGLE_LEAF_WORDS,
    TYPE_MASK,
    WIDTH,
    get_bound_rows,
)
from tairt.geometry.bvh.entry_points import EntryPoint, test_entry_point
from tairt.geometry.bvh.layout import INSTANCE, NODE, PLANE, TRIANGLES, InstanceRecord
from tairt.geometry.bvh.stream_leaves import (
    commit_hit,
    compute_candidate_distance,
    find_candidate_triangles,
    intersect_sphere,
)

JOB_CAPACITY = 144  # jobs run as soon as those of another entry point might not fit
ALL_CHILDREN = (1 << WIDTH) - 1
MISSED = 0x7FFFFFFF  # sorts after the bits of any entry distance
MIN_DIRECTION_RATIO = 1e-18
CACHE_LINE_WORDS = 16
# The indices of `queue_lengths`:
NODE_QUEUE = 0
TRIANGLE_QUEUE = 1
OTHER_QUEUE = 2


class RayState(coincidence.BackFaceHit):
    """What the jobs of one ray share."""

    t_min: ti.f32
    t: ti.f32  # the end of the range to search; if the ray has hit a front face, its distance
    inverse_direction: Vec3  # in world space


class Job(Record):
    """A ray in the current coordinate space, and its position in the BVH below one entry point."""

    ray_index: ti.i32
    reference: ti.i32  # to visit next; 0 ends the job
    child_mask: ti.i32  # the children of that node that remain to be visited
    stack_top: ti.i32
    instance_address: ti.i32
    instance_stack_top: ti.i32  # stack items from this index up are in the local space of that instance
    origin: Vec3
    direction: Vec3
    origin_error: Vec3
    inverse_direction: Vec3
    near_rows: Int3  # offsets in a node
    # In the order of `rotate_axes`:
    leaf_rows: Int3  # offsets in a triangle leaf
    rotated_origin: Vec3
    shear: Vec3


class QueueItem(Record):
    """One position of each queue."""

    node_job: ti.i32
    triangle_job: ti.i32
    other_job: ti.i32  # at an instance or a sphere leaf
    candidate_job: ti.i32  # passes through triangles whose distances remain to be computed
    candidate_mask: ti.i32  # those triangles
    hit_mask: ti.i32  # the children that the ray of `node_job` hits
    nearest_bit: ti.i32  # the nearest of them


@ti.func
def _precompute_ray(job: Static, origin: Vec3, direction: Vec3) -> None:
    job.origin = origin
    job.direction = direction
    job.inverse_direction = intersect.invert_direction(direction, MIN_DIRECTION_RATIO)
    job.near_rows = get_bound_rows(direction < 0)


@ti.func
def _transform_ray(job: Static, frame: Static, ray: Static) -> None:
    """Transform `ray` to the local space of `frame`, an instance or an entry point."""
    local_from_world = frame.local_from_world
    origin, job.origin_error = intersect.transform_to_local(local_from_world, frame.local_offset, ray.origin)
    direction = local_from_world @ ray.direction
    _precompute_ray(job, origin, direction)
    is_x_major, is_y_major = intersect.find_major_axis(direction)
    job.leaf_rows = intersect.rotate_axes(ti.Vector([0, 4, 8]), is_x_major, is_y_major)
    job.rotated_origin = intersect.rotate_axes(origin, is_x_major, is_y_major)
    job.shear = intersect.compute_shear(intersect.rotate_axes(direction, is_x_major, is_y_major))
    job.child_mask = ALL_CHILDREN


@ti.func
def _intersect_children(
    heap: Static, node: ti.i32, job: Static, ray_state: Static, opaque_one: ti.i32
) -> "tuple[ti.i32, ti.i32]":
    """Return a bit for each remaining child of `node` that the ray hits, and the bit of the nearest.

    opaque_one: a 1 that LLVM cannot fold. With a constant, it rebuilds the vector of bits for each ray.
    """
    origin = job.origin
    inverse = job.inverse_direction
    rows = job.near_rows & 56
    child_mask = job.child_mask
    t_min = as_int(ray_state.t_min)
    t_max = as_int(ray_state.t)
    nearest_key = MISSED
    hit_mask = 0
    for k in range(WIDTH):
        t_enter = t_min
        t_exit = t_max
        for axis in ti.static(range(3)):
            t_enter = ti.max(t_enter, as_int((load_float(heap, node + rows[axis] + k) - origin[axis]) * inverse[axis]))
            t_exit = ti.min(
                t_exit, as_int((load_float(heap, node + (rows[axis] ^ 8) + k) - origin[axis]) * inverse[axis])
            )
        bit = ti.select(t_enter - intersect.SLAB_PADDING <= t_exit, child_mask & (opaque_one << k), 0)
        nearest_key = ti.min(nearest_key, ti.select(bit != 0, (t_enter & ~ALL_CHILDREN) | bit, MISSED))
        hit_mask += bit
    return hit_mask, nearest_key & ALL_CHILDREN


@ti.func
def _enqueue_job(queues: Static, queue_lengths: Static, job_index: ti.i32, reference: ti.i32) -> None:
    """Append a job to the queue for `reference`, or to none if that is 0. Writing to all three avoids a branch."""
    queues.get_lane(queue_lengths[NODE_QUEUE]).node_job = job_index
    queues.get_lane(queue_lengths[TRIANGLE_QUEUE]).triangle_job = job_index
    queues.get_lane(queue_lengths[OTHER_QUEUE]).other_job = job_index
    reference_type = reference & TYPE_MASK
    is_target = ti.Vector(
        [(reference_type == NODE) & (reference != 0), reference_type == TRIANGLES, reference_type > TRIANGLES]
    )
    queue_lengths += ti.select(is_target, 1, 0)


@ti.func
def _prefetch_references(
    heap: Static, jobs: Static, queues: Static, field_name: Static, job_count: ti.i32, word_count: Static
) -> None:
    """Load a word of each cache line that the jobs of a queue visit next. Taichi has no prefetch instruction."""
    for index in range(job_count):
        address = jobs.get_lane(queues.arrays[field_name][0][index]).reference & ADDRESS_MASK
        words = ti.Vector([heap[address + k] for k in ti.static(range(0, word_count, CACHE_LINE_WORDS))])
        queues.get_lane(index).hit_mask = words.sum()  # the store keeps the loads from being eliminated


@ti.func
def _advance_traversal(
    heap: Static,
    stacks: Static,
    job: Static,
    ray: Static,
    job_index: ti.i32,
    hit_mask: ti.i32,
    nearest_bit: ti.i32,
    is_ordered: Static,
) -> ti.i32:
    """Set and return the next reference: a child of the current node in `hit_mask` or, if that is 0, from the stack."""
    is_pop = hit_mask == 0
    stack_item = stacks[job.stack_top * JOB_CAPACITY + job_index]
    node = ti.select(is_pop, stack_item >> 2, job.reference) & NODE_MASK
    child_mask = ti.select(is_pop, stack_item & ALL_CHILDREN, hit_mask)
    stack_top = job.stack_top - ti.select(is_pop, 1, 0)
    if ti.cast(stack_top, ti.u32) < ti.cast(job.instance_stack_top, ti.u32):
        _precompute_ray(job, ray.origin, ray.direction)
        job.instance_stack_top = 0
    child_bit = child_mask & -child_mask
    if ti.static(is_ordered):
        child_bit = ti.select(is_pop, child_bit, nearest_bit)
    remaining_mask = child_mask ^ child_bit
    revisits_node = ti.static(is_ordered) and is_pop & (remaining_mask != 0)
    stacks[(stack_top + 1) * JOB_CAPACITY + job_index] = (node << 2) | remaining_mask
    reference = ti.select(revisits_node, node, heap[node + CHILD_REFS + 31 - ti.math.clz(child_bit)])
    job.reference = reference
    job.stack_top = stack_top + ti.select((remaining_mask != 0) & (revisits_node == 0), 1, 0)
    if ti.static(is_ordered):
        job.child_mask = ti.select(revisits_node, child_mask, ALL_CHILDREN)
    return reference


@ti.func
def _count_step(ray: Static) -> None:
    if ti.static(has_field(ray, "step_count")):
        ray.step_count += 1


@ti.func
def _run_jobs(
    heap: Static,
    root: Static,
    rays: Static,
    first: ti.i32,
    ray_states: Static,
    jobs: Static,
    job_count: ti.i32,
    callback: Static,
) -> None:
    """Complete the first `job_count` of `jobs`."""
    is_ordered = ti.static(not callback.ends_at_first_hit)
    queues = QueueItem.make_soa(jobs.size)
    stacks = make_local_array(ti.i32, jobs.size * MAX_LEVEL_COUNT)
    opaque_one = 1 + load_opaque_zero(heap)
    queue_lengths = ti.Vector([0, 0, 0])
    for job_index in range(jobs.clamp_count(job_count)):
        stacks[job_index] = 0
        _enqueue_job(queues, queue_lengths, job_index, jobs[job_index].reference)

    while queue_lengths.sum() > 0:
        # Instances and sphere leaves.
        queue_length = queue_lengths[OTHER_QUEUE]
        queue_lengths[OTHER_QUEUE] = 0
        for index in range(queue_length):
            job_index = queues.get_lane(index).other_job
            job = jobs.get_lane(job_index)
            ray = rays.get_lane(first + job.ray_index)
            if job.reference & TYPE_MASK == INSTANCE:
                instance = InstanceRecord.get_view(heap, job.reference & ADDRESS_MASK)
                _transform_ray(job, instance, ray)
                job.instance_address = instance.address
                job.instance_stack_top = job.stack_top
                job.reference = instance.blas_ref
            if job.reference & TYPE_MASK > TRIANGLES:
                leaf = job.reference & ADDRESS_MASK
                for k in range(LEAF_WIDTH):
                    if heap[leaf + SPHERE_IDS + k] >= 0:
                        intersect_sphere(heap, root, job, ray_states.get_lane(job.ray_index), ray, leaf + k, callback)
                _advance_traversal(heap, stacks, job, ray, job_index, 0, 0, is_ordered)
            _count_step(ray)
            _enqueue_job(queues, queue_lengths, job_index, job.reference)

        # Triangle leaves.
        queue_length = queue_lengths[TRIANGLE_QUEUE]
        queue_lengths[TRIANGLE_QUEUE] = 0
        candidate_count = 0
        _prefetch_references(heap, jobs, queues, "triangle_job", queue_length, TRIANGLE_LEAF_WORDS)
        for index in range(queue_length):
            job_index = queues.get_lane(index).triangle_job
            job = jobs.get_lane(job_index)
            candidate = queues.get_lane(candidate_count)
            leaf = job.reference & ADDRESS_MASK
            candidate_mask = find_candidate_triangles(heap, leaf, job, ray_states.get_lane(job.ray_index))
            candidate.candidate_job = job_index
            candidate.candidate_mask = candidate_mask
            candidate_count += ti.select(candidate_mask != 0, 1, 0)
        for index in range(candidate_count):
            candidate_mask = queues.get_lane(index).candidate_mask
            job = jobs.get_lane(queues.get_lane(index).candidate_job)
            ray_state = ray_states.get_lane(job.ray_index)
            ray = rays.get_lane(first + job.ray_index)
            while candidate_mask != 0:
                k = 31 - ti.math.clz(candidate_mask)
                candidate_mask ^= 1 << k
                address = (job.reference & ADDRESS_MASK) + k
                t, is_back = compute_candidate_distance(heap, address, job, callback)
                commit_hit(heap, root, job, ray_state, ray, t, is_back, address, TRIANGLES, callback)
        for index in range(queue_length):
            job_index = queues.get_lane(index).triangle_job
            job = jobs.get_lane(job_index)
            ray = rays.get_lane(first + job.ray_index)
            _count_step(ray)
            _enqueue_job(
                queues,
                queue_lengths,
                job_index,
                _advance_traversal(heap, stacks, job, ray, job_index, 0, 0, is_ordered),
            )

        # Nodes.
        queue_length = queue_lengths[NODE_QUEUE]
        queue_lengths[NODE_QUEUE] = 0
        _prefetch_references(heap, jobs, queues, "node_job", queue_length, NODE_WORDS)
        for index in range(queue_length):
            job = jobs.get_lane(queues.get_lane(index).node_job)
            queues.get_lane(index).hit_mask, queues.get_lane(index).nearest_bit = _intersect_children(
                heap, job.reference & NODE_MASK, job, ray_states.get_lane(job.ray_index), opaque_one
            )
        for index in range(queue_length):
            job_index = queues.get_lane(index).node_job
            hit_mask = queues.get_lane(index).hit_mask
            nearest_bit = queues.get_lane(index).nearest_bit
            job = jobs.get_lane(job_index)
            ray = rays.get_lane(first + job.ray_index)
            _count_step(ray)
            reference = _advance_traversal(heap, stacks, job, ray, job_index, hit_mask, nearest_bit, is_ordered)
            _enqueue_job(queues, queue_lengths, job_index, reference)


@ti.func
def _start_jobs(
    entry_point: Static,
    rays: Static,
    first: ti.i32,
    ray_count: ti.i32,
    ray_states: Static,
    jobs: Static,
    job_count: Static,
) -> None:
    """Append a job to `jobs` for each ray that may hit `entry_point`, and update `job_count`."""
    ray_mask = ti.u64(0)
    for half in range((ray_count + 31) >> 5):  # 32-bit masks fill twice as many SIMD lanes
        half_mask = 0
        for bit in range(((ray_states.pad_to_simd_width(ti.min(ray_count - 32 * half, 32)) - 1) & 31) + 1):
            k = 32 * (half & 1) + bit
            ray = rays[(first & 0xFFFF) + k]
            is_hit = test_entry_point(entry_point, ray, ray_states[k].inverse_direction, ray_states[k].t)
            half_mask += ti.select(is_hit, 1 << bit, 0)
        ray_mask |= ti.cast(ti.cast(half_mask, ti.u32), ti.u64) << (32 * half)
    ray_mask &= ~ti.u64(0) >> (64 - ray_count)
    first_job = job_count
    while ray_mask != 0:
        ray_index = 63 - ti.cast(ti.math.clz(ray_mask), ti.i32)
        ray_mask ^= ti.u64(1) << ray_index
        job = jobs.get_lane(job_count)
        ray = rays.get_lane(first + ray_index)
        job.ray_index = ray_index
        job.origin = ray.origin
        job.direction = ray.direction
        job_count += 1
    if job_count > first_job:
        for k in range(ray_states.pad_to_simd_width(job_count - first_job)):
            job = jobs[(first_job & 0xFFFF) + k]
            _transform_ray(job, entry_point, job)
            job.reference = entry_point.reference
            job.instance_address = entry_point.instance_address
            job.stack_top = 0
            job.instance_stack_top = 0


@ti.func
def traverse_stream(
    heap: Static, root: Static, rays: Static, first: ti.i32, ray_count: ti.i32, lane_count: Static, callback: Static
) -> None:
    """Trace `ray_count` <= `lane_count` of `rays` from the index `first`; see `traverse_rays`."""
    ray_states = RayState.make_soa(lane_count)
    jobs = Job.make_soa(JOB_CAPACITY)
    # The mask on `first` tells LLVM that the index cannot overflow, which lets it vectorize these loops.
    for k in range(ray_states.clamp_count(ray_count)):
        ray = rays[(first & 0xFFFF) + k]
        ray_states[k].t_min = ray.t_min
        ray_states[k].t = ti.select(ray.t > ray.t_min, ray.t, -1.0)
        ray_states[k].inverse_direction = intersect.invert_direction(ray.direction, MIN_DIRECTION_RATIO)
        ray_states[k].back_t = ti.math.inf
        ray.instance_address = 0
        ray.primitive_address = 0
        if ti.static(has_field(ray, "step_count")):
            ray.step_count = 0
    for index in range(root.plane_count):
        plane = InstanceRecord.get_view(heap, root.plane_address, index).copy()
        plane_job = Job.make_soa(1)[0]
        plane_job.instance_address = plane.address
        for k in range(ray_states.clamp_count(ray_count)):
            ray = rays[(first & 0xFFFF) + k]
            t, is_back = intersect.compute_plane_distance(plane, ray.origin, ray.direction)
            commit_hit(heap, root, plane_job, ray_states[k], ray, t, is_back, 0, PLANE, callback)

    job_count = 0
    for index in range(root.entry_point_count):
        entry_point = EntryPoint.get_view(heap, root.entry_point_address, index).copy()
        _start_jobs(entry_point, rays, first, ray_count, ray_states, jobs, job_count)
        if job_count > JOB_CAPACITY - lane_count or index == root.entry_point_count - 1:
            _run_jobs(heap, root, rays, first, ray_states, jobs, job_count, callback)
            job_count = 0

    if ti.static(not callback.ends_at_first_hit):
        for k in range(ray_states.clamp_count(ray_count)):
            ray = rays[(first & 0xFFFF) + k]
            ray.t = ti.select(ray_states[k].t < 0, ray.t, ray_states[k].t)
            coincidence.select_final_hit(heap, ray, ray_states[k])
