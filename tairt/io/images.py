"""Converts between image files and arrays. Row 0 of an array is the top of the image.

Pillow handles 8-bit formats and OpenImageIO floating-point ones. Both are imported on first use, to shorten start-up.
"""

import io
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from tairt.core import limits
from tairt.core.color import convert_to_rgb
from tairt.core.errors import Error, LimitError, error_context
from tairt.core.types import Array
from tairt.io.float_images import is_float_image, read_float_image
from tairt.io.input_files import read_bytes
from tairt.io.parsing import warn_about_file, wrap_parse_errors
from tairt.io.references import resolve_reference
from tairt.scene import textures

# Input formats. Pillow decodes these without running an external program, unlike EPS.
PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "TGA", "TIFF", "WEBP", "GIF", "PPM", "DDS")
STRIP_ROW_COUNT = 64

# Output formats: those that store one 8-bit image, and those that store several AOVs.
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".ppm")
LAYERED_SUFFIXES = (".exr", ".npz")

JPEG_OPTIONS = {"quality": 95, "subsampling": 0}
# On rendered images, zlib's run-length strategy is several times faster than its default, at about the same size.
PNG_OPTIONS = {"compress_level": 1, "compress_type": 3}
EXR_CHANNEL_NAMES = {
    "color": "RGB",
    "albedo": "RGB",
    "position": "XYZ",
    "normal": "XYZ",
    "camera_normal": "XYZ",
    "uv": "UV",
    "flow": "UV",
}
MAX_EXACT_FLOAT32_INTEGER = 1 << 24


def read_image(path: Path) -> Array:
    """Read an image (H, W, 3 or 4): float32 if the file has floating-point samples, otherwise uint8."""
    with error_context(path):
        pixels = read_float_image(path) if is_float_image(path) else decode_image(read_bytes(path))
        return np.asarray(textures.to_image(pixels))


def load_pixels(source: Array | Path) -> Array:
    """Return the image of a `Texture` or an `Environment`, reading it if `source` is a path."""
    return read_image(source) if isinstance(source, Path) else source


def read_referenced_image(model_path: Path, reference: str, directory: Path | None = None) -> Array | None:
    """Read the image that a model refers to. If it is missing, not permitted or invalid, warn and return None.

    `reference` is relative to `directory`, which defaults to the directory of `model_path`.
    """
    try:
        path = resolve_reference(directory or model_path.parent, reference, "texture")
    except Error as error:
        warn_about_file(model_path, str(error))
        return None
    try:
        return read_image(path)
    except LimitError:
        raise
    except Error as error:
        warn_about_file(model_path, f"the texture {reference!r} cannot be decoded: {error}")
        return None


def decode_image(content: bytes) -> Array:
    """Decode a file in one of `PILLOW_FORMATS` to read-only uint8 (H, W, 3 or 4), or (H, W) if it is 16-bit grayscale.

    The dimensions are checked before the pixels are decompressed.
    """
    from PIL import Image

    with wrap_parse_errors("image"), warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        pillow_limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None  # MAX_TEXTURE_SIZE applies instead.
        try:
            image = Image.open(io.BytesIO(content), formats=PILLOW_FORMATS)
        except Image.UnidentifiedImageError:
            raise Error(f"not an image in any of the formats {', '.join(PILLOW_FORMATS)}") from None
        finally:
            Image.MAX_IMAGE_PIXELS = pillow_limit
        limits.check_limit(max(image.size), limits.MAX_TEXTURE_SIZE, "pixels on a side")
        if image.mode == "F":
            raise Error("a floating-point image must be a file with the suffix .tif, .exr, .hdr or .pfm")
        if image.mode.startswith("I"):
            return np.round(np.asarray(image) / 257).astype(np.uint8)
        # Converting and exporting the whole image would hold three more copies of it.
        mode = "RGBA" if image.has_transparency_data else "RGB"
        pixels = np.empty((image.height, image.width, len(mode)), np.uint8)
        for top in range(0, image.height, STRIP_ROW_COUNT):
            strip = image.crop((0, top, image.width, min(top + STRIP_ROW_COUNT, image.height)))
            pixels[top : top + STRIP_ROW_COUNT] = np.asarray(strip.convert(mode))
        return textures.adopt_image(pixels)


def encode_image(pixels: Array, suffix: str) -> bytes:
    """Encode uint8 `pixels` (H, W) or (H, W, C) in the format of `suffix`, one of `IMAGE_SUFFIXES`."""
    import imageio.v3 as iio

    options: dict[str, Any] = {".png": PNG_OPTIONS, ".ppm": {}}.get(suffix, JPEG_OPTIONS)
    if suffix == ".ppm":
        pixels = convert_to_rgb(pixels)
    return iio.imwrite("<bytes>", pixels, plugin="pillow", extension=suffix, is_batch=False, **options)


def encode_npz(aovs: dict[str, Array]) -> bytes:
    """Encode named arrays as a compressed NumPy archive."""
    stream = io.BytesIO()
    np.savez_compressed(stream, allow_pickle=False, **aovs)
    return stream.getvalue()


def encode_exr(aovs: dict[str, Array]) -> bytes:
    """Encode named arrays (H, W) or (H, W, C) as the float32 channels of one EXR file."""
    import OpenImageIO as oiio

    channels = _split_exr_channels(aovs)
    pixels = np.dstack(list(channels.values()))
    spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], len(channels), "float")
    spec.channelnames = tuple(channels)
    spec.attribute("compression", "zip:1")
    spec.attribute("DateTime", "1970:01:01 00:00:00")  # A fixed date makes equal frames byte-identical.
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "frame.exr"
        writer = oiio.ImageOutput.create(str(path))
        if not (writer.open(str(path), spec) and writer.write_image(pixels) and writer.close()):
            raise Error(f"cannot write EXR: {writer.geterror().splitlines()[0]}")
        return path.read_bytes()


def _split_exr_channels(aovs: dict[str, Array]) -> dict[str, Array]:
    """Split AOVs into float32 channels (H, W).

    The rounding error of a float64 AOV, or of a large integer ID, is stored in the layer `<name>_rest`.
    """
    channels = {}
    for name, aov in aovs.items():
        layers = {name: aov.astype(np.float32)}
        if aov.dtype == np.float64 or (aov.dtype == np.int32 and aov.max() > MAX_EXACT_FLOAT32_INTEGER):
            with np.errstate(invalid="ignore"):
                layers[f"{name}_rest"] = np.nan_to_num(aov - layers[name]).astype(np.float32)
        for layer_name, layer in layers.items():
            if layer.ndim == 2:
                channels["A" if name == "alpha" else layer_name] = layer
            else:
                prefix = "" if name == "color" else f"{layer_name}."
                for index, channel_name in enumerate(EXR_CHANNEL_NAMES[name]):
                    channels[prefix + channel_name] = layer[..., index]
    return channels
