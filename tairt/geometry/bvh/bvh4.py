"""Builds BVHs of the format BVH4: collapses the binary trees of `build_lbvh`, and stores them in the heap."""

import numpy as np

from tairt.core.types import Array
from tairt.device.heap import ALIGNMENT, Heap
from tairt.device.records import Record, as_int
from tairt.device.runtime import ti
from tairt.device.types import Floats, Int3, Ints, Longs, Static, Vec3, schedule_loop
from tairt.geometry.bvh import bvh4_layout
from tairt.geometry.bvh.build_lbvh import BinaryNode, build_binary_trees, get_left_slot_count, is_leaf
from tairt.geometry.bvh.layout import INSTANCE, TRIANGLES, InstanceRecord
from tairt.geometry.bvh.morton import sort_primitives
from tairt.geometry.bvh.primitives import Primitives, load_primitive

MAX_BINARY_HEIGHT = 63  # a path from a root is one int64
QUANTIZATION_PADDING = 1 / 16  # in grid steps: bounds the rounding errors of quantizing and of the slab test
# The words of a summary, which `RootSummary` records follow.
NODE_COUNT = 0
IS_TOO_DEEP = 1
FIRST_ROOT = 2


class RootSummary(Record):
    lower: Vec3
    upper: Vec3
    reference: ti.i32


@ti.kernel
def _assign_references(
    primitive_type: ti.i32,
    keys: Longs,
    order: Ints,
    code_bit_count: ti.i32,
    nodes: Ints,
    primitive_words: ti.i32,
    leaf_address: ti.i32,
    node_address: ti.i32,
    max_depth: ti.i32,
    positions: Ints,
    wide_nodes: Ints,
    summary: Ints,
) -> None:
    """Descend from the root to each primitive. The thread of a subtree's leftmost primitive sets its `reference`.

    positions: gets each sorted primitive's index in the leaves, with HAS_NEXT.
    wide_nodes: gets the binary node of each 4-wide node.
    """
    schedule_loop(1024)
    for index in range(keys.shape[0]):
        # Record the path from the root, whose first step is the lowest bit. A step to the right is 1.
        node_index = index
        path = ti.i64(0)
        height = 0
        parent_index = BinaryNode.get_view(nodes, 0, index).parent
        while parent_index >= 0 and height < MAX_BINARY_HEIGHT:
            parent = BinaryNode.get_view(nodes, 0, parent_index)
            path = (path << 1) | ti.select(parent.right == node_index, 1, 0)
            node_index = parent_index
            parent_index = parent.parent
            height += 1

        root = BinaryNode.get_view(nodes, 0, node_index)
        position = root.first_index
        slot_count = 1  # child slots of a 4-wide node that the current subtree has
        leaf_end = 0  # the position after the primitive's leaf, once that is reached
        depth = 0
        for step in range(ti.select(parent_index < 0, height + 1, 0)):
            node = BinaryNode.get_view(nodes, 0, node_index)
            decisions = node.decisions
            if leaf_end == 0 and get_left_slot_count(decisions, slot_count) == 0:
                reference = 0
                if is_leaf(decisions):
                    leaf_end = position + node.primitive_count
                    item_index = ti.select(primitive_type == INSTANCE, order[index], position)
                    reference = bvh4_layout.make_reference(leaf_address + item_index * primitive_words, primitive_type)
                else:
                    slot_count = bvh4_layout.WIDTH
                    depth += 1
                    if path == 0:
                        wide_index = ti.atomic_add(summary[NODE_COUNT], 1)
                        wide_nodes[wide_index] = node_index
                        node_type = ti.select(primitive_type == INSTANCE, bvh4_layout.TLAS_NODE, bvh4_layout.BLAS_NODE)
                        reference = bvh4_layout.make_reference(
                            node_address + wide_index * bvh4_layout.NODE_WORDS, node_type
                        )
                if path == 0:
                    BinaryNode.store(nodes, node_index, reference=reference)
                    if step == 0:
                        address = FIRST_ROOT + ti.cast(keys[index] >> code_bit_count, ti.i32) * RootSummary.word_count
                        RootSummary.store(summary, 0, address, lower=root.lower, upper=root.upper, reference=reference)
            if step < height:
                left_slot_count = get_left_slot_count(decisions, slot_count)
                if (path & 1) != 0:
                    position += BinaryNode.get_view(nodes, 0, node.left).primitive_count
                    node_index = node.right
                    slot_count -= left_slot_count
                else:
                    node_index = node.left
                    slot_count = left_slot_count
                path >>= 1
        positions[index] = position | ti.select(position + 1 < leaf_end, bvh4_layout.HAS_NEXT, 0)
        if parent_index >= 0 or depth > max_depth:
            summary[IS_TOO_DEEP] = 1


@ti.func
def _find_child(nodes: Static, parent_index: ti.i32, slot_index: ti.i32) -> ti.i32:
    """Return the binary node in slot `slot_index` of the 4-wide node at `parent_index`, or -1 if that is unused."""
    node_index = parent_index
    slot_count = bvh4_layout.WIDTH
    while True:
        node = BinaryNode.get_view(nodes, 0, node_index)
        left_slot_count = get_left_slot_count(node.decisions, slot_count)
        if left_slot_count == 0:
            break
        is_left = slot_index < left_slot_count
        node_index = ti.select(is_left, node.left, node.right)
        slot_count = ti.select(is_left, left_slot_count, slot_count - left_slot_count)
        slot_index -= ti.select(is_left, 0, left_slot_count)
    return ti.select(slot_index == 0, node_index, -1)


@ti.func
def _store_node(heap: Static, address: ti.i32, nodes: Static, node_index: ti.i32, block_address: ti.i32) -> None:
    """Store the 4-wide node of the binary node `node_index`. Its children's references are relative to the block."""
    node = BinaryNode.get_view(nodes, 0, node_index)
    # The bounds span the grid coordinates 1 to 254. A step is at least 4 ulps, so rounding stays within 0 to 255.
    magnitude = ti.max(ti.abs(node.lower), ti.abs(node.upper))
    grid_step = ti.max((node.upper - node.lower) * (1 / 253), magnitude * 2.0**-21, 1e-30)
    grid_origin = node.lower - (bvh4_layout.GRID_BIAS + 1) * grid_step
    lower_words = Int3(0)
    upper_words = Int3(0)
    for slot_index in range(bvh4_layout.WIDTH):
        child_index = _find_child(nodes, node_index, slot_index)
        reference = bvh4_layout.EMPTY_LEAF
        if child_index < 0:
            lower_words |= 255 << (8 * slot_index)
        else:
            child = BinaryNode.get_view(nodes, 0, child_index)
            lower = (child.lower - grid_origin) / grid_step - QUANTIZATION_PADDING
            upper = (child.upper - grid_origin) / grid_step + QUANTIZATION_PADDING
            lower_words |= ti.math.clamp(ti.floor(lower, ti.i32) - bvh4_layout.GRID_BIAS, 0, 255) << (8 * slot_index)
            upper_words |= ti.math.clamp(ti.ceil(upper, ti.i32) - bvh4_layout.GRID_BIAS, 0, 255) << (8 * slot_index)
            reference = child.reference
            reference += ti.select(reference & bvh4_layout.TYPE_MASK == INSTANCE, 0, block_address << 2)
        heap[address + bvh4_layout.CHILD_REFS + slot_index] = reference
    for axis in ti.static(range(3)):
        heap[address + bvh4_layout.GRID_ORIGIN + axis] = as_int(grid_origin[axis])
        heap[address + bvh4_layout.GRID_STEP + axis] = as_int(grid_step[axis])
        heap[address + bvh4_layout.LOWER_BOUNDS + axis] = lower_words[axis]
        heap[address + bvh4_layout.UPPER_BOUNDS + axis] = upper_words[axis]


@ti.kernel
def _store_bvh(
    heap: Static,
    block_address: ti.i32,
    node_address: ti.i32,
    node_count: ti.i32,
    nodes: Ints,
    wide_nodes: Ints,
    primitive_type: ti.i32,
    coordinates: Floats,
    faces: Ints,
    order: Ints,
    positions: Ints,
    primitive_words: ti.i32,
) -> None:
    """Thread i stores node i and sorted primitive i. There are fewer nodes than primitives."""
    schedule_loop(1024)
    for index in range(order.shape[0]):
        if index < node_count:
            address = block_address + node_address + index * bvh4_layout.NODE_WORDS
            _store_node(heap, address, nodes, wide_nodes[index], block_address)
        if primitive_type != INSTANCE:
            position = positions[index]
            address = block_address + (position & ~bvh4_layout.HAS_NEXT) * primitive_words
            vectors = load_primitive(primitive_type, coordinates, faces, order[index])
            float_count = ti.select(primitive_type == TRIANGLES, 9, 4)
            for k in ti.static(range(9)):
                if k < float_count:
                    heap[address + k] = as_int(vectors[k // 3][k % 3])
            heap[address + float_count] = order[index] | (position & bvh4_layout.HAS_NEXT)


class Bvh4Batch:
    """One BVH for each range of primitives between `starts` (R + 1,), in one block of the heap.

    roots: (R,) int32 references. bounds: (R, 2, 3), lower and upper. `build_bvhs` describes the parameters.
    `node_count` nodes start at the address `first_node`.
    """

    def __init__(self, heap: Heap, primitives: Primitives, starts: Array, record_address: int, headroom: int) -> None:
        memory = heap.runtime.memory
        primitive_type = primitives.primitive_type
        count = int(starts[-1])
        self.first_node = 0
        self.node_count = 0
        if primitive_type == INSTANCE and count == 1:
            self.roots = np.array([record_address << 2 | INSTANCE], np.uint32).view(np.int32)
            self.bounds = primitives.coordinates.reshape(1, 2, 3).astype(float)
            return

        # The block holds the leaves and then the nodes. Instances are their own leaves.
        primitive_words = (
            InstanceRecord.word_count if primitive_type == INSTANCE else bvh4_layout.PRIMITIVE_WORDS[primitive_type]
        )
        node_address = 0 if primitive_type == INSTANCE else -(-count * primitive_words // ALIGNMENT) * ALIGNMENT
        coordinates, faces = primitives.upload_arrays(memory)
        keys, order, code_bit_count = sort_primitives(memory, primitives, coordinates, faces, starts)
        positions = memory.allocate_array(count, np.int32)
        wide_nodes = memory.allocate_array(count, np.int32)
        # Clustering makes a chain of nested or exponentially spaced primitives, which would overflow the stack.
        for is_balanced in (False, True):
            nodes = build_binary_trees(
                memory, primitive_type, coordinates, faces, (keys, order, code_bit_count), is_balanced
            )
            summary = memory.allocate_zeros(FIRST_ROOT + (len(starts) - 1) * RootSummary.word_count, np.int32)
            _assign_references(
                primitive_type, keys, order, code_bit_count, nodes, primitive_words, record_address, node_address,
                bvh4_layout.MAX_DEPTH, positions, wide_nodes, summary,
            )  # fmt: skip
            summary = memory.download_array(summary)
            if not summary[IS_TOO_DEEP]:
                break

        node_count = int(summary[NODE_COUNT])
        self._block = heap.allocate(node_address + node_count * bvh4_layout.NODE_WORDS, headroom)
        _store_bvh(
            heap.field, self._block.address, node_address, node_count, nodes, wide_nodes,
            primitive_type, coordinates, faces, order, positions, primitive_words,
        )  # fmt: skip
        self.first_node = self._block.address + node_address
        self.node_count = node_count
        roots = summary[FIRST_ROOT:].view(RootSummary.dtype)
        self.roots = (roots["reference"].astype(np.int64) + (self._block.address << 2)).astype(np.int32)
        self.bounds = np.stack([roots["lower"], roots["upper"]], axis=1).astype(float)
