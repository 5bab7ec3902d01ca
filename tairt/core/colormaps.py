"""Maps scalar values, such as errors and speeds, to colors."""

import numpy as np
from numpy.typing import ArrayLike

from tairt.core import validation
from tairt.core.color import decode_srgb
from tairt.core.errors import Error, error_context
from tairt.core.types import Array

# Evenly spaced sRGB samples of viridis and magma (van der Walt, Smith and Firing, CC0), turbo (Mikhailov, Google,
# Apache-2.0) and coolwarm (Moreland).
COLORMAPS = {
    "viridis": "440154 481668 482878 443a83 3e4a89 37598c 31688e 2b758e 26838e 21908c 1f9d89 24ab82 35b779 4ec36b "
    "6cce59 8fd744 b4dd2c dae319 fde725",
    "magma": "000004 08071e 180f3e 2d1160 450f76 5c167f 721f81 882881 9f2f7f b63779 cd3f71 e14c66 f1605d f97a5d "
    "fd9567 feaf78 fec98d fde3a5 fcfdbf",
    "turbo": "30123b 3f3b98 4662d7 4686fa 35aaf9 1ecbdb 1ae4b6 3cf58d 72fe5e a3fd3c c8ef34 e7d739 faba39 fe952b "
    "f66b19 e4460b ca2a04 a71401 7a0403",
    "coolwarm": "3b4cc0 4d68d7 6282ea 779af7 8db0fe a3c2ff b8d0f9 ccd9ee dddddd ecd3c5 f5c4ad f7b194 f49a7b ec7f63 "
    "de604d cb3e38 b40426",
    "gray": "000000 ffffff",
}
DEFAULT_COLORMAP = "viridis"
NAN_COLOR = (0.25, 0.25, 0.25)
STEP_COUNT = 1024


def to_colormap_name(value: object) -> str:
    return validation.to_choice(value, *COLORMAPS)


def to_value_range(value: object) -> tuple[float, float]:
    """Convert `value` to the two different, finite values at the ends of a colormap."""
    bounds = validation.to_finite_array(value)
    if bounds.shape != (2,) or bounds[0] == bounds[1]:
        raise Error(f"expected two different numbers, got {value!r}")
    return float(bounds[0]), float(bounds[1])


def compute_finite_range(values: Array) -> tuple[float, float]:
    """Compute the minimum and maximum of the finite `values`, or (0, 0) if there is none."""
    finite_values = values[np.isfinite(values)]
    return (float(finite_values.min()), float(finite_values.max())) if finite_values.size else (0.0, 0.0)


def _build_lookup_table(name: str) -> Array:
    """Build the linear float32 colors (STEP_COUNT + 2, 3) of the colormap `name`. The last row is NAN_COLOR."""
    samples = np.frombuffer(bytes.fromhex(COLORMAPS[name]), np.uint8).reshape(-1, 3)
    positions = np.linspace(0, len(samples) - 1, STEP_COUNT + 1)
    srgb = np.column_stack([np.interp(positions, np.arange(len(samples)), channel / 255) for channel in samples.T])
    return np.vstack([decode_srgb(srgb), NAN_COLOR]).astype(np.float32)


def colormap(numbers: ArrayLike, name: str = "viridis", range: ArrayLike | None = None) -> Array:
    """Map `numbers` (...) to linear float32 RGB (..., 3), for use as a shape's `colors`. NaN maps to gray.

    name: "viridis", "magma", "turbo", "coolwarm" or "gray".
    range: the two values at the ends of the colormap. The default is the minimum and maximum of the finite `numbers`.
    """
    with error_context("colormap"):
        table = _build_lookup_table(to_colormap_name(name))
        values = validation.to_numeric_array(numbers).astype(np.float64)
    with error_context("range"):
        start, end = compute_finite_range(values) if range is None else to_value_range(range)
    fractions = (values - start) / (end - start) if start != end else values * 0 + 0.5  # `* 0` preserves NaN.
    return table[np.nan_to_num(np.clip(fractions, 0, 1) * STEP_COUNT + 0.5, nan=STEP_COUNT + 1).astype(np.intp)]
