"""Denoises a film, tile by tile.

The foreground and the alpha are filtered with the same weights, and the background is composited again afterward. So
the result does not depend on what is behind the image.
"""

import numpy as np

from tairt.core.cancellation import check_cancellation
from tairt.device.buffers import Buffer
from tairt.device.records import load_row
from tairt.device.runtime import Runtime, ti
from tairt.device.types import Floats, Static, schedule_loop
from tairt.rendering.denoising.diffusion import DIRECTION_COUNT, Edge, EdgeSums, Neighborhood, diffuse_signal
from tairt.rendering.denoising.guides import CELL_SIZE, GradientSums, Guides, Signal, compute_filter_inputs
from tairt.rendering.denoising.network import TAP_SPACINGS, pack_weights
from tairt.rendering.denoising.tiles import MAX_RUN_LENGTH, Interval, allocate_records, get_pixel, split_image
from tairt.rendering.film import DenoiserFeatures, Film
from tairt.scene.camera import Camera


@ti.func
def _is_in_opaque_window(alpha: Static, index: ti.i32, width: ti.i32) -> ti.u1:
    """Return whether the pixel `index` is one of 3 x 3 pixels whose `alpha` is 1."""
    is_found = False
    for center_dy, center_dx in ti.ndrange((-1, 2), (-1, 2)):
        if not is_found and alpha[index] == 1:
            is_found = True
            for dy, dx in ti.ndrange((-1, 2), (-1, 2)):
                x = ti.math.clamp(index % width + center_dx + dx, 0, width - 1)
                y = ti.math.clamp(index // width + center_dy + dy, 0, alpha.shape[0] // width - 1)
                is_found &= alpha[y * width + x] == 1
    return is_found


@ti.kernel
def _composite_tile(
    signal: Floats,
    features: Floats,
    noisy_color: Floats,
    noisy_alpha: Floats,
    color: Floats,
    alpha: Floats,
    image_width: ti.i32,
    tile_origin_index: ti.i32,
    first_x: ti.i32,
    first_y: ti.i32,
    width: ti.i32,
    height: ti.i32,
) -> None:
    """Add the changes of `signal` to the noisy image, for `width` x `height` pixels from (`first_x`, `first_y`).

    tile_origin_index: the index in the image of the tile's pixel (0, 0).
    """
    schedule_loop(4096)
    for output_index in range(width * height):
        x = first_x + output_index % width
        y = first_y + output_index // width
        index = tile_origin_index + y * image_width + x
        pixel = get_pixel(Signal, signal, x, y)
        means = DenoiserFeatures.get_view(features, 0, index)
        foreground = pixel.foreground
        pixel_alpha = ti.math.clamp(pixel.alpha, 0, 1)
        if pixel_alpha != 1 and pixel_alpha > 0 and _is_in_opaque_window(noisy_alpha, index, image_width):
            # The inside of an opaque shape stays opaque, although it has exchanged some alpha with its silhouette.
            foreground /= pixel_alpha
            pixel_alpha = 1
        change = foreground - means.foreground - (pixel_alpha - noisy_alpha[index]) * means.background_radiance
        pixel_color = ti.max(load_row(noisy_color, 3 * index) + change, 0)
        for k in ti.static(range(3)):
            color[3 * index + k] = pixel_color[k]
        alpha[index] = pixel_alpha


def compute_pixel_angle(camera: Camera) -> float:
    """Return the width of a pixel over its depth; for an orthographic camera, at the depth that is in focus."""
    return float(1 / abs(camera.K[1, 1]) / (camera.focus if camera.orthographic else 1))


def load_tile(
    runtime: Runtime, film: Film, image_width: int, sample_count: int, columns: Interval, rows: Interval
) -> tuple[Buffer, Buffer, Buffer]:
    """Return two copies of the `Signal` of one tile, and its `Guides`."""
    buffers = (
        allocate_records(runtime.memory, Signal, rows.length),
        allocate_records(runtime.memory, Signal, rows.length),
        allocate_records(runtime.memory, Guides, rows.length),
    )
    gradient_sums = allocate_records(runtime.memory, GradientSums, -(-rows.length // CELL_SIZE))
    compute_filter_inputs(
        film.features, film.alpha, film.final_sample_counts, *buffers, gradient_sums,
        image_width, columns.start, rows.start, columns.length, rows.length, sample_count,
    )  # fmt: skip
    return buffers


def _filter_tile(
    runtime: Runtime, film: Film, camera: Camera, sample_count: int, weights: Buffer, columns: Interval, rows: Interval
) -> Buffer:
    """Return the filtered `Signal` of one tile."""
    memory = runtime.memory
    source, target, guides = load_tile(runtime, film, camera.size[0], sample_count, columns, rows)
    neighborhoods = allocate_records(memory, Neighborhood, rows.length)
    edges = allocate_records(memory, Edge, rows.length, DIRECTION_COUNT)
    edge_sums = allocate_records(memory, EdgeSums, rows.length)
    run_length = min(runtime.backend.lane_count, MAX_RUN_LENGTH)
    for pass_index, tap_spacing in enumerate(TAP_SPACINGS):
        check_cancellation()
        diffuse_signal(
            run_length, source, target, guides, neighborhoods, edges, edge_sums, weights,
            -(-columns.length // run_length), rows.length, compute_pixel_angle(camera), pass_index, tap_spacing,
        )  # fmt: skip
        source, target = target, source
    return source


def denoise_film(runtime: Runtime, film: Film, camera: Camera, sample_count: int) -> tuple[Buffer, Buffer]:
    """Return new buffers with the denoised color and alpha of `film`, whose incomplete tiles have `sample_count`."""
    width, height = camera.size
    color = runtime.memory.allocate_array(3 * width * height, np.float32)
    alpha = runtime.memory.allocate_array(width * height, np.float32)
    final_counts = runtime.memory.download_array(film.final_sample_counts)
    weights = runtime.memory.upload_array(
        pack_weights(float(np.where(final_counts, final_counts, sample_count).mean()))
    )
    for columns, rows in split_image(camera.size):
        _composite_tile(
            _filter_tile(runtime, film, camera, sample_count, weights, columns, rows),
            film.features, film.color, film.alpha, color, alpha, width, rows.start * width + columns.start,
            columns.output_start, rows.output_start, columns.output_length, rows.output_length,
        )  # fmt: skip
    return color, alpha
