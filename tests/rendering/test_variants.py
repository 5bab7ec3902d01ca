"""A kernel that is specialized for a scene's features gives the image of the general kernel."""

import numpy as np
import pytest

import tairt
from tairt.rendering import kernel_selection
from tairt.rendering.integrators import shadow_catcher
from tairt.shading.material_table import MaterialTable
from tairt.shading.variant import MaterialFeatures
from tests.support.helpers import create_icosphere, create_renderer, create_square

GENERAL = MaterialFeatures(has_phong=True, has_microfacets=True, has_mirrors=True, has_glass=True, has_textures=True)
CHECKER = tairt.Texture.checker(squares=4)
# One material for each combination of features that materials can require, apart from textures and extensions.
MATERIALS = {
    "": tairt.Unlit(0.4),
    "phong": tairt.Phong(specular=0.4),
    "phong mirrors": tairt.Phong(mirror=0.5, roughness=0.2),
    "phong mirrors glass": tairt.Phong(glass=True, absorption=0.3),
    "microfacets": tairt.Material(roughness=0.4),
    "microfacets mirrors": tairt.Material(metallic=0.5, roughness=0.2),
    "microfacets mirrors glass": tairt.Material(transmission=0.8, roughness=0.3),
    "microfacets textures": tairt.Material(texture=CHECKER, wireframe=1),
}


def render_scene(material, integrator):
    renderer = create_renderer(
        (create_icosphere(smooth=True), material),
        (create_square(), material, tairt.translate((0, -1, 0)) @ tairt.rotate(-90, (1, 0, 0)) @ tairt.scale(3)),
        tairt.PointLight((2, 4, 3), 40),
        tairt.AreaLight((-2, 3, 1), (1, -1, 0), 1, 8),
        camera=tairt.Camera.look_at((0, 2, 5), (0, 0, 0), size=(24, 24)),
        environment=0.3,
    )
    return renderer.render(integrator=integrator, samples=4).color


@pytest.mark.parametrize("integrator", ["whitted", "path"])
@pytest.mark.parametrize("feature_names", MATERIALS)
def test_specialized_variant_matches_general_variant(monkeypatch, feature_names, integrator):
    required_features = []
    compute_features = MaterialTable.features.func

    def record_features(table):
        required_features.append(compute_features(table))
        return required_features[-1]

    monkeypatch.setattr(MaterialTable, "features", property(record_features))
    specialized = render_scene(MATERIALS[feature_names], integrator)
    assert required_features[-1] == MaterialFeatures(**{f"has_{name}": True for name in feature_names.split()})

    monkeypatch.setattr(MaterialTable, "features", GENERAL)
    monkeypatch.setattr(kernel_selection, "radiance_estimator", shadow_catcher)
    general = render_scene(MATERIALS[feature_names], integrator)
    assert general.std() > 0.01
    # On a GPU, the two kernels fuse different products, which can change a few paths.
    assert np.isclose(specialized, general, rtol=1e-3, atol=1e-5).mean() > 0.995


@pytest.mark.parametrize("integrator", ["whitted", "path"])
def test_variant_with_an_alpha_test_matches_the_one_without(any_material, integrator):
    opaque, tested = (tairt.Material(texture=CHECKER, alpha_cutoff=cutoff) for cutoff in (0, 0.5))
    is_close = np.isclose(render_scene(tested, integrator), render_scene(opaque, integrator), rtol=1e-2, atol=1e-4)
    assert is_close.mean() > 0.98  # the alpha test replaces packets by single rays, which round differently
