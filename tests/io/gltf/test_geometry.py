"""The default pose of glTF files: accessors, nodes, skins, morph targets and geometry extensions."""

import re
from pathlib import Path

import DracoPy
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tairt
from tairt.scene.instance import merge_parts
from tests.support.gltf_builder import (
    SQUARE_INDICES,
    SQUARE_VERTICES,
    GltfBuilder,
    create_skinned_square,
    get_vertices,
    make_z_rotation,
)

pytestmark = pytest.mark.filterwarnings("error::tairt.Notice")

CASES = Path(__file__).parent / "cases"
HIDDEN = {"KHR_node_visibility": {"visible": False}}


def load_built_model(builder, directory, **options):
    return tairt.load_model(builder.write_file(directory), **options)


@pytest.mark.parametrize(
    ("name", "triangle_count", "expected_bounds"),
    [
        ("skin_armature_scale", 2, [[-1, -1, 0], [1, 1, 0]]),
        ("skin_scaled_armature", 2, [[-1, -1, 0], [1, 1, 0]]),
        ("skin_joint_transform", 2, [[-1, 4, 0], [1, 6, 0]]),
        ("skin_translated_joint", 2, [[-1, 2, 0], [1, 4, 0]]),
        ("morph_mesh_weights", 2, [[-1, -1, 0], [1, 4, 0]]),
        ("morph_node_weights", 2, [[-1, -1, 0], [1, 4, 0]]),
        ("morph_default_weight", 2, [[-1, -1, 0], [1, 2, 0]]),
        ("gpu_instancing", 6, [[-1, -1, 0], [7, 1, 0]]),
        ("gpu_instancing_required", 6, [[9, -1, 0], [31, 1, 0]]),
        ("flattened_second_node", 4, [[-3, -3, 0], [3, 3, 0]]),
    ],
)
def test_case_has_the_triangles_and_the_bounds_of_the_specification(name, triangle_count, expected_bounds):
    statistics = tairt.info(CASES / f"{name}.gltf")
    assert statistics["triangles"] == triangle_count
    assert_allclose(statistics["bounds"], expected_bounds, atol=1e-6)


def test_indices_select_the_points_of_a_point_cloud():
    assert tairt.info(CASES / "indexed_points.gltf")["points"] == 2


@pytest.mark.parametrize("name", ["primitive_without_position", "second_primitive_without_position"])
def test_primitive_without_position_is_skipped_with_a_notice(name):
    with pytest.warns(tairt.Notice, match="without POSITION"):
        assert len(tairt.load_mesh(CASES / f"{name}.gltf").faces) == 2


@pytest.mark.parametrize("name", ["required_cesium_rtc", "unknown_required_extension"])
def test_unsupported_required_extension_is_an_error_that_names_it(name):
    extension = re.search(r"extensionsRequired\W+(\w+)", (CASES / f"{name}.gltf").read_text())[1]
    with pytest.raises(tairt.Error, match=f"{name}.gltf.*{extension} is not supported"):
        tairt.load_model(CASES / f"{name}.gltf")


def test_unsupported_optional_extension_is_a_notice_that_names_it(tmp_path):
    builder = GltfBuilder(extensionsUsed=["KHR_mesh_quantization", "ACME_fur"])
    builder.add_square()
    with pytest.warns(tairt.Notice, match="extensionsUsed: ACME_fur is not supported"):
        assert len(load_built_model(builder, tmp_path).parts) == 1


def test_quantized_and_interleaved_attributes_are_decoded(tmp_path):
    builder = GltfBuilder(extensionsRequired=["KHR_mesh_quantization"])
    records = np.zeros(4, [("position", "<i2", 4), ("normal", "i1", 4), ("uv", "<u2", 2)])
    records["position"][:, :3] = SQUARE_VERTICES * 1000
    records["normal"][:, 2] = -128
    records["uv"] = (65535, 0)
    layout = {"bufferView": builder.add_buffer_view(records.tobytes(), byteStride=16), "count": 4}
    normalized = layout | {"normalized": True}
    attributes = {
        "POSITION": builder.add_entry("accessors", componentType=5122, type="VEC3", **layout),
        "NORMAL": builder.add_entry("accessors", componentType=5120, type="VEC3", byteOffset=8, **normalized),
        "TEXCOORD_0": builder.add_entry("accessors", componentType=5123, type="VEC2", byteOffset=12, **normalized),
    }
    builder.add_node(mesh=builder.add_square(attributes), scale=[0.001] * 3)
    model = load_built_model(builder, tmp_path)
    assert_allclose(get_vertices(model), SQUARE_VERTICES)
    assert model.parts[0].shape.normals.tolist() == [[0, 0, -1]] * 4
    assert model.parts[0].shape.uv.tolist() == [[1, 1]] * 4


def test_draco_primitive_has_its_faces_and_its_skin(tmp_path):
    builder = create_skinned_square()
    builder.document["nodes"][1]["translation"] = [0, 3, 0]
    (primitive,) = builder.document["meshes"][0]["primitives"]
    joints = np.array([[0, 1, 0, 0]] * 4, np.uint8)
    weights = np.eye(4, dtype=np.float32)[[0, 0, 1, 1]]
    content = DracoPy.encode(
        SQUARE_VERTICES, np.reshape(SQUARE_INDICES, (2, 3)), generic_attributes={7: joints, 8: weights}
    )
    identifiers = {
        "POSITION": DracoPy.decode(content).get_attribute_by_type(0)["unique_id"],
        "JOINTS_0": 7,
        "WEIGHTS_0": 8,
    }
    primitive["attributes"] = {name: primitive["attributes"][name] for name in identifiers}
    for index in (*primitive["attributes"].values(), primitive["indices"]):
        del builder.document["accessors"][index]["bufferView"]
    extension = {"bufferView": builder.add_buffer_view(content), "attributes": identifiers}
    primitive["extensions"] = {"KHR_draco_mesh_compression": extension}
    statistics = tairt.info(builder.write_file(tmp_path))
    assert_allclose(statistics["bounds"], [[-1, -1, 0], [1, 3, 0]], atol=1e-3)
    assert statistics["area"] == pytest.approx(8, abs=1e-2)


def test_all_joint_sets_are_blended_with_normalized_weights(tmp_path):
    builder = create_skinned_square()
    builder.document["nodes"][1]["translation"] = [0, 1, 4]
    builder.document["meshes"][0]["primitives"][0]["attributes"] |= {
        "JOINTS_1": builder.add_accessor([[0, 1, 9, 9]] * 4, "uint16"),  # A joint without weight may be any number.
        "WEIGHTS_1": builder.add_accessor([[0, 255, 0, 0]] * 4, "uint8", normalized=True),
    }
    assert_allclose(get_vertices(load_built_model(builder, tmp_path))[:, 2], [2, 2, 4, 4], atol=1e-6)


def test_skinned_normals_and_tangents_follow_a_non_uniform_scale(tmp_path):
    builder = create_skinned_square(scale=[2, 1, 1], rotation=make_z_rotation(90))
    builder.document["meshes"][0]["primitives"][0]["attributes"] |= {
        "NORMAL": builder.add_accessor([[0.6, 0, 0.8]] * 4),
        "TANGENT": builder.add_accessor([[0.8, 0, -0.6, -1]] * 4),
    }
    mesh = tairt.load_mesh(builder.write_file(tmp_path))
    assert_allclose(mesh.normals[0], np.array([0, 0.3, 0.8]) / np.hypot(0.3, 0.8), atol=1e-6)
    assert_allclose(mesh.tangents[0], [*np.array([0, 1.6, -0.6]) / np.hypot(1.6, 0.6), -1], atol=1e-6)


def test_mirrored_skin_keeps_its_front_face(tmp_path):
    mesh = merge_parts(load_built_model(create_skinned_square(scale=[-1, 1, 1]), tmp_path).parts)
    first, second, third = mesh.vertices[mesh.faces[0]]
    assert np.cross(second - first, third - first)[2] > 0
    assert_allclose(mesh.normals, [[0, 0, 1]] * 4, atol=1e-6)


def test_skin_at_map_coordinates_keeps_its_precision(tmp_path):
    offset = [4_000_000.123, 0, 5_000_000.456]
    model = load_built_model(create_skinned_square(translation=offset, scale=[0.01] * 3), tmp_path)
    assert_allclose(get_vertices(model) - offset, SQUARE_VERTICES * 0.01, atol=1e-8)


def test_morph_targets_precede_skinning_and_displace_every_attribute(tmp_path):
    builder = create_skinned_square(rotation=make_z_rotation(90))
    sparse = {
        "count": 1,
        "indices": {"bufferView": builder.add_buffer_view(b"\2"), "componentType": 5121},
        "values": {"bufferView": builder.add_buffer_view(np.float32([4, 0, 0]).tobytes())},
    }
    (primitive,) = builder.document["meshes"][0]["primitives"]
    primitive["attributes"]["COLOR_0"] = builder.add_accessor([[0.5, 0.5, 0.5]] * 4)
    primitive["attributes"]["TEXCOORD_0"] = builder.add_accessor([[0, 0]] * 4)
    primitive["targets"] = [
        {"POSITION": builder.add_entry("accessors", count=4, componentType=5126, type="VEC3", sparse=sparse)},
        {
            "NORMAL": builder.add_accessor([[-1, 0, 1]] * 4),
            "COLOR_0": builder.add_accessor([[1, -0.25, 0]] * 4),
            "TEXCOORD_0": builder.add_accessor([[-0.5, -0.25]] * 4),
        },
    ]
    builder.document["meshes"][0]["weights"] = [1, 1]
    builder.document["nodes"][2]["weights"] = [0.5, -1]
    mesh = tairt.load_mesh(builder.write_file(tmp_path))
    assert_allclose(mesh.vertices, [[1, -1, 0], [1, 1, 0], [-1, 3, 0], [-1, -1, 0]], atol=1e-6)
    assert_allclose(mesh.normals[0], [0, 1, 0], atol=1e-6)
    assert mesh.colors[0].tolist() == [0, 0.75, 0.5]
    assert mesh.uv[0].tolist() == [0.5, 0.75]


def test_gpu_instances_precede_the_node_transform_and_share_one_shape(tmp_path):
    builder = GltfBuilder()
    attributes = {
        "ROTATION": builder.add_accessor([[0, 0, 0, 127], [0, 0, 90, 90]], "int8", normalized=True),
        "SCALE": builder.add_accessor([[1, 1, 1], [3, 1, 1]]),
    }
    extensions = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    builder.add_node(mesh=builder.add_square(), scale=[2, 1, 1], extensions=extensions)
    first, second = load_built_model(builder, tmp_path).parts
    assert first.shape is second.shape
    assert_allclose(second.model_from_shape[:2, :2], [[0, -2], [3, 0]], atol=1e-9)


def test_only_visible_nodes_of_the_default_scene_are_loaded(tmp_path):
    builder = GltfBuilder(scenes=[{"nodes": [0]}, {"nodes": [1, 2, 4]}], scene=1)
    mesh = builder.add_square()
    builder.add_node(mesh=mesh)
    builder.add_node(mesh=mesh, translation=[5, 0, 0])
    builder.add_node(children=[3], extensions=HIDDEN)
    builder.add_node(mesh=mesh, extensions={"KHR_node_visibility": {"visible": True}})
    builder.add_node(mesh=mesh, scale=[0, 0, 0])
    assert_allclose(get_vertices(load_built_model(builder, tmp_path)), SQUARE_VERTICES + np.array([5, 0, 0]))


def test_many_primitives_of_one_large_accessor_keep_only_their_vertices(tmp_path):
    builder = GltfBuilder()
    positions = np.random.default_rng(0).random((50_000, 3), np.float32)
    attributes = {"POSITION": builder.add_accessor(positions), "COLOR_0": 0}
    faces = np.arange(300).reshape(100, 3)[:, ::-1] * 100
    primitives = [{"attributes": attributes, "indices": builder.add_accessor(face, "uint16")} for face in faces]
    builder.add_entry("meshes", primitives=primitives)
    mesh = tairt.load_mesh(builder.write_file(tmp_path))
    assert len(mesh.vertices) == 300
    assert np.array_equal(mesh.vertices[mesh.faces], positions[faces])
    assert np.array_equal(mesh.colors, mesh.vertices)


def test_deep_hierarchy_accumulates_every_transform(tmp_path):
    builder = GltfBuilder()
    builder.add_node(mesh=builder.add_square())
    for child in range(3000):
        builder.add_node(children=[child], translation=[1, 0, 0])
    assert load_built_model(builder, tmp_path).parts[0].model_from_shape[0, 3] == 3000


@pytest.mark.parametrize(("variant", "expected_red"), [(None, 0), ("Warm", 1), ("warm", 1), (1, 1), ("Unmapped", 0)])
def test_variant_selects_its_material_or_the_default(tmp_path, variant, expected_red):
    variants = [{"name": "Unmapped"}, {"name": "Warm"}]
    builder = GltfBuilder(extensions={"KHR_materials_variants": {"variants": variants}})
    for red in (0, 1):
        builder.add_entry("materials", pbrMetallicRoughness={"baseColorFactor": [red, 0, 0, 1]})
    mappings = [{"material": 1, "variants": [1]}]
    builder.add_square(material=0, extensions={"KHR_materials_variants": {"mappings": mappings}})
    assert load_built_model(builder, tmp_path, variant=variant).parts[0].material.color[0] == expected_red


@pytest.mark.parametrize(
    ("pointer", "value", "message"),
    [
        (("nodes", 1, "children"), [0], r"nodes\[\d\]: the node is its own ancestor"),
        (("nodes", 2, "children"), [1], r"nodes\[2\].children: nodes\[1\] is also a child of nodes\[0\]"),
        (("nodes", 2, "mesh"), -1, r"nodes\[2\]: meshes\[-1\] does not exist"),
        (("nodes", 1, "scale"), [1, 2], r"nodes\[1\]: scale: expected 3 numbers"),
        (("nodes", 1, "matrix"), [1] * 16, r"nodes\[1\]: matrix: expected a column-major affine matrix"),
        (("skins", 0, "joints"), [0], r"primitives\[0\]: a vertex has the joint 1, but the skin has 1 joints"),
        (("skins", 0, "joints"), [0, 1, 2], r"skins\[0\]: there are 2 inverseBindMatrices for 3 joints"),
        (("accessors", 0, "count"), 3, r"JOINTS_0: expected 4 elements, as in POSITION, got 3"),
        (("accessors", 0, "count"), 5, r"JOINTS_0: accessors\[0\]: .* outside a bufferView of 16 bytes"),
        (("accessors", 0, "type"), "VEC2", r"accessors\[0\]: expected the type VEC4, got 'VEC2'"),
        (("bufferViews", 0, "byteOffset"), -4, r"bufferViews\[0\]: the bytes -4 to 12 are outside"),
        (("asset", "version"), "1.0", r"glTF '1.0' is not supported"),
    ],
)
def test_invalid_document_is_an_error_with_its_location(tmp_path, pointer, value, message):
    builder = create_skinned_square()
    owner = builder.document
    for key in pointer[:-1]:
        owner = owner[key]
    owner[pointer[-1]] = value
    with pytest.raises(tairt.Error, match=f"model.gltf: .*{message}"):
        load_built_model(builder, tmp_path)
