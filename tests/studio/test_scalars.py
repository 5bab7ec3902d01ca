"""Scalars from arrays and properties, their common scale, and comparison rows."""

from pathlib import Path

import numpy as np
import pytest

import tairt
from tairt.scene.colorbar import compute_layout
from tests.support.helpers import ARCH, ASSETS, create_cube, create_front_camera, create_square, read_integer_image

# A quad and a triangle. The vertices have the property `heat`, and the faces `error`.
PLY = """ply
format ascii 1.0
element vertex 5
property float x
property float y
property float z
property float heat
element face 2
property list uchar int vertex_indices
property float error
end_header
0 0 0 0
1 0 0 1
1 1 0 2
0 1 0 nan
2 0 0 {maximum}
4 0 1 2 3 10
3 1 4 2 30
"""


def write_ply(path, maximum=4):
    path.write_text(PLY.format(maximum=maximum))
    return path


def get_shape(scene, index=0):
    return scene.instances[index].parts[0].shape


def test_vertex_property_gives_the_range_the_label_and_the_nan_sample(tmp_path):
    colorbar = tairt.load(write_ply(tmp_path / "a.ply"), color_by="heat", colorbar=True).settings.colorbar
    assert (colorbar.range, colorbar.label, colorbar.extend, colorbar.shows_nan) == ((0, 4), "heat", "neither", True)


def test_range_and_label_are_settable_and_clipping_is_marked(tmp_path):
    scene = tairt.load(write_ply(tmp_path / "a.ply"), color_by="error", range=(0, 20), colormap="gray", colorbar="mm")
    colorbar = scene.settings.colorbar
    assert (colorbar.range, colorbar.label, colorbar.extend, colorbar.colormap) == ((0, 20), "mm", "end", "gray")
    np.testing.assert_array_equal(get_shape(scene).face_colors, tairt.colormap([10, 10, 30], "gray", (0, 20)))


@pytest.mark.parametrize(
    ("values", "attribute", "expected"),
    [
        ([5, 4, 3, 2, 1], "colors", [5, 4, 3, 2, 1]),
        ([1, 2, 3], "face_colors", [1, 2, 3]),
        ([1, 2], "face_colors", [1, 1, 2]),
    ],
    ids=["vertices", "triangles", "polygons"],
)
def test_array_or_npy_file_applies_to_the_elements_of_its_length(tmp_path, values, attribute, expected):
    np.save(tmp_path / "values.npy", values)
    for color_by in (values, str(tmp_path / "values.npy")):
        shape = tairt.load_model(write_ply(tmp_path / "a.ply"), color_by=color_by).parts[0].shape
        np.testing.assert_array_equal(getattr(shape, attribute), tairt.colormap(expected))


def test_array_follows_the_files_order_across_materials(tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl a\nKd 1 0 0\nnewmtl b\nKd 0 1 0\n")
    vertices = "".join(f"v {x} {x % 2} 0\n" for x in range(5))
    (tmp_path / "a.obj").write_text(f"mtllib a.mtl\n{vertices}usemtl b\nf 3 4 5\nusemtl a\nf 1 2 3\n")
    model = tairt.load_model(tmp_path / "a.obj", color_by=np.arange(5))
    assert len(model.parts) == 2
    for part in model.parts:
        np.testing.assert_array_equal(part.shape.colors, tairt.colormap(part.shape.vertices[:, 0], range=(0, 4)))


def test_list_has_one_range_and_skips_items_without_values():
    cloud = tairt.Points(np.eye(3))
    masked_values = np.ma.array([8, 9, 99], mask=[0, 0, 1])
    scene = tairt.in_studio([cloud, cloud, create_cube()], color_by=[[0, 1, 2], masked_values, None], colorbar=True)
    assert scene.settings.colorbar.range == (0, 9)
    np.testing.assert_array_equal(get_shape(scene, 1).colors, tairt.colormap([8, 9, np.nan], range=(0, 9)))
    assert get_shape(scene, 2).colors is None


def test_array_has_a_value_for_each_arrow_including_zero_vectors():
    arrows = tairt.Arrows((0, 0, 0), [(1, 0, 0), (0, 0, 0), (0, 1, 0), (0, 0, 0)])
    shape = get_shape(tairt.in_studio(arrows, color_by=[0, 1, 2, 3], range=(0, 3)))
    np.testing.assert_array_equal(shape.colors, tairt.colormap(shape.vertex_ids, range=(0, 3)))
    assert set(shape.vertex_ids) == {0, 2}


def test_colorbar_object_sets_the_scale_and_excludes_range(tmp_path):
    options = {"color_by": "error", "colorbar": tairt.Colorbar((0, 60), "magma")}
    scene = tairt.load(write_ply(tmp_path / "a.ply"), **options)
    np.testing.assert_array_equal(get_shape(scene).face_colors, tairt.colormap([10, 10, 30], "magma", (0, 60)))
    with pytest.raises(tairt.Error, match="cannot be combined with a Colorbar"):
        tairt.load(tmp_path / "a.ply", range=(0, 1), **options)


def test_coordinates_are_those_of_the_model_and_not_of_its_parts():
    cloud = tairt.in_studio(tairt.Points(np.eye(3))).instances[0].shape.transformed(tairt.translate((0, 10, 0)))
    assert tairt.in_studio(cloud, color_by="y", colorbar=True).settings.colorbar.range == (10, 11)


def test_animated_model_and_sequence_have_one_color_bar(tmp_path):
    scene = tairt.load(ASSETS / "wave.glb", animation=0, color_by="y", colorbar=True)
    assert scene.length > 0 and scene.settings.colorbar.label == "y"
    paths = [write_ply(tmp_path / f"{index}.ply", maximum) for index, maximum in enumerate((4, 9))]
    assert tairt.load_sequence(paths, color_by="heat", colorbar=True).settings.colorbar.range == (0, 9)


def test_values_are_interpolated_within_a_large_triangle():
    scene = tairt.in_studio(create_square(), color_by="x", colormap="turbo", range=(-0.5, 0.5), material="unlit")
    frame = tairt.render(scene, create_front_camera(), arch=ARCH, outputs=("albedo", "position"))
    np.testing.assert_allclose(frame.albedo, tairt.colormap(frame.position[..., 0], "turbo", (-0.5, 0.5)), atol=0.01)


def test_framing_leaves_room_for_the_bar():
    scene = tairt.in_studio(create_cube(), color_by="x", colorbar="position", size=(300, 400))
    columns = scene.camera.project(create_cube().vertices)[0][:, 0]
    assert 0 < columns.min() < columns.max() < 300 - compute_layout(scene.settings.colorbar, (300, 400)).width


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"colorbar": True}, "need color_by"),
        ({"color_by": [1, 2]}, r"color_by: expected a value for each vertex \(8\) or face \(12\), got 2"),
        ({"color_by": np.ones((8, 3))}, r"got shape \(8, 3\)"),
        ({"color_by": "heat"}, "unknown property 'heat'"),
        ({"color_by": "x", "range": (1, 1)}, "range: expected two different numbers"),
        ({"color_by": "x", "colorbar": 3}, "colorbar: expected"),
    ],
)
def test_invalid_scalars_are_an_error(options, message):
    with pytest.raises(tairt.Error, match=message):
        tairt.in_studio(create_cube(), **options)


def test_comparison_has_one_camera_and_one_scale():
    small = tairt.Points([(0, 0, 0)], 0.5)
    large = tairt.Points([(0, 0, 0)], 1)
    options = {"size": (32, 32), "outputs": ("albedo", "depth"), "material": "unlit", "arch": ARCH}
    row = tairt.render_comparison([small, large], color_by=[[1], [3]], colorbar=True, **options)
    first, second = row.frames
    np.testing.assert_array_equal(first.camera.world_from_camera, second.camera.world_from_camera)
    assert np.isfinite(second.depth).sum() / np.isfinite(first.depth).sum() == pytest.approx(4, rel=0.15)
    assert row.settings.colorbar.range == (1, 3)
    np.testing.assert_allclose(row.albedo[16, [16, 48]], tairt.colormap([1, 3]), atol=1e-6)


def test_command_writes_a_transparent_row_with_captions_and_a_bar(command, tmp_path):
    paths = [write_ply(tmp_path / f"{name}.ply") for name in "ab"]
    arguments = [
        "render",
        *paths,
        "--compare",
        "--size",
        "100x80",
        "--samples",
        2,
        "--transparent",
        "--color-by",
        "error",
    ]
    assert command(*arguments, "--caption", "", "-o", "bare.png")[::2] == (0, [])
    assert command(*arguments, "--colorbar-label", "mm")[::2] == (0, [])
    bare_pixels = read_integer_image("bare.png")
    pixels = read_integer_image(Path("renders/comparison.png"))
    np.testing.assert_array_equal(bare_pixels[:, :100], bare_pixels[:, 100:])
    np.testing.assert_array_equal(pixels[:80, :200], bare_pixels)
    for region in (pixels[80:, :100], pixels[80:, 100:200], pixels[:80, 200:]):
        assert region[..., 3].min() == 0 and region[..., 3].max() == 255
    status, _, (message,) = command(*arguments, "--caption", "only one")
    assert status == 1 and "expected one for each of the 2 models, got 1" in message
