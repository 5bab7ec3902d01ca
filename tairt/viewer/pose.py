"""The orbit camera's pose, and its conversion from and to a `Camera`."""

import math
from typing import NamedTuple

import numpy as np

from tairt.core.types import Array
from tairt.scene.camera import Camera
from tairt.studio.viewpoint import aim_camera

type Point = tuple[float, ...]

# Poses are rounded before they are rendered, so that short numbers reproduce them exactly.
DIGIT_COUNT = 7  # Of the distance from the eye to the target.
FOV_DECIMAL_COUNT = 6


class Pose(NamedTuple):
    """The options `eye` (3,), `target` (3,) and `fov`, in world space and degrees."""

    eye: Point
    target: Point
    fov: float

    @property
    def distance(self) -> float:
        return math.dist(self.eye, self.target)


def round_point(point: Array, length: float, digit_count: int) -> Point:
    """Round the coordinates of `point` (3,) to as many decimals as give `length` `digit_count` significant digits."""
    decimal_count = digit_count - 1 - math.floor(math.log10(length))
    return tuple(round(coordinate, decimal_count) + 0.0 for coordinate in point.tolist())  # -0.0 + 0.0 is 0.0


def create_pose(eye: Array, target: Array, fov: float) -> Pose:
    """Create a rounded pose. `eye` and `target` must differ."""
    rounded_eye, rounded_target = (round_point(point, math.dist(eye, target), DIGIT_COUNT) for point in (eye, target))
    return Pose(rounded_eye, rounded_target, round(fov, FOV_DECIMAL_COUNT))


def compute_pose(camera: Camera, target_distance: float) -> Pose:
    """Compute the pose of `camera`, with the target on its optical axis at `target_distance`."""
    half_height = camera.size[1] / 2 / abs(camera.K[1, 1]) / (target_distance if camera.orthographic else 1)
    target = camera.eye + target_distance * camera.world_from_camera[:3, 2]
    return create_pose(camera.eye, target, math.degrees(2 * math.atan(half_height)))


def is_close_camera(first: Camera, second: Camera, tolerance: float) -> bool:
    """Return whether two cameras are equal within the relative `tolerance`."""
    return bool(
        (first.size, first.orthographic, first.aperture, first.model)
        == (second.size, second.orthographic, second.aperture, second.model)
        and np.array_equal(first.distortion, second.distortion)
        and math.dist(first.eye, second.eye) <= tolerance * first.focus
        and math.isclose(first.focus, second.focus, rel_tol=tolerance)
        and np.allclose(first.world_from_camera[:3, :3], second.world_from_camera[:3, :3], rtol=0, atol=tolerance)
        and np.allclose(first.K, second.K, rtol=tolerance, atol=0)
    )


def is_reproducible_pose(camera: Camera, pose: Pose, up: str) -> bool:
    """Return whether `pose` gives `camera` up to rounding. It does not if `camera` has a roll about the axis `up`."""
    return is_close_camera(camera, aim_camera(camera, *pose, up), 10.0 ** (3 - DIGIT_COUNT))
