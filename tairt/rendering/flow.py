"""Forward optical flow and its occlusion mask, from the one ray through each pixel's center."""

import math
from collections.abc import Callable, Collection

import numpy as np

from tairt.core import timing
from tairt.core.types import Array
from tairt.device.buffers import Buffer
from tairt.device.tensors import AnyArray
from tairt.rendering.camera_rays import TILE_PIXEL_COUNT, count_tiles
from tairt.rendering.device_scene import DeviceScene
from tairt.rendering.flow_kernels import (
    RECORD_ADDRESS,
    TARGET_WORD_COUNT,
    FlowParams,
    MotionRecord,
    trace_flow,
    trace_occlusion,
)
from tairt.rendering.launch_params import pack_launch_params, upload_launch_params
from tairt.rendering.lenses import pack_camera
from tairt.rendering.output_arrays import OutputArrays
from tairt.rendering.scheduler import schedule_launches
from tairt.scene.camera import Camera
from tairt.scene.correspondence import SurfaceMotion
from tairt.scene.settings import OUTPUT_TYPES
from tairt.scene.snapshot import SceneSnapshot
from tairt.shading.variant import KernelVariant, MaterialFeatures

MASK_TYPE = np.dtype(np.uint8)


def _get_seam_width(camera: Camera, next_camera: Camera) -> int:
    """Return the width in pixels if both cameras are panoramas of 360 degrees with that width, and otherwise 0."""
    width = next_camera.size[0]
    has_seam = all(
        item.is_panoramic and item.size[0] == width and abs(2 * math.pi * abs(item.K[0, 0]) - width) < 0.5
        for item in (camera, next_camera)
    )
    return width if has_seam else 0


def _compute_relative_transform(next_matrices: Array, matrices: Array) -> Array:
    """Return `next_matrices` @ inv(`matrices`), each (..., 4, 4). It is exactly the identity where they are equal."""
    return np.eye(4) + (next_matrices - matrices) @ np.linalg.inv(matrices)


def _pack_motion(camera: Camera, next_camera: Camera, world_from_shape: Array, motion: SurfaceMotion | None) -> Array:
    """Return the int32 motion words. motion: of the rows with `world_from_shape` (N, 4, 4), or None if none moves."""
    camera_from_world = np.linalg.inv(camera.world_from_camera)
    next_camera_from_world = np.linalg.inv(next_camera.world_from_camera)
    next_camera_from_camera = _compute_relative_transform(next_camera_from_world, camera_from_world)
    records = MotionRecord.pack(1 if motion is None else len(world_from_shape))
    matrices = next_camera_from_camera[None]
    deformation_blocks = []
    if motion is not None:
        next_camera_from_shape = next_camera_from_world @ motion.next_world_from_shape
        matrices = _compute_relative_transform(next_camera_from_shape, camera_from_world @ world_from_shape)
        matrices[~motion.has_match, :3, 3] = np.nan
        records["next_camera_from_shape"] = next_camera_from_shape[:, :3, :3]
        for offsets, faces in motion.deformations:
            deformation_blocks += [offsets.astype(np.float32), np.empty(0, np.int32) if faces is None else faces]
        sizes = [RECORD_ADDRESS + len(records) * MotionRecord.word_count, *(block.size for block in deformation_blocks)]
        addresses = np.append(np.cumsum(sizes)[:-1], (0, 0)).reshape(-1, 2)  # the last pair is for the index -1
        records["offset_address"], records["face_address"] = addresses[motion.deformation_indices].T
    records["linear"] = matrices[:, :3, :3]
    records["handedness"] = np.sign(np.linalg.det(matrices[:, :3, :3]))
    records["translation"] = matrices[:, :3, 3]
    params = FlowParams.pack(
        camera_from_world=camera_from_world[:3, :3],
        next_camera_from_camera=next_camera_from_camera[:3, :3],
        seam_width=_get_seam_width(camera, next_camera),
        record_stride=motion is not None,
    )
    cameras = [pack_camera(item, item.eye) for item in (camera, next_camera)]
    blocks = [params, *cameras, records, *deformation_blocks]
    return np.concatenate([np.ravel(block).view(np.int32) for block in blocks])


def _create_variant(scene: DeviceScene) -> KernelVariant:
    return scene.create_variant(MaterialFeatures(has_alpha_test=scene.features.has_alpha_test))


def _trace_flow(
    scene: DeviceScene, camera: Camera, next_camera: Camera, motion: SurfaceMotion | None, flow: Buffer, targets: Buffer
) -> None:
    heap = scene.tlas.heap
    runtime = heap.runtime
    variant = _create_variant(scene)._replace(has_nonlinear_camera=not camera.is_linear)
    is_nonlinear = not (camera.is_linear and next_camera.is_linear)
    words = _pack_motion(camera, next_camera, scene.tlas.instances.world_from_shape, motion)
    motion_words = runtime.call(runtime.memory.upload_array, words)
    params = runtime.call(upload_launch_params, scene, pack_launch_params(scene, camera, False))
    for launch in schedule_launches(count_tiles(camera), range(1)):
        tile_range = (launch.first_tile, launch.end_tile)
        runtime.call(trace_flow, heap.field, variant, is_nonlinear, params, motion_words, *tile_range, flow, targets)


def _trace_occlusion(scene: DeviceScene, camera: Camera, pixel_count: int, targets: Buffer, mask: Buffer) -> None:
    heap = scene.tlas.heap
    runtime = heap.runtime
    params = runtime.call(upload_launch_params, scene, pack_launch_params(scene, camera, False))
    for launch in schedule_launches(-(-pixel_count // TILE_PIXEL_COUNT), range(1)):
        pixel_range = (launch.first_tile * TILE_PIXEL_COUNT, min(launch.end_tile * TILE_PIXEL_COUNT, pixel_count))
        runtime.call(trace_occlusion, heap.field, _create_variant(scene), params, targets, *pixel_range, mask)


@timing.measure_phase("trace")
def render_flow(
    get_device_scene: Callable[[SceneSnapshot], DeviceScene],
    snapshots: tuple[SceneSnapshot, SceneSnapshot],
    cameras: tuple[Camera, Camera],
    names: Collection[str],
    arrays: OutputArrays,
) -> dict[str, AnyArray]:
    """Return those of "flow" (H, W, 2) and "flow_occlusion" (H, W) that are in `names`.

    snapshots, cameras: of the frame and of the next one. Only the occlusion needs the next frame on the device.
    """
    snapshot, next_snapshot = snapshots
    camera, next_camera = cameras
    has_mask = "flow_occlusion" in names
    pixel_count = math.prod(camera.size)
    runtime = arrays.runtime
    flow = runtime.call(arrays.allocate_buffer, "flow", OUTPUT_TYPES["flow"])
    targets = runtime.call(runtime.memory.allocate_array, TARGET_WORD_COUNT * pixel_count * has_mask, np.float32)
    _trace_flow(get_device_scene(snapshot), camera, next_camera, snapshot.compute_motion(next_snapshot), flow, targets)
    layers = {}
    if "flow" in names:
        layers["flow"] = arrays.read_buffer("flow", flow, OUTPUT_TYPES["flow"])
    if has_mask:
        mask = runtime.call(arrays.allocate_buffer, "flow_occlusion", MASK_TYPE)
        next_scene = get_device_scene(next_snapshot.with_viewpoint(next_camera.eye))
        _trace_occlusion(next_scene, next_camera, pixel_count, targets, mask)
        is_occluded = arrays.read_buffer("flow_occlusion", mask, MASK_TYPE) != 0
        layers["flow_occlusion"] = arrays.store_array("flow_occlusion", is_occluded)
    return layers
