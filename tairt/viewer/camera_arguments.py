"""Finds the call that creates a view's camera."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from tairt.core.errors import Error
from tairt.scene.camera import Camera
from tairt.studio.viewpoint import get_world_from_studio
from tairt.viewer.pose import is_close_camera
from tairt.viewer.view import View

ROUNDING_TOLERANCE = 1e-12


class CameraCall(NamedTuple):
    """The keyword arguments of `Camera.look_at`, or of `Camera` if `is_look_at` is false."""

    is_look_at: bool
    arguments: dict[str, Any]


def _list_look_at_arguments(view: View) -> dict[str, Any]:
    camera = view.camera
    eye, target, fov = view.pose
    arguments: dict[str, Any] = {"eye": eye, "target": target, "up": get_world_from_studio(view.get_loaded().up)[:, 1]}
    if camera.orthographic:
        arguments["ortho_height"] = camera.size[1] / camera.K[1, 1]
    else:
        arguments["fov"] = fov
    arguments["size"] = camera.size
    if camera.aperture:
        arguments["aperture"] = camera.aperture
    return arguments


def find_camera_call(view: View) -> CameraCall:
    """Return a call of `Camera.look_at` if one gives the camera of `view`, and otherwise the camera's own fields."""
    camera = view.camera
    arguments = _list_look_at_arguments(view)
    try:
        if is_close_camera(camera, Camera.look_at(**arguments), ROUNDING_TOLERANCE):
            return CameraCall(True, arguments)
    except Error:  # The view direction is parallel to `up`.
        pass
    values = {field: getattr(camera, field.name) for field in attrs.fields(Camera) if field.name != "samples"}
    return CameraCall(
        False,
        {
            field.name: value
            for field, value in values.items()
            if np.size(value) and not np.array_equal(value, np.asarray(field.default))
        },
    )
