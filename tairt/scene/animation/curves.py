"""Functions of time that are composed from keyframes. They are classes, not closures, so that they can be pickled."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from tairt.core import quaternions, validation
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.scene.animation.keyframes import Keyframes, Slerp
from tairt.scene.base import SceneValue
from tairt.scene.camera import Camera

type Curve = Callable[[float], Any]


@attrs.frozen(eq=False, slots=False)
class ConstantCurve:
    value: object

    def __call__(self, time: float) -> object:
        return self.value


@attrs.frozen(eq=False, slots=False)
class ClampedCurve:
    curve: Curve
    minimum: Array
    maximum: Array

    def __call__(self, time: float) -> Array:
        return np.clip(self.curve(time), self.minimum, self.maximum)


def to_curve(name: str, value: Any) -> Curve:
    """Return `value` if it is a function of time, or else a constant curve. `name` is for error messages."""
    if isinstance(value, Keyframes) and value.interpolation != "step":
        with error_context(name):
            value.check_loop_closure(value.values)
    return value if callable(value) else ConstantCurve(value)


def clamp_overshoot(curve: Curve) -> Curve:
    """Clamp cubic keyframes to the range of their values, so that a color stays above 0 and a roughness below 1."""
    if isinstance(curve, Keyframes) and curve.interpolation == "cubic":
        return ClampedCurve(curve, curve.values.min(axis=0), curve.values.max(axis=0))
    return curve


class TransformCurve(SceneValue):
    """The matrix `translation @ rotation @ scale @ base` over time.

    Each argument but `base` is a constant or a curve. A leading axis of length N on any argument gives (N, 4, 4).
    """

    def __init__(self, base: Array, translation: Any = (0, 0, 0), rotation: Any = 0, scale: Any = 1) -> None:
        self.base = base
        self.translation = to_curve("translation", translation)
        self.scale = clamp_overshoot(to_curve("scale", scale))
        with error_context("rotation"):
            self.rotation = Slerp(rotation) if isinstance(rotation, Keyframes) else to_curve("rotation", rotation)

    def __call__(self, time: float) -> Array:
        with error_context("rotation"):
            rotation = self.rotation(time)
            if not isinstance(self.rotation, Slerp):
                rotation = quaternions.convert_angle_axis_to_matrices(rotation)
        with error_context("translation"):
            translation = validation.to_vector_array(validation.to_finite_array(self.translation(time)), 3)
        with error_context("scale"):
            scale = validation.to_finite_array(self.scale(time))
        try:
            linear = rotation * (scale if scale.ndim == 0 else scale[..., None, :])
            matrix = np.zeros((*np.broadcast_shapes(linear.shape[:-2], translation.shape[:-1]), 4, 4))
            matrix[..., :3, :3] = linear
            matrix[..., :3, 3] = translation
            matrix[..., 3, 3] = 1
            return matrix @ self.base
        except ValueError:
            raise Error(
                "expected a translation (3,) or (N, 3), and a scale (), (3,), (N, 1) or (N, 3), "
                f"got {translation.shape} and {scale.shape}"
            ) from None


@attrs.frozen(eq=False, slots=False)
class LookAtCurve:
    """A camera over time, from one curve for each argument of `Camera.look_at`."""

    arguments: Mapping[str, Curve]

    def __call__(self, time: float) -> Camera:
        return Camera.look_at(**{name: curve(time) for name, curve in self.arguments.items()})


@attrs.frozen(eq=False, slots=False)
class ResizedCameraCurve:
    curve: Curve
    size: tuple[int, int]

    def __call__(self, time: float) -> Camera:
        return self.curve(time).resized(self.size)
