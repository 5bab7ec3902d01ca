"""The render options. docs/rendering.md describes each."""

import reprlib
from collections.abc import Sequence
from typing import TypedDict

import attrs
import numpy as np
from attrs import field
from attrs.converters import optional
from numpy.typing import ArrayLike

from tairt.core import limits
from tairt.core.errors import Error, make_unknown_name_error
from tairt.core.types import Array
from tairt.core.validation import to_boolean, to_choice, to_color, to_integer, to_non_negative, to_number, to_positive
from tairt.scene.base import Converted, SceneObject, list_field_names, prepare_fields
from tairt.scene.colorbar import Colorbar, ColorbarOption, to_colorbar

# The type of one pixel of each output.
OUTPUT_TYPES: dict[str, np.dtype] = {
    "color": np.dtype((np.float32, 3)),
    "alpha": np.dtype(np.float32),
    "depth": np.dtype(np.float32),
    "distance": np.dtype(np.float32),
    "position": np.dtype((np.float64, 3)),
    "normal": np.dtype((np.float32, 3)),
    "albedo": np.dtype((np.float32, 3)),
    "uv": np.dtype((np.float32, 2)),
    "instance": np.dtype(np.int32),
    "primitive": np.dtype(np.int32),
    "label": np.dtype(np.int32),
    "cost": np.dtype(np.int32),
    "object": np.dtype(np.int32),
    "camera_normal": np.dtype((np.float32, 3)),
    "flow": np.dtype((np.float32, 2)),
    "flow_occlusion": np.dtype(bool),
}
OUTPUTS = tuple(OUTPUT_TYPES)
FILM_OUTPUTS = ("color", "alpha")
FLOW_OUTPUTS = ("flow", "flow_occlusion")
MAX_ADAPTIVE_SAMPLE_COUNT = 32
INTEGRATORS = ("whitted", "path")
PIXEL_FILTERS = ("blackman-harris", "gaussian", "box")
TONE_CURVES = ("srgb", "filmic", "linear")


class SettingsOptions(TypedDict, total=False):
    """The fields of `Settings` as keyword options. None keeps the current value."""

    integrator: str | None
    samples: int | str | None
    max_bounces: int | None
    seed: int | None
    denoise: bool | None
    time_limit: float | None
    outputs: str | Sequence[str] | None
    background: ArrayLike | None
    transparent: bool | None
    exposure: float | None
    curve: str | None
    two_sided: bool | None
    ray_offset: float | None
    fps: float | None
    shutter: float | None
    pixel_filter: str | None
    see_through_glass: bool | None
    colorbar: ColorbarOption


class AdaptiveSampleCount(int):
    """The value of `samples="auto"`: an upper limit, before which the pixels of a denoised image may stop."""


def to_sample_count(value: object) -> int:
    return to_integer(value, 1, limits.MAX_SAMPLE_COUNT)


def _to_samples(value: object) -> int:
    if isinstance(value, AdaptiveSampleCount) or (isinstance(value, str) and value.lower() == "auto"):
        return AdaptiveSampleCount(MAX_ADAPTIVE_SAMPLE_COUNT)
    return to_sample_count(value)


def _to_integrator(value: object) -> str:
    return to_choice(value, *INTEGRATORS)


def _to_bounce_count(value: object) -> int:
    return to_integer(value, 0, limits.MAX_BOUNCE_COUNT)


def _to_seed(value: object) -> int:
    return to_integer(value, 0, 2**32 - 1)


def _to_output_names(value: object) -> tuple[str, ...]:
    """Convert a collection or a comma-separated string of output names to a tuple without duplicates."""
    names = [name.strip() for name in value.split(",")] if isinstance(value, str) else value
    if not isinstance(names, list | tuple | set) or not names:
        raise Error(f"expected names among {', '.join(OUTPUTS)}, got {reprlib.repr(value)}")
    return tuple(dict.fromkeys(to_choice(name, *OUTPUTS) for name in names))


def _to_exposure(value: object) -> float:
    return to_number(value, -64, 64)


def _to_tone_curve(value: object) -> str:
    return to_choice(value, *TONE_CURVES)


def _to_pixel_filter(value: object) -> str:
    return to_choice(value, *PIXEL_FILTERS)


def _to_frame_rate(value: object) -> float:
    return to_number(value, 0.001, 1000)


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields, kw_only=True)
class Settings(SceneObject):
    """The options of a render. docs/rendering.md describes each.

    samples: per pixel, or "auto". time_limit, shutter: in seconds. exposure: in stops. ray_offset: in world units.
    """

    integrator: str = field(default="whitted", converter=_to_integrator)
    samples: Converted[int] = field(default=1, converter=_to_samples)
    max_bounces: int = field(default=8, converter=_to_bounce_count)
    seed: int = field(default=0, converter=_to_seed)
    denoise: bool = field(default=False, converter=to_boolean)
    time_limit: float | None = field(default=None, converter=optional(to_positive))
    outputs: Converted[tuple[str, ...]] = field(default=FILM_OUTPUTS, converter=_to_output_names)
    background: Converted[Array | None] = field(default=None, converter=optional(to_color))
    transparent: bool = field(default=False, converter=to_boolean)
    exposure: float = field(default=0, converter=_to_exposure)
    curve: str = field(default="srgb", converter=_to_tone_curve)
    two_sided: bool = field(default=True, converter=to_boolean)
    ray_offset: float = field(default=0, converter=to_non_negative)
    fps: float = field(default=30, converter=_to_frame_rate)
    shutter: float = field(default=0, converter=to_non_negative)
    pixel_filter: str = field(default="blackman-harris", converter=_to_pixel_filter)
    see_through_glass: bool = field(default=True, converter=to_boolean)
    colorbar: Converted[Colorbar | None] = field(default=None, converter=to_colorbar)

    def updated(self, **options: object) -> "Settings":
        """Return a copy in which `options` replace the current values. An option that is None is ignored."""
        field_names = list_field_names(Settings)
        for name in options:
            if name not in field_names:
                raise make_unknown_name_error("option", name, field_names)
        return attrs.evolve(self, **{name: value for name, value in options.items() if value is not None})

    def get_next_time(self, time: float) -> float:
        """Return the time of the frame after the one at `time`, both in seconds."""
        return time + 1 / self.fps


def needs_next_frame(settings: Settings) -> bool:
    """Return whether `settings.outputs` has an output that depends on the next frame."""
    return any(name in FLOW_OUTPUTS for name in settings.outputs)
