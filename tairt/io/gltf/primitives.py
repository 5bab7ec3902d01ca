"""Reads a mesh primitive of a glTF document: its attributes, which Draco may compress, its skinning and its morphs."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from tairt.core import limits
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.io.gltf.accessors import AccessorReader, normalize_integers, read_buffer_view
from tairt.io.gltf.constants import PrimitiveMode
from tairt.io.gltf.container import Json
from tairt.io.gltf.document import locate_errors
from tairt.io.gltf.extensions import DRACO
from tairt.io.gltf.materials import MaterialReader
from tairt.io.gltf.textures import get_extension
from tairt.io.models.mesh_data import MeshData
from tairt.io.models.triangulate import triangulate_as_fans
from tairt.io.parsing import warn_about_file
from tairt.scene.animation import deformer
from tairt.scene.animation.deformer import Deformer, Displacement, Influences
from tairt.scene.textures import MAX_UV_SET_COUNT

V_FLIP = np.array([1, -1], np.float32)  # In glTF, v = 0 is at the top of an image.
SKINNED_FIELDS = {"POSITION": "vertices", "NORMAL": "normals", "TANGENT": "tangents"}


def get_mode(primitive: Json) -> int:
    return primitive.get("mode", PrimitiveMode.TRIANGLES)


def _assemble_triangles(mode: int, indices: Array) -> Array:
    """Convert the `indices` (N,) of a triangle list, strip or fan to faces (F, 3)."""
    if mode == PrimitiveMode.TRIANGLE_FAN:
        _, corner_indices = triangulate_as_fans(np.array([len(indices)]))
        return indices[corner_indices]
    if mode == PrimitiveMode.TRIANGLE_STRIP:
        starts = np.arange(max(len(indices) - 2, 0))
        is_odd = starts % 2  # Odd triangles swap two corners, which preserves the winding order.
        return indices[np.column_stack([starts, starts + 1 + is_odd, starts + 2 - is_odd])]
    return indices[: len(indices) // 3 * 3].reshape(-1, 3)


class PrimitiveReader:
    """Reads the `primitive` of triangles or points with the material `material_index`.

    drops_unused_vertices: keep only the vertices that the faces refer to, in their order.
    Attribute: `mesh`, the primitive in its bind pose, with one instance at the origin.
    """

    def __init__(
        self,
        path: Path,
        accessors: AccessorReader,
        materials: MaterialReader,
        primitive: Json,
        material_index: int | None,
        drops_unused_vertices: bool,
    ) -> None:
        self._path = path
        self._accessors = accessors
        self._primitive = primitive
        self._draco_geometry = self._decode_draco()
        self._vertex_count: int | None = None
        self._vertex_indices: Array | slice = slice(None)  # The rows of each attribute that the mesh has.
        self._uv_semantic = ""

        vertices = self._read_attribute("POSITION", 3)
        assert vertices is not None
        self._vertex_count = len(vertices)
        indices = self._read_indices(len(vertices))
        mode = get_mode(primitive)
        if indices is not None and mode == PrimitiveMode.POINTS:
            self._vertex_indices = indices
        elif indices is not None and drops_unused_vertices:
            self._vertex_indices, indices = np.unique(indices, return_inverse=True)
        self.mesh = MeshData(vertices[self._vertex_indices])
        if material_index is not None:
            self.mesh.material = materials.get_material(material_index)
        if (colors := self._read_attribute("COLOR_0", 3, 4)) is not None:
            colors = normalize_integers(colors)
            self.mesh.colors = colors[:, :3]
            if colors.shape[1] == 4 and materials.uses_vertex_alpha(material_index):
                self.mesh.opacity = np.clip(colors[:, 3], 0, 1)
        if mode == PrimitiveMode.POINTS:
            return
        mode = mode if self._draco_geometry is None else PrimitiveMode.TRIANGLES
        corner_count = len(vertices if indices is None else indices)
        triangle_count = corner_count // 3 if mode == PrimitiveMode.TRIANGLES else corner_count - 2
        limits.check_limit(triangle_count, limits.MAX_PRIMITIVE_COUNT, "triangles")
        indices = np.arange(len(vertices)) if indices is None else indices
        if mode == PrimitiveMode.TRIANGLES and len(indices) % 3:
            warn_about_file(path, f"a primitive has {len(indices):,} corners; its incomplete last triangle is skipped")
        self.mesh.faces = _assemble_triangles(mode, indices)
        self.mesh.normals = self._read_attribute("NORMAL", 3)
        if self.mesh.normals is not None:
            self.mesh.tangents = self._read_attribute("TANGENT", 4)
        if uv_sets := self._read_uv_sets(materials.list_texcoord_indices(material_index)):
            self.mesh.uv = uv_sets[0]
            self.mesh.extra_uvs = tuple(uv_sets[1:])

    def read_deformer(self) -> Deformer:
        """Read the morph targets and the joints' influences."""
        targets = []
        for index, target in enumerate(self._primitive.get("targets", [])):
            with locate_errors(f"targets[{index}]"):
                targets.append(self._read_target(target))
        names = dict.fromkeys(itertools.chain(SKINNED_FIELDS.values(), *targets))
        attributes = {
            name: deformer.to_component_rows(array if name == "vertices" else np.nan_to_num(array, posinf=0, neginf=0))
            for name in names
            if (array := getattr(self.mesh, name)) is not None
        }
        return Deformer(attributes, tuple(targets), self._read_influences())

    def _decode_draco(self) -> Any:
        if not (extension := get_extension(self._primitive, DRACO)):
            return None
        import DracoPy

        with locate_errors(DRACO):
            accessors = self._accessors
            return DracoPy.decode(read_buffer_view(accessors.document, accessors.buffers, extension["bufferView"]))

    def _read_attribute(self, semantic: str, *component_counts: int) -> Array | None:
        if (index := self._primitive["attributes"].get(semantic)) is None:
            return None
        with locate_errors(semantic):
            elements = None
            if (draco_id := get_extension(self._primitive, DRACO).get("attributes", {}).get(semantic)) is not None:
                if (attribute := self._draco_geometry.get_attribute_by_unique_id(draco_id)) is None:
                    raise Error(f"the Draco data has no attribute {draco_id!r}")
                elements = attribute["data"]
            return self._select_vertices(self._accessors.read_array(index, *component_counts, elements=elements))

    def _select_vertices(self, array: Array) -> Array:
        if self._vertex_count not in (None, len(array)):
            raise Error(f"expected {self._vertex_count:,} elements, as in POSITION, got {len(array):,}")
        return array[self._vertex_indices]

    def _read_indices(self, vertex_count: int) -> Array | None:
        with error_context("indices"):
            if hasattr(self._draco_geometry, "faces"):
                indices = np.ravel(self._draco_geometry.faces)
            elif "indices" in self._primitive:
                indices = self._accessors.read_array(self._primitive["indices"], 1)[:, 0]
            else:
                return None
            if indices.dtype.kind == "f":
                raise Error("expected integers, got floats")
            if len(indices) and not 0 <= indices.min() <= indices.max() < vertex_count:
                position = ((indices < 0) | (indices >= vertex_count)).argmax()
                raise Error(f"element {position} is {indices[position]}, but there are {vertex_count} vertices")
            return indices

    def _read_uv_sets(self, material_indices: list[int]) -> list[Array]:
        """Return the sets that the material reads, in its order, and then the others. A missing one is zeros."""
        present = [name for name in self._primitive["attributes"] if name.startswith("TEXCOORD_")]
        if not present:
            return []
        semantics = list(dict.fromkeys([*(f"TEXCOORD_{index}" for index in material_indices), *sorted(present)]))
        self._uv_semantic = semantics[0]
        uv_sets = []
        for semantic in semantics[:MAX_UV_SET_COUNT]:
            if (uv := self._read_attribute(semantic, 2)) is None:
                warn_about_file(self._path, f"a primitive has no {semantic}, which its material reads")
                uv = np.zeros((len(self.mesh.vertices), 2))
            uv = uv * V_FLIP
            uv[:, 1] += 1
            uv_sets.append(uv)
        return uv_sets

    def _read_influences(self) -> Influences | None:
        joint_sets: list[Array] = []
        weight_sets = []
        while (joints := self._read_attribute(f"JOINTS_{len(joint_sets)}", 4)) is not None:
            if (weights := self._read_attribute(f"WEIGHTS_{len(joint_sets)}", 4)) is None:
                raise Error(f"JOINTS_{len(joint_sets)} has no WEIGHTS_{len(joint_sets)}")
            joint_sets.append(joints)
            weight_sets.append(normalize_integers(weights))
        if not joint_sets:
            return None
        joints = np.hstack(joint_sets)
        weights = np.hstack(weight_sets)
        is_valid = np.isfinite(weights) & (weights >= 0) & (joints >= 0) & (joints <= np.iinfo(np.uint16).max)
        if not is_valid.all():
            vertex, column = np.argwhere(~is_valid)[0]
            joint = joints[vertex, column]
            raise Error(f"vertex {vertex} has the invalid joint {joint:g} or weight {weights[vertex, column]:g}")
        return deformer.create_influences(joints, weights)

    def _read_target(self, target: Json) -> dict[str, Displacement]:
        def read_offsets(semantic: str, *component_counts: int) -> Array:
            with error_context(semantic):
                offsets = self._select_vertices(self._accessors.read_array(target[semantic], *component_counts))
                return offsets if semantic == "POSITION" else np.nan_to_num(offsets, posinf=0, neginf=0)

        offsets_by_field = {}
        for semantic in target:
            if semantic in SKINNED_FIELDS:
                offsets_by_field[SKINNED_FIELDS[semantic]] = read_offsets(semantic, 3)
            elif semantic == self._uv_semantic:
                offsets_by_field["uv"] = read_offsets(semantic, 2) * V_FLIP
            elif semantic == "COLOR_0":
                colors = read_offsets(semantic, 3, 4)
                offsets_by_field |= {"colors": colors[:, :3], "opacity": colors[:, 3:]}
            elif semantic.startswith("TEXCOORD_") and self.mesh.extra_uvs:
                warn_about_file(self._path, f"a morph target's {semantic} is ignored: only the first UV set morphs")
        return {
            name: deformer.create_displacement(offsets)
            for name, offsets in offsets_by_field.items()
            if getattr(self.mesh, name) is not None and offsets.size
        }
