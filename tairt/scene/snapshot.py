"""Immutable snapshots of a scene, which a renderer reads while the scene may be edited.

Parts whose content is unchanged are the identical objects as in the previous snapshot, so that a renderer can cache
by identity.
"""

import itertools
import operator
import weakref
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import attrs

from tairt.core import transforms, validation
from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.core.types import Array
from tairt.scene.animation.playback import Playback, Step
from tairt.scene.animation.tracks import Assignment
from tairt.scene.base import SceneObject, get_converters, get_revision, is_same_value
from tairt.scene.camera import Camera, select_camera
from tairt.scene.correspondence import SurfaceMotion, compute_surface_motion, match_rows
from tairt.scene.instance import Instance
from tairt.scene.instance_table import InstanceState, InstanceTable, build_instance_table, extract_instance_state
from tairt.scene.lights import Environment, Light
from tairt.scene.materials import AnyMaterial, Material
from tairt.scene.scene import Scene, resolve_settings
from tairt.scene.settings import Settings
from tairt.scene.shapes import Floor

# Animated values by target and attribute name. The target None holds cameras by name.
type Overrides = Mapping[SceneObject | None, Mapping[str, Any]]
# New values of MOTION_ATTRIBUTES, by instance and attribute name.
type Edits = Mapping[Instance, Mapping[str, object]]

MOTION_ATTRIBUTES = ("shape", "transform")
FLOOR_MATERIAL = Material(color=0.55, specular=0)  # The floor's appearance in reflections and indirect light.


@attrs.frozen(eq=False)
class _Provenance:
    """The inputs of a snapshot before any rigid time is applied."""

    scene: weakref.ref[Scene]
    revision: int
    requested_time: float | None
    playback: Playback
    assignments: Mapping[Step, list[Assignment]]  # Each step's result at `requested_time`.
    camera_overrides: Mapping[str, Camera]
    instances: tuple[Instance, ...]
    instance_states: list[InstanceState]  # One per instance, and then the floor's.
    instance_table: InstanceTable


@attrs.frozen(eq=False, repr=False)
class SceneSnapshot:
    """A scene at one time. Its materials, lights, environment and settings are private copies; do not edit them.

    time: the frame's time, in seconds. A rigid time does not change it.
    instances: the floor, if any, is the last row.
    materials: indexed by the table's material indices. Read these, not the editable `instances.materials`.
    viewpoint: None, or the world-space position (3,) where rays start, around which precision is needed most.
    """

    time: float
    instances: InstanceTable
    materials: tuple[AnyMaterial, ...]
    lights: tuple[Light, ...]
    environment: Environment | None
    floor: Floor | None
    settings: Settings
    cameras: Mapping[str, Camera]
    _provenance: _Provenance
    _rigid_time: float | None = None
    viewpoint: Array | None = None
    _moved_states: list[InstanceState] | None = None  # Those of `instances`, if they are not the provenance's.

    def with_viewpoint(self, viewpoint: Array | None) -> "SceneSnapshot":
        return attrs.evolve(self, viewpoint=viewpoint)

    def get_camera(self, camera: Camera | str | None) -> Camera:
        """Return `camera` itself, the entry of `cameras` with that name, or for None the default camera."""
        return select_camera(self.cameras, camera)

    def get_settings(self, camera: Camera | str | None, options: Mapping[str, object]) -> Settings:
        """Return a copy of `settings`, overridden first by the sample count of `camera` and then by `options`."""
        return resolve_settings(self.settings, self.get_camera(camera), options)

    def get_shutter_times(self, settings: Settings) -> list[float]:
        """Return the times, in seconds, that successive samples use for motion blur; [] if nothing would blur."""
        return self._provenance.playback.compute_shutter_times(self.time, settings.shutter, settings.samples)

    def at_rigid_time(self, time: float) -> "SceneSnapshot":
        """Return this snapshot with its cameras, instance transforms and animated models at `time`, in seconds.

        The result does not depend on the current state of the scene.
        """
        time = _to_time("rigid_time", time)
        overrides = _group_by_target(step.evaluate(time) for step in self._provenance.playback.blurred_steps)
        return attrs.evolve(self._apply_motion(overrides), rigid_time=time)

    def create_next_frame(self, time: float | None, edits: Edits | None) -> "SceneSnapshot":
        """Return this snapshot with other cameras, transforms and shapes, for `compute_motion`.

        time: evaluate their tracks at this time, in seconds. edits: then assign these values.
        """
        provenance = self._provenance
        steps = () if time is None else provenance.playback.motion_steps
        time = None if time is None else _to_time("next_time", time)
        overrides = _group_by_target(step.evaluate(time or 0.0) for step in steps)
        if edits is not None:
            with error_context("next_edits"):
                for instance, values in _convert_edits(edits, provenance.instances).items():
                    overrides[instance].update(values)
        return self._apply_motion(overrides)

    def compute_motion(self, next_frame: "SceneSnapshot") -> SurfaceMotion | None:
        """Compute the motion to `next_frame`, a result of `create_next_frame`. Return None if no surface moves."""
        if next_frame._moved_states is None:
            return None
        next_rows = match_rows(self._provenance.instance_states, next_frame._moved_states)
        return compute_surface_motion(self.instances, next_frame.instances, next_rows)

    def _apply_motion(self, overrides: dict[SceneObject | None, dict[str, Any]]) -> "SceneSnapshot":
        """Return this snapshot with the cameras, the transforms and the shapes of `overrides`."""
        provenance = self._provenance
        cameras = MappingProxyType({**self.cameras, **overrides.pop(None, {})})
        if not overrides:
            return attrs.evolve(self, cameras=cameras)
        states = provenance.instance_states.copy()
        for index, instance in enumerate(provenance.instances):
            if instance in overrides:
                shape, material, transform, label, cast_shadow = states[index]
                values = overrides[instance]
                shape = values.get("shape", shape)
                states[index] = (shape, material, values.get("transform", transform), label, cast_shadow)
        table = _reuse_table(build_instance_table(states, self.instances.materials), self.instances)
        materials = self.materials
        if added_materials := table.materials[len(materials) :]:  # A curve has switched to another model.
            materials += _copy_objects(added_materials, _group_by_target(provenance.assignments.values()), ())
        return attrs.evolve(self, instances=table, materials=materials, cameras=cameras, moved_states=states)


def _convert_edits(edits: Edits, instances: Iterable[Instance]) -> dict[Instance, dict[str, Any]]:
    """Validate `edits` of the scene's `instances`, and convert their values."""
    if not isinstance(edits, Mapping):
        raise Error(f"expected a dictionary from instances to their attributes, got {type(edits).__name__}")
    known_instances = set(instances)
    converted_edits: dict[Instance, dict[str, Any]] = {}
    for instance, values in edits.items():
        if instance not in known_instances:
            raise Error(f"this {type(instance).__name__} is not in the scene; pass what Scene.add returned")
        if not isinstance(values, Mapping):
            raise Error(f"expected a dictionary with {' or '.join(MOTION_ATTRIBUTES)}, got {type(values).__name__}")
        converters = get_converters(instance)
        converted_edits[instance] = {}
        for name, value in values.items():
            if name not in MOTION_ATTRIBUTES:
                raise make_unknown_name_error("attribute", name, MOTION_ATTRIBUTES)
            converted_edits[instance][name] = converters[name](value)
    return converted_edits


def take_snapshot(
    scene: Scene, previous: SceneSnapshot | None = None, *, time: float | None = None, rigid_time: float | None = None
) -> SceneSnapshot:
    """Capture `scene` without modifying it. An edit that is made during the call is seen by the next call.

    previous: an earlier snapshot, of any scene, whose unchanged parts are reused. If nothing was edited since then,
        the call takes constant time in the number of instances.
    time: evaluate all tracks at this time, in seconds. Curves are assumed to be pure functions: one that `previous`
        evaluated at the same time is not called again.
    rigid_time: then evaluate cameras and instance transforms at this time.
    """
    time = None if time is None else _to_time("time", time)
    with scene.animation_lock:
        if previous is None or not _is_current(previous._provenance, scene, time):
            snapshot = _capture_scene(scene, previous, time)
        else:
            snapshot = _refresh_cameras(previous, scene)
    if rigid_time is not None:
        if previous is not None and _has_same_rigid_state(previous, snapshot, rigid_time):
            return _keep_rigid_state(previous, snapshot)
        snapshot = snapshot.at_rigid_time(rigid_time)
    if previous is None:
        return snapshot
    return attrs.evolve(snapshot, instances=_reuse_table(snapshot.instances, previous.instances))


def _to_time(name: str, value: float) -> float:
    with error_context(name):
        return validation.to_real(value)


def _is_current(provenance: _Provenance, scene: Scene, time: float | None) -> bool:
    return provenance.scene() is scene and provenance.revision == get_revision() and provenance.requested_time == time


def _refresh_cameras(snapshot: SceneSnapshot, scene: Scene) -> SceneSnapshot:
    """Undo the rigid time of `snapshot`, and reread `scene.cameras`, whose edits do not advance the revision."""
    provenance = snapshot._provenance
    cameras = MappingProxyType({**scene.cameras, **provenance.camera_overrides})
    return attrs.evolve(
        snapshot, instances=provenance.instance_table, cameras=cameras, rigid_time=None, moved_states=None
    )


def _has_same_rigid_state(previous: SceneSnapshot, snapshot: SceneSnapshot, rigid_time: float) -> bool:
    return previous._provenance is snapshot._provenance and previous._rigid_time == rigid_time


def _keep_rigid_state(previous: SceneSnapshot, snapshot: SceneSnapshot) -> SceneSnapshot:
    """Return `previous` with the unanimated cameras of `snapshot`."""
    animated_cameras = {name: previous.cameras[name] for name in previous._provenance.playback.camera_names}
    return attrs.evolve(previous, cameras=MappingProxyType({**snapshot.cameras, **animated_cameras}))


def _capture_scene(scene: Scene, previous: SceneSnapshot | None, time: float | None) -> SceneSnapshot:
    revision = get_revision()  # Read before any object, so that a concurrent edit invalidates this snapshot.
    playback = scene.get_playback()
    assignments = {} if time is None else _evaluate_steps(playback, time, previous)
    overrides = _group_by_target(assignments.values())
    scene_values = _read_values(scene, overrides)
    floor = scene_values["floor"]

    instances = scene.instances
    states: list[InstanceState] = [
        extract_instance_state(_read_values(instance, overrides) if instance in overrides else instance.__dict__)
        for instance in instances
    ]
    if floor is not None:
        states.append((floor, FLOOR_MATERIAL, transforms.IDENTITY, 0, True))
    if previous is not None and _are_identical_states(states, previous._provenance.instance_states):
        table = previous._provenance.instance_table
    else:
        table = _reuse_table(build_instance_table(states), previous.instances if previous else None)

    environment = scene_values["environment"]
    if environment is not None:
        environment = _copy_object(environment, overrides, previous.environment if previous else None)
    camera_overrides = overrides.get(None, {})
    return SceneSnapshot(
        time=scene.time if time is None else time,
        instances=table,
        materials=_copy_objects(table.materials, overrides, previous.materials if previous else ()),
        lights=_copy_objects(scene.lights, overrides, previous.lights if previous else ()),
        environment=environment,
        floor=floor,
        settings=_copy_object(scene_values["settings"], overrides, previous.settings if previous else None),
        cameras=MappingProxyType({**scene.cameras, **camera_overrides}),
        provenance=_Provenance(
            weakref.ref(scene), revision, time, playback, assignments, camera_overrides, instances, states, table
        ),
    )


def _evaluate_steps(playback: Playback, time: float, previous: SceneSnapshot | None) -> dict[Step, list[Assignment]]:
    """Evaluate each step at `time`, unless `previous` has its result."""
    cache = previous._provenance.assignments if previous and previous._provenance.requested_time == time else {}
    return {step: cache.get(step) or step.evaluate(time) for step in playback.steps}


def _group_by_target(results: Iterable[list[Assignment]]) -> dict[SceneObject | None, dict[str, Any]]:
    overrides: dict[SceneObject | None, dict[str, Any]] = defaultdict(dict)
    for target, name, value in itertools.chain.from_iterable(results):
        overrides[target][name] = value
    return overrides


def _read_values(source: SceneObject, overrides: Overrides) -> dict[str, Any]:
    return {**source.__dict__, **overrides.get(source, {})}


def _are_identical_states(first: list[InstanceState], second: list[InstanceState]) -> bool:
    flatten = itertools.chain.from_iterable
    return len(first) == len(second) and all(map(operator.is_, flatten(first), flatten(second)))


def _reuse_table(table: InstanceTable, previous: InstanceTable | None) -> InstanceTable:
    return previous if previous is not None and table.has_same_content(previous) else table


def _copy_object[T: SceneObject](source: T, overrides: Overrides, previous: T | None) -> T:
    """Copy `source` with its overrides. Return `previous` if it is equal, and otherwise reuse its equal values."""
    values = _read_values(source, overrides) if source in overrides else source.__dict__
    if previous is not None and type(previous) is type(source):
        previous_values = previous.__dict__
        if all(map(operator.is_, values.values(), previous_values.values())):  # Fields have the order of their class.
            return previous
        changes = {name: value for name, value in values.items() if not is_same_value(value, previous_values[name])}
        return previous._copy_with(changes) if changes else previous
    return source._copy_with(values)


def _copy_objects[T: SceneObject](sources: Sequence[T], overrides: Overrides, previous: tuple[T, ...]) -> tuple[T, ...]:
    candidates = itertools.chain(previous, itertools.repeat(None))
    copies = tuple(_copy_object(source, overrides, next(candidates)) for source in sources)
    return previous if copies == previous else copies  # Scene objects compare by identity.
