"""The geometric AOVs, which come from the one ray through each pixel's center."""

import math

import numpy as np

from tairt.core import timing
from tairt.device.buffers import Buffer
from tairt.device.math import normalize
from tairt.device.runtime import ti
from tairt.device.tensors import AnyArray
from tairt.device.types import Floats, Int2, Ints, Static, Vec2, Vec3, macro, schedule_loop
from tairt.geometry.bvh.layout import InstanceRecord, get_primitive_index
from tairt.geometry.bvh.traverse import Ray
from tairt.geometry.interaction import compute_surface_interaction, compute_uv, reproject_to_surface
from tairt.rendering.block_culling import find_empty_blocks, is_in_empty_block
from tairt.rendering.camera_rays import (
    TILE_PIXEL_COUNT,
    check_has_depth,
    compute_hit_depth,
    compute_hit_distance,
    compute_visible_bounds,
    count_tiles,
    generate_camera_rays,
    get_lane_index,
    get_lane_offset,
    get_tile_origin,
    trace_rays,
    warn_about_negative_depth,
)
from tairt.rendering.device_scene import DeviceScene
from tairt.rendering.launch_params import LaunchParams, pack_launch_params, upload_launch_params
from tairt.rendering.output_arrays import OutputArrays
from tairt.rendering.scheduler import schedule_launches
from tairt.rendering.shared_variants import widen_aov_variant
from tairt.scene.camera import Camera
from tairt.scene.settings import OUTPUT_TYPES
from tairt.shading.material_record import get_material
from tairt.shading.materials import evaluate_material
from tairt.shading.variant import MaterialFeatures

HIT_AOVS = ("depth", "distance", "instance", "primitive", "label", "cost")
SURFACE_AOVS = ("position", "normal", "albedo", "uv")
# The type of one pixel of each AOV that the kernel writes, in the order of its arguments.
TRACED_AOVS = {name: OUTPUT_TYPES[name] for name in HIT_AOVS + SURFACE_AOVS} | {"position": np.dtype((np.float32, 3))}
DERIVED_AOVS = {"object": "instance", "camera_normal": "normal"}  # and the traced AOV that each is computed from
AOVS = (*TRACED_AOVS, *DERIVED_AOVS)
MAX_PIXEL_INDEX = (1 << 29) - 1  # as a mask, it tells LLVM that a row's indices cannot overflow


class CountingRay(Ray):
    step_count: ti.i32  # set by the traversal


@macro
def _get_aov_bit(name: str) -> int:
    return 1 << list(TRACED_AOVS).index(name)


@macro
def _get_miss_value(name: str) -> float:
    return math.inf if TRACED_AOVS[name].kind == "f" else -1


@ti.func
def _compute_hit_aov(heap: Static, params: Static, ray: Static, name: Static, variant: Static) -> Static:
    instance = InstanceRecord.get_view(heap, ray.instance_address)
    if ti.static(name == "depth"):
        return compute_hit_depth(params, ray, variant)
    if ti.static(name == "distance"):
        return compute_hit_distance(ray, variant)
    if ti.static(name == "primitive"):
        return get_primitive_index(heap, ray.instance_address, ray.primitive_address)
    if ti.static(name == "cost"):
        return ray.step_count
    return ti.select(
        ray.instance_address == 0, -1, instance.instance_index if ti.static(name == "instance") else instance.label
    )


@ti.func
def _store_surface_aovs(
    heap: Static, params: Static, ray: Static, pixel_index: ti.i32, aov_mask: ti.i32, buffers: Static, variant: Static
) -> None:
    position = Vec3(ti.math.inf)
    normal = Vec3(0)
    albedo = Vec3(0)
    uv = Vec2(0)
    if ray.instance_address != 0:
        surface = compute_surface_interaction(
            heap, ray.origin, ray.direction, ray.t, ray.instance_address, ray.primitive_address
        )
        material = get_material(heap, params, ray.instance_address)
        albedo = evaluate_material(heap, params, ray, surface, material, 0, variant.materials).color
        position = reproject_to_surface(heap, surface.position, ray.instance_address, ray.primitive_address)
        normal = normalize(surface.shading_normal)
        if aov_mask & _get_aov_bit("uv"):
            uv = compute_uv(heap, ray.instance_address, ray.primitive_address, surface.local_point, surface.barycentric)
    for name, buffer, value in ti.static(zip(SURFACE_AOVS, buffers, (position, normal, albedo, uv), strict=True)):
        if aov_mask & _get_aov_bit(name):
            for k in ti.static(range(value.n)):
                buffer[value.n * pixel_index + k] = value[k]


@ti.kernel
def _trace_aovs(
    heap: Static,
    variant: Static,
    has_surface_aovs: Static,
    param_words: Ints,
    aov_mask: ti.i32,
    first_visible_pixel: Int2,
    last_visible_pixel: Int2,
    empty_blocks: Ints,
    first_tile: ti.i32,
    end_tile: ti.i32,
    depth: Floats,
    distance: Floats,
    instance: Ints,
    primitive: Ints,
    label: Ints,
    cost: Ints,
    position: Floats,
    normal: Floats,
    albedo: Floats,
    uv: Floats,
) -> None:
    threads_per_tile = ti.static(TILE_PIXEL_COUNT // variant.lane_count)
    square_size = ti.static(math.isqrt(variant.lane_count))  # of a thread's pixels
    schedule_loop(ti.static(1024 // variant.lane_count))
    for thread_index in range(first_tile * threads_per_tile, end_tile * threads_per_tile):
        params = LaunchParams.get_view(param_words, 0)
        width = params.width
        height = params.height
        first_pixel = get_tile_origin(params.width, thread_index // threads_per_tile)
        first_pixel += get_lane_offset(thread_index % threads_per_tile)
        rays = CountingRay.make_soa(variant.lane_count)
        hit_bits = aov_mask & _get_aov_bit("cost")  # 0 if every AOV has the value of a miss
        is_visible = ((first_pixel + square_size > first_visible_pixel) & (first_pixel <= last_visible_pixel)).all()
        if is_visible and (hit_bits or not is_in_empty_block(empty_blocks, width, first_pixel, variant)):
            # A packet does not count each ray's steps.
            if not generate_camera_rays(heap, params, first_pixel, 0, rays, variant) or hit_bits:
                trace_rays(heap, params, rays, 0, variant.lane_count, variant)
            for k in range(variant.lane_count):
                hit_bits |= rays[k].instance_address
        else:
            for k in range(variant.lane_count):
                rays[k].instance_address = 0
                rays[k].primitive_address = 0
                rays[k].step_count = 0
                rays[k].t = ti.math.inf
                rays[k].direction = Vec3(1)

        row_count = ti.min(height - first_pixel.y, square_size)
        column_count = ti.min(width - first_pixel.x, square_size)
        for name, buffer in ti.static(zip(HIT_AOVS, (depth, distance, instance, primitive, label, cost), strict=True)):
            for y in range(ti.select(aov_mask & _get_aov_bit(name) != 0, row_count, 0)):
                row_index = (first_pixel.y + y) * width + first_pixel.x
                if hit_bits == 0 and column_count == square_size:
                    for x in ti.static(range(square_size)):
                        buffer[(row_index & MAX_PIXEL_INDEX) + x] = _get_miss_value(name)
                else:
                    for x in range(column_count):
                        ray = rays[get_lane_index(x, y)]
                        buffer[row_index + x] = _compute_hit_aov(heap, params, ray, name, variant)
        if ti.static(has_surface_aovs):
            for k in range(variant.lane_count):
                pixel = first_pixel + get_lane_offset(k)
                if pixel.x < width and pixel.y < height:
                    _store_surface_aovs(
                        heap,
                        params,
                        rays[k],
                        pixel.y * width + pixel.x,
                        aov_mask,
                        (position, normal, albedo, uv),
                        variant,
                    )


@timing.measure_phase("trace")
def render_aovs(scene: DeviceScene, camera: Camera, names: list[str], arrays: OutputArrays) -> dict[str, AnyArray]:
    """Return the outputs `names`, which are among AOVS, as `arrays` (H, W) or (H, W, C)."""
    if "depth" in names:
        check_has_depth(camera)
    instances = scene.tlas.instances
    traced_names = {DERIVED_AOVS.get(name, name) for name in names}
    converts_rows = "primitive" in names and not instances.primitive_id_map.is_identity
    aovs = _render_traced_aovs(scene, camera, traced_names | ({"instance"} if converts_rows else set()), arrays)
    if converts_rows:
        id_map = instances.primitive_id_map
        aovs["primitive"] = id_map.convert_rows(aovs["instance"], aovs["primitive"], arrays.convert_table)
    if "object" in names:
        aovs["object"] = arrays.convert_table(np.append(instances.object_ids, np.int32(-1)))[aovs["instance"]]
    if "position" in names:
        aovs["position"] = aovs["position"] + arrays.convert_table(scene.tlas.origin)  # in float64, for map coordinates
    if "camera_normal" in names:
        rotation = camera.world_from_camera[:3, :3].astype(np.float32)
        aovs["camera_normal"] = aovs["normal"] @ arrays.convert_table(rotation)
    if "depth" in names:
        warn_about_negative_depth(camera, aovs["depth"])
    return {name: arrays.store_array(name, aovs[name]) for name in names}


def _render_traced_aovs(
    scene: DeviceScene, camera: Camera, names: set[str], arrays: OutputArrays
) -> dict[str, AnyArray]:
    heap = scene.tlas.heap
    runtime = heap.runtime
    has_surface_aovs = any(name in SURFACE_AOVS for name in names)
    features = scene.features
    variant = scene.create_variant(
        MaterialFeatures(
            has_textures=has_surface_aovs and features.has_textures, has_alpha_test=features.has_alpha_test
        )
    )
    variant = widen_aov_variant(variant)._replace(has_nonlinear_camera=not camera.is_linear)
    aov_mask = sum(map(_get_aov_bit, names))
    visible_bounds = compute_visible_bounds(scene.tlas, camera).tolist()
    buffers: dict[str, Buffer] = {}

    def allocate_buffers() -> Buffer:
        for name, dtype in TRACED_AOVS.items():
            if name in names:
                buffers[name] = arrays.allocate_buffer(name, dtype)
            else:
                buffers[name] = runtime.memory.allocate_array(0, dtype.base)
        return upload_launch_params(scene, pack_launch_params(scene, camera, False))

    def trace_tiles(first_tile: int, end_tile: int) -> None:
        _trace_aovs(
            heap.field,
            variant,
            has_surface_aovs,
            params,
            aov_mask,
            *visible_bounds,
            empty_blocks,
            first_tile,
            end_tile,
            *buffers.values(),
        )

    params = runtime.call(allocate_buffers)
    empty_blocks = runtime.call(find_empty_blocks, scene.tlas, camera, params, variant)
    for launch in schedule_launches(count_tiles(camera), range(1)):
        runtime.call(trace_tiles, launch.first_tile, launch.end_tile)
    return {name: arrays.read_buffer(name, buffers[name], TRACED_AOVS[name]) for name in names}
