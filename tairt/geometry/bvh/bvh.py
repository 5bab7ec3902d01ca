"""Selects the BVH builder by the heap's format."""

from tairt.core.types import Array
from tairt.device.backend import BvhFormat
from tairt.device.heap import Heap
from tairt.geometry.bvh.bvh4 import Bvh4Batch
from tairt.geometry.bvh.bvh8 import Bvh8Batch
from tairt.geometry.bvh.primitives import Primitives

type BvhBatch = Bvh8Batch | Bvh4Batch


def build_bvhs(
    heap: Heap, primitives: Primitives, starts: Array, record_address: int = 0, headroom: int = 0
) -> BvhBatch:
    """Build one BVH for each range of `primitives` between `starts` (R + 1,).

    record_address: for instances, that of their records.
    headroom: the number of words that the caller will allocate next.
    """
    builder = Bvh4Batch if heap.bvh_format is BvhFormat.BVH4 else Bvh8Batch
    return builder(heap, primitives, starts, record_address, headroom)
