"""Camera rays through distorted, fisheye and panoramic lenses, against those of a plain pinhole."""

import functools

import attrs

import tairt
from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import create_framing_camera, create_mesh_scene
from benchmarks.report import print_result
from benchmarks.timing import time_interleaved


def run_suite(config: BenchmarkConfig) -> None:
    for name, mesh in config.meshes.items():
        pinhole = create_framing_camera(mesh)
        cameras = {
            "pinhole": pinhole,
            "distorted": attrs.evolve(pinhole, distortion=(-0.2, 0.05, 1e-3, 1e-3, 0)),
            "fisheye": attrs.evolve(pinhole, model="fisheye", distortion=(-0.01, 0.02, 0, 0)),
            "equirectangular": attrs.evolve(pinhole, model="equirectangular"),
        }
        render = functools.partial(tairt.Renderer(create_mesh_scene(mesh), config.arch).render, outputs=("distance",))
        calls = {lens: functools.partial(render, camera) for lens, camera in cameras.items()}
        seconds = time_interleaved(calls, config.round_count)
        print_result(f"lenses, {name}", "   ".join(f"{lens} {value * 1e3:.1f} ms" for lens, value in seconds.items()))
