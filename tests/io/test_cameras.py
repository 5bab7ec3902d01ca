import json
import math
import struct

import attrs
import cv2
import imageio.v3 as iio
import numpy as np
import pytest

import tairt
from tairt.core.input_files import is_input, track_inputs
from tairt.io.cameras import encode_cameras
from tairt.io.cameras.bop import format_bop_camera
from tests.support.sample_cameras import LENS_NAMES, create_lens_camera

COLMAP_CAMERAS = "# id model width height\r\n1 PINHOLE 64 48 50 60 30.5 20.5\r\n2 SIMPLE_RADIAL 64 48 50 32 24 0\r\n"
COLMAP_IMAGES = """# two lines for each image
1 0.70710678 0 0.70710678 0 0 0 5 1 left/a b.JPG
1 2 -1 3.5 4 7 1 2 -1 3 4 5
2 1 0 0 0 0 0 5 2 7.png

"""
POSE = tairt.translate((0, 0, 4)).tolist()
LENS = {"w": 64, "h": 36, "fl_x": 64, "fl_y": 64, "cx": 32, "cy": 18}


def write_colmap_model(directory, cameras_text=COLMAP_CAMERAS, images_text=COLMAP_IMAGES):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "cameras.txt").write_text(cameras_text)
    (directory / "images.txt").write_text(images_text)
    return directory


def write_binary_colmap_model(directory, model_id=1, parameters=(50, 60, 32, 24)):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "cameras.bin").write_bytes(
        struct.pack(f"<QIiQQ{len(parameters)}d", 1, 7, model_id, 64, 48, *parameters)
    )
    image = struct.pack("<I7dI", 3, 1, 0, 0, 0, 0, 0, 5, 7)
    keypoints = struct.pack("<Q2dq", 1, 3.5, 4.5, -1)
    (directory / "images.bin").write_bytes(
        struct.pack("<Q", 2) + image + b"b.jpg\0" + keypoints + image + b"a\0" + bytes(8)
    )
    return directory


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def write_nerf_file(directory, top_level=None, **frame_keys):
    frame = {"file_path": "./train/r_0", "transform_matrix": POSE} | frame_keys
    return write_json(directory / "transforms.json", (top_level or {"camera_angle_x": np.pi / 2}) | {"frames": [frame]})


def load_nerf_camera(directory, top_level, **frame_keys):
    return tairt.load_cameras(write_nerf_file(directory, top_level, **frame_keys))["train/r_0"]


def write_image(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    iio.imwrite(path, np.zeros((size[1], size[0], 3), np.uint8))


def assert_cameras_equal(camera, expected):
    for name in ("world_from_camera", "K", "distortion", "aperture"):
        np.testing.assert_allclose(getattr(camera, name), getattr(expected, name), atol=1e-12, strict=True)
    assert (camera.size, camera.model, camera.orthographic) == (expected.size, expected.model, expected.orthographic)


def test_colmap_cameras_are_sorted_by_name_and_project_correctly(tmp_path):
    cameras = tairt.load_cameras(write_colmap_model(tmp_path))
    assert list(cameras) == ["7", "left/a b"]
    assert cameras["7"].is_linear
    np.testing.assert_allclose(cameras["left/a b"].project((0, 1, 1))[0], (40, 32), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "model_id", "focal_lengths", "coefficients", "model", "distortion"),
    [
        ("SIMPLE_PINHOLE", 0, [50], [], "pinhole", []),
        ("PINHOLE", 1, [50, 60], [], "pinhole", []),
        ("SIMPLE_RADIAL", 2, [50], [1], "pinhole", [1, 0, 0, 0]),
        ("RADIAL", 3, [50], [1, 2], "pinhole", [1, 2, 0, 0]),
        ("OPENCV", 4, [50, 60], [1, 2, 3, 4], "pinhole", [1, 2, 3, 4]),
        ("OPENCV_FISHEYE", 5, [50, 60], [1, 2, 3, 4], "fisheye", [1, 2, 3, 4]),
        ("FULL_OPENCV", 6, [50, 60], [1, 2, 3, 4, 5, 6, 7, 8], "pinhole", [1, 2, 3, 4, 5, 6, 7, 8]),
        ("SIMPLE_RADIAL_FISHEYE", 8, [50], [1], "fisheye", [1, 0, 0, 0]),
        ("RADIAL_FISHEYE", 9, [50], [1, 2], "fisheye", [1, 2, 0, 0]),
        ("THIN_PRISM_FISHEYE", 10, [50, 60], [1, 2, 3, 4, 5, 6, 7, 8], "fisheye", [1, 2, 5, 6, 3, 4, 7, 8]),
    ],
)
def test_colmap_models_have_opencv_parameters(tmp_path, name, model_id, focal_lengths, coefficients, model, distortion):
    parameters = [*focal_lengths, 32, 24, *coefficients]
    text = f"7 {name} 64 48 {' '.join(map(str, parameters))}"
    intrinsics = [[50, 0, 31.5], [0, focal_lengths[-1], 23.5], [0, 0, 1]]
    expected = tairt.Camera.from_opencv(intrinsics, np.eye(3), (0, 0, 5), (64, 48), distortion, model)
    for directory in (
        write_colmap_model(tmp_path / "text", text, "3 1 0 0 0 0 0 5 7 a.png"),
        write_binary_colmap_model(tmp_path / "binary", model_id, parameters),
    ):
        assert_cameras_equal(tairt.load_cameras(directory)["a"], expected)


@pytest.mark.parametrize(
    "separator",
    ["\n\n", "\n", "\n0 0 -1 0 0 -1 0 0 -1 0 0 -1\n", "\n\n1.5 2 -1 3 4 5\n\n", "\r\n# comment\r\n8 9 -1\r\n"],
)
def test_colmap_images_may_have_numeric_names(tmp_path, separator):
    images = separator.join(["1 0 1 0 0 0 0 4 1 a.jpg", "2 0 1 0 0 0 0 5 1 0001 2", "3 0 1 0 0 0 0 5 1 7", ""])
    assert list(tairt.load_cameras(write_colmap_model(tmp_path, images_text=images))) == ["0001 2", "7", "a"]


def test_colmap_camera_that_is_not_supported_is_an_error_only_if_it_is_used(tmp_path):
    unused_camera = "3 FOV 64 48 50 50 32 24 0.9\n"
    assert len(tairt.load_cameras(write_colmap_model(tmp_path, COLMAP_CAMERAS + unused_camera))) == 2
    with pytest.raises(tairt.Error, match=r"cameras\.txt: line 1: the camera model FOV is not supported"):
        tairt.load_cameras(write_colmap_model(tmp_path, unused_camera, "1 1 0 0 0 0 0 5 3 a.png"))


@pytest.mark.parametrize(
    ("camera_line", "image_line", "message"),
    [
        ("1 RADIAL 64 48 50 32 24 0.1", "1 1 0 0 0 0 0 5 1 a", r"cameras\.txt: line 1: RADIAL has .*got 4 numbers"),
        ("1 PINHOLE 64 48 50 50 32 24", "1 1 0 0 0 0 0 5 2 a", r"images\.txt: line 1: cameras\.txt has no camera 2"),
        ("1 PINHOLE 64 48 50 50 32 24", "1 0 0 0 0 0 0 5 1 a", r"images\.txt: line 1: the quaternion is zero"),
        ("1 PINHOLE 64 48 50 50 32 24", "1 1 0 0 0 0 0 5 1 a\n\n2 1 0 0 0 0 0 5 1", r"line 3: .*got 9 fields"),
    ],
)
def test_invalid_colmap_text_raises_an_error_with_its_line(tmp_path, camera_line, image_line, message):
    with pytest.raises(tairt.Error, match=message):
        tairt.load_cameras(write_colmap_model(tmp_path, camera_line, image_line))


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin"])
def test_every_truncation_of_a_binary_colmap_file_is_an_error(tmp_path, name):
    path = write_binary_colmap_model(tmp_path) / name
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(tairt.Error, match=rf"{name}: .*truncated"):
            tairt.load_cameras(tmp_path)


def test_directory_of_a_data_set_selects_its_camera_file(tmp_path):
    with pytest.raises(tairt.Error, match="the directory has no cameras.txt, cameras.bin, transforms.json"):
        tairt.load_cameras(tmp_path)
    write_json(tmp_path / "transforms_train.json", {})
    with pytest.raises(tairt.Error, match="name one of the files transforms_train.json"):
        tairt.load_cameras(tmp_path)
    model_directory = write_binary_colmap_model(tmp_path / "sparse" / "0")
    for path in (tmp_path, tmp_path / "sparse", model_directory / "images.bin"):
        assert list(tairt.load_cameras(path)) == ["a", "b"]
    (tmp_path / "sparse" / "1").mkdir()
    with pytest.warns(tairt.Notice, match="several COLMAP models"):
        tairt.load_cameras(tmp_path)
    write_nerf_file(tmp_path, LENS)
    assert list(tairt.load_cameras(tmp_path)) == ["train/r_0"]


def test_nerf_camera_without_a_size_or_an_image_projects_to_800_pixels(tmp_path):
    with pytest.warns(tairt.Notice, match=r"\(800, 800\) is assumed"):
        camera = load_nerf_camera(tmp_path, None)
    np.testing.assert_allclose(camera.project([(0, 0, 0), (4, 4, 0)])[0], [(399.5, 399.5), (799.5, -0.5)])


def test_nerf_camera_without_a_size_has_that_of_its_image(tmp_path):
    write_image(tmp_path / "train" / "r_0.png", (64, 36))
    camera = load_nerf_camera(tmp_path, None)
    assert (camera.size, camera.K[0, 0]) == ((64, 36), pytest.approx(32))
    assert tairt.load_cameras(tmp_path, (10, 10))["train/r_0"].size == (10, 10)
    write_nerf_file(tmp_path, {"fl_x": 50})  # in the image's pixels
    assert tairt.load_cameras(tmp_path, (10, 10))["train/r_0"].size == (64, 36)


@pytest.mark.parametrize(
    ("top_level", "frame", "focal_lengths"),
    [
        (LENS, {"camera_angle_x": math.pi / 2}, (32, 32)),
        ({"camera_angle_y": math.pi / 2}, {}, (18, 18)),
        ({"x_fov": 90}, {}, (32, 32)),
        ({"x_fov": 90, "y_fov": 90}, {}, (32, 18)),
        ({"fl_y": 70}, {"fl_x": 50}, (50, 70)),
        ({"fl_x": "80", "w": "64", "h": "36.0", "camera_angle_x": 1}, {}, (80, 80)),
    ],
)
def test_nerf_focal_length_has_several_forms(tmp_path, top_level, frame, focal_lengths):
    camera = load_nerf_camera(tmp_path, {"w": 64, "h": 36} | top_level, **frame)
    np.testing.assert_allclose(camera.K[:2], [[focal_lengths[0], 0, 31.5], [0, focal_lengths[1], 17.5]])


@pytest.mark.parametrize(
    ("keys", "model", "distortion"),
    [
        ({"k1": 1, "k2": 2, "k3": 0, "k4": 0, "p1": 3, "p2": 4, "is_fisheye": False}, "pinhole", [1, 2, 3, 4]),
        ({"camera_model": "OPENCV", "distortion_params": [1, 2, 3, 0, 5, 6]}, "pinhole", [1, 2, 5, 6, 3]),
        ({"camera_model": "OPENCV", "k4": 4}, "pinhole", [0] * 12 + [4]),
        ({"camera_model": "FULL_OPENCV", "k4": 4}, "pinhole", [0, 0, 0, 0, 0, 4, 0, 0]),
        ({"k1": 1, "k2": 2, "k3": 3, "k4": 4, "p1": 0, "p2": 0, "is_fisheye": True}, "fisheye", [1, 2, 3, 4]),
        ({"camera_model": "OPENCV_FISHEYE", "distortion_params": [1, 2, 3, 4, 0, 0]}, "fisheye", [1, 2, 3, 4]),
        ({"k1": 0, "is_fisheye": True}, "fisheye", []),
    ],
)
def test_nerf_distortion_is_in_the_order_of_opencv(tmp_path, keys, model, distortion):
    for camera in (load_nerf_camera(tmp_path, LENS | keys), load_nerf_camera(tmp_path, LENS, **keys)):
        assert (camera.model, camera.distortion.tolist()) == (model, distortion)


def test_nerfstudio_k4_multiplies_the_eighth_power_of_the_radius(tmp_path):
    camera = load_nerf_camera(tmp_path, LENS | {"k4": 0.5})
    np.testing.assert_allclose(camera.project((2, 0, 0))[0], (31.5 + 64 * 0.5 * (1 + 0.5 * 0.5**8), 17.5))


@pytest.mark.parametrize(
    ("keys", "row"),
    [
        ({"latlong": True}, 11.5),
        ({"camera_model": "EQUIRECTANGULAR", "fl_x": 32, "fl_y": 36}, 11.5),
        ({"equirectangular": True}, 8.5),
    ],
)
def test_nerf_panoramas_cover_the_sphere(tmp_path, keys, row):
    right_and_30_degrees_up = (math.sqrt(3), 1, 4)
    camera = load_nerf_camera(tmp_path, LENS | keys)
    np.testing.assert_allclose(camera.project_points(right_and_30_degrees_up)[0], (47.5, row))


@pytest.mark.parametrize("keys", [{"orthographic": True}, {"camera_model": "ORTHOPHOTO"}])
def test_nerf_camera_may_be_orthographic(tmp_path, keys):
    assert load_nerf_camera(tmp_path, LENS | keys).orthographic


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"w": "wide"}, "w: expected a number"),
        ({"h": None}, "the key 'h' is missing"),
        ({"fl_x": None, "fl_y": None}, "expected one of the keys x_fov, fl_x"),
        ({"camera_model": "VR180_L"}, "unknown camera_model 'VR180_L'"),
        ({"ftheta_p0": 0}, "ftheta_p0: .*not supported"),
        ({"distortion_params": [1, 2]}, "distortion_params: expected 6 numbers, got 2"),
        ({"transform_matrix": [1, 2]}, "transform_matrix: expected 12 or 16 numbers"),
    ],
)
def test_invalid_nerf_frame_raises_an_error_with_its_key(tmp_path, keys, message):
    with pytest.raises(tairt.Error, match=rf"transforms\.json: frame 0: {message}"):
        load_nerf_camera(tmp_path, LENS, **keys)


def test_json_may_have_comments_and_a_byte_order_mark(tmp_path):
    path = write_nerf_file(tmp_path, LENS, file_path="a//b")
    path.write_text("\ufeff// comment\r\n" + path.read_text().replace('"w"', '/* " */ "w"'), encoding="utf-8")
    assert list(tairt.load_cameras(path)) == ["a/b"]


def test_written_cameras_round_trip_alone_and_together(tmp_path):
    cameras = {name: create_lens_camera(name) for name in LENS_NAMES}
    plain = tairt.Camera.look_at((1, 2, 3), (0, 0, 0))
    cameras |= {
        "plain": plain,
        "orthographic": tairt.Camera.look_at((1, 2, 3), (0, 0, 0), ortho_height=2),
        "skew and aperture": attrs.evolve(plain, K=[[50, 3, 40], [0, 60, 30], [0, 0, 1]], aperture=0.1),
        "r^8": attrs.evolve(plain, distortion=np.arange(13) / 100),
        "thin prism": attrs.evolve(plain, model="fisheye", distortion=np.arange(8) / 100),
        "part of a panorama": attrs.evolve(plain, model="equirectangular"),
    }
    for subset in (cameras, *({name: camera} for name, camera in cameras.items())):
        (tmp_path / "transforms.json").write_bytes(encode_cameras(subset))
        for name, camera in tairt.load_cameras(tmp_path).items():
            assert_cameras_equal(camera, cameras[name])


def test_written_frame_has_the_arguments_of_opencv_and_the_top_level_only_what_is_shared():
    camera = create_lens_camera("8 coefficients")
    document = json.loads(encode_cameras({"a": camera, "b": create_lens_camera("4 coefficients")}))
    assert document.keys() == {"camera_angle_x", "frames"}
    rotation, translation, intrinsics, distortion = (
        np.array(document["frames"][0][key]) for key in ("R", "t", "K", "distortion")
    )
    point = camera.unproject(2, (10, 20))
    pixel = cv2.projectPoints(point, cv2.Rodrigues(rotation)[0], translation, intrinsics, distortion)[0]
    np.testing.assert_allclose(pixel.ravel(), (10, 20))


@pytest.mark.parametrize(
    ("camera_type", "column"), [("perspective", 51.5), ("fisheye", 31.5 + 5 * math.pi), ("equirectangular", 39.5)]
)
def test_nerfstudio_camera_path_has_a_camera_for_each_frame(tmp_path, camera_type, column):
    frame = {"camera_to_world": np.ravel(POSE).tolist(), "fov": 90, "aspect": 1.6}
    document = {"camera_type": camera_type, "render_width": 64.0, "render_height": 40, "camera_path": [frame] * 2}
    cameras = tairt.load_cameras(write_json(tmp_path / "path.json", document))
    assert list(cameras) == ["00000", "00001"]
    np.testing.assert_allclose(cameras["00001"].project_points((4, 0, 0))[0], (column, 19.5))


def test_bop_cameras_round_trip_with_the_size_of_an_image_or_of_the_data_set(tmp_path):
    camera = tairt.Camera.look_at((100, 200, 900), (0, 0, 0), size=(64, 48))
    entry = format_bop_camera(camera, 1) | {"depth_scale": 0.1}
    path = write_json(tmp_path / "test" / "000001" / "scene_camera.json", {"10": entry, "9": entry})
    with pytest.warns(tairt.Notice, match=r"\(64, 48\) is assumed from cam_K"):
        assert_cameras_equal(tairt.load_cameras(path)["000010"], camera)
    assert tairt.load_cameras(path, (30, 20))["000009"].size == (30, 20)
    write_json(tmp_path / "camera.json", {"width": 70, "height": 50})
    write_image(path.parent / "rgb" / "000010.jpg", (66, 44))
    sizes = [(name, camera.size) for name, camera in tairt.load_cameras(path.parent).items()]
    assert sizes == [("000009", (70, 50)), ("000010", (66, 44))]


def test_bop_camera_without_a_pose_is_at_the_origin(tmp_path):
    path = write_json(tmp_path / "scene_camera.json", {"0": {"cam_K": [50, 0, 30, 0, 50, 20, 0, 0, 1]}})
    with pytest.warns(tairt.Notice, match="no cam_R_w2c"):
        camera = tairt.load_cameras(path, (64, 48))["000000"]
    np.testing.assert_allclose(camera.project((1, 2, 10))[0], (35, 30))


@pytest.mark.parametrize(("name", "message"), [("pole", "has distortion"), ("fisheye", "has the model fisheye")])
def test_bop_refuses_lenses_that_cam_k_cannot_describe(name, message):
    with pytest.raises(tairt.Error, match=message):
        format_bop_camera(create_lens_camera(name), 1000)


def test_existing_images_of_camera_files_are_inputs(tmp_path):
    image_paths = [tmp_path / "train" / "r_0.png", tmp_path / "images" / "left" / "a b.JPG"]
    for path in image_paths:
        path.parent.mkdir(parents=True)
        path.touch()
    with track_inputs():
        tairt.load_cameras(write_nerf_file(tmp_path, LENS))
        tairt.load_cameras(write_colmap_model(tmp_path / "sparse" / "0"))
        assert all(map(is_input, image_paths))
        assert not is_input(tmp_path / "images" / "7.png")
