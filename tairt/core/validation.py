"""Converters from user input to validated, read-only values. Each raises `Error` for invalid input."""

import math
import numbers
import os
import re
import reprlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tairt.core.arrays import make_read_only
from tairt.core.color import decode_srgb
from tairt.core.errors import Error, make_unknown_name_error
from tairt.core.types import Array

MAX_MAGNITUDE = 1e30  # Leaves headroom for sums and products in float32.


def to_numeric_array(value: object) -> Array:
    """Convert `value` to an integer or floating-point array. An existing array is not copied."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise Error(f"expected numbers in rows of equal length, got {reprlib.repr(value)}") from None
    if array.dtype.kind not in "fiu":
        raise Error(f"expected numbers, got {reprlib.repr(value)}")
    return array


def to_finite_array(value: object, dtype: DTypeLike = np.float64) -> Array:
    """Convert `value` to a read-only, C-contiguous copy whose magnitudes are at most MAX_MAGNITUDE."""
    array = to_numeric_array(value)
    if array.size and not (float(array.min()) >= -MAX_MAGNITUDE and float(array.max()) <= MAX_MAGNITUDE):
        index = tuple(np.argwhere(~(np.abs(array, dtype=float) <= MAX_MAGNITUDE))[0])
        location = f" in row {index[0]}" if array.ndim > 1 else ""
        raise Error(f"NaN, infinite or out-of-range value{location}: {array[index]:g}")
    return make_read_only(np.array(array, dtype=dtype, order="C"))


def check_shape(array: Array, column_count: int, row_count: int | None = None) -> Array:
    """Check that `array` has the shape (row_count, column_count), and return it. None allows any `row_count`."""
    if array.ndim != 2 or array.shape[1] != column_count or row_count not in (None, len(array)):
        raise Error(f"expected shape ({'N' if row_count is None else row_count}, {column_count}), got {array.shape}")
    return array


def to_vector_array(value: object, component_count: int) -> Array:
    """Convert `value` to a numeric array of shape (..., component_count)."""
    array = to_numeric_array(value)
    if array.shape[-1:] != (component_count,):
        raise Error(f"expected shape (..., {component_count}), got {array.shape}")
    return array


def to_vector(value: object) -> Array:
    """Convert `value` to a finite, read-only float64 vector (3,)."""
    array = to_numeric_array(value)
    if array.shape != (3,):
        raise Error(f"expected 3 numbers, got {reprlib.repr(value)}")
    if not all(abs(component) <= MAX_MAGNITUDE for component in array.tolist()):
        raise Error(f"NaN, infinite or out-of-range value in {format_vector(array)}")
    return make_read_only(array.astype(np.float64))


def format_vector(vector: Array) -> str:
    """Format a vector for an error message, as in "(0, 1.5, 0)"."""
    return f"({', '.join(f'{component + 0:g}' for component in vector.tolist())})"


def to_direction(value: object) -> Array:
    """Convert `value` to a read-only unit vector (3,)."""
    vector = to_vector(value)
    length = math.hypot(*vector)
    if length == 0:
        raise Error("a direction cannot be zero, got (0, 0, 0)")
    return make_read_only(vector / length)


def to_number(
    value: object, minimum: float = -MAX_MAGNITUDE, maximum: float = MAX_MAGNITUDE, *, exclusive: bool = False
) -> float:
    """Convert `value` to a float in [minimum, maximum], or in (minimum, maximum) if `exclusive`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise Error(f"expected a number, got {reprlib.repr(value)}")
    if not minimum <= value <= maximum or (exclusive and value in (minimum, maximum)):  # type: ignore[operator]
        lower_text = f" {'above' if exclusive else 'from'} {minimum:g}" if minimum > -MAX_MAGNITUDE else ""
        upper_text = f" {'and below' if exclusive else 'to'} {maximum:g}" if maximum < MAX_MAGNITUDE else ""
        raise Error(f"expected a finite number{lower_text}{upper_text}, got {reprlib.repr(value)}")
    return float(value)


def to_real(value: object) -> float:
    return to_number(value)


def to_fraction(value: object) -> float:
    return to_number(value, 0, 1)


def to_non_negative(value: object) -> float:
    return to_number(value, 0)


def to_positive(value: object) -> float:
    return to_number(value, 0, exclusive=True)


def to_integer(value: object, minimum: int, maximum: int) -> int:
    """Convert `value` to an int in [minimum, maximum]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not minimum <= int(value) <= maximum:
        raise Error(f"expected an integer from {minimum:,} to {maximum:,}, got {reprlib.repr(value)}")
    return int(value)


def to_boolean(value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise Error(f"expected true or false, got {reprlib.repr(value)}")
    return bool(value)


def to_choice(value: object, *choices: str) -> str:
    """Convert `value` to one of the lowercase `choices`, ignoring its case."""
    if not isinstance(value, str) or value.lower() not in choices:
        raise make_unknown_name_error("value", value, choices)
    return value.lower()


def check_type(value: object, *classes: type) -> Any:
    """Check that `value` is an instance of one of `classes`, and return it."""
    if not isinstance(value, classes):
        raise Error(f"expected {' or '.join(cls.__name__ for cls in classes)}, got {type(value).__name__}")
    return value


def to_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise Error(f"expected a path, got {type(value).__name__}")
    return Path(value)


def make_optional[T](convert: Callable[[object], T]) -> Callable[[object], T | None]:
    return lambda value: None if value is None else convert(value)


def to_color(value: object) -> Array:
    """Convert three linear numbers, one linear gray value, or an sRGB string such as "#ff8000" to linear RGB (3,)."""
    if isinstance(value, str):
        if not re.fullmatch(r"#([0-9a-fA-F]{3}){1,2}", value):
            raise Error(f'expected a color such as "#ff8000" or three numbers, got {reprlib.repr(value)}')
        digits = value[1:] if len(value) == 7 else "".join(2 * digit for digit in value[1:])
        return make_read_only(decode_srgb(np.array(list(bytes.fromhex(digits))) / 255))
    rgb = to_vector((value,) * 3 if isinstance(value, numbers.Real) else value)
    if min(rgb.tolist()) < 0:
        raise Error(f"a color cannot be negative, got {reprlib.repr(value)}")
    return rgb


def to_albedo(value: object) -> Array:
    """Convert `value` as `to_color` does, and check that no channel exceeds 1."""
    rgb = to_color(value)
    if rgb.max() > 1 + 1e-6:
        raise Error(f'expected linear numbers from 0 to 1, or sRGB such as "#ff8000", got {reprlib.repr(value)}')
    return rgb


def is_8_bit(colors: Array) -> bool:
    """Return whether `colors` uses the range 0 to 255. Integers of at most 1, such as (1, 0, 0), count as floats."""
    return colors.dtype == np.uint8 or (colors.dtype.kind != "f" and colors.max(initial=0) > 1)


def to_color_array(value: object, row_count: int) -> Array:
    """Convert linear floats or 8-bit sRGB integers to linear float32 (row_count, 3). A fourth column is ignored."""
    colors = to_numeric_array(value)
    colors = check_shape(colors[:, :3] if colors.shape[1:] == (4,) else colors, 3, row_count)
    if colors.size and colors.min() < 0:
        raise Error(f"a color cannot be negative, got {colors.min():g}")
    if is_8_bit(colors):
        if colors.size and colors.max() > 255:
            raise Error(f"integer colors are sRGB values from 0 to 255, got {colors.max()}")
        colors = decode_srgb(colors.astype(np.uint8))
    return to_finite_array(colors, np.float32)
