"""Evaluates the option `color_by` for a model file."""

import io
import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tairt.core import transforms, validation
from tairt.core.errors import error_context, make_unknown_name_error
from tairt.core.types import Array, PathLike
from tairt.io.input_files import get_stem, read_bytes
from tairt.io.models.mesh_data import MeshData
from tairt.io.parsing import wrap_parse_errors
from tairt.scene import scalars
from tairt.scene.instance import Model

type ColorBy = str | PathLike | ArrayLike


def _read_array(path: PathLike) -> Array:
    with error_context(path), wrap_parse_errors("NumPy array"):
        return np.lib.format.read_array(io.BytesIO(read_bytes(validation.to_path(path))), allow_pickle=False)


def _evaluate_property(
    model: Model, meshes: Sequence[MeshData], color_by: str, matrix: Array
) -> list[scalars.PartValues]:
    names = scalars.split_property_names(color_by)
    if set(names) <= set(scalars.COORDINATE_NAMES):
        return scalars.evaluate_coordinates(model, names, matrix)
    vertex_properties: dict[str, Array] = dict.fromkeys(scalars.COORDINATE_NAMES, np.empty(0))
    face_properties = {}
    if len(meshes) == 1:  # Only PLY has properties, and a PLY file is one mesh.
        coordinates = dict(zip(scalars.COORDINATE_NAMES, meshes[0].vertices.T, strict=True))
        vertex_properties = coordinates | meshes[0].vertex_properties
        face_properties = meshes[0].face_properties
    is_per_face = names[0] in face_properties
    properties = face_properties if is_per_face else vertex_properties
    for name in names:
        if name not in properties:
            raise make_unknown_name_error("property", name, vertex_properties | face_properties)
    values = scalars.combine_components([properties[name] for name in names])
    return scalars.select_file_values(model, values, is_per_face)


def apply_color_by(
    model: Model,
    meshes: Sequence[MeshData],
    color_by: ColorBy,
    colormap: str | None = None,
    value_range: ArrayLike | None = None,
    matrix: Array = transforms.IDENTITY,
) -> Model:
    """Color `model` by a property, by a coordinate after `matrix` (4, 4), by an array or by the array of a .npy file.

    meshes: those that `model` was created from, or none if it does not come from a file.
    """
    if isinstance(color_by, str) and not color_by.lower().endswith(".npy"):
        name = f"|({color_by})|" if "," in color_by else color_by
        return scalars.color_model(
            model, _evaluate_property(model, meshes, color_by, matrix), name, colormap, value_range
        )
    name = ""
    with error_context("color_by"):
        if isinstance(color_by, str | os.PathLike):
            name = get_stem(validation.to_path(color_by))
            color_by = _read_array(color_by)
        part_values = scalars.distribute_array(model, color_by, len(meshes[0].vertices) if len(meshes) == 1 else None)
    return scalars.color_model(model, part_values, name, colormap, value_range)
