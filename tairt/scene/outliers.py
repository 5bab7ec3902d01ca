"""Finds the points that are so far from the rest of a cloud that framing them would make the cloud invisible."""

import warnings

import numpy as np

from tairt.core.errors import Notice
from tairt.core.types import Array

# An outlier is over OUTLIER_FACTOR times as far from the median as the closest CORE_FRACTION of the points are.
OUTLIER_FACTOR = 3
CORE_FRACTION = 0.95
MIN_POINT_COUNT = 20
MAX_SAMPLE_SIZE = 4096


def _compute_distances(points: Array, center: Array) -> Array:
    """Compute the Chebyshev distance (N,) of `points` (N, 3) from `center` (3,)."""
    return np.maximum.reduce([np.abs(column - coordinate) for column, coordinate in zip(points.T, center, strict=True)])


def exclude_outliers(points: Array, indices: Array) -> Array:
    """Remove outliers from `indices` into `points` (N, 3), which include the extreme points along each axis.

    If there are any, issue a `Notice`, and add the extremes of the other points.
    """
    if len(points) < MIN_POINT_COUNT:
        return indices
    rng = np.random.default_rng(0)
    sample = points if len(points) <= MAX_SAMPLE_SIZE else points[rng.integers(len(points), size=MAX_SAMPLE_SIZE)]
    center = np.median(sample, axis=0)
    max_distance = OUTLIER_FACTOR * np.quantile(_compute_distances(sample, center), CORE_FRACTION, method="lower")
    is_inlier = _compute_distances(points[indices], center) <= max_distance
    if is_inlier.all() or max_distance == 0:
        return indices
    message = "a point cloud has far outliers, which the automatic framing excludes; set a camera to show them"
    warnings.warn(message, Notice, stacklevel=2)
    inliers = np.flatnonzero(_compute_distances(points, center) <= max_distance)
    extremes = [inliers[[column.argmin(), column.argmax()]] for column in points[inliers].T]
    return np.concatenate([indices[is_inlier], *extremes])
