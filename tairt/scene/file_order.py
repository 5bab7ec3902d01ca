"""Maps the rows of a shape to the faces and vertices of the file that it was read from."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import attrs
import numpy as np
from attrs import field

from tairt.core.arrays import make_read_only
from tairt.core.types import Array
from tairt.scene.base import SceneValue


def _to_ids(ids: Array) -> Array:
    return make_read_only(ids.astype(np.int32))


@attrs.frozen(eq=False, slots=False)
class FileOrder(SceneValue):
    """The arrays behind the properties of `OrderedShape`."""

    primitive_ids: Array = field(converter=_to_ids)
    polygon_ids: Array = field(converter=_to_ids)
    vertex_ids: Array = field(converter=_to_ids)


@attrs.frozen(eq=False, slots=False)
class OrderedShape(SceneValue):
    """Base class of `Mesh` and `Points`. `file_order` is None if each row has the same index in the file."""

    file_order: FileOrder | None = field(default=None, init=False, repr=False)

    def _get_file_order(self) -> FileOrder:
        if self.file_order is not None:
            return self.file_order
        arrays = self.__dict__
        primitive_ids = np.arange(len(arrays["faces" if "faces" in arrays else "xyz"]))
        return FileOrder(primitive_ids, primitive_ids, np.arange(len(arrays.get("vertices", primitive_ids))))

    @property
    def primitive_ids(self) -> Array:
        """The value (F,) int32 of each triangle or point in the `primitive` output: its index in the file's order."""
        return self._get_file_order().primitive_ids

    @property
    def polygon_ids(self) -> Array:
        """The index (F,) int32 of the file's face that each triangle is a part of."""
        return self._get_file_order().polygon_ids

    @property
    def vertex_ids(self) -> Array:
        """The index (V,) int32 of each vertex or point among the file's vertices."""
        return self._get_file_order().vertex_ids

    def with_file_order(self, file_order: FileOrder | None) -> Self:
        """Return a shape with `file_order` that shares this one's arrays."""
        return self if file_order is self.file_order else self._copy_with({"file_order": file_order})


class PrimitiveIdMap:
    """Converts the rows of instanced shapes, which kernels report, to `primitive_ids`.

    shapes: the distinct shapes. shape_indices: (N,), the shape of each instance.
    """

    def __init__(self, shapes: Sequence[object], shape_indices: Array) -> None:
        offsets = np.full(len(shapes), -1)
        blocks = [np.empty(0, np.int32)]
        id_count = 0
        for index, shape in enumerate(shapes):
            if isinstance(shape, OrderedShape) and shape.file_order is not None:
                ids = shape.file_order.primitive_ids
                if not np.array_equal(ids, np.arange(len(ids))):
                    offsets[index] = id_count
                    blocks.append(ids)
                    id_count += len(ids)
        self.ids = np.concatenate(blocks)
        # The start of each instance's ids, or -1. The last entry is that of the instance index -1, a miss.
        self.offsets = np.append(offsets[shape_indices], -1)

    @property
    def is_identity(self) -> bool:
        return len(self.ids) == 0

    def convert_rows(self, instances: Array, rows: Array, convert_table: Callable[[Array], Any]) -> Array:
        """Return the ids (...) int32 of the primitives at `rows` (...) of `instances` (...). A miss stays -1.

        convert_table: copies a NumPy array to the library and the device of `rows`.
        """
        if self.is_identity:
            return rows
        offsets = convert_table(self.offsets)[instances]
        is_mapped = offsets >= 0
        return convert_table(self.ids)[(offsets + rows) * is_mapped] * is_mapped + rows * ~is_mapped
