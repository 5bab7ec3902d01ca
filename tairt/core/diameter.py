"""The exact diameter of a set of points."""

import math

import numpy as np

from tairt.core.arrays import compute_bounds
from tairt.core.types import Array

MIN_CELL_SIZE = 256
MAX_CELL_COUNT = 1024


def _split_into_cells(points: Array, max_size: int) -> list[Array]:
    """Return the leaves of a k-d tree over `points` (N, 3)."""
    if len(points) <= max_size:
        return [points]
    middle = len(points) // 2
    order = np.argpartition(points[:, np.ptp(compute_bounds(points), axis=0).argmax()], middle)
    return _split_into_cells(points[order[:middle]], max_size) + _split_into_cells(points[order[middle:]], max_size)


def compute_diameter(points: Array) -> float:
    """Compute the greatest distance between two of `points` (N, 3), by branch and bound over pairs of cells."""
    centered = points - compute_bounds(points).mean(axis=0)
    cells = _split_into_cells(centered, max(MIN_CELL_SIZE, math.ceil(len(points) / MAX_CELL_COUNT)))
    squared_norms = [np.einsum("ij,ij->i", cell, cell) for cell in cells]
    lower, upper = np.array([compute_bounds(cell) for cell in cells]).swapaxes(0, 1)
    first, second = np.triu_indices(len(cells))

    # The second bound is from |p - q|^2 = 2 |p|^2 + 2 |q|^2 - |p + q|^2. It is tight on a sphere, unlike the first.
    extents = np.maximum(upper[first] - lower[second], upper[second] - lower[first])
    min_sums = np.clip(0, lower[first] + lower[second], upper[first] + upper[second])
    max_norms = np.array([norms.max() for norms in squared_norms])
    bounds = np.minimum(
        (extents**2).sum(axis=1), 2 * (max_norms[first] + max_norms[second]) - (min_sums**2).sum(axis=1)
    )

    squared_diameter = 0.0
    for pair_index in np.argsort(-bounds):
        if bounds[pair_index] <= squared_diameter:
            break
        i = first[pair_index]
        j = second[pair_index]
        distances = (squared_norms[j] - 2 * cells[i] @ cells[j].T).max(axis=1) + squared_norms[i]
        squared_diameter = max(squared_diameter, distances.max())
    return math.sqrt(squared_diameter)
