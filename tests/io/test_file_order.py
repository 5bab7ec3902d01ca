"""Primitive ids and vertex indices follow the file, whatever its materials and its formatting."""

import os
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tairt
from tests.support.helpers import ARCH, create_front_camera
from tests.support.irregular_models import INDICES, XYZ, format_facet, format_ply
from tests.support.sample_files import format_rows, write_textured_squares
from tests.support.sample_models import write_file

pytestmark = pytest.mark.filterwarnings("ignore::tairt.Notice")

EXAMPLE_COUNT = int(os.environ.get("TAIRT_FUZZ", 60))
# The points are on a parabola, so every increasing sequence of indices is a convex polygon.
VERTICES = np.array([(x, x * x, 0.5) for x in range(7)])
UVS = np.array([(0, 0), (0.25, 1), (1, 0.5)])
NORMALS = np.array([(0, 0, 1), (0, 1, 0), (1, 0, 0)])
CORNERS = st.tuples(st.integers(0, len(VERTICES) - 1), st.integers(0, 2), st.integers(0, 2))  # v, vt and vn.
POLYGONS = st.lists(
    st.lists(CORNERS, min_size=1, max_size=5, unique_by=lambda corner: corner[0]).map(sorted), min_size=1, max_size=6
).filter(lambda polygons: max(map(len, polygons)) >= 3)
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r", " \t\n\n  ", " # 1/2 f\n", "\n# v 1 2 3\n"])


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("file_order")
    write_textured_squares(path)
    return path


def triangulate(polygons):
    """Return the corners (F, 3, 3) and the polygon index (F,) of the fans of `polygons`."""
    fans = [
        (index, (polygon[0], polygon[k - 1], polygon[k]))
        for index, polygon in enumerate(polygons)
        for k in range(2, len(polygon))
    ]
    return np.array([corners for _, corners in fans]), np.array([index for index, _ in fans])


def assert_file_order(path, polygons):
    """Assert that the mesh and the parts of `path` map to `polygons`, and return the mesh."""
    corners, polygon_ids = triangulate(polygons)
    mesh = tairt.load_mesh(path)
    np.testing.assert_array_equal(mesh.vertices[: len(VERTICES)], VERTICES)
    np.testing.assert_array_equal(mesh.primitive_ids, np.arange(len(corners)))
    shapes = [part.shape for part in tairt.load_model(path).parts]
    assert sorted(np.concatenate([shape.primitive_ids for shape in shapes])) == list(range(len(corners)))
    for shape in (mesh, *shapes):
        np.testing.assert_array_equal(shape.vertices, VERTICES[shape.vertex_ids])
        np.testing.assert_array_equal(shape.vertex_ids[shape.faces], corners[shape.primitive_ids, :, 0])
        np.testing.assert_array_equal(shape.polygon_ids, polygon_ids[shape.primitive_ids])
    return mesh


@settings(max_examples=EXAMPLE_COUNT)
@given(polygons=POLYGONS, form=st.sampled_from(["{0}", "{0}/{1}", "{0}//{2}", "{0}/{1}/{2}"]), data=st.data())
def test_obj_arrays_follow_the_file(directory, polygons, form, data):
    lines = (format_rows("v", VERTICES) + format_rows("vt", UVS) + format_rows("vn", NORMALS)).splitlines()
    for polygon in polygons:
        offsets = data.draw(st.sampled_from([1, (-len(VERTICES), -3, -3)]))
        separator = data.draw(st.sampled_from([" ", "\t", " \\\n "]))
        lines.append(data.draw(st.sampled_from(["usemtl a", "usemtl b", "g c", "o d", "s 1"])))
        lines.append(separator.join(["f", *(form.format(*corner) for corner in np.add(polygon, offsets))]))
    mesh = assert_file_order(write_file(directory / "a.obj", data.draw(LINE_ENDS).join(lines)), polygons)
    corners, _ = triangulate(polygons)
    if "1" in form:
        np.testing.assert_array_equal(mesh.uv[mesh.faces], UVS[corners[..., 1]])
    if "2" in form:
        np.testing.assert_array_equal(mesh.normals[mesh.faces], NORMALS[corners[..., 2]])
    distinct_corners = {form.format(*corner) for corner in corners.reshape(-1, 3)}
    assert len(mesh.vertices) == len(VERTICES) + len(distinct_corners) - len(np.unique(corners[..., 0]))


@settings(max_examples=EXAMPLE_COUNT)
@given(polygons=POLYGONS, line_end=LINE_ENDS)
def test_ply_off_and_stl_arrays_follow_the_file(directory, polygons, line_end):
    corners, polygon_ids = triangulate(polygons)
    columns = [np.transpose(polygon) for polygon in polygons]
    rows = [(len(indices), *indices) for indices, _, _ in columns]
    off = f"OFF\n{len(VERTICES)} {len(rows)} 0\n" + format_rows("", [*VERTICES, *rows])
    assert_file_order(write_file(directory / "a.off", off.replace("\n", line_end)), polygons)

    rows = [(len(v), *v, 2 * len(v), *UVS[vt].ravel(), vn[0] - 1) for v, vt, vn in columns]
    elements = {
        f"vertex {len(VERTICES)}": XYZ,
        f"face {len(rows)}": f"{INDICES},list uchar float texcoord,int texnumber",
    }
    body = format_rows("", [*VERTICES, *rows]).replace("\n", line_end)
    ply = format_ply(elements, body, comment="comment TextureFile my texture.png")
    mesh = assert_file_order(write_file(directory / "a.ply", ply), polygons)
    np.testing.assert_array_equal(mesh.uv[mesh.faces], UVS[corners[..., 1]])

    stl = "solid\n" + "".join(format_facet(VERTICES[indices]) for indices, _, _ in columns) + "endsolid"
    mesh = tairt.load_mesh(write_file(directory / "a.stl", stl.replace("\n", line_end)))
    np.testing.assert_array_equal(mesh.vertices[mesh.faces], VERTICES[corners[..., 0]])
    np.testing.assert_array_equal(mesh.polygon_ids, polygon_ids)


@pytest.mark.parametrize("face_count", [1023, 1024, 1025])
def test_obj_with_many_faces_keeps_every_index(tmp_path, face_count):
    faces = np.random.default_rng(0).integers(len(VERTICES), size=(face_count, 3))
    path = write_file(tmp_path / "a.obj", format_rows("v", VERTICES) + format_rows("f", faces + 1))
    np.testing.assert_array_equal(tairt.load_mesh(path).faces, faces)


def test_rotated_or_pickled_mesh_keeps_its_ids(tmp_path):
    path = write_file(tmp_path / "a.obj", format_rows("v", VERTICES) + "f 1 2 3 4\nf 5 6 7\n")
    mesh = pickle.loads(pickle.dumps(tairt.load_mesh(path, up="z")))
    assert mesh.with_vertices(VERTICES).polygon_ids.tolist() == [0, 0, 1]


def test_rendered_and_queried_primitive_ids_are_the_files_indices(tmp_path):
    centers = np.array([(-0.5, 0.5, 0), (0.5, 0.5, 0), (-0.5, -0.5, 0)])
    triangles = centers[:, None] + [(-0.2, -0.2, 0), (0.2, -0.2, 0), (0, 0.2, 0)]
    faces = "usemtl a\nf 1 2 3\nusemtl b\nf 4 5 6\nusemtl a\nf 7 8 9\n"
    mesh_path = write_file(tmp_path / "mesh.obj", format_rows("v", triangles.reshape(-1, 3)) + faces)
    cloud_path = write_file(tmp_path / "cloud.obj", "v nan 0 0\n" + format_rows("v", centers))
    for model, ids in ((tairt.load_model(mesh_path), [0, 1, 2]), (tairt.load_model(cloud_path, radius=0.1), [1, 2, 3])):
        scene = tairt.Scene()
        scene.add(model)
        renderer = tairt.Renderer(scene, ARCH)
        assert renderer.render(create_front_camera(2), outputs=("primitive",)).primitive.ravel().tolist() == [*ids, -1]
        assert renderer.intersect(centers + np.array([0, 0, 1]), (0, 0, -1)).primitive.tolist() == ids
