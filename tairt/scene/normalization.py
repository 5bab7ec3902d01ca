"""Centers models, and scales them to unit size."""

import functools
from collections.abc import Iterable

import attrs
import numpy as np

from tairt.core import transforms
from tairt.core.arrays import compute_bounds
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.scene.instance import Model, Part
from tairt.scene.materials import AnyMaterial, Material, Phong
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Plane, Points


def _compute_part_bounds(part: Part, matrix: Array) -> Array:
    shape = part.shape
    matrix = matrix @ part.model_from_shape
    if isinstance(shape, Mesh | Points):
        positions = shape.xyz if isinstance(shape, Points) else shape.get_referenced_vertices()
        return compute_bounds(transforms.transform_points(matrix, positions))
    assert not isinstance(shape, Plane)
    half_extents = shape.radius * np.linalg.norm(matrix[:3, :3], axis=1)
    return transforms.transform_points(matrix, shape.center) + np.array([-half_extents, half_extents])


def compute_model_bounds(model: Model, matrices: Iterable[Array] = (transforms.IDENTITY,)) -> Array:
    """Compute the AABB (2, 3) of the referenced vertices, point centers and spheres, after each of `matrices` (4, 4).

    A model without such shapes gives the shape (0, 3).
    """
    parts = [part for part in model.parts if not isinstance(part.shape, Plane)]
    part_bounds = [_compute_part_bounds(part, matrix) for matrix in matrices for part in parts]
    return compute_bounds(np.concatenate(part_bounds)) if part_bounds else np.empty((0, 3))


def compute_normalization(points: Array, center: bool, unit: bool) -> Array:
    """Compute the matrix (4, 4) that normalizes the AABB of `points` (N, 3).

    center: first move its center to the origin. unit: then scale about the origin, so that its longest side is 1.
    """
    if len(points) == 0:
        raise Error("center and unit need a bounded shape")
    lower, upper = compute_bounds(points)
    translation = transforms.translate(-(lower + upper) / 2) if center else transforms.IDENTITY
    return transforms.scale(1 / ((upper - lower).max() or 1)) @ translation if unit else translation


def scale_absorption(model: Model, scale_factor: float) -> Model:
    """Divide the absorption of each material by `scale_factor`, so that glass keeps its color at that scale."""

    @functools.cache
    def scale_material(material: AnyMaterial | None) -> AnyMaterial | None:
        if isinstance(material, Material | Phong) and material.absorption.any():
            return attrs.evolve(material, absorption=material.absorption / scale_factor)
        return material

    return model if scale_factor == 1 else model.with_materials(lambda _, material: scale_material(material))
