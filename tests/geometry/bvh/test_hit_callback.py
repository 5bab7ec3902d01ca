"""A new query needs only a new HitCallback."""

import numpy as np

import tairt
from tairt.device.heap import get_heap
from tairt.device.runtime import start_runtime, ti
from tairt.device.types import Floats, Ints, Static, Vec3
from tairt.geometry.bvh.layout import TraversalRoot
from tairt.geometry.bvh.traverse import HitCallback, Ray, get_any_hit_callback, get_closest_hit_callback, traverse_rays
from tairt.geometry.shape_cache import ShapeCache
from tairt.geometry.tlas import Tlas
from tairt.scene.instance import Instance
from tairt.scene.instance_table import flatten_instances
from tests.support.helpers import ARCH, create_icosphere, create_square


class QueryParams(TraversalRoot):
    origin: Vec3


class CountingRay(Ray):
    hit_count: ti.i32
    t_sum: ti.f32


@ti.func
def count_hit(
    heap: Static, root: Static, ray: Static, instance: ti.i32, primitive: ti.i32, t: ti.f32, local_point: Vec3
) -> ti.u1:
    ray.hit_count += 1
    ray.t_sum += t
    return False


ALL_HITS_CALLBACK = HitCallback(ends_at_first_hit=False, accept_hit=count_hit)


@ti.kernel
def cast_ray_along_z(heap: Static, lane_count: Static, callback: Static, param_words: Ints, output: Floats):
    for _ in range(1):
        rays = CountingRay.make_soa(lane_count, True)
        ray = rays[0]
        params = QueryParams.get_view(param_words, 0)
        ray.origin = params.origin
        ray.direction = Vec3(0, 0, -1)
        ray.t = 20
        traverse_rays(heap, params, rays, 0, 1, lane_count, callback)
        output[0] = ray.hit_count
        output[1] = ray.t_sum
        output[2] = ray.instance_address


def test_rejecting_callback_receives_each_intersection_in_range_once(backend):
    instances = [
        Instance(create_square(), transform=tairt.translate((0, 0, 5))),
        Instance(create_icosphere(3)),
        Instance(tairt.Sphere((0.03, 0.01, -4))),
        Instance(tairt.Plane((0, 0, -7), (0, 0, 1))),
        Instance(tairt.Plane((0, 0, -11), (0, 0, 1))),
        Instance(create_square(), transform=tairt.translate((0, 0, -12))),
    ]
    runtime = start_runtime(ARCH)

    def run_query():
        tlas = Tlas(ShapeCache(get_heap(runtime)), flatten_instances(instances))
        params = QueryParams.pack(
            **tlas.get_traversal_root(includes_floors=False), origin=(0.03, 0.01, 10) - tlas.origin
        )
        param_words = runtime.memory.upload_array(params.view(np.int32))
        output = runtime.memory.allocate_zeros(3, np.float32)
        cast_ray_along_z(tlas.heap.field, runtime.backend.lane_count, ALL_HITS_CALLBACK, param_words, output)
        return runtime.memory.download_array(output)

    np.testing.assert_allclose(runtime.call(run_query), (6, 5 + 9 + 11 + 13 + 15 + 17, 0), rtol=1e-4)


def test_equal_callbacks_are_one_object():
    assert get_closest_hit_callback() is get_closest_hit_callback(False) is get_closest_hit_callback(None)
    assert get_any_hit_callback(count_hit) is get_any_hit_callback(count_hit) is not get_any_hit_callback()
