"""Merges parts and splits vertices for the writers, so that faces and vertices keep the indices of the source file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tairt.core.arrays import group_equal_rows
from tairt.core.types import Array
from tairt.io.models.mesh_data import select_rows
from tairt.scene.file_order import FileOrder
from tairt.scene.instance import Part, merge_parts
from tairt.scene.mesh import Mesh
from tairt.scene.vertex_attributes import select_vertex_attributes


class MergedMesh(NamedTuple):
    """The concatenated parts of a model."""

    mesh: Mesh
    face_order: Array  # (F,): the rows of `mesh.faces`, in the order of the source file
    vertex_ids: Array  # (V,): the file's index of each vertex, which the copies at a seam share


def _list_meshes(parts: Sequence[Part]) -> list[Mesh]:
    return [part.shape for part in parts if isinstance(part.shape, Mesh)]


def _has_shared_ids(meshes: Sequence[Mesh]) -> bool:
    """Return whether the ids of `meshes` refer to one list of faces and vertices, as in OBJ and PLY files."""
    has_instances = len(set(meshes)) < len(meshes)
    return not has_instances and any(mesh.file_order is not None for mesh in meshes)


def is_in_file_order(parts: Sequence[Part]) -> bool:
    """Return whether the concatenated meshes of `parts` have the file's faces and vertices at the file's indices."""
    meshes = _list_meshes(parts)
    if len(meshes) < 2 or not _has_shared_ids(meshes):
        return True
    face_ids = np.concatenate([mesh.primitive_ids for mesh in meshes])
    vertex_ids = np.concatenate([mesh.vertex_ids for mesh in meshes])
    file_vertex_count = vertex_ids.max() + 1
    is_face_order_kept = (np.diff(face_ids) > 0).all()
    return bool(is_face_order_kept and np.array_equal(vertex_ids[:file_vertex_count], np.arange(file_vertex_count)))


def merge_meshes(parts: Sequence[Part]) -> MergedMesh:
    """Concatenate `parts`, which are all meshes, in model space. A mesh without normals gets zeros if others have."""
    meshes = _list_meshes(parts)
    has_normals = any(mesh.normals is not None for mesh in meshes)
    plain_parts = []
    for part, mesh in zip(parts, meshes, strict=True):
        if has_normals and mesh.normals is None:
            mesh = mesh.with_vertices(mesh.vertices, np.zeros_like(mesh.vertices))
        plain_parts.append(Part(mesh.with_file_order(None), None, part.model_from_shape))
    merged = merge_parts(plain_parts)
    assert isinstance(merged, Mesh)
    if not _has_shared_ids(meshes):
        return MergedMesh(merged, np.arange(len(merged.faces)), np.arange(len(merged.vertices)))
    face_order = np.concatenate([mesh.primitive_ids for mesh in meshes]).argsort(kind="stable")
    return MergedMesh(merged, face_order, np.concatenate([mesh.vertex_ids for mesh in meshes]))


def group_by_id(ids: Array, *attributes: Array | None) -> tuple[Array, Array]:
    """Group the rows with equal `ids` (N,) and equal `attributes` (N, ...).

    The first group of each id comes first, in the order of the ids, and the other groups follow.
    Returns the index of each group's first row (G,), and the group index of each row (N,).
    """
    _, first_rows, group_indices = np.unique(ids, return_index=True, return_inverse=True)
    arrays = [array.reshape(len(ids), -1) for array in attributes if array is not None]
    is_different = np.zeros(len(ids), bool)
    for array in arrays:
        is_different |= (array != array[first_rows[group_indices]]).any(axis=1)
    if (other_rows := np.flatnonzero(is_different)).size:
        first_others, other_groups = group_equal_rows(ids[other_rows], *(array[other_rows] for array in arrays))
        group_indices[other_rows] = len(first_rows) + other_groups
        first_rows = np.concatenate([first_rows, other_rows[first_others]])
    return first_rows, group_indices


def split_vertices(mesh: Mesh, corner_values: Array) -> tuple[Array, Array, Array]:
    """Give each vertex one of `corner_values` (3 F, C), and append a copy of it for each of its other values.

    Returns the source index of each vertex (N,), the new faces (F, 3), and the values (N, C).
    """
    corner_indices = mesh.faces.ravel()
    unreferenced_indices = np.flatnonzero(np.bincount(corner_indices, minlength=len(mesh.vertices)) == 0)
    vertex_indices = np.concatenate([corner_indices, unreferenced_indices])
    values = np.concatenate([corner_values, np.zeros((len(unreferenced_indices), corner_values.shape[1]))])
    first_rows, group_indices = group_by_id(vertex_indices, values)
    return vertex_indices[first_rows], group_indices[: len(corner_indices)].reshape(-1, 3), values[first_rows]


def reindex_mesh(mesh: Mesh, vertex_indices: Array, faces: Array, **arrays: object) -> Mesh:
    """Return `mesh` with the vertices at `vertex_indices` (N,) and with new `faces` (F, 3), in the same face order.

    arrays: arguments of `Mesh` that replace the selected ones.
    """
    arguments = select_vertex_attributes(mesh, vertex_indices)
    arguments |= {"normals": select_rows(mesh.normals, vertex_indices), "face_colors": mesh.face_colors} | arrays
    result = Mesh(mesh.vertices[vertex_indices], faces, mesh.smooth, crease=mesh.crease, **arguments)
    if mesh.file_order is None:
        return result
    return result.with_file_order(FileOrder(mesh.primitive_ids, mesh.polygon_ids, mesh.vertex_ids[vertex_indices]))


def convert_to_vertex_colors(mesh: Mesh) -> Mesh:
    """Convert the face colors of `mesh` to vertex colors. A vertex whose faces differ in color gets copies."""
    if mesh.face_colors is None:
        return mesh
    vertex_indices, faces, colors = split_vertices(mesh, np.repeat(mesh.face_colors, 3, axis=0))
    if mesh.colors is not None:
        colors = colors * mesh.colors[vertex_indices]
    return reindex_mesh(mesh, vertex_indices, faces, colors=colors, face_colors=None)
