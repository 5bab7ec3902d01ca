"""Converts any model file to binary PLY, OBJ, glTF or GLB."""

import functools
from collections.abc import Callable
from pathlib import Path

from tairt.core import transforms, validation
from tairt.core.errors import error_context, make_unknown_name_error
from tairt.core.input_files import register_input, track_inputs
from tairt.core.types import PathLike
from tairt.io.gltf.writer import encode_gltf
from tairt.io.models.load import create_model, read_mesh_data
from tairt.io.models.obj_writer import encode_obj
from tairt.io.models.ply_writer import encode_ply
from tairt.io.output_files import check_writable, write_outputs
from tairt.io.parsing import warn_about_file
from tairt.processing.dropped_data import list_dropped_data
from tairt.processing.mesh_ops import recompute_normals, weld_vertices
from tairt.scene.instance import Model, Part
from tairt.scene.mesh import Mesh
from tairt.scene.normalization import compute_model_bounds, compute_normalization, scale_absorption

MODEL_ENCODERS = {".ply": encode_ply, ".obj": encode_obj, ".glb": encode_gltf, ".gltf": encode_gltf}


@track_inputs()
def convert(
    source: PathLike,
    target: PathLike,
    *,
    center: bool = False,
    unit: bool = False,
    up: str = "y",
    weld: bool = False,
    normals: bool = False,
    asset_root: PathLike | None = None,
) -> list[Path]:
    """Convert the model file `source` to the PLY, OBJ, glTF or GLB file `target`, and return the paths written.

    A `Notice` lists the data that the target format cannot store, and each option that has no effect.
    A side file (MTL or PNG) replaces an existing file only if tairt wrote that file and it is unchanged. If any
    file cannot be replaced, none is written.

    center: translate the center of the bounding box to the origin.
    unit: scale about the origin, so that the longest side of the bounding box is 1.
    up: the up axis of `source`, which is rotated to +y before `center` and `unit` apply.
    weld: merge vertices with equal position, color, opacity and UVs.
    normals: recompute the vertex normals, with a crease angle of 44 degrees.
    asset_root: a further directory that the references in `source` may lead to.
    """
    source = validation.to_path(source)
    target = validation.to_path(target)
    with error_context(target):
        if (encode_model := MODEL_ENCODERS.get(target.suffix.lower())) is None:
            raise make_unknown_name_error("output format", target.suffix, MODEL_ENCODERS)
    register_input(source)
    check_writable(target)

    meshes = read_mesh_data(source, asset_root=asset_root)
    with error_context(source):
        model = create_model(meshes).transformed(transforms.make_y_up_rotation(up))
    if center or unit:
        matrix = compute_normalization(compute_model_bounds(model), center, unit)
        model = scale_absorption(model, matrix[0, 0]).transformed(matrix)
    has_faces = any(mesh.faces is not None for mesh in meshes)
    for name, is_requested, operation in (("weld", weld, weld_vertices), ("normals", normals, recompute_normals)):
        if is_requested and has_faces:
            model = _map_meshes(model, operation)
        elif is_requested:
            warn_about_file(source, f"{name} has no effect: the model has no faces")

    files, dropped_features = encode_model(model, target)
    dropped_features = list_dropped_data(source, meshes) + dropped_features
    write_outputs(files, named=target)
    if dropped_features:
        warn_about_file(target, f"not written: {', '.join(dict.fromkeys(dropped_features))}")
    return list(files)


def _map_meshes(model: Model, operation: Callable[[Mesh], Mesh]) -> Model:
    """Apply `operation` once to each distinct mesh, so that instances still share their mesh."""
    apply_operation = functools.cache(operation)
    parts = []
    for part in model.parts:
        shape = apply_operation(part.shape) if isinstance(part.shape, Mesh) else part.shape
        parts.append(Part(shape, part.material, part.model_from_shape))
    return Model(tuple(parts))
