"""Each traversal against the float64 brute-force reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tairt
from tests.support.brute_force import intersect_brute_force
from tests.support.helpers import ARCH, create_cube, create_icosphere, create_scene
from tests.support.triangle_soups import create_random_triangles, create_soup

SEEDS = st.integers(0, 2**31)


def create_random_scene(rng, material=None):
    shapes = [
        create_soup(create_random_triangles(rng, 60, 0.25)),
        create_icosphere(1),
        create_cube(),
        tairt.Sphere(rng.normal(size=3), 0.8),
        tairt.Points(rng.normal(size=(30, 3)), rng.uniform(0.05, 0.3, 30)),
    ]
    scene = create_scene((tairt.Plane((0, -4, 0), (0.1, 1, 0.2)), material))
    for _ in range(rng.integers(1, 14)):
        shear = np.eye(4)
        shear[0, 1] = rng.normal(0, 0.5)
        scale = tairt.scale(rng.uniform(0.3, 1.2, 3) * rng.choice([-1, 1], 3))
        rotation = tairt.rotate(rng.choice([0, 90, rng.uniform(0, 360)]), rng.choice(np.eye(3)))
        shape = shapes[rng.integers(5)]
        scene.add(shape, material, tairt.translate(rng.uniform(-3, 3, 3)) @ rotation @ shear @ scale)
    return scene


def assert_hits_match_reference(scene, origins, directions, t, instance, primitive):
    expected_t, expected_instance, expected_primitive, is_certain = intersect_brute_force(scene, origins, directions)
    assert is_certain.mean() > 0.6
    np.testing.assert_array_equal(instance.ravel()[is_certain], expected_instance[is_certain])
    np.testing.assert_array_equal(primitive.ravel()[is_certain], expected_primitive[is_certain])
    np.testing.assert_allclose(t.ravel()[is_certain], expected_t[is_certain], rtol=2e-4, atol=2e-5)


@settings(max_examples=25)
@given(seed=SEEDS)
def test_incoherent_rays_match_reference(backend, seed):
    rng = np.random.default_rng(seed)
    scene = create_random_scene(rng)
    origins, directions = rng.normal(0, 2, (2, 600, 3))
    directions[:200] = np.eye(3)[rng.integers(3, size=200)] * rng.choice([-2, 1], (200, 1))
    renderer = tairt.Renderer(scene, ARCH)
    hits = renderer.intersect(origins, directions)
    assert_hits_match_reference(scene, origins, directions, hits.t, hits.instance, hits.primitive)
    np.testing.assert_array_equal(renderer.occluded(origins, directions, 1.5), hits.t < 1.5)


@settings(max_examples=25)
@given(seed=SEEDS, fov=st.sampled_from([5, 60, 170]), is_axis_aligned=st.booleans())
def test_camera_rays_match_reference(backend, seed, fov, is_axis_aligned):
    rng = np.random.default_rng(seed)
    scene = create_random_scene(rng)
    eye = rng.uniform(-3.5, 3.5, 3)
    target = eye - np.eye(3)[seed % 3] if is_axis_aligned else rng.normal(size=3)
    camera = tairt.Camera.look_at(eye, target, fov=fov, size=(27, 21))  # so that directions change sign within a tile
    frame = tairt.Renderer(scene, ARCH).render(camera, outputs=("depth", "instance", "primitive"))
    directions = camera.unproject(np.ones((21, 27))) - eye
    assert_hits_match_reference(scene, eye, directions, frame.depth, frame.instance, frame.primitive)


@settings(max_examples=20)
@given(seed=SEEDS)
def test_shadows_of_point_light_between_objects_match_reference(backend, seed):
    rng = np.random.default_rng(seed)
    scene = create_random_scene(rng, tairt.Phong(diffuse=1))
    light_position = rng.uniform(-2, 2, 3)
    scene.environment = None
    scene.add(tairt.PointLight(light_position, 1))
    camera = tairt.Camera.look_at((1, 5, 8), (0, 0, 0), size=(40, 40))
    frame = tairt.Renderer(scene, ARCH).render(camera, outputs=("color", "position", "normal"))
    is_hit = np.isfinite(frame.position[..., 0])
    points = frame.position[is_hit]
    normals = frame.normal[is_hit]
    view_cosine = ((camera.eye - points) * normals).sum(axis=1) / np.linalg.norm(camera.eye - points, axis=1)
    light_distance = np.linalg.norm(light_position - points, axis=1)
    light_cosine = np.sign(view_cosine) * ((light_position - points) * normals).sum(axis=1) / light_distance
    t, *_, is_certain = intersect_brute_force(scene, light_position, points - light_position)
    is_certain &= (np.abs(light_cosine) > 0.05) & (np.abs(view_cosine) > 0.05) & (np.abs(t - 0.999) > 8e-4)
    expected = np.where(t > 0.999, np.maximum(light_cosine, 0) / light_distance**2 / np.pi, 0)
    assert is_certain.mean() > 0.3
    np.testing.assert_allclose(frame.color[is_hit][is_certain, 0], expected[is_certain], rtol=5e-3, atol=1e-8)


@pytest.mark.parametrize("triangle_count", [5, 300, 20_000])
def test_bvh_of_any_size_matches_reference(backend, triangle_count):
    rng = np.random.default_rng(triangle_count)
    scene = create_scene(create_soup(create_random_triangles(rng, triangle_count, triangle_count**-0.4)))
    origins, directions = rng.normal(size=(2, 100, 3))
    hits = tairt.Renderer(scene, ARCH).intersect(origins, directions)
    assert_hits_match_reference(scene, origins, directions, hits.t, hits.instance, hits.primitive)
