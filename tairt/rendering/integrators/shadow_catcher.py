"""The estimator for scenes with a `Floor`, which the camera sees only as the shadows on it.

Where a path with the role VIEW hits the catcher, it continues only to measure the luminance that the scene removes
there: occluded light counts, less the light that the shapes reflect. Its ratio to the unoccluded luminance darkens the
background. Other paths, for which the catcher is a diffuse plane, are as in `radiance_estimator.py`.
"""

import numpy as np

from tairt.core.types import Array
from tairt.device.math import compute_luminance
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3, Vec4
from tairt.geometry.bvh.layout import InstanceRecord
from tairt.rendering.integrators import radiance_estimator, state
from tairt.rendering.integrators.state import PathRole
from tairt.scene.camera import Camera
from tairt.scene.shapes import Floor

# Shadows fade out toward each border of the image, over this fraction of its distance from the catcher's center.
BORDER_FADE_FRACTION = 0.85
BORDER_FADE_RANGE = (0.12, 0.28)  # of that width, in lengths of the image's shorter side
RADIAL_FADE_FRACTION = 0.6  # of the catcher's radius

resolve_pixel = radiance_estimator.resolve_pixel


class Pixel(state.Pixel):
    border_fade: ti.f32  # 0 at the image's border, so that no shadow is cut off there, and 1 inside
    shadow_weight: ti.f32  # the alpha of a full shadow where the camera ray hits the catcher
    glass_shadow_weight: Vec3  # the part of `background_weight` that a full shadow removes
    removed_luminance: ti.f32
    unoccluded_luminance: ti.f32


def compute_border_widths(floor: Floor, camera: Camera) -> Array:
    """Return the widths (4,) in pixels over which shadows fade out at the left, top, right and bottom border."""
    if camera.is_panoramic:  # it has no border
        return np.zeros(4)
    with np.errstate(all="ignore"):  # the center may be in the camera's plane
        center = np.nan_to_num(camera.project(floor.point)[0], posinf=0, neginf=0)
    distances = np.concatenate([center, camera.size - center])
    return np.clip(BORDER_FADE_FRACTION * distances, *np.multiply(BORDER_FADE_RANGE, min(camera.size)))


@ti.func
def initialize_pixel(params: Static, position: Static, pixel: Static) -> None:
    # Each fade is wide, and their product has round contours, so that the shadow does not outline the image.
    distances = Vec4(position, ti.Vector([params.width, params.height]) - 1 - position)
    widths = params.catcher_border_widths
    fades = ti.select(widths > 0, ti.math.smoothstep(0, 1, distances / widths), 1.0)
    pixel.border_fade = fades.x * fades.y * fades.z * fades.w


@ti.func
def start_sample(pixel: Static, variant: Static) -> None:
    radiance_estimator.start_sample(pixel, variant)
    pixel.shadow_weight = 0
    pixel.removed_luminance = 0
    pixel.unoccluded_luminance = 0
    if ti.static(variant.materials.has_glass):
        pixel.glass_shadow_weight = Vec3(0)


@ti.func
def _compute_shadow_strength(catcher: Static, path: Static) -> ti.f32:
    """Return the factor by which shadows fade out toward the catcher's radius, which is 1 in its local space."""
    local_point = catcher.local_from_world @ (path.origin + path.t * path.direction) + catcher.local_offset
    return ti.math.smoothstep(0, RADIAL_FADE_FRACTION, 1 - local_point.xy.norm())


@ti.func
def add_ray_radiance(heap: Static, params: Static, path: Static, pixel: Static, variant: Static) -> None:
    is_on_catcher = False
    if path.role == PathRole.VIEW and path.instance_address != 0:
        instance = InstanceRecord.get_view(heap, path.instance_address)
        if instance.instance_index < 0:
            strength = pixel.border_fade * _compute_shadow_strength(instance, path)
            is_on_catcher = strength > 0
            path.instance_address = ti.select(is_on_catcher, path.instance_address, 0)
            if path.bounce_count == 0:
                pixel.shadow_weight = strength * path.throughput.x
            elif ti.static(variant.materials.has_glass):
                pixel.glass_shadow_weight += strength * path.throughput
        elif path.bounce_count == 0:
            radiance_estimator.add_coverage(path, pixel)

    leaves_catcher = path.role == PathRole.CATCHER
    is_miss = (path.instance_address == 0) | is_on_catcher
    radiance = radiance_estimator.gather_lights(heap, params, path, pixel, is_miss, leaves_catcher, variant)
    add_radiance(pixel, ti.select(leaves_catcher, -radiance, radiance), path.role)
    if leaves_catcher:
        path.role = PathRole.CATCHER_INDIRECT
    if is_on_catcher:
        path.role = PathRole.CATCHER
        path.throughput = Vec3(compute_luminance(path.throughput))


@ti.func
def add_radiance(pixel: Static, radiance: Vec3, role: ti.i32) -> None:
    if role < PathRole.CATCHER:
        pixel.radiance += radiance
    else:
        pixel.removed_luminance -= compute_luminance(radiance)


@ti.func
def add_ambient_light(heap: Static, params: Static, vertex: Static, pixel: Static, variant: Static) -> None:
    if vertex.role == PathRole.CATCHER:
        incident_luminance = params.catcher_environment_luminance + compute_luminance(params.ambient_radiance)
        pixel.unoccluded_luminance += vertex.throughput.x * compute_luminance(vertex.diffuse) * incident_luminance
    else:
        ambient = variant.integrator.evaluate_ambient(heap, params, vertex, variant)
        add_radiance(pixel, vertex.throughput * ambient, vertex.role)


@ti.func
def record_light_sample(pixel: Static, shadow_ray: Static, role: ti.i32) -> None:
    if role == PathRole.CATCHER:
        pixel.unoccluded_luminance += shadow_ray.local_light_luminance


@ti.func
def add_light_sample(pixel: Static, contribution: Vec3, transmittance: Static, role: ti.i32) -> None:
    add_radiance(pixel, contribution * (transmittance - ti.select(role == PathRole.CATCHER, 1.0, 0.0)), role)


@ti.func
def finish_sample(params: Static, pixel: Static, variant: Static) -> None:
    shadow = ti.math.clamp(pixel.removed_luminance / ti.max(pixel.unoccluded_luminance, 1e-30), 0, 1)
    pixel.radiance += 0 * pixel.removed_luminance  # so that the film counts a NaN there
    pixel.alpha_offset = shadow * pixel.shadow_weight
    if ti.static(variant.materials.has_glass):
        pixel.background_weight -= shadow * pixel.glass_shadow_weight
    radiance_estimator.finish_sample(params, pixel, variant)
