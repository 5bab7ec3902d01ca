"""Affine matrices (4, 4) that act on column vectors. In `a @ b`, `b` is applied first."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tairt.core import limits, validation
from tairt.core.arrays import make_read_only
from tairt.core.errors import Error, error_context
from tairt.core.types import Array

IDENTITY = make_read_only(np.eye(4))
AXES = ("x", "y", "z", "-x", "-y", "-z")

# The message for each result of _test_matrix.
MATRIX_ERRORS = (
    "has a NaN, infinite or out-of-range value",
    "must have the last row 0 0 0 1",
    "is singular",
)


def translate(offset: ArrayLike) -> Array:
    """Create the float64 matrix (4, 4) of a translation by `offset` (3,)."""
    matrix = np.eye(4)
    with error_context("translate"):
        matrix[:3, 3] = validation.to_vector(offset)
    return matrix


def scale(factors: ArrayLike) -> Array:
    """Create the float64 matrix (4, 4) of a scaling about the origin. `factors` is a scalar or (3,)."""
    with error_context("scale"):
        array = validation.to_numeric_array(factors)
        return np.diag([*validation.to_vector(np.repeat(array, 3) if array.ndim == 0 else array), 1])


def rotate(degrees: float, axis: ArrayLike = (0, 1, 0)) -> Array:
    """Create the float64 matrix (4, 4) of a right-handed rotation by `degrees` about `axis` (3,) through the origin."""
    with error_context("rotate"):
        angle = math.radians(validation.to_real(degrees))
        cross_matrix = np.cross(np.eye(3), validation.to_direction(axis))
    matrix = np.eye(4)
    matrix[:3, :3] += math.sin(angle) * cross_matrix + (1 - math.cos(angle)) * cross_matrix @ cross_matrix
    return matrix


def to_axis_name(value: object) -> str:
    return validation.to_choice(value, *AXES)


def make_y_up_rotation(axis: str) -> Array:
    """Create the rotation (4, 4) that maps `axis`, such as "z" or "-y", to +y."""
    with error_context("up"):
        axis = to_axis_name(axis)
    degrees = {"x": 90, "y": 0, "z": -90, "-x": -90, "-y": 180, "-z": 90}[axis]
    return rotate(degrees, (0, 0, 1) if axis.endswith("x") else (1, 0, 0)).round()


def build_orthonormal_basis(normal: Array) -> Array:
    """Build a rotation (3, 3) whose last column is the unit vector `normal` (3,)."""
    tangent = np.cross(np.eye(3)[np.abs(normal).argmin()], normal)
    tangent /= np.linalg.norm(tangent)
    return np.column_stack([tangent, np.cross(normal, tangent), normal])


def transform_points(matrix: Array, points: Array) -> Array:
    """Transform `points` (..., 3) by `matrix` (4, 4)."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def transform_aabbs(matrices: Array, aabbs: Array) -> Array:
    """Compute the AABBs (N, 2, 3) of `aabbs`, (2, 3) or (N, 2, 3), after a transform by `matrices` (N, 4, 4)."""
    lower = aabbs[..., 0, :]
    upper = aabbs[..., 1, :]
    centers = np.einsum("...ij,...j->...i", matrices[:, :3, :3], (lower + upper) / 2) + matrices[:, :3, 3]
    half_extents = np.einsum("...ij,...j->...i", np.abs(matrices[:, :3, :3]), (upper - lower) / 2)
    return np.stack([centers - half_extents, centers + half_extents], axis=1)


def _test_matrix(rows: Any) -> tuple[Any, Any, Any]:
    """Test whether a matrix is finite, affine and invertible.

    The entries are Python floats for one matrix, where NumPy is slow, and arrays (N,) for a stack.
    """
    (a, b, c, x), (d, e, f, y), (g, h, i, z), (p, q, r, s) = rows
    x_norm = abs(a) + abs(d) + abs(g)
    y_norm = abs(b) + abs(e) + abs(h)
    z_norm = abs(c) + abs(f) + abs(i)
    determinant = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
    return (
        x_norm + y_norm + z_norm + abs(x) + abs(y) + abs(z) <= validation.MAX_MAGNITUDE,
        abs(p) + abs(q) + abs(r) + abs(s - 1) < 1e-6,
        abs(determinant) > 1e-9 * x_norm * y_norm * z_norm,
    )


def to_affine_matrix(value: object) -> Array:
    """Convert `value` to a read-only float64 copy of an invertible affine matrix (4, 4), or a stack (N, 4, 4)."""
    matrix = validation.to_numeric_array(value)
    limits.check_limit(matrix.size // 16, limits.MAX_INSTANCE_COUNT, "instances")
    matrix = matrix.astype(np.float64)
    matrix.setflags(False)  # The positional `write` argument is the fastest way to make an array read-only.
    if matrix.shape == (4, 4):
        results = _test_matrix(matrix.tolist())
        if False in results:
            raise Error(f"the matrix {MATRIX_ERRORS[results.index(False)]}")
    elif matrix.shape[1:] == (4, 4):
        with np.errstate(all="ignore"):
            for is_valid, message in zip(_test_matrix(matrix.transpose(1, 2, 0).copy()), MATRIX_ERRORS, strict=True):
                if not is_valid.all():
                    raise Error(f"matrix {is_valid.argmin()} {message}")
    else:
        raise Error(f"expected shape (4, 4) or (N, 4, 4), got {matrix.shape}")
    return matrix
