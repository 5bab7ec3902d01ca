"""The pixel filters, measured by the coverage of edges and lines."""

import numpy as np
import pytest

import tairt
from tairt.scene.settings import PIXEL_FILTERS
from tests.support.helpers import create_front_camera, create_renderer, create_square

IMAGE_SIZE = 32
OFFSETS = np.linspace(-3, 3, 6001)
PHASES = 2 * np.pi * np.clip(OFFSETS / 3 + 0.5, 0, 1)
WEIGHTS = {
    "blackman-harris": 0.35875 - 0.48829 * np.cos(PHASES) + 0.14128 * np.cos(2 * PHASES) - 0.01168 * np.cos(3 * PHASES),
    "gaussian": np.exp(-8 * (OFFSETS / 1.5) ** 2),
    "box": np.abs(OFFSETS) <= 0.5,
}


def create_square_renderer(transform):
    """Return a renderer of a white square, in which a world unit is a pixel."""
    return create_renderer(
        (create_square(), tairt.Unlit(1), transform), camera=create_front_camera(IMAGE_SIZE, IMAGE_SIZE)
    )


@pytest.mark.parametrize("pixel_filter", PIXEL_FILTERS)
@pytest.mark.parametrize("axis", [0, 1])
def test_edge_profile_is_the_cdf_of_the_filter_with_stratified_samples(pixel_filter, axis):
    edge = 0.3
    renderer = create_square_renderer(tairt.translate(np.eye(3)[axis] * (edge - 100)) @ tairt.scale(100))
    image = renderer.render(samples=256, pixel_filter=pixel_filter).color[..., 0]
    centers = np.arange(IMAGE_SIZE) + 0.5 - IMAGE_SIZE / 2
    expected = np.interp(edge - centers, OFFSETS, np.cumsum(WEIGHTS[pixel_filter]) / WEIGHTS[pixel_filter].sum())
    # Independent samples would have a standard deviation of up to 1 / 32.
    assert np.abs((image[::-1].T if axis else image) - expected).max() < 1.3 / 256


def test_default_filter_reduces_the_aliasing_of_a_thin_line():
    renderer = create_square_renderer(tairt.rotate(4, (0, 0, 1)) @ tairt.scale((100, 0.35, 1)))

    def measure_ripple(**options):
        """Return the relative variation of the line's energy along its length."""
        energy = (renderer.render(samples=1024, **options).color[..., 0] ** 2).sum(axis=0)
        return np.ptp(energy) / energy.mean()

    assert measure_ripple() < 0.65 * measure_ripple(pixel_filter="box")


@pytest.mark.parametrize("pixel_filter", ["blackman-harris", "gaussian"])
def test_labels_and_a_single_whitted_sample_do_not_depend_on_the_filter(pixel_filter):
    renderer = create_square_renderer(tairt.rotate(20, (1, 0, 1)) @ tairt.scale(4))
    actual, expected = (renderer.render(pixel_filter=name) for name in (pixel_filter, "box"))
    np.testing.assert_array_equal(actual.color, expected.color)
    actual = renderer.render(samples=4, outputs="color,depth", pixel_filter=pixel_filter)
    np.testing.assert_array_equal(actual.depth, renderer.render(outputs="depth").depth)


@pytest.mark.parametrize("pixel_filter", PIXEL_FILTERS)
def test_shape_that_fills_the_frame_covers_the_border_pixels(pixel_filter):
    renderer = create_square_renderer(tairt.scale(1.0001 * IMAGE_SIZE / 2))
    assert (renderer.render(samples=64, pixel_filter=pixel_filter).alpha == 1).all()
