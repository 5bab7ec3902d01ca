"""Opacity, panes, shadows through glass, nested media, and glass in front of a background."""

import numpy as np
import pytest
import trimesh

import tairt
from tairt.rendering import progressive
from tairt.rendering.kernel_selection import select_variant
from tairt.shading.variant import MaterialFeatures
from tests.support.helpers import ARCH, create_front_camera, create_renderer, create_square

INTEGRATORS = ["whitted", "path"]
FEATURES = MaterialFeatures(
    has_microfacets=True, has_mirrors=True, has_glass=True, has_thin_glass=True, has_alpha_test=True, has_opacity=True
)
LAYER_FLAGS = ("has_panes", "has_glass_shadows", "has_nested_media")
GROUND = (tairt.Plane(), tairt.Material(color=0.05, specular=0))
GROUND_CAMERA = tairt.Camera.look_at((0, 1, 0.01), (0, 0, 0), size=(16, 16), fov=10)
SUN = tairt.DirectionalLight((0, -1, 0), 3)
PANE_TRANSMITTANCE = 0.923  # for an index of 1.5, at normal incidence


@pytest.fixture
def shared_variant(monkeypatch):
    """Render every scene with one kernel per integrator and estimator."""

    def select_shared_variant(*arguments):
        flags = dict.fromkeys(LAYER_FLAGS, True)
        return select_variant(*arguments)._replace(
            materials=FEATURES, uses_packets=False, has_environment=True, **flags
        )

    monkeypatch.setattr(progressive, "select_variant", select_shared_variant)


pytestmark = pytest.mark.usefixtures("shared_variant")


def create_glass(**options):
    return tairt.Material(**{"color": 1, "transmission": 1, "roughness": 0} | options)


def create_slab(lower_z, upper_z, half_size=9):
    return trimesh.creation.box(bounds=[(-half_size, -half_size, lower_z), (half_size, half_size, upper_z)])


def create_roof(material, is_solid=False):
    shape = create_slab(0, 0.1, 1) if is_solid else create_square()
    return shape, material, tairt.translate((0, 2, 0)) @ tairt.rotate(-90, (1, 0, 0)) @ tairt.scale((300, 300, 1))


def render_mean(*items, integrator="path", samples=64, environment=1e-9, camera=None, **options):
    renderer = create_renderer(*items, environment=environment, camera=camera or create_front_camera(height=1))
    frame = renderer.render(integrator=integrator, samples=samples if integrator == "path" else 1, **options)
    return frame.color.mean(axis=(0, 1))


def measure_roof_transmittance(roofs, lights, **options):
    options["camera"] = GROUND_CAMERA
    return render_mean(GROUND, *roofs, *lights, **options) / render_mean(GROUND, *lights, **options)


@pytest.mark.parametrize("integrator", INTEGRATORS)
@pytest.mark.parametrize("opacity", [0, 0.3, 1])
def test_opacity_blends_an_unlit_surface_with_the_background(integrator, opacity):
    renderer = create_renderer(
        (create_square(), tairt.Unlit(0.2, opacity=opacity)), environment=1, camera=create_front_camera(height=1)
    )
    frame = renderer.render(integrator=integrator, samples=64 if integrator == "path" else 1)
    # Whitted's single samples include points on the square's diagonal, which must count once.
    np.testing.assert_allclose(frame.color, 1 - 0.8 * opacity, atol=0.02 if integrator == "path" else 1e-5)
    np.testing.assert_allclose(frame.alpha, opacity, atol=0.02)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_opacity_is_the_product_of_the_factor_the_texture_and_the_vertex_opacity(integrator):
    square = create_square()
    mesh = tairt.Mesh(square.vertices, square.faces, opacity=np.full(4, 0.8))
    material = tairt.Unlit(0, opacity=0.5, opacity_texture=np.full((2, 2, 4), 0.6))
    assert render_mean((mesh, material), integrator=integrator, environment=1) == pytest.approx(1 - 0.24, abs=0.005)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_layers_use_no_bounce(integrator):
    layers = [(create_square(), tairt.Unlit(0, opacity=0.02), tairt.translate((0, 0, -k))) for k in range(80)]
    color = render_mean(*layers, integrator=integrator, environment=1, max_bounces=1)
    assert color == pytest.approx(0.98**80, abs=0.01)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_both_sides_of_a_sphere_are_partly_opaque(integrator):
    color = render_mean((tairt.Sphere(radius=3), tairt.Unlit(0, opacity=0.5)), integrator=integrator, environment=1)
    assert color == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("shape", [create_square(), tairt.Sphere(), tairt.Plane(normal=(0, 0, 1))])
@pytest.mark.parametrize(("opacity", "is_labeled"), [(0, False), (0.49, False), (0.5, True)])
def test_labels_and_queries_have_the_surfaces_that_are_at_least_half_opaque(shape, opacity, is_labeled):
    renderer = create_renderer((shape, tairt.Material(opacity=opacity)))
    assert np.isfinite(renderer.render(outputs="depth").depth[8, 8]) == is_labeled
    assert renderer.occluded((0, 0.1, 5), (0, 0, -1)) == is_labeled


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_opacity_applies_to_shadows(integrator):
    roof = create_roof(tairt.Unlit(0, opacity=0.3))
    assert measure_roof_transmittance([roof, roof], [SUN], integrator=integrator) == pytest.approx(0.7, abs=1e-3)


@pytest.mark.parametrize("integrator", INTEGRATORS)
@pytest.mark.parametrize("light", [SUN, tairt.PointLight((0, 9, 0), 100)])
@pytest.mark.parametrize("roughness", [0, 0.1])
@pytest.mark.parametrize("is_solid", [False, True])
def test_delta_light_passes_through_a_pane_or_a_slab_once(integrator, light, roughness, is_solid):
    roof = create_roof(create_glass(thin=not is_solid, roughness=roughness), is_solid)
    ratio = measure_roof_transmittance([roof], [light], integrator=integrator)
    assert ratio == pytest.approx(PANE_TRANSMITTANCE, abs=0.012)


@pytest.mark.parametrize("is_solid", [False, True])
def test_area_light_passes_through_a_pane_or_a_slab_once(is_solid):
    roof = create_roof(create_glass(thin=not is_solid), is_solid)
    ratio = measure_roof_transmittance([roof], [tairt.AreaLight((0, 9, 0), (0, -1, 0), 8, 5)], samples=512)
    assert ratio == pytest.approx(PANE_TRANSMITTANCE, abs=0.02)


def test_area_light_before_a_pane_does_not_depend_on_its_color():
    light = tairt.AreaLight((0, 1.5, 0), (0, -1, 0), 6, 5)
    tinted, black = (
        render_mean(GROUND, light, create_roof(create_glass(thin=True, color=color)), camera=GROUND_CAMERA, samples=512)
        for color in ((0.2, 0.5, 0.9), 0)
    )
    assert tinted / black == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("roughness", [0, 0.1])
def test_pane_over_a_white_floor_conserves_energy(roughness):
    roof = create_roof(create_glass(thin=True, roughness=roughness, opacity=0.8))
    floor = (tairt.Plane(), tairt.Material(color=1, specular=0))
    color = render_mean(floor, roof, environment=1, camera=GROUND_CAMERA, max_bounces=32, samples=256)
    assert color == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_shadow_of_a_slab_has_its_color_and_its_absorption(integrator):
    roof = create_roof(create_glass(color=(1, 0.5, 1), absorption=(0, 0, 7)), is_solid=True)
    expected = PANE_TRANSMITTANCE * np.array([1, 0.25, np.exp(-0.7)])
    assert measure_roof_transmittance([roof], [SUN], integrator=integrator) == pytest.approx(expected, abs=0.012)


def create_water_in_glass(overlap, ice_ior):
    """Return layers of glass, water with ice in it, and glass. The water absorbs red over a length of 1."""
    glass = create_glass(ior=1.5)
    return [
        (create_slab(1, 2), glass),
        (create_slab(-1 - overlap, 1 + overlap, 8), create_glass(ior=1.33, absorption=(0.5, 0, 0))),
        (create_slab(-0.5, 0.5, 7), create_glass(ior=ice_ior)),
        (create_slab(-2, -1), glass),
    ]


@pytest.mark.parametrize("integrator", INTEGRATORS)
@pytest.mark.parametrize("overlap", [-1e-5, -2e-6, 0, 2e-6, 1e-5, 0.002])
@pytest.mark.parametrize("ice_ior", [1.31, 1])
def test_nested_media_reflect_by_the_ratio_of_their_indices(integrator, overlap, ice_ior):
    wall = (tairt.Plane((0, 0, -3), (0, 0, 1)), tairt.Unlit(1))
    color = render_mean(*create_water_in_glass(overlap, ice_ior), wall, integrator=integrator, max_bounces=12)
    indices = np.array([1, 1.5, 1.33, ice_ior, 1.33, 1.5, 1])
    reflectances = (np.diff(indices) / (indices[1:] + indices[:-1])) ** 2
    transmittance = 1 / (1 + (reflectances / (1 - reflectances)).sum())  # with all interreflections
    assert color == pytest.approx(transmittance * np.array([np.exp(-0.5), 1, 1]), abs=0.008)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_body_inside_a_medium_of_the_same_index_is_invisible(integrator):
    stripe = (create_square(), tairt.Unlit(1), tairt.translate((1, 0, -3)))
    water = (create_slab(-1, 1), create_glass(ior=1.33))
    ball = (tairt.Sphere((0.2, 0, 0), 0.8), create_glass(ior=1.33))
    images = [
        create_renderer(stripe, water, *balls, environment=1e-9).render(integrator=integrator, samples=64).color
        for balls in ([], [ball])
    ]
    assert np.abs(images[0] - images[1]).mean() < 0.01


@pytest.mark.parametrize("integrator", INTEGRATORS)
@pytest.mark.parametrize(
    ("options", "min_color"), [({"ior": 1}, 0.995), ({}, 0.92), ({"thin": True}, 0.85), ({"roughness": 0.3}, 0.85)]
)
def test_clear_glass_shows_the_studio_background(integrator, options, min_color):
    scene = tairt.in_studio(tairt.Sphere(), material=create_glass(**options), size=(32, 32), view=(0, 0))
    scene.lights[0].radiance = 1e-9  # whose shadow the glass would show
    renderer = tairt.Renderer(scene, ARCH)
    opaque, transparent = (
        renderer.render(integrator=integrator, samples=64, denoise=False, transparent=flag) for flag in (False, True)
    )
    assert min_color < opaque.color[10:15, 13:19].mean() < 1.02
    assert transparent.alpha[10:15, 13:19].mean() < 1.02 - min_color
    np.testing.assert_allclose(transparent.color + 1 - transparent.alpha[..., None], opaque.color, atol=1e-4)


def test_floor_and_its_shadow_are_the_same_behind_index_matched_glass():
    scene = tairt.in_studio(tairt.Sphere(), size=(32, 32), view=(0, 40))
    renderer = tairt.Renderer(scene, ARCH)
    expected = renderer.render(samples=128, denoise=False).color
    pane_transform = scene.camera.world_from_camera @ tairt.translate((0, 0, 0.01)) @ tairt.scale(0.01)
    scene.add(create_square(), create_glass(ior=1, thin=True), pane_transform)
    assert np.abs(renderer.render(samples=128, denoise=False).color - expected).mean() < 0.005


@pytest.mark.parametrize(
    ("items", "options", "expected_flags"),
    [
        ([(tairt.Sphere(), create_glass())], {}, set()),
        ([(tairt.Sphere(), create_glass())], {"integrator": "whitted"}, {"has_glass_shadows"}),
        ([(tairt.Sphere(), create_glass()), SUN], {}, {"has_glass_shadows"}),
        ([(tairt.Sphere(), create_glass()), SUN], {"see_through_glass": False}, set()),
        ([(tairt.Sphere(), create_glass(roughness=0.5)), SUN], {}, set()),
        ([(tairt.Sphere(), create_glass(thin=True))], {}, {"has_panes"}),
        ([(tairt.Sphere(), create_glass()), (tairt.Sphere((3, 0, 0)), create_glass(ior=1.3))], {}, set()),
        (create_water_in_glass(0, 1)[:2], {}, {"has_nested_media"}),
    ],
)
def test_variant_has_only_the_layer_features_of_its_scene(monkeypatch, items, options, expected_flags):
    class VariantSelectedError(Exception):
        pass

    def report_variant(*arguments):
        raise VariantSelectedError(select_variant(*arguments))

    monkeypatch.setattr(progressive, "select_variant", report_variant)
    with pytest.raises(VariantSelectedError) as caught:
        create_renderer(*items).render(**{"integrator": "path"} | options)
    assert {name for name in LAYER_FLAGS if getattr(caught.value.args[0], name)} == expected_flags
