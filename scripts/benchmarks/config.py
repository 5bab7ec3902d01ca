"""The options of a benchmark run."""

import functools
import sys
from dataclasses import dataclass
from pathlib import Path

import tairt
from benchmarks.inputs import ASSETS, create_terrain
from benchmarks.processes import ROOT, Command
from tairt.studio.demo_scene import create_torus_knot


@dataclass
class BenchmarkConfig:
    model_paths: list[Path]
    arch: str
    round_count: int
    course_directory: Path | None
    scratch_directory: Path
    glb_directory: Path | None = None

    @functools.cached_property
    def meshes(self) -> dict[str, tairt.Mesh]:
        """The flat-shaded meshes by name: those of `model_paths` or else the bunny and a knot, and a terrain."""
        meshes = {path.name: tairt.load_mesh(path, crease=None) for path in self.model_paths or [ASSETS / "bunny.ply"]}
        if not self.model_paths:
            knot = create_torus_knot(3, 7, 4356, 100, 0.3)
            meshes["knot"] = tairt.Mesh(knot.vertices, knot.faces)
        return meshes | {"terrain": create_terrain(400)}

    def make_render_command(self, *arguments: object) -> Command:
        return [sys.executable, ROOT / "scripts" / "render.py", *arguments, "--arch", self.arch]
