"""Embree 3, through a small C++ driver that is compiled on first use."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import tairt
from tairt.core.types import Array


@functools.cache
def load_driver() -> Any:
    """Return the driver's library, or None if the compiler or Embree is missing."""
    with tempfile.TemporaryDirectory() as directory:
        library_path = str(Path(directory) / "driver.so")
        source_path = str(Path(__file__).with_suffix(".cpp"))
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
        try:
            subprocess.run(
                ["g++", *flags, source_path, "-lembree3", "-o", library_path], check=True, capture_output=True
            )
        except (OSError, subprocess.CalledProcessError):
            return None
        driver = ctypes.CDLL(library_path)
    driver.build_scene.restype = ctypes.c_void_p
    return driver


def convert_mesh(mesh: tairt.Mesh) -> tuple[Array, Array]:
    """Return float32 vertices (V + 1, 3) and uint32 faces (F, 3). Embree reads one float beyond the last vertex."""
    return np.vstack([mesh.vertices, [0, 0, 0]]).astype(np.float32), mesh.faces.astype(np.uint32)


class EmbreeScene:
    """One mesh in a scene with Embree's default flags. It takes the arrays of `convert_mesh`, which is not timed."""

    def __init__(self, vertices: Array, faces: Array) -> None:
        self._shared_buffers = vertices, faces  # Embree does not copy them.
        handle = load_driver().build_scene(vertices.ctypes, len(vertices) - 1, faces.ctypes, len(faces))
        self._handle = ctypes.c_void_p(handle)

    def __del__(self) -> None:
        load_driver().release_scene(self._handle)

    def intersect_rays(self, origins: Array, directions: Array, use_streams: bool) -> Array:
        """Return t (N,) for float32 rays (N, 3). Like tairt, the driver also writes primitives and barycentrics."""
        return self.find_hits(origins, directions, use_streams)[0]

    def find_hits(self, origins: Array, directions: Array, use_streams: bool) -> tuple[Array, Array]:
        """Return t and the primitive, which is -1 for a miss."""
        ray_count = len(origins)
        t = np.empty(ray_count, np.float32)
        primitives = np.empty(ray_count, np.int32)
        barycentrics = np.empty((ray_count, 2), np.float32)
        outputs = t.ctypes, primitives.ctypes, barycentrics.ctypes
        load_driver().intersect_rays(self._handle, origins.ctypes, directions.ctypes, ray_count, use_streams, *outputs)
        return t, primitives

    def render_depth(self, camera: tairt.Camera) -> Array:
        """Return the depth (H, W) for a square `camera`. Like tairt, the driver also writes primitives."""
        eye = camera.eye.astype(np.float32)
        direction_from_pixel = (camera.world_from_camera[:3, :3] @ np.linalg.inv(camera.K)).astype(np.float32)
        depth = np.empty(camera.size, np.float32)
        primitives = np.empty(camera.size, np.int32)
        load_driver().render_depth(
            self._handle, eye.ctypes, direction_from_pixel.ctypes, camera.size[0], depth.ctypes, primitives.ctypes
        )
        return depth
