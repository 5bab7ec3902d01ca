"""Computes the leaf coordinates and node bounds of the format BVH8, bottom-up, for an existing topology."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from tairt.core.types import Array
from tairt.device.buffers import Buffer
from tairt.device.heap import Heap
from tairt.device.records import as_float, as_int, load_float
from tairt.device.runtime import ti
from tairt.device.types import Floats, Ints, Static, schedule_loop
from tairt.geometry.bvh.build_sah import store_aabb
from tairt.geometry.bvh.bvh8_layout import (
    ADDRESS_MASK,
    CHILD_REFS,
    LEAF_WIDTH,
    NODE_MASK,
    NODE_WORDS,
    SPHERE_IDS,
    TRIANGLE_IDS,
    TYPE_MASK,
    WIDTH,
)
from tairt.geometry.bvh.layout import INSTANCE, NODE, SPHERES, TRIANGLES, InstanceRecord
from tairt.geometry.bvh.primitives import HUGE, Aabb, compute_half_area, load_primitive, pad_leaf_bounds


class RefitResult(NamedTuple):
    roots: Array  # (R,) int32 references
    bounds: Array  # (R, 2, 3), lower and upper
    cost: float  # the surface area of all nodes, divided by that of the roots


@ti.func
def _compute_node_aabb(heap: Static, node: ti.i32) -> Aabb:
    aabb = Aabb(HUGE)
    for k in range(WIDTH):
        for axis in ti.static(range(3)):
            aabb[axis] = ti.min(aabb[axis], load_float(heap, node + 16 * axis + k))
            aabb[4 + axis] = ti.min(aabb[4 + axis], -load_float(heap, node + 16 * axis + 8 + k))
    return aabb


@ti.func
def _refit_leaf(heap: Static, reference: ti.i32, coordinates: Static, faces: Static, record_address: ti.i32) -> Aabb:
    """Store the coordinates of the primitives of the leaf at `reference`, and return its AABB."""
    primitive_type = reference & TYPE_MASK
    leaf = reference & ADDRESS_MASK
    aabb = Aabb(HUGE)
    for lane in range(1 if primitive_type == INSTANCE else LEAF_WIDTH):
        index = (leaf - record_address) // InstanceRecord.word_count
        if primitive_type != INSTANCE:
            index = heap[leaf + lane + ti.select(primitive_type == TRIANGLES, TRIANGLE_IDS, SPHERE_IDS)]
        a, b, c, primitive_aabb = load_primitive(primitive_type, coordinates, faces, ti.max(index, 0))
        aabb = ti.select(index < 0, aabb, ti.min(aabb, primitive_aabb))
        vectors = (ti.select(index < 0, math.nan, a), b, c)
        for k in ti.static(range(9)):
            if primitive_type == TRIANGLES or (primitive_type == SPHERES and k < 4):
                heap[leaf + lane + k * LEAF_WIDTH] = as_int(vectors[k // 3][k % 3])
    return pad_leaf_bounds(aabb)


@ti.kernel
def _refit_level(
    heap: Static,
    coordinates: Floats,
    faces: Ints,
    first_address: ti.i32,
    node_count: ti.i32,
    record_address: ti.i32,
    root_aabbs: Floats,
) -> ti.f32:
    """Refit `node_count` consecutive nodes, and return half of their total surface area.

    root_aabbs: gets the AABBs of as many of the first nodes as it holds, each with its reference in component 3.
    """
    area = 0.0
    schedule_loop(32)
    for index in range(node_count):
        node = (first_address + index * NODE_WORDS) & NODE_MASK
        node_aabb = Aabb(HUGE)
        for k in range(WIDTH):
            reference = heap[node + CHILD_REFS + k]
            child_aabb = Aabb(HUGE)
            if reference & TYPE_MASK != NODE:
                child_aabb = _refit_leaf(heap, reference, coordinates, faces, record_address)
            elif reference != 0:
                child_aabb = _compute_node_aabb(heap, reference & NODE_MASK)
            for axis in ti.static(range(3)):
                heap[node + 16 * axis + k] = as_int(child_aabb[axis])
                heap[node + 16 * axis + 8 + k] = as_int(-child_aabb[4 + axis])
            node_aabb = ti.min(node_aabb, child_aabb)
        area += compute_half_area(node_aabb)
        if 8 * index < root_aabbs.shape[0]:
            # A root with one child is replaced by that child, which saves a traversal step.
            node_aabb[3] = as_float(heap[node + CHILD_REFS] if heap[node + CHILD_REFS + 1] == 0 else node)
            store_aabb(root_aabbs, index, node_aabb)
    return area


def refit_bounds(
    heap: Heap, node_address: int, level_starts: list[int], coordinates: Buffer, faces: Buffer, record_address: int
) -> RefitResult:
    """Refit the nodes from `node_address`, which are ordered as in `CollapsedBvh`, and their leaves.

    coordinates, faces: from `Primitives.upload_arrays`. record_address: for instances, that of their records.
    """
    root_aabbs = np.empty((level_starts[1], 2, 4), np.float32)
    area = 0.0
    for first, end in reversed(list(itertools.pairwise(level_starts))):
        address = node_address + first * NODE_WORDS
        area += _refit_level(
            heap.field, coordinates, faces, address, end - first, record_address, root_aabbs.reshape(-1)
        )
    bounds = root_aabbs[:, :, :3] * np.array([[1.0], [-1.0]])
    extents = bounds[:, 1] - bounds[:, 0]
    root_area = float((extents * np.roll(extents, 1, axis=1)).sum())
    return RefitResult(root_aabbs[:, 0, 3].view(np.int32), bounds, area / max(root_area, 1e-30))
