"""Encodes models as OBJ and MTL."""

import os
from pathlib import Path

import numpy as np

from tairt.core.color import quantize_to_uint8
from tairt.core.types import Array
from tairt.io.models.export import EncodedModel, flatten_model, is_exact_in_float32, list_materials
from tairt.io.models.mesh_data import select_rows
from tairt.io.models.mtl_writer import SUPPORTED_FIELDS, LibraryWriter, get_reference_texture
from tairt.io.models.vertex_order import convert_to_vertex_colors, group_by_id, merge_meshes
from tairt.scene.instance import Model, Part, merge_parts
from tairt.scene.materials import AnyMaterial
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Points

LINES_PER_CHUNK = 1 << 16


def encode_obj(model: Model, path: Path) -> EncodedModel:
    """Encode `model` as the OBJ file `path`, with an MTL file and PNG textures if it has materials."""
    parts, dropped_features = flatten_model(model, SUPPORTED_FIELDS, get_reference_texture)
    if isinstance(parts[0].shape, Points):
        cloud = merge_parts(parts)
        assert isinstance(cloud, Points)
        dropped_features += ["the points' materials"] if list_materials(parts) else []
        return EncodedModel({path: _format_positions(cloud.xyz, cloud.colors).encode()}, dropped_features)

    if any(isinstance(part.shape, Mesh) and part.shape.opacity is not None for part in parts):
        dropped_features.append("the vertices' opacity")
    material_names = {material: f"material_{index}" for index, material in enumerate(list_materials(parts))}
    geometry = _format_meshes(parts, material_names)
    if not material_names:
        return EncodedModel({path: geometry.encode()}, dropped_features)
    writer = LibraryWriter(path, dropped_features)
    library = "\n".join(writer.format_material(name, material) for material, name in material_names.items())
    library_path = path.with_suffix(".mtl")
    files = {path: os.fsencode(f"mtllib {library_path.name}\n{geometry}"), library_path: os.fsencode(library)}
    return EncodedModel(files | writer.side_files.get_files(), dropped_features)


def _format_rows(line_format: str, rows: Array) -> str:
    """Format one line for each row. One `%` operation for a whole chunk is much faster than one for each line."""
    chunks = (rows[start : start + LINES_PER_CHUNK] for start in range(0, len(rows), LINES_PER_CHUNK))
    return "".join(f"{line_format}\n" * len(chunk) % tuple(chunk.ravel().tolist()) for chunk in chunks)


def _format_meshes(parts: list[Part], material_names: dict[AnyMaterial, str]) -> str:
    meshes = [convert_to_vertex_colors(part.shape) for part in parts if isinstance(part.shape, Mesh)]
    merged = merge_meshes([Part(mesh, None, part.model_from_shape) for mesh, part in zip(meshes, parts, strict=True)])
    mesh = merged.mesh
    position_rows, position_indices = group_by_id(merged.vertex_ids, mesh.vertices, mesh.colors)
    sections = [_format_positions(mesh.vertices[position_rows], select_rows(mesh.colors, position_rows))]
    if mesh.uv is not None:
        sections.append(_format_rows("vt %.7g %.7g", mesh.uv))
    if mesh.normals is not None:
        sections.append(_format_rows("vn %.6g %.6g %.6g", mesh.normals))

    # Which of v, vt and vn the corners of each part have, and the formats of a face and of the first face of a run.
    attribute_masks = np.array([(True, shape.uv is not None, shape.normals is not None) for shape in meshes])
    line_formats = np.empty((len(parts), 2), object)
    for index, (part, mask) in enumerate(zip(parts, attribute_masks, strict=True)):
        line = "f" + (" " + "/".join("%d" if is_present else "" for is_present in mask).rstrip("/")) * 3 + "\n"
        selection = f"usemtl {material_names[part.material] if part.material else 'default'}\n"
        line_formats[index] = (line, selection + line if material_names else line)
    part_indices = np.repeat(np.arange(len(parts)), [len(shape.faces) for shape in meshes])[merged.face_order]
    face_formats = line_formats[part_indices, (np.diff(part_indices, prepend=-1) != 0).astype(int)]
    for start in range(0, len(part_indices), LINES_PER_CHUNK):
        chunk = slice(start, start + LINES_PER_CHUNK)
        faces = mesh.faces[merged.face_order[chunk]]
        indices = np.stack([position_indices[faces], faces, faces], axis=2) + 1
        is_written = np.broadcast_to(attribute_masks[part_indices[chunk], None], indices.shape)
        sections.append("".join(face_formats[chunk]) % tuple(indices[is_written].tolist()))
    return "".join(sections)


def _format_positions(positions: Array, colors: Array | None) -> str:
    line_format = "v" + (" %.9g" if is_exact_in_float32(positions) else " %r") * 3
    if colors is None:
        return _format_rows(line_format, positions)
    return _format_rows(line_format + " %.4f" * 3, np.hstack([positions, quantize_to_uint8(colors) / 255]))
