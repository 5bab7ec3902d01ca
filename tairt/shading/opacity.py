"""Opacity: the fraction of a surface's area that is covered."""

from tairt.device.runtime import ti
from tairt.device.types import Static, Vec2, Vec3, macro
from tairt.geometry.bvh.layout import SPHERES, TRIANGLES, InstanceRecord, load_sphere_radius, load_vertex
from tairt.geometry.interaction import compute_barycentrics
from tairt.shading.material_record import MaterialRecord, get_material
from tairt.shading.texture_mapping import create_texture_point, look_up_texture, look_up_vertex_opacity
from tairt.shading.variant import MaterialFeatures

MIN_LABELED_OPACITY = 0.5  # of a surface that appears in the geometric AOVs and in queries


@ti.func
def evaluate_opacity(heap: Static, material: Static, point: Static) -> ti.f32:
    """Return the opacity at the `TexturePoint` `point`, from 0 to 1."""
    opacity = material.opacity * look_up_vertex_opacity(heap, point)
    texture_address = material.opacity_texture
    if texture_address == 0 and material.alpha_cutoff > 0:
        texture_address = material.texture
    if texture_address:
        opacity *= ti.min(look_up_texture(heap, texture_address, point).w, 1)
    if material.alpha_cutoff > 0:
        opacity = ti.select(opacity >= material.alpha_cutoff, 1.0, 0.0)
    return opacity


@ti.func
def has_varying_opacity(heap: Static, material: Static, instance_address: ti.i32) -> ti.u1:
    """Return whether an instance's opacity can differ from the constant `material.opacity`."""
    vertex_opacity_address = InstanceRecord.get_view(heap, instance_address).opacity
    return (material.opacity_texture | vertex_opacity_address) != 0 or material.alpha_cutoff > 0


@ti.real_func
def _compute_varying_opacity(
    heap: Static, material_address: ti.i32, instance_address: ti.i32, primitive_address: ti.i32, local_position: Vec3
) -> ti.f32:
    primitive_type = InstanceRecord.get_view(heap, instance_address).primitive_type
    local_point = local_position
    barycentric = Vec2(0)
    if primitive_type == TRIANGLES:
        vertices = [load_vertex(heap, primitive_address, k) for k in ti.static(range(3))]
        barycentric = compute_barycentrics(local_position, *vertices)
    elif primitive_type == SPHERES:
        center = load_vertex(heap, primitive_address, 0)
        local_point = (local_position - center) / load_sphere_radius(heap, primitive_address)
    point = create_texture_point(heap, instance_address, primitive_address, local_point, barycentric)
    return evaluate_opacity(heap, MaterialRecord.get_view(heap, material_address), point)


@ti.func
def compute_hit_opacity(
    heap: Static, params: Static, instance_address: ti.i32, primitive_address: ti.i32, local_position: Vec3
) -> ti.f32:
    """Return the opacity at a point of a primitive, in its instance's local space."""
    material = get_material(heap, params, instance_address)
    opacity = material.opacity
    if has_varying_opacity(heap, material, instance_address):
        opacity = _compute_varying_opacity(heap, material.address, instance_address, primitive_address, local_position)
    return opacity


@ti.func
def _is_covered(
    heap: Static, params: Static, instance_address: ti.i32, primitive_address: ti.i32, local_position: Vec3
) -> ti.u1:
    return compute_hit_opacity(heap, params, instance_address, primitive_address, local_position) > 0


@ti.func
def _is_labeled(
    heap: Static, params: Static, instance_address: ti.i32, primitive_address: ti.i32, local_position: Vec3
) -> ti.u1:
    return compute_hit_opacity(heap, params, instance_address, primitive_address, local_position) >= MIN_LABELED_OPACITY


@macro
def get_alpha_test(features: MaterialFeatures, is_sampled: bool) -> Static:
    """Return the `alpha_test` argument of a hit callback, or None if every surface is opaque.

    is_sampled: the rays carry light, and hit every surface whose opacity is positive. Otherwise they give labels.
    """
    if not features.has_alpha_test:
        return None
    return _is_covered if is_sampled else _is_labeled
