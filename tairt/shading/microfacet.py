"""Fresnel terms and the GGX distribution.

`wo` points to the viewer and `wm` is a microfacet normal; both have unit length. `eta` is the refractive index behind
the surface over the index in front of it. `alphas` are GGX's alpha along the tangent and along the bitangent.
"""

import math

from tairt.device.math import normalize
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3
from tairt.shading.sampling.warps import sample_spherical_cap

MIN_ALPHA = 1e-3  # a lobe with a smaller alpha is a delta distribution


@ti.func
def compute_schlick_weight(cos_theta: ti.f32) -> ti.f32:
    """Return (1 - `cos_theta`)^5."""
    complement = 1 - cos_theta
    return (complement * complement) * (complement * complement) * complement


@ti.func
def compute_dielectric_f0(eta: ti.f32) -> ti.f32:
    """Return the reflectance at normal incidence."""
    return ((eta - 1) / (eta + 1)) ** 2


@ti.func
def compute_cos_theta_t(cos_theta_i: ti.f32, eta: ti.f32) -> ti.f32:
    """Return the cosine of the refracted direction, or 0 for total internal reflection."""
    return ti.sqrt(ti.max(eta * eta - 1 + cos_theta_i * cos_theta_i, 0.0)) / eta


@ti.func
def evaluate_dielectric_fresnel(cos_theta_i: ti.f32, cos_theta_t: ti.f32, eta: ti.f32) -> ti.f32:
    """Return the exact reflectance for unpolarized light."""
    r_s = (cos_theta_i - eta * cos_theta_t) / (cos_theta_i + eta * cos_theta_t)
    r_p = (eta * cos_theta_i - cos_theta_t) / (eta * cos_theta_i + cos_theta_t)
    return ti.select(cos_theta_t > 0, 0.5 * (r_s * r_s + r_p * r_p), 1.0)


@ti.func
def evaluate_conductor_fresnel(cos_theta_i: ti.f32, eta: ti.f32, extinction: ti.f32) -> ti.f32:
    """Return the approximate reflectance for the complex index `eta` + i `extinction`."""
    norm_squared = eta * eta + extinction * extinction
    cos_squared = cos_theta_i * cos_theta_i
    cross_term = 2 * eta * cos_theta_i
    reflectance_s = (norm_squared - cross_term + cos_squared) / (norm_squared + cross_term + cos_squared)
    reflectance_p = (norm_squared * cos_squared - cross_term + 1) / (norm_squared * cos_squared + cross_term + 1)
    return 0.5 * (reflectance_s + reflectance_p)


@ti.func
def reflect_direction(wo: Static, wm: Static) -> Vec3:
    return 2 * wo.dot(wm) * wm - wo


@ti.func
def refract_direction(wo: Static, wm: Static, cos_theta_t: ti.f32, eta: ti.f32) -> Vec3:
    return (wo.dot(wm) / eta - cos_theta_t) * wm - wo / eta


@ti.func
def compute_anisotropic_alpha(alpha: ti.f32, anisotropy: ti.f32) -> ti.f32:
    """Return the alpha along the tangent, as KHR_materials_anisotropy defines it."""
    return ti.math.mix(alpha, 1, anisotropy * anisotropy)


@ti.func
def _compute_lambda_plus_half(cos_theta: ti.f32, alpha: ti.f32) -> ti.f32:
    """Return Smith's lambda + 1/2. Then 1 / G1 is this + 1/2, and 1 / G2 is its sum over both directions."""
    return 0.5 * ti.sqrt(1 + alpha * alpha * (1 / ti.max(cos_theta * cos_theta, 1e-12) - 1))


@ti.func
def compute_anisotropic_lambda_plus_half(direction: Static, alphas: Static) -> ti.f32:
    """Return the same for a unit `direction` in a frame whose tangent is x and whose normal is z."""
    return 0.5 * ti.sqrt(1 + (alphas * direction.xy).norm_sqr() / ti.max(direction.z * direction.z, 1e-12))


@ti.func
def evaluate_ggx(normal: Static, wo: Static, wi: Static, wm: Static, alpha: ti.f32) -> "tuple[ti.f32, ti.f32]":
    """Return D G1 / cos_theta_o, which is the pdf of visible normals over wo.dot(wm), and G2 / G1.

    The sine in D comes from a cross product, which stays accurate at the peak of a narrow lobe.
    """
    cos_theta_o = ti.max(normal.dot(wo), 1e-6)
    lambda_o = _compute_lambda_plus_half(cos_theta_o, alpha)
    root = alpha / (normal.cross(wm).norm_sqr() + (alpha * normal.dot(wm)) ** 2)
    visible_ndf = root * root * (1 / math.pi) / (cos_theta_o * (lambda_o + 0.5))
    g2_over_g1 = (lambda_o + 0.5) / (lambda_o + _compute_lambda_plus_half(normal.dot(wi), alpha))
    return ti.select(alpha > 0, visible_ndf, 0.0), g2_over_g1


@ti.func
def evaluate_anisotropic_ggx(wo: Vec3, wi: Vec3, wm: Vec3, alphas: Static) -> "tuple[ti.f32, ti.f32]":
    """Return the same as `evaluate_ggx`, in a frame whose tangent is x and whose normal is z."""
    lambda_o = compute_anisotropic_lambda_plus_half(wo, alphas)
    inverse_ndf = math.pi * alphas.x * alphas.y * Vec3(wm.xy / alphas, wm.z).norm_sqr() ** 2
    visible_ndf = 1 / (inverse_ndf * ti.max(wo.z, 1e-6) * (lambda_o + 0.5))
    g2_over_g1 = (lambda_o + 0.5) / (lambda_o + compute_anisotropic_lambda_plus_half(wi, alphas))
    return ti.select(alphas.y > 0, visible_ndf, 0.0), g2_over_g1


@ti.func
def sample_visible_normal(wo: Static, alphas: Static, u: Static) -> Vec3:
    """Return a `wm` that is visible from `wo`, in a frame whose normal is z (Dupuy and Benyoub 2023)."""
    stretched_wo = normalize(Vec3(alphas * wo.xy, wo.z))
    stretched_wm = sample_spherical_cap(u, 1 + stretched_wo.z) + stretched_wo
    return normalize(Vec3(alphas * stretched_wm.xy, ti.max(stretched_wm.z, 1e-7)))
