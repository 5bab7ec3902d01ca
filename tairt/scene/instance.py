"""Models and instances: shapes with materials and transforms."""

import reprlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from attrs import field
from attrs.converters import optional

from tairt.core import limits, transforms, validation
from tairt.core.arrays import make_read_only, normalize_rows
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.scene.base import Converted, SceneObject, SceneValue, prepare_fields
from tairt.scene.materials import AnyMaterial, Material, Phong, Unlit
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Plane, Points, Sphere
from tairt.scene.vertex_attributes import concatenate_attribute, merge_vertex_attributes

type Shape = Mesh | Points | Sphere | Plane
type MaterialSelector = Callable[[Shape, AnyMaterial | None], AnyMaterial | None]

MAX_LABEL = 2**31 - 1


@attrs.frozen(eq=False, slots=False)
class Part(SceneValue):
    """One shape of a model, with its material, if it has one, and its transform (4, 4) to model space."""

    shape: Shape
    material: AnyMaterial | None
    model_from_shape: Array = field(converter=make_read_only)


@attrs.frozen(eq=False, slots=False)
class Model(SceneValue):
    """The parts of a model file, which are instanced, transformed and labeled together."""

    parts: tuple[Part, ...]

    def transformed(self, matrix: Array) -> "Model":
        """Return a model in which `matrix` (4, 4) is applied after each part's transform."""
        return Model(tuple(Part(part.shape, part.material, matrix @ part.model_from_shape) for part in self.parts))

    def with_materials(self, select_material: MaterialSelector) -> "Model":
        """Return a model in which each part has the material `select_material(shape, material)`."""
        return Model(
            tuple(
                Part(part.shape, select_material(part.shape, part.material), part.model_from_shape)
                for part in self.parts
            )
        )


def get_parts(shape: Shape | Model) -> tuple[Part, ...]:
    """Return the parts of a model, or a bare shape as a single part."""
    return shape.parts if isinstance(shape, Model) else (Part(shape, None, transforms.IDENTITY),)


_trimesh_cache: weakref.WeakValueDictionary[tuple[object, ...], Mesh | Model] = weakref.WeakValueDictionary()


def _convert_trimesh(source: Any) -> Mesh | Model:
    """Convert a Trimesh with its colors or its texture. Repeated calls share one shape while the content is equal."""
    visual = source.visual
    uv = getattr(visual, "uv", None)
    source_material = getattr(visual, "material", None)
    image = getattr(source_material, "image", None) or getattr(source_material, "baseColorTexture", None)

    # The hash of a Trimesh's visual does not cover its image.
    image_key = (image.mode, image.size, hash(image.tobytes()), tuple(image.getpalette() or ())) if image else None
    key = (id(source), hash(source), hash(visual), image_key)
    shape = _trimesh_cache.get(key)
    if shape is None:
        shape = Mesh(
            source.vertices,
            source.faces,
            colors=visual.vertex_colors if visual.kind == "vertex" else None,
            face_colors=visual.face_colors if visual.kind == "face" else None,
            uv=uv,
        )
        if image and uv is not None:
            material = Material(color=1, texture=np.asarray(image.convert("RGBA")))
            shape = Model((Part(shape, material, transforms.IDENTITY),))
        _trimesh_cache[key] = shape
    return shape


def to_shape(value: object) -> Shape | Model:
    """Return a shape or a model unchanged, and convert a Trimesh."""
    if isinstance(value, Mesh | Sphere | Plane | Points | Model):
        return value
    if hasattr(value, "faces") and hasattr(value, "visual"):
        return _convert_trimesh(value)
    raise Error(f"expected a Mesh, Sphere, Plane, Points, Model, Trimesh or light, got {type(value).__name__}")


def _to_material(value: object) -> AnyMaterial:
    return validation.check_type(value, Material, Phong, Unlit)


def _to_transform(value: object) -> Array:
    return transforms.IDENTITY if value is None else transforms.to_affine_matrix(value)


def _to_label(value: object) -> int | Array:
    if not isinstance(value, list | tuple | np.ndarray):
        return validation.to_integer(value, 0, MAX_LABEL)
    labels = validation.to_numeric_array(value)
    if labels.ndim != 1 or labels.dtype.kind == "f" or not ((labels >= 0) & (labels <= MAX_LABEL)).all():
        raise Error(f"expected one non-negative integer, or one per transform, got {reprlib.repr(value)}")
    return make_read_only(labels.astype(np.int32))


def check_label_count(label: int | Array, transform_count: int) -> None:
    """Raise `Error` unless `label` is one integer, or has `transform_count` elements."""
    if np.shape(label) not in ((), (transform_count,)):
        raise Error(f"an instance has {np.size(label)} labels for {transform_count} transforms")


def _to_name(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise Error(f"expected a non-empty string, got {reprlib.repr(value)}")
    return str(value)


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields)
class Instance(SceneObject):
    """A shape or a model in the world.

    material: overrides the materials of a model's parts.
    transform: from object space to world space; (4, 4), or (N, 4, 4) for N copies.
    label: the value in the `label` output; an integer, or (N,) for N copies.
    name, category: for `Scene.list_objects` and annotation files.
    cast_shadow: if false, the instance is visible but has no effect on the lighting of any surface.
    """

    shape: Converted[Shape | Model] = field(converter=to_shape)
    material: AnyMaterial | None = field(default=None, converter=optional(_to_material))
    transform: Converted[Array] = field(default=None, converter=_to_transform)
    label: Converted[int | Array] = field(default=0, converter=_to_label)
    name: str | None = field(default=None, converter=optional(_to_name), kw_only=True)
    category: str | None = field(default=None, converter=optional(_to_name), kw_only=True)
    cast_shadow: bool = field(default=True, converter=validation.to_boolean, kw_only=True)

    @property
    def parts(self) -> tuple[Part, ...]:
        """The parts of the model, or the shape as a single part."""
        return get_parts(self.shape)


def _merge_point_clouds(clouds: Sequence[Points], matrices: Sequence[Array]) -> Points:
    centers = []
    radii = []
    for cloud, matrix in zip(clouds, matrices, strict=True):
        centers.append(transforms.transform_points(matrix, cloud.xyz))
        radii.append(np.broadcast_to(cloud.radius * abs(np.linalg.det(matrix)) ** (1 / 3), len(cloud.xyz)))
    point_counts = [len(cloud.xyz) for cloud in clouds]
    colors = concatenate_attribute([cloud.colors for cloud in clouds], point_counts, (1.0, 1.0, 1.0))
    return Points(np.concatenate(centers), np.concatenate(radii), colors)


def _merge_meshes(meshes: Sequence[Mesh], matrices: Sequence[Array]) -> Mesh:
    face_counts = [len(mesh.faces) for mesh in meshes]
    limits.check_limit(sum(face_counts), limits.MAX_PRIMITIVE_COUNT, "triangles")
    vertices = []
    faces = []
    normals = []
    vertex_offset = 0
    for mesh, matrix in zip(meshes, matrices, strict=True):
        vertices.append(transforms.transform_points(matrix, mesh.vertices))
        is_reflection = np.linalg.det(matrix) < 0
        faces.append((mesh.faces[:, ::-1] if is_reflection else mesh.faces) + vertex_offset)
        if mesh.normals is not None:
            normals.append(normalize_rows(mesh.normals @ np.linalg.inv(matrix[:3, :3])))
        vertex_offset += len(mesh.vertices)
    return Mesh(
        np.concatenate(vertices),
        np.concatenate(faces),
        meshes[0].smooth,
        crease=meshes[0].crease,
        normals=np.concatenate(normals) if len(normals) == len(meshes) else None,
        face_colors=concatenate_attribute([mesh.face_colors for mesh in meshes], face_counts, (1.0, 1.0, 1.0)),
        **merge_vertex_attributes(meshes, matrices),
    )


def merge_parts(parts: Sequence[Part]) -> Mesh | Points:
    """Merge parts that are all meshes or all point clouds into one shape in model space.

    Normals are kept only if every mesh has them.
    """
    shapes: list[Any] = [part.shape for part in parts]
    matrices = [part.model_from_shape for part in parts]
    if len(parts) == 1 and np.array_equal(matrices[0], transforms.IDENTITY):
        return shapes[0]
    return _merge_point_clouds(shapes, matrices) if isinstance(shapes[0], Points) else _merge_meshes(shapes, matrices)
