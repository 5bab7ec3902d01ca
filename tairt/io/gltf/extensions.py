"""The version and the extensions that a glTF file needs."""

from pathlib import Path

from tairt.core.errors import Error
from tairt.io.gltf.container import Json
from tairt.io.gltf.materials import MATERIAL_EXTENSIONS
from tairt.io.parsing import warn_about_file

ANIMATION_POINTER = "KHR_animation_pointer"
DRACO = "KHR_draco_mesh_compression"
GPU_INSTANCING = "EXT_mesh_gpu_instancing"
LIGHTS = "KHR_lights_punctual"
MESH_QUANTIZATION = "KHR_mesh_quantization"
VARIANTS = "KHR_materials_variants"
VISIBILITY = "KHR_node_visibility"

SUPPORTED_EXTENSIONS = MATERIAL_EXTENSIONS | {
    ANIMATION_POINTER,
    DRACO,
    GPU_INSTANCING,
    LIGHTS,
    MESH_QUANTIZATION,
    VARIANTS,
    VISIBILITY,
}


def _format_unsupported_names(document: Json, key: str) -> str:
    names = dict.fromkeys(" ".join(name.split()) for name in document.get(key) or [])
    return ", ".join(name for name in names if name not in SUPPORTED_EXTENSIONS)


def check_compatibility(path: Path, document: Json) -> None:
    """Raise `Error` for another version or an unsupported required extension. An optional one gives a `Notice`."""
    asset = document.get("asset", {})
    version = str(asset.get("version", "2.0"))
    if version.partition(".")[0] != "2" or str(asset.get("minVersion", "2.0")) != "2.0":
        raise Error(f"glTF {asset.get('minVersion', version)!r} is not supported; the supported version is 2.0")
    if names := _format_unsupported_names(document, "extensionsRequired"):
        raise Error(f"extensionsRequired: {names} is not supported; export the model without it")
    if names := _format_unsupported_names(document, "extensionsUsed"):
        warn_about_file(path, f"extensionsUsed: {names} is not supported, and is ignored")
