"""The `object` output, and `Scene.list_objects`."""

import numpy as np
import pytest

import tairt
from tests.support.helpers import ARCH, create_front_camera, create_scene


def create_pair():
    """Return a model of two spheres, at y = 1 and y = -1."""
    parts = [tairt.Instance(tairt.Sphere((0, y, 0), 0.4)).parts[0] for y in (1, -1)]
    return tairt.Model(tuple(parts))


def test_parts_of_a_model_share_an_object_id_and_copies_do_not():
    scene = create_scene(camera=create_front_camera(3, 3))
    scene.floor = tairt.Floor((0, -2, 0), radius=5)
    scene.add(create_pair(), transform=[tairt.translate((x, 0, 0)) for x in (-1, 0)], label=[7, 8], category="pair")
    scene.add(tairt.Model(()))
    ball = scene.add(tairt.Sphere((1, 0, 0), 0.4), name="ball")
    frame = tairt.Renderer(scene, ARCH).render(outputs="object")
    assert list(frame.layers) == ["object"]
    assert frame.object.dtype == np.int32
    assert frame.object.tolist() == [[0, 1, -1], [-1, -1, 3], [0, 1, -1]]
    objects = scene.list_objects()
    assert [(info.id, info.copy_index, info.label, info.category, info.name) for info in objects] == [
        (0, 0, 7, "pair", None),
        (1, 1, 8, "pair", None),
        (2, 0, 0, None, None),
        (3, 0, 0, None, "ball"),
    ]
    assert objects[3].instance is ball
    assert objects[0].world_from_object[:3, 3].tolist() == [-1, 0, 0]


def test_list_objects_evaluates_poses_without_modifying_the_scene():
    scene = create_scene()
    ball = scene.add(tairt.Sphere())
    scene.animate(ball, translation=lambda time: (time, 0, 0))
    (info,) = scene.list_objects(time=2)
    assert info.instance is ball
    assert (info.world_from_object[0, 3], ball.transform[0, 3]) == (2, 0)


@pytest.mark.parametrize("options", [{"name": 3}, {"category": ""}, {"cast_shadow": "no"}])
def test_add_rejects_an_invalid_attribute(options):
    with pytest.raises(tairt.Error, match=next(iter(options))):
        tairt.Scene().add(tairt.Sphere(), **options)


@pytest.mark.parametrize("item", [tairt.AmbientLight(1), tairt.Instance(tairt.Sphere())])
def test_add_rejects_cast_shadow_for_a_light_or_an_instance(item):
    with pytest.raises(tairt.Error, match="cast_shadow"):
        tairt.Scene().add(item, cast_shadow=False)
