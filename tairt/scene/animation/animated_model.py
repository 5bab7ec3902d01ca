"""Models that play a clip: their nodes move, and their meshes deform."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np

from tairt.core import transforms, validation
from tairt.core.errors import error_context
from tairt.core.types import Array
from tairt.scene.animation.clips import Clip
from tairt.scene.animation.hierarchy import NodeHierarchy, NodeStates
from tairt.scene.animation.rig import Attachment, place_keyed_attachments
from tairt.scene.base import SceneValue
from tairt.scene.instance import MaterialSelector, Model, Part
from tairt.scene.materials import AnyMaterial
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Points


class DeformedMesh(Mesh):
    """A pose of the mesh `bind_mesh`, with the same faces. A renderer refits the BVH of `bind_mesh` for it."""

    bind_mesh: Mesh

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"bind_mesh": self.bind_mesh}


def _deform_shape(shape: Mesh | Points, attributes: Mapping[str, Array | None]) -> Mesh | Points:
    """Return `shape` with those of `attributes` that it has."""
    if not attributes:
        return shape
    values = {}
    for name, array in attributes.items():
        field_name = "xyz" if name == "vertices" and isinstance(shape, Points) else name
        if (previous := getattr(shape, field_name, None)) is not None:
            with error_context(name):
                values[field_name] = None if array is None else validation.to_finite_array(array, previous.dtype)
    if isinstance(shape, Points):
        return shape._copy_with(values)
    mesh = object.__new__(DeformedMesh)
    mesh.__dict__.update(shape.__getstate__(), **values, bind_mesh=shape)
    return mesh


@attrs.frozen(eq=False, slots=False, repr=False)
class Animation(SceneValue):
    """The immutable data of an animated model. `shapes` are in the bind pose, by primitive index."""

    shapes: tuple[Mesh | Points, ...]
    hierarchy: NodeHierarchy
    attachments: tuple[Attachment, ...]
    clip: Clip
    loop: bool

    def compute_node_states(self, time: float) -> NodeStates:
        """Evaluate the hierarchy at `time`, in seconds."""
        duration = self.clip.duration
        return self.hierarchy.evaluate(self.clip, time % duration if self.loop and duration else time)


class PosedModel(Model):
    """An animated model at one `time`, in seconds. Its parts are computed on first use, and are not pickled.

    materials: by primitive index. model_from_hierarchy: (4, 4).
    """

    animation: Animation
    materials: tuple[AnyMaterial | None, ...]
    model_from_hierarchy: Array
    time: float

    def __init__(
        self,
        animation: Animation,
        materials: tuple[AnyMaterial | None, ...],
        model_from_hierarchy: Array = transforms.IDENTITY,
        time: float = 0.0,
    ) -> None:
        self.__dict__.update(
            animation=animation, materials=materials, model_from_hierarchy=model_from_hierarchy, time=time
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_keyed_parts"}

    @property
    def parts(self) -> tuple[Part, ...]:
        """The visible parts."""
        return self._keyed_parts[0]

    @property
    def part_keys(self) -> list[int]:
        """For each of `parts`, a number that identifies it at every time."""
        return self._keyed_parts[1]

    @cached_property
    def _keyed_parts(self) -> tuple[tuple[Part, ...], list[int]]:
        part_keys: list[int] = []
        shapes: list[Mesh | Points] = []
        materials: list[AnyMaterial | None] = []
        matrix_blocks = [np.empty((0, 4, 4))]
        with error_context(f"the pose at {self.time:g} s"), np.errstate(all="ignore"):
            states = self.animation.compute_node_states(self.time)
            for (index, attributes, matrices), keys in place_keyed_attachments(self.animation.attachments, states):
                part_keys += keys.tolist()
                shapes += [_deform_shape(self.animation.shapes[index], attributes)] * len(matrices)
                materials += [self.materials[index]] * len(matrices)
                matrix_blocks.append(matrices)
            matrices = validation.to_finite_array(self.model_from_hierarchy @ np.concatenate(matrix_blocks))
        return tuple(map(Part, shapes, materials, matrices)), part_keys

    def transformed(self, matrix: Array) -> Self:
        """Return a model in which `matrix` (4, 4) is applied after the animation."""
        return self._copy_with({"model_from_hierarchy": matrix @ self.model_from_hierarchy})

    def with_materials(self, select_material: MaterialSelector) -> Self:
        """Return a model in which each part has the material `select_material(shape, material)`."""
        return self._copy_with({"materials": tuple(map(select_material, self.animation.shapes, self.materials))})


class AnimatedModel(PosedModel):
    """A model with a clip, from `load_model(path, animation=...)`. It plays in any scene that it is added to.

    Its `parts` are those at the time 0.
    """

    @property
    def duration(self) -> float:
        """The time of the clip's last key, in seconds."""
        return self.animation.clip.duration

    def __call__(self, time: float) -> Model:
        """Return `get_pose(time)`, which makes this model a curve for an instance's `shape`."""
        return self.get_pose(time)

    def get_pose(self, time: float) -> Model:
        """Return the model at `time`, in seconds. The result does not play."""
        with error_context("time"):
            return PosedModel(self.animation, self.materials, self.model_from_hierarchy, validation.to_real(time))
