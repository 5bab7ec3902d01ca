"""Reads the node hierarchy of a glTF document, its default scene, its skins and its GPU instances."""

import reprlib

import numpy as np

from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.io.gltf.accessors import AccessorReader
from tairt.io.gltf.container import Json
from tairt.io.gltf.document import check_index, get_entry, locate_errors
from tairt.io.gltf.extensions import GPU_INSTANCING, VISIBILITY
from tairt.io.gltf.textures import get_extension
from tairt.scene.animation.hierarchy import (
    NO_PARENT,
    NodeHierarchy,
    compose_matrices,
    convert_to_rotations,
    iterate_ancestors,
)
from tairt.scene.animation.rig import Skin

WXYZ_FROM_XYZW = [3, 0, 1, 2]
TRS_DEFAULTS = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}


def read_numbers(owner: Json, key: str, count: int) -> Array:
    """Return `owner[key]` as `count` finite numbers."""
    with error_context(key):
        numbers = validation.to_finite_array(owner[key])
        if numbers.shape != (count,):
            raise Error(f"expected {count} numbers, got {reprlib.repr(owner[key])}")
        return numbers


def count_morph_targets(mesh: Json) -> int:
    return max((len(primitive.get("targets", [])) for primitive in mesh["primitives"]), default=0)


def _read_parents(nodes: list[Json]) -> Array:
    parents = np.full(len(nodes), NO_PARENT)
    for index, node in enumerate(nodes):
        if "children" in node:
            with locate_errors(f"nodes[{index}].children"):
                for child in node["children"]:
                    child = check_index(child, len(nodes), "nodes")
                    if parents[child] not in (NO_PARENT, index):
                        raise Error(f"nodes[{child}] is also a child of nodes[{parents[child]}]")
                    parents[child] = index
    return parents


def _read_default_weights(document: Json, node: Json) -> Array | None:
    """Return the weights of the morph targets of the mesh of `node`, or None if it has no target."""
    mesh = get_entry(document, "meshes", node["mesh"])
    if not (target_count := count_morph_targets(mesh)):
        return None
    owner = node if node.get("weights") else mesh
    return read_numbers(owner, "weights", target_count) if owner.get("weights") else np.zeros(target_count)


def read_hierarchy(document: Json) -> NodeHierarchy:
    """Read all nodes of `document` with their default properties."""
    nodes = document.get("nodes", [])
    arrays = {key: np.tile(np.array(default, float), (len(nodes), 1)) for key, default in TRS_DEFAULTS.items()}
    matrices = {}
    is_visible = np.ones(len(nodes), bool)
    weights = {}
    for index, node in enumerate(nodes):
        with locate_errors(f"nodes[{index}]"):
            for key in TRS_DEFAULTS.keys() & node.keys():
                arrays[key][index] = read_numbers(node, key, len(TRS_DEFAULTS[key]))
            if "matrix" in node:
                matrices[index] = read_numbers(node, "matrix", 16).reshape(4, 4).T
                if np.abs(matrices[index][3, :3]).max() > 1e-6:
                    raise Error("matrix: expected a column-major affine matrix, whose elements 3, 7 and 11 are 0")
            is_visible[index] = validation.to_boolean(get_extension(node, VISIBILITY).get("visible", True))
            if "mesh" in node and (node_weights := _read_default_weights(document, node)) is not None:
                weights[index] = node_weights
    translations, quaternions, scales = arrays.values()
    rotations = convert_to_rotations(quaternions[:, WXYZ_FROM_XYZW])
    if matrices:  # A shear or a reflection stays in the rotation.
        indices = list(matrices)
        local = np.array(list(matrices.values()))
        local[:, 3] = (0, 0, 0, 1)
        local = local @ compose_matrices(translations[indices], rotations[indices], scales[indices])
        translations[indices] = local[:, :3, 3]
        scales[indices] = np.linalg.norm(local[:, :3, :3], axis=1)
        rotations[indices] = local[:, :3, :3] / np.where(scales[indices] > 0, scales[indices], 1)[:, None]
    return NodeHierarchy(_read_parents(nodes), translations, rotations, scales, is_visible, weights)


def list_scene_nodes(document: Json) -> list[int]:
    """List the indices of the nodes of the default scene, in ascending order. Without a scene, that is every node."""
    nodes = document.get("nodes", [])
    is_included = np.ones(len(nodes), bool)
    if document.get("scenes"):
        scene_index = document.get("scene", 0)
        scene = get_entry(document, "scenes", scene_index)
        with locate_errors(f"scenes[{scene_index}]"):
            roots = [check_index(index, len(nodes), "nodes") for index in scene.get("nodes", [])]
        if roots:
            is_included = np.isin(np.arange(len(nodes)), roots)
    for indices, ancestors in iterate_ancestors(_read_parents(nodes)):
        is_included[indices] |= is_included[ancestors]
    return np.flatnonzero(is_included).tolist()


def read_skin(accessors: AccessorReader, index: int) -> Skin:
    skin = get_entry(accessors.document, "skins", index)
    with locate_errors(f"skins[{index}]"):
        node_count = len(accessors.document["nodes"])
        joint_nodes = np.array([check_index(joint, node_count, "nodes") for joint in skin["joints"]], np.intp)
        matrices = np.tile(np.eye(4), (len(joint_nodes), 1, 1))
        if "inverseBindMatrices" in skin:
            columns = accessors.read_finite_array(skin["inverseBindMatrices"], 16).reshape(-1, 4, 4)
            if len(columns) < len(joint_nodes):
                raise Error(f"there are {len(columns)} inverseBindMatrices for {len(joint_nodes)} joints")
            matrices[:, :3] = columns[: len(joint_nodes)].mT[:, :3]
        return Skin(joint_nodes, matrices)


def read_gpu_instances(accessors: AccessorReader, node: Json) -> Array | None:
    """Return the node_from_shape matrices (N, 4, 4) of the GPU instances of `node`, or None if it has none."""
    if not (attributes := get_extension(node, GPU_INSTANCING).get("attributes")):
        return None
    with locate_errors(GPU_INSTANCING):
        counts = {get_entry(accessors.document, "accessors", index)["count"] for index in attributes.values()}
        if len(counts) > 1:
            raise Error(f"the attributes have different counts: {sorted(counts)}")
        count = len(accessors.read_array(next(iter(attributes.values())), 1, 2, 3, 4))
        translations, quaternions, scales = (
            accessors.read_finite_array(attributes[key.upper()], len(default))
            if key.upper() in attributes
            else np.tile(default, (count, 1))
            for key, default in TRS_DEFAULTS.items()
        )
        return compose_matrices(translations, convert_to_rotations(quaternions[:, WXYZ_FROM_XYZW]), scales)
