"""A reference intersector that tests every primitive in float64, and shares no code with tairt's geometry.

Each `_intersect_*` function returns t and a coverage margin, both (ray count, primitive count). The margin is negative
for a miss, and near 0 for a ray that grazes an edge or a silhouette.
"""

import numpy as np

import tairt

# With a smaller coverage margin or relative difference of t, float32 arithmetic may give another result.
AMBIGUITY_TOLERANCE = 1e-4
FAR_DISTANCE = 1000  # a t beyond every sphere


def _intersect_triangles(triangles, origins, directions):
    """Use the Moller-Trumbore algorithm. The margin is the smallest barycentric coordinate."""
    edge1 = triangles[:, 1] - triangles[:, 0]
    edge2 = triangles[:, 2] - triangles[:, 0]
    origin_offsets = origins[:, None] - triangles[:, 0]
    p_vector = np.cross(directions[:, None], edge2)
    q_vector = np.cross(origin_offsets, edge1)
    determinant = (p_vector * edge1).sum(-1)
    u = (origin_offsets * p_vector).sum(-1) / determinant
    v = (directions[:, None] * q_vector).sum(-1) / determinant
    return (edge2 * q_vector).sum(-1) / determinant, np.minimum(np.minimum(u, v), 1 - u - v)


def _intersect_spheres(centers, radii, origins, directions):
    to_centers = centers - origins[:, None]
    squared_lengths = (directions**2).sum(-1, keepdims=True)
    t_closest = (to_centers * directions[:, None]).sum(-1) / squared_lengths
    discriminant = 1 - ((to_centers - t_closest[..., None] * directions[:, None]) ** 2).sum(-1) / radii**2
    half_chord = radii * np.sqrt(np.maximum(discriminant, 0) / squared_lengths)
    return np.where(t_closest > half_chord, t_closest - half_chord, t_closest + half_chord), discriminant / 10


def _intersect_plane(plane, origins, directions):
    normal_components = directions @ plane.normal
    t = (plane.point - origins) @ plane.normal / normal_components
    return t[:, None], np.abs(normal_components)[:, None] / 100


def _intersect_instance(instance, origins, directions):
    shape = instance.shape
    shape_from_world = np.linalg.inv(instance.transform)
    origins = origins @ shape_from_world[:3, :3].T + shape_from_world[:3, 3]
    directions = directions @ shape_from_world[:3, :3].T
    if isinstance(shape, tairt.Mesh):
        return _intersect_triangles(shape.vertices[shape.faces], origins, directions)
    if isinstance(shape, tairt.Plane):
        return _intersect_plane(shape, origins, directions)
    centers = shape.xyz if isinstance(shape, tairt.Points) else shape.center[None]
    return _intersect_spheres(centers, shape.radius, origins, directions)


@np.errstate(all="ignore")
def list_all_hits(scene, origins, directions):
    """Return for each of the rays (N, 3) its sorted hits (H, 3) as t, instance and primitive, or None if ambiguous."""
    columns = []
    for index, instance in enumerate(scene.instances):
        t, margins = _intersect_instance(instance, origins, directions)
        columns.append((t, margins, np.full(t.shape, index), np.indices(t.shape)[1]))
        if isinstance(instance.shape, tairt.Sphere | tairt.Points):
            # The far side is the near side of the reversed ray, from beyond the sphere.
            far_t = FAR_DISTANCE - _intersect_instance(instance, origins + FAR_DISTANCE * directions, -directions)[0]
            columns.append((np.where(np.abs(far_t - t) < 1e-9, -1, far_t), *columns[-1][1:]))
    results = []
    for t, margins, instances, primitives in zip(*map(np.hstack, zip(*columns, strict=True)), strict=True):
        is_near_hit = (t > -AMBIGUITY_TOLERANCE) & (margins > -AMBIGUITY_TOLERANCE)
        hits = np.column_stack([t, instances, primitives])[is_near_hit][t[is_near_hit].argsort()]
        gaps = np.diff(hits[:, 0], prepend=0) / (1 + hits[:, 0])
        is_clear = (margins[is_near_hit] > AMBIGUITY_TOLERANCE).all() and (gaps > AMBIGUITY_TOLERANCE).all()
        results.append(hits if is_clear else None)
    return results


@np.errstate(all="ignore")
def intersect_brute_force(scene, origins, directions):
    """Return each ray's closest hit as four arrays (N,): t, instance, primitive, and whether the hit is unambiguous."""
    origins, directions = (np.array(array, float).reshape(-1, 3) for array in np.broadcast_arrays(origins, directions))
    results = [_intersect_instance(instance, origins, directions) for instance in scene.instances]
    index_pairs = np.array(
        [(instance, primitive) for instance, (t, _) in enumerate(results) for primitive in range(t.shape[1])]
    )
    t, margins = (np.hstack(arrays) for arrays in zip(*results, strict=True))

    hit_t = np.where((t > 0) & (margins >= 0), t, np.inf)
    closest_indices = hit_t.argmin(axis=1)
    closest = np.arange(len(t)), closest_indices
    closest_t = hit_t[closest]
    instances, primitives = np.where(np.isfinite(closest_t), index_pairs[closest_indices].T, -1)

    # A result is ambiguous if another primitive is almost hit first, or if the closest one is almost missed.
    is_ambiguous = np.isfinite(t) & (t > -AMBIGUITY_TOLERANCE) & (margins > -AMBIGUITY_TOLERANCE)
    is_ambiguous &= t <= closest_t[:, None] * (1 + AMBIGUITY_TOLERANCE)
    is_ambiguous[closest] &= (margins[closest] < AMBIGUITY_TOLERANCE) | (t[closest] < AMBIGUITY_TOLERANCE)
    return closest_t, instances, primitives, ~is_ambiguous.any(axis=1)
