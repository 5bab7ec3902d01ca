"""Turntables, and camera sets for multi-view data sets."""

import math
import reprlib
import warnings

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tairt.core import limits, transforms, validation
from tairt.core.arrays import compute_bounds
from tairt.core.errors import Error, Notice, error_context
from tairt.core.types import Array
from tairt.scene.base import SceneValue
from tairt.scene.camera import Camera
from tairt.scene.scene import Scene
from tairt.scene.settings import Settings
from tairt.scene.shapes import Plane
from tairt.studio.framing import compute_direction_from_angles, compute_half_extents, compute_swept_hull, fit_camera
from tairt.studio.lens_framing import create_inscribed_pinhole
from tairt.studio.motion import compute_motion_hull

GOLDEN_ANGLE_DEGREES = 137.50776
VIEW_FILL_FRACTION = 0.95  # Of the image's shorter side, for the bounding sphere.
MIN_HEIGHT_ABOVE_FLOOR = 0.05  # The sine of the lowest elevation.
MAX_UPRIGHT_ELEVATION = 89.9  # In degrees. Beyond it, the up axis does not determine the roll of a camera.


@attrs.frozen(eq=False, slots=False)
class _RotationCurve(SceneValue):
    """The matrix `base`, rotated about `axis` through `center` by 360 degrees every `period` seconds."""

    center: Array
    axis: Array
    period: float
    base: Array

    def __call__(self, time: float) -> Array:
        rotation = transforms.rotate(360 * time / self.period, self.axis)
        return transforms.translate(self.center) @ rotation @ transforms.translate(-self.center) @ self.base


@attrs.frozen(eq=False, slots=False)
class _OrbitCurve:
    """A camera that moves opposite to `rotation`, so that the scene appears to follow it."""

    camera: Camera
    rotation: _RotationCurve

    def __call__(self, time: float) -> Camera:
        return attrs.evolve(self.camera, world_from_camera=self.rotation(-time))


def _measure_scene(scene: Scene) -> tuple[Camera, Array, Array, Array]:
    """Return the default camera, the hull points (N, 3), the center (3,) of their AABB, and the up axis (3,)."""
    with error_context("scene"):
        validation.check_type(scene, Scene)
    points = compute_motion_hull(scene)
    if scene.camera is None or len(points) == 0:
        raise Error("the scene needs a camera, and a shape other than a plane")
    camera_up = -scene.camera.world_from_camera[:3, 1]
    if scene.floor:
        up = scene.floor.normal
    elif scene.environment and scene.environment.up != "y":
        up = transforms.make_y_up_rotation(scene.environment.up)[1, :3]
    elif abs(camera_up[1]) > 0.1:
        up = np.array([0, 1, 0])
    else:
        up = np.round(camera_up / np.abs(camera_up).max() * 0.51)  # The dominant axis.
    return scene.camera, points, compute_bounds(points).mean(axis=0), validation.to_direction(up)


def turntable(scene: Scene, frames: int, *, fit: bool = True) -> None:
    """Animate `scene` as one full rotation of `frames` frames at `scene.settings.fps`, with everything in view.

    If the scene has a floor and no animation, its instances rotate under fixed lights. Otherwise the camera orbits.

    fit: False keeps the position of the camera, even if parts of the scene then leave the image.
    """
    with error_context("turntable"):
        frame_count = validation.to_integer(frames, 1, limits.MAX_FRAME_COUNT)
        camera, points, center, up = _measure_scene(scene)
    animation_frame_count = scene.count_frames(scene.settings.fps)
    if animation_frame_count > frame_count:
        message = f"the turntable shows {frame_count} of the animation's {animation_frame_count} frames"
        warnings.warn(message, Notice, stacklevel=2)
    if scene.camera_name in scene.get_playback().camera_names:
        warnings.warn(f"the turntable replaces the animation of the camera {scene.camera_name!r}", Notice, stacklevel=2)

    period = frame_count / scene.settings.fps
    scene.duration = period
    if fit:
        camera = fit_camera(camera, compute_swept_hull(points, center, up), scene.settings.colorbar)
    if scene.floor is None or scene.tracks:
        scene.animate_camera(_OrbitCurve(camera, _RotationCurve(center, up, period, camera.world_from_camera)))
    else:
        scene.camera = camera
        for instance in scene.instances:
            scene.animate(instance, transform=_RotationCurve(center, up, period, instance.transform))


def to_elevation_range(value: object) -> tuple[float, float]:
    """Convert one elevation, or the lowest and the highest, in degrees."""
    angles = validation.to_finite_array(value)
    if angles.shape not in ((), (1,), (2,)):
        raise Error(f"expected one angle, or the lowest and the highest, got {reprlib.repr(value)}")
    lowest, highest = (validation.to_number(angle, -90, 90) for angle in np.broadcast_to(angles, 2).tolist())
    if lowest > highest:
        raise Error(f"the lowest angle {lowest:g} exceeds the highest, {highest:g}")
    return lowest, highest


def _sample_view_angles(count: int, sine_range: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
    """Return azimuths (count,) and elevations (count,) in degrees. Equal steps of the sine cover equal areas."""
    if rng is None:  # a Fibonacci lattice
        azimuths = GOLDEN_ANGLE_DEGREES * np.arange(count)
        steps = np.arange(count) + 0.5
    else:  # a Latin hypercube
        azimuth_steps, steps = rng.random((2, count)).argsort() + rng.random((2, count))
        azimuths = 360 * azimuth_steps / count
    if rng is None and sine_range[0] == sine_range[1]:
        azimuths = 360 * np.arange(count) / count
    return azimuths, np.array([math.degrees(math.asin(sine)) for sine in np.interp(steps, (0, count), sine_range)])


def list_view_names(count: int) -> list[str]:
    digit_count = max(4, len(str(count - 1)))
    return [f"view_{index:0{digit_count}}" for index in range(count)]


def views(
    scene: Scene,
    count: int,
    *,
    elevation: ArrayLike | None = None,
    distance: float | None = None,
    seed: int | np.random.Generator | None = None,
    up: str | None = None,
) -> dict[str, Camera]:
    """Create `count` cameras, named "view_0000" and so on, on a sphere around `scene`. They look at its center.

    They have the lens and the image size of the default camera.

    elevation: the lowest and the highest angle above the horizon in degrees, or one angle for a ring. The default is
        the whole sphere or, if the scene has a floor or a plane, the upper hemisphere.
    distance: from the center of the scene's AABB, in world units. By default its bounding sphere fills the image.
    seed: makes the directions random and stratified. By default they are evenly spaced.
    up: the axis of the sphere, such as "z". The default is that of the floor, the environment or the camera.
    """
    with error_context("views"):
        count = validation.to_integer(count, 1, limits.MAX_FRAME_COUNT)
        camera, points, center, axis = _measure_scene(scene)
    if up is not None:
        axis = transforms.make_y_up_rotation(up)[1, :3]
    has_floor = scene.floor is not None or any(isinstance(instance.shape, Plane) for instance in scene.instances)
    sine_range = np.array([MIN_HEIGHT_ABOVE_FLOOR if has_floor else -1, 1])
    if elevation is not None:
        with error_context("elevation"):
            sine_range = np.sin(np.radians(to_elevation_range(elevation)))
    if not isinstance(seed, np.random.Generator | None):
        seed = np.random.default_rng(Settings(seed=seed).seed)

    radius = math.sqrt(np.square(points - center).sum(axis=1).max()) or 1.0
    half_extent = VIEW_FILL_FRACTION * compute_half_extents(create_inscribed_pinhole(camera)).min()
    if camera.orthographic:
        fitted_distance = 2 * radius
        intrinsics = camera.K @ np.diag([half_extent / radius, half_extent / radius, 1])
    else:
        fitted_distance = radius / math.sin(math.atan(half_extent))
        intrinsics = camera.K
    with error_context("distance"):
        distance = fitted_distance if distance is None else validation.to_positive(distance)

    world_from_rig = transforms.build_orthonormal_basis(axis)[:, [1, 2, 0]]
    cameras = {}
    for name, azimuth, angle in zip(list_view_names(count), *_sample_view_angles(count, sine_range, seed), strict=True):
        to_camera = world_from_rig @ compute_direction_from_angles(azimuth, angle)
        is_at_pole = abs(angle) > MAX_UPRIGHT_ELEVATION
        camera_up = world_from_rig @ compute_direction_from_angles(azimuth, angle + 90) if is_at_pole else axis
        pose = Camera.look_at(center + distance * to_camera, center, camera_up).world_from_camera
        cameras[name] = attrs.evolve(camera, world_from_camera=pose, K=intrinsics, focus=distance)
    return cameras
