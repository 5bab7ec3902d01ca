"""The default estimator: a pixel is the radiance that reaches the camera. `transport.py` describes the interface."""

from tairt.device.records import has_field
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3
from tairt.rendering.camera_rays import has_direction
from tairt.rendering.integrators import state
from tairt.rendering.integrators.state import PathRole
from tairt.shading.lights.analytic import LightRecord, intersect_area_light
from tairt.shading.lights.envmap import evaluate_environment

Pixel = state.Pixel


@ti.func
def _gather_area_lights(heap: Static, params: Static, path: Static, is_inverted: ti.u1, variant: Static) -> Vec3:
    """Return the MIS-weighted radiance of the area lights before the ray's hit or, if `is_inverted`, behind it."""
    radiance = Vec3(0)
    for light_index in range(params.area_light_count):
        light = LightRecord.get_view(heap, params.light_address, light_index)
        distance, pdf = intersect_area_light(light, path.origin, path.direction)
        if distance < ti.math.inf and (distance < path.t) != is_inverted:
            radiance += (
                light.intensity / light.area * variant.integrator.compute_bsdf_mis_weight(params, path, light.pmf, pdf)
            )
    return radiance


@ti.func
def gather_lights(
    heap: Static, params: Static, path: Static, pixel: Static, is_miss: ti.u1, is_inverted: ti.u1, variant: Static
) -> Vec3:
    """Return what the environment, if `is_miss`, and the area lights along the ray contribute to a path.

    For a path with the role VIEW, it records the background in `pixel` instead of the environment.
    is_inverted: return instead the light that the ray's hit occludes.
    """
    is_camera_ray = path.bounce_count == 0
    sees_environment = not is_camera_ray or params.shows_environment
    if ti.static(variant.materials.has_glass):
        if path.role == PathRole.VIEW and not is_camera_ray:
            sees_environment = False
            pixel.background_weight += ti.select(is_miss, path.throughput, 0.0)
    if ti.static(variant.has_nonlinear_camera):
        sees_environment = sees_environment and has_direction(path)
    radiance = Vec3(0)
    if ti.static(variant.has_environment):
        if sees_environment and is_miss != is_inverted:
            radiance, pdf = evaluate_environment(heap, params, path.latlong)
            if ti.static(variant.integrator.USES_MIS):
                radiance *= variant.integrator.compute_environment_mis_weight(heap, params, path, pdf, variant)
    if is_camera_ray:
        pixel.background_radiance = radiance + params.background_radiance
        radiance = Vec3(0)
    elif ti.static(variant.integrator.USES_MIS):
        radiance += _gather_area_lights(heap, params, path, is_inverted, variant)
    return path.throughput * radiance


@ti.func
def add_coverage(path: Static, pixel: Static) -> None:
    """Record that the camera ray `path` hits a shape."""
    if ti.static(has_field(path, "surface_weight")):
        pixel.coverage += path.throughput.x * path.surface_weight.x
    else:
        pixel.coverage = 1


@ti.func
def initialize_pixel(params: Static, position: Static, pixel: Static) -> None:
    pass


@ti.func
def start_sample(pixel: Static, variant: Static) -> None:
    pixel.radiance = Vec3(0)
    pixel.coverage = 0
    pixel.alpha_offset = 0
    pixel.emitted_radiance = Vec3(0)
    if ti.static(variant.materials.has_glass):
        pixel.background_weight = Vec3(0)


@ti.func
def add_ray_radiance(heap: Static, params: Static, path: Static, pixel: Static, variant: Static) -> None:
    if path.bounce_count == 0 and path.instance_address != 0:
        add_coverage(path, pixel)
    pixel.radiance += gather_lights(heap, params, path, pixel, path.instance_address == 0, False, variant)


@ti.func
def add_radiance(pixel: Static, radiance: Vec3, role: ti.i32) -> None:
    pixel.radiance += radiance


@ti.func
def add_ambient_light(heap: Static, params: Static, vertex: Static, pixel: Static, variant: Static) -> None:
    pixel.radiance += vertex.throughput * variant.integrator.evaluate_ambient(heap, params, vertex, variant)


@ti.func
def record_light_sample(pixel: Static, shadow_ray: Static, role: ti.i32) -> None:
    pass


@ti.func
def add_light_sample(pixel: Static, contribution: Vec3, transmittance: Static, role: ti.i32) -> None:
    pixel.radiance += contribution * transmittance


@ti.func
def finish_sample(params: Static, pixel: Static, variant: Static) -> None:
    if ti.static(variant.materials.has_glass):
        # One alpha cannot tint what is behind the image, so the rest of the weight shows an assumed background.
        clear_weight = pixel.background_weight.min()
        pixel.alpha_offset -= clear_weight
        pixel.radiance += (pixel.background_weight - clear_weight) * params.assumed_background_radiance


@ti.func
def resolve_pixel(pixel: Static) -> "tuple[Vec3, ti.f32]":
    return pixel.radiance, pixel.alpha_offset
