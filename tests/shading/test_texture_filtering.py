"""Mipmap levels, and the mean of a texture over a footprint."""

import tracemalloc

import numpy as np
import pytest

import tairt
from tairt.core.color import decode_srgb
from tairt.device.heap import get_heap
from tairt.device.runtime import start_runtime, ti
from tairt.device.types import Floats, Static, Vec2
from tairt.io.images import load_pixels
from tairt.shading.mipmaps import ImageUsage
from tairt.shading.texture_store import TextureStore
from tairt.shading.textures import Mat2, TextureHeader, filter_texture
from tests.support.helpers import ARCH


@ti.kernel
def filter_at_points(heap: Static, address: ti.i32, queries: Floats, output: Floats):
    for index in range(output.shape[0] // 4):
        u, v, a, b, c, d = [queries[6 * index + k] for k in ti.static(range(6))]
        value = filter_texture(heap, TextureHeader.get_view(heap, address), Vec2(u, v), Mat2([[a, b], [c, d]]))
        for k in ti.static(range(4)):
            output[4 * index + k] = value[k]


def look_up(texture, uvs, footprint, usage=ImageUsage.COLOR):
    """Return the RGBA (N, 4) at `uvs` (N, 2). footprint: its diameter, or a matrix (2, 2) with two as its columns."""
    runtime = start_runtime(ARCH)
    matrix = footprint * np.eye(2) if np.isscalar(footprint) else np.asarray(footprint)
    queries = np.column_stack([uvs, np.tile(matrix.ravel(), (len(uvs), 1))]).astype(np.float32)

    def run_kernel():
        heap = get_heap(runtime)
        store = TextureStore(heap, load_pixels, None)
        address = store.store_texture(texture, usage)
        output = runtime.memory.allocate_zeros(4 * len(uvs), np.float32)
        filter_at_points(heap.field, address, runtime.memory.upload_array(queries), output)
        return runtime.memory.download_array(output).reshape(-1, 4)

    return runtime.call(run_kernel)


def create_random_uvs(count=200):
    return np.random.default_rng(0).uniform(-2, 2, (count, 2))


@pytest.mark.parametrize("shape", [(64, 64), (37, 100), (1, 7), (129, 3), (1, 1)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("usage", [ImageUsage.COLOR, ImageUsage.DATA])
def test_coarsest_level_is_the_mean_in_linear_space(shape, dtype, usage):
    pixels = np.random.default_rng(1).integers(256, size=(*shape, 4)).astype(dtype)
    linear = pixels / (255 if dtype == np.uint8 else 1)
    if dtype == np.uint8 and usage is ImageUsage.COLOR:
        linear[..., :3] = decode_srgb(linear[..., :3])
    values = look_up(tairt.Texture(pixels), create_random_uvs(3), 1000, usage)
    np.testing.assert_allclose(values[0], linear.mean(axis=(0, 1)), rtol=1e-5, atol=0.007)
    np.testing.assert_allclose(values, values[[0, 0, 0]], rtol=1e-5)


def test_levels_of_a_constant_image_keep_its_value():
    for value in (0, 1, 10, 11, 128, 254, 255):
        texture = tairt.Texture(np.full((45, 50, 3), value, np.uint8))
        np.testing.assert_allclose(look_up(texture, [(0.3, 0.4)], 4)[0, :3], decode_srgb(np.array(value / 255)), 1e-5)


@pytest.mark.parametrize("size", [64, 75])
def test_levels_are_not_shifted(size):
    ramp = (np.arange(size) + 0.5) / size
    texture = tairt.Texture(np.dstack([*np.meshgrid(ramp, ramp[::-1]), np.zeros((size, size))]), "clamp")
    uvs = 0.5 + create_random_uvs() / 10
    for width in (0, 0.03, 0.07, 0.15):
        np.testing.assert_allclose(look_up(texture, uvs, width)[:, :2], uvs, atol=0.004)


@pytest.mark.parametrize(("wrap", "expected"), [("repeat", (0.5, 0.5, 1)), ("mirror", (0, 1, 0)), ("clamp", (0, 1, 0))])
def test_coarse_levels_follow_the_wrap_mode(wrap, expected):
    texture = tairt.Texture(np.repeat([[0.0, 1.0]], 32, axis=1), wrap)
    np.testing.assert_allclose(look_up(texture, [(0, 0), (1, 0), (-0.25, 0)], 0.1)[:, 0], expected, atol=1e-5)


def test_clamped_image_continues_with_its_edge_at_every_level():
    texture = tairt.Texture(np.pad(np.zeros((30, 30)), 1, constant_values=1), "clamp")
    for width in (0.1, 0.5, 3):
        np.testing.assert_allclose(look_up(texture, [(5, 0.5), (0.5, -5), (-5, 5)], width), 1, atol=1e-5)


@pytest.mark.parametrize("angle", [0, 90, 45])
def test_elongated_footprint_blurs_only_along_its_major_axis(angle):
    cosine, sine = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    rotation = np.array([[cosine, -sine], [sine, cosine]])
    u, v = np.meshgrid(np.arange(256) + 0.5, 255.5 - np.arange(256))
    texture = tairt.Texture(0.5 + 0.5 * np.sin((u * cosine + v * sine) * 2 * np.pi / 12))
    uvs = 0.5 + create_random_uvs() / 10
    unfiltered = look_up(texture, uvs, 0)[:, 0]
    along_stripes = look_up(texture, uvs, rotation @ np.diag([1, 16]) / 256)[:, 0]
    across_stripes = look_up(texture, uvs, rotation @ np.diag([24, 2]) / 256)[:, 0]
    np.testing.assert_allclose(along_stripes, unfiltered, atol=0.02)
    np.testing.assert_allclose(across_stripes, 0.5, atol=0.02)


def test_nearest_filter_blends_only_where_the_footprint_crosses_an_edge():
    texture = tairt.Texture([[0.0, 1.0]], filter="nearest")
    uvs = [(u, 0.5) for u in (0.3, 0.489, 0.495, 0.5, 0.511)]
    np.testing.assert_allclose(look_up(texture, uvs, 0.02)[:, 0], (0, 0, 0.25, 0.5, 1), atol=1e-4)
    np.testing.assert_array_equal(look_up(texture, uvs, 0)[:, 0], (0, 0, 0, 1, 1))


def test_transparent_texels_add_no_color_only_if_alpha_is_coverage():
    texture = tairt.Texture(np.tile([[(1.0, 1, 1, 1), (0, 0, 0, 0)]], (8, 4, 1)))
    weighted = look_up(texture, [(0.3, 0.3)], 0.5, ImageUsage.COLOR | ImageUsage.COVERAGE)
    np.testing.assert_allclose(weighted[0], (1, 1, 1, 0.5), atol=1e-3)
    np.testing.assert_allclose(look_up(texture, [(0.3, 0.3)], 0.5), 0.5, atol=1e-3)


@pytest.mark.parametrize("wrap", ["repeat", "mirror", "clamp"])
@pytest.mark.parametrize("footprint", [0, 1e-30, 1e30, np.inf, np.nan, [[1, 1], [1, 1]], [[1e20, 0], [0, 1e-20]]])
def test_extreme_look_ups_stay_within_the_image(wrap, footprint):
    texture = tairt.Texture(np.full((5, 9), 0.25), wrap, "nearest")
    footprint = np.diag([footprint] * 2) if np.isscalar(footprint) else footprint
    values = look_up(texture, [(0.5, 0.5), (1e30, -1e30), (-1e-30, 1), (np.nan, np.inf)], footprint)
    np.testing.assert_allclose(values[:, :3], 0.25, rtol=1e-5)


def test_storing_an_image_makes_no_copy_of_it_on_the_host():
    texture = tairt.Texture(np.zeros((1024, 1024, 3), np.uint8))
    look_up(texture, [(0, 0)], 0)
    tracemalloc.start()
    try:
        look_up(texture, [(0, 0)], 0)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < texture.image.nbytes / 4


def test_textures_with_one_image_share_its_texels():
    texture = tairt.Texture(np.zeros((256, 256, 3), np.uint8))
    variant = tairt.Texture(texture.image, "clamp", transform=[[2, 0, 0], [0, 1, 0]])
    assert variant.image is texture.image
    runtime = start_runtime(ARCH)

    def count_added_words():
        heap = get_heap(runtime)
        first_store = TextureStore(heap, load_pixels, None)
        first_store.store_texture(texture, ImageUsage.COLOR)
        word_count = heap.used_word_count
        second_store = TextureStore(heap, load_pixels, first_store)
        second_store.store_texture(variant, ImageUsage.COLOR)
        return heap.used_word_count - word_count

    assert runtime.call(count_added_words) < 256
