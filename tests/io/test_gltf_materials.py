import math

import imageio.v3 as iio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tairt
from tairt.io.gltf import textures
from tairt.io.gltf.material_schema import TEXTURE_PROPERTIES
from tests.support.sample_files import IMAGE
from tests.support.sample_materials import (
    FULL_GLTF_MATERIAL,
    RGBA_IMAGE,
    assert_parameters,
    load_material,
    write_gltf_square,
)

pytestmark = pytest.mark.filterwarnings("error::tairt.Notice")


def extend_material(**extensions):
    return {"extensions": {f"KHR_materials_{name}": properties for name, properties in extensions.items()}}


def create_alpha_material(alpha_mode, alpha, **properties):
    return {"alphaMode": alpha_mode, "pbrMetallicRoughness": {"baseColorFactor": [0, 0, 0, alpha]}, **properties}


GLASS = {"transmissionFactor": 1}
ATTENUATION = {"attenuationDistance": 2, "attenuationColor": [1, 1 / math.e, 1]}
PARAMETER_CASES = {
    "opaque": (create_alpha_material("OPAQUE", 0.3), {"opacity": 1}),
    "blend": (create_alpha_material("BLEND", 0.3), {"opacity": 0.3, "alpha_cutoff": 0, "transmission": 0}),
    "unlit blend": (create_alpha_material("BLEND", 0.1, **extend_material(unlit={})), {"opacity": 0.1}),
    "mask": (create_alpha_material("MASK", 0.2), {"opacity": 0.2, "alpha_cutoff": 0.5}),
    "cutoff 0": (create_alpha_material("MASK", 0, alphaCutoff=0), {"opacity": 1}),
    "cutoff above 1": (create_alpha_material("MASK", 1, alphaCutoff=1.1), {"opacity": 0}),
    "pane": (extend_material(transmission=GLASS), {"transmission": 1, "thin": True}),
    "no thickness": (extend_material(transmission=GLASS, volume=ATTENUATION), {"thin": True, "absorption": 0}),
    "solid": (
        extend_material(transmission=GLASS, volume=ATTENUATION | {"thicknessFactor": 1}),
        {"thin": False, "absorption": [0, 0.5, 0]},
    ),
    "glossiness": (
        extend_material(pbrSpecularGlossiness={"specularFactor": [1, 0.8, 0.4], "glossinessFactor": 0.9}),
        {"metallic": 0, "roughness": 0.1, "specular_color": [25, 20, 10]},
    ),
    "extensions": (
        FULL_GLTF_MATERIAL,
        {
            "emission": [4, 2, 0],
            "ior": 1.25,
            "normal_scale": 0.25,
            "specular": 0.5,
            "specular_color": [2, 1, 0.5],
            "sheen_color": [0, 0, 1],
            "sheen_roughness": 0.5,
            "clearcoat": 0.75,
            "clearcoat_roughness": 0.125,
            "clearcoat_normal_scale": 2,
            "anisotropy": 0.5,
            "anisotropy_rotation": 90,
        },
    ),
}


@pytest.mark.parametrize("name", PARAMETER_CASES)
def test_properties_set_the_parameters(tmp_path, name):
    material, expected_parameters = PARAMETER_CASES[name]
    assert_parameters(load_material(write_gltf_square(tmp_path, material, RGBA_IMAGE)), expected_parameters)


@pytest.mark.parametrize(("ior", "expected_reflectance"), [(0, 1), (19, 0.81), (3, 0.25)])
def test_any_ior_keeps_its_normal_reflectance(tmp_path, ior, expected_reflectance):
    material = load_material(write_gltf_square(tmp_path, extend_material(ior={"ior": ior})))
    reflectance = ((material.ior - 1) / (material.ior + 1)) ** 2 * material.specular_color
    assert reflectance == pytest.approx([expected_reflectance] * 3)


def test_every_texture_is_read_and_their_image_is_decoded_once(tmp_path, monkeypatch):
    contents = []
    decode_image = textures.decode_image
    monkeypatch.setattr(textures, "decode_image", lambda content: contents.append(content) or decode_image(content))
    material = load_material(write_gltf_square(tmp_path, FULL_GLTF_MATERIAL, RGBA_IMAGE))
    for entry in TEXTURE_PROPERTIES:
        assert np.array_equal(getattr(material, entry.field).image, RGBA_IMAGE), entry.field
    assert len(contents) == 1


@pytest.mark.parametrize(("image", "has_opacity_texture"), [(IMAGE, False), (RGBA_IMAGE, True)])
def test_blend_reads_only_the_alpha_of_the_color_texture(tmp_path, image, has_opacity_texture):
    source = {"alphaMode": "BLEND", "pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}
    material = load_material(write_gltf_square(tmp_path, source, image))
    assert material.opacity_texture is (material.texture if has_opacity_texture else None)


def test_uniform_scalar_texture_becomes_a_factor(tmp_path):
    source = extend_material(transmission=GLASS | {"transmissionTexture": {"index": 0}})
    material = load_material(write_gltf_square(tmp_path, source, [[(0, 255, 9), (0, 9, 255)]]))
    assert (material.transmission, material.transmission_texture) == (0, None)


def test_glossiness_texture_becomes_a_roughness_texture(tmp_path):
    source = extend_material(pbrSpecularGlossiness={"glossinessFactor": 0.8, "specularGlossinessTexture": {"index": 0}})
    material = load_material(write_gltf_square(tmp_path, source, RGBA_IMAGE))
    roughness = material.roughness * material.metallic_roughness_texture.image[..., 1] / 255
    np.testing.assert_allclose(roughness, 1 - 0.8 * RGBA_IMAGE[..., 3] / 255, atol=0.003)


def test_webp_image_takes_precedence_and_keeps_its_sampler(tmp_path):
    webp = iio.imwrite("<bytes>", IMAGE, extension=".webp", lossless=True)
    path = write_gltf_square(
        tmp_path,
        {"emissiveTexture": {"index": 0}},
        b"unread",
        webp,
        textures=[{"source": 0, "sampler": 0, "extensions": {"EXT_texture_webp": {"source": 1}}}],
        samplers=[{"wrapS": 33071, "wrapT": 33648, "magFilter": 9728}],
    )
    texture = load_material(path).emission_texture
    assert np.array_equal(texture.image, IMAGE)
    assert (texture.wrap, texture.filter) == (("clamp", "mirror"), "nearest")


def test_undecodable_image_gives_a_notice(tmp_path):
    with pytest.warns(tairt.Notice, match="image 0 cannot be decoded"):
        assert load_material(write_gltf_square(tmp_path, {"normalTexture": {"index": 0}}, b"x")).normal_texture is None


NUMBERS = st.integers(-40, 40).map(lambda value: value / 10)
PAIRS = st.tuples(NUMBERS, NUMBERS)


@settings(max_examples=30)
@given(offset=PAIRS, rotation=NUMBERS, scale=PAIRS, point=PAIRS)
def test_texture_transform_follows_the_specification_and_round_trips(tmp_path_factory, offset, rotation, scale, point):
    transform = {"offset": offset, "rotation": rotation, "scale": scale}
    source = {"emissiveTexture": {"index": 0, "extensions": {"KHR_texture_transform": transform}}}
    path = write_gltf_square(tmp_path_factory.mktemp("transform"), source, IMAGE)
    # As a complex number with v pointing down, a counterclockwise rotation has a negative argument.
    expected = complex(*np.multiply(point, scale)) * np.exp(-1j * rotation) + complex(*offset)
    for model_path in (path, *tairt.convert(path, path.with_suffix(".glb"))):
        texture = load_material(model_path).emission_texture
        matrix = texture.scale * (np.eye(2, 3) if texture.transform is None else texture.transform)
        assert matrix @ (point[0], 1 - point[1], 1) == pytest.approx((expected.real, 1 - expected.imag), abs=1e-9)


def test_single_sided_card_gives_a_notice_only_beside_a_double_sided_material(tmp_path):
    tairt.load_model(write_gltf_square(tmp_path, {"doubleSided": False}))
    materials = [{}, {"doubleSided": True}]
    with pytest.warns(tairt.Notice, match="back faces are not culled: 1 flat"):
        tairt.load_model(write_gltf_square(tmp_path, {"doubleSided": False}, materials=materials))
