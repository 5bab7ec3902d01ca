"""UV sets, texture transforms, tangent frames and the footprint of a pixel."""

import numpy as np
import pytest

import tairt
from tairt.scene.instance import Part, merge_parts
from tests.support.helpers import create_front_camera, create_renderer, create_square

pytestmark = pytest.mark.usefixtures("any_material")
SQUARE_UV = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
# Its red is u and its green is v, between the centers of its texels.
UV_IMAGE = np.array([[(0.25, 0.75, 0), (0.75, 0.75, 0)], [(0.25, 0.25, 0), (0.75, 0.25, 0)]])
TILTED_NORMAL = np.array([0.48, 0.36, 0.8])
NORMAL_IMAGE = [[(TILTED_NORMAL + 1) / 2]]
QUARTER_TURN = [[0, -1, 0], [1, 0, 0]]  # the image's u is the mesh's -v


def render_aov(name, *item, eye=(0, 0, 5)):
    """Return an AOV at the point where the z axis meets the surface."""
    camera = tairt.Camera.look_at(eye, (0, 0, 0), size=(1, 1), ortho_height=1e-3)
    return getattr(create_renderer(item, camera=camera).render(outputs=name), name)[0, 0]


@pytest.mark.parametrize(("uv_set", "expected"), [(0, (0.5, 0.5)), (1, (0.3, 0.4)), (2, (0.7, 0.6)), (3, (0.5, 0.5))])
def test_texture_reads_its_uv_set_or_else_the_first(uv_set, expected):
    mesh = create_square(extra_uvs=[SQUARE_UV * (0.6, 0.8), SQUARE_UV + np.array([0.2, 0.1])])
    material = tairt.Unlit(texture=tairt.Texture(UV_IMAGE, uv_set=uv_set))
    np.testing.assert_allclose(render_aov("albedo", mesh, material)[:2], expected, atol=1e-5)


def test_transform_is_applied_before_the_scale():
    texture = tairt.Texture(UV_IMAGE, scale=0.5, transform=[[0.2, 0.6, 0.3], [-0.4, 1, 1]])
    albedo = render_aov("albedo", create_square(), tairt.Unlit(texture=texture))
    np.testing.assert_allclose(albedo[:2], (0.35, 0.65), atol=1e-5)


@pytest.mark.parametrize("has_tangents", [False, True])
@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("uv_matrix", "texture_transform", "instance_scale", "expected"),
    [
        (np.eye(2), None, 1, (0.48, 0.36, 0.8)),
        (np.eye(2), None, 1e-6, (0.48, 0.36, 0.8)),
        (np.eye(2), None, (-1, 1, 1), (-0.48, 0.36, 0.8)),
        (np.eye(2), None, (1, 3, -1), (0.48, 0.36, -0.8)),
        (np.diag([-1, 1]), None, 1, (-0.48, 0.36, 0.8)),
        (np.diag([1, -1]), None, (-1, 1, 1), (-0.48, -0.36, 0.8)),
        (np.eye(2), QUARTER_TURN, 1, (0.36, -0.48, 0.8)),
        (np.eye(2), [[3, 0, 0.5], [0, -2, 0]], 1, (0.48, -0.36, 0.8)),
        (np.eye(2), np.zeros((2, 3)), 1, (0.48, 0.36, 0.8)),
    ],
)
def test_normal_map_follows_the_image_axes(has_tangents, side, uv_matrix, texture_transform, instance_scale, expected):
    tangents = [(uv_matrix[0, 0], 0, 0, np.linalg.det(uv_matrix))] * 4 if has_tangents else None
    mesh = create_square(uv=SQUARE_UV @ uv_matrix, tangents=tangents)
    material = tairt.Material(normal_texture=tairt.Texture(NORMAL_IMAGE, transform=texture_transform))
    normal = render_aov("normal", mesh, material, tairt.scale(instance_scale), eye=(0, 0, 5 * side))
    np.testing.assert_allclose(normal, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("tangent", "expected"),
    [((0, 2, 1, 1), (-0.36, 0.48, 0.8)), ((0, 1, 0, -1), (0.36, 0.48, 0.8)), ((0, 0, 0, 1), TILTED_NORMAL)],
)
def test_tangents_take_precedence_over_uvs_unless_they_are_zero(tangent, expected):
    normal = render_aov("normal", create_square(tangents=[tangent] * 4), tairt.Material(normal_texture=NORMAL_IMAGE))
    np.testing.assert_allclose(normal, expected, atol=1e-5)


def test_normal_map_takes_its_frame_from_its_own_uv_set():
    material = tairt.Material(normal_texture=tairt.Texture(NORMAL_IMAGE, uv_set=1))
    normal = render_aov("normal", create_square(extra_uvs=[-SQUARE_UV]), material)
    np.testing.assert_allclose(normal, (-0.48, -0.36, 0.8), atol=1e-5)


@pytest.mark.parametrize("scale", [0, 0.5, -2])
def test_normal_scale_multiplies_x_and_y(scale):
    expected = TILTED_NORMAL * (scale, scale, 1)
    normal = render_aov("normal", create_square(), tairt.Material(normal_texture=NORMAL_IMAGE, normal_scale=scale))
    np.testing.assert_allclose(normal, expected / np.linalg.norm(expected), atol=1e-5)


@pytest.mark.parametrize("shape", [tairt.Sphere(), tairt.Plane((0, 0, 0), (0, 0, 1))])
@pytest.mark.parametrize("mirror", [1, -1])
def test_normal_map_follows_the_uvs_of_spheres_and_planes(shape, mirror):
    transform = tairt.rotate(30, (0, 0, 1)) @ tairt.scale((mirror, 1, 1))
    item = (shape, tairt.Material(normal_texture=NORMAL_IMAGE), transform)
    uv = create_renderer(item, camera=create_front_camera(3, 0.1)).render(outputs="uv").uv
    gradients = np.array([uv[1, 2] - uv[1, 0], uv[0, 1] - uv[2, 1]])
    axes = gradients / np.linalg.norm(gradients, axis=0)
    np.testing.assert_allclose(render_aov("normal", *item), (*axes @ TILTED_NORMAL[:2], 0.8), atol=1e-3)


def test_normal_map_is_ignored_without_uvs():
    normal = render_aov("normal", create_square(uv=None), tairt.Material(normal_texture=NORMAL_IMAGE))
    np.testing.assert_allclose(normal, (0, 0, 1), atol=1e-6)


def test_merged_mesh_renders_like_its_parts():
    meshes = [create_square(extra_uvs=[0.7 * SQUARE_UV], tangents=[(0, 1, 0, 1)] * 4), create_square()]
    matrices = [tairt.translate((-1, 0, 0)) @ tairt.scale((-1, 1, 1)), tairt.translate((1, 0, 0))]
    material = tairt.Material(texture=tairt.Texture(UV_IMAGE, uv_set=1), normal_texture=NORMAL_IMAGE)
    parts = [(mesh, material, matrix) for mesh, matrix in zip(meshes, matrices, strict=True)]
    merged = merge_parts([Part(*part) for part in parts])
    expected, actual = (
        create_renderer(*items, camera=create_front_camera(8)).render(outputs=("albedo", "normal"))
        for items in (parts, [(merged, material)])
    )
    np.testing.assert_allclose(actual.albedo, expected.albedo, atol=1e-5)
    np.testing.assert_allclose(actual.normal, expected.normal, atol=1e-5)


def render_unlit(shape, texture, camera, transform=None):
    """Return the red channel (H, W) of one sample through each pixel's center."""
    renderer = create_renderer((shape, tairt.Unlit(texture=texture), transform), camera=camera)
    return renderer.render(integrator="whitted", samples=1).color[..., 0]


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("shape", [create_square(), tairt.Sphere(), tairt.Plane((0, 0, 0), (0, 0, 1))])
def test_minified_texture_shows_its_mean(shape, scale):
    texture = tairt.Texture(np.random.default_rng(0).integers(2, size=(100, 100)).astype(float), scale=150)
    camera = tairt.Camera.look_at(np.array([1, 2, 5]) * scale, (0, 0, 0), fov=10, size=(8, 8))
    color = render_unlit(shape, texture, camera, tairt.scale(scale))
    np.testing.assert_allclose(color, texture.image.mean(), atol=0.01)


@pytest.mark.parametrize(
    ("shape", "length"), [(create_square(), 2), (tairt.Sphere(), np.pi), (tairt.Plane((0, 0, 0), (0, 0, 1)), 1)]
)
def test_footprint_is_one_pixel_wide(shape, length):
    # A step lies a quarter of a pixel from the pixel's center. `length` is that of v from 0 to 1.
    center_v = render_aov("uv", shape)[1]
    transform = [[1, 0, 0], [0, 1, 0.5 + 0.25e-2 / length - center_v]]
    texture = tairt.Texture([[1.0], [0.0]], filter="nearest", transform=transform)
    np.testing.assert_allclose(render_unlit(shape, texture, create_front_camera(1, 1e-2)), 0.75, atol=0.01)


def test_checker_is_gray_at_the_horizon_and_crisp_nearby():
    camera = tairt.Camera.look_at((0, 1, 0), (3, 1, 7), fov=60, size=(128, 128))
    color = render_unlit(tairt.Plane(), tairt.Texture.checker(1, 0, squares=2), camera)
    np.testing.assert_allclose(color[64:66, :64], 0.5, atol=0.03)
    assert (np.abs(color[-8:] - 0.5) > 0.499).mean() > 0.85
