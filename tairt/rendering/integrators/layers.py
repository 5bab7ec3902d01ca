"""Rays through layers: surfaces that light crosses without changing direction, and so without using a bounce.

Those are partly opaque surfaces, panes of clear thin glass and false interfaces. For shadow rays, clear solid glass is
one too, unless BSDF samples can reach their light by refraction. Layers are found in order, one traversal each, so a
shared edge or a pair of coincident faces counts once.
"""

from enum import IntEnum

from tairt.device.math import normalize
from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3, Vec4, macro
from tairt.geometry.bvh.layout import InstanceRecord
from tairt.geometry.bvh.traverse import Ray, traverse_rays
from tairt.geometry.interaction import compute_surface_interaction
from tairt.rendering.camera_rays import get_max_t
from tairt.rendering.integrators import media
from tairt.rendering.integrators.shadowless import ShadowlessState, get_transport_callback
from tairt.rendering.lenses import CameraParams
from tairt.shading.bsdf import compute_straight_transmittance, get_bsdf_type
from tairt.shading.bsdf_setup import initialize_bsdf
from tairt.shading.material_record import MaterialRecord, get_material
from tairt.shading.materials import evaluate_material, store_bsdf_inputs
from tairt.shading.microfacet import compute_anisotropic_alpha
from tairt.shading.opacity import compute_hit_opacity, has_varying_opacity
from tairt.shading.sampling.sobol import DIMENSIONS_PER_BOUNCE, sample_sobol_2d
from tairt.shading.variant import KernelVariant, MaterialFeatures

MAX_CLEAR_ROUGHNESS = 0.15  # of glass that the path tracer treats as a layer
MAX_PASS_PROBABILITY = 1 - 2.0**-12  # at a pane; it bounds the weight of a path that stops there
THICKNESS_FACTOR = 4  # in ray epsilons: surfaces that are closer together are one layer


class LayerState(Record):
    """What `trace_paths_through_layers` adds to a path's hit."""

    surface_weight: Vec3  # the factor of the throughput for light from the hit surface
    is_pane_crossed: ti.i32  # the transmission at this hit is already accounted for
    next_t: ti.f32  # just behind the hit


class _Probe(IntEnum):
    """A short ray through a boundary of nested glass, which finds the face of another body in contact with it."""

    NONE = 0
    BACKWARD = (
        1  # where the path enters a body. Of coincident faces, the reversed ray hits the one that the path leaves
    )
    FORWARD = 2  # where the path leaves its medium


class _LayerRay(Ray, ShadowlessState):
    source_index: ti.i32  # of the path or the shadow ray that it is traced for
    probe: ti.i32  # a `_Probe`
    medium_address: ti.i32  # of a shadow ray: the solid glass that it entered last, or 0


@macro
def has_path_layers(variant: KernelVariant) -> bool:
    assert variant.integrator
    crosses_panes = variant.has_panes and variant.integrator.USES_MIS
    return variant.materials.has_opacity or crosses_panes or variant.has_nested_media


@macro
def has_shadow_layers(variant: KernelVariant) -> bool:
    return variant.materials.has_opacity or variant.has_panes or variant.has_glass_shadows


@macro
def _get_bsdf_type(features: MaterialFeatures) -> type[Record]:
    return type("LayerBsdf", (get_bsdf_type(features), _Normal), {})


class _Normal(Record):
    geometric_normal: Vec3


@ti.real_func
def _evaluate_glass(
    heap: Static,
    features: Static,
    material_address: ti.i32,
    origin: Vec3,
    direction: Vec3,
    t: ti.f32,
    instance_address: ti.i32,
    primitive_address: ti.i32,
) -> Vec4:
    """Return what glass transmits along a ray that hits it, and its roughness. The ray is taken to be in air."""
    ray = Ray.make_soa(1)[0]
    ray.origin = origin
    ray.direction = direction
    ray.t = t
    ray.instance_address = instance_address
    ray.primitive_address = primitive_address
    surface = compute_surface_interaction(heap, origin, direction, t, instance_address, primitive_address)
    material = MaterialRecord.get_view(heap, material_address)
    # Pixels of size 0 omit the wireframe.
    sample = evaluate_material(heap, CameraParams.make_soa(1)[0], ray, surface, material, 0, features)
    roughness = sample.roughness
    if ti.static(features.has_anisotropy):
        roughness = ti.sqrt(compute_anisotropic_alpha(roughness**2, sample.anisotropy))
        sample.anisotropy = 0
    sample.roughness = 0

    bsdf = _get_bsdf_type(features).make_soa(1)[0]
    store_bsdf_inputs(bsdf, sample, features)
    bsdf.wo = -normalize(direction)
    bsdf.normal = normalize(surface.shading_normal) * ti.select(surface.shading_normal.dot(direction) > 0, -1, 1)
    bsdf.geometric_normal = bsdf.normal
    initialize_bsdf(heap, bsdf, material, bsdf, True, 1, features)
    return Vec4(compute_straight_transmittance(bsdf, features), roughness)


@ti.func
def _is_layer_candidate(heap: Static, material: Static, ray: Static, variant: Static) -> ti.u1:
    is_candidate = material.transmission > 0
    if ti.static(variant.materials.has_opacity):
        is_candidate |= material.opacity < 1 or has_varying_opacity(heap, material, ray.instance_address)
    return is_candidate


@ti.func
def _inspect_layer(
    heap: Static, params: Static, ray: Static, material: Static, passes_glass: ti.u1, variant: Static
) -> "tuple[ti.f32, Vec3, ti.f32, ti.u1]":
    """Return at the hit of `ray` the opacity, what the covered part transmits, the thickness in t, and if it enters."""
    surface = compute_surface_interaction(
        heap, ray.origin, ray.direction, ray.t, ray.instance_address, ray.primitive_address
    )
    slope = surface.geometric_normal.dot(ray.direction)
    min_slope = 1e-3 * surface.geometric_normal.norm() * ray.direction.norm()
    thickness = THICKNESS_FACTOR * surface.ray_epsilon / ti.max(ti.abs(slope), min_slope)
    opacity = 1.0
    if ti.static(variant.materials.has_opacity):
        instance = InstanceRecord.get_view(heap, ray.instance_address)
        local_position = instance.local_from_world @ surface.position + instance.local_offset
        opacity = compute_hit_opacity(heap, params, ray.instance_address, ray.primitive_address, local_position)
    transmittance = Vec3(0)
    if ti.static(variant.has_panes or variant.has_glass_shadows):
        if passes_glass and material.transmission > 0:
            glass = _evaluate_glass(
                heap, variant.materials, material.address,
                ray.origin, ray.direction, ray.t, ray.instance_address, ray.primitive_address,
            )  # fmt: skip
            if glass.w <= MAX_CLEAR_ROUGHNESS or ti.static(not variant.integrator.USES_MIS):
                transmittance = glass.xyz
    return opacity, transmittance, thickness, slope < 0


@ti.func
def _set_ray(ray: Static, source_index: ti.i32, origin: Vec3, direction: Vec3, t_min: ti.f32, t_max: ti.f32) -> None:
    ray.source_index = source_index
    ray.origin = origin
    ray.direction = direction
    ray.t_min = t_min
    ray.t = t_max
    ray.probe = _Probe.NONE


@ti.func
def _copy_hit(path: Static, ray: Static) -> None:
    path.t = ray.t
    path.instance_address = ray.instance_address
    path.primitive_address = ray.primitive_address


@ti.func
def _find_next_layers(
    heap: Static, params: Static, rays: Static, ray_count: ti.i32, sources: Static, variant: Static
) -> None:
    """Find the closest hits of `rays`. sources: the paths or the shadow rays that they are traced for."""
    if ti.static(variant.materials.has_shadowless):
        for k in range(rays.clamp_count(ray_count)):
            rays[k].sees_shadowless = sources.get_lane(rays[k].source_index).sees_shadowless
    traverse_rays(heap, params, rays, 0, ray_count, variant.lane_count, get_transport_callback(variant, False))


@ti.func
def _cross_layer_at_random(path: Static, opacity: ti.f32, pane_transmittance: Vec3, u: ti.f32) -> ti.u1:
    """Return whether `path` crosses a layer, and weight it for that outcome."""
    is_pane = pane_transmittance.max() > 0
    is_crossed = u >= opacity
    if is_pane:
        # Area lights before the pane are gathered in either outcome, so the two weights must sum to 1 on average.
        transmittance = ti.min(1 - opacity + opacity * pane_transmittance, MAX_PASS_PROBABILITY)
        stop_probability = 1 - transmittance.sum() / 3
        is_crossed = u >= stop_probability
        if is_crossed:
            path.throughput *= transmittance / (1 - stop_probability)
        else:
            path.throughput *= (1 - transmittance) / stop_probability
            path.surface_weight = opacity / (1 - transmittance)
            path.is_pane_crossed = 1
    return is_crossed


@ti.func
def _is_solid_glass(material: Static) -> ti.u1:
    return (material.transmission > 0) & (material.thin == 0)


@ti.func
def _apply_probe(path: Static, probe_ray: Static, material: Static) -> None:
    """If `probe_ray` has hit a body in contact, with `material`, make the path's hit the face that it enters."""
    if probe_ray.instance_address != 0:
        if probe_ray.probe == _Probe.BACKWARD:
            path.is_at_contact = ti.select(material.address == path.medium_address, 1, 0)
        elif _is_solid_glass(material) and not media.is_inside_medium(path, material.address):
            path.is_at_contact = 1
            _copy_hit(path, probe_ray)


@ti.func
def trace_paths_through_layers(
    heap: Static,
    params: Static,
    sample_index: ti.i32,
    paths: Static,
    first_index: ti.i32,
    path_count: ti.i32,
    variant: Static,
) -> None:
    """Find the surface at which each of `path_count` paths from `first_index` scatters, at most one path per lane.

    The path tracer crosses a partly opaque surface at random. Whitted's integrator stops at it, and then splits.
    """
    rays = _LayerRay.make_soa(variant.lane_count)
    for k in range(rays.clamp_count(path_count)):
        path = paths.get_lane(first_index + k)
        _set_ray(rays[k], first_index + k, path.origin, path.direction, 0, get_max_t(path, variant))
    ray_count = path_count
    layer_index = 0
    while ray_count > 0:
        _find_next_layers(heap, params, rays, ray_count, paths, variant)
        next_count = 0
        layer_index += 1
        for k in range(rays.clamp_count(ray_count)):
            ray = rays[k]
            path = paths.get_lane(ray.source_index)
            material = get_material(heap, params, ray.instance_address)
            if ti.static(variant.has_nested_media):
                if ray.probe != _Probe.NONE:
                    _apply_probe(path, ray, material)
                    continue
                path.is_at_contact = 0
            _copy_hit(path, ray)
            reset_layer_state(path)
            if ray.instance_address == 0 or not _is_layer_candidate(heap, material, ray, variant):
                continue

            # Only after a BSDF sample does a light sample find the same light, through the pane.
            crosses_pane = ti.static(variant.integrator.USES_MIS) and material.thin != 0 and path.pdf > 0
            opacity, transmittance, thickness, is_entering = _inspect_layer(
                heap, params, ray, material, crosses_pane, variant
            )
            path.next_t = ray.t + thickness
            is_crossed = False
            if ti.static(variant.integrator.USES_MIS):
                dimension = (path.bounce_count + 1) * DIMENSIONS_PER_BOUNCE - layer_index
                u = sample_sobol_2d(path.pixel_seed, sample_index, dimension).x
                is_crossed = _cross_layer_at_random(path, opacity, transmittance, u)
            else:
                path.surface_weight = Vec3(opacity)

            probe = int(_Probe.NONE)
            if ti.static(variant.has_nested_media):
                if _is_solid_glass(material) and path.medium_address != 0 and not is_crossed:
                    if material.address == path.medium_address:
                        probe = ti.select(is_entering, _Probe.NONE, _Probe.FORWARD)
                    elif is_entering:
                        probe = _Probe.BACKWARD
                    else:  # a false interface
                        media.cross_boundary(path, material.address, False)
                        is_crossed = True

            if is_crossed or probe != _Probe.NONE:
                next_ray = rays.get_lane(next_count)
                next_count += 1
                _set_ray(next_ray, ray.source_index, path.origin, path.direction, path.next_t, ti.math.inf)
                next_ray.probe = probe
                if probe == _Probe.FORWARD:
                    next_ray.t_min = path.t
                    next_ray.t = path.next_t
                elif probe == _Probe.BACKWARD:
                    next_ray.origin = path.origin + path.next_t * path.direction
                    next_ray.direction = -path.direction
                    next_ray.t_min = 0
                    next_ray.t = 2 * thickness
        ray_count = next_count


@ti.func
def reset_layer_state(path: Static) -> None:
    path.surface_weight = Vec3(1)
    path.is_pane_crossed = 0


@ti.func
def compute_shadow_transmittances(
    heap: Static, params: Static, shadow_rays: Static, shadow_ray_count: ti.i32, variant: Static
) -> None:
    """Set the `transmittance` of each of `shadow_rays` whose `t` is positive."""
    rays = _LayerRay.make_soa(variant.lane_count)
    ray_count = 0
    for k in range(shadow_rays.clamp_count(shadow_ray_count)):
        shadow_ray = shadow_rays[k]
        shadow_ray.transmittance = Vec3(1)
        if shadow_ray.t > 0:
            _set_ray(rays.get_lane(ray_count), k, shadow_ray.origin, shadow_ray.direction, 0, shadow_ray.t)
            rays.get_lane(ray_count).medium_address = 0
            ray_count += 1
    while ray_count > 0:
        _find_next_layers(heap, params, rays, ray_count, shadow_rays, variant)
        next_count = 0
        for k in range(rays.clamp_count(ray_count)):
            ray = rays[k]
            shadow_ray = shadow_rays.get_lane(ray.source_index)
            material = get_material(heap, params, ray.instance_address)
            medium_address = ray.medium_address
            next_medium_address = medium_address
            next_t = ti.math.inf
            if ray.instance_address != 0:
                layer_transmittance = Vec3(0)
                if _is_layer_candidate(heap, material, ray, variant):
                    # No BSDF sample can reach a light whose pdf is 0.
                    passes_solid = ti.static(variant.has_glass_shadows) and material.thin == 0
                    if ti.static(variant.integrator.USES_MIS):
                        passes_solid &= shadow_ray.pdf == 0
                    passes_glass = passes_solid or (ti.static(variant.has_panes) and material.thin != 0)
                    opacity, transmittance, thickness, is_entering = _inspect_layer(
                        heap, params, ray, material, passes_glass, variant
                    )
                    layer_transmittance = 1 - opacity + opacity * transmittance
                    next_t = ray.t + thickness
                    if passes_solid and transmittance.max() > 0:
                        medium_address = ti.select(is_entering, medium_address, material.address)
                        next_medium_address = ti.select(is_entering, material.address, 0)
                shadow_ray.transmittance *= layer_transmittance
            if ti.static(variant.has_glass_shadows):
                shadow_ray.transmittance *= media.compute_medium_transmittance(heap, medium_address, ray.t - ray.t_min)
            if next_t < shadow_ray.t and shadow_ray.transmittance.max() > 0:
                next_ray = rays.get_lane(next_count)
                _set_ray(next_ray, ray.source_index, shadow_ray.origin, shadow_ray.direction, next_t, shadow_ray.t)
                next_ray.medium_address = next_medium_address
                next_count += 1
        ray_count = next_count
