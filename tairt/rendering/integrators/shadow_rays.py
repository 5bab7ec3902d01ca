"""Shadow rays: traced as a packet from the light where they share it, and otherwise as single rays."""

from enum import IntEnum

from tairt.device.math import build_orthonormal_basis, normalize
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec2, Vec3
from tairt.geometry.bvh.traverse import Ray, get_any_hit_callback, traverse_rays
from tairt.geometry.bvh.traverse_packet import INACTIVE_INV_T, PACKET_SIZE, PacketRay, traverse_packet
from tairt.geometry.intersect import FLOAT_ERROR_BOUND
from tairt.rendering.integrators.layers import compute_shadow_transmittances, has_shadow_layers
from tairt.rendering.integrators.shadowless import ShadowlessState, get_transport_callback

MIN_PACKET_RAY_COUNT = 6
MAX_OFFSET_SCALE = 16  # of `normal_offset`; a larger offset would be visible


class Visibility(IntEnum):
    VISIBLE = 0
    UNKNOWN = 1
    OCCLUDED = 2
    UNUSED = 3  # the sample contributes nothing


class ShadowRay(Ray, ShadowlessState):
    """A light sample and the ray that tests its visibility."""

    u: Vec2
    normal_offset: Vec3  # the step off the surface that `origin` includes
    contribution: Vec3  # first the sample's `radiance_over_pdf`, and then what it adds to the pixel if it is visible
    pdf: ti.f32
    local_light_luminance: ti.f32  # of `contribution` without its MIS weight; 0 for a sample of the environment
    visibility: ti.i32
    transmittance: Vec3  # of the layers along a VISIBLE ray, in a variant that has any


@ti.func
def set_light_sample(shadow_ray: Static, sample: Static, is_environment: ti.u1) -> None:
    """Aim `shadow_ray` at the `LightSample` `sample`. The BSDF is applied later."""
    shadow_ray.direction = sample.wi
    shadow_ray.t = sample.distance
    shadow_ray.contribution = sample.radiance_over_pdf
    shadow_ray.pdf = sample.pdf
    shadow_ray.local_light_luminance = ti.select(is_environment, 0, 1)


@ti.func
def _trace_from_light(
    heap: Static, params: Static, light_position: Vec3, rays: Static, ray_count: ti.i32, hit_visibility: ti.i32
) -> None:
    """Resolve those of the rays to `light_position` that fit in one packet. A hit gets `hit_visibility`."""
    first_index = PACKET_SIZE
    last_index = 0
    for k in range(PACKET_SIZE):
        rays[k].visibility = ti.select(k < ray_count, rays[k].visibility, Visibility.UNUSED)
        first_index = ti.min(first_index, ti.select(rays[k].visibility == Visibility.UNKNOWN, k, PACKET_SIZE))
        last_index = ti.max(last_index, ti.select(rays[k].visibility == Visibility.UNKNOWN, k, 0))
    if last_index - first_index >= MIN_PACKET_RAY_COUNT:
        axis = -normalize(rays.get_lane(first_index).direction + 0.9 * rays.get_lane(last_index).direction)
        world_from_packet = build_orthonormal_basis(axis)
        packet = PacketRay.make_soa(PACKET_SIZE)
        active_count = 0
        light_magnitude = ti.abs(light_position).max()
        for k in range(PACKET_SIZE):
            # The rounding error at a ray's end grows with its length, so the reversed ray needs a larger offset.
            ray = rays[k]
            offset_scale = 2 * FLOAT_ERROR_BOUND * (light_magnitude + ray.t) / ti.abs(ray.normal_offset).max()
            to_surface = (ray.origin + offset_scale * ray.normal_offset - light_position) @ world_from_packet
            is_active = (ray.visibility == Visibility.UNKNOWN) & (offset_scale < MAX_OFFSET_SCALE)
            is_active &= ti.abs(to_surface.xy).max() < to_surface.z
            packet[k].slope = ti.select(is_active, to_surface.xy * (1 / to_surface.z), 0.0)
            packet[k].inv_t = ti.select(is_active, 1 / to_surface.z, INACTIVE_INV_T)
            packet[k].instance_address = ti.select(is_active, 0, -1)
            active_count += ti.select(is_active, 1, 0)
        if active_count >= MIN_PACKET_RAY_COUNT:
            is_complete = traverse_packet(
                heap, params, light_position, world_from_packet, packet, get_any_hit_callback()
            )
            miss_visibility = ti.select(is_complete, Visibility.VISIBLE, Visibility.UNKNOWN)
            for k in range(PACKET_SIZE):
                hit_address = packet[k].instance_address
                visibility = ti.select(hit_address == 0, miss_visibility, rays[k].visibility)
                rays[k].visibility = ti.select(hit_address > 0, hit_visibility, visibility)


@ti.func
def trace_shadow_rays(
    heap: Static,
    params: Static,
    rays: Static,
    ray_count: ti.i32,
    has_common_end: ti.u1,
    light_position: Vec3,
    variant: Static,
) -> None:
    """Replace each UNKNOWN visibility by VISIBLE or OCCLUDED. has_common_end: all rays end at `light_position`."""
    if ti.static(variant.uses_packets and variant.integrator.USES_SHADOW_PACKETS):
        if has_common_end:
            may_pass = ti.static(has_shadow_layers(variant) or variant.materials.has_shadowless)
            hit_visibility = ti.static(Visibility.UNKNOWN if may_pass else Visibility.OCCLUDED)
            _trace_from_light(heap, params, light_position, rays, ray_count, hit_visibility)
    unknown_count = 0
    for k in range(rays.clamp_count(ray_count)):
        rays[k].t_min = 0
        rays[k].t = ti.select(rays[k].visibility == Visibility.UNKNOWN, rays[k].t, 0.0)
        unknown_count += ti.select(rays[k].visibility == Visibility.UNKNOWN, 1, 0)
    if ti.static(has_shadow_layers(variant)):
        compute_shadow_transmittances(heap, params, rays, ray_count, variant)
        for k in range(rays.clamp_count(ray_count)):
            is_unknown = rays[k].visibility == Visibility.UNKNOWN
            rays[k].visibility = ti.select(is_unknown, Visibility.VISIBLE, rays[k].visibility)
    elif unknown_count > 0:
        callback = get_transport_callback(variant, True)
        traverse_rays(heap, params, rays, 0, ray_count, variant.lane_count, callback)
        for k in range(rays.clamp_count(ray_count)):
            visibility = ti.select(rays[k].instance_address != 0, Visibility.OCCLUDED, Visibility.VISIBLE)
            rays[k].visibility = ti.select(rays[k].visibility == Visibility.UNKNOWN, visibility, rays[k].visibility)
