"""The tiles of an image, and their camera rays."""

import itertools
import warnings

import numpy as np

from tairt.core.errors import Error, Notice
from tairt.core.types import Array
from tairt.device.math import normalize
from tairt.device.runtime import ti
from tairt.device.types import Int2, Mat3, Static, Vec2, Vec3, macro
from tairt.geometry.bvh.traverse import get_closest_hit_callback, traverse_rays
from tairt.geometry.bvh.traverse_packet import INACTIVE_INV_T, PACKET_SIZE, PacketRay, traverse_packet
from tairt.geometry.tlas import Tlas
from tairt.rendering.lenses import PINHOLE, unproject_samples
from tairt.scene.camera import Camera
from tairt.scene.lens import LensModel
from tairt.shading.opacity import get_alpha_test
from tairt.shading.sampling.pixel_filters import sample_pixel_filter
from tairt.shading.sampling.sobol import Dimension, hash_word, sample_sobol_2d
from tairt.shading.sampling.warps import sample_disk

TILE_SIZE = 8
TILE_PIXEL_COUNT = TILE_SIZE * TILE_SIZE
MIN_PACKET_COSINE = 0.5  # between each ray of a packet and their mean direction


def count_tiles(camera: Camera) -> int:
    return -(-camera.size[0] // TILE_SIZE) * -(-camera.size[1] // TILE_SIZE)


def compute_visible_bounds(tlas: Tlas, camera: Camera) -> Array:
    """Return the first and the last pixel (2, 2) of a rectangle outside which every ray misses."""
    corners = np.array(list(itertools.product(*tlas.bounds.T))) + tlas.origin
    pixels, is_valid = camera.project_points(corners)
    # A nonlinear camera bends the edges of an AABB, so its corners do not bound it.
    if tlas.get_traversal_root(includes_floors=False)["plane_count"] or not (is_valid.all() and camera.is_linear):
        return np.array([(0, 0), camera.size])
    margin = 2  # in pixels, for the rounding error of the rays
    return np.clip([pixels.min(axis=0) - margin, pixels.max(axis=0) + margin], -1, camera.size).astype(int)


def check_has_depth(camera: Camera) -> None:
    """Raise `Error` if `camera` has no z-depth."""
    if camera.is_panoramic:
        raise Error("outputs: a panorama has no z-depth; use distance, the range along each ray, instead of depth")


def warn_about_negative_depth(camera: Camera, depth: Array) -> None:
    """Warn if the rendered `depth` (H, W) has hits at 90 degrees or more from the optical axis."""
    if camera.model == LensModel.FISHEYE and (depth <= 0).any():
        message = "depth is the camera's z, which is negative beyond 90 degrees from a fisheye's axis; use distance"
        warnings.warn(f"{message} for the range along each ray", Notice, stacklevel=2)


@ti.func
def _count_tile_columns(width: ti.i32) -> ti.i32:
    return (width + TILE_SIZE - 1) // TILE_SIZE


@ti.func
def get_tile_origin(width: ti.i32, tile_index: ti.i32) -> Int2:
    column_count = _count_tile_columns(width)
    return ti.Vector([tile_index % column_count, tile_index // column_count]) * TILE_SIZE


@ti.func
def get_tile_index(width: ti.i32, pixel: Int2) -> ti.i32:
    return pixel.y // TILE_SIZE * _count_tile_columns(width) + pixel.x // TILE_SIZE


@ti.func
def get_lane_offset(lane_index: ti.i32) -> Int2:
    """Return a lane's pixel within its tile. Four consecutive lanes are 2 x 2 pixels."""
    x = (lane_index & 1) | ((lane_index >> 1) & 6)
    y = ((lane_index >> 1) & 1) | ((lane_index >> 3) & 6)
    return ti.Vector([x, y])


@ti.func
def get_lane_index(x: ti.i32, y: ti.i32) -> ti.i32:
    """Invert `get_lane_offset`."""
    return (x & 1) | ((x & 6) << 1) | ((y & 1) << 1) | ((y & 6) << 3)


@ti.func
def compute_pixel_seed(params: Static, pixel: Static) -> ti.i32:
    return hash_word(hash_word(params.seed) + pixel.y * params.width + pixel.x)


@ti.func
def has_direction(ray: Static) -> ti.u1:
    """Return False for a camera ray outside its lens's valid range, which is a miss."""
    return ray.direction.norm_sqr() > 0


@macro
def get_max_t(ray: Static, variant: Static) -> Static:
    """Return the upper limit of t with which to trace the unbounded `ray`."""
    return ti.select(has_direction(ray), ti.math.inf, 0.0) if variant.has_nonlinear_camera else ti.math.inf


@ti.func
def compute_hit_depth(params: Static, ray: Static, variant: Static) -> ti.f32:
    """Return the camera's z at the hit of a traced camera ray, or infinity for a miss."""
    depth = ray.t
    if ti.static(variant.has_nonlinear_camera):
        camera_direction = params.world_from_camera.inverse() @ ray.direction
        depth = ti.select(ray.instance_address == 0, ti.math.inf, ray.t * camera_direction.z)
    return depth


@ti.func
def compute_hit_distance(ray: Static, variant: Static) -> ti.f32:
    """Return the distance to the hit of a traced camera ray, or infinity for a miss."""
    distance = ray.t * ray.direction.norm()
    if ti.static(variant.has_nonlinear_camera):
        distance = ti.select(ray.instance_address == 0, ti.math.inf, distance)
    return distance


@ti.func
def _sample_pixel_offsets(
    params: Static, first_pixel: Static, sample_index: ti.i32, packet: Static, variant: Static
) -> None:
    """Set each `slope` of `packet` to the position of the lane's sample, relative to its pixel's top left corner."""
    for k in range(variant.lane_count):
        packet[k].slope = Vec2(0.5)
    if ti.static(variant.is_sampled):
        if params.is_jittered:
            filter_coefficients = params.filter_coefficients
            image_size = Vec2(params.width, params.height)
            for k in range(variant.lane_count):
                pixel = first_pixel + get_lane_offset(k)
                u = sample_sobol_2d(compute_pixel_seed(params, pixel), sample_index, Dimension.PIXEL)
                # The filter is mirrored at the image's border, so that nothing outside the frame is seen.
                offset = sample_pixel_filter(u, filter_coefficients)
                offset = ti.max(offset, -2 * pixel - offset)
                packet[k].slope = ti.min(offset, 2 * ti.max(image_size - pixel, 1) - offset)


@ti.func
def compute_image_plane_point(pixel_steps: Static, origin: Static, pixel: Int2, offset: Vec2) -> Vec2:
    """Return the point that is `offset` pixels from the top left corner of `pixel`. See `CameraParams`."""
    position = ti.cast(pixel, ti.f32) + offset
    return origin + Vec2(pixel_steps.xy.dot(position), pixel_steps.z * position.y)


@ti.func
def _sample_aperture(params: Static, pixel: Int2, sample_index: ti.i32) -> Vec2:
    u = sample_sobol_2d(compute_pixel_seed(params, pixel), sample_index, Dimension.LENS)
    return params.lens_radius * sample_disk(u)


@ti.func
def _generate_linear_rays(
    heap: Static,
    params: Static,
    first_pixel: Static,
    sample_index: ti.i32,
    packet: Static,
    rays: Static,
    variant: Static,
) -> ti.u1:
    eye = params.eye
    world_from_camera = params.world_from_camera
    pixel_steps = params.pixel_steps
    image_plane_origin = params.image_plane_origin
    for k in range(variant.lane_count):
        pixel = first_pixel + get_lane_offset(k)
        image_plane_xy = compute_image_plane_point(pixel_steps, image_plane_origin, pixel, packet[k].slope)
        packet[k].slope = image_plane_xy
        packet[k].inv_t = 0
        packet[k].instance_address = 0
        packet[k].primitive_address = 0
        rays[k].origin = eye
        rays[k].direction = world_from_camera @ Vec3(image_plane_xy, 1)

    # Rays of an orthographic camera or of a lens have no common origin.
    is_traced = False
    if params.is_orthographic or (params.is_jittered and params.lens_radius > 0):
        for k in range(variant.lane_count):
            origin_xy = Vec2(0)
            direction_xy = packet[k].slope
            if params.is_orthographic:
                origin_xy = direction_xy
                direction_xy = Vec2(0)
            if ti.static(variant.is_sampled):
                if params.is_jittered and params.lens_radius > 0:
                    lens_xy = _sample_aperture(params, first_pixel + get_lane_offset(k), sample_index)
                    origin_xy += lens_xy
                    direction_xy -= lens_xy / params.focus_distance
            rays[k].origin = eye + world_from_camera @ Vec3(origin_xy, 0)
            rays[k].direction = world_from_camera @ Vec3(direction_xy, 1)
    elif ti.static(variant.uses_packets):
        is_traced = traverse_packet(heap, params, eye, world_from_camera, packet, get_closest_hit_callback())
        for k in range(PACKET_SIZE):
            rays[k].t = 1 / packet[k].inv_t
            rays[k].instance_address = packet[k].instance_address
            rays[k].primitive_address = packet[k].primitive_address
    return is_traced


@ti.func
def _build_view_frame(forward: Vec3) -> Mat3:
    """Return a rotation whose last column is the unit vector `forward`, and whose first is horizontal."""
    right = Vec3(forward.z, 0, -forward.x)
    right = ti.select(right.norm_sqr() > 1e-12, normalize(right), Vec3(1, 0, 0))
    return ti.Matrix.cols([right, forward.cross(right), forward])


@ti.func
def fit_packet_space(rays: Static, packet: Static) -> "tuple[Mat3, ti.u1]":
    """Set `packet` from the camera-space directions of `rays`, in a packet space around their mean.

    The camera's own frame would not do, because its z is not positive for all directions. Each ray's `t` becomes that
    at z = 1 in packet space. Returns the rotation to camera space, and whether the rays are close enough for a packet.
    """
    direction_sum = Vec3(0, 0, 1e-6)
    for k in range(PACKET_SIZE):
        direction_sum += rays[k].direction
    camera_from_packet = _build_view_frame(normalize(direction_sum))
    divergent_count = 0
    for k in range(PACKET_SIZE):
        direction = rays[k].direction @ camera_from_packet
        is_valid = has_direction(rays[k])
        divergent_count += ti.select(is_valid & (direction.z <= MIN_PACKET_COSINE * direction.norm()), 1, 0)
        rays[k].t = 1 / direction.z
        packet[k].slope = ti.select(is_valid, direction.xy * rays[k].t, 0.0)
        packet[k].inv_t = ti.select(is_valid, 0.0, INACTIVE_INV_T)
        packet[k].instance_address = 0
        packet[k].primitive_address = 0
    return camera_from_packet, divergent_count == 0


@ti.func
def _trace_lens_packet(heap: Static, params: Static, packet: Static, rays: Static) -> ti.u1:
    """Trace `rays`, which have camera-space directions, as a packet. Return whether that succeeded."""
    camera_from_packet, is_coherent = fit_packet_space(rays, packet)
    is_traced = False
    if is_coherent:
        world_from_packet = params.world_from_camera @ camera_from_packet
        is_traced = traverse_packet(heap, params, params.eye, world_from_packet, packet, get_closest_hit_callback())
        for k in range(PACKET_SIZE):
            rays[k].t = ti.select(packet[k].instance_address == 0, ti.math.inf, rays[k].t / packet[k].inv_t)
            rays[k].instance_address = packet[k].instance_address
            rays[k].primitive_address = packet[k].primitive_address
    return is_traced


@ti.func
def _generate_nonlinear_rays(
    heap: Static,
    params: Static,
    first_pixel: Static,
    sample_index: ti.i32,
    packet: Static,
    rays: Static,
    variant: Static,
) -> ti.u1:
    pixel_steps = params.pixel_steps
    image_plane_origin = params.image_plane_origin
    for k in range(variant.lane_count):
        pixel = first_pixel + get_lane_offset(k)
        packet[k].slope = compute_image_plane_point(pixel_steps, image_plane_origin, pixel, packet[k].slope)
    unproject_samples(params, packet, rays)

    has_aperture = params.is_jittered and params.lens_radius > 0
    is_traced = False
    if ti.static(variant.uses_packets):
        if not has_aperture:
            is_traced = _trace_lens_packet(heap, params, packet, rays)
    eye = params.eye
    world_from_camera = params.world_from_camera
    for k in range(variant.lane_count):
        rays[k].origin = eye
    if ti.static(variant.is_sampled):
        if has_aperture:
            # A pinhole's aperture faces its focal plane. Otherwise it faces each ray, and a sphere is in focus.
            for k in range(variant.lane_count):
                direction = rays[k].direction
                if has_direction(rays[k]):
                    frame = _build_view_frame(
                        ti.select(params.lens_model == PINHOLE, Vec3(0, 0, 1), normalize(direction))
                    )
                    offset = frame @ Vec3(_sample_aperture(params, first_pixel + get_lane_offset(k), sample_index), 0)
                    rays[k].origin = eye + world_from_camera @ offset
                    rays[k].direction = direction - offset * ((direction @ frame).z / params.focus_distance)
    for k in range(variant.lane_count):
        rays[k].direction = world_from_camera @ rays[k].direction
    return is_traced


@ti.func
def generate_camera_rays(
    heap: Static, params: Static, first_pixel: Static, sample_index: ti.i32, rays: Static, variant: Static
) -> ti.u1:
    """Set one ray per lane from the pixel `first_pixel`. Returns whether they have also been traced, as a packet.

    With a linear camera, a ray's t is depth. For other cameras, see `unproject_samples` and `compute_hit_depth`.
    """
    packet = PacketRay.make_soa(variant.lane_count)
    _sample_pixel_offsets(params, first_pixel, sample_index, packet, variant)
    generate_rays = ti.static(_generate_nonlinear_rays if variant.has_nonlinear_camera else _generate_linear_rays)
    return generate_rays(heap, params, first_pixel, sample_index, packet, rays, variant)


@ti.func
def trace_unbounded_rays(
    heap: Static,
    params: Static,
    rays: Static,
    first_index: ti.i32,
    ray_count: ti.i32,
    variant: Static,
    callback: Static,
) -> None:
    """Trace `ray_count` rays from `first_index`, at most one per lane, with the `HitCallback` `callback`."""
    for k in range(ti.min(ray_count, variant.lane_count)):
        ray = rays[(first_index & 0xFFFF) + k]  # the mask tells LLVM that the sum cannot overflow
        ray.t_min = 0
        ray.t = get_max_t(ray, variant)
    traverse_rays(heap, params, rays, first_index, ray_count, variant.lane_count, callback)


@ti.func
def trace_rays(
    heap: Static, params: Static, rays: Static, first_index: ti.i32, ray_count: ti.i32, variant: Static
) -> None:
    """Find the closest hits that pass the alpha test, of `ray_count` unbounded rays from `first_index`."""
    callback = get_closest_hit_callback(get_alpha_test(variant.materials, variant.is_sampled))
    trace_unbounded_rays(heap, params, rays, first_index, ray_count, variant, callback)
