"""Rotations in angle-axis form (degrees, x, y, z) and as quaternions (w, x, y, z), with any leading axes."""

import numpy as np

from tairt.core import validation
from tairt.core.errors import Error
from tairt.core.types import Array


def to_angle_axis(value: object) -> Array:
    """Convert `value` to angle-axis form (..., 4). A scalar is an angle about +y."""
    array = validation.to_finite_array(value)
    if array.shape[-1:] not in ((), (4,)):
        raise Error(f"expected degrees, or (degrees, x, y, z), got shape {array.shape}")
    return np.array([array, 0, 1, 0]) if array.ndim == 0 else array


def to_half_angles_and_axes(value: object) -> tuple[Array, Array]:
    """Convert angle-axis rotations to half-angles (..., 1) in radians and unit axes (..., 3)."""
    angle_axis = to_angle_axis(value)
    axis_lengths = np.linalg.norm(angle_axis[..., 1:], axis=-1, keepdims=True)
    if not axis_lengths.all():
        raise Error("an axis cannot be zero, got (0, 0, 0)")
    return np.radians(angle_axis[..., :1]) / 2, angle_axis[..., 1:] / axis_lengths


def make_quaternions(half_angles: Array, axes: Array) -> Array:
    """Create unit quaternions (..., 4) from `half_angles` (..., 1) in radians and unit `axes` (..., 3)."""
    return np.concatenate([np.cos(half_angles), np.sin(half_angles) * axes], axis=-1)


def convert_to_matrices(quaternions: Array) -> Array:
    """Convert nonzero `quaternions` (..., 4), which need not be normalized, to rotation matrices (..., 3, 3)."""
    w, x, y, z = np.moveaxis(quaternions, -1, 0)
    rows = [
        [w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z],
    ]
    return np.moveaxis(np.array(rows) / (w * w + x * x + y * y + z * z), (0, 1), (-2, -1))


def convert_angle_axis_to_matrices(value: object) -> Array:
    """Convert angle-axis rotations (..., 4), or an angle about +y, to rotation matrices (..., 3, 3)."""
    return convert_to_matrices(make_quaternions(*to_half_angles_and_axes(value)))
