"""Scenes with lenses: TOML cameras, and a COLMAP reconstruction seen through its own cameras."""

import struct

import cv2
import numpy as np
import pytest

import tairt

TOML_CAMERAS = """version = 1
[cameras.calibrated]
type = "opencv"
K = [[50, 0, 32], [0, 50, 24], [0, 0, 1]]
R = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
t = [0, 0, 4]
size = [64, 48]
model = "fisheye"
distortion = [0.1, 0, 0, 0]
[cameras.panorama]
eye = { times = [0, 1], values = [[0, 0, 1], [0, 0, 3]] }
target = [0, 0, 0]
projection = "equirectangular"
"""


def test_toml_cameras_have_lenses_and_keyframes(tmp_path):
    (tmp_path / "scene.toml").write_text(TOML_CAMERAS)
    scene = tairt.load(tmp_path / "scene.toml")
    scene.set_time(0.5)
    calibrated, panorama = scene.cameras.values()
    assert (calibrated.model, calibrated.distortion.tolist()) == ("fisheye", [0.1, 0, 0, 0])
    assert (panorama.model, panorama.eye.tolist()) == ("equirectangular", [0, 0, 2])


def test_colmap_points_are_equal_in_both_forms(tmp_path):
    rows = [(7, 1.5, 2, 3, 255, 0, 128, 0.25), (2, -1, 0, 1, 0, 255, 0, 0.5)]
    records = b"".join(struct.pack("<Q3d3BdQ2i", *row, 1, 3, 4) for row in rows)
    (tmp_path / "points3D.bin").write_bytes(struct.pack("<Q", 2) + records)
    (tmp_path / "points3D.txt").write_text("# points\n" + "".join(f"{' '.join(map(str, row))} 3 4\n" for row in rows))
    for name in ("points3D.bin", "points3D.txt"):
        points = tairt.load_model(tmp_path / name).parts[0].shape
        assert points.xyz.tolist() == [[1.5, 2, 3], [-1, 0, 1]]
        np.testing.assert_allclose(points.colors, [(1, 0, 0.216), (0, 1, 0)], atol=1e-3)
    (tmp_path / "points3D.txt").write_text("\n1 2 3\n")
    with pytest.raises(tairt.Error, match=r"points3D\.txt: line 2: invalid point"):
        tairt.load_model(tmp_path / "points3D.txt")


def test_colmap_points_are_rendered_at_their_keypoints(command, tmp_path):
    points = np.array([(x, y, 0.3 * x) for x in (-2, 0, 2) for y in (-1.5, 0, 1.5)])
    intrinsics = np.array([[200.0, 0, 130], [0, 210, 98], [0, 0, 1]])
    distortion = np.array([-0.2, 0.03, 0.004, -0.003])
    keypoints = cv2.projectPoints(points, np.array([0, 0.2, 0]), np.array([0.1, 0, 4]), intrinsics, distortion)[0][:, 0]
    (tmp_path / "cameras.txt").write_text(f"1 OPENCV 256 192 200 210 130 98 {' '.join(map(str, distortion))}")
    (tmp_path / "images.txt").write_text(f"1 {np.cos(0.1)} 0 {np.sin(0.1)} 0 0.1 0 4 1 a.jpg\n\n")
    (tmp_path / "points3D.txt").write_text("".join(f"1 {x} {y} {z} 9 9 9 0.5\n" for x, y, z in points))
    options = ("--radius", 0.1, "--outputs", "primitive,position", "--format", "npz")
    assert command("render", "points3D.txt", "--cameras", ".", *options, "-o", "views/")[0] == 0
    with np.load(tmp_path / "views" / "a.npz") as view:
        centroids = [np.argwhere(view["primitive"] == index).mean(axis=0)[::-1] for index in range(len(points))]
    np.testing.assert_allclose(centroids, keypoints - 0.5, atol=0.25)
