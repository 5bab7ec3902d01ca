"""Shapes on the device: the BLAS and the attribute arrays of each, built once and cached while a scene uses it."""

import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple, TypeGuard

import numpy as np

from tairt.core.arrays import concatenate_arrays
from tairt.core.types import Array
from tairt.device.backend import BvhFormat
from tairt.device.heap import Heap, HeapBlock
from tairt.geometry import normals
from tairt.geometry.attributes import pack_attribute_arrays
from tairt.geometry.bind_pose_bvhs import BindPoseBvhs
from tairt.geometry.bvh.bvh import BvhBatch, build_bvhs
from tairt.geometry.bvh.bvh8 import Bvh8Batch
from tairt.geometry.bvh.layout import SPHERES, TRIANGLES
from tairt.geometry.bvh.primitives import Primitives
from tairt.geometry.local_frames import BoundedShape, LocalFrame, count_primitives, select_frame, select_shared_frames
from tairt.scene.animation.animated_model import DeformedMesh
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Points

MIN_UNBATCHED_PRIMITIVE_COUNT = 4096  # smaller shapes are built together, because a build has a fixed cost
MAX_REFIT_COST_RATIO = 1.5  # a refitted BVH is rebuilt once its cost exceeds this multiple of its initial cost
# Estimates that select the heap's capacity class before anything is built:
BVH_WORDS_PER_PRIMITIVE = 18
TLAS_AND_MATERIAL_WORDS = 1 << 18


@dataclass(eq=False)
class SharedStorage:
    """The blocks of the small shapes of one build, which are released only with the last of those shapes."""

    word_count: int = 0  # an estimate


@dataclass(eq=False)
class DeviceShape:
    """A shape in the heap, which owns the blocks that it refers to."""

    bvh_batch: BvhBatch
    bvh_index: int
    primitive_type: int
    first_primitive: int  # in the numbering of `bvh_batch`
    frame: LocalFrame
    attribute_addresses: dict[str, int] = field(default_factory=dict)  # by the names in ATTRIBUTE_NAMES
    attribute_blocks: list[HeapBlock] = field(default_factory=list)
    storage: SharedStorage | None = None  # None for a large shape, whose blocks are its own
    word_count: int = 0  # its part of `storage.word_count`


class LocalGeometry(NamedTuple):
    """A shape's coordinates in the local space of `frame`."""

    coordinates: Array  # float32; (V, 3) vertices, or (N, 4) sphere centers and radii
    frame: LocalFrame


def _is_user_mesh(shape: BoundedShape) -> TypeGuard[Mesh]:
    """Return whether `shape` is a mesh other than a pose, whose BVH belongs to `BindPoseBvhs`."""
    return isinstance(shape, Mesh) and not isinstance(shape, DeformedMesh)


def convert_to_local_space(shape: BoundedShape, frame: LocalFrame | None = None) -> LocalGeometry:
    """Convert the coordinates of `shape` to float32 in `frame`, which is by default selected for it alone."""
    frame = frame or select_frame(shape)
    points = shape.vertices if isinstance(shape, Mesh) else shape.xyz
    rows = np.empty((len(points), 3 if isinstance(shape, Mesh) else 4), np.float32)
    for axis in range(3):
        np.subtract(points[:, axis], frame.center[axis], out=rows[:, axis], casting="same_kind")
    if isinstance(shape, Points):
        rows[:, 3] = shape.radius
    rows *= np.float32(1 / frame.scale)
    return LocalGeometry(rows, frame)


def compute_corner_normals(heap: Heap, mesh: Mesh) -> Array:
    """Return the unit shading normals of the smooth `mesh`: (F, 3, 3) float32, by face, corner and axis."""
    block = normals.store_normals(heap, [mesh], [convert_to_local_space(mesh).coordinates])
    return normals.read_normals(heap, block, len(mesh.faces))


def _join_primitives(shapes: Collection[tuple[BoundedShape, LocalGeometry]]) -> Primitives:
    """Concatenate the primitives of `shapes`, which are of one type."""
    meshes = [shape for shape, _ in shapes if isinstance(shape, Mesh)]
    rows = concatenate_arrays([geometry.coordinates for _, geometry in shapes])
    return Primitives(TRIANGLES, rows, normals.join_faces(meshes)) if meshes else Primitives(SPHERES, rows)


def _group_into_batches[S: BoundedShape](shapes: Iterable[S], get_key: Callable[[S], object]) -> list[list[S]]:
    """Return one batch for each large shape, and one for the small shapes of each key."""
    batches: dict[object, list[S]] = {}
    for shape in shapes:
        is_small = count_primitives(shape) < MIN_UNBATCHED_PRIMITIVE_COUNT
        batches.setdefault(get_key(shape) if is_small else shape, []).append(shape)
    return list(batches.values())


def _assign_attribute_addresses(block: HeapBlock, attributes: list[tuple[DeviceShape, str, int]]) -> None:
    """Record the address of each of `attributes` (shape, name, word count), which are consecutive in `block`."""
    address = block.address
    for device_shape, name, word_count in attributes:
        device_shape.attribute_addresses[name] = address
        device_shape.attribute_blocks.append(block)
        address += word_count


class ShapeCache:
    """Holds the shapes of the latest `acquire_shapes` call, so that the next call builds only those that are new.

    refit: whether a mesh from `with_vertices` may refit the BVH of the mesh that it replaces.
        A `DeformedMesh` refits that of its bind pose regardless.
    """

    def __init__(self, heap: Heap, refit: bool = True) -> None:
        self.heap = heap
        self._is_refit_enabled = refit
        self._bind_pose_bvhs = BindPoseBvhs()
        self._device_shapes: dict[BoundedShape, DeviceShape] = {}
        self._frames_by_siblings: dict[tuple[Mesh, ...], dict[BoundedShape, LocalFrame]] = {}
        self._shared_frames: dict[BoundedShape, LocalFrame] = {}  # the union of those
        self._shapes_by_owner: weakref.WeakKeyDictionary[object, Mapping[BoundedShape, DeviceShape]]
        self._shapes_by_owner = weakref.WeakKeyDictionary()

    def acquire_shapes(
        self, shapes: Iterable[BoundedShape], owner: object, sibling_meshes: Iterable[tuple[Mesh, ...]] = ()
    ) -> Mapping[BoundedShape, DeviceShape]:
        """Return the device copy of each of `shapes`, and evict all other shapes from the cache.

        The memory of the result is neither released nor modified until `owner` is garbage collected.

        sibling_meshes: as in `InstanceTable`.
        """
        requested_shapes = dict.fromkeys(shapes)
        reusable_bvhs = self._evict_other_shapes(requested_shapes)
        self._update_shared_frames(sibling_meshes)
        used_shapes = (self._device_shapes, *self._shapes_by_owner.values())
        self._bind_pose_bvhs.recycle_bvhs(
            {device_shape.bvh_batch for device_shapes in used_shapes for device_shape in device_shapes.values()},
            {shape.bind_mesh for shape in requested_shapes if isinstance(shape, DeformedMesh)},
        )
        self._compact_storage()
        geometries = {
            shape: convert_to_local_space(shape, self._shared_frames.get(shape))
            for shape in requested_shapes
            if shape not in self._device_shapes
        }
        new_shapes = _refit_bvhs(reusable_bvhs, geometries)
        del reusable_bvhs  # releases the unused BVHs ahead of the allocations below
        self._build_shapes(geometries, new_shapes)
        self._device_shapes.update(new_shapes)
        self._shapes_by_owner[owner] = MappingProxyType(self._device_shapes.copy())
        return self._shapes_by_owner[owner]

    def _update_shared_frames(self, sibling_meshes: Iterable[tuple[Mesh, ...]]) -> None:
        """Select the frames that connected meshes share, and evict each mesh that was built in another frame."""
        previous_frames = self._frames_by_siblings
        self._frames_by_siblings = {
            meshes: previous_frames[meshes] if meshes in previous_frames else select_shared_frames(meshes)
            for meshes in sibling_meshes
        }
        frames = {mesh: frame for group in self._frames_by_siblings.values() for mesh, frame in group.items()}
        for mesh, _ in frames.items() ^ self._shared_frames.items():
            self._device_shapes.pop(mesh, None)
        self._shared_frames = frames

    def _evict_other_shapes(self, requested_shapes: Mapping[BoundedShape, None]) -> dict[int, Bvh8Batch]:
        """Evict the shapes that are not requested. Return their BVHs that may be refitted, by the id of the faces.

        That excludes a BVH that a live owner uses, one that shares its block with others, and the format BVH4,
        which stores neither parent references nor exact bounds.
        """
        reusable_bvhs = {}
        for shape in [shape for shape in self._device_shapes if shape not in requested_shapes]:
            device_shape = self._device_shapes.pop(shape)
            batch = device_shape.bvh_batch
            is_in_use = any(shapes.get(shape) is device_shape for shapes in self._shapes_by_owner.values())
            is_reusable = self._is_refit_enabled and not is_in_use and len(batch.roots) == 1
            if is_reusable and _is_user_mesh(shape) and isinstance(batch, Bvh8Batch):
                reusable_bvhs[id(shape.faces)] = batch
        return reusable_bvhs

    def _compact_storage(self) -> None:
        """Build the shapes again whose `SharedStorage` is mostly that of evicted shapes, which releases it.

        The rebuilt shapes are smaller than the evicted ones, so this at most doubles the total cost of building.
        """
        used_word_counts: Counter[SharedStorage | None] = Counter()
        for device_shape in self._device_shapes.values():
            used_word_counts[device_shape.storage] += device_shape.word_count
        sparse_storages = {
            storage for storage, count in used_word_counts.items() if storage and 2 * count < storage.word_count
        }
        if sparse_storages:
            geometries = {
                shape: convert_to_local_space(shape, self._shared_frames.get(shape))
                for shape, device_shape in self._device_shapes.items()
                if device_shape.storage in sparse_storages
            }
            compact_shapes: dict[BoundedShape, DeviceShape] = {}
            self._build_shapes(geometries, compact_shapes)
            self._device_shapes.update(compact_shapes)

    def _build_shapes(
        self, geometries: dict[BoundedShape, LocalGeometry], device_shapes: dict[BoundedShape, DeviceShape]
    ) -> None:
        """Add the shapes of `geometries` that `device_shapes` lacks to it, and store the attributes of all."""
        attribute_arrays = {shape: pack_attribute_arrays(shape) for shape in geometries}
        smooth_meshes = [shape for shape in geometries if isinstance(shape, Mesh) and shape.smooth]
        unbuilt_shapes = [shape for shape in geometries if shape not in device_shapes]
        headroom = (
            TLAS_AND_MATERIAL_WORDS
            + sum(array.size for arrays in attribute_arrays.values() for array in arrays.values())
            + BVH_WORDS_PER_PRIMITIVE * count_primitives(*unbuilt_shapes)
            + normals.FACE_WORDS * count_primitives(*smooth_meshes)
        )
        for batch in _group_into_batches(unbuilt_shapes, type):
            headroom -= BVH_WORDS_PER_PRIMITIVE * count_primitives(*batch)
            device_shapes.update(self._build_batch({shape: geometries[shape] for shape in batch}, headroom))

        for meshes in _group_into_batches(smooth_meshes, normals.get_smoothing_key):
            block = normals.store_normals(self.heap, meshes, [geometries[mesh].coordinates for mesh in meshes])
            _assign_attribute_addresses(
                block, [(device_shapes[mesh], "normals", normals.FACE_WORDS * len(mesh.faces)) for mesh in meshes]
            )
        for batch in _group_into_batches((shape for shape in geometries if attribute_arrays[shape]), type):
            arrays = [(shape, name, array) for shape in batch for name, array in attribute_arrays[shape].items()]
            block = self.heap.store(concatenate_arrays([array.reshape(-1).view(np.int32) for _, _, array in arrays]))
            _assign_attribute_addresses(
                block, [(device_shapes[shape], name, array.size) for shape, name, array in arrays]
            )

        storage = SharedStorage()
        for shape, shape_arrays in attribute_arrays.items():
            if (primitive_count := count_primitives(shape)) < MIN_UNBATCHED_PRIMITIVE_COUNT:
                word_count = BVH_WORDS_PER_PRIMITIVE * primitive_count
                word_count += sum(array.size for array in shape_arrays.values())
                device_shapes[shape].storage = storage
                device_shapes[shape].word_count = word_count
                storage.word_count += word_count

    def _build_batch(
        self, geometries: dict[BoundedShape, LocalGeometry], headroom: int
    ) -> dict[BoundedShape, DeviceShape]:
        """Build the BVHs of shapes of one type in one block."""
        starts = np.cumsum([0, *map(count_primitives, geometries)])
        primitives = _join_primitives(geometries.items())
        batch: BvhBatch | None = None
        bind_meshes = tuple(shape.bind_mesh for shape in geometries if isinstance(shape, DeformedMesh))
        if bind_meshes and self.heap.bvh_format is not BvhFormat.BVH4:

            def build_bind_pose() -> BvhBatch:
                bind_pose = _join_primitives([(mesh, convert_to_local_space(mesh)) for mesh in bind_meshes])
                # The headroom covers a pose that needs a BVH of its own, which would otherwise enlarge the heap.
                pose_words = BVH_WORDS_PER_PRIMITIVE * int(starts[-1])
                return build_bvhs(self.heap, bind_pose, starts, headroom=headroom + pose_words)

            batch = self._bind_pose_bvhs.refit_bvhs(bind_meshes, primitives, build_bind_pose)
        batch = batch or build_bvhs(self.heap, primitives, starts, headroom=headroom)
        return {
            shape: DeviceShape(batch, index, primitives.primitive_type, int(starts[index]), geometry.frame)
            for index, (shape, geometry) in enumerate(geometries.items())
        }


def _refit_bvhs(
    reusable_bvhs: dict[int, Bvh8Batch], geometries: dict[BoundedShape, LocalGeometry]
) -> dict[BoundedShape, DeviceShape]:
    """Refit each of `reusable_bvhs` to a mesh with the same faces. Return the meshes whose BVH's cost is acceptable."""
    device_shapes: dict[BoundedShape, DeviceShape] = {}
    for shape, geometry in geometries.items():
        if _is_user_mesh(shape) and (batch := reusable_bvhs.pop(id(shape.faces), None)):
            batch.refit(Primitives(TRIANGLES, geometry.coordinates, shape.faces))
            if batch.cost <= MAX_REFIT_COST_RATIO * batch.initial_cost:
                device_shapes[shape] = DeviceShape(batch, 0, TRIANGLES, 0, geometry.frame)
    return device_shapes
