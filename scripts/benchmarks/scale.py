"""Many triangles, instances, meshes and rays. Each `print_*` function runs in its own process, for its peak memory."""

import time

import numpy as np

import tairt
from benchmarks.config import BenchmarkConfig
from benchmarks.growth import describe_growth, get_resource_usage
from benchmarks.inputs import ASSETS, create_mesh_scene, create_terrain, save_binary_ply
from benchmarks.processes import make_call_command, measure_process, measure_warm_process
from benchmarks.report import print_result
from tairt.device.heap import get_heap
from tairt.device.runtime import start_runtime

TERRAIN_GRID_SIZE = 2237  # 10 million triangles
INSTANCE_COUNT = 100_000
MESH_COUNT = 500
RAY_GRID_SIZE = 10_000  # 100 million rays


def print_instancing_time(arch: str, instance_count: int) -> None:
    mesh = tairt.load_mesh(ASSETS / "dragon.ply")
    rotations = np.array([tairt.rotate(angle) for angle in range(360)])
    transforms = rotations[np.random.default_rng(0).integers(360, size=instance_count)]
    transforms[:, [0, 2], 3] = 0.25 * np.column_stack(divmod(np.arange(instance_count), 316))
    scene = tairt.Scene()
    renderer = tairt.Renderer(scene, arch)
    start_time = time.perf_counter()
    scene.add(mesh, transform=transforms)
    scene.add(tairt.DirectionalLight((1, -2, 0.5), 3))
    frame = renderer.render(tairt.Camera.look_at((-1, 2.5, -1), (4, 0, 4), size=(1920, 1080)))
    print(f"{time.perf_counter() - start_time:.2f} s, {frame.alpha.mean():.0%} of the frame covered")


def print_growth_over_meshes(arch: str, mesh_count: int) -> None:
    usages = []
    for index in range(mesh_count):
        scene = create_mesh_scene(create_terrain(40 + index * 37 % 120, seed=index))
        tairt.Renderer(scene, arch).render(tairt.Camera.look_at((2, 2, 2), (0, 0, 0), size=(64 + index % 9, 64)))
        usages.append(get_resource_usage())
    print(describe_growth(usages))


def print_ray_grid_time(arch: str, grid_size: int) -> None:
    renderer = tairt.Renderer(create_mesh_scene(tairt.load_mesh(ASSETS / "bunny.ply")), arch)
    offsets = np.linspace(-1, 1, grid_size)
    renderer.occluded((0, 0, 3), (0, 0, -1))
    start_time = time.perf_counter()
    initial_megabytes = get_resource_usage().peak_megabytes
    origins = np.outer(offsets, (1, 0, 0))[:, None] + np.array([0, 0, 3])
    directions = np.outer(offsets, (0, 1, 0)) + np.array([0, 0, -3])
    is_occluded = renderer.occluded(origins, directions)
    seconds = time.perf_counter() - start_time
    overhead_megabytes = get_resource_usage().peak_megabytes - initial_megabytes - is_occluded.nbytes / 1e6
    print(f"{seconds:.1f} s, {overhead_megabytes:.0f} MB in addition to the result")


def _measure_device_bytes(mesh: tairt.Mesh, arch: str) -> float:
    """Return the heap bytes per triangle of `mesh` with vertex normals."""
    heap = get_heap(start_runtime())
    initial_word_count = heap.used_word_count
    renderer = tairt.Renderer(create_mesh_scene(tairt.Mesh(mesh.vertices, mesh.faces, smooth=True)), arch)
    renderer.occluded((0, 0, 0), (0, 0, 1))
    return 4 * (heap.used_word_count - initial_word_count) / len(mesh.faces)


def _measure_large_mesh(config: BenchmarkConfig) -> None:
    path = save_binary_ply(create_terrain(TERRAIN_GRID_SIZE), config.scratch_directory / "terrain.ply")
    command = config.make_render_command(path, "--integrator", "whitted", "-o", path.with_suffix(".png"))
    result = measure_warm_process(command, round_count=1)
    label = f"{2 * (TERRAIN_GRID_SIZE - 1) ** 2:,} triangles, file to PNG"
    print_result(label, f"{result.seconds:.1f} s, {result.peak_megabytes:,.0f} MB", "3 GB")
    path.unlink()


def run_suite(config: BenchmarkConfig) -> None:
    for name, mesh in config.meshes.items():
        measurement = f"{_measure_device_bytes(mesh, config.arch):.0f} bytes per triangle"
        print_result(f"{name}, smooth, on the device", measurement, "120")
    _measure_large_mesh(config)

    result = measure_warm_process(make_call_command(print_instancing_time, config.arch, INSTANCE_COUNT))
    measurement = f"{result.output}, {result.peak_megabytes:.0f} MB"
    print_result(f"{INSTANCE_COUNT:,} dragons, add to 1080p frame", measurement, "3 s, 600 MB")

    result = measure_process(make_call_command(print_growth_over_meshes, config.arch, MESH_COUNT))
    print_result(f"{MESH_COUNT} meshes", result.output)

    result = measure_process(make_call_command(print_ray_grid_time, config.arch, RAY_GRID_SIZE))
    print_result(f"{RAY_GRID_SIZE**2:,} rays", result.output)
