"""Lights and the environment. Positions and directions are vectors (3,) in world space, and colors are linear RGB.

A point light gives the irradiance `intensity * cos(theta) / distance**2`. The other lights use the same unit.
"""

import reprlib
from pathlib import Path

import attrs
import numpy as np
from attrs import field
from attrs.converters import optional

from tairt.core import transforms, validation
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.core.validation import to_color, to_direction, to_non_negative, to_positive, to_real, to_vector
from tairt.scene.base import Converted, SceneObject, prepare_fields
from tairt.scene.textures import to_image

PARALLEL_SINE = 1e-6  # two directions are parallel if the sine of their angle is less


def _to_cone_angle(value: object) -> float:
    return validation.to_number(value, 0, 360)


def _to_rectangle_size(value: object) -> tuple[float, float]:
    """Convert a width and a height, or the side length of a square, to a tuple."""
    lengths = validation.to_numeric_array(value)
    if lengths.shape not in ((), (2,)):
        raise Error(f"expected a width and a height, got {reprlib.repr(value)}")
    width, height = map(to_positive, np.broadcast_to(lengths, 2).tolist())
    return width, height


def _to_environment_source(value: object) -> Array | Path:
    """Convert a path, an image or a color to a path or an image. A color becomes an image of one pixel."""
    if isinstance(value, str):
        is_color = value.startswith("#")
    else:
        is_color = not isinstance(value, Path) and validation.to_numeric_array(value).ndim <= 1
    return to_image(to_color(value)[None, None] if is_color else value)


class Light(SceneObject):
    """Base class of the lights that `Scene.add` accepts."""


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields)
class AmbientLight(Light):
    """Unshadowed radiance `color` from all directions."""

    color: Converted[Array] = field(converter=to_color)


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields)
class PointLight(Light):
    """A light at the world-space `position` (3,) that gives the irradiance `intensity * cos(theta) / distance**2`."""

    position: Converted[Array] = field(converter=to_vector)
    intensity: Converted[Array] = field(converter=to_color)


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields)
class DirectionalLight(Light):
    """Parallel light that travels along the world-space `direction` (3,). `irradiance` is at normal incidence."""

    direction: Converted[Array] = field(converter=to_direction)
    irradiance: Converted[Array] = field(converter=to_color)


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields)
class SpotLight(Light):
    """A point light that is limited to a cone around the world-space `direction` (3,).

    angle: the full opening angle, in degrees. inner_angle: the full angle within which there is no falloff.
    """

    position: Converted[Array] = field(converter=to_vector)
    direction: Converted[Array] = field(converter=to_direction)
    intensity: Converted[Array] = field(converter=to_color)
    angle: float = field(default=60, converter=_to_cone_angle)
    inner_angle: float = field(default=30, converter=_to_cone_angle)


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields)
class AreaLight(Light):
    """A square that emits `radiance` from both sides. It is invisible to the camera and casts no shadow.

    position, normal: the center (3,) and the normal (3,) in world space. size: the side length, in world units.
    """

    position: Converted[Array] = field(converter=to_vector)
    normal: Converted[Array] = field(converter=to_direction)
    size: float = field(converter=to_positive)
    radiance: Converted[Array] = field(converter=to_color)


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields)
class Portal(Light):
    """An opening, such as a window, through which the path tracer samples the environment. It reduces only noise.

    position, normal: the rectangle's center (3,) and its normal (3,), of either sign, in world space.
    size: (width, height) in world units, or one number for a square.
    up: a direction (3,) whose projection onto the rectangle is that of the height. If it is parallel to `normal`, as
        for a skylight, the z axis replaces it, or the y axis if `normal` is nearer to z.
    """

    position: Converted[Array] = field(converter=to_vector)
    normal: Converted[Array] = field(converter=to_direction)
    size: Converted[tuple[float, float]] = field(converter=_to_rectangle_size)
    up: Converted[Array] = field(default=(0, 1, 0), converter=to_direction)

    @property
    def edges(self) -> Array:
        """The world-space vectors (2, 3) along the width and along the height, with those lengths."""
        width_axis = np.cross(self.up, self.normal)
        if np.linalg.norm(width_axis) < PARALLEL_SINE:
            width_axis = np.cross((0, 1, 0) if self.normal[2] ** 2 > 0.5 else (0, 0, 1), self.normal)
        width_axis /= np.linalg.norm(width_axis)
        return np.array([self.size[0] * width_axis, self.size[1] * np.cross(self.normal, width_axis)])


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields)
class Environment(SceneObject):
    """Light from an infinite distance.

    source: a color, a latitude-longitude image (H, W, 3), or the path of one, which the renderer reads.
        The image has +y at its top, -z at its center, and +x to the right of the center.
    intensity: multiplies the radiance. None scales it so that a white surface facing the brightest direction is white.
    rotation: the angle about `up`, in degrees. up: the world axis at the top of the image, such as "z".
    """

    source: Converted[Array | Path] = field(converter=_to_environment_source)
    intensity: float | None = field(default=1, converter=optional(to_non_negative))
    rotation: float = field(default=0, converter=to_real)
    up: str = field(default="y", converter=transforms.to_axis_name)

    @property
    def envmap_from_world(self) -> Array:
        """The rotation (3, 3) from world space to the frame of the image."""
        return (transforms.rotate(-self.rotation) @ transforms.make_y_up_rotation(self.up))[:3, :3]


def to_environment(value: object, up: str = "y") -> Environment:
    """Return `value` if it is an `Environment`, or else an `Environment` with `value` as its source."""
    with error_context("environment"):
        return value if isinstance(value, Environment) else Environment(value, up=up)
