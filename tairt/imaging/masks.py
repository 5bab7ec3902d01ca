"""Binary masks of objects: as a rectangle of pixels, and in COCO's run-length encoding."""

from typing import NamedTuple

import numpy as np

from tairt.core.types import Array

type Box = tuple[int, int, int, int]  # x and y of the first pixel, width and height

# COCO writes a run length as groups of 5 bits, lowest first, in characters from "0". The next bit means "continued".
GROUP_BIT_COUNT = 5
MAX_GROUP_COUNT = 7


class CroppedMask(NamedTuple):
    """A mask that is false outside the bool `pixels` (H, W), whose first pixel is (`x`, `y`), which may be negative."""

    x: int
    y: int
    pixels: Array

    def count_pixels(self) -> int:
        return int(np.count_nonzero(self.pixels))

    def compute_box(self) -> Box:
        """Return the smallest box that contains the mask, which is not empty."""
        left, right = np.flatnonzero(self.pixels.any(axis=0))[[0, -1]].tolist()
        top, bottom = np.flatnonzero(self.pixels.any(axis=1))[[0, -1]].tolist()
        return self.x + left, self.y + top, right - left + 1, bottom - top + 1

    def clip_to_image(self, size: tuple[int, int]) -> "CroppedMask":
        """Return a view of the part inside an image of `size` (width, height), which the rectangle overlaps."""
        x = max(self.x, 0)
        y = max(self.y, 0)
        return CroppedMask(x, y, self.pixels[y - self.y : size[1] - self.y, x - self.x : size[0] - self.x])

    def select_region(self, image: Array) -> Array:
        """Return a view of `image` (H, W) in the rectangle, which is inside the image."""
        height, width = self.pixels.shape
        return image[self.y : self.y + height, self.x : self.x + width]

    def create_image(self, size: tuple[int, int]) -> Array:
        """Return uint8 (H, W) of `size`, which contains the rectangle, with 255 in the mask and 0 elsewhere."""
        image = np.zeros(size[::-1], np.uint8)
        self.select_region(image)[...] = self.pixels * np.uint8(255)
        return image


class EncodedMask(NamedTuple):
    """A mask's number of pixels, its bounding box, and the `counts` of its compressed run-length encoding."""

    area: int
    box: Box
    counts: str


def _compress_counts(counts: Array) -> str:
    """Return the string for the run lengths `counts`. From the fourth on, each is relative to the second before it."""
    values = counts.copy()
    values[3:] -= counts[1:-2]
    shifted = values[:, None] >> (GROUP_BIT_COUNT * np.arange(MAX_GROUP_COUNT))
    is_continued = np.abs(2 * shifted + 1) >= 1 << GROUP_BIT_COUNT  # it is no signed number of one group
    is_written = np.roll(is_continued, 1, axis=1)
    is_written[:, 0] = True
    characters = ord("0") + shifted % (1 << GROUP_BIT_COUNT) + (is_continued << GROUP_BIT_COUNT)
    return characters[is_written].astype(np.uint8).tobytes().decode()


def _encode_runs(starts: Array, ends: Array, size: tuple[int, int]) -> EncodedMask:
    """Encode ascending half-open ranges of column-major pixel indices, each within one column."""
    width, height = size
    columns, first_rows = np.divmod(starts, height)
    top = int(first_rows.min())
    bottom = int((first_rows + ends - starts).max())
    is_separate = starts[1:] != ends[:-1]
    boundaries = np.column_stack([starts[np.append(True, is_separate)], ends[np.append(is_separate, True)]]).ravel()
    counts = np.trim_zeros(np.diff(boundaries, prepend=0, append=width * height), "b")
    box = (int(columns[0]), top, int(columns[-1] - columns[0]) + 1, bottom - top)
    return EncodedMask(int((ends - starts).sum()), box, _compress_counts(counts))


def encode_masks(ids: Array) -> dict[int, EncodedMask]:
    """Encode the mask of each non-negative value of `ids` (H, W), in ascending order, in one pass over the pixels."""
    height, width = ids.shape
    values = ids.T.ravel()
    is_start = np.append(True, values[1:] != values[:-1])
    is_start[::height] = True
    starts = np.flatnonzero(is_start)
    ends = np.append(starts[1:], len(values))
    order = np.argsort(values[starts], kind="stable")
    unique_ids, group_starts = np.unique(values[starts[order]], return_index=True)
    return {
        value: _encode_runs(starts[runs], ends[runs], (width, height))
        for value, runs in zip(unique_ids.tolist(), np.split(order, group_starts[1:]), strict=True)
        if value >= 0
    }
