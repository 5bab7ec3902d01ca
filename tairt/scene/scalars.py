"""Colors the shapes of a model by scalar values. Each shape keeps its values, so that it can be mapped again."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tairt.core import colormaps, limits, transforms, validation
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.scene.animation.animated_model import PosedModel
from tairt.scene.instance import Model, Part, Shape
from tairt.scene.lines import GeneratedModel
from tairt.scene.mesh import Mesh
from tairt.scene.scalar_field import ScalarField
from tairt.scene.shapes import Points

COORDINATE_NAMES = ("x", "y", "z")


class PartValues(NamedTuple):
    """The values (N,) of the vertices, points or faces of one part."""

    values: Array
    is_per_face: bool = False


def _get_parts(model: Model) -> Sequence[Part]:
    """Return the parts of `model`, or those of its bind pose if it is animated."""
    if isinstance(model, PosedModel):
        pairs = zip(model.animation.shapes, model.materials, strict=True)
        return [Part(shape, material, transforms.IDENTITY) for shape, material in pairs]
    return model.parts


def _replace_parts(model: Model, parts: Sequence[Part]) -> Model:
    """Return `model` with `parts` in place of `_get_parts(model)`."""
    if isinstance(model, PosedModel):
        animation = attrs.evolve(model.animation, shapes=tuple(part.shape for part in parts))  # type: ignore[misc]
        return model._copy_with({"animation": animation, "materials": tuple(part.material for part in parts)})
    return Model(tuple(parts))


def _list_colorable_parts(model: Model) -> list[tuple[Mesh | Points, Array]]:
    """List the shape and the matrix (4, 4) of each part that is a mesh or a point cloud."""
    parts = [(part.shape, part.model_from_shape) for part in _get_parts(model) if isinstance(part.shape, Mesh | Points)]
    if not parts:
        raise Error("the model has no mesh and no points to color")
    return parts


def _get_positions(shape: Mesh | Points) -> Array:
    return shape.vertices if isinstance(shape, Mesh) else shape.xyz


def split_property_names(color_by: str) -> list[str]:
    """Split a property name, or a comma-separated list of them, into lowercase names."""
    return [name.strip().lower() for name in color_by.split(",")]


def combine_components(columns: Sequence[Array]) -> Array:
    """Return a single column (N,) as float64, or the length of the vectors with the components `columns`."""
    return columns[0].astype(np.float64) if len(columns) == 1 else np.linalg.norm(np.array(columns, float), axis=0)


def evaluate_coordinates(model: Model, names: Sequence[str], matrix: Array = transforms.IDENTITY) -> list[PartValues]:
    """Evaluate `names`, which are among COORDINATE_NAMES, at the vertices of each part, after `matrix` (4, 4)."""
    axes = [COORDINATE_NAMES.index(name) for name in names]
    cache: dict[tuple[Shape, bytes], PartValues] = {}  # Instances with equal values continue to share their shape.
    vertex_count = 0
    part_values = []
    for shape, model_from_shape in _list_colorable_parts(model):
        rows = (matrix @ model_from_shape)[axes]
        key = (shape, rows.tobytes())
        if key not in cache:
            positions = _get_positions(shape)
            vertex_count += len(positions)
            limits.check_limit(vertex_count, limits.MAX_VERTEX_COUNT, "vertices to color")
            cache[key] = PartValues(combine_components([positions @ row[:3] + row[3] for row in rows]))
        part_values.append(cache[key])
    return part_values


def select_file_values(model: Model, values: Array, is_per_face: bool) -> list[PartValues]:
    """Distribute the `values` (N,) of a file's vertices or triangles to the parts of its `model`."""
    return [
        PartValues(values[shape.primitive_ids if is_per_face else shape.vertex_ids], is_per_face)
        for shape, _ in _list_colorable_parts(model)
    ]


def _list_index_schemes(shapes: Sequence[Mesh | Points]) -> Iterator[tuple[list[Array], bool]]:
    """List the meanings of an array, by precedence: its indices for each of `shapes`, and whether it is per face."""
    has_file_order = all(shape.file_order is not None for shape in shapes)
    for is_per_face in (False, True):
        if len(shapes) == 1 or not has_file_order:
            row_counts = [len(shape.primitive_ids if is_per_face else shape.vertex_ids) for shape in shapes]
            yield np.split(np.arange(sum(row_counts)), np.cumsum(row_counts)[:-1]), is_per_face
        if has_file_order:
            for name in ("primitive_ids", "polygon_ids") if is_per_face else ("vertex_ids",):
                yield [getattr(shape, name) for shape in shapes], is_per_face


def distribute_array(model: Model, array: object, file_vertex_count: int | None = None) -> list[PartValues]:
    """Distribute `array` (N,), with a value for each vertex, point, triangle or polygon of `model`, to its parts.

    file_vertex_count: the number of vertices that were read, including skipped points and duplicates at seams.
    """
    is_boolean = getattr(array, "dtype", None) == np.bool_
    values = (np.asanyarray(array) if is_boolean else validation.to_numeric_array(array)).astype(np.float64)
    if isinstance(array, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(array), np.nan, values)
    if values.shape[1:] not in ((), (1,)) or values.ndim == 0:
        raise Error(f"expected one value for each vertex, face or point, got shape {values.shape}")
    values = values.ravel()
    expected_counts: dict[bool, dict[str, None]] = {False: {}, True: {}}
    for index_arrays, is_per_face in _list_index_schemes([shape for shape, _ in _list_colorable_parts(model)]):
        count = max(int(indices.max()) for indices in index_arrays) + 1
        if count == len(values):
            return [PartValues(values[indices], is_per_face) for indices in index_arrays]
        expected_counts[is_per_face][f"{count:,}"] = None
    if isinstance(model, GeneratedModel):
        file_vertex_count = model.source_count
        expected_counts[False] = {f"{model.source_count:,}": None}
    if len(values) == file_vertex_count:
        return select_file_values(model, values, is_per_face=False)
    vertex_text, face_text = (" or ".join(counts) for counts in expected_counts.values())
    face_text = "" if face_text == vertex_text else f" or face ({face_text})"
    raise Error(f"expected a value for each vertex ({vertex_text}){face_text}, got {len(values):,}")


def compute_value_range(arrays: Iterable[Array]) -> tuple[float, float]:
    """Compute the range of the finite values of `arrays`. That of a constant is widened around it."""
    lower, upper = colormaps.compute_finite_range(np.concatenate(list(arrays)))
    margin = 0.0 if lower < upper else 0.1 * abs(lower) or 1.0
    return lower - margin, upper + margin


def _apply_field(shape: Mesh | Points, scalars: ScalarField) -> Mesh | Points:
    colors = colormaps.colormap(scalars.values, scalars.colormap, scalars.range)
    colors.flags.writeable = False
    if isinstance(shape, Points):
        return shape._copy_with({"colors": colors, "scalars": scalars})
    vertex_colors = None if scalars.is_per_face else colors
    face_colors = colors if scalars.is_per_face else None
    return shape._copy_with({"colors": vertex_colors, "face_colors": face_colors, "scalars": scalars})


def color_model(
    model: Model,
    part_values: Sequence[PartValues],
    name: str = "",
    colormap: str | None = None,
    value_range: ArrayLike | None = None,
) -> Model:
    """Replace the colors and materials of the meshes and point clouds of `model` with color-mapped `part_values`."""
    with error_context("colormap"):
        colormap = colormaps.to_colormap_name(colormap or colormaps.DEFAULT_COLORMAP)
    distinct_values = {id(item): item.values for item in part_values}.values()
    with error_context("range"):
        bounds = compute_value_range(distinct_values) if value_range is None else colormaps.to_value_range(value_range)
    shapes: dict[int, Mesh | Points] = {}  # By the id of the PartValues.
    remaining_values = iter(part_values)
    parts = []
    for part in _get_parts(model):
        if isinstance(part.shape, Mesh | Points):
            item = next(remaining_values)
            if id(item) not in shapes:
                scalars = ScalarField(item.values, item.is_per_face, name, colormap, bounds, value_range is not None)
                shapes[id(item)] = _apply_field(part.shape, scalars)
            part = Part(shapes[id(item)], None, part.model_from_shape)
        parts.append(part)
    return _replace_parts(model, parts)


def list_scalar_fields(model: Model) -> list[ScalarField]:
    """List the distinct scalar fields of the shapes of `model`."""
    return list(
        dict.fromkeys(scalars for part in _get_parts(model) if (scalars := getattr(part.shape, "scalars", None)))
    )


def remap_model(model: Model, colormap: str, value_range: tuple[float, float]) -> Model:
    """Map the scalar fields of `model` with `colormap` and `value_range`."""
    if all((field.colormap, field.range) == (colormap, value_range) for field in list_scalar_fields(model)):
        return model

    @functools.cache
    def remap_shape(shape: Shape) -> Shape:
        if isinstance(shape, Mesh | Points) and shape.scalars:
            return _apply_field(shape, attrs.evolve(shape.scalars, colormap=colormap, range=value_range))
        return shape

    return _replace_parts(model, [attrs.evolve(part, shape=remap_shape(part.shape)) for part in _get_parts(model)])
