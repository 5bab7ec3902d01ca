"""Closest points and signed distance against libigl and Warp, and all hits against trimesh with Embree."""

import importlib
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import trimesh

import tairt
from benchmarks import trimesh_peer
from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import create_mesh_scene, create_random_rays
from benchmarks.report import print_absent, print_result
from benchmarks.timing import time_interleaved
from tairt.core.types import Array
from tairt.studio.demo_scene import create_torus_knot

POINT_COUNT = 200_000
RAY_COUNT = 200_000
MAX_ROUND_COUNT = 3
NEAR_DISTANCE_RATIO = 0.005  # the standard deviation of the offsets from the surface, relative to the mesh's size
TOLERANCE_RATIO = 1e-5  # of a distance, relative to the mesh's size
MIN_AGREEMENT = 0.99  # The peers' signs are approximate where the winding number of an open mesh is near 0.5.
TARGET_SPEEDUPS = {"libigl": "3x", "Warp": "2x", "trimesh": "3x"}


class Comparison(NamedTuple):
    """calls: by library, with "tairt" first. tolerance: for the results of two libraries to agree."""

    query_name: str
    input_name: str
    calls: dict[str, Callable[[], Array]]
    tolerance: float


def _import_peer(module_name: str, peer_name: str) -> Any:
    try:
        return importlib.import_module(module_name)
    except ImportError:
        print_absent(peer_name)
        return None


def _create_point_sets(mesh: tairt.Mesh, size: float) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    surface = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    surface_points = trimesh.sample.sample_surface(surface, POINT_COUNT, seed=0)[0]
    lower, upper = mesh.bounds
    return {
        "volume": rng.uniform(lower - 0.05 * size, upper + 0.05 * size, (POINT_COUNT, 3)),
        "near surface": surface_points + rng.normal(0, NEAR_DISTANCE_RATIO * size, (POINT_COUNT, 3)),
    }


def _list_comparisons(mesh: tairt.Mesh, arch: str, igl: Any, warp_peer: Any) -> Iterator[Comparison]:
    size = float(np.ptp(mesh.bounds, axis=0).max())
    renderer = tairt.Renderer(create_mesh_scene(mesh), arch)
    vertices = mesh.vertices.copy()
    faces = mesh.faces.astype(np.int64)
    warp_mesh = warp_peer and warp_peer.WarpMesh(mesh, arch)
    tree = igl and igl.AABB()
    if igl:
        tree.init(vertices, faces)

    def compare_points(input_name: str, points: Array) -> Iterator[Comparison]:
        float32_points = points.astype(np.float32)
        closest_calls = {"tairt": lambda: renderer.find_closest_points(points).distance}
        signed_calls = {"tairt": lambda: renderer.compute_signed_distance(points)}
        if igl:
            closest_calls["libigl"] = lambda: np.sqrt(tree.squared_distance(vertices, faces, points)[0])
        if warp_mesh:
            closest_calls["Warp"] = lambda: warp_mesh.find_closest_points(float32_points)
            signed_calls["Warp"] = lambda: warp_mesh.compute_signed_distance(float32_points)
        yield Comparison("closest points", input_name, closest_calls, TOLERANCE_RATIO * size)
        yield Comparison("signed distance", input_name, signed_calls, TOLERANCE_RATIO * size)

        # libigl builds its trees in each call, so tairt does too. libigl scales a distance by 1 - 2 |winding number|.
        def build_and_compute_signs() -> Array:
            new_renderer = tairt.Renderer(create_mesh_scene(tairt.Mesh(vertices, faces)), arch)
            return np.sign(new_renderer.compute_signed_distance(points))

        def compute_libigl_signs() -> Array:
            return np.sign(
                igl.signed_distance(points, vertices, faces, igl.SIGNED_DISTANCE_TYPE_FAST_WINDING_NUMBER)[0]
            )

        if igl:
            calls = {"tairt": build_and_compute_signs, "libigl": compute_libigl_signs}
            yield Comparison("build, signed distance", input_name, calls, 0)

    for input_name, points in _create_point_sets(mesh, size).items():
        yield from compare_points(input_name, points)

    rays = create_random_rays(mesh, RAY_COUNT)
    ray_calls = {"tairt": lambda: renderer.intersect_all(*rays).hit_count}
    if intersector := trimesh_peer.create_intersector(mesh):
        ray_calls["trimesh"] = lambda: np.bincount(
            intersector.intersects_id(*rays, max_hits=100)[1], minlength=RAY_COUNT
        )
    yield Comparison("all hits", "random rays", ray_calls, 0)


def _report_speedups(comparison: Comparison, round_count: int) -> dict[str, float]:
    """Print and return how many times as fast tairt is as each peer."""
    results: dict[str, Array] = {}

    def store_result(name: str) -> Callable[[], None]:
        return lambda: results.update({name: comparison.calls[name]()})

    seconds = time_interleaved({name: store_result(name) for name in comparison.calls}, round_count)
    speedups = {name: seconds[name] / seconds["tairt"] for name in seconds if name != "tairt"}
    text = f"tairt {seconds['tairt'] * 1e3:6.1f} ms"
    for name, speedup in speedups.items():
        agreement = (np.abs(results[name] - results["tairt"]) <= comparison.tolerance).mean()
        text += f"   {name} {seconds[name] * 1e3:6.0f} ms ({speedup:.1f}x, agree {agreement:.3%})"
        if agreement < MIN_AGREEMENT and name == "libigl":
            raise tairt.Error(f"{comparison.query_name}: only {agreement:.2%} of the results agree with libigl")
    print_result(f"  {comparison.query_name}, {comparison.input_name}", text)
    return speedups


def run_suite(config: BenchmarkConfig) -> None:
    igl = _import_peer("igl", "libigl")
    warp_peer = _import_peer("benchmarks.warp_peer", "Warp")
    speedups = defaultdict(list)
    for name, mesh in ({"small knot": create_torus_knot(2, 3, 100, 10)} | config.meshes).items():
        print(f"{name}: {len(mesh.faces):,} triangles")
        for comparison in _list_comparisons(mesh, config.arch, igl, warp_peer):
            for peer, speedup in _report_speedups(comparison, min(config.round_count, MAX_ROUND_COUNT)).items():
                speedups[comparison.query_name, peer].append(speedup)
    for (query_name, peer), values in speedups.items():
        measurement = f"{statistics.geometric_mean(values):.1f}x, at least {min(values):.1f}x"
        print_result(f"{query_name} against {peer}", measurement, TARGET_SPEEDUPS[peer])
