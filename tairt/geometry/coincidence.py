"""Of two coincident faces, the one that faces the ray is hit.

Their distances differ by rounding, so a front face wins if it is behind a back face by no more than their two error
bounds. That sum is below `SurfaceInteraction.ray_epsilon`, so a secondary ray starts clear of both. A sphere counts
as a front face.

A single ray keeps its nearest back face apart from its nearest front face, and searches a short range behind the back
face. The error bounds are computed only if it ends with both. A packet instead biases each distance by its bound.
"""

from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3
from tairt.geometry.bvh.layout import SPHERES, TRIANGLES, InstanceRecord, load_vertex
from tairt.geometry.intersect import FLOAT_ERROR_BOUND

TOLERANCE_FACTOR = 1.25  # of each face, in error bounds of the hit point
BIAS_FACTOR = 0.75  # the same for a packet, whose bounds count both the origin and the distance
VERTEX_ERROR_RATIO = 0.25  # the rounding error of a stored vertex, relative to FLOAT_ERROR_BOUND
MAX_RELATIVE_BIAS = 2.0**-7  # at grazing incidence, the error of a distance is unbounded
# The range behind a triangle's back face, relative to its distance and to the error of the ray's origin:
SEARCH_DISTANCE_RATIO = 2.0**-10
SEARCH_ERROR_RATIO = 32


class BackFaceHit(Record):
    """A ray's nearest hit on a back face."""

    back_t: ti.f32  # infinite if there is none
    back_instance_address: ti.i32
    back_primitive_address: ti.i32


@ti.func
def compute_vertex_magnitude(vertices: Static) -> Vec3:
    """Return for each axis the magnitude that FLOAT_ERROR_BOUND scales to the rounding error of three `vertices`."""
    return VERTEX_ERROR_RATIO * ti.max(ti.abs(vertices[0]), ti.abs(vertices[1]), ti.abs(vertices[2]))


@ti.func
def compute_hit_magnitude(instance: Static, origin: Vec3, position: Vec3) -> Vec3:
    """Return the same for the local coordinates of the hit at `position` of a ray from `origin`, in world space."""
    return instance.error_scale * (ti.abs(origin).max() + ti.abs(position).max()) + ti.abs(instance.local_offset)


@ti.func
def compute_search_limit(t: ti.f32, origin_error: ti.f32, shear: Vec3, primitive_type: Static) -> ti.f32:
    """Return the distance up to which a front face may coincide with the back face at `t`.

    origin_error, shear: of the ray in a triangle's local space; the error is the sum over the axes.
    """
    if ti.static(primitive_type == TRIANGLES):
        return t * (1 + SEARCH_DISTANCE_RATIO) + SEARCH_ERROR_RATIO * (origin_error * ti.abs(shear.z))
    return t * (1 + MAX_RELATIVE_BIAS)


@ti.func
def _are_coincident(heap: Static, ray: Static, back: Static) -> ti.u1:
    """Return whether the hit of the `Ray` `ray` is within rounding error of the nearer `BackFaceHit` `back`."""
    tolerance = 0.0
    for is_back in range(2):
        instance = InstanceRecord.get_view(heap, ti.select(is_back, back.back_instance_address, ray.instance_address))
        address = ti.select(is_back, back.back_primitive_address, ray.primitive_address)
        magnitude = compute_hit_magnitude(instance, ray.origin, ray.origin + ray.t * ray.direction)
        normal = Vec3(0, 0, 1)
        if instance.primitive_type == TRIANGLES:
            vertices = [load_vertex(heap, address, k) for k in ti.static(range(3))]
            normal = (vertices[1] - vertices[0]).cross(vertices[2] - vertices[0])
            magnitude += compute_vertex_magnitude(vertices)
        if instance.primitive_type != SPHERES:
            tolerance += ti.abs(normal).dot(magnitude) / ti.abs(normal.dot(instance.local_from_world @ ray.direction))
    return ray.t - back.back_t <= TOLERANCE_FACTOR * FLOAT_ERROR_BOUND * tolerance


@ti.func
def select_final_hit(heap: Static, ray: Static, back: Static) -> None:
    """Replace the front face that the `Ray` `ray` has hit, if any, by the `BackFaceHit` `back` if that is preferred."""
    is_back = back.back_t < ray.t
    if is_back & (ray.instance_address != 0):
        is_back = not _are_coincident(heap, ray, back)
    ray.t = ti.select(is_back, back.back_t, ray.t)
    ray.instance_address = ti.select(is_back, back.back_instance_address, ray.instance_address)
    ray.primitive_address = ti.select(is_back, back.back_primitive_address, ray.primitive_address)


@ti.func
def compute_inv_t_scale(relative_error: ti.f32, is_back_face: ti.u1) -> ti.f32:
    """Return the factor that applies the bias to 1 / t, whose error bound is `relative_error` times its value.

    A packet orders all its hits by their biased distances, which needs no comparison of their sides.
    """
    error = ti.min(relative_error, MAX_RELATIVE_BIAS / BIAS_FACTOR)
    return 1 + error * ti.select(is_back_face, -BIAS_FACTOR, BIAS_FACTOR)
