"""`Renderer.find_closest_points` against a float64 brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tairt
from tests.support.helpers import ARCH, create_cube, create_icosphere, create_renderer, create_square
from tests.support.point_brute_force import find_minimum_distances, measure_distances, transform_triangles
from tests.support.query_scenes import create_random_scene


def assert_matches_brute_force(scene, points, tolerance):
    """Check the distance, and that the position, the primitive and the barycentrics describe a point at it."""
    closest = tairt.Renderer(scene, ARCH).find_closest_points(points)
    expected = find_minimum_distances(scene, points)
    np.testing.assert_allclose(closest.distance, expected, atol=tolerance, rtol=2e-6)
    np.testing.assert_allclose(np.linalg.norm(closest.position - points, axis=1), expected, atol=tolerance, rtol=2e-6)
    for index in np.unique(closest.instance):
        instance = scene.instances[index]
        rows = closest.instance == index
        primitives = closest.primitive[rows]
        assert measure_distances(instance, closest.position[rows])[range(rows.sum()), primitives].max() < tolerance
        if isinstance(instance.shape, tairt.Mesh):
            a, b, c = transform_triangles(instance)[primitives].swapaxes(0, 1)
            u, v = closest.barycentric[rows].T[..., None]
            np.testing.assert_allclose(a + u * (b - a) + v * (c - a), closest.position[rows], atol=tolerance, rtol=0)
    return closest


@pytest.mark.parametrize("is_anisotropic", [False, True])
def test_random_scenes_match_brute_force(backend, is_anisotropic):
    @settings(max_examples=10)
    @given(st.integers(0, 2**32), st.sampled_from([(1, 0), (1e-6, 0), (1e6, 0), (1, 5e6)]))
    def check_scene(seed, scale_and_offset):
        scale, offset = scale_and_offset
        scene = create_random_scene(seed, is_anisotropic, tairt.translate((offset, 0, -offset)) @ tairt.scale(scale))
        points = np.random.default_rng(seed).normal(0, 2, (30, 3)) * scale + (offset, 0, -offset)
        closest = assert_matches_brute_force(scene, points, 5e-6 * scale)
        assert_matches_brute_force(scene, closest.position + 1e-3 * (points - closest.position)[::-1], 5e-6 * scale)

    check_scene()


@pytest.mark.parametrize("width", [1e-2, 3e-4, 1e-7, 0])
def test_slivers_and_degenerate_triangles_are_accurate(width):
    rng = np.random.default_rng(0)
    ends = rng.uniform(-1, 1, (40, 2, 3))
    ends[:5, 1] = ends[:5, 0]
    fractions = np.append(rng.uniform(-0.5, 1.5, 30), [0, 1] * 5)[:, None]
    apexes = ends[:, 0] + fractions * (ends[:, 1] - ends[:, 0]) + width * rng.normal(size=(40, 3))
    triangles = np.concatenate([ends, apexes[:, None]], axis=1)
    faces = rng.permuted(np.arange(120).reshape(-1, 3), axis=1)
    surface_points = np.einsum("kfv,fvx->kfx", rng.dirichlet([1, 1, 1], (3, 40)), triangles)
    points = surface_points + np.reshape([0, 1e-4, 0.1], (3, 1, 1)) * rng.normal(size=(3, 40, 3))
    scene = create_renderer(tairt.Mesh(triangles.reshape(-1, 3), faces)).scene
    assert_matches_brute_force(scene, points.reshape(-1, 3), 1e-6)


@pytest.mark.parametrize("semi_axes", [(1, 1, 1), (3, 2, 1), (2, 2, 0.01), (5, 0.1, 0.1)])
def test_center_and_symmetry_planes_of_ellipsoid_have_right_distance(semi_axes):
    scene = create_renderer((tairt.Sphere(), None, tairt.scale(semi_axes))).scene
    points = np.stack(np.meshgrid(*[[0, 0.3, -0.9, 1, 4]] * 3), axis=-1).reshape(-1, 3) * semi_axes
    closest = assert_matches_brute_force(scene, points, 1e-5)
    assert closest.distance[0] == pytest.approx(min(semi_axes), rel=1e-6)


def test_small_instances_far_apart_are_each_precise():
    centers = np.array([(4e5, 0, 5e6), (4.3e5, 10, 5.1e6), (0, 0, 0)])
    scene = create_renderer(*((create_cube(), None, tairt.translate(c) @ tairt.scale(0.01)) for c in centers)).scene
    points = centers + np.random.default_rng(0).normal(0, 0.02, (20, 3, 3))
    assert_matches_brute_force(scene, points.reshape(-1, 3), 2e-8)


def test_points_of_radius_zero_give_nearest_neighbors():
    rng = np.random.default_rng(0)
    cloud = rng.normal(size=(500, 3))
    points = rng.normal(size=(50, 3))
    expected = np.linalg.norm(points[:, None] - cloud * (1, 2, 3), axis=-1).argmin(axis=1)
    for item in (tairt.Points(cloud * (1, 2, 3), 0), (tairt.Points(cloud, 0), None, tairt.scale((1, 2, 3)))):
        assert create_renderer(item).find_closest_points(points).primitive.tolist() == expected.tolist()


def test_max_distance_applies_per_point():
    renderer = create_renderer(create_square(), tairt.Plane((0, 0, -9), (0, 0, 1)))
    closest = renderer.find_closest_points([[(0, 0, 2)], [(0, 0, -7)]], [1.9, 2.1])
    assert closest.found.tolist() == [[False, True]] * 2
    assert closest.instance.tolist() == [[-1, 0], [-1, 1]]
    np.testing.assert_allclose(closest.distance, [[np.inf, 2]] * 2)
    assert np.isinf(closest.position[:, 0]).all() and (closest.primitive[:, 0] == -1).all()


def test_max_distance_is_inclusive(backend):
    mesh = create_icosphere()
    renderer = create_renderer(mesh, tairt.Sphere((3, 0, 0)), tairt.Plane((0, 0, -3), (0, 0, 1)))
    points = np.concatenate([mesh.vertices, [(4, 0, 0), (0, 0, -3)], np.random.default_rng(0).normal(0, 2, (200, 3))])
    distances = renderer.find_closest_points(points).distance
    assert (distances == 0).sum() > 2
    np.testing.assert_array_equal(renderer.find_closest_points(points, distances).distance, distances)
    closest = renderer.find_closest_points(points[-200:], distances[-200:] * (1 - 2e-6))
    assert not closest.found.any() and (closest.primitive == -1).all() and not closest.barycentric.any()


def test_floor_and_empty_scene_have_no_closest_point():
    renderer = create_renderer()
    assert renderer.find_closest_points((0, 0, 0)).distance == np.inf
    renderer.scene.floor = tairt.Floor()
    assert not renderer.find_closest_points((0, -1, 0)).found
    assert renderer.compute_signed_distance((0, -1, 0)) == np.inf
