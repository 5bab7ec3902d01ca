"""Ray casting against Embree and Mitsuba: camera rays, random rays and the BVH build."""

import dataclasses
import statistics
from collections import defaultdict
from collections.abc import Callable
from unittest import mock

import numpy as np

import tairt
from benchmarks import brute_force, embree, gpu_rays, mitsuba_peer
from benchmarks.accuracy import check_agreement
from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import ASSETS, create_framing_camera, create_mesh_scene, create_random_rays
from benchmarks.report import print_absent, print_result
from benchmarks.timing import time_interleaved, time_median
from benchmarks.whitted import load_bunny_scene
from tairt.core.types import Array
from tairt.device.runtime import start_runtime

type Calls = dict[str, Callable[[], Array]]  # by "library" or "library, mode"; each returns t

RAY_COUNT = 1_000_000
BRUTE_FORCE_RAY_COUNT = 4096
TARGET_SPEEDUPS = {"camera rays": "2.5x", "random rays": "1.6x", "build": "1x"}  # over Embree


def _create_calls(mesh: tairt.Mesh, arch: str) -> dict[str, Calls]:
    """Return the calls of tairt and of each installed peer, for each workload."""
    scene = create_mesh_scene(mesh)
    camera = create_framing_camera(mesh)
    origins, directions = create_random_rays(mesh, RAY_COUNT)
    renderer = tairt.Renderer(scene, arch)
    vertices = mesh.vertices.astype(np.float32)

    def build_and_intersect() -> Array:
        new_scene = create_mesh_scene(tairt.Mesh(vertices, mesh.faces))
        return tairt.Renderer(new_scene, arch).intersect(origins[0], directions[0]).t

    camera_calls: Calls = {"tairt": lambda: renderer.render(camera, outputs=("depth", "primitive")).depth}
    random_calls: Calls = {"tairt": lambda: renderer.intersect(origins, directions).t}
    build_calls: Calls = {"tairt": build_and_intersect}
    if embree.load_driver():
        arrays = embree.convert_mesh(mesh)
        embree_scene = embree.EmbreeScene(*arrays)
        camera_calls["Embree"] = lambda: embree_scene.render_depth(camera)
        random_calls["Embree, single"] = lambda: embree_scene.intersect_rays(origins, directions, use_streams=False)
        random_calls["Embree, stream"] = lambda: embree_scene.intersect_rays(origins, directions, use_streams=True)
        build_calls["Embree"] = lambda: embree.EmbreeScene(*arrays).intersect_rays(
            origins[:1], directions[:1], use_streams=False
        )
    if mitsuba_peer.load_mitsuba(arch):
        mitsuba_scene = mitsuba_peer.MitsubaScene(scene, arch)
        camera_rays = mitsuba_peer.compute_camera_rays(camera)
        camera_calls["Mitsuba"] = mitsuba_scene.create_intersect_call(*camera_rays, is_coherent=True)
        random_calls["Mitsuba"] = mitsuba_scene.create_intersect_call(origins.T, directions.T, is_coherent=False)
    return {"camera rays": camera_calls, "random rays": random_calls, "build": build_calls}


def _report_speedups(workload: str, calls: Calls, round_count: int) -> dict[str, float]:
    """Print and return how many times as fast tairt is as each peer in its fastest mode."""
    agreement_text = ""
    if workload != "build":
        distances = {name: call() for name, call in calls.items()}
        agreement = min(check_agreement(distances["tairt"], values) for values in distances.values())
        agreement_text = f"   agree {agreement:.3%}"
    best_seconds: dict[str, float] = {}
    for name, seconds in time_interleaved(calls, round_count).items():
        library = name.split(",")[0]
        best_seconds[library] = min(seconds, best_seconds.get(library, np.inf))
    tairt_seconds = best_seconds.pop("tairt")
    speedups = {peer: seconds / tairt_seconds for peer, seconds in best_seconds.items()}
    peer_text = "".join(f"   {peer} {best_seconds[peer] * 1e3:6.1f} ms ({speedups[peer]:.2f}x)" for peer in speedups)
    print_result(f"  {workload}", f"tairt {tairt_seconds * 1e3:6.1f} ms{peer_text}{agreement_text}")
    return speedups


def _compare_with_peers(config: BenchmarkConfig) -> None:
    if not embree.load_driver():
        print_absent("Embree")
    if not mitsuba_peer.load_mitsuba(config.arch):
        print_absent("Mitsuba")
    speedups = defaultdict(list)
    for name, mesh in config.meshes.items():
        print(f"{name}: {len(mesh.faces):,} triangles")
        for workload, calls in _create_calls(mesh, config.arch).items():
            for peer, speedup in _report_speedups(workload, calls, config.round_count).items():
                speedups[workload, peer].append(speedup)
    for (workload, peer), values in speedups.items():
        target = TARGET_SPEEDUPS[workload] if peer == "Embree" else ""
        print_result(f"{workload} against {peer}, geometric mean", f"{statistics.geometric_mean(values):.2f}x", target)


def _compare_with_brute_force(config: BenchmarkConfig) -> None:
    mesh = tairt.load_mesh(ASSETS / "dragon.ply")
    renderer = tairt.Renderer(create_mesh_scene(mesh), config.arch)
    origins, directions = create_random_rays(mesh, RAY_COUNT)
    ray_subset = origins[:BRUTE_FORCE_RAY_COUNT], directions[:BRUTE_FORCE_RAY_COUNT]
    check_agreement(renderer.intersect(*ray_subset).t, brute_force.intersect_mesh(mesh, *ray_subset))
    brute_force_seconds = time_median(lambda: brute_force.intersect_mesh(mesh, *ray_subset), 3) / BRUTE_FORCE_RAY_COUNT
    bvh_seconds = time_median(lambda: renderer.intersect(origins, directions), 3) / RAY_COUNT
    print_result("48k dragon against brute force", f"{brute_force_seconds / bvh_seconds:,.0f}x", "1,000x")


def _compare_traversals(config: BenchmarkConfig) -> None:
    """Compare packet traversal with stream traversal, which also has 64 rays in flight, on rays of one origin."""
    scene = load_bunny_scene()
    renderer = tairt.Renderer(scene, config.arch)
    runtime = start_runtime()
    light = scene.lights[0]
    assert isinstance(light, tairt.PointLight)
    intensity = light.intensity

    def time_rays(uses_packets: bool) -> dict[str, float]:
        with mock.patch.object(runtime, "backend", dataclasses.replace(runtime.backend, uses_packets=uses_packets)):
            depth_seconds = time_median(lambda: renderer.render(outputs=("depth",)), config.round_count)
            lit_seconds = time_median(lambda: renderer.render(outputs=("color",)), config.round_count)
            light.intensity = np.zeros(3)  # A light of intensity 0 casts no shadow rays.
            unlit_seconds = time_median(renderer.render, config.round_count)
            light.intensity = intensity
        return {"camera": depth_seconds, "shadow": lit_seconds - unlit_seconds}

    packet_seconds = time_rays(uses_packets=True)
    for ray_type, seconds in time_rays(uses_packets=False).items():
        measurement = f"packets {packet_seconds[ray_type] * 1e3:.1f} ms, streams {seconds * 1e3:.1f} ms"
        print_result(f"shared origin, {ray_type} rays", f"{measurement} ({seconds / packet_seconds[ray_type]:.1f}x)")


def run_suite(config: BenchmarkConfig) -> None:
    if config.arch == "cuda":
        gpu_rays.run_suite(config)
        return
    _compare_with_peers(config)
    _compare_with_brute_force(config)
    _compare_traversals(config)
