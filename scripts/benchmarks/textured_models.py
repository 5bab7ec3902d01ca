"""Seeded GLB files like those of Objaverse: 20,000 to 70,000 triangles, with three textures of 1,024 x 1,024 each."""

from pathlib import Path

import numpy as np
import trimesh

import tairt
from benchmarks.inputs import ASSETS
from tairt.core import transforms
from tairt.core.arrays import normalize_rows
from tairt.core.types import Array
from tairt.io.gltf.writer import encode_gltf
from tairt.scene.instance import Part
from tairt.studio.demo_scene import create_torus_knot

TEXTURE_SIZE = 1024


def _create_noise(rng: np.random.Generator) -> Array:
    """Return periodic noise (H, W) with the 1 / f spectrum of a photograph, from 0 to 1."""
    frequencies = np.hypot(*np.meshgrid(*[np.fft.fftfreq(TEXTURE_SIZE, 1 / TEXTURE_SIZE)] * 2))
    noise = np.fft.ifft2(np.fft.fft2(rng.normal(size=frequencies.shape)) / np.maximum(frequencies, 2) ** 1.5).real
    return np.clip(0.5 + noise / noise.std() / 5, 0, 1)


def _create_material(rng: np.random.Generator, metal_fraction: float) -> tairt.Material:
    height, roughness, hue = (_create_noise(rng) for _ in range(3))
    palette = rng.uniform(0.25, 0.95, (6, 3))
    color = palette[(hue * 5.99).astype(int)] * (0.7 + 0.3 * height[..., None])
    is_metal = hue < np.quantile(hue, metal_fraction)
    slopes = np.dstack([*np.gradient(8 * height), np.ones_like(height)])
    images = {
        "texture": color,
        "metallic_roughness_texture": np.dstack([np.ones_like(height), 0.25 + 0.6 * roughness, is_metal]),
        "normal_texture": 0.5 + 0.5 * normalize_rows(slopes.reshape(-1, 3)).reshape(slopes.shape),
    }
    textures = {name: tairt.Texture(np.rint(255 * image).astype(np.uint8)) for name, image in images.items()}
    return tairt.Material(color=1, metallic=1, roughness=1, **textures)


def _create_rock(rng: np.random.Generator) -> tairt.Mesh:
    sphere = trimesh.creation.icosphere(5)
    radii = 1 + 0.04 * np.sin(sphere.vertices @ rng.normal(0, 4, (3, 16))).sum(axis=1, keepdims=True)
    return tairt.Mesh(radii * sphere.vertices, sphere.faces)


def write_textured_models(directory: Path) -> list[Path]:
    """Write the bunny, a knot that is half metal and a rock."""
    rng = np.random.default_rng(0)
    meshes = {
        "bunny": (tairt.load_mesh(ASSETS / "bunny.ply"), 0),
        "knot": (create_torus_knot(), 0.5),
        "rock": (_create_rock(rng), 0.1),
    }
    directory.mkdir()
    paths = []
    for name, (mesh, metal_fraction) in meshes.items():
        lower, upper = mesh.bounds
        uv = (mesh.vertices - lower) / (upper - lower).max() @ [(0.7, 0.1), (0.1, 0.7), (0.5, -0.5)]
        textured_mesh = tairt.Mesh(mesh.vertices, mesh.faces, uv=uv, smooth=True)
        model = tairt.Model((Part(textured_mesh, _create_material(rng, metal_fraction), transforms.IDENTITY),))
        path = directory / f"{name}.glb"
        path.write_bytes(encode_gltf(model, path)[0][path])
        paths.append(path)
    return paths
