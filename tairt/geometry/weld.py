"""Finds coincident vertices in a kernel, so that smoothing crosses the seams of a mesh."""

from tairt.device.records import as_int
from tairt.device.runtime import ti
from tairt.device.types import Int4, Static, schedule_loop


@ti.func
def _load_weld_key(vertices: Static, mesh_indices: Static, vertex: ti.i32) -> Int4:
    """Return the bits of a vertex's coordinates, with -0 as 0, and its mesh index."""
    bits = ti.Vector([as_int(vertices[3 * vertex + axis]) for axis in ti.static(range(3))])
    return Int4(ti.select(bits << 1 == 0, 0, bits), mesh_indices[vertex])


@ti.func
def _hash_weld_key(key: Int4, bucket_count: ti.i32) -> ti.i32:
    word = ti.u32(0)
    for k in ti.static(range(4)):
        word = (word ^ ti.cast(key[k], ti.u32)) * ti.u32(0x9E3779B1)
        word ^= word >> 15
    return ti.cast(word % ti.cast(bucket_count, ti.u32), ti.i32)


@ti.func
def weld_vertices(vertices: Static, mesh_indices: Static, table: Static, welded: Static, is_enabled: ti.u1) -> None:
    """Set `welded` to the lowest vertex index of the same mesh and position, with a linear probing hash table.

    table: zeros, more than there are vertices. It holds vertex index - vertex count, so an empty bucket is the maximum.
    A bucket retains the lowest index that reaches it and the other continues probing, so no lock is needed.
    is_enabled: if false, each vertex is set to its own index.
    """
    schedule_loop(8192)
    for vertex in range(ti.select(is_enabled, welded.shape[0], 0)):
        entry = vertex - welded.shape[0]
        key = _load_weld_key(vertices, mesh_indices, vertex)
        bucket = _hash_weld_key(key, table.shape[0])
        while True:
            previous = ti.atomic_min(table[bucket], entry)
            if previous == 0:
                break
            previous_key = _load_weld_key(vertices, mesh_indices, previous + welded.shape[0])
            if (previous_key == key).all():
                break
            if previous > entry:
                entry = previous
                key = previous_key
            bucket = ti.select(bucket + 1 == table.shape[0], 0, bucket + 1)
    schedule_loop(8192)
    for vertex in range(welded.shape[0]):
        welded[vertex] = vertex
        if is_enabled:
            key = _load_weld_key(vertices, mesh_indices, vertex)
            bucket = _hash_weld_key(key, table.shape[0])
            while (_load_weld_key(vertices, mesh_indices, table[bucket] + welded.shape[0]) != key).any():
                bucket = ti.select(bucket + 1 == table.shape[0], 0, bucket + 1)
            welded[vertex] = table[bucket] + welded.shape[0]
