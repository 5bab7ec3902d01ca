"""Data sets of textured GLB files: images per second against Blender's Cycles, at equal error.

Each renderer loads the files, renders the same views under the same lights and writes RGBA PNGs, in a process that is
already running. tairt has its default settings. Cycles has the fastest settings that reach the same error.
"""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tairt
from benchmarks import cycles_peer
from benchmarks.config import BenchmarkConfig
from benchmarks.cycles_peer import CyclesDataset, CyclesSettings, CyclesView
from benchmarks.report import print_absent, print_result
from benchmarks.textured_models import write_textured_models
from tairt.core.types import Array
from tairt.io.images import decode_image
from tairt.studio.loading import find_model_files

VIEW_COUNT = 12
IMAGE_SIZE = 256
FIELD_OF_VIEW = 40
MEASURED_VIEW_INDEX = 8  # the view of each model whose error is measured
REFERENCE_SAMPLE_COUNT = 128  # of each of two independent references
REFERENCE_SEEDS = (101, 102)
MAX_ADAPTIVE_SAMPLE_COUNT = 1024


class Strategy(NamedTuple):
    """A family of Cycles' settings. The error falls as its parameter, the effort, rises."""

    create_settings: Callable[[float], CyclesSettings]
    efforts: tuple[float, float]  # of the trial renders


STRATEGIES = {
    "uniform": Strategy(lambda effort: CyclesSettings(max(round(effort), 1)), (32, 96)),
    "adaptive": Strategy(lambda effort: CyclesSettings(MAX_ADAPTIVE_SAMPLE_COUNT, effort**-0.5), (400, 2500)),
    "denoised": Strategy(lambda effort: CyclesSettings(max(round(effort), 1), denoise=True), (8, 32)),
}


def _composite_image(pixels: Array) -> Array:
    """Return the 8-bit sRGB values (H, W, 3) of RGBA `pixels` over white."""
    return 255 - (255.0 - pixels[..., :3]) * pixels[..., 3:] / 255


def _read_image(path: Path) -> Array:
    return _composite_image(decode_image(path.read_bytes()))


def compute_error(images: Sequence[Array], reference_pairs: Sequence[Sequence[Array]]) -> float:
    """Return the RMS difference of `images` from the converged images, given two independent estimates of each.

    The noise of the estimates cancels in the mean of the product of the two differences.
    """
    products = [
        np.mean((image - first) * (image - second))
        for image, (first, second) in zip(images, reference_pairs, strict=True)
    ]
    return math.sqrt(max(float(np.mean(products)), 0))


def _time_job(paths: list[Path], directory: Path, **options: Any) -> tuple[float, list[Path]]:
    """Return the images per second of `render_models`, and the directory of each model."""
    start_time = time.perf_counter()
    report = tairt.render_models(paths, directory, **options)
    for failure in report.failures:
        raise failure
    return report.pictures / (time.perf_counter() - start_time), report.files[1:]


def _measure_tairt_error(scenes: list[tairt.Scene], directories: list[Path], arch: str) -> tuple[float, list[Array]]:
    """Return the error of the measured views, and a reference image of each."""
    name = f"view_{MEASURED_VIEW_INDEX:04}"
    reference_pairs = []
    for scene, directory in zip(scenes, directories, strict=True):
        camera = tairt.load_cameras(directory / "transforms.json")[name]
        renderer = tairt.Renderer(scene, arch)
        frames = [
            renderer.render(camera, samples=REFERENCE_SAMPLE_COUNT, seed=seed, denoise=False, transparent=True)
            for seed in REFERENCE_SEEDS
        ]
        reference_pairs.append([_composite_image(frame.image()) for frame in frames])
    images = [_read_image(directory / f"{name}.png") for directory in directories]
    return compute_error(images, reference_pairs), [pair[0] for pair in reference_pairs]


class _CyclesComparison:
    """Finds Cycles' fastest settings for an error, and times them."""

    def __init__(self, dataset: CyclesDataset, model_count: int, directory: Path) -> None:
        self._dataset = dataset
        self._model_indices = range(model_count)
        self._directory = directory
        self.build = dataset.render_views([])
        names = [name for name in STRATEGIES if self.build.has_denoiser or name != "denoised"]
        trials = [STRATEGIES[name].create_settings(effort) for name in names for effort in STRATEGIES[name].efforts]
        references = [CyclesSettings(REFERENCE_SAMPLE_COUNT, seed=seed) for seed in REFERENCE_SEEDS]
        images, seconds = self._render_views([(MEASURED_VIEW_INDEX, settings) for settings in references + trials])[:2]
        self.reference_pairs = list(zip(*images[:2], strict=True))
        errors = [compute_error(trial_images, self.reference_pairs) for trial_images in images[2:]]
        # The logarithms of the errors (2,) and of the seconds (2,) of each strategy's trials.
        logarithms = np.log(np.array([errors, seconds[2:]])).reshape(2, -1, 2).swapaxes(0, 1)
        self._trials = dict(zip(names, logarithms, strict=True))

    def select_settings(self, error: float) -> CyclesSettings:
        """Interpolate each strategy's trials in log-log space, and return the settings that reach `error` first."""
        candidates = []
        for name, (log_errors, log_seconds) in self._trials.items():
            fraction = (math.log(error) - log_errors[0]) / (log_errors[1] - log_errors[0])
            lower_effort, upper_effort = STRATEGIES[name].efforts
            settings = STRATEGIES[name].create_settings(lower_effort * (upper_effort / lower_effort) ** fraction)
            candidates.append((log_seconds[0] + fraction * (log_seconds[1] - log_seconds[0]), settings))
        return min(candidates)[1]

    def time_job(self, settings: CyclesSettings) -> tuple[float, float]:
        """Return the images per second of all views, and the error of the measured ones."""
        images, _, seconds = self._render_views([(index, settings) for index in range(VIEW_COUNT)])
        image_count = VIEW_COUNT * len(self._model_indices)
        return image_count / seconds, compute_error(images[MEASURED_VIEW_INDEX], self.reference_pairs)

    def _render_views(self, views: list[tuple[int, CyclesSettings]]) -> tuple[list[list[Array]], Array, float]:
        """Render `views` of every model. Return the images by view and model, the seconds by view, and their total."""
        views_by_model = [
            [CyclesView(*view, self._directory / f"{model_index}_{index}.png") for index, view in enumerate(views)]
            for model_index in self._model_indices
        ]
        result = self._dataset.render_views(views_by_model)
        images = [[_read_image(view.image_path) for view in column] for column in zip(*views_by_model, strict=True)]
        return images, np.sum(result.view_seconds, axis=0), result.seconds


def run_suite(config: BenchmarkConfig) -> None:
    directory = config.scratch_directory / "datasets"
    directory.mkdir()
    paths = find_model_files(config.glb_directory or write_textured_models(directory / "models"))
    size = (IMAGE_SIZE, IMAGE_SIZE)
    load_options: dict[str, Any] = {"size": size, "fov": FIELD_OF_VIEW, "center": True, "unit": True, "floor": False}
    options = load_options | {"elevation": (-20, 30), "random_views": False, "random_lighting": False}
    options |= {"arch": config.arch, "views": VIEW_COUNT}
    for index in range(2):  # the heap may grow during the first run, which discards the kernels compiled until then
        _time_job(paths, directory / f"warm_up_{index}", **options | {"views": 1})
    labeled_rate = _time_job(paths, directory / "labeled", **options)[0]
    rate, directories = _time_job(paths, directory / "images", **options, outputs="color,alpha")
    scenes = [tairt.load(path, **load_options) for path in paths]
    error, references = _measure_tairt_error(scenes, directories, config.arch)
    print(f"{len(paths)} models, {VIEW_COUNT} views each, {IMAGE_SIZE} x {IMAGE_SIZE}; RMS errors in 8-bit levels")
    print_result("tairt", f"{rate:.2f} images/s, error {error:.2f}; with labels {labeled_rate:.2f} images/s")
    if not cycles_peer.is_installed():
        print_absent("Blender")
        return

    dataset = CyclesDataset(dict(zip(paths, directories, strict=True)), scenes, FIELD_OF_VIEW, directory)
    comparison = _CyclesComparison(dataset, len(paths), directory / "cycles")
    settings = comparison.select_settings(error)
    peer_rate, peer_error = comparison.time_job(settings)
    build = comparison.build
    print_result(f"Cycles {build.version} on the CPU", f"{peer_rate:.2f} images/s, error {peer_error:.2f}")
    sampling = f"noise threshold {settings.noise_threshold:.3f}" if settings.noise_threshold else "uniform"
    print_result("  its settings", f"{sampling}, up to {settings.sample_count} samples, denoise={settings.denoise}")
    print_result("  its build", f"Embree: {build.has_embree}, OpenImageDenoise: {build.has_denoiser}")
    difference = compute_error(references, comparison.reference_pairs)
    print_result("  difference between the renderers' references", f"{difference:.2f}")
    # If Cycles has overshot, it is credited with the time that Monte Carlo convergence would save.
    speedup = rate / peer_rate * min(peer_error / error, 1) ** 2
    print_result("images per second at equal error", f"{speedup:.2f}x", "3x")
