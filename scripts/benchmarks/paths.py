"""The path tracer against Mitsuba: the agreement of the images, and the time to equal error."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import tairt
from benchmarks import kernel_time, mitsuba_peer
from benchmarks.accuracy import compute_relative_mse
from benchmarks.config import BenchmarkConfig
from benchmarks.path_scenes import SCENES
from benchmarks.report import print_absent, print_result
from tairt.core.types import Array

type RenderCall = Callable[[int], Array]  # from a seed to an image (H, W, 3)

SAMPLE_COUNT = 64
SEED_COUNT = 8
BLOCK_SIZE = 32  # pixels per side of the blocks whose means are compared
MITSUBA_SAMPLERS = ("multijitter", "ldsampler")
GPU_IMAGE_SIZE = (1024, 1024)  # A smaller image would measure the launch overhead.


class RenderSeries(NamedTuple):
    median_seconds: float
    images: Array  # (SEED_COUNT, H, W, 3)

    def compute_error(self, reference: Array) -> float:
        """Return the relative MSE. Both renderers are unbiased, so the squared error is the variance over the seeds."""
        return compute_relative_mse(self.images.var(axis=0, ddof=1), reference)

    def compute_block_means(self) -> tuple[Array, Array]:
        """Return the mean of each block of pixels, and the variance of that mean."""
        count, height, width, _ = self.images.shape
        blocks = self.images.reshape(count, height // BLOCK_SIZE, BLOCK_SIZE, width // BLOCK_SIZE, BLOCK_SIZE, 3)
        means = blocks.mean(axis=(2, 4, 5))
        return means.mean(axis=0), means.var(axis=0, ddof=1) / count


class Comparison(NamedTuple):
    """Three renders: tairt with SAMPLE_COUNT / 2 and with SAMPLE_COUNT samples, and Mitsuba with its best sampler."""

    render_calls: list[RenderCall]
    errors: list[float]
    sampler: str

    def report_speedup(self, seconds: list[float]) -> float:
        """Print and return how many times as fast tairt reaches Mitsuba's error, given the time of each render."""
        # Extrapolate tairt's error against time in log-log space. The slope is at most -1, that of plain Monte Carlo.
        log_errors = np.log(self.errors)
        log_seconds = np.log(seconds)
        slope = min((log_errors[1] - log_errors[0]) / (log_seconds[1] - log_seconds[0]), -1)
        required_seconds = float(np.exp(log_seconds[1] + (log_errors[2] - log_errors[1]) / slope))
        speedup = seconds[2] / required_seconds
        print_result(f"  Mitsuba, {self.sampler}", f"{seconds[2]:.3g} s, error {self.errors[2]:.5f}")
        print_result("  tairt", f"{seconds[1]:.3g} s, error {self.errors[1]:.5f}")
        print_result("  time to Mitsuba's error", f"{required_seconds:.3g} s ({speedup:.2f}x)")
        return speedup


def _create_render_call(renderer: tairt.Renderer, sample_count: int) -> RenderCall:
    return lambda seed: renderer.render(samples=sample_count, seed=seed).color


def _render_series(render_call: RenderCall) -> RenderSeries:
    render_call(SEED_COUNT)  # warm-up
    seconds = []
    images = []
    for seed in range(SEED_COUNT):
        start_time = time.perf_counter()
        images.append(render_call(seed))
        seconds.append(time.perf_counter() - start_time)
    return RenderSeries(statistics.median(seconds), np.array(images))


def _compare_renderers(scene: tairt.Scene, arch: str) -> tuple[Comparison, list[float]]:
    """Return the comparison, and the wall-clock seconds of each of its renders."""
    if arch == "cuda":
        scene.resize(GPU_IMAGE_SIZE)
    renderer = tairt.Renderer(scene, arch)
    peer = mitsuba_peer.MitsubaScene(scene, arch)
    calls = [_create_render_call(renderer, sample_count) for sample_count in (SAMPLE_COUNT // 2, SAMPLE_COUNT)]
    calls += [peer.create_render_call(sampler, SAMPLE_COUNT) for sampler in MITSUBA_SAMPLERS]
    all_series = [_render_series(call) for call in calls]
    reference = np.mean([series.images.mean(axis=0) for series in all_series[1:]], axis=0)
    errors = [series.compute_error(reference) for series in all_series]
    best_index = min(range(2, len(calls)), key=lambda index: all_series[index].median_seconds * errors[index])
    comparison = Comparison(
        [*calls[:2], calls[best_index]], [*errors[:2], errors[best_index]], MITSUBA_SAMPLERS[best_index - 2]
    )
    return comparison, [all_series[index].median_seconds for index in (0, 1, best_index)]


def _report_kernel_times(comparisons: dict[str, Comparison], round_count: int) -> None:
    timers = [kernel_time.time_tairt_kernels] * 2 + [kernel_time.time_mitsuba_kernels]
    speedups = []
    with kernel_time.enable_profiler():
        for name, comparison in comparisons.items():
            print(f"{name}, kernels:")
            seconds = [
                kernel_time.measure_median(timer, functools.partial(render_call, 0), round_count)
                for timer, render_call in zip(timers, comparison.render_calls, strict=True)
            ]
            speedups.append(comparison.report_speedup(seconds))
    print_result("kernel time to equal error, geometric mean", f"{statistics.geometric_mean(speedups):.2f}x", "2x")


def _report_agreement(scene: tairt.Scene, arch: str) -> None:
    scene.resize((4 * BLOCK_SIZE, 4 * BLOCK_SIZE))
    renderer = tairt.Renderer(scene, arch)
    peer = mitsuba_peer.MitsubaScene(scene, arch, resample_environment=True)
    means, variances = _render_series(_create_render_call(renderer, SAMPLE_COUNT)).compute_block_means()
    peer_means, peer_variances = _render_series(
        peer.create_render_call("multijitter", SAMPLE_COUNT)
    ).compute_block_means()
    differences = (means / peer_means - 1).ravel()
    standard_errors = (np.sqrt(variances + peer_variances) / peer_means).ravel()
    index = np.abs(differences).argmax()
    measurement = f"{differences[index]:+.1%}, with a standard error of {standard_errors[index]:.1%}"
    print_result("  largest difference of a block mean", measurement, "2 %")


def run_suite(config: BenchmarkConfig) -> None:
    if not mitsuba_peer.load_mitsuba(config.arch):
        print_absent("Mitsuba")
        return
    comparisons = {}
    speedups = []
    for name, create_scene in SCENES.items():
        print(f"{name}:")
        comparisons[name], seconds = _compare_renderers(create_scene(), config.arch)
        speedups.append(comparisons[name].report_speedup(seconds))
        _report_agreement(create_scene(), config.arch)
    print_result("time to equal error, geometric mean", f"{statistics.geometric_mean(speedups):.2f}x", "2x")
    print_result("time to equal error, worst scene", f"{min(speedups):.2f}x", "1.5x")
    if config.arch == "cuda":
        _report_kernel_times(comparisons, config.round_count)
