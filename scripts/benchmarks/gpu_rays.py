"""Ray casting on CUDA against Mitsuba's OptiX back end: camera rays, random rays and the BVH build."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

import tairt
from benchmarks import kernel_time, mitsuba_peer
from benchmarks.accuracy import check_agreement
from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import create_framing_camera, create_mesh_scene, create_random_rays
from benchmarks.report import print_absent, print_result
from benchmarks.timing import time_interleaved
from tairt.core.types import Array

RAY_COUNT = 1_000_000
TARGET_SPEEDUP = "2x"

type Calls = dict[str, Callable[[], Array]]  # by library; each returns t as a NumPy array


def _create_calls(mesh: tairt.Mesh) -> dict[str, Calls]:
    """Return both libraries' calls for each workload, with NumPy arrays as inputs and outputs."""
    mi = mitsuba_peer.load_mitsuba("cuda")
    vertices = mesh.vertices.astype(np.float32)
    camera = create_framing_camera(mesh)
    origins, directions = create_random_rays(mesh, RAY_COUNT)

    def build_renderer() -> tairt.Renderer:
        return tairt.Renderer(create_mesh_scene(tairt.Mesh(vertices, mesh.faces)), "cuda")

    renderer = build_renderer()
    calls: dict[str, Calls] = {
        "camera rays": {"tairt": lambda: renderer.render(camera, outputs=("depth", "primitive")).depth},
        "random rays": {"tairt": lambda: renderer.intersect(origins, directions).t},
        "build": {"tairt": lambda: build_renderer().intersect(origins[:1], directions[:1]).t},
    }
    if mi is None:
        return calls

    # Mitsuba gets each input in its own layout, and its camera rays are on the device in advance.
    indices = mesh.faces.astype(np.uint32)
    random_ray_arrays = [np.ascontiguousarray(array.T) for array in (origins, directions)]
    single_ray_arrays = [np.ascontiguousarray(array[:, :1]) for array in random_ray_arrays]
    camera_rays = mitsuba_peer.upload_rays(mi, *mitsuba_peer.compute_camera_rays(camera))

    def build_scene() -> Any:
        return mi.load_dict({"type": "scene", "mesh": mitsuba_peer.create_mesh(mi, vertices, indices)})

    def intersect_rays(scene: Any, arrays: list[Array]) -> Array:
        return mitsuba_peer.intersect_to_host(scene, mitsuba_peer.upload_rays(mi, *arrays), is_coherent=False)

    scene = build_scene()
    calls["camera rays"]["Mitsuba"] = lambda: mitsuba_peer.intersect_to_host(scene, camera_rays, is_coherent=True)
    calls["random rays"]["Mitsuba"] = lambda: intersect_rays(scene, random_ray_arrays)
    calls["build"]["Mitsuba"] = lambda: intersect_rays(build_scene(), single_ray_arrays)
    return calls


def run_suite(config: BenchmarkConfig) -> None:
    if not mitsuba_peer.load_mitsuba("cuda"):
        print_absent("Mitsuba")
    calls_by_mesh = {name: _create_calls(mesh) for name, mesh in config.meshes.items()}
    speedups = defaultdict(list)

    def report_times(mesh_name: str, label: str, seconds: dict[str, float]) -> None:
        measurement = "   ".join(f"{library} {value * 1e3:7.3f} ms" for library, value in seconds.items())
        if "Mitsuba" in seconds:
            speedups[label].append(seconds["Mitsuba"] / seconds["tairt"])
            measurement += f" ({speedups[label][-1]:.2f}x)"
        print_result(f"{mesh_name}, {label}", measurement)

    for mesh_name, mesh in config.meshes.items():
        print(f"{mesh_name}: {len(mesh.faces):,} triangles")
        for workload, calls in calls_by_mesh[mesh_name].items():
            if "Mitsuba" in calls:
                check_agreement(calls["tairt"](), calls["Mitsuba"]())
            report_times(mesh_name, f"{workload}, complete call", time_interleaved(calls, config.round_count))

    timers = {"tairt": kernel_time.time_tairt_kernels, "Mitsuba": kernel_time.time_mitsuba_kernels}
    with kernel_time.enable_profiler():
        for mesh_name in config.meshes:
            for workload, calls in calls_by_mesh[mesh_name].items():
                seconds = {
                    library: kernel_time.measure_median(timers[library], call, config.round_count)
                    for library, call in calls.items()
                    if (library, workload) != ("Mitsuba", "build")
                }
                report_times(mesh_name, f"{workload}, kernels", seconds)
    for label, values in speedups.items():
        print_result(f"{label}, geometric mean", f"{statistics.geometric_mean(values):.2f}x", TARGET_SPEEDUP)
