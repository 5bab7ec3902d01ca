"""Builds binary trees over AABBs by the binned surface area heuristic (Wald 2007), for the format BVH8.

An AABB is 8 floats, (lower x y z, primitive index, -upper x y z, unused), so a union is one minimum over all eight.
Each level moves its AABBs to the other half of one buffer, and a node is a range of that buffer. The children of the
node that is split at index s have the node indices 2s and 2s + 1. The root of a range that starts at s has 2s.

One thread builds the whole subtree of a small node. A large node is partitioned by many threads, a chunk each, one
level per launch. Both give each AABB the same index, so the tree does not depend on the threads.
"""

from dataclasses import dataclass

import numpy as np

from tairt.core.types import Array
from tairt.device.records import as_float, as_int, make_local_array
from tairt.device.runtime import ti
from tairt.device.types import Floats, Int4, Ints, Static, schedule_loop, struct
from tairt.geometry.bvh.bvh8_layout import MAX_BINARY_DEPTH
from tairt.geometry.bvh.primitives import HUGE, Aabb, compute_half_area

CHUNK_SIZE = 8192  # the maximum number of primitives for one thread
MAX_BIN_COUNT = 16
INDEX_MASK = (1 << 27) - 1  # tells LLVM that 8 * index cannot overflow
EQUAL_COUNTS_SPLIT = -1  # in place of an axis, for AABBs that the heuristic cannot or may not separate

# The words of a task. The first four describe its node, and the others the split of a large node.
START, END, NODE_INDEX, DEPTH, SPLIT_AXIS, SPLIT_POSITION, FIRST_CHUNK, TASK_WORDS = range(8)
# The words of a chunk. LEFT_COUNT is first its count of left-child AABBs, and then that of the preceding chunks.
TASK_ADDRESS, CHUNK_START, LEFT_COUNT, CHUNK_WORDS = range(4)
# The indices of `counters`.
LARGE_TASK_END, SMALL_TASK_END, CHUNK_COUNT = range(3)


@ti.func
def load_aabb(aabbs: Static, index: ti.i32) -> Aabb:
    address = (index & INDEX_MASK) * 8
    return ti.Vector([aabbs[address + k] for k in ti.static(range(8))])


@ti.func
def store_aabb(aabbs: Static, index: ti.i32, aabb: Static) -> None:
    address = (index & INDEX_MASK) * 8
    for k in ti.static(range(8)):
        aabbs[address + k] = aabb[k]


@struct
class Split:
    axis: ti.i32
    position: ti.f32  # is compared with lower + upper, which is twice an AABB's center
    left_area: ti.f32
    right_area: ti.f32


@ti.func
def _find_best_split(aabbs: Static, first_index: ti.i32, aabb_count: ti.i32, leaf_shift: ti.i32) -> Split:
    """Return the split of lowest cost for a range of `aabbs`, estimated from a sample. Neither child is empty."""
    stride = ti.max(aabb_count >> 10, ti.min(aabb_count >> 5, 4), 1)
    sample_count = aabb_count // stride
    bin_count = ti.min(MAX_BIN_COUNT, 4 + (sample_count >> 2))

    min_center = ti.Vector([HUGE] * 3)
    max_center = ti.Vector([-HUGE] * 3)
    for k in range(sample_count):
        aabb = load_aabb(aabbs, first_index + k * stride)
        min_center = ti.min(min_center, aabb[:3] - aabb[4:7])
        max_center = ti.max(max_center, aabb[:3] - aabb[4:7])
    bin_scale = ti.select(max_center - min_center > 1e-30, bin_count * 0.999 / (max_center - min_center), 0.0)

    # Fill the bins of all three axes. Component 7 of a bin is its minimum center: the position of a split before it.
    bins = make_local_array(ti.f32, 3 * MAX_BIN_COUNT * 8)
    bin_sizes = make_local_array(ti.i32, 3 * MAX_BIN_COUNT)
    for k in range(3 * bin_count):
        bin_sizes[k] = 0
        store_aabb(bins, k, ti.Vector([HUGE] * 8))
    for k in range(sample_count):
        aabb = load_aabb(aabbs, first_index + k * stride)
        center = aabb[:3] - aabb[4:7]
        bin_indices = ti.cast((center - min_center) * bin_scale, ti.i32)
        for axis in ti.static(range(3)):
            aabb[7] = center[axis]
            bin_index = axis * bin_count + bin_indices[axis]
            bin_sizes[bin_index] += stride
            store_aabb(bins, bin_index, ti.min(load_aabb(bins, bin_index), aabb))

    # Sweep each axis from the right and then from the left. A partly filled leaf costs as much as a full one.
    best_split = Split(EQUAL_COUNTS_SPLIT, 0.0, 0.0, 0.0)
    best_cost = HUGE
    right_areas = make_local_array(ti.f32, MAX_BIN_COUNT)
    positions = make_local_array(ti.f32, MAX_BIN_COUNT)
    round_up = (1 << leaf_shift) - 1
    for axis in range(3):
        bounds = ti.Vector([HUGE] * 8)
        for step in range(1, bin_count):
            k = bin_count - step
            bounds = ti.min(bounds, load_aabb(bins, axis * bin_count + k))
            right_areas[k] = compute_half_area(bounds)
            positions[k] = bounds[7]
        bounds = ti.Vector([HUGE] * 8)
        left_count = 0
        for k in range(1, bin_count):
            bounds = ti.min(bounds, load_aabb(bins, axis * bin_count + k - 1))
            left_count += bin_sizes[axis * bin_count + k - 1]
            right_count = sample_count * stride - left_count
            left_area = compute_half_area(bounds)
            left_cost = left_area * ((left_count + round_up) >> leaf_shift)
            cost = left_cost + right_areas[k] * ((right_count + round_up) >> leaf_shift)
            if (cost < best_cost) & (right_count > 0):
                best_split = Split(axis, positions[k], left_area, right_areas[k])
                best_cost = cost
    return best_split


@ti.func
def _is_left_of_split(aabbs: Static, index: ti.i32, axis: ti.i32, position: ti.f32, middle_index: ti.i32) -> ti.i32:
    address = (index & INDEX_MASK) * 8 + (axis & 3)
    return ti.select(axis == EQUAL_COUNTS_SPLIT, index < middle_index, aabbs[address] - aabbs[address + 4] < position)


@ti.func
def _partition_primitives(
    aabbs: Static, source_range: Static, target_range: Static, axis: ti.i32, position: ti.f32, middle_index: ti.i32
) -> ti.i32:
    """Partition the AABBs of `source_range` into `target_range`, without branches.

    Left-child AABBs are written upward from the start of `target_range`, and right-child AABBs downward from its end.
    If `axis` is EQUAL_COUNTS_SPLIT, indices below `middle_index` go to the left child.
    Returns the index after the last left-child AABB.
    """
    left_index = target_range[0]
    right_index = target_range[1] - 1
    for index in range(source_range[0], source_range[1]):
        is_left = _is_left_of_split(aabbs, index, axis, position, middle_index)
        aabb = load_aabb(aabbs, index)
        store_aabb(aabbs, ti.select(is_left, left_index, right_index), aabb)
        left_index += is_left
        right_index += is_left - 1
    return left_index


@ti.func
def _store_child_tasks(
    tasks: Static, left_address: ti.i32, right_address: ti.i32, node: Static, split_index: ti.i32
) -> None:
    start = node[START]
    end = node[END]
    depth = node[DEPTH]
    for word in ti.static(range(4)):
        tasks[left_address + word] = (start, split_index, 2 * split_index, depth + 1)[word]
        tasks[right_address + word] = (split_index, end, 2 * split_index + 1, depth + 1)[word]


@ti.func
def _load_task_node(tasks: Static, address: ti.i32) -> Int4:
    return ti.Vector([tasks[address + word] for word in ti.static(range(4))])


@ti.kernel
def _run_tasks(
    aabbs: Floats,
    order: Ints,
    split_indices: Ints,
    areas: Floats,
    tasks: Ints,
    chunks: Ints,
    counters: Ints,
    first_task: ti.i32,
    end_task: ti.i32,
    leaf_shift: ti.i32,
    chunk_size: ti.i32,
) -> None:
    """Build the subtree of each small task, and replace each large task by its two children."""
    primitive_count = order.shape[0]
    counters[CHUNK_COUNT] = 0
    schedule_loop(1)
    for task_index in range(first_task, end_task):
        stack = make_local_array(ti.i32, 4 * (MAX_BINARY_DEPTH + 1))
        for word in range(4):
            stack[word] = tasks[task_index * TASK_WORDS + word]
        stack_size = 4
        while stack_size > 0:
            stack_size -= 4
            node = _load_task_node(stack, stack_size)
            start = node[START]
            end = node[END]
            source = (node[DEPTH] & 1) * primitive_count  # the start of this level's half of `aabbs`
            if end - start <= 1 << leaf_shift:
                for index in range(start, end):
                    order[index] = as_int(aabbs[8 * (source + index) + 3])
                continue

            split = _find_best_split(aabbs, source + start, end - start, leaf_shift)
            # Split evenly if an uneven split could exceed the maximum depth.
            if node[DEPTH] + 32 - ti.math.clz((end - start - 1) >> leaf_shift) >= MAX_BINARY_DEPTH:
                split.axis = EQUAL_COUNTS_SPLIT
            if end - start > chunk_size:
                chunk_count = (end - start + chunk_size - 1) // chunk_size
                first_chunk = ti.atomic_add(counters[CHUNK_COUNT], chunk_count)
                for k in range(chunk_count):
                    chunks[(first_chunk + k) * CHUNK_WORDS + TASK_ADDRESS] = task_index * TASK_WORDS
                    chunks[(first_chunk + k) * CHUNK_WORDS + CHUNK_START] = start + k * chunk_size
                tasks[task_index * TASK_WORDS + SPLIT_AXIS] = split.axis
                tasks[task_index * TASK_WORDS + SPLIT_POSITION] = as_int(split.position)
                tasks[task_index * TASK_WORDS + FIRST_CHUNK] = first_chunk
                # These move to the children's node indices once the split index is known.
                areas[2 * start + 2] = split.left_area
                areas[2 * start + 3] = split.right_area
            else:
                target = primitive_count - source
                source_range = (source + start, source + end)
                target_range = (target + start, target + end)
                left_end = _partition_primitives(
                    aabbs, source_range, target_range, split.axis, split.position, source + (start + end) // 2
                )
                split_index = left_end - target
                split_indices[node[NODE_INDEX]] = split_index
                areas[2 * split_index] = split.left_area
                areas[2 * split_index + 1] = split.right_area
                _store_child_tasks(stack, stack_size + 4, stack_size, node, split_index)
                stack_size += 8

    # Count the left-child AABBs of each chunk.
    schedule_loop(1)
    for chunk_index in range(counters[CHUNK_COUNT]):
        task_address = chunks[chunk_index * CHUNK_WORDS + TASK_ADDRESS]
        start = chunks[chunk_index * CHUNK_WORDS + CHUNK_START]
        node = _load_task_node(tasks, task_address)
        axis = tasks[task_address + SPLIT_AXIS]
        position = as_float(tasks[task_address + SPLIT_POSITION])
        source = (node[DEPTH] & 1) * primitive_count
        left_count = 0
        for index in range(source + start, source + ti.min(start + chunk_size, node[END])):
            left_count += _is_left_of_split(aabbs, index, axis, position, source + (node[START] + node[END]) // 2)
        chunks[chunk_index * CHUNK_WORDS + LEFT_COUNT] = left_count

    # Replace the counts by their prefix sums, which gives the split index, and enqueue the children.
    schedule_loop(1024)
    for task_index in range(first_task, end_task):
        node = _load_task_node(tasks, task_index * TASK_WORDS)
        start = node[START]
        end = node[END]
        left_count = 0
        if end - start > chunk_size:
            for k in range((end - start + chunk_size - 1) // chunk_size):
                address = (tasks[task_index * TASK_WORDS + FIRST_CHUNK] + k) * CHUNK_WORDS + LEFT_COUNT
                chunk_left_count = chunks[address]
                chunks[address] = left_count
                left_count += chunk_left_count
            split_index = start + left_count
            split_indices[node[NODE_INDEX]] = split_index
            areas[2 * split_index] = areas[2 * start + 2]
            areas[2 * split_index + 1] = areas[2 * start + 3]
            left_queue = ti.select(split_index - start > chunk_size, LARGE_TASK_END, SMALL_TASK_END)
            left_task = ti.atomic_add(counters[left_queue], 1)
            right_queue = ti.select(end - split_index > chunk_size, LARGE_TASK_END, SMALL_TASK_END)
            right_task = ti.atomic_add(counters[right_queue], 1)
            _store_child_tasks(tasks, left_task * TASK_WORDS, right_task * TASK_WORDS, node, split_index)

    # Partition each chunk.
    schedule_loop(1)
    for chunk_index in range(counters[CHUNK_COUNT]):
        task_address = chunks[chunk_index * CHUNK_WORDS + TASK_ADDRESS]
        start = chunks[chunk_index * CHUNK_WORDS + CHUNK_START]
        node = _load_task_node(tasks, task_address)
        left_count = chunks[chunk_index * CHUNK_WORDS + LEFT_COUNT]
        source = (node[DEPTH] & 1) * primitive_count
        target = primitive_count - source
        source_range = (source + start, source + ti.min(start + chunk_size, node[END]))
        target_range = (target + node[START] + left_count, target + node[END] - (start - node[START] - left_count))
        middle_index = source + (node[START] + node[END]) // 2
        axis = tasks[task_address + SPLIT_AXIS]
        position = as_float(tasks[task_address + SPLIT_POSITION])
        _partition_primitives(aabbs, source_range, target_range, axis, position, middle_index)


@dataclass(frozen=True)
class BinaryTrees:
    """Binary trees over N primitives."""

    order: Array  # (N,) int32: the primitive at each index of the nodes' ranges
    split_indices: Array  # (2N,) int32, by node index: where the node's range is split
    areas: Array  # (2N,) float32, by node index: half of the node's surface area


def build_sah_trees(aabbs: Array, starts: Array, leaf_shift: int) -> BinaryTrees:
    """Build one tree for each range between `starts` (R + 1,), with at most 2^`leaf_shift` primitives in a leaf.

    aabbs: (2 * 8 * N,) float32, whose first half holds the AABBs. Both halves are overwritten.
    """
    count = int(starts[-1])
    trees = BinaryTrees(np.empty(count, np.int32), np.empty(2 * count, np.int32), np.empty(2 * count, np.float32))

    # Large tasks are queued at the start of `tasks`. Small tasks follow them, and all run in the last launch.
    first_small_task = MAX_BINARY_DEPTH * (count // CHUNK_SIZE)
    roots = np.column_stack([starts[:-1], starts[1:], 2 * starts[:-1], np.zeros_like(starts[1:])])
    is_large = np.diff(starts) > CHUNK_SIZE
    large_count = int(is_large.sum())
    small_task_end = first_small_task + len(roots) - large_count
    tasks = np.empty((2 * first_small_task + len(roots), TASK_WORDS), np.int32)
    tasks[:large_count, :4] = roots[is_large]
    tasks[first_small_task:small_task_end, :4] = roots[~is_large]
    chunks = np.empty(CHUNK_WORDS * 2 * (count // CHUNK_SIZE) + 1, np.int32)
    counters = np.array([large_count, small_task_end, 0], np.int32)

    buffers = (aabbs, trees.order, trees.split_indices, trees.areas, tasks.reshape(-1), chunks, counters)
    first_task = 0
    while first_task < (end_task := int(counters[LARGE_TASK_END])):
        _run_tasks(*buffers, first_task, end_task, leaf_shift, CHUNK_SIZE)
        first_task = end_task
    _run_tasks(*buffers, first_small_task, int(counters[SMALL_TASK_END]), leaf_shift, CHUNK_SIZE)
    return trees
