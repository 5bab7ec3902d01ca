"""Whitted frames against POV-Ray: the trace alone, and the complete process."""

import statistics
import tempfile
from pathlib import Path

import numpy as np

import tairt
from benchmarks import povray
from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import ASSETS, get_camera
from benchmarks.processes import measure_process, measure_warm_process
from benchmarks.report import print_absent, print_result
from benchmarks.timing import time_median
from tairt.io.images import read_image

IMAGE_SIZE = (1024, 1024)
PROCESS_ROUND_COUNT = 5
SCENE_TEMPLATE = """version = 1
[camera]
eye = [1.2, 1.1, 3.6]
target = [0, -0.05, 0]
size = [{width}, {height}]
[[lights]]
type = "point"
position = [-3, 5, 4]
intensity = 130
[[lights]]
type = "ambient"
color = 0.1
[[objects]]
mesh = {{ path = '{bunny_path}', crease = false }}
material = {{ type = "phong", diffuse = [0.8, 0.55, 0.35], specular = 0.3 }}
{animation}
[[objects]]
plane = {{ point = [0, -0.9912, 0] }}
material = {{ type = "phong", diffuse = 0.6 }}
"""


def write_bunny_scene(directory: Path, size: tuple[int, int] = IMAGE_SIZE, animation: str = "") -> Path:
    """Write the scene of the bunny on a plane. `animation` is a line of TOML for the bunny's table."""
    path = directory / "bunny_on_plane.toml"
    width, height = size
    path.write_text(
        SCENE_TEMPLATE.format(width=width, height=height, bunny_path=ASSETS / "bunny.ply", animation=animation)
    )
    return path


def load_bunny_scene(size: tuple[int, int] = IMAGE_SIZE) -> tairt.Scene:
    """Return the scene of `write_bunny_scene`, with the bunny as a `Mesh` instead of a `Model`."""
    with tempfile.TemporaryDirectory() as directory:
        scene = tairt.load(write_bunny_scene(Path(directory), size))
    bunny = scene.instances[0]
    bunny.shape = bunny.parts[0].shape
    return scene


def _format_comparison(seconds: float, peer_seconds: float) -> str:
    return f"{seconds * 1e3:.1f} ms   POV-Ray {peer_seconds * 1e3:.0f} ms ({peer_seconds / seconds:.2f}x)"


def _measure_bunny(config: BenchmarkConfig) -> None:
    directory = config.scratch_directory
    scene = load_bunny_scene()
    image_path = directory / "tairt.png"
    command = config.make_render_command(write_bunny_scene(directory), "-o", image_path)
    frame_seconds = time_median(tairt.Renderer(scene, config.arch).render, config.round_count)
    process_seconds = measure_warm_process(command, PROCESS_ROUND_COUNT).seconds
    if povray.is_installed():
        peer_path = povray.write_scene(scene, directory / "povray.pov")
        results = [povray.render_scene(peer_path, IMAGE_SIZE) for _ in range(PROCESS_ROUND_COUNT)]
        peer_frame_seconds = statistics.median(map(povray.parse_trace_seconds, results))
        peer_process_seconds = statistics.median(result.seconds for result in results)
        difference = read_image(image_path).astype(int) - read_image(peer_path.with_suffix(".png"))[..., :3]
        print_result("bunny on a plane, frame", _format_comparison(frame_seconds, peer_frame_seconds), "10x")
        print_result("bunny on a plane, process", _format_comparison(process_seconds, peer_process_seconds), "1.3x")
        print_result("mean absolute difference of the images", f"{np.abs(difference).mean():.2f} of 255")
    else:
        print_absent("POV-Ray")
        print_result("bunny on a plane", f"frame {frame_seconds * 1e3:.1f} ms, process {process_seconds:.2f} s")
    result = measure_process(command, XDG_CACHE_HOME=str(directory / "whitted_cache"))
    print_result("process with an empty kernel cache", f"{result.seconds:.1f} s", "15 s")


def _measure_course_scenes(directory: Path, arch: str) -> None:
    for path in sorted(directory.glob("*.xml")):
        scene = tairt.load(path)
        width, height = get_camera(scene).size
        seconds = time_median(tairt.Renderer(scene, arch).render, 5)
        print_result(f"{path.name}, {width}x{height}", f"{seconds * 1e3:.1f} ms")


def run_suite(config: BenchmarkConfig) -> None:
    _measure_bunny(config)
    if config.course_directory:
        _measure_course_scenes(config.course_directory, config.arch)
    else:
        print_result("CENG scenes", "absent; pass their directory as --course")
