"""Scenes with an analytic solution."""

import numpy as np
import pytest

import tairt
from tairt.rendering.progressive import ProgressiveRender
from tairt.scene.snapshot import take_snapshot
from tairt.shading.lights.light_sampler import LightSampler
from tests.support.helpers import (
    ASSETS,
    create_cube,
    create_front_camera,
    create_icosphere,
    create_renderer,
    create_square,
)

pytestmark = pytest.mark.usefixtures("any_material")
for_each_integrator = pytest.mark.parametrize("integrator", ["whitted", "path"])
LAMBERT = tairt.Material(color=0.5, specular=0)
NARROW_CAMERA = create_front_camera(8, 1e-3)

WHITE_MATERIALS = {
    "lambert": tairt.Material(color=1, specular=0),
    **{f"coat {r}": tairt.Material(color=1, roughness=r) for r in (0, 0.3, 1)},
    **{f"metal {r}": tairt.Material(color=1, metallic=1, roughness=r) for r in (0, 0.3, 0.7, 1)},
    **{f"glass {r}": tairt.Material(color=1, transmission=1, roughness=r) for r in (0, 0.3, 1)},
    "blend": tairt.Material(color=1, metallic=0.4, roughness=0.6),
    "phong": tairt.Phong(diffuse=1),
    "phong mirror": tairt.Phong(diffuse=0.4, mirror=0.6),
    "phong glass": tairt.Phong(diffuse=0, glass=True),
}


@pytest.mark.parametrize("name", WHITE_MATERIALS)
def test_white_furnace_conserves_energy(name):
    frame = create_renderer((tairt.Sphere(), WHITE_MATERIALS[name]), environment=1).render(
        integrator="path", samples=1024, max_bounces=64
    )
    assert frame.color[frame.alpha == 1].mean() == pytest.approx(1, abs=0.015)
    np.testing.assert_allclose(frame.color.reshape(4, 4, 4, 4, 3).mean(axis=(1, 3)), 1, atol=0.04)


@pytest.mark.parametrize("room", [create_cube(), tairt.Sphere(), create_icosphere(2)], ids=["cube", "sphere", "mesh"])
@pytest.mark.parametrize(("bounce_count", "radiance"), [(0, 0.5), (1, 0.75), (2, 0.875), (64, 1)])
def test_closed_room_radiance_is_a_geometric_series(room, bounce_count, radiance):
    camera = tairt.Camera.look_at((0.2, 0.1, 0), (1, 1, 1), fov=90, size=(16, 16))
    renderer = create_renderer(
        (room, tairt.Material(color=0.5, specular=0, emission=0.5), tairt.scale((1, 2, 1.5))), camera=camera
    )
    assert renderer.render(integrator="path", samples=256, max_bounces=bounce_count).color.mean() == pytest.approx(
        radiance, rel=0.01
    )


@for_each_integrator
@pytest.mark.parametrize("material", [LAMBERT, tairt.Phong(diffuse=0.5)], ids=["material", "phong"])
@pytest.mark.parametrize(
    ("light", "irradiance"),
    [
        (tairt.PointLight((0, 3, 4), 50), 50 * 0.8 / 25),
        (tairt.DirectionalLight((0, -3, -4), 2), 1.6),
        (tairt.SpotLight((0, 0, 2), (0, 0, -1), 8), 2),
        (tairt.SpotLight((0, 0, 2), (0, 1, -1), 8), 0),
        (tairt.AreaLight((0, 0, 1), (0, 0, 1), 2, 1), 2 * np.sqrt(2) * np.arctan(np.sqrt(0.5))),
        (tairt.AmbientLight(1), np.pi),
    ],
    ids=["point", "directional", "spot", "outside a spot", "area", "ambient"],
)
def test_light_gives_its_analytic_irradiance(integrator, material, light, irradiance):
    frame = create_renderer((create_square(), material), light, camera=NARROW_CAMERA).render(
        integrator=integrator, samples=256
    )
    assert frame.color.mean() == pytest.approx(0.5 / np.pi * irradiance, rel=3e-3)


def test_direct_light_is_the_same_under_both_integrators():
    lights = [tairt.PointLight((k - 2, 3, 2), 6) for k in range(4)]
    lights += [tairt.SpotLight((2, 3, 2), (-1, -2, -1), 30), tairt.AreaLight((-2, 3, 0), (1, -1, 0), 1, 12)]
    shapes = (create_icosphere(smooth=True), tairt.Phong(specular=0.4)), (tairt.Plane((0, -1, 0)), tairt.Material())
    renderer = create_renderer(*shapes, *lights, camera=tairt.Camera.look_at((0, 2, 6), (0, 0, 0), size=(24, 24)))
    whitted, path = (
        renderer.render(integrator=name, samples=1024, max_bounces=1).color for name in ("whitted", "path")
    )
    assert whitted.mean() > 0.1
    np.testing.assert_allclose(path, whitted, rtol=0.03, atol=0.004)


def test_instanced_mesh_lights_illuminate_by_their_solid_angle():
    light_transforms = np.array([tairt.translate((x, 0, 4)) @ tairt.scale(0.5) for x in (-3, 3)])
    renderer = create_renderer(
        (create_square(), LAMBERT),
        (tairt.Sphere(), tairt.Material(color=0, specular=0, emission=10), light_transforms),
        camera=NARROW_CAMERA,
    )
    expected = 2 * 0.5 * 10 * (0.5 / 5) ** 2 * 0.8
    assert renderer.render(integrator="path", samples=256, max_bounces=1).color.mean() == pytest.approx(
        expected, rel=0.01
    )


@for_each_integrator
def test_glass_reflects_by_fresnel_and_absorbs_by_distance(integrator):
    glass, wall = tairt.Phong(diffuse=0, glass=True, absorption=(0, 0.5, 1)), tairt.Plane((0, 0, -3), (0, 0, 1))
    frame = create_renderer((create_cube(), glass), (wall, tairt.Unlit(1)), camera=NARROW_CAMERA).render(
        integrator=integrator, samples=1024
    )
    transmittance = np.exp(-2 * np.array([0, 0.5, 1]))
    np.testing.assert_allclose(
        frame.color.mean(axis=(0, 1)), 0.96**2 * transmittance / (1 - (0.04 * transmittance) ** 2), rtol=5e-3
    )


@for_each_integrator
def test_environment_orientation_in_the_background_and_in_mirrors(integrator):
    image = np.zeros((32, 64, 3))
    image[:, 28:36, 0], image[:, 44:52, 1], image[:4, :, 2] = 1, 1, 1

    def render_direction(target, *items, rotation=0, up="y"):
        renderer = create_renderer(
            *items, environment=image, camera=tairt.Camera.look_at((0, 0, 0), target, fov=1, size=(2, 2))
        )
        renderer.scene.environment.rotation, renderer.scene.environment.up = rotation, up
        return renderer.render(integrator=integrator).color[0, 0].round(3).tolist()

    assert (render_direction((0, 0, -1)), render_direction((1, 0, 0)), render_direction((-1, 0, 0))) == (
        [1, 0, 0],
        [0, 1, 0],
        [0, 0, 0],
    )
    assert render_direction((-0.1, 1, 0)) == render_direction((-0.1, 0, 1), up="z") == [0, 0, 1]
    assert render_direction((0, 0, -1), rotation=90) == [0, 1, 0]
    assert render_direction((0, 0, 1), (tairt.Plane((0, 0, 1), (0, 0, 1)), tairt.Phong(diffuse=0, mirror=0.5))) == [
        0.5,
        0,
        0,
    ]


def create_sun_image():
    image = np.zeros((64, 128, 3))
    image[20, 3] = 1e5
    return image


@for_each_integrator
@pytest.mark.parametrize("environment", [0, create_sun_image(), ASSETS / "sunset.exr"], ids=["black", "sun", "file"])
def test_no_sample_is_nan_infinite_or_negative(integrator, environment):
    spheres = [
        (tairt.Sphere((k % 4 - 1.5, k // 4 - 1.5, 0), 0.5), material)
        for k, material in enumerate(WHITE_MATERIALS.values())
    ]
    renderer = create_renderer(*spheres, camera=create_front_camera(32, 4), environment=environment)
    settings = tairt.Settings(integrator=integrator, samples=16)
    image = ProgressiveRender(
        renderer._get_cache(), take_snapshot(renderer.scene), lambda _: renderer.scene.camera, settings
    )
    image.add_samples(16)
    assert image.get_invalid_sample_count() == 0
    assert np.isfinite(image.get_layers()["color"]).all()


@for_each_integrator
@pytest.mark.parametrize("ambient", [np.nan, np.inf, -1])
def test_invalid_samples_are_counted_reported_and_clamped(backend, monkeypatch, integrator, ambient):
    initialize_sampler = LightSampler.__init__

    def initialize_with_invalid_ambient(sampler, *arguments):
        initialize_sampler(sampler, *arguments)
        sampler.params["ambient_radiance"] = ambient

    monkeypatch.setattr(LightSampler, "__init__", initialize_with_invalid_ambient)
    renderer = create_renderer((create_square(), LAMBERT), camera=create_front_camera(16, 4))
    with pytest.warns(tairt.Notice, match="^192 samples had NaN, infinite or negative radiance"):
        color = renderer.render(integrator=integrator, samples=3, pixel_filter="box").color  # 8 x 8 pixels are hit
    assert np.isfinite(color).all() and color.min() >= 0


def test_samples_antialias_edges_and_a_lens_blurs_them_out_of_focus():
    def count_partial_pixels(focus, samples=64):
        camera = tairt.Camera.look_at((1.01, 0, 5), (1.01, 0, 0), fov=10, size=(32, 4), aperture=0.5, focus=focus)
        alpha = create_renderer(create_square(), camera=camera).render(samples=samples, pixel_filter="box").alpha[1]
        return ((alpha > 0) & (alpha < 1)).sum()

    assert (count_partial_pixels(5, samples=1), count_partial_pixels(5)) == (
        0,
        2,
    )  # one pixel at each side of the square
    assert count_partial_pixels(1.5) >= 8
