"""Images in the heap: their layout, and the construction of their mipmap levels.

Level k has ceil(size / 2^k) texels on each axis, down to 1 x 1. A texel is the area-weighted mean, in linear space, of
the texels of the previous level that it overlaps. Each level but the first has a border of one texel, which holds
the filtered edge of the image: the clamped image continues with that, and not with the mean of a coarse texel.
"""

from enum import Flag, auto
from typing import Any

import numpy as np

from tairt.core import limits
from tairt.core.color import decode_srgb
from tairt.core.types import Array
from tairt.device.heap import Heap, HeapBlock
from tairt.device.math import fast_pow
from tairt.device.records import Record, as_int, load_float, load_vector
from tairt.device.runtime import ti
from tairt.device.types import Int2, Static, Vec2, Vec4, schedule_loop, struct

MAX_LEVEL_COUNT = (limits.MAX_TEXTURE_SIZE - 1).bit_length() + 1
STRIP_TEXEL_COUNT = 1 << 16  # converted and uploaded at a time, so that the host never holds a second copy of an image
MIN_ALPHA_WEIGHT = 1e-4  # keeps the color of a region whose alpha is 0


class ImageUsage(Flag):
    """How the channels of an image are interpreted. With no flag, they are four independent linear values."""

    DATA = 0
    COLOR = auto()  # the bytes of red, green and blue are sRGB
    COVERAGE = auto()  # alpha is coverage, so it weights the colors when they are averaged


class ImageHeader(Record):
    """The linear value of each of the 256 byte values follows it, then the offset of each level, and then the levels.

    A level's rows start at the top. A texel is one word of RGBA bytes, or four floats.
    """

    size: Int2  # width and height
    level_count: ti.i32
    has_floats: ti.i32
    is_srgb: ti.i32
    is_alpha_weighted: ti.i32


DECODING_TABLE_OFFSET = ImageHeader.word_count
LEVEL_TABLE_OFFSET = DECODING_TABLE_OFFSET + 256
TEXEL_OFFSET = LEVEL_TABLE_OFFSET + MAX_LEVEL_COUNT


@struct
class MipmapLevel:
    address: ti.i32  # of its first texel, which is in the border if it has one
    size: Int2  # without the border
    border: ti.i32  # in texels


@ti.func
def get_level(heap: Static, image: Static, level_index: ti.i32) -> MipmapLevel:
    """Return a level of the `ImageHeader` view `image`."""
    address = image.address + heap[image.address + LEVEL_TABLE_OFFSET + level_index]
    return MipmapLevel(address, ((image.size - 1) >> level_index) + 1, ti.min(level_index, 1))


@ti.func
def load_texel(heap: Static, image: Static, level: Static, texel: Int2) -> Vec4:
    """Return the linear RGBA at the column and row `texel`, from -`level.border` to the end of the border."""
    texel_index = (texel.y + level.border) * (level.size.x + 2 * level.border) + texel.x + level.border
    value = Vec4(0)
    if image.has_floats:
        value = load_vector(heap, level.address + 4 * texel_index, 4)
    else:
        word = heap[level.address + texel_index]
        table_address = image.address + DECODING_TABLE_OFFSET
        rgb = [load_float(heap, table_address + ((word >> shift) & 255)) for shift in ti.static((0, 8, 16))]
        value = Vec4(*rgb, ((word >> 24) & 255) * (1 / 255))
    return value


@ti.func
def compute_channel_weights(value: Static, weight: ti.f32, is_alpha_weighted: ti.i32) -> Vec4:
    """Return the weight of each channel of the texel `value` in a mean, where the texel's own weight is `weight`."""
    color_weight = weight * ti.select(is_alpha_weighted != 0, value.w + MIN_ALPHA_WEIGHT, 1.0)
    return Vec4(color_weight, color_weight, color_weight, weight)


@ti.func
def _encode_srgb(linear: ti.f32) -> ti.f32:
    return ti.select(linear <= 0.0031308, 12.92 * linear, 1.055 * fast_pow(linear, 1 / 2.4) - 0.055)


@ti.func
def _average_source_texels(heap: Static, image: Static, source: Static, target: Static, texel: Int2) -> Vec4:
    """Return the mean of the level `source` over `texel` of the next level, `target`."""
    # The texel covers the source from `start` to `end`, which overlaps at most 3 source texels on each axis.
    ratio = ti.cast(source.size, ti.f32) / target.size
    ratio = ti.select(source.size == 2 * target.size, 2.0, ratio)  # CUDA's division is approximate
    start = texel * ratio
    end = (texel + 1) * ratio
    first_texel = ti.floor(start, ti.i32)
    end_texel = ti.ceil(end, ti.i32)
    total = Vec4(0)
    total_weight = Vec4(0)
    for y in range(first_texel.y, end_texel.y):
        for x in range(first_texel.x, end_texel.x):
            overlap = ti.min(end, Vec2(x, y) + 1) - ti.max(start, Vec2(x, y))
            source_texel = ti.max(ti.min(Int2(x, y), source.size - 1 + source.border), -source.border)
            value = load_texel(heap, image, source, source_texel)
            weights = compute_channel_weights(value, overlap.x * overlap.y, image.is_alpha_weighted)
            total += weights * value
            total_weight += weights
    return total / total_weight


@ti.kernel
def _build_level(heap: Static, image_address: ti.i32, level_index: ti.i32, texel_count: ti.i32) -> None:
    """Compute the `texel_count` texels of level `level_index`, with its border, from the previous level."""
    schedule_loop(4096)
    for texel_index in range(texel_count):
        image = ImageHeader.get_view(heap, image_address).copy()
        source = get_level(heap, image, level_index - 1)
        target = get_level(heap, image, level_index)
        row_index = ti.cast(ti.cast(texel_index, ti.u32) // ti.cast(target.size.x + 2, ti.u32), ti.i32)
        texel = Int2(texel_index - row_index * (target.size.x + 2), row_index) - 1

        mean = Vec4(0)
        is_inside = (texel >= 0).all() and (texel < target.size).all()
        if is_inside and (source.size == 2 * target.size).all() and not (image.has_floats | image.is_alpha_weighted):
            # The usual case takes a fraction of the time of the general one.
            for tap_index in range(4):
                mean += 0.25 * load_texel(heap, image, source, 2 * texel + Int2(tap_index & 1, tap_index >> 1))
        else:
            mean = _average_source_texels(heap, image, source, target, texel)

        if image.has_floats:
            for k in ti.static(range(4)):
                heap[target.address + 4 * texel_index + k] = as_int(mean[k])
        else:
            if image.is_srgb:
                mean.xyz = [_encode_srgb(mean[k]) for k in ti.static(range(3))]
            # Ties are rounded up and down in turn, or each level would be brighter than the previous one.
            channels = ti.cast(255 * mean + ti.select(texel.sum() & 1, 0.49, 0.51), ti.i32)
            heap[target.address + texel_index] = channels.x | channels.y << 8 | channels.z << 16 | channels.w << 24


def _write_first_level(heap: Heap, address: int, pixels: Array) -> None:
    height, width, channel_count = pixels.shape
    row_count = max(STRIP_TEXEL_COUNT // width, 1)
    buffer: Any = np.full((min(row_count, height), width, 4), 255 if pixels.dtype == np.uint8 else 1, pixels.dtype)
    for first_row in range(0, height, row_count):
        strip = pixels[first_row : first_row + row_count]
        if channel_count < 4:
            for channel in range(channel_count):  # several times as fast as one assignment of all channels
                buffer[: len(strip), :, channel] = strip[..., channel]
            strip = buffer[: len(strip)]
        heap.write_words(address + first_row * width * pixels.itemsize, strip)


def store_image(heap: Heap, pixels: Array, usage: ImageUsage) -> HeapBlock:
    """Copy `pixels` (H, W, 3 or 4), uint8 or float32, to a new block, and build its mipmap levels there."""
    height, width, channel_count = pixels.shape
    level_count = (max(width, height) - 1).bit_length() + 1
    texel_counts = [width * height]
    texel_counts += [(((width - 1) >> k) + 3) * (((height - 1) >> k) + 3) for k in range(1, level_count)]
    texel_word_count = pixels.itemsize  # 4 channels of `itemsize` bytes
    level_offsets = TEXEL_OFFSET + texel_word_count * np.cumsum([0, *texel_counts])
    block = heap.allocate(int(level_offsets[-1]))

    is_srgb = ImageUsage.COLOR in usage
    byte_values = np.arange(256) / 255
    header = ImageHeader.pack(
        size=(width, height),
        level_count=level_count,
        has_floats=pixels.dtype != np.uint8,
        is_srgb=is_srgb,
        is_alpha_weighted=ImageUsage.COVERAGE in usage and channel_count == 4,
    )
    decoding_table = (decode_srgb(byte_values) if is_srgb else byte_values).astype(np.float32)
    tables = (header, decoding_table, level_offsets[:-1].astype(np.int32))
    heap.write_words(block.address, np.concatenate([table.view(np.int32) for table in tables]))
    _write_first_level(heap, block.address + TEXEL_OFFSET, pixels)
    for level_index in range(1, level_count):
        _build_level(heap.field, block.address, level_index, texel_counts[level_index])
    return block
