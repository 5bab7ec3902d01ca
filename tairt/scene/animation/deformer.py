"""Morph targets and linear blend skinning.

Attributes are float32 with one contiguous row per component, (C, V), on which NumPy is several times as fast as on
(V, C). They have the names of `Mesh`'s fields.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tairt.core.types import Array

type Attributes = dict[str, Array]

MAX_SPARSE_FRACTION = 0.1  # A morph target that moves more of the vertices is faster to add as a whole.
SKINNING_CHUNK_SIZE = 4096  # The blended matrices of this many vertices stay in the cache.


class Displacement(NamedTuple):
    """What one morph target adds to one attribute: `offsets` (C, N) for the vertices that `columns` selects."""

    columns: Array | slice
    offsets: Array


class Influences(NamedTuple):
    """The joints of each vertex: `joint_indices` (V, K) and `weights` (V, K), which sum to 1.

    dominant_joint: the joint with the largest total weight.
    """

    joint_indices: Array
    weights: Array
    dominant_joint: int


def to_component_rows(array: Array) -> Array:
    """Convert an attribute (V, C) or (V,) to float32 (C, V)."""
    return np.ascontiguousarray(array.reshape(len(array), -1).T, np.float32)


def create_displacement(offsets: Array) -> Displacement:
    """Create the displacement by `offsets` (V, C)."""
    rows = to_component_rows(offsets)
    columns = np.flatnonzero(rows.any(axis=0))
    is_sparse = len(columns) < MAX_SPARSE_FRACTION * len(offsets)
    return Displacement(columns, rows[:, columns]) if is_sparse else Displacement(slice(None), rows)


def create_influences(joint_indices: Array, weights: Array) -> Influences:
    """Normalize the non-negative `weights` (V, K). A vertex without any weight follows its first joint."""
    weights = weights.astype(np.float64)
    weights[~weights.any(axis=1), 0] = 1
    weights /= weights.sum(axis=1, keepdims=True)
    is_used = weights.any(axis=0)
    joint_indices = np.where(weights > 0, joint_indices, 0)[:, is_used].astype(np.intp, order="C")
    weights = weights[:, is_used].astype(np.float32, order="C")
    return Influences(joint_indices, weights, int(np.bincount(joint_indices.ravel(), weights.ravel()).argmax()))


class Deformer(NamedTuple):
    """The attributes of a primitive in its bind pose, its morph `targets` and the `influences` of its joints."""

    attributes: Attributes
    targets: tuple[Mapping[str, Displacement], ...]
    influences: Influences | None

    def deform(self, weights: Array | None, joint_matrices: Array | None) -> Attributes:
        """Return the attributes (V, C) after the morph targets' `weights` (T,), and then `joint_matrices` (J, 4, 4)."""
        attributes = {name: rows.copy() for name, rows in self.attributes.items()}
        for weight, target in zip([] if weights is None else weights.tolist(), self.targets, strict=False):
            for name, (columns, offsets) in target.items() if weight else ():
                attributes[name][: len(offsets), columns] += weight * offsets
        if joint_matrices is not None and self.influences is not None:
            _skin_attributes(attributes, self.influences, joint_matrices)
        for name, rows in attributes.items():
            if name in ("normals", "tangents"):
                lengths = np.sqrt(np.einsum("cv,cv->v", rows[:3], rows[:3]))
                rows[:3] /= np.where(lengths > 0, lengths, 1)
            elif name in ("colors", "opacity"):
                rows.clip(0, 1, out=rows)
        return {name: rows[0] if name == "opacity" else rows.T for name, rows in attributes.items()}


def _skin_attributes(attributes: Attributes, influences: Influences, joint_matrices: Array) -> None:
    """Transform the vertices, normals and tangents of `attributes` in place, each by its blended matrix."""
    joint_rows = joint_matrices[:, :3].mT.reshape(-1, 12).astype(np.float32)
    for start in range(0, len(influences.weights), SKINNING_CHUNK_SIZE):
        chunk = slice(start, start + SKINNING_CHUNK_SIZE)
        gathered = joint_rows.take(influences.joint_indices[chunk], axis=0)
        blended = np.einsum("vk,vkc->vc", influences.weights[chunk], gathered)
        *axes, translations = np.ascontiguousarray(blended.T).reshape(4, 3, -1)
        _transform_vectors(attributes["vertices"][:, chunk], axes)
        attributes["vertices"][:, chunk] += translations
        if "tangents" in attributes:
            _transform_vectors(attributes["tangents"][:3, chunk], axes)
        if "normals" in attributes:
            # The cofactor matrix is the inverse transpose up to a factor, and exists for a singular matrix too.
            cofactors = [_cross_vectors(axes[index - 2], axes[index - 1]) for index in range(3)]
            _transform_vectors(attributes["normals"][:, chunk], cofactors)


def _transform_vectors(vectors: Array, axes: list[Array]) -> None:
    """Multiply each of `vectors` (3, N) in place by its matrix, whose columns are the three `axes` (3, N)."""
    vectors[:] = axes[0] * vectors[0] + axes[1] * vectors[1] + axes[2] * vectors[2]


def _cross_vectors(first: Array, second: Array) -> Array:
    products = np.empty_like(first)
    for axis in range(3):
        np.subtract(first[axis - 2] * second[axis - 1], first[axis - 1] * second[axis - 2], out=products[axis])
    return products
