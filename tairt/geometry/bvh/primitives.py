"""The input of both BVH builders: triangles, spheres or instances, and their AABBs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tairt.core.types import Array
from tairt.device.buffers import Buffer, HostMemory
from tairt.device.records import load_row
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3
from tairt.geometry.bvh.layout import SPHERES, TRIANGLES

# An AABB is (lower x y z, unused, -upper x y z, unused), so a union is one minimum over all eight components.
Aabb: Any = ti.types.vector(8, ti.f32)
HUGE = 3e38  # each component of an empty AABB
PADDING = 2.0**-21  # relative to a leaf's extent and coordinates: bounds the rounding error of the triangle test


@dataclass(frozen=True)
class Primitives:
    """Primitives of one type.

    primitive_type: TRIANGLES, SPHERES or INSTANCE.
    coordinates: float32; (V, 3) vertices, (N, 4) sphere centers and radii, or (N, 6) AABBs of instances.
    faces: (N, 3) int32, for triangles.
    """

    primitive_type: int
    coordinates: Array
    faces: Array | None = None

    def upload_arrays(self, memory: HostMemory) -> tuple[Buffer, Buffer]:
        """Return the buffers `coordinates` and `faces` of `load_primitive`."""
        faces = memory.allocate_array(1, np.int32) if self.faces is None else memory.upload_array(self.faces)
        return memory.upload_array(self.coordinates), faces


@ti.func
def load_primitive(
    primitive_type: ti.i32, coordinates: Static, faces: Static, index: ti.i32
) -> tuple[Vec3, Vec3, Vec3, Aabb]:
    """Return a triangle's vertices, or a sphere's center and its radius in each component; and the AABB."""
    a = Vec3(0)
    b = Vec3(0)
    c = Vec3(0)
    lower = Vec3(0)
    upper = Vec3(0)
    if primitive_type == TRIANGLES:
        a, b, c = [load_row(coordinates, 3 * faces[3 * index + k]) for k in ti.static(range(3))]
        lower = ti.min(a, b, c)
        upper = ti.max(a, b, c)
    elif primitive_type == SPHERES:
        a = load_row(coordinates, 4 * index)
        b = Vec3(coordinates[4 * index + 3])
        lower = a - b
        upper = a + b
    else:
        lower = load_row(coordinates, 6 * index)
        upper = load_row(coordinates, 6 * index + 3)
    return a, b, c, Aabb(lower, 0, -upper, 0)


@ti.func
def compute_half_area(aabb: Static) -> ti.f32:
    """Return half of the surface area of `aabb`."""
    x = aabb[0] + aabb[4]
    y = aabb[1] + aabb[5]
    z = aabb[2] + aabb[6]
    return x * (y + z) + y * z


@ti.func
def pad_leaf_bounds(aabb: Static) -> Aabb:
    return aabb - PADDING * (ti.abs(aabb) - (aabb[:3] + aabb[4:7]).min())
