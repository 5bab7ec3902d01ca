import base64
import json

import attrs
import numpy as np
import pytest

import tairt
from tairt.core.arrays import compute_bounds
from tairt.core.input_files import is_input, track_inputs
from tairt.scene.instance_table import flatten_instances
from tests.support.helpers import ARCH, ROOT, run_python
from tests.support.sample_files import write_textured_squares
from tests.support.sample_models import write_file
from tests.support.sample_scenes import TOML_SCENE


def load_scene_text(directory, text):
    write_textured_squares(directory)
    return tairt.load(write_file(directory / "a.toml", text))


def test_tables_create_the_corresponding_scene_objects(tmp_path):
    scene = load_scene_text(tmp_path, "\ufeff" + TOML_SCENE.replace("\n", "\r\n"))
    scene.set_time(1)
    card, sphere = scene.instances
    expected_transform = tairt.translate((0, 1, 0)) @ tairt.rotate(90, (1, 0, 0)) @ tairt.scale(2)
    np.testing.assert_allclose(card.transform, expected_transform, atol=1e-12)
    assert card.label == 4
    assert card.material.texture.wrap == ("clamp", "clamp")
    assert sphere.transform[0, 3] == 2
    assert list(scene.cameras) == ["camera", "side"]
    assert scene.settings.samples == 3
    assert scene.lights[0].intensity[0] == 8
    assert scene.length == 2


def test_portal_and_pixel_filter_are_read(tmp_path):
    text = TOML_SCENE.replace("samples = 3", 'pixel_filter = "gaussian"')
    text += '[[lights]]\ntype = "portal"\nposition = [1, 2, 3]\nnormal = [2, 0, 0]\nup = [0, 0, 1]\n'
    scene = load_scene_text(tmp_path, text + "size = { times = [0, 2], values = [[1, 1], [3, 5]] }")
    scene.set_time(1)
    assert scene.settings.pixel_filter == "gaussian"
    np.testing.assert_allclose(np.abs(scene.lights[1].edges), [[0, 2, 0], [0, 0, 3]])


@pytest.mark.parametrize("material_class", [tairt.Material, tairt.Phong, tairt.Unlit])
def test_every_material_parameter_has_a_key(tmp_path, material_class):
    texture = '{ image = "my texture.png", uv_set = 1, transform = [[2, 0, 0.5], [0, 3, 0]] }'
    values = {
        field.name: True if field.type is bool else 1.25 if field.name == "ior" else 0.25
        for field in attrs.fields(material_class)
        if not field.name.endswith("texture")
    }
    texture_names = attrs.fields_dict(material_class).keys() - values
    lines = ["[[objects]]", "sphere = {}", "[objects.material]", f'type = "{material_class.__name__}"']
    lines += [f"{name} = {json.dumps(value)}" for name, value in values.items()]
    lines += [f"{name} = {texture}" for name in texture_names]
    material = load_scene_text(tmp_path, TOML_SCENE + "\n".join(lines)).instances[-1].material
    for name, value in values.items():
        np.testing.assert_array_equal(getattr(material, name), value, name)
    for name in texture_names:
        actual = getattr(material, name)
        assert (actual.image, actual.uv_set) == (tmp_path / "my texture.png", 1)
        assert actual.transform.tolist() == [[2, 0, 0.5], [0, 3, 0]]


def test_inline_mesh_has_uv_sets_tangents_and_opacity(tmp_path):
    arrays = {
        "vertices": [[0, 0, 0], [1, 0, 0], [0, 1, 0]],
        "faces": [[0, 1, 2]],
        "uv": [[0, 0], [1, 0], [0, 1]],
        "extra_uvs": [[[1, 1], [0, 1], [1, 0]]],
        "tangents": [[1, 0, 0, -1]] * 3,
        "opacity": [0, 0.5, 1],
    }
    table = "".join(f"{name} = {value}\n" for name, value in arrays.items())
    mesh = load_scene_text(tmp_path, f"{TOML_SCENE}[[objects]]\n[objects.mesh]\n{table}").instances[-1].shape
    for name, expected in arrays.items():
        np.testing.assert_array_equal(getattr(mesh, name), expected, name)


def test_asset_root_is_relative_to_the_scene_file(tmp_path):
    model_directory = tmp_path / "models" / "deep"
    model_directory.mkdir(parents=True)
    write_file(tmp_path / "red.mtl", "newmtl red\nKd 1 0 0\n")
    write_file(model_directory / "a.obj", "mtllib ../../red.mtl\nusemtl red\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    text = f'{TOML_SCENE}[[objects]]\n[objects.mesh]\npath = "models/deep/a.obj"\n'
    with pytest.warns(tairt.Notice, match="asset_root"):
        load_scene_text(tmp_path, text)
    scene = load_scene_text(tmp_path, text + 'asset_root = "."')
    assert scene.instances[-1].shape.parts[0].material.color.tolist() == [1, 0, 0]


def write_animated_gltf(path):
    """Write a triangle of height 2 that the clip "Slide" moves by 4 along x in 2 s, with the red variant "Red"."""
    values = np.float32([[-1, 0, 0], [1, 0, 0], [0, 2, 0], [0, 0, 0], [4, 0, 0], [0, 2, 0]]).tobytes()
    variant_mapping = {"KHR_materials_variants": {"mappings": [{"material": 0, "variants": [0]}]}}
    channel = {"sampler": 0, "target": {"node": 0, "path": "translation"}}
    document = {
        "asset": {"version": "2.0"},
        "buffers": [
            {"byteLength": 72, "uri": "data:application/octet-stream;base64," + base64.b64encode(values).decode()}
        ],
        "bufferViews": [{"buffer": 0, "byteLength": 72}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "byteOffset": offset, "count": count, "type": accessor_type}
            for offset, count, accessor_type in [(0, 3, "VEC3"), (36, 2, "VEC3"), (60, 2, "SCALAR")]
        ],
        "materials": [{"pbrMetallicRoughness": {"baseColorFactor": [1, 0, 0, 1]}}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "extensions": variant_mapping}]}],
        "nodes": [{"mesh": 0}],
        "scenes": [{"nodes": [0]}],
        "animations": [{"name": "Slide", "samplers": [{"input": 2, "output": 1}], "channels": [channel]}],
        "extensionsUsed": ["KHR_materials_variants"],
        "extensions": {"KHR_materials_variants": {"variants": [{"name": "Red"}]}},
    }
    write_file(path, json.dumps(document))


def test_clip_plays_with_a_variant_a_height_and_keyframes(tmp_path):
    write_animated_gltf(tmp_path / "a.gltf")
    text = """version = 1
        camera = { eye = [0, 0, 5], target = [0, 0, 0] }
        meshes.slider = { path = "a.gltf", animation = "Slide", loop = true, variant = "Red", height = 1 }
        objects = [{ mesh = "slider", translation = { times = [0, 1], values = [[0, 0, 0], [0, 0, 1]] } }]
    """
    scene = load_scene_text(tmp_path, text)
    assert scene.length == 2
    scene.set_time(3)
    bounds = compute_bounds(flatten_instances(scene.instances).compute_hull_points())
    np.testing.assert_allclose(bounds, [[0.5, 0, 1], [1.5, 1, 1]], atol=1e-6)
    assert scene.instances[0].shape.parts[0].material.color.tolist() == [1, 0, 0]


def test_files_of_unused_meshes_and_materials_are_inputs(tmp_path):
    (tmp_path / "unused.png").touch()
    unused_tables = '[materials.unused]\nnormal_texture = "unused.png"\n[meshes.unused]\npath = "square.ply"\n'
    with track_inputs():
        load_scene_text(tmp_path, TOML_SCENE + unused_tables)
        assert is_input(tmp_path / "unused.png")
        assert is_input(tmp_path / "square.ply")


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ("version = 1", "", "'version' is missing"),
        ("version = 1", "version = 2", "version 2 is not supported"),
        ("samples", "sample", "settings: unknown key 'sample'; did you mean 'samples'"),
        ("[[lights]]", "[[light]]", "unknown key 'light'"),
        ("radius = 2", "radius = -2", r"objects\[2\]: sphere: radius: expected .*got -2"),
        ('material = "red"', 'material = "rad"', r"objects\[1\]: material: unknown name 'rad'"),
        ("square.obj", "missing.obj", "meshes.card: path: .*missing.obj: no such file"),
        ("[meshes.card]", '[meshes.card]\ncolormap = "gray"', "meshes.card: colormap='gray' requires color_by"),
        ("eye = [0, 0, 5]", "", "camera: the key 'eye' is missing"),
        ("scale = 2", "scale = 0", r"objects\[1\]: .*singular"),
        ("label = 4", "label = ", "line 27"),
        ("label = 4", "label = " + "[" * 40 + "]" * 40, "nesting"),
    ],
)
def test_invalid_scene_raises_an_error_with_the_location(tmp_path, old_text, new_text, message):
    with pytest.raises(tairt.Error, match=f"a.toml: .*{message}"):
        load_scene_text(tmp_path, TOML_SCENE.replace(old_text, new_text))


@pytest.mark.parametrize("path", sorted((ROOT / "scenes").glob("*.toml")), ids=lambda path: path.name)
def test_most_instances_of_a_bundled_scene_are_visible(path):
    scene = tairt.load(path)
    visible_ids = set(tairt.render(scene, arch=ARCH, size=(160, 90), outputs="instance").instance.ravel()) - {-1}
    assert len(visible_ids) >= 0.6 * len(scene.instances)


def test_random_spheres_script_reproduces_the_sphere_tour_scene():
    result = run_python(ROOT / "scenes" / "random_spheres.py", "--count", 60, "--tour")
    assert result.stdout == (ROOT / "scenes" / "sphere_tour.toml").read_text()
