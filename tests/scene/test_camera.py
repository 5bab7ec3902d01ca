import numpy as np
import pytest

import tairt


def test_look_at_projects_target_to_the_center_and_up_to_the_top():
    camera = tairt.Camera.look_at((0, 0, 5), (0, 0, 0), fov=90, size=(200, 100))
    pixels, depth = camera.project([(0, 0, 0), (0, 5, 0), (5, 0, 0)])
    np.testing.assert_allclose(pixels, [(99.5, 49.5), (99.5, -0.5), (149.5, 49.5)])
    np.testing.assert_allclose(depth, 5)


def test_look_at_straight_down_has_negative_z_at_the_top():
    pixels, _ = tairt.Camera.look_at((0, 5, 0), (0, 0, 0), size=(11, 11)).project([(0, 0, 0), (1, 0, -1)])
    assert pixels[0].tolist() == [5, 5]
    assert pixels[1, 0] > 5 > pixels[1, 1]


def test_opengl_pose_looks_along_negative_z():
    camera = tairt.Camera.from_opengl(tairt.translate((0, 0, 5)), fov=40, size=(64, 48))
    expected = tairt.Camera.look_at((0, 0, 5), (0, 0, 0), size=(64, 48))
    np.testing.assert_allclose(camera.project((1, 2, -1))[0], expected.project((1, 2, -1))[0])


@pytest.mark.parametrize("ortho_height", [None, 3])
def test_unproject_inverts_project(ortho_height):
    camera = tairt.Camera.look_at((1, 2, 9), (0, 1, 0), ortho_height=ortho_height)
    points = np.random.default_rng(0).normal(size=(20, 3))
    pixels, depth = camera.project(points)
    np.testing.assert_allclose(camera.unproject(depth, pixels), points)


def test_resized_keeps_the_vertical_field_of_view():
    camera = tairt.Camera.look_at((0, 0, 5), (0, 0, 0), size=(30, 20)).resized((100, 40))
    np.testing.assert_allclose(camera.K, tairt.Camera.look_at((0, 0, 5), (0, 0, 0), size=(100, 40)).K)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"up": (0, 1, 0)}, "up: (0, 1, 0) is parallel to the view direction target - eye = (0, 5, 0)"),
        ({"target": (0, 0, 0)}, "target: (0, 0, 0) is the same point as eye"),
        ({"size": (20000, 20000)}, "size: 400,000,000 pixels exceeds the limit of 268,435,456"),
        ({"aperture": -1}, "aperture: expected a finite number from 0, got -1"),
    ],
)
def test_look_at_error_names_the_parameter_and_the_value(arguments, message):
    with pytest.raises(tairt.Error) as error_info:
        tairt.Camera.look_at(**{"eye": (0, 0, 0), "target": (0, 5, 0)} | arguments)
    assert str(error_info.value) == message
