"""The editable scene."""

import itertools
import math
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, overload

import attrs
import numpy as np
from attrs import field
from attrs.converters import optional
from numpy.typing import ArrayLike

from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.core.validation import to_non_negative
from tairt.scene.animation.animated_model import AnimatedModel
from tairt.scene.animation.curves import ResizedCameraCurve
from tairt.scene.animation.playback import Playback
from tairt.scene.animation.tracks import Assignment, Track, create_camera_track, create_tracks
from tairt.scene.base import SceneObject, advance_revision, prepare_fields
from tairt.scene.camera import Camera, select_camera
from tairt.scene.instance import Instance
from tairt.scene.instance_table import InstanceTable, flatten_instances
from tairt.scene.lights import Environment, Light
from tairt.scene.materials import AnyMaterial
from tairt.scene.objects import ObjectInfo, list_objects
from tairt.scene.settings import Settings
from tairt.scene.shapes import Floor

FLOAT32_EPSILON = 2**-23


def _check_environment(value: Environment) -> Environment:
    return validation.check_type(value, Environment)


def _check_floor(value: Floor) -> Floor:
    return validation.check_type(value, Floor)


def _check_settings(value: Settings) -> Settings:
    return validation.check_type(value, Settings)


def resolve_settings(settings: Settings, camera: Camera, options: Mapping[str, object]) -> Settings:
    """Return a copy of `settings`, overridden first by the sample count of `camera` and then by `options`."""
    return settings.updated(samples=camera.samples).updated(**options)


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields, repr=False)
class Scene(SceneObject):
    """Instances, lights, cameras and render settings. A new scene is empty and unlit.

    cameras: by name; the first is the default. duration: in seconds; None ends the animation at its last key.
    """

    environment: Environment | None = field(default=None, converter=optional(_check_environment))
    floor: Floor | None = field(default=None, converter=optional(_check_floor))
    settings: Settings = field(factory=Settings, converter=_check_settings)
    cameras: dict[str, Camera] = field(factory=dict)
    duration: float | None = field(default=None, converter=optional(to_non_negative))
    _tracks: dict[SceneObject | None, list[Track]] = field(factory=dict, init=False)  # by target
    _time: float = field(default=0.0, init=False)
    # Dictionaries serve as ordered sets with constant-time removal.
    _instances: dict[Instance, None] = field(factory=dict, init=False)
    _lights: dict[Light, None] = field(factory=dict, init=False)
    # The last `Track.pose` of each instance, which a later call of `animate` extends.
    _poses: dict[SceneObject, dict[str, Any]] = field(factory=dict, init=False)
    _playback: Playback | None = field(default=None, init=False)  # None after a change of `_tracks`
    # Held while tracks are applied and while a snapshot is taken, so that no snapshot mixes two times.
    animation_lock: threading.RLock = field(factory=threading.RLock, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("_playback", "animation_lock")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _playback=None, animation_lock=threading.RLock())

    @property
    def camera(self) -> Camera | None:
        """The default camera, which is the first of `cameras`."""
        return next(iter(self.cameras.values()), None)

    @camera.setter
    def camera(self, camera: Camera) -> None:
        with error_context("camera"):
            self.cameras[self.camera_name] = validation.check_type(camera, Camera)

    @property
    def camera_name(self) -> str:
        """The key of the default camera in `cameras`."""
        return next(iter(self.cameras), "camera")

    @property
    def time(self) -> float:
        """The current time, in seconds. Assigning it calls `set_time`."""
        return self._time

    @time.setter
    def time(self, time: float) -> None:
        self.set_time(time)

    @property
    def length(self) -> float:
        """The length of the animation, in seconds: `duration`, or else the time of the last key."""
        return max((track.end for track in self.tracks), default=0) if self.duration is None else self.duration

    @property
    def instances(self) -> tuple[Instance, ...]:
        """The instances, in the order in which they were added."""
        return tuple(self._instances)

    @property
    def lights(self) -> tuple[Light, ...]:
        """The lights, in the order in which they were added."""
        return tuple(self._lights)

    @property
    def tracks(self) -> tuple[Track, ...]:
        """The tracks that `animate` and `animate_camera` have added, grouped by their target."""
        with self.animation_lock:
            return tuple(itertools.chain.from_iterable(self._tracks.values()))

    @overload
    def add[L: Light](self, item: L) -> L: ...  # type: ignore[overload-overlap]

    @overload
    def add(
        self,
        item: object,
        material: AnyMaterial | None = None,
        transform: ArrayLike | None = None,
        label: ArrayLike = 0,
        *,
        name: str | None = None,
        category: str | None = None,
        cast_shadow: bool = True,
    ) -> Instance: ...

    def add(
        self,
        item: object,
        material: AnyMaterial | None = None,
        transform: ArrayLike | None = None,
        label: ArrayLike = 0,
        *,
        name: str | None = None,
        category: str | None = None,
        cast_shadow: bool = True,
    ) -> Instance | Light:
        """Add a shape, a model or a Trimesh and return its `Instance`, or add an instance or a light and return it.

        transform: from object space to world space; (4, 4), or (N, 4, 4) for N copies.
        label: the value in the `label` output; an integer, or (N,) for N copies.
        name, category: for `list_objects` and annotation files.
        cast_shadow: if false, the instance is visible but has no effect on the lighting of any surface.
        """
        if isinstance(item, Light | Instance) and (name is not None or category is not None or not cast_shadow):
            raise Error(f"name, category and cast_shadow apply only to a shape or a model, got {type(item).__name__}")
        if isinstance(item, Light):
            if material is not None or transform is not None:
                raise Error("material and transform do not apply to a light")
            self._lights[item] = None
            advance_revision()
            return item
        if isinstance(item, Instance):
            if material is not None or transform is not None or np.any(label):
                raise Error("material, transform and label do not apply to an Instance; for a copy, add its shape")
            instance = item
        else:
            instance = Instance(item, material, transform, label, name=name, category=category, cast_shadow=cast_shadow)
        self._instances[instance] = None
        advance_revision()
        if isinstance(instance.shape, AnimatedModel):
            self.animate(instance, shape=instance.shape)
        return instance

    def remove(self, item: Instance | Light) -> None:
        """Remove an instance or a light that `add` returned, together with its animation."""
        with self.animation_lock:
            if isinstance(item, Light) and item in self._lights:
                del self._lights[item]
            elif isinstance(item, Instance) and item in self._instances:
                del self._instances[item]
            else:
                raise Error(f"this {type(item).__name__} is not in the scene; pass what Scene.add returned")
            self._poses.pop(item, None)
            if self._tracks.pop(item, None):
                self._playback = None
            advance_revision()

    def animate(self, target: SceneObject, **curves: object) -> None:
        """Drive attributes of an instance, a light, a material or an environment.

        curves: for each attribute, `Keyframes`, a function of the time in seconds, or a constant.
            An instance also accepts `scale`, `rotation` (degrees, x, y, z) and `translation`, which are applied in
            that order after its transform.
        """
        if not isinstance(target, SceneObject):
            raise Error(
                f"target: expected an Instance, a light, a material or an Environment, got {type(target).__name__}"
            )
        self._add_tracks(create_tracks(target, curves, self._poses.get(target, {})))

    def animate_camera(
        self, camera: Callable[[float], Camera] | None = None, name: str | None = None, **look_at: object
    ) -> None:
        """Drive the camera `name`, or the default camera.

        camera: a function from the time in seconds to a `Camera`.
        look_at: instead of `camera`, a curve or a constant for each argument of `Camera.look_at`.
        """
        self._add_tracks([create_camera_track(name or self.camera_name, camera, look_at)])

    def set_time(self, time: float, *, rigid_only: bool = False) -> None:
        """Set every animated attribute to its value at `time`, in seconds.

        rigid_only: update only cameras and instance transforms.
        """
        with error_context("time"):
            time = validation.to_real(time)
        with self.animation_lock:
            self._time = time
            playback = self.get_playback()
            for step in playback.rigid_steps if rigid_only else playback.steps:
                self._apply_assignments(step.evaluate(time))

    def remove_cameras(self) -> None:
        """Remove every camera, together with its animation."""
        with self.animation_lock:
            if self._tracks.pop(None, None):
                self._playback = None
            self.cameras = {}

    def resize(self, size: tuple[int, int]) -> None:
        """Set the image `size` (width, height) of every camera, animated or not, keeping its vertical field of view."""
        with self.animation_lock:
            self.cameras = {name: camera.resized(size) for name, camera in self.cameras.items()}
            if None in self._tracks:
                self._tracks[None] = [
                    attrs.evolve(track, curve=ResizedCameraCurve(track.curve, size)) for track in self._tracks[None]
                ]
                self._playback = None

    def get_camera(self, camera: Camera | str | None) -> Camera:
        """Return `camera` itself, the entry of `cameras` with that name, or for None the default camera."""
        return select_camera(self.cameras, camera)

    def get_settings(self, camera: Camera | str | None, options: Mapping[str, object]) -> Settings:
        """Return a copy of `settings`, overridden first by the sample count of `camera` and then by `options`."""
        return resolve_settings(self.settings, self.get_camera(camera), options)

    def count_frames(self, fps: float) -> int:
        """Count the frames that start before `length`. The end is excluded, so that a loop has no duplicate frame."""
        return math.ceil(self.length * fps * (1 - FLOAT32_EPSILON) - 1e-6)  # A glTF clip's times are float32.

    def get_shutter_times(self, settings: Settings) -> list[float]:
        """Compute the times, in seconds, that successive samples use for motion blur; [] if nothing would blur."""
        return self.get_playback().compute_shutter_times(self.time, settings.shutter, settings.samples)

    def flatten_instances(self) -> InstanceTable:
        """Flatten the instances, without the floor, into a table with one row per copy of a shape."""
        return flatten_instances(self.instances)

    def list_objects(self, time: float | None = None) -> list[ObjectInfo]:
        """List the objects, indexed by the `object` output: one per instance, or one per copy if it has several.

        time: in seconds, in place of the scene's time. The scene is not modified.
        """
        with error_context("time"):
            time = None if time is None else validation.to_real(time)
        with self.animation_lock:
            instances = self.instances
            states = {instance: instance for instance in instances}
            for step in () if time is None else self.get_playback().steps:
                for target, name, value in step.evaluate(time or 0.0):
                    if isinstance(target, Instance) and target in states:
                        states[target] = states[target]._copy_with({name: value})
            return list_objects(instances, states.values())

    def get_playback(self) -> Playback:
        """Return the evaluation plan of `tracks`, which is cached until they change."""
        with self.animation_lock:
            playback = self._playback or Playback(self.tracks)
            self.__dict__["_playback"] = playback  # Filling the cache is not an edit.
            return playback

    def _add_tracks(self, tracks: list[Track]) -> None:
        with self.animation_lock:
            for track in tracks:
                self._apply_assignments(track.evaluate(self.time))
            for track in tracks:
                self._tracks.setdefault(track.target, []).append(track)
            self._playback = None
            self._poses.update({track.target: track.pose for track in tracks if track.target and track.pose})
            advance_revision()

    def _apply_assignments(self, assignments: Iterable[Assignment]) -> None:
        for target, name, value in assignments:
            (self.cameras if target is None else target.__dict__)[name] = value  # The value is already converted.
        advance_revision()
