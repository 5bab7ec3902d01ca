"""An instance with `cast_shadow=False` is visible, and leaves the rest of the image unchanged."""

import numpy as np
import pytest

import tairt
from tairt.rendering import progressive
from tairt.rendering.integrators import shadow_catcher
from tairt.rendering.kernel_selection import select_variant
from tairt.shading.variant import MaterialFeatures
from tests.support.helpers import ARCH, create_cube, create_front_camera, create_scene, create_square

FEATURES = MaterialFeatures(has_microfacets=True, has_mirrors=True, has_glass=True, has_shadowless=True)
MATTE = tairt.Material(color=0.8, specular=0)
GROUND_CAMERA = tairt.Camera.look_at((0, 0.6, 3), (0, 0, 0), size=(16, 16), fov=15)
ROOF_TRANSFORM = tairt.translate((0, 1.5, 0)) @ tairt.scale((2, 0.2, 2))  # outside the view of GROUND_CAMERA
LIGHTS = {
    "point": tairt.PointLight((0, 4, 0), 30),
    "spot": tairt.SpotLight((0, 4, 0), (0, -1, 0), 30),
    "directional": tairt.DirectionalLight((0, -1, 0), 3),
    "area": tairt.AreaLight((0, 4, 0), (0, -1, 0), 2, 10),
    "emissive mesh": (create_cube(), tairt.Material(emission=10), tairt.translate((0, 5, 0))),
    "environment": tairt.AmbientLight(0),
}
LIGHT_CASES = [("path", name) for name in LIGHTS] + [("whitted", name) for name in list(LIGHTS)[:4]]


@pytest.fixture(autouse=True)
def shared_variant(monkeypatch):
    """Render every scene with one kernel per integrator. The path tracer's has layers, and Whitted's has packets."""

    def select_shared_variant(*arguments):
        variant = select_variant(*arguments)
        is_path_traced = variant.integrator.USES_MIS
        return variant._replace(
            materials=FEATURES._replace(has_alpha_test=is_path_traced, has_opacity=is_path_traced),
            estimator=shadow_catcher,
            uses_packets=variant.uses_packets and not is_path_traced,
            has_mesh_lights=is_path_traced,
            has_glass_shadows=False,
        )

    monkeypatch.setattr(progressive, "select_variant", select_shared_variant)


def render_color(scene, integrator, samples=8):
    return tairt.Renderer(scene, ARCH).render(integrator=integrator, samples=samples).color


def assert_roof_has_no_effect(scene, integrator, material=MATTE):
    expected = render_color(scene, integrator)
    roof = scene.add(create_cube(), material, ROOF_TRANSFORM, cast_shadow=False)
    np.testing.assert_allclose(render_color(scene, integrator), expected, rtol=1e-4, atol=1e-6)
    roof.cast_shadow = True
    assert abs(render_color(scene, integrator).mean() / expected.mean() - 1) > 0.05


@pytest.mark.parametrize(("integrator", "light_name"), LIGHT_CASES)
def test_shadowless_instance_occludes_no_light(integrator, light_name):
    environment = 1 if light_name == "environment" else 0
    scene = create_scene((tairt.Plane(), MATTE), LIGHTS[light_name], camera=GROUND_CAMERA, environment=environment)
    assert_roof_has_no_effect(scene, integrator)


def test_shadowless_instance_emits_no_light():
    scene = create_scene((tairt.Plane(), MATTE), camera=GROUND_CAMERA, environment=1)
    assert_roof_has_no_effect(scene, "path", tairt.Material(emission=5))


@pytest.mark.parametrize("integrator", ["whitted", "path"])
def test_shadowless_instance_leaves_no_shadow_on_the_floor(integrator):
    scene = create_scene(LIGHTS["directional"], camera=GROUND_CAMERA, environment=1)
    scene.floor = tairt.Floor((0, 0, 0), radius=20)
    assert_roof_has_no_effect(scene, integrator)


def test_shadow_rays_through_layers_ignore_a_shadowless_instance():
    veil = (create_cube(), tairt.Material(color=0.8, specular=0, opacity=0.3), tairt.translate((0, 3, 0)))
    scene = create_scene((tairt.Plane(), MATTE), veil, LIGHTS["directional"], camera=GROUND_CAMERA)
    assert_roof_has_no_effect(scene, "path")


@pytest.mark.parametrize("integrator", ["whitted", "path"])
def test_camera_and_mirrors_show_a_shadowless_instance(integrator):
    scene = create_scene((create_square(), tairt.Material(color=1, metallic=1, roughness=0)))
    scene.add(tairt.Sphere((-0.5, 0, 2), 0.4), tairt.Unlit((1, 0, 0)), cast_shadow=False)
    scene.add(tairt.Sphere((0.5, 0, 9), 0.4), tairt.Unlit((0, 1, 0)), cast_shadow=False)  # behind the camera
    color = render_color(scene, integrator)
    np.testing.assert_allclose(color[8, [4, 12]], [(1, 0, 0), (0, 1, 0)], atol=0.01)


def test_shadowless_instance_is_visible_inside_rough_glass():
    glass = tairt.Material(color=1, transmission=1, roughness=0.3)
    scene = create_scene((create_cube(), glass), camera=create_front_camera(8, 1), environment=1)
    core = scene.add(tairt.Sphere(radius=0.9), tairt.Unlit((0.5, 0, 0)))
    expected = render_color(scene, "path", 64).mean(axis=(0, 1))
    core.cast_shadow = False
    np.testing.assert_allclose(render_color(scene, "path", 64).mean(axis=(0, 1)), expected, atol=0.01)
    assert expected[1] < 0.2


def test_queries_and_outputs_include_a_shadowless_instance():
    scene = create_scene()
    scene.add(tairt.Sphere(), cast_shadow=False)
    renderer = tairt.Renderer(scene, ARCH)
    assert renderer.render(outputs="instance").instance[8, 8] == 0
    assert renderer._get_device_scene(renderer._take_snapshot()).features.has_shadowless
    assert renderer.occluded((0, 0, 5), (0, 0, -1))
