import imageio.v3 as iio
import numpy as np
import OpenImageIO as oiio
import pytest

import tairt
from tairt.core.color import decode_srgb, quantize_to_uint8
from tests.support.helpers import create_front_camera

AOVS = {
    "depth": np.array([[0.5, np.inf], [1.2345678, 65]], np.float32),
    "label": np.array([[0, -1], [65534, 7]], np.int32),
    "primitive": np.array([[2**24 + 1, -1], [0, 3]], np.int32),
    "position": np.random.default_rng(0).random((2, 2, 3), np.float32) + np.array([5e5, 0, 4e6]),
}


def create_frame(**aovs):
    layers = {"color": np.full((2, 2, 3), 0.214, np.float32), "alpha": np.ones((2, 2), np.float32)} | aovs
    return tairt.Frame(layers, create_front_camera(2), tairt.Settings(outputs=tuple(layers)), 1)


def test_quantization_round_trips_every_level_and_rounds_to_nearest():
    assert quantize_to_uint8(decode_srgb(np.arange(256, dtype=np.uint8))).tolist() == list(range(256))
    encoded = np.linspace(0, 1, 100_000)
    assert np.abs(quantize_to_uint8(decode_srgb(encoded)) - 255 * encoded).max() < 0.57
    assert quantize_to_uint8(np.array([-1, 7, np.inf])).tolist() == [0, 255, 255]


@pytest.mark.parametrize("suffix", [".png", ".JPG", ".ppm"])
def test_save_writes_the_image_and_a_preview_per_aov(tmp_path, suffix):
    paths = create_frame(**AOVS).save(tmp_path / "new" / f"a{suffix}")
    assert [path.stem for path in paths] == ["a", "a.alpha", "a.depth", "a.label", "a.primitive", "a.position"]
    assert np.abs(iio.imread(paths[0]).astype(int) - 127).max() <= 1


def test_frame_has_a_png_representation_for_notebooks():
    assert create_frame()._repr_png_().startswith(b"\x89PNG")


def test_npz_is_lossless(tmp_path):
    frame = create_frame(**AOVS)
    with np.load(frame.save(tmp_path / "a.npz")[0]) as archive:
        for name, expected in frame.layers.items():
            np.testing.assert_array_equal(archive[name], expected, strict=True)


def test_exr_is_lossless_with_its_residual_layers(tmp_path):
    frame = create_frame(**AOVS)
    image = oiio.ImageInput.open(str(frame.save(tmp_path / "a.exr")[0]))

    def read_channel(name):
        index = image.spec().channelindex(name)
        return image.read_image(0, 0, index, index + 1, "float")[..., 0].astype(float)

    expected_channels = {"G": frame.color[..., 1], "A": frame.alpha, "depth": frame.depth, "label": frame.label}
    for name, expected in expected_channels.items():
        np.testing.assert_array_equal(read_channel(name), expected)
    np.testing.assert_array_equal(read_channel("primitive") + read_channel("primitive_rest"), frame.primitive)
    np.testing.assert_array_equal(read_channel("position.Z") + read_channel("position_rest.Z"), frame.position[..., 2])


def test_depth_scale_writes_16_bit_pngs(tmp_path):
    create_frame(depth=AOVS["depth"], label=AOVS["label"]).save(tmp_path / "a.png", depth_scale=1000)
    assert iio.imread(tmp_path / "a.depth.png").tolist() == [[500, 0], [1235, 65000]]
    assert iio.imread(tmp_path / "a.label.png").tolist() == [[1, 0], [65535, 8]]


@pytest.mark.parametrize(("name", "depth_scale"), [("depth", 2000), ("depth", 0.1), ("primitive", 1)])
def test_values_outside_16_bits_raise_and_write_nothing(tmp_path, name, depth_scale):
    with pytest.raises(tairt.Error, match=f"{name} .*16-bit"):
        create_frame(**{name: AOVS[name]}).save(tmp_path / "a.png", depth_scale=depth_scale)
    assert list(tmp_path.iterdir()) == []


def test_save_replaces_its_own_side_file_but_not_a_users(tmp_path):
    create_frame(depth=AOVS["depth"]).save(tmp_path / "a.jpg")
    create_frame(depth=AOVS["depth"].T).save(tmp_path / "a.jpg")
    (tmp_path / "b.depth.jpg").write_text("user content")
    with pytest.raises(tairt.Error, match=r"b\.depth\.jpg: tairt did not write"):
        create_frame(depth=AOVS["depth"]).save(tmp_path / "b.jpg")
    assert [path.read_text() for path in tmp_path.glob("b.*")] == ["user content"]
