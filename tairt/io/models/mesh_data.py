"""The intermediate representation that every model reader returns."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tairt.core import transforms
from tairt.core.types import Array
from tairt.scene.file_order import FileOrder
from tairt.scene.materials import AnyMaterial


class FaceGroup(NamedTuple):
    """The material of a subset of a mesh's faces, and which of the mesh's attributes apply to them."""

    material: AnyMaterial | None = None
    has_uv: bool = True
    has_normals: bool = True
    has_colors: bool = True


@dataclass(eq=False)
class MeshData:
    """Unvalidated triangles, or points if `faces` is None. The arrays have the shapes of `Mesh`."""

    vertices: Array
    faces: Array | None = None
    normals: Array | None = None
    colors: Array | None = None
    face_colors: Array | None = None
    uv: Array | None = None
    material: AnyMaterial | None = None
    extra_uvs: tuple[Array, ...] = ()
    tangents: Array | None = None
    opacity: Array | None = None
    # One model_from_shape matrix (4, 4) for each instance.
    instance_transforms: list[Array] = field(default_factory=lambda: [transforms.IDENTITY])
    # The file's scalar properties, (V,) and (F,), by name.
    vertex_properties: dict[str, Array] = field(default_factory=dict)
    face_properties: dict[str, Array] = field(default_factory=dict)
    # The groups, each of which becomes a part, and the index in them of each face (F,). They replace `material`.
    groups: list[FaceGroup] = field(default_factory=list)
    face_groups: Array | None = None
    # The arrays of `FileOrder`, or None for 0, 1, 2 and so on.
    primitive_ids: Array | None = None
    polygon_ids: Array | None = None
    vertex_ids: Array | None = None

    @property
    def is_empty(self) -> bool:
        has_primitives = len(self.vertices) > 0 and (self.faces is None or len(self.faces) > 0)
        return not (has_primitives and self.instance_transforms)

    def create_file_order(self) -> FileOrder | None:
        """Return the indices of the rows in the file, or None if they equal the rows."""
        if self.primitive_ids is None and self.polygon_ids is None and self.vertex_ids is None:
            return None
        rows = np.arange(len(self.vertices if self.faces is None else self.faces))
        primitive_ids = rows if self.primitive_ids is None else self.primitive_ids
        return FileOrder(
            primitive_ids,
            primitive_ids if self.polygon_ids is None else self.polygon_ids,
            np.arange(len(self.vertices)) if self.vertex_ids is None else self.vertex_ids,
        )

    def select_vertices(self, indices: Array) -> "MeshData":
        """Return a copy with the vertices at `indices`. The caller must reindex the faces."""
        return replace(
            self,
            vertices=self.vertices[indices],
            normals=select_rows(self.normals, indices),
            colors=select_rows(self.colors, indices),
            uv=select_rows(self.uv, indices),
            extra_uvs=tuple(uv[indices] for uv in self.extra_uvs),
            tangents=select_rows(self.tangents, indices),
            opacity=select_rows(self.opacity, indices),
            vertex_properties={name: values[indices] for name, values in self.vertex_properties.items()},
        )

    def split_groups(self) -> list["MeshData"]:
        """Return one mesh for each group. If there are several, each has only the vertices that it refers to.

        The first also has the vertices that no face refers to.
        """
        if len(self.groups) <= 1:
            return [self.merge_groups()]
        assert self.faces is not None and self.face_groups is not None
        order = np.argsort(self.face_groups, kind="stable")
        group_rows = np.split(order, np.cumsum(np.bincount(self.face_groups))[:-1])
        new_indices = np.empty(len(self.vertices), np.int32)
        is_unreferenced = np.ones(len(self.vertices), bool)
        is_unreferenced[self.faces] = False
        meshes: list[MeshData] = []
        for group, rows in zip(self.groups, group_rows, strict=True):
            faces = self.faces.take(rows, axis=0)
            indices = np.sort(faces if meshes else np.append(faces, np.flatnonzero(is_unreferenced)), axis=None)
            indices = indices[np.append(True, indices[1:] != indices[:-1])]
            new_indices[indices] = np.arange(len(indices))
            mesh = replace(
                self.select_vertices(indices),
                faces=new_indices[faces],
                face_colors=select_rows(self.face_colors, rows),
                face_properties={name: values[rows] for name, values in self.face_properties.items()},
                primitive_ids=rows,
                polygon_ids=rows if self.polygon_ids is None else self.polygon_ids[rows],
                vertex_ids=indices if self.vertex_ids is None else self.vertex_ids[indices],
            )
            meshes.append(mesh._apply_group(group))
        return meshes

    def merge_groups(self) -> "MeshData":
        """Return all faces as one mesh. It has normals only if every group does."""
        if len(self.groups) <= 1:
            return self._apply_group(self.groups[0]) if self.groups else self
        _, has_uv, has_normals, has_colors = zip(*self.groups, strict=True)
        return self._apply_group(FaceGroup(None, any(has_uv), all(has_normals), any(has_colors)))

    def _apply_group(self, group: FaceGroup) -> "MeshData":
        return replace(
            self,
            material=group.material,
            uv=self.uv if group.has_uv else None,
            normals=self.normals if group.has_normals else None,
            colors=self.colors if group.has_colors else None,
            face_colors=self.face_colors if group.has_colors else None,
            groups=[],
            face_groups=None,
        )


def select_rows(array: Array | None, indices: Array) -> Array | None:
    """Index an optional array."""
    return None if array is None else array[indices]
