"""Finds the camera file of a data set, and selects its reader."""

import json
import re
from pathlib import Path
from typing import Any

from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.core.types import PathLike
from tairt.io.cameras.bop import read_bop_cameras
from tairt.io.cameras.camera_path import read_camera_path
from tairt.io.cameras.colmap import read_colmap_cameras
from tairt.io.cameras.records import ImageSize, NamedCamera
from tairt.io.cameras.transforms_json import read_transforms
from tairt.io.input_files import get_suffix, read_text, register_input_file
from tairt.io.parsing import warn_about_file, wrap_parse_errors
from tairt.io.references import list_matching_files
from tairt.scene.camera import Camera, to_image_size

COLMAP_DIRECTORIES = ("sparse", "sparse/0", "colmap/sparse/0")
# The camera files of a directory, in order of precedence.
CAMERA_FILE_NAMES = (
    "cameras.txt",
    "cameras.bin",
    "transforms.json",
    "scene_camera.json",
    *(f"{directory}/cameras.{suffix}" for directory in COLMAP_DIRECTORIES for suffix in ("txt", "bin")),
)
STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)


def load_cameras(path: PathLike, size: tuple[int, int] | None = None) -> dict[str, Camera]:
    """Read the cameras of a data set, with their lenses, keyed by the path of each image without its suffix.

    The poses keep the world frame and the units of the file.

    path: a file of a binary or text COLMAP model; a transforms.json of NeRF, instant-ngp or nerfstudio; a camera path
        of nerfstudio; BOP's scene_camera.json; or the directory of a model or a data set.
    size: the (width, height) in pixels for a file that declares none. The default is the size of each image.
    """
    path = validation.to_path(path)
    with error_context("size"):
        size = None if size is None else to_image_size(size)
    with error_context(path):
        path = _find_camera_file(path) if path.is_dir() else register_input_file(path)
    entries = _read_json_cameras(path, size) if get_suffix(path) == ".json" else read_colmap_cameras(path)
    if not entries:
        raise Error(f"{path}: the file has no cameras")
    cameras: dict[str, Camera] = {}
    for index, (name, camera) in enumerate(entries):
        while name in cameras:
            name = f"{name}_{index}"
        cameras[name] = camera
    return cameras


def _find_camera_file(directory: Path) -> Path:
    for name in CAMERA_FILE_NAMES:
        if paths := list_matching_files(directory, name):
            if name.endswith(("0/cameras.txt", "0/cameras.bin")) and (paths[0].parents[1] / "1").is_dir():
                warn_about_file(directory, f"it has several COLMAP models; only {paths[0].parent} is read")
            return paths[0]
    if split_names := sorted(path.name for path in directory.glob("transforms_*.json")):
        raise Error(f"name one of the files {', '.join(split_names)}")
    raise Error(f"the directory has no {', '.join(CAMERA_FILE_NAMES[:4])} or sparse/0")


def _parse_json(text: str) -> Any:
    """Parse JSON that may have comments, as instant-ngp allows."""
    with wrap_parse_errors("JSON"):
        return json.loads(STRING_OR_COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text))


def _read_json_cameras(path: Path, size: ImageSize | None) -> list[NamedCamera]:
    with error_context(path):
        document = _parse_json(read_text(path))
        if isinstance(document, dict):
            if "frames" in document:
                return read_transforms(path, document, size)
            if "camera_path" in document:
                return read_camera_path(document)
            if all(key.isdecimal() for key in document):
                return read_bop_cameras(path, document, size)
        raise Error('expected an object with "frames" (NeRF), "camera_path" (nerfstudio), or image IDs as keys (BOP)')
