"""The keyword options that `load`, `load_sequence` and `demo` forward."""

from collections.abc import Collection, Mapping
from typing import TypedDict

from numpy.typing import ArrayLike

from tairt.core.errors import make_unknown_name_error
from tairt.core.types import PathLike
from tairt.io.models.scalars import ColorBy
from tairt.scene.colorbar import ColorbarOption
from tairt.scene.materials import AnyMaterial


class ModelOptions(TypedDict, total=False):
    """The keyword parameters of `load_model`, except `up`: a studio is rotated instead of its model."""

    crease: float | None
    radius: float | None
    color_by: ColorBy | None
    colormap: str
    range: ArrayLike | None
    asset_root: PathLike | None
    animation: str | int | None
    loop: bool
    variant: str | int | None


class StudioOptions(TypedDict, total=False):
    """The keyword parameters of `in_studio`, except those that it shares with `ModelOptions`."""

    up: str
    view: ArrayLike | None
    eye: ArrayLike | None
    target: ArrayLike | None
    fov: float | None
    center: bool
    unit: bool
    floor: bool
    size: tuple[int, int]
    material: str | AnyMaterial | None
    color: object
    colorbar: ColorbarOption
    opacity: float | None
    wireframe: float | None
    environment: object
    integrator: str
    outline: ArrayLike | None


MODEL_OPTIONS = tuple(ModelOptions.__annotations__)
STUDIO_OPTIONS = tuple(StudioOptions.__annotations__)


def check_option_names(options: Mapping[str, object], valid_names: Collection[str]) -> None:
    for name in options:
        if name not in valid_names:
            raise make_unknown_name_error("option", name, valid_names)
