"""The geometry at a hit: its position, its normals, and the shape's interpolated attributes."""

import math

from tairt.device.records import load_vector
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec2, Vec3, struct
from tairt.geometry.bvh.layout import (
    SPHERES,
    TRIANGLES,
    InstanceRecord,
    get_primitive_index,
    load_sphere_radius,
    load_vertex,
)
from tairt.geometry.coincidence import compute_hit_magnitude, compute_vertex_magnitude
from tairt.geometry.intersect import FLOAT_ERROR_BOUND, Vec3d, compute_triangle_plane
from tairt.geometry.normals import load_face_normals

RAY_EPSILON_FACTOR = 3  # the offset of a secondary ray's origin, in error bounds of the hit point


@struct
class SurfaceInteraction:
    """A hit, in world space. The normals are not normalized, because callers can do that in a SIMD loop."""

    position: Vec3
    geometric_normal: Vec3  # the outward geometric normal
    shading_normal: Vec3  # the shading normal, which is interpolated on a smooth mesh
    ray_epsilon: (
        ti.f32
    )  # divided by the length of `geometric_normal`: the offset at which a ray's origin is off the surface
    terminator_offset: Vec3  # from the flat face to the smooth surface that its normals describe (Hanika 2021)
    local_point: Vec3  # the position in local space or, for a sphere, on the unit sphere
    barycentric: Vec2  # the weights of a triangle's second and third vertex; 0 on a mesh without attributes
    vertex_color: Vec3  # the product of the vertex color and the primitive color, in linear RGB


@ti.func
def _compute_triangle_normal(a: Static, b: Static, c: Static) -> "tuple[Vec3, ti.f32]":
    """Return a triangle's normal with an L1 norm of 1, and the L1 norm of the cross product of its edges."""
    normal = (b - a).cross(c - a)
    normal_size = ti.abs(normal).sum()
    return ti.select(normal_size > 1e-30, normal * (1 / normal_size), Vec3(0, 0, 1)), normal_size


@ti.func
def compute_barycentrics(point: Static, a: Static, b: Static, c: Static) -> Vec2:
    """Return the weights of `b` and `c` at `point`, clamped to the triangle."""
    first_edge = b - a
    second_edge = c - a
    offset = point - a
    normal, normal_size = _compute_triangle_normal(a, b, c)
    perpendicular = normal.cross(offset)
    areas = ti.max(Vec2(second_edge.dot(perpendicular), -first_edge.dot(perpendicular)), 0)
    return areas * (1 / ti.max(normal_size * normal.norm_sqr(), areas.sum(), 1e-30))


@ti.func
def load_vertex_attributes(
    heap: Static, instance: Static, face_index: ti.i32, array_address: ti.i32, size: Static
) -> Static:
    """Return the vectors of `size` floats that the per-vertex array at `array_address` has at a face's vertices."""
    face_address = instance.faces + 3 * face_index
    return [load_vector(heap, array_address + size * heap[face_address + k], size) for k in ti.static(range(3))]


@ti.func
def interpolate_attribute(values: Static, barycentric: Static) -> Static:
    return values[0] + barycentric.x * (values[1] - values[0]) + barycentric.y * (values[2] - values[0])


@ti.func
def compute_surface_interaction(
    heap: Static, origin: Vec3, direction: Vec3, t: ti.f32, instance_address: ti.i32, primitive_address: ti.i32
) -> SurfaceInteraction:
    """Return the interaction at the hit of a world-space ray."""
    instance = InstanceRecord.get_view(heap, instance_address)
    local_from_world = instance.local_from_world
    position = origin + t * direction
    local_point = local_from_world @ position + instance.local_offset
    surface = SurfaceInteraction(
        position,
        geometric_normal=0,
        shading_normal=0,
        ray_epsilon=0,
        terminator_offset=0,
        local_point=local_point,
        barycentric=0,
        vertex_color=1,
    )
    normal = Vec3(0, 0, 1)
    shading_normal = Vec3(0)
    magnitude = compute_hit_magnitude(instance, origin, position)
    primitive_index = 0
    if instance.normals | instance.colors | instance.primitive_colors:
        primitive_index = get_primitive_index(heap, instance_address, primitive_address)
    if instance.primitive_colors:
        surface.vertex_color = load_vector(heap, instance.primitive_colors + 3 * primitive_index)

    if instance.primitive_type == TRIANGLES:
        vertices = [load_vertex(heap, primitive_address, k) for k in ti.static(range(3))]
        normal = _compute_triangle_normal(*vertices)[0]
        if instance.normals | instance.faces:  # a mesh has `faces` only with per-vertex attributes
            surface.barycentric = compute_barycentrics(local_point, *vertices)
        magnitude += compute_vertex_magnitude(vertices)
        weights = Vec3(1 - surface.barycentric.sum(), surface.barycentric)
        if instance.colors:
            colors = load_vertex_attributes(heap, instance, primitive_index, instance.colors, 3)
            surface.vertex_color *= interpolate_attribute(colors, weights.yz)
        if instance.normals:
            normals = load_face_normals(heap, instance.normals, primitive_index)
            shading_normal = interpolate_attribute(normals, weights.yz)
            terminator_offset = Vec3(0)
            for k in ti.static(range(3)):
                terminator_offset += weights[k] * (vertices[k] - local_point).dot(normals[k]) * normals[k]
            surface.terminator_offset = instance.world_from_local @ terminator_offset
    elif instance.primitive_type == SPHERES:
        center = load_vertex(heap, primitive_address, 0)
        normal = (local_point - center) * (1 / load_sphere_radius(heap, primitive_address))
        # The normal is 0 if the sphere is smaller than the rounding error of the hit point.
        normal.z = ti.select(ti.abs(normal).sum() > 1e-6, normal.z, 1.0)
        surface.local_point = normal

    # Normals are transformed by the inverse transpose, which keeps them outward under a reflection too.
    surface.geometric_normal = normal @ local_from_world
    surface.shading_normal = ti.select(shading_normal.norm_sqr() > 1e-12, shading_normal, normal) @ local_from_world
    surface.ray_epsilon = RAY_EPSILON_FACTOR * FLOAT_ERROR_BOUND * ti.abs(normal).dot(magnitude)
    return surface


@ti.func
def reproject_to_surface(heap: Static, position: Vec3, instance_address: ti.i32, primitive_address: ti.i32) -> Vec3:
    """Return the float32 point of a primitive nearest to `position`, in world space. A ray from it has no hit there."""
    instance = InstanceRecord.get_view(heap, instance_address)
    local_point = ti.cast(instance.local_from_world, ti.f64) @ position + instance.local_offset
    normal = Vec3d(0, 0, 1)
    height = -local_point.z
    if instance.primitive_type == TRIANGLES:
        a, b, c = [load_vertex(heap, primitive_address, k) for k in ti.static(range(3))]
        normal, height = compute_triangle_plane(a, b, c, local_point)
    elif instance.primitive_type == SPHERES:
        normal = local_point - load_vertex(heap, primitive_address, 0)
        height = (load_sphere_radius(heap, primitive_address) - normal.norm()) * normal.norm()
    world_normal = normal @ instance.local_from_world
    return ti.cast(position + world_normal * (height / ti.max(world_normal.norm_sqr(), ti.f64(1e-300))), ti.f32)


@ti.func
def compute_analytic_uv(primitive_type: ti.i32, local_point: Vec3) -> Vec2:
    """Return a sphere's longitude and latitude from 0 to 1, or a plane's local x and y."""
    uv = local_point.xy
    if primitive_type == SPHERES:
        longitude = ti.atan2(local_point.x, local_point.z)
        latitude = ti.atan2(local_point.y, local_point.xz.norm())
        uv = 0.5 + Vec2(0.5 * longitude, latitude) / math.pi
    return uv


@ti.func
def compute_uv(
    heap: Static, instance_address: ti.i32, primitive_address: ti.i32, local_point: Vec3, barycentric: Vec2
) -> Vec2:
    """Return the texture coordinates at the `local_point` and `barycentric` of a `SurfaceInteraction`.

    They are a mesh's `uv`, or 0 without it, or those of `compute_analytic_uv`.
    """
    instance = InstanceRecord.get_view(heap, instance_address)
    uv = Vec2(0)
    if instance.primitive_type != TRIANGLES:
        uv = compute_analytic_uv(instance.primitive_type, local_point)
    elif instance.uv:
        face_index = get_primitive_index(heap, instance_address, primitive_address)
        uv = interpolate_attribute(load_vertex_attributes(heap, instance, face_index, instance.uv, 2), barycentric)
    return uv
