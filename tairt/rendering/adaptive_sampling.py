"""Adaptive sampling: at fixed sample counts, the tiles whose noise the denoiser can remove are marked as complete.

The decision reads only the film, so it does not depend on threads, launch sizes or workers.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tairt.core.types import Array
from tairt.device.buffers import HostMemory
from tairt.device.records import load_row
from tairt.device.runtime import ti
from tairt.device.types import Floats, Static, Vec2, schedule_loop
from tairt.rendering.camera_rays import TILE_PIXEL_COUNT, TILE_SIZE, get_lane_offset, get_tile_origin
from tairt.rendering.film import DenoiserFeatures, Film

CHECKPOINTS = (4, 8, 16)  # sample counts. Only silhouettes continue after the last
# A tile is complete if the RMS standard error of its pixels, after gamma encoding, is at most this.
MAX_STANDARD_ERROR = 0.042
# Below this pixel count, that limit falls in proportion. A small image has finer detail, and costs little anyway.
FULL_TOLERANCE_PIXEL_COUNT = 1 << 20
# The denoiser keeps edges and textures, and so their noise. These weight the variances of the normal and the albedo.
NORMAL_VARIANCE_WEIGHT = 1.0
ALBEDO_VARIANCE_WEIGHT = 0.3
MAX_SILHOUETTE_FRACTION = 0.15  # of the tiles; a point cloud or a partly opaque shape has silhouettes everywhere
GAMMA = 2.2
MIN_LEVEL = 0.003  # the linear value below which the slope of the encoding is constant


@ti.func
def _compute_pixel_variances(features: Static, color: Static, alpha: Static, index: ti.i32, gain: ti.f32) -> Vec2:
    """Return the variance of the pixel's samples, after `gain` and gamma encoding, and that of their coverage."""
    means = DenoiserFeatures.get_view(features, 0, index)
    level = ti.max(gain * load_row(color, 3 * index).sum() / 3, MIN_LEVEL)
    slope = gain / GAMMA * level ** (1 / GAMMA - 1)
    variance = slope * slope * (means.squared_foreground - means.foreground.norm_sqr()) / 3
    variance += (means.squared_alpha - alpha[index] ** 2) / GAMMA**2
    variance += NORMAL_VARIANCE_WEIGHT * (means.squared_normal - means.normal.norm_sqr())
    variance += ALBEDO_VARIANCE_WEIGHT * (means.squared_albedo - means.albedo.norm_sqr())
    return Vec2(variance, means.coverage * (1 - means.coverage))


@ti.kernel
def _compute_tile_variances(
    features: Floats, color: Floats, alpha: Floats, variances: Floats, width: ti.i32, height: ti.i32, gain: ti.f32
) -> None:
    schedule_loop(64)
    for tile_index in range(variances.shape[0] // 2):
        origin = get_tile_origin(width, tile_index)
        total = Vec2(0)
        for k in range(TILE_PIXEL_COUNT):
            x, y = ti.min(origin + get_lane_offset(k), ti.Vector([width, height]) - 1)
            total += _compute_pixel_variances(features, color, alpha, y * width + x, gain)
        variances[2 * tile_index] = total.x / TILE_PIXEL_COUNT
        variances[2 * tile_index + 1] = total.y / TILE_PIXEL_COUNT


def _find_complete_tiles(variances: Array, has_silhouette: Array, sample_count: int, pixel_count: int) -> Array:
    """Return which tiles (rows, columns) need no more than `sample_count` samples."""
    if sample_count == CHECKPOINTS[-1]:
        return ~has_silhouette | (has_silhouette.mean() > MAX_SILHOUETTE_FRACTION)
    max_error = MAX_STANDARD_ERROR * min(pixel_count / FULL_TOLERANCE_PIXEL_COUNT, 1)
    # All samples of a tile can miss a thin line that an adjacent tile has found.
    is_near_silhouette = sliding_window_view(np.pad(has_silhouette, 1), (3, 3)).any(axis=(2, 3))
    is_quiet = variances <= (sample_count - 1) * max_error**2
    return is_quiet & ~has_silhouette & ~(is_near_silhouette & (variances == 0))


def mark_complete_tiles(
    memory: HostMemory, film: Film, size: tuple[int, int], sample_count: int, exposure: float
) -> Film:
    """Return `film` with the `final_sample_counts` after `sample_count`, one of CHECKPOINTS. exposure: in stops."""
    final_counts = memory.download_array(film.final_sample_counts)
    buffer = memory.allocate_array(2 * len(final_counts), np.float32)
    _compute_tile_variances(film.features, film.color, film.alpha, buffer, *size, 2**exposure)
    variances, coverage_variances = (
        memory.download_array(buffer).reshape(-(-size[1] // TILE_SIZE), -1, 2).transpose(2, 0, 1)
    )
    is_complete = _find_complete_tiles(variances, coverage_variances > 0, sample_count, math.prod(size))
    final_counts = np.where((final_counts == 0) & is_complete.ravel(), np.int32(sample_count), final_counts)
    return film._replace(final_sample_counts=memory.upload_array(final_counts))
