"""The kernel of `Renderer.intersect` and `Renderer.occluded`, and the parts that it shares with `intersect_all`."""

from tairt.device.math import normalize
from tairt.device.records import bundle_values, load_row, store_row
from tairt.device.runtime import ti
from tairt.device.types import Doubles, Floats, Int4, Ints, Static, Vec3, schedule_loop
from tairt.geometry.bvh.layout import TRIANGLES, InstanceRecord, TraversalRoot, load_vertex
from tairt.geometry.bvh.traverse import Ray, traverse_rays
from tairt.geometry.interaction import compute_barycentrics, compute_surface_interaction, reproject_to_surface
from tairt.queries.query_scene import get_primitive_id

CPU_CHUNK_RAY_COUNT = 256


class RayQueryParams(TraversalRoot):
    material_address: ti.i32  # the address of the material table, for the alpha test
    strides: Int4  # of `origins`, `directions`, `t_min` and `t_max`; 0 if all rays share one value
    origin_offset: Vec3  # is subtracted from `origins` to give world space


@ti.func
def load_ray(
    ray: Static, params: Static, origins: Static, directions: Static, t_min: Static, t_max: Static, index: ti.i32
) -> None:
    """Set the `Ray` `ray` to row `index` of the inputs. An invalid ray gets an empty range."""
    offsets = params.strides * index
    origin = load_row(origins, offsets.x) - params.origin_offset
    direction = load_row(directions, offsets.y)
    t_start = t_min[offsets.z]
    length = ti.abs(direction).sum()
    is_valid = (length > 0) & (length + ti.abs(origin).sum() < ti.math.inf) & (t_start < t_max[offsets.w])
    ray.origin = origin
    ray.direction = direction
    ray.t = ti.select(is_valid, t_max[offsets.w], 0.0)
    ray.t_min = ti.select(t_start > 0, t_start, 0.0)


@ti.func
def store_hit(heap: Static, has_details: Static, outputs: Static, ray: Static, index: ti.i32) -> None:
    """Write the hit or the miss of the `Ray` `ray` to row `index`.

    outputs: has the arrays of `Hits` as attributes, and also `id_table` and `world_origin`.
    """
    instance = InstanceRecord.get_view(heap, ray.instance_address)
    is_hit = ray.instance_address != 0
    # A miss reads the zeros at address 0, which avoids an unpredictable branch.
    local_point = instance.local_from_world @ (ray.origin + ray.t * ray.direction) + instance.local_offset
    vertices = [load_vertex(heap, ray.primitive_address, vertex) for vertex in ti.static(range(3))]
    barycentric = compute_barycentrics(local_point, *vertices)
    outputs.t[index] = ti.select(is_hit, ray.t, ti.math.inf)
    outputs.instance[index] = ti.select(is_hit, instance.instance_index, -1)
    outputs.primitive[index] = get_primitive_id(heap, outputs.id_table, ray.instance_address, ray.primitive_address)
    store_row(outputs.barycentric, 2 * index, ti.select(instance.primitive_type == TRIANGLES, barycentric, 0.0))
    if ti.static(has_details):
        position = Vec3(ti.math.inf)
        normal = Vec3(0)
        if is_hit:
            surface = compute_surface_interaction(
                heap, ray.origin, ray.direction, ray.t, ray.instance_address, ray.primitive_address
            )
            position = reproject_to_surface(heap, surface.position, ray.instance_address, ray.primitive_address)
            normal = normalize(surface.geometric_normal)
        store_row(outputs.position, 3 * index, position + load_row(outputs.world_origin, 0))
        store_row(outputs.normal, 3 * index, normal)


@ti.kernel
def cast_rays(
    heap: Static,
    lane_count: Static,
    callback: Static,
    has_details: Static,
    param_words: Ints,
    id_table: Ints,
    world_origin: Doubles,
    ray_count: ti.i32,
    origins: Floats,
    directions: Floats,
    t_min: Floats,
    t_max: Floats,
    t: Floats,
    instance: Ints,
    primitive: Ints,
    barycentric: Floats,
    position: Doubles,
    normal: Floats,
) -> None:
    """Trace `ray_count` rays, `lane_count` per thread. The outputs, from `t` on, are the attributes of `Hits`.

    If `callback` ends at the first hit, only `instance` is set: to 0 for a miss, and otherwise to another value.
    """
    schedule_loop(ti.static(CPU_CHUNK_RAY_COUNT // lane_count))
    for group_index in range((ray_count + lane_count - 1) // lane_count):
        params = RayQueryParams.get_view(param_words, 0)
        outputs = bundle_values(
            id_table=id_table, world_origin=world_origin, t=t, instance=instance, primitive=primitive,
            barycentric=barycentric, position=position, normal=normal,
        )  # fmt: skip
        rays = Ray.make_soa(lane_count)
        first_index = group_index * lane_count
        group_size = ti.min(ray_count - first_index, lane_count)
        for k in range(rays.clamp_count(group_size)):
            load_ray(rays[k], params, origins, directions, t_min, t_max, first_index + k)
        traverse_rays(heap, params, rays, 0, group_size, lane_count, callback)
        for k in range(rays.clamp_count(group_size)):
            if ti.static(callback.ends_at_first_hit):
                instance[first_index + k] = rays[k].instance_address
            else:
                store_hit(heap, has_details, outputs, rays[k], first_index + k)
