"""The controls of the page: their values for a view, and the view after a change of them.

The page selects files and environments by name among those that the server has listed. It never sends a path.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tairt.core import limits, transforms, validation
from tairt.core.colormaps import COLORMAPS, DEFAULT_COLORMAP, to_value_range
from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.scene.camera import to_image_size
from tairt.scene.settings import Settings
from tairt.studio.materials import MATERIAL_PRESETS
from tairt.viewer.pose import FOV_DECIMAL_COUNT, Pose, create_pose
from tairt.viewer.sources import Source, SourceType, are_same_options
from tairt.viewer.view import POSE_OPTIONS, View

type Choices = list[tuple[str, str]]  # Values and their labels. The value "" is the default.

OUTPUT_CHOICES = [(name, name) for name in ("color", "depth", "normal", "instance", "primitive", "label")]
MAX_DOWNLOAD_PIXEL_COUNT = 8192 * 8192
OVERCAST_RADIANCE = 0.9  # A white model stays darker than the background.
MIN_FOV = 10.0**-FOV_DECIMAL_COUNT
FILE_SPECIFIC_OPTIONS = ("animation", "loop", "variant", "lights", "camera", "time")


def _list_lightings(view: View) -> dict[str, tuple[str, dict[str, Any]]]:
    """Return the label and the options of each choice of lighting."""
    lightings: dict[str, tuple[str, dict[str, Any]]] = {
        "": ("Studio" if view.source.has_studio else "Scene's own", {}),
        "overcast": ("Overcast", {"environment": OVERCAST_RADIANCE}),
    }
    if view.contents.has_lights:
        lightings["lights"] = ("File's lights", {"lights": True})
    for path in view.contents.environments:
        lightings[f"image {path.name}"] = (path.name, {"environment": path})
    initial_options = _select_lighting_options(view.initial_options)
    if not any(are_same_options(initial_options, options) for _, options in lightings.values()):
        environment = initial_options.get("environment")
        lightings["initial"] = (environment.name if isinstance(environment, Path) else "Custom", initial_options)
    return lightings


def _select_lighting_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in ("environment", "lights") if options.get(name) is not None}


def _label_names(names: list[str], default_label: str) -> Choices:
    return [("", default_label), *((name, name) for name in names)]


def list_choices(view: View) -> dict[str, Choices]:
    """Return the choices of each selection that applies to `view`."""
    source = view.source
    contents = view.contents
    choices = {"output": OUTPUT_CHOICES}
    if source.type is not SourceType.SCENE_OBJECT:
        choices["lighting"] = [(name, label) for name, (label, _) in _list_lightings(view).items()]
    if source.has_studio:
        choices["up"] = [(axis, axis.upper()) for axis in transforms.AXES]
        choices["material"] = [("", "Original"), *((name, name.capitalize()) for name in MATERIAL_PRESETS)]
    if source.type is SourceType.MODEL_FILE:
        choices["color_by"] = _label_names([*contents.properties, *"xyz"], "None")
    if "color_by" in view.options:
        choices["colormap"] = [(name, name.capitalize()) for name in COLORMAPS]
    elif contents.variants:
        choices["variant"] = _label_names(contents.variants, "Default")
    if contents.animations:
        choices["animation"] = _label_names(contents.animations, "Rest pose")
    if contents.cameras:
        choices["camera"] = _label_names(contents.cameras, "Studio")
    elif view.loaded and len(view.loaded.cameras) > 1:
        default_name, *other_names = view.loaded.cameras
        choices["camera"] = _label_names(other_names, default_name)
    for name, entries in choices.items():  # An option of the command may have a value such as "vx,vy,vz".
        if name in view.options and (value := _format_choice(view.options[name])) not in dict(entries):
            choices[name] = [*entries, (value, value)]
    if view.directory:
        choices["file"] = view.directory.choices
    return choices


def _format_choice(value: object) -> str:
    return str(value) if isinstance(value, str | int) else "Custom"


def get_values(view: View) -> dict[str, Any]:
    """Return the JSON value of each control that applies to `view`."""
    options = view.options
    values: dict[str, Any] = {name: _format_choice(options.get(name, "")) for name in list_choices(view)}
    values["output"] = view.output
    if "up" in values:
        values["up"] = values["up"] or "y"
    if "lighting" in values:
        lighting_options = _select_lighting_options(options)
        names = (
            name for name, (_, entry) in _list_lightings(view).items() if are_same_options(entry, lighting_options)
        )
        values["lighting"] = next(names, "")
    if view.directory and view.source.path:
        values["file"] = view.source.path.relative_to(view.directory.root).as_posix()
    if "color_by" in options:
        values["colormap"] = values["colormap"] or DEFAULT_COLORMAP
        values["range"] = options.get("range")
        values["colorbar"] = bool(options.get("colorbar"))
    if view.loaded is None:
        return values
    values["pose"] = view.pose._asdict()
    values["size"] = view.camera.size
    if view.camera.is_linear:
        values["fov"] = view.pose.fov
    if view.loaded.duration:
        values["time"] = view.time
    if view.output == "color":
        values["exposure"] = view.settings.exposure
        values["transparent"] = view.settings.transparent
        if view.relative_light_azimuth is not None:
            values["light_azimuth"] = view.relative_light_azimuth
    return values


def _to_pose(value: object) -> Pose:
    if not isinstance(value, dict) or value.keys() != set(POSE_OPTIONS):
        raise Error("expected eye, target and fov")
    eye = validation.to_vector(value["eye"])
    target = validation.to_vector(value["target"])
    if (eye == target).all():
        raise Error(f"eye and target are both {validation.format_vector(eye)}")
    return create_pose(eye, target, validation.to_number(value["fov"], MIN_FOV, 180 - MIN_FOV))


def _to_size(value: object) -> tuple[int, int]:
    width, height = to_image_size(value)
    limits.check_limit(width * height, MAX_DOWNLOAD_PIXEL_COUNT, "pixels")
    return width, height


OPTION_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "size": _to_size,
    "range": to_value_range,
    "colorbar": lambda value: validation.to_boolean(value) or None,
    "exposure": lambda value: Settings(exposure=value).exposure,
    "transparent": validation.to_boolean,
    "time": validation.to_non_negative,
}


def _open_file(view: View, name: str) -> View:
    view = view.without_options(*FILE_SPECIFIC_OPTIONS)
    assert view.directory
    return View(
        Source(view.directory.paths[name]),
        view.given_options,
        view.initial_options,
        view.directory,
        view.output,
        light_offset=view.light_offset,
    )


def _select_choice(view: View, name: str, value: str) -> View:
    match name:
        case "file":
            return _open_file(view, value)
        case "output":
            return replace(view, output=value)
        case "lighting":
            return view.without_options("environment", "lights").with_options(**_list_lightings(view)[value][1])
        case "up" | "camera":
            view = view.reset_pose()
        case "animation":
            view = view.without_options("time")
        case "color_by":
            view = view.without_options("range")
            if view.given_options.get("colorbar"):
                view = view.with_options(colorbar=True)  # A label describes the previous property.
    return view.with_options(**{name: value or None})


def _apply_change(view: View, name: str, value: object) -> View:
    if name == "pose":
        return replace(view, moved_pose=None if value is None else _to_pose(value))
    if name in (choices := list_choices(view)):
        if not isinstance(value, str) or value not in dict(choices[name]):
            raise Error(f"{value!r:.60} is not among the choices")
        return _select_choice(view, name, value)
    if name not in (names := get_values(view).keys() - {"fov"}):
        raise make_unknown_name_error("control", name, sorted(names))
    if name == "light_azimuth":
        return replace(view, light_offset=None if value is None else validation.to_number(value, -180, 180))
    return view.with_options(**{name: None if value is None else OPTION_CONVERTERS[name](value)})


def apply_changes(view: View, changes: Mapping[str, object]) -> View:
    """Return `view` with the JSON values of `changes`, by control. None restores a default."""
    for name, value in changes.items():
        with error_context(f"{name:.60}"):
            view = _apply_change(view, name, value).validate()
    return view
