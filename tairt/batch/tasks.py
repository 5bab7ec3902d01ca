"""A task is one image of a job. Freezing it evaluates its animation, without modifying the user's scene."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tairt.batch.annotations.annotator import Annotator
from tairt.batch.options import JobOptions
from tairt.core.errors import Error
from tairt.imaging.frame import Frame, list_output_files
from tairt.scene.animation.animated_model import PosedModel
from tairt.scene.animation.tracks import Track
from tairt.scene.base import SceneObject
from tairt.scene.camera import Camera
from tairt.scene.instance import Instance, Model
from tairt.scene.materials import Material, Phong, Unlit
from tairt.scene.scene import Scene
from tairt.scene.settings import Settings, needs_next_frame

if TYPE_CHECKING:
    from tairt.rendering.renderer import Renderer

OPAQUE_SUFFIXES = (".jpg", ".jpeg", ".ppm")


@dataclass(frozen=True)
class RenderTask:
    """An image of `scene`, to be saved as `path`.

    camera: a camera, the name of one of the scene's, or None for its default.
    time: the time in seconds, or None for the current state of the scene.
    next_camera: that of the view toward which the flow points, or None for the next frame of the animation.
    annotator: adds annotation files, and may store the images in subdirectories of `path.parent`.
    """

    path: Path
    scene: Scene
    camera: Camera | str | None
    settings: Settings
    depth_scale: float | None = None
    time: float | None = None
    next_camera: Camera | None = None
    annotator: Annotator | None = None

    def list_output_files(self) -> list[Path]:
        """Return `path` and its side files. Raise `Error` if their format cannot store the outputs."""
        if self.settings.transparent and self.path.suffix.lower() in OPAQUE_SUFFIXES:
            raise Error(f"{self.path}: {self.path.suffix} has no alpha channel; save a transparent image as .png")
        return list_output_files(self.path, self.settings.outputs, self.depth_scale)

    def encode_outputs(self, frame: Frame) -> dict[Path, bytes]:
        """Return the content of each of `list_output_files`."""
        return frame.encode(self.path, depth_scale=self.depth_scale)

    def list_files(self) -> list[Path]:
        """Return the files that are known before rendering, with the main file first."""
        return self.annotator.list_files(self) if self.annotator else self.list_output_files()

    def render_frame(self, renderer: "Renderer") -> Frame:
        """Render the image with `renderer`, whose scene is `scene`."""
        frame = renderer.render(self.camera, settings=self.settings, next_camera=self.next_camera)
        return self.annotator.label_frame(frame, self, renderer) if self.annotator else frame

    def encode_frame(self, frame: Frame) -> dict[str, bytes]:
        """Return the files of the result of `render_frame`, by path relative to `path.parent`, main file first."""
        contents = self.annotator.encode_frame(frame, self) if self.annotator else self.encode_outputs(frame)
        return {path.relative_to(self.path.parent).as_posix(): content for path, content in contents.items()}


def create_task(path: Path, scene: Scene, camera: Camera | str | None, options: JobOptions) -> RenderTask:
    """Create a task in which `options.settings` override those of `scene`."""
    return RenderTask(path, scene, camera, scene.get_settings(camera, options.settings), options.depth_scale)


def link_views[T: RenderTask](tasks: Sequence[T]) -> list[T]:
    """Point the flow of each of `tasks`, the views of one scene, at the next, and that of the last at the first."""
    if len(tasks) == 1:
        return list(tasks)
    return [
        replace(task, next_camera=task.scene.get_camera(next_task.camera)) if needs_next_frame(task.settings) else task
        for task, next_task in zip(tasks, [*tasks[1:], *tasks[:1]], strict=True)
    ]


def _copy_scene(scene: Scene, values: Mapping[str, object]) -> Scene:
    """Return a shallow copy of `scene` with its own lock and with `values`, which are already validated."""
    duplicate = copy.copy(scene)
    duplicate.__dict__.update(values)
    return duplicate


class _SceneEvaluator:
    """Provides copies of the objects of `scene` with their animated attributes at `time`."""

    def __init__(self, scene: Scene, time: float | None) -> None:
        self.cameras = dict(scene.cameras)
        values: dict[SceneObject, dict[str, object]] = defaultdict(dict)
        for step in () if time is None else scene.get_playback().steps:
            for target, name, value in step.evaluate(time or 0.0):
                if target is None:
                    self.cameras[name] = value
                else:
                    values[target][name] = value
        self._copies: dict[object, object] = {target: target._copy_with(values[target]) for target in values}
        self._has_animated_materials = any(isinstance(target, Material | Phong | Unlit) for target in values)
        if self._has_animated_materials:
            for instance in scene.instances:
                self._copies[instance] = self._replace_materials(self.get_copy(instance))

    def get_copy[T](self, source: T) -> T:
        """Return the evaluated copy of `source`, or `source` itself if it is not animated."""
        return self._copies.get(source, source)  # type: ignore[return-value]

    def replace_part_materials(self, value: object) -> object:
        """Return a model with the evaluated copies of its materials, and any other `value` unchanged."""
        if not (self._has_animated_materials and isinstance(value, Model)):
            return value
        if value not in self._copies:
            self._copies[value] = value.with_materials(lambda _, material: self.get_copy(material))
        return self._copies[value]

    def _replace_materials(self, instance: Instance) -> Instance:
        shape = self.replace_part_materials(instance.shape)
        material = self.get_copy(instance.material)
        if shape is instance.shape and material is instance.material:
            return instance
        return instance._copy_with({"shape": shape, "material": material})


class _PoseTable(dict[float, object]):
    """Poses by time. A lookup returns a copy, so that the table does not keep the vertices of every pose alive."""

    def __getitem__(self, time: float) -> object:
        pose = super().__getitem__(time)
        return copy.copy(pose) if isinstance(pose, PosedModel) else pose


def freeze_task(task: RenderTask) -> RenderTask:
    """Return an equivalent task whose scene is evaluated at the task's time, and has only the task's camera.

    No function of the user remains in it: motion within the shutter interval, and to the next frame for the flow,
    becomes lookup tables. Objects that are not animated are shared with the original scene.
    """
    scene = task.scene
    camera_name = scene.camera_name if task.camera is None else task.camera if isinstance(task.camera, str) else None
    with scene.animation_lock:
        evaluator = _SceneEvaluator(scene, task.time)
        time = scene.time if task.time is None else task.time
        playback = scene.get_playback()
        shutter_times = playback.compute_shutter_times(time, task.settings.shutter, task.settings.samples)
        tables: dict[tuple[SceneObject | None, str], dict[float, object]] = defaultdict(dict)
        steps_by_time = dict.fromkeys([*shutter_times, time] if shutter_times else (), playback.blurred_steps)
        if needs_next_frame(task.settings) and task.next_camera is None:
            steps_by_time |= dict.fromkeys([time, task.settings.get_next_time(time)], playback.motion_steps)
        for sample_time, steps in steps_by_time.items():
            for step in steps:
                for target, name, value in step.evaluate(sample_time):
                    if target is not None or name == camera_name:
                        tables[evaluator.get_copy(target), name][sample_time] = evaluator.replace_part_materials(value)
        tracks: dict[SceneObject | None, list[Track]] = {}
        for (target, name), table in tables.items():
            curve = (_PoseTable(table) if name == "shape" else table).__getitem__
            tracks.setdefault(target, []).append(Track(target, name, curve))
        evaluated_scene = evaluator.get_copy(scene)
        state = {
            "environment": evaluator.get_copy(evaluated_scene.environment),
            "settings": task.settings,
            "cameras": {} if camera_name is None else {camera_name: evaluator.cameras[camera_name]},
            "duration": None,
            "_tracks": tracks,
            "_time": time,
            "_instances": dict.fromkeys(map(evaluator.get_copy, scene.instances)),
            "_lights": dict.fromkeys(map(evaluator.get_copy, scene.lights)),
            "_poses": {},
        }
        return replace(task, scene=_copy_scene(evaluated_scene, state), time=None)
