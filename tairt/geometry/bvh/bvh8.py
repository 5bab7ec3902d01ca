"""Builds BVHs of the format BVH8: binary SAH trees, collapsed to 8-wide nodes, whose bounds a refit then computes."""

import numpy as np

from tairt.core.types import Array
from tairt.device.buffers import Buffer
from tairt.device.heap import Heap
from tairt.device.records import as_float
from tairt.device.runtime import ti
from tairt.device.types import Floats, Ints, schedule_loop
from tairt.geometry.bvh.build_sah import build_sah_trees, store_aabb
from tairt.geometry.bvh.bvh8_layout import LEAF_WIDTH, NODE_WORDS
from tairt.geometry.bvh.collapse import LEAF_WORDS, collapse_to_bvh8
from tairt.geometry.bvh.layout import INSTANCE
from tairt.geometry.bvh.primitives import Primitives, load_primitive
from tairt.geometry.bvh.refit import refit_bounds


@ti.kernel
def _compute_aabbs(
    primitive_type: ti.i32, coordinates: Floats, faces: Ints, aabbs: Floats, primitive_count: ti.i32
) -> None:
    schedule_loop(4096)
    for index in range(primitive_count):
        aabb = load_primitive(primitive_type, coordinates, faces, index)[3]
        aabb[3] = as_float(index)
        store_aabb(aabbs, index, aabb)


class Bvh8Batch:
    """One BVH for each range of primitives between `starts` (R + 1,), in one block of the heap.

    `build_bvhs` describes the parameters, and `RefitResult` the attributes `roots`, `bounds` and `cost`.
    `initial_cost` is the cost before any call of `refit`. `node_count` nodes start at the address `first_node`.
    """

    def __init__(self, heap: Heap, primitives: Primitives, starts: Array, record_address: int, headroom: int) -> None:
        self._heap = heap
        self._record_address = record_address
        primitive_type = primitives.primitive_type
        primitive_count = int(starts[-1])
        leaf_size = 1 if primitive_type == INSTANCE else LEAF_WIDTH
        coordinates, faces = primitives.upload_arrays(heap.runtime.memory)

        # Each intermediate result is deleted before the next allocation, which lowers the peak memory.
        aabbs = np.empty(2 * 8 * primitive_count, np.float32)
        _compute_aabbs(primitive_type, coordinates, faces, aabbs, primitive_count)
        binary_trees = build_sah_trees(aabbs, starts, leaf_shift=leaf_size.bit_length() - 1)
        del aabbs
        collapsed = collapse_to_bvh8(binary_trees, starts, leaf_size)
        del binary_trees

        self._level_starts = collapsed.level_starts
        node_words = collapsed.level_starts[-1] * NODE_WORDS
        self._block = heap.allocate(node_words + collapsed.leaf_count * LEAF_WORDS[primitive_type], headroom)
        self.first_node = self._block.address
        self.node_count = collapsed.level_starts[-1]
        leaf_address = record_address if primitive_type == INSTANCE else self._block.address + node_words
        collapsed.store_topology(heap, self._block.address, leaf_address, primitive_type)
        self._update_bounds(coordinates, faces)
        self.initial_cost = self.cost

    def refit(self, primitives: Primitives) -> None:
        """Update the BVHs in place for `primitives`, which have new coordinates and the same faces."""
        self._update_bounds(*primitives.upload_arrays(self._heap.runtime.memory))

    def _update_bounds(self, coordinates: Buffer, faces: Buffer) -> None:
        self.roots, self.bounds, self.cost = refit_bounds(
            self._heap, self._block.address, self._level_starts, coordinates, faces, self._record_address
        )
