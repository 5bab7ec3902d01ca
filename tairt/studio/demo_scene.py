"""The procedural scene that `tairt render` uses when no file is given."""

import copy
from typing import Unpack

import numpy as np

from tairt.core import transforms
from tairt.core.arrays import normalize_rows
from tairt.scene.instance import Model, Part
from tairt.scene.materials import Material
from tairt.scene.mesh import Mesh
from tairt.scene.scene import Scene
from tairt.scene.shapes import Sphere
from tairt.studio.materials import MATERIAL_PRESETS
from tairt.studio.options import STUDIO_OPTIONS, StudioOptions, check_option_names
from tairt.studio.studio import in_studio


def create_torus_knot(
    p: int = 2, q: int = 3, ring_count: int = 400, ring_vertex_count: int = 40, tube_radius: float = 0.42
) -> Mesh:
    """Create a closed tube around the (p, q) torus knot. The axis of the torus is z."""
    t = np.linspace(0, 2 * np.pi, ring_count, endpoint=False)
    radial = np.column_stack([np.sin(p * t), -np.cos(p * t), 0 * t])
    normals = radial * np.cos(q * t)[:, None] + np.outer(np.sin(q * t), (0, 0, 1))
    centers = 2 * radial + normals
    binormals = normalize_rows(np.cross(np.roll(centers, -1, axis=0) - np.roll(centers, 1, axis=0), normals))
    angles = np.linspace(0, 2 * np.pi, ring_vertex_count, endpoint=False)[:, None]
    offsets = np.cos(angles) * normals[:, None] + np.sin(angles) * binormals[:, None]
    vertices = centers[:, None] + tube_radius * offsets

    # The vertex indices of each quad, in counterclockwise order.
    first = np.arange(ring_count * ring_vertex_count).reshape(ring_count, ring_vertex_count)
    second = np.roll(first, -1, axis=1)
    third = np.roll(second, -1, axis=0)
    fourth = np.roll(first, -1, axis=0)
    faces = np.stack([first, second, third, first, third, fourth], axis=-1)
    return Mesh(vertices.reshape(-1, 3), faces.reshape(-1, 3), smooth=True)


def demo(**options: Unpack[StudioOptions]) -> Scene:
    """Create a studio scene of a metal torus knot and three spheres. `options` are those of `in_studio`."""
    check_option_names(options, STUDIO_OPTIONS)
    knot = create_torus_knot(tube_radius=0.55)
    # Copies keep an edit of this scene from changing the presets.
    metal, plastic, glass = (copy.copy(MATERIAL_PRESETS[name]) for name in ("metal", "plastic", "glass"))
    parts = [Part(knot, metal, transforms.rotate(180, (0, 0, 1)))]
    floor_y = -knot.bounds[1, 1]
    for x, z, radius, material in (
        (-4.3, 1.6, 1.35, plastic),
        (4.6, 1.2, 1.5, glass),
        (1.9, 3.6, 0.8, Material(color="#d8453b", roughness=0.35)),
    ):
        parts.append(Part(Sphere((x, floor_y + radius, z), radius), material, transforms.IDENTITY))
    view = (10, 16) if options.get("eye") is None else None  # With `eye`, a view would fix the lights.
    return in_studio(Model(tuple(parts)), **StudioOptions(size=(1024, 640), view=view) | options)
