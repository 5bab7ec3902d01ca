"""The models of a BOP data set. A pose is rigid, so each scale or reflection of a shape is a model of its own."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tairt.batch.annotations.categories import Category, assign_categories, find_unbounded_objects
from tairt.batch.serialization import AssetRegistry
from tairt.core import transforms
from tairt.core.types import Array
from tairt.io.manifest import compute_digest
from tairt.io.models.bop_writer import compute_part_bounds
from tairt.scene.instance import Model, Part, Shape, get_parts
from tairt.scene.objects import ObjectInfo
from tairt.scene.shapes import Sphere

# Objects share a model if their stretches differ by less than this fraction, as those of rounded rotations do.
STRETCH_TOLERANCE = 1e-4
REFLECTION = np.diag([-1.0, 1.0, 1.0])


class NewModel(NamedTuple):
    """A model that has no file yet. `model` is in scene units, and its bounding box is centered on the origin."""

    key: str
    category: Category
    model: Model


class _Variants:
    """The V models of one shape and category."""

    def __init__(self) -> None:
        self.keys: list[str] = []
        self.centers: list[Array] = []  # (3,) each, in object space
        self.stretches = np.empty((0, 3, 3))

    def find_index(self, stretch: Array) -> int | None:
        """Return the index of the first model whose stretch is close to `stretch` (3, 3)."""
        errors = np.abs(self.stretches - stretch).max(axis=(1, 2))
        indices = np.flatnonzero(errors <= STRETCH_TOLERANCE * np.abs(stretch).max())
        return int(indices[0]) if len(indices) else None


def _decompose_matrices(matrices: Array) -> tuple[Array, Array]:
    """Factor `matrices` (N, 3, 3) into rotations times stretches, which include any reflection."""
    left, _, right = np.linalg.svd(matrices)
    rotations = left @ right
    rotations[np.linalg.det(rotations) < 0] @= REFLECTION
    return rotations, rotations.mT @ matrices


class ModelCatalog:
    """Finds the model and the rigid pose of each object, over all frames and scenes of a job."""

    def __init__(self) -> None:
        self._assets = AssetRegistry()
        self._variants: dict[tuple[str, bytes], _Variants] = defaultdict(_Variants)

    def add_objects(
        self, objects: Sequence[ObjectInfo], scene_name: str | None
    ) -> tuple[list[str | None], Array, list[NewModel]]:
        """Return each object's model key, its `world_from_model` (N, 4, 4), and the models that are new.

        The key is None for an object that has a plane or no part.
        """
        unbounded_ids = find_unbounded_objects(objects)
        digests = {shape: self._compute_shape_digest(shape) for shape in {info.shape for info in objects}}
        matrices = np.array([info.world_from_object for info in objects]).reshape(-1, 4, 4)
        rotations, stretches = _decompose_matrices(matrices[:, :3, :3])
        keys: list[str | None] = [None] * len(objects)
        new_models = []
        for info, category, stretch in zip(objects, assign_categories(objects, scene_name), stretches, strict=True):
            if info.id in unbounded_ids or not get_parts(info.shape):
                continue
            variants = self._variants[category.name, digests[info.shape]]
            index = variants.find_index(stretch)
            if index is None:
                index = len(variants.keys)
                model, center = _create_model(info, stretch)
                key = compute_digest(category.name.encode() + digests[info.shape] + stretch.tobytes())
                new_models.append(NewModel(key, category, model))
                variants.keys.append(key)
                variants.centers.append(center)
                variants.stretches = np.append(variants.stretches, [stretch], axis=0)
            keys[info.id] = variants.keys[index]
            center = info.shape.center if isinstance(info.shape, Sphere) else variants.centers[index]
            matrices[info.id, :3, 3] += matrices[info.id, :3, :3] @ center
        matrices[:, :3, :3] = rotations
        return keys, matrices, new_models

    def _compute_shape_digest(self, shape: Shape | Model) -> bytes:
        """Return a digest that omits the materials, and the center of a bare sphere."""
        hasher = hashlib.sha256()
        for part in get_parts(Sphere(radius=shape.radius) if isinstance(shape, Sphere) else shape):
            hasher.update(self._assets.encode_object(part.shape) + part.model_from_shape.tobytes())
        return hasher.digest()


def _create_model(info: ObjectInfo, stretch: Array) -> tuple[Model, Array]:
    """Return the stretched and centered model of an object, and its center (3,) in object space."""
    stretch_matrix = np.eye(4)
    stretch_matrix[:3, :3] = stretch
    parts = get_parts(info.shape)
    model = Model(
        tuple(Part(part.shape, info.instance.material or part.material, part.model_from_shape) for part in parts)
    )
    model = model.transformed(stretch_matrix)
    center = compute_part_bounds(model.parts).mean(axis=0)
    return model.transformed(transforms.translate(-center)), np.linalg.solve(stretch, center)
