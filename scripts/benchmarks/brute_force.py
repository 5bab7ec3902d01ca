"""Ray casting without a BVH: a Taichi kernel that applies tairt's triangle test to every triangle."""

import numpy as np

import tairt
from tairt.core.types import Array
from tairt.device.math import build_orthonormal_basis
from tairt.device.records import load_row
from tairt.device.runtime import start_runtime, ti
from tairt.device.types import Floats, schedule_loop
from tairt.geometry.intersect import contains_origin_2d


@ti.kernel
def _intersect_all_triangles(triangles: Floats, origins: Floats, directions: Floats, distances: Floats) -> None:
    schedule_loop(4)
    for ray_index in range(distances.shape[0]):
        origin = load_row(origins, 3 * ray_index)
        ray_basis = build_orthonormal_basis(load_row(directions, 3 * ray_index))
        closest_t = ti.math.inf
        for triangle_index in range(triangles.shape[0] // 9):
            # The vertices in ray space, where the ray is the z axis.
            a, b, c = [
                (load_row(triangles, 9 * triangle_index + 3 * corner) - origin) @ ray_basis
                for corner in ti.static(range(3))
            ]
            if contains_origin_2d(a.x, a.y, b.x, b.y, c.x, c.y):
                normal = (b - a).cross(c - a)
                t = normal.dot(a) / normal.z
                if 0 < t < closest_t:
                    closest_t = t
        distances[ray_index] = closest_t


def intersect_mesh(mesh: tairt.Mesh, origins: Array, directions: Array) -> Array:
    """Return the hit distances (N,) of rays with float32 `origins` and unit `directions` (N, 3). A miss is inf."""
    distances = np.empty(len(origins), np.float32)
    triangles = mesh.vertices[mesh.faces].astype(np.float32)
    start_runtime().call(_intersect_all_triangles, triangles.ravel(), origins.ravel(), directions.ravel(), distances)
    return distances
