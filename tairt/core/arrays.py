"""NumPy utilities."""

from collections.abc import Sequence

import numpy as np

from tairt.core.types import Array

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def concatenate_arrays(arrays: list[Array]) -> Array:
    """Concatenate `arrays` along the first axis. A single array is returned without a copy."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def group_equal_rows(*columns: Array) -> tuple[Array, Array]:
    """Group the equal rows of `np.column_stack(columns)`, in the order of their first occurrence.

    Returns the index of each group's first row (G,), and the group index of each row (N,).
    """
    rows = np.ascontiguousarray(np.column_stack(columns) + 0.0)  # Adding 0.0 converts -0.0 to 0.0.
    row_bytes = rows.view(f"V{rows.strides[0]}").ravel()
    _, first_indices, group_indices = np.unique(row_bytes, return_index=True, return_inverse=True)
    order = first_indices.argsort()
    return first_indices[order], order.argsort()[group_indices]


def hash_rows(columns: Sequence[Array]) -> Array:
    """Return a uint64 (N,) for each row of `columns`, each (N,). Its high bits depend on every bit of the row."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes ^= np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # Adding 0.0 converts -0.0 to 0.0.
        hashes ^= hashes >> np.uint64(32)
        hashes *= HASH_MULTIPLIER
    return hashes


def compute_bounds(points: Array) -> Array:
    """Compute the lower and upper corner (2, 3) of the AABB of `points` (N, 3), in float64."""
    # NumPy reduces one column at a time far faster than along axis 0.
    return np.array([[column.min() for column in points.T], [column.max() for column in points.T]], dtype=np.float64)


def normalize_rows(vectors: Array) -> Array:
    """Scale each row of `vectors` (N, D) to unit length. A zero row stays zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / np.where(lengths > 0, lengths, 1)[:, None]


def make_read_only(array: Array) -> Array:
    """Clear the writeable flag of `array` in place, and return it."""
    array.flags.writeable = False
    return array


def search_ranges(keys: Array, first_indices: Array, last_indices: Array, value: Array | np.floating) -> Array:
    """Return for each of N ranges the index of its last key that is at most `value`, or else its first index.

    keys: (K,), sorted within each range. first_indices, last_indices: (N,), both inclusive. value: a scalar or (N,).
    """
    indices = first_indices
    for exponent in reversed(range(int((last_indices - first_indices).max()).bit_length())):
        candidates = np.minimum(indices + (1 << exponent), last_indices)
        indices = np.where(keys[candidates] <= value, candidates, indices)
    return indices
