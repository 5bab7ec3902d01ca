"""The silhouettes of objects: the pixels that each would cover if nothing occluded it, also beyond the image's border.

All objects share the scene's BVH. An object's rays cover only the projection of its bounds and their range of depths,
and a hit callback rejects the other objects, so the time grows with the objects' areas and not with their number.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tairt.core import timing
from tairt.core.types import Array
from tairt.device.runtime import ti
from tairt.device.types import Floats, Int2, Ints, Static, Vec3, schedule_loop
from tairt.geometry.bvh.layout import InstanceRecord
from tairt.geometry.bvh.traverse import HitCallback, Ray, traverse_rays
from tairt.imaging.masks import CroppedMask
from tairt.rendering.camera_rays import TILE_PIXEL_COUNT, TILE_SIZE, generate_camera_rays, get_lane_offset
from tairt.rendering.device_scene import DeviceScene
from tairt.rendering.launch_params import LaunchParams, pack_launch_params, upload_launch_params
from tairt.scene.camera import Camera
from tairt.scene.instance_table import InstanceTable
from tairt.scene.shapes import Plane
from tairt.shading.opacity import get_alpha_test
from tairt.shading.variant import MaterialFeatures

LAUNCH_TILE_COUNT = 1 << 14
PIXEL_MARGIN = 1  # around the projected bounds, for the rounding error of the rays
DEPTH_MARGIN = 0.01  # of an object's greatest depth, for the same reason
CORNER_INDICES = np.indices((2, 2, 2)).reshape(3, 8).T
EDGES = np.array([(corner, corner | bit) for bit in (1, 2, 4) for corner in range(8) if not corner & bit])


class SilhouetteRay(Ray):
    first_row: ti.i32  # the half-open range of the instance indices that the ray can hit
    end_row: ti.i32


class _Regions(NamedTuple):
    """Where the rays of N objects are."""

    origins: Array  # (N, 2), the first pixel
    tile_counts: Array  # (N, 2), columns and rows
    row_ranges: Array  # (N, 2), in the instance table
    depth_ranges: Array  # (N, 2)


@functools.cache
def _create_callback(alpha_test: Callable[..., Any] | None) -> HitCallback:
    @ti.func
    def accept_object_hit(
        heap: Static, root: Static, ray: Static, instance: ti.i32, primitive: ti.i32, t: ti.f32, local_point: Vec3
    ) -> ti.u1:
        row = InstanceRecord.get_view(heap, instance).instance_index
        is_accepted = ray.first_row <= row and row < ray.end_row
        if ti.static(bool(alpha_test)):
            if is_accepted:
                is_accepted = alpha_test(heap, root, instance, primitive, local_point)  # type: ignore[misc]
        return is_accepted

    accept_object_hit.__name__ += getattr(alpha_test, "__name__", "")
    return HitCallback(True, accept_object_hit)


@ti.kernel
def _trace_tiles(
    heap: Static,
    variant: Static,
    callback: Static,
    param_words: Ints,
    tile_count: ti.i32,
    tile_words: Ints,
    depth_ranges: Floats,
    coverage: Ints,
) -> None:
    """Set `coverage` (T, 8, 8) to 0 or 1. `tile_words` (T, 4) are each tile's first pixel and range of rows."""
    threads_per_tile = ti.static(TILE_PIXEL_COUNT // variant.lane_count)
    schedule_loop(ti.static(256 // variant.lane_count))
    for thread_index in range(tile_count * threads_per_tile):
        params = LaunchParams.get_view(param_words, 0)
        tile_index = thread_index // threads_per_tile
        thread_offset = get_lane_offset(thread_index % threads_per_tile)
        first_pixel = Int2(tile_words[4 * tile_index], tile_words[4 * tile_index + 1]) + thread_offset
        rays = SilhouetteRay.make_soa(variant.lane_count)
        generate_camera_rays(heap, params, first_pixel, 0, rays, variant)
        for k in range(variant.lane_count):
            rays[k].first_row = tile_words[4 * tile_index + 2]
            rays[k].end_row = tile_words[4 * tile_index + 3]
            rays[k].t_min = depth_ranges[2 * tile_index]
            rays[k].t = depth_ranges[2 * tile_index + 1]
        traverse_rays(heap, params, rays, 0, variant.lane_count, variant.lane_count, callback)
        for k in range(variant.lane_count):
            offset = thread_offset + get_lane_offset(k)
            is_hit = rays[k].instance_address != 0
            coverage[tile_index * TILE_PIXEL_COUNT + offset.y * TILE_SIZE + offset.x] = ti.select(is_hit, 1, 0)


def _project_bounds(table: InstanceTable, camera: Camera) -> tuple[Array, Array]:
    """Return lower and upper bounds (N, 3) of each row's pixels and depth, for its part in front of `camera`."""
    bounds = np.array([np.zeros((2, 3)) if isinstance(shape, Plane) else shape.bounds for shape in table.shapes])
    corners = bounds[:, CORNER_INDICES, range(3)][table.shape_indices]
    matrices = camera.K @ (camera.camera_from_world @ table.world_from_shape)[:, :3]
    points = corners @ matrices[:, :, :3].mT + matrices[:, None, :, 3]  # homogeneous pixels (N, 8, 3)
    depths = points[..., 2:]
    is_in_front = depths > 0
    values = np.concatenate([points[..., :2] / np.where(is_in_front, depths, 1), depths], axis=-1)
    lower = values.min(axis=1, where=is_in_front, initial=np.inf)
    upper = values.max(axis=1, where=is_in_front, initial=-np.inf)

    # An edge that crosses the camera's plane projects to infinity, in the direction of its point in that plane.
    rows = np.flatnonzero(is_in_front.any(axis=(1, 2)) & ~is_in_front.all(axis=(1, 2)))
    starts, ends = (points[rows][:, corner_indices] for corner_indices in EDGES.T)
    is_crossing = (starts[..., 2:] > 0) != (ends[..., 2:] > 0)
    directions = starts[..., :2] * np.abs(ends[..., 2:]) + ends[..., :2] * np.abs(starts[..., 2:])
    lower[rows, :2] = np.where((is_crossing & (directions <= 0)).any(axis=1), -np.inf, lower[rows, :2])
    upper[rows, :2] = np.where((is_crossing & (directions >= 0)).any(axis=1), np.inf, upper[rows, :2])
    lower[rows, 2] = 0
    return lower, upper


def _find_regions(table: InstanceTable, camera: Camera, object_ids: Array) -> tuple[Array, _Regions]:
    """Return those of `object_ids` whose bounds overlap the image, and their regions."""
    row_ranges = np.searchsorted(table.object_ids, object_ids[:, None] + [0, 1])
    first_rows = np.flatnonzero(np.diff(table.object_ids, prepend=-2))
    group_indices = np.searchsorted(first_rows, row_ranges[:, 0])
    row_lower, row_upper = _project_bounds(table, camera)
    lower = np.minimum.reduceat(row_lower, first_rows)[group_indices]
    upper = np.maximum.reduceat(row_upper, first_rows)[group_indices]
    size = np.array(camera.size)
    first_pixels = np.clip(np.ceil(lower[:, :2]) - PIXEL_MARGIN, -size, size).astype(int)
    last_pixels = np.clip(np.floor(upper[:, :2]) + PIXEL_MARGIN, -1, 2 * size - 1).astype(int)
    indices = np.flatnonzero(((first_pixels < size) & (last_pixels >= 0)).all(axis=1))
    near = np.maximum(lower[indices, 2] - DEPTH_MARGIN * upper[indices, 2], 0)
    depth_ranges = np.column_stack([near, (1 + DEPTH_MARGIN) * upper[indices, 2]])
    tile_counts = (last_pixels - first_pixels)[indices] // TILE_SIZE + 1
    return object_ids[indices], _Regions(first_pixels[indices], tile_counts, row_ranges[indices], depth_ranges)


def _generate_coverage(scene: DeviceScene, camera: Camera, regions: _Regions) -> Iterator[Array]:
    """Yield bool (T, 8, 8) for consecutive tiles of `regions`, which are in row-major order within each region."""
    heap = scene.tlas.heap
    memory = heap.runtime.memory
    variant = scene.create_variant(MaterialFeatures())._replace(uses_packets=False)
    callback = _create_callback(get_alpha_test(scene.features, False))
    tile_offsets = np.concatenate([[0], np.cumsum(regions.tile_counts.prod(axis=1))])

    def trace_tiles(tile_indices: Array) -> Array:
        region_indices = np.searchsorted(tile_offsets, tile_indices, side="right") - 1
        rows, columns = np.divmod(tile_indices - tile_offsets[region_indices], regions.tile_counts[region_indices, 0])
        first_pixels = regions.origins[region_indices] + TILE_SIZE * np.column_stack([columns, rows])
        coverage = np.empty((len(tile_indices), TILE_SIZE, TILE_SIZE), np.int32)
        buffer = memory.allocate_output(coverage)
        _trace_tiles(
            heap.field,
            variant,
            callback,
            upload_launch_params(scene, pack_launch_params(scene, camera, False)),
            len(tile_indices),
            memory.upload_array(np.hstack([first_pixels, regions.row_ranges[region_indices]]).astype(np.int32)),
            memory.upload_array(regions.depth_ranges[region_indices].astype(np.float32)),
            buffer,
        )
        return memory.download_array(buffer, coverage) != 0

    for first_tile in range(0, tile_offsets[-1], LAUNCH_TILE_COUNT):
        tile_indices = np.arange(first_tile, min(first_tile + LAUNCH_TILE_COUNT, tile_offsets[-1]))
        with timing.measure_phase("trace"):
            coverage = heap.runtime.call(trace_tiles, tile_indices)
        yield coverage


def render_silhouettes(scene: DeviceScene, camera: Camera, object_ids: Array) -> Iterator[tuple[int, CroppedMask]]:
    """Yield the id and the silhouette of each object whose bounds overlap the image of the pinhole `camera`.

    object_ids: (N,), ascending values of the `object` output, of objects without a plane.
    A silhouette extends up to one image size beyond each border, as in the BOP toolkit.
    """
    if not len(object_ids):
        return
    object_ids, regions = _find_regions(scene.tlas.instances, camera, object_ids)
    launches = _generate_coverage(scene, camera, regions)
    pending_tiles = np.empty((0, TILE_SIZE, TILE_SIZE), bool)
    width, height = camera.size
    for object_id, (x, y), (column_count, row_count) in zip(
        object_ids.tolist(), regions.origins.tolist(), regions.tile_counts.tolist(), strict=True
    ):
        while len(pending_tiles) < column_count * row_count:
            pending_tiles = np.concatenate([pending_tiles, next(launches)])
        tiles, pending_tiles = np.split(pending_tiles, [column_count * row_count])
        pixels = tiles.reshape(row_count, column_count, TILE_SIZE, TILE_SIZE).swapaxes(1, 2)
        yield object_id, CroppedMask(x, y, pixels.reshape(row_count * TILE_SIZE, -1)[: 2 * height - y, : 2 * width - x])
