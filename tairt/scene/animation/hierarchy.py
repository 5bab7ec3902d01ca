"""A hierarchy of nodes, and their transforms at one time of a clip."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tairt.core import quaternions
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.scene.animation.clips import Clip, NodeProperty

NO_PARENT = -1


class NodeStates(NamedTuple):
    """model_from_node: (N, 4, 4). is_visible: bool (N,). weights: those of the morph targets, by node index."""

    model_from_node: Array
    is_visible: Array
    weights: dict[int, Array]


def compose_matrices(translations: Array, rotations: Array, scales: Array) -> Array:
    """Compute the matrices T @ R @ S (N, 4, 4) of `translations` (N, 3), `rotations` (N, 3, 3) and `scales` (N, 3)."""
    matrices = np.zeros((len(translations), 4, 4))
    matrices[:, :3, :3] = rotations * scales[:, None, :]
    matrices[:, :3, 3] = translations
    matrices[:, 3, 3] = 1
    return matrices


def convert_to_rotations(values: Array) -> Array:
    """Convert quaternions (N, 4) as (w, x, y, z) to matrices (N, 3, 3). A zero quaternion gives the identity."""
    return quaternions.convert_to_matrices(np.where(values.any(axis=1, keepdims=True), values, [1.0, 0, 0, 0]))


def iterate_ancestors(parents: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the nodes that have an ancestor 1, 2, 4, ... levels above them, and those ancestors.

    Combining each node's value with its ancestor's at every step accumulates along the whole path to the root, in a
    number of steps that is logarithmic in the depth. A cycle raises `Error`.
    """
    ancestors = parents.copy()
    for _ in range(len(parents).bit_length() + 1):
        nodes = np.flatnonzero(ancestors != NO_PARENT)
        if len(nodes) == 0:
            return
        yield nodes, ancestors[nodes]
        ancestors[nodes] = ancestors[ancestors[nodes]]
    raise Error(f"nodes[{ancestors.max()}]: the node is its own ancestor")


class NodeHierarchy(NamedTuple):
    """N nodes with their default properties, each relative to the node's parent.

    parents: (N,) indices, or NO_PARENT. translations, scales: (N, 3). rotations: (N, 3, 3). is_visible: bool (N,).
    weights: those of the morph targets, by node index.
    """

    parents: Array
    translations: Array
    rotations: Array
    scales: Array
    is_visible: Array
    weights: dict[int, Array]

    def evaluate(self, clip: Clip, time: float) -> NodeStates:
        """Compute the state of every node at `time` of `clip`, in seconds."""
        arrays = {
            NodeProperty.TRANSLATION: self.translations.copy(),
            NodeProperty.ROTATION: self.rotations.copy(),
            NodeProperty.SCALE: self.scales.copy(),
        }
        is_visible = self.is_visible.copy()
        weights = self.weights.copy()
        for channel in clip.channels:
            values = channel.evaluate(time)
            match channel.node_property:
                case NodeProperty.WEIGHTS:
                    weights.update(zip(channel.node_indices.tolist(), values, strict=True))
                case NodeProperty.VISIBILITY:
                    is_visible[channel.node_indices] = values[:, 0] != 0
                case NodeProperty.ROTATION:
                    arrays[channel.node_property][channel.node_indices] = convert_to_rotations(values)
                case _:
                    arrays[channel.node_property][channel.node_indices] = values
        matrices = compose_matrices(*arrays.values())
        for nodes, ancestors in iterate_ancestors(self.parents):
            matrices[nodes] = matrices[ancestors] @ matrices[nodes]
            is_visible[nodes] &= is_visible[ancestors]
        return NodeStates(matrices, is_visible, weights)
