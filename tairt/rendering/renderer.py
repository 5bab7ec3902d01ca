"""The renderer: images of a scene, and the geometry queries that it inherits."""

import math
from collections.abc import Mapping
from typing import Unpack

from tairt.core import limits, validation
from tairt.core.errors import Error, error_context
from tairt.core.types import ProgressCallback
from tairt.device.runtime import start_runtime
from tairt.device.tensors import AnyArray
from tairt.imaging.frame import Frame, Interrupted
from tairt.rendering.aovs import AOVS, render_aovs
from tairt.rendering.device_scene import DeviceScene, DeviceSceneCache
from tairt.rendering.output_arrays import OutputArrays
from tairt.rendering.scene_queries import SceneQueries
from tairt.scene.camera import Camera
from tairt.scene.scene import Scene
from tairt.scene.settings import FILM_OUTPUTS, FLOW_OUTPUTS, Settings, SettingsOptions, needs_next_frame
from tairt.scene.snapshot import Edits, SceneSnapshot, take_snapshot


class Renderer(SceneQueries):
    """Render and query `scene`. Each call reads a snapshot of it, and rebuilds only what has changed since the last.

    Edits during a call, from a callback or from another thread, affect only later calls.

    arch: "cpu", "cuda", or "auto" for a GPU where there is one. A process has one back end.
    refit: False builds a new BVH for each `Mesh.with_vertices`, so that no result depends on earlier frames.
    """

    def __init__(self, scene: Scene, arch: str = "auto", *, refit: bool = True) -> None:
        with error_context("scene"):
            self.scene: Scene = validation.check_type(scene, Scene)
        self._allows_refit = refit
        self._cache = DeviceSceneCache(start_runtime(arch), refit)
        self._snapshot: SceneSnapshot | None = None

    @property
    def arch(self) -> str:
        """The back end in use: "cpu" or "cuda"."""
        return self._cache.runtime.arch

    def render(
        self,
        camera: Camera | str | None = None,
        *,
        size: tuple[int, int] | None = None,
        settings: Settings | None = None,
        time: float | None = None,
        progress: ProgressCallback | None = None,
        next_camera: Camera | str | None = None,
        next_time: float | None = None,
        next_edits: Edits | None = None,
        out: Mapping[str, AnyArray] | None = None,
        as_tensors: bool = False,
        **options: Unpack[SettingsOptions],
    ) -> Frame:
        """Render the scene, which is not modified. Ctrl-C raises `Interrupted`, which holds the frame so far.

        camera: a camera, or the name of one of the scene's; by default the scene's first.
        size: (width, height) in pixels, in place of the camera's.
        settings: by default the scene's. options: override them, such as `samples=64` or `outputs=("depth",)`.
        time: in seconds, in place of the scene's time.
        progress: is called between launches with the fraction that is complete, from 0 to 1.
        next_camera, next_time, next_edits: what differs in the frame that `flow` leads to. `next_edits` has a new
            "shape" or "transform" for instances, such as `{cloth: {"shape": next_mesh}}`. Without any of the three,
            that frame is 1 / `fps` seconds later.
        out: by output name, C-contiguous NumPy arrays or PyTorch tensors to write to, with the output's shape and
            dtype. The names are the default of `outputs`. With tensors, every output is a tensor on their device.
        as_tensors: return PyTorch tensors on the device of the back end, without a copy through the host.
        """

        def select_camera(snapshot: SceneSnapshot, selection: Camera | str | None = camera) -> Camera:
            selected = snapshot.get_camera(selection)
            return selected if size is None else selected.resized(size)

        if out is not None and not isinstance(out, Mapping):
            raise Error(f"out: expected a dictionary from output names to arrays, got {type(out).__name__}")
        if out and settings is None and options.get("outputs") is None:
            options["outputs"] = tuple(out)
        snapshot = self._take_snapshot(time)
        frame_camera = select_camera(snapshot)
        settings = settings.updated(**options) if settings else snapshot.get_settings(camera, options)
        has_film = any(name in FILM_OUTPUTS for name in settings.outputs)
        if settings.denoise and has_film:
            limits.check_limit(math.prod(frame_camera.size), limits.MAX_DENOISED_PIXEL_COUNT, "pixels to denoise")
        has_next_frame = any(value is not None for value in (next_camera, next_time, next_edits))
        if has_next_frame and not needs_next_frame(settings):
            raise Error(f"next_camera, next_time and next_edits need one of the outputs {', '.join(FLOW_OUTPUTS)}")
        arrays = OutputArrays(self._get_cache().runtime, frame_camera.size, settings.outputs, out, as_tensors)
        snapshot = snapshot.with_viewpoint(frame_camera.eye)

        aov_names = [name for name in settings.outputs if name in AOVS]
        aovs = render_aovs(self._get_device_scene(snapshot), frame_camera, aov_names, arrays) if aov_names else {}
        if needs_next_frame(settings):
            from tairt.rendering.flow import render_flow

            next_time = next_time if has_next_frame else settings.get_next_time(snapshot.time)
            next_snapshot = snapshot.create_next_frame(next_time, next_edits)
            with error_context("next_camera"):
                cameras = (frame_camera, select_camera(next_snapshot, camera if next_camera is None else next_camera))
            aovs |= render_flow(self._get_device_scene, (snapshot, next_snapshot), cameras, settings.outputs, arrays)
        if not has_film:
            return Frame(aovs, frame_camera, settings, 1)

        from tairt.rendering.progressive import ProgressiveRender  # its kernels take a while to import

        image = ProgressiveRender(self._get_cache(), snapshot, select_camera, settings)
        try:
            image.add_samples(settings.samples, progress)
        except KeyboardInterrupt:
            image.wait_for_launch()
            if image.sample_count:
                raise Interrupted(
                    Frame(image.get_layers(arrays) | aovs, frame_camera, settings, image.sample_count)
                ) from None
            raise
        return Frame(image.get_layers(arrays) | aovs, frame_camera, settings, image.sample_count)

    def _take_snapshot(self, time: float | None = None) -> SceneSnapshot:
        snapshot = take_snapshot(self.scene, self._snapshot, time=time)
        self._snapshot = snapshot
        return snapshot

    def _get_cache(self) -> DeviceSceneCache:
        """Return the cache, which is replaced after `ti.init` or `ti.reset`, because those destroy every field."""
        if not self._cache.runtime.is_alive:
            self._cache = DeviceSceneCache(start_runtime(), self._allows_refit)
        return self._cache

    def _get_device_scene(self, snapshot: SceneSnapshot) -> DeviceScene:
        cache = self._get_cache()
        return cache.runtime.call(cache.get_scene, snapshot)
