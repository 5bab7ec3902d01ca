"""The kernels of `flow.py`. One moves each pixel's point to the next frame, and one tests its visibility there."""

from typing import Any

from tairt.device.math import build_orthonormal_basis, normalize
from tairt.device.records import Record, load_row, load_vector, store_row
from tairt.device.runtime import ti
from tairt.device.types import Floats, Ints, Mat3, Static, Vec2, Vec3, Vec4, macro, schedule_loop
from tairt.geometry.bvh.layout import TRIANGLES, InstanceRecord, get_primitive_index, load_vertex
from tairt.geometry.bvh.traverse import Ray, get_closest_hit_callback, traverse_rays
from tairt.geometry.interaction import compute_barycentrics, compute_surface_interaction, interpolate_attribute
from tairt.geometry.intersect import FLOAT_ERROR_BOUND
from tairt.rendering.camera_rays import (
    TILE_PIXEL_COUNT,
    compute_image_plane_point,
    generate_camera_rays,
    get_lane_offset,
    get_tile_origin,
    has_direction,
    trace_rays,
)
from tairt.rendering.launch_params import LaunchParams
from tairt.rendering.lenses import CameraParams, project_camera_point
from tairt.shading.opacity import get_alpha_test

Bytes: Any = ti.types.ndarray(ti.u8, ndim=1)

# A target is a pixel's point in the next camera's space, and a bound on that point's error. The bound is infinite for a
# direction to the background, and NaN for a point that is known to be occluded.
TARGET_WORD_COUNT = 4
TOLERANCE_FACTOR = 4  # of the error bounds


class FlowParams(Record):
    """The start of the motion words. The two `CameraParams`, the `MotionRecord`s and the deformations follow."""

    camera_from_world: Mat3
    next_camera_from_camera: Mat3  # for directions
    seam_width: ti.f32  # in pixels, if the images are panoramas whose left and right border meet; otherwise 0
    record_stride: ti.i32  # 0 if all instances share one `MotionRecord`, and otherwise 1


class MotionRecord(Record):
    """An instance's motion, from the camera's space to the next camera's."""

    linear: Mat3
    translation: Vec3  # NaN if the surface is not in the next frame
    handedness: ti.f32  # -1 if `linear` is a reflection, else 1
    next_camera_from_shape: Mat3  # for the offsets of a deformation
    offset_address: ti.i32  # of `Deformation.offsets`, or 0
    face_address: ti.i32


RECORD_ADDRESS = FlowParams.word_count + 2 * CameraParams.word_count


@macro
def _get_camera(words: Any, frame_index: Any) -> Any:
    """Return the `CameraParams` of the frame, for the index 0, or of the next frame."""
    return CameraParams.get_view(words, FlowParams.word_count, frame_index)


@ti.func
def _compute_deformation(
    heap: Static, words: Static, motion: Static, ray: Static, local_point: Vec3
) -> "tuple[Vec3, Vec3, Vec3]":
    """Return the offsets of the hit of `ray` and of its triangle's first two edges, in the coordinates of its shape.

    local_point: of the hit's `SurfaceInteraction`.
    """
    primitive_index = get_primitive_index(heap, ray.instance_address, ray.primitive_address)
    offset = Vec3(0)
    first_edge_offset = Vec3(0)
    second_edge_offset = Vec3(0)
    if InstanceRecord.get_view(heap, ray.instance_address).primitive_type == TRIANGLES:
        face_address = motion.face_address + 3 * primitive_index
        offsets = [load_vector(words, motion.offset_address + 3 * words[face_address + k]) for k in ti.static(range(3))]
        vertices = [load_vertex(heap, ray.primitive_address, k) for k in ti.static(range(3))]
        offset = interpolate_attribute(offsets, compute_barycentrics(local_point, *vertices))
        first_edge_offset = offsets[1] - offsets[0]
        second_edge_offset = offsets[2] - offsets[0]
    else:
        sphere_offset = load_vector(words, motion.offset_address + 4 * primitive_index, 4)
        offset = sphere_offset.xyz + sphere_offset.w * normalize(local_point)
    return offset, first_edge_offset, second_edge_offset


@ti.func
def _compute_tangents(heap: Static, ray: Static, normal: Vec3) -> "tuple[Vec3, Vec3]":
    """Return two world-space vectors that span the surface at the hit of `ray`: for a triangle, its first two edges."""
    instance = InstanceRecord.get_view(heap, ray.instance_address)
    basis = build_orthonormal_basis(normalize(normal))
    first_tangent = basis @ Vec3(1, 0, 0)
    second_tangent = basis @ Vec3(0, 1, 0)
    if instance.primitive_type == TRIANGLES:
        vertices = [load_vertex(heap, ray.primitive_address, k) for k in ti.static(range(3))]
        first_tangent = instance.world_from_local @ (vertices[1] - vertices[0])
        second_tangent = instance.world_from_local @ (vertices[2] - vertices[0])
    return first_tangent, second_tangent


@ti.func
def _get_side(camera: Static, point: Vec3, first_tangent: Vec3, second_tangent: Vec3) -> ti.f32:
    """Return 1 or -1 for the side of a surface that `camera` sees. The vectors are in its space."""
    view_direction = ti.select(camera.is_orthographic, Vec3(0, 0, 1), normalize(point))
    return ti.select(first_tangent.cross(second_tangent).dot(view_direction) > 0, 1.0, -1.0)


@ti.func
def _move_hit(heap: Static, words: Static, ray: Static, point: Vec3) -> "tuple[Vec3, ti.f32]":
    """Return the target of the hit of `ray`, which is `point` in the camera's space."""
    flow_params = FlowParams.get_view(words, 0)
    instance_index = InstanceRecord.get_view(heap, ray.instance_address).instance_index
    motion = MotionRecord.get_view(words, RECORD_ADDRESS, instance_index * flow_params.record_stride)
    surface = compute_surface_interaction(
        heap, ray.origin, ray.direction, ray.t, ray.instance_address, ray.primitive_address
    )
    first_tangent, second_tangent = _compute_tangents(heap, ray, surface.geometric_normal)
    first_tangent = flow_params.camera_from_world @ first_tangent
    second_tangent = flow_params.camera_from_world @ second_tangent
    side = _get_side(_get_camera(words, 0), point, first_tangent, second_tangent)

    linear = motion.linear
    first_tangent = linear @ first_tangent
    second_tangent = linear @ second_tangent
    offset = Vec3(0)
    if motion.offset_address:
        offset, first_offset, second_offset = _compute_deformation(heap, words, motion, ray, surface.local_point)
        next_camera_from_shape = motion.next_camera_from_shape
        offset = next_camera_from_shape @ offset
        first_tangent += next_camera_from_shape @ first_offset
        second_tangent += next_camera_from_shape @ second_offset
    next_point = linear @ point + motion.translation + offset
    next_side = motion.handedness * _get_side(_get_camera(words, 1), next_point, first_tangent, second_tangent)

    hit_error = surface.ray_epsilon / surface.geometric_normal.norm() + FLOAT_ERROR_BOUND * point.norm()
    error = (ti.abs(linear) @ Vec3(hit_error)).norm() + FLOAT_ERROR_BOUND * (motion.translation.norm() + offset.norm())
    return next_point, ti.select(next_side == side, error, ti.math.nan)


@ti.func
def _compute_pixel_flow(
    heap: Static, params: Static, words: Static, ray: Static, pixel: Static, is_nonlinear: Static
) -> "tuple[Vec2, Vec3, ti.f32]":
    """Return the flow and the target of `pixel`, whose camera ray is `ray`."""
    flow_params = FlowParams.get_view(words, 0)
    next_camera = _get_camera(words, 1)
    is_hit = ray.instance_address != 0
    point = flow_params.camera_from_world @ (ray.origin - params.eye + ti.select(is_hit, ray.t, 1.0) * ray.direction)
    next_point = flow_params.next_camera_from_camera @ point
    tolerance = ti.math.inf
    if is_hit:
        next_point, tolerance = _move_hit(heap, words, ray, point)
    elif next_camera.is_orthographic:  # its background is uniform, so the pixel stays
        origin = next_camera.image_plane_origin
        next_point = Vec3(compute_image_plane_point(next_camera.pixel_steps, origin, pixel, Vec2(0.5)), 1)
    elif params.is_orthographic:
        next_point = flow_params.next_camera_from_camera @ Vec3(0, 0, 1)

    # The difference of two projections by the same code is exactly 0 where nothing moves.
    flow = Vec2(0)
    next_pixel = Vec2(0)
    is_valid = False
    for frame_index in range(2):
        camera = _get_camera(words, frame_index)
        next_pixel, is_valid = project_camera_point(camera, ti.select(frame_index, next_point, point), is_nonlinear)
        flow = next_pixel - flow
    flow = ti.select(not is_hit and next_camera.is_orthographic, 0.0, flow)
    is_valid &= has_direction(ray) & (ti.abs(flow).sum() < ti.math.inf)

    half_size = 0.5 * Vec2(next_camera.width, next_camera.height)
    is_inside = ti.abs(next_pixel + 0.5 - half_size) <= half_size
    if flow_params.seam_width > 0:
        flow.x -= flow_params.seam_width * ti.round(flow.x / flow_params.seam_width)
        is_inside.x = True
    return (
        ti.select(is_valid, flow, ti.math.nan),
        next_point,
        ti.select(is_valid & is_inside.all(), tolerance, ti.math.nan),
    )


@ti.kernel
def trace_flow(
    heap: Static,
    variant: Static,
    is_nonlinear: Static,
    param_words: Ints,
    motion_words: Ints,
    first_tile: ti.i32,
    end_tile: ti.i32,
    flow: Floats,
    targets: Floats,
) -> None:
    """Set `flow`, 2 floats per pixel, and `targets` unless it is a placeholder, for a range of tiles.

    is_nonlinear: either camera is.
    """
    threads_per_tile = ti.static(TILE_PIXEL_COUNT // variant.lane_count)
    schedule_loop(ti.static(1024 // variant.lane_count))
    for thread_index in range(first_tile * threads_per_tile, end_tile * threads_per_tile):
        params = LaunchParams.get_view(param_words, 0)
        first_pixel = get_tile_origin(params.width, thread_index // threads_per_tile)
        first_pixel += get_lane_offset(thread_index % threads_per_tile)
        rays = Ray.make_soa(variant.lane_count)
        if not generate_camera_rays(heap, params, first_pixel, 0, rays, variant):
            trace_rays(heap, params, rays, 0, variant.lane_count, variant)
        for k in range(variant.lane_count):
            pixel = first_pixel + get_lane_offset(k)
            if pixel.x < params.width and pixel.y < params.height:
                index = pixel.y * params.width + pixel.x
                vector, point, tolerance = _compute_pixel_flow(heap, params, motion_words, rays[k], pixel, is_nonlinear)
                store_row(flow, 2 * index, vector)
                if targets.shape[0] > 1:
                    store_row(targets, TARGET_WORD_COUNT * index, Vec4(point, tolerance))


@ti.func
def _is_target_hidden(heap: Static, ray: Static, tolerance: ti.f32) -> ti.u1:
    """Return whether the closest hit of `ray`, which reaches a target at t = 1, is in front of it."""
    surface = compute_surface_interaction(
        heap, ray.origin, ray.direction, ray.t, ray.instance_address, ray.primitive_address
    )
    # Along the normal, rounding errors do not grow at a grazing angle as they do along the ray.
    height = (1 - ray.t) * ti.abs(surface.geometric_normal.dot(ray.direction))
    return height > TOLERANCE_FACTOR * (surface.ray_epsilon + tolerance * surface.geometric_normal.norm())


@ti.kernel
def trace_occlusion(
    heap: Static,
    variant: Static,
    param_words: Ints,
    targets: Floats,
    first_pixel: ti.i32,
    end_pixel: ti.i32,
    occlusion: Bytes,
) -> None:
    """Set a range of pixels of `occlusion`: 1 if the next frame, which `param_words` describes, hides the target."""
    schedule_loop(ti.static(256 // variant.lane_count))
    for group_index in range((end_pixel - first_pixel + variant.lane_count - 1) // variant.lane_count):
        params = LaunchParams.get_view(param_words, 0)
        first_index = first_pixel + group_index * variant.lane_count
        ray_count = ti.min(end_pixel - first_index, variant.lane_count)
        rays = Ray.make_soa(variant.lane_count)
        for k in range(rays.clamp_count(ray_count)):
            target_index = TARGET_WORD_COUNT * (first_index + k)
            tolerance = targets[target_index + 3]
            point = load_row(targets, target_index)
            origin = Vec3(ti.select(params.is_orthographic, point.xy, 0.0), 0)
            rays[k].origin = params.eye + params.world_from_camera @ origin
            rays[k].direction = params.world_from_camera @ (point - origin)
            rays[k].t_min = 0
            rays[k].t = ti.select(tolerance == ti.math.inf, ti.math.inf, ti.select(tolerance >= 0, 1.0, 0.0))
        callback = get_closest_hit_callback(get_alpha_test(variant.materials, False))
        traverse_rays(heap, params, rays, 0, ray_count, variant.lane_count, callback)
        for k in range(rays.clamp_count(ray_count)):
            tolerance = targets[TARGET_WORD_COUNT * (first_index + k) + 3]
            is_occluded = ti.math.isnan(tolerance) != 0
            if rays[k].instance_address != 0 and not is_occluded:
                is_occluded = True
                if tolerance < ti.math.inf:
                    is_occluded = _is_target_hidden(heap, rays[k], tolerance)
            occlusion[first_index + k] = ti.cast(ti.select(is_occluded, 1, 0), ti.u8)
