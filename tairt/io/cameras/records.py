"""What the readers of camera files share: intrinsics, JSON values, and the images that cameras refer to."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.core.input_files import register_input
from tairt.core.types import Array
from tairt.scene.camera import Camera
from tairt.scene.lens import COEFFICIENT_COUNTS, LensModel

# COLMAP and NeRF put the center of the first pixel at (0.5, 0.5). `Camera.K` follows OpenCV, which puts it at (0, 0).
PIXEL_CENTER = 0.5
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".exr", ".npz", ".ppm", ".tif", ".tiff", ".bmp", ".webp")
# The name in files of each element of `Camera.distortion`.
COEFFICIENT_KEYS = {
    LensModel.PINHOLE: ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4", "k_r8"),
    LensModel.FISHEYE: ("k1", "k2", "k3", "k4", "p1", "p2", "sx1", "sy1"),
}

type ImageSize = tuple[int, int]
type JsonObject = Mapping[str, Any]


class NamedCamera(NamedTuple):
    name: str
    camera: Camera


def build_intrinsics(fx: float, fy: float, cx: float, cy: float, skew: float = 0) -> Array:
    """Return OpenCV's K (3, 3) for a principal point that is measured from the image's corner."""
    return np.array([[fx, skew, cx - PIXEL_CENTER], [0, fy, cy - PIXEL_CENTER], [0, 0, 1]])


def order_coefficients(model: LensModel, values: Mapping[str, float], min_count: int = 0) -> list[float]:
    """Return the shortest `Camera.distortion` of at least `min_count` elements that has the nonzero named `values`."""
    coefficients = [values.get(key, 0) for key in COEFFICIENT_KEYS.get(model, ())]
    for count in (0, *COEFFICIENT_COUNTS.get(model, ())):
        if count >= min_count and not any(coefficients[count:]):
            return coefficients[:count]
    return coefficients


def get_value(entry: JsonObject, key: str) -> Any:
    """Return `entry[key]`, which must exist."""
    if validation.check_type(entry, dict).get(key) is None:
        raise Error(f"the key {key!r} is missing")
    return entry[key]


def get_number(entry: JsonObject, key: str, default: float | None = None) -> float:
    """Return the finite number `entry[key]`, which some writers store as text. Without a `default`, it must exist."""
    if default is not None and entry.get(key) is None:
        return default
    value = get_value(entry, key)
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    with error_context(key):
        return validation.to_real(value)


def get_array(entry: JsonObject, key: str, *lengths: int) -> Array:
    """Return the numbers of `entry[key]`, flat or nested, as a vector that has one of `lengths`."""
    value = get_value(entry, key)
    with error_context(key):
        numbers = validation.to_finite_array(value).ravel()
        if len(numbers) not in lengths:
            raise Error(f"expected {' or '.join(map(str, lengths))} numbers, got {len(numbers)}")
    return numbers


def get_pose(entry: JsonObject, key: str) -> Array:
    """Return the row-major matrix `entry[key]` as (4, 4). Its last row is optional, and is ignored."""
    return np.vstack([get_array(entry, key, 12, 16)[:12].reshape(3, 4), [0, 0, 0, 1]])


def get_size(entry: JsonObject, width_key: str, height_key: str) -> ImageSize:
    return round(get_number(entry, width_key)), round(get_number(entry, height_key))


def get_camera_name(image_reference: str) -> str:
    path = PureWindowsPath(image_reference)
    return "/".join((path.with_suffix("") if path.suffix.lower() in IMAGE_SUFFIXES else path).parts)


def register_images(directories: Iterable[Path], reference: str) -> list[Path]:
    """Return the existing images that `reference` names in `directories`, and register them as inputs.

    `reference` may omit the suffix.
    """
    reference = reference.replace("\\", "/")
    suffixes = ("",) if Path(reference).suffix.lower() in IMAGE_SUFFIXES else ("", *IMAGE_SUFFIXES)
    paths = []
    for directory in directories:
        for suffix in suffixes:
            with suppress(OSError):
                if (path := directory / (reference + suffix)).is_file():
                    register_input(path)
                    paths.append(path)
    return paths


def read_image_size(paths: Iterable[Path]) -> ImageSize | None:
    """Return the size in the header of the first of `paths` that is an image, or None."""
    for path in paths:
        import OpenImageIO as oiio  # on first use, to shorten start-up

        if reader := oiio.ImageInput.open(os.fsencode(path.absolute())):
            spec = reader.spec()
            reader.close()
            return spec.full_width, spec.full_height
        oiio.geterror()  # clears the message, which would otherwise be printed at exit
    return None
