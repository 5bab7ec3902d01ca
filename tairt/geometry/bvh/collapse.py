"""Collapses binary trees into 8-wide nodes, and stores their references and primitive indices in the heap."""

from dataclasses import dataclass

import numpy as np

from tairt.core.types import Array
from tairt.device.heap import Heap
from tairt.device.records import make_local_array
from tairt.device.runtime import ti
from tairt.device.types import Floats, Ints, Static, schedule_loop
from tairt.geometry.bvh.build_sah import BinaryTrees
from tairt.geometry.bvh.bvh8_layout import (
    CHILD_REFS,
    LEAF_WIDTH,
    NODE_WORDS,
    SPHERE_IDS,
    SPHERE_LEAF_WORDS,
    TRIANGLE_IDS,
    TRIANGLE_LEAF_WORDS,
    WIDTH,
)
from tairt.geometry.bvh.layout import INSTANCE, SPHERES, TRIANGLES, InstanceRecord

LEAF_WORDS = {TRIANGLES: TRIANGLE_LEAF_WORDS, SPHERES: SPHERE_LEAF_WORDS, INSTANCE: 0}

# The words of a collapsed node: the range and the index of its binary node, the indices of its first inner child and
# of its first leaf, which the others follow, and a code for each child. A leaf's code is 8 * start + primitive count.
START, END, BINARY_INDEX, FIRST_NODE, FIRST_LEAF, CHILD_CODES = range(6)
COLLAPSED_NODE_WORDS = CHILD_CODES + WIDTH
UNUSED_CHILD = 0
INNER_CHILD = -1
# The indices of `counters`.
NODE_COUNT, LEAF_COUNT = range(2)


@ti.kernel
def _initialize_roots(nodes: Ints, starts: Ints) -> None:
    schedule_loop(4096)
    for root_index in range(starts.shape[0] - 1):
        address = root_index * COLLAPSED_NODE_WORDS
        nodes[address + START] = starts[root_index]
        nodes[address + END] = starts[root_index + 1]
        nodes[address + BINARY_INDEX] = 2 * starts[root_index]


@ti.kernel
def _collapse_level(
    split_indices: Ints, areas: Floats, nodes: Ints, counters: Ints, first: ti.i32, end: ti.i32, leaf_size: ti.i32
) -> None:
    """Select the children of the nodes from `first` to `end`, and append the inner ones to `nodes`."""
    schedule_loop(128)
    for node_index in range(first, end):
        address = node_index * COLLAPSED_NODE_WORDS
        starts = make_local_array(ti.i32, WIDTH)
        ends = make_local_array(ti.i32, WIDTH)
        binary_indices = make_local_array(ti.i32, WIDTH)
        starts[0] = nodes[address + START]
        ends[0] = nodes[address + END]
        binary_indices[0] = nodes[address + BINARY_INDEX]

        # Expand the node and then both its children, which bounds the depth. After that, expand the largest child.
        child_count = 1
        priority_mask = 1
        while child_count < WIDTH:
            best_child = -1
            best_area = -1.0
            for k in range(child_count):
                if ends[k] - starts[k] > leaf_size:
                    area = ti.math.inf if (priority_mask >> k) & 1 else areas[binary_indices[k]]
                    if area > best_area:
                        best_child = k
                        best_area = area
            if best_child < 0:
                break
            split_index = split_indices[binary_indices[best_child]]
            starts[child_count] = split_index
            ends[child_count] = ends[best_child]
            binary_indices[child_count] = 2 * split_index + 1
            ends[best_child] = split_index
            binary_indices[best_child] = 2 * split_index
            priority_mask = ti.select(child_count == 1, 3, priority_mask & ~(1 << best_child))
            child_count += 1

        inner_count = 0
        for k in range(child_count):
            inner_count += ends[k] - starts[k] > leaf_size
        child_index = ti.atomic_add(counters[NODE_COUNT], inner_count)
        nodes[address + FIRST_NODE] = child_index
        nodes[address + FIRST_LEAF] = ti.atomic_add(counters[LEAF_COUNT], child_count - inner_count)
        for k in range(WIDTH):
            code = UNUSED_CHILD
            if k < child_count:
                code = 8 * starts[k] + ends[k] - starts[k]
                if ends[k] - starts[k] > leaf_size:
                    child_address = child_index * COLLAPSED_NODE_WORDS
                    nodes[child_address + START] = starts[k]
                    nodes[child_address + END] = ends[k]
                    nodes[child_address + BINARY_INDEX] = binary_indices[k]
                    child_index += 1
                    code = INNER_CHILD
            nodes[address + CHILD_CODES + k] = code


@ti.kernel
def _store_topology(
    heap: Static,
    nodes: Ints,
    order: Ints,
    node_count: ti.i32,
    node_address: ti.i32,
    leaf_address: ti.i32,
    leaf_words: ti.i32,
    primitive_type: ti.i32,
) -> None:
    schedule_loop(256)
    for node_index in range(node_count):
        address = node_index * COLLAPSED_NODE_WORDS
        next_node = node_address + nodes[address + FIRST_NODE] * NODE_WORDS
        next_leaf = leaf_address + nodes[address + FIRST_LEAF] * leaf_words
        for k in range(WIDTH):
            code = nodes[address + CHILD_CODES + k]
            reference = 0
            if code < 0:
                reference = next_node
                next_node += NODE_WORDS
            elif code > 0 and primitive_type == INSTANCE:
                reference = leaf_address + order[code >> 3] * InstanceRecord.word_count + INSTANCE
            elif code > 0:
                id_address = next_leaf + ti.select(primitive_type == TRIANGLES, TRIANGLE_IDS, SPHERE_IDS)
                for lane in range(LEAF_WIDTH):
                    heap[id_address + lane] = order[(code >> 3) + lane] if lane < code & 7 else -1
                reference = next_leaf + primitive_type
                next_leaf += leaf_words
            heap[node_address + node_index * NODE_WORDS + CHILD_REFS + k] = reference


@dataclass(frozen=True)
class CollapsedBvh:
    """The topology of 8-wide trees on the host. The nodes are in breadth-first order, and start with the roots."""

    nodes: Array
    order: Array
    level_starts: list[int]  # the first node index of each level, and then the node count
    leaf_count: int

    def store_topology(self, heap: Heap, node_address: int, leaf_address: int, primitive_type: int) -> None:
        """Write the references and primitive indices. For instances, `leaf_address` is that of their records."""
        node_count = self.level_starts[-1]
        leaf_words = LEAF_WORDS[primitive_type]
        _store_topology(
            heap.field, self.nodes, self.order, node_count, node_address, leaf_address, leaf_words, primitive_type
        )


def collapse_to_bvh8(trees: BinaryTrees, starts: Array, leaf_size: int) -> CollapsedBvh:
    """Collapse `trees`, which were built for the ranges between `starts` (R + 1,) with leaves of `leaf_size`."""
    root_count = len(starts) - 1
    primitive_count = int(starts[-1])
    # A node without inner children has more than `leaf_size` primitives, and any other node has WIDTH children.
    max_node_count = root_count + primitive_count // (leaf_size + 1) + primitive_count // (WIDTH - 1)
    nodes = np.empty(COLLAPSED_NODE_WORDS * max_node_count, np.int32)
    _initialize_roots(nodes, starts.astype(np.int32))
    counters = np.array([root_count, 0], np.int32)
    level_starts = [0]
    while level_starts[-1] < (node_count := int(counters[NODE_COUNT])):
        _collapse_level(trees.split_indices, trees.areas, nodes, counters, level_starts[-1], node_count, leaf_size)
        level_starts.append(node_count)
    return CollapsedBvh(nodes, trees.order, level_starts, int(counters[LEAF_COUNT]))
