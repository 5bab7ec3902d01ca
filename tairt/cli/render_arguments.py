"""The parsed options of `tairt render`, grouped by their consumer."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self, cast

from tairt.core import limits
from tairt.scene.settings import SettingsOptions
from tairt.studio.loading import LoadOptions, split_load_options


@dataclass(frozen=True)
class RenderArguments:
    """`given_names` lists every option of the command. A field with a default is the option of the same name."""

    given_names: tuple[str, ...]
    load_options: LoadOptions
    settings: SettingsOptions
    scenes: Sequence[str] = ()
    output: str | None = None
    arch: str = "auto"
    stats: bool = False
    scheduler: str | None = None
    workers: int | None = None
    camera: str | None = None
    format: str | None = None
    depth_scale: float | None = None
    views: int | None = None
    elevation: Sequence[float] | None = None
    distance: float | None = None
    random_views: bool = True
    random_lighting: bool = True
    cameras: str | None = None
    annotations: str | None = None
    millimeters_per_unit: float | None = None
    sheet: str | None = None
    compare: bool = False
    caption: Sequence[str] | None = None
    turntable: int | None = None
    sequence: bool = False
    frames: slice | None = None
    time: float | None = None

    @classmethod
    def from_namespace(cls, namespace: Namespace) -> Self:
        """Group the attributes of `namespace`, which has only the options that the user gave."""
        values = dict(vars(namespace))
        given_names = tuple(values)
        if "time_limit" in values:
            values.setdefault("samples", limits.MAX_SAMPLE_COUNT)
        if "colorbar_label" in values:
            values["colorbar"] = values.pop("colorbar_label")
        field_values = {field.name: values.pop(field.name) for field in fields(cls) if field.name in values}
        load_options, settings = split_load_options(values)
        return cls(given_names, load_options, cast(SettingsOptions, settings), **field_values)
