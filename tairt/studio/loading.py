"""Creates a scene from a scene file, a model file or a sequence of model files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, Unpack, cast

import attrs
import numpy as np

from tairt.core import timing, validation
from tairt.core.arrays import compute_bounds
from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.core.types import Array, PathLike
from tairt.io.gltf.cameras_and_lights import CamerasAndLights
from tairt.io.gltf.contents import GLTF_SUFFIXES, read_contents
from tairt.io.input_files import get_suffix, register_input_file
from tairt.io.models.colmap_points import is_colmap_points
from tairt.io.models.load import MODEL_READERS, create_model, load_model, read_mesh_data
from tairt.io.models.scalars import apply_color_by
from tairt.io.scenes.ceng import read_ceng
from tairt.io.scenes.toml import read_toml
from tairt.scene.colorbar import Colorbar
from tairt.scene.instance import Instance, Model
from tairt.scene.instance_table import flatten_instances
from tairt.scene.lights import AmbientLight, to_environment
from tairt.scene.materials import AnyMaterial
from tairt.scene.scalar_field import ScalarField
from tairt.scene.scalars import list_scalar_fields
from tairt.scene.scene import Scene
from tairt.scene.settings import Settings
from tairt.scene.shapes import Points
from tairt.studio.demo_scene import demo
from tairt.studio.framing import select_extreme_points
from tairt.studio.materials import assign_materials, has_faces, warn_about_unused_wireframe
from tairt.studio.motion import compute_motion_hull
from tairt.studio.options import MODEL_OPTIONS, STUDIO_OPTIONS, ModelOptions, StudioOptions, check_option_names
from tairt.studio.scalars import (
    SCALE_CONFLICT_MESSAGE,
    create_colorbar,
    create_matte_material,
    interpolate_scalars,
    is_colorbar_requested,
    summarize_field,
)
from tairt.studio.studio import in_studio
from tairt.studio.viewpoint import aim_scene

SCENE_READERS = {".toml": lambda path: read_toml(path, _create_studio), ".xml": read_ceng, ".json": read_ceng}
LOAD_OPTIONS = (*MODEL_OPTIONS, *STUDIO_OPTIONS, "lights")
SCENE_FILE_OPTIONS = ("size", "integrator", "environment", "eye", "target", "fov")
SINGLE_FILE_OPTIONS = ("animation", "loop", "lights")
STUDIO_CAMERA_NAME = "camera"
INTERIOR_RADIANCE = 0.3
NUMBER_PATTERN = re.compile(r"(\d+)(?:\.(\d+))?")


class LoadOptions(ModelOptions, StudioOptions, total=False):
    """The keyword parameters of `load` and `load_sequence`."""

    lights: bool


def split_load_options(options: Mapping[str, object]) -> tuple[LoadOptions, dict[str, Any]]:
    """Split `options` into those of `load` and the rest."""
    load_options = {name: value for name, value in options.items() if name in LOAD_OPTIONS}
    other_options = {name: value for name, value in options.items() if name not in LOAD_OPTIONS}
    return cast(LoadOptions, load_options), other_options


def partition_options(options: LoadOptions, requires_color_by: bool = True) -> tuple[ModelOptions, StudioOptions]:
    """Validate `options`, and split them between `load_model` and `in_studio`."""
    check_option_names(options, LOAD_OPTIONS)
    # None selects the default, except that crease=None selects flat shading.
    values = {name: value for name, value in options.items() if value is not None or name == "crease"}
    if requires_color_by and "color_by" not in values and values.keys() & {"colormap", "range"}:
        raise Error("colormap and range need color_by")
    if isinstance(options.get("colorbar"), Colorbar) and values.keys() & {"colormap", "range"}:
        raise Error(SCALE_CONFLICT_MESSAGE)
    if "color" in values and "color_by" in values:
        raise Error("color cannot be combined with color_by")
    model_options = {name: value for name, value in values.items() if name in MODEL_OPTIONS}
    studio_options = {name: value for name, value in values.items() if name in STUDIO_OPTIONS}
    return cast(ModelOptions, model_options), cast(StudioOptions, studio_options)


@timing.measure_phase("load")
def load(path: PathLike, *, camera: str | int | None = None, **options: Unpack[LoadOptions]) -> Scene:
    """Read a TOML or CENG scene file, or read a model file and put it in a studio.

    options: those of `load_model` and `in_studio`. A scene file accepts only `size`, `integrator`, `environment`,
        `eye`, `target` and `fov`.
    camera: the name or the index of one of a glTF file's cameras, which replaces the studio's camera and floor.
    lights: an option that replaces the studio's lights and floor with a glTF file's punctual lights.
    """
    path = validation.to_path(path)
    suffix = get_suffix(path)
    model_options, studio_options = partition_options(options)
    gltf_option_names = _list_given_options({"camera": camera, **options}, ("camera", "lights"))
    if suffix in MODEL_READERS or is_colmap_points(path):
        if gltf_option_names and suffix not in GLTF_SUFFIXES:
            raise Error(f"{path}: {gltf_option_names[0]} applies only to glTF and GLB files")
        if gltf_option_names and (options.get("center") or options.get("unit")):
            raise Error(f"{path}: center and unit cannot be combined with {gltf_option_names[0]}")
        model = load_model(path, **model_options)
        scene = in_studio(model, **studio_options)
        if gltf_option_names:
            _replace_camera_and_lights(scene, path, model, camera, options)
        return scene
    with error_context(path):
        register_input_file(path)
        if suffix not in SCENE_READERS:
            raise make_unknown_name_error("format", suffix, [*MODEL_READERS, *SCENE_READERS])
        for name in (*model_options, *gltf_option_names, *studio_options):
            if name not in SCENE_FILE_OPTIONS:
                raise Error(f"the option {name} is for bare models, not for scene files")
    scene = SCENE_READERS[suffix](path)
    scene.settings = scene.settings.updated(integrator=studio_options.get("integrator"))
    if "environment" in studio_options:
        scene.environment = to_environment(studio_options["environment"])
    if "size" in studio_options:
        scene.resize(studio_options["size"])
    aim_scene(scene, options.get("eye"), options.get("target"), options.get("fov"))
    return scene


def _create_studio(table: dict[str, Any]) -> Scene:
    """Create the scene of a TOML file's `[studio]` table, which holds the arguments of `load` or of `demo`."""
    if "path" not in table:
        return demo(**table)
    if get_suffix(table["path"]) not in MODEL_READERS:
        raise Error(f"path: expected a model file, got {table['path'].name!r}")
    return load(**table)


def _list_given_options(options: Mapping[str, object], names: Iterable[str]) -> list[str]:
    return [name for name in names if options.get(name) is not None and options[name] is not False]


def _replace_camera_and_lights(
    scene: Scene, path: Path, model: Model, camera: str | int | None, options: LoadOptions
) -> None:
    points = compute_motion_hull(scene)
    source = CamerasAndLights(path, model, points)
    scene.floor = None  # The file's camera or lights may be below it.
    if camera is not None:
        source.set_camera(scene, camera, options.get("size"))
    with error_context("lights"):
        uses_lights = validation.to_boolean(options.get("lights") or False)
    if uses_lights:
        for light in scene.lights:
            scene.remove(light)
        if options.get("environment") is None:
            scene.environment = None
        source.add_lights(scene)
    elif camera is not None and options.get("environment") is None:
        lower, upper = compute_bounds(points)
        eye = scene.get_camera(None).eye
        if ((lower < eye) & (eye < upper)).all():  # The model may be a room that the studio's lights cannot enter.
            scene.add(AmbientLight(INTERIOR_RADIANCE))
    if camera is not None:  # This is last, so that moving the camera does not switch the ambient light.
        aim_scene(scene, options.get("eye"), options.get("target"), options.get("fov"), options.get("up") or "y")


def get_gltf_camera_name(path: PathLike, camera: object) -> str | None:
    """Return the `camera` argument of `load(path)` for a render of that file through `camera`."""
    path = validation.to_path(path)
    if get_suffix(path) not in GLTF_SUFFIXES or not isinstance(camera, str):
        return None
    return None if camera == STUDIO_CAMERA_NAME and camera not in read_contents(path).cameras else camera


def sort_naturally(paths: Iterable[Path]) -> list[Path]:
    """Sort `paths` by the values of their numbers: frame_2 before frame_10, and t_0.15 before t_0.2.

    Digits after a dot are a decimal fraction, unless one of the names shows that they are a counter by ending them
    in a zero, as run3.10 does. Fractions of a fixed width have the same order either way.
    """
    paths = list(paths)
    names = {path: str(path).lower() for path in paths}
    has_counter: dict[str, bool] = defaultdict(bool)  # By the text before the number.
    for name in names.values():
        for match in NUMBER_PATTERN.finditer(name):
            digits = match[2] or ""
            has_counter[name[: match.start()]] |= len(digits) > 1 and digits.endswith("0")

    def make_sort_key(path: Path) -> list[str | Decimal]:
        name = names[path]
        key: list[str | Decimal] = []
        offset = 0
        for match in NUMBER_PATTERN.finditer(name):
            digits = match[2] or "0"
            minor_value = Decimal(digits if has_counter[name[: match.start()]] else f"0.{digits}")
            key += [name[offset : match.start()], Decimal(match[1]), minor_value]
            offset = match.end()
        return [*key, name[offset:]]

    return sorted(paths, key=make_sort_key)


def find_model_files(paths: PathLike | Iterable[PathLike], recursive: bool = True) -> list[Path]:
    """Return `paths` with each directory replaced by its model files in natural order, except hidden files."""
    model_paths: list[Path] = []
    for path in map(validation.to_path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.is_dir():
            model_paths.append(path)
            continue
        entries = path.rglob("[!.]*") if recursive else path.glob("[!.]*")
        directory_paths = [entry for entry in entries if get_suffix(entry) in MODEL_READERS and entry.is_file()]
        if not directory_paths:
            raise Error(f"{path}: the directory has no models")
        model_paths += sort_naturally(directory_paths)
    if not model_paths:
        raise Error("paths: expected at least one model, got none")
    return model_paths


@attrs.define
class _SequenceSummary:
    """The properties of a sequence that must be the same in every frame."""

    hull_points: list[Array] = attrs.Factory(list)
    scalar_fields: list[ScalarField] = attrs.Factory(list)  # Each has only the extreme values of a shape.
    point_radius: float | None = None
    has_faces: bool = False
    empty_paths: set[Path] = attrs.Factory(set)
    point_cloud_paths: set[Path] = attrs.Factory(set)


def _summarize_sequence(paths: list[Path], options: ModelOptions) -> _SequenceSummary:
    summary = _SequenceSummary(point_radius=options.get("radius"))
    for path in paths:
        meshes = read_mesh_data(path, allow_empty=True, asset_root=options.get("asset_root"))
        if not meshes:  # For example, a simulation step before the first particle.
            summary.empty_paths.add(path)
            continue
        with error_context(path):
            model = create_model(meshes, radius=summary.point_radius)
            if (color_by := options.get("color_by")) is not None:
                summary.scalar_fields += map(
                    summarize_field, list_scalar_fields(apply_color_by(model, meshes, color_by))
                )
        summary.hull_points.append(select_extreme_points(flatten_instances([Instance(model)]).compute_hull_points()))
        summary.has_faces |= has_faces(model)
        if clouds := [part.shape for part in model.parts if isinstance(part.shape, Points)]:
            summary.point_cloud_paths.add(path)
            if summary.point_radius is None and clouds[0].radius.ndim == 0:
                summary.point_radius = float(clouds[0].radius)
    if not summary.hull_points:
        raise Error(f"{paths[0]}: no file of the sequence has faces or points")
    return summary


@attrs.define(eq=False)
class _SequenceCurve:
    """The model of each frame, which is read on demand. Only the most recent model stays in memory.

    frames: the path and the options of each frame, or None for an empty frame.
    """

    frames: list[tuple[Path, ModelOptions] | None]
    fps: float
    material: str | AnyMaterial | None
    color: object
    opacity: float | None
    wireframe: float | None
    _cache: tuple[int, Model] | None = attrs.field(default=None, init=False)

    def __call__(self, time: float) -> Model:
        index = min(max(int(time * self.fps + 1e-6), 0), len(self.frames) - 1)
        cache = self._cache
        if cache is None or cache[0] != index:
            frame = self.frames[index]
            with timing.measure_phase("load"):
                model = Model(()) if frame is None else load_model(frame[0], **frame[1])
            model = assign_materials(model, self.material, self.color, self.opacity, self.wireframe)
            cache = (index, interpolate_scalars(model))
            self._cache = cache
        return cache[1]


@timing.measure_phase("load")
def load_sequence(paths: PathLike | Iterable[PathLike], fps: float = 30, **options: Unpack[LoadOptions]) -> Scene:
    """Create a studio that shows one model file per frame, in natural order. `paths` may be a directory.

    The framing, the point radius and the range of `color_by` are the same in all frames. Each file is therefore read
    once now and again for its frame. fps: frames per second. options: those of `load`.
    """
    model_paths = sort_naturally(find_model_files(paths, recursive=False))
    model_options, studio_options = partition_options(options)
    for name in _list_given_options(options, SINGLE_FILE_OPTIONS):
        raise Error(f"the option {name} is for a single glTF file, not for a sequence")
    fps = Settings(fps=fps).fps
    summary = _summarize_sequence(model_paths, model_options)
    if summary.scalar_fields:
        colorbar = studio_options.get("colorbar")
        scale = create_colorbar(summary.scalar_fields, colorbar, options.get("colormap"), options.get("range"))
        model_options |= ModelOptions(colormap=scale.colormap, range=scale.range)
        if is_colorbar_requested(colorbar):
            studio_options["colorbar"] = scale
            studio_options.setdefault("material", create_matte_material())
    cloud_options = model_options | ModelOptions(radius=summary.point_radius)
    frames = [
        None
        if path in summary.empty_paths
        else (path, cloud_options if path in summary.point_cloud_paths else model_options)
        for path in model_paths
    ]

    wireframe = studio_options.pop("wireframe", None)
    if wireframe and not summary.has_faces:
        warn_about_unused_wireframe(wireframe)
    curve = _SequenceCurve(
        frames,
        fps,
        studio_options.pop("material", None),
        studio_options.pop("color", None),
        studio_options.pop("opacity", None),
        wireframe,
    )
    studio_options.setdefault("outline", np.concatenate(summary.hull_points))
    scene = in_studio(curve(0), **studio_options)
    scene.settings.fps = fps
    scene.duration = len(frames) / fps
    scene.animate(scene.instances[0], shape=curve)
    return scene
