"""Sheen, clearcoat, specular color, anisotropy and thin glass in rendered images. test_bsdf.py has the BSDF alone."""

import numpy as np
import pytest

import tairt
from tairt import Material, Phong
from tairt.core.color import decode_srgb
from tairt.rendering import progressive
from tairt.rendering.kernel_selection import select_variant
from tairt.shading.variant import MaterialFeatures
from tests.support.helpers import create_front_camera, create_renderer, create_square

pytestmark = pytest.mark.parametrize("integrator", ["whitted", "path"])
ALL_FEATURES = MaterialFeatures._make(
    name not in ("has_alpha_test", "has_opacity") for name in MaterialFeatures._fields
)
BLACK = {"color": 0, "specular": 0}
NARROW_CAMERA = create_front_camera(4, 1e-3)
SKY = np.random.default_rng(0).random((8, 16, 3))


@pytest.fixture(autouse=True)
def shared_variant(monkeypatch):
    """Use one kernel per integrator, with every lobe. Its glass occludes shadow rays; see test_transparency.py."""
    flags = {"has_panes": False, "has_glass_shadows": False, "has_mesh_lights": False, "materials": ALL_FEATURES}
    monkeypatch.setattr(progressive, "select_variant", lambda *arguments: select_variant(*arguments)._replace(**flags))


WHITE_MATERIALS = {
    "specular color": Material(color=1, roughness=0.3, specular_color=10, specular=0.8),
    "sheen": Material(color=1, sheen_color=1, sheen_roughness=0.5),
    "smooth clearcoat": Material(color=1, metallic=1, roughness=0.4, clearcoat=1),
    "rough clearcoat": Material(color=1, clearcoat=1, clearcoat_roughness=0.22),
    "anisotropy": Material(color=1, metallic=1, roughness=0.2, anisotropy=0.8, anisotropy_rotation=30),
    "thin glass": Material(color=1, transmission=1, roughness=0, thin=True),
    "rough thin glass": Material(color=1, transmission=1, roughness=0.6, thin=True),
    "index-matched glass": Material(color=1, transmission=1, roughness=0.3, ior=1),
    "rough metal and glass": Material(color=1, metallic=0.5, transmission=0.5, roughness=1),
    "layers on glass": Material(color=1, transmission=1, roughness=0, clearcoat=1, sheen_color=1, sheen_roughness=0.3),
    "texture above 1": Material(color=1, metallic=0.5, texture=np.full((1, 1, 3), 3.0)),
    "phong glass": Phong(glass=True),
    "phong mirror": Phong(diffuse=1, mirror=0.7),
}


@pytest.mark.parametrize("name", WHITE_MATERIALS)
def test_white_furnace_conserves_energy(integrator, name):
    # At 8 x 8 pixels, the long paths in that material give the mean a standard deviation of 0.02.
    camera = create_front_camera(48 if (name, integrator) == ("rough metal and glass", "path") else 8)
    renderer = create_renderer((tairt.Sphere(), WHITE_MATERIALS[name]), camera=camera, environment=1)
    frame = renderer.render(integrator=integrator, samples=512 if integrator == "path" else 16, max_bounces=64)
    assert frame.color[frame.alpha > 0.5].mean() == pytest.approx(1, abs=0.015)


TEXEL = np.array([[[200, 140, 90, 170]]], np.uint8)
RED, GREEN, BLUE, ALPHA = TEXEL[0, 0] / 255
SRGB = decode_srgb(TEXEL[0, 0, :3] / 255)
ALL_LOBES = {
    "color": 0.3,
    "roughness": 0.2,
    "transmission": 0.5,
    "thin": True,
    "specular_color": 8,
    "sheen_color": 1,
    "sheen_roughness": 0.6,
    "clearcoat": 1,
    "clearcoat_roughness": 0.2,
    "anisotropy": 0.8,
    "anisotropy_rotation": 20,
}
EQUIVALENT_FACTORS = {
    "transmission_texture": {"transmission": 0.5 * RED},
    "specular_texture": {"specular": ALPHA},
    "specular_color_texture": {"specular_color": 8 * SRGB},
    "sheen_color_texture": {"sheen_color": SRGB},
    "sheen_roughness_texture": {"sheen_roughness": 0.6 * ALPHA},
    "clearcoat_texture": {"clearcoat": RED},
    "clearcoat_roughness_texture": {"clearcoat_roughness": 0.2 * GREEN},
    "anisotropy_texture": {
        "anisotropy": 0.8 * BLUE,
        "anisotropy_rotation": 20 + np.degrees(np.arctan2(2 * GREEN - 1, 2 * RED - 1)),
    },
}


@pytest.fixture(scope="module")
def sphere_renderer():
    """Return one renderer for many materials, so that it builds the anisotropic albedo tables once."""
    return create_renderer(tairt.Sphere(), environment=SKY)


@pytest.mark.parametrize("name", EQUIVALENT_FACTORS)
def test_texture_multiplies_its_factor_by_the_specified_channels(sphere_renderer, integrator, name):
    def render_sphere(parameters):
        sphere_renderer.scene.instances[0].material = Material(**ALL_LOBES | parameters)
        return sphere_renderer.render(integrator=integrator, samples=2).color

    textured = render_sphere({name: TEXEL})
    assert np.isclose(textured, render_sphere(EQUIVALENT_FACTORS[name]), rtol=2e-3, atol=1e-4).mean() > 0.98
    assert np.isclose(textured, render_sphere({}), rtol=2e-3, atol=1e-4).mean() < 0.7


@pytest.mark.parametrize("rotation", [0, 30, 120])
def test_highlight_is_stretched_from_u_toward_v_by_the_rotation(integrator, rotation):
    material = Material(metallic=1, roughness=0.2, anisotropy=0.5, anisotropy_rotation=rotation)
    renderer = create_renderer((create_square(), material), tairt.PointLight((0, 0, 2), 1))
    weights = renderer.render(integrator=integrator, samples=16).color[::-1, :, 0]
    y, x = np.indices(weights.shape) - 7.5
    angle = 0.5 * np.degrees(np.angle((weights * (x + 1j * y) ** 2).sum()))
    assert (angle - rotation + 90) % 180 - 90 == pytest.approx(0, abs=2)


@pytest.mark.parametrize("side", [1, -1])
def test_clearcoat_reflects_around_its_own_normal_map_only(integrator, side):
    tilted = np.array([[[0.5 + 0.5 * np.sin(np.pi / 8), 0.5, 0.5 + 0.5 * np.cos(np.pi / 8)]]])

    def render_reflection(**parameters):
        """Return the color of the reflection, which is red along the surface's normal and green at 45 degrees."""
        renderer = create_renderer(
            (create_square(), Material(**BLACK, clearcoat=1, **parameters)),
            (tairt.Sphere((0, 0, 9 * side)), tairt.Unlit((1, 0, 0))),
            (tairt.Sphere((9 * side, 0, 9 * side)), tairt.Unlit((0, 1, 0))),
            camera=tairt.Camera.look_at((0, 0, 5 * side), (0, 0, 0), size=(4, 4), ortho_height=1e-3),
        )
        return renderer.render(integrator=integrator, samples=4).color.mean(axis=(0, 1))

    np.testing.assert_allclose(render_reflection(normal_texture=tilted), [0.04, 0, 0], atol=1e-4)
    np.testing.assert_allclose(render_reflection(clearcoat_normal_texture=tilted), [0, 0.04, 0], atol=1e-4)
    flattened = render_reflection(clearcoat_normal_texture=tilted, clearcoat_normal_scale=0)
    np.testing.assert_allclose(flattened, [0.04, 0, 0], atol=1e-4)


def test_clearcoat_dims_emission(integrator):
    renderer = create_renderer((create_square(), Material(**BLACK, emission=1, clearcoat=0.5)), camera=NARROW_CAMERA)
    np.testing.assert_allclose(renderer.render(integrator=integrator, samples=1).color, 0.98, rtol=1e-4)


@pytest.mark.parametrize(
    "parameters", [{"sheen_color": 1, "sheen_roughness": 1}, {"clearcoat": 1, "clearcoat_roughness": 0.7}]
)
def test_layer_over_a_smooth_black_base_reflects_a_point_light(integrator, parameters):
    def render_square(roughness):
        material = Material(**BLACK, roughness=roughness, **parameters)
        lights = [tairt.SpotLight((3, 0, 2), (-3, 0, -2), 50), tairt.AreaLight((0, 0, -9), (0, 0, 1), 1, 1)]
        renderer = create_renderer((create_square(), material), *lights, camera=NARROW_CAMERA, environment=1e-3)
        return renderer.render(integrator=integrator, samples=4).color.mean()

    assert render_square(0) == pytest.approx(render_square(0.5), rel=1e-3)
    assert render_square(0) > 0.01


def test_pane_shows_what_is_straight_behind_it(integrator):
    color = np.array([1, 0.5, 0.25])
    pane = Material(color=color, transmission=1, roughness=0, thin=True)
    renderer = create_renderer(
        (create_square(), pane, tairt.rotate(60, (0, 1, 0))),
        (tairt.Sphere((0, 0, -9), 0.1), tairt.Unlit(1)),
        camera=NARROW_CAMERA,
    )
    expected = (1 - 0.08919) / (1 + 0.08919) * color
    np.testing.assert_allclose(
        renderer.render(integrator=integrator, samples=256).color.mean(axis=(0, 1)), expected, rtol=0.01
    )


def test_plain_materials_look_the_same_without_the_extensions_in_the_kernel(any_material, monkeypatch, integrator):
    materials = [Material(metallic=0.4, roughness=0.3), Material(transmission=1), Phong(specular=0.3, mirror=0.2)]
    spheres = [(tairt.Sphere((0.7 * k - 0.7, 0, 0), 0.35), material) for k, material in enumerate(materials)]
    renderer = create_renderer(*spheres, environment=SKY)
    general = renderer.render(integrator=integrator, samples=4).color
    monkeypatch.setattr(progressive, "select_variant", select_variant)
    specialized = renderer.render(integrator=integrator, samples=4).color
    assert np.isclose(specialized, general, rtol=1e-3, atol=1e-5).mean() > 0.99
