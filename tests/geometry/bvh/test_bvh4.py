"""The GPU's builder and traversal. Without `--arch cuda`, they run on the CPU."""

import numpy as np
import pytest

import tairt
from tairt.device.backend import BACKEND_CONFIGS
from tairt.device.runtime import start_runtime
from tairt.geometry.bvh import bvh4, morton
from tairt.geometry.bvh.layout import SPHERES
from tairt.geometry.bvh.primitives import Primitives
from tests.support.brute_force import intersect_brute_force
from tests.support.helpers import ARCH, create_icosphere, create_renderer
from tests.support.triangle_soups import create_random_triangles, create_soup

CAMERA = tairt.Camera.look_at((1, 2, 4), (0, 0, 0), size=(40, 40))


@pytest.fixture(autouse=True)
def gpu_backend(monkeypatch):
    monkeypatch.setattr(start_runtime(ARCH), "backend", BACKEND_CONFIGS["cuda"])


@pytest.mark.parametrize("range_sizes", [[1], [8], [9], [513], [1, 1, 70, 2, 4000]])
def test_sort_primitives_is_a_stable_sort_within_each_range(range_sizes):
    starts = np.cumsum([0, *range_sizes])
    rows = np.random.default_rng(0).integers(-4, 5, (starts[-1], 4)).astype(np.float32)  # many equal keys
    rows[:, 3] = 1
    runtime = start_runtime(ARCH)

    def sort_spheres():
        primitives = Primitives(SPHERES, rows)
        buffers = primitives.upload_arrays(runtime.memory)
        keys, order, code_bit_count = morton.sort_primitives(runtime.memory, primitives, *buffers, starts)
        return runtime.memory.download_array(keys), runtime.memory.download_array(order), code_bit_count

    keys, order, code_bit_count = runtime.call(sort_spheres)
    unsorted_keys = np.zeros_like(keys)
    unsorted_keys[order] = keys
    np.testing.assert_array_equal(order, np.argsort(unsorted_keys, kind="stable"))
    range_indices = np.repeat(np.arange(len(range_sizes)), range_sizes)
    np.testing.assert_array_equal(unsorted_keys >> code_bit_count, range_indices)
    assert len(np.unique(keys)) == len(np.unique(np.column_stack([rows, range_indices]), axis=0))


def test_many_small_meshes_in_one_build_give_correct_hits():
    rng = np.random.default_rng(0)
    sizes = [1, 2, 3, 4, 5, 1, 17, 64, 300, 1]
    meshes = [create_soup(create_random_triangles(rng, size, 0.2)) for size in sizes]
    renderer = create_renderer(*meshes)
    origins, directions = rng.normal(size=(2, 3000, 3))
    hits = renderer.intersect(origins, directions)
    t, instance, primitive, is_certain = intersect_brute_force(renderer.scene, origins, directions)
    assert len(np.unique(instance)) > 8
    np.testing.assert_array_equal(hits.instance[is_certain], instance[is_certain])
    np.testing.assert_array_equal(hits.primitive[is_certain], primitive[is_certain])
    np.testing.assert_allclose(hits.t[is_certain], t[is_certain], rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize("as_instances", [False, True])
def test_tree_deeper_than_the_stack_is_rebuilt_balanced(monkeypatch, as_instances):
    monkeypatch.setattr(bvh4.bvh4_layout, "MAX_DEPTH", 8)
    balanced_flags = []
    build = bvh4.build_binary_trees
    monkeypatch.setattr(bvh4, "build_binary_trees", lambda *args: balanced_flags.append(args[-1]) or build(*args))
    # Each of the first 60 spheres splits off at another bit of the Morton code. The others are nested at the origin.
    distances = 0.5 ** (np.arange(60) // 3)
    centers = np.concatenate([np.tile(np.eye(3), (20, 1)) * distances[:, None], np.zeros((900, 3))])
    radii = np.concatenate([0.1 * distances, 1e-7 * 0.99 ** np.arange(900)])
    shapes = [tairt.Sphere(*sphere) for sphere in zip(centers, radii, strict=True)]
    renderer = create_renderer(*shapes) if as_instances else create_renderer(tairt.Points(centers, radii))
    origins = centers[:45] + np.outer(radii[:45], (1.2, 0, 1.6))
    directions = centers[:45] - origins
    hits = renderer.intersect(origins, directions)
    assert True in balanced_flags
    np.testing.assert_array_equal(hits.instance if as_instances else hits.primitive, np.arange(45))
    np.testing.assert_allclose(hits.t, 0.5, rtol=1e-3)


@pytest.mark.parametrize(
    "outlier",
    [[[-1e6, -2, -1e6], [0, -2, 2e6], [1e6, -2, -1e6]], np.eye(3) + 1e9],
    ids=["huge floor", "distant triangle"],
)
def test_outlier_does_not_degrade_the_bvh(outlier):
    sphere = create_icosphere(5)
    triangles = sphere.vertices[sphere.faces][np.random.default_rng(0).permutation(len(sphere.faces))]
    costs = [
        create_renderer(create_soup(soup)).render(CAMERA, outputs="cost").cost.mean()
        for soup in (triangles, np.concatenate([[outlier], triangles]))
    ]
    assert costs[0] < 15 and costs[1] < costs[0] + 5


def test_repeated_builds_give_identical_traversals():
    rng = np.random.default_rng(0)
    triangles = create_random_triangles(rng, 30_000, 0.02)
    triangles[::2] = triangles[1::2]  # the order of traversal decides between coincident triangles
    frames = [create_renderer(create_soup(triangles)).render(CAMERA, outputs=("cost", "primitive")) for _ in range(4)]
    for frame in frames[1:]:
        np.testing.assert_array_equal(frame.cost, frames[0].cost)
        np.testing.assert_array_equal(frame.primitive, frames[0].primitive)


@pytest.mark.parametrize("size", [1, 1e3, 1e6])
def test_distance_to_a_large_oblique_triangle_is_accurate(size):
    triangles = np.array([[-1, -1, 2], [2, -1, -1], [-1, 2, -1]]) * size  # in the plane x + y + z = 0
    detail = np.tile(np.eye(3) * 1e-3 + (0, 0, 50), (9, 1, 1)) - (0, 0, 45)
    renderer = create_renderer(create_soup([triangles, *detail]))
    directions = np.random.default_rng(0).normal(-1, 0.05, (500, 3))
    hits = renderer.intersect((0.25, 0.25, 0.5), directions)
    np.testing.assert_allclose(hits.t, -1 / directions.sum(axis=1), rtol=2e-2 if size > 1e5 else 1e-4)


def test_adjacent_keys_that_differ_in_every_bit_are_in_one_tree(monkeypatch):
    # Two centers that are symmetric about that of the grid have complementary Morton codes.
    monkeypatch.setattr(morton, "_fit_grid", lambda primitives, _: np.float32([*primitives.coordinates.mean(0)[:3], 1]))
    centers = np.array([(0, 0, 0), (0.11, 0.23, 0.37)])
    hits = create_renderer(tairt.Points(centers, 0.01)).intersect(centers + np.array([0, 0, 1]), (0, 0, -1))
    assert hits.primitive.tolist() == [0, 1]
