"""Reads the objects of a CENG scene, with their transformations."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tairt.core import transforms
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.io.models.load import load_mesh
from tairt.io.parsing import parse_numbers
from tairt.io.references import list_matching_files
from tairt.io.scenes.ceng_parser import Node
from tairt.scene.instance import Instance, Shape
from tairt.scene.materials import AnyMaterial
from tairt.scene.mesh import Mesh
from tairt.scene.scene import Scene
from tairt.scene.shapes import Plane, Sphere

# An object refers to a transformation by this prefix and an ID, such as "t1".
TRANSFORMATION_TAGS = {"t": "Translation", "s": "Scaling", "r": "Rotation", "c": "Composite"}


class _ResolvedObject(NamedTuple):
    shape: Shape
    material: AnyMaterial
    transform: Array


def add_objects(scene: Scene, root: Node, directory: Path, parse_material: Callable[[Node], AnyMaterial]) -> None:
    """Add an instance to `scene` for each object under `root`. PLY references are relative to `directory`."""
    reader = _ObjectReader(root, directory, parse_material)
    for node in root.find_section_entries("Objects"):
        shape, material, transform = reader.resolve_object(node)
        with error_context(node):
            instance = scene.add(shape, material, transform)
            if (displacement := node.parse_vector("MotionBlur", default=0)).any():
                _add_motion_blur(scene, instance, displacement)


def _add_motion_blur(scene: Scene, instance: Instance, displacement: Array) -> None:
    """Move `instance` by `displacement` (3,) while the shutter is open, from -0.5 to 0.5 seconds."""
    scene.settings.shutter = 1
    scene.animate(instance, translation=lambda time: displacement * (time + 0.5))


def _normalize_id(node_id: str) -> str:
    return node_id.lstrip("0")


def _index_by_id(nodes: list[Node], tag: str) -> dict[str, Node]:
    """Map each ID to the first node named `tag` that has it. The default ID is the node's 1-based position."""
    nodes_by_id: dict[str, Node] = {}
    for position, node in enumerate((node for node in nodes if node.tag.lower() == tag.lower()), 1):
        nodes_by_id.setdefault(_normalize_id(node["id"] or str(position)), node)
    return nodes_by_id


class _ObjectReader:
    """Resolves the references of objects. Each material, transformation and PLY file is read once."""

    def __init__(self, root: Node, directory: Path, parse_material: Callable[[Node], AnyMaterial]) -> None:
        self._directory = directory
        self._parse_material = parse_material
        objects = root.find_section_entries("Objects")
        self._base_nodes = _index_by_id(objects, "MeshInstance") | _index_by_id(objects, "Mesh")
        self._material_nodes = _index_by_id(root.find_section_entries("Materials"), "Material")
        transformations = root.find_section_entries("Transformations")
        self._transformation_nodes = {
            prefix: _index_by_id(transformations, tag) for prefix, tag in TRANSFORMATION_TAGS.items()
        }
        self._resolved_objects: dict[int, _ResolvedObject] = {}  # The key is id(node).
        self._get_material = functools.cache(self._read_material)
        self._get_transformation = functools.cache(self._read_transformation)
        self._get_ply_mesh = functools.cache(self._read_ply_mesh)
        with error_context("VertexData"):
            coordinates = parse_numbers(" ".join(node.text for node in root.find_children("VertexData")))
            if len(coordinates) % 3:
                raise Error(f"expected x y z triples, got {len(coordinates):,} numbers")
        self._vertices = coordinates.reshape(-1, 3)

    def resolve_object(self, node: Node) -> _ResolvedObject:
        """Resolve `node` and its chain of base meshes, iteratively because the chain may be long."""
        chain: dict[int, Node] = {}
        current: Node | None = node
        while current is not None and id(current) not in self._resolved_objects:
            if id(current) in chain:
                raise Error(f"{node}: the baseMeshId references form a cycle")
            chain[id(current)] = current
            current = self._find_base_node(current)
        base = None if current is None else self._resolved_objects[id(current)]
        for current in reversed(chain.values()):
            with error_context(current):
                base = self._resolved_objects[id(current)] = self._read_object(current, base)
        return self._resolved_objects[id(node)]

    def _find_base_node(self, node: Node) -> Node | None:
        if node.tag.lower() != "meshinstance":
            return None
        if (base_node := self._base_nodes.get(_normalize_id(node["baseMeshId"]))) is None:
            raise Error(f"{node}: there is no base mesh {node['baseMeshId']!r}")
        return base_node

    def _read_object(self, node: Node, base: _ResolvedObject | None) -> _ResolvedObject:
        transform = base.transform if base and node["resetTransform"].lower() != "true" else transforms.IDENTITY
        for reference in re.findall(r"[a-zA-Z]\d+|\S+", node.get_child_text("Transformations")):
            transform = self._get_transformation(reference) @ transform
        material_id = node.get_child_text("Material")
        material = base.material if base and not material_id else self._get_material(material_id)
        return _ResolvedObject(base.shape if base else self._read_shape(node), material, transform)

    def _read_material(self, material_id: str) -> AnyMaterial:
        if (node := self._material_nodes.get(_normalize_id(material_id))) is None:
            raise Error(f"there is no Material {material_id}" if material_id else "Material is missing")
        with error_context(node):
            return self._parse_material(node)

    def _read_transformation(self, reference: str) -> Array:
        prefix = reference[0].lower()
        if (node := self._transformation_nodes.get(prefix, {}).get(_normalize_id(reference[1:]))) is None:
            raise Error(f"there is no transformation {reference[:20]!r}")
        with error_context(node):
            match prefix:
                case "t":
                    return transforms.translate(node.parse_text(3))
                case "s":
                    return transforms.scale(node.parse_text(3))
                case "r":
                    degrees, *axis = node.parse_text(4)
                    return transforms.rotate(degrees, axis) if degrees else transforms.IDENTITY
            return node.parse_text(16).reshape(4, 4)

    def _read_shape(self, node: Node) -> Shape:
        match node.tag.lower():
            case "sphere":
                return Sphere(self._read_vertex(node, "Center"), node.parse_scalar("Radius"))
            case "plane":
                return Plane(self._read_vertex(node, "Point"), node.parse_vector("Normal"))
            case "triangle":
                return self._create_mesh(node.parse_vector("Indices"), is_smooth=False)
        faces = node.find_child("Faces") or Node("Faces")
        is_smooth = node["shadingMode"].lower() == "smooth"
        with error_context("Faces"):
            if faces["plyFile"]:
                return self._get_ply_mesh(faces["plyFile"], is_smooth)
            return self._create_mesh(parse_numbers(faces.text) + parse_numbers(faces["vertexOffset"]).sum(), is_smooth)

    def _read_vertex(self, node: Node, tag: str) -> Array:
        return self._vertices[self._to_vertex_indices(node.parse_vector(tag, 1))[0]]

    def _read_ply_mesh(self, reference: str, is_smooth: bool) -> Mesh:
        path = next(iter(list_matching_files(self._directory, reference)), self._directory / reference)
        mesh = load_mesh(path, crease=None)
        return Mesh(mesh.vertices, mesh.faces, is_smooth)

    def _create_mesh(self, vertex_ids: Array, is_smooth: bool) -> Mesh:
        if len(vertex_ids) % 3:
            raise Error(f"expected 3 indices for each face, got {len(vertex_ids):,} in total")
        used_indices, faces = np.unique(self._to_vertex_indices(vertex_ids), return_inverse=True)
        return Mesh(self._vertices[used_indices], faces.reshape(-1, 3), is_smooth)

    def _to_vertex_indices(self, vertex_ids: Array) -> Array:
        """Validate 1-based `vertex_ids`, which were parsed as floats, and convert them to 0-based indices."""
        vertex_count = len(self._vertices)
        is_valid = (vertex_ids >= 1) & (vertex_ids <= vertex_count) & (vertex_ids == np.floor(vertex_ids))
        if not is_valid.all():
            raise Error(f"there is no vertex {vertex_ids[~is_valid][0]:g}; VertexData has IDs 1 to {vertex_count:,}")
        return vertex_ids.astype(np.intp) - 1
