"""Optical flow in the conventions of the Middlebury benchmark: its file format, and its color wheel."""

import struct

import numpy as np

from tairt.core.types import Array

FLO_SUFFIX = ".flo"
FLO_MAGIC = b"PIEH"
FLO_UNKNOWN_VALUE = 1e10  # readers treat a component above 1e9 as unknown
# The wheel passes through these colors, at these steps.
WHEEL_COLORS = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])
WHEEL_STEPS = np.cumsum([0, 15, 6, 4, 11, 13, 6])
OUT_OF_RANGE_BRIGHTNESS = 0.75
MIN_SATURATED_LENGTH = 0.01  # in pixels, so that the rounding error of a still image stays white


def encode_flo(flow: Array) -> bytes:
    """Encode `flow` (H, W, 2), in pixels, as a .flo file. NaN becomes the format's value for unknown flow."""
    height, width, _ = flow.shape
    values = np.where(np.isnan(flow), FLO_UNKNOWN_VALUE, flow).astype("<f4")
    return FLO_MAGIC + struct.pack("<ii", width, height) + values.tobytes()


def colorize_flow(flow: Array) -> Array:
    """Return colors (H, W, 3) from 0 to 1: the hue is the direction, and the saturation the relative length.

    NaN is black. A vector that is longer than the image's diagonal is dark, and does not set the scale.
    """
    is_known = np.isfinite(flow).all(axis=-1, keepdims=True)
    u, v = np.moveaxis(np.where(is_known, flow, 0), -1, 0)
    lengths = np.hypot(u, v)
    is_in_range = lengths <= np.hypot(*lengths.shape)
    saturations = np.minimum(lengths / lengths.max(initial=MIN_SATURATED_LENGTH, where=is_in_range), 1)
    brightness = np.where(is_in_range, 1, OUT_OF_RANGE_BRIGHTNESS)[..., None] * is_known
    steps = np.arctan2(v, u) % (2 * np.pi) / (2 * np.pi) * (WHEEL_STEPS[-1] - 1)
    hues = np.dstack([np.interp(steps, WHEEL_STEPS, channel) for channel in WHEEL_COLORS.T])
    return (1 - saturations[..., None] * (1 - hues)) * brightness
