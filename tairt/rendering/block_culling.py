"""Finds the blocks of an image in which every camera ray misses, so that their rays need not be generated."""

import numpy as np

from tairt.device.buffers import Buffer
from tairt.device.runtime import ti
from tairt.device.types import Int2, Ints, Mat3, Static, Vec4, schedule_loop
from tairt.geometry.bvh.frustum import overlaps_leaf
from tairt.geometry.bvh.traverse import Ray
from tairt.geometry.bvh.traverse_packet import PacketRay
from tairt.geometry.tlas import Tlas
from tairt.rendering.camera_rays import (
    TILE_SIZE,
    compute_image_plane_point,
    fit_packet_space,
    get_lane_offset,
    has_direction,
)
from tairt.rendering.launch_params import LaunchParams
from tairt.rendering.lenses import unproject_samples
from tairt.scene.camera import Camera
from tairt.shading.variant import KernelVariant

BLOCK_SIZE = 32
CURVATURE_MARGIN = 0.07  # of a block: half the spacing of its samples, between which a lens bends its outline
MIN_BLOCK_COUNT = 256  # in a smaller image, the additional launch takes about as long as it saves


@ti.func
def is_in_empty_block(empty_blocks: Static, width: ti.i32, pixel: Int2, variant: Static) -> ti.u1:
    """Return whether `pixel` is in a block that `find_empty_blocks` has found."""
    is_empty = False
    if ti.static(variant.uses_packets):
        if empty_blocks.shape[0] >= MIN_BLOCK_COUNT:
            column_count = (width + BLOCK_SIZE - 1) // BLOCK_SIZE
            is_empty = empty_blocks[pixel.y // BLOCK_SIZE * column_count + pixel.x // BLOCK_SIZE] != 0
    return is_empty


@ti.func
def _bound_block(params: Static, first_pixel: Int2, is_nonlinear: Static) -> "tuple[Mat3, Vec4, ti.u1]":
    """Return a rotation from packet space to camera space, the block's slopes in it, and whether they are bounds."""
    grid_size = ti.static(TILE_SIZE if is_nonlinear else 2)
    pixel_steps = params.pixel_steps
    origin = params.image_plane_origin
    packet = PacketRay.make_soa(grid_size**2)
    for k in range(packet.size):
        offset = ti.cast(get_lane_offset(k), ti.f32) * (BLOCK_SIZE / (grid_size - 1))
        packet[k].slope = compute_image_plane_point(pixel_steps, origin, first_pixel, offset)
    camera_from_packet = ti.Matrix.identity(ti.f32, 3)
    is_bounded = True
    if ti.static(is_nonlinear):
        rays = Ray.make_soa(packet.size)
        unproject_samples(params, packet, rays)
        camera_from_packet, is_bounded = fit_packet_space(rays, packet)
        for k in range(packet.size):
            is_bounded &= has_direction(rays[k])
    lower = packet[0].slope
    upper = packet[0].slope
    for k in range(packet.size):
        lower = ti.min(lower, packet[k].slope)
        upper = ti.max(upper, packet[k].slope)
    # The block's outline is half a pixel from its outermost rays, which covers their rounding error.
    margin = (upper - lower).max() * ti.static(CURVATURE_MARGIN if is_nonlinear else 0)
    return camera_from_packet, Vec4(lower - margin, upper + margin), is_bounded


@ti.kernel
def _test_blocks(
    heap: Static, is_nonlinear: Static, param_words: Ints, empty_blocks: Ints, column_count: ti.i32
) -> None:
    schedule_loop(64)
    for index in range(empty_blocks.shape[0]):
        params = LaunchParams.get_view(param_words, 0)
        first_pixel = Int2(index % column_count, index // column_count) * BLOCK_SIZE
        camera_from_packet, slopes, is_bounded = _bound_block(params, first_pixel, is_nonlinear)
        world_from_packet = params.world_from_camera @ camera_from_packet
        empty_blocks[index] = is_bounded and not overlaps_leaf(heap, params, params.eye, world_from_packet, slopes)


def find_empty_blocks(tlas: Tlas, camera: Camera, params: Buffer, variant: KernelVariant) -> Buffer:
    """Return a flag for each block whose rays through pixel centers all miss, or one element if none is known.

    params: the `LaunchParams` of `tlas` and `camera`, without floors. Call this inside `Runtime.call`.
    """
    memory = tlas.heap.runtime.memory
    column_count, row_count = (-(-length // BLOCK_SIZE) for length in camera.size)
    has_frustum = variant.uses_packets and not camera.orthographic
    has_planes = tlas.get_traversal_root(includes_floors=False)["plane_count"]
    if not has_frustum or has_planes or column_count * row_count < MIN_BLOCK_COUNT:
        return memory.allocate_array(1, np.int32)
    empty_blocks = memory.allocate_array(column_count * row_count, np.int32)
    _test_blocks(tlas.heap.field, variant.has_nonlinear_camera, params, empty_blocks, column_count)
    return empty_blocks
