import pickle

import numpy as np
import pytest

import tairt
from tairt.core.transforms import transform_points
from tests.support.helpers import create_icosphere

SIZE = (60, 100)


@pytest.fixture
def elongated_mesh():
    sphere = create_icosphere()
    return sphere.with_vertices(sphere.vertices * (5, 1, 0.3) + 7)


@pytest.fixture(params=["rotating model", "orbiting camera"])
def turntable_scene(request, elongated_mesh):
    scene = tairt.in_studio(elongated_mesh, size=SIZE)
    if request.param == "orbiting camera":
        scene.floor = None
    tairt.turntable(scene, 12)
    return scene


def project_in_view(camera, points):
    """Project `points`, and assert that all are inside the image."""
    pixels, depths = camera.project(points)
    assert depths.min() > 0
    assert pixels.min() > 0
    assert (pixels < np.subtract(SIZE, 1)).all()
    return pixels


def project_frame(scene, mesh, frame_index):
    scene.set_time(frame_index / scene.settings.fps)
    return project_in_view(scene.camera, transform_points(scene.instances[0].transform, mesh.vertices))


def test_views_contain_the_model_and_stay_above_the_floor(elongated_mesh):
    scene = tairt.in_studio(elongated_mesh, size=SIZE)
    cameras = tairt.views(scene, 20)
    assert list(cameras)[::19] == ["view_0000", "view_0019"]
    for camera in cameras.values():
        project_in_view(camera, elongated_mesh.vertices)
        assert camera.eye[1] > scene.floor.point[1]


def test_turntable_loops_with_the_model_in_view(turntable_scene, elongated_mesh):
    pixels = [project_frame(turntable_scene, elongated_mesh, frame_index) for frame_index in range(13)]
    np.testing.assert_allclose(pixels[12], pixels[0], atol=1e-9)
    assert np.abs(pixels[6] - pixels[0]).max() > 10


def test_pickled_turntable_has_the_same_animation(turntable_scene, elongated_mesh):
    restored = pickle.loads(pickle.dumps(turntable_scene))
    expected = project_frame(turntable_scene, elongated_mesh, 5)
    np.testing.assert_array_equal(project_frame(restored, elongated_mesh, 5), expected)


def test_turntable_gives_a_notice_when_it_replaces_a_camera_animation(elongated_mesh):
    scene = tairt.in_studio(elongated_mesh)
    scene.animate_camera(eye=lambda time: (time, 0, 30), target=(0, 0, 0))
    with pytest.warns(tairt.Notice, match="replaces the animation of the camera 'camera'"):
        tairt.turntable(scene, 12)


def test_turntable_gives_a_notice_when_it_truncates_an_animation(elongated_mesh):
    scene = tairt.in_studio(elongated_mesh)
    scene.animate(scene.instances[0], scale=tairt.Keyframes([0, 1], [1, 2]))
    with pytest.warns(tairt.Notice, match="shows 12 of the animation's 30 frames"):
        tairt.turntable(scene, 12)


@pytest.mark.parametrize("elevation", [-90, 90])
def test_views_at_a_pole_look_along_the_up_axis_of_a_studio_without_a_floor(elevation):
    scene = tairt.in_studio(tairt.Sphere((1, 2, 3), 1), up="z", floor=False)
    for camera in tairt.views(scene, 3, elevation=elevation, distance=5).values():
        np.testing.assert_allclose(camera.eye, (1, 2, 3 + 5 * np.sign(elevation)), atol=1e-9)


def test_random_views_have_one_camera_in_each_stratum_and_follow_the_seed():
    scene = tairt.in_studio(tairt.Sphere((0, 0, 0), 1), floor=False)
    eyes, same_eyes, other_eyes = (
        np.array([camera.eye for camera in tairt.views(scene, 8, distance=1, seed=seed).values()]) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(eyes, same_eyes)
    assert not np.allclose(eyes, other_eyes)
    assert sorted(np.floor(4 * eyes[:, 1])) == list(range(-4, 4))
    assert sorted(np.floor(4 / np.pi * np.arctan2(eyes[:, 0], eyes[:, 2]))) == list(range(-4, 4))


def test_turntable_without_fit_keeps_the_camera():
    scene = tairt.in_studio(tairt.Sphere((0, 0, 0), 1), eye=(0, 1, 9))
    tairt.turntable(scene, 4, fit=False)
    np.testing.assert_allclose(scene.camera.eye, (0, 1, 9))
