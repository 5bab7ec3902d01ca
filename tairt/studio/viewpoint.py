"""Applies the options `eye`, `target` and `fov` to the cameras of a scene."""

import math

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tairt.core import transforms, validation
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.scene.animation.curves import Curve
from tairt.scene.camera import Camera
from tairt.scene.lens import LensModel
from tairt.scene.scene import Scene

MAX_ROLL_SINE = 1e-3  # An axis is a candidate for up if it is perpendicular to the image's rows within this value.
MIN_POLAR_SINE = 1e-8  # Below it, the camera looks along the up axis.


def get_world_from_studio(up: str) -> Array:
    """Return the rotation (3, 3) that maps +y to the axis `up`, such as "z"."""
    return transforms.make_y_up_rotation(up)[:3, :3].T


def get_target(camera: Camera) -> Array:
    """Return the world-space point (3,) on the optical axis at the distance `camera.focus`."""
    return camera.eye + camera.focus * camera.world_from_camera[:3, 2]


def find_up_axis(scene: Scene) -> str:
    """Find the name of the world axis that is up in `scene`.

    It is the axis nearest to the floor's normal. Without a floor, it is the one nearest to the default camera's up,
    among those about which that camera has no roll.
    """
    axes = {name: get_world_from_studio(name)[:, 1] for name in transforms.AXES}
    if scene.floor:
        normal = scene.floor.normal
        return max(axes, key=lambda name: float(axes[name] @ normal))
    right, down = scene.get_camera(None).world_from_camera[:3, :2].T
    level_names = [name for name, axis in axes.items() if abs(axis @ right) < MAX_ROLL_SINE]
    return min(level_names or axes, key=lambda name: axes[name] @ down)


def aim_camera(
    camera: Camera, eye: ArrayLike | None, target: ArrayLike | None, fov: float | None, up: str = "y"
) -> Camera:
    """Return `camera` at `eye` (3,), facing `target` (3,), without roll about the axis `up`. None keeps a value.

    fov: the vertical field of view in degrees. An orthographic camera gets the height of that view at the target.
    """
    if eye is not None or target is not None:
        with error_context("eye"):
            eye = camera.eye if eye is None else validation.to_vector(eye)
        with error_context("target"):
            target = get_target(camera) if target is None else validation.to_vector(target)
        world_from_studio = get_world_from_studio(up)
        x, y, z = (target - eye) @ world_from_studio
        is_vertical = math.hypot(x, z) <= MIN_POLAR_SINE * abs(y)
        aimed = Camera.look_at(eye, target, world_from_studio @ ((0, 0, np.sign(y)) if is_vertical else (0, 1, 0)))
        camera = attrs.evolve(camera, world_from_camera=aimed.world_from_camera, focus=aimed.focus)
    if fov is not None:
        if camera.is_panoramic:
            raise Error("fov: a panorama shows every direction, and has no field of view")
        projection = "fisheye" if camera.model == LensModel.FISHEYE else "perspective"
        intrinsics = Camera.look_at((0, 0, 1), (0, 0, 0), fov=fov, size=camera.size, projection=projection).K
        zoom = 1 / camera.focus if camera.orthographic else 1
        camera = attrs.evolve(camera, K=intrinsics @ np.diag([zoom, zoom, 1]))
    return camera


@attrs.frozen(eq=False, slots=False)
class _AimedCameraCurve:
    curve: Curve
    eye: ArrayLike | None
    target: ArrayLike | None
    fov: float | None
    up: str

    def __call__(self, time: float) -> Camera:
        return aim_camera(self.curve(time), self.eye, self.target, self.fov, self.up)


def aim_scene(
    scene: Scene,
    eye: ArrayLike | None = None,
    target: ArrayLike | None = None,
    fov: float | None = None,
    up: str | None = None,
) -> None:
    """Apply `aim_camera` to the cameras of `scene`, animated or not. `up` is by default `find_up_axis(scene)`."""
    if eye is None and target is None and fov is None:
        return
    up = up or find_up_axis(scene)
    curves = {track.name: track.curve for track in scene.tracks if track.target is None}
    scene.cameras = {name: aim_camera(camera, eye, target, fov, up) for name, camera in scene.cameras.items()}
    for name, curve in curves.items():
        source_curve = curve.curve if isinstance(curve, _AimedCameraCurve) else curve
        scene.animate_camera(_AimedCameraCurve(source_curve, eye, target, fov, up), name)
