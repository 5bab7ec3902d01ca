"""The Fresnel term and the transmission of the glass lobe: one interface of a solid, or both interfaces of a thin pane.

`bsdf.py` has the conventions.
"""

from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3
from tairt.shading import microfacet

# Rough glass whose relative index is closer to 1 is a delta lobe: the half vector of its refraction is undefined.
MIN_INDEX_MISMATCH = 1e-3


class GlassLobe(Record):
    glass_tint: Vec3
    glass_compensation: ti.f32  # scales rough glass for multiple scattering
    has_rough_glass: ti.i32
    eta: ti.f32  # the refractive index behind the surface, or inside a pane, over the index on the side of `wo`
    uses_schlick: ti.i32
    transmission: ti.f32  # an input, as in `MaterialSample`


class ThinGlass(Record):
    is_thin: ti.i32


class SpecularColor(Record):
    """The reflectance of a dielectric interface at normal and at grazing incidence, after KHR_materials_specular."""

    interface_f0: Vec3
    interface_f90: ti.f32
    # The inputs, as in `MaterialSample`:
    specular: ti.f32
    specular_color: Vec3


@ti.func
def is_thin(bsdf: Static, features: Static) -> ti.u1:
    if ti.static(features.has_thin_glass):
        return bsdf.is_thin != 0
    return False


@ti.func
def compute_pane_reflectance(reflectance: Static) -> Static:
    """Return the reflectance of two parallel interfaces of `reflectance` each, summed over all internal bounces."""
    return 2 * reflectance / (1 + reflectance)


@ti.func
def tint_fresnel(fresnel: ti.f32, eta: ti.f32, f0: Static, f90: ti.f32) -> Static:
    """Return the dielectric reflectance `fresnel`, rescaled linearly to be `f0` and `f90` at its two ends."""
    dielectric_f0 = microfacet.compute_dielectric_f0(eta)
    return ti.math.mix(f0, f90, (fresnel - dielectric_f0) / (1 - dielectric_f0))


@ti.func
def evaluate_glass_fresnel(bsdf: Static, cos_theta_i: ti.f32, features: Static) -> "tuple[Vec3, ti.f32]":
    """Return the reflectance at a microfacet, and the cosine of the refracted direction.

    The transmittance is 1 minus the reflectance's largest channel.
    """
    eta = bsdf.eta
    cos_theta_t = microfacet.compute_cos_theta_t(cos_theta_i, eta)
    fresnel = microfacet.evaluate_dielectric_fresnel(cos_theta_i, cos_theta_t, eta)
    if ti.static(features.has_phong):
        schlick_weight = microfacet.compute_schlick_weight(ti.select(eta > 1, cos_theta_i, cos_theta_t))
        approximation = ti.math.mix(microfacet.compute_dielectric_f0(eta), 1, schlick_weight)
        fresnel = ti.select((bsdf.uses_schlick != 0) & (cos_theta_t > 0), approximation, fresnel)
    reflectance = Vec3(fresnel)
    if ti.static(features.has_specular_color):
        tinted = ti.max(tint_fresnel(fresnel, eta, bsdf.interface_f0, bsdf.interface_f90), 0)
        reflectance = ti.select(cos_theta_t > 0, tinted, 1.0)
    if ti.static(features.has_thin_glass):
        reflectance = ti.select(is_thin(bsdf, features), compute_pane_reflectance(reflectance), reflectance)
    return reflectance, cos_theta_t


@ti.func
def compute_glass_albedo(bsdf: Static, albedos: Static, features: Static) -> ti.f32:
    """Return the single-scattering albedo of white rough glass, from the `albedos` of `look_up_albedos`."""
    reflection_albedo = albedos.x + albedos.y
    albedo = albedos.z
    if ti.static(features.has_specular_color):
        # The albedo is linear in the Fresnel term, and the table has it for the exact term, for 0 and for 1.
        offset = tint_fresnel(0, bsdf.eta, bsdf.interface_f0.max(), bsdf.interface_f90)
        slope = bsdf.interface_f90 - offset
        albedo = albedos.w + offset * (reflection_albedo - albedos.w) + slope * (albedos.z - albedos.w)
    return ti.select(is_thin(bsdf, features), reflection_albedo, albedo)


@ti.func
def mirror_in_surface(bsdf: Static, direction: Vec3) -> Vec3:
    """Return `direction` mirrored in the tangent plane, which turns a pane's reflection into its transmission."""
    return direction - 2 * bsdf.normal.dot(direction) * bsdf.normal


@ti.func
def transmit_direction(bsdf: Static, wm: Static, cos_theta_t: ti.f32, features: Static) -> Vec3:
    """Return the direction of the light that the microfacet `wm` transmits to `wo`."""
    wi = microfacet.refract_direction(bsdf.wo, wm, cos_theta_t, bsdf.eta)
    if ti.static(features.has_thin_glass):
        unrefracted = mirror_in_surface(bsdf, microfacet.reflect_direction(bsdf.wo, wm))
        wi = ti.select(is_thin(bsdf, features), unrefracted, wi)
    return wi


@ti.func
def compute_transmission_scale(bsdf: Static, features: Static) -> Vec3:
    """Return the factor of transmitted radiance: the tint and, unless the glass is thin, 1 / eta^2."""
    return bsdf.glass_tint * ti.select(is_thin(bsdf, features), 1.0, 1 / (bsdf.eta * bsdf.eta))
