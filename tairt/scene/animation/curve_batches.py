"""Curves that evaluate many similar curves at once. Each of those may have its own key times."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tairt.core import quaternions, validation
from tairt.core.arrays import search_ranges
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.scene.animation.curves import ClampedCurve, ConstantCurve, Curve, TransformCurve
from tairt.scene.animation.keyframes import TIME_TOLERANCE, Keyframes, Slerp

type RowConverter = Callable[[Sequence[object] | Array], Array]


class KeyframeBatch(Keyframes):
    """N `curves` of one interpolation and loop mode, whose keys are concatenated. A result has N rows.

    values: (total key count, C), in place of those of `curves`.
    """

    def __init__(self, curves: Sequence[Keyframes], values: Array) -> None:
        self.interpolation = _get_interpolation(curves[0])
        self.loop = curves[0].loop
        self.times = np.concatenate([curve.times for curve in curves])
        self.values = values
        key_counts = np.array([len(curve.times) for curve in curves])
        self._last_indices = key_counts.cumsum() - 1
        self._first_indices = self._last_indices + 1 - key_counts

    def get_key_range(self) -> tuple[Array, Array]:
        return self._first_indices, self._last_indices

    def find_segment(self, time: float) -> tuple[Array, Array, Array | None]:
        starts = self.times[self._first_indices]
        ends = self.times[self._last_indices]
        times = starts + (time - starts) % (ends - starts) if self.loop else np.clip(time, starts, ends)
        search_times = times + TIME_TOLERANCE * (ends - starts)
        indices = search_ranges(self.times, self._first_indices, self._last_indices, search_times)
        next_indices = np.minimum(indices + 1, self._last_indices)
        if self.interpolation == "step":
            return indices, next_indices, None
        intervals = np.where(next_indices > indices, self.times[next_indices] - self.times[indices], np.inf)
        return indices, next_indices, np.maximum((times - self.times[indices]) / intervals, 0)[:, None]

    def get_interval(self, index: Array, next_index: Array) -> Array:
        return (self.times[next_index] - self.times[index])[:, None]


class SlerpBatch(Slerp):
    """N `curves` with equal batch keys, each of one rotation. A result is (N, 3, 3)."""

    def __init__(self, curves: Sequence[Slerp]) -> None:
        self.has_single_axis = curves[0].has_single_axis
        self.first_axes = np.array([curve.first_axes for curve in curves])
        self.half_angles = np.concatenate([curve.half_angles for curve in curves])
        self.quaternions = np.concatenate([curve.quaternions for curve in curves])
        self.keyframes = KeyframeBatch([curve.keyframes for curve in curves], self.quaternions)


class FunctionBatch:
    """N functions of time, whose values `to_rows` converts to one array. It raises `Error` unless they are alike."""

    def __init__(self, functions: Sequence[Curve], to_rows: RowConverter) -> None:
        self._functions = functions
        self._to_rows = to_rows

    def __call__(self, time: float) -> Array:
        return self._to_rows([function(time) for function in self._functions])


class TransformCurveBatch(TransformCurve):
    """N `curves` with equal batch keys, each of one matrix. A result is (N, 4, 4)."""

    def __init__(self, curves: Sequence[TransformCurve]) -> None:
        self.base = np.array([curve.base for curve in curves])
        self.translation = _stack_curves([curve.translation for curve in curves], _to_translations)
        self.scale = _stack_curves([curve.scale for curve in curves], _to_scales)
        self.rotation = _stack_curves([curve.rotation for curve in curves], _to_angle_axes)


def _get_interpolation(keyframes: Keyframes) -> str:
    return keyframes.interpolation if len(keyframes.times) > 1 else "step"


def _to_translations(values: Sequence[object] | Array) -> Array:
    return validation.check_shape(validation.to_numeric_array(values), 3)


def _to_scales(values: Sequence[object] | Array) -> Array:
    """Convert K values of one shape, which is (), (1,) or (3,), to (K, 3)."""
    scales = validation.to_numeric_array(values)
    return scales.reshape(-1, 1) * np.ones(3) if scales.shape[1:] in ((), (1,)) else validation.check_shape(scales, 3)


def _to_angle_axes(values: Sequence[object] | Array) -> Array:
    """Convert K values of one shape, which is () or (4,), to (K, 4)."""
    rotations = validation.to_numeric_array(values)
    if rotations.ndim == 1:
        return np.outer(rotations, (1, 0, 0, 0)) + quaternions.to_angle_axis(0)
    return validation.check_shape(rotations, 4)


def _stack_curves(curves: Sequence[Any], to_rows: RowConverter) -> Curve:
    if isinstance(curves[0], ConstantCurve):
        return ConstantCurve(to_rows([curve.value for curve in curves]))
    if isinstance(curves[0], ClampedCurve):
        return ClampedCurve(
            _stack_curves([curve.curve for curve in curves], to_rows),
            to_rows([curve.minimum for curve in curves]),
            to_rows([curve.maximum for curve in curves]),
        )
    if isinstance(curves[0], Slerp):
        return SlerpBatch(curves)
    if type(curves[0]) is not Keyframes:
        return FunctionBatch(curves, to_rows)
    return KeyframeBatch(curves, to_rows(np.concatenate([curve.values for curve in curves])))


def get_batch_key(curve: object) -> Hashable | None:
    """Return a key that is equal for curves that can be batched, or None if `curve` cannot be."""
    if isinstance(curve, TransformCurve):
        keys = tuple(map(get_batch_key, (curve.translation, curve.scale, curve.rotation)))
        return None if None in keys else keys
    if isinstance(curve, ConstantCurve):
        return np.asarray(curve.value).shape
    if isinstance(curve, ClampedCurve):
        return ClampedCurve, get_batch_key(curve.curve)
    if isinstance(curve, Slerp):
        return Slerp, curve.has_single_axis, _get_interpolation(curve.keyframes), curve.keyframes.loop
    if type(curve) is not Keyframes:
        return FunctionBatch
    try:
        value_shape = validation.to_numeric_array(curve.values).shape[1:]
    except Error:  # The values of a step curve may differ in shape.
        return None
    return value_shape, _get_interpolation(curve), curve.loop
