"""Triangle meshes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from attrs import field
from numpy.typing import ArrayLike, DTypeLike

from tairt.core import limits, validation
from tairt.core.arrays import compute_bounds, make_read_only
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.scene.file_order import OrderedShape
from tairt.scene.scalar_field import ScalarField
from tairt.scene.textures import MAX_UV_SET_COUNT


def compute_face_normals(vertices: Array, faces: Array) -> Array:
    """Compute the normals (F, 3) of `faces` (F, 3) over `vertices` (V, 3). Each length is twice the face's area."""
    # Contiguous coordinate rows and in-place arithmetic are several times faster than np.cross.
    coordinates = np.ascontiguousarray(vertices.T)
    origins, edges_1, edges_2 = (coordinates.take(indices, axis=1) for indices in np.ascontiguousarray(faces.T))
    edges_1 -= origins
    edges_2 -= origins
    normals = origins  # Reuses the buffer.
    for axis in range(3):
        normals[axis] = edges_1[axis - 2] * edges_2[axis - 1] - edges_1[axis - 1] * edges_2[axis - 2]
    return normals.T


def check_indices(faces: Array, vertex_count: int) -> Array:
    """Check that every index in `faces` is in [0, vertex_count), and return an int32 copy."""
    faces = np.array(faces, order="C")  # A view into a file may be unaligned, which slows every pass over it.
    if faces.size and not (faces.min() >= 0 and faces.max() < vertex_count):
        face_index, corner = np.argwhere(~((faces >= 0) & (faces < vertex_count)))[0]
        vertex_index = faces[face_index, corner]
        raise Error(f"face {face_index} has the index {vertex_index:.0f}, but there are {vertex_count} vertices")
    return faces.astype(np.int32, copy=False)


def _to_faces(value: object, vertex_count: int) -> Array:
    faces = validation.check_shape(validation.to_numeric_array(value), 3)
    if len(faces) == 0:
        raise Error("expected at least one face, got 0")
    if faces.dtype.kind == "f":
        raise Error(f"expected integers, got {faces.dtype}")
    return make_read_only(check_indices(faces, vertex_count))


def _to_vertex_array(
    name: str, value: object, column_count: int, vertex_count: int | None, dtype: DTypeLike = np.float64
) -> Array:
    with error_context(name):
        return validation.check_shape(validation.to_finite_array(value, dtype), column_count, vertex_count)


def _to_extra_uvs(value: Any, vertex_count: int) -> tuple[Array, ...]:
    with error_context("extra_uvs"):
        if not isinstance(value, list | tuple) and np.ndim(value) != 3:
            description = f"shape {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__
            raise Error(f"expected a list of arrays of shape ({vertex_count}, 2), got {description}")
        if len(value) >= MAX_UV_SET_COUNT:
            raise Error(f"expected at most {MAX_UV_SET_COUNT - 1} UV sets, got {len(value)}")
    return tuple(_to_vertex_array(f"extra_uvs[{k}]", uv, 2, vertex_count, np.float32) for k, uv in enumerate(value))


def _to_tangents(value: object, vertex_count: int) -> Array | None:
    return None if value is None else _to_vertex_array("tangents", value, 4, vertex_count, np.float32)


def _to_vertex_opacity(value: object, vertex_count: int) -> Array:
    with error_context("opacity"):
        opacity = validation.to_finite_array(value, np.float32)
        if opacity.shape != (vertex_count,):
            raise Error(f"expected shape ({vertex_count},), got {opacity.shape}")
        if opacity.min() < 0 or opacity.max() > 1:
            vertex_index = np.argmax((opacity < 0) | (opacity > 1))
            raise Error(f"expected numbers from 0 to 1, got {opacity[vertex_index]:g} for vertex {vertex_index}")
    return opacity


@attrs.frozen(eq=False, slots=False, init=False)
class Mesh(OrderedShape):
    """An indexed triangle mesh. It keeps a read-only copy of each array.

    vertices: positions (V, 3) in object space. faces: vertex indices (F, 3), counterclockwise seen from outside.
    smooth: shade with area-weighted vertex normals. normals: shading normals (V, 3) to use instead.
    crease: smooth only between faces whose normals differ by less than this many degrees, also across split vertices.
    colors: (V, 3) or (F, 3); floats are linear and integers are sRGB. They multiply the material's color.
    face_colors: (F, 3); needed only where F equals V. uv: (V, 2), with v = 0 at the bottom of a texture.
    extra_uvs: further UV sets, each (V, 2), which a `Texture` selects by `uv_set`; at most 7.
    tangents: (V, 4), for normal maps and anisotropy; the bitangent is w * cross(normal, xyz), as in glTF.
    opacity: (V,), from 0 to 1. It multiplies the material's opacity.
    """

    vertices: Array = field(repr=False)
    faces: Array = field(repr=False)
    smooth: bool
    crease: float | None
    normals: Array | None = field(repr=False)
    colors: Array | None = field(repr=False)
    face_colors: Array | None = field(repr=False)
    uv: Array | None = field(repr=False)
    extra_uvs: tuple[Array, ...] = field(repr=False)
    tangents: Array | None = field(repr=False)
    opacity: Array | None = field(repr=False)
    scalars: ScalarField | None = field(default=None, init=False, repr=False)

    def __init__(
        self,
        vertices: ArrayLike,
        faces: ArrayLike,
        smooth: bool = False,
        *,
        crease: float | None = None,
        normals: ArrayLike | None = None,
        colors: ArrayLike | None = None,
        face_colors: ArrayLike | None = None,
        uv: ArrayLike | None = None,
        extra_uvs: Sequence[ArrayLike] = (),
        tangents: ArrayLike | None = None,
        opacity: ArrayLike | None = None,
    ) -> None:
        with error_context("faces"):
            faces = validation.to_numeric_array(faces)
            limits.check_limit(faces.size // 3, limits.MAX_PRIMITIVE_COUNT, "triangles")
        vertices = _to_vertex_array("vertices", vertices, 3, None)
        vertex_count = len(vertices)
        normals = None if normals is None else _to_vertex_array("normals", normals, 3, vertex_count)
        with error_context("faces"):
            faces = _to_faces(faces, vertex_count)
        with error_context("smooth"):
            smooth = validation.to_boolean(smooth) or normals is not None or crease is not None
        with error_context("crease"):
            crease = None if crease is None else validation.to_number(crease, 0, 90)
        with error_context("colors"):
            color_count = None if colors is None else validation.to_numeric_array(colors).shape[:1]
            if color_count == (len(faces),) and len(faces) != vertex_count:
                face_colors = colors
                colors = None
            colors = None if colors is None else validation.to_color_array(colors, vertex_count)
            face_colors = None if face_colors is None else validation.to_color_array(face_colors, len(faces))
        uv = None if uv is None else _to_vertex_array("uv", uv, 2, vertex_count, np.float32)
        uv_sets = _to_extra_uvs(extra_uvs, vertex_count)
        tangents = _to_tangents(tangents, vertex_count)
        opacity = None if opacity is None else _to_vertex_opacity(opacity, vertex_count)
        self.__attrs_init__(
            vertices, faces, smooth, crease, normals, colors, face_colors, uv, uv_sets, tangents, opacity
        )

    def __getstate__(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)  # Omits the cached `bounds`.

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for uv in self.extra_uvs:
            make_read_only(uv)

    def with_vertices(
        self, vertices: ArrayLike, normals: ArrayLike | None = None, tangents: ArrayLike | None = None
    ) -> "Mesh":
        """Return a mesh with new `vertices` (V, 3), `normals` (V, 3) and `tangents` (V, 4). Other arrays are shared.

        This mesh's normals and tangents are not kept, since they describe its own vertices.
        A renderer refits the existing BVH for it instead of building a new one.
        """
        vertex_count = len(self.vertices)
        return self._copy_with(
            {
                "vertices": _to_vertex_array("vertices", vertices, 3, vertex_count),
                "normals": None if normals is None else _to_vertex_array("normals", normals, 3, vertex_count),
                "tangents": _to_tangents(tangents, vertex_count),
                "smooth": self.smooth or normals is not None,
            }
        )

    @cached_property
    def bounds(self) -> Array:
        """The lower and upper corner (2, 3) of the AABB of the referenced vertices, in object space."""
        return make_read_only(compute_bounds(self.get_referenced_vertices()))

    def get_referenced_vertices(self) -> Array:
        """Return the positions (N, 3) of the vertices that at least one face references."""
        is_referenced = np.zeros(len(self.vertices), dtype=bool)
        is_referenced[self.faces.ravel()] = True
        return self.vertices if is_referenced.all() else self.vertices[is_referenced]
