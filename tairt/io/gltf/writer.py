"""Encodes models as glTF or GLB."""

from pathlib import Path

import numpy as np

from tairt.core import transforms
from tairt.core.arrays import compute_bounds, normalize_rows
from tairt.core.interrupts import defer_interrupt
from tairt.core.types import Array
from tairt.io.gltf.constants import PrimitiveMode
from tairt.io.gltf.container import Json
from tairt.io.gltf.document_builder import DocumentBuilder
from tairt.io.gltf.material_writer import MaterialWriter, count_uv_sets
from tairt.io.method_cache import cache_method
from tairt.io.models.export import EncodedModel, ImageEncoder, get_positions, is_exact_in_float32
from tairt.io.models.vertex_order import convert_to_vertex_colors, is_in_file_order
from tairt.scene.instance import Model, Part
from tairt.scene.materials import AnyMaterial, Material
from tairt.scene.mesh import Mesh, compute_face_normals
from tairt.scene.shapes import Points

MAX_SHEAR_COSINE = 1e-6  # Axes whose cosine is smaller are orthogonal within the precision of float32.
DEFAULT_MATERIAL = Material(color=1)  # For vertex opacity, which only the alpha mode of a material enables.


def encode_gltf(model: Model, path: Path) -> EncodedModel:
    """Encode `model` as the self-contained glTF or GLB file `path`, with one root node for each part."""
    dropped_features: list[str] = []
    if not is_in_file_order(model.parts):
        dropped_features.append("the order of faces and vertices across materials")
    document = DocumentBuilder()
    writer = _NodeWriter(document, MaterialWriter(document, ImageEncoder(dropped_features), dropped_features))
    node_indices = [writer.add_node(part) for part in model.parts]
    content = document.encode_document(node_indices, is_binary=path.suffix.lower() == ".glb")
    return EncodedModel({path: content}, dropped_features)


def _decompose_linear_map(linear: Array) -> Json:
    """Return the `rotation` and the `scale` of a node for an invertible matrix (3, 3) with orthogonal columns."""
    with defer_interrupt():
        from trimesh.transformations import quaternion_from_matrix

    scale = np.linalg.norm(linear, axis=0) * (np.sign(np.linalg.det(linear)), 1, 1)
    rotation = np.eye(4)
    rotation[:3, :3] = linear / scale
    return {"rotation": np.roll(quaternion_from_matrix(rotation), -1).clip(-1, 1).tolist(), "scale": scale.tolist()}


def _normalize_with_fallback(vectors: Array, fallback: Array) -> Array:
    """Scale `vectors` (N, 3) to unit length, which glTF requires. A zero row takes that of `fallback` (N, 3)."""
    vectors = normalize_rows(vectors.astype(np.float64))
    return np.where(vectors.any(axis=1, keepdims=True), vectors, fallback)


def _build_frame_attributes(mesh: Mesh) -> dict[str, Array]:
    """Return NORMAL and TANGENT, if `mesh` has them."""
    if mesh.normals is None:
        return {}
    face_normals = np.zeros_like(mesh.vertices)
    if not mesh.normals.any(axis=1).all():
        np.add.at(face_normals, mesh.faces, compute_face_normals(mesh.vertices, mesh.faces)[:, None])
    normals = _normalize_with_fallback(mesh.normals, _normalize_with_fallback(face_normals, np.eye(3)[2]))
    if mesh.tangents is None:
        return {"NORMAL": normals}
    perpendiculars = normalize_rows(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
    directions = _normalize_with_fallback(mesh.tangents[:, :3], perpendiculars)
    return {"NORMAL": normals, "TANGENT": np.column_stack([directions, np.where(mesh.tangents[:, 3] < 0, -1, 1)])}


def _build_color_attributes(shape: Mesh | Points) -> dict[str, Array]:
    colors = shape.colors
    if isinstance(shape, Mesh) and shape.opacity is not None:
        colors = np.column_stack([np.ones_like(shape.vertices) if colors is None else colors, shape.opacity])
    return {} if colors is None else {"COLOR_0": np.clip(colors, 0, 1)}


def _build_uv_attributes(shape: Mesh | Points, required_set_count: int) -> dict[str, Array]:
    uv_sets = [shape.uv, *shape.extra_uvs] if isinstance(shape, Mesh) and shape.uv is not None else []
    while len(uv_sets) < required_set_count:  # The renderer reads these values for a missing set.
        uv_sets.append(uv_sets[0] if uv_sets else np.zeros((len(get_positions(shape)), 2)))
    return {f"TEXCOORD_{index}": uv * (1, -1) + (0, 1) for index, uv in enumerate(uv_sets)}


class _NodeWriter:
    """Adds the parts of a model to a document. Instances share their mesh."""

    def __init__(self, document: DocumentBuilder, materials: MaterialWriter) -> None:
        self._document = document
        self._materials = materials
        self._get_mesh = cache_method(self._add_mesh)

    def add_node(self, part: Part) -> int:
        """Add `part`, and return the index of its root node."""
        mesh_index, origin = self._get_mesh(part.shape, part.material)
        matrix = part.model_from_shape @ transforms.translate(origin)
        linear = matrix[:3, :3]
        node: Json = {"mesh": mesh_index}
        axes = normalize_rows(linear.T)
        if np.abs(axes @ axes.T - np.eye(3)).max() > MAX_SHEAR_COSINE:
            # A node cannot shear, but a scaled parent of a rotated child can.
            outer_rotation, scale, inner_rotation = np.linalg.svd(linear)
            node = {"children": [self._document.append_entry("nodes", node | _decompose_linear_map(inner_rotation))]}
            linear = outer_rotation * scale
        node |= {"translation": matrix[:3, 3].tolist(), **_decompose_linear_map(linear)}
        return self._document.append_entry("nodes", node)

    def _add_mesh(self, shape: Mesh | Points, material: AnyMaterial | None) -> tuple[int, Array]:
        """Return the mesh index, and the origin (3,) that its positions are relative to.

        A nonzero origin, which the node adds back, preserves the precision of map coordinates in float32.
        """
        primitive: Json = {"mode": PrimitiveMode.POINTS}
        attributes = {}
        if isinstance(shape, Mesh):
            shape = convert_to_vertex_colors(shape)
            primitive = {"mode": PrimitiveMode.TRIANGLES, "indices": self._document.add_accessor(shape.faces.ravel())}
            attributes = _build_frame_attributes(shape)
            material = material or (None if shape.opacity is None else DEFAULT_MATERIAL)
        positions = get_positions(shape)
        origin = np.zeros(3) if is_exact_in_float32(positions) else compute_bounds(positions).mean(axis=0)
        attributes["POSITION"] = positions - origin
        attributes |= _build_color_attributes(shape)
        attributes |= _build_uv_attributes(shape, count_uv_sets(material) if material else 0)
        primitive["attributes"] = {name: self._document.add_accessor(array) for name, array in attributes.items()}
        if material:
            primitive["material"] = self._materials.get_material_index(material, shape)
        return self._document.append_entry("meshes", {"primitives": [primitive]}), origin
