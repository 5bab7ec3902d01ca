"""The winding number, containment and signed distance, against a float64 brute force and libigl."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tairt
from tests.support.helpers import ARCH, ASSETS, create_cube, create_icosphere, create_renderer, create_square
from tests.support.point_brute_force import find_minimum_distances, sum_winding_numbers
from tests.support.query_scenes import create_random_scene


@pytest.mark.parametrize("is_anisotropic", [False, True])
def test_random_scenes_match_brute_force(backend, is_anisotropic):
    @settings(max_examples=10)
    @given(st.integers(0, 2**32), st.sampled_from([(1, 0), (1e-6, 0), (1e6, 0), (1, 5e6)]))
    def check_scene(seed, scale_and_offset):
        scale, offset = scale_and_offset
        scene = create_random_scene(seed, is_anisotropic, tairt.translate((offset, 0, -offset)) @ tairt.scale(scale))
        renderer = tairt.Renderer(scene, ARCH)
        points = np.random.default_rng(seed).normal(0, 2, (60, 3)) * scale + (offset, 0, -offset)
        points[:30] += 1.1 * (renderer.find_closest_points(points[:30]).position - points[:30])
        expected = sum_winding_numbers(scene, points)
        np.testing.assert_allclose(renderer.compute_winding_number(points, accuracy=np.inf), expected, atol=1e-4)
        np.testing.assert_allclose(renderer.compute_winding_number(points), expected, atol=2e-3)
        is_clear = np.abs(np.abs(expected) - 0.5) > 2e-3
        is_inside = np.abs(expected[is_clear]) > 0.5
        assert (renderer.contains_points(points[is_clear]) == is_inside).all()
        distances = find_minimum_distances(scene, points[is_clear]) * np.where(is_inside, -1, 1)
        np.testing.assert_allclose(renderer.compute_signed_distance(points[is_clear]), distances, atol=1e-5 * scale)

    check_scene()


@pytest.mark.parametrize("scales", [(1, 1, 1), (1, -0.5, 0.7)])
def test_error_of_expansion_falls_with_fifth_power_of_distance(scales):
    """The first omitted term is of third order, on top of the dipole's 1 / r^2. A wrong term falls more slowly."""
    sphere = create_icosphere()
    patch = tairt.Mesh(sphere.vertices, sphere.faces[sphere.vertices[sphere.faces[:, 0]] @ (1, 2, 3) > 0.5])
    transform = tairt.scale(scales) @ tairt.rotate(30)
    directions = create_icosphere(1).vertices
    # With one instance the expansions are those of the BLAS, and with several those of the TLAS.
    for instance_count, distance in ((1, 3), (2, 6)):
        renderer = create_renderer(*[(patch, None, transform)] * instance_count)
        near_error, far_error = (
            np.abs(renderer.compute_winding_number(points, accuracy=1.5) - sum_winding_numbers(renderer.scene, points))
            for points in (distance * directions, 2 * distance * directions)
        )
        assert near_error.max() / far_error.max() > 26


def test_bunny_matches_libigl():
    igl = pytest.importorskip("igl")
    mesh = tairt.load_mesh(ASSETS / "bunny.ply")
    size = np.ptp(mesh.bounds, axis=0).max()
    rng = np.random.default_rng(0)
    near_points = rng.choice(mesh.vertices, 1000) + rng.normal(0, 0.005 * size, (1000, 3))
    points = np.concatenate([rng.uniform(*mesh.bounds, (1000, 3)), near_points])
    vertices = mesh.vertices.copy()
    faces = mesh.faces.astype(np.int64)
    distances = np.sqrt(igl.point_mesh_squared_distance(points, vertices, faces)[0])
    winding_numbers = igl.winding_number(vertices, faces, points)
    renderer = create_renderer(mesh)
    np.testing.assert_allclose(renderer.compute_winding_number(points), winding_numbers, atol=2e-3)
    is_clear = np.abs(winding_numbers - 0.5) > 2e-3
    expected = np.where(winding_numbers > 0.5, -distances, distances)
    np.testing.assert_allclose(renderer.compute_signed_distance(points)[is_clear], expected[is_clear], atol=1e-6 * size)


def test_overlapping_parts_and_cavities_have_sensible_signs():
    cube = create_cube()
    inverted_cube = tairt.Mesh(cube.vertices, cube.faces[:, ::-1])
    renderer = create_renderer(
        cube,
        (cube, None, tairt.translate((1.5, 0, 0)) @ tairt.scale((-1, 1, 1))),
        (inverted_cube, None, tairt.scale(0.25)),
        (inverted_cube, None, tairt.translate((9, 0, 0))),
        tairt.Plane((0, -3, 0)),
    )
    points = [(0, 0, 0), (-0.5, 0, 0), (0.7, 0, 0), (2, 0, 0), (5, 0, 0), (9, 0, 0), (0, -4, 0)]
    np.testing.assert_allclose(renderer.compute_winding_number(points), [0, 1, 2, 1, 0, -1, 1], atol=2e-3)
    np.testing.assert_allclose(renderer.compute_signed_distance(points), [0.25, -0.25, -0.2, -0.5, 2.5, -1, -1], 1e-5)


def test_grid_aligned_with_faces_is_finite_and_has_right_signs():
    points = np.stack(np.meshgrid(*[np.linspace(-2, 2, 9)] * 3), axis=-1)
    renderer = create_renderer(create_cube())
    assert np.isfinite(renderer.compute_winding_number(points)).all()
    excess = np.abs(points) - 1
    expected = np.linalg.norm(excess.clip(0), axis=-1) + excess.max(axis=-1).clip(max=0)
    np.testing.assert_allclose(renderer.compute_signed_distance(points), expected, atol=1e-6)
    np.testing.assert_allclose(renderer.compute_signed_distance(points, 0.6), expected.clip(-0.6, 0.6), atol=1e-6)


def test_single_sheet_contains_nothing():
    points = np.random.default_rng(0).uniform((-1, -1, -1e-3), (1, 1, 1e-3), (500, 3))
    assert not create_renderer(create_square()).contains_points(points).any()
