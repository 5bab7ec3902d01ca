"""Shading normals: smoothing, creases, inconsistent winding and transforms."""

import numpy as np
import pytest
import trimesh

import tairt
from tests.support.helpers import create_cube, create_front_camera, create_icosphere, create_renderer
from tests.support.triangle_soups import create_soup

CAMERA = tairt.Camera.look_at((2, 3, 4), (0, 0, 0), size=(48, 48))


def render_visible_points(*add_arguments):
    """Return the normal, the position and the primitive index of each pixel with a hit."""
    frame = create_renderer(add_arguments).render(CAMERA, outputs=("normal", "position", "primitive"))
    return (output[frame.primitive >= 0] for output in (frame.normal, frame.position, frame.primitive))


def test_smooth_normals_are_weighted_by_area(backend):
    sphere = create_icosphere(1)
    mesh = tairt.Mesh(sphere.vertices * np.random.default_rng(0).uniform(0.8, 1.2, (42, 1)), sphere.faces, smooth=True)
    triangles = mesh.vertices[mesh.faces]
    face_normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normal_sums = np.zeros((42, 3))
    np.add.at(normal_sums, mesh.faces, face_normals[:, None])
    normals, points, face_indices = render_visible_points(mesh)
    weights = trimesh.triangles.points_to_barycentric(triangles[face_indices], points)
    expected = np.einsum("nk,nkj->nj", weights, trimesh.unitize(normal_sums)[mesh.faces[face_indices]])
    np.testing.assert_allclose(normals, trimesh.unitize(expected), atol=1e-4)


def test_crease_keeps_cube_edges_sharp(backend):
    cube = create_cube()
    normals, _, _ = render_visible_points(create_soup(cube.vertices[cube.faces], crease=44))
    np.testing.assert_allclose(np.abs(normals).max(axis=1), 1, atol=1e-6)


def test_crease_smooths_across_duplicated_vertices(backend):
    sphere = create_icosphere(2)
    normals, points, _ = render_visible_points(create_soup(sphere.vertices[sphere.faces], crease=44))
    np.testing.assert_allclose(normals, trimesh.unitize(points), atol=0.03)


def test_cylinder_has_smooth_side_and_flat_caps():
    cylinder = trimesh.creation.cylinder(1, 2, sections=48)
    normals, points, _ = render_visible_points(tairt.Mesh(cylinder.vertices, cylinder.faces, crease=44))
    is_on_cap = np.abs(points[:, 2]) > 1 - 1e-5
    np.testing.assert_allclose(np.abs(normals[is_on_cap, 2]), 1, atol=1e-6)
    np.testing.assert_allclose(normals[~is_on_cap], points[~is_on_cap] * (1, 1, 0), atol=0.03)


def test_inconsistent_winding_and_duplicate_faces_do_not_change_shading(any_material):
    mesh = create_icosphere(2, crease=44)
    faces = np.where(np.random.default_rng(0).random((320, 1)) < 0.5, mesh.faces, mesh.faces[:, ::-1])
    inconsistent_mesh = tairt.Mesh(mesh.vertices, np.vstack([faces, faces[:, ::-1]]), crease=44)
    light = tairt.PointLight((3, 3, 3), 40)
    expected = create_renderer(mesh, light).render(CAMERA).color
    assert expected.max() > 0.3
    np.testing.assert_allclose(create_renderer(inconsistent_mesh, light).render(CAMERA).color, expected, atol=2e-3)


@pytest.mark.parametrize(
    "shape", [tairt.Sphere(), create_icosphere(4, normals=create_icosphere(4).vertices * 7)], ids=["sphere", "mesh"]
)
def test_normals_are_transformed_by_inverse_transpose_and_remain_outward(shape):
    factors = np.array([-1.5, 0.5, 1])
    normals, points, _ = render_visible_points(shape, None, tairt.scale(factors))
    np.testing.assert_allclose(normals, trimesh.unitize(points / factors**2), atol=2e-3)


@pytest.mark.parametrize("integrator", ["whitted", "path"])
def test_coarse_smooth_mesh_has_no_terminator_artifacts_or_dark_silhouette(any_material, integrator):
    sphere = (create_icosphere(1, smooth=True), tairt.Material(color=1, specular=0))
    light = tairt.DirectionalLight((-1, 0, -0.3), np.pi)
    renderer = create_renderer(sphere, light, camera=create_front_camera(64))
    frame = renderer.render(integrator=integrator, samples=16, max_bounces=1, outputs=("color", "alpha", "normal"))
    is_covered = frame.alpha == 1
    expected = np.maximum(frame.normal[is_covered] @ -light.direction, 0)
    assert np.abs(frame.color[is_covered][:, 0] - expected).max() < 0.12
    furnace_renderer = create_renderer(sphere, camera=create_front_camera(64), environment=1)
    assert furnace_renderer.render(integrator=integrator, samples=64).color.min() > 0.8
