import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--arch", default="cpu", help="the back end of the tests that render in this process")


def pytest_configure(config):
    os.environ["TAIRT_TEST_ARCH"] = config.getoption("--arch")
    config.addinivalue_line("filterwarnings", "error:.* samples had NaN")  # no test may render an invalid sample


@pytest.fixture(params=["cpu", "cuda"])
def backend(request, monkeypatch):
    """Run with the BVH format and the schedule of each back end. The CPU can run both."""
    from tairt.device.backend import BACKEND_CONFIGS
    from tairt.device.runtime import start_runtime
    from tests.support.helpers import ARCH

    if (ARCH, request.param) == ("cuda", "cpu"):
        pytest.skip("CPU only: CUDA's code generator rejects the packet traversal, and BVH8 is built in host memory")
    monkeypatch.setattr(start_runtime(ARCH), "backend", BACKEND_CONFIGS[request.param])


@pytest.fixture
def any_material(monkeypatch):
    """Use the kernel variant for every material class, glass and textures, so that many tests share one compilation.

    tests/rendering/test_variants.py checks that the specialized variants give the same images.
    """
    from tairt.shading.material_table import MaterialTable

    compute_features = MaterialTable.features.func
    shared_flags = dict.fromkeys(("has_phong", "has_microfacets", "has_mirrors", "has_glass", "has_textures"), True)
    monkeypatch.setattr(
        MaterialTable, "features", property(lambda table: compute_features(table)._replace(**shared_flags))
    )


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run `tairt` in this process, in an empty directory. Returns the exit status, stdout, and the lines of stderr."""
    from tairt.cli import main
    from tests.support.helpers import ARCH

    monkeypatch.chdir(tmp_path)

    def run_command(name, *arguments):
        status = main([name, *(["--arch", ARCH] if name == "render" else []), *map(str, arguments)])
        stdout, stderr = capsys.readouterr()
        return status, stdout, [line for line in stderr.splitlines() if "compiling kernels" not in line]

    return run_command
