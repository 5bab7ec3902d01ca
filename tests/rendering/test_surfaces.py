"""Colors, textures and the geometric AOVs."""

import numpy as np
import pytest
import trimesh
from PIL import Image

import tairt
from tests.support.helpers import ASSETS, create_front_camera, create_icosphere, create_renderer, create_square

pytestmark = pytest.mark.usefixtures("any_material")
PIXELS = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)


def render_unlit(shape, size=16, **options):
    return (
        create_renderer((shape, tairt.Unlit(**options)), camera=create_front_camera(size)).render().image().astype(int)
    )


def test_unlit_texture_is_reproduced_exactly_and_upright():
    np.testing.assert_array_equal(render_unlit(create_square(), texture=PIXELS), PIXELS)


def test_vertex_face_and_point_colors_are_reproduced_exactly():
    assert (render_unlit(create_square(colors=[(10, 128, 250)] * 4)) == (10, 128, 250)).all()
    faces = render_unlit(create_square(colors=[(200, 3, 0), (0, 7, 90)]))
    assert (faces[-1, -2].tolist(), faces[0, 1].tolist()) == ([200, 3, 0], [0, 7, 90])
    assert render_unlit(tairt.Points([(0, 0, 0), (9, 0, 0)], [1, 2], [(1, 2, 77), (0, 0, 0)]))[8, 8].tolist() == [
        1,
        2,
        77,
    ]


@pytest.mark.parametrize(("wrap", "row"), [("repeat", [0, 1, 0, 1]), ("clamp", [0, 1, 1, 1]), ("mirror", [0, 1, 1, 0])])
def test_wrap_mode_gives_the_expected_texels(wrap, row):
    assert (
        render_unlit(create_square(), 4, texture=tairt.Texture([[0.0, 1.0]], wrap, scale=2))[0, :, 0] / 255
    ).tolist() == row


def test_texels_are_interpolated_in_linear_light():
    texture = tairt.Texture(np.array([[0, 255]], np.uint8), "clamp")
    color = (
        create_renderer((create_square(), tairt.Unlit(texture=texture)), camera=create_front_camera(4)).render().color
    )
    np.testing.assert_allclose(color[0, :, 0], (0, 0.25, 0.75, 1), atol=1e-5)


def test_rays_pass_where_the_alpha_test_fails():
    material = tairt.Material(
        texture=tairt.Texture([[(1, 1, 1, 0.0), (1, 1, 1, 1.0)]], filter="nearest"), alpha_cutoff=0.5
    )
    renderer = create_renderer((create_square(), material))
    assert renderer.occluded([(-0.5, 0, 1), (0.5, 0, 1)], (0, 0, -1)).tolist() == [False, True]
    assert renderer.render(outputs="instance").instance[0].tolist() == [-1] * 8 + [0] * 8


def test_normal_emission_and_metallic_roughness_maps_are_applied():
    tilted = tairt.Material(normal_texture=[[(0.8, 0.5, 0.9)]])
    np.testing.assert_allclose(
        create_renderer((create_square(), tilted)).render(outputs="normal").normal[3, 3], (0.6, 0, 0.8), atol=1e-5
    )
    emissive = tairt.Material(emission=(2, 2, 0), emission_texture=[[(0.5, 0.1, 1.0)]])
    np.testing.assert_allclose(
        create_renderer((create_square(), emissive)).render().color[3, 3], (1, 0.2, 0), atol=1e-6
    )
    mapped = tairt.Material(metallic=1, roughness=1, metallic_roughness_texture=[[(0, 0.6, 0.25)]])
    light = tairt.PointLight((0.5, 0, 2), 4)
    plain = tairt.Material(metallic=0.25, roughness=0.6)
    np.testing.assert_allclose(
        *(create_renderer((create_square(), m), light).render().color for m in (mapped, plain)), rtol=1e-4
    )


def test_a_wireframe_follows_the_edges():
    lines = render_unlit(create_square(), 32, wireframe=2, wire_color=0)[..., 0]
    assert np.fliplr(lines).diagonal().max() == 0 and lines[8, 8] == 255


def test_depth_unprojected_with_opencv_intrinsics_lies_on_the_reported_face():
    mesh = tairt.load_mesh(ASSETS / "bunny.ply")
    rotation = tairt.rotate(150, (1, 0.3, 0.1))[:3, :3]
    intrinsics = np.array([[120.0, 0, 37.3], [0, 150, 61.9], [0, 0, 1]])
    translation = np.array([0.1, -0.2, 4])
    camera = tairt.Camera.from_opencv(intrinsics, rotation, translation, (90, 110))
    frame = create_renderer(mesh).render(camera, outputs=("depth", "primitive", "position", "distance"))
    v, u = np.nonzero(frame.primitive >= 0)
    points = (
        (np.column_stack([u, v, np.ones(len(u))]) @ np.linalg.inv(intrinsics).T) * frame.depth[v, u, None] - translation
    ) @ rotation
    a, b, c = mesh.vertices[mesh.faces[frame.primitive[v, u]]].transpose(1, 0, 2)
    normals = np.cross(b - a, c - a) / np.linalg.norm(np.cross(b - a, c - a), axis=1, keepdims=True)
    assert len(u) > 1500 and np.abs(((points - a) * normals).sum(axis=1)).max() < 3e-6
    for start, end in ((a, b), (b, c), (c, a)):
        inward = (np.cross(end - start, points - start) * normals).sum(axis=1) / np.linalg.norm(end - start, axis=1)
        assert inward.min() > -1e-4
    np.testing.assert_allclose(frame.position[v, u], points, atol=3e-6)
    np.testing.assert_allclose(frame.distance[v, u], np.linalg.norm(points - camera.eye, axis=1), rtol=1e-6)


def test_id_albedo_uv_and_cost_aovs_have_the_expected_values():
    renderer = create_renderer(
        (create_icosphere(3), None, tairt.translate((9, 0, 0))),
        (create_square(), tairt.Material(color=0.3), None, 7),
        camera=create_front_camera(4, 4),
    )
    frame = renderer.render(outputs="instance,label,albedo,uv,depth,cost", samples=8)
    assert (frame.instance[1].tolist(), frame.label[1].tolist()) == ([-1, 1, 1, -1], [-1, 7, 7, -1])
    assert frame.depth[1].tolist() == [np.inf, 5, 5, np.inf]
    np.testing.assert_allclose([*frame.albedo[1, 1], *frame.uv[1, 1]], (0.3, 0.3, 0.3, 0.25, 0.75), atol=1e-6)
    assert frame.cost[1, 1] > frame.cost[0, 0]
    with pytest.raises(tairt.Error, match="no color"):
        frame.image("color")


def test_integer_colors_are_linear_or_rejected():
    assert create_square(colors=[(1, 0, 0)] * 4).colors.tolist() == [[1, 0, 0]] * 4
    with pytest.raises(tairt.Error, match="from 0 to 1"):
        tairt.Material(color=(216, 69, 59))


def test_a_trimesh_keeps_its_texture(any_material):
    mesh = create_square()
    image = np.full((2, 2, 3), (255, 0, 0), np.uint8)
    visual = trimesh.visual.TextureVisuals(mesh.uv, image=Image.fromarray(image))
    albedo = create_renderer(trimesh.Trimesh(mesh.vertices, mesh.faces, visual=visual)).render(outputs="albedo").albedo
    np.testing.assert_allclose(albedo[8, 8], (1, 0, 0), atol=1e-6)


@pytest.mark.parametrize("integrator", ["whitted", "path"])
def test_one_bounce_shows_the_environment_in_a_mirror(any_material, integrator):
    renderer = create_renderer((create_square(), tairt.Phong(diffuse=0, mirror=0.5)), environment=1)
    np.testing.assert_allclose(renderer.render(integrator=integrator, max_bounces=1).color[8, 8], 0.5, atol=1e-4)
