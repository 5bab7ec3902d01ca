"""`convert` preserves materials, vertex attributes and the file's order, or names what it drops."""

import json
import warnings

import attrs
import numpy as np
import pytest

import tairt
from tairt.io.models.export import get_uv_matrix
from tests.support.sample_files import IMAGE, SQUARE, UV, encode_gltf_sample, encode_ply_sample, format_rows
from tests.support.sample_materials import (
    FULL_GLTF_MATERIAL,
    RGBA_IMAGE,
    assert_parameters,
    load_material,
    write_gltf_square,
    write_obj_square,
)
from tests.support.sample_models import write_file

VERTEX_ATTRIBUTES = {
    "NORMAL": [(0, 0, 1)] * 4,
    "TANGENT": [(0, 1, 0, -1)] * 4,
    "COLOR_0": [(1, 0, 0, 0), (0, 1, 0, 0.2), (0, 0, 1, 0.6), (1, 1, 1, 1)],
    "TEXCOORD_1": np.multiply(UV, 0.5),
}


def convert_model(source, suffix, **options):
    """Return the path of the converted model, and the text of all notices."""
    with warnings.catch_warnings(record=True, action="always") as notices:
        target = tairt.convert(source, source.parent / f"result{suffix}", **options)[0]
    return target, "\n".join(str(notice.message) for notice in notices)


@pytest.mark.parametrize("suffix", [".glb", ".gltf"])
def test_gltf_keeps_every_material_parameter_and_vertex_attribute(tmp_path, suffix):
    material = FULL_GLTF_MATERIAL | {"normalTexture": {"index": 0, "texCoord": 1, "scale": 0.25}}
    source = write_gltf_square(tmp_path, material, RGBA_IMAGE, attributes=VERTEX_ATTRIBUTES)
    target, notices = convert_model(source, suffix)
    assert notices == ""
    assert target.read_bytes().count(b"image/png") == 1
    expected, actual = (tairt.load_model(path).parts[0] for path in (source, target))
    for name, value in attrs.asdict(expected.material, recurse=False).items():
        if isinstance(value, tairt.Texture):
            texture = getattr(actual.material, name)
            assert np.array_equal(texture.image, value.image), name
            assert texture.uv_set == value.uv_set, name
            np.testing.assert_allclose(get_uv_matrix(texture), get_uv_matrix(value), atol=1e-12, err_msg=name)
        else:
            assert_parameters(actual.material, {name: value})
    for name in ("vertices", "faces", "normals", "tangents", "colors", "opacity", "uv", "extra_uvs"):
        np.testing.assert_allclose(getattr(actual.shape, name), getattr(expected.shape, name), err_msg=name)


def test_obj_keeps_the_parameters_that_mtl_has_and_names_the_others(tmp_path):
    source = write_gltf_square(tmp_path, FULL_GLTF_MATERIAL, RGBA_IMAGE, attributes=VERTEX_ATTRIBUTES)
    target, notices = convert_model(source, ".obj")
    expected = load_material(source)
    actual = load_material(target)
    names = "color opacity metallic roughness emission ior transmission thin normal_scale sheen_color clearcoat"
    names += " clearcoat_roughness anisotropy anisotropy_rotation"
    assert_parameters(actual, {name: getattr(expected, name) for name in names.split()})
    assert np.array_equal(actual.opacity_texture.image[..., 0], RGBA_IMAGE[..., 3])
    assert np.array_equal(actual.metallic_roughness_texture.image[..., 1:], IMAGE[..., 1:])
    assert np.array_equal(actual.normal_texture.image, RGBA_IMAGE)
    np.testing.assert_allclose(actual.emission_texture.transform, expected.emission_texture.transform)
    for feature in ("absorption", "transmission texture", "anisotropy texture", "tangents", "UV sets", "opacity"):
        assert feature in notices


def test_ply_names_every_lobe_that_it_drops(tmp_path):
    _, notices = convert_model(write_gltf_square(tmp_path, FULL_GLTF_MATERIAL, RGBA_IMAGE), ".ply")
    for feature in ("opacity", "sheen color", "clearcoat", "anisotropy", "specular color", "normal texture"):
        assert f"the materials' {feature}" in notices


@pytest.mark.parametrize("suffix", [".obj", ".ply"])
def test_format_with_one_uv_set_gets_the_coordinates_of_the_color_texture(tmp_path, suffix):
    transform = {"KHR_texture_transform": {"rotation": np.pi / 2, "offset": [0, 1]}}
    material = {
        "pbrMetallicRoughness": {"baseColorTexture": {"index": 0, "texCoord": 1, "extensions": transform}},
        "emissiveFactor": [1, 1, 1],
        "emissiveTexture": {"index": 0},
    }
    target, notices = convert_model(write_gltf_square(tmp_path, material, attributes={"TEXCOORD_1": UV}), suffix)
    np.testing.assert_allclose(tairt.load_mesh(target).uv, np.fliplr(UV), atol=1e-6)
    assert {".obj": "a map_Ke with its own UV set", ".ply": "emission texture"}[suffix] in notices


def test_mtl_maps_become_gltf_textures(tmp_path):
    statements = "map_Kd a.png; map_d b.png; map_Ke -s 2 2 1 a.png; norm a.png; map_Pr b.png; map_Pm b.png"
    target, notices = convert_model(write_obj_square(tmp_path, statements, a=IMAGE, b=[[10, 20]]), ".glb")
    material = load_material(target)
    assert notices == ""
    assert np.array_equal(material.opacity_texture.image, np.dstack([IMAGE, [[10, 20]] * 2]))
    assert (material.texture.scale, material.emission_texture.scale) == (1, 2)
    assert np.array_equal(material.normal_texture.image, IMAGE)
    assert material.metallic_roughness_texture.image[0, :, 1:].tolist() == [[10, 10], [20, 20]]


def test_dissolve_does_not_enable_the_alpha_of_the_color_texture(tmp_path):
    target, _ = convert_model(write_obj_square(tmp_path, "d 0.5; map_Kd a.png", a=RGBA_IMAGE), ".glb")
    assert (load_material(target).opacity, load_material(target).opacity_texture) == (0.5, None)


def test_unit_scale_keeps_the_optical_depth(tmp_path):
    source = write_gltf_square(tmp_path, FULL_GLTF_MATERIAL, RGBA_IMAGE)
    target, _ = convert_model(source, ".glb", unit=True)
    assert load_material(target).absorption == pytest.approx(2 * load_material(source).absorption)


@pytest.mark.parametrize("parent_scale", [[3, 1, 1], [-3, 1, 2], [-2, 2, 2]])
def test_sheared_or_mirrored_instance_becomes_nodes_with_translation_rotation_and_scale(tmp_path, parent_scale):
    child = {"mesh": 0, "rotation": [0, 0, np.sin(np.pi / 8), np.cos(np.pi / 8)], "translation": [1, 2, 3]}
    nodes = [{"children": [1], "scale": parent_scale}, child]
    source = write_file(tmp_path / "a.gltf", encode_gltf_sample(nodes=nodes))
    target, _ = convert_model(source, ".gltf")
    assert not any("matrix" in node for node in json.loads(target.read_bytes())["nodes"])
    np.testing.assert_allclose(tairt.load_mesh(target).vertices, tairt.load_mesh(source).vertices, atol=1e-12)


def test_gltf_gets_unit_normals_and_the_uv_sets_that_its_material_reads(tmp_path):
    write_obj_square(tmp_path, "map_Kd a.png", a=IMAGE)
    faces = "vn 0 0 0\nvn 0 0 5\nusemtl surface\nf 1//1 2//2 3//2\n"
    target, _ = convert_model(
        write_file(tmp_path / "a.obj", f"mtllib square.mtl\n{format_rows('v', SQUARE)}{faces}"), ".glb"
    )
    mesh = tairt.load_mesh(target)
    assert mesh.normals.tolist() == [[0, 0, 1]] * len(mesh.vertices)
    assert mesh.uv is not None


@pytest.mark.parametrize("options", [{}, {"normals": True}])
@pytest.mark.parametrize("suffix", [".obj", ".ply", ".glb"])
def test_copies_of_a_vertex_follow_the_vertices_of_the_file(tmp_path, suffix, options):
    vertices = [(9, 9, 9), *SQUARE[:3], (-1, 1, 5)]
    faces = [(4, 1, 3), (3, 1, 2)]  # They differ in color, and meet at a crease.
    target, _ = convert_model(write_file(tmp_path / "a.ply", encode_ply_sample(vertices, faces)), suffix, **options)
    mesh = tairt.load_mesh(target)
    assert np.array_equal(mesh.vertices[: len(vertices)], vertices)
    assert np.array_equal(mesh.vertices[mesh.faces], np.take(vertices, faces, axis=0))


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".glb"])
def test_interleaved_materials_keep_the_order_of_the_file_or_give_a_notice(tmp_path, suffix):
    vertices = np.random.default_rng(0).integers(-99, 99, (7, 3))
    faces = np.array([(5, 4, 3), (0, 2, 3), (3, 2, 5)])  # The vertices 1 and 6 are unreferenced.
    write_file(tmp_path / "a.mtl", "newmtl 0\nKd 1 0 0\nnewmtl 1\nKd 0 0 1\n")
    face_lines = [f"usemtl {index % 2}\n{format_rows('f', [face + 1])}" for index, face in enumerate(faces)]
    source = write_file(tmp_path / "a.obj", f"mtllib a.mtl\n{format_rows('v', vertices)}{''.join(face_lines)}")
    target, notices = convert_model(source, suffix)
    assert ("the order of faces and vertices" in notices) == (suffix == ".glb")
    if suffix != ".glb":
        mesh = tairt.load_mesh(target)
        assert np.array_equal(mesh.vertices, vertices)
        assert np.array_equal(mesh.faces, faces)
