"""The tiles in which an image is denoised, and the layout of their buffers.

A tile bounds the memory, whatever the image's size. A buffer has one record per pixel, and stores each word of a row of
records as ROW_PITCH consecutive floats. So a loop over a run of pixels is vectorized, with constant offsets between the
fields, and a GPU's loads coalesce. A border of zeros surrounds the tile, so that no access needs a bounds test.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tairt.device.buffers import Buffer, HostMemory
from tairt.device.records import Record, Reference
from tairt.device.runtime import impl, ti
from tairt.device.types import Static, macro

MAX_OUTPUT_SIZE = (1024, 512)  # of a tile, in pixels
OVERLAP = 32  # in pixels, by which a tile extends beyond its output; the influence of farther pixels is negligible
BORDER_WIDTH = 16  # at least the largest offset at which a kernel reads
MAX_RUN_LENGTH = 32  # tiles start at multiples of it
ROW_PITCH = MAX_OUTPUT_SIZE[0] + 2 * OVERLAP + BORDER_WIDTH  # the border of a row also ends the previous row
_INDEX_MASK = (1 << 30) - 1  # tells LLVM that adding an offset cannot overflow


class Interval(NamedTuple):
    """A tile's extent along one axis of the image, in pixels."""

    start: int
    length: int
    output_start: int  # relative to `start`
    output_length: int


def _split_axis(length: int, max_output_length: int) -> Iterator[Interval]:
    tile_count = -(-length // max_output_length)
    step = -(-length // (tile_count * MAX_RUN_LENGTH)) * MAX_RUN_LENGTH
    for output_start in range(0, length, step):
        start = max(output_start - OVERLAP, 0)
        output_end = min(output_start + step, length)
        end = min(output_end + OVERLAP, length)
        yield Interval(start, end - start, output_start - start, output_end - output_start)


def split_image(size: tuple[int, int]) -> Iterator[tuple[Interval, ...]]:
    """Return the columns and the rows of each tile of an image of `size` (width, height)."""
    return itertools.product(*map(_split_axis, size, MAX_OUTPUT_SIZE))


def allocate_records(memory: HostMemory, record_type: type[Record], row_count: int, layer_count: int = 1) -> Buffer:
    """Return a zeroed buffer for `row_count` rows of pixels, each of which has `layer_count` records."""
    record_row_count = (row_count + 2 * BORDER_WIDTH) * layer_count
    return memory.allocate_zeros(record_row_count * record_type.word_count * ROW_PITCH + BORDER_WIDTH, np.float32)


class _PixelView(Reference):
    """A record in a tile's buffer. Reading an attribute loads that field."""

    def __init__(self, record_type: type[Record], buffer: Any, index: Any) -> None:
        self.record_type = record_type
        self._buffer = buffer
        self.index = index

    def get_word(self, offset: int) -> Any:
        return impl.subscript(None, self._buffer, self.index + offset * ROW_PITCH)

    def __getattr__(self, name: str) -> Any:
        if name not in self.record_type.fields:
            raise AttributeError(name)
        field = self.record_type.fields[name]
        words = [self.get_word(field.offset + k) for k in range(field.word_count)]
        return impl.expr_init(ti.Vector(words) if field.shape else words[0])


@macro
def get_pixel(
    record_type: type[Record], buffer: Any, x: Any, y: Any, k: Any = 0, layer_index: Any = 0, layer_count: int = 1
) -> Any:
    """Return a view of the record of the tile's pixel (`x` + `k`, `y`). Only `k` may vary in a vectorized loop."""
    row_index = (y + BORDER_WIDTH) * layer_count + layer_index
    first_index = (row_index * (record_type.word_count * ROW_PITCH) + (x + BORDER_WIDTH)) & _INDEX_MASK
    return _PixelView(record_type, buffer, impl.expr_init(first_index + k))


@macro
def store_fields(pixel: _PixelView, /, **values: Any) -> None:
    """Write `values` to the fields of `pixel`, a view from `get_pixel`."""
    for name, value in values.items():
        _, shape, offset = pixel.record_type.fields[name]
        value = impl.expr_init(value)
        for k, component in enumerate([impl.subscript(None, value, k) for k in range(shape[0])] if shape else [value]):
            pixel.get_word(offset + k)._assign(component)


@ti.func
def store_run(
    record_type: Static, buffer: Static, x: ti.i32, y: ti.i32, run: Static, layer_index: ti.i32, layer_count: Static
) -> None:
    """Copy `run`, from `record_type.make_soa`, to the pixels from (`x`, `y`).

    LLVM vectorizes a loop that reads buffers only if it writes to none, so results take this detour.
    """
    for k in range(run.size):
        pixel = get_pixel(record_type, buffer, x, y, k, layer_index, layer_count)
        for name, component, word in ti.static(record_type.list_components()):
            buffer[pixel.index + word * ROW_PITCH] = run.arrays[name][0][component * run.size + k]
