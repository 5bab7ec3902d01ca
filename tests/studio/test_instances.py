"""Lists of models in the studio, and their normalization."""

import numpy as np
import pytest

import tairt

TRIANGLE = tairt.Mesh([(2, 0, 0), (6, 0, 0), (2, 2, 0)], [(0, 1, 2)])


def test_list_keeps_positions_frames_every_item_and_has_distinct_colors(tmp_path):
    (tmp_path / "far.obj").write_text("v 20 0 0\nv 21 0 0\nv 20 1 0\nf 1 2 3\n")
    cloud = tairt.Points([(0, 9, 0)], 0.1, colors=[(1.0, 0, 0)])
    material = tairt.Material(color=0.1)
    instance = tairt.Instance(TRIANGLE, material, tairt.translate((0, 0, -7)), label=4)
    scene = tairt.in_studio([TRIANGLE, cloud, tmp_path / "far.obj", instance], size=(100, 100))
    table = scene.flatten_instances()
    assert table.world_from_shape[:, :3, 3].tolist() == [[0, 0, 0]] * 3 + [[0, 0, -7]]
    assert table.labels.tolist() == [0, 0, 0, 4]
    pixels, _ = scene.camera.project([(2, 0, 0), (0, 9, 0), (21, 0, 0), (2, 2, -7)])
    assert ((pixels > 5) & (pixels < 95)).all()
    materials = [item.parts[0].material for item in scene.instances]
    assert not np.allclose(materials[0].color, materials[2].color)
    assert materials[1].color.tolist() == [1, 1, 1]
    assert materials[3] is material
    assert instance.shape is TRIANGLE


@pytest.mark.parametrize(("items", "message"), [([], "empty list"), ([TRIANGLE, 3], r"model\[1\]: shape: expected")])
def test_invalid_list_is_an_error_with_the_index(items, message):
    with pytest.raises(tairt.Error, match=message):
        tairt.in_studio(items)


def test_center_and_unit_become_the_transform_and_keep_the_color_of_glass():
    glass = tairt.Material(transmission=1, absorption=(1, 2, 3))
    scene = tairt.in_studio(TRIANGLE, center=True, unit=True, floor=False, material=glass)
    (instance,) = scene.instances
    np.testing.assert_allclose(instance.transform, tairt.scale(0.25) @ tairt.translate((-4, -1, 0)))
    assert instance.parts[0].material.absorption.tolist() == [4, 8, 12]
    assert scene.floor is None
