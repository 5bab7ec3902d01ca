"""Reads and writes the transforms.json of NeRF, instant-ngp and nerfstudio. A frame's keys override the top level's."""

import json
import math
from pathlib import Path
from typing import Any

from tairt.core import validation
from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.core.types import Array
from tairt.io.cameras.records import (
    COEFFICIENT_KEYS,
    PIXEL_CENTER,
    ImageSize,
    JsonObject,
    NamedCamera,
    build_intrinsics,
    get_array,
    get_camera_name,
    get_number,
    get_pose,
    get_size,
    order_coefficients,
    read_image_size,
    register_images,
)
from tairt.io.parsing import warn_about_file
from tairt.scene.camera import OPENGL_FROM_OPENCV, Camera, make_panorama_intrinsics
from tairt.scene.lens import PANORAMA_HALF_EXTENTS, LensModel

DEFAULT_SIZE = (800, 800)  # of the synthetic NeRF data sets, which do not declare it
ORTHOGRAPHIC_MODELS = ("ORTHOGRAPHIC", "ORTHOPHOTO")
PINHOLE_MODELS = ("PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")
FISHEYE_MODELS = ("OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "THIN_PRISM_FISHEYE")
CAMERA_MODELS = {
    **dict.fromkeys(PINHOLE_MODELS + ORTHOGRAPHIC_MODELS, LensModel.PINHOLE),
    **dict.fromkeys(FISHEYE_MODELS, LensModel.FISHEYE),
    "EQUIRECTANGULAR": LensModel.EQUIRECTANGULAR,
    "EQUAL_AREA": LensModel.EQUAL_AREA,
}
# instant-ngp's flags. What it calls equirectangular is the cylindrical equal-area projection.
PANORAMA_FLAGS = {LensModel.EQUIRECTANGULAR: "latlong", LensModel.EQUAL_AREA: "equirectangular"}
MODEL_FLAGS = {
    "latlong": "EQUIRECTANGULAR",
    "equirectangular": "EQUAL_AREA",
    "orthographic": "ORTHOGRAPHIC",
    "is_fisheye": "OPENCV_FISHEYE",
}
DISTORTION_PARAMS_KEYS = ("k1", "k2", "k3", "k4", "p1", "p2")
FOCAL_KEYS = {axis: (f"{axis}_fov", f"fl_{axis}", f"camera_angle_{axis}") for axis in "xy"}  # in order of precedence
PIXEL_KEYS = ("fl_x", "fl_y", "cx", "cy")  # they refer to the size of the image file


def encode_cameras(cameras: dict[str, Camera]) -> bytes:
    """Encode cameras, keyed by image file name, as a transforms.json whose frames also have OpenCV's K, R and t."""
    lenses = [_format_lens(camera) for camera in cameras.values()]
    frames = [
        {
            "file_path": name,
            "transform_matrix": (camera.world_from_camera @ OPENGL_FROM_OPENCV).tolist(),
            **lens,
            "K": camera.K.tolist(),
            "R": camera.camera_from_world[:3, :3].tolist(),
            "t": camera.camera_from_world[:3, 3].tolist(),
            **({} if camera.is_linear else {"model": camera.model, "distortion": camera.distortion.tolist()}),
        }
        for (name, camera), lens in zip(cameras.items(), lenses, strict=True)
    ]
    # nerfstudio prefers the top level to the frames, and the original NeRF reads only the top level's angle.
    is_uniform = all(lens == lenses[0] for lens in lenses)
    shared_lens = lenses[0] if is_uniform else {"camera_angle_x": lenses[0]["camera_angle_x"]}
    if len({lens["camera_model"] for lens in lenses}) == 1:
        shared_lens["camera_model"] = lenses[0]["camera_model"]
    return json.dumps({**shared_lens, "frames": frames}, indent=1).encode()


def _get_model_name(camera: Camera) -> str:
    if camera.is_linear:
        return "ORTHOGRAPHIC" if camera.orthographic else "PINHOLE"
    if camera.model == LensModel.PINHOLE:
        return "OPENCV" if len(camera.distortion) <= 5 else "FULL_OPENCV"
    if camera.model == LensModel.FISHEYE:
        return "OPENCV_FISHEYE" if len(camera.distortion) <= 4 else "THIN_PRISM_FISHEYE"
    return camera.model.upper()


def _format_lens(camera: Camera) -> dict[str, Any]:
    (fx, skew, cx), (_, fy, cy), _ = camera.K.tolist()
    width, height = camera.size
    focal_scale = math.pi if camera.is_panoramic else 1  # nerfstudio's panoramas have pixels per 180 degrees
    lens = {
        "camera_model": _get_model_name(camera),
        "w": width,
        "h": height,
        "fl_x": fx * focal_scale,
        "fl_y": fy * focal_scale,
        "cx": cx + PIXEL_CENTER,
        "cy": cy + PIXEL_CENTER,
        "camera_angle_x": 2 * math.atan(width / 2 / fx),
    }
    if skew:
        lens["skew"] = skew
    if camera.aperture:
        lens["thin_lens"] = {"aperture": camera.aperture, "focus": camera.focus}
    if camera.is_panoramic:
        lens[PANORAMA_FLAGS[camera.model]] = True
    elif not camera.is_linear:
        lens.update(zip(COEFFICIENT_KEYS[camera.model], camera.distortion.tolist(), strict=False))
        lens["is_fisheye"] = camera.model == LensModel.FISHEYE
    return lens


def read_transforms(path: Path, document: JsonObject, default_size: ImageSize | None) -> list[NamedCamera]:
    """Read the cameras of the file `path`, whose content is `document`, in the order of its frames."""
    with error_context("frames"):
        frames = validation.check_type(document["frames"], list)
    cameras = []
    notices: dict[str, None] = {}  # an ordered set
    for index, frame in enumerate(frames):
        with error_context(f"frame {index}"):
            entry = _merge_levels(document, validation.check_type(frame, dict))
            with error_context("file_path"):
                reference = validation.check_type(frame.get("file_path", f"view_{index:04}"), str)
            image_paths = register_images([path.parent], reference) if "file_path" in frame else []
            for key in ("mask_path", "depth_file_path", "depth_path"):
                if isinstance(frame.get(key), str):
                    register_images([path.parent], frame[key])
            if (size := _find_size(entry, image_paths, default_size)) is None:
                size = DEFAULT_SIZE
                notices[f"neither w and h nor an image gives the size, so {size} is assumed; pass size"] = None
            if "transform_matrix_end" in entry:
                notices["transform_matrix_end and rolling_shutter are ignored; the cameras do not move"] = None
            cameras.append(NamedCamera(get_camera_name(reference), _parse_camera(entry, size)))
    for message in notices:
        warn_about_file(path, message)
    return cameras


def _merge_levels(document: JsonObject, frame: JsonObject) -> dict[str, Any]:
    """Return the keys that apply to `frame`. A focal length or a distortion overrides one that is in another form."""
    overridden_keys: list[str] = []
    if any(frame.keys() & keys and document.keys() & keys for keys in FOCAL_KEYS.values()):
        overridden_keys += FOCAL_KEYS["x"] + FOCAL_KEYS["y"]
    if frame.keys() & DISTORTION_PARAMS_KEYS:
        overridden_keys.append("distortion_params")
    entry = {key: value for key, value in document.items() if key not in overridden_keys} | dict(frame)
    return {key: value for key, value in entry.items() if value is not None}


def _find_size(entry: JsonObject, image_paths: list[Path], default_size: ImageSize | None) -> ImageSize | None:
    if "w" in entry or "h" in entry:
        return get_size(entry, "w", "h")
    if default_size and not entry.keys() & PIXEL_KEYS:
        return default_size
    return read_image_size(image_paths) or default_size


def _find_model_name(entry: JsonObject) -> str:
    if "ftheta_p0" in entry:
        raise Error("ftheta_p0: instant-ngp's f-theta lens is not supported")
    name = str(entry.get("camera_model", "PINHOLE")).upper()
    if name not in CAMERA_MODELS:
        raise make_unknown_name_error("camera_model", entry["camera_model"], CAMERA_MODELS)
    if name in PINHOLE_MODELS:
        return next((flag_name for flag, flag_name in MODEL_FLAGS.items() if entry.get(flag)), name)
    return name


def _find_focal_length(entry: JsonObject, axis: str, image_length: int) -> float:
    """Return the focal length in pixels along `axis`, or 0 if `entry` has none."""
    degrees_key, pixels_key, _ = FOCAL_KEYS[axis]
    for key in FOCAL_KEYS[axis]:
        if value := get_number(entry, key, 0):
            if key == pixels_key:
                return value
            with error_context(key):
                straight_angle = 180 if key == degrees_key else math.pi
                fraction = validation.to_number(value, 0, straight_angle, exclusive=True) / straight_angle
            return image_length / 2 / math.tan(fraction * math.pi / 2)
    return 0


def _parse_intrinsics(entry: JsonObject, model: LensModel, size: ImageSize) -> Array:
    width, height = size
    if model in PANORAMA_HALF_EXTENTS:
        whole_sphere = make_panorama_intrinsics(model, size)
        if str(entry.get("camera_model")).upper() != model.upper():  # instant-ngp ignores the intrinsics
            return whole_sphere
        fx = get_number(entry, "fl_x", 0) / math.pi or whole_sphere[0, 0]
        fy = get_number(entry, "fl_y", 0) / math.pi or whole_sphere[1, 1]
    else:
        fx = _find_focal_length(entry, "x", width)
        fy = _find_focal_length(entry, "y", height)
        if not (fx or fy):
            raise Error(f"expected one of the keys {', '.join(FOCAL_KEYS['x'] + FOCAL_KEYS['y'])}")
    center = (get_number(entry, "cx", width / 2), get_number(entry, "cy", height / 2))
    return build_intrinsics(fx or fy, fy or fx, *center, skew=get_number(entry, "skew", 0))


def _parse_distortion(entry: JsonObject, model_name: str) -> list[float]:
    """Return the coefficients in the order of `Camera.distortion`."""
    model = CAMERA_MODELS[model_name]
    keys = COEFFICIENT_KEYS.get(model, ())
    values = {key: get_number(entry, key) for key in keys if key in entry}
    if keys and "distortion_params" in entry:
        values.update(zip(DISTORTION_PARAMS_KEYS, get_array(entry, "distortion_params", 6).tolist(), strict=True))
    # In OpenCV's rational model, k4 is in the denominator. In nerfstudio's, it multiplies r^8.
    if model == LensModel.PINHOLE and model_name != "FULL_OPENCV" and not values.keys() & {"k5", "k6"}:
        values["k_r8"] = values.pop("k4", 0)
    written_coefficients = entry.get("distortion")  # tairt writes them, and their count is kept
    return order_coefficients(model, values, len(written_coefficients) if isinstance(written_coefficients, list) else 0)


def _parse_camera(entry: JsonObject, size: ImageSize) -> Camera:
    model_name = _find_model_name(entry)
    model = CAMERA_MODELS[model_name]
    pose = get_pose(entry, "transform_matrix_start" if "transform_matrix_start" in entry else "transform_matrix")
    with error_context("thin_lens"):
        thin_lens = entry.get("thin_lens", {"aperture": 0, "focus": 1})
        aperture = get_number(thin_lens, "aperture")
        focus = get_number(thin_lens, "focus")
    return Camera(
        pose @ OPENGL_FROM_OPENCV,
        _parse_intrinsics(entry, model, size),
        size,
        model_name in ORTHOGRAPHIC_MODELS,
        aperture,
        focus,
        model=model,
        distortion=_parse_distortion(entry, model_name),
    )
