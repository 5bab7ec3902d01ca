"""What a viewer shows: a file, the files of a directory, or an object of the program."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from tairt.core.errors import Error, error_context
from tairt.io.gltf.contents import GLTF_SUFFIXES, read_contents
from tairt.io.input_files import get_stem, get_suffix, read_prefix
from tairt.io.models.load import MODEL_READERS
from tairt.io.models.ply import SHAPE_PROPERTIES
from tairt.io.models.ply_header import MAX_HEADER_BYTES, parse_header
from tairt.scene.base import is_same_value
from tairt.scene.scene import Scene
from tairt.studio.demo_scene import demo
from tairt.studio.loading import (
    LOAD_OPTIONS,
    SCENE_FILE_OPTIONS,
    SCENE_READERS,
    get_gltf_camera_name,
    load,
    sort_naturally,
    split_load_options,
)
from tairt.studio.options import STUDIO_OPTIONS
from tairt.studio.studio import in_studio

type Options = Mapping[str, Any]  # The keyword options of `tairt.render`, by name.

GLTF_OPTIONS = ("animation", "loop", "variant", "lights")
ENVIRONMENT_SUFFIXES = (".exr", ".hdr")
MAX_ENVIRONMENT_COUNT = 50


def are_same_options(first: Options, second: Options) -> bool:
    """Compare options whose values may be arrays."""
    return first.keys() == second.keys() and all(is_same_value(first[name], second[name]) for name in first)


class SourceType(Enum):
    MODEL_FILE = auto()
    SCENE_FILE = auto()
    DEMO = auto()
    MODEL_OBJECT = auto()
    SCENE_OBJECT = auto()


@dataclass(frozen=True)
class SourceContents:
    """The names that a source offers for `color_by`, `animation`, `variant`, `camera` and `environment`."""

    properties: list[str] = field(default_factory=list)
    animations: list[str] = field(default_factory=list)
    variants: list[str] = field(default_factory=list)
    cameras: list[str] = field(default_factory=list)
    environments: list[Path] = field(default_factory=list)
    has_lights: bool = False


@dataclass(frozen=True, eq=False)
class Source:
    """value: the absolute path of a file, a `Scene`, the argument of `in_studio`, or None for the demo."""

    value: Any

    @property
    def path(self) -> Path | None:
        return self.value if isinstance(self.value, Path) else None

    @functools.cached_property
    def type(self) -> SourceType:
        if self.path:
            return SourceType.SCENE_FILE if get_suffix(self.path) in SCENE_READERS else SourceType.MODEL_FILE
        if self.value is None:
            return SourceType.DEMO
        return SourceType.SCENE_OBJECT if isinstance(self.value, Scene) else SourceType.MODEL_OBJECT

    @property
    def has_studio(self) -> bool:
        return self.type not in (SourceType.SCENE_FILE, SourceType.SCENE_OBJECT)

    @property
    def is_gltf(self) -> bool:
        return self.path is not None and get_suffix(self.path) in GLTF_SUFFIXES

    @property
    def stem(self) -> str:
        """The name of an image of this source, without a suffix."""
        return get_stem(self.path) if self.path else "demo" if self.type is SourceType.DEMO else "scene"

    def accepts_option(self, name: str) -> bool:
        """Return whether the option `name` applies to this source."""
        if name not in LOAD_OPTIONS:
            return True
        match self.type:
            case SourceType.MODEL_FILE:
                return self.is_gltf or name not in GLTF_OPTIONS
            case SourceType.SCENE_FILE:
                return name in SCENE_FILE_OPTIONS
            case SourceType.SCENE_OBJECT:
                return name in ("size", "integrator")
        return name in STUDIO_OPTIONS

    def get_load_options(self, options: Options) -> dict[str, Any]:
        """Return those of `options` that `create_scene` reads."""
        load_options: dict[str, Any] = {} if isinstance(self.value, Scene) else dict(split_load_options(options)[0])
        if self.is_gltf and "camera" in options:
            load_options["camera"] = options["camera"]
        return load_options

    def create_scene(self, options: Options) -> Scene:
        """Return the scene that `tairt.render` would render with `options`."""
        load_options = self.get_load_options(options)
        if self.path:
            camera_name = get_gltf_camera_name(self.path, load_options.pop("camera", None))
            return load(self.path, camera=camera_name, **load_options)
        if self.type is SourceType.DEMO:
            return demo(**load_options)
        return self.value if isinstance(self.value, Scene) else in_studio(self.value, **load_options)

    def read_contents(self) -> SourceContents:
        """Read the names from the file's header, and find the environment images in its directory."""
        if not (path := self.path):
            return SourceContents()
        siblings = (entry for entry in path.parent.glob("[!.]*") if entry.suffix.lower() in ENVIRONMENT_SUFFIXES)
        environments = sort_naturally(siblings)[:MAX_ENVIRONMENT_COUNT]
        if self.is_gltf:
            gltf = read_contents(path)
            animations = list(gltf.animations)
            return SourceContents([], animations, gltf.variants, gltf.cameras, environments, bool(gltf.lights))
        properties = _list_ply_properties(path) if get_suffix(path) == ".ply" else []
        return SourceContents(properties, environments=environments)


def _list_ply_properties(path: Path) -> list[str]:
    with error_context(path):
        elements = parse_header(read_prefix(path, MAX_HEADER_BYTES)).elements
    return [
        name
        for element_name, element in elements.items()
        for name, ply_property in element.properties.items()
        if element_name in ("vertex", "face") and ply_property.length_dtype is None and name not in SHAPE_PROPERTIES
    ]


def make_absolute(path: str | os.PathLike[str]) -> Path:
    """Return `path` from the root, with its directories resolved. A link to a file keeps its name and directory."""
    path = Path(path)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


@dataclass(frozen=True, eq=False)
class Directory:
    """paths: the files that the page may open, by their path relative to `root`, in natural order."""

    root: Path
    paths: Mapping[str, Path]

    @functools.cached_property
    def choices(self) -> list[tuple[str, str]]:
        return [(name, name) for name in self.paths]


def scan_directory(root: Path) -> Directory:
    """Find the models and TOML scenes in and below `root`, or without any, the other scene files."""
    paths: list[Path] = []
    for parent, directory_names, file_names in root.walk():
        directory_names[:] = [name for name in directory_names if not name.startswith(".")]
        paths += [parent / name for name in file_names if not name.startswith(".")]
    # Most JSON and XML files next to models are not scenes.
    for suffixes in ({*MODEL_READERS, ".toml"}, set(SCENE_READERS)):
        if source_paths := [path for path in paths if get_suffix(path) in suffixes and path.is_file()]:
            return Directory(root, {path.relative_to(root).as_posix(): path for path in sort_naturally(source_paths)})
    raise Error(f"{root}: the directory has no models and no scene files")
