"""The time from the arrays of many lines to the first ray."""

from collections.abc import Callable

import numpy as np

import tairt
from benchmarks.config import BenchmarkConfig
from benchmarks.report import print_result
from benchmarks.timing import time_median

SEGMENT_COUNT = 100_000


def _measure_preparation(
    label: str, create_model: Callable[[], tairt.Model], config: BenchmarkConfig, target: str
) -> None:
    def trace_first_ray() -> None:
        scene = tairt.Scene()
        scene.add(create_model())
        tairt.Renderer(scene, config.arch).intersect((0.5, 0.5, 2), (0, 0, -1))

    print_result(f"{SEGMENT_COUNT:,} {label}", f"{time_median(trace_first_ray, config.round_count):.2f} s", target)


def run_suite(config: BenchmarkConfig) -> None:
    rng = np.random.default_rng(0)
    colors = rng.random((SEGMENT_COUNT, 3))
    origins = rng.random((SEGMENT_COUNT, 3))
    vectors = rng.normal(scale=0.01, size=(SEGMENT_COUNT, 3))
    segments = np.stack([origins, origins + vectors], axis=1)
    polyline = np.vstack([np.zeros(3), vectors]).cumsum(axis=0)
    _measure_preparation(
        "separate segments, ready to trace", lambda: tairt.Lines(segments, 0.001, colors), config, "1 s"
    )
    _measure_preparation("segments of a random walk", lambda: tairt.Lines(polyline, 0.001, colors), config, "1 s")
    _measure_preparation("arrows", lambda: tairt.Arrows(origins, vectors, colors=colors), config, "")
