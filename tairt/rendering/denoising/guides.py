"""Turns the film's means into the signal that the denoiser filters, and the guides that are the same in every pass."""

from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Floats, Int2, Ints, Mat3, Static, Vec2, Vec3, Vec4, schedule_loop
from tairt.rendering.camera_rays import get_tile_index
from tairt.rendering.denoising.features import MIN_ALBEDO
from tairt.rendering.denoising.network import EDGE_DIRECTIONS
from tairt.rendering.denoising.tiles import get_pixel, store_fields
from tairt.rendering.film import DenoiserFeatures

ROUNDING_TOLERANCE = 1e-5  # a variance below this fraction of the second moment is rounding error
ALBEDO_OFFSET = 1e-3  # is added to an albedo that is a divisor
MAX_BLACK_ALBEDO = MIN_ALBEDO + 0.01
CELL_SIZE = 4  # in pixels; the pixels of a cell share a shading gradient
GRADIENT_TAP_SPACING = 2
GRADIENT_RIDGE_LAMBDA = 0.003


class Signal(Record):
    """What a filter pass reads and writes."""

    foreground: Vec3
    alpha: ti.f32
    albedo: Vec3
    coverage: ti.f32
    normal: Vec3
    variance: Vec2  # of the mean of `foreground`, summed over its channels, and of the mean of `alpha`


class Guides(Record):
    is_filtered: ti.f32  # 0 for a pixel that keeps its value, and outside the tile
    blur_scale: ti.f32  # 1 over the sum of those weights of `get_blur_weight` that are inside the tile
    depth: ti.f32
    albedo_correlation: ti.f32  # squared, between the samples' foreground and their albedo
    albedo_variance: ti.f32  # of the samples, relative to the squared albedo
    normal_variance: ti.f32
    shading_gradient: Vec3  # of log(foreground / albedo), with respect to the normal
    is_noise_free_window: ti.f32  # no pixel of the 3 x 3 around this one has variance


class GradientSums(Record):
    """The normal equations of a cell's shading gradient."""

    diagonal: Vec3
    off_diagonal: Vec3  # xy, yz and zx
    right_side: Vec3


@ti.func
def get_blur_weight(dx: ti.i32, dy: ti.i32) -> ti.f32:
    """Return a weight of the 3 x 3 binomial filter."""
    return (2 - ti.abs(dx)) * (2 - ti.abs(dy)) * (1 / 16)


@ti.func
def _get_position(index: ti.i32, width: ti.i32) -> Int2:
    return Int2(index % width, index // width)


@ti.func
def _count_cells(length: ti.i32) -> ti.i32:
    return (length + CELL_SIZE - 1) // CELL_SIZE


@ti.func
def _compute_variance(second_moment: ti.f32, squared_mean: ti.f32) -> ti.f32:
    return ti.max((1 - ROUNDING_TOLERANCE) * second_moment - squared_mean, 0)


@ti.func
def _estimate_spatial_variance(features: Static, alpha: Static, position: Int2, image_size: Int2) -> Vec2:
    """Return the least squared second difference over the edge directions, which is 0 along a noise-free edge."""
    variance = Vec2(ti.math.inf)
    for direction_index in range(ti.static(len(EDGE_DIRECTIONS))):
        difference = Vec4(0)
        for step in range(-1, 2):
            tap = ti.math.clamp(position + step * get_edge_direction(direction_index), 0, image_size - 1)
            index = tap.y * image_size.x + tap.x
            value = Vec4(DenoiserFeatures.get_view(features, 0, index).foreground, alpha[index])
            difference += ti.select(step == 0, 2, -1) * value
        variance = ti.min(variance, Vec2(difference.xyz.norm_sqr(), difference.w**2))
    return variance


@ti.func
def get_edge_direction(direction_index: ti.i32) -> Int2:
    direction = Int2(0)
    for i in ti.static(range(len(EDGE_DIRECTIONS))):
        direction = ti.select(direction_index == i, Int2(EDGE_DIRECTIONS[i]), direction)
    return direction


@ti.func
def _sum_gradient_terms(signal: Static, first_pixel: Int2, sums: Static) -> None:
    """Regress the relative differences in shading on those of the normal, for the cell from `first_pixel`."""
    diagonal = Vec3(0)
    off_diagonal = Vec3(0)
    right_side = Vec3(0)
    for dy, dx in ti.ndrange(CELL_SIZE, CELL_SIZE):
        pixel = get_pixel(Signal, signal, first_pixel.x + dx, first_pixel.y + dy)
        if pixel.coverage > 0:
            shading = pixel.foreground.sum() / (pixel.albedo.sum() + ALBEDO_OFFSET)
            for axis in range(2):
                tap = first_pixel + Int2(dx, dy) + GRADIENT_TAP_SPACING * Int2(1 - axis, axis)
                neighbor = get_pixel(Signal, signal, tap.x, tap.y)
                neighbor_shading = neighbor.foreground.sum() / (neighbor.albedo.sum() + ALBEDO_OFFSET)
                normal_delta = neighbor.normal - pixel.normal
                # Silhouettes and creases get little weight.
                weight = ((pixel.coverage * neighbor.coverage) ** 2 / (1 + 4 * normal_delta.norm_sqr())) ** 2
                weighted_delta = weight * (1 / CELL_SIZE**2) * normal_delta
                diagonal += weighted_delta * normal_delta
                off_diagonal += weighted_delta * normal_delta.yzx
                right_side += weighted_delta * (2 * (neighbor_shading - shading) / (neighbor_shading + shading + 1e-30))
    store_fields(sums, diagonal=diagonal, off_diagonal=off_diagonal, right_side=right_side)


@ti.func
def _solve_gradient(gradient_sums: Static, cell: Int2) -> Vec3:
    diagonal = Vec3(GRADIENT_RIDGE_LAMBDA)
    off_diagonal = Vec3(0)
    right_side = Vec3(0)
    for dy, dx in ti.ndrange((-1, 2), (-1, 2)):
        sums = get_pixel(GradientSums, gradient_sums, cell.x + dx, cell.y + dy)
        weight = get_blur_weight(dx, dy)
        diagonal += weight * sums.diagonal
        off_diagonal += weight * sums.off_diagonal
        right_side += weight * sums.right_side
    xy, yz, zx = off_diagonal
    return Mat3([[diagonal.x, xy, zx], [xy, diagonal.y, yz], [zx, yz, diagonal.z]]).inverse() @ right_side


@ti.kernel
def compute_filter_inputs(
    features: Floats,
    alpha: Floats,
    final_sample_counts: Ints,
    signal: Floats,
    signal_copy: Floats,
    guides: Floats,
    gradient_sums: Floats,
    image_width: ti.i32,
    first_x: ti.i32,
    first_y: ti.i32,
    width: ti.i32,
    height: ti.i32,
    sample_count: ti.i32,
) -> None:
    """Fill the zeroed buffers of the tile of `width` x `height` pixels from (`first_x`, `first_y`) of the film."""
    schedule_loop(4096)
    for tile_index in range(width * height):
        position = _get_position(tile_index, width)
        image_position = position + Int2(first_x, first_y)
        index = image_position.y * image_width + image_position.x
        means = DenoiserFeatures.get_view(features, 0, index).copy()
        variance = Vec2(
            _compute_variance(means.squared_foreground, means.foreground.norm_sqr()),
            _compute_variance(means.squared_alpha, alpha[index] ** 2),
        )
        albedo_variance = _compute_variance(means.squared_albedo, means.albedo.norm_sqr())
        covariance = means.foreground_dot_albedo - means.foreground.dot(means.albedo)
        interior_counts = ti.min(position, 1) + ti.min(Int2(width, height) - 1 - position, 1)
        store_fields(
            get_pixel(Guides, guides, position.x, position.y),
            blur_scale=16 / ((2 + interior_counts.x) * (2 + interior_counts.y)),
            depth=means.depth,
            albedo_correlation=ti.min(covariance**2 / (variance.x * (albedo_variance + 1e-5) + 1e-30), 1),
            albedo_variance=albedo_variance / (means.albedo.norm_sqr() + ALBEDO_OFFSET),
            normal_variance=_compute_variance(means.squared_normal, means.normal.norm_sqr()),
        )
        if sample_count > 1:
            final_count = final_sample_counts[get_tile_index(image_width, image_position)]
            variance /= ti.select(final_count > 0, final_count, sample_count) - 1
        else:
            image_size = Int2(image_width, alpha.shape[0] // image_width)
            variance = _estimate_spatial_variance(features, alpha, image_position, image_size)
        for buffer in ti.static((signal, signal_copy)):
            store_fields(
                get_pixel(Signal, buffer, position.x, position.y),
                foreground=means.foreground,
                alpha=alpha[index],
                albedo=means.albedo,
                coverage=means.coverage,
                normal=means.normal,
                variance=variance,
            )

    schedule_loop(4096)
    for tile_index in range(width * height):
        x, y = _get_position(tile_index, width)
        variance_sum = 0.0
        for dy, dx in ti.static(ti.ndrange((-1, 2), (-1, 2))):
            variance_sum += get_pixel(Signal, signal, x + dx, y + dy).variance.sum()
        store_fields(get_pixel(Guides, guides, x, y), is_noise_free_window=ti.select(variance_sum > 0, 0.0, 1.0))

    # Equal samples can be a coincidence, so a pixel is exact only within a window without variance. Even that says
    # nothing on an unshadowed catcher or a black but reflective surface, where all samples can miss a rare event.
    schedule_loop(4096)
    for tile_index in range(width * height):
        x, y = _get_position(tile_index, width)
        window_count = 0.0
        for dy, dx in ti.static(ti.ndrange((-1, 2), (-1, 2))):
            window_count += get_pixel(Guides, guides, x + dx, y + dy).is_noise_free_window
        pixel = get_pixel(Signal, signal, x, y)
        pixel_guides = get_pixel(Guides, guides, x, y)
        receives_light = (pixel.coverage == 0) | (pixel.albedo.sum() > 3 * MAX_BLACK_ALBEDO)
        is_unsampled = (pixel_guides.depth > 0) & (pixel.foreground.sum() == 0) & receives_light
        store_fields(pixel_guides, is_filtered=ti.select((window_count == 0) | is_unsampled, 1.0, 0.0))

    schedule_loop(256)
    for cell_index in range(_count_cells(width) * _count_cells(height)):
        cell = _get_position(cell_index, _count_cells(width))
        _sum_gradient_terms(signal, CELL_SIZE * cell, get_pixel(GradientSums, gradient_sums, cell.x, cell.y))

    schedule_loop(256)
    for cell_index in range(_count_cells(width) * _count_cells(height)):
        cell = _get_position(cell_index, _count_cells(width))
        gradient = _solve_gradient(gradient_sums, cell)
        for dy, dx in ti.ndrange(CELL_SIZE, CELL_SIZE):
            pixel_guides = get_pixel(Guides, guides, CELL_SIZE * cell.x + dx, CELL_SIZE * cell.y + dy)
            store_fields(pixel_guides, shading_gradient=gradient)
