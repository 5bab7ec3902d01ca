"""`Renderer.intersect_all`: completeness, order and parity."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tairt
from tairt.queries import all_hits
from tairt.scene.instance import Part
from tests.support.brute_force import list_all_hits
from tests.support.helpers import ARCH, create_cube, create_icosphere, create_renderer, create_square
from tests.support.query_scenes import create_random_scene, create_random_transform


def test_random_scenes_match_brute_force(backend):
    @settings(max_examples=10)
    @given(st.integers(0, 2**32), st.booleans())
    def check_scene(seed, is_anisotropic):
        scene = create_random_scene(seed, is_anisotropic)
        rng = np.random.default_rng(seed)
        origins = rng.normal(0, 2, (100, 3))
        directions = scene.instances[0].transform[:3, 3] + rng.normal(0, 0.3, (100, 3)) - origins
        hits = tairt.Renderer(scene, ARCH).intersect_all(origins, directions)
        assert hits.ray_index.tolist() == np.repeat(range(100), hits.hit_count).tolist()
        expected_hits = list_all_hits(scene, origins, directions)
        assert sum(expected is not None for expected in expected_hits) > 60
        for index, expected in enumerate(expected_hits):
            if expected is not None:
                actual = np.column_stack([hits.t, hits.instance, hits.primitive])[hits.ray_index == index]
                np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-4)

    check_scene()


def test_rays_through_vertices_and_edges_have_right_parity(backend):
    rng = np.random.default_rng(0)
    for mesh in (create_cube(), create_icosphere(3)):
        edge_points = (mesh.vertices[mesh.faces] + mesh.vertices[np.roll(mesh.faces, 1, axis=1)]).reshape(-1, 3) / 2
        for transform in (np.eye(4), tairt.translate((4e5, 0, 5e6)), create_random_transform(rng, True)):
            renderer = create_renderer((mesh, None, transform))
            for origin in ((0, 0, 0), (0.25, 0.125, -0.5), (0, 0, 3), (1, 1, 3), (2, 3, 4)):
                directions = (np.concatenate([mesh.vertices, edge_points]) - origin) @ transform[:3, :3].T
                counts = renderer.intersect_all((transform @ (*origin, 1))[:3], directions).hit_count
                assert (counts == 1).all() if max(origin) < 1 else (counts % 2 == 0).all()


def test_seams_between_parts_of_model_are_watertight(backend):
    mesh = create_icosphere(2)
    targets = np.concatenate([mesh.vertices, mesh.vertices[mesh.faces[:, :2]].mean(axis=1)])
    parts = [Part(tairt.Mesh(mesh.vertices, faces), None, np.eye(4)) for faces in np.array_split(mesh.faces, 5)]
    renderer = create_renderer(parts[0].shape)
    renderer.intersect_all((0, 0, 0), targets)  # caches that part in a frame of its own
    renderer.scene.instances[0].shape = tairt.Model(tuple(parts))
    for transform in (np.eye(4), create_random_transform(np.random.default_rng(0), True)):
        renderer.scene.instances[0].transform = transform
        rays = (transform[:3, 3], targets @ transform[:3, :3].T)
        assert (renderer.intersect_all(*rays).hit_count == 1).all()
        assert renderer.intersect(*rays).hit.all()


def test_rays_within_face_planes_have_even_counts(backend):
    vertices = np.concatenate([np.eye(3), -np.eye(3)]) * 3
    faces = [(x, y, z) for x in (0, 3) for y in (1, 4) for z in (2, 5)]
    points = np.indices((9, 9)).reshape(2, -1).T - 4
    points = np.column_stack([points, 3 - points.sum(axis=1)])  # in the plane of one face of the octahedron
    origins = points[points.min(axis=1) < 0, None]
    counts = create_renderer(tairt.Mesh(vertices, faces)).intersect_all(origins, points - origins).hit_count
    assert counts.any() and (counts % 2 == 0).all()


def test_tangent_ray_has_even_count_on_sphere(backend):
    hits = create_renderer(tairt.Sphere()).intersect_all([(0, 0, 3), (1, 0, 3), (0, 0, 0), (0, 0, 1)], (0, 0, -1))
    assert hits.hit_count.tolist() == [2, 2, 1, 1]
    np.testing.assert_allclose(hits.t, [2, 4, 3, 3, 1, 2], rtol=1e-6)


def test_hit_count_has_no_cap(backend, monkeypatch):
    monkeypatch.setattr(all_hits, "MAX_RECORD_COUNT", 10_000)
    depths = np.random.default_rng(0).permutation(3000)
    renderer = create_renderer((create_square(), None, np.array([tairt.translate((0, 0, -z)) for z in depths])))
    hits = renderer.intersect_all([(0, 0, 1), (5, 0, 1), (0.5, 0.1, -9.5), (0.3, 0.3, 1)], (0, 0, -1))
    assert hits.hit_count.tolist() == [3000, 0, 2990, 3000]
    assert depths[hits.instance].tolist() == [*range(3000), *range(10, 3000), *range(3000)]


def test_coincident_surfaces_are_each_reported_in_instance_order():
    hits = create_renderer(*[create_square()] * 30).intersect_all((0.3, 0.1, 1), (0, 0, -1))
    assert hits.instance.tolist() == list(range(30))


def test_details_and_range_match_intersect():
    renderer = create_renderer((create_icosphere(), None, tairt.translate((4e5, 0, 0))))
    origins = np.random.default_rng(0).uniform(-0.5, 0.5, (4, 5, 3)) + np.array((4e5, 0, 3))
    hits = renderer.intersect_all(origins, (0, 0, -1), t_min=3, details=True)
    expected = renderer.intersect(origins, (0, 0, -1), t_min=3, details=True)
    assert hits.ray_index.tolist() == list(range(20)) and hits.hit_count.shape == (4, 5)
    for name in ("t", "instance", "primitive", "barycentric", "position", "normal"):
        np.testing.assert_allclose(getattr(hits, name).ravel(), getattr(expected, name).ravel(), atol=1e-5, rtol=0)
    assert renderer.intersect_all(origins, (0, 0, -1), 1.4).t.shape == (0,)


@pytest.mark.parametrize(("opacity", "hit_count"), [(0.4, 0), (0.6, 2)])
def test_rays_pass_through_low_opacity(opacity, hit_count):
    renderer = create_renderer((create_cube(), tairt.Material(opacity=opacity)))
    assert renderer.intersect_all((0, 0, 3), (0, 0, -1)).hit_count == hit_count
