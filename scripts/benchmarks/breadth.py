"""Each feature at ten times its usual size, as a complete process, with the phases that `--stats` reports."""

import functools
import re
import sys
import timeit
from collections.abc import Iterator
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import trimesh

import tairt
from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import ASSETS, create_terrain, save_binary_ply
from benchmarks.processes import measure_process, measure_warm_process
from benchmarks.report import print_result

type Case = tuple[str, list[object]]  # a label, and the arguments of `tairt render`

LIGHT_COUNT = 100
SPHERE_COUNT = 20_000
MESH_COUNT = 5000
CENG_OBJECT_COUNT = 10_000
TEXTURE_SIZE = 8192
TERRAIN_GRID_SIZE = 700  # about a million faces
VIEW_COUNT = 100

# It ends within the table of a plane, so the next line may set the plane's material.
TOML_HEADER = """version = 1
[camera]
eye = [0, 6, 14]
target = [0, 0, 0]
size = [1280, 720]
[[objects]]
plane = {}
"""
TOML_LIGHT = '[[lights]]\ntype = "point"\nposition = [{x:.2f}, 8, {z:.2f}]\nintensity = {intensity}\n'
TOML_SPHERE = "[[objects]]\nsphere = {{ center = {center}, radius = 0.04 }}\nmaterial = {{ color = {color} }}\n"
TOML_TRIANGLE = """[[objects]]
translation = {translation}
mesh = {{ vertices = [[0, 0, 0], [0.2, 0, 0], [0, 0.2, 0.1]], faces = [[0, 1, 2]] }}
"""
TOML_GLASS_SPHERE = """[[objects]]
sphere = {{ center = [0, 3, 0], radius = {radius} }}
material = {material}
"""
GLASS_MATERIAL = '{ type = "phong", diffuse = 0, glass = true }'
CENG_SCENE = """<Scene><Cameras><Camera><Position>0 6 14</Position><Gaze>0 -6 -14</Gaze><Up>0 1 0</Up><FovY>40</FovY>
<ImageResolution>1280 720</ImageResolution></Camera></Cameras>
<Lights><PointLight><Position>3 8 3</Position><Intensity>2e4 2e4 2e4</Intensity></PointLight></Lights>
<Materials><Material id="1"><DiffuseReflectance>1 1 1</DiffuseReflectance></Material></Materials>
<VertexData>{vertices}</VertexData><Objects>{objects}</Objects></Scene>"""
CENG_TRIANGLE = "<Triangle><Material>1</Material><Indices>{} {} {}</Indices></Triangle>"


def _generate_scene_cases(directory: Path) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    key_light = TOML_LIGHT.format(x=3, z=3, intensity=300)

    def write_toml(name: str, *tables: str) -> Path:
        (directory / name).write_text(TOML_HEADER + "".join(tables))
        return directory / name

    def sample_positions(count: int) -> list[list[float]]:
        return rng.uniform((-6, 0.1, -6), (6, 1, 6), (count, 3)).round(3).tolist()

    bunny = f"[[objects]]\nmesh = {{ path = '{ASSETS / 'bunny.ply'}', height = 4 }}\n"
    lights = [TOML_LIGHT.format(x=x, z=z, intensity=3) for x, _, z in sample_positions(LIGHT_COUNT)]
    path = write_toml("lights.toml", bunny, *lights)
    yield f"{LIGHT_COUNT} lights, Whitted", [path]
    yield f"{LIGHT_COUNT} lights, path, 4 samples", [path, "--integrator", "path", "--samples", 4]

    spheres = [TOML_SPHERE.format(center=center, color=center[1]) for center in sample_positions(SPHERE_COUNT)]
    yield f"TOML, {SPHERE_COUNT:,} spheres and materials", [write_toml("spheres.toml", key_light, *spheres)]

    meshes = [TOML_TRIANGLE.format(translation=position) for position in sample_positions(MESH_COUNT)]
    yield f"TOML, {MESH_COUNT:,} small meshes", [write_toml("meshes.toml", key_light, *meshes)]

    offsets = ((0, 0), (0.2, 0), (0, 0.2))
    vertices = [f"{x + dx} {y + dy} {z}" for x, y, z in sample_positions(CENG_OBJECT_COUNT) for dx, dy in offsets]
    triangles = [CENG_TRIANGLE.format(index, index + 1, index + 2) for index in range(1, len(vertices), 3)]
    path = directory / "triangles.xml"
    path.write_text(CENG_SCENE.format(vertices=" ".join(vertices), objects="".join(triangles)))
    yield f"CENG, {CENG_OBJECT_COUNT:,} objects", [path]

    ramp = (np.arange(TEXTURE_SIZE) // 32).astype(np.uint8)
    iio.imwrite(directory / "large.jpg", np.dstack(np.broadcast_arrays(ramp, ramp[:, None], ramp ^ ramp[:, None])))
    path = write_toml("texture.toml", 'material = { texture = "large.jpg" }\n', key_light)
    yield f"{TEXTURE_SIZE} x {TEXTURE_SIZE} texture", [path]

    # Bodies of one named material are not tracked as nested media, so every boundary reflects.
    for name, material in (("10 materials", GLASS_MATERIAL), ("1 material", '"glass"')):
        spheres = [TOML_GLASS_SPHERE.format(radius=0.3 * index, material=material) for index in range(1, 11)]
        path = write_toml(f"glass of {name}.toml", key_light, *spheres, f"[materials]\nglass = {GLASS_MATERIAL}\n")
        yield f"10 nested glass spheres of {name}, 32 bounces", [path, "--max-bounces", 32]


def _generate_model_cases(directory: Path) -> Iterator[Case]:
    whitted_options = ("--integrator", "whitted")
    yield "8K Whitted image", [ASSETS / "dragon.ply", *whitted_options, "--size", "7680x4320"]

    mesh = create_terrain(TERRAIN_GRID_SIZE)
    export_options = {"ascii.ply": {"encoding": "ascii"}, "text.obj": {}, "binary.stl": {}, "binary.glb": {}}
    for name, options in export_options.items():
        trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(directory / name, **options)
        yield f"{len(mesh.faces):,} faces, {name}", [directory / name, *whitted_options]

    view_options = ("--size", "512x512", "--views", VIEW_COUNT, "--outputs", "color,depth")
    yield f"{VIEW_COUNT} views with depth, 512 x 512", [ASSETS / "bunny.ply", *whitted_options, *view_options]


def _measure_render_commands(config: BenchmarkConfig) -> None:
    directory = config.scratch_directory
    for index, (label, arguments) in enumerate([*_generate_scene_cases(directory), *_generate_model_cases(directory)]):
        # The timed run has its own output, so that it cannot resume the run that fills the kernel cache.
        measure_process(config.make_render_command(*arguments, "--stats", "-o", directory / f"warm_up{index}"))
        result = measure_process(config.make_render_command(*arguments, "--stats", "-o", directory / f"timed{index}"))
        phases = " ".join(re.findall(r"([a-z]+ \d+\.\d+) s", result.output))
        print_result(label, f"{result.seconds:5.2f} s {result.peak_megabytes:5,.0f} MB   {phases}")


def _measure_model_loading(config: BenchmarkConfig) -> None:
    mesh = create_terrain(TERRAIN_GRID_SIZE)
    export_options: dict[str, dict[str, str]] = {
        "text.obj": {},
        "text.off": {},
        "ascii.ply": {"encoding": "ascii"},
        "ascii.stl": {"file_type": "stl_ascii"},
        "binary.ply": {},
        "binary.stl": {},
        "binary.glb": {},
    }
    for name, options in export_options.items():
        path = config.scratch_directory / name
        trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(path, **options)
        seconds = min(timeit.repeat(functools.partial(tairt.load_model, path), number=1, repeat=3))
        print_result(f"load_model, {len(mesh.faces):,} faces, {name}", f"{seconds:6.3f} s")
        path.unlink()


def _measure_other_commands(config: BenchmarkConfig) -> None:
    mesh = create_terrain(TERRAIN_GRID_SIZE)
    path = save_binary_ply(mesh, config.scratch_directory / "binary.ply")
    cases: list[Case] = [
        ("tairt --help", ["--help"]),
        (f"tairt info, {len(mesh.faces):,} faces", ["info", path]),
        (f"tairt convert, {len(mesh.faces):,} faces", ["convert", path, path.with_name("welded.glb"), "--weld"]),
    ]
    for label, arguments in cases:
        print_result(label, f"{measure_warm_process([sys.executable, '-m', 'tairt', *arguments]).seconds:5.2f} s")


def run_suite(config: BenchmarkConfig) -> None:
    _measure_render_commands(config)
    _measure_model_loading(config)
    _measure_other_commands(config)
