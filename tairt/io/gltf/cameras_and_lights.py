"""Adds a camera or the punctual lights of a glTF file to a scene. They follow their nodes' animation."""

import functools
import math
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from tairt.core import validation
from tairt.core.arrays import compute_bounds
from tairt.core.color import compute_luminance
from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.core.types import Array
from tairt.io.gltf.container import Json, read_document
from tairt.io.gltf.contents import find_cameras, find_lights
from tairt.io.gltf.document import find_name, locate_errors
from tairt.io.gltf.nodes import read_hierarchy
from tairt.io.parsing import warn_about_file, wrap_parse_errors
from tairt.scene.animation.animated_model import AnimatedModel, Animation
from tairt.scene.animation.clips import Clip
from tairt.scene.animation.hierarchy import NodeStates
from tairt.scene.animation.rig import compute_nearest_rigid_transform
from tairt.scene.camera import OPENGL_FROM_OPENCV, Camera
from tairt.scene.instance import Model
from tairt.scene.lights import DirectionalLight, Light, PointLight, SpotLight
from tairt.scene.materials import Material
from tairt.scene.scene import Scene

LIGHT_CLASSES = {"point": PointLight, "spot": SpotLight, "directional": DirectionalLight}
WHITE_IRRADIANCE = math.pi  # A white surface has the radiance 1 under it.
MAX_OVEREXPOSURE = 8  # Brighter lights are in photometric units, such as 100,000 lux for the sun.
PROBE_GRID_SIZE = 6  # The irradiance is the median on a grid in the AABB, which the tessellation does not bias.


class _NodeMotion:
    """The states of the nodes over time. The latest is cached, because every light asks for it."""

    def __init__(self, animation: Animation) -> None:
        self.is_animated = bool(animation.clip.channels)
        self._animation = animation
        self._cache: tuple[float, NodeStates] | None = None

    def get_states(self, time: float) -> NodeStates:
        cache = self._cache
        if cache is None or cache[0] != time:
            cache = (time, self._animation.compute_node_states(time))
            self._cache = cache
        return cache[1]

    def get_position(self, node_index: int, time: float) -> Array:
        return self.get_states(time).model_from_node[node_index, :3, 3]

    def get_direction(self, node_index: int, time: float) -> Array:
        """Return the node's -z axis (3,), or that of its rotation if a scale of 0 collapses the axis."""
        matrix = self.get_states(time).model_from_node[node_index]
        return -(matrix if matrix[:3, 2].any() else compute_nearest_rigid_transform(matrix))[:3, 2]

    def get_intensity(self, node_index: int, intensity: Array, time: float) -> Array:
        return intensity * self.get_states(time).is_visible[node_index]

    def move_camera(self, node_index: int, camera: Camera, time: float) -> Camera:
        pose = compute_nearest_rigid_transform(self.get_states(time).model_from_node[node_index])
        pose[:3, 0] = np.cross(pose[:3, 1], pose[:3, 2])  # Removes a reflection.
        return attrs.evolve(camera, world_from_camera=pose @ OPENGL_FROM_OPENCV)


class CamerasAndLights:
    """The cameras and the lights of the glTF or GLB file `path`, from which `model` was loaded.

    points: (N, 3), which bound the model.
    """

    def __init__(self, path: Path, model: Model, points: Array) -> None:
        self._path = path
        self._points = points
        with error_context(path), wrap_parse_errors("glTF"):
            document = read_document(path)
            self._cameras = find_cameras(document)
            self._lights = find_lights(document)
            if isinstance(model, AnimatedModel):
                self._motion = _NodeMotion(model.animation)
            else:
                self._motion = _NodeMotion(Animation((), read_hierarchy(document), (), Clip(), loop=False))

    def set_camera(self, scene: Scene, key: str | int, size: tuple[int, int] | None) -> None:
        """Make the camera with the name or the index `key` the only one of `scene`.

        size: (width, height). The default has the camera's aspect ratio, and the longer side of the scene's camera.
        """
        default_length = max(scene.get_camera(None).size)
        names = list(self._cameras)
        own_names = [component.entry.get("name") for component in self._cameras.values()]
        with error_context(self._path):
            is_own_name = key not in names and key in own_names
            name = names[own_names.index(key) if is_own_name else find_name("camera", key, names)]
            node_index, entry = self._cameras[name]
            with locate_errors(f"camera {name!r}"):
                curve = functools.partial(
                    self._motion.move_camera, node_index, _create_camera(entry, size, default_length)
                )
                scene.cameras = {key if isinstance(key, str) else name: curve(0)}
                if _clips_points(scene.get_camera(None), entry[entry["type"]], self._points):
                    warn_about_file(self._path, f"camera {name!r}: znear and zfar are ignored, so nothing is clipped")
        if self._motion.is_animated:
            scene.animate_camera(curve)

    def add_lights(self, scene: Scene) -> None:
        """Add the lights to `scene`. If they would overexpose the model, they are all dimmed."""
        lights = {}
        with error_context(self._path):
            if not self._lights:
                raise Error("lights: the default scene has no punctual light")
            for name, (node_index, entry) in self._lights.items():
                with locate_errors(f"light {name!r}"):
                    lights[name] = self._create_light(node_index, entry)
        lower, upper = compute_bounds(self._points)
        probes = np.stack(np.meshgrid(*np.linspace(lower, upper, PROBE_GRID_SIZE).T), axis=-1).reshape(-1, 3)
        irradiances = sum(_estimate_irradiance(light, probes) for light in lights.values())
        overexposure = float(np.median(irradiances)) / WHITE_IRRADIANCE
        divisor = overexposure if overexposure > MAX_OVEREXPOSURE else 1
        if divisor != 1:
            warn_about_file(self._path, f"the lights' intensities are divided by {divisor:.4g}, to expose the model")
            _dim_emission(scene, divisor)

        for name, light in lights.items():
            node_index = self._lights[name].node_index
            field_name = "irradiance" if isinstance(light, DirectionalLight) else "intensity"
            curves = {
                field_name: functools.partial(
                    self._motion.get_intensity, node_index, getattr(light, field_name) / divisor
                ),
                "position": functools.partial(self._motion.get_position, node_index),
                "direction": functools.partial(self._motion.get_direction, node_index),
            }
            if self._motion.is_animated:
                scene.animate(scene.add(light), **{key: curves[key] for key in curves if hasattr(light, key)})
            elif self._motion.get_states(0).is_visible[node_index]:
                setattr(scene.add(light), field_name, curves[field_name](0))

    def _create_light(self, node_index: int, entry: Json) -> Light:
        if entry["type"] not in LIGHT_CLASSES:
            raise make_unknown_name_error("type", entry["type"], LIGHT_CLASSES)
        with error_context("intensity"):
            intensity = validation.to_non_negative(entry.get("intensity", 1))
        with error_context("color"):
            color = validation.to_color(entry.get("color", 1))
        position = self._motion.get_position(node_index, 0)
        direction = self._motion.get_direction(node_index, 0)
        if entry["type"] == "directional":
            return DirectionalLight(direction, intensity * color)
        if entry.get("range", math.inf) < np.linalg.norm(self._points - position, axis=1).max():
            warn_about_file(self._path, "a light's range is ignored: its light falls off with the squared distance")
        if entry["type"] == "point":
            return PointLight(position, intensity * color)
        spot = entry.get("spot", {})
        half_angles = (spot.get("outerConeAngle", math.pi / 4), spot.get("innerConeAngle", 0))
        return SpotLight(position, direction, intensity * color, *(2 * math.degrees(angle) for angle in half_angles))


def _dim_emission(scene: Scene, divisor: float) -> None:
    """Divide the emission of the materials of `scene` by `divisor`, but to no less than 1, so that they still glow."""
    for material in scene.flatten_instances().materials:
        if isinstance(material, Material) and (peak := material.emission.max()) > 1:
            material.emission = material.emission / min(divisor, peak)


def _estimate_irradiance(light: Any, points: Array) -> Array:
    """Return the luminous irradiance (N,) at `points` (N, 3), at normal incidence and without shadows."""
    if isinstance(light, DirectionalLight):
        return np.full(len(points), compute_luminance(light.irradiance))
    squared_distances = np.square(points - light.position).sum(axis=1)
    return compute_luminance(light.intensity) / np.where(squared_distances > 0, squared_distances, np.inf)


def _clips_points(camera: Camera, projection: Json, points: Array) -> bool:
    """Return whether the clipping planes of `projection` would remove any of `points` (N, 3) from the image."""
    pixels, depths = camera.project(points)
    is_in_image = (depths > 0) & ((pixels >= 0) & (pixels < camera.size)).all(axis=1)
    distances = np.linalg.norm(points - camera.eye, axis=1)  # A face around the camera has no vertex in the image.
    is_near = np.where(is_in_image, depths, distances) < projection.get("znear", 0)
    return bool((is_near | (is_in_image & (depths > projection.get("zfar", math.inf)))).any())


def _create_camera(entry: Json, size: tuple[int, int] | None, default_length: int) -> Camera:
    """Create a camera with the projection of `entry`."""
    projection = entry[entry["type"]]
    lens: dict[str, Any]
    if entry["type"] == "orthographic":
        lens = {"ortho_height": 2 * abs(projection["ymag"])}
        aspect_ratio = abs(projection["xmag"] / projection["ymag"])
    else:
        lens = {"fov": math.degrees(projection["yfov"])}
        aspect_ratio = projection.get("aspectRatio") or 1
    width = max(round(default_length * min(aspect_ratio, 1)), 1)
    height = max(round(default_length / max(aspect_ratio, 1)), 1)
    return Camera.look_at((0, 0, 0), (0, 0, -1), size=(width, height) if size is None else size, **lens)
