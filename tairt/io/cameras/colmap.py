"""Reads the cameras of COLMAP's sparse models, binary or text."""

import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tairt.core import quaternions, validation
from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.core.types import Array
from tairt.io.cameras.colmap_files import BinaryReader, iterate_lines
from tairt.io.cameras.records import (
    ImageSize,
    NamedCamera,
    build_intrinsics,
    get_camera_name,
    order_coefficients,
    register_images,
)
from tairt.io.input_files import get_suffix, read_bytes
from tairt.io.parsing import parse_numbers, wrap_parse_errors
from tairt.io.references import list_matching_files
from tairt.scene.camera import Camera
from tairt.scene.lens import LensModel


class _CameraModel(NamedTuple):
    lens_model: LensModel | None  # None if it is not supported
    parameter_names: str


# In the order of their IDs in cameras.bin.
CAMERA_MODELS = {
    "SIMPLE_PINHOLE": _CameraModel(LensModel.PINHOLE, "f cx cy"),
    "PINHOLE": _CameraModel(LensModel.PINHOLE, "fx fy cx cy"),
    "SIMPLE_RADIAL": _CameraModel(LensModel.PINHOLE, "f cx cy k1"),
    "RADIAL": _CameraModel(LensModel.PINHOLE, "f cx cy k1 k2"),
    "OPENCV": _CameraModel(LensModel.PINHOLE, "fx fy cx cy k1 k2 p1 p2"),
    "OPENCV_FISHEYE": _CameraModel(LensModel.FISHEYE, "fx fy cx cy k1 k2 k3 k4"),
    "FULL_OPENCV": _CameraModel(LensModel.PINHOLE, "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6"),
    "FOV": _CameraModel(None, "fx fy cx cy omega"),
    "SIMPLE_RADIAL_FISHEYE": _CameraModel(LensModel.FISHEYE, "f cx cy k1"),
    "RADIAL_FISHEYE": _CameraModel(LensModel.FISHEYE, "f cx cy k1 k2"),
    "THIN_PRISM_FISHEYE": _CameraModel(LensModel.FISHEYE, "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1"),
    "RAD_TAN_THIN_PRISM_FISHEYE": _CameraModel(None, "fx fy cx cy k0 k1 k2 k3 k4 k5 p0 p1 s0 s1 s2 s3"),
}
# The conventional image directories, relative to a model in `.`, `sparse`, `sparse/0` or `colmap/sparse/0`.
IMAGE_DIRECTORIES = (".", "images", "../images", "../../images", "../../../images")
KEYPOINT_BYTES = 24
POSE_FIELD_COUNT = 10
NUMBERS = re.compile(r"[-+.\deE\s]*")


class _CameraRecord(NamedTuple):
    location: str
    model_name: str
    size: ImageSize
    parameters: list[float]


class _ImageRecord(NamedTuple):
    location: str
    pose: Array  # (7,): the quaternion (w, x, y, z) and the translation of the camera from the world
    camera_id: int
    name: str


def _read_binary_cameras(content: bytes) -> Iterator[tuple[int, _CameraRecord]]:
    reader = BinaryReader(content)
    for location in reader.iterate_records():
        with error_context(location):
            camera_id, model_id, width, height = reader.read_values("IIQQ")
            if model_id >= len(CAMERA_MODELS):
                raise Error(f"unknown camera model ID {model_id}")
            model_name = list(CAMERA_MODELS)[model_id]
            parameters = reader.read_values("d" * len(CAMERA_MODELS[model_name].parameter_names.split()))
        yield camera_id, _CameraRecord(location, model_name, (width, height), list(parameters))


def _read_text_cameras(content: bytes) -> Iterator[tuple[int, _CameraRecord]]:
    for location, line in iterate_lines(content):
        if line:
            with error_context(location), wrap_parse_errors("camera"):
                camera_id, model_name, width, height, parameter_text = line.partition("#")[0].split(maxsplit=4)
                parameters = parse_numbers(parameter_text).tolist()
                yield int(camera_id), _CameraRecord(location, model_name.upper(), (int(width), int(height)), parameters)


def _read_binary_images(content: bytes) -> Iterator[_ImageRecord]:
    reader = BinaryReader(content)
    for location in reader.iterate_records():
        with error_context(location):
            _, *pose, camera_id = reader.read_values("I7dI")
            name = reader.read_string()
            reader.skip_bytes(KEYPOINT_BYTES * reader.read_values("Q")[0])
        yield _ImageRecord(location, np.array(pose), camera_id, name)


def _starts_with_pose(fields: list[str]) -> bool:
    """Return whether numeric `fields` start with an image ID and a unit quaternion."""
    return fields[0].isdecimal() and math.isclose(math.hypot(*parse_numbers(" ".join(fields[1:5]))), 1, rel_tol=0.01)


def _read_text_images(content: bytes) -> Iterator[_ImageRecord]:
    """Read the first line of each image. The second lists keypoints as "x y id", and may be empty or absent."""
    expects_keypoints = False
    for (_, previous_line), (location, line) in itertools.pairwise([("", ""), *iterate_lines(content)]):
        if not line:
            continue
        with error_context(location), wrap_parse_errors("image pose"):
            fields = line.split(maxsplit=POSE_FIELD_COUNT - 1)  # the name may have spaces, and may be numeric
            is_keypoints = False
            if expects_keypoints and NUMBERS.fullmatch(line):
                is_keypoints = not _starts_with_pose(fields) or (bool(previous_line) and len(line.split()) % 3 == 0)
            expects_keypoints = not is_keypoints
            if is_keypoints:
                continue
            if len(fields) < POSE_FIELD_COUNT:
                raise Error(f"expected IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME, got {len(fields)} fields")
            yield _ImageRecord(location, parse_numbers(" ".join(fields[1:8])), int(fields[8]), fields[9])


def _create_camera(record: _CameraRecord) -> Camera:
    """Create the camera of `record` at the origin."""
    supported_names = [name for name, model in CAMERA_MODELS.items() if model.lens_model]
    if record.model_name not in CAMERA_MODELS:
        raise make_unknown_name_error("camera model", record.model_name, supported_names)
    lens_model, parameter_names = CAMERA_MODELS[record.model_name]
    if lens_model is None:
        raise Error(f"the camera model {record.model_name} is not supported; run colmap image_undistorter")
    if len(record.parameters) != len(parameter_names.split()):
        raise Error(f"{record.model_name} has the parameters {parameter_names}, got {len(record.parameters)} numbers")
    values = dict(zip(parameter_names.split(), record.parameters, strict=True))
    if "f" in values:
        values["fx"] = values["fy"] = values.pop("f")
    intrinsics = build_intrinsics(*map(values.pop, ("fx", "fy", "cx", "cy")))
    distortion = order_coefficients(lens_model, values)
    return Camera(np.eye(4), intrinsics, record.size, model=lens_model, distortion=distortion)


def _find_model_file(path: Path, stem: str) -> Path:
    """Return the file `stem` of the model that `path` is a file of."""
    name = stem + (".bin" if get_suffix(path) == ".bin" else ".txt")
    return next(iter(list_matching_files(path.parent, name)), path.with_name(name))


def read_colmap_cameras(path: Path) -> list[NamedCamera]:
    """Read the cameras of the model that `path` is a file of, sorted by the names of their images."""
    is_binary = get_suffix(path) == ".bin"
    cameras_path = _find_model_file(path, "cameras")
    with error_context(cameras_path):
        records = dict((_read_binary_cameras if is_binary else _read_text_cameras)(read_bytes(cameras_path)))
    images_path = _find_model_file(path, "images")
    with error_context(images_path):
        images = list((_read_binary_images if is_binary else _read_text_images)(read_bytes(images_path)))
    image_directories = [path.parent / name for name in IMAGE_DIRECTORIES if (path.parent / name).is_dir()]
    lenses: dict[int, Camera] = {}  # only those that an image uses
    cameras = []
    for image in images:
        if image.camera_id not in records:
            raise Error(f"{images_path}: {image.location}: {cameras_path.name} has no camera {image.camera_id}")
        if image.camera_id not in lenses:
            with error_context(f"{cameras_path}: {records[image.camera_id].location}"):
                lenses[image.camera_id] = _create_camera(records[image.camera_id])
        lens = lenses[image.camera_id]
        with error_context(f"{images_path}: {image.location}"), wrap_parse_errors("image pose"):
            pose = validation.to_finite_array(image.pose)
            if not pose[:4].any():
                raise Error("the quaternion is zero")
            rotation = quaternions.convert_to_matrices(pose[:4])
            camera = Camera.from_opencv(lens.K, rotation, pose[4:], lens.size, lens.distortion, lens.model)
            register_images(image_directories, image.name)
            cameras.append(NamedCamera(get_camera_name(image.name), camera))
    return sorted(cameras, key=lambda entry: entry.name)
