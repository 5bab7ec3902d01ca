"""Meshes whose triangles share no vertices."""

import numpy as np

import tairt


def create_soup(triangles, **options):
    """Return a mesh of `triangles` (F, 3, 3)."""
    vertices = np.reshape(triangles, (-1, 3))
    return tairt.Mesh(vertices, np.arange(len(vertices)).reshape(-1, 3), **options)


def create_random_triangles(rng, triangle_count, size):
    """Return triangles (F, 3, 3) with centers from -1 to 1, whose vertices have the standard deviation `size`."""
    return rng.uniform(-1, 1, (triangle_count, 1, 3)) + rng.normal(0, size, (triangle_count, 3, 3))
