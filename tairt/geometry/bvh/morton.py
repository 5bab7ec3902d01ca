"""Sorts primitives along a Morton curve on the device."""

import itertools

import numpy as np

from tairt.core.types import Array
from tairt.device.buffers import Buffer, HostMemory
from tairt.device.runtime import ti
from tairt.device.types import Floats, Ints, Longs, Static, Vec3, schedule_loop
from tairt.geometry.bvh.layout import INSTANCE
from tairt.geometry.bvh.primitives import Primitives, load_primitive

KEY_BITS = 63
AXIS_CELL_COUNT = 1 << (KEY_BITS // 3)
MERGE_PASS_COUNT = 6  # even, so that the result is in the first buffers; fixed, so that the sort is one kernel
_SPREAD_STEPS = (
    (32, 0x1F00000000FFFF),
    (16, 0x1F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


@ti.func
def _compute_morton_code(position: Vec3) -> ti.i64:
    """Return the 63-bit code of `position`. The grid is uniform within [-1, 1] and logarithmic outside."""
    magnitude = ti.abs(position)
    warped = ti.min(magnitude, 1) + ti.log(ti.max(magnitude, 1)) * (1 / 64)
    fraction = ti.math.clamp(0.5 + ti.select(position < 0, -0.375, 0.375) * warped, 0, 1 - 2.0**-23)
    bits = ti.cast(ti.cast(fraction * AXIS_CELL_COUNT, ti.i32), ti.i64)
    for shift, mask in ti.static(_SPREAD_STEPS):
        bits = (bits | (bits << shift)) & ti.i64(mask)
    return (bits.x << 2) | (bits.y << 1) | bits.z


@ti.func
def _find_range(range_starts: Static, index: ti.i32) -> ti.i32:
    range_index = 0
    candidate_count = range_starts.shape[0] - 1
    while candidate_count > 1:
        half_count = candidate_count >> 1
        range_index += ti.select(range_starts[range_index + half_count] <= index, half_count, 0)
        candidate_count -= half_count
    return range_index


@ti.func
def _find_merged_index(keys: Static, index: ti.i32, run_length: ti.i32, run_count: ti.i32) -> ti.i32:
    """Return the index of key `index` after a stable merge of each `run_count` sorted runs of `run_length` keys."""
    key = keys[index]
    own_start = index - index % run_length
    group_start = index - index % (run_length * run_count)
    merged_index = group_start + index - own_start
    for run_index in range(run_count):
        start = group_start + run_index * run_length
        if start != own_start:
            # Count the keys up to `limit`. Equal keys of an earlier run precede this one.
            limit = key - ti.select(start < own_start, 0, 1)
            lower = start
            upper = ti.min(start + run_length, keys.shape[0])
            while lower < upper:
                middle = (lower + upper) >> 1
                precedes = keys[middle] <= limit
                lower = ti.select(precedes, middle + 1, lower)
                upper = ti.select(precedes, upper, middle)
            merged_index += lower - start
    return merged_index


@ti.kernel
def _sort_by_key(
    primitive_type: ti.i32,
    coordinates: Floats,
    faces: Ints,
    range_starts: Ints,
    grid: Floats,
    code_bit_count: ti.i32,
    run_count: ti.i32,
    keys: Longs,
    order: Ints,
    scratch_keys: Longs,
    scratch_order: Ints,
) -> None:
    """Compute the keys, and merge sort them. `run_count` ^ MERGE_PASS_COUNT is at least their number."""
    schedule_loop(4096)
    for index in range(keys.shape[0]):
        aabb = load_primitive(primitive_type, coordinates, faces, index)[3]
        center = 0.5 * (aabb[:3] - aabb[4:7])
        code = _compute_morton_code((center - Vec3(grid[0], grid[1], grid[2])) * grid[3])
        range_index = ti.cast(_find_range(range_starts, index), ti.i64)
        keys[index] = (range_index << code_bit_count) | (code >> (KEY_BITS - code_bit_count))
        order[index] = index
    for pass_index in ti.static(range(MERGE_PASS_COUNT)):
        source_keys, target_keys = ti.static((scratch_keys, keys) if pass_index % 2 else (keys, scratch_keys))
        source_order, target_order = ti.static((scratch_order, order) if pass_index % 2 else (order, scratch_order))
        schedule_loop(4096)
        for index in range(keys.shape[0]):
            merged_index = _find_merged_index(source_keys, index, run_count**pass_index, run_count)
            target_keys[merged_index] = source_keys[index]
            target_order[merged_index] = source_order[index]


def _fit_grid(primitives: Primitives, count: int) -> Array:
    """Return the center x y z and the inverse half extent of the grid's uniform part, as float32.

    They come from quantiles of a sample, so a few distant primitives do not coarsen the grid for the others.
    """
    step = -(-count // 255)
    coordinates = (
        primitives.coordinates[::step]
        if primitives.faces is None
        else primitives.coordinates[primitives.faces[::step, 0]]
    )
    points = np.sort(
        (coordinates[:, :3] + coordinates[:, 3:]) / 2 if primitives.primitive_type == INSTANCE else coordinates[:, :3],
        axis=0,
    )
    outlier_count = len(points) // 10
    extent = float((points[-1 - outlier_count] - points[outlier_count]).max())
    return np.array([*points[len(points) // 2], 0.5 / extent if extent > 1e-30 else 1], np.float32)


def sort_primitives(
    memory: HostMemory, primitives: Primitives, coordinates: Buffer, faces: Buffer, range_starts: Array
) -> tuple[Buffer, Buffer, int]:
    """Sort the primitives within each range of `range_starts` (R + 1,). `coordinates` and `faces` are their buffers.

    Returns the sorted int64 keys, the int32 primitive index of each key, and the number of low bits of a key that are
    its Morton code. The high bits are its range index.
    """
    count = int(range_starts[-1])
    code_bit_count = KEY_BITS - (len(range_starts) - 2).bit_length()
    run_count = next(candidate for candidate in itertools.count(1) if candidate**MERGE_PASS_COUNT >= count)
    keys, order, *scratch = (memory.allocate_array(count, dtype) for dtype in (np.int64, np.int32) * 2)
    starts = memory.upload_array(range_starts.astype(np.int32))
    grid = memory.upload_array(_fit_grid(primitives, count))
    _sort_by_key(
        primitives.primitive_type, coordinates, faces, starts, grid, code_bit_count, run_count, keys, order, *scratch
    )
    return keys, order, code_bit_count
