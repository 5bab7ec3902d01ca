"""Reads the camera paths that nerfstudio's viewer exports, which have one camera for each frame of a video."""

import attrs

from tairt.core import validation
from tairt.core.errors import error_context, make_unknown_name_error
from tairt.io.cameras.records import JsonObject, NamedCamera, get_number, get_pose, get_size
from tairt.scene.camera import Camera, make_panorama_intrinsics
from tairt.scene.lens import LensModel

CAMERA_TYPES = {
    "perspective": LensModel.PINHOLE,
    "fisheye": LensModel.FISHEYE,
    "equirectangular": LensModel.EQUIRECTANGULAR,
}


def read_camera_path(document: JsonObject) -> list[NamedCamera]:
    size = get_size(document, "render_width", "render_height")
    camera_type = str(document.get("camera_type", "perspective"))
    if (model := CAMERA_TYPES.get(camera_type.lower())) is None:
        raise make_unknown_name_error("camera_type", camera_type, CAMERA_TYPES)
    with error_context("camera_path"):
        entries = validation.check_type(document["camera_path"], list)
    cameras = []
    for index, entry in enumerate(entries):
        with error_context(f"camera_path: camera {index}"):
            pose = get_pose(entry, "camera_to_world")
            if model == LensModel.EQUIRECTANGULAR:
                camera = Camera.from_opengl(pose, size=size, K=make_panorama_intrinsics(model, size))
            else:  # nerfstudio gives a fisheye the focal length of a pinhole with that vertical `fov`
                camera = Camera.from_opengl(pose, get_number(entry, "fov"), size)
            cameras.append(NamedCamera(f"{index:05}", attrs.evolve(camera, model=model)))
    return cameras
