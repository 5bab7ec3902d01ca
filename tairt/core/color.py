"""Conversions between linear RGB, sRGB and luminance."""

import functools

import numpy as np

from tairt.core.types import Array

# Quantization indexes a lookup table by the bits of a float32 without its lowest TRUNCATED_BIT_COUNT bits.
# The resulting error is below 1/16 of an 8-bit step.
TRUNCATED_BIT_COUNT = 12
FLOAT32_ONE_BITS = 0x3F800000
CHUNK_SIZE = 1 << 16  # Values per chunk, so that the indices stay in the CPU cache.

REC709_CHROMATICITIES = np.array([(0.64, 0.33), (0.3, 0.6), (0.15, 0.06), (0.3127, 0.329)])
BRADFORD_MATRIX = np.array([(0.8951, 0.2664, -0.1614), (-0.7502, 1.7135, 0.0367), (0.0389, -0.0685, 1.0296)])


@functools.cache
def _get_quantization_table(is_srgb: bool) -> Array:
    """Return the uint8 value of each truncated float32 in [0, 1]."""
    bin_starts = np.arange((FLOAT32_ONE_BITS >> TRUNCATED_BIT_COUNT) + 1, dtype=np.int32) << TRUNCATED_BIT_COUNT
    bin_centers = (bin_starts + (1 << (TRUNCATED_BIT_COUNT - 1))).view(np.float32)
    thresholds = (np.arange(255) + 0.5) / 255
    return np.searchsorted(decode_srgb(thresholds) if is_srgb else thresholds, bin_centers).astype(np.uint8)


def quantize_to_uint8(linear: Array, is_srgb: bool = True) -> Array:
    """Clamp `linear` to [0, 1] and quantize it to uint8, with the sRGB transfer function if `is_srgb` is true."""
    bits = np.ascontiguousarray(linear, np.float32).reshape(-1).view(np.int32)
    table = _get_quantization_table(is_srgb)
    quantized = np.empty(bits.size, np.uint8)
    indices = np.empty(min(CHUNK_SIZE, bits.size), np.intp)
    for start in range(0, bits.size, CHUNK_SIZE):
        chunk = bits[start : start + CHUNK_SIZE]
        np.right_shift(chunk, TRUNCATED_BIT_COUNT, out=indices[: chunk.size])
        table.take(indices[: chunk.size], out=quantized[start : start + CHUNK_SIZE], mode="clip")
    return quantized.reshape(linear.shape)


def convert_to_rgb(pixels: Array) -> Array:
    """Expand a gray image (H, W) to (H, W, 3). An image with a channel axis is returned unchanged."""
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels


def decode_srgb(encoded: Array) -> Array:
    """Convert sRGB to linear values. Floats are in [0, 1]; uint8 values are in [0, 255] and give float32."""
    if encoded.dtype == np.uint8:
        return decode_srgb(np.arange(256) / 255).astype(np.float32)[encoded]
    return np.where(encoded <= 0.04045, encoded / 12.92, ((np.maximum(encoded, 0) + 0.055) / 1.055) ** 2.4)


def compute_luminance(rgb: Array) -> Array:
    """Compute the Rec. 709 luminance (...) of linear `rgb` (..., 3)."""
    return rgb @ np.array([0.2126, 0.7152, 0.0722])


def _compute_xyz_from_rgb(chromaticities: Array) -> Array:
    xyz = np.column_stack([chromaticities, 1 - chromaticities.sum(axis=1)])
    return xyz[:3].T * np.linalg.solve(xyz[:3].T, xyz[3] / xyz[3, 1])


def compute_rec709_from_rgb(chromaticities: Array) -> Array:
    """Compute the matrix (3, 3) from the RGB space whose red, green, blue and white have `chromaticities` (4, 2).

    The Bradford transform adapts that white to D65.
    """
    source, target = (BRADFORD_MATRIX @ _compute_xyz_from_rgb(xy) for xy in (chromaticities, REC709_CHROMATICITIES))
    return np.linalg.solve(target, (target.sum(axis=1) / source.sum(axis=1))[:, None] * source)
