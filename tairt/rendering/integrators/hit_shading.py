"""Turns a ray's hit into a path vertex, and adds the light that the surface emits."""

from tairt.device.math import normalize
from tairt.device.runtime import ti
from tairt.device.types import Static
from tairt.geometry.interaction import compute_surface_interaction
from tairt.rendering.denoising.features import record_hit_features
from tairt.rendering.integrators.state import copy_path_state
from tairt.shading.lights.mesh_lights import compute_hit_pdf
from tairt.shading.material_record import MaterialType, get_material
from tairt.shading.materials import evaluate_material, store_bsdf_inputs

MIN_COS_THETA_O = 0.01  # a shading normal is bent toward `wo` until their cosine is at least this
MIN_CONE_SCALE = 0.125


@ti.func
def _compute_cone_width(params: Static, sample_index: ti.i32, path: Static) -> ti.f32:
    """Return the width of the ray cone at the hit of `path`, or 0 after a rough bounce, which averages by itself.

    The first sample's cone is one pixel wide. Later ones are narrower, because together they cover the pixel.
    """
    pixel_width = ti.abs(params.pixel_steps.z) * ti.select(params.is_orthographic, 1.0, path.cone_length)
    scale = ti.max(ti.rsqrt(sample_index + 1.0), MIN_CONE_SCALE)
    return ti.select(path.is_specular_path, pixel_width * scale, 0.0)


@ti.func
def shade_hit(
    heap: Static, params: Static, sample_index: ti.i32, path: Static, pixel: Static, vertex: Static, variant: Static
) -> ti.u1:
    """Add the emission at the hit of `path` to `pixel`. Returns whether the path continues, from `vertex`.

    The vertex's vectors are not yet normalized, and its lobes are not set.
    """
    surface = compute_surface_interaction(
        heap, path.origin, path.direction, path.t, path.instance_address, path.primitive_address
    )
    material = get_material(heap, params, path.instance_address)
    cone_width = 0.0
    if ti.static(variant.materials.has_textures):
        path.cone_length += path.t
        cone_width = _compute_cone_width(params, sample_index, path)
    sample = evaluate_material(heap, params, path, surface, material, cone_width, variant.materials)
    if path.bounce_count == 0:
        pixel.emitted_radiance += path.throughput * sample.emitted_radiance
    elif sample.emitted_radiance.max() > 0:
        mis_weight = 1.0
        if ti.static(variant.has_mesh_lights):
            if path.pdf > 0:
                light_pdf = compute_hit_pdf(heap, params, path, surface)
                mis_weight = variant.integrator.compute_bsdf_mis_weight(params, path, params.mesh_light_pmf, light_pdf)
        variant.estimator.add_radiance(pixel, path.throughput * mis_weight * sample.emitted_radiance, path.role)

    has_vertex = material.material_type != MaterialType.UNLIT and path.bounce_count < params.max_bounce_count
    if has_vertex:
        vertex.position = surface.position
        vertex.geometric_normal = surface.geometric_normal
        vertex.normal = surface.shading_normal
        vertex.wo = -path.direction
        vertex.ray_epsilon = surface.ray_epsilon
        vertex.shadow_origin_offset = surface.terminator_offset
        vertex.material_address = material.address
        vertex.is_two_sided = params.is_two_sided | (material.transmission > 0)
        store_bsdf_inputs(vertex, sample, variant.materials)
        copy_path_state(vertex, path)
        if ti.static(variant.materials.has_glass):
            vertex.is_thin = material.thin
            if ti.static(variant.has_panes and variant.integrator.USES_MIS):
                vertex.is_pane_crossed = path.is_pane_crossed
            else:
                vertex.is_pane_crossed = 0

    if ti.static(variant.has_denoiser_features):
        record_hit_features(pixel, path, surface, material, sample)
    return has_vertex


@ti.func
def orient_vertex(vertex: Static, bends_normals: ti.i32, ray_offset: ti.f32) -> None:
    """Normalize the vectors of `vertex`, flip its normals toward `wo`, and set the origin of its shadow rays."""
    inverse_length = 1 / vertex.geometric_normal.norm()
    wo = normalize(vertex.wo)
    normal = normalize(vertex.normal)
    geometric_normal = vertex.geometric_normal * inverse_length
    is_two_sided = vertex.is_two_sided != 0
    cos_theta_o = geometric_normal.dot(wo)
    geometric_normal *= ti.select(is_two_sided & (cos_theta_o <= 0), -1.0, 1.0)
    normal *= ti.select(is_two_sided & (normal.dot(geometric_normal) < 0), -1.0, 1.0)

    # At a silhouette, an interpolated normal can face away from `wo`, which would render as a black rim.
    cosine_deficit = ti.min(MIN_COS_THETA_O, ti.abs(cos_theta_o)) - normal.dot(wo)
    bent_normal = normalize(normal + cosine_deficit * wo + 1e-4 * geometric_normal)
    normal = ti.select((bends_normals != 0) & (cosine_deficit > 1e-6), bent_normal, normal)

    vertex.wo = wo
    vertex.geometric_normal = geometric_normal
    vertex.normal = normal
    vertex.ray_epsilon = vertex.ray_epsilon * inverse_length
    vertex.is_front = ti.select(cos_theta_o > 0, 1, 0)
    terminator_offset = ti.max(vertex.shadow_origin_offset.dot(geometric_normal), 0) * geometric_normal
    vertex.shadow_origin_offset = ti.select(ray_offset > 0, ray_offset * normal, terminator_offset)
