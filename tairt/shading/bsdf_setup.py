"""From a material's values at one point to the lobes of its BSDF, whose albedos sum to at most 1.

Rough lobes regain the energy that single scattering loses (Turquin 2019). Each layer passes on what it does not reflect
toward `wo`: from the clearcoat to the sheen, to the specular coat, and to the diffuse base.
"""

from enum import IntEnum

from tairt.device.math import build_orthonormal_basis, normalize
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3, Vec4
from tairt.shading import albedo_tables, glass, microfacet
from tairt.shading.clearcoat import initialize_clearcoat
from tairt.shading.material_record import MaterialType
from tairt.shading.microfacet import MIN_ALPHA
from tairt.shading.sheen import initialize_sheen


class LobeType(IntEnum):
    """The shape of the specular lobe. Only GGX has rough glass."""

    BLINN_PHONG = 0
    GGX = 1


@ti.func
def _initialize_phong(
    bsdf: Static, material: Static, inputs: Static, cos_theta_o: ti.f32, is_front: ti.u1, features: Static
) -> None:
    # From inside glass, only the mirror and glass lobes remain.
    glass_weight = material.transmission if ti.static(features.has_glass) else 0.0
    surface_weight = ti.select(is_front | (glass_weight == 0), 1.0, 0.0)
    diffuse = surface_weight * inputs.color
    specular = surface_weight * material.specular
    specular_albedo = specular * ti.min(8 / (material.exponent + 2), 2)  # an upper bound
    total = specular_albedo
    mirror = Vec3(0)
    if ti.static(features.has_mirrors):
        mirror = material.mirror
        if material.has_extinction:
            mirror *= microfacet.evaluate_conductor_fresnel(cos_theta_o, material.ior, material.extinction)
        total += mirror + glass_weight

    if (total + diffuse).max() > 1 and material.conserve_energy:
        scale = 1 / ti.max(total.max(), 1)
        specular *= scale
        specular_albedo *= scale
        mirror *= scale
        glass_weight *= scale
        diffuse = ti.min(diffuse, ti.max(1 - scale * total, 0))

    bsdf.diffuse = diffuse
    bsdf.ambient = ti.select(material.has_ambient, surface_weight * inputs.tint * material.ambient, diffuse)
    bsdf.specular_f0 = bsdf.specular_f90 = specular
    bsdf.specular_albedo = specular_albedo
    bsdf.lobe_type = LobeType.BLINN_PHONG
    bsdf.exponent = material.exponent
    bsdf.alpha = ti.max(ti.sqrt(2 / (material.exponent + 2)), MIN_ALPHA)
    bsdf.mirror = mirror
    bsdf.jitter_width = material.roughness
    bsdf.glass = glass_weight
    if ti.static(features.has_glass):
        bsdf.glass_tint = Vec3(1)
        bsdf.glass_compensation = 1
        bsdf.has_rough_glass = 0
        if ti.static(features.has_specular_color):
            bsdf.interface_f0 = Vec3(microfacet.compute_dielectric_f0(bsdf.eta))
            bsdf.interface_f90 = 1
    if ti.static(features.has_anisotropy):
        bsdf.tangent_alpha = bsdf.alpha


@ti.func
def _look_up_base_albedos(
    heap: Static, bsdf: Static, inputs: Static, table_address: ti.i32, cos_theta_o: ti.f32, features: Static
) -> Vec4:
    if ti.static(features.has_anisotropy):
        cos_phi = bsdf.tangent.dot(bsdf.wo) / ti.max(bsdf.normal.cross(bsdf.wo).norm(), 1e-20)
        return albedo_tables.look_up_anisotropic_albedos(
            heap, table_address, cos_theta_o, inputs.roughness, inputs.anisotropy, cos_phi
        )
    return albedo_tables.look_up_albedos(heap, table_address, cos_theta_o, inputs.roughness)


@ti.func
def _initialize_microfacet(
    heap: Static, bsdf: Static, material: Static, inputs: Static, cos_theta_o: ti.f32, eta: ti.f32, features: Static
) -> None:
    color = ti.min(inputs.color, 1)  # a shape's colors and a floating-point texture can exceed 1
    glass_weight = 0.0
    if ti.static(features.has_glass):
        glass_weight = inputs.transmission * (1 - inputs.metallic)
    base_weight = 1 - inputs.metallic - glass_weight
    specular = material.specular.x
    coat_f0 = Vec3(microfacet.compute_dielectric_f0(eta))
    if ti.static(features.has_specular_color):
        specular = inputs.specular
        coat_f0 = ti.min(coat_f0 * inputs.specular_color, 1)
        bsdf.interface_f0 = specular * coat_f0
        bsdf.interface_f90 = specular

    # A specular lobe below MIN_ALPHA becomes the mirror lobe.
    alpha = inputs.roughness**2
    rough_weight = ti.select(alpha < MIN_ALPHA, 0.0, 1.0)
    if ti.static(features.has_anisotropy):
        tangent_alpha = microfacet.compute_anisotropic_alpha(alpha, inputs.anisotropy)
        rough_weight = ti.select(tangent_alpha < MIN_ALPHA, 0.0, 1.0)
        alpha = ti.max(alpha, MIN_ALPHA)
        bsdf.tangent_alpha = rough_weight * tangent_alpha

    schlick_weight = microfacet.compute_schlick_weight(cos_theta_o)
    albedos = Vec4(1 - schlick_weight, schlick_weight, 1, 1)
    if rough_weight > 0 and specular + inputs.metallic + glass_weight > 0:
        table_address = material.albedo_table_address
        if ti.static(features.has_glass):
            if material.glass_directory_address:
                table_address = albedo_tables.find_glass_table(heap, material.glass_directory_address, eta)
        albedos = _look_up_base_albedos(heap, bsdf, inputs, table_address, cos_theta_o, features)

    # Scale the coat and the metal for multiple scattering.
    energy_gain = 1 / (albedos.x + albedos.y) - 1
    coat_scale = specular * (1 + coat_f0 * energy_gain)
    metal_scale = inputs.metallic * (1 + color * energy_gain)
    f0 = base_weight * coat_scale * coat_f0 + metal_scale * color
    f90 = base_weight * coat_scale + metal_scale
    specular_albedo = f0 * albedos.x + f90 * albedos.y
    coat_albedo = (coat_scale * (coat_f0 * albedos.x + albedos.y)).max()

    bsdf.diffuse = bsdf.ambient = base_weight * ti.max(1 - coat_albedo, 0) * color
    bsdf.specular_f0 = rough_weight * f0
    bsdf.specular_f90 = rough_weight * f90
    bsdf.specular_albedo = rough_weight * specular_albedo
    bsdf.lobe_type = LobeType.GGX
    bsdf.exponent = 0
    bsdf.alpha = rough_weight * alpha
    bsdf.mirror = (1 - rough_weight) * specular_albedo
    bsdf.jitter_width = 0
    bsdf.glass = glass_weight
    if ti.static(features.has_glass):
        bsdf.glass_tint = color
        bsdf.glass_compensation = 1 / glass.compute_glass_albedo(bsdf, albedos, features)
        bsdf.has_rough_glass = ti.select((rough_weight > 0) & (ti.abs(eta - 1) >= glass.MIN_INDEX_MISMATCH), 1, 0)


@ti.func
def _initialize_layers(
    heap: Static, bsdf: Static, material: Static, inputs: Static, cos_theta_o: ti.f32, is_outside: ti.u1
) -> None:
    """Set the clearcoat and the sheen, which cover only the outside, and scale the base by what they transmit."""
    layer_weight = ti.select(is_outside, 1.0, 0.0)
    initialize_clearcoat(heap, bsdf, material, inputs, layer_weight)
    initialize_sheen(heap, bsdf, material, inputs, cos_theta_o, layer_weight * (1 - bsdf.clearcoat_albedo))
    base_weight = ti.max(1 - bsdf.clearcoat_albedo - bsdf.sheen_albedo.max(), 0)
    bsdf.diffuse = base_weight * bsdf.diffuse
    bsdf.ambient = base_weight * bsdf.ambient + bsdf.sheen_albedo
    bsdf.specular_f0 = base_weight * bsdf.specular_f0
    bsdf.specular_f90 = base_weight * bsdf.specular_f90
    bsdf.specular_albedo = base_weight * bsdf.specular_albedo
    bsdf.mirror = base_weight * bsdf.mirror
    bsdf.glass = base_weight * bsdf.glass


@ti.func
def initialize_lambertian_bsdf(bsdf: Static) -> None:
    """Set the only lobe of a material with `is_lambertian`, for use with features that have no other lobe."""
    bsdf.diffuse = bsdf.ambient = ti.min(bsdf.color, 1)


@ti.func
def initialize_bsdf(
    heap: Static,
    bsdf: Static,
    material: Static,
    inputs: Static,
    is_front: ti.u1,
    exterior_ior: ti.f32,
    features: Static,
) -> None:
    """Set the lobes of `bsdf`, whose `normal` and `wo` are set.

    inputs: a `MaterialSample`, or a BSDF after `store_bsdf_inputs`. features: `MaterialFeatures`.
    exterior_ior: the refractive index of the medium on the surface's front side, and on both sides of a thin surface.
    """
    cos_theta_o = ti.min(ti.abs(bsdf.normal.dot(bsdf.wo)), 1)
    eta = material.ior / exterior_ior
    is_outside = True
    if ti.static(features.has_thin_glass):
        bsdf.is_thin = material.thin
    if ti.static(features.has_glass):
        is_outside = is_front | (material.transmission == 0) | glass.is_thin(bsdf, features)
        eta = ti.select(is_outside, eta, exterior_ior / material.ior)
        bsdf.eta = eta
        bsdf.uses_schlick = material.schlick
    if ti.static(features.has_anisotropy):
        tangent = inputs.tangent - bsdf.normal * bsdf.normal.dot(inputs.tangent)
        any_tangent = build_orthonormal_basis(bsdf.normal) @ Vec3(1, 0, 0)
        bsdf.tangent = ti.select(tangent.norm_sqr() > 1e-6, normalize(tangent), any_tangent)

    if ti.static(features.has_microfacets and not features.has_phong):
        _initialize_microfacet(heap, bsdf, material, inputs, cos_theta_o, eta, features)
    elif material.material_type == MaterialType.PHONG:
        _initialize_phong(bsdf, material, inputs, cos_theta_o, is_front, features)
    elif ti.static(features.has_microfacets):
        _initialize_microfacet(heap, bsdf, material, inputs, cos_theta_o, eta, features)
    if ti.static(features.has_layers):
        _initialize_layers(heap, bsdf, material, inputs, cos_theta_o, is_outside)
