"""Light transport: `start_paths` leaves the camera, and `extend_paths` is one bounce from top to bottom.

Both work on a thread's lanes: the 64 pixels of a tile on the CPU, and one pixel on a GPU. `tile_loop.py` and
`sample_loop.py` are the kernels that schedule them. Two modules of the `KernelVariant` specialize them.

The integrator, `path` or `whitted`, decides which rays are traced:

    USES_MIS                 BSDF samples also gather lights; it then has `sample_lights` and the MIS weights
    USES_SHADOW_PACKETS      shadow rays to one point are traced as a packet
    MAX_LIGHT_SAMPLE_COUNT   per vertex, or None
    get_branch_count         the most rays that leave a vertex
    count_light_samples      at one vertex
    evaluate_ambient         the light that needs no ray
    scatter_rays             pushes the rays that leave the vertices

The estimator, `radiance_estimator` or `shadow_catcher`, decides what the light adds to a pixel:

    Pixel                    its record
    initialize_pixel         before a pixel's first sample
    start_sample             before each sample
    add_ray_radiance         for a traced ray: the coverage, the environment and the area lights
    add_radiance             for a surface's emission
    add_ambient_light        for a vertex
    record_light_sample      for a light sample, before its shadow ray is traced
    add_light_sample         for a light sample, after that
    finish_sample            after the sample's last path
    resolve_pixel            returns the sample's scattered radiance, and what it adds to its alpha
"""

from tairt.core import limits
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3, macro
from tairt.rendering.camera_rays import compute_pixel_seed, generate_camera_rays, get_lane_offset, trace_unbounded_rays
from tairt.rendering.denoising.features import record_miss_features, reset_features
from tairt.rendering.integrators import media
from tairt.rendering.integrators.direct_lighting import (
    DeferredShadowRay,
    get_deferred_capacity,
    sample_direct_lighting,
    trace_deferred_shadow_rays,
)
from tairt.rendering.integrators.hit_shading import orient_vertex, shade_hit
from tairt.rendering.integrators.layers import has_path_layers, reset_layer_state, trace_paths_through_layers
from tairt.rendering.integrators.shadowless import get_transport_callback
from tairt.rendering.integrators.state import PathRole, copy_path_state, get_vertex_type, has_diffuse_variant
from tairt.shading.bsdf import has_only_delta_lobes
from tairt.shading.bsdf_setup import initialize_bsdf, initialize_lambertian_bsdf
from tairt.shading.lights.envmap import convert_direction_to_latlong
from tairt.shading.material_record import MaterialRecord
from tairt.shading.variant import KernelVariant


@macro
def _splits_at_layers(variant: KernelVariant) -> bool:
    """Return whether a path both scatters at a partly opaque surface and continues behind it."""
    assert variant.integrator
    return variant.materials.has_opacity and not variant.integrator.USES_MIS


@macro
def _get_stack_growth(variant: KernelVariant) -> int:
    """Return the most by which one path's bounce increases the number of paths."""
    assert variant.integrator
    return max(variant.integrator.get_branch_count(variant), 1) + _splits_at_layers(variant) - 1


@macro
def get_path_capacity(variant: KernelVariant) -> int:
    """Return the size of a thread's stack of paths. If paths branch, its end is reserved for a depth-first order."""
    growth = _get_stack_growth(variant)
    return 3 * variant.lane_count + growth * limits.MAX_BOUNCE_COUNT if growth else variant.lane_count


@ti.func
def _push_layer_continuation(path: Static, throughput: Vec3, target: Static) -> None:
    """Store in `target`, which may be `path`, a path with `throughput` that continues behind the hit of `path`."""
    origin = path.origin + path.next_t * path.direction
    copy_path_state(target, path)
    target.origin = origin
    target.direction = path.direction
    target.throughput = throughput
    target.pdf = 0


@ti.func
def initialize_pixels(params: Static, first_pixel: Static, pixels: Static, variant: Static) -> None:
    """Set the fields of `pixels` that are the same for every sample. `first_pixel` is the position of lane 0."""
    for k in range(variant.lane_count):
        position = first_pixel + get_lane_offset(k)
        pixels[k].position = position
        pixels[k].seed = compute_pixel_seed(params, position)
        variant.estimator.initialize_pixel(params, position, pixels[k])


@ti.func
def start_paths(
    heap: Static,
    params: Static,
    first_pixel: Static,
    sample_index: ti.i32,
    paths: Static,
    pixels: Static,
    variant: Static,
) -> ti.u1:
    """Start one path at the camera for each lane, and reset its pixel. Returns whether a packet has traced the rays."""
    is_traced = generate_camera_rays(heap, params, first_pixel, sample_index, paths, variant)
    for k in range(variant.lane_count):
        path = paths[k]
        pixel = pixels[k]
        path.throughput = Vec3(1)
        path.lane_index = k
        path.pixel_seed = pixel.seed
        path.bounce_count = 0
        path.is_specular_path = 1
        path.role = PathRole.VIEW
        path.pdf = 0
        media.reset_media(path)
        if ti.static(variant.materials.has_textures):
            path.cone_length = 0
        if ti.static(variant.materials.has_shadowless):
            path.sees_shadowless = 1
        if ti.static(has_path_layers(variant)):
            reset_layer_state(path)
        variant.estimator.start_sample(pixel, variant)
        if ti.static(variant.has_denoiser_features):
            reset_features(pixel)
    return is_traced


@ti.func
def extend_paths(
    heap: Static,
    params: Static,
    sample_index: ti.i32,
    paths: Static,
    path_count: ti.i32,
    is_traced: ti.u1,
    pixels: Static,
    variant: Static,
) -> ti.i32:
    """Advance up to one path per lane, from the top of the stack `paths`, by one bounce.

    path_count: the size of the stack, at least 1. Returns its new size.
    """
    growth = ti.static(_get_stack_growth(variant))

    # 1. Pop the paths. Near the capacity, pop fewer, so that their branches fit.
    first_index = 0
    end_index = 1 if ti.static(paths.size == 1) else path_count
    if ti.static(growth > 0):
        free_count = (paths.size - end_index) // growth - limits.MAX_BOUNCE_COUNT
        first_index = end_index - ti.min(end_index, variant.lane_count, ti.max(free_count, 1))

    # 2. Find the closest hits.
    if not is_traced:
        if ti.static(has_path_layers(variant)):
            trace_paths_through_layers(heap, params, sample_index, paths, first_index, end_index - first_index, variant)
        else:
            callback = get_transport_callback(variant, False)
            trace_unbounded_rays(heap, params, paths, first_index, end_index - first_index, variant, callback)
    if ti.static(variant.has_environment):
        if (
            params.shows_environment
            or paths.get_lane(end_index - 1).bounce_count > 0
            or ti.static(_splits_at_layers(variant))
        ):
            environment_from_world = params.environment_from_world
            for k in range(ti.min(end_index - first_index, variant.lane_count)):
                path = paths[(first_index & 0xFFFF) + k]  # the mask tells LLVM that the sum cannot overflow
                path.latlong = convert_direction_to_latlong(environment_from_world @ path.direction)

    # 3. Attenuate by the medium, add the emitted light, and turn the hits into vertices.
    vertices = get_vertex_type(variant).make_soa(variant.lane_count)
    vertex_count = 0
    is_diffuse = ti.u1(has_diffuse_variant(variant))  # every vertex is Lambertian
    stack_size = first_index
    for k in range(first_index, end_index):
        path = paths.get_lane(k)
        pixel = pixels.get_lane(path.lane_index)
        if ti.static(variant.materials.has_glass):
            path.throughput *= media.compute_medium_transmittance(heap, path.medium_address, path.t)
        variant.estimator.add_ray_radiance(heap, params, path, pixel, variant)
        if path.instance_address != 0:
            crossing_throughput = path.throughput
            if ti.static(has_path_layers(variant)):
                crossing_throughput *= 1 - path.surface_weight
                path.throughput *= path.surface_weight
            vertex = vertices.get_lane(vertex_count)
            if shade_hit(heap, params, sample_index, path, pixel, vertex, variant):
                vertex_count += 1
                is_diffuse &= MaterialRecord.get_view(heap, vertex.material_address).is_lambertian != 0
            if ti.static(_splits_at_layers(variant)):
                if crossing_throughput.max() > variant.integrator.MIN_THROUGHPUT:
                    _push_layer_continuation(path, crossing_throughput, paths.get_lane(stack_size))
                    stack_size += 1
        elif ti.static(variant.has_denoiser_features):
            record_miss_features(pixel, path)
    paths.discard_values()

    if vertex_count > 0:
        # 4. Set up the BSDFs, and add the ambient light.
        is_two_sided = params.is_two_sided
        ray_offset = params.ray_offset
        for k in range(vertices.pad_to_simd_width(vertex_count)):
            orient_vertex(vertices[k], is_two_sided, ray_offset)
        needs_light_samples = is_diffuse
        if is_diffuse:
            for k in range(vertices.pad_to_simd_width(vertex_count)):
                initialize_lambertian_bsdf(vertices[k])
        for k in range(vertices.clamp_count(vertex_count)):
            vertex = vertices[k]
            if not is_diffuse:
                material = MaterialRecord.get_view(heap, vertex.material_address)
                exterior_ior = media.get_exterior_ior(heap, vertex, vertex.material_address)
                initialize_bsdf(heap, vertex, material, vertex, vertex.is_front != 0, exterior_ior, variant.materials)
                if ti.static(variant.has_panes):
                    vertex.glass_tint *= 1 - vertex.is_pane_crossed
                needs_light_samples |= not has_only_delta_lobes(vertex, variant.materials)
            variant.estimator.add_ambient_light(heap, params, vertex, pixels.get_lane(vertex.lane_index), variant)

        # 5. Sample the lights.
        deferred_rays = DeferredShadowRay.make_soa(ti.static(max(get_deferred_capacity(variant), 1)))
        deferred_count = 0
        if needs_light_samples:
            deferred_count = sample_direct_lighting(
                heap, params, sample_index, vertices, vertex_count, is_diffuse, pixels, deferred_rays, variant
            )

        # 6. Sample the BSDFs, and push the paths that continue.
        if ti.static(variant.integrator.get_branch_count(variant) > 0):
            variant.integrator.scatter_rays(
                params, vertices, vertex_count, is_diffuse, sample_index, paths, stack_size, variant
            )

        # 7. Trace the shadow rays that step 5 has deferred.
        if ti.static(get_deferred_capacity(variant)):
            role = vertices[0].role
            trace_deferred_shadow_rays(heap, params, deferred_rays, deferred_count, pixels[0], role, variant)
    return stack_size
