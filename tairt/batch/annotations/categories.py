"""The categories of objects, and the numbering of categories and models."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tairt.scene.instance import get_parts
from tairt.scene.objects import ObjectInfo
from tairt.scene.shapes import Plane

DEFAULT_CATEGORY_NAME = "object"


class Category(NamedTuple):
    """A category, and the id that it gets unless another one has it."""

    name: str
    preferred_id: int | None


class IdAllocator:
    """Gives each key a distinct id: its preferred one if that is free, and otherwise the first free one from 1."""

    def __init__(self) -> None:
        self.ids: dict[str, int] = {}
        self._used_ids: set[int] = set()
        self._next_id = 1

    def add_keys(self, preferences: Iterable[tuple[str, int | None]]) -> None:
        """Give an id to each new key of `preferences`, which are pairs of a key and its preferred id."""
        remaining_keys = []
        for key, preferred_id in preferences:
            if key in self.ids or preferred_id is None or preferred_id in self._used_ids:
                remaining_keys.append(key)
            else:
                self._assign_id(key, preferred_id)
        for key in remaining_keys:
            if key not in self.ids:
                while self._next_id in self._used_ids:
                    self._next_id += 1
                self._assign_id(key, self._next_id)

    def _assign_id(self, key: str, value: int) -> None:
        self.ids[key] = value
        self._used_ids.add(value)


def find_unbounded_objects(objects: Sequence[ObjectInfo]) -> set[int]:
    """Return the ids of the `objects` that have a plane."""
    shapes = {info.shape for info in objects}
    unbounded_shapes = {shape for shape in shapes if any(isinstance(part.shape, Plane) for part in get_parts(shape))}
    return {info.id for info in objects if info.shape in unbounded_shapes}


def assign_categories(objects: Sequence[ObjectInfo], scene_name: str | None) -> list[Category]:
    """Return the category of each of `objects`: its `category`, or else the one that its `label` stands for.

    scene_name: of a scene in a batch, whose labels are unrelated to those of the other scenes; otherwise None.
    """
    names_by_label = {info.label: info.category for info in reversed(objects) if info.category and info.label}
    has_labels = any(info.label for info in objects)

    def get_category(info: ObjectInfo) -> Category:
        name = info.category or names_by_label.get(info.label)
        if scene_name is not None:
            return Category(name or (f"{scene_name} label {info.label}" if info.label else scene_name), None)
        if name or info.label:
            return Category(name or f"label {info.label}", info.label or None)
        return Category(DEFAULT_CATEGORY_NAME, 0 if has_labels else None)

    return list(map(get_category, objects))
