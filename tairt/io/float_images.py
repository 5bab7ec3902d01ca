"""Reads floating-point images with OpenImageIO, which is imported on first use."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tairt.core import limits
from tairt.core.color import compute_rec709_from_rgb
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.io.input_files import register_input_file
from tairt.io.parsing import warn_about_file, wrap_parse_errors

FLOAT_SUFFIXES = (".exr", ".hdr", ".pic", ".rgbe", ".pfm")
TIFF_SUFFIXES = (".tif", ".tiff")
# The last component of the name of the layer that holds the final image, in order of precedence.
MAIN_LAYER_NAMES = ("", "rgba", "rgb", "combined", "beauty", "color", "image", "finalimage", "c")
CHANNEL_ALIASES = {"red": "r", "green": "g", "blue": "b", "alpha": "a"}
MAX_SUBIMAGE_COUNT = 1024
# For each EXIF orientation: whether to transpose the stored pixels, and then the steps along rows and columns.
ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
HDR_ORIENTATION_CORRECTIONS = {6: 8, 8: 6}  # OpenImageIO 3.0 exchanges "+X +Y" and "-X -Y".

type Layers = dict[str, dict[str, tuple[int, int]]]  # Layer name -> channel name -> (subimage, channel index).


def _open_image(path: Path) -> Any:
    import OpenImageIO as oiio

    # OpenImageIO accepts a file name that is not UTF-8 only as bytes.
    if not (reader := oiio.ImageInput.open(os.fsencode(register_input_file(path).absolute()))):
        raise Error(f"invalid image ({oiio.geterror().splitlines()[0]})")
    return reader


def is_float_image(path: Path) -> bool:
    """Return whether `path` has one of `FLOAT_SUFFIXES`, or is a TIFF file with floating-point samples."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return path.suffix.lower() in FLOAT_SUFFIXES
    with wrap_parse_errors("image"):
        reader = _open_image(path)
        sample_format = str(reader.spec().format)
        reader.close()
    return sample_format in ("half", "float", "double")


def read_float_image(path: Path) -> Array:
    """Read the display window of an image's color layer, upright, as linear Rec. 709 float32 (H, W, 1 to 4)."""
    with wrap_parse_errors("image"):
        reader = _open_image(path)
        try:
            subimage, channels = _select_channels(_list_layers(reader))
            spec = reader.spec(subimage, 0)
            if spec.get_string_attribute("textureformat").startswith("CubeFace"):
                raise Error("the image is a cube map; convert it to a latitude-longitude map")
            size = max(spec.width, spec.height, spec.full_width, spec.full_height)
            limits.check_limit(size, limits.MAX_TEXTURE_SIZE, "pixels on a side")
            pixels = reader.read_image(subimage, 0, min(channels), max(channels) + 1, "float")
            if pixels is None:
                raise Error(f"the image is truncated or corrupt ({reader.geterror().splitlines()[0]})")
            is_radiance = reader.format_name() == "hdr"
        finally:
            reader.close()
        if channels != list(range(min(channels), max(channels) + 1)):
            pixels = pixels[..., np.subtract(channels, min(channels))]
        orientation = spec.get_int_attribute("Orientation", 1)
        if is_radiance:
            orientation = HDR_ORIENTATION_CORRECTIONS.get(orientation, orientation)
        is_transposed, row_step, column_step = ORIENTATIONS.get(orientation, (False, 1, 1))
        pixels = _fit_to_display_window(pixels, spec)
        pixels = (pixels.swapaxes(0, 1) if is_transposed else pixels)[::row_step, ::column_step]
        return _convert_to_rec709(path, pixels, spec)


def _list_layers(reader: Any) -> Layers:
    """Group the channels of all parts of an EXR file, or of the first image of another file, by layer."""
    layers: Layers = defaultdict(dict)
    for subimage in range(MAX_SUBIMAGE_COUNT if reader.format_name() == "openexr" else 1):
        if not reader.seek_subimage(subimage, 0):
            reader.geterror()  # Clears it.
            break
        spec = reader.spec()
        part_name = spec.get_string_attribute("name")
        for index, name in enumerate(spec.channelnames):
            layer_name, _, channel_name = name.rpartition(".")
            channel_name = CHANNEL_ALIASES.get(channel_name.lower(), channel_name.lower())
            layers[layer_name or part_name].setdefault(channel_name, (subimage, index))
    return layers


def _select_channels(layers: Layers) -> tuple[int, list[int]]:
    """Return the subimage of the color layer, and the indices of its color or gray channels and of its alpha."""
    for is_candidate in (
        lambda names: names >= {"r", "g", "b"},
        lambda names: "y" in names and "x" not in names,
        lambda names: True,
    ):
        if candidates := [name for name, channels in layers.items() if is_candidate(channels.keys())]:
            break
    for main_name in MAIN_LAYER_NAMES:
        if main_layers := [name for name in candidates if name.rpartition(".")[2].lower() == main_name]:
            candidates = main_layers
            break
    if len(candidates) != 1:
        raise Error(f"the color layer is ambiguous: {', '.join(map(repr, candidates[:10]))}; save one as R, G and B")
    channels = layers[candidates[0]]
    names = next((list(names) for names in ("rgb", "xyz", "y") if channels.keys() >= set(names)), list(channels))
    if len(names) not in (1, 3) or (len(names) == 3 and "".join(names) not in ("rgb", "xyz")):
        raise Error(f"expected the channels R, G and B, or Y, got {', '.join(map(repr, names[:10]))}")
    subimage = channels[names[0]][0]
    if "a" in channels and "a" not in names and channels["a"][0] == subimage:
        names.append("a")
    if any(channels[name][0] != subimage for name in names):
        raise Error("the color channels are in different parts of the file")
    return subimage, [channels[name][1] for name in names]


def _fit_to_display_window(pixels: Array, spec: Any) -> Array:
    """Crop `pixels`, which cover the data window of `spec`, to its display window, and pad them with zeros."""
    if spec.roi == spec.roi_full or not (spec.full_width > 0 and spec.full_height > 0):
        return pixels
    window = np.zeros((spec.full_height, spec.full_width, pixels.shape[2]), np.float32)
    top = spec.y - spec.full_y
    left = spec.x - spec.full_x
    target = window[max(top, 0) : max(top + spec.height, 0), max(left, 0) : max(left + spec.width, 0)]
    target[:] = pixels[max(-top, 0) :, max(-left, 0) :][: target.shape[0], : target.shape[1]]
    return window


def _convert_to_rec709(path: Path, pixels: Array, spec: Any) -> Array:
    """Check that `pixels` are finite, apply the chromaticities of `spec`, and clamp negative values."""
    if not np.isfinite(pixels).all():
        row, column, _ = np.argwhere(~np.isfinite(pixels))[0]
        raise Error(f"NaN or infinite value in row {row}, column {column}")
    # Lossy compression rings below 0 around bright pixels, even in valid files.
    if pixels.min() < 0 and not spec.get_string_attribute("compression").startswith(("dwa", "b44")):
        warn_about_file(path, f"negative values, down to {pixels.min():g}, are clamped to 0")
    if (chromaticities := spec.getattribute("chromaticities")) and pixels.shape[2] >= 3:
        matrix = compute_rec709_from_rgb(np.reshape(chromaticities, (4, 2)))
        if not np.allclose(matrix, np.eye(3), atol=1e-3):
            pixels[..., :3] = pixels[..., :3] @ matrix.T.astype(np.float32)
    return np.maximum(pixels, 0)
