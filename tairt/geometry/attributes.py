"""The attribute arrays of a shape as the heap stores them. An `InstanceRecord` has the address of each."""

import numpy as np

from tairt.core.types import Array
from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Static
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Points

ATTRIBUTE_NAMES = ("faces", "normals", "colors", "primitive_colors", "uv", "extra_uvs", "tangents", "opacity")


class ExtraUvsHeader(Record):
    """The UV sets follow it, each (`vertex_count`, 2) float32."""

    set_count: ti.i32
    vertex_count: ti.i32


def _pack_extra_uvs(mesh: Mesh) -> Array:
    header = ExtraUvsHeader.pack(set_count=len(mesh.extra_uvs), vertex_count=len(mesh.vertices))
    return np.concatenate([array.reshape(-1).view(np.int32) for array in (header, *mesh.extra_uvs)])


def pack_attribute_arrays(shape: Mesh | Points) -> dict[str, Array]:
    """Return the arrays of 32-bit elements to copy to the heap for `shape`, by the names in ATTRIBUTE_NAMES.

    That excludes the normals, which `normals.py` computes on the device.
    """
    if isinstance(shape, Points):
        return {} if shape.colors is None else {"primitive_colors": shape.colors}
    arrays = {
        "colors": shape.colors,
        "uv": shape.uv,
        "extra_uvs": _pack_extra_uvs(shape) if shape.extra_uvs else None,
        "tangents": shape.tangents,
        "opacity": shape.opacity,
    }
    arrays["faces"] = shape.faces if any(array is not None for array in arrays.values()) else None
    arrays["primitive_colors"] = shape.face_colors
    return {name: array for name, array in arrays.items() if array is not None}


@ti.func
def get_uv_address(heap: Static, instance: Static, uv_set: ti.i32) -> ti.i32:
    """Return the address of a mesh's UV set `uv_set`. If it has no such set, return that of its `uv`, or 0."""
    address = instance.uv
    if uv_set > 0:
        header = ExtraUvsHeader.get_view(heap, instance.extra_uvs)  # address 0 holds zeros
        if uv_set <= header.set_count:
            address = header.address + ExtraUvsHeader.word_count + 2 * (uv_set - 1) * header.vertex_count
    return address
