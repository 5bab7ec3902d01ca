"""Extracts and packs the channels of in-memory textures, for formats that arrange them differently from `Material`."""

import math

import numpy as np

from tairt.core.color import quantize_to_uint8
from tairt.core.types import Array
from tairt.scene.textures import Texture

ALPHA_CHANNEL = 3


def extract_channel(texture: Texture, channel: int) -> Array:
    """Return one channel (H, W) of `texture` as float32 data, where the byte 255 is 1. A missing alpha is 1."""
    pixels = np.asarray(texture.image)
    if channel >= pixels.shape[2]:
        return np.ones(pixels.shape[:2], np.float32)
    return pixels[..., channel] / np.float32(255 if pixels.dtype == np.uint8 else 1)


def has_transparent_texels(texture: Texture) -> bool:
    """Return whether `texture` has an alpha channel with a value below 1."""
    return bool(extract_channel(texture, ALPHA_CHANNEL).min() < 1)


def pack_channels(*channels: Array | float) -> Array:
    """Stack `channels`, each (H, W) or a constant from 0 to 1, into a linear uint8 image (H, W, C)."""
    return quantize_to_uint8(np.dstack(np.broadcast_arrays(*channels)), is_srgb=False)


def extract_opacity(texture: Texture) -> Array:
    """Return the values (H, W) of an `opacity_texture`: its alpha or, if it has none, its first channel."""
    return extract_channel(texture, ALPHA_CHANNEL if np.asarray(texture.image).shape[2] > ALPHA_CHANNEL else 0)


def resample_nearest(*images: Array) -> list[Array]:
    """Resample `images` (H, W, ...) to the height and the width of the one with the most texels."""
    height, width = max((image.shape[:2] for image in images), key=math.prod)
    row_centers = (np.arange(height) + 0.5) / height
    column_centers = (np.arange(width) + 0.5) / width
    return [
        image[np.ix_((row_centers * image.shape[0]).astype(int), (column_centers * image.shape[1]).astype(int))]
        for image in images
    ]
