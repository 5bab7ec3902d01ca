"""The GPU's schedule: a thread traces a few samples of one pixel, and starts the next as soon as a path ends.

That path regeneration keeps the lanes of a warp busy when their paths differ in length. Each sample goes to a buffer,
and a second pass adds them to the film in order, so the image does not depend on how the work is divided.
"""

import numpy as np

from tairt.device.buffers import Buffer
from tairt.device.heap import Heap
from tairt.device.records import MemoryLane, Record
from tairt.device.runtime import ti
from tairt.device.types import Floats, Ints, Static, schedule_loop
from tairt.rendering.camera_rays import TILE_PIXEL_COUNT, get_lane_offset, get_tile_origin
from tairt.rendering.film import (
    Film,
    FilmTile,
    accumulate_sample,
    get_channel_count,
    load_tile,
    resolve_sample,
    store_tile,
)
from tairt.rendering.integrators.state import get_path_type
from tairt.rendering.integrators.transport import extend_paths, get_path_capacity, initialize_pixels, start_paths
from tairt.rendering.launch_params import LaunchParams
from tairt.rendering.scheduler import Launch
from tairt.shading.variant import KernelVariant

MAX_SAMPLES_PER_THREAD = 4
MIN_THREAD_COUNT = 1 << 18  # that fills a large GPU; a smaller launch has fewer samples per thread
SAMPLE_BUFFER_BYTES = 128 << 20
BLOCK_SIZE = 256  # limits a thread to 128 registers


class SampleCursor(Record):
    address: ti.i32  # of the current sample in the sample buffer
    end_sample: ti.i32


@ti.func
def _get_sample_address(tile_sample_index: ti.i32, lane_index: ti.i32, variant: Static) -> ti.i32:
    """Return the index of a sample's first channel. Channels are TILE_PIXEL_COUNT apart, so that accesses coalesce."""
    return tile_sample_index * (TILE_PIXEL_COUNT * get_channel_count(variant)) + lane_index


@ti.kernel
def _render_samples(
    heap: Static,
    variant: Static,
    param_words: Ints,
    samples: Floats,
    color: Floats,
    alpha: Floats,
    features: Floats,
    invalid_sample_count: Ints,
    final_sample_counts: Ints,
    first_tile: ti.i32,
    tile_count: ti.i32,
    first_sample: ti.i32,
    sample_count: ti.i32,
    samples_per_thread: ti.i32,
) -> None:
    group_count = (sample_count + samples_per_thread - 1) // samples_per_thread
    schedule_loop(512, BLOCK_SIZE)
    for thread_index in range(tile_count * group_count * TILE_PIXEL_COUNT):
        params = LaunchParams.get_view(param_words, 0)
        lane_index = thread_index % TILE_PIXEL_COUNT
        tile_offset = thread_index // TILE_PIXEL_COUNT // group_count
        if final_sample_counts[first_tile + tile_offset] != 0:
            continue
        sample_offset = (thread_index // TILE_PIXEL_COUNT - tile_offset * group_count) * samples_per_thread
        pixel = get_tile_origin(params.width, first_tile + tile_offset) + get_lane_offset(lane_index)
        sample_index = first_sample + sample_offset

        # These live as long as the thread and are seldom used, so they are in local memory. Their indices are
        # opaque zeros, which differ so that no register holds one for the whole loop.
        pixel_storage = variant.estimator.Pixel.make_aos(2)
        cursor_storage = SampleCursor.make_aos(2)
        initialize_pixels(params, pixel, MemoryLane(pixel_storage, sample_index >> 30), variant)
        cursor_storage[0].address = _get_sample_address(tile_offset * sample_count + sample_offset, lane_index, variant)
        cursor_storage[0].end_sample = ti.min(sample_index + samples_per_thread, first_sample + sample_count)

        paths = get_path_type(variant).make_soa(get_path_capacity(variant))
        path_count = 0
        while True:
            pixels = MemoryLane(pixel_storage, sample_index >> 30)
            if path_count == 0:
                start_paths(heap, params, pixels[0].position, sample_index, paths, pixels, variant)
                path_count = 1
            path_count = extend_paths(heap, params, sample_index, paths, path_count, False, pixels, variant)
            if path_count == 0:
                invalid_count = 0
                variant.estimator.finish_sample(params, pixels[0], variant)
                channels = resolve_sample(pixels[0], invalid_count, variant)
                if invalid_count > 0:
                    ti.atomic_add(invalid_sample_count[0], 1)
                cursor = cursor_storage[sample_index >> 29]
                address = cursor.address
                for k in ti.static(range(channels.n)):
                    samples[address + k * TILE_PIXEL_COUNT] = channels[k]
                cursor.address = address + channels.n * TILE_PIXEL_COUNT
                sample_index += 1
                if sample_index == cursor.end_sample:
                    break

    schedule_loop(512)
    for thread_index in range(tile_count * TILE_PIXEL_COUNT):
        params = LaunchParams.get_view(param_words, 0)
        lane_index = thread_index % TILE_PIXEL_COUNT
        tile_offset = thread_index // TILE_PIXEL_COUNT
        if final_sample_counts[first_tile + tile_offset] != 0:
            continue
        pixel = get_tile_origin(params.width, first_tile + tile_offset) + get_lane_offset(lane_index)
        tile = FilmTile.make_soa(1)
        if first_sample > 0:
            load_tile(params, pixel, tile, (color, alpha, features), variant)
        for sample_offset in range(sample_count):
            address = _get_sample_address(tile_offset * sample_count + sample_offset, lane_index, variant)
            channels = ti.Vector(
                [samples[address + k * TILE_PIXEL_COUNT] for k in ti.static(range(get_channel_count(variant)))]
            )
            accumulate_sample(tile, 0, channels, first_sample + sample_offset, variant)
        store_tile(params, pixel, tile, (color, alpha, features), variant)


def add_samples(heap: Heap, variant: KernelVariant, params: Buffer, film: Film, launch: Launch) -> None:
    """Add the samples of `launch` to `film`."""
    tile_floats = TILE_PIXEL_COUNT * get_channel_count(variant)
    capacity = SAMPLE_BUFFER_BYTES // (4 * tile_floats)  # in samples of a tile
    # An empty range still launches the kernel, without threads, which compiles it.
    tile_count = max(launch.end_tile - launch.first_tile, 1)
    sample_count = max(launch.end_sample - launch.first_sample, 1)
    sample_step = min(sample_count, max(capacity // tile_count // MAX_SAMPLES_PER_THREAD, 1) * MAX_SAMPLES_PER_THREAD)
    tile_step = min(tile_count, capacity // sample_step)
    launch_sample_count = tile_step * sample_step * TILE_PIXEL_COUNT
    samples_per_thread = min(max(launch_sample_count // MIN_THREAD_COUNT, 1), MAX_SAMPLES_PER_THREAD)
    samples = heap.runtime.memory.allocate_array(tile_step * sample_step * tile_floats, np.float32)
    for sample_offset in range(0, sample_count, sample_step):
        for first_tile in range(launch.first_tile, launch.first_tile + tile_count, tile_step):
            _render_samples(
                heap.field, variant, params, samples, *film,
                first_tile, min(tile_step, launch.end_tile - first_tile),
                launch.first_sample + sample_offset, min(sample_step, sample_count - sample_offset), samples_per_thread,
            )  # fmt: skip
