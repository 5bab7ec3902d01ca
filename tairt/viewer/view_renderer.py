"""Renders and queries the scene of a view."""

from typing import Any

import attrs
import numpy as np

from tairt.core.types import ProgressCallback
from tairt.imaging.frame import Frame
from tairt.rendering.renderer import Renderer
from tairt.scene.scene import Scene
from tairt.studio.studio import aim_studio_lights, keep_floor_below
from tairt.viewer.pose import round_point
from tairt.viewer.refinement import Stage
from tairt.viewer.sources import SourceType
from tairt.viewer.view import View

PICK_OUTPUTS = ("instance", "primitive", "label", "object", "position")
POSITION_DIGIT_COUNT = 5


def _find_object_name(scene: Scene, object_id: int) -> str | None:
    for instance in scene.instances:
        object_id -= len(instance.transform.reshape(-1, 4, 4))
        if object_id < 0:
            return instance.name
    return None


class ViewRenderer:
    """Keeps the `Renderer` of the most recent scene. arch: the back end."""

    def __init__(self, arch: str) -> None:
        self._renderer = Renderer(Scene(), arch)

    def build_scene(self, view: View) -> None:
        """Upload the scene of `view`, and build its BVHs."""
        self._get_renderer(view).occluded(np.empty((0, 3)), np.empty((0, 3)))

    def render_stage(self, view: View, stage: Stage, progress: ProgressCallback | None) -> Frame:
        renderer = self._get_renderer(view)
        if view.source.has_studio:
            keep_floor_below(renderer.scene, view.camera.eye)
        if view.light_azimuth is not None:
            aim_studio_lights(renderer.scene, (view.light_azimuth, 0))
        # A camera that is passed by its name keeps its motion blur.
        is_scene_camera = not view.pose_options and renderer.scene.cameras
        return renderer.render(
            view.selected_camera if is_scene_camera else view.camera,
            size=None if stage.size == view.camera.size and "size" not in view.options else stage.size,
            settings=view.settings,
            samples=stage.sample_count,
            progress=progress,
            time=view.options.get("time"),
        )

    def pick_surface(self, view: View, x: float, y: float) -> dict[str, Any]:
        """Return the fields of the "pick" message for the pixel at the fractions `x` and `y` of the image's size."""
        camera = view.camera
        column, row = np.minimum(np.multiply((x, y), camera.size).astype(int), np.subtract(camera.size, 1)).tolist()
        intrinsics = camera.K - np.array([(0, 0, column), (0, 0, row), (0, 0, 0)])
        renderer = self._get_renderer(view)
        pixel_camera = attrs.evolve(camera, K=intrinsics, size=(1, 1))
        frame = renderer.render(pixel_camera, outputs=PICK_OUTPUTS, time=view.options.get("time"))
        instance, primitive, label, object_id, position = (frame.layers[name][0, 0] for name in PICK_OUTPUTS)
        if instance < 0:
            return {"x": x, "y": y, "position": None, "properties": []}
        properties = {
            "Name": _find_object_name(renderer.scene, object_id),
            "Instance": str(instance),
            "Primitive": str(primitive),
            "Label": str(label) if label else None,
            "Position": ", ".join(map(str, round_point(position, view.pose.distance, POSITION_DIGIT_COUNT))),
            "Pixel": f"{column}, {row}",
        }
        return {"x": x, "y": y, "position": position, "properties": [item for item in properties.items() if item[1]]}

    def _get_renderer(self, view: View) -> Renderer:
        scene = view.get_loaded().scene
        if self._renderer.scene is not scene:
            self._renderer = Renderer(scene, refit=view.source.type is SourceType.SCENE_OBJECT)
        return self._renderer
