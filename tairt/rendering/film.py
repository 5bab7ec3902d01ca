"""The film: running means of an image's samples, and of the features that the denoiser reads."""

import math
from typing import Any, NamedTuple

import numpy as np

from tairt.device.buffers import Buffer, HostMemory
from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3, Vec4, macro
from tairt.rendering.camera_rays import count_tiles, get_lane_offset
from tairt.scene.camera import Camera
from tairt.shading.variant import KernelVariant

MAX_RADIANCE = 1e16  # sums of its square are finite
MAX_FILTERED_EMISSION = 1  # the denoiser leaves the rest of a visible emitter, whose noisy edge it would spread


class DenoiserFeatures(Record):
    """Means over a pixel's samples. A miss has an albedo, a normal and a depth of 0; the shadow catcher has a depth."""

    foreground: Vec3  # the color without the background, and with clamped emission
    albedo: Vec3
    normal: Vec3
    depth: ti.f32
    coverage: ti.f32  # the fraction of samples that hit a shape
    background_radiance: Vec3
    # Second moments, as dot products:
    squared_foreground: ti.f32
    squared_alpha: ti.f32
    squared_albedo: ti.f32
    squared_normal: ti.f32
    foreground_dot_albedo: ti.f32


class FilmTile(DenoiserFeatures):
    """A thread's copy of the means of its pixels."""

    color: Vec3
    alpha: ti.f32


_AllChannels: Any = ti.types.vector(FilmTile.word_count, ti.f32)


class Film(NamedTuple):
    """The buffers of an image, in row-major order."""

    color: Buffer  # 3 floats per pixel
    alpha: Buffer
    features: Buffer  # `DenoiserFeatures`, or a placeholder
    invalid_sample_count: Buffer  # one int32
    final_sample_counts: Buffer  # int32, for each tile: 0, or the count at which adaptive sampling has completed it

    @classmethod
    def allocate(cls, memory: HostMemory, camera: Camera, has_denoiser_features: bool) -> "Film":
        pixel_count = math.prod(camera.size)
        return cls(
            memory.allocate_array(3 * pixel_count, np.float32),
            memory.allocate_array(pixel_count, np.float32),
            memory.allocate_array(DenoiserFeatures.word_count * pixel_count * has_denoiser_features, np.float32),
            memory.allocate_zeros(1, np.int32),
            memory.allocate_zeros(count_tiles(camera), np.int32),
        )


@macro
def get_channel_count(variant: KernelVariant) -> int:
    """Return the length of the vector from `resolve_sample`."""
    return FilmTile.word_count if variant.has_denoiser_features else FilmTile.word_count - DenoiserFeatures.word_count


@ti.func
def resolve_sample(pixel: Static, invalid_count: Static, variant: Static) -> Static:
    """Return a complete sample as a vector: the last `get_channel_count` components of `FilmTile`.

    NaN or negative radiance becomes 0, and infinite radiance MAX_RADIANCE. Such a sample adds 1 to `invalid_count`.
    """
    radiance, shadow = variant.estimator.resolve_pixel(pixel)
    is_valid = (ti.abs(pixel.radiance).sum() < ti.math.inf) & (radiance.min() >= 0)
    invalid_count += ti.select(is_valid, 0, 1)
    radiance = ti.select(radiance >= 0, ti.min(radiance, MAX_RADIANCE), 0.0)
    alpha = pixel.coverage + shadow
    color = radiance + (1 - alpha) * pixel.background_radiance + pixel.emitted_radiance
    if ti.static(not variant.has_denoiser_features):
        return Vec4(color, alpha)
    foreground = radiance + ti.min(pixel.emitted_radiance, MAX_FILTERED_EMISSION)
    # A degenerate shading normal is NaN, which the filter would spread.
    has_features = (pixel.coverage > 0) & (pixel.normal.norm_sqr() < ti.math.inf)
    albedo = ti.select(has_features, pixel.albedo, 0.0)
    normal = ti.select(has_features, pixel.normal, 0.0)
    return _AllChannels(
        foreground,
        albedo,
        normal,
        pixel.depth,
        pixel.coverage,
        pixel.background_radiance,
        foreground.norm_sqr(),
        alpha * alpha,
        albedo.norm_sqr(),
        normal.norm_sqr(),
        foreground.dot(albedo),
        color,
        alpha,
    )


@ti.func
def accumulate_sample(
    tile: Static, lane_index: ti.i32, channels: Static, sample_index: ti.i32, variant: Static
) -> None:
    """Update a running mean, which is a complete image after any sample and leaves equal samples exact."""
    weight = 1 / (sample_index + 1)
    for name, component, word in ti.static(FilmTile.list_components()[-get_channel_count(variant) :]):
        mean = tile.arrays[name][0][component * tile.size + lane_index]
        value = channels[ti.static(word - FilmTile.word_count + get_channel_count(variant))]
        tile.arrays[name][0][component * tile.size + lane_index] = mean + (value - mean) * weight


@ti.func
def _copy_value(buffer: Static, buffer_index: ti.i32, array: Static, array_index: ti.i32, is_store: Static) -> None:
    if ti.static(is_store):
        buffer[buffer_index] = array[array_index]
    else:
        array[array_index] = buffer[buffer_index]


@ti.func
def _copy_tile(
    params: Static, first_pixel: Static, tile: Static, film: Static, is_store: Static, variant: Static
) -> None:
    color, alpha, features = ti.static(film)
    for k in range(variant.lane_count):
        pixel = first_pixel + get_lane_offset(k)
        if pixel.x < params.width and pixel.y < params.height:
            index = pixel.y * params.width + pixel.x
            for channel in ti.static(range(3)):
                _copy_value(color, 3 * index + channel, tile.arrays["color"][0], channel * tile.size + k, is_store)
            _copy_value(alpha, index, tile.arrays["alpha"][0], k, is_store)
            if ti.static(variant.has_denoiser_features):
                for name, component, word in ti.static(DenoiserFeatures.list_components()):
                    feature_index = DenoiserFeatures.word_count * index + word
                    _copy_value(features, feature_index, tile.arrays[name][0], component * tile.size + k, is_store)


@ti.func
def load_tile(params: Static, first_pixel: Static, tile: Static, film: Static, variant: Static) -> None:
    """Copy the pixels of the lanes from `first_pixel` to `tile`. film: the buffers color, alpha and features."""
    _copy_tile(params, first_pixel, tile, film, False, variant)


@ti.func
def store_tile(params: Static, first_pixel: Static, tile: Static, film: Static, variant: Static) -> None:
    """Invert `load_tile`."""
    _copy_tile(params, first_pixel, tile, film, True, variant)
