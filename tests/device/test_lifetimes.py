"""Programs that use and release the device on several threads. On CUDA, a driver call without a context aborts."""

import textwrap

import pytest

from tests.support.helpers import ARCH, run_python

PRELUDE = f"""
import gc
from concurrent.futures import ThreadPoolExecutor

import tairt
from tairt.device.runtime import ti

ARCH = {ARCH!r}

def create_renderer():
    scene = tairt.Scene()
    scene.add(tairt.Points([(0, 0, z) for z in range(-20, 1)], 1), tairt.Unlit(0.5))
    scene.camera = tairt.Camera.look_at((0, 0, 3), (0, 0, 0), size=(8, 8), fov=5)
    return check_renderer(tairt.Renderer(scene, ARCH))

def check_renderer(renderer):
    assert renderer.arch == ARCH
    assert abs(renderer.intersect((0, 0, 3), (0, 0, -1)).t - 2) < 1e-5
    assert (renderer.render().color == 0.5).all()
    return renderer

def run_in_thread(function, *arguments):
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function, *arguments).result()
"""

PROGRAMS = {
    "exit with a renderer that only another thread used": """
        renderer = run_in_thread(create_renderer)
    """,
    "renderers collected on other threads": """
        renderers = [create_renderer(), run_in_thread(create_renderer)]
        renderers[0].cycle = renderers[0]
        run_in_thread(renderers.clear)
        run_in_thread(gc.collect)
        create_renderer()
    """,
    "the program calls ti.init first": """
        ti.init(arch=getattr(ti, ARCH))
        renderers = [create_renderer()]
        run_in_thread(check_renderer, renderers[0])
        renderers.append(run_in_thread(create_renderer))
        run_in_thread(renderers.clear)
        create_renderer()
    """,
    "the program restarts Taichi while two renderers are alive": """
        renderers = [run_in_thread(create_renderer) for _ in range(2)]
        ti.reset()
        check_renderer(renderers[0])
        ti.init(arch=getattr(ti, ARCH))
        check_renderer(renderers[1])
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_exits_cleanly(name):
    process = run_python("-c", PRELUDE + textwrap.dedent(PROGRAMS[name]))
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.parametrize("taichi_arch", ["cuda" if ARCH == "cpu" else "arm64", "vulkan"])
def test_ti_arch_does_not_override_arch(taichi_arch):
    program = f"import os, tairt; print(tairt.Renderer(tairt.Scene(), {ARCH!r}).arch, os.environ['TI_ARCH'])"
    process = run_python("-c", program, env={"TI_ARCH": taichi_arch})
    assert (process.stdout, process.stderr) == (f"{ARCH} {taichi_arch}\n", "")


def test_importing_taichi_without_bytecode_prints_no_warning(tmp_path):
    process = run_python("-c", "import tairt.device.runtime", env={"PYTHONPYCACHEPREFIX": str(tmp_path)})
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
