"""Next event estimation: light samples at the path vertices, and their shadow rays."""

from tairt.device.math import compute_luminance
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec2, Vec3, macro
from tairt.rendering.integrators.layers import MAX_CLEAR_ROUGHNESS, has_shadow_layers
from tairt.rendering.integrators.shadow_rays import ShadowRay, Visibility, set_light_sample, trace_shadow_rays
from tairt.rendering.integrators.shadowless import ShadowlessState, inherit_shadowless_flag
from tairt.rendering.integrators.state import PathRole, list_bsdf_variants
from tairt.shading.bsdf import evaluate_bsdf, is_reflected
from tairt.shading.lights.analytic import LightRecord, LightType, sample_analytic_light
from tairt.shading.sampling.sobol import DIMENSIONS_PER_BOUNCE, Dimension, sample_sobol_2d
from tairt.shading.variant import KernelVariant


class DeferredShadowRay(ShadowlessState):
    origin: Vec3
    direction: Vec3
    t: ti.f32
    contribution: Vec3
    pdf: ti.f32


@macro
def get_deferred_capacity(variant: KernelVariant) -> int:
    """Return how many shadow rays of a vertex are traced after its BSDF sample, or 0 if each is traced at once.

    A single lane is held in registers, which are too few for a vertex and a traversal together.
    """
    assert variant.integrator
    return (variant.integrator.MAX_LIGHT_SAMPLE_COUNT or 0) if variant.lane_count == 1 else 0


@ti.func
def _is_replaced(
    glass_shows_background: ti.i32, vertex: Static, ray: Static, is_transmission: ti.u1, variant: Static
) -> ti.u1:
    """Return whether the light sample `ray` at rough glass is left out, because another estimate includes it."""
    is_environment = ray.local_light_luminance == 0
    is_replaced = is_environment & (glass_shows_background != 0) & (vertex.role == PathRole.VIEW)
    if ti.static(variant.has_glass_shadows):
        # The shadow ray of an earlier vertex has passed straight through this glass.
        is_layer = (vertex.is_thin == 0) & (vertex.roughness <= MAX_CLEAR_ROUGHNESS)
        is_replaced |= is_layer & (ray.pdf == 0) & (vertex.is_specular_path == 0)
    return is_replaced & is_transmission


@ti.func
def _apply_bsdf(glass_shows_background: ti.i32, vertex: Static, ray: Static, features: Static, variant: Static) -> None:
    """Turn the light sample in `ray` into its contribution, and move the ray's origin off the surface."""
    value, bsdf_pdf = evaluate_bsdf(vertex, ray.direction, features)
    contribution = vertex.throughput * value * ray.contribution
    is_reflection = is_reflected(vertex, ray.direction, features)
    if ti.static(variant.integrator.USES_MIS and features.has_glass):
        contribution = ti.select(
            _is_replaced(glass_shows_background, vertex, ray, is_reflection == 0, variant), 0.0, contribution
        )
    is_environment_map = ti.static(not variant.has_portals) and ray.local_light_luminance == 0
    ray.local_light_luminance = ray.local_light_luminance * compute_luminance(contribution)
    if ti.static(variant.integrator.USES_MIS):
        contribution *= variant.integrator.compute_mis_weight(ray.pdf, bsdf_pdf, is_environment_map)
    ray.normal_offset = ti.select(is_reflection, vertex.ray_epsilon, -vertex.ray_epsilon) * vertex.geometric_normal
    offset = ray.normal_offset + ti.select(is_reflection, vertex.shadow_origin_offset, 0.0)
    ray.origin = vertex.position + offset
    ray.t = ray.t - ti.max(offset.dot(ray.direction), 0) - vertex.ray_epsilon
    ray.contribution = contribution
    inherit_shadowless_flag(ray, vertex, is_reflection == 0, features, variant)
    ray.visibility = ti.select(contribution.max() > 0, Visibility.UNKNOWN, Visibility.UNUSED)


@ti.func
def _add_light_sample(pixel: Static, ray: Static, role: ti.i32, variant: Static) -> None:
    if ray.visibility != Visibility.UNUSED:
        is_visible = ray.visibility == Visibility.VISIBLE
        if ti.static(has_shadow_layers(variant)):
            variant.estimator.add_light_sample(
                pixel, ray.contribution, ti.select(is_visible, ray.transmittance, 0.0), role
            )
        else:
            variant.estimator.add_light_sample(pixel, ray.contribution, ti.select(is_visible, 1.0, 0.0), role)


@ti.func
def sample_direct_lighting(
    heap: Static,
    params: Static,
    sample_index: ti.i32,
    vertices: Static,
    vertex_count: ti.i32,
    is_diffuse: ti.u1,
    pixels: Static,
    deferred_rays: Static,
    variant: Static,
) -> ti.i32:
    """Add the light samples of `vertices` to their `pixels`.

    Returns the number of shadow rays that it has stored in `deferred_rays` instead of tracing them.
    """
    rays = ShadowRay.make_soa(variant.lane_count)
    bounce_count = vertices[0].bounce_count
    glass_shows_background = params.glass_shows_background
    deferred_count = 0
    light_sample_count = variant.integrator.count_light_samples(params, bounce_count)
    for light_sample_index in range(light_sample_count):
        rays.discard_values()

        # Sample a light. Unless the integrator selects one, it is the one with this sample's index.
        light = LightRecord.get_view(heap, params.light_address, light_sample_index).copy()
        if params.is_jittered and (ti.static(variant.integrator.USES_MIS) or light.light_type == LightType.AREA):
            for k in range(vertices.pad_to_simd_width(vertex_count)):
                # Only Whitted's vertices differ in their bounce counts.
                lane_bounce_count = bounce_count if ti.static(variant.integrator.USES_MIS) else vertices[k].bounce_count
                dimension = Dimension.LIGHT + light_sample_index + lane_bounce_count * DIMENSIONS_PER_BOUNCE
                rays[k].u = sample_sobol_2d(vertices[k].pixel_seed, sample_index, dimension)
        else:
            for k in range(variant.lane_count):
                rays[k].u = Vec2(0.5)
        is_fixed_light = light.light_type <= LightType.AREA and light_sample_count == params.light_count
        if is_fixed_light or ti.static(not variant.integrator.USES_MIS):
            for k in range(vertices.pad_to_simd_width(vertex_count)):
                set_light_sample(rays[k], sample_analytic_light(light, vertices[k].position, rays[k].u), False)
        elif ti.static(variant.integrator.USES_MIS):
            variant.integrator.sample_lights(
                heap, params, light_sample_index, vertices, vertex_count, is_diffuse, rays, variant
            )

        # Evaluate the BSDF.
        for is_selected, features in ti.static(list_bsdf_variants(is_diffuse, variant)):
            if is_selected:
                for k in range(vertices.pad_to_simd_width(vertex_count)):
                    _apply_bsdf(glass_shows_background, vertices[k], rays[k], features, variant)
        for k in range(vertices.clamp_count(vertex_count)):
            variant.estimator.record_light_sample(pixels.get_lane(vertices[k].lane_index), rays[k], vertices[k].role)

        # Test the visibility.
        if ti.static(get_deferred_capacity(variant)):
            if rays[0].visibility == Visibility.UNKNOWN:
                deferred_ray = deferred_rays[deferred_count]
                deferred_ray.origin = rays[0].origin
                deferred_ray.direction = rays[0].direction
                deferred_ray.t = rays[0].t
                deferred_ray.contribution = rays[0].contribution
                if ti.static(variant.has_glass_shadows):
                    deferred_ray.pdf = rays[0].pdf
                if ti.static(variant.materials.has_shadowless):
                    deferred_ray.sees_shadowless = rays[0].sees_shadowless
                deferred_count += 1
        else:
            is_point = light.light_type != LightType.DIRECTIONAL
            is_point &= (light.light_type != LightType.AREA) | (params.is_jittered == 0)
            trace_shadow_rays(heap, params, rays, vertex_count, is_point & (bounce_count == 0), light.position, variant)
            for k in range(vertices.clamp_count(vertex_count)):
                _add_light_sample(pixels.get_lane(vertices[k].lane_index), rays[k], vertices[k].role, variant)
    return deferred_count


@ti.func
def trace_deferred_shadow_rays(
    heap: Static,
    params: Static,
    deferred_rays: Static,
    ray_count: ti.i32,
    pixel: Static,
    role: ti.i32,
    variant: Static,
) -> None:
    """Complete the light samples that `sample_direct_lighting` has deferred, of a vertex with the `PathRole` `role`."""
    for index in range(ray_count):
        deferred_ray = deferred_rays[index]
        rays = ShadowRay.make_soa(1)
        rays[0].origin = deferred_ray.origin
        rays[0].direction = deferred_ray.direction
        rays[0].t = deferred_ray.t
        rays[0].visibility = Visibility.UNKNOWN
        if ti.static(variant.has_glass_shadows):
            rays[0].pdf = deferred_ray.pdf
        if ti.static(variant.materials.has_shadowless):
            rays[0].sees_shadowless = deferred_ray.sees_shadowless
        trace_shadow_rays(heap, params, rays, 1, False, Vec3(0), variant)
        rays[0].contribution = deferred_ray.contribution
        _add_light_sample(pixel, rays[0], role, variant)
