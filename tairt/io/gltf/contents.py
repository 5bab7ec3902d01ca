"""What a glTF file holds besides its meshes and materials, read from its JSON alone."""

from pathlib import Path
from typing import NamedTuple

from tairt.core.errors import error_context
from tairt.io.gltf.animations import list_animation_names, round_key_time
from tairt.io.gltf.container import Json, read_document
from tairt.io.gltf.document import get_entry, make_unique_names
from tairt.io.gltf.extensions import LIGHTS, VARIANTS
from tairt.io.gltf.nodes import count_morph_targets, list_scene_nodes
from tairt.io.gltf.textures import get_extension
from tairt.io.parsing import wrap_parse_errors

GLTF_SUFFIXES = (".gltf", ".glb")


class GltfContents(NamedTuple):
    """The names that `animation`, `camera` and `variant` accept, and those of the lights and the scenes.

    animations: the duration of each, in seconds. cameras, lights: those of the default scene.
    """

    animations: dict[str, float]
    cameras: list[str]
    lights: list[str]
    variants: list[str]
    scenes: list[str]
    skin_count: int
    morph_target_count: int
    document: Json


class NodeComponent(NamedTuple):
    """A camera or a light, with the JSON `entry` that defines it, at the node `node_index`."""

    node_index: int
    entry: Json


def _name_components(document: Json, components: list[NodeComponent]) -> dict[str, NodeComponent]:
    names = [document["nodes"][index].get("name") or entry.get("name") for index, entry in components]
    return dict(zip(make_unique_names(names), components, strict=True))


def find_cameras(document: Json) -> dict[str, NodeComponent]:
    """Return the cameras of the default scene, each by the name of its node or else its own."""
    components = [
        NodeComponent(index, get_entry(document, "cameras", document["nodes"][index]["camera"]))
        for index in list_scene_nodes(document)
        if "camera" in document["nodes"][index]
    ]
    return _name_components(document, components)


def find_lights(document: Json) -> dict[str, NodeComponent]:
    """Return the punctual lights of the default scene, each by the name of its node or else its own."""
    components = [
        NodeComponent(index, get_entry(get_extension(document, LIGHTS), "lights", extension["light"]))
        for index in list_scene_nodes(document)
        if (extension := get_extension(document["nodes"][index], LIGHTS))
    ]
    return _name_components(document, components)


def list_variant_names(document: Json) -> list[str]:
    return make_unique_names([variant.get("name") for variant in get_extension(document, VARIANTS).get("variants", [])])


def _get_duration(document: Json, animation: Json) -> float:
    """Return the time of the last key, which an input accessor must state as its `max`."""
    accessors = [get_entry(document, "accessors", sampler["input"]) for sampler in animation.get("samplers", [])]
    return round_key_time(max((accessor.get("max", [0])[0] for accessor in accessors), default=0))


def read_contents(path: Path) -> GltfContents:
    """Summarize the glTF or GLB file `path` without reading its buffers."""
    with error_context(path), wrap_parse_errors("glTF"):
        document = read_document(path)
        durations = [_get_duration(document, animation) for animation in document.get("animations", [])]
        return GltfContents(
            animations=dict(zip(list_animation_names(document), durations, strict=True)),
            cameras=list(find_cameras(document)),
            lights=list(find_lights(document)),
            variants=list_variant_names(document),
            scenes=make_unique_names([scene.get("name") for scene in document.get("scenes", [])]),
            skin_count=len(document.get("skins", [])),
            morph_target_count=sum(map(count_morph_targets, document.get("meshes", []))),
            document=document,
        )
