"""Filter importance sampling: a sample's position has the pixel filter as its pdf, so that all samples have weight 1.

The filters are separable. Their inverse CDF is a polynomial fit, which unlike a table needs no gather in a SIMD loop.
With s = 2 u - 1, the offset from the pixel's center is s * polynomial((1 - s^2)^(1/4)). The root removes most of the
singularity at the ends of the support. The map is monotonic, so it preserves stratification.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from tairt.core.types import Array
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec2

COEFFICIENT_COUNT = 4
FIT_POINT_COUNT = 512


class PixelFilter(NamedTuple):
    radius: float  # in pixels
    evaluate: Callable[[Array], Array]  # the unnormalized weight at offsets in pixels, within `radius`


def _evaluate_blackman_harris(offsets: Array) -> Array:
    return np.cos(np.outer(offsets, np.arange(4)) * np.pi / 1.5) @ (0.35875, 0.48829, 0.14128, 0.01168)


# The sizes are those of Cycles at its default filter width of 1.5.
FILTERS = {
    "blackman-harris": PixelFilter(1.5, _evaluate_blackman_harris),
    "gaussian": PixelFilter(1.5, lambda offsets: np.exp(-0.5 * (offsets / 0.375) ** 2)),
    "box": PixelFilter(0.5, np.ones_like),
}


@cache
def fit_inverse_cdf(filter_name: str) -> tuple[float, ...]:
    """Return the polynomial's coefficients for `sample_pixel_filter`, from the lowest degree."""
    radius, evaluate = FILTERS[filter_name]
    edges = np.linspace(0, radius, FIT_POINT_COUNT + 1)
    weights = evaluate((edges[:-1] + edges[1:]) / 2)
    cdf = np.cumsum(weights)
    cdf /= cdf[-1]
    basis = cdf[:, None] * np.vander((1 - cdf**2) ** 0.25, COEFFICIENT_COUNT, increasing=True)
    # An error in the offset times the pdf is an error in the CDF.
    weighted_basis = basis.T * weights
    # `np.linalg.lstsq` would warn in a program whose own `ti.init` has enabled flush-to-zero.
    coefficients = np.linalg.solve(weighted_basis @ basis, weighted_basis @ edges[1:])
    return tuple(coefficients.round(6))  # rounding makes the box exact, and the result independent of LAPACK


@ti.func
def sample_pixel_filter(u: Vec2, coefficients: Static) -> Vec2:
    """Map `u` in [0, 1)^2 to a position in pixels, relative to the pixel's top left corner."""
    signed = 2 * u - 1
    root = ti.sqrt(ti.sqrt(4 * u * (1 - u)))
    polynomial = Vec2(coefficients[COEFFICIENT_COUNT - 1])
    for degree in ti.static(range(COEFFICIENT_COUNT - 2, -1, -1)):
        polynomial = polynomial * root + coefficients[degree]
    return 0.5 + signed * polynomial
