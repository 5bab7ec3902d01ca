import itertools

import numpy as np
import pytest

import tairt
from tairt.rendering.shared_variants import FEATURE_TIERS, share_variants, widen_variant
from tairt.shading.variant import KernelVariant, MaterialFeatures
from tests.support.helpers import ARCH, create_icosphere

MODEL_FEATURES = [name for name in MaterialFeatures._fields if name not in ("has_phong", "has_shadowless")]


@pytest.mark.parametrize("integrator", ["path", "whitted"])
def test_four_shared_variants_include_every_combination_of_materials(integrator):
    settings = tairt.Settings(integrator=integrator)
    shared_variants = set()
    for *flags, has_emission in itertools.product((False, True), repeat=len(MODEL_FEATURES) + 1):
        features = MaterialFeatures(**dict(zip(MODEL_FEATURES, flags, strict=True)))
        has_mesh_lights = has_emission and integrator == "path"
        variant = KernelVariant(64, not features.has_alpha_test, features, has_mesh_lights=has_mesh_lights)
        assert widen_variant(variant, settings) is variant
        with share_variants():
            shared = widen_variant(variant, settings)
        missing_names = {name for name in MODEL_FEATURES if getattr(features, name) > getattr(shared.materials, name)}
        assert missing_names <= ({"has_mirrors"} if integrator == "path" else set())
        assert shared.has_mesh_lights >= has_mesh_lights
        shared_variants.add(shared)
    assert len(shared_variants) == 4


def test_variant_with_unused_textures_and_mesh_lights_gives_the_same_image(monkeypatch):
    scene = tairt.in_studio(create_icosphere(), floor=False, size=(16, 16))
    renderer = tairt.Renderer(scene, ARCH)
    expected = renderer.render(samples=16)
    monkeypatch.setattr("tairt.rendering.shared_variants.FEATURE_TIERS", FEATURE_TIERS[1:])
    with share_variants():
        actual = renderer.render(samples=16)
    np.testing.assert_allclose(actual.alpha, expected.alpha, atol=1e-5)
    np.testing.assert_allclose(actual.color, expected.color, atol=2e-3)
