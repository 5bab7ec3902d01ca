"""A portal reduces the variance of a room's image, and never changes its mean."""

import numpy as np
import pytest
import trimesh

import tairt
from tests.support.helpers import create_renderer, create_square

SEED_COUNT = 16
WALL_BOUNDS = {
    "floor": ((-2, -0.1, -2), (2, 0, 2)),
    "ceiling": ((-2, 2.5, -2), (2, 2.6, 2)),
    "back": ((-2, 0, -2.1), (2, 2.5, -2)),
    "front": ((-2, 0, 2), (2, 2.5, 2.1)),
    "right": ((2, 0, -2), (2.1, 2.5, 2)),
    "below the window": ((-2.1, 0, -2), (-2, 1, 2)),
    "above the window": ((-2.1, 2, -2), (-2, 2.5, 2)),
    "behind the window": ((-2.1, 1, -2), (-2, 2, -1)),
    "before the window": ((-2.1, 1, 0), (-2, 2, 2)),
}
WINDOW_CENTER = (-2.1, 1.5, -0.5)
INTERIOR_CAMERA = tairt.Camera.look_at((-1, 2, 1.8), (1, 0, -1), fov=60, size=(16, 16))  # the window is out of view
EXTERIOR_CAMERA = tairt.Camera.look_at((-5, 3, 1), WINDOW_CENTER, fov=35, size=(16, 16))


def create_walls(omitted_wall=None):
    boxes = [trimesh.creation.box(bounds=bounds) for name, bounds in WALL_BOUNDS.items() if name != omitted_wall]
    return trimesh.util.concatenate(boxes), tairt.Material(color=0.6, specular=0)


def create_portal(normal=(1, 0, 0)):
    return tairt.Portal(WINDOW_CENTER, normal, size=(1, 1))


def create_sky(sun_column=None):
    """Return a lat-long sky. A sun in column 15 shines through the window, and one in column 47 does not."""
    image = np.full((32, 64, 3), (2, 3, 5), np.float32)
    image[16:] = 1
    if sun_column is not None:
        image[10, sun_column] = 2000
    return image


def render_series(*items, environment, camera=INTERIOR_CAMERA):
    """Return SEED_COUNT independent images."""
    renderer = create_renderer(*items, camera=camera, environment=environment)
    options = {"integrator": "path", "samples": 32, "max_bounces": 3}
    return np.array([renderer.render(seed=seed, **options).color for seed in range(SEED_COUNT)])


def compute_variance(images):
    return images.var(axis=0).mean()


def assert_equal_means(images, expected_images, max_relative_error):
    """Assert that the mean of each quadrant agrees within four standard errors, and that those are small."""
    actual, expected = (
        series.reshape(SEED_COUNT, 2, 8, 2, 8, 3).mean(axis=(2, 4, 5)) for series in (images, expected_images)
    )
    standard_error = np.sqrt((actual.var(axis=0, ddof=1) + expected.var(axis=0, ddof=1)) / SEED_COUNT)
    assert (np.abs(actual.mean(axis=0) - expected.mean(axis=0)) < 4 * standard_error).all()
    assert (standard_error < max_relative_error * expected.mean(axis=0)).all()


@pytest.mark.parametrize("normal", [(1, 0, 0), (-1, 0, 0)])
def test_portal_has_the_mean_and_the_variance_of_an_area_light(normal):
    expected = render_series(create_walls(), tairt.AreaLight(WINDOW_CENTER, normal, 1, 8), environment=0)
    actual = render_series(create_walls(), create_portal(normal), environment=8)
    assert_equal_means(actual, expected, 0.015)
    assert compute_variance(actual) < 1.25 * compute_variance(expected)


@pytest.mark.parametrize(("sun_column", "max_variance_ratio"), [(None, 0.2), (47, 0.2), (15, 1.05)])
def test_portal_reduces_the_variance_under_a_sky(sun_column, max_variance_ratio):
    expected = render_series(create_walls(), environment=create_sky(sun_column))
    actual = render_series(create_walls(), create_portal(), environment=create_sky(sun_column))
    assert_equal_means(actual, expected, 0.05)
    assert compute_variance(actual) < max_variance_ratio * compute_variance(expected)


def test_light_through_a_pane_before_the_portal_is_counted_once():
    """The portal is large, so that BSDF samples carry much of the light."""
    pane_transform = tairt.translate((0, 1, 0)) @ tairt.rotate(90, (1, 0, 0)) @ tairt.scale(50)
    items = [
        (tairt.Plane(), tairt.Material(color=0.2, specular=0)),
        (create_square(), tairt.Material(color=1, transmission=1, roughness=0, thin=True, ior=1), pane_transform),
        tairt.Portal((0, 2, 0), (0, 1, 0), (5, 4)),
    ]
    camera = tairt.Camera.look_at((0, 0.5, 0.2), (0, 0, 0), size=(16, 16))
    assert render_series(*items, environment=1, camera=camera).mean() == pytest.approx(0.2, rel=0.005)


# They overlap, lie one behind the other, or cover a part of an opening. They outnumber a vertex's light samples.
MISPLACED_PORTALS = [
    tairt.Portal((-2.05, 1.5, -0.3), (1, 0, 0), (0.6, 1.5)),
    tairt.Portal((-2.05, 1.5, -0.6), (-1, 0, 0), (0.7, 0.5)),
    tairt.Portal((-1.5, 1.2, -0.5), (1, -0.5, 0.2), (2, 1)),
    tairt.Portal((0, 2.5, 0), (0, 1, 0), 3),
    tairt.Portal((-3, 2, 0), (1, 0, 0), 2),
]


@pytest.mark.parametrize("sun_column", [None, 15])
@pytest.mark.parametrize(
    ("omitted_wall", "lights", "camera"),
    [
        pytest.param("ceiling", MISPLACED_PORTALS, INTERIOR_CAMERA, id="several portals"),
        pytest.param(
            "ceiling", [MISPLACED_PORTALS[3], tairt.PointLight((0, 2, 0), 1)], INTERIOR_CAMERA, id="a point light"
        ),
        pytest.param(None, MISPLACED_PORTALS[2:], EXTERIOR_CAMERA, id="exterior"),
    ],
)
def test_portals_do_not_change_the_mean(omitted_wall, lights, camera, sun_column):
    options = {"environment": create_sky(sun_column), "camera": camera}
    other_lights = [light for light in lights if not isinstance(light, tairt.Portal)]
    expected = render_series(create_walls(omitted_wall), *other_lights, **options)
    assert_equal_means(render_series(create_walls(omitted_wall), *lights, **options), expected, 0.015)


@pytest.mark.parametrize(("integrator", "environment"), [("whitted", 1), ("path", 0)])
def test_portal_has_no_effect_on_whitted_or_without_an_environment(integrator, environment):
    items = [create_walls(), tairt.PointLight((0, 2, 0), 1)]
    actual, expected = (
        create_renderer(*items, *portals, camera=INTERIOR_CAMERA, environment=environment).render(integrator=integrator)
        for portals in ([create_portal()], [])
    )
    np.testing.assert_array_equal(actual.color, expected.color)


@pytest.mark.parametrize(
    ("normal", "options", "expected_axes"),
    [
        ((1, 0, 0), {}, "zy"),
        ((0, 0, -1), {}, "xy"),
        ((1e-17, -1, 0), {}, "xz"),
        ((1, 0, 0), {"up": (0, 0, 1)}, "yz"),
        ((0, 0, 1), {"up": (0, 0, 1)}, "xy"),
    ],
)
def test_width_is_horizontal_and_height_follows_up(normal, options, expected_axes):
    edges = tairt.Portal((0, 0, 0), normal, (3, 2), **options).edges
    expected = np.eye(3)[["xyz".index(axis) for axis in expected_axes]] * [[3], [2]]
    np.testing.assert_allclose(np.abs(edges), expected, atol=1e-12)


@pytest.mark.parametrize("size", [(1, 2, 3), (1, 0), -1, "large", (1, np.nan)])
def test_invalid_size_raises_an_error(size):
    with pytest.raises(tairt.Error, match="size: expected"):
        tairt.Portal((0, 0, 0), (1, 0, 0), size)
