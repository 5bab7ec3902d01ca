"""Describes the data of a source file that a `Model` does not hold, and that no target format therefore receives."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from tairt.core.errors import error_context
from tairt.io.gltf.container import Json, read_document
from tairt.io.gltf.contents import GLTF_SUFFIXES, read_contents
from tairt.io.gltf.material_schema import VOLUME
from tairt.io.gltf.textures import get_extension
from tairt.io.input_files import get_suffix
from tairt.io.models.mesh_data import MeshData
from tairt.io.models.ply import SHAPE_PROPERTIES
from tairt.io.parsing import wrap_parse_errors

MAX_LISTED_NAME_COUNT = 5
CONSUMED_ATTRIBUTE_PREFIXES = ("POSITION", "NORMAL", "TANGENT", "TEXCOORD_", "COLOR_0", "JOINTS_", "WEIGHTS_")


def list_dropped_data(source: Path, meshes: list[MeshData]) -> list[str]:
    """Describe what the file `source` has besides the shapes and materials of its `meshes`. Entries may repeat."""
    descriptions = []
    for mesh in meshes:
        for name, values in (mesh.vertex_properties | mesh.face_properties).items():
            if name not in SHAPE_PROPERTIES and (name != "alpha" or np.ptp(values)):  # A constant alpha says nothing.
                descriptions.append(f"the property {name}")
        if mesh.faces is None and mesh.normals is not None:
            descriptions.append("the points' normals")
    if get_suffix(source) in GLTF_SUFFIXES:
        descriptions += _list_scene_data(source)
        with error_context(source), wrap_parse_errors("glTF"):
            descriptions += _list_unread_properties(read_document(source))
    return descriptions


def _format_names(noun: str, names: Collection[str]) -> str:
    listed_names = [repr(name) for name in names][:MAX_LISTED_NAME_COUNT]
    remainder = f" and {len(names) - len(listed_names)} more" if len(names) > len(listed_names) else ""
    return f"the {noun}{'s' * (len(names) > 1)} ({', '.join(listed_names)}{remainder})"


def _list_scene_data(source: Path) -> list[str]:
    contents = read_contents(source)
    named_entries: dict[str, Collection[str]] = {
        "animation": contents.animations,
        "camera": contents.cameras,
        "light": contents.lights,
        "material variant": contents.variants,
    }
    presence = {
        "skins (the default pose is written)": contents.skin_count > 0,
        "morph targets (their default weights are applied)": contents.morph_target_count > 0,
        "the scenes other than the default one": len(contents.scenes) > 1,
    }
    descriptions = [_format_names(noun, names) for noun, names in named_entries.items() if names]
    return descriptions + [description for description, is_present in presence.items() if is_present]


def _list_unread_properties(document: Json) -> list[str]:
    descriptions = ["the copyright notice"] if document.get("asset", {}).get("copyright") else []
    for material in document.get("materials", []):
        descriptions += ["occlusion textures"] if "occlusionTexture" in material else []
        descriptions += ["thickness textures"] if "thicknessTexture" in get_extension(material, VOLUME) else []
    attribute_names = dict.fromkeys(
        name
        for mesh in document.get("meshes", [])
        for primitive in mesh["primitives"]
        for name in primitive["attributes"]
        if not name.startswith(CONSUMED_ATTRIBUTE_PREFIXES)
    )
    return descriptions + ([_format_names("vertex attribute", attribute_names)] if attribute_names else [])
