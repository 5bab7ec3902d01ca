"""The fingerprint of a task changes with the content of its scene, and costs little for objects that have not."""

import copy
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest

import tairt
from tairt.batch.serialization import AssetRegistry, SerializedTask, deserialize_task
from tairt.batch.tasks import RenderTask
from tairt.scene.instance import Part
from tests.support.costs import count_executed_lines
from tests.support.helpers import create_scene, create_square


def serialize_scene(scene, registry):
    return SerializedTask(RenderTask(Path("a.png"), scene, None, scene.settings, time=0), registry)


def create_varied_scene():
    model = tairt.Model((Part(create_square(), tairt.Phong(), np.eye(4)),))
    return create_scene((tairt.Sphere(), tairt.Material(texture=np.ones((2, 2, 3)))), model, tairt.Plane())


EDITS = {
    "color": lambda scene: setattr(scene.instances[0].material, "color", 0.1),
    "roughness": lambda scene: setattr(scene.instances[0].material, "roughness", 0.1),
    "texels": lambda scene: setattr(scene.instances[0].material, "texture", np.zeros((2, 2, 3))),
    "wrap": lambda scene: setattr(scene.instances[0].material, "texture", tairt.Texture(np.ones((2, 2, 3)), "clamp")),
    "material of a part": lambda scene: setattr(scene.instances[1].parts[0].material, "glass", True),
    "transform of a part": lambda scene: setattr(
        scene.instances[1], "shape", scene.instances[1].shape.transformed(tairt.scale(2))
    ),
    "radius": lambda scene: setattr(scene.instances[0], "shape", tairt.Sphere(radius=2)),
    "transform": lambda scene: setattr(scene.instances[2], "transform", tairt.scale(2)),
    "label": lambda scene: setattr(scene.instances[2], "label", 1),
    "order": lambda scene: scene.remove(first := scene.instances[0]) or scene.add(first),
    "animated material": lambda scene: scene.animate(scene.instances[0].material, ior=2),
}


@pytest.mark.parametrize("name", EDITS)
def test_fingerprint_follows_an_edit_and_ignores_object_identity(name):
    scene = create_varied_scene()
    registry = AssetRegistry()
    original = serialize_scene(scene, registry).fingerprint
    assert serialize_scene(create_varied_scene(), AssetRegistry()).fingerprint == original
    EDITS[name](scene)
    edited = serialize_scene(scene, registry).fingerprint
    assert original != edited == serialize_scene(copy.deepcopy(scene), AssetRegistry()).fingerprint


def test_unchanged_objects_are_not_encoded_again():
    scene = create_scene(*((tairt.Sphere((index, 0, 0)), tairt.Material(color=index / 500)) for index in range(500)))
    registry = AssetRegistry()
    assert serialize_scene(scene, registry).fingerprint
    assert count_executed_lines(lambda: serialize_scene(scene, registry).fingerprint) < 25 * 500


def test_textures_of_one_file_share_an_asset_that_follows_its_content(tmp_path):
    path = tmp_path / "texture.png"
    scene = create_scene(*((tairt.Sphere(), tairt.Material(texture=path)) for _ in range(3)))
    tasks = []
    for value in (0, 255):
        iio.imwrite(path, np.full((2, 2, 3), value, np.uint8))
        tasks.append(serialize_scene(scene, AssetRegistry()))
        assert tasks[-1].content and tasks[-1].fingerprint
        assert list(tasks[-1].assets.values()) == [path]
    assert tasks[0].fingerprint != tasks[1].fingerprint


def test_many_materials_and_spheres_are_sent_once_until_one_changes():
    image = np.zeros((128, 128, 3), np.uint8)
    scene = create_scene(*((tairt.Sphere((index, 0, 0)), tairt.Unlit(texture=image)) for index in range(200)))
    registry = AssetRegistry()
    bundles = {}

    def transfer_instances():
        task = serialize_scene(scene, registry)
        restored = deserialize_task(task.content, task.assets, bundles)
        assert len(task.content) < 200 * 100
        assert serialize_scene(restored.scene, AssetRegistry()).fingerprint == task.fingerprint
        return restored.scene.instances

    first = transfer_instances()
    scene.instances[0].transform = tairt.scale(2)
    second = transfer_instances()
    assert (second[7].shape, second[7].material) == (first[7].shape, first[7].material)
    scene.instances[7].material.color = 0.5
    assert (transfer_instances()[7].material.color == 0.5).all()
    assert len(bundles) == 1
