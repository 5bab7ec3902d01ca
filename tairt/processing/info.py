"""Computes the statistics of a model file."""

from collections import defaultdict
from typing import NotRequired, TypedDict

import numpy as np

from tairt.core import transforms, validation
from tairt.core.arrays import group_equal_rows
from tairt.core.types import PathLike
from tairt.io.gltf.contents import GLTF_SUFFIXES, read_contents
from tairt.io.input_files import get_suffix
from tairt.io.models.export import list_materials, list_textures
from tairt.io.models.load import load_model
from tairt.scene.instance import Model, Part, merge_parts
from tairt.scene.mesh import Mesh, compute_face_normals
from tairt.scene.normalization import compute_model_bounds
from tairt.scene.shapes import Points


class ModelInfo(TypedDict):
    """The result of `info`, which documents the keys."""

    triangles: int
    points: int
    area: float
    bounds: list[list[float]]
    materials: int
    textures: int
    closed: bool
    degenerate_faces: int
    animations: NotRequired[dict[str, float]]
    cameras: NotRequired[list[str]]
    lights: NotRequired[list[str]]
    variants: NotRequired[list[str]]


def info(path: PathLike, *, asset_root: PathLike | None = None) -> ModelInfo:
    """Compute the statistics of a model file, in the file's units and coordinate frame, counting every instance.

    asset_root: a further directory that the references in the file may lead to.

    Returns a JSON-serializable dictionary with these keys:

    triangles, points: the number of each primitive.
    area: the total area of the triangles.
    bounds: the lower and the upper corner of the axis-aligned bounding box, as nested lists (2, 3).
    materials, textures: the number of distinct ones.
    closed: whether there are triangles, and every edge belongs to an even number of them.
    degenerate_faces: the number of triangles with zero area.
    animations: the duration of each clip in seconds, by name; present only for a glTF file that has any.
    cameras, lights, variants: their names; likewise only if present.
    """
    path = validation.to_path(path)
    model = load_model(path, asset_root=asset_root)
    triangle_count = point_count = degenerate_count = 0
    area = 0.0
    for part in model.parts:
        if isinstance(part.shape, Points):
            point_count += len(part.shape.xyz)
        elif isinstance(part.shape, Mesh):
            vertices = transforms.transform_points(part.model_from_shape, part.shape.vertices)
            face_areas = np.linalg.norm(compute_face_normals(vertices, part.shape.faces), axis=1) / 2
            triangle_count += len(face_areas)
            degenerate_count += int((face_areas == 0).sum())
            area += float(face_areas.sum())
    statistics = ModelInfo(
        triangles=triangle_count,
        points=point_count,
        area=area,
        bounds=compute_model_bounds(model).tolist(),
        materials=len(list_materials(model.parts)),
        textures=len(list_textures(list_materials(model.parts))),
        closed=_is_model_closed(model),
        degenerate_faces=degenerate_count,
    )
    if get_suffix(path) in GLTF_SUFFIXES:
        contents = read_contents(path)
        for key in ("animations", "cameras", "lights", "variants"):
            if names := getattr(contents, key):
                statistics[key] = names
    return statistics


def _is_model_closed(model: Model) -> bool:
    # Meshes with the same transform are checked together, because a node's surface may be split by material.
    meshes_by_transform = defaultdict(list)
    for part in model.parts:
        if isinstance(part.shape, Mesh):
            meshes_by_transform[part.model_from_shape.tobytes()].append(part.shape)
    distinct_groups = dict.fromkeys(map(tuple, meshes_by_transform.values()))
    return bool(distinct_groups) and all(map(_is_surface_closed, distinct_groups))


def _is_surface_closed(meshes: tuple[Mesh, ...]) -> bool:
    """Return whether every edge has an even number of faces, after merging vertices with equal positions."""
    mesh = merge_parts([Part(mesh, None, transforms.IDENTITY) for mesh in meshes])
    assert isinstance(mesh, Mesh)
    _, vertex_groups = group_equal_rows(mesh.vertices)
    edge_starts = vertex_groups[mesh.faces]
    edge_ends = np.roll(edge_starts, 1, axis=1)
    edge_keys = np.minimum(edge_starts, edge_ends) * len(mesh.vertices) + np.maximum(edge_starts, edge_ends)
    edge_keys = np.sort(edge_keys[edge_starts != edge_ends])
    return len(edge_keys) > 0 and np.array_equal(edge_keys[0::2], edge_keys[1::2])
