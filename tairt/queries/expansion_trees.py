"""Computes the expansions of the nodes of each BLAS and of the TLAS, bottom-up, for the first winding number query."""

import weakref
from typing import NamedTuple

import numpy as np

from tairt.core.types import Array
from tairt.device.buffers import Buffer
from tairt.device.heap import Heap, HeapBlock
from tairt.device.records import bundle_values, load_row
from tairt.device.runtime import ti
from tairt.device.types import Doubles, Ints, Mat3, Static, Vec3, Vec4, schedule_loop
from tairt.geometry.bvh import nodes
from tairt.geometry.bvh.bvh import BvhBatch
from tairt.geometry.bvh.layout import (
    INSTANCE,
    NODE,
    SPHERES,
    TRIANGLES,
    InstanceRecord,
    load_sphere_radius,
    load_vertex,
)
from tairt.geometry.bvh.primitives import PADDING
from tairt.geometry.tlas import Tlas, get_bounded_shape
from tairt.queries import expansions
from tairt.queries.expansions import ExpansionRange, Mat4
from tairt.queries.instance_frames import FrameTable, InstanceFrame, load_world_origin, upload_frames
from tairt.queries.query_scene import get_table
from tairt.scene.shapes import Plane

UNUSED_CENTER = 1e18  # with the radius 0, an unused slot is far from every point and adds nothing
MIN_RADIUS_RATIO = 2.0**-10  # relative to half the diagonal of the slot's AABB

# Each batch's block, and the value of its attribute `bounds` that the block is for. A refit replaces that array.
_blocks: weakref.WeakKeyDictionary[BvhBatch, tuple[HeapBlock, Array]] = weakref.WeakKeyDictionary()


class ExpansionTable(NamedTuple):
    """ranges: the `ExpansionRange` of each instance by its index, and then that of the TLAS. blocks: their memory."""

    ranges: Buffer
    blocks: list[HeapBlock]


@ti.func
def _sum_moments(heap: Static, child: Static, axis: ti.i32) -> "tuple[Mat4, ti.f32]":
    """Return the moments Q_axis and the bounding radius of the node or leaf `child.reference`.

    They are in the space `child.linear` @ x + `child.offset`, whose largest singular value is `child.scale`.
    """
    linear = child.linear
    unit_vector = Vec3(axis == 0, axis == 1, axis == 2) * child.handedness
    address = nodes.get_reference_address(heap, child.reference)
    reference_type = nodes.get_reference_type(heap, child.reference)
    moments = Mat4(0)
    radius = 0.0
    if reference_type == NODE:
        first_expansion = expansions.get_expansion_address(heap, child.expansion_range, address)
        for slot in range(nodes.get_width(heap)):
            if nodes.load_child_reference(heap, address, slot) != 0:
                center, slot_radius = expansions.load_sphere(heap, first_expansion + slot)
                offset = linear @ center + child.offset
                x, y, z = [linear[:, k] * slot_radius for k in ti.static(range(3))]
                cofactors = Vec3(unit_vector.dot(y.cross(z)), unit_vector.dot(z.cross(x)), unit_vector.dot(x.cross(y)))
                slot_moments = Mat4(0)
                for k in range(3):
                    slot_moments += cofactors[k] * expansions.load_moments(heap, first_expansion + slot, k)
                transform = ti.Matrix.cols([Vec4(x, 0), Vec4(y, 0), Vec4(z, 0), Vec4(offset, 1)])
                moments += transform @ slot_moments @ transform.transpose()
                radius = ti.max(radius, offset.norm() + child.scale * slot_radius)
    elif reference_type == TRIANGLES:
        for lane in range(nodes.count_leaf_lanes(heap, address, TRIANGLES)):
            triangle = nodes.get_primitive_address(heap, address, lane, TRIANGLES)
            a, b, c = [linear @ load_vertex(heap, triangle, k) + child.offset for k in ti.static(range(3))]
            if a.x == a.x:
                # The mean of h h^T over a triangle is that of its vertices and their sum, divided by 12.
                points = ti.Matrix.cols([Vec4(a, 1), Vec4(b, 1), Vec4(c, 1), Vec4(a + b + c, 3)])
                moments += (points @ points.transpose()) * (unit_vector.dot((b - a).cross(c - a)) / 24)
                radius = ti.max(radius, a.norm(), b.norm(), c.norm())
    else:
        # A closed surface subtends no solid angle outside.
        for lane in range(nodes.count_leaf_lanes(heap, address, SPHERES)):
            sphere = nodes.get_primitive_address(heap, address, lane, SPHERES)
            distance = (linear @ load_vertex(heap, sphere, 0) + child.offset).norm()
            if distance == distance:
                radius = ti.max(radius, distance + child.scale * load_sphere_radius(heap, sphere))
    return moments, radius


@ti.func
def _store_expansion(
    heap: Static, own_range: Static, frames: Static, ranges: Static, node: ti.i32, slot: ti.i32
) -> None:
    """Store the expansion of a slot whose child is a leaf, an instance, or a node with complete expansions."""
    address = expansions.get_expansion_address(heap, own_range, node) + slot
    reference = nodes.load_child_reference(heap, node, slot)
    lower, upper = nodes.load_child_bounds(heap, node, slot)
    center = ti.select(reference != 0, 0.5 * (lower + upper), UNUSED_CENTER)
    size = ti.select(reference != 0, ti.max(0.5 * (upper - lower).norm(), 1e-18), 0.0)
    linear = Mat3(ti.Matrix.identity(ti.f32, 3))
    offset = -center
    scale = 1.0
    handedness = 1.0
    first_node = own_range.first_node
    first_expansion = own_range.first_expansion
    if nodes.get_reference_type(heap, reference) == INSTANCE:
        instance = InstanceRecord.get_view(heap, nodes.get_reference_address(heap, reference))
        index = instance.instance_index
        reference = instance.blas_ref
        linear = instance.world_from_local
        offset = ti.cast(load_row(frames.anchors, 4 * index) - load_world_origin(frames.anchors) - center, ti.f32)
        scale = InstanceFrame.get_view(frames.records, 0, index).scale
        handedness = instance.handedness
        first_node = ExpansionRange.get_view(ranges, 0, index).first_node
        first_expansion = ExpansionRange.get_view(ranges, 0, index).first_expansion
    child = bundle_values(
        reference=reference,
        linear=linear / size,
        offset=offset / size,
        scale=scale / size,
        handedness=handedness,
        expansion_range=bundle_values(first_node=first_node, first_expansion=first_expansion),
    )
    radius = 0.0  # in units of `size`
    for axis in range(3):
        moments = Mat4(0)
        if reference != 0:
            moments, radius = _sum_moments(heap, child, axis)
            radius = ti.math.clamp(radius + PADDING * ti.abs(center).sum() / size, MIN_RADIUS_RATIO, 1)
            factors = Vec4(Vec3(1 / radius), 1) / radius
            moments *= factors.outer_product(factors)
        expansions.store_moments(heap, address, axis, moments)
    expansions.store_sphere(heap, address, center, radius * size)


@ti.kernel
def _complete_level(
    heap: Static,
    range_words: Ints,
    frame_records: Ints,
    anchors: Doubles,
    ranges: Ints,
    was_complete: Ints,
    is_complete: Ints,
    progress: Ints,
) -> None:
    """Store the expansions of each node whose child nodes are complete. progress: counts the nodes that are not."""
    schedule_loop(64)
    for node_index in range(is_complete.shape[0]):
        own_range = ExpansionRange.get_view(range_words, 0)
        node = own_range.first_node + node_index * nodes.get_node_words(heap)
        is_ready = 1
        if not was_complete[node_index]:
            for slot in range(nodes.get_width(heap)):
                reference = nodes.load_child_reference(heap, node, slot)
                if reference != 0 and nodes.get_reference_type(heap, reference) == NODE:
                    child_offset = nodes.get_node_address(heap, reference) - own_range.first_node
                    is_ready &= was_complete[child_offset // nodes.get_node_words(heap)]
            if is_ready:
                frames = bundle_values(records=frame_records, anchors=anchors)
                for slot in range(nodes.get_width(heap)):
                    _store_expansion(heap, own_range, frames, ranges, node, slot)
            else:
                ti.atomic_add(progress[0], 1)
        is_complete[node_index] = is_ready


def _compute_expansions(heap: Heap, batch: BvhBatch, frames: FrameTable, ranges: Buffer) -> HeapBlock:
    """Return a block with the expansions of `batch`. `frames` and `ranges` are read for the children of a TLAS."""
    memory = heap.runtime.memory
    block = heap.allocate(batch.node_count * expansions.ROW_COUNT * nodes.get_width(heap.field))
    own_range = ExpansionRange.pack(first_node=batch.first_node, first_expansion=block.address)
    tables = (memory.upload_array(own_range.view(np.int32)), frames.records, frames.anchors, ranges)
    flags = [memory.allocate_zeros(batch.node_count, np.int32) for _ in range(2)]
    incomplete_count = batch.node_count
    while incomplete_count:
        progress = memory.allocate_zeros(1, np.int32)
        _complete_level(heap.field, *tables, *flags, progress)
        incomplete_count = memory.download_array(progress)[0]
        flags.reverse()
    return block


def build_expansions(tlas: Tlas) -> ExpansionTable:
    """Compute the expansions of `tlas`, and of each of its BLASes that has none yet."""
    heap = tlas.heap
    memory = heap.runtime.memory
    frames = get_table(tlas, upload_frames)
    blocks = []
    shape_ranges = ExpansionRange.pack(len(tlas.instances.shapes) + 1)
    for index, shape in enumerate(tlas.instances.shapes):
        if not isinstance(shape, Plane):
            batch = tlas.device_shapes[get_bounded_shape(shape)].bvh_batch
            if batch not in _blocks or _blocks[batch][1] is not batch.bounds:
                _blocks.pop(batch, None)
                _blocks[batch] = (_compute_expansions(heap, batch, frames, frames.records), batch.bounds)
            blocks.append(_blocks[batch][0])
            shape_ranges[index] = (batch.first_node, blocks[-1].address)
    ranges = shape_ranges[np.append(tlas.instances.shape_indices, -1)]
    if tlas.bvh is not None:
        blocks.append(_compute_expansions(heap, tlas.bvh, frames, memory.upload_array(ranges.view(np.int32))))
        ranges[-1] = (tlas.bvh.first_node, blocks[-1].address)
    return ExpansionTable(memory.upload_array(ranges.view(np.int32)), blocks)
