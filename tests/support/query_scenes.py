"""Seeded random scenes of every shape type, for the property tests of the queries."""

import numpy as np
import trimesh

import tairt
from tests.support.helpers import create_cube, create_icosphere, create_scene


def create_random_transform(rng, is_anisotropic):
    """Return a transform with a reflection half of the time and, if `is_anisotropic`, unequal scales and shear."""
    rotations = [trimesh.transformations.random_rotation_matrix(rng.random(3)) for _ in range(2)]
    scales = 10 ** rng.uniform(-1.2, 0.3, 3) if is_anisotropic else np.full(3, 10 ** rng.uniform(-0.5, 0.2))
    scales[0] *= rng.choice([-1, 1])
    matrix = rotations[0] @ np.diag([*scales, 1]) @ (rotations[1] if rng.random() < 0.5 else np.eye(4))
    matrix[:3, 3] = rng.uniform(-2, 2, 3)
    return matrix


def create_random_scene(seed, is_anisotropic, world_from_scene=None):
    """Return closed and open meshes, a triangle soup, spheres, points and perhaps a plane, within about 4 of 0."""
    rng = np.random.default_rng(seed)
    sphere = create_icosphere()
    soup = rng.uniform(-1, 1, (60, 1, 3)) + rng.normal(0, 0.2, (60, 3, 3))
    shapes = [
        sphere,
        create_cube(),
        tairt.Mesh(sphere.vertices, sphere.faces[sphere.vertices[sphere.faces[:, 0], 1] < 0.5]),
        tairt.Mesh(soup.reshape(-1, 3), np.arange(180).reshape(-1, 3)),
        tairt.Mesh(soup[0], [(0, 1, 2)]),
        tairt.Sphere(rng.normal(0, 0.3, 3), 0.7),
        tairt.Points(rng.uniform(-1, 1, (40, 3)), rng.uniform(0.02, 0.3, 40)),
    ]
    selected = [shapes[index] for index in rng.integers(len(shapes), size=rng.choice([1, 3, 30]))]
    selected += [tairt.Plane((0, -2, 0))] * (rng.random() < 0.3)
    world_from_scene = np.eye(4) if world_from_scene is None else world_from_scene
    return create_scene(
        *((shape, None, world_from_scene @ create_random_transform(rng, is_anisotropic)) for shape in selected)
    )
