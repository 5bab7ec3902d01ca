"""A material's values at one point, after the shape's colors, the textures and the wireframe."""

from tairt.device.math import fast_sincos, normalize
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec2, Vec3, Vec4, macro, struct
from tairt.geometry.bvh.layout import TRIANGLES, InstanceRecord, load_vertex
from tairt.shading.bsdf import get_bsdf_type
from tairt.shading.clearcoat import compute_clearcoat_reflectance
from tairt.shading.material_record import MaterialType
from tairt.shading.texture_mapping import (
    apply_normal_map,
    compute_tangent_frame,
    create_texture_point,
    look_up_texture,
    set_footprint,
)
from tairt.shading.variant import MaterialFeatures


@struct
class MaterialSample:
    tint: Vec3  # the product of the shape's color and the texture
    color: Vec3  # the material's color times `tint`
    emitted_radiance: Vec3
    metallic: ti.f32
    roughness: ti.f32
    # These are set only if the kernel has their feature:
    transmission: ti.f32
    specular: ti.f32
    specular_color: Vec3
    sheen_color: Vec3
    sheen_roughness: ti.f32
    clearcoat: ti.f32
    clearcoat_roughness: ti.f32
    clearcoat_normal: Vec3  # of unit length, on the side of the ray's origin
    anisotropy: ti.f32
    tangent: Vec3  # the direction of the larger roughness, of at most unit length; 0 without anisotropy


@ti.func
def _compute_wire_coverage(heap: Static, params: Static, ray: Static, surface: Static, line_width: ti.f32) -> ti.f32:
    """Return the fraction of the pixel that lines of `line_width` pixels along the face's edges cover."""
    instance = InstanceRecord.get_view(heap, ray.instance_address)
    view_direction = normalize(ray.direction)
    offsets = [
        instance.world_from_local @ (load_vertex(heap, ray.primitive_address, k) - surface.local_point)
        for k in ti.static(range(3))
    ]
    edge_distance = ti.math.inf
    for k in ti.static(range(3)):
        edge_normal = normalize(normalize(offsets[k] - offsets[(k + 1) % 3]).cross(view_direction))
        edge_distance = ti.min(edge_distance, ti.abs(offsets[k].dot(edge_normal)))
    camera_distance = ti.select(params.is_orthographic, 1.0, (surface.position - params.eye).norm())
    pixel_size = ti.abs(params.pixel_steps.z) * camera_distance
    return ti.math.clamp(0.5 * line_width + 0.5 - edge_distance / pixel_size, 0, ti.min(line_width, 1))


@ti.func
def _look_up_factors(heap: Static, texture_address: ti.i32, point: Static) -> Vec4:
    """Return a texture's RGBA clamped to 1, or ones if `texture_address` is 0."""
    factors = Vec4(1)
    if texture_address:
        factors = ti.min(look_up_texture(heap, texture_address, point), 1)
    return factors


@ti.func
def _apply_layer_textures(heap: Static, material: Static, point: Static, sample: Static) -> None:
    sample.sheen_color *= _look_up_factors(heap, material.sheen_color_texture, point).xyz
    sample.sheen_roughness *= _look_up_factors(heap, material.sheen_roughness_texture, point).w
    sample.clearcoat *= _look_up_factors(heap, material.clearcoat_texture, point).x
    sample.clearcoat_roughness *= _look_up_factors(heap, material.clearcoat_roughness_texture, point).y
    if material.clearcoat_normal_texture:
        sample.clearcoat_normal = apply_normal_map(
            heap, material.clearcoat_normal_texture, material.clearcoat_normal_scale, point, sample.clearcoat_normal
        )


@ti.func
def _set_anisotropy(heap: Static, material: Static, point: Static, normal: Vec3, sample: Static) -> None:
    """Set the strength and the direction of the anisotropy. normal: the unit shading normal before a normal map."""
    sample.anisotropy = material.anisotropy
    direction = Vec2(1, 0)
    frame_texture = material.normal_texture
    if material.anisotropy_texture:
        frame_texture = material.anisotropy_texture
        texel = ti.min(look_up_texture(heap, frame_texture, point), 1)
        sample.anisotropy *= texel.z
        direction = 2 * texel.xy - 1
    tangent, bitangent = compute_tangent_frame(heap, frame_texture, point, normal)
    cosine, sine = fast_sincos(ti.math.fract(material.anisotropy_rotation / 360))
    direction *= 1 / ti.max(direction.norm(), 1e-6)
    sample.tangent = direction.dot(Vec2(cosine, -sine)) * tangent + direction.dot(Vec2(sine, cosine)) * bitangent


@ti.func
def load_material_factors(material: Static, vertex_color: Vec3, normal: Vec3, features: Static) -> MaterialSample:
    """Return the values of `material` before its textures. normal: the shading normal, of any length."""
    sample = MaterialSample(  # type: ignore[call-arg]  # the other fields start at 0
        vertex_color, material.color * vertex_color, material.emission, material.metallic, material.roughness
    )
    if ti.static(features.has_glass):
        sample.transmission = material.transmission
    if ti.static(features.has_specular_color):
        sample.specular = material.specular.x
        sample.specular_color = material.specular_color
    if ti.static(features.has_layers):
        sample.sheen_color = material.sheen_color
        sample.sheen_roughness = material.sheen_roughness
        sample.clearcoat = material.clearcoat
        sample.clearcoat_roughness = material.clearcoat_roughness
        sample.clearcoat_normal = normalize(normal)
    return sample


@ti.func
def evaluate_material(
    heap: Static, params: Static, ray: Static, surface: Static, material: Static, cone_width: ti.f32, features: Static
) -> MaterialSample:
    """Return the values of `material` at the hit `surface` of `ray`. A normal map also changes the shading normal.

    cone_width: the width of the ray's cone at the hit, in world units, over which textures are averaged.
    """
    sample = load_material_factors(material, surface.vertex_color, surface.shading_normal, features)
    if ti.static(features.has_textures):
        point = create_texture_point(
            heap, ray.instance_address, ray.primitive_address, surface.local_point, surface.barycentric
        )
        set_footprint(heap, point, surface, ray.direction, cone_width)
        if material.texture:
            sample.tint *= look_up_texture(heap, material.texture, point).xyz
            sample.color = material.color * sample.tint
        if material.emission_texture:
            sample.emitted_radiance *= look_up_texture(heap, material.emission_texture, point).xyz
        factors = _look_up_factors(heap, material.metallic_roughness_texture, point)
        sample.roughness *= factors.y
        sample.metallic *= factors.z
        if ti.static(features.has_glass):
            sample.transmission *= _look_up_factors(heap, material.transmission_texture, point).x
        if ti.static(features.has_specular_color):
            sample.specular *= _look_up_factors(heap, material.specular_texture, point).w
            if material.specular_color_texture:
                sample.specular_color *= look_up_texture(heap, material.specular_color_texture, point).xyz
        if ti.static(features.has_layers):
            _apply_layer_textures(heap, material, point, sample)
        if ti.static(features.has_anisotropy):
            if material.anisotropy > 0:
                _set_anisotropy(heap, material, point, normalize(surface.shading_normal), sample)
        if material.normal_texture:
            surface.shading_normal = apply_normal_map(
                heap, material.normal_texture, material.normal_scale, point, normalize(surface.shading_normal)
            )
        if material.wireframe > 0 and InstanceRecord.get_view(heap, ray.instance_address).primitive_type == TRIANGLES:
            coverage = _compute_wire_coverage(heap, params, ray, surface, material.wireframe)
            sample.color = ti.math.mix(sample.color, material.wire_color, coverage)
            sample.tint = ti.math.mix(sample.tint, material.wire_color, coverage)
    if ti.static(features.has_layers):
        normal = sample.clearcoat_normal
        is_back = surface.geometric_normal.dot(normal) * surface.geometric_normal.dot(ray.direction) > 0
        sample.clearcoat_normal = ti.select(is_back, -normal, normal)
        cos_theta_o = normal.dot(normalize(ray.direction))
        sample.emitted_radiance *= 1 - compute_clearcoat_reflectance(sample.clearcoat, cos_theta_o)
    if material.material_type == MaterialType.UNLIT:
        sample.emitted_radiance = sample.color
    return sample


@macro
def store_bsdf_inputs(bsdf: Static, sample: Static, features: MaterialFeatures) -> None:
    """Copy the `MaterialSample` `sample` to the fields of the same names of `bsdf`, for `initialize_bsdf`."""
    for name in get_bsdf_type(features).fields:
        if hasattr(sample, name):
            getattr(bsdf, name)._assign(getattr(sample, name))
