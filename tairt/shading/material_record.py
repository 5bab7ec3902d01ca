"""A material as the kernels read it. The record's fields are derived from the material classes of `tairt.scene`.

A field has its name in those classes. A texture is its address, or 0. Another optional field `x` has a flag `has_x`.
"""

import typing
from enum import IntEnum
from types import NoneType
from typing import Any, NamedTuple

import attrs

from tairt.core.types import Array
from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3
from tairt.geometry.bvh.layout import InstanceRecord
from tairt.scene.materials import Material, Phong, Unlit
from tairt.scene.textures import Texture

# Whitted's integrator traces the reflection of a coat up to the first roughness, and fades it out up to the second.
MAX_UNFADED_ROUGHNESS = 0.15
MAX_TRACED_ROUGHNESS = 0.3


class MaterialType(IntEnum):
    MICROFACET = 0
    PHONG = 1
    UNLIT = 2


MATERIAL_CLASSES = {MaterialType.MICROFACET: Material, MaterialType.PHONG: Phong, MaterialType.UNLIT: Unlit}
TABLE_FIELDS = ("albedo_table_address", "glass_directory_address", "sheen_table_address")  # see albedo_tables.py
_RECORD_NAMES = {"diffuse": "color", "glass": "transmission"}  # Phong's fields that kernels read like a Material's
# Where classes give one field different types, the record has the last of them in this order.
_DEVICE_TYPES: dict[object, Any] = {Texture: ti.i32, bool: ti.i32, float: ti.f32, Array: Vec3}


class MaterialField(NamedTuple):
    name: str
    record_name: str
    value_type: object  # a key of _DEVICE_TYPES
    is_optional: bool


def list_material_fields(material_class: type) -> list[MaterialField]:
    fields = []
    for field in attrs.fields(material_class):
        value_types = set(typing.get_args(field.type) or [field.type])
        (value_type,) = value_types - {NoneType}
        record_name = _RECORD_NAMES.get(field.name, field.name)
        fields.append(MaterialField(field.name, record_name, value_type, NoneType in value_types))
    return fields


def _create_record_class() -> Any:
    fields = [field for material_class in MATERIAL_CLASSES.values() for field in list_material_fields(material_class)]
    fields.sort(key=lambda field: list(_DEVICE_TYPES).index(field.value_type))
    annotations = dict.fromkeys(("material_type", "is_lambertian", *TABLE_FIELDS), ti.i32)
    for field in fields:
        annotations[field.record_name] = _DEVICE_TYPES[field.value_type]
        if field.is_optional and field.value_type is not Texture:
            annotations[f"has_{field.record_name}"] = ti.i32
    return type("MaterialRecord", (Record,), {"__annotations__": annotations}, align=2)


MaterialRecord = _create_record_class()


@ti.func
def get_material(heap: Static, params: Static, instance_address: ti.i32) -> Static:
    return MaterialRecord.get_view(
        heap, params.material_address, InstanceRecord.get_view(heap, instance_address).material
    )
