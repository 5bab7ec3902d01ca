import attrs
import numpy as np
import pytest

import tairt
from tairt.rendering import aovs, block_culling
from tests.support.helpers import ARCH, create_icosphere, create_scene
from tests.support.sample_cameras import create_lens_camera

pytestmark = pytest.mark.skipif(ARCH == "cuda", reason="CPU only: blocks are culled only where packets are traced")


@pytest.mark.parametrize("name", ["skew", "fold in the image", "fisheye beyond 180 degrees", "equal_area"])
def test_culled_blocks_are_those_without_hits(name, monkeypatch):
    camera = create_lens_camera("4 coefficients" if name == "skew" else name, scale=7)
    if name == "skew":
        camera = attrs.evolve(camera, K=[[400, 150, 300], [0, -380, 250], [0, 0, 1]], distortion=None)
    rng = np.random.default_rng(0)
    scene = create_scene(camera=camera)
    mesh = create_icosphere(1)
    for index, direction in enumerate(rng.normal(size=(150, 3))):
        transform = tairt.translate(camera.eye + 5 * direction / np.linalg.norm(direction))
        transform = transform @ tairt.rotate(index, (1, 2, 3)) @ tairt.scale(rng.uniform(0.02, 0.15, 3))
        scene.add(mesh if index % 3 else tairt.Sphere((0, 0, 0), 1), transform=transform)
    renderer = tairt.Renderer(scene, ARCH)
    flags = []

    def record_empty_blocks(*arguments):
        flags.append(block_culling.find_empty_blocks(*arguments))
        return flags[-1]

    monkeypatch.setattr(aovs, "find_empty_blocks", record_empty_blocks)
    instances = renderer.render(outputs=("instance", "position")).instance
    monkeypatch.setattr(aovs, "find_empty_blocks", lambda *arguments: np.zeros_like(flags[0]))
    np.testing.assert_array_equal(instances, renderer.render(outputs=("instance", "position")).instance)
    assert len(np.unique(instances)) > 10
    assert flags[0].mean() > 0.2
