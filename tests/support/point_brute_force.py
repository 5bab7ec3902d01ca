"""References for the point queries. They test every primitive in float64, and share no code with tairt."""

import numpy as np

import tairt


def _dot(first, second):
    return (first * second).sum(-1)


def _transform_points(points, matrix):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def transform_triangles(instance):
    """Return the world-space triangles (F, 3, 3) of a mesh instance."""
    return _transform_points(instance.shape.vertices, instance.transform)[instance.shape.faces]


def _list_spheres(shape):
    centers = shape.xyz if isinstance(shape, tairt.Points) else shape.center[None]
    return centers, np.broadcast_to(shape.radius, len(centers))


@np.errstate(all="ignore")
def _measure_triangles(triangles, points):
    starts = points[:, None, None] - triangles
    edges = np.roll(triangles, -1, axis=1) - triangles
    fractions = np.nan_to_num(_dot(starts, edges) / _dot(edges, edges)).clip(0, 1)
    edge_distances = np.linalg.norm(starts - fractions[..., None] * edges, axis=-1).min(axis=-1)
    normals = np.cross(edges[:, 0], edges[:, 1])
    is_above = (_dot(np.cross(edges, starts), normals[:, None]) > 0).all(axis=-1)
    has_area = np.linalg.norm(normals, axis=-1) > 1e-12 * _dot(edges, edges).max(axis=-1)
    heights = np.abs(_dot(starts[:, :, 0], normals)) / np.linalg.norm(normals, axis=-1)
    return np.where(is_above & has_area, heights, edge_distances)


def _measure_ellipsoids(instance, points):
    """Bisect for the Lagrange multiplier of the closest point, in the frame of the principal axes."""
    centers, radii = _list_spheres(instance.shape)
    rotation, singular_values, _ = np.linalg.svd(instance.transform[:3, :3])
    semi_axes = radii[:, None] * singular_values
    offsets = np.abs((points[:, None] - _transform_points(centers, instance.transform)) @ rotation)
    offsets = np.maximum(offsets, 1e-12 * semi_axes)
    shifts = semi_axes**2 - semi_axes[:, 2:] ** 2
    lower = semi_axes[:, 2:] * offsets[..., 2:]
    upper = np.linalg.norm(semi_axes * offsets, axis=-1, keepdims=True)
    for _ in range(60):
        middle = np.sqrt(lower * upper)
        unit_points = semi_axes * offsets / (middle + shifts)
        is_outside = _dot(unit_points, unit_points)[..., None] > 1
        lower = np.where(is_outside, middle, lower)
        upper = np.where(is_outside, upper, middle)
    return np.linalg.norm(semi_axes * unit_points - offsets, axis=-1)


def _compute_plane_heights(instance, points):
    normal = instance.shape.normal @ np.linalg.inv(instance.transform[:3, :3])
    point = _transform_points([instance.shape.point], instance.transform)[0]
    return (points - point) @ normal / np.linalg.norm(normal)


def measure_distances(instance, points):
    """Return the distances (N, P) from `points` (N, 3) to the P primitives of `instance`."""
    if isinstance(instance.shape, tairt.Mesh):
        return _measure_triangles(transform_triangles(instance), points)
    if isinstance(instance.shape, tairt.Plane):
        return np.abs(_compute_plane_heights(instance, points))[:, None]
    return _measure_ellipsoids(instance, points)


def find_minimum_distances(scene, points):
    return np.min([measure_distances(instance, points).min(axis=1) for instance in scene.instances], axis=0)


def _compute_instance_winding(instance, points):
    if isinstance(instance.shape, tairt.Plane):
        return _compute_plane_heights(instance, points) < 0
    if isinstance(instance.shape, tairt.Mesh):
        offsets = transform_triangles(instance) - points[:, None, None]
        a, b, c = np.moveaxis(offsets / np.linalg.norm(offsets, axis=-1, keepdims=True), 2, 0)
        angles = 2 * np.arctan2(_dot(a, np.cross(b, c)), 1 + _dot(a, b) + _dot(b, c) + _dot(c, a))
        return np.sign(np.linalg.det(instance.transform)) * angles.sum(axis=1) / (4 * np.pi)
    centers, radii = _list_spheres(instance.shape)
    local_points = _transform_points(points, np.linalg.inv(instance.transform))
    return (np.linalg.norm(local_points[:, None] - centers, axis=-1) < radii).sum(axis=1)


def sum_winding_numbers(scene, points):
    return sum(_compute_instance_winding(instance, points) for instance in scene.instances)
