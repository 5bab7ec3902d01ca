import numpy as np
import pytest
import trimesh

import tairt
from tests.support.sample_files import IMAGE, SQUARE, encode_gltf_sample, encode_ply_sample, write_textured_squares
from tests.support.sample_materials import encode_png, write_gltf_with_scene_data, write_obj_square
from tests.support.sample_models import POINTS_OBJ, PYRAMID_POLYGONS, PYRAMID_VERTICES, render_unlit, write_file

parametrize_formats = pytest.mark.parametrize("suffix", [".ply", ".obj", ".glb"])


def write_textured_gltf(directory, base_color=(1, 1, 1, 1)):
    material = {"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}, "baseColorFactor": base_color}}
    return write_file(directory / "scan.gltf", encode_gltf_sample(material=material))


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.filterwarnings("ignore:.*specular:tairt.Notice")
@parametrize_formats
def test_convert_preserves_a_texture(tmp_path, suffix):
    target = tmp_path / "out" / f"a{suffix}"
    tairt.convert(write_textured_squares(tmp_path)[0], target)
    assert np.abs(render_unlit(target, 2) - IMAGE).max() <= 1


@parametrize_formats
def test_convert_preserves_face_colors(tmp_path, suffix):
    target = tmp_path / f"a{suffix}"
    tairt.convert(write_file(tmp_path / "source.ply", encode_ply_sample(SQUARE, [(0, 1, 2), (0, 2, 3)])), target)
    image = render_unlit(target, 4)
    assert image[3, 2].tolist() == [0, 255, 0]
    assert image[0, 1].tolist() == [255, 255, 0]


@parametrize_formats
def test_convert_preserves_map_coordinates_as_read_by_trimesh(tmp_path, suffix):
    vertices = np.add(PYRAMID_VERTICES, (4000000.01, 0, 0)).tolist()
    target = tmp_path / f"a{suffix}"
    tairt.convert(write_file(tmp_path / "source.ply", encode_ply_sample(vertices, PYRAMID_POLYGONS)), target)
    np.testing.assert_allclose(trimesh.load(target).bounds[:, 0], (3999999.01, 4000001.01), atol=1e-6, rtol=0)


def test_convert_applies_center_unit_up_weld_and_normals(command):
    trimesh.creation.box((2, 4, 8), trimesh.transformations.translation_matrix((5, 5, 5))).export("box.stl")
    assert command("convert", "box.stl", "welded.ply", "--center", "--unit", "--up", "z", "--weld")[0] == 0
    welded = tairt.load_mesh("welded.ply")
    assert len(welded.vertices) == 8
    assert welded.bounds.tolist() == [[-0.125, -0.5, -0.25], [0.125, 0.5, 0.25]]
    assert command("convert", "welded.ply", "creased.ply", "--normals")[0] == 0
    creased = tairt.load_mesh("creased.ply")
    assert len(creased.vertices) == 24
    assert set(np.abs(creased.normals).ravel()) == {0, 1}


@pytest.mark.parametrize("option", ["weld", "normals"])
def test_mesh_option_on_a_point_cloud_gives_a_notice(tmp_path, option):
    with pytest.warns(tairt.Notice, match=f"{option} has no effect: the model has no faces"):
        tairt.convert(write_file(tmp_path / "a.obj", POINTS_OBJ), tmp_path / "a.ply", **{option: True})
    assert tairt.info(tmp_path / "a.ply")["points"] == len(PYRAMID_VERTICES)


def test_convert_reports_only_the_features_that_the_format_drops(command, tmp_path):
    nodes = [{"mesh": 0, "children": [1]}, {"mesh": 0, "translation": [3, 0, 0]}]
    write_file(tmp_path / "a.gltf", encode_gltf_sample(material={"emissiveFactor": [1, 1, 1]}, nodes=nodes))
    status, _, (message,) = command("convert", "a.gltf", "a.ply")
    assert status == 0
    assert "instances" in message
    assert "emission" in message
    assert command("convert", "a.gltf", "a.glb")[2] == []


@pytest.mark.parametrize(("source", "target"), [("square.ply", "./square.ply"), ("square.obj", "my lib.obj")])
def test_convert_never_replaces_an_input(command, tmp_path, source, target):
    write_textured_squares(tmp_path)
    expected_files = read_directory(tmp_path)
    status, _, (message,) = command("convert", source, target)
    assert status == 1
    assert "is an input" in message
    assert read_directory(tmp_path) == expected_files


@pytest.mark.parametrize(
    ("target", "side_file"), [("scan.obj", "scan.mtl"), ("scan.obj", "scan_0.png"), ("scan.ply", "scan_0.png")]
)
def test_convert_writes_nothing_if_a_side_file_would_replace_a_user_file(tmp_path, target, side_file):
    source = write_textured_gltf(tmp_path)
    write_file(tmp_path / side_file, "user data")
    expected_files = read_directory(tmp_path)
    with pytest.raises(tairt.Error, match=side_file):
        tairt.convert(source, tmp_path / target)
    assert read_directory(tmp_path) == expected_files


def test_repeated_convert_replaces_its_side_files_unless_they_were_modified(tmp_path):
    target = tmp_path / "scan.obj"
    tairt.convert(write_textured_gltf(tmp_path), target)
    source = write_textured_gltf(tmp_path, base_color=(0.5, 1, 1, 1))
    assert [path.name for path in tairt.convert(source, target)] == ["scan.obj", "scan.mtl", "scan_0.png"]
    assert tairt.load_model(target).parts[0].material.color.tolist() == [0.5, 1, 1]
    write_file(tmp_path / "scan.mtl", "user data")
    with pytest.raises(tairt.Error, match=r"scan\.mtl: .*modified"):
        tairt.convert(source, target)


@parametrize_formats
def test_convert_names_the_scene_data_of_a_gltf_file(command, tmp_path, suffix):
    _, _, (message,) = command("convert", write_gltf_with_scene_data(tmp_path), f"a{suffix}")
    named_entries = ["animation ('Walk')", "camera ('Front')", "light ('Lamp')", "variant ('Red')", "('_HEIGHT')"]
    for description in (*named_entries, "skins", "morph targets", "scenes", "occlusion"):
        assert description in message


@pytest.mark.parametrize("arguments", [["info"], ["convert", "a.glb"]])
def test_asset_root_permits_a_distant_texture(command, tmp_path, arguments):
    (directory := tmp_path / "downloads/model").mkdir(parents=True)
    write_file(tmp_path / "a.png", encode_png(IMAGE))
    name, *targets = arguments
    path = write_obj_square(directory, "map_Kd ../../a.png")
    assert "--asset-root" in command(name, path, *targets)[2][0]
    assert command(name, path, *targets, "--asset-root", tmp_path)[::2] == (0, [])
