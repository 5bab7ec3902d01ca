"""The state of a viewer, as an immutable value. The page's image and the copied text both derive from it."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

from tairt.core.errors import Error
from tairt.scene.camera import Camera
from tairt.scene.scene import resolve_settings
from tairt.scene.settings import MAX_ADAPTIVE_SAMPLE_COUNT, Settings
from tairt.studio.framing import compute_azimuth
from tairt.studio.loading import LOAD_OPTIONS
from tairt.studio.viewpoint import aim_camera, get_world_from_studio
from tairt.viewer.loaded_scene import LoadedScene
from tairt.viewer.pose import Pose, compute_pose, is_close_camera, is_reproducible_pose
from tairt.viewer.sources import Directory, Options, Source, SourceContents, are_same_options

COLOR_OUTPUTS = ("color", "alpha")
MIN_WHITTED_SAMPLE_COUNT = 16
DEPENDENT_OPTIONS = {"color_by": ("colormap", "range", "colorbar"), "animation": ("loop",)}
POSE_OPTIONS = ("eye", "target", "fov")


@dataclass(frozen=True, eq=False)
class View:
    """A source, and the choices of the user.

    initial_options: those of the command. given_options: those, and over them the page's; None turns one off.
    moved_pose: None until the camera is moved. light_offset: the chosen azimuth of the lights from the camera's.
    loaded: the last successful load of `source`, perhaps with earlier options. The properties from `time` on need it.
    """

    source: Source
    given_options: Options
    initial_options: Options
    directory: Directory | None = None
    output: str = "color"
    moved_pose: Pose | None = None
    light_offset: float | None = None
    contents: SourceContents = field(default_factory=SourceContents)
    loaded: LoadedScene | None = None

    @functools.cached_property
    def options(self) -> dict[str, Any]:
        """The given options that apply to the source and to each other."""
        given_options = dict(self.given_options)
        if self.contents.animations:
            given_options.setdefault("animation", self.contents.animations[0])
        options = {
            name: value
            for name, value in given_options.items()
            if (value is not None or name == "crease") and (not self.directory or self.source.accepts_option(name))
        }
        unused_names = ["color", "variant"] if "color_by" in options else []
        for name, dependent_names in DEPENDENT_OPTIONS.items():
            if name in given_options and given_options[name] is None:
                unused_names += dependent_names
        return {name: value for name, value in options.items() if name not in unused_names}

    def with_options(self, **options: object) -> "View":
        return replace(self, given_options={**self.given_options, **options})

    def without_options(self, *names: str) -> "View":
        options = {name: value for name, value in self.given_options.items() if name not in names}
        return replace(self, given_options=options)

    def with_loaded_scene(self, loaded: LoadedScene) -> "View":
        """Return the view of `loaded`. If the author of a scene has changed its camera or its time, follow that."""
        view = replace(self, loaded=loaded)
        previous = self.loaded
        if (
            previous is None
            or self.source.has_studio
            or not are_same_options(previous.load_options, loaded.load_options)
        ):
            return view
        if isinstance(self.selected_camera, str) and self.selected_camera not in loaded.cameras:
            view = view.without_options("camera")
        if previous.time != loaded.time:
            view = view.without_options("time")
        old_camera, new_camera = (scene.get_camera(view.selected_camera, view.time) for scene in (previous, loaded))
        return view if is_close_camera(old_camera, new_camera, 0) or not loaded.scene.cameras else view.reset_pose()

    def reset_pose(self) -> "View":
        return replace(self, moved_pose=None)

    @property
    def is_loaded(self) -> bool:
        """Whether `loaded` has the current options."""
        load_options = self.source.get_load_options(self.options)
        return self.loaded is not None and are_same_options(self.loaded.load_options, load_options)

    def differs_only_in_exposure(self, other: "View") -> bool:
        first, second = ((view.loaded, view.output, view.moved_pose, view.light_offset) for view in (self, other))
        return first == second and are_same_options(self.options | {"exposure": 0}, other.options | {"exposure": 0})

    def has_same_kernels(self, other: "View") -> bool:
        """Return whether rendering this view after `other` will probably compile and build nothing."""
        return self.output == other.output and self.get_loaded().scene is other.get_loaded().scene

    def validate(self) -> "View":
        """Return this view, or raise `Error` if its options give no camera or no settings."""
        if self.loaded:
            _ = self.camera, self.settings
        return self

    def get_loaded(self) -> LoadedScene:
        if self.loaded is None:
            raise Error("no scene is loaded")
        return self.loaded

    @property
    def time(self) -> float:
        return self.options.get("time", self.get_loaded().time)

    @property
    def selected_camera(self) -> Camera | str | None:
        """The `camera` argument of `Renderer.render`. A glTF file's camera is the only one of its scene."""
        return None if self.source.is_gltf else self.options.get("camera")

    @functools.cached_property
    def base_camera(self) -> Camera:
        """The camera before it is moved."""
        camera = self.get_loaded().get_camera(self.selected_camera, self.time)
        size = self.options.get("size")
        return camera if size is None or tuple(size) == camera.size else camera.resized(size)

    @functools.cached_property
    def base_pose(self) -> Pose:
        return compute_pose(self.base_camera, self.get_loaded().compute_target_distance(self.base_camera))

    @property
    def pose(self) -> Pose:
        return self.moved_pose or self.base_pose

    @functools.cached_property
    def pose_options(self) -> dict[str, Any]:
        """The values of POSE_OPTIONS that turn `base_camera` into `camera`. Empty if they are the same."""
        is_studio_camera = self.source.has_studio and "camera" not in self.options
        if not self.moved_pose and not (
            is_studio_camera and is_reproducible_pose(self.base_camera, self.pose, self.get_loaded().up)
        ):
            return {}
        options = self.pose._asdict()
        # `fov` would center the principal point. It is also the only zoom of an orthographic camera.
        is_fov_unchanged = self.pose.fov == self.base_pose.fov and not self.base_camera.orthographic
        if not is_studio_camera and (is_fov_unchanged or not self.base_camera.is_linear):
            del options["fov"]
        return options

    @functools.cached_property
    def camera(self) -> Camera:
        eye, target, fov = map(self.pose_options.get, POSE_OPTIONS)
        return aim_camera(self.base_camera, eye, target, fov, self.get_loaded().up)

    def _compute_camera_azimuth(self, camera: Camera) -> float:
        return compute_azimuth(-camera.world_from_camera[:3, 2] @ get_world_from_studio(self.get_loaded().up))

    @functools.cached_property
    def relative_light_azimuth(self) -> float | None:
        """The azimuth of the studio's lights minus the camera's, in degrees, or None if the lights cannot be moved."""
        base_azimuth = self.get_loaded().light_azimuth
        if base_azimuth is None or not self.pose_options:
            return None
        if self.light_offset is not None:
            return self.light_offset
        return round(math.remainder(base_azimuth - self._compute_camera_azimuth(self.base_camera), 360), 3) + 0.0

    @functools.cached_property
    def light_azimuth(self) -> float | None:
        """The azimuth of the studio's lights in degrees, or None if they are not in use."""
        if self.relative_light_azimuth is None:
            return self.get_loaded().light_azimuth
        azimuth = self._compute_camera_azimuth(self.camera)
        return round(azimuth + self.relative_light_azimuth, 3) if self.relative_light_azimuth else azimuth

    @functools.cached_property
    def setting_options(self) -> dict[str, Any]:
        """The options that override the scene's settings. They include enough samples for a clean image."""
        options = {name: value for name, value in self.options.items() if name not in ("camera", "time", *LOAD_OPTIONS)}
        if "integrator" in self.options and not self.get_loaded().load_options:
            options["integrator"] = self.options["integrator"]
        settings = resolve_settings(self.get_loaded().settings, self.base_camera, options)
        outputs = COLOR_OUTPUTS if self.output == "color" else (self.output,)
        if settings.outputs != outputs:
            options["outputs"] = outputs
        if settings.integrator == "path":
            if not settings.denoise:
                options.setdefault("denoise", True)
            if settings.samples < MAX_ADAPTIVE_SAMPLE_COUNT:
                options.setdefault("samples", "auto")
        elif settings.samples < MIN_WHITTED_SAMPLE_COUNT:
            options.setdefault("samples", MIN_WHITTED_SAMPLE_COUNT)
        return options

    @functools.cached_property
    def settings(self) -> Settings:
        return resolve_settings(self.get_loaded().settings, self.base_camera, self.setting_options)
