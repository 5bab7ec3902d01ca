"""The objects of a scene: what each value of the `object` output stands for."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from tairt.core.types import Array
from tairt.scene.instance import Instance, Model, Shape, check_label_count


@dataclass(frozen=True, eq=False)
class ObjectInfo:
    """One copy of a shape or a model that was added to a scene, at one time.

    id: its value in the `object` output. instance: what `Scene.add` returned.
    copy_index: its index among the transforms of `instance`.
    name, category, label, cast_shadow, shape: those of `instance`, for this copy and this time.
    world_from_object: its pose, float64 (4, 4).
    """

    id: int
    instance: Instance = field(repr=False)
    copy_index: int
    name: str | None
    category: str | None
    label: int
    cast_shadow: bool
    shape: Shape | Model = field(repr=False)
    world_from_object: Array = field(repr=False)


def list_objects(instances: Iterable[Instance], evaluated_instances: Iterable[Instance]) -> list[ObjectInfo]:
    """List one object per transform of each of `instances`, with the values of its entry of `evaluated_instances`."""
    objects: list[ObjectInfo] = []
    for instance, state in zip(instances, evaluated_instances, strict=True):
        matrices = state.transform.reshape(-1, 4, 4)
        check_label_count(state.label, len(matrices))
        for copy_index, label in enumerate(np.broadcast_to(state.label, len(matrices)).tolist()):
            attributes = (state.name, state.category, label, state.cast_shadow, state.shape)
            objects.append(ObjectInfo(len(objects), instance, copy_index, *attributes, matrices[copy_index]))
    return objects
