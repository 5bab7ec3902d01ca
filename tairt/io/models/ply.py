"""Reads PLY models."""

import io
import math
from pathlib import Path

import numpy as np

from tairt.core import limits
from tairt.core.arrays import compute_bounds
from tairt.core.errors import Error, error_context
from tairt.core.interrupts import defer_interrupt
from tairt.core.types import Array
from tairt.io.images import read_referenced_image
from tairt.io.input_files import read_prefix
from tairt.io.models.colors import decode_file_colors, select_color_source
from tairt.io.models.mesh_data import FaceGroup, MeshData
from tairt.io.models.ply_body import ElementData, locate_elements, validate_header
from tairt.io.models.ply_header import MAX_HEADER_BYTES, VERTEX_INDICES, Element, Header, parse_header
from tairt.io.models.ply_parser import normalize_ply
from tairt.io.models.seams import assign_corner_attributes
from tairt.io.models.tokens import expand_ranges
from tairt.io.models.triangulate import Fans, split_into_fans, to_faces, triangulate_concave_faces, triangulate_strips
from tairt.io.parsing import warn_about_file, wrap_parse_errors
from tairt.io.references import register_referenced_file
from tairt.scene.materials import Material

RGB_PROPERTIES = ("red", "green", "blue")
# Alternative property names, in order of precedence.
COLOR_PROPERTIES = (RGB_PROPERTIES, ("diffuse_red", "diffuse_green", "diffuse_blue"), ("r", "g", "b"))
UV_PROPERTIES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"), ("texture_s", "texture_t"))
# A Gaussian splat's color is 0.5 + SH_DC_FACTOR * these coefficients of the constant spherical harmonic.
SPLAT_COLOR_PROPERTIES = ("f_dc_0", "f_dc_1", "f_dc_2")
SH_DC_FACTOR = 0.5 / math.sqrt(math.pi)
# The properties that become attributes of a shape.
SHAPE_PROPERTIES = {"x", "y", "z", "nx", "ny", "nz", "texnumber"}.union(
    *COLOR_PROPERTIES, *UV_PROPERTIES, SPLAT_COLOR_PROPERTIES
)
MULTI_TEXTURE_ELEMENTS = {"multi_texture_vertex", "multi_texture_face"}


def register_ply_references(path: Path) -> None:
    """Register the textures of a PLY file as inputs, reading only its header."""
    _register_textures(path, parse_header(read_prefix(path, MAX_HEADER_BYTES)))


def check_ply_limits(prefix: bytes, size: int) -> None:
    """Validate the row counts in the header at the start of `prefix`, for a file of `size` bytes."""
    header = parse_header(prefix)
    validate_header(header, size - header.body_offset)


def read_ply(path: Path, content: bytes) -> list[MeshData]:
    """Parse the `content` of the PLY file `path` into one mesh or one point cloud."""
    with defer_interrupt():
        from trimesh.exchange.ply import load_ply

    header = parse_header(content)
    _register_textures(path, header)
    elements = locate_elements(path, content, header)
    vertex_element = header.elements.get("vertex", Element())
    if "vertex" not in elements and not vertex_element.row_count:
        return []
    for axis in "xyz":
        if axis not in vertex_element.properties:
            raise Error(f"element 'vertex' has no property {axis!r}")
    normalized_content, polygon_sizes = normalize_ply(elements, header.encoding)
    with wrap_parse_errors("PLY"), defer_interrupt():
        loaded = load_ply(io.BytesIO(normalized_content), fix_texture=False, skip_materials=True)
    raw_elements = loaded["metadata"]["_ply_raw"]

    mesh = MeshData(loaded["vertices"], normals=loaded.get("vertex_normals"))
    if mesh.vertices.dtype == np.float64 and vertex_element.properties["x"].declared_dtype == np.float32:
        mesh.vertices = _round_to_float32(mesh.vertices)
    mesh.vertex_properties = _get_scalar_properties(raw_elements["vertex"]["data"])
    mesh.colors = _decode_colors(mesh.vertex_properties, vertex_element)
    if mesh.colors is None:
        mesh.colors = _decode_splat_colors(path, mesh.vertex_properties)

    read_names = {"vertex", "camera"}  # PCL writes the sensor's pose as the element "camera" of every file.
    if "faces" in loaded:
        read_names.add("face")
        if elements.keys() >= MULTI_TEXTURE_ELEMENTS:
            read_names |= MULTI_TEXTURE_ELEMENTS
        mesh.faces = loaded["faces"]
        mesh = _read_polygons(path, mesh, elements, raw_elements["face"]["data"], polygon_sizes)
    if "tristrips" in elements:
        read_names.add("tristrips")
        with error_context("element tristrips"):
            _append_strips(mesh, elements["tristrips"])
    if ignored_names := [repr(name) for name in elements if name not in read_names]:
        warn_about_file(path, f"element {', '.join(ignored_names)} is ignored: it has no triangles and no points")
    if mesh.faces is not None:
        if mesh.uv is None:
            mesh.uv = _stack_properties(mesh.vertex_properties, UV_PROPERTIES)
        select_color_source(path, mesh)
        _assign_textures(path, mesh, header.texture_references)
    return [mesh]


def _read_polygons(
    path: Path, mesh: MeshData, elements: dict[str, ElementData], records: Array, polygon_sizes: Array | None
) -> MeshData:
    """Complete `mesh`, whose faces are the fans of the element `face`, from their `records` (F,)."""
    assert mesh.faces is not None
    fans = Fans(None, None) if polygon_sizes is None else split_into_fans(path, polygon_sizes, "face {}".format)
    mesh.polygon_ids = fans.polygon_ids
    mesh.faces = to_faces(mesh.faces, len(mesh.vertices), fans.polygon_ids)
    mesh.face_properties = _get_scalar_properties(records)
    mesh.face_colors = _decode_colors(mesh.face_properties, elements["face"].element)
    corner_uv = None
    if elements.keys() >= MULTI_TEXTURE_ELEMENTS:
        with error_context("multi_texture elements"):
            corner_uv, mesh.face_properties["texnumber"] = _read_multi_texture(elements, fans)
    elif "texcoord" in (records.dtype.names or ()) and records.dtype["texcoord"].names:
        corner_uv = records["texcoord"]["f1"].reshape(-1, 2)
    if corner_uv is not None:
        mesh = assign_corner_attributes(mesh, uv=np.nan_to_num(corner_uv, posinf=0, neginf=0))
    if polygon_sizes is not None and mesh.faces is not None:
        mesh.faces = triangulate_concave_faces(mesh.vertices, mesh.faces, polygon_sizes)
    return mesh


def _read_multi_texture(elements: dict[str, ElementData], fans: Fans) -> tuple[Array, Array]:
    """Return the UV of each corner (3 F, 2), and each triangle's texture index (F,), which is -1 if it has none.

    Artec's scanners write these elements. `tx` is the index of a texture, and `tn` that of a face.
    """
    uv = np.column_stack([elements["multi_texture_vertex"].read_scalars(name) for name in "uv"])
    textured_faces = elements["multi_texture_face"]
    sizes, _ = elements["face"].read_lists(VERTEX_INDICES)
    lengths, uv_indices = textured_faces.read_lists("texture_vertex_indices")
    rows = np.arange(len(lengths))
    if "tn" in textured_faces.element.properties:
        face_indices = textured_faces.read_scalars("tn").astype(np.int64)
        rows = face_indices if face_indices.any() else rows  # Some writers leave it 0.
    if rows.min() < 0 or rows.max() >= len(sizes) or not np.array_equal(sizes[rows], lengths):
        raise Error("they do not match the faces")
    corner_indices = np.zeros(sizes.sum(), uv_indices.dtype)
    corner_indices[expand_ranges((np.cumsum(sizes) - sizes)[rows], lengths)] = uv_indices
    texture_indices = np.full(len(sizes), -1)
    texture_indices[rows] = textured_faces.read_scalars("tx") if "tx" in textured_faces.element.properties else 0
    corner_uv = uv[to_faces(fans.select_corners(corner_indices), len(uv), fans.polygon_ids).ravel()]
    return corner_uv, texture_indices if fans.polygon_ids is None else texture_indices[fans.polygon_ids]


def _append_strips(mesh: MeshData, strips: ElementData) -> None:
    """Append the triangles of `strips` to the faces of `mesh`. Each counts as one face of the file."""
    lengths, indices = strips.read_lists(VERTEX_INDICES)
    strip_starts = np.cumsum(lengths) - lengths
    faces, face_starts = triangulate_strips(indices, strip_starts)
    limits.check_limit(len(faces), limits.MAX_PRIMITIVE_COUNT, "triangles")
    faces = to_faces(faces, len(mesh.vertices))
    if mesh.faces is None:
        rows = strip_starts.searchsorted(face_starts, side="right") - 1
        scalar_names = [name for name, prop in strips.element.properties.items() if prop.length_dtype is None]
        mesh.faces = faces
        mesh.face_properties = {name: strips.read_scalars(name, rows) for name in scalar_names}
        mesh.face_colors = _decode_colors(mesh.face_properties, strips.element)
        return
    padding = (0, len(faces))
    mesh.faces = np.concatenate([mesh.faces, faces])
    mesh.face_properties = {name: np.pad(values, padding) for name, values in mesh.face_properties.items()}
    if mesh.face_colors is not None:
        white = 255 if mesh.face_colors.dtype == np.uint8 else 1
        mesh.face_colors = np.pad(mesh.face_colors, (padding, (0, 0)), constant_values=white)
    if mesh.polygon_ids is not None:
        mesh.polygon_ids = np.append(mesh.polygon_ids, mesh.polygon_ids[-1] + 1 + np.arange(len(faces)))


def _register_textures(path: Path, header: Header) -> None:
    for reference in header.texture_references:
        register_referenced_file(path.parent, reference)


def _get_scalar_properties(records: Array) -> dict[str, Array]:
    return {name: records[name] for name in records.dtype.names or () if not records.dtype[name].names}


def _stack_properties(properties: dict[str, Array], alternatives: tuple[tuple[str, ...], ...]) -> Array | None:
    """Stack the first of `alternatives` whose names are all in `properties` as columns, or return None."""
    for names in alternatives:
        if set(names) <= properties.keys():
            return np.column_stack([properties[name] for name in names])
    return None


def _decode_colors(properties: dict[str, Array], element: Element) -> Array | None:
    if (colors := _stack_properties(properties, COLOR_PROPERTIES)) is None:
        return None
    red_name = next(names[0] for names in COLOR_PROPERTIES if names[0] in properties)
    if element.properties[red_name].declared_dtype.kind == "f":
        return decode_file_colors(colors)
    if colors.max(initial=0) > 255:
        return decode_file_colors(colors, 65535)
    return np.clip(colors, 0, 255).astype(np.uint8)


def _decode_splat_colors(path: Path, properties: dict[str, Array]) -> Array | None:
    if (coefficients := _stack_properties(properties, (SPLAT_COLOR_PROPERTIES,))) is None:
        return None
    if "opacity" in properties or "scale_0" in properties:
        warn_about_file(path, "Gaussian splats are read as colored points, without their opacity, scale and rotation")
    return decode_file_colors(0.5 + SH_DC_FACTOR * coefficients, 1)


def _round_to_float32(vertices: Array) -> Array:
    """Round ASCII coordinates to their declared type, unless they are far from the origin, as map coordinates are."""
    with np.errstate(all="ignore"):
        lower, upper = compute_bounds(vertices)
        is_near_origin = np.abs([lower, upper]).max() < 16 * (upper - lower).max() < 1e30
        return vertices.astype(np.float32) if is_near_origin else vertices


def _assign_textures(path: Path, mesh: MeshData, texture_references: list[str]) -> None:
    """Group the faces of `mesh` by the property `texnumber`. A texture replaces the colors of its faces."""
    assert mesh.faces is not None
    if not texture_references or mesh.uv is None:
        return
    texture_indices = mesh.face_properties.get("texnumber", np.zeros(len(mesh.faces)))
    is_textured = (texture_indices >= 0) & (texture_indices < len(texture_references))
    used_indices, mesh.face_groups = np.unique(
        np.where(is_textured, texture_indices.astype(np.int64), -1), return_inverse=True
    )
    for index in used_indices:
        image = None if index < 0 else read_referenced_image(path, texture_references[index])
        mesh.groups.append(
            FaceGroup() if image is None else FaceGroup(Material(color=1, texture=image), has_colors=False)
        )
