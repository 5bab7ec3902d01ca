"""Seeded meshes, scenes, cameras and rays that the suites share."""

from pathlib import Path

import numpy as np

import tairt
from benchmarks.processes import ROOT
from tairt.core.types import Array
from tairt.io.models.ply_writer import encode_ply

ASSETS = ROOT / "assets"


def create_terrain(grid_size: int, seed: int = 0) -> tairt.Mesh:
    """Return a rough height field of `grid_size` x `grid_size` vertices over [-1, 1] in x and z."""
    x, z = np.meshgrid(*[np.linspace(-1, 1, grid_size)] * 2)
    wave_vectors = np.random.default_rng(seed).normal(size=(9, 2))
    height = sum(
        np.sin(1.7**octave * (x * wave_x + z * wave_z) + octave) * 0.3 / 1.7**octave
        for octave, (wave_x, wave_z) in enumerate(wave_vectors)
    )
    cell_origins = np.arange(grid_size**2, dtype=np.int32).reshape(grid_size, grid_size)[:-1, :-1]
    offsets = (0, grid_size, 1, 1, grid_size, grid_size + 1)
    faces = np.stack([cell_origins + offset for offset in offsets], axis=-1).reshape(-1, 3)
    return tairt.Mesh(np.stack([x, height, z], axis=-1).reshape(-1, 3), faces)


def save_binary_ply(shape: tairt.Mesh | tairt.Points, path: Path) -> Path:
    path.write_bytes(encode_ply(tairt.Model(tairt.Instance(shape).parts), path)[0][path])
    return path


def create_mesh_scene(mesh: tairt.Mesh) -> tairt.Scene:
    scene = tairt.Scene()
    scene.add(mesh)
    return scene


def get_camera(scene: tairt.Scene) -> tairt.Camera:
    """Return the first camera of a scene that is known to have one."""
    return next(iter(scene.cameras.values()))


def create_framing_camera(mesh: tairt.Mesh, image_size: int = 1024) -> tairt.Camera:
    """Return a camera, not aligned with any axis, whose square image `mesh` fills."""
    return get_camera(tairt.in_studio(mesh, view=(35, 25), size=(image_size, image_size)))


def create_random_rays(mesh: tairt.Mesh, ray_count: int) -> tuple[Array, Array]:
    """Return origins on a sphere around `mesh`, and unit directions to points in its AABB, both float32 (N, 3)."""
    rng = np.random.default_rng(1)
    lower, upper = mesh.bounds
    offsets = rng.normal(size=(ray_count, 3))
    offsets /= np.linalg.norm(offsets, axis=1, keepdims=True)
    origins = (lower + upper) / 2 + offsets * np.linalg.norm(upper - lower)
    directions = rng.uniform(lower, upper, (ray_count, 3)) - origins
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return origins.astype(np.float32), directions.astype(np.float32)
