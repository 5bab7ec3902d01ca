import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tairt
from tairt.core import timing
from tairt.device.heap import get_heap
from tairt.device.runtime import start_runtime
from tairt.geometry import shape_cache
from tairt.rendering import scheduler
from tests.support.helpers import (
    ARCH,
    create_front_camera,
    create_icosphere,
    create_renderer,
    create_square,
    run_python,
)


def measure_distance(renderer):
    return float(renderer.intersect((0, 0, 10), (0, 0, -1)).t)


@pytest.fixture
def blas_builds(monkeypatch):
    """A list with one item for each call of the BVH builder for shapes."""
    calls = []
    build_bvhs = shape_cache.build_bvhs
    monkeypatch.setattr(
        shape_cache, "build_bvhs", lambda *args, **kwargs: calls.append(1) or build_bvhs(*args, **kwargs)
    )
    return calls


def test_instance_edits_apply_without_rebuilding_the_shape(blas_builds):
    mesh = create_icosphere()
    renderer = create_renderer(mesh, (mesh, None, tairt.translate((5, 0, 0))))
    instance = renderer.scene.instances[0]
    assert measure_distance(renderer) == pytest.approx(9)
    instance.transform = tairt.translate((0, 0, 2))
    assert measure_distance(renderer) == pytest.approx(7)
    renderer.scene.remove(instance)
    assert measure_distance(renderer) == np.inf
    assert len(blas_builds) == 1


def test_moved_vertices_give_new_hits(backend):
    mesh = create_icosphere(4)
    renderer = create_renderer(mesh)
    for z_scale in (1, 2, 0.5):
        renderer.scene.instances[0].shape = mesh.with_vertices(mesh.vertices * (1, 1.2, z_scale))
        assert measure_distance(renderer) == pytest.approx(10 - z_scale)


@pytest.mark.skipif(ARCH != "cpu", reason="CPU only: the GPU rebuilds a BVH instead of refitting it")
def test_moved_vertices_are_refitted_until_the_bvh_cost_is_too_high(any_material, blas_builds):
    mesh = create_icosphere(4)
    renderer = create_renderer(mesh)
    renderer.render(integrator="path")
    renderer.scene.instances[0].shape = mesh.with_vertices(mesh.vertices * (1, 1.2, 2))
    assert measure_distance(renderer) == pytest.approx(8)
    assert len(blas_builds) == 1
    renderer.scene.instances[0].shape = mesh.with_vertices(np.random.default_rng(0).permutation(mesh.vertices))
    assert 9 <= measure_distance(renderer) < 9.2
    assert len(blas_builds) == 2


def test_material_and_light_edits_apply(any_material):
    material = tairt.Phong(diffuse=0.5)
    light = tairt.AmbientLight(1)
    renderer = create_renderer((create_square(), material), light)
    assert renderer.render().color.mean() == pytest.approx(0.5)
    material.diffuse = 0.25
    light.color = 3
    assert renderer.render().color.mean() == pytest.approx(0.75)


def test_mesh_arrays_are_read_only_copies():
    vertices = np.eye(3)
    mesh = tairt.Mesh(vertices, [[0, 1, 2]])
    vertices[0] = 7
    assert mesh.vertices[0, 0] == 1
    with pytest.raises(ValueError, match="read-only"):
        mesh.vertices[0] = 7


def test_deleted_renderer_releases_its_memory(any_material):
    heap = get_heap(start_runtime(ARCH))
    gc.collect()
    initial_word_count = heap.used_word_count
    renderer = create_renderer(create_icosphere(4, smooth=True))
    renderer.render()
    assert heap.used_word_count > initial_word_count + 5120 * 10
    del renderer
    assert heap.used_word_count == initial_word_count


def test_another_mesh_camera_and_size_compile_nothing(any_material):
    create_renderer(create_icosphere(3, crease=40), tairt.PointLight((1, 2, 3), 1)).render()
    compile_seconds = timing.phase_seconds["compile"]
    camera = tairt.Camera.look_at((3, 1, 2), (0, 0, 0), size=(50, 31))
    create_renderer(create_icosphere(4, crease=30), create_icosphere(1)).render(camera, samples=3)
    assert timing.phase_seconds["compile"] == compile_seconds


def test_image_depends_on_the_seed_but_not_on_launch_sizes(any_material, monkeypatch):
    plane = tairt.Plane((0, -1, 0), (0, 1, 0.3))
    renderer = create_renderer(create_icosphere(), plane, camera=create_front_camera(40, 3), environment=1)
    expected = renderer.render(integrator="path", samples=9).color
    monkeypatch.setattr(scheduler, "FIRST_LAUNCH_SIZE", 200)
    monkeypatch.setattr(scheduler, "MIN_LAUNCH_SIZE", 200)
    monkeypatch.setattr(scheduler, "LAUNCH_SECONDS", 1e-9)
    np.testing.assert_array_equal(renderer.render(integrator="path", samples=9).color, expected)
    assert (renderer.render(integrator="path", samples=9, seed=1).color != expected).any()


def test_time_limit_and_interrupt_return_a_complete_image(any_material):
    renderer = create_renderer((create_square(), tairt.Unlit(0.5)), camera=create_front_camera(256, height=1.9))
    frame = renderer.render(samples=1 << 20, time_limit=0.2)
    assert 1 <= frame.samples < 1 << 20
    assert (frame.color == 0.5).all()

    def raise_interrupt(fraction):
        raise KeyboardInterrupt

    with pytest.raises(tairt.Interrupted) as interruption:
        renderer.render(samples=1 << 20, progress=raise_interrupt)
    assert (interruption.value.frame.color == 0.5).all()


def test_concurrent_calls_give_correct_hits():
    shared_renderer = create_renderer(create_icosphere())

    def measure_both(index):
        return measure_distance(create_renderer(tairt.Sphere(radius=1 + index / 10))), measure_distance(shared_renderer)

    with ThreadPoolExecutor(4) as executor:
        distances = list(executor.map(measure_both, range(24)))
    np.testing.assert_allclose(distances, [(9 - index / 10, 9) for index in range(24)], rtol=1e-6)


PROGRAM_WITH_KERNELS = f"""
import importlib, importlib.util
from concurrent.futures import ThreadPoolExecutor
import numpy as np
ti = importlib.import_module("taichi" if importlib.util.find_spec("taichi") else "gstaichi")
import tairt

def create_sum_kernel():
    field = ti.Vector.field(3, float, 1000)

    @ti.kernel
    def add_and_sum() -> float:
        total = 0.0
        for k in field:
            field[k] += ti.abs(ti.Vector([k, -k, 0.5]))
            total += field[k].sum()
        return total

    return add_and_sum

def check_hits():
    hits = renderer.intersect((0, 0, 0), [(1, 1, 1), (-1, 0, 0), (np.nan, 0, 0)])
    np.testing.assert_allclose(hits.t, (1 / 3, np.inf, np.inf), rtol=1e-6)

scene = tairt.Scene()
scene.add(tairt.Mesh(np.eye(3), [[0, 1, 2]]))
ti.init(arch=ti.{ARCH}, default_fp=ti.f64, make_thread_local=False)
add_and_sum = create_sum_kernel()
assert add_and_sum() == 999500
renderer = tairt.Renderer(scene)
check_hits()
assert add_and_sum() == 2 * 999500 and create_sum_kernel()() == 999500
ThreadPoolExecutor(1).submit(check_hits).result()
ti.init(arch=ti.{ARCH})
check_hits()
"""


def test_program_with_its_own_kernels_shares_the_runtime(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM_WITH_KERNELS)
    process = run_python(tmp_path / "program.py", env={"TI_SKIP_VERSION_CHECK": "ON"})
    assert process.returncode == 0, process.stderr
