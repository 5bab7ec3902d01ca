"""The options eye, target and fov."""

import numpy as np
import pytest

import tairt
from tairt.studio.studio import aim_studio_lights, keep_floor_below
from tairt.studio.viewpoint import aim_scene, find_up_axis, get_target
from tests.support.helpers import ROOT

SPHERE = tairt.Sphere((10, 20, 30), 2)


def assert_same_camera(actual, expected):
    np.testing.assert_allclose(actual.world_from_camera, expected.world_from_camera, atol=1e-12)
    np.testing.assert_allclose(actual.K, expected.K)


@pytest.mark.parametrize(("up", "up_vector"), [("y", (0, 1, 0)), ("z", (0, 0, 1)), ("-x", (-1, 0, 0))])
def test_eye_target_and_fov_are_those_of_look_at_in_the_models_coordinates(up, up_vector):
    scene = tairt.in_studio(SPHERE, up=up, eye=(1, 2, 3), target=(9, 20, 31), fov=33, size=(40, 30))
    assert_same_camera(scene.camera, tairt.Camera.look_at((1, 2, 3), (9, 20, 31), up_vector, 33, (40, 30)))
    assert find_up_axis(scene) == up


def test_eye_alone_faces_the_center_and_target_alone_keeps_the_direction():
    np.testing.assert_allclose(get_target(tairt.in_studio(SPHERE, eye=(1, 2, 3)).camera), SPHERE.center)
    camera = tairt.in_studio(SPHERE, target=(10, 21, 30), view=(90, 0)).camera
    np.testing.assert_allclose(get_target(camera), (10, 21, 30))
    np.testing.assert_allclose(camera.world_from_camera[:3, 2], (-1, 0, 0), atol=1e-12)


def test_fov_alone_keeps_the_model_framed():
    distances = [tairt.in_studio(SPHERE, fov=fov).camera.focus for fov in (5, 10)]
    assert distances[0] / distances[1] == pytest.approx(2, rel=0.02)


def test_camera_above_the_model_has_x_to_the_right():
    camera = tairt.in_studio(SPHERE, up="z", eye=(10, 20, 50), target=SPHERE.center).camera
    np.testing.assert_allclose(camera.world_from_camera[:3, :3], np.diag([1, -1, -1]), atol=1e-12)


@pytest.mark.parametrize("view", [None, (100, 0)])
def test_aiming_a_studio_equals_creating_it_with_that_view(view):
    options = {"eye": (3, 25, 20), "target": (10, 20, 30), "fov": 20}
    expected = tairt.in_studio(SPHERE, view=view, **options)
    scene = tairt.in_studio(SPHERE)
    aim_scene(scene, **options)
    aim_studio_lights(scene, view)
    assert_same_camera(scene.camera, expected.camera)
    np.testing.assert_allclose(scene.lights[0].position, expected.lights[0].position)
    assert scene.environment.rotation == expected.environment.rotation
    assert scene.environment.rotation == pytest.approx(100 if view else np.degrees(np.arctan2(-7, -10)))


def test_floor_stays_below_the_camera_and_returns_to_the_model():
    expected_floor = tairt.in_studio(SPHERE).floor
    scene = tairt.in_studio(SPHERE, eye=(10, 5, 40))
    assert scene.floor.point[1] < 5
    keep_floor_below(scene, np.array([10, 25, 40]))
    np.testing.assert_array_equal(scene.floor.point, expected_floor.point)


@pytest.mark.parametrize("name", ["bunny.toml", "sphere_tour.toml"])
def test_options_replace_the_camera_of_a_scene_file_at_every_time(name):
    scene = tairt.load(ROOT / "scenes" / name, eye=(1, 2, 3), target=(0, 1, 0), fov=30, size=(20, 10))
    scene.set_time(0.7)
    assert_same_camera(scene.camera, tairt.Camera.look_at((1, 2, 3), (0, 1, 0), fov=30, size=(20, 10)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eye": (1, 2)}, "eye: expected 3 numbers"),
        ({"eye": (1, 2, 3), "target": (1, 2, 3)}, "same point as eye"),
        ({"fov": 0}, "fov: expected"),
        ({"floor": "no"}, "floor: expected true or false"),
    ],
)
def test_invalid_option_is_named_in_the_error(options, message):
    with pytest.raises(tairt.Error, match=message):
        tairt.in_studio(SPHERE, **options)
