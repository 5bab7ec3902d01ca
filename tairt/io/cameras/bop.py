"""Reads and formats BOP's scene_camera.json, which has OpenCV's conventions and translations in millimeters."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from tairt.core.errors import Error, error_context
from tairt.io.cameras.records import (
    PIXEL_CENTER,
    ImageSize,
    JsonObject,
    NamedCamera,
    get_array,
    get_size,
    read_image_size,
    register_images,
)
from tairt.io.input_files import read_text
from tairt.io.parsing import warn_about_file
from tairt.scene.camera import Camera
from tairt.scene.lens import LensModel

IMAGE_DIRECTORIES = ("rgb", "gray", "depth")
DATASET_CAMERA_FILE = "../../camera.json"  # relative to the directory of a scene


def format_bop_camera(camera: Camera, millimeters_per_unit: float) -> dict[str, list[float]]:
    """Return the entry of one image in scene_camera.json, without `depth_scale`."""
    if camera.orthographic or not camera.is_linear:
        lens = "distortion" if camera.model == LensModel.PINHOLE else f"the model {camera.model}"
        description = "is orthographic" if camera.orthographic else f"has {lens}"
        raise Error(f"BOP's cam_K describes only a pinhole without distortion, but the camera {description}")
    camera_from_world = camera.camera_from_world
    if np.linalg.det(camera_from_world) < 0:
        raise Error("BOP's cam_R_w2c must be a rotation, but the camera's pose is a reflection")
    return {
        "cam_K": camera.K.ravel().tolist(),
        "cam_R_w2c": camera_from_world[:3, :3].ravel().tolist(),
        "cam_t_w2c": (camera_from_world[:3, 3] * millimeters_per_unit).tolist(),
    }


def read_bop_cameras(path: Path, document: JsonObject, default_size: ImageSize | None) -> list[NamedCamera]:
    """Read the cameras of the file `path`, whose content is `document`, in the order of their image IDs."""
    image_directories = [path.parent / name for name in IMAGE_DIRECTORIES if (path.parent / name).is_dir()]
    default_size = _read_dataset_size(path.parent) or default_size
    cameras = []
    unposed_count = 0
    guessed_size = None
    for image_id in sorted(document, key=lambda key: key.zfill(20)):
        with error_context(f"image {image_id}"):
            entry = document[image_id]
            name = image_id.zfill(6)
            intrinsics = get_array(entry, "cam_K", 9).reshape(3, 3)
            size = read_image_size(register_images(image_directories, name)) or default_size or guessed_size
            if size is None:
                size = guessed_size = tuple(map(round, 2 * (intrinsics[:2, 2] + PIXEL_CENTER)))
            if "cam_R_w2c" in entry or "cam_t_w2c" in entry:
                pose = (get_array(entry, "cam_R_w2c", 9).reshape(3, 3), get_array(entry, "cam_t_w2c", 3))
            else:
                pose = (np.eye(3), np.zeros(3))
                unposed_count += 1
            cameras.append(NamedCamera(name, Camera.from_opencv(intrinsics, *pose, size)))
    if guessed_size:
        warn_about_file(path, f"no image gives the size, so {guessed_size} is assumed from cam_K; pass size")
    if unposed_count:
        warn_about_file(path, f"{unposed_count:,} images have no cam_R_w2c, so their world space is the camera's")
    return cameras


def _read_dataset_size(scene_directory: Path) -> ImageSize | None:
    """Return the image size in the data set's camera.json, if it has one."""
    with suppress(Error, ValueError, OSError):
        return get_size(json.loads(read_text(scene_directory / DATASET_CAMERA_FILE)), "width", "height")
    return None
