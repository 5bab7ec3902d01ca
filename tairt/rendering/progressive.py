"""An image that improves as samples are added."""

import itertools
import math
import time
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tairt.core import timing
from tairt.core.errors import Notice
from tairt.core.types import ProgressCallback
from tairt.device.buffers import Buffer
from tairt.device.tensors import AnyArray
from tairt.rendering.adaptive_sampling import CHECKPOINTS, mark_complete_tiles
from tairt.rendering.camera_rays import count_tiles
from tairt.rendering.device_scene import DeviceLights, DeviceScene, DeviceSceneCache
from tairt.rendering.film import Film
from tairt.rendering.integrators import sample_loop, shadow_catcher, tile_loop
from tairt.rendering.kernel_selection import select_variant
from tairt.rendering.launch_params import pack_launch_params, upload_launch_params
from tairt.rendering.output_arrays import OutputArrays
from tairt.rendering.scheduler import Launch, estimate_safe_launch_size, schedule_launches
from tairt.rendering.shared_variants import widen_variant
from tairt.scene.camera import Camera
from tairt.scene.settings import FILM_OUTPUTS, OUTPUT_TYPES, AdaptiveSampleCount, Settings
from tairt.scene.snapshot import SceneSnapshot
from tairt.shading.sampling.pixel_filters import fit_inverse_cdf
from tairt.shading.variant import KernelVariant


class _LaunchState(NamedTuple):
    """Everything that a launch reads. `scene` and `lights` keep the memory that `params` refers to alive."""

    scene: DeviceScene
    lights: DeviceLights
    variant: KernelVariant
    params: Buffer


class ProgressiveRender:
    """The color and the alpha of `snapshot`.

    select_camera: returns the camera of a snapshot; with motion blur, there is a snapshot for each sample.
    Attribute: `sample_count`, the number of samples that every pixel has, unless its tile is complete.
    """

    def __init__(
        self,
        cache: DeviceSceneCache,
        snapshot: SceneSnapshot,
        select_camera: Callable[[SceneSnapshot], Camera],
        settings: Settings,
    ) -> None:
        self.sample_count = 0
        self._cache = cache
        self._runtime = cache.runtime
        self._snapshot = snapshot
        self._select_camera = select_camera
        self._settings = settings
        self._camera = select_camera(snapshot)
        self._tile_count = count_tiles(self._camera)
        self._film = self._runtime.call(Film.allocate, self._runtime.memory, self._camera, settings.denoise)
        self._state: _LaunchState | None = None
        self._load_snapshot(snapshot)
        with timing.measure_warm_up():
            self._runtime.call(self._run_launch, Launch(0, 0, 0, 0))

    @timing.measure_phase("trace")
    def add_samples(self, count: int, progress: ProgressCallback | None = None) -> None:
        """Add `count` samples to each pixel, or fewer if the settings' time limit expires.

        progress: is called after each launch with the fraction that is complete.
        """
        time_limit = self._settings.time_limit or math.inf
        start_time = time.perf_counter()
        shutter_times = self._snapshot.get_shutter_times(self._settings)
        samples = range(self.sample_count, self.sample_count + count)
        for launch in self._schedule_launches(samples, start_time + time_limit, bool(shutter_times)):
            if shutter_times and launch.first_tile == 0:
                shutter_time = shutter_times[launch.first_sample % len(shutter_times)]
                self._load_snapshot(self._snapshot.at_rigid_time(shutter_time))
            self._runtime.call(self._run_launch, launch)
            if progress:
                pass_progress = (launch.end_sample - launch.first_sample) * launch.end_tile / self._tile_count
                sample_fraction = (launch.first_sample - samples.start + pass_progress) / count
                progress(min(max(sample_fraction, (time.perf_counter() - start_time) / time_limit), 1))

    def wait_for_launch(self) -> None:
        """Return when the launch that Ctrl-C has left running is complete."""
        self._runtime.call(self._runtime.synchronize)

    def get_invalid_sample_count(self) -> int:
        """Return the number of samples whose radiance was NaN, infinite or negative."""
        return int(self._runtime.call(self._runtime.memory.download_array, self._film.invalid_sample_count)[0])

    def get_layers(self, arrays: OutputArrays | None = None) -> dict[str, AnyArray]:
        """Return "color" (H, W, 3) and "alpha" (H, W), after at least one sample. The film is not changed.

        arrays: receives them. By default they are NumPy arrays.
        Without denoising, those may share memory with the film, so that `add_samples` updates them.
        """
        if invalid_count := self.get_invalid_sample_count():
            message = f"{invalid_count:,} samples had NaN, infinite or negative radiance, which was clamped"
            warnings.warn(message, Notice, stacklevel=2)
        buffers = (self._film.color, self._film.alpha)
        if self._settings.denoise:
            from tairt.rendering.denoising.denoiser import denoise_film

            with timing.measure_phase("denoise"):
                buffers = self._runtime.call(denoise_film, self._runtime, self._film, self._camera, self.sample_count)
        arrays = arrays or OutputArrays(self._runtime, self._camera.size)
        return {
            name: arrays.read_buffer(name, buffer, OUTPUT_TYPES[name])
            for name, buffer in zip(FILM_OUTPUTS, buffers, strict=True)
        }

    def _schedule_launches(self, samples: range, deadline: float, has_motion_blur: bool) -> Iterator[Launch]:
        """Cover `samples`. With adaptive sampling, mark the complete tiles at each checkpoint."""
        settings = self._settings
        # Only a film for the denoiser has variances. With motion blur, the first samples are not the whole shutter.
        is_adaptive = isinstance(settings.samples, AdaptiveSampleCount) and settings.denoise and not has_motion_blur
        checkpoints = [count for count in CHECKPOINTS if is_adaptive and count in samples]
        assert self._state
        safe_size = estimate_safe_launch_size(self._state.variant, len(self._snapshot.lights), self._runtime.arch)
        for start, end in itertools.pairwise([samples.start, *checkpoints, samples.stop]):
            if start > samples.start and time.perf_counter() >= deadline:
                return
            if start in checkpoints:
                self._film = self._runtime.call(
                    mark_complete_tiles, self._runtime.memory, self._film, self._camera.size, start, settings.exposure
                )
            yield from schedule_launches(self._tile_count, range(start, end), deadline, has_motion_blur, safe_size)

    def _load_snapshot(self, snapshot: SceneSnapshot) -> None:
        self._runtime.call(self._update_state, snapshot, self._select_camera(snapshot))

    def _update_state(self, snapshot: SceneSnapshot, camera: Camera) -> None:
        settings = self._settings
        is_path_traced = settings.integrator == "path"
        self._state = None  # so that its memory can be reused
        scene = self._cache.get_scene(snapshot)
        lights = self._cache.get_lights(snapshot, scene, samples_mesh_lights=is_path_traced)
        variant = widen_variant(select_variant(snapshot, scene, lights, settings, camera), settings)
        params = pack_launch_params(scene, camera, True, *lights.param_records)
        if settings.background is not None and not settings.transparent:
            params["background_radiance"] = settings.background
        shows_environment = settings.background is None and not settings.transparent
        glass_shows_background = settings.see_through_glass and not shows_environment
        params["shows_environment"] = shows_environment
        params["glass_shows_background"] = glass_shows_background
        params["assumed_background_radiance"] = 1 if settings.background is None else settings.background
        params["max_bounce_count"] = settings.max_bounces
        params["has_emission"] = variant.has_environment or scene.materials.has_emission or glass_shows_background
        params["seed"] = settings.seed - (1 << 31)
        params["is_jittered"] = is_path_traced or settings.samples > 1
        params["filter_coefficients"] = fit_inverse_cdf(settings.pixel_filter)
        params["is_two_sided"] = settings.two_sided
        params["ray_offset"] = settings.ray_offset
        if lights.catcher:
            params["catcher_border_widths"] = shadow_catcher.compute_border_widths(lights.catcher, camera)
        params["catcher_environment_luminance"] = lights.catcher_environment_luminance
        self._state = _LaunchState(scene, lights, variant, upload_launch_params(scene, params))

    def _run_launch(self, launch: Launch) -> None:
        assert self._state
        scene, _, variant, params = self._state
        schedule = sample_loop if variant.lane_count == 1 else tile_loop
        schedule.add_samples(scene.tlas.heap, variant, params, self._film, launch)
        self._runtime.synchronize()
        if launch.end_tile == self._tile_count:
            self.sample_count = launch.end_sample
