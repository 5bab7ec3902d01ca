"""Cameras with each lens model, and OpenCV's projection as their reference."""

import cv2
import numpy as np

import tairt

K = np.array([[70.0, 0, 50.2], [0, 66, 35.9], [0, 0, 1]])
SIZE = (100, 75)
ROTATION_VECTOR = np.array([0.3, -0.5, 0.2])
TRANSLATION = np.array([0.2, -0.1, 0.4])
RATIONAL = (0.52, -2.6, 8e-4, -3e-4, 1.5, 0.4, -2.43, 1.43)
# The model, the coefficients and the factor of the focal lengths.
OPENCV_LENSES = {
    "4 coefficients": ("pinhole", (-0.28, 0.07, 2e-3, -1e-3), 1),
    "5 coefficients": ("pinhole", (0.26, -0.95, -5e-3, 3e-3, 1.16), 1),
    "8 coefficients": ("pinhole", RATIONAL, 1),
    "12 coefficients": ("pinhole", (*RATIONAL, 4e-3, -1e-3, -3e-3, 2e-3), 1),
    "fold in the image": ("pinhole", (-0.35, 0, 4e-3, -2e-3), 1),
    "pole": ("pinhole", (0, 0, 0, 0, 0, -0.9, 0, 0), 0.5),
    "fisheye": ("fisheye", (-0.013, 0.021, -0.013, 0.0025), 0.7),
    "fisheye beyond 180 degrees": ("fisheye", (0.0035, 7e-4, -0.002, 2e-4), 0.36),
    "fisheye with a fold": ("fisheye", (-0.08, 0, 0, 0), 0.5),
    "equidistant fisheye": ("fisheye", None, 0.2),
}
LENS_NAMES = (*OPENCV_LENSES, "equirectangular", "equal_area")


def create_lens_camera(name, scale=1):
    """Return the camera of one of LENS_NAMES, with `scale` times SIZE."""
    size = (SIZE[0] * scale, SIZE[1] * scale)
    if name not in OPENCV_LENSES:
        return tairt.Camera.look_at((0.1, 0.2, -0.3), (1, 0.5, 2), size=size, projection=name)
    model, distortion, zoom = OPENCV_LENSES[name]
    intrinsics = np.diag([scale, scale, 1]) @ K @ np.diag([zoom, zoom, 1])
    rotation = cv2.Rodrigues(ROTATION_VECTOR)[0]
    return tairt.Camera.from_opencv(intrinsics, rotation, TRANSLATION, size, distortion=distortion, model=model)


def project_with_opencv(camera, points):
    """Project world-space `points` (N, 3) to pixels (N, 2), without the camera's own projection."""
    points = points @ camera.camera_from_world[:3, :3].T + camera.camera_from_world[:3, 3]
    zero = np.zeros(3)
    if camera.model == "pinhole":
        return cv2.projectPoints(points, zero, zero, camera.K, camera.distortion)[0][:, 0]
    x, y, z = points.T
    if camera.model == "fisheye":
        coefficients = camera.distortion if len(camera.distortion) else np.zeros(4)
        pixels = cv2.fisheye.projectPoints(points[None], zero, zero, camera.K, coefficients)[0][0]
        # OpenCV takes the angle from x / z and y / z. Behind the camera, continue its polynomial.
        angles = np.arctan2(np.hypot(x, y), z)
        radii = angles * np.polyval([*coefficients[::-1], 1], angles**2)
        continued = points[:, :2] * (radii / np.hypot(x, y))[:, None] @ camera.K[:2, :2].T + camera.K[:2, 2]
        return np.where(z[:, None] > 0, pixels, continued)
    sines = y / np.linalg.norm(points, axis=1)
    rows = sines / 2 if camera.model == "equal_area" else np.arcsin(sines) / np.pi
    return (np.stack([np.arctan2(x, z) / (2 * np.pi), rows], axis=1) + 0.5) * camera.size - 0.5
