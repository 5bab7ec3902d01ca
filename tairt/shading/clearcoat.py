"""The clearcoat of KHR_materials_clearcoat: a GGX lobe with its own normal, weighted by the Fresnel term at `wo`.

`bsdf.py` has the conventions.
"""

from tairt.device.math import normalize
from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3
from tairt.shading.albedo_tables import look_up_albedos
from tairt.shading.microfacet import MIN_ALPHA, compute_schlick_weight, evaluate_ggx

CLEARCOAT_F0 = 0.04  # the extension fixes the index of refraction at 1.5
MIN_COS_THETA_O = 0.01  # the normal is bent toward `wo` until their cosine is about this


class ClearcoatLobe(Record):
    clearcoat_albedo: ti.f32
    clearcoat_scale: ti.f32  # the albedo, over that of single scattering
    clearcoat_alpha: ti.f32  # 0 for a delta lobe, or none
    # The inputs, as in `MaterialSample`:
    clearcoat: ti.f32
    clearcoat_roughness: ti.f32
    clearcoat_normal: Vec3


@ti.func
def compute_clearcoat_reflectance(clearcoat: ti.f32, cos_theta_o: ti.f32) -> ti.f32:
    """Return the fraction of the light that a clearcoat of strength `clearcoat` reflects."""
    return clearcoat * ti.math.mix(CLEARCOAT_F0, 1, compute_schlick_weight(ti.min(ti.abs(cos_theta_o), 1)))


@ti.func
def initialize_clearcoat(heap: Static, bsdf: Static, material: Static, inputs: Static, weight: ti.f32) -> None:
    """Set the fields of the `ClearcoatLobe` `bsdf`, which receives the fraction `weight` of the light."""
    normal = bsdf.normal
    albedo = 0.0
    alpha = 0.0
    single_scattering_albedo = 1.0
    if weight * inputs.clearcoat > 0:
        normal = inputs.clearcoat_normal
        normal = normalize(normal + ti.max(MIN_COS_THETA_O - normal.dot(bsdf.wo), 0) * bsdf.wo)
        cos_theta_o = normal.dot(bsdf.wo)
        albedo = compute_clearcoat_reflectance(weight * inputs.clearcoat, cos_theta_o)
        roughness = inputs.clearcoat_roughness
        if roughness**2 >= MIN_ALPHA:
            alpha = roughness**2
            albedos = look_up_albedos(heap, material.albedo_table_address, cos_theta_o, roughness)
            single_scattering_albedo = albedos.x + albedos.y
    bsdf.clearcoat_normal = normal
    bsdf.clearcoat_albedo = albedo
    bsdf.clearcoat_scale = albedo / single_scattering_albedo
    bsdf.clearcoat_alpha = alpha


@ti.func
def evaluate_clearcoat(bsdf: Static, wi: Static) -> "tuple[ti.f32, ti.f32]":
    """Return the lobe times the cosine, and the pdf of `wi` given that this lobe is sampled."""
    normal = bsdf.clearcoat_normal
    wm = bsdf.wo + wi
    wm *= 1 / ti.max(wm.norm(), 1e-20)
    visible_ndf, g2_over_g1 = evaluate_ggx(normal, bsdf.wo, wi, wm, bsdf.clearcoat_alpha)
    pdf = ti.select(normal.dot(wi) > 0, 0.25 * visible_ndf, 0.0)
    return bsdf.clearcoat_scale * pdf * g2_over_g1, pdf
