"""Framing for distorted, fisheye and panoramic cameras, by way of a pinhole whose view fits inside theirs."""

import math

import attrs
import numpy as np

from tairt.scene.camera import Camera

MAX_HALF_ANGLE_DEGREES = 60  # A wider pinhole would put the camera almost inside the scene.
ZOOM_STEP = 1.02
MAX_ZOOM_STEP_COUNT = 500
BORDER_SAMPLE_COUNT = 17  # on each side of the image


def create_inscribed_pinhole(camera: Camera) -> Camera:
    """Return the widest linear camera, with the pose and the size of `camera`, whose whole view `camera` shows.

    A linear `camera` is returned as it is.
    """
    if camera.is_linear:
        return camera
    half_size = np.array(camera.size) / 2
    center = half_size - 0.5
    grid = np.dstack(np.meshgrid(*2 * [np.linspace(-1, 1, BORDER_SAMPLE_COUNT)]))
    border = grid[np.abs(grid).max(axis=-1) == 1]
    half_extents = half_size / np.abs(np.diag(camera.K)[:2])
    half_extents *= math.tan(math.radians(MAX_HALF_ANGLE_DEGREES)) / half_extents.max()
    candidates = half_extents / ZOOM_STEP ** np.arange(MAX_ZOOM_STEP_COUNT)[:, None]
    directions = np.insert(candidates[:, None] * border, 2, 1, axis=-1)
    pixels, _ = attrs.evolve(camera, world_from_camera=np.eye(4)).project_points(directions)
    is_inside = (np.abs(pixels - center) <= half_size).all(axis=(1, 2))
    fx, fy = half_size / candidates[is_inside.argmax()]
    intrinsics = [[fx, 0, center[0]], [0, fy, center[1]], [0, 0, 1]]
    return attrs.evolve(camera, K=intrinsics, model="pinhole", distortion=None)
