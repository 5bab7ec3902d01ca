"""The per-vertex arrays that follow a mesh's vertices when those are selected, or merged with another mesh's.

Each function returns keyword arguments of `Mesh`. Normals are excluded, because callers differ in when they keep them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tairt.core.types import Array
from tairt.scene.mesh import Mesh


def select_vertex_attributes(mesh: Mesh, vertex_indices: Array) -> dict[str, Any]:
    """Return the colors, UV sets, tangents and opacity of the vertices of `mesh` at `vertex_indices` (N,)."""
    arrays = {"colors": mesh.colors, "uv": mesh.uv, "tangents": mesh.tangents, "opacity": mesh.opacity}
    selected = {name: array[vertex_indices] for name, array in arrays.items() if array is not None}
    return selected | {"extra_uvs": [uv[vertex_indices] for uv in mesh.extra_uvs]}


def concatenate_attribute(
    arrays: Sequence[Array | None], row_counts: Sequence[int], default_row: tuple[float, ...] | float
) -> Array | None:
    """Concatenate an optional attribute of several shapes, with `default_row` for the shapes that lack it."""
    if all(array is None for array in arrays):
        return None
    return np.concatenate(
        [
            np.broadcast_to(default_row, (row_count, *np.shape(default_row))) if array is None else array
            for array, row_count in zip(arrays, row_counts, strict=True)
        ]
    )


def _transform_tangents(tangents: Array, matrix: Array) -> Array:
    """Return the unit `tangents` (V, 4) after `matrix` (4, 4). A reflection negates their handedness."""
    directions = tangents[:, :3] @ matrix[:3, :3].T
    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    handedness = tangents[:, 3] * (-1 if np.linalg.det(matrix) < 0 else 1)
    return np.column_stack([directions / np.where(lengths > 0, lengths, 1), handedness])


def merge_vertex_attributes(meshes: Sequence[Mesh], matrices: Sequence[Array]) -> dict[str, Any]:
    """Return the concatenated colors, UV sets, tangents and opacity of `meshes`, each after its matrix (4, 4).

    A mesh that lacks an array gets values that render like its absence.
    """
    vertex_counts = [len(mesh.vertices) for mesh in meshes]
    tangents = [
        None if mesh.tangents is None else _transform_tangents(mesh.tangents, matrix)
        for mesh, matrix in zip(meshes, matrices, strict=True)
    ]
    extra_uvs = [
        [mesh.extra_uvs[index] if index < len(mesh.extra_uvs) else mesh.uv for mesh in meshes]
        for index in range(max(len(mesh.extra_uvs) for mesh in meshes))
    ]
    return {
        "colors": concatenate_attribute([mesh.colors for mesh in meshes], vertex_counts, (1.0, 1.0, 1.0)),
        "uv": concatenate_attribute([mesh.uv for mesh in meshes], vertex_counts, (0.0, 0.0)),
        "extra_uvs": [concatenate_attribute(arrays, vertex_counts, (0.0, 0.0)) for arrays in extra_uvs],
        "tangents": concatenate_attribute(tangents, vertex_counts, (0.0, 0.0, 0.0, 1.0)),
        "opacity": concatenate_attribute([mesh.opacity for mesh in meshes], vertex_counts, 1.0),
    }
