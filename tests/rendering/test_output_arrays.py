"""Outputs in the caller's arrays and in tensors, and the output `camera_normal`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tairt
from tairt.scene.file_order import FileOrder
from tairt.scene.settings import OUTPUT_TYPES, OUTPUTS
from tests.support.helpers import ARCH, create_icosphere, create_scene

CAMERA = tairt.Camera.look_at((3, 1, 4), (0, 0, 0), size=(21, 13))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def renderer(any_material):
    ids = 2 * np.arange(320)
    scene = create_scene(
        create_icosphere().with_file_order(FileOrder(ids, ids, np.arange(162))),
        (create_icosphere(), None, tairt.translate((1, 0, -1))),
        tairt.PointLight((2, 4, 4), 30),
        camera=CAMERA,
    )
    scene.animate(scene.instances[0], translation=lambda time: (9 * time, 0, 0))
    return tairt.Renderer(scene, ARCH)


def test_camera_normal_is_in_the_space_of_the_camera():
    frame = tairt.Renderer(create_scene(tairt.Sphere(), camera=CAMERA), ARCH).render(outputs="camera_normal")
    assert list(frame.layers) == ["camera_normal"]
    assert_allclose(frame.camera_normal[6, 10], (0, 0, -1), atol=1e-5)
    assert frame.camera_normal[6, 12, 0] > 0.3
    assert frame.camera_normal[8, 10, 1] > 0.3
    assert not frame.camera_normal[0, 0].any()
    assert_allclose(frame.image()[6, 10], (128, 128, 255), atol=1)


@pytest.mark.parametrize("library_name", ["numpy", "torch"])
def test_out_receives_every_output(renderer, library_name):
    convert = np.asarray if library_name == "numpy" else pytest.importorskip("torch").from_numpy
    expected = renderer.render(outputs=OUTPUTS)
    out = {name: convert(np.ones((13, 21), dtype)) for name, dtype in OUTPUT_TYPES.items()}
    frame = renderer.render(out=out)
    for name, dtype in OUTPUT_TYPES.items():
        assert frame.layers[name] is out[name]
        assert expected.layers[name].dtype == dtype.base
        assert_allclose(np.asarray(out[name]), expected.layers[name], atol=1e-6, err_msg=name)
    assert (expected.primitive[expected.object == 0] % 2 == 0).all()


def test_one_tensor_in_out_makes_every_output_a_tensor(renderer, torch):
    batch = torch.zeros(2, 13, 21, 3)
    options = {"outputs": ("color", "depth"), "integrator": "path", "denoise": True, "samples": 2}
    frame = renderer.render(out={"color": batch[1]}, **options)
    expected = renderer.render(**options)
    assert_array_equal(batch[1].numpy(), expected.color)
    assert_array_equal(frame.depth.numpy(), expected.depth)
    assert not batch[0].any()


def test_frame_of_tensors_is_saved_like_one_of_arrays(renderer, torch):
    if ARCH == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no CUDA device")
    outputs = ("color", "position", "flow")
    frame = renderer.render(outputs=outputs, as_tensors=True)
    assert {(type(layer), layer.device.type) for layer in frame.layers.values()} == {(torch.Tensor, ARCH)}
    assert frame.position.dtype == torch.float64
    assert frame.encode("a.png") == renderer.render(outputs=outputs).encode("a.png")
    assert isinstance(frame.to_numpy().flow, np.ndarray)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": np.zeros((13, 21))}, "out: expected a dictionary"),
        ({"out": {"depth": np.zeros((13, 21))}}, r"out\['depth'\]: expected a NumPy array of float32"),
        ({"out": {"depth": np.zeros((21, 13), np.float32)}}, r"expected shape \(13, 21\)"),
        ({"out": {"depth": np.zeros((21, 13), np.float32).T}}, "C-contiguous"),
        ({"out": {"depth": np.zeros((13, 21), np.float32)}, "outputs": "normal"}, "the outputs are only normal"),
        ({"out": {"dept": np.zeros((13, 21), np.float32)}}, "dept"),
    ],
)
def test_invalid_out_is_rejected(renderer, options, message):
    with pytest.raises(tairt.Error, match=message):
        renderer.render(**options)
