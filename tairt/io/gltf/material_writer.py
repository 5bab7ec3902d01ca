"""Converts materials to the JSON of glTF. trimesh's writer would quantize their factors and omit their extensions."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from tairt.core.types import Array
from tairt.io.gltf import material_schema as schema
from tairt.io.gltf.constants import NEAREST_FILTER, WRAP_CODES
from tairt.io.gltf.container import Json
from tairt.io.gltf.document_builder import DocumentBuilder
from tairt.io.method_cache import cache_method
from tairt.io.models.export import ImageEncoder, convert_to_pbr, get_uv_matrix, list_textures
from tairt.io.models.texture_channels import extract_opacity, has_transparent_texels, pack_channels, resample_nearest
from tairt.scene.materials import AnyMaterial, Material, Unlit
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Points
from tairt.scene.textures import Texture

FLAT_NORMAL_TEXTURE = Texture(np.array([[(128, 128, 255)]], np.uint8))


def count_uv_sets(material: AnyMaterial) -> int:
    """Return the number of TEXCOORD attributes that a primitive with the written `material` requires."""
    needs_tangent_space = isinstance(material, Material) and material.anisotropy > 0
    return max((texture.uv_set + 1 for texture in list_textures([material])), default=int(needs_tangent_space))


def _build_texture_transform(texture: Texture) -> Json:
    """Decompose the UV matrix of `texture`, which has no shear, into the properties of KHR_texture_transform."""
    matrix = schema.flip_uv_transform(get_uv_matrix(texture)[:2])
    if np.array_equal(matrix, np.eye(2, 3)):
        return {}
    u_axis, v_axis, offset = matrix.T
    rotation = math.atan2(-u_axis[1], u_axis[0]) if u_axis.any() else math.atan2(*v_axis)
    scale = [math.hypot(*u_axis), v_axis @ (math.sin(rotation), math.cos(rotation))]
    return {"offset": offset.tolist(), "rotation": rotation, "scale": scale}


def _get_sampling_key(texture: Texture) -> tuple[object, ...]:
    return texture.wrap, texture.uv_set, get_uv_matrix(texture).tobytes()


def _build_volume(absorption: Array, thickness: float) -> Json:
    volume: Json = {"thicknessFactor": thickness}
    if absorption.any():
        distance = 1 / absorption.max()
        volume |= {"attenuationDistance": distance, "attenuationColor": np.exp(-absorption * distance).tolist()}
    return volume


class MaterialWriter:
    """Adds each material, texture and image to a document once."""

    def __init__(self, document: DocumentBuilder, images: ImageEncoder, dropped_features: list[str]) -> None:
        self._document = document
        self._images = images
        self._dropped_features = dropped_features
        self._material_indices: dict[tuple[object, ...], int] = {}
        self._get_image_index = cache_method(self._add_image)
        self._get_texture_index: Callable[[Texture, bool], int] = cache_method(self._add_texture)
        self._get_base_texture = cache_method(self._merge_opacity_into_texture)

    def get_material_index(self, source: AnyMaterial, shape: Mesh | Points) -> int:
        """Return the index of the material `source`, adapted to the vertex attributes of `shape`."""
        has_vertex_opacity = isinstance(shape, Mesh) and shape.opacity is not None
        has_tangents = isinstance(shape, Mesh) and shape.tangents is not None and shape.normals is not None
        material = convert_to_pbr(source)
        # Without tangents, glTF defines the tangent space only for a material with a normal map.
        needs_normal_map = not has_tangents and bool(material.anisotropy or material.clearcoat_normal_texture)
        key = (source, has_vertex_opacity, needs_normal_map)
        if key not in self._material_indices:
            if needs_normal_map and not material.normal_texture:
                material = attrs.evolve(material, normal_texture=FLAT_NORMAL_TEXTURE, normal_scale=0)
            extent = np.ptp(shape.bounds, axis=0)
            thickness = float(min(extent[extent > 0], default=1))  # Only rasterizers use its magnitude.
            entry = self._build_material(material, isinstance(source, Unlit), has_vertex_opacity, thickness)
            self._material_indices[key] = self._document.append_entry("materials", entry)
        return self._material_indices[key]

    def _add_image(self, content: bytes) -> int:
        image = {"bufferView": self._document.add_buffer_view(content), "mimeType": "image/png"}
        return self._document.append_entry("images", image)

    def _add_texture(self, texture: Texture, is_color: bool) -> int:
        sampler = {"wrapS": WRAP_CODES[texture.wrap[0]], "wrapT": WRAP_CODES[texture.wrap[1]]}
        if texture.filter == "nearest":
            sampler["magFilter"] = NEAREST_FILTER
        image_index = self._get_image_index(self._images.encode_png(texture, is_color))
        sampler_index = self._document.append_entry("samplers", sampler)
        return self._document.append_entry("textures", {"source": image_index, "sampler": sampler_index})

    def _build_texture_info(self, texture: Texture, is_color: bool) -> Json:
        texture_info: Json = {"index": self._get_texture_index(texture, is_color), "texCoord": texture.uv_set}
        if transform := _build_texture_transform(texture):
            self._document.attach_extensions(texture_info, {schema.TEXTURE_TRANSFORM: transform})
        return texture_info

    def _merge_opacity_into_texture(self, texture: Texture | None, opacity_texture: Texture | None) -> Texture | None:
        """Return the base color texture whose alpha is `opacity_texture`, since glTF has no separate one."""
        if texture and opacity_texture and _get_sampling_key(texture) != _get_sampling_key(opacity_texture):
            self._dropped_features.append("an opacity texture with other coordinates than the color texture")
            opacity_texture = None
        if opacity_texture is None:
            if texture and has_transparent_texels(texture):
                return attrs.evolve(texture, image=np.asarray(texture.image)[..., :3])
            return texture
        if texture is opacity_texture and has_transparent_texels(opacity_texture):
            return texture
        colors = self._images.quantize_image(texture, True) if texture else np.full((1, 1, 3), 255, np.uint8)
        alpha = pack_channels(extract_opacity(opacity_texture))
        return attrs.evolve(texture or opacity_texture, image=np.dstack(resample_nearest(colors[..., :3], alpha)))

    def _build_material(self, material: Material, is_unlit: bool, has_vertex_opacity: bool, thickness: float) -> Json:
        entry: Json = {"doubleSided": True, schema.PBR: {"baseColorFactor": [*material.color, material.opacity]}}
        if material.alpha_cutoff:
            entry |= {"alphaMode": "MASK", "alphaCutoff": material.alpha_cutoff}
        elif material.opacity < 1 or material.opacity_texture or has_vertex_opacity:
            entry["alphaMode"] = "BLEND"
        if material.opacity_texture or entry.get("alphaMode") == "BLEND":
            base_texture = self._get_base_texture(material.texture, material.opacity_texture)
            material = attrs.evolve(material, texture=base_texture)

        extensions: Json = {schema.UNLIT: {}} if is_unlit else {}

        def get_section(name: str) -> Json:
            return entry if name == schema.CORE else (entry if name == schema.PBR else extensions).setdefault(name, {})

        for factor in schema.FACTOR_PROPERTIES:
            if ((value := np.asarray(getattr(material, factor.field))) != factor.default).any():
                get_section(factor.section)[factor.key] = value.tolist()
        for slot in schema.TEXTURE_PROPERTIES:
            if texture := getattr(material, slot.field):
                texture_info = self._build_texture_info(texture, slot.is_color)
                if slot.scale_field:
                    texture_info["scale"] = getattr(material, slot.scale_field)
                get_section(slot.section)[slot.key] = texture_info
        emissive_strength = max(material.emission.max(), 1)
        entry["emissiveFactor"] = (material.emission / emissive_strength).tolist()
        if emissive_strength > 1:
            extensions[schema.EMISSIVE_STRENGTH] = {"emissiveStrength": emissive_strength}
        if material.ior != schema.DEFAULT_IOR:
            extensions[schema.IOR] = {"ior": material.ior}
        if material.anisotropy:
            get_section(schema.ANISOTROPY)["anisotropyRotation"] = math.radians(material.anisotropy_rotation)
        else:
            extensions.pop(schema.ANISOTROPY, None)  # Its texture has no effect, but would require tangents.
        if material.transmission and not material.thin:
            extensions[schema.VOLUME] = _build_volume(material.absorption, thickness)
            del entry["doubleSided"]  # It does not apply to the boundary of a volume.
        self._document.attach_extensions(entry, extensions)
        return entry
