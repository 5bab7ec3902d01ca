"""The top level of a scene on the device: a record for each instance, and the BVH over the bounded instances."""

from collections.abc import Mapping

import numpy as np

from tairt.core import transforms
from tairt.core.types import Array
from tairt.device.backend import BvhFormat
from tairt.geometry.attributes import ATTRIBUTE_NAMES
from tairt.geometry.bvh.bvh import BvhBatch, build_bvhs
from tairt.geometry.bvh.bvh8_layout import LEAF_WIDTH
from tairt.geometry.bvh.entry_points import has_few_instances, pack_instance_entry_points, pack_tlas_entry_point
from tairt.geometry.bvh.layout import INSTANCE, PLANE, InstanceRecord
from tairt.geometry.bvh.primitives import PADDING, Primitives
from tairt.geometry.local_frames import BoundedShape
from tairt.geometry.shape_cache import DeviceShape, ShapeCache
from tairt.geometry.world_origin import WorldOrigins
from tairt.scene.instance import Shape
from tairt.scene.instance_table import InstanceTable
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Floor, Plane, Points, Sphere

UNIT_SPHERE = Points([(0, 0, 0)], 1)  # every Sphere is an instance of it


def get_bounded_shape(shape: Shape) -> BoundedShape:
    """Return the shape whose BLAS `shape` uses. `shape` is not a Plane."""
    assert not isinstance(shape, Plane)
    return UNIT_SPHERE if isinstance(shape, Sphere) else shape


def _invert_matrices(matrices: Array) -> tuple[Array, Array]:
    """Return the inverses and determinants of `matrices` (N, 3, 3). Cofactors are faster than `np.linalg.inv`."""
    m = matrices.transpose(1, 2, 0).copy()
    cofactors = np.array(
        [[m[j - 2, i - 2] * m[j - 1, i - 1] - m[j - 2, i - 1] * m[j - 1, i - 2] for j in range(3)] for i in range(3)]
    )
    determinants = (m[0] * cofactors[:, 0]).sum(axis=0)
    return (cofactors / determinants).transpose(2, 0, 1), determinants


def _select_records(records: Array, indices: Array) -> Array:
    """Return `records[indices]`. Indexing the words is faster than indexing a structured array."""
    return records.view(np.int32).reshape(-1, InstanceRecord.word_count)[indices].view(InstanceRecord.dtype)[:, 0]


def _pack_shape_records(shapes: list[Shape], device_shapes: Mapping[BoundedShape, DeviceShape]) -> tuple[Array, Array]:
    """Return the record fields that each of `shapes` determines (S,), and its bounds in local space (S, 2, 3)."""
    # The last record is that of every plane.
    records = InstanceRecord.pack(len(device_shapes) + 1, primitive_type=PLANE)
    bounds = np.zeros((len(records), 2, 3))
    records["primitive_type"][:-1] = [shape.primitive_type for shape in device_shapes.values()]
    records["first_primitive"][:-1] = [shape.first_primitive for shape in device_shapes.values()]
    for name in ATTRIBUTE_NAMES:
        records[name][:-1] = [shape.attribute_addresses.get(name, 0) for shape in device_shapes.values()]
    for index, device_shape in enumerate(device_shapes.values()):
        records["blas_ref"][index] = device_shape.bvh_batch.roots[device_shape.bvh_index]
        bounds[index] = device_shape.bvh_batch.bounds[device_shape.bvh_index]
    index_by_shape = {shape: index for index, shape in enumerate(device_shapes)}
    indices = [-1 if isinstance(shape, Plane) else index_by_shape[get_bounded_shape(shape)] for shape in shapes]
    return records[indices], bounds[indices]


def _compute_shape_from_local(shapes: list[Shape], device_shapes: Mapping[BoundedShape, DeviceShape]) -> Array:
    """Return the transform from the local space of each of `shapes` to its own coordinates: (S, 4, 4) float64."""
    centers = []
    scales = []
    for shape in shapes:
        if isinstance(shape, Plane):
            centers.append(shape.point)
            scales.append(shape.radius if isinstance(shape, Floor) else 1.0)
        elif isinstance(shape, Sphere):
            centers.append(shape.center)
            scales.append(shape.radius * device_shapes[UNIT_SPHERE].frame.scale)
        else:
            centers.append(np.array(device_shapes[shape].frame.center))
            scales.append(device_shapes[shape].frame.scale)
    shape_from_local = np.eye(4) * np.reshape(scales, (-1, 1, 1))
    shape_from_local[:, :3, 3] = np.reshape(centers, (-1, 3))
    shape_from_local[:, 3, 3] = 1
    for index, shape in enumerate(shapes):
        if isinstance(shape, Plane):
            shape_from_local[index, :3, :3] = transforms.build_orthonormal_basis(shape.normal) * scales[index]
    return shape_from_local


def _set_transforms(records: Array, world_from_local: Array) -> None:
    """Set the transform fields of `records` (N,) from `world_from_local` (N, 4, 4)."""
    local_from_world, determinants = _invert_matrices(world_from_local[:, :3, :3])
    records["world_from_local"] = world_from_local[:, :3, :3]
    records["local_from_world"] = local_from_world
    records["handedness"] = np.sign(determinants)
    records["center_magnitude"] = np.abs(world_from_local[:, :3, 3].T, order="C").max(axis=0)
    records["error_scale"] = np.abs(local_from_world) @ np.ones(3)
    records["local_offset"] = -np.einsum("nij,nj->ni", local_from_world, world_from_local[:, :3, 3])


def _compute_world_aabbs(world_from_local: Array, local_bounds: Array) -> Array:
    """Return the lower and upper bounds (N, 6) float32 of instances, padded for the transform's rounding error."""
    aabbs = transforms.transform_aabbs(world_from_local, local_bounds).reshape(-1, 6)
    paddings = np.abs(aabbs) @ np.full(6, PADDING)
    return (aabbs + np.outer(paddings, [-1, -1, -1, 1, 1, 1])).astype(np.float32)


class Tlas:
    """An immutable snapshot of `instances` in the heap, which owns every block that it refers to.

    World space on the device is the scene's coordinates minus `origin`, which is subtracted in float64.
    Drop a Tlas before building the next from the same `shape_cache`, to release its memory and allow refits.

    Attributes:
        instances: the table that it was built from.
        heap: holds its blocks.
        device_shapes: the device copy of each of its bounded shapes.
        origins: the candidates for `origin`.
        origin: (3,) float64, in the scene's coordinates; the one of `origins` for `viewpoint`.
        world_from_local: (N, 4, 4) float64, of each instance.
        addresses: (N,) int32, of each instance's record.
        bvh: over the bounded instances, or None without any.
        bounds: (2, 3), lower and upper, in world space, of all instances except planes.
    """

    def __init__(self, shape_cache: ShapeCache, instances: InstanceTable, viewpoint: Array | None = None) -> None:
        shapes = instances.shapes
        self.instances = instances
        self.heap = shape_cache.heap
        self.device_shapes = shape_cache.acquire_shapes(
            (get_bounded_shape(shape) for shape in shapes if not isinstance(shape, Plane)),
            self,
            instances.sibling_meshes,
        )

        shape_records, local_bounds = _pack_shape_records(shapes, self.device_shapes)
        records = _select_records(shape_records, instances.shape_indices)
        is_floor = np.array([isinstance(shape, Floor) for shape in shapes], dtype=bool)[instances.shape_indices]
        records["instance_index"] = np.where(is_floor, -1, np.arange(len(records)))
        records["label"] = instances.labels
        records["material"] = instances.material_indices
        is_plane = records["primitive_type"] == PLANE
        bounded_indices = np.flatnonzero(~is_plane)
        plane_indices = np.concatenate([np.flatnonzero(is_plane & ~is_floor), np.flatnonzero(is_floor)])

        shape_from_local = _compute_shape_from_local(shapes, self.device_shapes)
        self.world_from_local = instances.world_from_shape @ shape_from_local[instances.shape_indices]
        self.origins = WorldOrigins(self.world_from_local, is_plane)
        self.origin = self.origins.select_origin(viewpoint)
        self.world_from_local[:, :3, 3] -= self.origin
        _set_transforms(records, self.world_from_local)

        # The block holds the bounded instances, then the planes that are not floors, then the floors.
        order = np.concatenate([bounded_indices, plane_indices])
        self._record_block = self.heap.store(_select_records(records, order).view(np.int32))
        first_address = self._record_block.address
        self.addresses = np.empty(len(order), np.int32)
        self.addresses[order] = first_address + InstanceRecord.word_count * np.arange(len(order))
        self._plane_address = first_address + InstanceRecord.word_count * len(bounded_indices)
        self._plane_count = len(plane_indices)
        self._floor_count = int(is_floor.sum())

        self.bvh: BvhBatch | None = None
        self._root_ref = 0
        self.bounds = np.zeros((2, 3))
        self._entry_point_address = 0
        self._entry_point_count = 0
        if len(bounded_indices):
            aabbs = _compute_world_aabbs(
                self.world_from_local[bounded_indices], local_bounds[instances.shape_indices[bounded_indices]]
            )
            self.bvh = build_bvhs(self.heap, Primitives(INSTANCE, aabbs), np.array([0, len(aabbs)]), first_address)
            self._root_ref = self.bvh.roots[0]
            self.bounds = self.bvh.bounds[0]
            if self.heap.bvh_format is BvhFormat.BVH8:
                self._store_entry_points(records, bounded_indices, aabbs)

    def _store_entry_points(self, records: Array, bounded_indices: Array, aabbs: Array) -> None:
        if has_few_instances(records["blas_ref"][bounded_indices]):
            corners = [self._compute_world_triangles(index) for index in bounded_indices]
            first_address = self._record_block.address
            entry_points = pack_instance_entry_points(records[bounded_indices], first_address, aabbs, corners)
        else:
            entry_points = pack_tlas_entry_point(self._root_ref, self.bounds)
        self._entry_point_block = self.heap.store(entry_points.view(np.int32))
        self._entry_point_address = self._entry_point_block.address
        self._entry_point_count = len(entry_points)

    def _compute_world_triangles(self, instance_index: int) -> Array | None:
        """Return the world-space triangles (F, 3, 3) of an instance, if it is a mesh of one leaf."""
        shape = self.instances.shapes[self.instances.shape_indices[instance_index]]
        if not isinstance(shape, Mesh) or len(shape.faces) > LEAF_WIDTH:
            return None
        transform = self.instances.world_from_shape[instance_index]
        return shape.vertices[shape.faces] @ transform[:3, :3].T + (transform[:3, 3] - self.origin)

    def is_precise_at(self, viewpoint: Array | None) -> bool:
        """Return whether a new Tlas for `viewpoint` (3,) would have the same origin."""
        return bool((self.origins.select_origin(viewpoint) == self.origin).all())

    def get_traversal_root(self, includes_floors: bool) -> dict[str, int]:
        """Return the fields of a `TraversalRoot`. includes_floors: whether rays can hit the floors."""
        plane_count = self._plane_count - (0 if includes_floors else self._floor_count)
        return {
            "tlas_ref": self._root_ref,
            "plane_address": self._plane_address,
            "plane_count": plane_count,
            "entry_point_address": self._entry_point_address,
            "entry_point_count": self._entry_point_count,
        }
