"""The sizes and sample counts of the successive images of one view, from a coarse preview to the final image."""

import math
from typing import NamedTuple

from tairt.scene.settings import AdaptiveSampleCount, Settings

PREVIEW_SECONDS = 0.045  # The target for rendering and encoding a preview.
PREVIEW_TOLERANCE = 0.15  # A smaller relative deviation keeps the size, so that the image does not shimmer.
MAX_PREVIEW_GROWTH = 1.5  # Of the pixel count, from one frame to the next.
MIN_PREVIEW_PIXEL_COUNT = 64 * 64
INITIAL_PREVIEW_PIXEL_COUNT = 160 * 160
MAX_DISPLAY_PIXEL_COUNT = 1920 * 1200  # A larger image is shown reduced.
MIN_STAGE_GROWTH = 2  # Of the pixel count. A stage closer to the preview is omitted.
REDUCED_STAGE_SAMPLE_COUNT = 4
SAMPLE_GROWTH = 8  # Each stage starts over, so the earlier ones add 1/7 to the time of the last.


class Stage(NamedTuple):
    size: tuple[int, int]
    sample_count: int

    @property
    def cost(self) -> int:
        return math.prod(self.size) * self.sample_count


def limit_size(size: tuple[int, int], max_pixel_count: float) -> tuple[int, int]:
    """Scale `size` down to about `max_pixel_count` pixels, keeping its aspect ratio."""
    scale = min(math.sqrt(max_pixel_count / math.prod(size)), 1)
    height = max(round(size[1] * scale), 1)
    return max(round(size[0] * min(height / size[1], 2 * scale)), 1), height


class PreviewBudget:
    """Adapts `pixel_count`, the size of a preview, to the measured frame time."""

    def __init__(self) -> None:
        self.pixel_count: float = INITIAL_PREVIEW_PIXEL_COUNT

    def record_frame(self, size: tuple[int, int], seconds: float) -> None:
        """Account for a preview of `size` that took `seconds`."""
        speedup = PREVIEW_SECONDS / seconds
        if abs(speedup - 1) > PREVIEW_TOLERANCE:
            # The square root damps the response to a single slow frame.
            factor = min(math.sqrt(speedup), MAX_PREVIEW_GROWTH)
            self.pixel_count = max(min(self.pixel_count, math.prod(size)) * factor, MIN_PREVIEW_PIXEL_COUNT)


def plan_stages(size: tuple[int, int], settings: Settings, preview_pixel_count: float) -> list[Stage]:
    """Return the stages of an image of `size`: first a preview of one sample, and last the image with `settings`."""
    size = limit_size(size, MAX_DISPLAY_PIXEL_COUNT)
    is_sampled = "color" in settings.outputs
    final_count = settings.samples if is_sampled else 1
    preview = Stage(limit_size(size, preview_pixel_count), 1)
    stages = [Stage(size, final_count)]
    if not isinstance(final_count, AdaptiveSampleCount) and settings.time_limit is None:
        while (sample_count := stages[0].sample_count // SAMPLE_GROWTH) > 1:
            stages.insert(0, Stage(size, sample_count))
    while is_sampled and (pixel_count := math.prod(stages[0].size) / 4) >= MIN_STAGE_GROWTH * preview.cost:
        sample_count = min(stages[0].sample_count, REDUCED_STAGE_SAMPLE_COUNT)
        stages.insert(0, Stage(limit_size(size, pixel_count), sample_count))
    return stages if stages[0] == preview else [preview, *stages]
