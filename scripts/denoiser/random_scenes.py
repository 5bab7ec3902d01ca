"""Random scenes to train on: studios, outdoor scenes and rooms. None is a scene of the benchmarks."""

import functools

import numpy as np
import trimesh
from benchmarks.inputs import ASSETS, create_terrain
from numpy.random import Generator
from numpy.typing import ArrayLike

import tairt
from tairt.core.types import Array
from tairt.scene.materials import AnyMaterial
from tairt.studio.demo_scene import create_torus_knot

IMAGE_SIZE = (96, 96)


def _sample_log_uniform(rng: Generator, lower: float, upper: float) -> float:
    return float(np.exp(rng.uniform(np.log(lower), np.log(upper))))


def _sample_color(rng: Generator) -> Array:
    return rng.uniform(0.25, 0.9) * (1 - rng.choice([0.1, 0.4, 0.95]) * rng.random(3))


def _sample_noise(rng: Generator) -> Array:
    """Return periodic noise (128, 128, 3) with a power-law spectrum and a standard deviation of 1."""
    frequencies = np.hypot(*np.meshgrid(*2 * [np.fft.fftfreq(128)]))[..., None]
    white = rng.normal(size=(128, 128, 1)) + rng.random() * rng.normal(size=(128, 128, 3))
    spectrum = np.fft.fft2(white, axes=(0, 1)) / (frequencies + 0.02) ** rng.uniform(1, 2.5)
    noise = np.fft.ifft2(spectrum, axes=(0, 1)).real
    return (noise - noise.mean(axis=(0, 1))) / noise.std()


def _sample_texture(rng: Generator) -> tairt.Texture:
    if rng.random() < 0.3:
        return tairt.Texture.checker(_sample_color(rng), 0.5 * _sample_color(rng), _sample_log_uniform(rng, 1, 12))
    image = 0.55 + rng.uniform(0.1, 0.45) * np.tanh(_sample_log_uniform(rng, 0.5, 10) * _sample_noise(rng))
    return tairt.Texture(image, scale=_sample_log_uniform(rng, 0.2, 2))


def _sample_opaque_material(rng: Generator) -> tairt.Material:
    material = tairt.Material(color=_sample_color(rng), roughness=rng.uniform(0.15, 0.7), specular=rng.integers(2))
    if rng.random() < 0.35:
        material.texture = _sample_texture(rng)
    if rng.random() < 0.15:
        normals = (0, 0, 1) + rng.uniform(0.05, 0.3) * _sample_noise(rng) * (1, 1, 0)
        material.normal_texture = tairt.Texture(np.clip(0.5 + 0.5 * normals, 0, 1))
    return material


def _sample_material(rng: Generator) -> AnyMaterial:
    color = _sample_color(rng)
    roughness = rng.choice([0, 0, rng.uniform(0.08, 0.4)])
    materials: list[AnyMaterial] = [
        _sample_opaque_material(rng),
        tairt.Material(color=color**0.5, metallic=1, roughness=rng.uniform(0.1, 0.45)),
        tairt.Material(color=color**0.3, metallic=1, roughness=0),
        tairt.Material(color=color ** rng.choice([0, 0.3]), transmission=1, roughness=roughness),
        tairt.Material(color=color, roughness=roughness),
        tairt.Material(color=color, wireframe=rng.uniform(0.5, 1.5)),
        tairt.Material(color=color, emission=2 * _sample_color(rng), emission_texture=_sample_texture(rng)),
        tairt.Unlit(color=color, texture=_sample_texture(rng)),
    ]
    material = materials[rng.choice(len(materials), p=[0.44, 0.15, 0.08, 0.16, 0.08, 0.03, 0.03, 0.03])]
    if rng.random() < 0.08:
        material.opacity = rng.uniform(0.1, 0.9)
    return material


@functools.cache
def _load_mesh(file_name: str) -> tairt.Mesh:
    return tairt.load_mesh(ASSETS / file_name)


def _fit_mesh(rng: Generator, vertices: Array, faces: Array, is_smooth: bool) -> tairt.Mesh:
    """Return a randomly rotated mesh within the unit sphere, with planar texture coordinates."""
    vertices = (vertices - vertices.mean(axis=0)) @ tairt.rotate(rng.uniform(0, 360), rng.normal(size=3))[:3, :3]
    vertices /= np.linalg.norm(vertices, axis=1).max()
    return tairt.Mesh(vertices, faces, smooth=is_smooth, uv=vertices[:, :2])


def _sample_shape(rng: Generator) -> tairt.Mesh | tairt.Sphere | tairt.Points:
    shape_type = rng.choice(["scan", "sphere", "knot", "boxes", "points"], p=[0.42, 0.22, 0.14, 0.18, 0.04])
    if shape_type == "sphere":
        return tairt.Sphere(radius=0.7)
    if shape_type == "points":
        return tairt.Points(rng.normal(0, 0.35, (3000, 3)), rng.uniform(0.01, 0.04), rng.random((3000, 3)))
    if shape_type == "boxes":
        extents = np.exp(rng.uniform(-3.5, 0, (rng.integers(1, 12), 3)))
        boxes = [trimesh.creation.box(size, tairt.translate(rng.normal(0, 0.15, 3))) for size in extents]
        union = trimesh.util.concatenate(boxes)
        return _fit_mesh(rng, union.vertices, union.faces, False)
    if shape_type == "knot":
        mesh = create_torus_knot(2, int(rng.choice([3, 5, 7])), 160, 12, rng.uniform(0.08, 0.5))
    else:
        mesh = _load_mesh(rng.choice(["dragon.ply", "horse.ply", "bunny.ply"]))
    return _fit_mesh(rng, mesh.vertices, mesh.faces, rng.random() < 0.85)


def _add_objects(rng: Generator, scene: tairt.Scene) -> None:
    for _ in range(rng.integers(2, 7)):
        radius = rng.uniform(0.4, 1)
        position = (rng.uniform(-1.3, 1.3), 0.7 * radius, rng.uniform(-1.3, 1.3))
        scene.add(_sample_shape(rng), _sample_material(rng), tairt.translate(position) @ tairt.scale(radius))


def _sample_camera(rng: Generator, distance: float, fov: float) -> tairt.Camera:
    azimuth = rng.uniform(0, 2 * np.pi)
    eye = (distance * np.cos(azimuth), rng.uniform(0.2, 0.7) * distance + 0.4, distance * np.sin(azimuth))
    aperture = rng.choice([0, 0, 0, rng.uniform(0.05, 0.3)])
    return tairt.Camera.look_at(eye, rng.normal((0, 0.5, 0), 0.2), fov=fov, size=IMAGE_SIZE, aperture=aperture)


def _create_studio(rng: Generator) -> tairt.Scene:
    view = (rng.uniform(0, 360), rng.uniform(5, 50))
    material = _sample_material(rng) if rng.random() < 0.6 else tairt.Material(color=_sample_color(rng))
    if rng.random() < 0.25:
        material = tairt.Material(color=_sample_color(rng) ** rng.choice([0, 0.3]), transmission=1, roughness=0)
    elif rng.random() < 0.3:
        material.opacity = rng.uniform(0.1, 0.9)
    scene = tairt.in_studio(_sample_shape(rng), material=material, view=view, size=IMAGE_SIZE)
    # A crop of a larger image.
    camera = scene.camera
    assert camera
    zoom = _sample_log_uniform(rng, 1.2, 6)
    intrinsics = camera.K @ np.diag([zoom, zoom, 1])
    intrinsics[:2, 2] += 20 * (zoom - 1) * rng.uniform(-1, (1, 0.3))
    scene.camera = tairt.Camera(camera.world_from_camera, intrinsics, IMAGE_SIZE)
    return scene


def _create_outdoor_scene(rng: Generator) -> tairt.Scene:
    scene = tairt.Scene(settings=tairt.Settings(integrator=rng.choice(["path", "path", "whitted"])))
    _add_objects(rng, scene)
    if rng.random() < 0.15:
        scene.add(create_terrain(60, seed=7), _sample_opaque_material(rng), tairt.scale((5, 0.3, 5)))
    else:
        scene.add(tairt.Plane(), _sample_opaque_material(rng))
    source = ASSETS / rng.choice(["sunset.exr", "studio.exr"]) if rng.random() < 0.8 else _sample_color(rng)
    scene.environment = tairt.Environment(source, _sample_log_uniform(rng, 0.1, 1), rng.uniform(0, 360))
    for _ in range(rng.integers(3)):
        position = rng.uniform((-7, 4, -7), (7, 9, 7))
        size = _sample_log_uniform(rng, 0.3, 5)
        scene.add(tairt.AreaLight(position, -position, size, 300 / size**2 * _sample_color(rng) ** 0.3))
    scene.camera = _sample_camera(rng, 7, _sample_log_uniform(rng, 7, 35))
    return scene


def _create_room(rng: Generator) -> tairt.Scene:
    scene = tairt.Scene(settings=tairt.Settings(integrator="path", max_bounces=6))
    _add_objects(rng, scene)
    scene.add(tairt.Plane(), _sample_opaque_material(rng))
    walls: list[ArrayLike] = [((-3, 3, -3), (3, 3.1, 3)), ((3, 0, -3), (3.1, 3, 3))]  # their bounds
    walls += [((-3, 0, -3.1), (3, 3, -3)), ((-3, 0, 3), (3, 3, 3.1))]
    if rng.random() < 0.55:
        half_width = rng.uniform(0.7, 2.2)
        walls += [((-3.1, 0, -3), (-3, 1, 3)), ((-3.1, 2.5, -3), (-3, 3, 3))]
        walls += [((-3.1, 1, -3), (-3, 2.5, -half_width)), ((-3.1, 1, half_width), (-3, 2.5, 3))]
        scene.environment = tairt.Environment(10 * _sample_color(rng) ** 0.3)
    else:
        walls.append(((-3.1, 0, -3), (-3, 3, 3)))
        emitter = tairt.Sphere(rng.uniform((-2.5, 1.5, -2.5), (2.5, 2.7, 2.5)), _sample_log_uniform(rng, 0.05, 0.4))
        scene.add(emitter, tairt.Material(color=0, emission=2 / emitter.radius**2 * _sample_color(rng) ** 0.3))
    for bounds in walls:
        scene.add(trimesh.creation.box(bounds=bounds), tairt.Material(color=_sample_color(rng) ** 0.5, specular=0))
    scene.camera = _sample_camera(rng, 2.8, _sample_log_uniform(rng, 20, 70))
    return scene


def _create_close_up(rng: Generator) -> tairt.Scene:
    """Return a wall whose texels are about as large as pixels, seen directly or in a mirror, and perhaps an emitter."""
    scene = tairt.Scene(settings=tairt.Settings(integrator="path", max_bounces=4))
    texel_count = int(IMAGE_SIZE[0] / _sample_log_uniform(rng, 0.9, 5))
    texels = rng.random((texel_count, texel_count, rng.choice([1, 3, 3]))) * np.ones(3)
    texels = texels.round() if rng.random() < 0.3 else texels
    texture = tairt.Texture(1 - rng.uniform(0.5, 1) * texels, scale=0.5, filter=rng.choice(["nearest", "bilinear"]))
    material = tairt.Material(color=_sample_color(rng) ** 0.3, texture=texture, specular=rng.integers(2))
    scene.add(tairt.Plane(normal=(0, 0, 1)), material, tairt.rotate(rng.choice([0, rng.uniform(0, 90)]), (0, 0, 1)))
    scene.add(tairt.Sphere(rng.uniform((-2, -2, 0.5), (2, 2, 1)), 0.5), tairt.Material(color=_sample_color(rng)))
    if rng.random() < 0.6:
        emitter = tairt.Material(color=0, emission=_sample_log_uniform(rng, 3, 100))
        scene.add(trimesh.creation.box(rng.uniform(0.05, 0.3, 3)), emitter, tairt.translate(rng.uniform(0, 0.8, 3)))
    scene.environment = tairt.Environment(ASSETS / "sunset.exr" if rng.random() < 0.5 else 1, up="z")
    scene.camera = tairt.Camera.look_at((0, 0, 6), (0, 0, 0), fov=19, size=IMAGE_SIZE)
    if rng.random() < 0.4:
        mirror = tairt.Material(color=1, metallic=1, roughness=0)
        scene.add(trimesh.creation.box((0.01, 1.2, 1.8)), mirror, tairt.translate((0, 0, 4)) @ tairt.rotate(-45))
        scene.camera = tairt.Camera.look_at((-2, 0, 4), (0, 0, 4), fov=19, size=IMAGE_SIZE)
    return scene


def create_random_scene(seed: int) -> tairt.Scene:
    """Return the scene `seed`. Five consecutive seeds give a studio, a room, two outdoor scenes and a close-up."""
    factories = (_create_studio, _create_outdoor_scene, _create_room, _create_outdoor_scene, _create_close_up)
    return factories[seed % len(factories)](np.random.default_rng(seed))
