"""The BSDF: a sum of four base lobes, which are diffuse, specular, mirror and glass, under sheen and a clearcoat.

`evaluate_bsdf` includes the cosine and excludes delta lobes. `sample_bsdf` returns that value over the pdf.
Directions are unit vectors in world space that point away from the surface, and pdfs are per solid angle.
`features` is the scene's `MaterialFeatures`. `bsdf_setup.py` turns a material into the lobes.
"""

import functools
import math
from enum import IntEnum

from tairt.device.math import build_orthonormal_basis, fast_pow, fast_sincos, normalize
from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Mat3, Static, Vec2, Vec3, macro, struct
from tairt.shading import glass, microfacet
from tairt.shading.bsdf_setup import LobeType
from tairt.shading.clearcoat import ClearcoatLobe, evaluate_clearcoat
from tairt.shading.sampling.distributions import remap_sample
from tairt.shading.sampling.warps import sample_spherical_cap
from tairt.shading.sheen import SHEEN_PDF, SheenLobe, evaluate_sheen
from tairt.shading.variant import MaterialFeatures

# Reflection is sampled at most this many times as often as its reflectance, so that glass without any has no noise.
MAX_REFLECTION_OVERSAMPLING = 32


class Lobe(IntEnum):
    DIFFUSE = 0
    SPECULAR = 1
    MIRROR = 2
    GLASS = 3
    CLEARCOAT = 4
    SHEEN = 5


class Bsdf(Record):
    normal: Vec3  # the shading normal
    wo: Vec3
    diffuse: Vec3
    specular_f0: Vec3
    specular_f90: Vec3
    specular_albedo: Vec3
    lobe_type: ti.i32
    alpha: ti.f32  # of the specular lobe and of GGX glass; 0 for a delta lobe
    exponent: ti.f32  # of a Blinn-Phong lobe
    mirror: Vec3
    jitter_width: ti.f32  # `Phong.roughness`, for its mirror and its glass
    glass: ti.f32  # the fraction of the light that the glass lobe receives
    ambient: Vec3
    # The inputs of `initialize_bsdf`, as in `MaterialSample`:
    tint: Vec3
    color: Vec3
    metallic: ti.f32
    roughness: ti.f32


class Anisotropy(Record):
    tangent_alpha: ti.f32  # `alpha` then applies along the bitangent
    # The inputs, as in `MaterialSample`:
    anisotropy: ti.f32
    tangent: Vec3


@macro
@functools.cache
def get_bsdf_type(features: MaterialFeatures) -> type[Bsdf]:
    """Return the record with the fields that `features` require."""
    is_required = {
        glass.GlassLobe: features.has_glass,
        glass.ThinGlass: features.has_thin_glass,
        glass.SpecularColor: features.has_specular_color,
        SheenLobe: features.has_layers,
        ClearcoatLobe: features.has_layers,
        Anisotropy: features.has_anisotropy,
    }
    return type("Bsdf", (*filter(is_required.get, is_required), Bsdf), {})


@macro
def _is_lambertian(features: MaterialFeatures) -> bool:
    return not (features.has_microfacets or features.has_phong)


@struct
class BsdfSample:
    wi: Vec3
    weight: Vec3  # the BSDF times the cosine over the pdf
    pdf: ti.f32  # 0 for a delta lobe
    is_transmission: ti.i32


@ti.func
def _compute_lobe_probabilities(bsdf: Static, features: Static) -> Static:
    """Return the probabilities with which `sample_bsdf` selects each `Lobe`. Without layers, it has only the base's."""
    weights = ti.Vector.zero(ti.f32, 1 + (Lobe.SHEEN if ti.static(features.has_layers) else Lobe.GLASS))
    weights[Lobe.DIFFUSE] = bsdf.diffuse.sum()
    weights[Lobe.SPECULAR] = bsdf.specular_albedo.sum()
    weights[Lobe.MIRROR] = bsdf.mirror.sum()
    weights[Lobe.GLASS] = 3 * bsdf.glass
    if ti.static(features.has_layers):
        weights[Lobe.CLEARCOAT] = 3 * bsdf.clearcoat_albedo
        weights[Lobe.SHEEN] = bsdf.sheen_albedo.sum()
    return weights * (1 / ti.max(weights.sum(), 1e-30))


@ti.func
def has_only_delta_lobes(bsdf: Static, features: Static) -> ti.u1:
    """Return whether `evaluate_bsdf` is 0 for every direction, so that light samples are useless."""
    total = bsdf.alpha + bsdf.diffuse.sum()
    if ti.static(features.has_layers):
        total += bsdf.clearcoat_alpha + bsdf.sheen_albedo.sum()
    return ti.static(features.has_mirrors) and total == 0


@ti.func
def is_reflected(bsdf: Static, wi: Vec3, features: Static) -> ti.u1:
    """Return whether the light from `wi` that `evaluate_bsdf` scatters stays on the side of `wo`."""
    is_reflection = bsdf.normal.dot(wi) > 0
    if ti.static(features.has_layers):
        is_reflection |= bsdf.glass == 0  # a clearcoat also reflects light from below the base's shading normal
    return is_reflection


@ti.func
def _build_frame(bsdf: Static, features: Static) -> Mat3:
    """Return the rotation from the base's frame, whose tangent is x and whose normal is z, to world space."""
    if ti.static(features.has_anisotropy):
        return ti.Matrix.cols([bsdf.tangent, bsdf.normal.cross(bsdf.tangent), bsdf.normal])
    return build_orthonormal_basis(bsdf.normal)


@ti.func
def get_alphas(bsdf: Static, features: Static) -> Vec2:
    """Return the base's alpha along the tangent, which is the larger one, and along the bitangent."""
    if ti.static(features.has_anisotropy):
        return Vec2(bsdf.tangent_alpha, bsdf.alpha)
    return Vec2(bsdf.alpha)


@ti.func
def _evaluate_base_ggx(bsdf: Static, wi: Static, wm: Static, features: Static) -> "tuple[ti.f32, ti.f32]":
    if ti.static(features.has_anisotropy):
        frame = _build_frame(bsdf, features)
        return microfacet.evaluate_anisotropic_ggx(bsdf.wo @ frame, wi @ frame, wm @ frame, get_alphas(bsdf, features))
    return microfacet.evaluate_ggx(bsdf.normal, bsdf.wo, wi, wm, bsdf.alpha)


@ti.func
def evaluate_bsdf(bsdf: Static, wi: Vec3, features: Static) -> "tuple[Vec3, ti.f32]":
    """Return the BSDF times the cosine for light from `wi`, and the pdf with which `sample_bsdf` returns `wi`.

    It has no branch, so that a loop over lanes is vectorized.
    """
    if ti.static(_is_lambertian(features)):
        cosine_pdf = ti.select(bsdf.normal.dot(wi) > 0, bsdf.normal.dot(wi) * (1 / math.pi), 0.0)
        return bsdf.diffuse * cosine_pdf, cosine_pdf
    normal = bsdf.normal
    wo = bsdf.wo
    probabilities = _compute_lobe_probabilities(bsdf, features)
    cos_theta_i = normal.dot(wi)
    is_reflection = cos_theta_i > 0

    # Find the microfacet normal.
    wm = wo + wi
    if ti.static(features.has_glass and features.has_microfacets):
        transmitted = bsdf.eta * wi
        if ti.static(features.has_thin_glass):
            transmitted = ti.select(glass.is_thin(bsdf, features), glass.mirror_in_surface(bsdf, wi), transmitted)
        wm = wo + ti.select(is_reflection, wi, transmitted)
        wm *= ti.select(wm.dot(normal) < 0, -1, 1)
    wm *= 1 / ti.max(wm.norm(), 1e-20)
    wo_dot_wm = wo.dot(wm)
    visible_ndf, g2_over_g1 = _evaluate_base_ggx(bsdf, wi, wm, features)

    # Add the lobes that reflect around the shading normal.
    specular = Vec3(0)
    if ti.static(features.has_phong):
        specular = bsdf.specular_f0 * (fast_pow(normal.dot(wm), bsdf.exponent) * (1 / math.pi))
    if ti.static(features.has_microfacets):
        reflectance = ti.math.mix(bsdf.specular_f0, bsdf.specular_f90, microfacet.compute_schlick_weight(wo_dot_wm))
        specular = ti.select(bsdf.lobe_type == LobeType.GGX, reflectance * (0.25 * visible_ndf * g2_over_g1), specular)
    value = bsdf.diffuse * (cos_theta_i * (1 / math.pi)) + specular
    pdf = probabilities[Lobe.DIFFUSE] * cos_theta_i * (1 / math.pi) + 0.25 * probabilities[Lobe.SPECULAR] * visible_ndf
    if ti.static(features.has_layers):
        value += evaluate_sheen(bsdf, wi)
        pdf += probabilities[Lobe.SHEEN] * SHEEN_PDF
    value = ti.select(is_reflection, value, 0.0)
    pdf = ti.select(is_reflection, pdf, 0.0)

    if ti.static(features.has_glass and features.has_microfacets):
        eta = bsdf.eta
        fresnel = glass.evaluate_glass_fresnel(bsdf, wo_dot_wm, features)[0]
        wi_dot_wm = wi.dot(wm)
        jacobian = wo_dot_wm * ti.max(-wi_dot_wm, 0) * eta * eta / ti.max((wo_dot_wm + eta * wi_dot_wm) ** 2, 1e-12)
        jacobian = ti.select(is_reflection | glass.is_thin(bsdf, features), 0.25, jacobian)
        direction_pdf = ti.select((bsdf.has_rough_glass != 0) & (wo_dot_wm > 0), visible_ndf * jacobian, 0.0)
        transmittance = ti.max(1 - fresnel.max(), 0)
        color = ti.select(is_reflection, fresnel, transmittance * glass.compute_transmission_scale(bsdf, features))
        value += bsdf.glass * bsdf.glass_compensation * direction_pdf * g2_over_g1 * color
        pdf += probabilities[Lobe.GLASS] * direction_pdf * ti.select(is_reflection, fresnel.max(), transmittance)

    if ti.static(features.has_layers):
        clearcoat_value, clearcoat_pdf = evaluate_clearcoat(bsdf, wi)
        is_outside = is_reflected(bsdf, wi, features)
        value += ti.select(is_outside, clearcoat_value, 0.0)
        pdf += ti.select(is_outside, probabilities[Lobe.CLEARCOAT] * clearcoat_pdf, 0.0)
    return value, pdf


@ti.func
def compute_straight_transmittance(bsdf: Static, features: Static) -> Vec3:
    """Return the fraction of the light that smooth glass transmits, at one interface of a solid or at a pane."""
    fresnel = glass.evaluate_glass_fresnel(bsdf, ti.min(ti.abs(bsdf.normal.dot(bsdf.wo)), 1), features)[0]
    return bsdf.glass * ti.max(1 - fresnel.max(), 0) * bsdf.glass_tint


@ti.func
def jitter_direction(bsdf: Static, direction: Vec3, u: Static) -> Vec3:
    """Return `direction`, offset within a perpendicular square of side `jitter_width`."""
    return normalize(build_orthonormal_basis(direction) @ Vec3(bsdf.jitter_width * (u - 0.5), 1))


@ti.func
def sample_microfacet_normal(bsdf: Static, lobe: ti.i32, u: Static, features: Static) -> Vec3:
    """Return a visible normal of the `Lobe` `lobe`. For the diffuse lobe and sheen, return the direction itself."""
    world_from_local = _build_frame(bsdf, features)
    alphas = get_alphas(bsdf, features)
    if ti.static(features.has_layers):
        clearcoat_frame = build_orthonormal_basis(bsdf.clearcoat_normal)
        world_from_local = ti.select(lobe == Lobe.CLEARCOAT, clearcoat_frame, world_from_local)
        alphas = ti.select(lobe == Lobe.CLEARCOAT, bsdf.clearcoat_alpha, alphas)
    # At normal incidence and alpha = 1, visible normals have a cosine distribution, so one warp serves these lobes.
    is_diffuse = lobe == Lobe.DIFFUSE
    local_wo = ti.select(is_diffuse, Vec3(0, 0, 1), bsdf.wo @ world_from_local)
    alphas = ti.select(is_diffuse, 1.0, alphas)
    local_wm = microfacet.sample_visible_normal(local_wo, alphas, u)
    if ti.static(features.has_layers):
        local_wm = ti.select(lobe == Lobe.SHEEN, sample_spherical_cap(u, 1), local_wm)
    return world_from_local @ local_wm


@ti.func
def _select_lobe(bsdf: Static, u: ti.f32, features: Static) -> "tuple[ti.i32, ti.f32, ti.f32]":
    """Return the `Lobe` that `u` selects, its probability, and `u` remapped."""
    probabilities = _compute_lobe_probabilities(bsdf, features)
    lobe = 0
    probability = probabilities[0]
    lobe_cdf = 0.0
    cdf = 0.0
    for index in ti.static(range(1, probabilities.n)):
        cdf += probabilities[index - 1]
        is_selected = (probabilities[index] > 0) & (u >= cdf)
        lobe = ti.select(is_selected, index, lobe)
        probability = ti.select(is_selected, probabilities[index], probability)
        lobe_cdf = ti.select(is_selected, cdf, lobe_cdf)
    return lobe, probability, remap_sample(u, lobe_cdf, ti.max(probability, 1e-30))


@ti.func
def sample_bsdf(
    bsdf: Static, u: Vec2, u_fresnel: ti.f32, min_reflection_probability: ti.f32, features: Static
) -> BsdfSample:
    """Sample a direction. `u.x` also selects the lobe, and `u_fresnel` selects reflection or refraction at glass.

    min_reflection_probability: applies to delta glass, which always reflects if it is 1.
    """
    if ti.static(_is_lambertian(features)):
        # The same direction as from `sample_microfacet_normal`.
        cos_theta = ti.sqrt(1 - u.x)
        direction = build_orthonormal_basis(bsdf.normal) @ Vec3(ti.sqrt(u.x) * fast_sincos(u.y), cos_theta)
        return BsdfSample(direction, bsdf.diffuse, cos_theta * (1 / math.pi), 0)
    lobe, lobe_probability, u.x = _select_lobe(bsdf, u.x, features)
    is_delta = lobe == Lobe.MIRROR
    is_cosine_or_uniform = lobe == Lobe.DIFFUSE
    lobe_normal = bsdf.normal
    delta_value = bsdf.mirror
    if ti.static(features.has_glass):
        is_delta |= (lobe == Lobe.GLASS) & (bsdf.has_rough_glass == 0)
    if ti.static(features.has_layers):
        is_clearcoat = lobe == Lobe.CLEARCOAT
        is_delta |= is_clearcoat & (bsdf.clearcoat_alpha == 0)
        is_cosine_or_uniform |= lobe == Lobe.SHEEN
        lobe_normal = ti.select(is_clearcoat, bsdf.clearcoat_normal, lobe_normal)
        delta_value = ti.select(is_clearcoat, bsdf.clearcoat_albedo, delta_value)

    wm = ti.select(is_delta, lobe_normal, sample_microfacet_normal(bsdf, lobe, u, features))
    wi = ti.select(is_cosine_or_uniform, wm, microfacet.reflect_direction(bsdf.wo, wm))
    is_transmission = False
    if ti.static(features.has_glass):
        fresnel, cos_theta_t = glass.evaluate_glass_fresnel(bsdf, ti.abs(bsdf.wo.dot(wm)), features)
        limit = ti.select(min_reflection_probability < 1, MAX_REFLECTION_OVERSAMPLING * fresnel.max(), 1.0)
        min_probability = ti.min(min_reflection_probability, limit)
        reflection_probability = ti.max(fresnel.max(), ti.select(is_delta, min_probability, 0.0))
        u_reflection = ti.select(is_delta & (bsdf.jitter_width == 0), u.x, u_fresnel)
        is_transmission = (lobe == Lobe.GLASS) & (u_reflection >= reflection_probability)
        transmittance = (1 - fresnel.max()) * glass.compute_transmission_scale(bsdf, features)
        glass_value = ti.select(is_transmission, transmittance, fresnel)
        glass_value *= bsdf.glass / ti.select(is_transmission, 1 - reflection_probability, reflection_probability)
        wi = ti.select(is_transmission, glass.transmit_direction(bsdf, wm, cos_theta_t, features), wi)
        delta_value = ti.select(lobe == Lobe.GLASS, glass_value, delta_value)
    if ti.static(features.has_phong and features.has_mirrors):
        wi = ti.select(is_delta, jitter_direction(bsdf, wi, u), wi)

    value, pdf = evaluate_bsdf(bsdf, wi, features)
    is_valid = ((lobe_normal.dot(wi) < 0) == is_transmission) & (pdf > 0)
    if ti.static(features.has_layers):
        is_valid &= is_transmission | is_reflected(bsdf, wi, features)
    weight = ti.select(is_delta, delta_value, ti.select(is_valid, value, 0.0))
    weight *= 1 / ti.max(ti.select(is_delta, lobe_probability, pdf), 1e-30)
    return BsdfSample(wi, weight, ti.select(is_delta, 0.0, pdf), ti.select(is_transmission, 1, 0))
