"""The description of a color bar, and its layout in an image. `tairt.imaging.colorbar` draws it."""

import math
from typing import NamedTuple

import attrs
from attrs import field
from attrs.converters import optional

from tairt.core import colormaps, validation
from tairt.core.errors import Error
from tairt.core.ticks import Ticks, select_ticks
from tairt.core.types import Array
from tairt.scene.base import SceneValue, prepare_fields

EXTEND_MODES = ("neither", "start", "end", "both")
FONT_SIZE_FRACTION = 0.032  # Of the image's height. That is 8 points in a figure 9 cm high.
MIN_FONT_SIZE = 10  # In pixels.
BAR_HEIGHT_FRACTION = 0.62
MAX_TICK_COUNT = 9
# These lengths are multiples of the font size.
BAR_WIDTH = 1.0
TICK_LENGTH = 0.28
TICK_LABEL_OFFSET = 0.55  # From the bar.
MIN_TICK_SPACING = 1.8
LABEL_WIDTH = 1.7
MARGIN = 0.7
CHARACTER_WIDTHS = {".": 0.32, "\N{MINUS SIGN}": 0.84}
DIGIT_WIDTH = 0.64


def _to_label(value: str) -> str:
    return " ".join(validation.check_type(value, str).split())


def _to_extend_mode(value: object) -> str:
    return validation.to_choice(value, *EXTEND_MODES)


@attrs.frozen(eq=False, slots=False, field_transformer=prepare_fields)
class Colorbar(SceneValue):
    """A labeled color scale. As `Settings.colorbar`, it is drawn at the right edge of the color image.

    range: the values at the bottom and at the top. colormap: a name that `colormap` accepts.
    label: the text along the bar, such as "distance (mm)".
    text_color: by default dark gray, or white on a dark background.
    extend: "start", "end" or "both" adds an arrowhead at those ends, for values beyond `range`.
    shows_nan: adds a sample of the color of NaN.
    """

    range: tuple[float, float] = field(converter=colormaps.to_value_range)
    colormap: str = field(default=colormaps.DEFAULT_COLORMAP, converter=colormaps.to_colormap_name)
    label: str = field(default="", converter=_to_label)
    text_color: Array | None = field(default=None, converter=optional(validation.to_color), kw_only=True)
    extend: str = field(default="neither", converter=_to_extend_mode, kw_only=True)
    shows_nan: bool = field(default=False, converter=validation.to_boolean, kw_only=True)


type ColorbarOption = bool | str | Colorbar | None


def to_colorbar(value: object) -> Colorbar | None:
    """Convert the value of `Settings.colorbar`. False removes the bar."""
    if value is True or isinstance(value, str):
        raise Error(f"expected a Colorbar, got {value!r}, which only load and in_studio accept")
    return None if value is None or value is False else validation.check_type(value, Colorbar)


class ColorbarLayout(NamedTuple):
    """Lengths in pixels. `width` is that of the strip at the image's right edge, whose left edge is the bar's."""

    font_size: int
    width: int
    bar_width: int
    bar_top: int
    bar_height: int
    ticks: Ticks


def compute_font_size(size: tuple[int, int]) -> int:
    """Compute the size in pixels of the text of an image of `size` (width, height)."""
    return max(round(FONT_SIZE_FRACTION * min(size)), MIN_FONT_SIZE)


def compute_layout(colorbar: Colorbar, size: tuple[int, int], font_size: int | None = None) -> ColorbarLayout:
    """Lay out `colorbar` in an image of `size` (width, height)."""
    font_size = font_size or compute_font_size(size)
    bar_height = math.ceil(BAR_HEIGHT_FRACTION * min(size[1], 1.5 * size[0]))
    ticks = select_ticks(*colorbar.range, min(int(bar_height / (MIN_TICK_SPACING * font_size)) + 1, MAX_TICK_COUNT))
    labels = [*ticks.labels, *(["NaN"] if colorbar.shows_nan else []), ticks.factor_label[2:]]
    text_width = max(sum(CHARACTER_WIDTHS.get(character, DIGIT_WIDTH) for character in label) for label in labels)
    width = BAR_WIDTH + TICK_LABEL_OFFSET + text_width + (LABEL_WIDTH if colorbar.label else 0) + MARGIN
    bar_top = (size[1] - bar_height) // 2
    return ColorbarLayout(font_size, round(width * font_size), round(BAR_WIDTH * font_size), bar_top, bar_height, ticks)


def compute_reserved_width(colorbar: Colorbar | None, size: tuple[int, int]) -> int:
    """Count the columns at the right of an image of `size` that automatic framing leaves to `colorbar`."""
    return 0 if colorbar is None else min(compute_layout(colorbar, size).width, size[0] // 2)
