"""Writes a view as a command, as a Python program and as TOML. Each renders the image that the page shows."""

import shlex
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from tairt.batch.option_scopes import COLOR, OPAQUE, OPTION_SCOPES, SHADED, OptionScope
from tairt.scene.settings import Settings
from tairt.viewer.camera_arguments import find_camera_call
from tairt.viewer.literals import format_option, format_python_value, format_toml_value, is_literal
from tairt.viewer.sources import Options, SourceType
from tairt.viewer.view import POSE_OPTIONS, View

MAX_PYTHON_LINE_LENGTH = 88
NEGATABLE_OPTIONS = ("denoise", "floor", "transparent")  # The command has --no-NAME for these.
# Python options that the command lacks.
PYTHON_ONLY_OPTIONS = ("outline", "two_sided", "ray_offset", "see_through_glass")


def get_file_name(view: View) -> str:
    """Return the name of the PNG file of `view`."""
    return f"{view.source.stem}.png" if view.output == "color" else f"{view.source.stem}.{view.output}.png"


def _has_effect(view: View, name: str) -> bool:
    """Return whether the option `name` can change the image, by the table that `tairt render` checks options with."""
    requirements = set(OPTION_SCOPES.get(name, OptionScope()).requirements)
    if view.output != "color":
        return requirements.isdisjoint({SHADED, COLOR})
    return not (OPAQUE in requirements and view.settings.transparent)


def _select_effective_options(view: View, options: Options) -> dict[str, Any]:
    return {name: value for name, value in options.items() if _has_effect(view, name)}


def _list_load_options(view: View) -> dict[str, Any]:
    """Return the options that load the scene for `view.camera`. A studio's lights and floor depend on the pose."""
    options = view.source.get_load_options(view.options)
    if not view.pose_options:
        return options  # Each may affect the framing, even a color bar.
    for name in (*POSE_OPTIONS, "view", "size"):
        options.pop(name, None)
    if view.source.has_studio:
        options = {"eye": view.pose.eye, "target": view.pose.target} | options
    if view.relative_light_azimuth and view.output == "color":
        options["view"] = (view.light_azimuth, 0)
    return _select_effective_options(view, options)


def _list_setting_options(view: View) -> dict[str, Any]:
    """Return the options that override the scene's settings."""
    scene_settings = view.get_loaded().settings
    return {
        name: value
        for name, value in _select_effective_options(view, view.setting_options).items()
        if name not in ("exposure", "transparent") or value != getattr(scene_settings, name)
    }


def _list_time_option(view: View) -> dict[str, float]:
    return {"time": view.time} if view.get_loaded().is_animated else {}


def _format_command(view: View) -> str | None:
    """Return the command, or None if it cannot express the source or an option."""
    loaded = view.get_loaded()
    given_pose = {name: view.options[name] for name in POSE_OPTIONS if name in view.options}
    options = given_pose | view.pose_options | {"size": view.camera.size} | _list_load_options(view)
    if isinstance(options.get("colorbar"), str):
        options["colorbar_label"] = options.pop("colorbar")
    if len(loaded.cameras) > 1:
        options["camera"] = view.selected_camera or next(iter(loaded.cameras))
    options |= _list_setting_options(view) | _list_time_option(view)
    if view.source.type in (SourceType.MODEL_OBJECT, SourceType.SCENE_OBJECT) or any(
        name in PYTHON_ONLY_OPTIONS or value is None or not is_literal(value) for name, value in options.items()
    ):
        return None
    words = ["tairt render"]
    if view.source.path:
        words.append(shlex.quote(str(view.source.path)))
    words += [
        format_option(name, value) for name, value in options.items() if value is not False or name in NEGATABLE_OPTIONS
    ]
    return " ".join([*words, "-o", shlex.quote(f"renders/{get_file_name(view)}")])


def _format_python_call(prefix: str, positional: list[str], keywords: Options) -> str:
    """Format a call. A value that is not a literal becomes a variable with the name of its parameter."""
    arguments = positional + [
        f"{name}={format_python_value(value) if is_literal(value) else name}" for name, value in keywords.items()
    ]
    line = f"{prefix}({', '.join(arguments)})"
    if len(line) <= MAX_PYTHON_LINE_LENGTH:
        return line
    return "".join([f"{prefix}(\n", *(f"    {argument},\n" for argument in arguments), ")"])


def _list_render_settings(view: View) -> dict[str, Any]:
    """Return `_list_setting_options` for a camera without a sample count of its own."""
    camera_options = {"samples": view.camera.samples} if view.camera.samples and view.output == "color" else {}
    return camera_options | _list_setting_options(view)


def _format_python(view: View) -> str:
    source = view.source
    call = find_camera_call(view)
    constructor = "tairt.Camera.look_at" if call.is_look_at else "tairt.Camera"
    lines = ["import tairt", "", _format_python_call(f"camera = {constructor}", [], call.arguments)]
    load_options = _list_load_options(view)
    if source.path:
        lines.append(_format_python_call("scene = tairt.load", [format_python_value(source.path)], load_options))
    elif source.type is SourceType.DEMO:
        lines.append(_format_python_call("scene = tairt.demo", [], load_options))
    elif source.type is SourceType.MODEL_OBJECT:
        lines.append(_format_python_call("scene = tairt.in_studio", ["model"], load_options))
    render_options = _list_render_settings(view) | _list_time_option(view)
    lines.append(_format_python_call("frame = tairt.render", ["scene", "camera"], render_options))
    lines.append(f"frame.save({format_python_value(f'renders/{get_file_name(view)}')})")
    return "\n".join(lines) + "\n"


def _list_changed_settings(settings: Settings) -> dict[str, Any]:
    """Return the fields of `settings` that differ from their defaults."""
    defaults = attrs.asdict(Settings(), recurse=False)
    values = attrs.asdict(settings, recurse=False)
    return {name: value for name, value in values.items() if not np.array_equal(value, defaults[name])}


def _list_toml_tables(view: View) -> Mapping[str, Options]:
    source = view.source
    call = find_camera_call(view)
    tables: dict[str, Options] = {"camera": ({} if call.is_look_at else {"type": "matrix"}) | call.arguments}
    load_options = _list_load_options(view)
    if source.type in (SourceType.MODEL_FILE, SourceType.DEMO):
        studio_table = ({"path": source.path} if source.path else {}) | load_options
        tables |= {"studio": studio_table, "settings": _list_render_settings(view)}
    elif source.type is SourceType.SCENE_FILE:
        tables["settings"] = _list_changed_settings(view.settings)
        if "environment" in load_options:
            tables["environment"] = {"source": load_options["environment"]}
    return {name: table for name, table in tables.items() if table or name == "studio"}


def _format_toml(view: View) -> str | None:
    """Return a whole scene file for a studio, and otherwise the tables to replace in one. None if neither exists."""
    tables = _list_toml_tables(view)
    if not all(is_literal(value) for table in tables.values() for value in table.values()):
        return None
    header = ["version = 1" if "studio" in tables else "# These tables replace those of a scene file."]
    header += [f"# Render with {format_option(*item)}" for item in _list_time_option(view).items()]
    sections = [
        "\n".join([f"[{name}]", *(f"{key} = {format_toml_value(value)}" for key, value in table.items())])
        for name, table in tables.items()
    ]
    return "\n\n".join(["\n".join(header), *sections]) + "\n"


def format_snippets(view: View) -> dict[str, str]:
    """Return the text of "command", "python" and "toml", except those that cannot express `view`."""
    if view.loaded is None:
        return {}
    snippets = {"command": _format_command(view), "python": _format_python(view), "toml": _format_toml(view)}
    return {name: text for name, text in snippets.items() if text is not None}
