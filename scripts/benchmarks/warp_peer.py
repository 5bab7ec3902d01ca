"""Warp's mesh queries. Importing this module requires Warp."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import warp as wp

import tairt
from tairt.core.types import Array
from tairt.device.process import count_cpus

CPU_CHUNK_SIZE = 4096
wp.config.quiet = True
wp.set_module_options({"enable_backward": False})
Points: Any = wp.array(dtype=wp.vec3)
Floats: Any = wp.array(dtype=wp.float32)
Ints: Any = wp.array(dtype=wp.int32)


@wp.kernel
def _find_closest_points(mesh: wp.uint64, points: Points, distances: Floats, positions: Points, faces: Ints) -> None:
    index = wp.tid()
    query = wp.mesh_query_point_no_sign(mesh, points[index], 1.0e6)
    position = wp.mesh_eval_position(mesh, query.face, query.u, query.v)
    distances[index] = wp.length(position - points[index])
    positions[index] = position
    faces[index] = query.face


@wp.kernel
def _compute_signed_distances(mesh: wp.uint64, points: Points, distances: Floats) -> None:
    index = wp.tid()
    query = wp.mesh_query_point_sign_winding_number(mesh, points[index], 1.0e6)
    position = wp.mesh_eval_position(mesh, query.face, query.u, query.v)
    distances[index] = wp.length(position - points[index]) * query.sign


class WarpMesh:
    """A mesh with its BVH and its winding number's expansions. The queries take and return NumPy arrays."""

    def __init__(self, mesh: tairt.Mesh, arch: str) -> None:
        self._arch = arch
        vertices = wp.array(mesh.vertices.astype(np.float32), dtype=wp.vec3, device=arch)
        indices = wp.array(mesh.faces.ravel(), dtype=wp.int32, device=arch)
        self._mesh = wp.Mesh(vertices, indices, support_winding_number=True, bvh_constructor="sah")
        wp.load_module(__name__, device=arch)

    def find_closest_points(self, points: Array) -> Array:
        """Return the distances. Like tairt, the kernel also writes positions and faces."""
        return self._launch_kernel(_find_closest_points, points, (wp.float32, wp.vec3, wp.int32))

    def compute_signed_distance(self, points: Array) -> Array:
        return self._launch_kernel(_compute_signed_distances, points, (wp.float32,))

    def _launch_kernel(self, kernel: Any, points: Array, output_types: tuple[Any, ...]) -> Array:
        """Return the first output. A launch on the CPU has one thread, so a thread pool launches chunks."""
        arrays = [wp.array(points, dtype=wp.vec3, device=self._arch)]
        arrays += [wp.empty(len(points), dtype=dtype, device=self._arch) for dtype in output_types]
        chunk_size = CPU_CHUNK_SIZE if self._arch == "cpu" else len(points)

        def launch_chunk(start: int) -> None:
            chunks = [array[start : min(start + chunk_size, len(points))] for array in arrays]
            wp.launch(kernel, len(chunks[0]), [self._mesh.id, *chunks], device=self._arch)

        if self._arch == "cpu":
            with ThreadPoolExecutor(count_cpus()) as pool:
                list(pool.map(launch_chunk, range(0, len(points), chunk_size)))
        else:
            launch_chunk(0)
        distances, *_ = [array.numpy() for array in arrays[1:]]
        return distances
