"""Orders a batch of query points along a Morton curve, by a counting sort over a coarse grid.

Consecutive queries then visit the same nodes, which spares a CPU most cache misses and a GPU's warp most divergence.
The order within a cell varies between runs, and no result depends on it.
"""

import numpy as np

from tairt.device.buffers import Buffer
from tairt.device.records import load_row, store_row
from tairt.device.runtime import ti
from tairt.device.types import Doubles, Ints, Static, schedule_loop
from tairt.geometry.tlas import Tlas
from tairt.queries.query_scene import get_table

MIN_CPU_NODE_COUNT = 1024  # a smaller scene fits in the cache
MIN_SORTED_COUNT = 8192  # fewer points share too few nodes
GRID_BITS = 5
CELL_COUNT = 1 << 3 * GRID_BITS
BLOCK_SIZE = 256  # cells whose prefix sum one thread computes
BLOCK_COUNT = CELL_COUNT // BLOCK_SIZE
BOUNDS_SAMPLE_COUNT = 64


@ti.kernel
def _sort_points(
    points: Doubles, grid: Doubles, starts: Ints, cells: Ints, ranks: Ints, order: Ints, sorted_points: Doubles
) -> None:
    """Write `order` and `sorted_points`. starts: zeros, one for each cell and then for each block."""
    for axis in range(3):
        lower = points[axis]
        upper = lower
        for sample_index in range(BOUNDS_SAMPLE_COUNT):
            coordinate = points[3 * sample_index * (order.shape[0] // BOUNDS_SAMPLE_COUNT) + axis]
            lower = ti.min(lower, coordinate)
            upper = ti.max(upper, coordinate)
        grid[axis] = lower
        grid[3 + axis] = upper - lower

    schedule_loop(4096)
    for index in range(order.shape[0]):
        extent = ti.max(ti.cast(load_row(grid, 3).max(), ti.f32), 1e-30)
        position = ti.cast(load_row(points, 3 * index) - load_row(grid, 0), ti.f32) * ((1 << GRID_BITS) / extent)
        coordinates = ti.cast(ti.math.clamp(position, 0, (1 << GRID_BITS) - 1), ti.i32)
        for shift, mask in ti.static(((8, 0x100F), (4, 0x10C3), (2, 0x1249))):  # moves bit k to bit 3 k
            coordinates = (coordinates | (coordinates << shift)) & mask
        cells[index] = coordinates.dot(ti.Vector([1, 2, 4]))
        ranks[index] = ti.atomic_add(starts[cells[index]], 1)

    schedule_loop(32)
    for block_index in range(BLOCK_COUNT):
        starts[CELL_COUNT + block_index] = _sum_prefixes(starts, block_index * BLOCK_SIZE, BLOCK_SIZE)
    for _ in range(1):
        _sum_prefixes(starts, CELL_COUNT, BLOCK_COUNT)

    schedule_loop(4096)
    for index in range(order.shape[0]):
        sorted_index = starts[CELL_COUNT + cells[index] // BLOCK_SIZE] + starts[cells[index]] + ranks[index]
        order[sorted_index] = index
        store_row(sorted_points, 3 * sorted_index, load_row(points, 3 * index))


@ti.func
def _sum_prefixes(values: Static, start: ti.i32, count: ti.i32) -> ti.i32:
    """Replace each of `count` `values` from `start` by the sum of its predecessors, and return the total."""
    total = 0
    for index in range(start, start + count):
        value = values[index]
        values[index] = total
        total += value
    return total


def _is_sorting_useful(tlas: Tlas) -> bool:
    batches = {shape.bvh_batch for shape in tlas.device_shapes.values()}
    node_count = sum(batch.node_count for batch in batches) + (tlas.bvh.node_count if tlas.bvh else 0)
    return tlas.heap.runtime.arch == "cuda" or node_count >= MIN_CPU_NODE_COUNT


def order_points(tlas: Tlas, points: Buffer) -> tuple[Buffer, Buffer]:
    """Return the `order` of `get_point_index`, and the flat buffer `points` in that order."""
    memory = tlas.heap.runtime.memory
    point_count = points.shape[0] // 3
    if point_count < MIN_SORTED_COUNT or not get_table(tlas, _is_sorting_useful):
        return memory.allocate_array(1, np.int32), points
    cells, ranks, order = (memory.allocate_array(point_count, np.int32) for _ in range(3))
    starts = memory.allocate_zeros(CELL_COUNT + BLOCK_COUNT, np.int32)
    sorted_points = memory.allocate_array(3 * point_count, np.float64)
    _sort_points(points, memory.allocate_array(6, np.float64), starts, cells, ranks, order, sorted_points)
    return order, sorted_points


@ti.func
def get_point_index(order: Static, sorted_index: ti.i32) -> ti.i32:
    """Return the row in the batch of the point at `sorted_index`."""
    index = sorted_index
    if order.shape[0] > 1:
        index = order[sorted_index]
    return index
