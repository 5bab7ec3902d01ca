"""Reads glTF materials. trimesh would quantize their factors to 8 bits and discard their samplers and extensions."""

import functools
import math
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from tairt.core.arrays import normalize_rows
from tairt.core.errors import error_context
from tairt.io.gltf import material_schema as schema
from tairt.io.gltf.container import Json
from tairt.io.gltf.textures import TextureReader, get_extension, get_texcoord_index
from tairt.io.method_cache import cache_method
from tairt.io.models.mesh_data import MeshData
from tairt.io.models.texture_channels import extract_channel, has_transparent_texels, pack_channels
from tairt.io.parsing import warn_about_file
from tairt.scene.materials import AnyMaterial, Material, Unlit
from tairt.scene.mesh import compute_face_normals
from tairt.scene.textures import Texture

MATERIAL_EXTENSIONS = frozenset(
    {
        schema.ANISOTROPY,
        schema.CLEARCOAT,
        schema.EMISSIVE_STRENGTH,
        schema.IOR,
        schema.SHEEN,
        schema.SPECULAR,
        schema.SPECULAR_GLOSSINESS,
        schema.TEXTURE_TRANSFORM,
        schema.TEXTURE_WEBP,
        schema.TRANSMISSION,
        schema.UNLIT,
        schema.VOLUME,
    }
)
MAX_IOR = 10
MAX_CARD_FACE_COUNT = 64
MIN_PARALLEL_COSINE = 0.999
MIN_ATTENUATION_COLOR = 1e-6

type Parameters = dict[str, Any]  # Keyword arguments of a material.


def _has_extension(material: Json, name: str) -> bool:
    return name in material.get("extensions", {})


def _compute_normal_reflectance(ior: float) -> float:
    return (1 - 2 / (ior + 1)) ** 2


def _get_section(material: Json, section: str) -> Json:
    """Return a section of `material`. Specular-glossiness becomes a dielectric whose F0 is the specular color."""
    if section in (schema.PBR, schema.SPECULAR) and _has_extension(material, schema.SPECULAR_GLOSSINESS):
        properties = get_extension(material, schema.SPECULAR_GLOSSINESS)
        return {
            "baseColorFactor": properties.get("diffuseFactor", [1] * 4),
            "baseColorTexture": properties.get("diffuseTexture"),
            "metallicFactor": 0,
            "roughnessFactor": 1 - properties.get("glossinessFactor", 1),
            "specularColorFactor": np.divide(
                properties.get("specularFactor", 1), _compute_normal_reflectance(schema.DEFAULT_IOR)
            ),
            "specularColorTexture": properties.get("specularGlossinessTexture"),
        }
    if section == schema.CORE:
        return material
    return material.get(section, {}) if section == schema.PBR else get_extension(material, section)


def _list_texture_infos(material: Json) -> dict[schema.TextureProperty, Json]:
    is_unlit = _has_extension(material, schema.UNLIT)
    properties = (schema.BASE_COLOR_TEXTURE,) if is_unlit else schema.TEXTURE_PROPERTIES
    return {entry: info for entry in properties if (info := _get_section(material, entry.section).get(entry.key))}


def _list_texcoord_indices(material: Json) -> list[int]:
    return list(dict.fromkeys(map(get_texcoord_index, _list_texture_infos(material).values()))) or [0]


def _uses_alpha(material: Json) -> bool:
    alpha_mode = material.get("alphaMode")
    return alpha_mode == "BLEND" or (alpha_mode == "MASK" and material.get("alphaCutoff", 0.5) > 0)


def _read_coverage(material: Json, alpha: float, texture: Texture | None) -> Parameters:
    """Convert the alpha mode of `material`, whose base color has the factor `alpha` and the `texture`."""
    if not _uses_alpha(material):
        return {}
    if material["alphaMode"] == "BLEND":
        return {"opacity": alpha, "opacity_texture": texture if texture and has_transparent_texels(texture) else None}
    cutoff = material.get("alphaCutoff", 0.5)
    return {"opacity": alpha if cutoff <= 1 else 0, "alpha_cutoff": min(cutoff, 1)}


def _read_factors(material: Json) -> Parameters:
    parameters: Parameters = {
        entry.field: np.clip(_get_section(material, entry.section).get(entry.key, entry.default), 0, entry.max_value)
        for entry in schema.FACTOR_PROPERTIES
    }
    emissive_strength = get_extension(material, schema.EMISSIVE_STRENGTH).get("emissiveStrength", 1)
    parameters["emission"] = np.multiply(material.get("emissiveFactor", 0), emissive_strength)
    rotation = get_extension(material, schema.ANISOTROPY).get("anisotropyRotation", 0)
    parameters["anisotropy_rotation"] = math.degrees(rotation)
    ior = get_extension(material, schema.IOR).get("ior", schema.DEFAULT_IOR) or math.inf  # 0 stands for infinity.
    parameters["ior"] = np.clip(ior, 1, MAX_IOR)
    if ior > MAX_IOR:  # The specular color supplies the rest of the reflectance.
        gain = _compute_normal_reflectance(ior) / _compute_normal_reflectance(MAX_IOR)
        parameters["specular_color"] = parameters["specular_color"] * gain
    return parameters


def _read_volume(material: Json) -> Parameters:
    """Convert the interior of a transmissive `material`. Rays measure the thickness, so only its sign matters."""
    volume = get_extension(material, schema.VOLUME)
    if volume.get("thicknessFactor", 0) <= 0:
        return {"thin": True}
    attenuation_color = np.clip(volume.get("attenuationColor", 1), MIN_ATTENUATION_COLOR, 1)
    return {"absorption": np.abs(np.log(attenuation_color)) / volume.get("attenuationDistance", math.inf)}


def _fold_uniform_textures(parameters: Parameters) -> None:
    """Replace each scalar texture that has one value by a factor, so that an unused lobe is not compiled."""
    for entry in schema.TEXTURE_PROPERTIES:
        if entry.channel is not None and (texture := parameters.get(entry.field)):
            values = extract_channel(texture, entry.channel)
            if values.min() == values.max():
                parameters[entry.field.removesuffix("_texture")] *= min(float(values[0, 0]), 1)
                del parameters[entry.field]


def _convert_glossiness_texture(texture: Texture, glossiness: float) -> Texture:
    """Convert the glossiness in the alpha of `texture`, times `glossiness`, to a metallic-roughness texture."""
    roughness = 1 - glossiness * extract_channel(texture, 3)
    return attrs.evolve(texture, image=pack_channels(0, roughness, 0))


def _is_flat_card(mesh: MeshData) -> bool:
    if mesh.faces is None or len(mesh.faces) > MAX_CARD_FACE_COUNT:
        return False
    normals = normalize_rows(compute_face_normals(mesh.vertices.astype(np.float64), mesh.faces))
    return bool(np.abs(normals @ normals[0]).min() > MIN_PARALLEL_COSINE)


class MaterialReader:
    """Creates each material of a document once, when it is first needed."""

    def __init__(self, path: Path, document: Json, buffers: list[bytes]) -> None:
        self._path = path
        self._document = document
        self._single_sided_indices: list[int] = []
        self._textures = TextureReader(path, document, buffers)
        self._get_roughness_texture = functools.cache(_convert_glossiness_texture)
        self.get_material = cache_method(self._create_material)

    def list_texcoord_indices(self, index: int | None) -> list[int]:
        """List the n of each TEXCOORD_n that the material `index` reads, in the order of `Texture.uv_set`.

        The first becomes the mesh's `uv`, and the others start its `extra_uvs`.
        None is glTF's default material.
        """
        return _list_texcoord_indices({} if index is None else self._document["materials"][index])

    def uses_vertex_alpha(self, index: int | None) -> bool:
        """Return whether the alpha of COLOR_0 is coverage under the material `index`. OPAQUE ignores it."""
        return index is not None and _uses_alpha(self._document["materials"][index])

    def warn_about_back_faces(self, meshes: list[MeshData]) -> None:
        """Give a `Notice` if the file may rely on back-face culling, which the renderer does not do.

        Single-sided is glTF's default, and makes no difference to a solid. It is taken as deliberate only for a flat
        card in a file that also has a double-sided material.
        """
        if not any(material.get("doubleSided") for material in self._document.get("materials", [])):
            return
        materials = set(map(self.get_material, self._single_sided_indices))
        if card_count := sum(mesh.material in materials and _is_flat_card(mesh) for mesh in meshes):
            message = f"back faces are not culled: {card_count} flat single-sided primitive(s) are visible from behind"
            warn_about_file(self._path, message)

    def _read_textures(self, material: Json) -> Parameters:
        texcoord_indices = _list_texcoord_indices(material)
        parameters: Parameters = {}
        for entry, texture_info in _list_texture_infos(material).items():
            uv_set = texcoord_indices.index(get_texcoord_index(texture_info))
            parameters[entry.field] = self._textures.get_texture(texture_info, uv_set)
            if entry.scale_field:
                parameters[entry.scale_field] = texture_info.get("scale", 1)
        return parameters

    def _create_material(self, index: int) -> AnyMaterial:
        material = self._document["materials"][index]
        if not material.get("doubleSided"):
            self._single_sided_indices.append(index)
        with error_context(f"material {material.get('name') or index}"):
            *color, alpha = np.clip(_get_section(material, schema.PBR).get("baseColorFactor", [1] * 4), 0, 1).tolist()
            parameters = {"color": color, **self._read_textures(material)}
            parameters |= _read_coverage(material, alpha, parameters.get("texture"))
            if _has_extension(material, schema.UNLIT):
                return Unlit(**parameters)
            parameters |= _read_factors(material)
            _fold_uniform_textures(parameters)
            if parameters["transmission"]:
                parameters |= _read_volume(material)
            texture = parameters.get("specular_color_texture")
            if texture and _has_extension(material, schema.SPECULAR_GLOSSINESS) and has_transparent_texels(texture):
                glossiness = 1 - float(parameters["roughness"])
                parameters["metallic_roughness_texture"] = self._get_roughness_texture(texture, glossiness)
                parameters["roughness"] = 1
            return Material(**parameters)
