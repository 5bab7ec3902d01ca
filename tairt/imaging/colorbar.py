"""Draws a `Colorbar` over a tone-mapped image."""

import numpy as np

from tairt.core import colormaps
from tairt.core.types import Array
from tairt.imaging.drawing import Mask, Point, composite, composite_text, fit_text, measure_text
from tairt.imaging.tonemap import tonemap_image
from tairt.scene.colorbar import (
    MARGIN,
    TICK_LABEL_OFFSET,
    TICK_LENGTH,
    Colorbar,
    ColorbarLayout,
    compute_layout,
)
from tairt.scene.settings import Settings

# These lengths are multiples of the font size.
LINE_WIDTH = 0.05
LEFT_PADDING = 0.7  # Room for the border, and for a panel behind the bar.
DIGIT_HEIGHT = 0.73
DESCENDER_HEIGHT = 0.24
ARROWHEAD_LENGTH = 0.8
BLOCK_SPACING = 0.9  # Between the bar and the factor above it or the NaN sample below it.


class _ColorbarPainter:
    """Draws into a strip of `size` whose right edge is the image's. Coordinates are in pixels."""

    def __init__(self, colorbar: Colorbar, layout: ColorbarLayout, height: int) -> None:
        self.colorbar = colorbar
        self.layout = layout
        self.font_size = layout.font_size
        self.line_width = max(round(LINE_WIDTH * layout.font_size), 1)
        self.left = round(LEFT_PADDING * layout.font_size)
        self.right = self.left + layout.bar_width
        self.top = layout.bar_top
        self.bottom = layout.bar_top + layout.bar_height
        self.size = (self.left + layout.width, height)
        arrowhead_length = round(ARROWHEAD_LENGTH * layout.font_size)
        self.top_extension = arrowhead_length if colorbar.extend in ("end", "both") else 0
        self.bottom_extension = arrowhead_length if colorbar.extend in ("start", "both") else 0
        self.nan_top = self.bottom + self.bottom_extension + round(BLOCK_SPACING * layout.font_size)

    def compute_colors(self, settings: Settings) -> Array:
        """Compute the uint8 color (H, 1, 3) of each row. It has the same tone mapping as the model's colors."""
        rows = np.arange(self.size[1]) + 0.5
        fractions = np.where(
            rows < self.nan_top - self.line_width, (self.bottom - rows) / (self.bottom - self.top), np.nan
        )
        colors = colormaps.colormap(fractions[:, None], self.colorbar.colormap, (0, 1))
        return tonemap_image(colors, np.ones(colors.shape[:2], np.float32), settings, with_alpha=False)

    def fill_bar(self, mask: Mask, outset: float) -> None:
        """Fill the bar, its arrowheads and the NaN sample, each enlarged by `outset`."""
        left = self.left - outset
        right = self.right + outset
        mask.fill_rectangle(
            left,
            self.top - (0 if self.top_extension else outset),
            right,
            self.bottom + (0 if self.bottom_extension else outset),
        )
        for base, length in ((self.top, -self.top_extension), (self.bottom, self.bottom_extension)):
            if length:
                slope = length / (self.layout.bar_width / 2)
                tip_outset = outset * np.hypot(1, slope) * np.sign(length)
                corner_y = base + tip_outset - outset * slope
                tip: Point = ((left + right) / 2, base + length + tip_outset)
                mask.fill_polygon([(left, base), (left, corner_y), tip, (right, corner_y), (right, base)])
        if self.colorbar.shows_nan:
            mask.fill_rectangle(left, self.nan_top - outset, right, self.nan_top + self.layout.bar_width + outset)

    def draw_scale(self, mask: Mask) -> None:
        """Draw the ticks, their labels and their common factor."""
        ticks = self.layout.ticks
        start, end = self.colorbar.range
        text_left = self.right + TICK_LABEL_OFFSET * self.font_size
        text_right = text_left + max(measure_text(label, self.font_size) for label in ticks.labels)
        baseline_offset = DIGIT_HEIGHT * self.font_size / 2
        for value, label in zip(ticks.values, ticks.labels, strict=True):
            # Each tick covers whole rows, and those at the ends continue the border.
            tick_top = round(
                np.interp((value - start) / (end - start), (0, 1), (self.bottom, self.top - self.line_width))
            )
            tick_right = self.right + self.line_width + round(TICK_LENGTH * self.font_size)
            mask.fill_rectangle(self.right, tick_top, tick_right, tick_top + self.line_width)
            baseline = round(tick_top + self.line_width / 2 + baseline_offset)
            mask.draw_text(label, (text_right, baseline), self.font_size, "rs")
        if ticks.factor_label:
            baseline = round(self.top - self.top_extension - BLOCK_SPACING * self.font_size)
            mask.draw_text(ticks.factor_label, (self.left, baseline), self.font_size, "ls")
        if self.colorbar.shows_nan:
            baseline = round(self.nan_top + self.layout.bar_width / 2 + baseline_offset)
            mask.draw_text("NaN", (text_left, baseline), self.font_size, "ls")

    def compute_label_coverage(self) -> Array:
        """Compute the coverage (H, W) of the label, which reads from the bottom to the top unless it is one symbol."""
        width, height = self.size
        text, font_size = fit_text(self.colorbar.label, self.font_size, height - self.font_size)
        if len(text) == 1:
            mask = Mask(self.size, font_size)
            mask.draw_text(
                text, (width - MARGIN * font_size, round((height + DIGIT_HEIGHT * font_size) / 2)), font_size, "rs"
            )
            return mask.get_coverage()
        mask = Mask((height, width), font_size)
        baseline = round(width - (MARGIN + DESCENDER_HEIGHT) * self.font_size)
        mask.draw_text(text, (height / 2, baseline), font_size, "ms")
        return np.rot90(mask.get_coverage())


def draw_colorbar(pixels: Array, settings: Settings, font_size: int | None = None) -> Array:
    """Draw `settings.colorbar`, if any, at the right edge of uint8 `pixels` (H, W, 3 or 4) in place, and return them.

    font_size: in pixels; by default proportional to the size of the image.
    """
    colorbar = settings.colorbar
    if colorbar is None:
        return pixels
    height, width = pixels.shape[:2]
    painter = _ColorbarPainter(colorbar, compute_layout(colorbar, (width, height), font_size), height)
    bar_mask = Mask(painter.size, painter.font_size)
    painter.fill_bar(bar_mask, 0)
    ink_mask = Mask(painter.size, painter.font_size)
    painter.fill_bar(ink_mask, painter.line_width)
    painter.draw_scale(ink_mask)
    ink_coverage = ink_mask.get_coverage()
    if colorbar.label:
        ink_coverage = np.maximum(ink_coverage, painter.compute_label_coverage())

    strip = pixels[:, -painter.size[0] :]  # An image that is narrower than the strip shows its left part.
    columns = slice(strip.shape[1])
    composite_text(strip, ink_coverage[:, columns], painter.font_size, colorbar.text_color)
    composite(strip, painter.compute_colors(settings), bar_mask.get_coverage()[:, columns])
    return pixels
