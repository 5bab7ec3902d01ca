"""Scenes for the path tracer that Mitsuba renders identically: flat faces, Lambert, white metal and smooth glass."""

from collections.abc import Callable
from functools import partial

import numpy as np
import trimesh
from numpy.typing import ArrayLike

import tairt
from benchmarks.inputs import ASSETS, create_terrain
from tairt.scene.instance_table import normalize_height
from tairt.studio.demo_scene import create_torus_knot

IMAGE_SIZE = (256, 256)
MAX_BOUNCES = 5


def _create_lambert(color: ArrayLike, emission: ArrayLike = 0) -> tairt.Material:
    return tairt.Material(color=color, specular=0, emission=emission)


def _create_quad(center: ArrayLike, half_edge_u: ArrayLike, half_edge_v: ArrayLike) -> tairt.Mesh:
    """Return a parallelogram whose normal is `half_edge_u` x `half_edge_v`."""
    offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) @ [half_edge_u, half_edge_v]
    return tairt.Mesh(center + offsets, [[0, 1, 2], [0, 2, 3]])


def _add_model(scene: tairt.Scene, file_name: str, material: tairt.Material, x: float = 0) -> None:
    """Add a model of height 1, just above the plane y = 0."""
    part = normalize_height(tairt.load_model(ASSETS / file_name, crease=None), 1).parts[0]
    scene.add(part.shape, material, tairt.translate((x, 0.002, 0)) @ part.model_from_shape)


def _create_empty_scene(eye: ArrayLike, target: ArrayLike) -> tairt.Scene:
    scene = tairt.Scene(settings=tairt.Settings(integrator="path", max_bounces=MAX_BOUNCES, pixel_filter="box"))
    scene.camera = tairt.Camera.look_at(eye, target, fov=35, size=IMAGE_SIZE)
    return scene


def create_room_scene() -> tairt.Scene:
    scene = _create_empty_scene((0, 1, 4.1), (0, 1, 0))
    x, y, z = np.eye(3)
    scene.add(_create_quad(0 * y, z, x), _create_lambert(0.7))
    scene.add(_create_quad(2 * y, x, z), _create_lambert(0.7))
    scene.add(_create_quad(y - z, x, y), _create_lambert(0.7))
    scene.add(_create_quad(y - x, y, z), _create_lambert((0.6, 0.1, 0.1)))
    scene.add(_create_quad(y + x, z, y), _create_lambert((0.1, 0.5, 0.1)))
    scene.add(_create_quad(1.9995 * y, 0.15 * x, 0.15 * z), _create_lambert(0, emission=40))
    # Occludes the emitter's back face, which emits in tairt but not in Mitsuba.
    scene.add(_create_quad(1.9997 * y, 0.16 * x, 0.16 * z), _create_lambert(0))
    _add_model(scene, "bunny.ply", _create_lambert(0.7), x=-0.25)
    scene.add(tairt.Sphere((0.55, 0.3, 0.45), 0.3), _create_lambert((0.2, 0.3, 0.7)))
    return scene


def create_window_room_scene() -> tairt.Scene:
    """Return a closed room that a constant environment lights through one window, of 1.2 x 1 at x = -2."""
    wall_bounds = [
        ((-2, -0.1, -2), (2, 0, 2)), ((-2, 2.5, -2), (2, 2.6, 2)), ((-2, 0, -2.1), (2, 2.5, -2)),
        ((-2, 0, 2), (2, 2.5, 2.1)), ((2, 0, -2), (2.1, 2.5, 2)), ((-2.1, 0, -2), (-2, 1, 2)),
        ((-2.1, 2, -2), (-2, 2.5, 2)), ((-2.1, 1, -2), (-2, 2, -1.2)), ((-2.1, 1, 0), (-2, 2, 2)),
    ]  # fmt: skip
    scene = tairt.Scene(settings=tairt.Settings(integrator="path", samples=16))
    walls = trimesh.util.concatenate([trimesh.creation.box(bounds=bounds) for bounds in wall_bounds])
    scene.add(walls, _create_lambert(0.75))
    scene.environment = tairt.Environment((8, 9, 11))
    scene.camera = tairt.Camera.look_at((1.2, 1.3, 1.8), (-0.4, 0.7, -1), fov=55, size=(192, 144))
    return scene


def create_model_scene(environment_name: str, model_name: str, material: tairt.Material) -> tairt.Scene:
    scene = _create_empty_scene((0.9, 1.1, 2.5), (0, 0.45, 0))
    scene.environment = tairt.Environment(ASSETS / environment_name)
    scene.add(_create_quad((0, 0, 0), (0, 0, 4), (4, 0, 0)), _create_lambert(0.5))
    _add_model(scene, model_name, material)
    return scene


def create_held_out_scene() -> tairt.Scene:
    """Return the scene that no parameter was tuned on: a knot over terrain, a sphere light and a dim environment."""
    scene = _create_empty_scene((1.5, 1.7, 2.6), (0, 0.3, 0))
    scene.environment = tairt.Environment(ASSETS / "sunset.exr", intensity=0.3, rotation=120)
    knot = create_torus_knot(3, 5, 900, 24, 0.3)
    scene.add(create_terrain(200, seed=3), _create_lambert((0.4, 0.5, 0.3)), tairt.scale((3, 0.4, 3)))
    scene.add(tairt.Mesh(knot.vertices / 6 + (0, 0.7, 0), knot.faces), _create_lambert((0.7, 0.3, 0.2)))
    scene.add(tairt.Sphere((-0.8, 1.9, 1), 0.1), _create_lambert(0, emission=(200, 170, 120)))
    return scene


_GLASS = tairt.Material(color=1, transmission=1, roughness=0)
_ROUGH_METAL = tairt.Material(color=1, metallic=1, roughness=0.25)
SCENES: dict[str, Callable[[], tairt.Scene]] = {
    "room": create_room_scene,
    "dragon under sunset": partial(create_model_scene, "sunset.exr", "dragon.ply", _create_lambert((0.7, 0.6, 0.4))),
    "glass": partial(create_model_scene, "sunset.exr", "bunny.ply", _GLASS),
    "rough metal": partial(create_model_scene, "studio.exr", "dragon.ply", _ROUGH_METAL),
    "held out": create_held_out_scene,
}
