"""The options of the jobs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import attrs
from attrs.converters import optional

from tairt.core import limits, validation
from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.core.types import ProgressCallback
from tairt.imaging.frame import FRAME_SUFFIXES
from tairt.scene.base import Converted, prepare_fields
from tairt.scene.settings import SettingsOptions
from tairt.studio.camera_rigs import to_elevation_range

if TYPE_CHECKING:
    from distributed import Client

DEFAULT_FORMAT = "png"
FILE_OPTIONS = ("format", "depth_scale", "annotations", "millimeters_per_unit")


@dataclass(frozen=True)
class JobOptions:
    """The parameters that `render_movie` documents. `settings` override those of each scene.

    command_line_names: the names of all options of the command that started the job, or None for a Python call.
    on_failure: is called with the error of each model that a batch skips, when it occurs.
    """

    settings: SettingsOptions
    format: str | None = None
    depth_scale: float | None = None
    arch: str = "auto"
    client: "Client | None" = None
    progress: ProgressCallback | None = None
    command_line_names: tuple[str, ...] | None = None
    on_failure: Callable[[Error], object] | None = None
    annotations: str | None = None
    millimeters_per_unit: float | None = None

    def get_image_suffix(self) -> str:
        """Return the file suffix for `format`, such as ".png"."""
        suffix = "." + str(DEFAULT_FORMAT if self.format is None else self.format).lower().removeprefix(".")
        if suffix not in FRAME_SUFFIXES:
            with error_context("format"):
                raise make_unknown_name_error("value", self.format, [known[1:] for known in FRAME_SUFFIXES])
        return suffix

    def list_given_names(self, load_options: Mapping[str, object] | None = None) -> tuple[str, ...]:
        """Return the names of the options that the user gave explicitly."""
        if self.command_line_names is not None:
            return self.command_line_names
        values = {name: getattr(self, name) for name in FILE_OPTIONS}
        values |= {**self.settings, **(load_options or {})}
        return tuple(name for name, value in values.items() if value is not None)


def _to_view_count(value: object) -> int:
    return validation.to_integer(value, 1, limits.MAX_FRAME_COUNT)


@attrs.frozen(field_transformer=prepare_fields)
class ViewOptions:
    """The parameters of `render_models` that select the cameras and the lights of a data set."""

    views: int = attrs.field(converter=_to_view_count)
    elevation: Converted[tuple[float, float] | None] = attrs.field(default=None, converter=optional(to_elevation_range))
    distance: float | None = attrs.field(default=None, converter=optional(validation.to_positive))
    random_views: bool = attrs.field(default=True, converter=validation.to_boolean)
    random_lighting: bool = attrs.field(default=True, converter=validation.to_boolean)
