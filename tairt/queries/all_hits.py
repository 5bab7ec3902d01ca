"""The query for every hit of each ray."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.core.types import Array, ProgressCallback
from tairt.device.buffers import Buffer
from tairt.device.tensors import AnyArray
from tairt.queries import all_hit_kernels as kernels
from tairt.queries.batches import OutputLayout, QueryArrays, iterate_batches
from tairt.queries.query_scene import QueryScene
from tairt.queries.rays import DETAILED_HIT_LAYOUTS, HIT_LAYOUTS, prepare_batch, upload_constants

INITIAL_HITS_PER_RAY = 8  # a batch that needs more records than it has is traced again
MAX_RECORD_COUNT = 1 << 26  # a batch that needs more is split
INPUT_MAGNITUDES = {
    "origins": validation.MAX_MAGNITUDE,
    "directions": validation.MAX_MAGNITUDE,
    "t_min": math.inf,
    "t_max": math.inf,
}


@dataclass(frozen=True, eq=False)
class AllHits:
    """The H hits of `Renderer.intersect_all`, sorted by ray and then by t.

    Attributes:
        ray_index: (H,) int64, the index of each hit's ray, in the C order of the rays' broadcast shape.
        hit_count: int32 in that shape, the number of hits of each ray.
        t, instance, primitive: (H,), as in `Hits`.
        barycentric: (H, 2), as in `Hits`.
        position, normal: (H, 3), as in `Hits`. None without `details=True`.
    """

    ray_index: AnyArray
    hit_count: AnyArray
    t: AnyArray
    instance: AnyArray
    primitive: AnyArray
    barycentric: AnyArray
    position: AnyArray | None = None
    normal: AnyArray | None = None


@dataclass(frozen=True)
class _RecordedBatch:
    """The arguments of `store_sorted_hits` for a batch of rays."""

    batch: slice
    param_words: Array
    inputs: list[AnyArray]
    records: Buffer
    lists: Buffer
    block_starts: Array  # and then the total number of hits


class _HitRecorder:
    """Traces batches, and learns from each how many records the next one needs."""

    def __init__(self, scene: QueryScene, rays: QueryArrays, hit_counts: AnyArray) -> None:
        self._scene = scene
        self._rays = rays
        self._hit_counts = hit_counts
        self._hits_per_ray: float = INITIAL_HITS_PER_RAY

    def record_batch(self, batch: slice) -> Iterator[_RecordedBatch]:
        """Trace `batch`, in several parts if it has too many hits."""
        scene = self._scene
        ray_count = batch.stop - batch.start
        block_count = -(-ray_count // kernels.BLOCK_SIZE)
        shard_count = min(block_count, kernels.MAX_SHARD_COUNT)
        shard_ray_count = min(-(-block_count // shard_count) * kernels.BLOCK_SIZE, ray_count)
        shard_capacity = math.ceil(shard_ray_count * self._hits_per_ray)
        if shard_count * shard_capacity > MAX_RECORD_COUNT and ray_count > 1:
            middle = batch.start + ray_count // 2
            yield from self.record_batch(slice(batch.start, middle))
            yield from self.record_batch(slice(middle, batch.stop))
            return
        param_words, inputs = prepare_batch(scene, self._rays, batch)

        def launch_kernel(*buffers: Buffer) -> tuple[Buffer, Buffer, Array, Array]:
            memory = scene.runtime.memory
            counters = memory.allocate_zeros(shard_count * kernels.COUNTER_STRIDE, np.int32)
            records = memory.allocate_array(shard_count * shard_capacity * kernels.HitRecord.word_count, np.int32)
            lists = memory.allocate_array(ray_count * kernels.HitList.word_count, np.int32)
            block_hit_counts = memory.allocate_array(block_count, np.int32)
            kernels.record_hits(
                scene.tlas.heap.field, scene.runtime.backend.lane_count,
                kernels.get_all_hits_callback(scene.alpha_test), memory.upload_array(param_words),
                shard_capacity, counters, records, lists, block_hit_counts, *buffers,
            )  # fmt: skip
            return records, lists, memory.download_array(counters), memory.download_array(block_hit_counts)

        hit_counts = self._rays.select_rows(self._hit_counts, batch)
        records, lists, counters, block_hit_counts = self._rays.library.launch(
            scene.runtime, launch_kernel, inputs, [hit_counts]
        )
        self._hits_per_ray = max(2 * int(counters.max()) / shard_ray_count, INITIAL_HITS_PER_RAY)
        if counters.max() > shard_capacity:
            del records, lists
            yield from self.record_batch(batch)
        else:
            block_starts = np.cumsum(np.append(0, block_hit_counts), dtype=np.int32)
            yield _RecordedBatch(batch, param_words, [*inputs, hit_counts], records, lists, block_starts)


def _store_batch(scene: QueryScene, rays: QueryArrays, recorded: _RecordedBatch, outputs: dict[str, AnyArray]) -> None:
    def launch_kernel(*buffers: Buffer) -> None:
        kernels.store_sorted_hits(
            scene.tlas.heap.field, "position" in outputs, *upload_constants(scene, recorded.param_words),
            recorded.batch.start, recorded.records, recorded.lists,
            scene.runtime.memory.upload_array(recorded.block_starts), *buffers,
        )  # fmt: skip

    output_arrays = [outputs["ray_index"], *rays.list_kernel_outputs(DETAILED_HIT_LAYOUTS, outputs)]
    rays.library.launch(scene.runtime, launch_kernel, recorded.inputs, output_arrays)


def find_all_hits(
    scene: QueryScene, rays: QueryArrays, details: bool, out: AllHits | None, progress: ProgressCallback | None
) -> AllHits:
    """Return every hit of each ray; see `Renderer.intersect_all`."""
    library = rays.library
    layouts = {"ray_index": OutputLayout(np.int64)} | (DETAILED_HIT_LAYOUTS if details else HIT_LAYOUTS)
    hit_counts = rays.create_outputs(AllHits, {"hit_count": OutputLayout(np.int32)})["hit_count"]
    capacity = 0 if out is None else math.prod(getattr(out.ray_index, "shape", ()))
    user_outputs = rays.create_outputs(AllHits, layouts, (capacity,))
    parts = []
    total_count = 0
    recorder = _HitRecorder(scene, rays, hit_counts)
    for batch in iterate_batches(rays.row_count, progress):
        for name, magnitude in INPUT_MAGNITUDES.items():
            rays.check_range(name, batch, rays.get_batch(name, batch), -magnitude, magnitude)
        for recorded in recorder.record_batch(batch):
            rows = slice(total_count, total_count + int(recorded.block_starts[-1]))
            total_count = rows.stop
            if out is None:
                parts.append(rays.create_outputs(AllHits, layouts, (rows.stop - rows.start,)))
                _store_batch(scene, rays, recorded, parts[-1])
            elif total_count <= capacity:
                _store_batch(scene, rays, recorded, {name: array[rows] for name, array in user_outputs.items()})
    if out is not None and total_count > capacity:
        raise Error(f"out: its arrays have {capacity:,} rows, and the rays have {total_count:,} hits")
    if not parts:
        return AllHits(hit_count=hit_counts, **{name: array[:total_count] for name, array in user_outputs.items()})
    with error_context("results"):
        # Removing each array from `parts` releases it before the next one is joined.
        arrays = {name: library.module.concatenate([part.pop(name) for part in parts]) for name in layouts}
    return AllHits(hit_count=hit_counts, **arrays)
