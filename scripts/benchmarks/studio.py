"""The default image of a model file, and the error of the denoiser."""

import re
from functools import partial

import numpy as np

import tairt
from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import ASSETS
from benchmarks.path_scenes import SCENES, create_model_scene, create_window_room_scene
from benchmarks.processes import measure_process, measure_warm_process
from benchmarks.report import print_result
from tairt.core import timing
from tairt.core.types import Array
from tairt.io.images import read_image

REFERENCE_SAMPLE_COUNT = 1024
TIMED_RENDER_COUNT = 3


def _measure_default_image(config: BenchmarkConfig) -> None:
    command = config.make_render_command(ASSETS / "bunny.ply", "-o", config.scratch_directory / "bunny.png")
    print_result("default image of the bunny", f"{measure_warm_process(command).seconds:.2f} s", "3.9 s")
    result = measure_process([*command, "--stats"], XDG_CACHE_HOME=str(config.scratch_directory / "studio_cache"))
    compile_seconds = re.findall(r"compile ([\d.]+)", result.output)[0]
    print_result("with an empty kernel cache", f"{result.seconds:.1f} s, compile {compile_seconds} s", "15 s")


def _load_scene_file(file_name: str) -> tairt.Scene:
    return tairt.load(ASSETS.parent / "scenes" / file_name, size=(384, 216))


def create_textured_scene() -> tairt.Scene:
    """Return the bunny and a checkered sphere, on a floor whose texture is a photograph."""
    scene = create_model_scene("studio.exr", "bunny.ply", tairt.Material(color=(0.3, 0.5, 0.7), roughness=0.3))
    photograph = tairt.Texture(np.clip(read_image(ASSETS / "sunset.exr")[..., :3], 0, 1), scale=0.5)
    scene.add(tairt.Plane((0, 0.001, 0)), tairt.Material(texture=photograph, specular=0))
    scene.add(tairt.Sphere((0.7, 0.25, 0.3), 0.25), tairt.Material(texture=tairt.Texture.checker(squares=24)))
    return scene


def _compute_psnr(image: Array, reference: Array) -> float:
    """Return the PSNR in dB, after clipping and a gamma of 2.2."""
    encoded_image, encoded_reference = np.clip([image, reference], 0, 1) ** (1 / 2.2)
    return float(-10 * np.log10(np.mean((encoded_image - encoded_reference) ** 2)))


def _measure_denoiser(name: str, scene: tairt.Scene, arch: str, target_psnr: float | None = None) -> None:
    """Print the PSNR of 16 denoised samples and the error of their mean, and the denoiser's share of the time."""
    render_frame = partial(tairt.Renderer(scene, arch).render, integrator="path")
    reference = render_frame(samples=REFERENCE_SAMPLE_COUNT, denoise=False, seed=99).color
    noisy_psnr = _compute_psnr(render_frame(samples=64, denoise=False).color, reference)
    denoised = render_frame(samples=16, denoise=True).color  # also compiles
    timing.phase_seconds.clear()
    for _ in range(TIMED_RENDER_COUNT):
        render_frame(samples=16, denoise=True)
    denoise_seconds = timing.phase_seconds["denoise"]
    measurement = (
        f"{_compute_psnr(denoised, reference):.1f} dB ({noisy_psnr:.1f} at 64 samples without), "
        f"mean {denoised.mean() / reference.mean() - 1:+.1%}, "
        f"{denoise_seconds / (denoise_seconds + timing.phase_seconds['trace']):.0%} of the render"
    )
    print_result(f"denoiser, {name}", measurement, f"{target_psnr} dB, 2%, 15%" if target_psnr else "2%, 15%")


def run_suite(config: BenchmarkConfig) -> None:
    _measure_default_image(config)
    _measure_denoiser("window room", create_window_room_scene(), config.arch, 30.9)
    _measure_denoiser("mirror_and_glass.toml", _load_scene_file("mirror_and_glass.toml"), config.arch, 33.1)
    _measure_denoiser("showcase.toml", _load_scene_file("showcase.toml"), config.arch, 29.4)
    _measure_denoiser("studio bunny", tairt.load(ASSETS / "bunny.ply", size=(256, 256)), config.arch, 46)
    for name, create_scene in (SCENES | {"textured": create_textured_scene}).items():
        _measure_denoiser(name, create_scene(), config.arch)
