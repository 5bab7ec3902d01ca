"""Features and defects of exported OBJ, PLY, STL and OFF files."""

import contextlib
import struct

import numpy as np
import pytest

import tairt
from tests.support.irregular_models import (
    INDICES,
    IRREGULAR_MODELS,
    RGB,
    SQUARE_OBJ,
    SQUARE_ROWS,
    XYZ,
    encode_binary_stl,
    format_facet,
    format_ply,
)
from tests.support.sample_files import SQUARE, format_rows, write_textured_squares
from tests.support.sample_models import write_file

pytestmark = pytest.mark.filterwarnings("error::tairt.Notice")

RED, GREEN, BLUE = np.eye(3).tolist()
WHITE = [1, 1, 1]
TWO_FACES = "3 0 1 2\n3 0 2 3\n"
MESH_ELEMENTS = {"vertex 4": XYZ, "face 2": INDICES}
BINARY_BODY = np.array(SQUARE, "<f4").tobytes() + struct.pack("<B3iB3i", 3, 0, 1, 2, 3, 0, 2, 3)
FACET = format_facet(SQUARE[:3])


def format_strips(rows):
    return format_ply({"vertex 4": XYZ, f"tristrips {len(rows)}": INDICES}, SQUARE_ROWS + "\n".join(rows))


def format_binary_ply(face_count, trailer=b""):
    return format_ply({"vertex 4": XYZ, f"face {face_count}": INDICES}, BINARY_BODY + trailer, "binary_little_endian")


# The content, the number of triangles, each of area 2, and the expected notice.
READABLE_MODELS = {
    "two_corners.obj": (SQUARE_OBJ + "f 1 2 3 4\nf 1 2\n", 2, "1 face.* skipped, from line 6"),
    "two_corners.ply": (format_ply(MESH_ELEMENTS, SQUARE_ROWS + "2 0 1\n3 0 1 2"), 1, "skipped, from face 0"),
    "two_corners.off": (f"OFF\n4 2 0\n{SQUARE_ROWS}3 0 1 2\n1 0\n", 1, "skipped, from line 8"),
    "two_corners.stl": (f"solid\n{format_facet(SQUARE[:2])}{FACET}endsolid", 1, "skipped, from line 4"),
    "surface_and_face.obj": (SQUARE_OBJ + "f 1 2 3\ncstype bezier\nsurf 0 1 0 1 1 2 4 3\n", 1, "line 7 on: 'surf'"),
    "nan_normal.obj": (SQUARE_OBJ + "vn -1.#IND00 1.#QNAN0 1.#INF\nvn -nan(ind) 1.#J 0\nf 1//1 2//2 3//1\n", 1, None),
    "nan_normal.ply": (
        format_ply(
            {"vertex 4": f"{XYZ},float nx,float ny,float nz", "face 2": INDICES},
            SQUARE_ROWS.replace("\n", " -1.#IND -1.#IND 1.#INF00e+000\n") + TWO_FACES,
        ),
        2,
        None,
    ),
    "nan_normal.stl": (f"solid\n{FACET.replace('0 0 1', '-1.#IND00e+000 ' * 3)}endsolid", 1, None),
    "unused_nan.ply": (
        format_ply({"vertex 5": XYZ, "face 2": INDICES}, f"{SQUARE_ROWS}nan 0 inf\n{TWO_FACES}"),
        2,
        None,
    ),
    "unused_nan.obj": (f"v -1.#IND 0 0\n{SQUARE_OBJ}f 2 3 4 5", 2, None),
    "carriage_returns.obj": (f"# a\n{SQUARE_OBJ}f 1 2 3\n\x1a".replace("\n", "\r"), 1, None),
    "comment_with_backslash.obj": (f"# C:\\\n{SQUARE_OBJ}f 1 2 3", 1, None),
    "strips.ply": (format_strips(["5 0 1 3 2 -1"]), 2, None),
    "restarted_strips.ply": (format_strips(["7 0 1 2 -1 0 2 3", "0", "2 0 1", "3 0 1 2"]), 3, None),
    "joined_strips.ply": (format_strips(["9 0 1 2 2 0 0 0 2 3"]), 2, None),
    "faces_and_strips.ply": (
        format_ply(MESH_ELEMENTS | {"tristrips 1": INDICES}, f"{SQUARE_ROWS}{TWO_FACES}4 0 1 3 2"),
        4,
        None,
    ),
    "extra_columns.ply": (format_ply(MESH_ELEMENTS, SQUARE_ROWS + TWO_FACES.replace("\n", " 2 1 1\n")), 2, "6 undecl"),
    "extra_vertex_column.ply": (format_ply(MESH_ELEMENTS, SQUARE_ROWS.replace("\n", " 9\n") + TWO_FACES), 2, "undecl"),
    "wrapped_rows.ply": (format_ply(MESH_ELEMENTS, (SQUARE_ROWS + TWO_FACES).replace(" ", "\n")), 2, None),
    "one_line.ply": (format_ply(MESH_ELEMENTS, (SQUARE_ROWS + TWO_FACES).replace("\n", " ")), 2, None),
    "edges.ply": (format_ply(MESH_ELEMENTS | {"edge 1": "int a,int b"}, f"{SQUARE_ROWS}{TWO_FACES}0 1"), 2, "'edge'"),
    "low_count.ply": (format_ply({"vertex 4": XYZ, "face 1": INDICES}, SQUARE_ROWS + TWO_FACES), 2, "but 2 are read"),
    "zero_count.ply": (format_ply({"vertex 4": XYZ, "face 0": INDICES}, SQUARE_ROWS + TWO_FACES), 2, "but 2 are read"),
    "low_count_binary.ply": (format_binary_ply(1), 2, "but 2 are read"),
    "zero_count_binary.ply": (format_binary_ply(0), 2, "but 2 are read"),
    "trailer.ply": (format_binary_ply(2, b"text"), 2, "4 bytes"),
    "low_count.off": (f"OFF\n4 1 0\n{SQUARE_ROWS}{TWO_FACES}", 2, "but 2 are read"),
    "edges.off": (f"OFF4 2 1\n{SQUARE_ROWS}{TWO_FACES}0 1\n", 2, "ignored, from line 8"),
    "low_count.stl": (encode_binary_stl([0] * 3, 1), 3, "declares 1 triangles, but 3"),
    "zero_count.stl": (encode_binary_stl([0] * 3, 0, b"solid a"), 3, "declares 0 triangles, but 3"),
    "padded.stl": (encode_binary_stl([0]) + bytes(100), 1, None),
    "trailer.stl": (encode_binary_stl([0]) + b"a" * 50, 1, "50 bytes"),
    "quads.stl": (IRREGULAR_MODELS["quads.stl"], 6, None),
    "keyword_names.stl": (f"solid facet vertex 1 2 3\n{FACET}endsolid vertex test\n" * 2, 2, None),
    "one_line.stl": (f"solid a {FACET}endsolid a".replace("\n", " ").upper(), 1, None),
    "nul_in_name.stl": (f"solid part\0\0\0\n{FACET}endsolid part\0", 1, None),
}
INVALID_MODELS = {
    "surface.obj": (SQUARE_OBJ + "cstype bezier\nsurf 0 1 0 1 1 2 4 3\n", r"line 6: free-form geometry \(surf\)"),
    "zero_index.obj": (SQUARE_OBJ + "f 1 2 3\nf 0 1 2\n", "line 6: the vertex index 0 is out of range"),
    "relative_index.obj": (f"v 0 0 0\nf -1 -2 1\n{SQUARE_OBJ}", "line 2: the vertex index -2 is out of range"),
    "fractional_index.obj": (SQUARE_OBJ + "f 1 \\\n2 3\r\nf 1 2.5 3\n", "line 7: expected an integer, got '2.5'"),
    "keyword_index.obj": (SQUARE_OBJ + "f usemtl 2 3\n", "line 5: expected an integer"),
    "empty_index.obj": (SQUARE_OBJ + "vt 0 0\nf 1/1 /1 3/1\n", "line 6: expected an integer"),
    "uv_index.obj": (SQUARE_OBJ + "vt 0 0\nf 1/1 2/2 3/1\n", "line 6: the vt index 2 exceeds the count 1"),
    "decimal_comma.obj": (SQUARE_OBJ + "v 0,5 0 0\nf 1 2 3\n", "line 5: expected a number, got '0,5'"),
    "word.ply": (format_ply(MESH_ELEMENTS, SQUARE_ROWS + "3 0 1 2\n3 0 x 3"), "line 16: expected a number, got 'x'"),
    "fractional_index.ply": (format_ply(MESH_ELEMENTS, SQUARE_ROWS + "3 0 1 2\n3 0 1.5 3"), "row 1: .* got 1.5"),
    "low_vertex_count.ply": (format_ply({"vertex 3": XYZ, "face 2": INDICES}, SQUARE_ROWS + TWO_FACES), "header"),
    "undeclared_faces.ply": (format_ply({"vertex 4": XYZ}, SQUARE_ROWS + TWO_FACES), "8 more numbers"),
    "index.off": (f"OFF\n4 2 0\n{SQUARE_ROWS}4 0 1 2 3\n3 0 1 4\n", "face 1 has the index 4"),
    "short_face.off": (f"OFF\n4 2 0\n{SQUARE_ROWS}4 0 1 2\n3 0 1 2\n", "line 7: expected 5 numbers, got 4"),
    "short_vertex.stl": (f"solid\n{format_facet([(0, 0), *SQUARE[:2]])}endsolid", "line 4: vertex: expected 3"),
    "truncated_with_nul.stl": (f"solid a\0\n{FACET}", "no final 'endsolid'"),
    "utf16.stl": (f"solid a\n{FACET}endsolid\n".encode("utf-16"), "UTF-16"),
}


def expect_notice(pattern):
    return pytest.warns(tairt.Notice, match=pattern) if pattern else contextlib.nullcontext()


def load_shape(tmp_path, name, content=None):
    return tairt.load_model(write_file(tmp_path / name, content or IRREGULAR_MODELS[name])).parts[0].shape


@pytest.mark.parametrize("name", READABLE_MODELS)
def test_irregular_model_has_the_expected_triangles_and_notice(tmp_path, name):
    content, triangle_count, notice = READABLE_MODELS[name]
    with expect_notice(notice):
        mesh = tairt.load_mesh(write_file(tmp_path / name, content))
    a, b, c = mesh.vertices[mesh.faces.T]
    assert np.cross(b - a, c - a).tolist() == [[0, 0, 4]] * triangle_count


@pytest.mark.parametrize("name", INVALID_MODELS)
def test_invalid_model_raises_an_error_with_the_location(tmp_path, name):
    content, message = INVALID_MODELS[name]
    with pytest.raises(tairt.Error, match=f"{name}: .*{message}"):
        load_shape(tmp_path, name, content)


def test_obj_vertices_may_have_different_columns(tmp_path):
    mesh = load_shape(tmp_path, "a.obj", "v 0 0 0 1\nv 1 0 0\nv 0 1 0 1 0 0\nv 0 0 1 0 1 0 1\nf 1 2 3\nf 1 3 4\n")
    assert mesh.vertices.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert mesh.colors.tolist() == [WHITE, WHITE, RED, GREEN]


@pytest.mark.parametrize(
    ("colors", "expected"),
    [
        ([(1, 1, 1), (1.6, 0.5, 0.5)], [WHITE, (1, 0.214, 0.214)]),
        ([(1, 1, 1), (40.0, 0.5, 0.5)], [WHITE, (1, 0.214, 0.214)]),
        ([(255, 255, 255), (255, 127.5, 127.5)], [WHITE, (1, 0.214, 0.214)]),
        ([(1, 1, 1), (255, 0, 0)], [(0, 0, 0), RED]),
    ],
)
def test_range_of_float_colors_is_inferred_from_all_values(tmp_path, colors, expected):
    rows = [(x, 0, 0, *color) for x, color in enumerate(colors)]
    ply = format_ply({"vertex 2": f"{XYZ},{RGB.replace('uchar', 'float')}"}, format_rows("", rows))
    for name, content in {"a.ply": ply, "a.obj": format_rows("v", rows)}.items():
        np.testing.assert_allclose(load_shape(tmp_path, name, content).colors, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("vertex_colors", "face_colors", "expected", "notice"),
    [
        ([WHITE] * 4, [RED] * 2, [RED] * 2, None),
        ([RED] * 4, [WHITE] * 2, [RED] * 2, None),
        ([[0, 0, 0]] * 4, [RED, BLUE], [RED, BLUE], None),
        ([GREEN, RED, RED, RED], [WHITE] * 2, [GREEN] * 2, None),
        ([GREEN, RED, RED, RED], [RED, BLUE], [RED, BLUE], "the vertex colors are ignored"),
    ],
)
def test_placeholder_colors_yield_to_the_other_kind(tmp_path, vertex_colors, face_colors, expected, notice):
    vertex_rows = np.hstack([SQUARE, np.multiply(vertex_colors, 255)]).astype(int)
    face_rows = np.hstack([[(3, 0, 1, 2), (3, 0, 2, 3)], np.multiply(face_colors, 255)]).astype(int)
    body = format_rows("", vertex_rows) + format_rows("", face_rows)
    ply = format_ply({"vertex 4": f"{XYZ},{RGB}", "face 2": f"{INDICES},{RGB}"}, body)
    for name, content in {"a.ply": ply, "a.off": f"COFF\n4 2 0\n{body}"}.items():
        with expect_notice(notice):
            mesh = load_shape(tmp_path, name, content)
        assert (mesh.colors is None) != (mesh.face_colors is None)
        assert (mesh.face_colors if mesh.colors is None else mesh.colors[mesh.faces[:, 0]]).tolist() == expected


def test_splat_colors_are_the_constant_spherical_harmonic(tmp_path):
    with pytest.warns(tairt.Notice, match="without their opacity"):
        np.testing.assert_allclose(load_shape(tmp_path, "splat.ply").colors, [(1, 0, 0.214)], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("colors.off", None, [RED, GREEN, WHITE, WHITE]),
        ("unit.off", f"OFF\n4 2 0\n{SQUARE_ROWS}3 0 1 2 1 0 0 1\n3 0 2 3 0 0 1", [RED, BLUE]),
        ("strips.ply", None, [RED, RED]),
        ("colors.stl", None, [RED, BLUE, GREEN]),
        ("viscam.stl", encode_binary_stl([0x801F, 0xFC00, 0]), [BLUE, RED, WHITE]),
        ("meshlab.stl", encode_binary_stl([0x801F, 0xFC00], header=b"COLOR=XXX"), [RED, BLUE]),
        ("header_color.stl", encode_binary_stl([0], header=b"COLOR=\xff\0\0\xff"), [RED]),
        ("plain.stl", encode_binary_stl([0, 0]), None),
        ("uninitialized.stl", encode_binary_stl([0x2020, 0x9234]), None),
        ("filler.stl", encode_binary_stl([0xCCCC] * 2), None),
    ],
)
def test_face_colors_are_decoded(tmp_path, name, content, expected):
    colors = load_shape(tmp_path, name, content).face_colors
    assert (None if colors is None else colors.tolist()) == expected


def test_off_normals_and_uvs_are_read(tmp_path):
    rows = format_rows("", [(x, y, z, 0, 0, 1, x, y) for x, y, z in SQUARE])
    mesh = load_shape(tmp_path, "a.off", f"STNOFF\n4 2 0\n{rows}{TWO_FACES}")
    assert mesh.colors is None
    assert mesh.normals.tolist() == [[0, 0, 1]] * 4
    assert mesh.uv.tolist() == mesh.vertices[:, :2].tolist()


def test_multi_texture_elements_texture_the_faces_that_they_name(tmp_path):
    write_textured_squares(tmp_path)
    plain, textured = tairt.load_model(write_file(tmp_path / "a.ply", IRREGULAR_MODELS["multi_texture.ply"])).parts
    assert plain.material is None
    assert textured.material.texture is not None
    assert textured.shape.primitive_ids.tolist() == [1]
    assert textured.shape.uv[textured.shape.faces[0]].tolist() == [[0.5, 0], [1, 0], [1, 1]]


def test_undecodable_texture_gives_a_notice(tmp_path):
    paths = write_textured_squares(tmp_path)[:2]
    write_file(tmp_path / "my texture.png", b"8BPS\0\1")
    for path in paths:
        with pytest.warns(tairt.Notice, match="cannot be decoded"):
            assert len(tairt.load_mesh(path).faces) == 2


@pytest.mark.parametrize(
    "names",
    [(b"Material #25", b"Material #26"), (b"#ff0000", b"#0000ff"), (b"\xba\xec", b"\xc0\xb6"), (b"\xe4", b"\xe9")],
)
def test_material_names_are_compared_as_bytes(tmp_path, names):
    write_file(tmp_path / "a.mtl", b"newmtl %b\nKd 1 0 0\nnewmtl %b\nKd 0 0 1\n" % names)
    content = f"mtllib a.mtl\n{SQUARE_OBJ}".encode() + b"usemtl %b\r\nf 1 2 3\nusemtl %b\nf 1 3 4\n" % names
    assert [
        part.material.color.tolist() for part in tairt.load_model(write_file(tmp_path / "a.obj", content)).parts
    ] == [RED, BLUE]
