import pickle

import numpy as np
import pytest

import tairt
from tests.support.sample_cameras import LENS_NAMES, SIZE, K, create_lens_camera, project_with_opencv

PIXELS = np.dstack(np.meshgrid(*map(np.arange, SIZE)))


def create_camera_at_origin(distortion, model="pinhole"):
    return tairt.Camera.from_opencv(K, np.eye(3), np.zeros(3), SIZE, distortion, model)


@pytest.mark.parametrize("name", LENS_NAMES)
def test_generated_rays_project_to_their_pixels_as_in_opencv(name):
    camera = create_lens_camera(name)
    origins, directions = camera.generate_rays()
    has_ray = np.isfinite(directions).all(axis=-1)
    assert has_ray.all() == ("fold" not in name and name != "equidistant fisheye")
    points = (origins + 3 * directions)[has_ray]
    np.testing.assert_allclose(np.linalg.norm(directions[has_ray], axis=1), 1)
    np.testing.assert_allclose(project_with_opencv(camera, points), PIXELS[has_ray], atol=1e-7)
    pixels, is_valid = camera.project_points(points)
    assert is_valid.all()
    np.testing.assert_allclose(pixels, PIXELS[has_ray], atol=1e-7)


@pytest.mark.parametrize("name", LENS_NAMES)
def test_valid_points_are_on_the_rays_of_their_pixels(name):
    camera = create_lens_camera(name)
    offsets = np.random.default_rng(0).normal(size=(3000, 3))
    pixels, is_valid = camera.project_points(camera.eye + offsets)
    assert np.isnan(pixels[~is_valid]).all()
    is_near_image = (np.abs(pixels) < 300).all(axis=1)
    assert is_near_image.sum() > 200
    distances = np.linalg.norm(offsets[is_near_image], axis=1)
    points = camera.unproject(distances, pixels[is_near_image], is_distance=True)
    np.testing.assert_allclose(points, camera.eye + offsets[is_near_image], atol=1e-6)


def test_valid_range_ends_at_the_first_fold():
    camera = create_camera_at_origin((-1 / 3, 0, 0, 0))  # r - r^3 / 3 has its maximum of 2 / 3 at r = 1
    points = [(0.9999, 0, 1), (1.0001, 0, 1), (2, 0, 1), (0, 0, -1), (0, 0, 0), (np.inf, 0, 1)]
    assert camera.project_points(points)[1].tolist() == [True, False, False, False, False, False]
    directions = camera.generate_rays([K[:2, 2] + (K[0, 0] * radius, 0) for radius in (0.6666, 0.6667, 5)])[1]
    assert np.isfinite(directions).all(axis=1).tolist() == [True, False, False]


@pytest.mark.parametrize("ortho_height", [None, 3])
def test_project_points_rejects_points_behind_a_linear_camera(ortho_height):
    camera = tairt.Camera.look_at((0, 0, 5), (0, 0, 0), size=(9, 9), ortho_height=ortho_height)
    pixels, is_valid = camera.project_points([(0, 0, 0), (0, 0, 6), (1, 0, 5)])
    assert is_valid.tolist() == [True, False, False]
    assert pixels[0].tolist() == [4, 4]
    origin, direction = camera.generate_rays((1, 7))
    np.testing.assert_allclose(camera.project_points(origin + 2 * direction)[0], (1, 7))


def test_fisheye_fov_spans_the_image_height():
    camera = tairt.Camera.look_at((0, 0, 0), (0, 0, -1), fov=270, size=(90, 60), projection="fisheye")
    np.testing.assert_allclose(camera.project_points((0, 1, 1))[0], (44.5, -0.5))


def test_panorama_covers_the_sphere_at_every_size():
    camera = tairt.Camera.look_at((0, 0, 0), (0, 0, -1), projection="equirectangular").resized((40, 10))
    pixels, _ = camera.project_points([(0, 0, -1), (1, 0, 0), (-1, 0, 0), (0, 1, -1)])
    np.testing.assert_allclose(pixels, [(19.5, 4.5), (29.5, 4.5), (9.5, 4.5), (19.5, 2)])
    with pytest.raises(tairt.Error, match=r"no z-depth.*distance"):
        camera.unproject(np.ones((10, 40)))


def test_distortion_accepts_the_arrays_of_opencv_and_survives_copies():
    camera = create_camera_at_origin(np.array([[0.1] * 12 + [0, 0]]))
    assert pickle.loads(pickle.dumps(camera.resized((50, 50)))).distortion.tolist() == [0.1] * 12
    assert not camera.is_linear
    assert create_camera_at_origin(np.zeros((5, 1))).is_linear


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"distortion": (0.1, 0, 0)}, "distortion: expected 4, 5, 8, 12 or 13 coefficients"),
        ({"distortion": np.zeros((2, 2))}, "distortion: expected a vector"),
        ({"distortion": (np.nan, 0, 0, 0)}, "distortion: NaN"),
        ({"distortion": [0.1] * 14}, "distortion: a tilted sensor"),
        ({"distortion": [0.1] * 5, "projection": "fisheye"}, "model fisheye, got 5"),
        ({"distortion": [0.1] * 4, "projection": "equirectangular"}, "model equirectangular, got 4"),
        ({"distortion": [0.1] * 4, "ortho_height": 1}, "an orthographic camera cannot have distortion"),
        ({"projection": "fisheye", "ortho_height": 1}, "projection: 'fisheye' cannot have an ortho_height"),
        ({"projection": "orthographic"}, "needs an ortho_height"),
        ({"projection": "fisheye", "fov": 361}, "fov: "),
        ({"projection": "cube"}, "projection: unknown"),
    ],
)
def test_look_at_rejects_invalid_lenses(arguments, message):
    with pytest.raises(tairt.Error, match=message):
        tairt.Camera.look_at((0, 0, 5), (0, 0, 0), **arguments)


def test_panorama_refuses_fov():
    with pytest.raises(tairt.Error, match="fov: a panorama shows every direction"):
        tairt.Camera.look_at((0, 0, 1), (0, 0, 0), fov=90, projection="equirectangular")


def test_unproject_names_mismatched_shapes():
    with pytest.raises(tairt.Error, match=r"depth and pixels do not broadcast: \[\(5,\), \(4,\)\]"):
        tairt.Camera.look_at((0, 0, 1), (0, 0, 0)).unproject(np.ones(5), np.ones((4, 2)))
