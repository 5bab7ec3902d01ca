"""A Tlas is an immutable snapshot that owns its device memory."""

import gc

import numpy as np
import pytest

import tairt
from tairt.device.heap import get_heap
from tairt.device.runtime import start_runtime
from tairt.geometry.shape_cache import ShapeCache
from tairt.geometry.tlas import Tlas
from tairt.queries.batches import QueryArrays
from tairt.queries.query_scene import QueryScene
from tairt.queries.rays import intersect_rays
from tairt.scene.instance import Instance
from tairt.scene.instance_table import flatten_instances
from tests.support.helpers import ARCH, create_icosphere, create_square

ORIGINS = np.random.default_rng(0).uniform((-1, -1, 5), (1, 1, 5), (200, 3))


def create_cache():
    return ShapeCache(get_heap(start_runtime(ARCH)))


def build_tlas(cache, shape):
    return cache.heap.runtime.call(Tlas, cache, flatten_instances([Instance(shape)]))


def get_distances(tlas):
    rays = QueryArrays(ARCH, {"origins": ORIGINS, "directions": (0, 0, -1)}, {"t_min": 0, "t_max": np.inf}, out=None)
    return intersect_rays(QueryScene(tlas, 0, None, None), rays, details=False, progress=None).t


@pytest.mark.parametrize("has_same_faces", [False, True])
def test_tlas_is_unchanged_by_later_builds_from_its_cache(backend, has_same_faces):
    cache = create_cache()
    mesh = create_icosphere(3, smooth=True)
    replacement = mesh.with_vertices(mesh.vertices * (1, 1, 0.8)) if has_same_faces else create_icosphere(2)
    tlas = build_tlas(cache, mesh)
    expected = get_distances(tlas)
    build_tlas(cache, mesh)
    next_tlas = build_tlas(cache, replacement)
    assert (get_distances(next_tlas) != expected).any()
    np.testing.assert_array_equal(get_distances(tlas), expected)
    assert list(tlas.device_shapes) == [mesh]


@pytest.mark.skipif(ARCH != "cpu", reason="the format BVH4 is always rebuilt")
def test_bvh_is_refitted_after_its_tlas_is_dropped():
    cache = create_cache()
    mesh = create_icosphere(3)
    bvh_batch = build_tlas(cache, mesh).device_shapes[mesh].bvh_batch
    replacement = mesh.with_vertices(mesh.vertices * (1, 1, 0.8))
    tlas = build_tlas(cache, replacement)
    assert tlas.device_shapes[replacement].bvh_batch is bvh_batch
    np.testing.assert_allclose(get_distances(tlas), get_distances(build_tlas(create_cache(), replacement)), rtol=1e-6)


def test_evicted_shape_is_released_with_its_last_tlas(backend):
    cache = create_cache()
    sphere = tairt.Sphere()
    build_tlas(cache, sphere)
    gc.collect()
    expected_word_count = cache.heap.used_word_count
    tlas = build_tlas(cache, create_icosphere(3, smooth=True))
    build_tlas(cache, sphere)
    assert cache.heap.used_word_count > expected_word_count + 1280 * 10
    del tlas
    assert cache.heap.used_word_count == expected_word_count


def test_replaced_mesh_is_released_although_a_mesh_of_its_batch_remains(backend):
    cache = create_cache()
    gc.collect()
    kept_instances = []
    word_counts = []
    for index in range(12):
        kept_instances.append(Instance(create_square(smooth=True), transform=tairt.translate((0, 0, 2 + index / 8))))
        replaced_instance = Instance(create_icosphere(3, smooth=True, colors=np.ones((642, 3))))
        tlas = cache.heap.runtime.call(Tlas, cache, flatten_instances([*kept_instances, replaced_instance]))
        np.testing.assert_allclose(get_distances(tlas), 3 - index / 8, rtol=1e-6)
        word_counts.append(cache.heap.used_word_count)
    assert word_counts[-1] - word_counts[1] < 1280 * 10
    earlier_tlas = cache.heap.runtime.call(Tlas, cache, flatten_instances(kept_instances[:1]))
    np.testing.assert_allclose(get_distances(earlier_tlas), 3, rtol=1e-6)
