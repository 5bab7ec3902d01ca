"""Blender's Cycles, with the cameras and the lights of a data set that tairt has rendered."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tairt
from benchmarks.processes import measure_process
from tairt.io.images import encode_exr, load_pixels

JOB_SCRIPT = Path(__file__).with_name("cycles_job.py")


class CyclesSettings(NamedTuple):
    sample_count: int  # with a noise threshold, the maximum
    noise_threshold: float = 0  # of adaptive sampling; 0 disables it
    denoise: bool = False
    seed: int = 0


class CyclesView(NamedTuple):
    camera_index: int
    settings: CyclesSettings
    image_path: Path


class CyclesResult(NamedTuple):
    version: str
    has_denoiser: bool
    has_embree: bool
    seconds: float  # of importing, rendering and writing, without Blender's start-up
    view_seconds: list[list[float]]  # by model and view


def is_installed() -> bool:
    return shutil.which("blender") is not None


class CyclesDataset:
    """The models whose data sets tairt has written to `directories`, by model path, from the studios `scenes`."""

    def __init__(
        self, directories: Mapping[Path, Path], scenes: Sequence[tairt.Scene], fov: float, scratch_directory: Path
    ) -> None:
        self._job_path = scratch_directory / "cycles_job.json"
        self._result_path = scratch_directory / "cycles_result.json"
        self._frames = [json.loads((path / "transforms.json").read_text())["frames"] for path in directories.values()]
        self._models = [_describe_model(path, scene) for path, scene in zip(directories, scenes, strict=True)]
        environment = scenes[0].environment
        assert environment
        environment_path = scratch_directory / "environment.exr"
        environment_path.write_bytes(encode_exr({"color": load_pixels(environment.source)}))
        self._job = {
            "size": scenes[0].get_camera(None).size,
            "fov": fov,
            "bounce_count": tairt.Settings().max_bounces,
            "environment_path": str(environment_path),
            "envmap_from_world": environment.envmap_from_world.tolist(),
            "result_path": str(self._result_path),
        }

    def render_views(self, views_by_model: Sequence[Sequence[CyclesView]]) -> CyclesResult:
        """Render the views of each model in one Blender process."""
        models = [
            model | {"views": [_describe_view(view, frames) for view in views]}
            for model, frames, views in zip(self._models, self._frames, views_by_model, strict=False)
        ]
        self._job_path.write_text(json.dumps(self._job | {"models": models}))
        options = ("--background", "--factory-startup", "--python-exit-code", 1)
        measure_process(["blender", *options, "--python", JOB_SCRIPT, "--", self._job_path])
        return CyclesResult(**json.loads(self._result_path.read_text()))


def _describe_model(path: Path, scene: tairt.Scene) -> dict[str, Any]:
    (light,) = scene.lights
    assert isinstance(light, tairt.AreaLight)
    return {
        "path": str(path.resolve()),
        "world_from_model": scene.instances[0].transform.tolist(),
        "key_light": {name: getattr(light, name).tolist() for name in ("position", "normal", "radiance")}
        | {"size": light.size},
    }


def _describe_view(view: CyclesView, frames: list[dict[str, Any]]) -> dict[str, Any]:
    matrix = frames[view.camera_index]["transform_matrix"]
    return view.settings._asdict() | {"transform_matrix": matrix, "image_path": str(view.image_path)}
