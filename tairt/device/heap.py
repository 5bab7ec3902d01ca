"""The Taichi field that holds every BVH, instance and material of the process, and the blocks allocated in it.

A field's size and identity are compiled into each kernel that reads it. So all renderers share one field, whose size
is one of a few capacity classes: a new mesh or a new renderer compiles nothing until the class is outgrown.

Kernels take the field as `heap`, and read three compile-time attributes of it:

    is_bvh4      the BVHs in it have the format BVH4
    pairs        None, or an int64 field that aliases it; see `records.load_pair`
    pair_offset  the index in `pairs` of the words 0 and 1
"""

from contextvars import ContextVar
from typing import Any

import numpy as np

from tairt.core import limits
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.device.backend import BvhFormat
from tairt.device.range_allocator import RangeAllocator
from tairt.device.runtime import Runtime, impl, ti
from tairt.device.types import Static

ALIGNMENT = 64  # words
CAPACITIES = [mib << 18 for mib in (32, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096)]
# In a batch of models, each new class would compile the kernel of every material again.
BATCH_CAPACITIES = [mib << 18 for mib in (32, 512, 1536, 3072, 4096)]

is_in_batch = ContextVar("is_in_batch", default=False)


@ti.kernel
def _get_field_address(field: Static) -> ti.u64:
    return ti.get_addr(field, [0])


class HeapBlock:
    """A range of words. It is released when nothing refers to it."""

    def __init__(self, address: int) -> None:
        self.address = address


class Heap:
    """Best-fit allocation in the field. Addresses count 32-bit words, and address 0 is never allocated."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.bvh_format = runtime.backend.bvh_format
        self.field: Any = None
        self.capacity = 0
        self._field_address = 0  # in bytes
        self._snode_tree: Any = None
        self._ranges = RangeAllocator(first_address=ALIGNMENT)

    @property
    def used_word_count(self) -> int:
        return self._ranges.get_used_size()

    def allocate(self, word_count: int, headroom: int = 0) -> HeapBlock:
        """Return an uninitialized block. If the field must grow, it also grows by `headroom` words for later blocks."""
        word_count = max(-(-word_count // ALIGNMENT), 1) * ALIGNMENT
        block = HeapBlock(self._ranges.find_free_range(word_count))
        if block.address + word_count > self.capacity:
            self._grow_field(block.address + word_count, headroom)
            block.address = self._ranges.find_free_range(word_count)  # growing processes the pending releases
        self._ranges.reserve_range(block.address, word_count, block)
        return block

    def store(self, array: Array) -> HeapBlock:
        """Copy an array of 32-bit elements or of records to a new block."""
        block = self.allocate(array.nbytes // 4)
        if array.size:
            self.write_words(block.address, array)
        return block

    def write_words(self, address: int, array: Array) -> None:
        """Copy an array of 32-bit elements or of records to `address`, which is in an allocated block."""
        self.runtime.memory.write_bytes(self._field_address + 4 * address, np.ascontiguousarray(array))

    def _grow_field(self, required_words: int, headroom: int) -> None:
        if 4 * required_words > limits.MAX_DEVICE_BYTES:
            raise Error(
                f"the scenes of this process need {required_words >> 18:,} MiB on the device, "
                f"which exceeds the limit of {limits.MAX_DEVICE_BYTES >> 30} GiB"
            )
        capacities = BATCH_CAPACITIES if is_in_batch.get() else CAPACITIES
        capacity = next((size for size in capacities if size >= required_words + headroom), capacities[-1])
        field, snode_tree, field_address = self._create_field(capacity)
        if self._snode_tree is not None:
            self.runtime.memory.copy_bytes(field_address, self._field_address, 4 * self._ranges.get_end_address())
            self._snode_tree.destroy()
        self.field = field
        self.capacity = capacity
        self._snode_tree = snode_tree
        self._field_address = field_address

    def _create_field(self, capacity: int) -> tuple[Any, Any, int]:
        """Return a zeroed field of `capacity` words, the SNode tree that owns it, and its byte address."""
        builder = self.runtime.create_fields_builder(4 * capacity)
        field = ti.field(ti.i32)
        field.is_bvh4 = self.bvh_format is BvhFormat.BVH4
        field.pairs = None
        # Taichi has no reinterpreting view of a field. A short int64 field that precedes it in the same tree serves
        # as one when it is indexed past its end, unless bounds checks are on. Both of its axes have a stride of
        # 8 bytes: a constant second index becomes a load's immediate offset, which a term of the first does not.
        if field.is_bvh4 and not impl.current_cfg().debug and not impl.current_cfg().check_out_of_bound:
            field.pairs = ti.field(ti.i64)
            builder.dense(ti.i, ALIGNMENT // 2).dense(ti.j, 1).place(field.pairs)
        builder.dense(ti.i, capacity).place(field)
        snode_tree = builder.finalize()
        field.pair_offset = ALIGNMENT // 2
        return field, snode_tree, _get_field_address(field)


_heaps: dict[BvhFormat, Heap] = {}


def get_heap(runtime: Runtime) -> Heap:
    """Return the heap that all renderers of `runtime` share."""
    heap = _heaps.get(runtime.backend.bvh_format)
    if heap is None or heap.runtime is not runtime:
        heap = _heaps[runtime.backend.bvh_format] = Heap(runtime)
    return heap
