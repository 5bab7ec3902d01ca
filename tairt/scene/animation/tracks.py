"""Tracks, which bind an attribute of a scene object, or a camera, to a curve."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from tairt.core import validation
from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.core.types import Array
from tairt.scene.animation.animated_model import AnimatedModel, PosedModel
from tairt.scene.animation.curves import Curve, LookAtCurve, TransformCurve, clamp_overshoot, to_curve
from tairt.scene.animation.keyframes import Keyframes
from tairt.scene.base import SceneObject, get_converters, list_field_names
from tairt.scene.camera import Camera
from tairt.scene.instance import Instance

# The target, the attribute name and the converted value. For a camera, the target is None and the name is its key.
type Assignment = tuple[SceneObject | None, str, Any]

POSE_ATTRIBUTES = ("translation", "rotation", "scale")
UNBOUNDED_ATTRIBUTES = ("position", "direction", "normal", "transform", "rotation")  # Cubic curves may overshoot.
LOOK_AT_PARAMETERS = (
    "eye", "target", "up", "fov", "size", "aperture", "focus", "ortho_height", "projection", "distortion",
)  # fmt: skip


@attrs.frozen(eq=False, slots=False)
class Track:
    """Drives the attribute `name` of `target`, or the camera `name` if `target` is None.

    end: the time of the last key, in seconds. pose: the arguments of `curve`, if it is a `TransformCurve`.
    """

    target: SceneObject | None
    name: str
    curve: Curve
    end: float = 0.0
    pose: dict[str, Any] | None = None

    @property
    def is_rigid(self) -> bool:
        """Whether the track drives a camera or a transform."""
        return self.target is None or self.name == "transform"

    @property
    def is_motion(self) -> bool:
        """Whether the track drives a camera, a transform or a shape."""
        return self.is_rigid or self.name == "shape"

    @property
    def is_blurred(self) -> bool:
        """Whether the track is evaluated within the shutter interval: it is rigid, or it poses an animated model."""
        return self.is_rigid or (self.name == "shape" and isinstance(getattr(self.target, "shape", None), PosedModel))

    def evaluate(self, time: float) -> list[Assignment]:
        """Evaluate and validate the curve at `time`, without modifying the target."""
        with error_context(f"at {time:g} s"):
            value = self.curve(time)
            if self.target is None:
                return [(None, self.name, validation.check_type(value, Camera))]
            return [(self.target, self.name, get_converters(self.target)[self.name](value))]


def _find_end_time(curves: Iterable[object]) -> float:
    timed_curves = [curve for curve in curves if isinstance(curve, Keyframes | AnimatedModel)]
    return max((curve.end if isinstance(curve, Keyframes) else curve.duration for curve in timed_curves), default=0.0)


def compose_transform(base: Array, **pose: object) -> Array:
    """Compute `translation @ rotation @ scale @ base` from the constants in `pose`."""
    return TransformCurve(base, **pose)(0)


def create_tracks(target: SceneObject, curves: Mapping[str, object], previous_pose: Mapping[str, Any]) -> list[Track]:
    """Create a track for each attribute in `curves`.

    The translation, rotation and scale of an instance form one track, in which they update `previous_pose`.
    """
    field_names = list_field_names(type(target))
    pose_names = POSE_ATTRIBUTES if isinstance(target, Instance) else ()
    tracks = []
    for name, value in curves.items():
        if name in field_names:
            curve = to_curve(name, value)
            if name not in UNBOUNDED_ATTRIBUTES:
                curve = clamp_overshoot(curve)
            tracks.append(Track(target, name, curve, _find_end_time([value])))
        elif name not in pose_names:
            raise make_unknown_name_error(f"{type(target).__name__} attribute", name, [*field_names, *pose_names])
    pose = {name: curves[name] for name in pose_names if name in curves}
    if pose and isinstance(target, Instance):
        if "transform" in curves:
            raise Error(f"transform cannot be animated together with {', '.join(pose)}")
        arguments = {"base": target.transform, **previous_pose, **pose}
        end = _find_end_time(arguments.values())
        tracks.append(Track(target, "transform", TransformCurve(**arguments), end, arguments))
    return tracks


def create_camera_track(name: str, camera: Curve | None, look_at: Mapping[str, object]) -> Track:
    """Create the track of the camera `name`, from the function `camera` or from arguments of `Camera.look_at`."""
    for parameter in look_at:
        if parameter not in LOOK_AT_PARAMETERS:
            raise make_unknown_name_error("camera argument", parameter, LOOK_AT_PARAMETERS)
    if camera is not None and not look_at:
        return Track(None, name, to_curve("camera", camera), _find_end_time([camera]))
    if camera is None and {"eye", "target"} <= look_at.keys():
        curve = LookAtCurve({parameter: to_curve(parameter, value) for parameter, value in look_at.items()})
        return Track(None, name, curve, _find_end_time(look_at.values()))
    raise Error("expected either a function that returns a Camera, or eye and target")
