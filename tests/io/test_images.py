import os
import sys

import numpy as np
import OpenImageIO as oiio
import pytest

import tairt
from tairt.io.images import read_image


def write_image(path, value):
    """Write an image that is 1 everywhere except in row 2, column 5, where it is `value`."""
    pixels = np.ones((4, 8, 3), np.float32)
    pixels[2, 5] = value
    assert oiio.ImageBuf(pixels).write(str(path))
    return path


@pytest.mark.parametrize("name", ["a.exr", "a.HDR"])
def test_float_image_keeps_its_dynamic_range(tmp_path, name):
    assert read_image(write_image(tmp_path / name, 1e5))[2, 5, 0] == pytest.approx(1e5, rel=0.01)


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems require Unicode names")
def test_float_image_name_need_not_be_utf8(tmp_path):
    path = write_image(tmp_path / "a.hdr", 8).rename(tmp_path / os.fsdecode(b"caf\xe9.hdr"))
    assert read_image(path)[2, 5, 0] == 8


def test_nan_pixel_raises_an_error_with_its_position(tmp_path):
    with pytest.raises(tairt.Error, match=r"a\.exr: NaN or infinite value in row 2, column 5"):
        read_image(write_image(tmp_path / "a.exr", np.nan))


def test_negative_pixel_is_clamped_with_a_notice(tmp_path):
    with pytest.warns(tairt.Notice, match="negative"):
        assert read_image(write_image(tmp_path / "a.exr", -1)).min() == 0


@pytest.mark.parametrize("name", ["a.exr", "a.png"])
def test_truncated_image_raises_an_error(tmp_path, name):
    path = write_image(tmp_path / name, 0.5)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(tairt.Error, match=name):
        read_image(path)


def write_channels(path, parts, roi=None, **attributes):
    """Write a 2 x 4 image. `parts` maps the name of each part to the value of each of its channels."""
    specs = []
    for part_name, channels in parts.items():
        spec = oiio.ImageSpec(4, 2, len(channels), "float")
        spec.channelnames = tuple(channels)
        spec.roi_full = roi or spec.roi
        for name, arguments in (attributes | ({"name": (part_name,)} if part_name else {})).items():
            spec.attribute(name, *arguments)
        specs.append(spec)
    writer = oiio.ImageOutput.create(str(path))
    assert writer.open(str(path), tuple(specs) if len(specs) > 1 else specs[0])
    for index, (spec, channels) in enumerate(zip(specs, parts.values(), strict=True)):
        assert index == 0 or writer.open(str(path), spec, "AppendSubimage")
        assert writer.write_image(np.tile(np.float32(list(channels.values())), (2, 4, 1)))
    writer.close()
    return path


def name_channels(layer_name, *values):
    return {layer_name + name: value for name, value in zip("RGBA", values, strict=False)}


@pytest.mark.parametrize(
    ("name", "parts", "expected"),
    [
        ("a.exr", {"": name_channels("", 1, 2, 3) | {"Z": 9}}, [1, 2, 3]),
        ("a.exr", {"": name_channels("", 1, 2, 3) | name_channels("albedo.", 9, 9, 9)}, [1, 2, 3]),
        ("a.exr", {"": name_channels("V.AO.", 9, 9, 9) | name_channels("V.Combined.", 1, 2, 3, 1)}, [1, 2, 3, 1]),
        ("a.exr", {"": {"Z": 9, "light.red": 1, "light.green": 2, "light.blue": 3}}, [1, 2, 3]),
        ("a.exr", {"": {"Y": 2, "Z": 9}}, [2, 2, 2]),
        ("a.exr", {"": {"Y": 2, "A": 1}}, [2, 2, 2, 1]),
        ("a.exr", {"": {"height": 2}}, [2, 2, 2]),
        ("a.exr", {"depth": {"Z": 9}, "rgba": name_channels("", 1, 2, 3)}, [1, 2, 3]),
        ("a.tif", {"": {"Y": 0.5}}, [0.5] * 3),
        ("a.TIFF", {"": name_channels("", 0.5, 2, 3)}, [0.5, 2, 3]),
    ],
)
def test_float_channels_are_selected_by_name(tmp_path, name, parts, expected):
    assert read_image(write_channels(tmp_path / name, parts))[0, 0].tolist() == expected


def test_ambiguous_layers_raise_an_error_that_lists_them(tmp_path):
    path = write_channels(tmp_path / "a.exr", {"": name_channels("key.", 1, 1, 1) | name_channels("rim.", 1, 1, 1)})
    with pytest.raises(tairt.Error, match="'key', 'rim'"):
        read_image(path)


def test_8_bit_tiff_stays_uint8(tmp_path):
    assert oiio.ImageBuf(np.full((2, 2, 3), 7, np.uint8)).write(str(tmp_path / "a.tif"))
    assert read_image(tmp_path / "a.tif").dtype == np.uint8


@pytest.mark.parametrize(
    ("window", "expected"),
    [((-1, 2, 0, 3), [[0, 1, 1], [0, 1, 1], [0, 0, 0]]), ((3, 5, 1, 2), [[1, 0]]), ((9, 10, 0, 1), [[0]])],
)
def test_exr_is_cropped_and_padded_to_its_display_window(tmp_path, window, expected):
    path = write_channels(tmp_path / "a.exr", {"": {"Y": 1}}, oiio.ROI(*window))
    assert read_image(path)[..., 0].tolist() == expected


def test_exr_chromaticities_are_converted_to_rec709(tmp_path):
    aces = (0.7347, 0.2653, 0, 1, 0.0001, -0.077, 0.32168, 0.33767)
    path = write_channels(
        tmp_path / "a.exr", {"": name_channels("", 0.44, 0.0898, 0.0175)}, chromaticities=("float[8]", aces)
    )
    assert read_image(path)[0, 0] == pytest.approx([1, 0, 0], abs=2e-3)


def test_cube_map_raises_an_error(tmp_path):
    path = write_channels(tmp_path / "a.exr", {"": {"Y": 1}}, textureformat=("CubeFace Environment",))
    with pytest.raises(tairt.Error, match="cube map"):
        read_image(path)


@pytest.mark.parametrize("axes", ["-Y +X", "+Y +X", "-Y -X", "+Y -X", "+X -Y", "+X +Y", "-X +Y", "-X -Y"])
def test_hdr_is_upright_for_every_resolution_string(tmp_path, axes):
    upright = np.arange(6).reshape(2, 3)
    stored = upright[:: 1 if "-Y" in axes else -1, :: 1 if "+X" in axes else -1]
    stored = stored if axes[1] == "Y" else stored.T
    header = f"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n{axes[:2]} {stored.shape[0]} {axes[3:]} {stored.shape[1]}\n"
    (tmp_path / "a.hdr").write_bytes(
        header.encode() + b"".join(bytes([128 + value, 0, 0, 136]) for value in stored.flat)
    )
    np.testing.assert_allclose(read_image(tmp_path / "a.hdr")[..., 0], 128 + upright, atol=0.5)
