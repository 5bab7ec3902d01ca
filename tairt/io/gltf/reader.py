"""Reads the default scene of a glTF or GLB model: in its default pose, or with an animation."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tairt.core import limits, transforms
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.io.gltf import nodes
from tairt.io.gltf.accessors import AccessorReader, read_buffer
from tairt.io.gltf.animations import read_clip
from tairt.io.gltf.constants import PrimitiveMode
from tairt.io.gltf.container import Json, parse_container, register_uris
from tairt.io.gltf.contents import list_variant_names
from tairt.io.gltf.document import check_index, find_name, get_entry, locate_errors
from tairt.io.gltf.extensions import VARIANTS, check_compatibility
from tairt.io.gltf.materials import MaterialReader
from tairt.io.gltf.primitives import PrimitiveReader, get_mode
from tairt.io.gltf.textures import get_extension
from tairt.io.models.mesh_data import MeshData
from tairt.io.parsing import warn_about_file, wrap_parse_errors
from tairt.scene.animation.animated_model import AnimatedModel, Animation
from tairt.scene.animation.clips import Clip, NodeProperty
from tairt.scene.animation.deformer import Deformer
from tairt.scene.animation.rig import Attachment, Skin, place_attachments
from tairt.scene.instance import Part
from tairt.scene.mesh import Mesh

LINE_MODES = (1, 2, 3)
# Primitives that share a POSITION accessor each get a copy of it. Past this total, each keeps only its own vertices.
MAX_COPIED_VERTEX_COUNT = 1 << 22


class _InstanceGroup(NamedTuple):
    """The instances of a mesh that share one deformation. The first three fields are those of `Attachment`."""

    node_indices: Array
    node_from_shape: Array | None
    skin: Skin | None
    is_morphed: bool


def read_gltf(path: Path, content: bytes) -> list[MeshData]:
    """Parse the `content` of the glTF or GLB file `path` into the primitives of its default scene and pose."""
    return GltfAsset(path, content).pose_meshes()


class GltfAsset:
    """The default scene of the glTF or GLB file `path`, whose bytes are `content`.

    animation, variant: a name or an index.
    Attribute: `meshes`, the non-empty primitives in their bind pose, each with one instance at the origin.
    """

    def __init__(
        self, path: Path, content: bytes, animation: str | int | None = None, variant: str | int | None = None
    ) -> None:
        self.meshes: list[MeshData] = []
        self._path = path
        self._attachments: list[Attachment] = []
        self._instance_count = 0
        self._deformed_vertex_count = 0
        with wrap_parse_errors("glTF"):
            document, binary_chunk = parse_container(content)
            register_uris(path, document)
            check_compatibility(path, document)
            if not document.get("nodes"):  # Each mesh gets one instance at the origin.
                document |= {"nodes": [{"mesh": index} for index in range(len(document.get("meshes", [])))]}
            self._document = document
            self._variant = None if variant is None else find_name("variant", variant, list_variant_names(document))
            buffers = [read_buffer(path, buffer, binary_chunk) for buffer in document.get("buffers", [])]
            self._accessors = AccessorReader(document, buffers)
            self._materials = MaterialReader(path, document, buffers)
            self._hierarchy = nodes.read_hierarchy(document)
            self._clip = Clip() if animation is None else read_clip(path, self._accessors, self._hierarchy, animation)
            self._read_meshes()
            self._materials.warn_about_back_faces(self.meshes)

    def pose_meshes(self) -> list[MeshData]:
        """Return the visible primitives with the default morph weights, the skins and the node transforms applied."""
        meshes = []
        with wrap_parse_errors("glTF"):
            states = self._hierarchy.evaluate(Clip(), 0)
            for index, attributes, matrices in place_attachments(self._attachments, states):
                changes: dict[str, Any] = {**attributes, "instance_transforms": list(matrices)}
                meshes.append(replace(self.meshes[index], **changes))
        return meshes

    def create_animated_model(self, parts: Sequence[Part], loop: bool, smooths_deformed_meshes: bool) -> AnimatedModel:
        """Create the model that plays the animation. `parts` has one entry for each of `meshes`.

        smooths_deformed_meshes: keep the crease angle of deforming meshes without normals. Otherwise they are flat,
            as glTF specifies, and their shading does not jump when the angle between two faces crosses it.
        """
        shapes: list[Any] = [part.shape for part in parts]
        for index in {attachment.primitive_index for attachment in self._attachments if attachment.deformer}:
            if isinstance(shapes[index], Mesh) and shapes[index].normals is None and not smooths_deformed_meshes:
                shapes[index] = shapes[index]._copy_with({"smooth": False, "crease": None})
        animation = Animation(tuple(shapes), self._hierarchy, tuple(self._attachments), self._clip, loop)
        return AnimatedModel(animation, tuple(part.material for part in parts))

    def _read_meshes(self) -> None:
        line_count = 0
        positionless_count = 0
        meshes = self._document.get("meshes", [])
        user_counts = Counter(entry["attributes"].get("POSITION") for mesh in meshes for entry in mesh["primitives"])
        for mesh_index, groups in sorted(self._group_instances().items()):
            for index, primitive in enumerate(meshes[mesh_index]["primitives"]):
                with locate_errors(f"meshes[{mesh_index}].primitives[{index}]"):
                    if (mode := get_mode(primitive)) in LINE_MODES:
                        line_count += 1
                    elif mode not in PrimitiveMode:
                        raise Error(f"unknown mode {mode!r}")
                    elif (position := primitive["attributes"].get("POSITION")) is None:
                        positionless_count += 1
                    else:
                        vertex_count = get_entry(self._document, "accessors", position)["count"]
                        copied_count = (user_counts[position] - 1) * vertex_count
                        self._add_primitive(primitive, groups, copied_count > MAX_COPIED_VERTEX_COUNT)
        if line_count:
            warn_about_file(self._path, f"lines are not supported; {line_count} primitive(s) skipped")
        if positionless_count:
            warn_about_file(self._path, f"{positionless_count} primitive(s) without POSITION skipped")

    def _group_instances(self) -> dict[int, list[_InstanceGroup]]:
        """Return the instances of each mesh of the default scene, by mesh index."""
        get_skin = functools.cache(functools.partial(nodes.read_skin, self._accessors))
        morphing_nodes = self._clip.find_nodes(NodeProperty.WEIGHTS)
        members: dict[tuple[int, int | None, object], dict[int, Array | None]] = defaultdict(dict)
        for index in nodes.list_scene_nodes(self._document):
            node = self._document["nodes"][index]
            if "mesh" not in node:
                continue
            with locate_errors(f"nodes[{index}]"):
                weights = self._hierarchy.weights.get(index, np.empty(0))
                morph_key: object = (
                    (index,) if index in morphing_nodes else weights.tobytes() if weights.any() else None
                )
                if "skin" in node:
                    get_skin(node["skin"])
                matrices = nodes.read_gpu_instances(self._accessors, node)
                primitive_count = len(self._document["meshes"][int(node["mesh"])]["primitives"])
                self._instance_count += max(primitive_count, 1) * (1 if matrices is None else len(matrices))
                limits.check_limit(self._instance_count, limits.MAX_INSTANCE_COUNT, "instances")
                members[int(node["mesh"]), node.get("skin"), morph_key][index] = matrices

        groups = defaultdict(list)
        for (mesh_index, skin_index, morph_key), matrices_by_node in members.items():
            blocks = [transforms.IDENTITY[None] if block is None else block for block in matrices_by_node.values()]
            node_indices = np.repeat(list(matrices_by_node), [len(block) for block in blocks])
            is_instanced = any(block is not None for block in matrices_by_node.values())
            node_from_shape = np.concatenate(blocks) if is_instanced else None
            skin = None if skin_index is None else get_skin(skin_index)
            groups[mesh_index].append(_InstanceGroup(node_indices, node_from_shape, skin, morph_key is not None))
        return groups

    def _select_material_index(self, primitive: Json) -> int | None:
        index = primitive.get("material")
        if self._variant is not None:
            for mapping in get_extension(primitive, VARIANTS).get("mappings", []):
                if self._variant in mapping["variants"]:
                    index = mapping["material"]
        return None if index is None else check_index(index, len(self._document.get("materials", [])), "materials")

    def _add_primitive(self, primitive: Json, groups: list[_InstanceGroup], drops_unused_vertices: bool) -> None:
        material_index = self._select_material_index(primitive)
        reader = PrimitiveReader(
            self._path, self._accessors, self._materials, primitive, material_index, drops_unused_vertices
        )
        mesh = reader.mesh
        if mesh.is_empty:
            return
        get_deformer = functools.cache(reader.read_deformer)
        for node_indices, node_from_shape, skin, is_morphed in groups:
            skin = skin if "JOINTS_0" in primitive["attributes"] else None
            deformer = get_deformer() if skin or (is_morphed and primitive.get("targets")) else None
            if deformer:
                _check_joint_indices(deformer, skin)
                self._deformed_vertex_count += len(mesh.vertices)
                limits.check_limit(self._deformed_vertex_count, limits.MAX_PRIMITIVE_COUNT, "deformed vertices")
            self._attachments.append(
                Attachment(len(self.meshes), mesh.vertices, node_indices, node_from_shape, deformer, skin)
            )
        self.meshes.append(mesh)


def _check_joint_indices(deformer: Deformer, skin: Skin | None) -> None:
    if skin and deformer.influences and (joint := deformer.influences.joint_indices.max()) >= len(skin.joint_nodes):
        raise Error(f"a vertex has the joint {joint}, but the skin has {len(skin.joint_nodes)} joints")
