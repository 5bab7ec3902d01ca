"""Anti-aliased text and polygons as coverage masks, and their compositing over 8-bit images."""

import functools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tairt.core.color import compute_luminance, quantize_to_uint8
from tairt.core.errors import Notice
from tairt.core.types import Array

if TYPE_CHECKING:  # Pillow is imported on first use, so that an image without text does not wait for it.
    from PIL.ImageFont import FreeTypeFont

FONT_PATH = Path(__file__).parent / "fonts" / "DejaVuSans.ttf"
DARK_TEXT_COLOR = (34, 34, 34)
LIGHT_TEXT_COLOR = (245, 245, 245)
SUPERSAMPLED_FONT_SIZE = 128  # Masks are drawn at a multiple of their size at which the font has about this size.
SUPERSAMPLING_FACTOR_RANGE = (1, 8)
OUTLINE_RADIUS = 0.1  # A multiple of the font size.
PANEL_PADDING = 0.45  # A multiple of the font size.
PANEL_OPACITY = 0.88
MIN_CONTRAST = 90  # The difference in 8-bit luma between text and a background on which it is legible.
ILLEGIBLE_FRACTION_RANGE = (0.002, 0.01)  # Of the text. The panel fades in over it, so that a movie does not flicker.
MAX_DARK_LUMA = 135
MIN_FITTED_FONT_FRACTION = 0.7  # Text that would have to shrink further is shortened instead.
ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"

type Point = tuple[float, float]


@functools.lru_cache(maxsize=16)
def _load_font(size: float) -> "FreeTypeFont":
    from PIL import ImageFont

    return ImageFont.truetype(FONT_PATH, size, layout_engine=ImageFont.Layout.BASIC)


def measure_text(text: str, font_size: float) -> float:
    """Return the width of `text` in pixels."""
    return _load_font(SUPERSAMPLED_FONT_SIZE).getlength(text) * font_size / SUPERSAMPLED_FONT_SIZE


def fit_text(text: str, font_size: float, max_width: float) -> tuple[str, float]:
    """Return the text and the font size that fit into `max_width` pixels. Issue a `Notice` for any loss of text."""
    font = _load_font(SUPERSAMPLED_FONT_SIZE)
    missing_glyph = bytes(font.getmask("\uffff"))
    if missing := [character for character in dict.fromkeys(text) if bytes(font.getmask(character)) == missing_glyph]:
        warnings.warn(f"the font has no glyph for {''.join(missing)!r} in {text!r}", Notice, stacklevel=2)
    font_size *= float(np.clip(max_width / max(measure_text(text, font_size), 1), MIN_FITTED_FONT_FRACTION, 1))
    if measure_text(text, font_size) <= max_width + 1:
        return text, font_size
    warnings.warn(f"the text {text!r} is shortened to fit the image", Notice, stacklevel=2)
    length = 0
    while measure_text(text[: length + 1] + ELLIPSIS, font_size) <= max_width:
        length += 1
    return text[:length] + ELLIPSIS, font_size


class Mask:
    """A supersampled coverage image of `size` (width, height). Coordinates are in pixels, from its top left corner."""

    def __init__(self, size: tuple[int, int], font_size: float) -> None:
        from PIL import Image, ImageDraw

        self._factor = int(np.clip(SUPERSAMPLED_FONT_SIZE // font_size, *SUPERSAMPLING_FACTOR_RANGE))
        self._image = Image.new("L", (size[0] * self._factor, size[1] * self._factor))
        self._canvas = ImageDraw.Draw(self._image)

    def fill_polygon(self, points: Sequence[Point]) -> None:
        self._canvas.polygon([(x * self._factor - 0.5, y * self._factor - 0.5) for x, y in points], 255)

    def fill_rectangle(self, left: float, top: float, right: float, bottom: float) -> None:
        x0, y0, x1, y1 = (round(value * self._factor) for value in (left, top, right, bottom))
        self._image.paste(255, (x0, y0, x1, y1))

    def draw_text(self, text: str, position: Point, font_size: float, anchor: str) -> None:
        """Draw `text` at `position`. `anchor` is Pillow's, such as "ms" for the middle of the baseline."""
        x, y = position
        font = _load_font(font_size * self._factor)
        self._canvas.text((x * self._factor, y * self._factor), text, 255, font, anchor)

    def get_coverage(self) -> Array:
        """Return the coverage (H, W), from 0 to 1."""
        return np.asarray(self._image.reduce(self._factor), np.float32) / 255


def dilate_coverage(coverage: Array, radius: float) -> Array:
    """Grow `coverage` (H, W) by about `radius` pixels, with a smooth edge."""
    from PIL import Image, ImageFilter

    blurred = Image.fromarray(np.rint(255 * coverage).astype(np.uint8)).filter(ImageFilter.GaussianBlur(radius * 0.6))
    return np.clip(np.asarray(blurred, np.float32) / 24 - 0.15, 0, 1)


def _compute_luma(pixels: Array) -> Array:
    """Compute the luma (H, W), from 0 to 255, of uint8 `pixels` (H, W, 3 or 4) over white."""
    luma = compute_luminance(pixels[..., :3])
    return 255 - (255 - luma) * (pixels[..., 3] / 255) if pixels.shape[2] == 4 else luma


def _compute_panel_coverage(coverage: Array, padding: float) -> Array:
    """Compute the coverage (H, W) of a rounded rectangle at the distance `padding` around the nonzero `coverage`."""
    distances = []
    for axis in (1, 0):
        first, last = np.flatnonzero(coverage.any(axis=axis))[[0, -1]]
        indices = np.arange(coverage.shape[1 - axis])
        distances.append(np.abs(indices - indices.clip(first, last)))
    return np.clip(padding + 0.5 - np.hypot(distances[0][:, None], distances[1]), 0, 1)


def composite(pixels: Array, color: Array | Sequence[int], coverage: Array) -> None:
    """Blend the 8-bit `color`, (3,) or (H, W, 3), with `coverage` (H, W) over uint8 `pixels` (H, W, 3 or 4), in place.

    The alpha of `pixels` is straight.
    """
    alpha = coverage[..., None]
    if pixels.shape[2] == 4:
        result_alpha = alpha + (1 - alpha) * pixels[..., 3:] / np.float32(255)
        pixels[..., 3:] = np.rint(255 * result_alpha)
        alpha = np.divide(alpha, result_alpha, out=np.zeros_like(result_alpha), where=result_alpha > 0)
    pixels[..., :3] = np.rint(alpha * np.asarray(color, np.float32) + (1 - alpha) * pixels[..., :3])


def composite_text(pixels: Array, coverage: Array, font_size: float, linear_color: Array | None) -> None:
    """Blend text with `coverage` (H, W) over `pixels`, in `linear_color` or else in a color that contrasts with them.

    With the default color, text over a varied background gets a panel of the opposite color, and text over transparent
    pixels gets an outline. A white outline is invisible on paper, and keeps the text legible on a dark slide.
    """
    if linear_color is not None:
        composite(pixels, quantize_to_uint8(linear_color), coverage)
        return
    luma = _compute_luma(pixels)
    is_light = np.median(luma) > MAX_DARK_LUMA
    color = DARK_TEXT_COLOR if is_light else LIGHT_TEXT_COLOR
    backing_color = (255, 255, 255) if is_light else (0, 0, 0)
    illegible_fraction = coverage[np.abs(luma - color[0]) < MIN_CONTRAST].sum() / max(coverage.sum(), 1)
    if opacity := np.interp(illegible_fraction, ILLEGIBLE_FRACTION_RANGE, (0, PANEL_OPACITY)):
        composite(pixels, backing_color, opacity * _compute_panel_coverage(coverage, PANEL_PADDING * font_size))
    if pixels.shape[2] == 4:
        outline = dilate_coverage(coverage, max(OUTLINE_RADIUS * font_size, 1))
        composite(pixels, backing_color, outline * (1 - pixels[..., 3] / 255))
    composite(pixels, color, coverage)
