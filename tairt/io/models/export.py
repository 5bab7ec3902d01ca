"""Functions that the model writers share."""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np

from tairt.core.arrays import compute_bounds
from tairt.core.color import quantize_to_uint8
from tairt.core.types import Array
from tairt.io.images import encode_image
from tairt.io.models.vertex_order import reindex_mesh
from tairt.scene.base import list_field_names
from tairt.scene.instance import Model, Part, Shape
from tairt.scene.materials import AnyMaterial, Material, Unlit
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Points
from tairt.scene.textures import Texture


class EncodedModel(NamedTuple):
    files: dict[Path, bytes]  # The model file, then its side files.
    dropped_features: list[str]  # What the format cannot represent. Entries may repeat.


def get_positions(shape: Shape) -> Array:
    """Return the vertices (V, 3) of a mesh, or the centers (N, 3) of a point cloud."""
    assert isinstance(shape, Mesh | Points)
    return shape.vertices if isinstance(shape, Mesh) else shape.xyz


def list_materials(parts: Sequence[Part]) -> list[AnyMaterial]:
    """Return the distinct materials of `parts`, in order of first use."""
    return list(dict.fromkeys(part.material for part in parts if part.material))


def list_textures(materials: Iterable[AnyMaterial]) -> list[Texture]:
    """Return the distinct textures of `materials`, in order of first use. A material's `texture` is its first."""
    values = (value for material in materials for value in (material.texture, *_get_fields(material).values()))
    return list(dict.fromkeys(value for value in values if isinstance(value, Texture)))


def _get_fields(material: AnyMaterial) -> dict[str, Any]:
    return {name: getattr(material, name) for name in list_field_names(type(material))}


def convert_to_pbr(material: AnyMaterial) -> Material:
    """Return the metallic-roughness parameters of a material from a model file. `Unlit` gets the default ones."""
    if isinstance(material, Unlit):
        return Material(**_get_fields(material))
    assert isinstance(material, Material)
    return material


def get_uv_matrix(texture: Texture) -> Array:
    """Return the matrix (3, 3) that maps a mesh's (u, v, 1) to the coordinates of the image of `texture`."""
    transform = np.eye(2, 3) if texture.transform is None else texture.transform
    return np.vstack([texture.scale * transform, (0, 0, 1)])


class ImageEncoder:
    """Encodes each image as an 8-bit PNG once, and appends what that loses to `dropped_features`."""

    def __init__(self, dropped_features: list[str]) -> None:
        self._dropped_features = dropped_features
        # The key has the id of an image. The value keeps that image alive, so that its id is not reused.
        self._contents: dict[tuple[int, bool], tuple[object, bytes]] = {}

    def quantize_image(self, texture: Texture, is_color: bool) -> Array:
        """Return the uint8 pixels of `texture`. Floats become sRGB if `is_color`, except for their alpha."""
        pixels = np.asarray(texture.image)
        if pixels.dtype == np.uint8:
            return pixels
        self._dropped_features.append("the range and precision of floating-point textures")
        return np.dstack([quantize_to_uint8(pixels[..., :3], is_color), quantize_to_uint8(pixels[..., 3:], False)])

    def encode_png(self, texture: Texture, is_color: bool) -> bytes:
        key = (id(texture.image), is_color)
        if key not in self._contents:
            self._contents[key] = (texture.image, encode_image(self.quantize_image(texture, is_color), ".png"))
        return self._contents[key][1]


class SideFiles:
    """The PNG files beside a model. Equal images share a file."""

    def __init__(self, model_path: Path) -> None:
        self._model_path = model_path
        self._paths: dict[bytes, Path] = {}

    def add_png(self, content: bytes) -> str:
        """Return the name of the file with `content`."""
        name = f"{self._model_path.stem}_{len(self._paths)}.png"
        return self._paths.setdefault(content, self._model_path.with_name(name)).name

    def get_files(self) -> dict[Path, bytes]:
        return {path: content for content, path in self._paths.items()}


def is_exact_in_float32(vertices: Array) -> bool:
    """Return whether rounding to float32 moves `vertices` (V, 3) by at most 1e-6 of their largest extent."""
    max_error = np.abs(vertices - vertices.astype(np.float32)).max()
    return bool(max_error <= 1e-6 * np.ptp(compute_bounds(vertices), axis=0).max())


def flatten_model(
    model: Model, supported_fields: Collection[str], get_reference_texture: Callable[[AnyMaterial], Texture | None]
) -> tuple[list[Part], list[str]]:
    """Return the parts that a format without nodes stores, and the features that it drops.

    Such a format stores either meshes or points, only the material fields in `supported_fields`, and one UV set.
    That set becomes the image coordinates of the texture that `get_reference_texture` returns for the material.
    """
    parts = [part for part in model.parts if isinstance(part.shape, Mesh)] or list(model.parts)
    dropped_features = []
    if len({part.shape for part in model.parts}) < len(model.parts):
        dropped_features.append("instances (each becomes a copy)")
    defaults = _get_fields(Material(color=1))
    for material in list_materials(model.parts):
        if isinstance(material, Unlit):
            dropped_features.append("unlit shading")
        for name, value in _get_fields(material).items():
            is_default = np.array_equal(np.asarray(value), np.asarray(defaults.get(name, value)))
            if name not in supported_fields and not is_default:
                dropped_features.append(f"the materials' {name.replace('_', ' ')}")
    if len(parts) < len(model.parts):
        dropped_features.append("the points of a model that also has faces")
    for index, part in enumerate(parts):
        if isinstance(mesh := part.shape, Mesh):
            dropped_features += ["all UV sets but one"] if mesh.extra_uvs else []
            dropped_features += ["tangents"] if mesh.tangents is not None else []
            if part.material and (texture := get_reference_texture(part.material)):
                parts[index] = attrs.evolve(part, shape=_bake_uv_mapping(mesh, texture))
    return parts, dropped_features


def _bake_uv_mapping(mesh: Mesh, texture: Texture) -> Mesh:
    """Return `mesh` with the image coordinates of `texture` as its `uv`."""
    matrix = get_uv_matrix(texture)
    uv = mesh.extra_uvs[texture.uv_set - 1] if 0 < texture.uv_set <= len(mesh.extra_uvs) else mesh.uv
    if uv is None or (uv is mesh.uv and np.array_equal(matrix, np.eye(3))):
        return mesh
    return reindex_mesh(mesh, np.arange(len(mesh.vertices)), mesh.faces, uv=uv @ matrix[:2, :2].T + matrix[:2, 2])
