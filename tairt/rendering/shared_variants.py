"""A few kernel variants that cover all materials, for a batch of models.

Compiling the exact variant of each model would take longer than rendering it. The shared variant is a function of the
exact one alone, so an image does not depend on the models that were rendered before it.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager

from tairt.device.heap import is_in_batch
from tairt.scene.settings import Settings
from tairt.shading.variant import KernelVariant, MaterialFeatures

_PLAIN = MaterialFeatures(has_microfacets=True)
_TEXTURED = _PLAIN._replace(has_mirrors=True, has_textures=True, has_specular_color=True)
_TRANSLUCENT = _TEXTURED._replace(has_alpha_test=True, has_opacity=True)
_COMPLETE = _TRANSLUCENT._replace(has_glass=True, has_thin_glass=True, has_layers=True, has_anisotropy=True)
FEATURE_TIERS = (_PLAIN, _TEXTURED, _TRANSLUCENT, _COMPLETE)  # each includes the previous one


@contextmanager
def share_variants(is_enabled: bool = True) -> Iterator[None]:
    """Make the renders of the block use the shared variants and fewer capacity classes of the heap, if `is_enabled`."""
    token = is_in_batch.set(is_enabled)
    try:
        yield
    finally:
        is_in_batch.reset(token)


def widen_variant(variant: KernelVariant, settings: Settings) -> KernelVariant:
    """Return the shared variant that includes `variant` inside `share_variants`, and otherwise `variant`."""
    if not is_in_batch.get():
        return variant
    is_path_traced = settings.integrator == "path"
    required = variant.materials._replace(has_mirrors=variant.materials.has_mirrors and not is_path_traced)
    tiers = FEATURE_TIERS[1:] if variant.has_mesh_lights else FEATURE_TIERS
    features = next((tier for tier in tiers if all(map(operator.ge, tier, required))), None)
    if features is None:  # it has a feature that no model file gives
        return variant
    sees_through_glass = features.has_glass and settings.see_through_glass
    return variant._replace(
        materials=features,
        uses_packets=variant.uses_packets and not features.has_alpha_test,
        has_mesh_lights=is_path_traced and features is not _PLAIN,
        has_panes=sees_through_glass,
        has_glass_shadows=variant.has_glass_shadows or (sees_through_glass and not is_path_traced),
        has_nested_media=sees_through_glass,
    )


def widen_aov_variant(variant: KernelVariant) -> KernelVariant:
    """Return `variant`, of a kernel that computes only AOVs, with textures inside `share_variants`."""
    if not is_in_batch.get():
        return variant
    return variant._replace(materials=variant.materials._replace(has_textures=True))
