"""Encodes models as binary PLY. trimesh's writer would round coordinates to float32 and omit the textures."""

import os
from pathlib import Path

import numpy as np

from tairt.core.color import quantize_to_uint8
from tairt.core.types import Array
from tairt.io.models.export import (
    EncodedModel,
    ImageEncoder,
    SideFiles,
    convert_to_pbr,
    flatten_model,
    get_positions,
    is_exact_in_float32,
)
from tairt.io.models.mesh_data import select_rows
from tairt.io.models.ply_header import VERTEX_INDICES
from tairt.io.models.vertex_order import group_by_id, merge_meshes
from tairt.scene.instance import Model, Part, merge_parts
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Points

SUPPORTED_FIELDS = ("color", "texture")
TYPE_NAMES = {"f4": "float", "f8": "double", "u1": "uchar", "i4": "int"}

# Maps C space-separated property names to their values (N, C), or to None if the properties are absent.
type Columns = dict[str, Array | None]


def encode_ply(model: Model, path: Path) -> EncodedModel:
    """Encode `model` as the PLY file `path`, with PNG textures."""
    parts, dropped_features = flatten_model(model, SUPPORTED_FIELDS, lambda material: material.texture)
    base_colors = np.array([convert_to_pbr(part.material).color if part.material else (1, 1, 1) for part in parts])
    side_files = SideFiles(path)
    if isinstance(parts[0].shape, Points):
        cloud = merge_parts(parts)
        elements = {"vertex": _build_vertex_columns(cloud, _bake_base_colors(cloud, parts, base_colors)[0])}
    else:
        texture_indices = _add_textures(parts, base_colors, side_files, dropped_features)
        elements = _build_mesh_elements(parts, base_colors, texture_indices, dropped_features)

    images = side_files.get_files()
    header_lines = ["ply", "format binary_little_endian 1.0"]
    header_lines += [f"comment TextureFile {image_path.name}" for image_path in images]
    chunks = []
    for name, columns in elements.items():
        element_lines, chunk = encode_element(name, columns)
        header_lines += element_lines
        chunks.append(chunk)
    content = b"".join([os.fsencode("\n".join([*header_lines, "end_header\n"])), *chunks])
    return EncodedModel({path: content, **images}, dropped_features)


def _add_textures(parts: list[Part], base_colors: Array, side_files: SideFiles, dropped_features: list[str]) -> Array:
    """Add the color textures of `parts` to `side_files`, and return the file index (P,) of each part, or -1."""
    images = ImageEncoder(dropped_features)
    file_indices: dict[str, int] = {}
    texture_indices = np.full(len(parts), -1, np.int32)
    for index, part in enumerate(parts):
        if part.material and (texture := part.material.texture):
            file_name = side_files.add_png(images.encode_png(texture, is_color=True))
            texture_indices[index] = file_indices.setdefault(file_name, len(file_indices))
            if (base_colors[index] != 1).any():
                dropped_features.append("the color factor of a texture")
            if (texture.wrap, texture.filter) != (("repeat", "repeat"), "bilinear"):
                dropped_features.append("the textures' wrap mode and filter")
    return texture_indices


def _build_mesh_elements(
    parts: list[Part], base_colors: Array, texture_indices: Array, dropped_features: list[str]
) -> dict[str, Columns]:
    mesh, face_order, vertex_ids = merge_meshes(parts)
    vertex_colors, face_colors = _bake_base_colors(mesh, parts, base_colors)
    columns = _build_vertex_columns(mesh, vertex_colors)
    if any(isinstance(part.shape, Mesh) and part.shape.normals is None for part in parts):
        dropped_features += [] if mesh.normals is None else ["the normals that only some parts have"]
        columns["nx ny nz"] = None
    vertex_rows, vertex_indices = group_by_id(vertex_ids, *columns.values())
    has_texnumber = texture_indices.max() >= 0 and texture_indices.any()
    face_textures = np.repeat(texture_indices, _count_faces(parts))[face_order, None] if has_texnumber else None
    faces = vertex_indices[mesh.faces[face_order]]
    return {
        "vertex": {names: select_rows(array, vertex_rows) for names, array in columns.items()},
        "face": _build_face_columns(faces, select_rows(face_colors, face_order), face_textures),
    }


def _count_faces(parts: list[Part]) -> list[int]:
    return [len(part.shape.faces) for part in parts if isinstance(part.shape, Mesh)]


def _bake_base_colors(shape: Mesh | Points, parts: list[Part], base_colors: Array) -> tuple[Array | None, Array | None]:
    """Return the vertex and face colors of `shape`, the merged `parts`, multiplied by their `base_colors` (P, 3).

    A mesh without vertex colors receives the base colors as face colors.
    """
    vertex_colors = shape.colors
    face_colors = shape.face_colors if isinstance(shape, Mesh) else None
    if (base_colors == 1).all():
        return vertex_colors, face_colors
    if isinstance(shape, Mesh) and vertex_colors is None:
        factors = np.repeat(base_colors, _count_faces(parts), axis=0)
        return None, factors if face_colors is None else factors * face_colors
    factors = np.repeat(base_colors, [len(get_positions(part.shape)) for part in parts], axis=0)
    return factors if vertex_colors is None else factors * vertex_colors, face_colors


def _build_vertex_columns(shape: Mesh | Points, colors: Array | None) -> Columns:
    positions = get_positions(shape)
    normals = shape.normals if isinstance(shape, Mesh) else None
    opacity = shape.opacity if isinstance(shape, Mesh) else None
    if opacity is not None and colors is None:
        colors = np.ones_like(positions)
    return {
        "x y z": positions.astype(np.float32) if is_exact_in_float32(positions) else positions,
        "nx ny nz": None if normals is None else normals.astype(np.float32),
        "red green blue": None if colors is None else quantize_to_uint8(colors),
        "alpha": None if opacity is None else quantize_to_uint8(opacity[:, None], is_srgb=False),
        "s t": shape.uv if isinstance(shape, Mesh) else None,
    }


def _build_face_columns(faces: Array, colors: Array | None, texture_indices: Array | None) -> Columns:
    list_lengths = np.full((len(faces), 1), 3, np.uint8)
    return {
        VERTEX_INDICES: np.hstack([list_lengths, faces.astype("<i4").view(np.uint8)]),
        "red green blue": None if colors is None else quantize_to_uint8(colors),
        "texnumber": texture_indices,
    }


def encode_element(name: str, columns: Columns) -> tuple[list[str], bytes]:
    """Return the header lines and the little-endian rows of an element."""
    arrays = {names: array for names, array in columns.items() if array is not None}
    row_count = len(next(iter(arrays.values())))
    lines = [f"element {name} {row_count}"]
    for names, array in arrays.items():
        type_name = "list uchar int" if names == VERTEX_INDICES else TYPE_NAMES[array.dtype.str[1:]]
        lines += [f"property {type_name} {property_name}" for property_name in names.split()]
    little_endian_arrays = [np.ascontiguousarray(array, array.dtype.newbyteorder("<")) for array in arrays.values()]
    return lines, np.hstack([array.view(np.uint8) for array in little_endian_arrays]).tobytes()
