import csv
import gzip
import socket
import struct
import tracemalloc
import zlib

import imageio.v3 as iio
import numpy as np
import pytest
import trimesh

import tairt
from tests.support.helpers import SHARED, create_icosphere, parametrize_shared_files
from tests.support.sample_files import (
    IMAGE,
    SQUARE,
    encode_gltf_sample,
    encode_ply_sample,
    format_rows,
    write_textured_squares,
)
from tests.support.sample_models import (
    ASCII_STL,
    POINTS_OBJ,
    PYRAMID_POLYGONS,
    PYRAMID_VERTICES,
    SAMPLE_MODELS,
    render_unlit,
    write_file,
)

TEXT_VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank_lines": lambda text: "\n" + text.replace("\n", "\n\n").replace("\\\n\n", "\\\n"),
    "no_final_newline": lambda text: text.rstrip(),
}
TRIANGLE_OBJ = format_rows("v", SQUARE) + "f 1 2 3\n"
TRIANGLE_WITH_NORMALS_OBJ = format_rows("v", SQUARE) + "vn 0 0 1\nf 1//1 2//1 3//1\n"


def format_float_properties(*names):
    return "".join(f"property float {name}\n" for name in names)


@pytest.mark.filterwarnings("ignore:.*unsupported statement")
@pytest.mark.parametrize("name", SAMPLE_MODELS)
def test_geometry_is_independent_of_text_conventions_and_compression(tmp_path, name):
    content, triangle_count, area = SAMPLE_MODELS[name]
    paths = [write_file(tmp_path / name, content)]
    paths.append(write_file(tmp_path / f"{name.upper()}.GZ", gzip.compress(paths[0].read_bytes())))
    if isinstance(content, str):
        paths += [write_file(tmp_path / f"{key}_{name}", convert(content)) for key, convert in TEXT_VARIANTS.items()]
    for path in paths:
        info = tairt.info(path)
        assert info["triangles"] == triangle_count, path
        assert info["area"] == pytest.approx(area), path


@pytest.mark.filterwarnings("ignore::tairt.Notice")
@pytest.mark.parametrize("index_path", parametrize_shared_files("meshes", "INDEX.tsv"))
def test_third_party_models_have_the_expected_triangle_count_and_area(index_path):
    for row in csv.DictReader(index_path.read_text().splitlines(), delimiter="\t"):
        info = tairt.info(SHARED / "meshes" / row["file"])
        assert info["triangles"] == int(row["triangles"]), row["file"]
        assert not row["area"] or info["area"] == pytest.approx(float(row["area"]), rel=1e-5), row["file"]


def test_polygon_color_applies_to_all_its_triangles(tmp_path):
    mesh = tairt.load_mesh(write_file(tmp_path / "a.ply", SAMPLE_MODELS["little_endian.ply"].content))
    assert mesh.face_colors[:, 0].tolist() == [0, 1, 1, 0, 1, 0]


def test_texture_orientation_and_values_are_preserved_in_obj_ply_and_gltf(tmp_path):
    for path in write_textured_squares(tmp_path):
        assert np.abs(render_unlit(path, 2) - IMAGE).max() <= 1, path


def test_float_and_integer_vertex_colors_are_srgb(tmp_path):
    header = "ply\nformat ascii 1.0\nelement vertex 4\n" + format_float_properties(*"xyz")
    header += "property {0} red\nproperty {0} green\nproperty {0} blue\n"
    header += "element face 1\nproperty list uchar int vertex_index\nend_header\n"
    float_rows = [(*position, 0.2, 0.6, 1) for position in SQUARE]
    integer_rows = [(*position, 51, 153, 255) for position in SQUARE]
    contents = {
        "float.obj": format_rows("v", float_rows) + "f 1 2 3 4\n",
        "float.ply": header.format("float") + format_rows("", float_rows) + "4 0 1 2 3\n",
        "integer.ply": header.format("uchar") + format_rows("", integer_rows) + "4 0 1 2 3\n",
        "integer.off": "COFF\n4 1 0\n" + format_rows("", integer_rows) + "4 0 1 2 3\n",
    }
    for name, content in contents.items():
        assert np.abs(render_unlit(write_file(tmp_path / name, content), 4) - (51, 153, 255)).max() <= 1, name


def test_mtl_statements_set_material_parameters(tmp_path):
    library = "\ufeffnewmtl glossy\nKd 0.1 0.2 0.3\nKs 0.25\nNs 30\nKe 1 2 3\nnewmtl glass\nd 0.25\nNi 1.3\n"
    write_file(tmp_path / "a.mtl", library.replace("\n", "\r\n"))
    content = f"mtllib a.mtl\n{format_rows('v', SQUARE)}usemtl glossy\nf 1 2 3\nusemtl glass\nf 1 3 4\n"
    glossy, glass = (part.material for part in tairt.load_model(write_file(tmp_path / "a.obj", content)).parts)
    assert glossy.color == pytest.approx([0.1, 0.2, 0.3])
    assert glossy.emission == pytest.approx([1, 2, 3])
    assert (glossy.specular, glossy.roughness) == pytest.approx((0.5, 0.5))
    assert (glass.opacity, glass.ior) == (0.25, 1.3)


def test_gltf_nodes_share_a_mesh_and_inherit_transforms(tmp_path):
    nodes = [
        {"children": [1, 2], "translation": [0, 5, 0]},
        {"mesh": 0, "scale": [2, 2, 2]},
        {"mesh": 0, "translation": [3, 0, 0]},
    ]
    first, second = tairt.load_model(write_file(tmp_path / "a.gltf", encode_gltf_sample(nodes=nodes))).parts
    assert first.shape is second.shape
    assert second.model_from_shape[:3, 3].tolist() == [3, 5, 0]


def test_gltf_material_has_exact_factors_and_shares_its_texture(tmp_path):
    texture_info = {"index": 0}
    entry = {
        "pbrMetallicRoughness": {
            "baseColorFactor": [0.123, 1, 1, 1],
            "baseColorTexture": texture_info,
            "metallicRoughnessTexture": texture_info,
            "metallicFactor": 0.3,
        },
        "normalTexture": texture_info,
        "emissiveTexture": texture_info,
        "emissiveFactor": [1, 0, 0],
        "alphaMode": "MASK",
    }
    material = tairt.load_model(write_file(tmp_path / "a.gltf", encode_gltf_sample(material=entry))).parts[0].material
    assert (material.color[0], material.metallic, material.alpha_cutoff, material.emission[0]) == (0.123, 0.3, 0.5, 1)
    np.testing.assert_array_equal(material.texture.image, IMAGE)
    for texture in (material.normal_texture, material.emission_texture, material.metallic_roughness_texture):
        assert texture is material.texture


def test_missing_references_give_notices_without_network_access(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    write_file(tmp_path / "a.mtl", "newmtl m\nmap_Kd http://example.invalid/missing.png\n")
    path = write_file(tmp_path / "a.obj", f"mtllib a.mtl missing.mtl\nusemtl m\n{TRIANGLE_OBJ}")
    with pytest.warns(tairt.Notice) as notices:
        assert len(tairt.load_mesh(path).faces) == 1
    assert "missing.mtl" in str(notices[0].message)
    assert "missing.png" in str(notices[1].message)


def test_gltf_buffer_with_a_network_uri_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    content = encode_gltf_sample(buffers=[{"uri": "http://example.invalid/a.bin", "byteLength": 80}])
    with pytest.raises(tairt.Error, match="is missing"):
        tairt.load_model(write_file(tmp_path / "a.gltf", content))


def test_point_cloud_skips_nan_and_gets_a_default_radius_and_property_colors(tmp_path):
    rows = [(x, y, 0, x) for x in range(30) for y in range(30)] + [("nan", 0, 0, 0)]
    header = f"ply\nformat ascii 1.0\nelement vertex {len(rows)}\n" + format_float_properties("x", "y", "z", "Speed")
    path = write_file(tmp_path / "a.ply", header + "end_header\n" + format_rows("", rows))
    points = tairt.load_model(path, color_by="speed", colormap="gray", range=(0, 10)).parts[0].shape
    assert len(points.xyz) == 900
    assert 0.5 < points.radius < 1.5
    assert points.colors[[0, 150, -1], 0].tolist() == pytest.approx([0, 0.214, 1], abs=1e-3)
    with pytest.raises(tairt.Error, match="did you mean 'speed'"):
        tairt.load_model(path, color_by="sped")


def test_ascii_map_coordinates_keep_their_precision_when_rotated_to_y_up(tmp_path):
    vertices = np.add(PYRAMID_VERTICES, (4000000.01, 0, 0)).tolist()
    path = write_file(tmp_path / "a.ply", encode_ply_sample(vertices, PYRAMID_POLYGONS))
    assert tairt.load_mesh(path, up="z").vertices[4].tolist() == [4000000.01, 1, 0]


@pytest.mark.parametrize(
    ("load", "content", "options", "message"),
    [
        (tairt.load_model, TRIANGLE_OBJ, {"radius": 3}, "radius=3 has no effect: the model has no points"),
        (tairt.load_model, POINTS_OBJ, {"crease": 5}, "crease=5 has no effect: the model has no faces"),
        (tairt.load_model, POINTS_OBJ, {"crease": None}, "crease=None has no effect: the model has no faces"),
        (tairt.load_model, TRIANGLE_WITH_NORMALS_OBJ, {"crease": 5}, "crease=5 has no effect: the file's normals"),
        (tairt.load_mesh, TRIANGLE_WITH_NORMALS_OBJ, {"crease": 5}, "crease=5 has no effect: the file's normals"),
    ],
)
def test_option_without_effect_gives_a_notice(tmp_path, load, content, options, message):
    with pytest.warns(tairt.Notice, match=f"a.obj: {message}"):
        load(write_file(tmp_path / "a.obj", content), **options)


@pytest.mark.filterwarnings("error::tairt.Notice")
@pytest.mark.parametrize(
    ("content", "options"),
    [
        (POINTS_OBJ, {}),
        (POINTS_OBJ, {"radius": 3}),
        (TRIANGLE_OBJ, {"crease": 5}),
        (TRIANGLE_WITH_NORMALS_OBJ, {}),
        (TRIANGLE_WITH_NORMALS_OBJ, {"crease": None}),
        (TRIANGLE_WITH_NORMALS_OBJ + "f 1 3 4\n", {"crease": 5}),
    ],
)
def test_default_or_effective_option_applies_without_a_notice(tmp_path, content, options):
    shape = tairt.load_model(write_file(tmp_path / "a.obj", content), **options).parts[-1].shape
    assert {name: getattr(shape, name) for name in options} == options


@pytest.mark.parametrize(("name", "value"), [("colormap", "turbo"), ("range", (0, 1))])
def test_colormap_and_range_require_color_by(tmp_path, name, value):
    with pytest.raises(tairt.Error, match=f"{name}=.* requires color_by"):
        tairt.load_model(write_file(tmp_path / "a.obj", TRIANGLE_OBJ), **{name: value})


def test_adding_a_trimesh_twice_shares_one_mesh():
    box = trimesh.creation.box()
    scene = tairt.Scene()
    assert scene.add(box).shape is scene.add(box).shape
    np.testing.assert_array_equal(scene.instances[0].shape.faces, box.faces)


def export_icosphere(file_type):
    mesh = create_icosphere()
    return trimesh.Trimesh(mesh.vertices, mesh.faces).export(file_type=file_type)


def create_oversized_png():
    """Create a small PNG whose header declares 60,000 x 60,000 pixels."""
    content = bytearray(iio.imwrite("<bytes>", IMAGE, extension=".png"))
    content[16:24] = struct.pack(">II", 60_000, 60_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


INVALID_MODELS = {
    **{f"short.{suffix}": (export_icosphere(suffix)[:-700], "truncated") for suffix in ("ply", "stl", "glb", "off")},
    "short_ascii.ply": (encode_ply_sample(PYRAMID_VERTICES, PYRAMID_POLYGONS)[:-9], "truncated"),
    "short_ascii.stl": (ASCII_STL[:-30], "truncated"),
    "short.obj": (format_rows("v", SQUARE) + "f 1 2", "line 5: a face requires at least 3"),
    "short.ply.gz": (gzip.compress(export_icosphere("ply"))[:-99], "truncated"),
    "large_count.ply": (export_icosphere("ply").replace(b"face 320", b"face 2000000000"), "truncated"),
    "large_count.stl": (bytes(80) + struct.pack("<I", 2**31), "truncated"),
    "large_count.gltf": (encode_gltf_sample().replace(b'"count": 4', b'"count": 100000000'), "invalid glTF"),
    "index.ply": (encode_ply_sample(SQUARE, [(0, 1, 9)]), "face 0 .*index 9"),
    "index.obj": (format_rows("v", SQUARE) + "f 1 2 9\n", "exceeds the vertex count 4"),
    "nan.obj": ("v 0 0 nan\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "NaN"),
    "empty.obj": ("", "empty"),
    "texture.obj": (f"mtllib a.mtl\nusemtl m\n{TRIANGLE_OBJ}", "oversized.png: 60,000 pixels on a side"),
    "meshopt.gltf": (encode_gltf_sample(extensionsRequired=["EXT_meshopt_compression"]), "EXT_meshopt"),
}


@pytest.mark.parametrize("name", INVALID_MODELS)
def test_invalid_model_raises_an_error_with_its_path_in_bounded_memory(tmp_path, name):
    content, message = INVALID_MODELS[name]
    write_file(tmp_path / "a.mtl", "newmtl m\nmap_Kd oversized.png\n")
    write_file(tmp_path / "oversized.png", create_oversized_png())
    path = write_file(tmp_path / name, content)
    tracemalloc.start()
    try:
        with pytest.raises(tairt.Error, match=f"{name}: .*{message}"):
            tairt.load_model(path)
        _, peak_bytes = tracemalloc.get_traced_memory()
        assert peak_bytes < 50e6
    finally:
        tracemalloc.stop()
