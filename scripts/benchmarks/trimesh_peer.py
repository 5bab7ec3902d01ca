"""trimesh's ray queries with Embree.

Its binding, embreex, has no wheel for Arm Linux. Without it, trimesh's own code calls the benchmark's Embree driver,
which unlike embreex uses all cores.
"""

import importlib.util
import sys
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import trimesh

import tairt
from benchmarks import embree
from tairt.core.types import Array

MODULE_NAME = "trimesh.ray.ray_pyembree"


def create_intersector(mesh: tairt.Mesh) -> Any:
    """Return a `RayMeshIntersector`, or None without Embree."""
    geometry = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    if trimesh.ray.has_embree:
        return geometry.ray
    if not embree.load_driver():
        return None
    specification: Any = importlib.machinery.PathFinder.find_spec(MODULE_NAME, trimesh.ray.__path__)
    module = importlib.util.module_from_spec(specification)
    with mock.patch.dict(sys.modules, {"embreex": mock.Mock(), "embreex.mesh_construction": mock.Mock()}):
        specification.loader.exec_module(module)
    scene = embree.EmbreeScene(*embree.convert_mesh(mesh))

    def find_primitives(origins: Array, directions: Array) -> Array:
        return scene.find_hits(origins.astype(np.float32), directions.astype(np.float32), use_streams=False)[1]

    # trimesh continues each ray 1e-4 times `_scale` behind its hit.
    attributes = {"_scene": SimpleNamespace(run=find_primitives), "_scale": geometry.scale}
    return type("DriverIntersector", (module.RayMeshIntersector,), attributes)(geometry)
