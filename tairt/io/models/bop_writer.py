"""Encodes a model for a BOP data set, as a PLY file with only the properties that the BOP toolkit reads."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tairt.core import transforms
from tairt.core.arrays import compute_bounds, normalize_rows
from tairt.core.color import decode_srgb, quantize_to_uint8
from tairt.core.diameter import compute_diameter
from tairt.core.types import Array
from tairt.io.images import encode_image, load_pixels
from tairt.io.models.export import flatten_model
from tairt.io.models.ply_header import VERTEX_INDICES
from tairt.io.models.ply_writer import encode_element
from tairt.scene.instance import Model, Part
from tairt.scene.instance_table import DEFAULT_MATERIAL, WHITE_MATERIAL, has_colors
from tairt.scene.materials import Phong
from tairt.scene.mesh import Mesh, compute_face_normals
from tairt.scene.shapes import Points, Sphere
from tairt.scene.textures import Texture

SPHERE_SUBDIVISION_COUNT = 4  # the faces are within 0.12 % of the radius


class _Surface(NamedTuple):
    """A part in model space. A point cloud has no faces, and zero normals."""

    vertices: Array  # (V, 3)
    faces: Array  # (F, 3)
    normals: Array  # (V, 3)
    colors: Array  # (V, 3), linear
    uv: Array  # (V, 2)


@functools.cache
def _create_unit_sphere() -> Mesh:
    import trimesh

    sphere = trimesh.creation.icosphere(SPHERE_SUBDIVISION_COUNT)
    return Mesh(sphere.vertices, sphere.faces, normals=sphere.vertices)


def _tessellate_part(part: Part) -> Part:
    if not isinstance(part.shape, Sphere):
        return part
    shape_from_unit = transforms.translate(part.shape.center) @ transforms.scale(part.shape.radius)
    return Part(_create_unit_sphere(), part.material, part.model_from_shape @ shape_from_unit)


def compute_part_bounds(parts: Sequence[Part]) -> Array:
    """Compute the lower and upper corner (2, 3) of the vertices that `encode_bop_model` writes for `parts`."""
    corners = []
    for part in map(_tessellate_part, parts):
        assert isinstance(part.shape, Mesh | Points)
        points = part.shape.get_referenced_vertices() if isinstance(part.shape, Mesh) else part.shape.xyz
        corners.append(compute_bounds(transforms.transform_points(part.model_from_shape, points)))
    return compute_bounds(np.concatenate(corners))


def _get_base_color(part: Part) -> Array:
    material = part.material or (WHITE_MATERIAL if has_colors(part.shape) else DEFAULT_MATERIAL)
    return np.asarray(material.diffuse if isinstance(material, Phong) else material.color)


def _get_texture(part: Part) -> Texture | None:
    return part.material.texture if part.material and getattr(part.shape, "uv", None) is not None else None


def _decode_texels(texels: Array) -> Array:
    return decode_srgb(texels[..., :3]) if texels.dtype == np.uint8 else texels[..., :3]


def _sample_texture(texture: Texture, uv: Array) -> Array:
    """Return the linear colors (V, 3) of the texels nearest to the image coordinates `uv` (V, 2)."""
    pixels = load_pixels(texture.image)[::-1]
    indices = []
    for values, length, wrap in zip(uv.T, pixels.shape[1::-1], texture.wrap, strict=True):
        wrapped = {"repeat": values % 1, "mirror": 1 - np.abs(values % 2 - 1), "clamp": values}[wrap]
        indices.append(np.clip(wrapped * length, 0, length - 1).astype(int))
    return _decode_texels(pixels[indices[1], indices[0]])


def _sum_over_faces(faces: Array, values: Array, vertex_count: int) -> Array:
    """Return for each vertex the sum (V, C) of `values` (F, C) over its `faces` (F, 3)."""
    return np.column_stack([np.bincount(faces.ravel(), column.repeat(3), vertex_count) for column in values.T])


def _convert_part(part: Part) -> _Surface:
    shape = part.shape
    matrix = part.model_from_shape
    assert isinstance(shape, Mesh | Points)
    colors = _get_base_color(part) * (1 if shape.colors is None else shape.colors)
    if isinstance(shape, Points):
        centers = transforms.transform_points(matrix, shape.xyz)
        zeros = np.zeros_like(centers)
        return _Surface(centers, np.empty((0, 3), int), zeros, colors + zeros, zeros[:, :2])

    vertex_count = len(shape.vertices)
    face_counts = np.bincount(shape.faces.ravel(), minlength=vertex_count)
    is_used = face_counts > 0
    normals = shape.normals
    if normals is None:
        normals = _sum_over_faces(shape.faces, compute_face_normals(shape.vertices, shape.faces), vertex_count)
    if shape.face_colors is not None:
        color_sums = _sum_over_faces(shape.faces, shape.face_colors, vertex_count)
        colors = colors * color_sums / np.maximum(face_counts, 1)[:, None]
    uv = np.zeros((vertex_count, 2)) if shape.uv is None else shape.uv
    if texture := _get_texture(part):
        colors = colors * _sample_texture(texture, uv)
    faces = (np.cumsum(is_used) - 1)[shape.faces]
    return _Surface(
        transforms.transform_points(matrix, shape.vertices[is_used]),
        faces[:, ::-1] if np.linalg.det(matrix) < 0 else faces,
        normalize_rows(normals[is_used] @ np.linalg.inv(matrix[:3, :3])),
        np.broadcast_to(colors, (vertex_count, 3))[is_used],
        uv[is_used],
    )


def _encode_shared_texture(parts: Sequence[Part]) -> bytes | None:
    """Return the PNG of the texture times the color, if all `parts` have the same ones. BOP allows one texture."""
    texture = _get_texture(parts[0])
    color = _get_base_color(parts[0])
    if texture is None or any(
        _get_texture(part) is not texture or (_get_base_color(part) != color).any() or has_colors(part.shape)
        for part in parts
    ):
        return None
    texels = _decode_texels(load_pixels(texture.image))
    return encode_image(quantize_to_uint8(texels * color.astype(np.float32)), ".png")


def encode_bop_model(model: Model, path: Path) -> tuple[dict[Path, bytes], dict[str, float]]:
    """Return the PLY file `path` with its texture, if any, and the entry of models_info.json. `model` has no plane."""
    parts = [part for part in model.parts if isinstance(part.shape, Points)]
    if meshes := tuple(_tessellate_part(part) for part in model.parts if not isinstance(part.shape, Points)):
        parts += flatten_model(Model(meshes), (), lambda material: material.texture)[0]
    surfaces = list(map(_convert_part, parts))
    offsets = np.cumsum([0, *(len(surface.vertices) for surface in surfaces[:-1])])
    surfaces = [
        surface._replace(faces=surface.faces + offset) for surface, offset in zip(surfaces, offsets, strict=True)
    ]
    merged = _Surface(*map(np.concatenate, zip(*surfaces, strict=True)))
    vertices = merged.vertices.astype(np.float32)
    texture_content = _encode_shared_texture(parts)
    texture_files = {path.with_suffix(".png"): texture_content} if texture_content else {}
    vertex_lines, vertex_rows = encode_element(
        "vertex",
        {
            "x y z": vertices,
            "nx ny nz": merged.normals.astype(np.float32),
            "red green blue": quantize_to_uint8(merged.colors),
            "texture_u texture_v": merged.uv.astype(np.float32) if texture_files else None,
        },
    )
    list_lengths = np.full((len(merged.faces), 1), 3, np.uint8)
    face_lines, face_rows = encode_element(
        "face", {VERTEX_INDICES: np.hstack([list_lengths, merged.faces.astype("<i4").view(np.uint8)])}
    )
    comments = [f"comment TextureFile {texture_path.name}" for texture_path in texture_files]
    header = "\n".join(
        ["ply", "format binary_little_endian 1.0", *comments, *vertex_lines, *face_lines, "end_header\n"]
    )

    lower, upper = compute_bounds(vertices)
    names = ("diameter", "min_x", "min_y", "min_z", "size_x", "size_y", "size_z")
    values = (compute_diameter(vertices.astype(np.float64)), *lower.tolist(), *(upper - lower).tolist())
    return {path: header.encode() + vertex_rows + face_rows} | texture_files, dict(zip(names, values, strict=True))
