import itertools
import math

import pytest

import tairt
from tairt.viewer.refinement import (
    MAX_DISPLAY_PIXEL_COUNT,
    MIN_PREVIEW_PIXEL_COUNT,
    PreviewBudget,
    Stage,
    limit_size,
    plan_stages,
)


def simulate_frame_times(budget, seconds_per_pixel):
    frame_times = []
    for _ in range(30):
        size = limit_size((1024, 1024), budget.pixel_count)
        frame_times.append(0.005 + seconds_per_pixel * math.prod(size))
        budget.record_frame(size, frame_times[-1])
    return frame_times


@pytest.mark.parametrize("seconds_per_pixel", [1e-7, 1e-6, 8e-6])
def test_preview_size_settles_at_more_than_15_frames_per_second(seconds_per_pixel):
    final_times = set(simulate_frame_times(PreviewBudget(), seconds_per_pixel)[-10:])
    assert len(final_times) == 1
    assert 1 / 30 < final_times.pop() < 1 / 15


def test_preview_size_has_a_minimum_and_recovers_from_it():
    budget = PreviewBudget()
    simulate_frame_times(budget, 1e-3)
    assert budget.pixel_count == MIN_PREVIEW_PIXEL_COUNT
    simulate_frame_times(budget, 1e-6)
    assert budget.pixel_count > 30_000


@pytest.mark.parametrize("samples", [1, 16, "auto", 4096])
@pytest.mark.parametrize("size", [(1, 1), (48, 32), (1024, 1024), (8000, 1), (1, 8000), (8000, 6000)])
def test_stages_grow_from_a_preview_to_the_requested_image(size, samples):
    settings = tairt.Settings(samples=samples)
    stages = plan_stages(size, settings, 20_000)
    assert stages[0].cost < 21_000
    assert all(first.cost < second.cost for first, second in itertools.pairwise(stages))
    assert sum(stage.cost for stage in stages[1:-1]) <= 0.35 * stages[-1].cost
    assert stages[-1] == Stage(limit_size(size, MAX_DISPLAY_PIXEL_COUNT), settings.samples)
    assert type(stages[-1].sample_count) is type(settings.samples)  # "auto" stays adaptive
