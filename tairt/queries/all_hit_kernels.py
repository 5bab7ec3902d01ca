"""The kernels of `Renderer.intersect_all`.

The first traces each ray once, and links its hits into a list. The second sorts each list into the flat outputs.
Records are allocated from several shards, because threads would contend for a single counter.
"""

import functools

from tairt.device.records import Record, bundle_values
from tairt.device.runtime import ti
from tairt.device.types import Doubles, Floats, Ints, Longs, Static, Vec3, schedule_loop
from tairt.geometry.bvh.hit_callback import AlphaTest, HitCallback
from tairt.geometry.bvh.layout import get_primitive_index
from tairt.geometry.bvh.traverse import Ray, traverse_rays
from tairt.queries.ray_kernels import CPU_CHUNK_RAY_COUNT, RayQueryParams, load_ray, store_hit

BLOCK_SIZE = CPU_CHUNK_RAY_COUNT  # consecutive rays that share a shard, and whose hits one thread counts
MAX_SHARD_COUNT = 64
COUNTER_STRIDE = 32  # words; each shard's counter has its own cache line


class HitRecord(Record):
    t: ti.f32
    instance_address: ti.i32
    primitive_address: ti.i32
    next_index: ti.i32  # of the ray's next record


class HitList(Record):
    first_record: ti.i32
    offset: ti.i32  # the number of hits of the preceding rays in the block


class RecordingRay(Ray):
    shard_index: ti.i32
    first_record: ti.i32
    hit_count: ti.i32


@functools.cache
def get_all_hits_callback(alpha_test: AlphaTest) -> HitCallback:
    """Return the callback that records each candidate that passes `alpha_test`, and rejects all."""

    @ti.func
    def record_hit(
        heap: Static, root: Static, ray: Static, instance: ti.i32, primitive: ti.i32, t: ti.f32, local_point: Vec3
    ) -> ti.u1:
        is_opaque = True
        if ti.static(alpha_test):
            is_opaque = alpha_test(heap, root, instance, primitive, local_point)  # type: ignore[misc]
        if is_opaque:
            slot = ti.atomic_add(root.counters[ray.shard_index * COUNTER_STRIDE], 1)
            if slot < root.shard_capacity:
                index = ray.shard_index * root.shard_capacity + slot
                HitRecord.store(
                    root.records, index, t=t, instance_address=instance, primitive_address=primitive,
                    next_index=ray.first_record,
                )  # fmt: skip
                ray.first_record = index
            ray.hit_count += 1
        return False

    record_hit.__name__ += getattr(alpha_test, "__name__", "")
    return HitCallback(ends_at_first_hit=True, accept_hit=record_hit, counts_edges_once=True)


@ti.kernel
def record_hits(
    heap: Static,
    lane_count: Static,
    callback: Static,
    param_words: Ints,
    shard_capacity: ti.i32,
    counters: Ints,
    records: Ints,
    lists: Ints,
    block_hit_counts: Ints,
    origins: Floats,
    directions: Floats,
    t_min: Floats,
    t_max: Floats,
    hit_counts: Ints,
) -> None:
    """Trace one ray for each of `hit_counts`, and write its `HitList`.

    counters: start at 0. If one ends above `shard_capacity`, the lists are incomplete.
    """
    schedule_loop(ti.static(BLOCK_SIZE // lane_count))
    for group_index in range((hit_counts.shape[0] + lane_count - 1) // lane_count):
        params = RayQueryParams.get_view(param_words, 0).attach_values(
            shard_capacity=shard_capacity, counters=counters, records=records
        )
        rays = RecordingRay.make_soa(lane_count)
        first_index = group_index * lane_count
        group_size = ti.min(hit_counts.shape[0] - first_index, lane_count)
        for k in range(rays.clamp_count(group_size)):
            load_ray(rays[k], params, origins, directions, t_min, t_max, first_index + k)
            rays[k].shard_index = first_index // BLOCK_SIZE % MAX_SHARD_COUNT
            rays[k].first_record = 0
            rays[k].hit_count = 0
        traverse_rays(heap, params, rays, 0, group_size, lane_count, callback)
        for k in range(rays.clamp_count(group_size)):
            HitList.store(lists, first_index + k, first_record=rays[k].first_record)
            hit_counts[first_index + k] = rays[k].hit_count

    schedule_loop(16)
    for block_index in range(block_hit_counts.shape[0]):
        offset = 0
        for index in range(block_index * BLOCK_SIZE, ti.min((block_index + 1) * BLOCK_SIZE, hit_counts.shape[0])):
            HitList.store(lists, index, offset=offset)
            offset += hit_counts[index]
        block_hit_counts[block_index] = offset


@ti.func
def _is_ordered_before(heap: Static, records: Static, first_index: ti.i32, second_index: ti.i32) -> ti.u1:
    """Compare two records by t, then by instance and primitive, so that the order of traversal has no effect."""
    first = HitRecord.get_view(records, 0, first_index)
    second = HitRecord.get_view(records, 0, second_index)
    is_before = first.t < second.t
    if first.t == second.t:
        is_before = first.instance_address < second.instance_address
        if first.instance_address == second.instance_address:
            primitives = [
                get_primitive_index(heap, hit.instance_address, hit.primitive_address) for hit in (first, second)
            ]
            is_before = primitives[0] < primitives[1]
    return is_before


@ti.func
def _sort_records(heap: Static, records: Static, order: Static, start: ti.i32, count: ti.i32) -> None:
    """Shell-sort `count` record indices of `order` from `start`. That is an insertion sort for a typical ray."""
    gap = count
    while gap > 1:
        gap = ti.select(gap < 12, 1, (gap // 9 * 4) | 1)
        for position in range(start + gap, start + count):
            record_index = order[position]
            target = position
            while target - gap >= start:
                if not _is_ordered_before(heap, records, record_index, order[target - gap]):
                    break
                order[target] = order[target - gap]
                target -= gap
            order[target] = record_index


@ti.kernel
def store_sorted_hits(
    heap: Static,
    has_details: Static,
    param_words: Ints,
    id_table: Ints,
    world_origin: Doubles,
    first_ray_index: ti.i64,
    records: Ints,
    lists: Ints,
    block_starts: Ints,
    origins: Floats,
    directions: Floats,
    t_min: Floats,
    t_max: Floats,
    hit_counts: Ints,
    ray_index: Longs,
    t: Floats,
    instance: Ints,
    primitive: Ints,
    barycentric: Floats,
    position: Doubles,
    normal: Floats,
) -> None:
    """Write the hits that `record_hits` has found. The outputs, from `ray_index` on, are those of `AllHits`."""
    schedule_loop(BLOCK_SIZE)
    for index in range(hit_counts.shape[0]):
        outputs = bundle_values(
            id_table=id_table, world_origin=world_origin, t=t, instance=instance, primitive=primitive,
            barycentric=barycentric, position=position, normal=normal,
        )  # fmt: skip
        hit_list = HitList.get_view(lists, 0, index)
        start = block_starts[index // BLOCK_SIZE] + hit_list.offset
        # `primitive` holds each hit's record index until `store_hit` replaces that.
        record_index = hit_list.first_record
        for row in range(start, start + hit_counts[index]):
            primitive[row] = record_index
            record_index = HitRecord.get_view(records, 0, record_index).next_index
        _sort_records(heap, records, primitive, start, hit_counts[index])
        ray = Ray.make_soa(1)[0]
        load_ray(ray, RayQueryParams.get_view(param_words, 0), origins, directions, t_min, t_max, index)
        for row in range(start, start + hit_counts[index]):
            record = HitRecord.get_view(records, 0, primitive[row])
            ray.t = record.t
            ray.instance_address = record.instance_address
            ray.primitive_address = record.primitive_address
            store_hit(heap, has_details, outputs, ray, row)
            ray_index[row] = first_ray_index + index
