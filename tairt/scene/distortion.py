"""Lens distortion: a map of the plane in normalized coordinates, its valid range, and its inverse.

One formula covers OpenCV's pinhole and fisheye models. It is valid from the optical axis up to its first fold or pole.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tairt.core.types import Array

RANGE_SAMPLE_COUNTS = (32, 1024)  # of the directions and the radii at which the valid range is searched
MAX_NEWTON_STEP_COUNT = 100
NEWTON_TOLERANCE = 1e-12  # of the residual, relative to the distorted radius


class Coefficients(NamedTuple):
    """The radial factor is (1 + n1 r^2 + ... + n4 r^8) / (1 + d1 r^2 + ... + d3 r^6); p and s are OpenCV's."""

    n1: float = 0
    n2: float = 0
    n3: float = 0
    n4: float = 0
    d1: float = 0
    d2: float = 0
    d3: float = 0
    p1: float = 0
    p2: float = 0
    s1: float = 0
    s2: float = 0
    s3: float = 0
    s4: float = 0


class ValidRange(NamedTuple):
    """A point is valid if its radius is at most `max_radius`, and `evaluate_distortion` finds it regular."""

    max_radius: float
    max_distorted_radius: float  # an upper bound


def evaluate_distortion(
    x: Any, y: Any, coefficients: Any, store: Callable[[Any], Any] = np.asarray
) -> tuple[Any, Any, Any]:
    """Return the distorted (x, y), the Jacobian as (xx, xy, yx, yy), and whether the map is regular at the point.

    It uses only operators, so `x`, `y` and the `Coefficients` may be NumPy arrays or the expressions of a kernel.

    store: evaluates an expression that is used several times.
    """
    n1, n2, n3, n4, d1, d2, d3, p1, p2, s1, s2, s3, s4 = coefficients
    q = store(x * x + y * y)
    inverse_denominator = store(1 / (1 + q * (d1 + q * (d2 + q * d3))))
    radial = store((1 + q * (n1 + q * (n2 + q * (n3 + q * n4)))) * inverse_denominator)
    scale = store(radial + 2 * (p2 * x + p1 * y))
    distorted = (x * scale + q * (p2 + s1 + s2 * q), y * scale + q * (p1 + s3 + s4 * q))

    # A slope is a partial derivative with respect to q.
    numerator_slope = n1 + q * (2 * n2 + q * (3 * n3 + q * (4 * n4)))
    radial_slope = store((numerator_slope - radial * (d1 + q * (2 * d2 + q * (3 * d3)))) * inverse_denominator)
    x_slope = store(x * radial_slope + p2 + s1 + 2 * s2 * q)
    y_slope = store(y * radial_slope + p1 + s3 + 2 * s4 * q)
    xx = store(scale + 2 * x * (p2 + x_slope))
    xy = store(2 * (p1 * x + y * x_slope))
    yx = store(2 * (p2 * y + x * y_slope))
    yy = store(scale + 2 * y * (p1 + y_slope))
    return distorted, (xx, xy, yx, yy), (xx * yy > xy * yx) & (scale > 0) & (inverse_denominator > 0)


def compute_newton_step(jacobian: Any, residual_x: Any, residual_y: Any) -> tuple[Any, Any]:
    """Return the (x, y) that `jacobian` maps to the residual. The arguments are as for `evaluate_distortion`."""
    xx, xy, yx, yy = jacobian
    inverse_determinant = 1 / (xx * yy - xy * yx)
    return (
        (yy * residual_x - xy * residual_y) * inverse_determinant,
        (xx * residual_y - yx * residual_x) * inverse_determinant,
    )


@functools.lru_cache(maxsize=256)
def find_valid_range(coefficients: Coefficients, radius_limit: float) -> ValidRange:
    """Find the range around the optical axis, within `radius_limit`, in which the distortion is invertible."""
    direction_count, radius_count = RANGE_SAMPLE_COUNTS
    radii = np.tan(np.linspace(0, math.atan(radius_limit), radius_count))
    angles = np.linspace(0, 2 * math.pi, direction_count, endpoint=False)[:, None]
    with np.errstate(all="ignore"):
        distorted, _, is_regular = evaluate_distortion(radii * np.cos(angles), radii * np.sin(angles), coefficients)
    is_before_fold = np.logical_and.accumulate(is_regular, axis=1)
    # The regularity test finds the fold exactly. `max_radius` only excludes what is regular again behind it.
    is_behind_fold = (is_regular & ~is_before_fold).any(axis=0)
    max_radius = radii[is_behind_fold.argmax() - 1] if is_behind_fold.any() else radius_limit
    has_denominator = any((coefficients.d1, coefficients.d2, coefficients.d3))  # near a pole, samples give no bound
    max_distorted_radius = math.inf if has_denominator else 1.02 * np.hypot(*distorted)[is_before_fold].max()
    return ValidRange(float(max_radius), float(max_distorted_radius))


def distort_points(points: Array, coefficients: Coefficients, valid_range: ValidRange) -> Array:
    """Distort `points` (..., 2). Those outside `valid_range` give NaN."""
    x, y = np.moveaxis(points, -1, 0)
    distorted, _, is_regular = evaluate_distortion(x, y, coefficients)
    is_valid = is_regular & (np.hypot(x, y) <= valid_range.max_radius)
    return np.where(is_valid[..., None], np.stack(distorted, axis=-1), np.nan)


def undistort_points(points: Array, coefficients: Coefficients, valid_range: ValidRange) -> Array:
    """Invert `distort_points` by Newton's method. A step is halved until it is valid and reduces the residual."""
    results = np.full((points.size // 2, 2), np.nan)
    targets = points.reshape(-1, 2).T
    indices = np.flatnonzero(np.hypot(*targets) <= valid_range.max_distorted_radius)
    targets = targets[:, indices]
    estimates = np.zeros_like(targets)
    steps = targets
    errors = np.hypot(*targets)
    for _ in range(MAX_NEWTON_STEP_COUNT):
        is_solved = errors <= NEWTON_TOLERANCE * np.hypot(*targets)
        if is_solved.any():
            results[indices[is_solved]] = estimates[:, is_solved].T
            indices, targets, estimates, steps, errors = (
                values[..., ~is_solved] for values in (indices, targets, estimates, steps, errors)
            )
        if len(indices) == 0:
            break
        candidates = estimates + steps
        distorted, jacobian, is_regular = evaluate_distortion(candidates[0], candidates[1], coefficients)
        residuals = targets - distorted
        candidate_errors = np.hypot(*residuals)
        is_better = is_regular & (np.hypot(*candidates) <= valid_range.max_radius) & (candidate_errors < errors)
        estimates = np.where(is_better, candidates, estimates)
        errors = np.where(is_better, candidate_errors, errors)
        steps = np.where(is_better, compute_newton_step(jacobian, *residuals), steps / 2)
    return results.reshape(points.shape)
