"""Builds a camera, lights and a floor around a model of any scale."""

import functools
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tairt.core import transforms, validation
from tairt.core.arrays import compute_bounds, make_read_only
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.io.models.scalars import ColorBy
from tairt.scene.base import is_same_value
from tairt.scene.camera import Camera
from tairt.scene.colorbar import ColorbarOption
from tairt.scene.instance import Instance
from tairt.scene.lights import AreaLight, Environment, to_environment
from tairt.scene.materials import AnyMaterial
from tairt.scene.scene import Scene
from tairt.scene.settings import Settings
from tairt.scene.shapes import Floor
from tairt.studio.framing import compute_azimuth, compute_direction_from_angles, fit_camera
from tairt.studio.instances import assign_instance_materials, create_instances, get_model, normalize_instances
from tairt.studio.materials import has_solid_glass
from tairt.studio.motion import compute_motion_hull
from tairt.studio.scalars import interpolate_scalars, is_colorbar_requested, unify_color_scales
from tairt.studio.viewpoint import aim_camera, get_world_from_studio

# Angles are in degrees, and lengths are multiples of the radius of the model's bounding sphere.
DEFAULT_SIZE = (1024, 1024)
DEFAULT_VIEW = (25, 18)  # Azimuth and elevation.
FIELD_OF_VIEW = 28
GLASS_BOUNCE_COUNT = 64  # Light is reflected many times inside the wall of a hollow body.
FLOOR_RADIUS = 1.9
FLOOR_OFFSET = 1e-3  # Keeps a flat model from intersecting the floor.
LOWERED_FLOOR_DISTANCE = 2  # From the camera, as a multiple of the floor's radius.
KEY_LIGHT_AZIMUTH = -52  # Relative to the camera.
KEY_LIGHT_ELEVATION = 48
KEY_LIGHT_DISTANCE = 12
KEY_LIGHT_SIZE = 6
KEY_LIGHT_IRRADIANCE = 2.4  # Keeps a white surface darker than the background.
KEY_LIGHT_TINT = (1.03, 1, 0.95)
ENVIRONMENT_SHAPE = (32, 64)
ENVIRONMENT_LOBES = ((70, 15, 0.35), (145, 35, 1.15))  # The azimuth, elevation and radiance of the fill and rim lights.


@functools.cache
def _create_environment_image() -> Array:
    """Create the latitude-longitude image of a vertical gradient with a fill and a rim light, for a camera at +z."""
    angles = (np.radians(np.arange(count) + 0.5) * 180 / ENVIRONMENT_SHAPE[0] for count in ENVIRONMENT_SHAPE)
    theta, phi = np.meshgrid(*angles, indexing="ij")
    directions = np.dstack([-np.sin(theta) * np.sin(phi), np.cos(theta), np.sin(theta) * np.cos(phi)])
    radiance = (0.13 + 0.1 * directions[..., 1:2]) * np.array([0.96, 0.98, 1.04])
    for azimuth, elevation, peak_radiance in ENVIRONMENT_LOBES:
        cosines = directions @ compute_direction_from_angles(azimuth, elevation)
        radiance = radiance + peak_radiance * np.exp(9 * (cosines - 1))[..., None]
    return make_read_only(radiance.astype(np.float32))


def _create_key_light(center: Array, radius: float, azimuth: float, up: str) -> AreaLight:
    """Create the key light for a bounding sphere and for a camera at `azimuth`."""
    to_light = compute_direction_from_angles(azimuth + KEY_LIGHT_AZIMUTH, KEY_LIGHT_ELEVATION)
    to_light = get_world_from_studio(up) @ to_light
    radiance = KEY_LIGHT_IRRADIANCE * (KEY_LIGHT_DISTANCE / KEY_LIGHT_SIZE) ** 2 * np.array(KEY_LIGHT_TINT)
    return AreaLight(center + KEY_LIGHT_DISTANCE * radius * to_light, -to_light, KEY_LIGHT_SIZE * radius, radiance)


@attrs.frozen(eq=False, slots=False)
class _LoweredFloor(Floor):
    """A floor that was moved below the camera. `original` is the one that touches the model."""

    original: Floor = attrs.field(kw_only=True)


def keep_floor_below(scene: Scene, eye: Array) -> None:
    """Keep the studio's floor below `eye` (3,). A floor that touches the model leaves its underside unlit."""
    floor = scene.floor.original if isinstance(scene.floor, _LoweredFloor) else scene.floor
    if floor is None:
        return
    if (height := (eye - floor.point) @ floor.normal) < 0:
        point = floor.point + (height - LOWERED_FLOOR_DISTANCE * floor.radius) * floor.normal
        floor = _LoweredFloor(point, floor.normal, floor.radius, original=floor)
    if floor is not scene.floor:
        scene.floor = floor


def aim_studio_lights(scene: Scene, view: ArrayLike | None = None) -> None:
    """Rotate the lights of an `in_studio` scene to the azimuth of `view`, or else to that of the scene's camera.

    Another environment and a file's lights are not changed.
    """
    environment = scene.environment
    if environment is None or not is_same_value(environment.source, _create_environment_image()):
        return
    to_camera = -scene.get_camera(None).world_from_camera[:3, 2]
    azimuth = compute_azimuth(to_camera @ get_world_from_studio(environment.up)) if view is None else _to_view(view)[0]
    environment.rotation = azimuth
    for light in scene.lights:
        if isinstance(light, AreaLight):
            radius = light.size / KEY_LIGHT_SIZE
            center = light.position + KEY_LIGHT_DISTANCE * radius * light.normal
            rotated_light = _create_key_light(center, radius, azimuth, environment.up)
            light.position = rotated_light.position
            light.normal = rotated_light.normal


def _to_view(view: ArrayLike) -> Array:
    with error_context("view"):
        angles = validation.to_finite_array(view)
        if angles.shape != (2,):
            raise Error(f"expected an azimuth and an elevation, got {view!r}")
    return angles


def _create_custom_environment(source: object, up: str) -> Environment:
    """Convert `source` to an `Environment`. A bare image, unlike a color or an `Environment`, gets auto-exposure."""
    environment = to_environment(source, up)
    is_image = isinstance(environment.source, Path) or environment.source.size > 3
    if environment is not source and is_image:
        environment.intensity = None
    return environment


def _create_settings(integrator: str, instances: list[Instance]) -> Settings:
    settings = Settings(integrator=integrator, background=1)
    if settings.integrator != "path":
        return settings
    has_glass = any(has_solid_glass(get_model(instance)) for instance in instances)
    max_bounces = GLASS_BOUNCE_COUNT if has_glass else settings.max_bounces
    return settings.updated(samples="auto", denoise=True, max_bounces=max_bounces)


def _to_outline(outline: ArrayLike) -> Array:
    with error_context("outline"):
        points = validation.check_shape(validation.to_finite_array(outline), 3)
        if len(points) == 0:
            raise Error("expected at least one point, got 0")
        return points


def _compute_framing_points(scene: Scene) -> Array:
    points = compute_motion_hull(scene)
    if len(points) == 0:
        raise Error("model: it has no bounded shape to frame; pass outline")
    return points


def in_studio(
    model: object,
    *,
    up: str = "y",
    view: ArrayLike | None = None,
    eye: ArrayLike | None = None,
    target: ArrayLike | None = None,
    fov: float | None = None,
    center: bool = False,
    unit: bool = False,
    floor: bool = True,
    size: tuple[int, int] = DEFAULT_SIZE,
    material: str | AnyMaterial | None = None,
    color: object = None,
    color_by: ColorBy | Sequence[ColorBy | None] | None = None,
    colormap: str | None = None,
    range: ArrayLike | None = None,
    colorbar: ColorbarOption = False,
    opacity: float | None = None,
    wireframe: float | None = None,
    environment: object = None,
    integrator: str = "path",
    outline: ArrayLike | None = None,
) -> Scene:
    """Create a scene that frames a model in soft light, above a shadow-catching floor.

    model: a shape, a `Model`, a Trimesh, an `Instance` or the path of a model file, or a list of those. Each item of a
        list becomes one of `scene.instances` and keeps its coordinates. Items without colors get distinct ones.
    up: the model's up axis, such as "z". The studio is rotated; the model keeps its coordinates.
    view: the camera's azimuth and elevation, in degrees; by default (25, 18). The lights follow the azimuth.
    eye, target: the camera's position (3,) and the point (3,) that it faces, in world space. By default the camera is
        placed to fit the model, and `eye` alone faces the model's center. With `eye`, `view` places only the lights.
    fov: the vertical field of view, in degrees; by default 28. size: (width, height) in pixels.
    center, unit: move the center of the model's AABB to the origin, and then scale its longest side to 1. The matrix
        becomes the instance's transform. Otherwise world space is the model's own.
    floor: False omits the floor and its shadow.
    material: "clay", "plastic", "metal", "glass", "thin-glass", "velvet", "lacquer", "unlit" or a material, which
        replaces the model's materials.
    color: replaces the color of each material. opacity: multiplies its opacity; from 0 to 1.
    color_by: as for `load_model`, with one `colormap` and `range` for all items. For a list of models, it is a name,
        or a list with a name, an array or None for each.
    colorbar: True or a label draws the scale of `color_by`, also if `load_model` applied it. A `Colorbar` sets it.
    wireframe: the width of lines along triangle edges, in pixels. A model without faces gives a `Notice`.
    environment: an `Environment` or its source, which replaces the studio's lights. A bare image is auto-exposed.
    integrator: "path" or "whitted".
    outline: points (N, 3) in the model's coordinates to frame and normalize instead of it, for a model that will move.
        An `AnimatedModel` needs none: its whole clip is framed.
    """
    azimuth, elevation = _to_view(DEFAULT_VIEW if view is None else view)
    world_from_studio = get_world_from_studio(up)
    for name, flag in (("center", center), ("unit", unit), ("floor", floor)):
        with error_context(name):
            validation.to_boolean(flag)
    points = None if outline is None else _to_outline(outline)

    if color is not None and color_by is not None and not isinstance(model, list | tuple):
        raise Error("color cannot be combined with color_by")
    instances = create_instances(model, color_by)
    scale = None
    if is_colorbar_requested(colorbar) or any(option is not None for option in (color_by, colormap, range)):
        scale = unify_color_scales(instances, colorbar, colormap, range)
    assign_instance_materials(instances, material, color, opacity, wireframe)
    for instance in instances:
        instance.shape = interpolate_scalars(get_model(instance))
    if center or unit:
        matrix = normalize_instances(instances, points, center, unit)
        points = None if points is None else transforms.transform_points(matrix, points)
    scene = Scene(settings=_create_settings(integrator, instances))
    if is_colorbar_requested(colorbar):
        scene.settings.colorbar = scale
    for instance in instances:
        scene.add(instance)

    points = _compute_framing_points(scene) if points is None else points
    lower, upper = compute_bounds(points @ world_from_studio)
    sphere_center = world_from_studio @ (lower + upper) / 2
    radius = float(np.linalg.norm(upper - lower) / 2) or 1.0
    if floor:
        floor_normal = world_from_studio[:, 1]
        floor_point = sphere_center - floor_normal * ((upper[1] - lower[1]) / 2 + FLOOR_OFFSET * radius)
        scene.floor = Floor(floor_point, floor_normal, FLOOR_RADIUS * radius)

    to_camera = world_from_studio @ compute_direction_from_angles(azimuth, elevation)
    camera_up = world_from_studio @ compute_direction_from_angles(azimuth, elevation + 90)
    camera = Camera.look_at(to_camera, (0, 0, 0), camera_up, FIELD_OF_VIEW if fov is None else fov, size)
    camera = fit_camera(camera, points, scale if is_colorbar_requested(colorbar) else None)
    if eye is None and target is not None:  # Keep the direction of `view` and the distance.
        with error_context("target"):
            eye = validation.to_vector(target) + camera.focus * to_camera
    scene.camera = (
        camera if eye is None else aim_camera(camera, eye, sphere_center if target is None else target, None, up)
    )
    keep_floor_below(scene, scene.get_camera(None).eye)

    if environment is None:
        scene.environment = Environment(_create_environment_image(), rotation=azimuth, up=up)
        scene.add(_create_key_light(sphere_center, radius, azimuth, up))
        if eye is not None and view is None:
            aim_studio_lights(scene)
    else:
        scene.environment = _create_custom_environment(environment, up)
    return scene
