"""The GPU's traversal and schedule give the CPU's images. Without `--arch cuda`, they run on the CPU."""

import numpy as np
import pytest

import tairt
from tairt.device.backend import BACKEND_CONFIGS
from tairt.device.runtime import start_runtime
from tairt.rendering.integrators import sample_loop
from tests.support.helpers import (
    ARCH,
    ASSETS,
    ROOT,
    create_front_camera,
    create_icosphere,
    create_renderer,
    read_integer_image,
    run_python,
)

SCENES = sorted((ROOT / "scenes").glob("*.toml"))
OPTIONS = ("--size", "100x60", "--samples", "8")


@pytest.fixture
def gpu_backend(monkeypatch):
    monkeypatch.setattr(start_runtime(ARCH), "backend", BACKEND_CONFIGS["cuda"])


@pytest.fixture
def compare_with_cpu(command, tmp_path, monkeypatch):
    """Return the fraction of pixels of a `tairt render` command that are within two levels of the CPU's."""

    def compare(*arguments):
        if ARCH == "cpu":
            assert command("render", *arguments, "-o", "cpu.png")[0] == 0
        else:  # a process has one back end
            process = run_python("-m", "tairt", "render", *arguments, "--arch", "cpu", "-o", tmp_path / "cpu.png")
            assert process.returncode == 0, process.stderr
        monkeypatch.setattr(start_runtime(ARCH), "backend", BACKEND_CONFIGS["cuda"])
        assert command("render", *arguments, "-o", "gpu.png")[0] == 0
        expected = read_integer_image(tmp_path / "cpu.png")
        assert expected.std() > 5
        return (np.abs(read_integer_image(tmp_path / "gpu.png") - expected).max(axis=-1) <= 2).mean()

    return compare


@pytest.mark.parametrize("integrator", ["whitted", "path"])
def test_integrator_matches_cpu(compare_with_cpu, integrator):
    assert compare_with_cpu(ROOT / "scenes" / "showcase.toml", "--integrator", integrator, *OPTIONS) >= 0.98


def test_studio_matches_cpu(compare_with_cpu):
    assert compare_with_cpu(ASSETS / "horse.ply", *OPTIONS) >= 0.98


@pytest.mark.parametrize("path", SCENES, ids=lambda path: path.stem)
def test_scene_file_matches_cpu(compare_with_cpu, path):
    assert compare_with_cpu(path, *OPTIONS) >= 0.98


@pytest.mark.parametrize("integrator", ["whitted", "path"])
def test_image_does_not_depend_on_the_division_of_samples(gpu_backend, monkeypatch, integrator):
    glass = tairt.Material(transmission=1, roughness=0.2)
    lights = [tairt.PointLight((x, 4, 3), 20) for x in range(6)]
    renderer = create_renderer(
        (create_icosphere(), glass), tairt.Plane((0, -1, 0), (0, 1, 0.3)), *lights, camera=create_front_camera(21, 3)
    )
    expected = renderer.render(integrator=integrator, samples=11).color
    monkeypatch.setattr(sample_loop, "MAX_SAMPLES_PER_THREAD", 3)
    monkeypatch.setattr(sample_loop, "MIN_THREAD_COUNT", 1)
    monkeypatch.setattr(sample_loop, "SAMPLE_BUFFER_BYTES", 8 << 10)
    assert expected.std() > 0.01
    np.testing.assert_array_equal(renderer.render(integrator=integrator, samples=11).color, expected)
