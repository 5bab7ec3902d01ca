"""Loads model files as shapes. trimesh parses them, and each format's reader corrects what trimesh would misread."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tairt.core import transforms, validation
from tairt.core.colormaps import DEFAULT_COLORMAP
from tairt.core.errors import Error, LimitError, error_context, make_unknown_name_error
from tairt.core.input_files import register_input
from tairt.core.types import Array, PathLike
from tairt.io.gltf.container import register_gltf_references
from tairt.io.gltf.contents import GLTF_SUFFIXES
from tairt.io.gltf.reader import GltfAsset, read_gltf
from tairt.io.input_files import get_max_content_size, get_suffix, read_bytes, read_prefix, register_input_file
from tairt.io.models.colmap_points import is_colmap_points, read_colmap_points
from tairt.io.models.mesh_data import MeshData
from tairt.io.models.obj import read_obj, register_obj_references
from tairt.io.models.off import check_off_limits, read_off
from tairt.io.models.ply import check_ply_limits, read_ply, register_ply_references
from tairt.io.models.scalars import ColorBy, apply_color_by
from tairt.io.models.stl import check_stl_limits, read_stl
from tairt.io.parsing import warn_about_file, wrap_parse_errors
from tairt.io.references import confine_references
from tairt.scene.instance import Model, Part, merge_parts
from tairt.scene.mesh import Mesh, check_indices
from tairt.scene.shapes import Points

MODEL_READERS = {
    ".ply": read_ply,
    ".obj": read_obj,
    ".stl": read_stl,
    ".off": read_off,
    ".gltf": read_gltf,
    ".glb": read_gltf,
}
LIMIT_CHECKERS = {".ply": check_ply_limits, ".stl": check_stl_limits, ".off": check_off_limits}
LIMIT_CHECK_PREFIX_BYTES = 1 << 14
REFERENCE_SCANNERS = {
    ".ply": register_ply_references,
    ".obj": register_obj_references,
    ".gltf": register_gltf_references,
    ".glb": register_gltf_references,
}
DEFAULT_CREASE_DEGREES = 44  # A 45-degree chamfer stays sharp, and a nine-sided cylinder is smooth.


def load_model(
    path: PathLike,
    *,
    up: str = "y",
    crease: float | None = DEFAULT_CREASE_DEGREES,
    radius: float | None = None,
    color_by: ColorBy | None = None,
    colormap: str = DEFAULT_COLORMAP,
    range: ArrayLike | None = None,
    asset_root: PathLike | None = None,
    animation: str | int | None = None,
    loop: bool = False,
    variant: str | int | None = None,
) -> Model:
    """Read a PLY, OBJ, STL, OFF, glTF or GLB file, which may be gzipped, with its materials and its instances.

    The model keeps the units and the origin of the file. An option that has no effect on the file gives a `Notice`.

    up: the file's up axis, which is rotated to +y: "x", "y", "z", "-x", "-y" or "-z".
    crease: in a mesh without normals, faces that meet at less than this angle, in degrees, are shaded smoothly.
        None shades every face flat, and discards the file's normals.
    radius: the radius of a point cloud's spheres, in the file's units.
    color_by: a PLY property, "x", "y" or "z", whose values replace the file's colors and materials.
        A comma-separated list, such as "vx,vy,vz", selects the length of that vector. An array (N,), or the path of
        a .npy file, gives a value for each vertex, point or face, in the order of `load_mesh` or of the file.
    colormap: the name of the colormap for `color_by`.
    range: the two values of `color_by` at the ends of the colormap. The default is their minimum and maximum.
    asset_root: a directory in or below which the model may refer to files, besides its own directory and the parent.
    animation: the name or the index of a glTF clip, or "all" for every clip at once. The result is an `AnimatedModel`.
    loop: repeat the clip, instead of holding its last pose.
    variant: the name or the index of a glTF material variant.
    """
    path = validation.to_path(path)
    if color_by is None and range is not None:
        raise Error(f"range={range!r} requires color_by")
    if color_by is None and colormap not in (None, DEFAULT_COLORMAP):
        raise Error(f"colormap={colormap!r} requires color_by")
    with error_context("loop"):
        if validation.to_boolean(loop) and animation is None:
            raise Error("it requires animation")
    if animation is None and variant is None:
        meshes = read_mesh_data(path, asset_root=asset_root)
    else:
        asset, meshes = _read_gltf_asset(path, asset_root, animation, variant)
    rotation = transforms.make_y_up_rotation(up)
    with error_context(path):
        model = create_model(meshes, crease, radius)
        if color_by is not None:
            model = apply_color_by(model, meshes, color_by, colormap, range)
    _warn_about_unused_options(path, model, crease, radius)
    if animation is not None:
        model = asset.create_animated_model(model.parts, loop, smooths_deformed_meshes=crease != DEFAULT_CREASE_DEGREES)
    return model.transformed(rotation)


def load_mesh(
    path: PathLike, *, up: str = "y", crease: float | None = DEFAULT_CREASE_DEGREES, asset_root: PathLike | None = None
) -> Mesh:
    """Read all triangles of a model file as one mesh, with the instance transforms applied and without materials.

    The vertices (V, 3) are float64, in the file's units. The options are those of `load_model`.
    Except for glTF, the faces and the vertices are in the file's order. A polygon of n vertices becomes n - 2
    consecutive faces (see `Mesh.polygon_ids`). A vertex that has several UVs or normals gets duplicates, which follow
    the file's vertices (see `Mesh.vertex_ids`).
    """
    path = validation.to_path(path)
    meshes = [mesh.merge_groups() for mesh in read_mesh_data(path, asset_root=asset_root) if mesh.faces is not None]
    rotation = transforms.make_y_up_rotation(up)
    with error_context(path):
        if not meshes:
            raise Error("the model has points and no faces; read it with load_model")
        model = create_model(meshes, crease).transformed(rotation)
        mesh = merge_parts(model.parts)
    _warn_about_unused_options(path, model, crease, radius=None)
    assert isinstance(mesh, Mesh)
    return mesh.with_file_order(meshes[0].create_file_order()) if len(model.parts) == 1 else mesh


def register_model_references(path: Path, asset_root: PathLike | None = None) -> None:
    """Register a model file and every file that it refers to as inputs, without building meshes or decoding images.

    A missing or invalid model raises no error here; loading it does.
    """
    register_input(path)
    if scan_references := REFERENCE_SCANNERS.get(get_suffix(path)):
        with suppress(Error), confine_references(path, asset_root), error_context(path), wrap_parse_errors("model"):
            scan_references(path)


def _read_gltf_asset(
    path: Path, asset_root: PathLike | None, animation: str | int | None, variant: str | int | None
) -> tuple[GltfAsset, list[MeshData]]:
    """Return the asset and its meshes, which are in the bind pose if there is an `animation`."""
    with confine_references(path, asset_root), error_context(path):
        if get_suffix(path) not in GLTF_SUFFIXES:
            raise Error(f"{'variant' if animation is None else 'animation'} applies only to glTF and GLB files")
        asset = GltfAsset(path, read_bytes(path), animation, variant)
        if not (meshes := asset.pose_meshes() if animation is None else asset.meshes):
            raise Error("the model has no faces and no points")
        return asset, meshes


def _check_declared_counts(path: Path) -> None:
    """Raise `LimitError` if the header of a model exceeds a limit. The reader reports any other error in it."""
    if check_limits := LIMIT_CHECKERS.get(get_suffix(path)):
        try:
            check_limits(read_prefix(path, LIMIT_CHECK_PREFIX_BYTES), get_max_content_size(path))
        except LimitError:
            raise
        except Error:
            return


def read_mesh_data(path: Path, allow_empty: bool = False, asset_root: PathLike | None = None) -> list[MeshData]:
    """Read the non-empty meshes and point clouds of a model file. Having none is an error unless `allow_empty`."""
    with confine_references(path, asset_root), error_context(path):
        suffix = get_suffix(path)
        if not (read_meshes := read_colmap_points if is_colmap_points(path) else MODEL_READERS.get(suffix)):
            register_input_file(path)
            raise make_unknown_name_error("model format", suffix, MODEL_READERS)
        _check_declared_counts(path)
        if not (content := read_bytes(path)):
            raise Error("the file is empty")
        with np.errstate(all="ignore"):  # The shapes report NaN, with its row.
            meshes = [mesh for mesh in read_meshes(path, content) if not mesh.is_empty]
        if not meshes and not allow_empty:
            raise Error("the model has no faces and no points")
        return meshes


def create_model(
    meshes: list[MeshData], crease: float | None = DEFAULT_CREASE_DEGREES, radius: float | None = None
) -> Model:
    """Validate `meshes` and create one part for each group and instance. The options are those of `load_model`."""
    parts = []
    for file_mesh in meshes:
        for mesh in _replace_unreferenced_non_finite(file_mesh).split_groups():
            shape = _create_points(mesh, radius) if mesh.faces is None else _create_mesh(mesh, crease)
            for matrix in mesh.instance_transforms:
                parts.append(Part(shape, mesh.material, transforms.to_affine_matrix(matrix)))
    return Model(tuple(parts))


def _replace_unreferenced_non_finite(mesh: MeshData) -> MeshData:
    """Move each NaN or infinite vertex that no face refers to onto the first face, so that no index changes."""
    if mesh.faces is None or np.isfinite(mesh.vertices).all():
        return mesh
    faces = check_indices(mesh.faces, len(mesh.vertices))
    is_replaced = np.asarray(~np.isfinite(mesh.vertices).all(axis=1))
    is_replaced[faces] = False
    vertices = np.where(is_replaced[:, None], np.nan_to_num(mesh.vertices[faces[0, 0]]), mesh.vertices)
    with error_context("vertices"):
        validation.to_finite_array(vertices)  # Reports the row in the file, unlike the mesh of one group.
    return replace(mesh, vertices=vertices)


def _create_points(mesh: MeshData, radius: float | None) -> Points:
    # Depth sensors write NaN for a pixel without a return.
    is_finite = np.isfinite(mesh.vertices)
    if not is_finite.all():
        indices = np.flatnonzero(is_finite.all(axis=1))
        mesh = replace(mesh.select_vertices(indices), primitive_ids=indices, vertex_ids=indices)
    points = Points(mesh.vertices, mesh.vertex_properties.get("radius") if radius is None else radius, mesh.colors)
    return points.with_file_order(mesh.create_file_order())


def _create_mesh(mesh: MeshData, crease: float | None) -> Mesh:
    assert mesh.faces is not None
    normals = None if crease is None else _zero_non_finite(mesh.normals)
    return Mesh(
        mesh.vertices,
        mesh.faces,
        crease=crease,
        normals=normals if normals is not None and normals.any() else None,
        colors=mesh.colors,
        face_colors=mesh.face_colors,
        uv=_zero_non_finite(mesh.uv),
        extra_uvs=[np.nan_to_num(uv, posinf=0, neginf=0) for uv in mesh.extra_uvs],
        tangents=None if normals is None else _zero_non_finite(mesh.tangents),
        opacity=_zero_non_finite(mesh.opacity),
    ).with_file_order(mesh.create_file_order())


def _zero_non_finite(array: Array | None) -> Array | None:
    return None if array is None else np.nan_to_num(array, posinf=0, neginf=0)


def _warn_about_unused_options(path: Path, model: Model, crease: float | None, radius: float | None) -> None:
    meshes = [part.shape for part in model.parts if isinstance(part.shape, Mesh)]
    if radius is not None and len(meshes) == len(model.parts):
        warn_about_file(path, f"radius={radius} has no effect: the model has no points")
    if crease != DEFAULT_CREASE_DEGREES and all(mesh.normals is not None for mesh in meshes):
        reason = "the file's normals are used" if meshes else "the model has no faces"
        warn_about_file(path, f"crease={crease} has no effect: {reason}")
