"""`Comparison`, a row of frames with captions and a color bar."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tairt.core.types import Array
from tairt.imaging.colorbar import draw_colorbar
from tairt.imaging.drawing import Mask, composite_text, fit_text
from tairt.imaging.frame import Frame, list_image_aovs
from tairt.imaging.tonemap import tonemap_image
from tairt.scene.colorbar import Colorbar, compute_font_size, compute_layout

# A row is printed smaller than one image, so its text grows with its width, up to a fraction of its height.
FONT_SIZE_PER_WIDTH = 0.016
MAX_FONT_SIZE_PER_HEIGHT = 0.06
# These lengths are multiples of the font size.
LINE_HEIGHT = 1.3
CAPTION_MARGIN = 0.6
COLORBAR_SPACING = 0.4


@dataclass(frozen=True, eq=False)
class Comparison(Frame):
    """The result of `render_comparison`: a `Frame` whose outputs are those of `frames`, side by side.

    Its color image also has the `captions` below the frames, and the color bar to their right.
    """

    frames: tuple[Frame, ...] = field(repr=False)
    captions: tuple[str, ...]

    @classmethod
    def from_frames(cls, frames: Sequence[Frame], captions: Sequence[str], colorbar: Colorbar | None) -> Self:
        """Join `frames`, which have the same size and outputs."""
        first = frames[0]
        layers = {name: np.concatenate([frame.layers[name] for frame in frames], axis=1) for name in first.layers}
        settings = first.settings.updated(colorbar=colorbar)
        return cls(
            layers, first.camera, settings, max(frame.samples for frame in frames), tuple(frames), tuple(captions)
        )

    def image(self, output: str | None = None, *, alpha: bool = True) -> Array:
        """Return the row as `Frame.image` does. Only the color image has the captions and the color bar."""
        if str(output or list_image_aovs(self.settings.outputs)[0]).lower() != "color":
            return super().image(output, alpha=alpha)
        row = tonemap_image(self.color, self.alpha, self.settings, alpha)
        height, width = row.shape[:2]
        row_font_size = round(min(FONT_SIZE_PER_WIDTH * width, MAX_FONT_SIZE_PER_HEIGHT * height))
        font_size = max(compute_font_size(self.camera.size), row_font_size)
        line_count = max(len(caption.splitlines()) for caption in self.captions)
        caption_height = round((line_count * LINE_HEIGHT + CAPTION_MARGIN) * font_size) if line_count else 0
        colorbar_width = 0
        if colorbar := self.settings.colorbar:
            layout = compute_layout(colorbar, (width, height), font_size)
            colorbar_width = layout.width + round(COLORBAR_SPACING * font_size)

        pixels = np.empty((height + caption_height, width + colorbar_width, row.shape[2]), np.uint8)
        pixels[:] = self._compute_margin_color(alpha)
        pixels[:height, :width] = row
        draw_colorbar(pixels[:height], self.settings, font_size)
        if line_count:
            self._draw_captions(pixels[height:, :width], font_size)
        return pixels

    def _compute_margin_color(self, with_alpha: bool) -> Array:
        """Compute the 8-bit color of the background, or white if an environment is visible."""
        settings = self.settings if self.settings.background is not None else self.settings.updated(background=1)
        assert settings.background is not None
        color = np.float32(not settings.transparent) * settings.background.astype(np.float32)
        return tonemap_image(color[None, None], np.zeros((1, 1), np.float32), settings, with_alpha)

    def _draw_captions(self, pixels: Array, font_size: int) -> None:
        panel_width = self.camera.size[0]
        mask = Mask((pixels.shape[1], pixels.shape[0]), font_size)
        max_width = panel_width - font_size / 2
        lines = [[fit_text(line, font_size, max_width) for line in caption.splitlines()] for caption in self.captions]
        common_size = min(size for caption_lines in lines for _, size in caption_lines)
        for panel_index, caption_lines in enumerate(lines):
            for line_index, (text, _) in enumerate(caption_lines):
                position = ((panel_index + 0.5) * panel_width, round((1 + line_index * LINE_HEIGHT) * font_size))
                mask.draw_text(text, position, common_size, "ms")
        colorbar = self.settings.colorbar
        composite_text(pixels, mask.get_coverage(), font_size, colorbar.text_color if colorbar else None)
