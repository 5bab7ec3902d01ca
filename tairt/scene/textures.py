"""Image textures."""

import weakref
from pathlib import Path
from typing import cast

import attrs
import numpy as np
from attrs import field
from attrs.converters import optional

from tairt.core import limits, validation
from tairt.core.arrays import make_read_only
from tairt.core.errors import Error, error_context
from tairt.core.input_files import register_input
from tairt.core.types import Array
from tairt.core.validation import to_positive
from tairt.scene.base import SceneValue, is_same_value, prepare_fields

WRAP_MODES = ("repeat", "clamp", "mirror")
MAX_UV_SET_COUNT = 8
FILTERS = ("bilinear", "nearest")


_converted_images: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()  # by id
# The latest conversion of each array, by its id. An entry is reused only if its content is still equal.
_images_by_source: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def to_image(value: object) -> Array | Path:
    """Convert `value` to an absolute path, or to a read-only image (H, W, 3 or 4) of uint8 or float32.

    An image that this function has returned is not copied again, and repeated calls with one unchanged array return
    one image, so textures can share it.
    """
    if isinstance(value, np.ndarray) and _converted_images.get(id(value)) is value and not value.flags.writeable:
        return value
    if isinstance(value, str | Path):
        register_input(Path(value))
        return Path(value).absolute()
    pixels = validation.to_numeric_array(value)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or pixels.size == 0:
        raise Error(f"expected an image of shape (H, W, 1 to 4), got {pixels.shape}")
    limits.check_limit(max(pixels.shape[:2]), limits.MAX_TEXTURE_SIZE, "pixels on a side")
    if pixels.shape[2] < 3:  # Gray, or gray and alpha.
        pixels = pixels[..., [0, 0, 0, 1][: pixels.shape[2] + 2]]
    if pixels.dtype.kind != "f" and pixels.max() > 255:
        raise Error(f"an integer image has values from 0 to 255, got {pixels.max()}")
    if pixels.min() < 0:
        raise Error(f"negative value in row {np.argwhere(pixels < 0)[0][0]}")
    image = validation.to_finite_array(pixels, np.uint8 if validation.is_8_bit(pixels) else np.float32)
    if is_same_value(previous_image := _images_by_source.get(id(value)), image):
        return cast(Array, previous_image)
    _images_by_source[id(value)] = image
    return adopt_image(image)


def adopt_image(image: Array) -> Array:
    """Make a valid `image` that nothing else refers to read-only, so that `to_image` accepts it without a copy."""
    _converted_images[id(image)] = make_read_only(image)
    return image


def _to_wrap_modes(value: object) -> tuple[str, str]:
    u_mode, v_mode = value if isinstance(value, list | tuple) and len(value) == 2 else (value, value)
    return validation.to_choice(u_mode, *WRAP_MODES), validation.to_choice(v_mode, *WRAP_MODES)


def _to_filter(value: object) -> str:
    return validation.to_choice(value, *FILTERS)


def _to_uv_transform(value: object) -> Array:
    return validation.check_shape(validation.to_finite_array(value), 3, 2)


def _to_uv_set(value: object) -> int:
    return validation.to_integer(value, 0, MAX_UV_SET_COUNT - 1)


@attrs.frozen(eq=False, slots=False, field_transformer=prepare_fields)
class Texture(SceneValue):
    """An image and its sampling parameters.

    image: an array (H, W, C) with row 0 at the top, or a path. As colors, 8-bit values are sRGB and floats are linear.
    wrap: "repeat", "clamp" or "mirror", or a pair of them for u and v.
    filter: "bilinear" or "nearest". scale: multiplies the texture coordinates.
    transform: an affine matrix (2, 3) that is applied to (u, v, 1) before `scale`.
    uv_set: 0 reads a mesh's `uv`, and k reads its `extra_uvs[k - 1]`.
    """

    image: Array | Path = field(converter=to_image)
    wrap: tuple[str, str] = field(default="repeat", converter=_to_wrap_modes)  # type: ignore[assignment]
    filter: str = field(default="bilinear", converter=_to_filter)
    scale: float = field(default=1, converter=to_positive)
    transform: Array | None = field(default=None, converter=optional(_to_uv_transform), kw_only=True)
    uv_set: int = field(default=0, converter=_to_uv_set, kw_only=True)

    @classmethod
    def checker(cls, first: object = 0.8, second: object = 0.2, squares: float = 8) -> "Texture":
        """Create a checkerboard of the colors `first` and `second`.

        squares: the number of squares per unit of texture coordinate, which on a `Plane` is one unit of length.
        """
        with error_context("first"):
            first_color = validation.to_color(first)
        with error_context("second"):
            second_color = validation.to_color(second)
        with error_context("squares"):
            scale = to_positive(squares) / 2
        return cls(np.array([[second_color, first_color], [first_color, second_color]]), filter="nearest", scale=scale)


def to_texture(value: object) -> Texture | None:
    """Convert an image or a path to a `Texture`. A `Texture` or None is returned unchanged."""
    return value if value is None or isinstance(value, Texture) else Texture(value)
