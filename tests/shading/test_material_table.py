import attrs
import numpy as np
import pytest

import tairt
from tairt.device.heap import get_heap
from tairt.device.runtime import start_runtime
from tairt.shading.material_record import MATERIAL_CLASSES, TABLE_FIELDS, MaterialRecord, list_material_fields
from tairt.shading.material_table import MaterialTable
from tairt.shading.variant import MaterialFeatures
from tests.support.helpers import ARCH

FIELDS = [(cls, field) for cls in MATERIAL_CLASSES.values() for field in list_material_fields(cls)]


def create_table(*materials, previous=None):
    runtime = start_runtime(ARCH)
    return runtime.call(MaterialTable, get_heap(runtime), materials, np.asarray, previous)


@pytest.mark.parametrize(
    ("material_class", "field"), FIELDS, ids=[f"{cls.__name__}.{field.name}" for cls, field in FIELDS]
)
def test_each_scene_field_reaches_only_its_record_field(material_class, field):
    value = {bool: field.name != "conserve_energy", tairt.Texture: np.ones((1, 1, 3))}.get(
        field.value_type, 1.25 if field.name == "ior" else 0.75
    )
    default, changed = create_table(material_class(), material_class(**{field.name: value})).records
    changed_names = {name for name in MaterialRecord.dtype.names if not np.array_equal(default[name], changed[name])}
    has_flag = field.is_optional and field.value_type is not tairt.Texture
    assert changed_names - {*TABLE_FIELDS} == {field.record_name, *([f"has_{field.name}"] if has_flag else [])}
    if field.value_type is not tairt.Texture:
        np.testing.assert_array_equal(changed[field.record_name], value)


def test_record_has_no_field_without_a_source():
    scene_names = {field.record_name for _, field in FIELDS}
    extra_names = {name.removeprefix("has_") for name in MaterialRecord.dtype.names} - scene_names
    assert extra_names == {"material_type", "is_lambertian", *TABLE_FIELDS}
    assert len(FIELDS) == sum(len(attrs.fields(cls)) for cls in (tairt.Material, tairt.Phong, tairt.Unlit))


def test_textures_are_shared_and_reused():
    texture = tairt.Texture(np.ones((4, 4, 3)))
    first = create_table(tairt.Unlit(texture=texture), tairt.Phong(texture=texture))
    second = create_table(tairt.Material(texture=texture), previous=first)
    assert len({*first.records["texture"], *second.records["texture"]}) == 1


def test_opacity_texture_shares_the_color_texture_only_if_it_has_alpha():
    textures = [tairt.Texture(np.ones((4, 4, channel_count))) for channel_count in (3, 4)]
    records = create_table(*(tairt.Unlit(texture=texture, opacity_texture=texture) for texture in textures)).records
    assert (records["texture"] == records["opacity_texture"]).tolist() == [False, True]


@pytest.mark.parametrize(
    ("parameters", "has_alpha_test", "has_opacity"),
    [
        ({"alpha_cutoff": 0.5}, False, False),
        ({"texture": np.ones((1, 1, 4))}, False, False),
        ({"texture": np.ones((1, 1, 4)), "alpha_cutoff": 0.5}, True, False),
        ({"opacity": 0.4, "alpha_cutoff": 0.5}, True, False),
        ({"opacity": 0.4}, True, True),
        ({"opacity_texture": np.ones((1, 1))}, True, True),
    ],
)
def test_opacity_features_follow_the_parameters(parameters, has_alpha_test, has_opacity):
    features = create_table(tairt.Unlit(**parameters)).features
    assert (features.has_alpha_test, features.has_opacity) == (has_alpha_test, has_opacity)


@pytest.mark.parametrize(
    ("parameters", "expected_flags"),
    [
        ({"thin": True, "specular": 0.5, "sheen_roughness": 1, "clearcoat_roughness": 1, "anisotropy_rotation": 9}, ""),
        ({"sheen_color": 0.5}, "layers"),
        ({"clearcoat": 1}, "layers mirrors"),
        ({"clearcoat": 1, "clearcoat_roughness": 0.5}, "layers"),
        ({"specular_color": (1, 1, 0)}, "specular_color"),
        ({"specular_texture": np.ones((1, 1, 4))}, "specular_color textures"),
        ({"transmission": 1, "specular": 0.5}, "specular_color glass mirrors"),
        ({"transmission": 1, "thin": True}, "thin_glass glass mirrors"),
        ({"anisotropy": 0.5}, "anisotropy textures"),
    ],
)
def test_extension_requires_only_its_own_features(parameters, expected_flags):
    expected = MaterialFeatures(has_microfacets=True, **{f"has_{name}": True for name in expected_flags.split()})
    assert create_table(tairt.Material(**parameters)).features == expected


@pytest.mark.parametrize("source_type", ["path", "array"])
def test_materials_with_one_image_store_it_once(tmp_path, source_type):
    pixels = np.zeros((128, 128, 3), np.uint8)
    (tmp_path / "directory").mkdir()
    sources = [pixels] * 10 if source_type == "array" else [tmp_path / "a.png", tmp_path / "directory/../a.png"] * 5
    runtime = start_runtime(ARCH)
    loaded_sources = []
    materials = [tairt.Unlit(texture=source) for source in sources]
    runtime.call(
        MaterialTable, get_heap(runtime), materials, lambda source: loaded_sources.append(source) or pixels, None
    )
    assert len(loaded_sources) == 1


def test_edited_array_gives_a_new_image():
    pixels = np.zeros((4, 4, 3), np.uint8)
    first = tairt.Texture(pixels)
    pixels[2, 2] = 9
    assert (first.image.max(), tairt.Texture(pixels).image.max()) == (0, 9)
