"""The samples of portals against the density that their MIS weights use, by a chi-square test."""

import numpy as np
import pytest

import tairt
from tairt.device.records import load_row
from tairt.device.runtime import start_runtime, ti
from tairt.device.types import Floats, Ints, Static
from tairt.rendering.device_scene import DeviceSceneCache
from tairt.rendering.launch_params import LaunchParams, pack_launch_params, upload_launch_params
from tairt.scene.snapshot import take_snapshot
from tairt.shading.lights import portals
from tairt.shading.lights.light_sampler import select_light
from tests.support.chi_square import assert_chi_square_fit, generate_uniform_samples
from tests.support.helpers import ARCH, create_scene, create_square

PORTALS = [
    tairt.Portal((0.3, 1, 0.2), (0.4, -1, 0.3), (3, 1.5), up=(1, 0, 1)),
    tairt.Portal((0.5, 2, 0), (0, 1, 0.3), (2, 5)),
    tairt.Portal((-1, 0, 0), (1, 0, 0), (1, 2), up=(0, 1, 1)),
]


@ti.kernel
def query_portals(heap: Static, param_words: Ints, is_sampling: ti.i32, rows: Floats):
    """Replace each row: random numbers by a direction if `is_sampling`, or else a direction's x by its density."""
    for index in range(rows.shape[0] // 3):
        params = LaunchParams.get_view(param_words, 0)
        row = load_row(rows, 3 * index)
        if is_sampling:
            samples = portals.PortalSample.make_soa(1)
            samples[0].u = row.xy
            samples[0].origin = params.eye
            samples[0].light_index = select_light(heap, params, row.z)[0]
            portals.sample_environment_with_portals(heap, params, samples, 1, 1)
            row = samples[0].wi
        else:
            row.x = portals.compute_environment_density(heap, params, params.eye, row, 1.0, 1)
        for axis in ti.static(range(3)):
            rows[3 * index + axis] = row[axis]


@pytest.mark.parametrize("portal_count", [1, 3])
def test_portal_samples_match_density(portal_count):
    cache = DeviceSceneCache(start_runtime(ARCH), allows_refit=False)
    snapshot = take_snapshot(create_scene(create_square(), *PORTALS[:portal_count], environment=1))
    camera = tairt.Camera.look_at((0, 0, 0), (0, 0, -1))

    def run_kernel(is_sampling, inputs):
        scene = cache.get_scene(snapshot)
        lights = cache.get_lights(snapshot, scene, samples_mesh_lights=False)
        params = upload_launch_params(scene, pack_launch_params(scene, camera, False, *lights.param_records))
        rows = np.array(inputs, order="C")
        query_portals(scene.tlas.heap.field, params, is_sampling, rows.ravel())
        return rows

    directions = cache.runtime.call(run_kernel, True, generate_uniform_samples(40_000))
    assert_chi_square_fit(directions, lambda grid: cache.runtime.call(run_kernel, False, grid)[:, 0])
