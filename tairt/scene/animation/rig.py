"""Primitives that are attached to the nodes of a hierarchy, and their placement in one pose."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tairt.core import limits, transforms, validation
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.scene.animation.deformer import Deformer
from tairt.scene.animation.hierarchy import NodeStates

MIN_SCALE = 1 / validation.MAX_MAGNITUDE  # A smaller one has no inverse in float32, and hides a node like 0.
MIN_RELATIVE_VOLUME = 1e-8  # Of a matrix's columns. An instance cannot have a transform that is flatter.


class Skin(NamedTuple):
    """joint_nodes: (J,) node indices. inverse_bind_matrices: (J, 4, 4), from the bind pose to each joint's space."""

    joint_nodes: Array
    inverse_bind_matrices: Array


class Attachment(NamedTuple):
    """N instances of one primitive that share its deformation.

    vertices: those of the primitive, (V, 3). node_indices: (N,). The first node has the morph targets' weights.
    node_from_shape: (N, 4, 4), or None for the identity. skin: its joints replace the transforms of the nodes.
    """

    primitive_index: int
    vertices: Array
    node_indices: Array
    node_from_shape: Array | None = None
    deformer: Deformer | None = None
    skin: Skin | None = None


class Placement(NamedTuple):
    """A primitive with new `attributes`, named like `Mesh`'s fields, at invertible `model_from_shape` (N, 4, 4)."""

    primitive_index: int
    attributes: Mapping[str, Array | None]
    model_from_shape: Array


def compute_nearest_rigid_transform(matrix: Array) -> Array:
    """Remove the scale and the shear from `matrix` (4, 4). The result is a reflection only if `matrix` has one."""
    if not np.isfinite(matrix).all():
        raise Error("a node's transform overflows")
    left, _, right = np.linalg.svd(matrix[:3, :3])
    if np.linalg.det(matrix[:3, :3]) >= 0:
        left[:, 2] *= np.sign(np.linalg.det(left @ right))
    rigid = matrix.copy()
    rigid[:3, :3] = left @ right
    return rigid


def place_attachments(attachments: Iterable[Attachment], states: NodeStates) -> Iterator[Placement]:
    """Yield the visible instances of `attachments` in the pose `states`."""
    return (placement for placement, _ in place_keyed_attachments(attachments, states))


def place_keyed_attachments(attachments: Iterable[Attachment], states: NodeStates) -> Iterator[tuple[Placement, Array]]:
    """Yield each `Placement` with its keys (N,): the indices of its instances among all, visible or not."""
    skin_poses: dict[int, tuple[Array, Array]] = {}  # By the skin's id.
    # Testing all nodes at once is far faster than a test for each of many rigid parts.
    with np.errstate(all="ignore"):
        is_valid = ~_is_collapsed(states.model_from_node) & _is_invertible(states.model_from_node)
    is_regular = (states.is_visible & is_valid).tolist()
    key_count = 0
    for attachment in attachments:
        _, vertices, node_indices, node_from_shape, deformer, skin = attachment
        keys = np.arange(key_count, key_count + len(node_indices))
        key_count += len(node_indices)
        if deformer is None and node_from_shape is None and all(map(is_regular.__getitem__, node_indices.tolist())):
            yield Placement(attachment.primitive_index, {}, states.model_from_node[node_indices]), keys
            continue
        is_visible = states.is_visible[node_indices]
        if not is_visible.any():
            continue
        matrices = states.model_from_node[node_indices]
        joint_matrices = None
        if skin and deformer and deformer.influences:
            if id(skin) not in skin_poses:
                skin_poses[id(skin)] = _pose_skin(skin, deformer.influences.dominant_joint, states)
            matrices[:], joint_matrices = skin_poses[id(skin)]
            if not joint_matrices[:, :3, :3].any():
                continue
        attributes = deformer.deform(states.weights.get(int(node_indices[0])), joint_matrices) if deformer else {}
        if node_from_shape is not None:
            matrices = matrices @ node_from_shape
        placement = Placement(attachment.primitive_index, attributes, matrices[is_visible])
        is_rigid = joint_matrices is not None and node_from_shape is None
        keys = keys[is_visible]
        yield from [(placement, keys)] if is_rigid else _resolve_singular_matrices(placement, keys, vertices)


def _pose_skin(skin: Skin, reference_joint: int, states: NodeStates) -> tuple[Array, Array]:
    """Return the rigid transform (4, 4) of `reference_joint`, and the joint matrices (J, 4, 4) relative to it.

    In that frame, float32 suffices at any distance from the origin, a mirrored skeleton keeps its outside, and the
    motion of the whole body does not degrade a refitted BVH.
    """
    joint_matrices = states.model_from_node[skin.joint_nodes] @ skin.inverse_bind_matrices
    model_from_shape = compute_nearest_rigid_transform(joint_matrices[reference_joint])
    return model_from_shape, np.linalg.inv(model_from_shape) @ joint_matrices


def _is_collapsed(matrices: Array) -> Array:
    """Return whether each of `matrices` (N, 4, 4) has a scale of 0 on every axis. NaN is reported later."""
    return np.abs(matrices[:, :3, :3]).max(axis=(1, 2)) < MIN_SCALE


def _is_invertible(matrices: Array) -> Array:
    linear = matrices[:, :3, :3]
    return np.abs(np.linalg.det(linear)) > MIN_RELATIVE_VOLUME * np.abs(linear).sum(axis=1).prod(axis=1)


def _resolve_singular_matrices(
    placement: Placement, keys: Array, bind_vertices: Array
) -> Iterator[tuple[Placement, Array]]:
    """Drop the instances that a scale of 0 hides, and transform the vertices of those that are only flattened."""
    primitive_index, attributes, matrices = placement
    is_kept = ~_is_collapsed(matrices)
    matrices = matrices[is_kept]
    keys = keys[is_kept]
    is_invertible = _is_invertible(matrices)
    if is_invertible.any():
        yield Placement(primitive_index, attributes, matrices[is_invertible]), keys[is_invertible]
    vertices = attributes.get("vertices", bind_vertices)
    assert vertices is not None
    limits.check_limit(int((~is_invertible).sum()) * len(vertices), limits.MAX_PRIMITIVE_COUNT, "flattened vertices")
    for matrix, key in zip(matrices[~is_invertible], keys[~is_invertible], strict=True):
        flattened = {**attributes, "vertices": vertices @ matrix[:3, :3].T, "normals": None, "tangents": None}
        yield Placement(primitive_index, flattened, transforms.translate(matrix[:3, 3])[None]), key[None]
