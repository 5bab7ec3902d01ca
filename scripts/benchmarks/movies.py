"""Movies: against POV-Ray, with many moving instances, with a skinned mesh, with many frames, and through Dask."""

import importlib.util
import itertools
from typing import Any

import numpy as np

import tairt
from benchmarks import povray
from benchmarks.config import BenchmarkConfig
from benchmarks.growth import describe_growth, get_resource_usage
from benchmarks.inputs import ASSETS
from benchmarks.processes import make_call_command, measure_process, measure_warm_process
from benchmarks.report import print_absent, print_result
from benchmarks.skinned_model import write_skinned_terrain
from benchmarks.timing import time_call, time_median
from benchmarks.whitted import load_bunny_scene, write_bunny_scene

TURNTABLE_IMAGE_SIZE = (1280, 720)
TURNTABLE_FRAME_COUNT = 120
MOVING_INSTANCE_COUNT = 10_000
MOVIE_OBJECT_COUNT = 20_000
SKINNED_GRID_SIZE = 225  # 100,352 triangles
SKINNED_FRAME_COUNT = 30
LONG_MOVIE_FRAME_COUNT = 1000
DASK_IMAGE_SIZE = (480, 480)
DASK_FRAME_COUNT = 16


def _measure_turntable(config: BenchmarkConfig) -> None:
    directory = config.scratch_directory
    width, height = TURNTABLE_IMAGE_SIZE
    label = f"{TURNTABLE_FRAME_COUNT} frames of {width} x {height} to MP4"
    animation = f"rotation = {{ times = [0, {TURNTABLE_FRAME_COUNT / 30}], values = [0, 360] }}"
    scene_path = write_bunny_scene(directory, TURNTABLE_IMAGE_SIZE, animation)
    command = config.make_render_command(scene_path, "-o", directory / "turntable.mp4")
    seconds = measure_warm_process(command, round_count=1).seconds
    if povray.is_installed():
        peer_path = povray.write_scene(load_bunny_scene(TURNTABLE_IMAGE_SIZE), directory / "turntable.pov")
        peer_seconds = povray.render_scene(
            peer_path, TURNTABLE_IMAGE_SIZE, f"+KFF{TURNTABLE_FRAME_COUNT}", "+KC"
        ).seconds
        print_result(label, f"{seconds:.1f} s   POV-Ray {peer_seconds:.0f} s ({peer_seconds / seconds:.1f}x)", "10x")
    else:
        print_absent("POV-Ray")
        print_result(label, f"{seconds:.1f} s")


def _measure_moving_instances(config: BenchmarkConfig, is_stacked: bool, has_own_times: bool = False) -> None:
    mesh = tairt.load_mesh(ASSETS / "horse.ply")
    rng = np.random.default_rng(0)
    key_positions = rng.uniform(-50, 50, (2, MOVING_INSTANCE_COUNT, 3))
    scene = tairt.Scene()
    for values in [key_positions] if is_stacked else key_positions.transpose(1, 0, 2):
        scene.animate(scene.add(mesh), translation=tairt.Keyframes([0, 100 + has_own_times * rng.random()], values))
    renderer = tairt.Renderer(scene, config.arch)
    times = itertools.count()

    def advance_frame() -> None:
        scene.set_time(next(times))
        renderer.occluded((0, 0, 0), (0, 0, 1))

    description = "in one stack" if is_stacked else "with own key times" if has_own_times else "with separate keyframes"
    label = f"{MOVING_INSTANCE_COUNT:,} moving instances, {description}"
    print_result(label, f"{time_median(advance_frame, config.round_count) * 1e3:.1f} ms per frame", "20 ms")


def _measure_frame_overhead(config: BenchmarkConfig) -> None:
    """Compare `render_movie`, which also fingerprints each frame for resuming, with a loop over `Renderer.render`."""
    rng = np.random.default_rng(0)
    scene = tairt.Scene(duration=1)
    for center in rng.uniform(-2, 2, (MOVIE_OBJECT_COUNT, 3)):
        scene.add(tairt.Sphere(center, 0.02), tairt.Material(color=rng.random(3)))
    scene.add(tairt.PointLight((3, 5, 4), 100))
    scene.animate_camera(eye=lambda time: (time, 2, 6), target=(0, 0, 0), size=(256, 256))
    renderer = tairt.Renderer(scene, config.arch)
    renderer.render()
    directory = config.scratch_directory
    loop_seconds = time_call(lambda: [renderer.render(time=k / 30).save(directory / "frame.png") for k in range(30)])
    seconds = time_call(lambda: tairt.render_movie(scene, directory / "objects", arch=config.arch))
    label = f"a movie of {MOVIE_OBJECT_COUNT:,} spheres and materials"
    print_result(label, f"{seconds / 30 * 1e3:.0f} ms per frame   a loop {loop_seconds / 30 * 1e3:.0f} ms")


def _measure_skinned_mesh(config: BenchmarkConfig) -> None:
    """Time the clip, the morph target, the skinning, the refit and the upload of normals and UVs, frame by frame."""
    path = write_skinned_terrain(config.scratch_directory / "skinned.glb", SKINNED_GRID_SIZE)
    scene = tairt.load(path, animation=0)
    renderer = tairt.Renderer(scene, config.arch, refit=False)  # as in a movie job

    def advance_frame() -> None:
        scene.set_time(scene.time + scene.length / SKINNED_FRAME_COUNT)
        renderer.occluded((0, 0, 0), (0, 0, 1))

    advance_frame()
    seconds = [time_call(advance_frame) for _ in range(SKINNED_FRAME_COUNT - 1)]
    label = f"posing and refitting {scene.flatten_instances().count_primitives(tairt.Mesh):,} triangles"
    print_result(label, f"{np.median(seconds) * 1e3:.1f} ms per frame, at most {max(seconds) * 1e3:.1f} ms", "20 ms")


def print_long_movie_growth(arch: str, output_path: str, frame_count: int) -> None:
    scene = tairt.load(ASSETS / "bunny.ply", integrator="whitted", size=(320, 180))
    tairt.turntable(scene, frame_count)
    usages = []
    tairt.render_movie(scene, output_path, arch=arch, progress=lambda _: usages.append(get_resource_usage()))
    print(describe_growth(usages))


def _measure_long_movie(config: BenchmarkConfig) -> None:
    output_path = str(config.scratch_directory / "long.mp4")
    command = make_call_command(print_long_movie_growth, config.arch, output_path, LONG_MOVIE_FRAME_COUNT)
    print_result(f"{LONG_MOVIE_FRAME_COUNT:,} frames", measure_process(command).output)


def _measure_dask_overhead(config: BenchmarkConfig) -> None:
    """Compare one worker with this process. Both have all cores, and render a warm-up frame first."""
    scene = tairt.load(ASSETS / "bunny.ply", size=DASK_IMAGE_SIZE)
    tairt.turntable(scene, DASK_FRAME_COUNT)

    def time_movie(name: str, **options: Any) -> float:
        path = config.scratch_directory / name
        tairt.render_movie(scene, f"{path}_warm_up", frames=range(1), arch=config.arch, **options)
        return time_call(lambda: tairt.render_movie(scene, path, arch=config.arch, **options))

    local_seconds = time_movie("local")
    with tairt.local_cluster(1) as client:
        dask_seconds = time_movie("dask", client=client)
    label = f"Dask, frames of {local_seconds / DASK_FRAME_COUNT:.1f} s"
    print_result(label, f"{dask_seconds / local_seconds - 1:+.1%}", "under 10 %")


def run_suite(config: BenchmarkConfig) -> None:
    _measure_turntable(config)
    _measure_moving_instances(config, is_stacked=True)
    _measure_moving_instances(config, is_stacked=False)
    _measure_moving_instances(config, is_stacked=False, has_own_times=True)
    _measure_frame_overhead(config)
    _measure_skinned_mesh(config)
    _measure_long_movie(config)
    if importlib.util.find_spec("distributed"):
        _measure_dask_overhead(config)
    else:
        print_absent("Dask")
