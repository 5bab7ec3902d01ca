"""Shading normals. Each corner of each face has one, so a crease needs no additional vertex.

A normal is two words. x and y each have the high 21 bits of one word, and z has the low 11 bits of both.
"""

import itertools
import math

import numpy as np

from tairt.core.arrays import concatenate_arrays, normalize_rows
from tairt.core.types import Array
from tairt.device.heap import Heap, HeapBlock
from tairt.device.records import load_row
from tairt.device.runtime import ti
from tairt.device.types import Floats, Ints, Static, Vec3, schedule_loop
from tairt.geometry.weld import weld_vertices
from tairt.scene.mesh import Mesh

FACE_WORDS = 6
QUANTIZATION_SCALE = (1 << 20) - 1
VERTEX_CHUNK_SIZE = 256  # the vertices whose corner lists one thread allocates
# Sets of a vertex's faces are bit masks. With more faces, each is compared only with their mean.
MAX_GROUPED_FACE_COUNT = 31
NO_CREASE_COSINE = -1.0


@ti.func
def load_face_normals(heap: Static, address: ti.i32, face_index: ti.i32) -> Static:
    """Return the unit normals of the three corners of a face, in local space."""
    words = [heap[address + FACE_WORDS * face_index + k] for k in ti.static(range(FACE_WORDS))]
    return [
        ti.Vector([words[k] >> 11, words[k + 1] >> 11, ((words[k] << 21) >> 10) | (words[k + 1] & 0x7FF)])
        * (1 / QUANTIZATION_SCALE)
        for k in ti.static((0, 2, 4))
    ]


@ti.func
def _store_normal(heap: Static, address: ti.i32, corner: ti.i32, normal: Vec3) -> None:
    x, y, z = ti.round(normal * QUANTIZATION_SCALE, ti.i32)
    heap[address + 2 * corner] = (x << 11) | ((z >> 11) & 0x7FF)
    heap[address + 2 * corner + 1] = (y << 11) | (z & 0x7FF)


@ti.func
def _normalize_or_zero(vector: Static) -> Vec3:
    precise_vector = ti.cast(vector, ti.f64)
    return ti.cast(precise_vector * (1 / ti.max(precise_vector.norm(), 1e-37)), ti.f32)


@ti.kernel
def _store_vertex_normals(heap: Static, address: ti.i32, vertex_normals: Floats, faces: Ints) -> None:
    schedule_loop(8192)
    for corner in range(faces.shape[0]):
        _store_normal(heap, address, corner, load_row(vertex_normals, 3 * faces[corner]))


@ti.func
def _load_face_normal(face_normals: Static, corner: ti.i32) -> Vec3:
    return load_row(face_normals, corner - corner % 3)


@ti.func
def _store_group_normals(
    heap: Static, address: ti.i32, face_normals: Static, corners: Static, list_range: Static, crease_cosine: ti.f32
) -> None:
    """Store one normal for each smoothing group of the faces at a vertex, whose corners are `list_range` of `corners`.

    A group is connected by angles below the crease angle. Winding may be inconsistent, so a face matches either side.
    """
    first = list_range[0]
    face_count = list_range[1] - list_range[0]
    # Sort the corners, so that the result does not depend on the order in which threads listed them.
    for k in range(first + 1, list_range[1]):
        index = k
        while index > first and corners[index - 1] > corners[index]:
            corners[index - 1], corners[index] = corners[index], corners[index - 1]
            index -= 1
    ungrouped_mask = (1 << face_count) - 1
    while ungrouped_mask != 0:
        group_mask = ungrouped_mask & -ungrouped_mask
        pending_mask = group_mask
        ungrouped_mask ^= group_mask
        flipped_mask = 0
        normal_sum = Vec3(0)
        while pending_mask != 0:
            k = 31 - ti.math.clz(pending_mask)
            pending_mask ^= 1 << k
            face_normal = ti.select((flipped_mask >> k) & 1, -1, 1) * _load_face_normal(
                face_normals, corners[first + k]
            )
            normal_sum += face_normal
            for j in range(face_count):
                other_normal = _load_face_normal(face_normals, corners[first + j])
                projection = other_normal.dot(_normalize_or_zero(face_normal))
                is_smooth = projection * projection > crease_cosine * crease_cosine * other_normal.norm_sqr()
                bit = ti.select(is_smooth, ungrouped_mask & (1 << j), 0)
                ungrouped_mask ^= bit
                pending_mask |= bit
                group_mask |= bit
                flipped_mask |= ti.select(projection < 0, bit, 0)
        for k in range(face_count):
            if (group_mask >> k) & 1:
                sign = ti.select((flipped_mask >> k) & 1, -1, 1)
                _store_normal(heap, address, corners[first + k], sign * _normalize_or_zero(normal_sum))


@ti.kernel
def _compute_smooth_normals(
    heap: Static,
    address: ti.i32,
    vertices: Floats,
    faces: Ints,
    mesh_indices: Ints,
    crease_cosine: ti.f32,
    weld_table: Ints,
    welded: Ints,
    face_normals: Floats,
    list_ends: Ints,
    corners: Ints,
) -> None:
    """Store area-weighted normals at `address`. If `crease_cosine` is negative, there are no creases and no welding.

    The arrays from `weld_table` on are scratch memory. `weld_table` and `list_ends` (V + 1,) start as zeros.
    """
    vertex_count = welded.shape[0]
    weld_vertices(vertices, mesh_indices, weld_table, welded, crease_cosine >= 0)
    schedule_loop(4096)
    for face in range(faces.shape[0] // 3):
        a, b, c = [load_row(vertices, 3 * faces[3 * face + k]) for k in ti.static(range(3))]
        face_normal = (b - a).cross(c - a) * 4096  # the factor keeps the square of a tiny face's from underflowing
        for k in ti.static(range(3)):
            face_normals[3 * face + k] = face_normal[k]
            list_ends[welded[faces[3 * face + k]]] += 1

    # List the corners at each vertex. Each list is followed by its length, and those of a chunk are consecutive.
    schedule_loop(16)
    for chunk in range((vertex_count + VERTEX_CHUNK_SIZE - 1) // VERTEX_CHUNK_SIZE):
        chunk_end = ti.min((chunk + 1) * VERTEX_CHUNK_SIZE, vertex_count)
        word_count = 0
        for vertex in range(chunk * VERTEX_CHUNK_SIZE, chunk_end):
            word_count += list_ends[vertex] + 1
        list_start = ti.atomic_add(list_ends[vertex_count], word_count)
        for vertex in range(chunk * VERTEX_CHUNK_SIZE, chunk_end):
            list_length = list_ends[vertex]
            list_ends[vertex] = list_start
            corners[list_start + list_length] = list_length
            list_start += list_length + 1
    schedule_loop(8192)
    for corner in range(faces.shape[0]):
        corners[ti.atomic_add(list_ends[welded[faces[corner]]], 1)] = corner

    schedule_loop(1024)
    for vertex in range(vertex_count):
        list_range = (list_ends[vertex] - corners[list_ends[vertex]], list_ends[vertex])
        largest_corner = 0
        largest_size = -1.0
        for k in range(list_range[0], list_range[1]):
            size = _load_face_normal(face_normals, corners[k]).norm_sqr()
            if size > largest_size or (size == largest_size and corners[k] < largest_corner):
                largest_corner = corners[k]
                largest_size = size
        # In float64, the order of the list does not affect the rounded sum.
        normal_sum = ti.Vector([0, 0, 0], ti.f64)
        reference_normal = ti.select(crease_cosine < 0, 0.0, _load_face_normal(face_normals, largest_corner))
        for k in range(list_range[0], list_range[1]):
            face_normal = _load_face_normal(face_normals, corners[k])
            normal_sum += ti.select(face_normal.dot(reference_normal) < 0, -face_normal, face_normal)
        # If all faces are within half the crease angle of their mean, they form one group.
        mean_normal = _normalize_or_zero(normal_sum)
        is_one_group = True
        for k in range(list_range[0], list_range[1]):
            face_normal = _load_face_normal(face_normals, corners[k])
            projection = face_normal.dot(mean_normal)
            is_near_mean = projection * projection >= 0.5 * (1 + crease_cosine) * face_normal.norm_sqr()
            is_one_group &= is_near_mean
            normal = ti.select((crease_cosine >= 0) & (projection < 0), -mean_normal, mean_normal)
            _store_normal(heap, address, corners[k], normal if is_near_mean else _normalize_or_zero(face_normal))
        if not is_one_group and list_range[1] - list_range[0] <= MAX_GROUPED_FACE_COUNT:
            _store_group_normals(heap, address, face_normals, corners, list_range, crease_cosine)


def join_faces(meshes: list[Mesh]) -> Array:
    """Return the faces (F, 3) of all `meshes`, as indices into their concatenated vertices."""
    offsets = itertools.accumulate((len(mesh.vertices) for mesh in meshes), initial=0)
    return concatenate_arrays(
        [mesh.faces + offset if offset else mesh.faces for mesh, offset in zip(meshes, offsets, strict=False)]
    )


def get_smoothing_key(mesh: Mesh) -> float | None:
    """Return the cosine of the crease angle of `mesh`, NO_CREASE_COSINE, or None if it has its own normals."""
    if mesh.normals is not None:
        return None
    return NO_CREASE_COSINE if mesh.crease is None else math.cos(math.radians(mesh.crease))


def store_normals(heap: Heap, meshes: list[Mesh], vertex_arrays: list[Array]) -> HeapBlock:
    """Return a block with the corner normals of all `meshes`, which have the same `get_smoothing_key`.

    vertex_arrays: (V, 3) float32 for each mesh, in local space.
    """
    memory = heap.runtime.memory
    faces = join_faces(meshes)
    block = heap.allocate(FACE_WORDS * len(faces))
    face_buffer = memory.upload_array(faces)
    crease_cosine = get_smoothing_key(meshes[0])
    if crease_cosine is None:
        normals = normalize_rows(concatenate_arrays([mesh.normals for mesh in meshes if mesh.normals is not None]))
        _store_vertex_normals(heap.field, block.address, memory.upload_array(normals.astype(np.float32)), face_buffer)
        return block

    vertex_counts = [len(vertices) for vertices in vertex_arrays]
    vertex_count = sum(vertex_counts)
    vertices = memory.upload_array(concatenate_arrays(vertex_arrays))
    mesh_indices = memory.upload_array(np.repeat(np.arange(len(meshes), dtype=np.int32), vertex_counts))
    weld_table = memory.allocate_zeros(2 * vertex_count, np.int32)
    welded = memory.allocate_array(vertex_count, np.int32)
    face_normals = memory.allocate_array(faces.size, np.float32)
    corners = memory.allocate_array(faces.size + vertex_count, np.int32)
    list_ends = memory.allocate_zeros(vertex_count + 1, np.int32)
    scratch_buffers = (weld_table, welded, face_normals, list_ends, corners)
    _compute_smooth_normals(
        heap.field, block.address, vertices, face_buffer, mesh_indices, crease_cosine, *scratch_buffers
    )
    return block


@ti.kernel
def _decode_normals(heap: Static, address: ti.i32, output: Floats) -> None:
    for face in range(output.shape[0] // 9):
        normals = load_face_normals(heap, address, face)
        for k in ti.static(range(9)):
            output[9 * face + k] = normals[k // 3][k % 3]


def read_normals(heap: Heap, block: HeapBlock, face_count: int) -> Array:
    """Return the normals in `block`, which is from `store_normals`: (F, 3, 3) float32, by face, corner and axis."""
    memory = heap.runtime.memory
    output = memory.allocate_array(9 * face_count, np.float32)
    _decode_normals(heap.field, block.address, output)
    return memory.download_array(output).reshape(face_count, 3, 3)
