"""Each light sampler against its own pdf, by a chi-square test. test_bsdf.py has the BSDF's."""

import numpy as np
import pytest

import tairt
from tairt.device.records import load_row
from tairt.device.runtime import start_runtime, ti
from tairt.device.types import Floats, Ints, Static, Vec3
from tairt.geometry.bvh.traverse import Ray, get_closest_hit_callback, traverse_rays
from tairt.geometry.interaction import compute_surface_interaction
from tairt.rendering.device_scene import DeviceSceneCache
from tairt.rendering.launch_params import LaunchParams, pack_launch_params, upload_launch_params
from tairt.scene.snapshot import take_snapshot
from tairt.shading.lights import analytic, envmap, mesh_lights
from tairt.shading.lights.analytic import LightType
from tairt.shading.sampling.sobol import sample_sobol_2d
from tairt.shading.variant import MaterialFeatures
from tests.support.chi_square import assert_chi_square_fit, generate_uniform_samples
from tests.support.helpers import ARCH, create_icosphere, create_scene, create_square

FEATURES = MaterialFeatures(has_phong=True, has_microfacets=True, has_mirrors=True, has_glass=True)
SAMPLE_COUNT = 40_000


@ti.func
def store_result(results: Static, index: ti.i32, direction: Vec3, pdf: ti.f32):
    for axis in ti.static(range(3)):
        results[4 * index + axis] = direction[axis]
    results[4 * index + 3] = pdf


@ti.func
def sum_mesh_light_pdfs(heap: Static, params: Static, direction: Vec3) -> ti.f32:
    """Sum over all hits, because a mesh's hidden side is sampled too. A sphere's is not."""
    pdf = 0.0
    rays = Ray.make_soa(1, cleared=True)
    ray = rays[0]
    ray.origin = params.eye
    ray.direction = direction
    for _ in range(4):
        ray.t = ti.math.inf
        traverse_rays(heap, params, rays, 0, 1, 1, get_closest_hit_callback())
        if ray.instance_address == 0:
            break
        surface = compute_surface_interaction(
            heap, params.eye, direction, ray.t, ray.instance_address, ray.primitive_address
        )
        if surface.geometric_normal.dot(direction) < 0 or surface.barycentric.sum() > 0:
            pdf += mesh_lights.compute_hit_pdf(heap, params, ray, surface)
        ray.t_min = ray.t * 1.0001
    return pdf


@ti.kernel
def query_light(
    heap: Static, param_words: Ints, light_type: ti.i32, is_sampling: ti.i32, inputs: Floats, results: Floats
):
    """Store a direction from the camera's position and its pdf for each row of `inputs`.

    A row has random numbers if `is_sampling`, and otherwise a direction.
    """
    for index in range(inputs.shape[0] // 3):
        params = LaunchParams.get_view(param_words, 0)
        light = analytic.LightRecord.get_view(heap, params.light_address)
        row = load_row(inputs, 3 * index)
        sample = analytic.LightSample(wi=row)
        if light_type == LightType.ENVIRONMENT and is_sampling:
            samples = envmap.EnvironmentSample.make_soa(1)
            samples[0].u = row.xy
            envmap.sample_environment(heap, params, samples, 1)
            sample.wi = samples[0].wi
            sample.pdf = samples[0].pdf
        elif light_type == LightType.ENVIRONMENT:
            latlong = envmap.convert_direction_to_latlong(params.environment_from_world @ row)
            sample.pdf = envmap.evaluate_environment(heap, params, latlong)[1]
        elif light_type == LightType.AREA and is_sampling:
            sample = analytic.sample_analytic_light(light, params.eye, row.xy)
        elif light_type == LightType.AREA:
            distance, pdf = analytic.intersect_area_light(light, params.eye, row)
            sample.pdf = ti.select(distance < ti.math.inf, pdf, 0.0)
        elif is_sampling:
            sample = mesh_lights.sample_mesh_lights(heap, params, params.eye, row.xy, FEATURES)
        else:
            sample.pdf = sum_mesh_light_pdfs(heap, params, row)
        store_result(results, index, sample.wi, sample.pdf)


def assert_samples_match_pdf(scene, kernel, argument):
    cache = DeviceSceneCache(start_runtime(ARCH), allows_refit=False)
    snapshot = take_snapshot(scene)
    camera = tairt.Camera.look_at((0, 0, 0), (0, 0, -1))

    def run_kernel(is_sampling, inputs):
        device_scene = cache.get_scene(snapshot)
        lights = cache.get_lights(snapshot, device_scene, samples_mesh_lights=True)
        params = upload_launch_params(
            device_scene, pack_launch_params(device_scene, camera, False, *lights.param_records)
        )
        results = np.empty((len(inputs), 4), np.float32)
        kernel(device_scene.tlas.heap.field, params, argument, is_sampling, np.ravel(inputs), results.ravel())
        return results

    samples = cache.runtime.call(run_kernel, True, generate_uniform_samples(SAMPLE_COUNT))
    directions = samples[samples[:, 3] > 0, :3]
    assert_chi_square_fit(directions, lambda grid: cache.runtime.call(run_kernel, False, grid)[:, 3], SAMPLE_COUNT)


def test_environment_samples_match_pdf():
    scene = create_scene(environment=np.random.default_rng(0).random((8, 16, 3)) ** 8)
    scene.environment.rotation = 70
    assert_samples_match_pdf(scene, query_light, LightType.ENVIRONMENT)


def test_area_light_samples_match_pdf():
    scene = create_scene(tairt.AreaLight((0.3, 1, 0.2), (0.4, -1, 0), 2, 1))
    assert_samples_match_pdf(scene, query_light, LightType.AREA)


EMISSIVE = tairt.Material(emission=1)
SKEWED = tairt.translate((0.3, 0.4, 1.6)) @ tairt.rotate(30, (1, 1, 0)) @ tairt.scale((1.5, -0.8, 0.6))
MESH_LIGHTS = {
    "square": [(create_square(), EMISSIVE, SKEWED)],
    "ellipsoid": [(tairt.Sphere(), EMISSIVE, SKEWED)],
    "two powers": [
        (create_square(), EMISSIVE, SKEWED),
        (tairt.Sphere((0, 0, -2)), tairt.Material(emission=3)),
        (create_icosphere(), None, tairt.translate((900, 0, 0))),
    ],
}


@pytest.mark.parametrize("name", MESH_LIGHTS)
def test_mesh_light_samples_match_pdf(name):
    assert_samples_match_pdf(create_scene(*MESH_LIGHTS[name]), query_light, LightType.MESH_LIGHTS)


def test_chi_square_test_rejects_a_wrong_pdf():
    directions = np.random.default_rng(0).normal(size=(SAMPLE_COUNT, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    assert_chi_square_fit(directions, lambda grid: np.full(len(grid), 1 / (4 * np.pi)))
    with pytest.raises(AssertionError):
        assert_chi_square_fit(directions, lambda grid: (1 + 0.15 * grid[:, 2]) / (4 * np.pi))


@ti.kernel
def generate_sobol_points(pixel_seed: ti.i32, points: Floats):
    for index in range(points.shape[0] // 2):
        points[2 * index], points[2 * index + 1] = sample_sobol_2d(pixel_seed, index, 3)


@pytest.mark.parametrize("pixel_seed", [0, 12345])
def test_each_elementary_interval_has_one_sobol_point(pixel_seed):
    points = np.empty((256, 2), np.float32)
    start_runtime(ARCH).call(generate_sobol_points, pixel_seed, points.ravel())
    for bit_count in range(9):
        assert len(np.unique((points * (1 << bit_count, 256 >> bit_count)).astype(int), axis=0)) == 256
