"""The tables with which point queries measure world-space distances and angles in an instance's local space."""

from typing import NamedTuple

import numpy as np

from tairt.core.arrays import normalize_rows
from tairt.core.types import Array
from tairt.device.buffers import Buffer
from tairt.device.records import Record, bundle_values, load_row
from tairt.device.runtime import ti
from tairt.device.types import Mat3, Static, Vec3
from tairt.geometry.bvh.layout import InstanceRecord
from tairt.geometry.intersect import Vec3d
from tairt.geometry.tlas import Tlas
from tairt.scene.shapes import Plane

MAX_SIMILARITY_ERROR = 1e-6  # relative; it admits a rotation matrix that was rounded to float32


class InstanceFrame(Record):
    """A local vector v has the world-space length `scale` * |`metric` @ v|."""

    scale: ti.f32  # the largest singular value of the transform
    metric: Mat3  # its rows are orthogonal; the identity for a similarity
    axis_weights: Vec3  # |`axis_weights` * v| is at most |`metric` @ v|


class FrameTable(NamedTuple):
    """One row for each instance, by its index.

    records: `InstanceFrame`s. anchors: 4 float64 each, in the scene's coordinates; the local origin or, for a plane,
    its unit normal and its distance from (0, 0, 0). Subtracting an anchor in float64 makes a query equally precise at
    each instance, however far it is from the others.
    """

    records: Buffer
    anchors: Buffer
    is_anisotropic: bool  # the transform of a bounded instance is no similarity


def _pack_frames(linear_maps: Array, is_plane: Array) -> tuple[Array, bool]:
    """Return the `InstanceFrame`s of `linear_maps` (N, 3, 3), and whether any bounded one is anisotropic."""
    grams = linear_maps.mT @ linear_maps
    squared_scales = np.einsum("nii->n", grams) / 3
    records = InstanceFrame.pack(len(grams), scale=np.sqrt(squared_scales), metric=np.eye(3), axis_weights=1)
    errors = np.abs(grams / squared_scales[:, None, None] - np.eye(3)).reshape(-1, 9).max(axis=1)
    indices = np.flatnonzero((errors > MAX_SIMILARITY_ERROR) & ~is_plane)
    _, singular_values, principal_axes = np.linalg.svd(linear_maps[indices])
    metrics = (singular_values / singular_values[:, :1])[:, :, None] * principal_axes
    column_lengths = np.linalg.norm(metrics, axis=1)
    shear_factors = np.linalg.svd(metrics / column_lengths[:, None], compute_uv=False)[:, 2:]
    records["scale"][indices] = singular_values[:, 0]
    records["metric"][indices] = metrics
    records["axis_weights"][indices] = shear_factors * column_lengths
    return records, len(indices) > 0


def upload_frames(tlas: Tlas) -> FrameTable:
    instances = tlas.instances
    is_plane = np.array([isinstance(shape, Plane) for shape in instances.shapes], bool)[instances.shape_indices]
    linear_maps = tlas.world_from_local[:, :3, :3]
    records, is_anisotropic = _pack_frames(linear_maps, is_plane)
    anchors = np.zeros((len(records) + 1, 4))  # The last row is the origin of world space.
    anchors[:-1, :3] = tlas.world_from_local[:, :3, 3]
    anchors[:, :3] += tlas.origin
    plane_indices = np.flatnonzero(is_plane)
    normals = normalize_rows(np.linalg.inv(linear_maps[plane_indices])[:, 2])
    anchors[plane_indices] = np.column_stack([normals, (normals * anchors[plane_indices, :3]).sum(axis=1)])
    memory = tlas.heap.runtime.memory
    words = np.append(records.view(np.int32), np.int32(0))  # A buffer cannot be empty.
    return FrameTable(memory.upload_array(words), memory.upload_array(anchors), is_anisotropic)


@ti.func
def load_world_origin(anchors: Static) -> Vec3d:
    return load_row(anchors, anchors.shape[0] - 4)


@ti.func
def create_world_space(anchors: Static, point: Vec3d) -> Static:
    """Return the `space` of the TLAS for the query `point`; see `create_local_space`."""
    world_point = ti.cast(point - load_world_origin(anchors), ti.f32)
    return bundle_values(point=world_point, is_anisotropic=False)


@ti.func
def create_local_space(heap: Static, frames: Static, instance_address: ti.i32, point: Vec3d) -> Static:
    """Return a `space`: the query `point` in an instance's local space, and the fields of its `InstanceFrame`.

    frames: has the attributes of a `FrameTable`.
    """
    instance = InstanceRecord.get_view(heap, instance_address)
    frame = InstanceFrame.get_view(frames.records, 0, instance.instance_index)
    offset = ti.cast(point - load_row(frames.anchors, 4 * instance.instance_index), ti.f32)
    local_point = instance.local_from_world @ offset
    return bundle_values(
        point=local_point,
        is_anisotropic=frames.is_anisotropic,
        scale=frame.scale,
        metric=frame.metric,
        axis_weights=frame.axis_weights,
    )


@ti.func
def apply_metric(space: Static, vector: Vec3) -> Vec3:
    """Map a vector of `space` to a space whose lengths and angles are those of world space, apart from the scale."""
    if ti.static(space.is_anisotropic):
        return space.metric @ vector
    return vector


@ti.func
def compute_signed_height(anchors: Static, instance_index: ti.i32, point: Vec3d) -> ti.f64:
    """Return the distance of `point` from a plane, which is negative behind it."""
    return load_row(anchors, 4 * instance_index).dot(point) - anchors[4 * instance_index + 3]
