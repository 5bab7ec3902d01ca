"""The duration of launches, on a simulated clock. A launch delays Ctrl-C until it ends."""

from types import SimpleNamespace

import numpy as np
import pytest

import tairt
from tairt.rendering import scheduler
from tairt.rendering.integrators import whitted
from tairt.shading.variant import KernelVariant, MaterialFeatures
from tests.support.helpers import create_renderer

TILE_COUNT = 128 * 128
RAY_SECONDS = 25e-9
LAUNCH_OVERHEAD_SECONDS = 2e-4


def simulate_launches(monkeypatch, light_count, covered_tiles, sample_count):
    """Return the seconds of each launch, for an image whose background surrounds the slice `covered_tiles`."""
    durations = []
    clock = SimpleNamespace(seconds=0.0, perf_counter=lambda: clock.seconds)
    monkeypatch.setattr(scheduler, "time", clock)
    monkeypatch.setattr(scheduler, "count_cpus", lambda: 2)
    tile_seconds = np.full(TILE_COUNT, 64 * RAY_SECONDS)
    tile_seconds[covered_tiles] *= 1 + light_count
    variant = KernelVariant(64, True, MaterialFeatures(), whitted)
    safe_size = scheduler.estimate_safe_launch_size(variant, light_count, "cpu")
    sample_counts = np.zeros(TILE_COUNT, int)
    for launch in scheduler.schedule_launches(TILE_COUNT, range(sample_count), safe_launch_size=safe_size):
        tiles = slice(launch.first_tile, launch.end_tile)
        assert (sample_counts[tiles] == launch.first_sample).all()
        sample_counts[tiles] = launch.end_sample
        durations.append(
            LAUNCH_OVERHEAD_SECONDS + tile_seconds[tiles].sum() * (launch.end_sample - launch.first_sample)
        )
        clock.seconds += durations[-1]
    assert (sample_counts == sample_count).all()
    return durations


@pytest.mark.parametrize("light_count", [1, 30, 1000])
@pytest.mark.parametrize("covered_tiles", [slice(None), slice(8000, None), slice(9000, 9500), slice(-300, None)])
def test_launches_are_short_and_few_wherever_the_costly_tiles_are(monkeypatch, light_count, covered_tiles):
    durations = simulate_launches(monkeypatch, light_count, covered_tiles, sample_count=40)
    assert max(durations) < 1
    assert len(durations) * LAUNCH_OVERHEAD_SECONDS < 0.1 * sum(durations)


def test_render_with_many_lights_is_divided_into_more_launches(any_material, monkeypatch):
    def count_launches(light_count):
        fractions = []
        lights = [tairt.PointLight((0, 0, 5), 1) for _ in range(light_count)]
        create_renderer(tairt.Sphere(radius=0.1), *lights).render(size=(128, 128), progress=fractions.append)
        return len(fractions)

    monkeypatch.setattr(scheduler, "count_cpus", lambda: 1)
    monkeypatch.setattr(scheduler, "GPU_RAY_BUDGET", scheduler.CPU_THREAD_RAY_BUDGET)
    assert (count_launches(1), count_launches(100)) == (1, 4)
