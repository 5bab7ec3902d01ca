"""Keyframe interpolation."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.core.quaternions import convert_to_matrices, make_quaternions, to_angle_axis, to_half_angles_and_axes
from tairt.core.types import Array
from tairt.scene.base import SceneValue

INTERPOLATIONS = ("step", "linear", "cubic")
TIME_TOLERANCE = 1e-9  # Of a curve's duration. A frame time that is rounded down must still reach its key.


class Keyframes(SceneValue):
    """A curve through `values` at `times`. It is constant before the first key and after the last.

    times: strictly increasing, in seconds; or a mapping from time to value, in which case `values` is omitted.
    values: numbers, colors, or arrays of one shape.
    interpolation: "linear", "cubic", or "step", which accepts values of any type, such as meshes.
    loop: repeat the curve. The last value must equal the first, and a cubic curve is smooth across the repetition.
    """

    def __init__(
        self,
        times: Sequence[float] | Array | Mapping[float, Any],
        values: Sequence[Any] | Array | None = None,
        interpolation: str = "linear",
        loop: bool = False,
    ) -> None:
        if isinstance(times, Mapping) and values is None:
            values = list(times.values())
            times = list(times)
        with error_context("interpolation"):
            self.interpolation = validation.to_choice(interpolation, *INTERPOLATIONS)
        with error_context("loop"):
            self.loop = validation.to_boolean(loop)
        with error_context("times"):
            self.times = validation.to_finite_array(times)
            min_key_count = 2 if self.loop else 1
            if self.times.ndim != 1 or len(self.times) < min_key_count or (np.diff(self.times) <= 0).any():
                raise Error(f"expected {min_key_count} or more strictly increasing numbers, got {reprlib.repr(times)}")
        with error_context("values"):
            if not isinstance(values, list | tuple | np.ndarray) or len(values) != len(self.times):
                raise Error(f"expected {len(self.times)} values, one for each time, got {reprlib.repr(values)}")
            self.values: Any
            if self.interpolation == "step":
                self.values = list(values)
            elif isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
                self.values = validation.to_finite_array(values)
            else:
                self.values = validation.to_finite_array(
                    [validation.to_color(value) if isinstance(value, str) else value for value in values]
                )

    def __call__(self, time: float) -> Any:
        """Evaluate the curve at `time`, in seconds."""
        return self.interpolate_values(self.values, time)

    @property
    def end(self) -> float:
        """The time of the last key, in seconds."""
        return float(self.times[-1])

    def check_loop_closure(self, values: Array) -> None:
        """Raise `Error` if the curve loops and the last of `values` (K, ...) differs from the first."""
        if self.loop and not np.allclose(values[0], values[-1], rtol=0, atol=1e-9 * np.abs(values).max()):
            raise Error("with loop=True, the last value must equal the first")

    def get_key_range(self) -> tuple[Any, Any]:
        """Return the indices of the first and the last key."""
        return 0, len(self.times) - 1

    def get_interval(self, index: Any, next_index: Any) -> Any:
        """Return the seconds from the key `index` to the key `next_index`."""
        return self.times[next_index] - self.times[index]

    def find_segment(self, time: float) -> tuple[Any, Any, Any]:
        """Return the indices of the key at or before `time` and of the next, and the fraction of their interval.

        The fraction is None if the value is that of the first of them.
        """
        start = float(self.times[0])
        duration = self.end - start
        time = start + (time - start) % duration if self.loop else min(max(time, start), self.end)
        index = int(self.times.searchsorted(time + TIME_TOLERANCE * duration, "right")) - 1
        if index == len(self.times) - 1 or self.interpolation == "step" or time <= self.times[index]:
            return index, index, None
        return index, index + 1, float((time - self.times[index]) / self.get_interval(index, index + 1))

    def interpolate_values(self, values: Array, time: float) -> Array:
        """Interpolate `values` (K, ...), one per key, at `time`."""
        index, next_index, fraction = self.find_segment(time)
        start = values[index]
        if fraction is None:
            return start
        delta = values[next_index] - start
        if self.interpolation == "linear":
            return start + fraction * delta

        # A cubic Hermite segment, in Horner form.
        interval = self.get_interval(index, next_index)
        start_tangent = self._compute_slope(values, index) * interval
        end_tangent = self._compute_slope(values, next_index) * interval
        quadratic = 3 * delta - 2 * start_tangent - end_tangent
        cubic = start_tangent + end_tangent - 2 * delta
        return start + fraction * (start_tangent + fraction * (quadratic + fraction * cubic))

    def _compute_slope(self, values: Array, index: Any) -> Array:
        """Compute the Bessel tangent: the slope of the parabola through key `index` and its two neighbors."""
        first, last = self.get_key_range()
        if self.loop:
            segments = (first + (index - first - 1) % (last - first), first + (index - first) % (last - first))
        else:
            segments = (index - (index > first), index - (index == last))
        left_interval, right_interval = (self.get_interval(segment, segment + 1) for segment in segments)
        left_delta, right_delta = (values[segment + 1] - values[segment] for segment in segments)
        weighted_sum = left_delta * (right_interval / left_interval) + right_delta * (left_interval / right_interval)
        return weighted_sum / (left_interval + right_interval)


class Slerp:
    """Rotation matrices (..., 3, 3) over time, from keyframes of angles and axes.

    If all keys have the same axis, the angle is interpolated and may exceed 360 degrees. Otherwise the rotation
    follows the shortest arc.
    """

    def __init__(self, keyframes: Keyframes) -> None:
        self.keyframes = keyframes
        values = keyframes.values
        if not isinstance(values, np.ndarray) or values.ndim == 1 or values.shape[-1] != 4:
            values = [to_angle_axis(value) for value in values]
        self.half_angles, axes = to_half_angles_and_axes(values)
        self.first_axes = axes[0]
        self.has_single_axis = bool(np.abs(axes - self.first_axes).max() < 1e-8)
        self.quaternions = make_quaternions(self.half_angles, axes)
        if keyframes.loop:
            keyframes.check_loop_closure(convert_to_matrices(self.quaternions[[0, -1]]))
        cosines = (self.quaternions[:-1] * self.quaternions[1:]).sum(axis=-1, keepdims=True)
        self.quaternions[1:] *= np.where(cosines < 0, -1, 1).cumprod(axis=0)  # The shorter arcs.

    def __call__(self, time: float) -> Array:
        keyframes = self.keyframes
        if self.has_single_axis:
            half_angles = keyframes.interpolate_values(self.half_angles, time)
            return convert_to_matrices(make_quaternions(half_angles, self.first_axes))
        index, next_index, fraction = keyframes.find_segment(time)
        if keyframes.interpolation == "cubic" or fraction is None:
            return convert_to_matrices(keyframes.interpolate_values(self.quaternions, time))
        start = self.quaternions[index]
        end = self.quaternions[next_index]
        arc = np.arccos(np.minimum((start * end).sum(axis=-1, keepdims=True), 1 - 1e-15))
        return convert_to_matrices(np.sin((1 - fraction) * arc) * start + np.sin(fraction * arc) * end)
