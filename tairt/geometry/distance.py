"""The point of one primitive that is closest to a query point."""

from tairt.device.runtime import ti
from tairt.device.types import Vec2, Vec3

MIN_SQUARED_LENGTH = 1e-30  # of an edge in local space, where coordinates are about 1
MIN_AXIS_RATIO = 1e-8  # a point is moved this far off the symmetry planes of an ellipsoid, relative to its size
MAX_NEWTON_STEP_COUNT = 64


@ti.func
def _project_to_edge(point: Vec2, end: Vec2, squared_lengths: Vec2) -> "tuple[ti.f32, ti.f32]":
    """Return the squared distance from `point` to the segment from 0 to `end`, and the fraction of the segment.

    Both are in an orthogonal basis whose vectors have `squared_lengths`.
    """
    weighted_end = squared_lengths * end
    fraction = ti.math.clamp(weighted_end.dot(point) / weighted_end.dot(end), 0, 1)
    offset = point - fraction * end
    return (squared_lengths * offset).dot(offset), fraction


@ti.func
def find_closest_on_triangle(point: Vec3, first_edge: Vec3, second_edge: Vec3) -> "tuple[ti.f32, Vec2]":
    """Return the squared distance from `point` to a triangle with one vertex at 0, and the weights of the other two.

    It has no branch. Modified Gram-Schmidt gives the triangle's basis, so slivers and degenerate triangles are as
    accurate as others, which a cross product of the edges would not be.
    """
    first_squared = ti.max(first_edge.norm_sqr(), MIN_SQUARED_LENGTH)
    dual_edge = first_edge * (1 / first_squared)
    apex = second_edge.dot(dual_edge)
    height = second_edge - apex * first_edge
    squared_lengths = Vec2(first_squared, ti.max(height.norm_sqr(), MIN_SQUARED_LENGTH))
    x = point.dot(dual_edge)
    residual = point - x * first_edge
    y = residual.dot(height) / squared_lengths.y
    residual -= y * height

    # In the basis (first_edge, height), the vertices are (0, 0), (1, 0) and (apex, 1).
    base_fraction = ti.math.clamp(x, 0, 1)
    base_offset = Vec2(x - base_fraction, y)
    base_squared = (squared_lengths * base_offset).dot(base_offset)
    left_squared, left_fraction = _project_to_edge(Vec2(x, y), Vec2(apex, 1), squared_lengths)
    right_squared, right_fraction = _project_to_edge(Vec2(x - 1, y), Vec2(apex - 1, 1), squared_lengths)
    edge_squared = ti.min(base_squared, left_squared, right_squared)
    edge_weights = ti.select(
        base_squared == edge_squared,
        Vec2(base_fraction, 0),
        ti.select(left_squared == edge_squared, Vec2(0, left_fraction), Vec2(1 - right_fraction, right_fraction)),
    )
    weights = Vec2(x - apex * y, y)
    is_inside = ti.min(weights.x, weights.y, 1 - weights.sum()) >= 0
    return residual.norm_sqr() + ti.select(is_inside, 0.0, edge_squared), ti.select(is_inside, weights, edge_weights)


@ti.func
def find_closest_on_ellipsoid(point: Vec3, semi_axes: Vec3) -> Vec3:
    """Return the unit vector z for which `semi_axes` * z is closest to `point`. The semi-axes are in (0, 1].

    z = `semi_axes` * `point` / (s + `semi_axes`^2 - their minimum), for the s > 0 at which |z| = 1 (Eberly 2011).
    1 / |z| is concave in s, so Newton's method converges from below without overshooting.
    """
    numerators = semi_axes * ti.max(ti.abs(point), MIN_AXIS_RATIO * semi_axes)
    shifts = (semi_axes - semi_axes.min()) * (semi_axes + semi_axes.min())
    s = (numerators - shifts).max()
    z = Vec3(0)
    for _ in range(MAX_NEWTON_STEP_COUNT):
        z = numerators / (s + shifts)
        step = (z.norm() - 1) * z.norm_sqr() / (z * z / (s + shifts)).sum()
        if not s + step > s:
            break
        s += step
    return ti.select(point < 0, -z, z) / z.norm()
