"""Paths, shapes, scenes and subprocess helpers that many tests use."""

import os
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import trimesh

import tairt

ARCH = os.environ.get("TAIRT_TEST_ARCH", "cpu")
ROOT = Path(__file__).resolve().parents[2]
ASSETS = ROOT / "assets"
# Third-party test files, which the repository may not redistribute.
SHARED = Path(os.environ.get("TAIRT_SHARED", ROOT.parent / "shared"))


def parametrize_shared_files(directory_name, *patterns):
    """Return a pytest parameter for each matching file in a directory of SHARED, or one skipped parameter."""
    directory = SHARED / directory_name
    paths = sorted(path for pattern in patterns for path in directory.glob(pattern))
    parameters = [pytest.param(path, id=str(path.relative_to(directory))) for path in paths]
    return parameters or [pytest.param(None, marks=pytest.mark.skip(reason=f"{directory} is absent"))]


def create_icosphere(subdivisions=2, **options):
    """Return a mesh of radius 1 around the origin."""
    sphere = trimesh.creation.icosphere(subdivisions)
    return tairt.Mesh(sphere.vertices, sphere.faces, **options)


def create_cube(**options):
    """Return a mesh that spans [-1, 1] on each axis."""
    cube = trimesh.creation.box((2, 2, 2))
    return tairt.Mesh(cube.vertices, cube.faces, **options)


def create_square(**options):
    """Return a mesh that spans [-1, 1] in x and y and faces +z, with texture coordinates over [0, 1]."""
    vertices = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
    return tairt.Mesh(vertices, [[0, 1, 2], [0, 2, 3]], **{"uv": (vertices[:, :2] + 1) / 2} | options)


def create_front_camera(image_size=16, height=2):
    """Return an orthographic camera that looks along -z, with `image_size` pixels over `height` world units."""
    return tairt.Camera.look_at((0, 0, 5), (0, 0, 0), size=(image_size, image_size), ortho_height=height)


def create_scene(*items, camera=None, environment=0):
    """Return a scene of `items`, each a shape, a light, or a tuple of the arguments of `Scene.add`."""
    scene = tairt.Scene(environment=tairt.Environment(environment))
    for item in items:
        arguments = item if isinstance(item, tuple) else (item,)
        scene.add(*arguments)
    scene.camera = camera or create_front_camera()
    return scene


def create_renderer(*items, **options):
    return tairt.Renderer(create_scene(*items, **options), ARCH)


def read_integer_image(path):
    """Return the quantized values of an image file as signed integers, so that differences do not wrap."""
    return iio.imread(path).astype(int)


def run_python(*arguments, timeout=240, env=None, **options):
    """Run a Python subprocess that imports this checkout. `env` adds to the environment variables."""
    python_path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": python_path} | (env or {})
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, env=environment, **options)
