"""A room with one window: the variance and the time with a portal, against an area light and against no portal."""

import functools

import numpy as np

import tairt
from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import ASSETS
from benchmarks.path_scenes import create_window_room_scene
from benchmarks.report import print_result
from benchmarks.timing import time_interleaved

SEED_COUNT = 8
WINDOW_CENTER = (-2.1, 1.5, -0.6)  # on the wall's outer face, where an area light gives the same image
WINDOW_NORMAL = (1, 0, 0)
WINDOW_SIZE = (1.2, 1)


def _create_renderer(
    environment: tairt.Environment | None, light: tairt.AreaLight | tairt.Portal | None, arch: str
) -> tairt.Renderer:
    scene = create_window_room_scene()
    scene.environment = environment
    if light:
        scene.add(light)
    return tairt.Renderer(scene, arch)


def _measure_variance(renderer: tairt.Renderer) -> float:
    """Return the mean variance of the pixels that do not see through the window."""
    frames = [renderer.render(seed=seed) for seed in range(SEED_COUNT)]
    is_interior = np.min([frame.alpha for frame in frames], axis=0) == 1
    return float(np.var([frame.color[is_interior] for frame in frames], axis=0).mean())


def _compare_renderers(label: str, renderers: list[tairt.Renderer], round_count: int, target: str = "") -> None:
    actual, baseline = renderers
    seconds = time_interleaved({"actual": actual.render, "baseline": baseline.render}, round_count)
    variance_ratio = _measure_variance(actual) / _measure_variance(baseline)
    print_result(
        label, f"{variance_ratio:.2f}x the variance, {seconds['actual'] / seconds['baseline']:.2f}x the time", target
    )


def run_suite(config: BenchmarkConfig) -> None:
    create_renderer = functools.partial(_create_renderer, arch=config.arch)
    radiance = (8, 9, 11)
    portal = tairt.Portal(WINDOW_CENTER, WINDOW_NORMAL, WINDOW_SIZE)
    area_light = tairt.AreaLight(WINDOW_CENTER, WINDOW_NORMAL, max(WINDOW_SIZE), radiance)
    environments = {
        "constant sky": tairt.Environment(radiance),
        "sunset": tairt.Environment(ASSETS / "sunset.exr", rotation=130),
    }
    renderers = [create_renderer(environments["constant sky"], portal), create_renderer(None, area_light)]
    _compare_renderers("portal against an area light", renderers, config.round_count, "1x")
    for name, environment in environments.items():
        renderers = [create_renderer(environment, portal), create_renderer(environment, None)]
        _compare_renderers(f"portal against none, {name}", renderers, config.round_count)
