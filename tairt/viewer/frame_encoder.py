"""Encodes frames as messages for the page."""

import functools
import io
import itertools
from dataclasses import replace

import numpy as np
from PIL import Image

from tairt.core.types import Array
from tairt.imaging.colorbar import draw_colorbar
from tairt.imaging.frame import Frame
from tairt.io.images import encode_image
from tairt.scene.colorbar import Colorbar
from tairt.scene.settings import Settings
from tairt.viewer.messages import encode_image_message
from tairt.viewer.refinement import MAX_DISPLAY_PIXEL_COUNT, limit_size

WEBP_OPTIONS = {"quality": 92, "method": 0}
MAX_WEBP_SIZE = 16383

_frame_indices = itertools.count()


def _encode_pixels(message_type: str, pixels: Array, is_lossless: bool, **fields: object) -> bytes:
    if is_lossless or max(pixels.shape) > MAX_WEBP_SIZE:
        return encode_image_message(message_type, "image/png", encode_image(pixels, ".png"), **fields)
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "webp", **WEBP_OPTIONS)  # Unlike JPEG, it has alpha.
    return encode_image_message(message_type, "image/webp", stream.getvalue(), **fields)


@functools.lru_cache(maxsize=1)
def _encode_overlay(colorbar: Colorbar, size: tuple[int, int], exposure: float, curve: str) -> bytes:
    pixels = np.zeros((size[1], size[0], 4), np.uint8)
    draw_colorbar(pixels, Settings(colorbar=colorbar, exposure=exposure, curve=curve))
    return _encode_pixels("overlay", pixels, is_lossless=True)


def encode_frame(frame: Frame, full_size: tuple[int, int], is_final: bool) -> tuple[bytes, bytes | None]:
    """Return the "frame" message for a stage of an image of `full_size`, and its "overlay" message, if it needs one."""
    settings = frame.settings
    display_size = limit_size(full_size, MAX_DISPLAY_PIXEL_COUNT)
    overlay = None
    if settings.colorbar and "color" in settings.outputs and frame.camera.size != display_size:
        overlay = _encode_overlay(settings.colorbar, display_size, settings.exposure, settings.curve)
        frame = replace(frame, settings=settings.updated(colorbar=False))
    fields = {
        "index": next(_frame_indices),
        "aspect_ratio": full_size[0] / full_size[1],
        "has_overlay": bool(overlay),
        "is_final": is_final,
    }
    return _encode_pixels("frame", frame.image(), is_final, **fields), overlay


def encode_download(frame: Frame, file_name: str) -> bytes:
    """Return the "download" message, with the file that `Frame.save` would write."""
    return _encode_pixels("download", frame.image(), is_lossless=True, file_name=file_name)
