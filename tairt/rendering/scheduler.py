"""Divides a render into launches of a fraction of a second, so that progress, time limits and Ctrl-C act promptly."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from tairt.device.process import count_cpus
from tairt.rendering.camera_rays import TILE_PIXEL_COUNT
from tairt.shading.variant import KernelVariant

LAUNCH_SECONDS = 0.2
FIRST_LAUNCH_SIZE = 1 << 20  # pixel samples
MIN_LAUNCH_SIZE = 4096
# A pass has up to this many samples, or more if one launch holds them. A tile's samples share cached scene data.
MAX_PASS_SAMPLE_COUNT = 16
# The rays that take about LAUNCH_SECONDS.
CPU_THREAD_RAY_BUDGET = 1 << 22
GPU_RAY_BUDGET = 1 << 28
# The vertices of a costly sample, by the integrator's number of branches at a vertex. Few paths are longer.
VERTEX_COUNTS = (1, 4, 64)


class Launch(NamedTuple):
    """Half-open ranges of tile indices and of sample indices."""

    first_tile: int
    end_tile: int
    first_sample: int
    end_sample: int


def estimate_safe_launch_size(variant: KernelVariant, light_count: int, arch: str) -> int:
    """Return a number of pixel samples that takes about LAUNCH_SECONDS if every one of them hits a costly surface."""
    assert variant.integrator
    vertex_count = VERTEX_COUNTS[variant.integrator.get_branch_count(variant)]
    shadow_ray_count = min(light_count, variant.integrator.MAX_LIGHT_SAMPLE_COUNT or light_count)
    ray_budget = GPU_RAY_BUDGET if arch == "cuda" else CPU_THREAD_RAY_BUDGET * count_cpus()
    return ray_budget // (vertex_count * (1 + shadow_ray_count))


def schedule_launches(
    tile_count: int,
    samples: range,
    deadline: float = math.inf,
    is_one_sample_per_pass: bool = False,
    safe_launch_size: float = math.inf,
) -> Iterator[Launch]:
    """Cover every tile with `samples`, in passes over the image. The caller completes a launch before it continues.

    deadline: the value of `time.perf_counter` after which no pass starts, except the first.
    safe_launch_size: the most pixel samples in a launch of the first pass.

    A running kernel cannot be interrupted, and the speed of a launch over the background does not predict that of the
    next one. So the first pass relies on `safe_launch_size`, and a later one on the slowest launch of its predecessor.
    """
    min_launch_size = MIN_LAUNCH_SIZE // TILE_PIXEL_COUNT  # these three are in tile samples
    max_launch_size = max(safe_launch_size / TILE_PIXEL_COUNT, min_launch_size)
    launch_size = max(int(min(FIRST_LAUNCH_SIZE / TILE_PIXEL_COUNT, max_launch_size)), 1)
    tile_samples_per_second = math.inf
    sample_index = samples.start
    while sample_index < samples.stop and (sample_index == samples.start or time.perf_counter() < deadline):
        completed_count = sample_index - samples.start
        pass_size: float = max(launch_size // tile_count, min(3 * completed_count, MAX_PASS_SAMPLE_COUNT))
        if is_one_sample_per_pass or (completed_count == 0 and deadline < math.inf):
            pass_size = 1
        elif completed_count:
            pass_size = min(pass_size, tile_samples_per_second * (deadline - time.perf_counter()) / tile_count)
        sample_count = min(int(max(pass_size, 1)), samples.stop - sample_index)

        first_tile = 0
        lowest_speed = math.inf
        while first_tile < tile_count:
            end_tile = min(first_tile + max(launch_size // sample_count, 1), tile_count)
            start_time = time.perf_counter()
            yield Launch(first_tile, end_tile, sample_index, sample_index + sample_count)
            elapsed_seconds = max(time.perf_counter() - start_time, 1e-6)
            tile_samples_per_second = (end_tile - first_tile) * sample_count / elapsed_seconds
            # The speed of a short remainder mostly reflects the fixed cost of a launch.
            if first_tile == 0 or end_tile < tile_count or elapsed_seconds > LAUNCH_SECONDS / 4:
                lowest_speed = min(lowest_speed, tile_samples_per_second)
            if end_tile == tile_count:
                max_launch_size = lowest_speed * LAUNCH_SECONDS
            launch_size = int(min(lowest_speed * LAUNCH_SECONDS, 4 * launch_size, max_launch_size))
            launch_size = max(launch_size, min_launch_size)
            first_tile = end_tile
        sample_index += sample_count
