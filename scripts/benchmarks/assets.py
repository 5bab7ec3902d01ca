"""Complete processes that render model files to images."""

import numpy as np
import trimesh

import tairt
from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import create_terrain, save_binary_ply
from benchmarks.processes import measure_warm_process
from benchmarks.report import print_result
from benchmarks.timing import time_interleaved
from tairt.studio.demo_scene import create_torus_knot

WHITTED_OPTIONS = ("--integrator", "whitted")
SMALL_MODEL_COUNT = 200
POINT_GRID_SIZE = 2237  # 5 million points


def _measure_largest_mesh(config: BenchmarkConfig) -> None:
    name, mesh = max(config.meshes.items(), key=lambda item: len(item[1].faces))
    path = save_binary_ply(mesh, config.scratch_directory / "large.ply")
    command = config.make_render_command(path, *WHITTED_OPTIONS, "--size", "1920x1080", "-o", path.with_suffix(".png"))
    result = measure_warm_process(command)
    measurement = f"{result.seconds:.2f} s, {result.peak_megabytes:.0f} MB"
    print_result(f"{name}, {len(mesh.faces):,} faces, to a 1080p PNG", measurement, "3 s, 700 MB")

    calls = {"tairt": lambda: tairt.load_model(path), "trimesh": lambda: trimesh.load(path, process=False)}
    seconds, peer_seconds = time_interleaved(calls, config.round_count).values()
    measurement = f"{seconds * 1e3:.0f} ms, trimesh alone {peer_seconds * 1e3:.0f} ms"
    print_result("loading that file", f"{measurement} ({seconds / peer_seconds:.2f} times)", "1.5 times")


def _measure_small_models(config: BenchmarkConfig) -> None:
    model_directory = config.scratch_directory / "small"
    model_directory.mkdir()
    for index in range(SMALL_MODEL_COUNT):
        if index % 2:
            mesh = create_torus_knot(3, 5 + index % 3, 100 + 3 * index, 8 + index % 13)
        else:
            mesh = create_terrain(10 + index // 2, seed=index)
        save_binary_ply(mesh, model_directory / f"{index}.ply")
    options = (*WHITTED_OPTIONS, "--size", "512x512", "-o", config.scratch_directory / "images")
    result = measure_warm_process(config.make_render_command(model_directory, *options), round_count=1)
    models_per_second = SMALL_MODEL_COUNT / result.seconds
    print_result(f"{SMALL_MODEL_COUNT} small models, 512 x 512", f"{models_per_second:.1f} per second", "10")


def _measure_point_cloud(config: BenchmarkConfig) -> None:
    vertices = create_terrain(POINT_GRID_SIZE).vertices
    positions = vertices + np.random.default_rng(0).normal(0, 2e-4, vertices.shape)
    points = tairt.Points(positions, colors=tairt.colormap(positions[:, 1]))
    path = save_binary_ply(points, config.scratch_directory / "points.ply")
    command = config.make_render_command(path, *WHITTED_OPTIONS, "-o", path.with_suffix(".png"))
    result = measure_warm_process(command, round_count=1)
    measurement = f"{result.seconds:.1f} s, {result.peak_megabytes:,.0f} MB"
    print_result(f"{len(positions):,} points, file to Whitted PNG", measurement, "10 s")


def run_suite(config: BenchmarkConfig) -> None:
    _measure_largest_mesh(config)
    _measure_small_models(config)
    _measure_point_cloud(config)
