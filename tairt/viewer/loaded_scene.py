"""A loaded scene, with the facts about it that the server's thread reads while another thread renders it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tairt.core.arrays import compute_bounds
from tairt.scene.animation.curves import Curve
from tairt.scene.camera import Camera, select_camera
from tairt.scene.instance_table import InstanceTable
from tairt.scene.mesh import Mesh
from tairt.scene.scene import Scene
from tairt.scene.settings import Settings
from tairt.scene.shapes import Points
from tairt.studio.framing import compute_direction_from_angles, fit_camera
from tairt.studio.studio import DEFAULT_SIZE, DEFAULT_VIEW, FIELD_OF_VIEW
from tairt.studio.viewpoint import find_up_axis
from tairt.viewer.sources import Options, Source


@dataclass(frozen=True, eq=False)
class LoadedScene:
    """`scene` as it was loaded with `load_options`. The other fields do not follow later edits of it.

    camera_curves: of the animated cameras, by name. up: the name of the orbit's axis. time, duration: in seconds.
    center: of the AABB (3,), if a camera has no focus to take as its target.
    light_azimuth: of the studio's lights in degrees, or None if they are not in use.
    """

    scene: Scene
    load_options: Options
    settings: Settings
    cameras: Mapping[str, Camera]
    camera_curves: Mapping[str, Curve]
    up: str
    time: float
    duration: float
    is_animated: bool
    center: np.ndarray | None
    light_azimuth: float | None
    statistics: str

    def get_camera(self, camera: Camera | str | None, time: float) -> Camera:
        """Return `camera` itself, the one with that name, or for None the first one, at `time` in seconds."""
        curve = None if isinstance(camera, Camera) else self.camera_curves.get(camera or next(iter(self.cameras)))
        return curve(time) if curve else select_camera(self.cameras, camera)

    def compute_target_distance(self, camera: Camera) -> float:
        """Return the distance from `camera` to the center of the orbit."""
        if self.center is None or _has_focus(camera):
            return camera.focus
        center_depth = float((self.center - camera.eye) @ camera.world_from_camera[:3, 2])
        return center_depth if center_depth > 0 else camera.focus


def _has_focus(camera: Camera) -> bool:
    """Return False for a camera from a matrix or a direction, whose `focus` is the default of 1."""
    return bool(camera.aperture or not np.isclose(camera.focus, 1))


def _create_default_camera(instances: InstanceTable) -> Camera:
    camera = Camera.look_at(compute_direction_from_angles(*DEFAULT_VIEW), (0, 0, 0), None, FIELD_OF_VIEW, DEFAULT_SIZE)
    points = instances.compute_hull_points()
    return fit_camera(camera, points) if len(points) else camera


def _format_statistics(instances: InstanceTable) -> str:
    counts = {
        "triangle": instances.count_primitives(Mesh),
        "point": instances.count_primitives(Points),
        "instance": len(instances.shape_indices),
    }
    if counts["instance"] == 1 and (counts["triangle"] or counts["point"]):
        del counts["instance"]
    return ", ".join(f"{count:,} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count)


def load_scene(source: Source, options: Options) -> LoadedScene:
    """Load `source` with `options`. A scene without a camera is framed as in a studio."""
    scene = source.create_scene(options)
    instances = scene.flatten_instances()
    cameras = dict(scene.cameras) or {scene.camera_name: _create_default_camera(instances)}
    center = None
    if not all(map(_has_focus, cameras.values())) and len(points := instances.compute_hull_points()):
        center = compute_bounds(points).mean(axis=0)
    has_studio_lights = source.has_studio and "environment" not in options
    return LoadedScene(
        scene=scene,
        load_options=source.get_load_options(options),
        settings=scene.settings.updated(),
        cameras=cameras,
        camera_curves={track.name: track.curve for track in scene.tracks if track.target is None},
        up=options.get("up", "y").lower() if source.has_studio or not scene.cameras else find_up_axis(scene),
        time=scene.time,
        duration=scene.length,
        is_animated=bool(scene.tracks),
        center=center,
        light_azimuth=scene.environment.rotation if has_studio_lights and scene.environment else None,
        statistics=_format_statistics(instances),
    )
