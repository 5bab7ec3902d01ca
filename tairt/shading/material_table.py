"""A scene's materials and textures in the heap."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from tairt.core.types import Array
from tairt.device.heap import Heap, HeapBlock
from tairt.scene.base import is_same_value
from tairt.scene.materials import AnyMaterial, Material
from tairt.scene.textures import Texture
from tairt.shading.albedo_tables import (
    DEFAULT_TABLE_ETA,
    build_albedo_table,
    build_directory,
    get_default_albedo_table,
    list_table_etas,
)
from tairt.shading.material_record import (
    MATERIAL_CLASSES,
    MAX_TRACED_ROUGHNESS,
    MaterialRecord,
    MaterialType,
    list_material_fields,
)
from tairt.shading.mipmaps import ImageUsage
from tairt.shading.sheen import build_sheen_table
from tairt.shading.texture_store import TextureStore
from tairt.shading.variant import MaterialFeatures

COLOR_TEXTURES = ("texture", "emission_texture", "specular_color_texture", "sheen_color_texture")  # bytes are sRGB
SHADING_TEXTURES = [
    field.name
    for field in list_material_fields(Material)
    if field.value_type is Texture and field.name != "opacity_texture"
]
NON_DIFFUSE_WEIGHTS = ("specular", "metallic", "transmission", "sheen_color", "clearcoat")


def _find_lambertian_records(records: Array) -> Array:
    """Return which of the `MaterialRecord`s (N,) have only a diffuse lobe. A texture cannot add one."""
    weights = np.column_stack([records[name] for name in NON_DIFFUSE_WEIGHTS])
    return (records["material_type"] == MaterialType.MICROFACET) & ~weights.any(axis=1)


class MaterialTable:
    """The records of `materials`, in order.

    load_pixels: returns the pixels of a texture's image. previous: its textures and albedo tables are reused.
    Attributes: `records`, the `MaterialRecord`s (N,) on the host, and `block`, which holds them in the heap.
    """

    def __init__(
        self,
        heap: Heap,
        materials: Sequence[AnyMaterial],
        load_pixels: Callable[[Array | Path], Array],
        previous: "MaterialTable | None",
    ) -> None:
        self._heap = heap
        self._textures: TextureStore = TextureStore(heap, load_pixels, previous._textures if previous else None)
        self._reusable_blocks = previous._blocks if previous else {}
        self._blocks: dict[Hashable, HeapBlock] = {}
        self.records = MaterialRecord.pack(len(materials))
        for material_type, material_class in MATERIAL_CLASSES.items():
            indices = [index for index, material in enumerate(materials) if isinstance(material, material_class)]
            if indices:
                self.records[indices] = self._pack_materials(material_type, [materials[index] for index in indices])
        self.records["is_lambertian"] = _find_lambertian_records(self.records)
        self._store_albedo_tables()
        self._reusable_blocks = {}
        self._textures.release_previous()
        self.block = heap.store(self.records)
        is_unlit = self.records["material_type"] == MaterialType.UNLIT
        self.has_emission = bool(self.records["emission"].any() or is_unlit.any())

    @cached_property
    def features(self) -> MaterialFeatures:
        records = self.records
        is_microfacet = records["material_type"] == MaterialType.MICROFACET
        is_smooth = (records["roughness"] < MAX_TRACED_ROUGHNESS) | (records["metallic_roughness_texture"] != 0)
        is_reflective = is_microfacet & ((records["metallic"] > 0) | (is_smooth & records["specular"].any(axis=1)))
        is_coat_smooth = (records["clearcoat_roughness"] < MAX_TRACED_ROUGHNESS) | (
            records["clearcoat_roughness_texture"] != 0
        )
        is_reflective |= (records["clearcoat"] > 0) & is_coat_smooth
        is_glass = records["transmission"] > 0
        has_specular_color = (records["specular_color"] != 1).any(axis=1) | (is_glass & (records["specular"][:, 0] < 1))
        has_specular_color |= (records["specular_texture"] | records["specular_color_texture"]) != 0
        has_cutoff = records["alpha_cutoff"] > 0
        has_opacity = (records["opacity"] < 1) | (records["opacity_texture"] != 0)
        return MaterialFeatures(
            has_phong=bool((records["material_type"] == MaterialType.PHONG).any()),
            has_microfacets=bool(is_microfacet.any()),
            has_mirrors=bool(is_reflective.any() or records["mirror"].any() or is_glass.any()),
            has_glass=bool(is_glass.any()),
            has_textures=any(records[name].any() for name in (*SHADING_TEXTURES, "wireframe", "anisotropy")),
            has_alpha_test=bool((has_opacity | (has_cutoff & (records["texture"] != 0))).any()),
            has_opacity=bool((has_opacity & ~has_cutoff).any()),
            has_thin_glass=bool(records["thin"][is_glass].any()),
            has_specular_color=bool(has_specular_color[is_microfacet].any()),
            has_layers=bool(records["sheen_color"].any() or records["clearcoat"].any()),
            has_anisotropy=bool(records["anisotropy"].any()),
        )

    def _pack_materials(self, material_type: MaterialType, materials: Sequence[AnyMaterial]) -> Array:
        """Return the records of `materials`, which are all of `material_type`."""
        records = MaterialRecord.pack(len(materials), material_type=material_type)
        for field in list_material_fields(MATERIAL_CLASSES[material_type]):
            values = [getattr(material, field.name) for material in materials]
            indices = [index for index, value in enumerate(values) if value is not None]
            if not indices:
                continue
            values = [values[index] for index in indices]
            if field.name == "opacity_texture":
                values = [self._textures.store_opacity_texture(texture) for texture in values]
            elif field.value_type is Texture:
                values = [self._store_texture(materials[index], field.name) for index in indices]
            elif field.is_optional:
                records[f"has_{field.record_name}"][indices] = 1
            column = records[field.record_name]
            column[indices] = np.reshape(values, (len(values), -1)) if column.ndim > 1 else values
        return records

    def _store_texture(self, material: AnyMaterial, name: str) -> int:
        texture = getattr(material, name)
        usage = ImageUsage.COLOR if name in COLOR_TEXTURES else ImageUsage.DATA
        coverage_texture = material.opacity_texture or (material.texture if material.alpha_cutoff else None)
        if name == "texture" and coverage_texture and is_same_value(coverage_texture.image, texture.image):
            usage |= ImageUsage.COVERAGE
        return self._textures.store_texture(texture, usage)

    def _store_albedo_tables(self) -> None:
        """Build the tables that the records need, and set their addresses."""
        records = self.records
        is_microfacet = records["material_type"] == MaterialType.MICROFACET
        is_glass = records["transmission"] > 0
        is_anisotropic = records["anisotropy"] > 0
        is_rough_glass = is_microfacet & is_glass & ((records["roughness"] > 0) | is_anisotropic)
        for has_anisotropy in (False, True):
            is_selected = is_microfacet & (is_anisotropic == has_anisotropy)
            if is_selected.any():
                records["albedo_table_address"][is_selected] = self._store_table(DEFAULT_TABLE_ETA, has_anisotropy)
            is_selected &= is_rough_glass
            if is_selected.any():
                # Any glass can be the medium around rough glass.
                etas = list_table_etas(records["ior"][is_selected], records["ior"][is_glass])
                records["glass_directory_address"][is_selected] = self._store_directory(etas, has_anisotropy)
        has_sheen = records["sheen_color"].any(axis=1)
        if has_sheen.any():
            table = self._get_block("sheen", lambda: build_sheen_table(self._heap))
            records["sheen_table_address"][has_sheen] = table.address

    def _store_table(self, eta: float, is_anisotropic: bool) -> int:
        key = (eta, is_anisotropic)
        if key == (DEFAULT_TABLE_ETA, False):
            return get_default_albedo_table(self._heap).address
        return self._get_block(key, lambda: build_albedo_table(self._heap, *key)).address

    def _store_directory(self, etas: list[float], is_anisotropic: bool) -> int:
        addresses = {eta: self._store_table(eta, is_anisotropic) for eta in etas}
        return self._get_block(tuple(addresses.items()), lambda: build_directory(self._heap, addresses)).address

    def _get_block(self, key: Hashable, create_block: Callable[[], HeapBlock]) -> HeapBlock:
        if key not in self._blocks:
            self._blocks[key] = self._reusable_blocks.get(key) or create_block()
        return self._blocks[key]
