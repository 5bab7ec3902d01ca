import copy
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest

import tairt
from tairt.scene import snapshot as snapshot_module
from tairt.scene.snapshot import take_snapshot
from tests.support.helpers import create_square

PART_NAMES = ("instances", "materials", "lights", "environment")


@pytest.fixture
def scene():
    scene = tairt.Scene(environment=tairt.Environment(np.ones((2, 4, 3))), floor=tairt.Floor())
    scene.add(tairt.Sphere(), tairt.Material())
    scene.add(create_square(), tairt.Unlit())
    scene.add(tairt.PointLight((0, 1, 0), 1))
    scene.camera = tairt.Camera.look_at((0, 0, 5), (0, 0, 0))
    return scene


@pytest.fixture
def animated_scene(scene):
    scene.animate(scene.instances[0], translation=tairt.Keyframes([0, 4], [(0, 0, 0), (4, 0, 0)]))
    scene.animate(scene.instances[0].material, roughness=tairt.Keyframes([0, 4], [0, 1]))
    scene.animate(scene.lights[0], intensity=tairt.Keyframes([0, 4], [0, 4]))
    scene.animate(scene.environment, rotation=tairt.Keyframes([0, 4], [0, 40]))
    scene.animate_camera(eye=tairt.Keyframes([0, 4], [(0, 0, 5), (4, 0, 5)]), target=(0, 0, 0))
    return scene


def list_changed_parts(first, second):
    return [name for name in PART_NAMES if getattr(first, name) is not getattr(second, name)]


def read_times(snapshot):
    """Recover the time from each animated value of `animated_scene`: the two rigid ones, then the three others."""
    return [
        snapshot.instances.world_from_shape[0, 0, 3],
        snapshot.get_camera(None).eye[0],
        snapshot.materials[0].roughness * 4,
        snapshot.lights[0].intensity[0],
        snapshot.environment.rotation / 10,
    ]


def test_floor_is_the_last_row_with_a_diffuse_material(scene):
    snapshot = take_snapshot(scene)
    table = snapshot.instances
    material = snapshot.materials[table.material_indices[-1]]
    assert table.shapes[table.shape_indices[-1]] is snapshot.floor is scene.floor
    assert (material.color.tolist(), material.specular) == ([0.55] * 3, 0)


def test_later_edits_do_not_reach_a_snapshot(scene):
    snapshot = take_snapshot(scene)
    scene.instances[0].material.roughness = 1
    scene.lights[0].intensity = 9
    scene.environment.rotation = 90
    scene.settings.samples = 7
    scene.cameras.clear()
    assert snapshot.materials[0].roughness == 0.5
    assert snapshot.lights[0].intensity[0] == 1
    assert snapshot.environment.rotation == 0
    assert snapshot.get_settings(None, {}).samples == 1


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda scene: None, []),
        (lambda scene: setattr(scene.instances[0], "transform", np.eye(4)), []),
        (lambda scene: setattr(scene.instances[0].material, "color", (0.8, 0.8, 0.8)), []),
        (lambda scene: setattr(scene.environment, "source", np.ones((2, 4, 3))), []),
        (lambda scene: setattr(scene.instances[0], "transform", tairt.scale(2)), ["instances"]),
        (lambda scene: setattr(scene.instances[0], "label", 3), ["instances"]),
        (lambda scene: setattr(scene, "floor", tairt.Floor((0, 1, 0))), ["instances"]),
        (lambda scene: scene.remove(scene.instances[0]), ["instances", "materials"]),
        (lambda scene: setattr(scene.instances[0].material, "color", 0.1), ["materials"]),
        (lambda scene: setattr(scene.lights[0], "intensity", 2), ["lights"]),
        (lambda scene: scene.add(tairt.AmbientLight(1)), ["lights"]),
        (lambda scene: scene.remove(scene.lights[0]), ["lights"]),
        (lambda scene: setattr(scene.environment, "rotation", 5), ["environment"]),
    ],
)
def test_only_parts_with_changed_content_are_new_objects(scene, edit, expected):
    previous = take_snapshot(scene)
    edit(scene)
    snapshot = take_snapshot(scene, previous)
    assert list_changed_parts(previous, snapshot) == expected
    assert snapshot.environment.source is previous.environment.source


def test_parts_are_reused_from_a_snapshot_of_another_scene(scene):
    previous = take_snapshot(scene)
    assert list_changed_parts(previous, take_snapshot(copy.copy(scene), previous)) == []
    assert len(take_snapshot(tairt.Scene(), previous).instances.shape_indices) == 0


@pytest.mark.parametrize("times", [{}, {"time": 1}, {"time": 1, "rigid_time": 2}])
def test_unedited_scene_is_not_scanned_but_its_cameras_are_reread(animated_scene, monkeypatch, times):
    previous = take_snapshot(animated_scene, **times)
    monkeypatch.setattr(snapshot_module, "extract_instance_state", None)
    monkeypatch.setattr(snapshot_module, "build_instance_table", None)
    animated_scene.cameras["side"] = tairt.Camera.look_at((5, 0, 0), (0, 0, 0))
    snapshot = take_snapshot(animated_scene, previous, **times)
    assert list_changed_parts(previous, snapshot) == []
    assert read_times(snapshot) == read_times(previous)
    assert snapshot.get_camera("side") is animated_scene.cameras["side"]


def test_time_is_evaluated_without_modifying_the_scene(animated_scene):
    serialized = pickle.dumps(animated_scene)
    snapshot = take_snapshot(animated_scene, time=3)
    assert read_times(snapshot) == pytest.approx([3] * 5)
    assert snapshot.time == 3
    assert pickle.dumps(animated_scene) == serialized
    assert read_times(take_snapshot(animated_scene, snapshot)) == [0] * 5
    animated_scene.set_time(3)
    assert list_changed_parts(snapshot, take_snapshot(animated_scene, snapshot)) == []


def test_rigid_time_moves_only_instances_and_cameras(animated_scene):
    snapshot = take_snapshot(animated_scene, time=1, rigid_time=2)
    assert read_times(snapshot) == pytest.approx([2, 2, 1, 1, 1])
    assert read_times(take_snapshot(animated_scene, snapshot, time=1)) == pytest.approx([1] * 5)


def test_at_rigid_time_ignores_later_edits(animated_scene):
    snapshot = take_snapshot(animated_scene, time=1)
    animated_scene.instances[1].label = 5
    animated_scene.remove(animated_scene.instances[0])
    animated_scene.resize((4, 4))
    moved = snapshot.at_rigid_time(2)
    assert read_times(moved) == pytest.approx([2, 2, 1, 1, 1])
    assert moved.instances.labels.tolist() == [0, 0, 0]
    assert moved.get_camera(None).size == (1280, 720)
    assert list_changed_parts(snapshot, moved) == ["instances"]


def test_shutter_times_are_stratified_around_the_snapshot_time(animated_scene):
    snapshot = take_snapshot(animated_scene, time=2)
    assert sorted(snapshot.get_shutter_times(tairt.Settings(samples=4, shutter=1))) == [1.625, 1.875, 2.125, 2.375]
    assert snapshot.get_shutter_times(tairt.Settings(samples=4)) == []
    assert take_snapshot(tairt.Scene()).get_shutter_times(tairt.Settings(samples=4, shutter=1)) == []


def test_options_override_camera_samples_which_override_scene_settings(scene):
    scene.cameras["fine"] = attrs.evolve(scene.camera, samples=8)
    snapshot = take_snapshot(scene)
    assert snapshot.get_settings("fine", {}).samples == 8
    assert snapshot.get_settings("fine", {"samples": 2}).samples == 2
    with pytest.raises(tairt.Error, match="did you mean 'fine'"):
        snapshot.get_camera("fien")


def test_shape_function_is_called_once_per_time(scene):
    call_times = []
    scene.animate(scene.instances[1], shape=lambda time: call_times.append(time) or create_square())
    previous = take_snapshot(scene, time=1)
    scene.lights[0].intensity = 2
    snapshot = take_snapshot(scene, previous, time=1)
    assert snapshot.instances is previous.instances
    take_snapshot(scene, snapshot, time=2)
    assert call_times == [0, 1, 2]


def test_edit_during_a_snapshot_is_seen_by_the_next(scene, monkeypatch):
    build_instance_table = snapshot_module.build_instance_table

    def edit_and_build(states):
        scene.instances[0].label = 7
        return build_instance_table(states)

    with monkeypatch.context() as patch:
        patch.setattr(snapshot_module, "build_instance_table", edit_and_build)
        previous = take_snapshot(scene)
    assert previous.instances.labels[0] == 0
    assert take_snapshot(scene, previous).instances.labels[0] == 7


def test_concurrent_set_time_never_gives_mixed_times(animated_scene):
    is_finished = threading.Event()

    def advance_time():
        while not is_finished.is_set():
            animated_scene.set_time((animated_scene.time + 1) % 4)

    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(advance_time)
        try:
            snapshot = None
            for _ in range(300):
                snapshot = take_snapshot(animated_scene, snapshot)
                assert read_times(snapshot) == pytest.approx([snapshot.time] * 5)
        finally:
            is_finished.set()
            sys.setswitchinterval(switch_interval)
        future.result()
