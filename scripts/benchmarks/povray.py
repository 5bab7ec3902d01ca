"""POV-Ray, with the Whitted suite's scene converted to its language."""

import math
import os
import re
import shutil
from pathlib import Path
from typing import Any

from benchmarks.processes import ProcessResult, measure_process


def is_installed() -> bool:
    return shutil.which("povray") is not None


def _format_vector(vector: Any) -> str:
    """Return `vector` in POV-Ray's left-handed frame."""
    return f"<{vector[0]:.7g},{vector[1]:.7g},{-vector[2]:.7g}>"


def _format_material(material: Any, ambient_light: Any) -> str:
    color = ",".join(f"{channel:.4f}" for channel in material.diffuse)
    return (
        f"pigment {{ rgb <{color}> }} finish {{ diffuse 1 ambient {ambient_light.color[0]} "
        f"specular {material.specular[0]} roughness {1 / material.exponent} }}"
    )


def write_scene(scene: Any, path: Path) -> Path:
    """Convert a scene of a flat-shaded mesh, a horizontal plane, a point light and an ambient light.

    The mesh rotates once about y as POV-Ray's clock goes from 0 to 1.
    """
    model, ground = scene.instances
    point_light, ambient_light = scene.lights
    mesh = model.shape
    camera = scene.camera
    width, height = camera.size
    right, down, forward = camera.world_from_camera[:3, :3].T
    # Far beyond fade_distance, POV-Ray attenuates by 2 * (fade_distance / distance)^2. Its diffuse term lacks 1 / pi.
    light_color = point_light.intensity[0] / math.pi / 2e-4
    path.write_text(f"""#version 3.7;
global_settings {{ assumed_gamma 1 }}
camera {{ location {_format_vector(camera.eye)} direction {_format_vector(forward * camera.K[1, 1] / height)}
  right {_format_vector(right * width / height)} up {_format_vector(-down)} }}
light_source {{ {_format_vector(point_light.position)} rgb {light_color} fade_distance 0.01 fade_power 2 }}
plane {{ y, {ground.shape.point[1]} {_format_material(ground.material, ambient_light)} }}
mesh2 {{
  vertex_vectors {{ {len(mesh.vertices)}, {",".join(map(_format_vector, mesh.vertices.tolist()))} }}
  face_indices {{ {len(mesh.faces)}, {",".join(f"<{a},{b},{c}>" for a, b, c in mesh.faces.tolist())} }}
  {_format_material(model.material, ambient_light)} rotate -360 * clock * y
}}
""")
    return path


def render_scene(path: Path, size: tuple[int, int], *options: str) -> ProcessResult:
    """Render on all cores, without anti-aliasing or a display, to a PNG in the directory of `path`."""
    width, height = size
    arguments = [f"+I{path.name}", f"+W{width}", f"+H{height}", f"+WT{os.cpu_count()}", "-A", "-D", "+FN", *options]
    return measure_process(["povray", *arguments], path.parent)


def parse_trace_seconds(result: ProcessResult) -> float:
    """Return the trace time that POV-Ray reports, which excludes parsing and the BVH build."""
    return float(re.findall(r"Trace Time:.*\(([\d.]+) seconds\)", result.output)[0])
