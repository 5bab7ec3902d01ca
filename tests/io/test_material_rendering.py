"""The materials of model files render as their specifications define."""

import numpy as np
import pytest

import tairt
from tests.support.helpers import create_front_camera, create_renderer, create_square
from tests.support.sample_files import UV
from tests.support.sample_materials import write_gltf_square, write_obj_square

pytestmark = pytest.mark.usefixtures("any_material")

QUADRANTS = np.repeat(np.repeat([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 255)]], 4, axis=0), 4, axis=1)
QUADRANT_COLORS = QUADRANTS[::4, ::4] / 255
NO_COAT = {"KHR_materials_specular": {"specularFactor": 0}}
TEXTURE = {"index": 0}
DIM_RADIANCE = 1e-6
PANE_TRANSFORM = tairt.translate((100, 0, 0))
TILTED_NORMAL_MAP = [[(218, 128, 218)]]


def create_material(color=(0, 0, 0, 1), texture=None, extensions=NO_COAT, **properties):
    pbr = {"baseColorFactor": color, "metallicFactor": 0, "roughnessFactor": 0}
    pbr |= {"baseColorTexture": texture} if texture else {}
    return {"pbrMetallicRoughness": pbr, "extensions": extensions, **properties}


def render_model(path, *items, environment=1, outputs=("color",)):
    """Render x and y in [-1, 1] at 2 x 2 pixels."""
    # A distant pane with every feature that selects a kernel variant lets all tests share one.
    pane_material = tairt.Material(transmission=1, roughness=0, thin=True, opacity=0.5, emission=DIM_RADIANCE)
    pane = (create_square(), pane_material, PANE_TRANSFORM)
    renderer = create_renderer(
        tairt.load_model(path), pane, *items, camera=create_front_camera(2), environment=environment
    )
    return renderer.render(integrator="path", samples=256, outputs=outputs, pixel_filter="box", denoise=False)


GOLD = {"diffuseFactor": [0, 0, 0, 1], "specularFactor": [1, 0.77, 0.34]}
GLTF_CASES = {  # The arguments of write_gltf_square, and the color in a white environment.
    "black with alpha 0": ([create_material((0, 0, 0, 0), alphaMode="BLEND")], 1),
    "dark with alpha 0.3": ([create_material((0.1, 0.1, 0.1, 0.3), alphaMode="BLEND")], 0.73),
    "red with alpha 0.1": ([create_material((1, 0, 0, 0.1), alphaMode="BLEND")], (1, 0.9, 0.9)),
    "unlit": ([create_material((0, 0, 0, 0.1), extensions={"KHR_materials_unlit": {}}, alphaMode="BLEND")], 0.9),
    "texture alpha": ([create_material([1] * 4, TEXTURE, alphaMode="BLEND"), [[(255, 0, 0, 102)]]], (1, 0.6, 0.6)),
    "masked factor": ([create_material((0, 0, 0, 0.2), alphaMode="MASK")], 1),
    "masked factor and texture": ([create_material((0, 0, 0, 0.2), TEXTURE, alphaMode="MASK"), QUADRANTS], 1),
    "glossiness": ([{"extensions": {"KHR_materials_pbrSpecularGlossiness": GOLD}}], GOLD["specularFactor"]),
    "ior 0": ([create_material(extensions={"KHR_materials_ior": {"ior": 0}})], 1),
}


@pytest.mark.parametrize("name", GLTF_CASES)
def test_gltf_material_has_the_expected_color(tmp_path, name):
    arguments, expected_color = GLTF_CASES[name]
    color = render_model(write_gltf_square(tmp_path, *arguments)).color.mean(axis=(0, 1))
    np.testing.assert_allclose(color, expected_color, atol=0.04)


@pytest.mark.parametrize(
    ("statements", "expected_color"),
    [
        ("Kd 0; d 0", 1),
        ("Kd 0; d 0.1", 0.9),
        ("Kd 0; map_d a.png", 0.6),
        ("Kd 0; Ks .95; Ns 1000; illum 5", 0.95),
    ],
)
def test_mtl_material_has_the_expected_color(tmp_path, statements, expected_color):
    color = render_model(write_obj_square(tmp_path, statements, a=[[102]])).color.mean(axis=(0, 1))
    np.testing.assert_allclose(color, expected_color, atol=0.04)


@pytest.mark.parametrize(("alpha_mode", "expected_color"), [("MASK", 1), ("BLEND", 0.8), ("OPAQUE", 0)])
def test_vertex_alpha_follows_the_alpha_mode(tmp_path, alpha_mode, expected_color):
    attributes = {"COLOR_0": [(1, 1, 1, 0.2)] * 4}
    path = write_gltf_square(tmp_path, create_material(alphaMode=alpha_mode), attributes=attributes)
    assert render_model(path).color.mean() == pytest.approx(expected_color, abs=0.04)


def test_sheen_tints_a_black_material(tmp_path):
    sheen = {"KHR_materials_sheen": {"sheenColorFactor": [0, 0, 1], "sheenRoughnessFactor": 1}}
    red, _, blue = render_model(write_gltf_square(tmp_path, create_material(extensions=sheen))).color.mean(axis=(0, 1))
    assert blue > red + 0.1


def test_transmission_without_a_volume_does_not_refract(tmp_path):
    material = create_material([1] * 4, extensions={"KHR_materials_transmission": {"transmissionFactor": 1}})
    nodes = [{"mesh": 0, "rotation": [0, np.sin(np.pi / 8), 0, np.cos(np.pi / 8)], "scale": [2, 2, 2]}]
    backdrop = (create_square(), tairt.Unlit((0, 1, 0)), tairt.translate((0, 0, -20)))
    color = render_model(write_gltf_square(tmp_path, material, nodes=nodes), backdrop, environment=DIM_RADIANCE).color
    np.testing.assert_allclose(color.mean(axis=(0, 1)), (0, 0.92, 0), atol=0.06)


@pytest.mark.parametrize(
    ("emissive_texture", "expected_colors"),
    [(TEXTURE, QUADRANT_COLORS), (TEXTURE | {"texCoord": 1}, QUADRANT_COLORS[::-1])],
)
def test_each_texture_has_its_own_uv_set_and_transform(tmp_path, emissive_texture, expected_colors):
    base_texture = TEXTURE | {"extensions": {"KHR_texture_transform": {"offset": [0.5, 0]}}}
    material = create_material(texture=base_texture, emissiveFactor=[1, 1, 1], emissiveTexture=emissive_texture)
    properties = {"textures": [{"source": 0, "sampler": 0}], "samplers": [{"magFilter": 9728}]}
    path = write_gltf_square(tmp_path, material, QUADRANTS, attributes={"TEXCOORD_1": UV}, **properties)
    np.testing.assert_allclose(render_model(path, environment=DIM_RADIANCE).color, expected_colors, atol=0.1)


@pytest.mark.parametrize(
    ("scale", "attributes", "expected_normal"),
    [
        (0, {}, (0, 0, 1)),
        (0.25, {}, (0.243, 0, 0.970)),
        (1, {"NORMAL": [(0, 0, 1)] * 4, "TANGENT": [(0, -1, 0, 1)] * 4}, (0, -0.707, 0.707)),
    ],
)
def test_normal_map_uses_its_scale_and_the_tangents(tmp_path, scale, attributes, expected_normal):
    material = create_material(normalTexture=TEXTURE | {"scale": scale})
    path = write_gltf_square(tmp_path, material, TILTED_NORMAL_MAP, attributes=attributes)
    np.testing.assert_allclose(render_model(path, outputs=("normal",)).normal[0, 0], expected_normal, atol=0.01)
