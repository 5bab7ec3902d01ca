"""Color bars over images, without rendering."""

import io

import numpy as np
import pytest
from PIL import Image

import tairt
from tairt.core.color import quantize_to_uint8
from tairt.scene.colorbar import compute_layout


def create_frame(colorbar, size=(400, 300), background=1.0, **options):
    width, height = size
    settings = tairt.Settings(colorbar=colorbar, background=background, **options)
    color = np.full((height, width, 3), 0 if settings.transparent else background, np.float32)
    camera = tairt.Camera.look_at((0, 0, 1), (0, 0, 0), size=size)
    return tairt.Frame({"color": color, "alpha": np.zeros((height, width), np.float32)}, camera, settings, 1)


@pytest.mark.parametrize("transparent", [False, True])
def test_bar_has_the_colormaps_color_at_each_tick(transparent):
    colorbar = tairt.Colorbar((-3, 7), "turbo", "speed (µm/s)")
    pixels = create_frame(colorbar, transparent=transparent).image().astype(int)
    layout = compute_layout(colorbar, (400, 300))
    left = 400 - layout.width
    tick_rows = np.flatnonzero(pixels[:, left + layout.bar_width + 2, :3].max(axis=-1) == 34)[::-1]
    assert layout.ticks.values == [-2, 0, 2, 4, 6]
    expected = quantize_to_uint8(tairt.colormap(layout.ticks.values, "turbo", (-3, 7)))
    np.testing.assert_allclose(pixels[tick_rows, left + 3, :3], expected, atol=4)
    assert (pixels[:, : left - 7] == (0 if transparent else 255)).all()


def test_transparent_image_over_white_equals_the_opaque_image():
    colorbar = tairt.Colorbar((0, 1e-6), label="error", extend="both", shows_nan=True)
    pixels = create_frame(colorbar, transparent=True).image()
    alpha = pixels[..., 3:] / 255
    np.testing.assert_allclose(alpha * pixels[..., :3] + (1 - alpha) * 255, create_frame(colorbar).image(), atol=2)


@pytest.mark.parametrize("size", [(160, 120), (300, 900), (2400, 1800)])
@pytest.mark.parametrize("background", [0.0, 1.0])
def test_text_is_anti_aliased_contrasts_with_the_background_and_is_inside_the_image(size, background):
    colorbar = tairt.Colorbar((-1000, 1000), label="height")
    layout = compute_layout(colorbar, size)
    pixels = create_frame(colorbar, size, background).image()
    contrast = np.abs(pixels[:, -layout.width + 2 * layout.bar_width :, 0] - 255 * background)
    assert contrast.max() > 180
    assert len(np.unique(contrast)) > 30
    assert not contrast[[0, -1]].any() and not contrast[:, -1].any()


def test_model_behind_the_text_is_covered_by_a_panel():
    frame = create_frame(tairt.Colorbar((0, 1)))
    frame.color[140:160] = 0
    left = 400 - compute_layout(frame.settings.colorbar, (400, 300)).width
    assert frame.image()[150, left - 3].min() > 200
    assert frame.image()[150, left - 10].max() == 0


@pytest.mark.parametrize("size", [(1, 1), (8, 100), (100, 3)])
def test_tiny_image_keeps_its_size(size):
    assert create_frame(tairt.Colorbar((0, 1)), size).image().shape == (size[1], size[0], 3)


@pytest.mark.parametrize(("label", "message"), [("距离", "no glyph"), ("distance " * 20, "shortened")])
def test_loss_of_text_gives_a_notice(label, message):
    with pytest.warns(tairt.Notice, match=message):
        create_frame(tairt.Colorbar((0, 1), label=label)).image()


def test_notebook_display_is_the_png_of_the_image():
    frame = create_frame(tairt.Colorbar((0, 1)), transparent=True)
    np.testing.assert_array_equal(Image.open(io.BytesIO(frame._repr_png_())), frame.image())
