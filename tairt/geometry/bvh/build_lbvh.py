"""Builds binary trees over Morton-sorted primitives in one launch, by H-PLOC (Benthin et al. 2024).

One thread starts at each primitive and ascends the radix tree of the keys (Apetrei 2014). Each node of that tree has a
short list of clusters. The second thread to reach a node concatenates the lists of its children, and merges mutually
nearest clusters until the list is short again. The merges are the nodes of the result, which does not depend on the
order of the threads.

Each merge also records how its subtree is best collapsed to 4-wide nodes under the SAH (Ylitie et al. 2017).
"""

import numpy as np

from tairt.device.buffers import Buffer, HostMemory
from tairt.device.records import Record, as_int
from tairt.device.runtime import ti
from tairt.device.types import Floats, Ints, Longs, Static, Vec3, fence_memory, schedule_loop
from tairt.geometry.bvh.bvh4_layout import WIDTH
from tairt.geometry.bvh.layout import INSTANCE
from tairt.geometry.bvh.primitives import Aabb, compute_half_area, load_primitive, pad_leaf_bounds

MAX_CLUSTER_COUNT = 4  # in a list after merging; a power of two
MAX_LEAF_SIZE = 4
PRIMITIVE_COST = 0.6  # of testing one primitive, relative to visiting a 4-wide node
RANGE_BOUNDARY = (1 << 63) - 1  # the key distance between primitives of different ranges


class BinaryNode(Record):
    """Node i < N is the i-th sorted primitive. Node N + i is the merge whose right child has `first_index` i."""

    lower: Vec3
    upper: Vec3
    parent: ti.i32  # -1 for a root
    left: ti.i32
    right: ti.i32
    first_index: ti.i32  # the lowest sorted index among its primitives
    primitive_count: ti.i32
    costs: Vec3  # the SAH cost of the subtree as at most 1, 2 and 3 children of a 4-wide node
    decisions: ti.i32  # read by `is_leaf` and `get_left_slot_count`
    reference: ti.i32  # set by the collapse


@ti.func
def is_leaf(decisions: ti.i32) -> ti.u1:
    """Return whether the subtree is a leaf, rather than a 4-wide node, where it occupies one child slot."""
    return (decisions & 1) != 0


@ti.func
def get_left_slot_count(decisions: ti.i32, slot_count: ti.i32) -> ti.i32:
    """Return the left child's part of a subtree's `slot_count` child slots, or 0 if the subtree is not opened."""
    return (decisions >> (2 * slot_count)) & 3


class Cluster(Record):
    node_index: ti.i32
    lower: Vec3
    upper: Vec3
    nearest_key: ti.i32  # the area of the smallest union, with the XOR of the two list indices in the low bits


@ti.func
def _compute_area(lower: Vec3, upper: Vec3) -> ti.f32:
    return compute_half_area(Aabb(lower, 0, -upper, 0))


@ti.func
def _create_parent(
    nodes: Static, left_index: ti.i32, right_index: ti.i32, lower: Vec3, upper: Vec3, max_leaf_size: ti.i32
) -> ti.i32:
    """Store the parent of two nodes, whose bounds are `lower` and `upper`, and return its index."""
    left = BinaryNode.get_view(nodes, 0, left_index).copy()
    right = BinaryNode.get_view(nodes, 0, right_index).copy()
    primitive_count = left.primitive_count + right.primitive_count
    area = _compute_area(lower, upper)

    # The best division of 2, 3 and 4 child slots between the two children.
    split_costs = Vec3(0)
    left_slot_counts = ti.Vector([1, 1, 1])
    for slot_count in ti.static(range(2, WIDTH + 1)):
        for left_count in ti.static(range(1, slot_count)):
            cost = left.costs[left_count - 1] + right.costs[slot_count - left_count - 1]
            if ti.static(left_count == 1) or cost < split_costs[slot_count - 2]:
                split_costs[slot_count - 2] = cost
                left_slot_counts[slot_count - 2] = left_count

    node_cost = area + split_costs.z
    leaf_cost = PRIMITIVE_COST * area * primitive_count
    becomes_leaf = (primitive_count <= max_leaf_size) & (leaf_cost <= node_cost)
    closed_cost = ti.select(becomes_leaf, leaf_cost, node_cost)
    left_slot_counts.xy = ti.select(closed_cost < split_costs.xy, 0, left_slot_counts.xy)

    index = nodes.shape[0] // (2 * BinaryNode.word_count) + right.first_index
    BinaryNode.store(
        nodes,
        index,
        lower=lower,
        upper=upper,
        parent=-1,
        left=left_index,
        right=right_index,
        first_index=left.first_index,
        primitive_count=primitive_count,
        costs=Vec3(closed_cost, ti.min(split_costs.xy, closed_cost)),
        decisions=ti.select(becomes_leaf, 1, 0) | (left_slot_counts << ti.Vector([4, 6, 8])).sum(),
    )
    BinaryNode.store(nodes, left_index, parent=index)
    BinaryNode.store(nodes, right_index, parent=index)
    return index


@ti.func
def _merge_nearest_clusters(nodes: Static, clusters: Static, count: ti.i32, max_leaf_size: ti.i32) -> ti.i32:
    """Merge each pair of the first `count` clusters that are each other's nearest. Returns the new count."""
    index_mask = ti.static(2 * MAX_CLUSTER_COUNT - 1)
    for i in range(count):
        clusters[i].nearest_key = 0x7FFFFFFF
    for i in range(count - 1):
        lower = clusters[i].lower
        upper = clusters[i].upper
        nearest_key = clusters[i].nearest_key
        for j in range(i + 1, count):
            other = clusters[j]
            area = _compute_area(ti.min(lower, other.lower), ti.max(upper, other.upper))
            # The key is symmetric, so the least one is mutual. Among equal areas, it pairs neighbors.
            key = (as_int(area) & ~index_mask) | (i ^ j)
            nearest_key = ti.min(nearest_key, key)
            other.nearest_key = ti.min(other.nearest_key, key)
        clusters[i].nearest_key = nearest_key

    new_count = 0
    for i in range(count):
        j = i ^ (clusters[i].nearest_key & index_mask)
        is_mutual = clusters[j].nearest_key == clusters[i].nearest_key
        if not is_mutual or i < j:
            node_index = clusters[i].node_index
            lower = clusters[i].lower
            upper = clusters[i].upper
            if is_mutual:
                lower = ti.min(lower, clusters[j].lower)
                upper = ti.max(upper, clusters[j].upper)
                node_index = _create_parent(nodes, node_index, clusters[j].node_index, lower, upper, max_leaf_size)
            clusters[new_count].node_index = node_index
            clusters[new_count].lower = lower
            clusters[new_count].upper = upper
            new_count += 1
    return new_count


@ti.func
def _compute_key_distance(keys: Static, index: ti.i32, code_bit_count: ti.i32, is_balanced: ti.i32) -> ti.i64:
    """Return a value that grows with the height of the radix tree's node between the keys `index` and `index + 1`."""
    distance = ti.i64(RANGE_BOUNDARY)
    if 0 <= index < keys.shape[0] - 1:
        difference = keys[index] ^ keys[index + 1]
        if (difference >> code_bit_count) == 0:
            index_distance = ti.cast(index ^ (index + 1), ti.i64) - ti.i64(1 << 32)
            key_distance = ti.min(difference, ti.i64(RANGE_BOUNDARY - 1))  # complementary keys differ in all 63 bits
            distance = ti.select((difference == 0) | (is_balanced != 0), index_distance, key_distance)
    return distance


@ti.kernel
def _build_hierarchy(
    primitive_type: ti.i32,
    coordinates: Floats,
    faces: Ints,
    keys: Longs,
    order: Ints,
    code_bit_count: ti.i32,
    is_balanced: ti.i32,
    nodes: Ints,
    arrivals: Ints,
    list_lengths: Ints,
    list_items: Ints,
) -> None:
    """The list of the radix tree's node over [first, last] is `list_lengths[first]` items from `list_items[first]`.

    arrivals: zeros. The first thread to reach the node after key i adds 1 + its range's far end to element i.
    """
    schedule_loop(1024, 64)
    for index in range(keys.shape[0]):
        aabb = pad_leaf_bounds(load_primitive(primitive_type, coordinates, faces, order[index])[3])
        BinaryNode.store(
            nodes,
            index,
            lower=aabb[:3],
            upper=-aabb[4:7],
            parent=-1,
            first_index=index,
            primitive_count=1,
            costs=Vec3(PRIMITIVE_COST * compute_half_area(aabb)),
            decisions=1,
        )
        list_lengths[index] = 1
        list_items[index] = index

        clusters = Cluster.make_aos(2 * MAX_CLUSTER_COUNT)
        first = index
        last = index
        left_distance = _compute_key_distance(keys, first - 1, code_bit_count, is_balanced)
        right_distance = _compute_key_distance(keys, last, code_bit_count, is_balanced)
        while ti.min(left_distance, right_distance) != ti.i64(RANGE_BOUNDARY):
            # Publish this list, and stop unless the sibling's is complete.
            is_left_child = right_distance < left_distance
            split = ti.select(is_left_child, last, first - 1)
            fence_memory()
            sibling_end = ti.atomic_add(arrivals[split], ti.select(is_left_child, first, last) + 1) - 1
            if sibling_end < 0:
                break
            fence_memory()
            first = ti.select(is_left_child, first, sibling_end)
            last = ti.select(is_left_child, sibling_end, last)
            left_distance = _compute_key_distance(keys, first - 1, code_bit_count, is_balanced)
            right_distance = _compute_key_distance(keys, last, code_bit_count, is_balanced)

            # Concatenate the two lists, and shorten the result.
            left_count = list_lengths[first]
            count = left_count + list_lengths[split + 1]
            for k in range(count):
                clusters[k].node_index = list_items[ti.select(k < left_count, first, split + 1 - left_count) + k]
            is_root = ti.min(left_distance, right_distance) == ti.i64(RANGE_BOUNDARY)
            max_count = ti.select(is_root | (is_balanced != 0), 1, MAX_CLUSTER_COUNT)
            if count > max_count:
                for k in range(count):
                    node = BinaryNode.get_view(nodes, 0, clusters[k].node_index)
                    clusters[k].lower = node.lower
                    clusters[k].upper = node.upper
                while count > max_count:
                    count = _merge_nearest_clusters(
                        nodes, clusters, count, ti.select(primitive_type == INSTANCE, 1, MAX_LEAF_SIZE)
                    )
            list_lengths[first] = count
            for k in range(count):
                list_items[first + k] = clusters[k].node_index


def build_binary_trees(
    memory: HostMemory,
    primitive_type: int,
    coordinates: Buffer,
    faces: Buffer,
    sorted_primitives: tuple[Buffer, Buffer, int],
    is_balanced: bool,
) -> Buffer:
    """Return the 2N `BinaryNode` records of one tree per range. `sorted_primitives` is from `sort_primitives`.

    is_balanced: split the sorted order by index alone, which limits the height to log2(N) + 1 for any input.
    """
    count = sorted_primitives[0].shape[0]
    nodes = memory.allocate_array(2 * count * BinaryNode.word_count, np.int32)
    arrivals = memory.allocate_zeros(count, np.int32)
    list_lengths = memory.allocate_array(count, np.int32)
    list_items = memory.allocate_array(count, np.int32)
    _build_hierarchy(
        primitive_type, coordinates, faces, *sorted_primitives, is_balanced, nodes, arrivals, list_lengths, list_items
    )
    return nodes
