"""Behavior that needs a separate process: start-up, the kernel cache and resource limits."""

import os
import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tairt
from tests.support.helpers import ARCH, ASSETS, ROOT, read_integer_image, run_python

LIST_TAICHI_MODULES_SCRIPT = """
import sys, tairt.cli
try:
    tairt.cli.main(sys.argv[1:])
finally:
    print([name for name in sys.modules if 'taichi' in name])
"""


@pytest.mark.parametrize("arguments", [["--help"], ["info", ASSETS / "horse.ply"], ["render", ROOT / "pyproject.toml"]])
def test_command_that_renders_nothing_does_not_import_taichi(arguments):
    assert run_python("-c", LIST_TAICHI_MODULES_SCRIPT, *arguments).stdout.endswith("[]\n")


def test_still_imports_no_unused_package_and_no_other_job(tmp_path):
    arguments = [ASSETS / "horse.ply", "--arch", ARCH, "--size", "8x8", "--outputs", "depth", "-o", tmp_path / "a.png"]
    result = run_python("-X", "importtime", "-m", "tairt", "render", *arguments)
    assert result.returncode == 0
    module_names = [line.rpartition("|")[2].strip() for line in result.stderr.splitlines()]
    assert "trimesh" in module_names
    prefixes = ("scipy._", "networkx.", "tairt.batch.movies", "tairt.batch.dataset", "tairt.batch.annotations.coco")
    assert [name for name in module_names if name.startswith(prefixes)] == []


def test_cuda_without_a_gpu_is_a_one_line_error(tmp_path):
    # An emulated driver ignores CUDA_VISIBLE_DEVICES.
    environment = {"TI_ENABLE_CUDA": "0"} if "CUDA_EMULATOR_HOME" in os.environ else {"CUDA_VISIBLE_DEVICES": ""}
    result = run_python(ROOT / "scripts" / "render.py", "--arch", "cuda", cwd=tmp_path, env=environment)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "NVIDIA GPU" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_kernel_cache_tolerates_races_stale_locks_damage_and_an_unwritable_path(tmp_path):
    def render_image(name, cache_home=tmp_path / "cache"):
        """Render in a new process, and return its standard error."""
        options = ["--arch", ARCH, "--size", "32x32", "--outputs", "depth", "-o", tmp_path / name]
        environment = {"XDG_CACHE_HOME": str(cache_home)}
        result = run_python("-m", "tairt", "render", ASSETS / "horse.ply", *options, env=environment)
        assert (result.returncode, result.stdout.count("\n")) == (0, 1), result.stderr
        assert read_integer_image(tmp_path / name).max() == 255
        return result.stderr

    with ThreadPoolExecutor() as pool:
        assert "compiling" in "".join(pool.map(render_image, ("a.png", "b.png")))
    assert render_image("c.png") == ""

    (cache_directory,) = (tmp_path / "cache" / "tairt").iterdir()
    kernel_paths = list(cache_directory.rglob("*.tic"))
    assert len(kernel_paths) > 5
    for path in kernel_paths:
        path.write_bytes(path.read_bytes()[:500] + bytes(500))
    for path in cache_directory.rglob("*.tcb"):
        path.with_suffix(".lock").touch()  # as a killed process leaves it
        os.utime(path.with_suffix(".lock"), (0, 0))
    assert "compiling" in render_image("d.png")
    assert not list(cache_directory.rglob("*.lock"))
    assert not any(path.read_bytes().endswith(bytes(500)) for path in cache_directory.rglob("*.tic"))

    for path in cache_directory.rglob("*.tcb"):
        path.write_bytes(os.urandom(300))
    render_image("e.png")
    render_image("f.png", cache_home=tmp_path / "a.png")


@pytest.mark.skipif(ARCH != "cpu", reason="CUDA reserves more address space than the limit")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--size 100000x100000", "exceeds the limit"),
        ("--samples 99999999", "1,048,576"),
        ("--max-bounces 1000", "to 64"),
        ("--turntable 99999999", "1,000,000"),
        ("--size 16000x16000 --integrator whitted", "out of memory"),
    ],
)
def test_excessive_options_fail_within_memory_and_time_limits(tmp_path, options, message):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2500 << 20,) * 2)

    arguments = ["-m", "tairt", "render", "--arch", "cpu", *options.split()]
    result = run_python(*arguments, cwd=tmp_path, preexec_fn=limit_memory, timeout=60)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_instance_limit_is_checked_before_flattening():
    part = tairt.Instance(tairt.Sphere()).parts[0]
    scene = tairt.Scene()
    scene.add(tairt.Model((part,) * 5000), transform=np.tile(np.eye(4), (5000, 1, 1)))
    with pytest.raises(tairt.Error, match="25,000,000 instances exceeds the limit"):
        scene.flatten_instances()
