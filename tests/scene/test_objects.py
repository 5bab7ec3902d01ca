import copy
import pickle

import attrs
import numpy as np
import pytest
import trimesh
from PIL import Image

import tairt
from tairt.core.types import Array
from tairt.scene.base import SceneValue
from tairt.scene.settings import SettingsOptions
from tairt.scene.snapshot import take_snapshot
from tests.support.helpers import create_front_camera, create_square


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda: tairt.Mesh(np.eye(3), [[0, 1, 3]]), "faces: face 0 has the index 3"),
        (lambda: tairt.Mesh([[0, 0, 0], [np.nan, 0, 0], [0, 1, 0]], [[0, 1, 2]]), "vertices: NaN.* in row 1"),
        (lambda: tairt.Points(np.eye(3), [1, 2]), r"radius: expected one number or shape \(3,\), got \(2,\)"),
        (lambda: tairt.Scene().add(tairt.Sphere(), transform=tairt.scale((1, 0, 1))), "transform: .* singular"),
        (lambda: tairt.Material(roughness=2), "^roughness: expected a finite number from 0 to 1, got 2$"),
        (lambda: tairt.Material(alpha_cutoff=2), "^alpha_cutoff: expected a finite number from 0 to 1, got 2$"),
        (lambda: tairt.Material(metallic=False), "metallic: expected a number, got False"),
        (lambda: setattr(tairt.Material(), "roughness", 2), "^roughness: expected a finite number from 0 to 1"),
        (lambda: setattr(tairt.Material(), "colour", 1), "did you mean 'color'"),
        (lambda: setattr(tairt.Scene(), "settings", {}), "settings: expected Settings, got dict"),
        (lambda: setattr(tairt.Scene(), "time", "1"), "time: expected a number, got '1'"),
        (lambda: tairt.Settings().updated(sample=3), "did you mean 'samples'"),
    ],
)
def test_invalid_value_raises_an_error_that_names_it(operation, message):
    with pytest.raises(tairt.Error, match=message):
        operation()


def test_assignment_converts_like_the_constructor():
    material = tairt.Material()
    material.color = "#ff8000"
    np.testing.assert_array_equal(material.color, tairt.Material(color="#ff8000").color)
    np.testing.assert_allclose(material.color, (1, 0.21586, 0), atol=1e-5)


def test_frozen_object_rejects_assignment():
    with pytest.raises(AttributeError):
        tairt.Sphere().radius = 2


def test_material_fields_have_the_types_of_their_values():
    fields = attrs.fields(tairt.Phong)
    assert fields.diffuse.type is Array
    assert fields.exponent.type is float
    assert fields.texture.type == tairt.Texture | None


def test_settings_options_list_every_field_of_settings():
    assert list(SettingsOptions.__annotations__) == list(attrs.fields_dict(tairt.Settings))


def create_scene_with_every_class():
    image = np.ones((2, 2, 3))
    scene = tairt.in_studio(create_square(colors=np.ones((4, 3)), normals=np.ones((4, 3))), environment=image)
    scene.add(create_square(face_colors=np.ones((2, 3))), tairt.Material(texture=image))
    scene.add(tairt.Points(np.eye(3), colors=np.eye(3)), tairt.Unlit(), np.stack([np.eye(4)] * 2), label=[1, 2])
    scene.add(tairt.Plane(), tairt.Phong(ambient=1))
    scene.animate(scene.add(tairt.Sphere()), translation=tairt.Keyframes([0, 1], np.eye(3)[:2]))
    scene.add(tairt.AmbientLight(1))
    scene.add(tairt.PointLight((0, 1, 0), 1))
    scene.add(tairt.DirectionalLight((0, 1, 0), 1))
    scene.add(tairt.SpotLight((0, 1, 0), (0, 1, 0), 1))
    scene.add(tairt.AreaLight((0, 1, 0), (0, 1, 0), 1, 1))
    scene.camera = create_front_camera()
    return scene


def list_arrays(value):
    """List the arrays that are reachable from `value` through containers and scene objects."""
    if isinstance(value, np.ndarray):
        return [value]
    if isinstance(value, SceneValue):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.items())
    return [array for child in value for array in list_arrays(child)] if isinstance(value, list | tuple) else []


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_every_array_of_a_copied_scene_is_read_only(duplicate):
    scene = create_scene_with_every_class()
    keyframes = tairt.Keyframes([0, 1], [2, 3])
    arrays = list_arrays(duplicate(scene)) + list_arrays(duplicate(keyframes))
    assert len(arrays) == len(list_arrays([scene, keyframes])) > 50
    assert not any(array.flags.writeable for array in arrays)


def test_edit_of_a_deep_copy_is_seen_and_leaves_the_original():
    scene = create_scene_with_every_class()
    duplicate = copy.deepcopy(scene)
    previous = take_snapshot(duplicate)
    duplicate.instances[0].label = 9
    assert take_snapshot(duplicate, previous).instances.labels[0] == 9
    assert scene.instances[0].label == 0


def test_with_vertices_shares_the_faces_and_recomputes_the_bounds():
    mesh = create_square()
    assert mesh.bounds.max() == 1
    scaled = mesh.with_vertices(mesh.vertices * 2)
    assert scaled.faces is mesh.faces
    assert scaled.bounds.max() == 2


@pytest.mark.parametrize("is_edited_in_place", [False, True])
def test_trimesh_is_converted_again_only_after_its_texture_changes(is_edited_in_place):
    square = create_square()
    visual = trimesh.visual.TextureVisuals(uv=square.uv, image=Image.new("RGB", (2, 2), "red"))
    source = trimesh.Trimesh(square.vertices, square.faces, visual=visual)
    original = tairt.Instance(source)
    assert tairt.Instance(source).shape is original.shape
    if is_edited_in_place:
        source.visual.material.image.paste("blue", (0, 0, 2, 2))
    else:
        source.visual.material.image = Image.new("RGB", (2, 2), "blue")
    assert tairt.Instance(source).parts[0].material.texture.image[0, 0].tolist() == [0, 0, 255, 255]
    assert original.parts[0].material.texture.image[0, 0].tolist() == [255, 0, 0, 255]


@pytest.mark.parametrize(("source_name", "mesh_name"), [("vertex_colors", "colors"), ("face_colors", "face_colors")])
def test_trimesh_is_converted_again_after_its_colors_change(source_name, mesh_name):
    source = trimesh.creation.box()
    setattr(source.visual, source_name, (255, 0, 0, 255))
    original = tairt.Instance(source)
    setattr(source.visual, source_name, (0, 0, 255, 255))
    assert getattr(tairt.Instance(source).shape, mesh_name)[0].tolist() == [0, 0, 1]
    assert getattr(original.shape, mesh_name)[0].tolist() == [1, 0, 0]
