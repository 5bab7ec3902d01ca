"""Transparent 8-bit images, composited by Pillow as an image editor would."""

import numpy as np
import pytest
from PIL import Image

import tairt
from tairt.core.color import quantize_to_uint8
from tairt.imaging.tonemap import tonemap_image
from tairt.scene.settings import TONE_CURVES

COVERAGES = np.linspace(0, 1, 101, dtype=np.float32)[None]


def create_ramp(color):
    """Return the premultiplied colors (1, 101, 3) of a surface of `color` at each of COVERAGES."""
    return COVERAGES[..., None] * np.broadcast_to(np.float32(color), 3)


def create_rgba(color, alpha, **settings):
    return tonemap_image(color, alpha, tairt.Settings(transparent=True, **settings), with_alpha=True)


def create_opaque(color, alpha, background, **settings):
    opaque_color = color + (1 - alpha[..., None]) * np.float32(background)
    return tonemap_image(opaque_color, alpha, tairt.Settings(background=background, **settings), with_alpha=True)


def composite_over(rgba, background):
    layer = Image.fromarray(rgba)
    return np.array(Image.alpha_composite(Image.new("RGBA", layer.size, background), layer), int)[..., :3]


@pytest.mark.parametrize("curve", TONE_CURVES)
@pytest.mark.parametrize("exposure", [-3, 0, 1.5])
def test_composite_over_white_equals_the_opaque_image(curve, exposure):
    generator = np.random.default_rng(0)
    alpha = generator.uniform(-0.2, 1.2, (64, 64)).clip(0, 1).astype(np.float32)
    color = 2 * generator.random((64, 64, 3), np.float32) ** 3 * alpha[..., None]
    color[:8] = 0  # shadows
    color[8:16] += generator.random((8, 64, 3), np.float32) ** 4  # light beyond the coverage
    composite = composite_over(create_rgba(color, alpha, curve=curve, exposure=exposure), "white")
    differences = np.abs(composite - create_opaque(color, alpha, 1, curve=curve, exposure=exposure))
    assert differences.max() <= 1
    assert differences.mean() < 0.01


@pytest.mark.parametrize("background", [(0, 0, 0), (40, 40, 48), (200, 60, 120)])
def test_shadow_darkens_any_background_as_in_linear_light(background):
    rgba = create_rgba(create_ramp(0), COVERAGES)
    assert not rgba[..., :3].any()
    linear_background = tairt.Settings(background="#" + bytes(background).hex()).background
    expected = create_opaque(create_ramp(0), COVERAGES, linear_background)
    assert np.abs(composite_over(rgba, background) - expected).max() <= 8  # sRGB is not exactly a power function


@pytest.mark.parametrize(
    ("color", "tolerance"), [(0.02, 1), (0.2, 1), (0.95, 1), (1, 0), ((1, 0, 0), 1), ((0.1, 0.3, 0.7), 8)]
)
def test_edge_over_the_color_of_its_surface_has_no_halo(color, tolerance):
    encoded = quantize_to_uint8(create_ramp(color)[0, -1])
    rgba = create_rgba(create_ramp(color), COVERAGES)
    assert np.abs(composite_over(rgba, tuple(encoded.tolist())) - encoded).max() <= tolerance
    assert rgba[0, [0, -1], 3].tolist() == [0, 255]
    assert np.abs(rgba[..., 3] / 255 - COVERAGES).max() < 0.3


def test_alpha_is_the_coverage_without_gamma():
    rgba = create_rgba(create_ramp((0.1, 0.3, 0.5)), COVERAGES, curve="linear")
    assert np.abs(rgba[..., 3] - 255 * COVERAGES).max() <= 1.5


@pytest.mark.parametrize("settings", [{}, {"exposure": 0.1}, {"curve": "filmic"}])
def test_highlight_on_clear_glass_is_visible_over_black(settings):
    color = np.full((1, 1, 3), 8, np.float32)
    alpha = np.full((1, 1), 0.08, np.float32)
    assert composite_over(create_rgba(color, alpha, **settings), "black").min() > 240
    assert create_opaque(color, alpha, 0, **settings).min() > 240
