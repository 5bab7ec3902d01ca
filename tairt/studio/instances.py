"""Converts the argument of `in_studio` to instances, and applies the options that change them."""

import copy
import os
from collections.abc import Iterable, Sized
from typing import Any, cast

import numpy as np

from tairt.core import transforms
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.io.models.load import load_model
from tairt.io.models.scalars import ColorBy, apply_color_by
from tairt.scene.instance import Instance, Model, get_parts
from tairt.scene.instance_table import has_colors
from tairt.scene.materials import AnyMaterial
from tairt.scene.normalization import compute_model_bounds, compute_normalization, scale_absorption
from tairt.scene.scalars import list_scalar_fields
from tairt.studio.materials import assign_materials, has_faces, warn_about_unused_wireframe
from tairt.studio.options import ModelOptions

# The sRGB colors of the items of a list that have none. The first is that of the default preset.
ITEM_COLORS = ("#dba786", "#6f9fd8", "#86b88a", "#d9776f", "#a892cf", "#e3c567", "#6dbfc2", "#b3b3b3")


def get_model(instance: Instance) -> Model:
    """Return the shape of `instance` as a model."""
    return instance.shape if isinstance(instance.shape, Model) else Model(get_parts(instance.shape))


def _create_instance(item: object, color_by: ColorBy | None, load_options: ModelOptions) -> Instance:
    """Create an instance whose shape is a model that holds the materials. An `Instance` is copied."""
    if isinstance(item, str | os.PathLike):
        return Instance(load_model(item, **load_options | ModelOptions(color_by=color_by)))
    for name in load_options:
        raise Error(f"the option {name} applies to a file, not to a {type(item).__name__}")
    instance = copy.copy(item) if isinstance(item, Instance) else Instance(item)
    model = get_model(instance)
    material = instance.material
    if color_by is not None:
        matrix = instance.transform if instance.transform.ndim == 2 else transforms.IDENTITY
        model = apply_color_by(model, [], color_by, matrix=matrix)
    instance.shape = model if material is None else model.with_materials(lambda *_: material)
    instance.material = None
    return instance


def split_color_by(color_by: Any, item_count: int) -> list[Any]:
    """Return the value of `color_by` for each of `item_count` items. A name applies to all of them."""
    if color_by is None or isinstance(color_by, str | os.PathLike):
        return [color_by] * item_count
    if not isinstance(color_by, Sized) or len(color_by) != item_count:
        raise Error(f"color_by: expected a name, or a list with an entry or None for each of the {item_count} models")
    return list(cast(Iterable[Any], color_by))


def create_instances(
    model: object, color_by: Any = None, load_options: ModelOptions | None = None, name: str = "model"
) -> list[Instance]:
    """Create one instance for `model`, or one for each of its items if it is a list.

    load_options: apply to files. name: that of `model` in error messages.
    """
    if isinstance(model, str | os.PathLike):  # The errors of a file name it.
        return [_create_instance(model, color_by, load_options or {})]
    if not isinstance(model, list | tuple):
        with error_context(name):
            return [_create_instance(model, color_by, load_options or {})]
    if not model:
        raise Error(f"{name}: expected at least one item, got an empty list")
    return [
        instance
        for index, (item, values) in enumerate(zip(model, split_color_by(color_by, len(model)), strict=True))
        for instance in create_instances(item, values, load_options, f"{name}[{index}]")
    ]


def assign_instance_materials(
    instances: list[Instance],
    material: str | AnyMaterial | None,
    color: object,
    opacity: float | None,
    wireframe: float | None,
) -> None:
    """Apply `assign_materials` to each of `instances`. Those without materials or colors get ITEM_COLORS in turn.

    If only some are colored by scalars, `color` applies to the others.
    """
    has_scalars = [bool(list_scalar_fields(get_model(instance))) for instance in instances]
    uncolored_count = 0
    for instance, is_color_mapped in zip(instances, has_scalars, strict=True):
        model = get_model(instance)
        item_color = None if is_color_mapped and not all(has_scalars) else color
        is_uncolored = not any(part.material or has_colors(part.shape) for part in model.parts)
        if is_uncolored and material is None and color is None:
            item_color = ITEM_COLORS[uncolored_count % len(ITEM_COLORS)] if uncolored_count else None
            uncolored_count += 1
        instance.shape = assign_materials(model, material, item_color, opacity, wireframe)
    if wireframe and not any(has_faces(get_model(instance)) for instance in instances):
        warn_about_unused_wireframe(wireframe)


def normalize_instances(instances: list[Instance], points: Array | None, center: bool, unit: bool) -> Array:
    """Apply `compute_normalization` for `points` (N, 3), or else for all `instances`, and return its matrix (4, 4)."""
    if points is None:
        bounds = [compute_model_bounds(get_model(item), item.transform.reshape(-1, 4, 4)) for item in instances]
        points = np.concatenate(bounds)
    matrix = compute_normalization(points, center, unit)
    for instance in instances:
        instance.shape = scale_absorption(get_model(instance), matrix[0, 0])
        instance.transform = matrix @ instance.transform
    return matrix
