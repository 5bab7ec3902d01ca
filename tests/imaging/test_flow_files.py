"""The files and the preview of the optical flow."""

import imageio.v3 as iio
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tairt
from tairt.imaging.frame import list_output_files

FLOW = np.float32([[(2, 0), (0, 2), (-2, 0)], [(0, 0), (1, 0), (np.nan, np.nan)]])


def create_frame(**layers):
    camera = tairt.Camera.look_at((0, 0, 1), (0, 0, 0), size=(3, 2))
    return tairt.Frame(layers, camera, tairt.Settings(outputs=tuple(layers)), 1)


def test_preview_has_the_colors_of_the_middlebury_wheel():
    expected = [[(255, 0, 0), (255, 229, 0), (0, 209, 255)], [(255, 255, 255), (255, 127, 127), (0, 0, 0)]]
    assert_allclose(create_frame(flow=FLOW).image(), expected, atol=1)


def test_vector_beyond_the_image_does_not_set_the_scale_of_the_preview():
    flow = FLOW.copy()
    flow[1, 0] = (1e5, 0)
    assert_allclose(create_frame(flow=flow).image()[:, 0], [(255, 0, 0), (191, 0, 0)], atol=1)


@pytest.mark.parametrize(
    ("name", "expected_names"),
    [
        ("a.png", ["a.png", "a.flow_occlusion.png", "a.flo"]),
        ("a.flo", ["a.flo", "a.flow.png", "a.flow_occlusion.png"]),
    ],
)
def test_opencv_reads_the_flo_file(tmp_path, name, expected_names):
    cv2 = pytest.importorskip("cv2")
    frame = create_frame(flow=FLOW, flow_occlusion=np.isnan(FLOW[..., 0]))
    paths = frame.save(tmp_path / name)
    assert [path.name for path in paths] == expected_names
    assert paths == list_output_files(tmp_path / name, frame.settings.outputs)
    assert_array_equal(cv2.readOpticalFlow(str(tmp_path / "a.flo")), np.nan_to_num(FLOW, nan=1e10))
    assert iio.imread(tmp_path / "a.flow_occlusion.png").tolist() == [[0, 0, 0], [0, 0, 255]]


def test_layered_formats_store_the_flow(tmp_path):
    import OpenImageIO as oiio

    layers = {"flow": FLOW, "flow_occlusion": np.isnan(FLOW[..., 0]), "camera_normal": np.ones((2, 3, 3), np.float32)}
    frame = create_frame(**layers)
    assert_array_equal(np.load(frame.save(tmp_path / "a.npz")[0])["flow"], FLOW)
    image = oiio.ImageBuf(str(frame.save(tmp_path / "a.exr")[0]))
    channels = dict(zip(image.spec().channelnames, np.moveaxis(image.get_pixels(), -1, 0), strict=True))
    assert_array_equal(channels["flow.V"], FLOW[..., 1])
    assert_array_equal(channels["flow_occlusion"], frame.flow_occlusion)
    assert channels["camera_normal.Z"].all()


def test_flo_file_needs_the_flow(tmp_path):
    with pytest.raises(tairt.Error, match="needs the output flow, got depth"):
        create_frame(depth=FLOW[..., 0]).save(tmp_path / "a.flo")
