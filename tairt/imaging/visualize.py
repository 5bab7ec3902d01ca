"""AOVs as images: 8-bit previews, and 16-bit images that preserve the values."""

import numpy as np

from tairt.core.color import quantize_to_uint8
from tairt.core.colormaps import colormap, compute_finite_range
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.imaging.flow import colorize_flow

ID_AOVS = ("instance", "primitive", "label", "object")
LENGTH_AOVS = ("depth", "distance")
UINT16_AOVS = ID_AOVS + LENGTH_AOVS
MAX_UINT16 = 65535
NORMAL_MAP_SIGNS = np.array([1, -1, -1])  # as in a normal map: green is up, and blue is toward the camera
FIBONACCI_HASH_MULTIPLIER = np.uint32(0x9E3779B1)


def _normalize_range(values: Array) -> Array:
    """Map the finite range of `values` to [0, 1]."""
    minimum, maximum = compute_finite_range(values)
    return (values - minimum) / (maximum - minimum or 1)


def visualize_aov(name: str, values: Array) -> Array:
    """Return a uint8 preview, (H, W) or (H, W, 3), of the AOV `name`. Pixels without a hit are black."""
    if name in ID_AOVS:
        hashes = (values + 1).astype("<u4") * FIBONACCI_HASH_MULTIPLIER
        colors = hashes[..., None].view(np.uint8)[..., 1:] | 32  # the set bit keeps every id distinct from black
        return np.where(values[..., None] < 0, 0, colors).astype(np.uint8)
    if name == "cost":
        return quantize_to_uint8(colormap(values, "magma"))
    if name in LENGTH_AOVS:
        values = np.where(np.isfinite(values), 1 - 0.85 * _normalize_range(values), 0)
    elif name == "position":
        values = np.nan_to_num(np.dstack([_normalize_range(values[..., axis]) for axis in range(3)]), posinf=0)
    elif name == "flow":
        values = colorize_flow(values)
    elif name == "flow_occlusion":
        values = values.astype(np.float32)
    elif name in ("normal", "camera_normal"):
        values = values * (NORMAL_MAP_SIGNS if name == "camera_normal" else 1)
        values = (0.5 + 0.5 * values) * values.any(axis=-1, keepdims=True)
    elif name == "uv":
        values = np.dstack([values % 1, np.zeros(values.shape[:2])])
    return quantize_to_uint8(values, is_srgb=name == "albedo")


def quantize_aov_to_uint16(name: str, values: Array, depth_scale: float) -> Array:
    """Return uint16 (H, W): lengths times `depth_scale`, or ids plus one. Pixels without a hit are 0."""
    if name in ID_AOVS:
        if values.max() >= MAX_UINT16:
            raise Error(
                f"{name} {values.max():,} exceeds {MAX_UINT16 - 1:,}, the maximum in a 16-bit PNG; save as .exr or .npz"
            )
        return (values + 1).astype(np.uint16)
    is_hit = np.isfinite(values)
    minimum, maximum = compute_finite_range(values)
    if is_hit.any() and not (minimum * depth_scale >= 0.5 and maximum * depth_scale < MAX_UINT16 + 0.5):
        raise Error(
            f"{name} {minimum:g} to {maximum:g} times depth_scale {depth_scale:g} is outside the range 1 to "
            f"{MAX_UINT16:,} of a 16-bit PNG; change depth_scale, or save as .exr or .npz"
        )
    return np.where(is_hit, values.astype(np.float64) * depth_scale + 0.5, 0).astype(np.uint16)
