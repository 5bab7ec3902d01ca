"""Operations that merge or split the vertices of a mesh without changing its surface."""

import numpy as np

from tairt.core.arrays import group_equal_rows
from tairt.core.types import Array
from tairt.io.models.mesh_data import select_rows
from tairt.io.models.vertex_order import reindex_mesh, split_vertices
from tairt.scene.mesh import Mesh


def weld_vertices(mesh: Mesh) -> Mesh:
    """Merge vertices with equal position, color, opacity and UVs.

    If any merged normals differ, all normals and tangents are discarded, and likewise the tangents alone.
    """
    attributes = (mesh.vertices, mesh.colors, mesh.opacity, mesh.uv, *mesh.extra_uvs)
    unique_indices, vertex_groups = group_equal_rows(*(array for array in attributes if array is not None))

    def select_if_equal(array: Array | None) -> Array | None:
        is_equal = array is not None and np.array_equal(array[unique_indices][vertex_groups], array)
        return select_rows(array, unique_indices) if is_equal else None

    normals = select_if_equal(mesh.normals)
    tangents = None if normals is None else select_if_equal(mesh.tangents)
    return reindex_mesh(mesh, unique_indices, vertex_groups[mesh.faces], normals=normals, tangents=tangents)


def recompute_normals(mesh: Mesh) -> Mesh:
    """Replace the normals with those that the renderer computes, and discard the tangents, which depend on them.

    A vertex on a crease keeps its index for one side, and has a copy after the others for each further side.
    """
    from tairt.device.heap import get_heap
    from tairt.device.runtime import start_runtime
    from tairt.geometry.shape_cache import compute_corner_normals

    runtime = start_runtime()
    mesh = reindex_mesh(mesh, np.arange(len(mesh.vertices)), mesh.faces, normals=None, tangents=None)
    corner_normals = runtime.call(lambda: compute_corner_normals(get_heap(runtime), mesh)).reshape(-1, 3)
    vertex_indices, faces, normals = split_vertices(mesh, corner_normals)
    return reindex_mesh(mesh, vertex_indices, faces, normals=normals)
