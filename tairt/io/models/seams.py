"""Converts attributes of face corners to attributes of vertices, without reordering the vertices."""

from dataclasses import replace

import numpy as np

from tairt.core.arrays import hash_rows
from tairt.core.types import Array
from tairt.io.models.mesh_data import MeshData


def assign_corner_attributes(mesh: MeshData, **attributes: Array) -> MeshData:
    """Return `mesh` with `attributes`, such as `uv` (3 F, 2), which have one row for each corner of its faces.

    A vertex keeps its index and takes the values of its first corner. For each other set of values among its corners,
    a duplicate is appended.
    """
    assert mesh.faces is not None
    vertex_count = len(mesh.vertices)
    corner_vertices = mesh.faces.ravel()
    source_corners = np.zeros(vertex_count, np.intp)
    source_corners[corner_vertices[::-1]] = np.arange(len(corner_vertices))[::-1]  # The last assignment is kept.

    is_seam = np.zeros(len(corner_vertices), bool)
    columns = [column for array in attributes.values() for column in array.T]
    for column in columns:
        is_seam |= column != column[source_corners][corner_vertices]
    if is_seam.any():
        seam_corners = np.flatnonzero(is_seam)
        first_rows, groups = _group_rows([column[seam_corners] for column in (corner_vertices, *columns)])
        source_corners = np.append(source_corners, seam_corners[first_rows])
        vertex_ids = np.append(np.arange(vertex_count), corner_vertices[seam_corners[first_rows]])
        corner_vertices = corner_vertices.copy()
        corner_vertices[seam_corners] = vertex_count + groups
        mesh = replace(mesh.select_vertices(vertex_ids), faces=corner_vertices.reshape(-1, 3), vertex_ids=vertex_ids)
    mesh = replace(mesh)
    for name, array in attributes.items():
        setattr(mesh, name, array[source_corners])
    return mesh


def _group_rows(columns: list[Array]) -> tuple[Array, Array]:
    """Return what `group_equal_rows` does, several times faster. A hash collision may split a group, never join two."""
    order = hash_rows(columns).argsort()
    is_first = np.zeros(len(order), bool)
    is_first[0] = True
    for column in columns:
        sorted_column = column[order]
        is_first[1:] |= sorted_column[1:] != sorted_column[:-1]
    first_rows = np.minimum.reduceat(order, np.flatnonzero(is_first))
    starts_group = np.zeros(len(order), bool)
    starts_group[first_rows] = True
    groups = np.empty(len(order), np.intp)
    groups[order] = (np.cumsum(starts_group) - 1)[first_rows][np.cumsum(is_first) - 1]
    return np.flatnonzero(starts_group), groups
