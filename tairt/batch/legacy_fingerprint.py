"""The fingerprints of the first release, whose manifest entries have no `arch`.

A fingerprint is the digest of a pickle, which contains module paths and attribute names. This module reproduces the
pickle of that release, so that its unfinished jobs keep their images. Where the pickles differ, the image is rendered
again; a difference never causes a wrong image to be reused.
"""

import copyreg
import pickle
from pathlib import Path
from typing import Any, ClassVar

import attrs

from tairt.batch.serialization import AssetRegistry, SerializedTask, compute_asset_digest
from tairt.batch.tasks import RenderTask
from tairt.io.images import load_pixels, read_image
from tairt.io.manifest import compute_digest
from tairt.scene.animation.tracks import Track
from tairt.scene.base import is_same_value
from tairt.scene.camera import Camera
from tairt.scene.instance import Instance
from tairt.scene.materials import Material, Phong, Unlit
from tairt.scene.mesh import Mesh
from tairt.scene.scene import Scene
from tairt.scene.settings import Settings
from tairt.scene.shapes import Points
from tairt.scene.textures import Texture

LEGACY_VERSION = b"0.1.0"
LEGACY_CLASS_PATHS = {RenderTask: ("tairt.jobs.shots", "Shot"), Track: ("tairt.scene.animation", "Track")}
# The released fields of each class that has gained fields since.
LEGACY_FIELDS: dict[type, str] = {
    Material: "texture alpha_cutoff wireframe wire_color color metallic roughness specular transmission ior "
    "emission absorption metallic_roughness_texture normal_texture emission_texture",
    Phong: "texture alpha_cutoff wireframe wire_color ambient diffuse specular exponent mirror extinction "
    "glass ior absorption schlick roughness",
    Unlit: "texture alpha_cutoff wireframe wire_color color",
    Texture: "image wrap filter scale",
    Mesh: "vertices faces smooth crease normals colors face_colors uv",
    Instance: "shape material transform label",
    Camera: "world_from_camera K size orthographic aperture focus samples",
    Points: "xyz radius colors",
    Settings: "integrator samples max_bounces seed denoise time_limit outputs background transparent exposure "
    "curve two_sided ray_offset fps shutter",
}
IGNORED_FIELDS = ("scalars",)  # later fields that do not affect an image


def _is_default(field: Any, value: object) -> bool:
    if field.default is attrs.NOTHING:
        return value is None or (isinstance(value, tuple) and not value)
    return is_same_value(value, field.converter(field.default) if field.converter else field.default)


def _get_legacy_state(value: Any) -> dict[str, object]:
    """Return the state of `value` without the later fields that have their defaults."""
    released_names = LEGACY_FIELDS[type(value)].split()
    fields = attrs.fields_dict(type(value))
    return {
        name: item
        for name, item in value.__getstate__().items()
        if name not in IGNORED_FIELDS
        and (name in released_names or not (name in fields and _is_default(fields[name], item)))
    }


class LegacyAssetRegistry(AssetRegistry):
    """Computes the digests of that release, in which a texture is an asset and an image file is its pixels."""

    asset_types = (*AssetRegistry.asset_types, Texture)

    def _compute_file_digest(self, path: Path) -> str:
        return compute_asset_digest([read_image(path)])

    def _get_state(self, asset: Any) -> dict[str, object]:
        state = _get_legacy_state(asset)
        return state | {"image": load_pixels(asset.image)} if isinstance(asset, Texture) else state


class _LegacyPickler(pickle._Pickler):
    """The pure-Python pickler, which unlike the C one can write the path of a class that does not exist."""

    # Taichi imports dill, which adds to and replaces entries of the inherited dispatch table.
    dispatch: ClassVar = {
        value_type: save for value_type, save in pickle._Pickler.dispatch.items() if save.__module__ == "pickle"
    } | {dict: pickle._Pickler.save_dict, type: pickle._Pickler.save_type}  # type: ignore[attr-defined]
    includes_scene_time = True

    def reducer_override(self, value: object) -> Any:
        state: dict[str, object]
        if isinstance(value, RenderTask):
            state = {name: getattr(value, name) for name in ("path", "scene", "camera", "settings", "depth_scale")}
        elif isinstance(value, Track):
            state = {"target": value.target, "name": value.name, "curve": value.curve, "keys": [], "pose": None}
        elif isinstance(value, Scene):
            state = {name.replace("_tracks", "tracks"): item for name, item in value.__getstate__().items()}
            state["tracks"] = list(value.tracks)
            time = state.pop("_time")
            if self.includes_scene_time:
                state["time"] = time
        elif type(value) in LEGACY_FIELDS:
            state = _get_legacy_state(value)
        else:
            return NotImplemented
        return copyreg.__newobj__, (type(value),), state  # type: ignore[attr-defined]

    def save_global(self, value: Any, name: str | None = None) -> None:
        if isinstance(value, type) and value in LEGACY_CLASS_PATHS:
            for text in LEGACY_CLASS_PATHS[value]:
                self.save(text)  # type: ignore[attr-defined]
            self.write(pickle.STACK_GLOBAL)  # type: ignore[attr-defined]
        else:
            super().save_global(value, name)  # type: ignore[misc]


class _UntimedLegacyPickler(_LegacyPickler):
    """For a scene whose time was never set, which had no attribute `time` in its state."""

    includes_scene_time = False


def matches_legacy_fingerprint(task: SerializedTask, fingerprint: str, registry: LegacyAssetRegistry) -> bool:
    """Return whether the first release computed `fingerprint` for `task`."""
    if task.frozen_task.annotator:
        return False
    pickler_classes = [_LegacyPickler, *([_UntimedLegacyPickler] if task.frozen_task.scene.time == 0 else [])]
    task = task.with_registry(registry)
    return any(
        compute_digest(LEGACY_VERSION + task.pickle_task(pickler_class, use_memo=False)) == fingerprint
        for pickler_class in pickler_classes
    )
