"""The tests of a ray against one primitive, which all traversals share."""

from typing import Any

from tairt.device.runtime import ti
from tairt.device.types import Mat3, Static, Vec2, Vec3
from tairt.geometry.distance import find_closest_on_triangle

Vec3d: Any = ti.types.vector(3, ti.f64)
FLOAT_ERROR_BOUND = 2.0**-22  # a bound on the relative error of a few float32 operations
GRAZING_DEPTH_RATIO = 2.0**-12  # two values of t for one triangle that differ by more are ill-conditioned
SLAB_PADDING = 16  # ulps added to a box's far distance, for rounding (Ize 2013) and for CUDA's approximate division


@ti.func
def invert_direction(direction: Vec3, min_ratio: Static) -> Vec3:
    """Return 1 / `direction`, with each component taken as at least `min_ratio` of the largest so that it is finite."""
    size = ti.abs(direction)
    return ti.select(direction < 0, -1.0, 1.0) / ti.max(size, size.max() * min_ratio)


@ti.func
def find_major_axis(direction: Vec3) -> "tuple[ti.u1, ti.u1]":
    """Return whether x is the largest component of `direction` and, for the other case, whether y is."""
    size = ti.abs(direction)
    return size.x > ti.max(size.y, size.z), size.y > size.z


@ti.func
def rotate_axes(vector: Static, is_x_major: ti.u1, is_y_major: ti.u1) -> Static:
    """Rotate the components of `vector` so that the axis from `find_major_axis` is z."""
    return ti.select(is_x_major, vector.yzx, ti.select(is_y_major, vector.zxy, vector))


@ti.func
def compute_shear(rotated_direction: Vec3) -> Vec3:
    """Return the coefficients of the shear that maps `rotated_direction` to (0, 0, 1)."""
    return Vec3(rotated_direction.xy, 1) * (1 / rotated_direction.z)


@ti.func
def contains_origin_2d(ax: ti.f32, ay: ti.f32, bx: ti.f32, by: ti.f32, cx: ti.f32, cy: ti.f32) -> ti.u1:
    """Return whether a triangle contains the point (0, 0), edges included (Woop, Benthin and Wald 2013).

    Adjacent triangles compute the same products for their common edge, so the test is watertight. The products are
    compared, not subtracted: on CUDA Taichi always fuses a product into a difference, which rounds only one of the two.
    """
    positive_terms = Vec3(cx * by, ax * cy, bx * ay)
    negative_terms = Vec3(cy * bx, ay * cx, by * ax)
    is_left = positive_terms >= negative_terms
    is_right = positive_terms <= negative_terms
    return (is_left.x & is_left.y & is_left.z) | (is_right.x & is_right.y & is_right.z)


@ti.func
def _shear_vertices(offsets: Static, shear: Static) -> Static:
    return [Vec3(offset.xy - shear.xy * offset.z, offset.z * shear.z) for offset in offsets]


@ti.func
def test_sheared_triangle(offsets: Static, shear: Static, t_min: ti.f32, t_max: ti.f32) -> "tuple[ti.u1, Vec3]":
    """Return whether a ray passes through a triangle whose vertex depths overlap (`t_min`, `t_max`), and the depths.

    offsets: the three vertices minus the ray's origin, after `rotate_axes`. A depth is a t along the major axis.
    """
    a, b, c = _shear_vertices(offsets, shear)
    in_range = (ti.min(a.z, b.z, c.z) < t_max) & (ti.max(a.z, b.z, c.z) > t_min)
    return contains_origin_2d(a.x, a.y, b.x, b.y, c.x, c.y) & in_range, Vec3(a.z, b.z, c.z)


@ti.func
def select_unique_crossing(offsets: Static, ray: Static, t: ti.f32) -> ti.f32:
    """Return the t of a triangle that has passed `test_sheared_triangle`, or NaN if the crossing is its neighbor's.

    The edge functions are exact in float64. A 0 gets the sign that it has for a ray moved by (e, e * e), with an
    infinitesimal e (Edelsbrunner and Muecke 1990), so the parity of crossings is right for every ray.
    ray, t: the argument and the result of `compute_triangle_distance`.
    """
    vertices = _shear_vertices(offsets, ray.shear)
    weights = Vec3d(0)
    signs = Vec3d(0)
    for k in ti.static(range(3)):
        start = ti.cast(vertices[(k + 1) % 3], ti.f64)
        end = ti.cast(vertices[(k + 2) % 3], ti.f64)
        weights[k] = start.x * end.y - start.y * end.x
        signs[k] = ti.select(weights[k] != 0, weights[k], ti.select(start.y != end.y, start.y - end.y, end.x - start.x))
    # A ray that is nearly in the triangle's plane has no useful t, and after rounding it may still cross the triangle.
    depths = Vec3([vertex.z for vertex in vertices])
    crossing_t = ti.cast(weights.dot(depths) / weights.sum(), ti.f32)
    if ti.abs(t - crossing_t) <= GRAZING_DEPTH_RATIO * ti.abs(depths).max():
        crossing_t = t
    else:
        a, b, c = offsets
        origin_error = 2 * ray.origin_error.sum() + FLOAT_ERROR_BOUND * ti.abs(a).sum()
        crossing_t = ti.select(find_closest_on_triangle(-a, b - a, c - a)[0] > origin_error**2, crossing_t, t)
    return ti.select((signs.min() > 0) | (signs.max() < 0), crossing_t, ti.math.nan)


@ti.func
def compute_triangle_plane(a: Static, b: Static, c: Static, origin: Static) -> "tuple[Vec3d, ti.f64]":
    """Return the unnormalized normal of a triangle, and its dot product with `a` - `origin`.

    float64 keeps distances accurate for slivers, and for a triangle that is much larger than the distance to it.
    """
    precise_a = ti.cast(a, ti.f64)
    normal = (ti.cast(b, ti.f64) - precise_a).cross(ti.cast(c, ti.f64) - precise_a)
    return normal, normal.dot(precise_a - origin)


@ti.func
def compute_triangle_distance(vertices: Static, depths: Vec3, ray: Static) -> "tuple[ti.f32, ti.u1]":
    """Return t for a triangle that `ray` passes through, and whether the ray reaches its back face.

    t is NaN if the ray starts on the triangle or lies in its plane.
    ray: has `origin`, `origin_error`, `direction` and `shear`. depths: as from `test_sheared_triangle`.
    """
    normal, height = compute_triangle_plane(vertices[0], vertices[1], vertices[2], ray.origin)
    denominator = normal.dot(ray.direction)
    origin_error = ray.origin_error
    is_near = depths.min() <= origin_error.sum() * ti.abs(ray.shear.z)
    # At grazing incidence the quotient is ill-conditioned, so clamp it to the depths.
    t = ti.math.clamp(ti.cast(height / denominator, ti.f32), depths.min(), depths.max())
    is_in_plane = (denominator == 0) | (is_near & (ti.abs(height) <= ti.abs(normal).dot(origin_error)))
    return ti.select(is_in_plane, ti.math.nan, t), denominator > 0


@ti.func
def estimate_triangle_distance(vertices: Static, depths: Vec3, ray: Static) -> "tuple[ti.f32, ti.u1, ti.u1]":
    """Return `compute_triangle_distance` in float32, which most GPUs run 64 times as fast, and whether it is valid.

    It is valid if the origin is certainly off the plane, and if the normal's rounding error moves the hit point off
    the plane by no more than the rounding error of the point's own coordinates.
    """
    first_edge = vertices[1] - vertices[0]
    second_edge = vertices[2] - vertices[0]
    to_vertex = vertices[0] - ray.origin
    positive_terms = first_edge.yzx * second_edge.zxy
    negative_terms = first_edge.zxy * second_edge.yzx
    normal = positive_terms - negative_terms
    term_sizes = ti.abs(positive_terms) + ti.abs(negative_terms)
    height = normal.dot(to_vertex)
    denominator = normal.dot(ray.direction)
    t = height / denominator

    to_hit = t * ray.direction
    coordinate_size = ti.abs(ray.origin).max() + ti.abs(ray.origin + to_hit).max()
    is_accurate = term_sizes.dot(ti.abs(to_hit - to_vertex)) < ti.abs(normal).sum() * coordinate_size
    is_off_plane = ti.abs(height) > ti.abs(normal).dot(ray.origin_error) + FLOAT_ERROR_BOUND * term_sizes.dot(
        ti.abs(to_vertex)
    )
    return ti.math.clamp(t, depths.min(), depths.max()), denominator > 0, is_accurate & is_off_plane


@ti.func
def transform_to_local(matrix: Mat3, offset: Vec3, point: Static) -> tuple[Vec3, Vec3]:
    """Return the world-space `point` in an instance's local space, and a bound on its error along each axis."""
    return matrix @ point + offset, FLOAT_ERROR_BOUND * (ti.abs(matrix) @ ti.abs(point) + ti.abs(offset))


@ti.func
def compute_plane_height(plane: Static, origin: Static) -> ti.f32:
    """Return the local z of `origin` for the instance record `plane`; NaN if it is on the plane, or below a floor."""
    point, error = transform_to_local(plane.local_from_world, plane.local_offset, origin)
    return ti.select(ti.select(plane.instance_index < 0, point.z, ti.abs(point.z)) > error.z, point.z, ti.math.nan)


@ti.func
def compute_plane_distance(plane: Static, origin: Static, direction: Static) -> "tuple[ti.f32, ti.u1]":
    """Return t for the instance record `plane` and a world-space ray, and whether the ray reaches its back face.

    t is NaN where `compute_plane_height` is.
    """
    height = compute_plane_height(plane, origin)
    return -height / (plane.local_from_world @ direction).z, height < 0


@ti.func
def compute_sphere_distances(center: Static, radius: ti.f32, direction: Static, origin_error: ti.f32) -> Vec2:
    """Return the t at which a ray enters a sphere, and the t at which it exits. Each is NaN or negative without a hit.

    center: relative to the ray's origin. An origin within `origin_error` of the surface does not hit it there.
    The discriminant is that of Haines et al. (2019), which is accurate for a small, distant sphere.
    """
    inverse_length_squared = 1 / direction.norm_sqr()
    t_center = center.dot(direction) * inverse_length_squared
    half_chord = ti.sqrt((radius * radius - (center - t_center * direction).norm_sqr()) * inverse_length_squared)
    power = center.norm_sqr() - radius * radius
    is_on_surface = ti.abs(power) <= 2 * radius * (origin_error + FLOAT_ERROR_BOUND * radius)
    t_far = ti.select(is_on_surface & (t_center <= 0), -1.0, t_center + half_chord)
    return Vec2(ti.select(is_on_surface, -1.0, t_center - half_chord), t_far)


@ti.func
def compute_sphere_distance(
    center: Static, radius: ti.f32, direction: Static, t_min: ti.f32, origin_error: ti.f32
) -> ti.f32:
    """Return the first of `compute_sphere_distances` above `t_min` >= 0. Without one, return NaN or at most `t_min`."""
    distances = compute_sphere_distances(center, radius, direction, origin_error)
    return ti.select(distances.x > t_min, distances.x, distances.y)
