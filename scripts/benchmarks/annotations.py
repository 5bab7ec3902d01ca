"""The cost of COCO and BOP annotations, as the same area of the image is divided among more objects."""

import functools
import tempfile

import numpy as np

import tairt
from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import ASSETS
from benchmarks.report import print_result
from benchmarks.timing import time_interleaved
from tairt.rendering.silhouettes import render_silhouettes
from tairt.scene.instance_table import normalize_height

OBJECT_COUNTS = (10, 100, 1000)
VIEW_COUNT = 4
MAX_ROUND_COUNT = 3


def _create_scene(model: tairt.Model, object_count: int) -> tairt.Scene:
    rng = np.random.default_rng(0)
    scale = tairt.scale(2 / object_count**0.5)
    matrices = [
        tairt.translate(rng.uniform(-1, 1, 3)) @ tairt.rotate(rng.uniform(0, 360)) @ scale for _ in range(object_count)
    ]
    scene = tairt.Scene(environment=tairt.Environment(1))
    scene.add(model, transform=matrices, label=1)
    scene.camera = tairt.Camera.look_at((0, 1, 4), (0, 0, 0), size=(640, 480))
    return scene


def _render_views(scene: tairt.Scene, annotations: str | None, config: BenchmarkConfig) -> None:
    with tempfile.TemporaryDirectory(dir=config.scratch_directory) as directory:
        cameras = [scene.get_camera(None)] * VIEW_COUNT
        tairt.render_views(scene, directory, cameras, annotations=annotations, arch=config.arch)


def _trace_full_masks(renderer: tairt.Renderer, object_count: int) -> None:
    device_scene = renderer._get_device_scene(renderer._take_snapshot())
    list(render_silhouettes(device_scene, renderer.scene.get_camera(None), np.arange(object_count)))


def run_suite(config: BenchmarkConfig) -> None:
    model = normalize_height(tairt.load_model(ASSETS / "bunny.ply"), 1)
    for object_count in OBJECT_COUNTS:
        scene = _create_scene(model, object_count)
        calls = {
            name or "plain": functools.partial(_render_views, scene, name, config) for name in (None, "coco", "bop")
        }
        calls["masks"] = functools.partial(_trace_full_masks, tairt.Renderer(scene, config.arch), object_count)
        seconds = time_interleaved(calls, min(config.round_count, MAX_ROUND_COUNT))
        view_times = (f"{name} {1000 * seconds[name] / VIEW_COUNT:.0f} ms" for name in ("plain", "coco", "bop"))
        print_result(f"a view of {object_count:,} objects, 640 x 480", ", ".join(view_times))
        print_result(
            "  tracing all its full masks", f"{1000 * seconds['masks']:.0f} ms", "not proportional to the objects"
        )
