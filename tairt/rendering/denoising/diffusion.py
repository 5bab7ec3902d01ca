"""One pass of the denoiser: a 3 x 3 à-trous filter in which each pixel receives what its neighbor gives.

An edge between two pixels carries two fluxes, each with a weight from `network.py`. The plain flux evens out the whole
signal, with its albedo and normal. The demodulated flux evens out the foreground relative to the albedo and to the
shading that the normals predict, so it keeps textures and relief. Both are antisymmetric, which conserves the image's
mean, and a pixel gives at most what it has, so no radiance becomes negative.

`scripts/denoiser/model.py` is the same computation in PyTorch; a change to one needs the other, and new weights.
"""

from typing import Any

from tairt.device.records import Record, as_float, as_int, make_local_array
from tairt.device.runtime import ti
from tairt.device.types import Floats, Static, Vec2, Vec4, schedule_loop
from tairt.rendering.denoising.guides import ALBEDO_OFFSET, Guides, Signal, get_blur_weight, get_edge_direction
from tairt.rendering.denoising.network import EDGE_DIRECTIONS, INPUT_COUNT, evaluate_network
from tairt.rendering.denoising.tiles import get_pixel, store_run

DIRECTION_COUNT = len(EDGE_DIRECTIONS)
LOG_WEIGHT_RANGE = (-24, 3)  # of the network's weights, in base 2 and relative to the center tap's
# A squared difference of this many variances halves a weight. So the fluxes vanish with the variance, whatever the
# network returns.
HALF_WEIGHT_DISTANCE = 256
# So does this ratio of two variances, times the relative squared difference in albedo. It keeps the noise of a bright
# highlight off other surfaces.
HALF_WEIGHT_VARIANCE_RATIO = 30
MIN_ALPHA_SCALE = 0.1  # limits the scale of the foreground's differences on clear glass, whose alpha is near 0
SHADOW_CAPACITY = 1.05  # the alpha offset is demodulated by this minus the coverage
_LOG2_OFFSET = 126.94  # the exponent bias of float32, less the mean error of a linear mantissa
_EdgeDescription: Any = ti.types.vector(INPUT_COUNT, ti.f32)


class Neighborhood(Record):
    """Statistics of the 3 x 3 adjacent pixels."""

    mean: Vec4  # of the foreground and the alpha
    variance: Vec2  # the mean of `Signal.variance`
    residual: Vec2  # the squared differences between the pixel's foreground and alpha, and `mean`
    squared_magnitude: ti.f32  # of the foreground, with its variance


class Edge(Record):
    """From a pixel to its neighbor in one of EDGE_DIRECTIONS."""

    weights: Vec2  # of the demodulated and the plain flux, before normalization
    message: Vec2  # the network's outputs for its next pass
    shading_contrast: ti.f32  # the predicted (neighbor - pixel) / (neighbor + pixel)


class EdgeSums(Record):
    """Sums over a pixel's eight edges."""

    weight: ti.f32  # with 1 for the center tap
    message: Vec2  # the mean


@ti.func
def _approximate_log2(values: Static) -> Static:
    """Return the log2 of each component of the vector `values`, within 0.06."""
    return ti.Vector([as_int(values[i]) for i in ti.static(range(values.n))]).cast(ti.f32) * 2.0**-23 - _LOG2_OFFSET


@ti.func
def _approximate_exp2(values: Vec2) -> Vec2:
    """Invert `_approximate_log2`."""
    words = ti.cast((values + _LOG2_OFFSET) * 2.0**23, ti.i32)
    return Vec2(as_float(words.x), as_float(words.y))


@ti.func
def _locate_run(guides: Static, run_index: ti.i32, runs_per_row: ti.i32, run_length: Static) -> Static:
    """Return the x and y of the run's first pixel, and how many of its pixels are filtered."""
    x = run_index % runs_per_row * run_length
    y = run_index // runs_per_row
    filtered_count = 0
    for k in range(run_length):
        filtered_count += ti.select(get_pixel(Guides, guides, x, y, k).is_filtered > 0, 1, 0)
    return ti.Vector([x, y, filtered_count])


@ti.func
def _compute_demodulated_difference(pixel: Static, neighbor: Static, shading_contrast: ti.f32) -> Vec4:
    """Return `neighbor` - `pixel` for the foreground and the alpha offset, at the lower of their two modulations."""
    modulation = Vec4((pixel.albedo + ALBEDO_OFFSET) * (1 - shading_contrast), SHADOW_CAPACITY - pixel.coverage)
    neighbor_modulation = Vec4(
        (neighbor.albedo + ALBEDO_OFFSET) * (1 + shading_contrast), SHADOW_CAPACITY - neighbor.coverage
    )
    value = Vec4(pixel.foreground, pixel.alpha - pixel.coverage)
    neighbor_value = Vec4(neighbor.foreground, neighbor.alpha - neighbor.coverage)
    max_modulation = ti.select(modulation > neighbor_modulation, modulation, neighbor_modulation)
    return (neighbor_value * modulation - value * neighbor_modulation) / max_modulation


@ti.func
def _blur_run(signal: Static, guides: Static, neighborhoods: Static, x: ti.i32, y: ti.i32, run_length: Static) -> None:
    run = Neighborhood.make_soa(run_length)
    for k in range(run_length):
        run[k].mean = Vec4(0)
        run[k].variance = Vec2(0)
    for dy in range(-1, 2):
        for k in range(run_length):
            for dx in ti.static(range(-1, 2)):
                tap = get_pixel(Signal, signal, x + dx, y + dy, k)
                weight = get_blur_weight(dx, dy) * get_pixel(Guides, guides, x, y, k).blur_scale
                run[k].mean += weight * Vec4(tap.foreground, tap.alpha)
                run[k].variance += weight * tap.variance
    for k in range(run_length):
        pixel = get_pixel(Signal, signal, x, y, k)
        mean = run[k].mean
        run[k].residual = Vec2((pixel.foreground - mean.xyz).norm_sqr(), (pixel.alpha - mean.w) ** 2)
        run[k].squared_magnitude = mean.xyz.norm_sqr() + run[k].variance.x
    store_run(Neighborhood, neighborhoods, x, y, run, 0, 1)


@ti.func
def _describe_edge(
    pixels: Static, guides: Static, neighborhoods: Static, tap_angle: ti.f32, contrast: ti.f32
) -> Static:
    """Return the network's inputs but the messages, followed by the factors that limit the two weights.

    Each of `pixels`, `guides` and `neighborhoods` is a pair of views. No input depends on the scale of the scene or of
    the radiance: a squared difference of the foreground is relative to its magnitude, and is added to the alpha's.
    """
    pixel, neighbor = ti.static(pixels)
    pixel_guides, neighbor_guides = ti.static(guides)
    first, second = ti.static(neighborhoods)
    coverage_sum = pixel.coverage + neighbor.coverage
    alpha_scale = 0.5 * ti.min(coverage_sum, ti.max(pixel.alpha + neighbor.alpha, 2 * MIN_ALPHA_SCALE))
    inverse_magnitude = 1 / (first.squared_magnitude + second.squared_magnitude + 1e-30)
    scale = alpha_scale * alpha_scale * inverse_magnitude

    demodulated = _compute_demodulated_difference(pixel, neighbor, contrast)
    mean_difference = second.mean - first.mean
    variance_sum = first.variance + second.variance
    residual_sum = first.residual + second.residual
    center_variance_sum = pixel.variance + neighbor.variance
    variance_difference = ti.abs(second.variance - first.variance)
    variance = scale * variance_sum.x + variance_sum.y
    distances = ti.Vector(
        [
            scale * demodulated.xyz.norm_sqr() + demodulated.w**2,
            scale * (neighbor.foreground - pixel.foreground).norm_sqr() + (neighbor.alpha - pixel.alpha) ** 2,
            scale * mean_difference.xyz.norm_sqr() + mean_difference.w**2,
            scale * residual_sum.x + residual_sum.y,
            scale * center_variance_sum.x + center_variance_sum.y,
            scale * variance_difference.x + variance_difference.y,
            4 * contrast * contrast,
        ]
    )
    squared_albedo_sum = pixel.albedo.norm_sqr() + neighbor.albedo.norm_sqr()
    depth_sum = pixel_guides.depth + neighbor_guides.depth
    magnitudes = ti.Vector(
        [
            variance + 1e-7,
            (neighbor.normal - pixel.normal).norm_sqr() + 1e-4,
            (neighbor.albedo - pixel.albedo).norm_sqr() / (squared_albedo_sum + ALBEDO_OFFSET) + 1e-4,
            ti.abs(neighbor_guides.depth - pixel_guides.depth) / (depth_sum * tap_angle + 1e-37) + 0.03,
            pixel_guides.albedo_variance + neighbor_guides.albedo_variance + 1e-4,
            pixel_guides.normal_variance + neighbor_guides.normal_variance + 1e-4,
            ti.abs(second.squared_magnitude - first.squared_magnitude) * inverse_magnitude + 0.01,
        ]
    )
    min_variance = ti.min(first.variance.x, second.variance.x) + 1e-8 * variance_sum.x + 1e-37
    leak_factor = 1 / (1 + magnitudes[2] * variance_sum.x / min_variance * (1 / HALF_WEIGHT_VARIANCE_RATIO))
    log_magnitudes = _approximate_log2(magnitudes)
    floored_distances = distances + (0.004 * variance + 1e-7)
    return _EdgeDescription(
        _approximate_log2(floored_distances) - log_magnitudes[0],
        log_magnitudes,
        pixel_guides.albedo_correlation + neighbor_guides.albedo_correlation,
        coverage_sum,
        leak_factor * variance / (distances[:2] * (1 / HALF_WEIGHT_DISTANCE) + (variance + 1e-10)),
    )


@ti.kernel
def diffuse_signal(
    run_length: Static,
    source: Floats,
    target: Floats,
    guides: Floats,
    neighborhoods: Floats,
    edges: Floats,
    edge_sums: Floats,
    network_weights: Floats,
    runs_per_row: ti.i32,
    height: ti.i32,
    pixel_angle: ti.f32,
    pass_index: ti.i32,
    tap_spacing: ti.i32,
) -> None:
    """Filter the `Signal` `source` into `target`. A thread takes `run_length` consecutive pixels of a row.

    A run without filtered pixels is skipped, so `target` must start as a copy of `source`, and `edges` as zeros.
    pixel_angle: the width of a pixel over its depth.
    """
    # 1. Gather the statistics of the adjacent pixels.
    schedule_loop(ti.static(2048 // run_length))
    for run_index in range(runs_per_row * height):
        x, y, filtered_count = _locate_run(guides, run_index, runs_per_row, run_length)
        if filtered_count > 0:
            _blur_run(source, guides, neighborhoods, x, y, run_length)

    # 2. Weight the edges.
    schedule_loop(ti.static(1024 // run_length))
    for run_index in range(runs_per_row * height):
        x, y, filtered_count = _locate_run(guides, run_index, runs_per_row, run_length)
        for direction_index in range(ti.select(filtered_count > 0, DIRECTION_COUNT, 0)):
            tap_x, tap_y = ti.Vector([x, y]) + tap_spacing * get_edge_direction(direction_index)
            run = Edge.make_soa(run_length)
            inputs = make_local_array(ti.f32, INPUT_COUNT * run_length)
            for k in range(run_length):
                pixel = get_pixel(Signal, source, x, y, k)
                neighbor = get_pixel(Signal, source, tap_x, tap_y, k)
                pixel_guides = get_pixel(Guides, guides, x, y, k)
                neighbor_guides = get_pixel(Guides, guides, tap_x, tap_y, k)
                first = get_pixel(Neighborhood, neighborhoods, x, y, k)
                second = get_pixel(Neighborhood, neighborhoods, tap_x, tap_y, k)
                gradient_sum = pixel_guides.shading_gradient + neighbor_guides.shading_gradient
                contrast = ti.math.clamp(0.25 * gradient_sum.dot(neighbor.normal - pixel.normal), -0.5, 0.5)
                description = _describe_edge(
                    (pixel, neighbor),
                    (pixel_guides, neighbor_guides),
                    (first, second),
                    pixel_angle * tap_spacing,
                    contrast,
                )
                message = get_pixel(EdgeSums, edge_sums, x, y, k).message
                message += get_pixel(EdgeSums, edge_sums, tap_x, tap_y, k).message
                for i in ti.static(range(INPUT_COUNT - 2)):
                    inputs[i * run_length + k] = description[i]
                for i in ti.static(range(2)):
                    inputs[(INPUT_COUNT - 2 + i) * run_length + k] = message[i]
                run[k].weights = description[INPUT_COUNT - 2 :]
                run[k].shading_contrast = contrast

            outputs = evaluate_network(network_weights, pass_index, direction_index, inputs, run_length)
            for k in range(run_length):
                is_open = get_pixel(Guides, guides, x, y, k).is_filtered > 0
                is_open &= get_pixel(Guides, guides, tap_x, tap_y, k).is_filtered > 0
                log_weights = ti.math.clamp(Vec2(outputs[k], outputs[run_length + k]), *LOG_WEIGHT_RANGE)
                weights = run[k].weights * _approximate_exp2(log_weights)
                run[k].weights = ti.select(is_open, weights, 0.0)
                message = Vec2(outputs[2 * run_length + k], outputs[3 * run_length + k])
                run[k].message = ti.select(is_open, message, 0.0)
            store_run(Edge, edges, x, y, run, direction_index, DIRECTION_COUNT)

    # 3. Sum each pixel's edges.
    schedule_loop(ti.static(2048 // run_length))
    for run_index in range(runs_per_row * height):
        x, y, filtered_count = _locate_run(guides, run_index, runs_per_row, run_length)
        if filtered_count > 0:
            run = EdgeSums.make_soa(run_length)
            for k in range(run_length):
                run[k].weight = 1
                run[k].message = Vec2(0)
            for tap_index in range(2 * DIRECTION_COUNT):
                # The edge to a tap in the opposite direction is stored in that tap's pixel.
                direction_index = tap_index >> 1
                edge_x, edge_y = ti.Vector([x, y]) - (tap_index & 1) * tap_spacing * get_edge_direction(direction_index)
                for k in range(run_length):
                    edge = get_pixel(Edge, edges, edge_x, edge_y, k, direction_index, DIRECTION_COUNT)
                    run[k].weight += edge.weights.sum()
                    run[k].message += edge.message * (0.5 / DIRECTION_COUNT)
            store_run(EdgeSums, edge_sums, x, y, run, 0, 1)

    # 4. Add the fluxes. An edge's weights are divided by the larger sum of its two pixels, which keeps them symmetric.
    schedule_loop(ti.static(1024 // run_length))
    for run_index in range(runs_per_row * height):
        x, y, filtered_count = _locate_run(guides, run_index, runs_per_row, run_length)
        if filtered_count > 0:
            run = Signal.make_soa(run_length)
            center_weights = make_local_array(ti.f32, run_length)
            for k in range(run_length):
                pixel = get_pixel(Signal, source, x, y, k)
                run[k].foreground = pixel.foreground
                run[k].alpha = pixel.alpha
                run[k].albedo = pixel.albedo
                run[k].coverage = pixel.coverage
                run[k].normal = pixel.normal
                run[k].variance = Vec2(0)
                center_weights[k] = 1
            for tap_index in range(2 * DIRECTION_COUNT):
                direction_index = tap_index >> 1
                sign = 1 - 2 * (tap_index & 1)
                offset = sign * tap_spacing * get_edge_direction(direction_index)
                edge_x, edge_y = ti.Vector([x, y]) + (tap_index & 1) * offset
                for k in range(run_length):
                    pixel = get_pixel(Signal, source, x, y, k)
                    neighbor = get_pixel(Signal, source, x + offset.x, y + offset.y, k)
                    edge = get_pixel(Edge, edges, edge_x, edge_y, k, direction_index, DIRECTION_COUNT)
                    weight_sum = get_pixel(EdgeSums, edge_sums, x, y, k).weight
                    neighbor_sum = get_pixel(EdgeSums, edge_sums, x + offset.x, y + offset.y, k).weight
                    demodulated_weight, plain_weight = edge.weights * (1 / ti.max(weight_sum, neighbor_sum))
                    flux = demodulated_weight * _compute_demodulated_difference(
                        pixel, neighbor, sign * edge.shading_contrast
                    )
                    run[k].foreground += plain_weight * (neighbor.foreground - pixel.foreground) + flux.xyz
                    run[k].alpha += plain_weight * (neighbor.alpha - pixel.alpha) + flux.w
                    run[k].albedo += plain_weight * (neighbor.albedo - pixel.albedo)
                    run[k].coverage += plain_weight * (neighbor.coverage - pixel.coverage)
                    run[k].normal += plain_weight * (neighbor.normal - pixel.normal)
                    run[k].variance += (demodulated_weight + plain_weight) ** 2 * neighbor.variance
                    center_weights[k] -= demodulated_weight + plain_weight
            for k in range(run_length):
                run[k].variance += center_weights[k] ** 2 * get_pixel(Signal, source, x, y, k).variance
            store_run(Signal, target, x, y, run, 0, 1)
