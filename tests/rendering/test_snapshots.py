"""A call reads an immutable snapshot: edits during it affect only later calls, and it does not change the scene."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tairt
from tairt.geometry.tlas import Tlas
from tairt.rendering import scheduler
from tairt.rendering.progressive import ProgressiveRender
from tairt.scene.snapshot import take_snapshot
from tests.support.helpers import ARCH, create_front_camera, create_icosphere, create_renderer, create_scene

pytestmark = pytest.mark.usefixtures("any_material")
RAY = ((0, 0, 5), (0, 0, -1))


def replace_shape(scene):
    scene.instances[0].shape = create_icosphere(4)
    scene.instances[0].transform = tairt.scale(0.3)


def move_vertices(scene):
    mesh = scene.instances[0].shape
    scene.instances[0].shape = mesh.with_vertices(mesh.vertices * (1, 0.8, 0.9))


def replace_materials_and_lights(scene):
    scene.instances[0].material.texture = np.zeros((4, 4, 3))
    scene.lights[0].intensity = 1
    scene.environment = tairt.Environment(np.ones((8, 16, 3)))


def move_camera(scene):
    scene.camera = tairt.Camera.look_at((4, 0, 2), (1, 1, 0), size=(24, 24))


@pytest.mark.parametrize("shutter", [0, 0.5])
@pytest.mark.parametrize("edit", [replace_shape, move_vertices, replace_materials_and_lights, move_camera])
def test_edit_in_progress_callback_affects_only_later_calls(monkeypatch, edit, shutter):
    monkeypatch.setattr(scheduler, "FIRST_LAUNCH_SIZE", 64)
    material = tairt.Material(texture=np.full((4, 4, 3), 0.5), emission=0.1)
    renderer = create_renderer(
        (create_icosphere(5), material),
        tairt.PointLight((2, 2, 4), 30),
        camera=create_front_camera(24, 3),
        environment=0.2,
    )
    renderer.scene.animate(renderer.scene.add(tairt.Sphere(radius=0.2)), translation=lambda time: (time, 1.2, 0))
    options = {"integrator": "path", "samples": 6, "shutter": shutter}
    expected = renderer.render(**options).color
    fractions = []

    def edit_scene(fraction):
        if not fractions:
            edit(renderer.scene)
            renderer.render(integrator="path")
        fractions.append(fraction)

    np.testing.assert_array_equal(renderer.render(**options, progress=edit_scene).color, expected)
    assert len(fractions) > 1
    assert not np.allclose(renderer.render(**options).color, expected, atol=1e-3)


def test_edit_during_a_build_on_another_thread_reaches_the_next_call(monkeypatch):
    renderer = create_renderer(tairt.Sphere())
    is_building = threading.Event()
    is_edited = threading.Event()
    build_tlas = Tlas.__init__

    def build_after_edit(*arguments):
        is_building.set()
        assert is_edited.wait(timeout=60)
        build_tlas(*arguments)

    monkeypatch.setattr(Tlas, "__init__", build_after_edit)
    with ThreadPoolExecutor(1) as executor:
        first_call = executor.submit(renderer.intersect, *RAY)
        assert is_building.wait(timeout=60)
        renderer.scene.instances[0].transform = tairt.translate((0, 0, 1))
        is_edited.set()
        assert first_call.result().t == pytest.approx(4)
    assert renderer.intersect(*RAY).t == pytest.approx(3)


@pytest.mark.parametrize("shares_renderer", [False, True])
def test_threads_render_different_times_of_one_scene(shares_renderer):
    scene = create_scene(camera=tairt.Camera.look_at((0, 0, 5), (0, 0, 0), size=(9, 9)))
    instance = scene.add(tairt.Sphere())
    scene.animate(instance, translation=lambda time: (0, 0, -time))
    shared_renderer = tairt.Renderer(scene, ARCH)

    def render_depth(time):
        renderer = shared_renderer if shares_renderer else tairt.Renderer(scene, ARCH)
        return renderer.render(time=time, outputs="depth").depth[4, 4]

    with ThreadPoolExecutor(4) as executor:
        np.testing.assert_allclose(list(executor.map(render_depth, range(40))), 4 + np.arange(40), rtol=1e-5)
    assert scene.time == 0
    np.testing.assert_array_equal(instance.transform, np.eye(4))


def test_denoising_does_not_change_the_film():
    renderer = create_renderer(create_icosphere(), tairt.Plane((0, -1, 0), (0, 1, 0.3)), environment=1)
    settings = tairt.Settings(integrator="path", samples=8, denoise=True)
    snapshot = take_snapshot(renderer.scene)
    image = ProgressiveRender(renderer._get_cache(), snapshot, lambda _: renderer.scene.camera, settings)
    image.add_samples(3)
    preview = image.get_layers()["color"]
    image.add_samples(5)
    expected = renderer.render(settings=settings).color
    assert image.sample_count == 8 and not np.array_equal(preview, expected)
    np.testing.assert_array_equal(image.get_layers()["color"], expected)
