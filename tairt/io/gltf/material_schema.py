"""The correspondence between glTF's material properties and the fields of `Material`, for the reader and the writer."""

import math
from typing import NamedTuple

import numpy as np

from tairt.core.types import Array

CORE = ""  # The properties of the material object itself.
PBR = "pbrMetallicRoughness"
ANISOTROPY = "KHR_materials_anisotropy"
CLEARCOAT = "KHR_materials_clearcoat"
EMISSIVE_STRENGTH = "KHR_materials_emissive_strength"
IOR = "KHR_materials_ior"
SHEEN = "KHR_materials_sheen"
SPECULAR = "KHR_materials_specular"
SPECULAR_GLOSSINESS = "KHR_materials_pbrSpecularGlossiness"
TRANSMISSION = "KHR_materials_transmission"
UNLIT = "KHR_materials_unlit"
VOLUME = "KHR_materials_volume"
TEXTURE_TRANSFORM = "KHR_texture_transform"
TEXTURE_WEBP = "EXT_texture_webp"

DEFAULT_IOR = 1.5


class FactorProperty(NamedTuple):
    """A number or an RGB triple that equals a field of `Material`."""

    section: str  # CORE, PBR or the name of an extension
    key: str
    field: str
    default: float
    max_value: float = 1


class TextureProperty(NamedTuple):
    """A textureInfo that equals a texture field of `Material`."""

    section: str
    key: str
    field: str
    is_color: bool = False  # The bytes are sRGB rather than linear.
    channel: int | None = None  # For a scalar: the channel that multiplies the field without the suffix "_texture".
    scale_field: str | None = None  # For a normal map: the field of its `scale`.


FACTOR_PROPERTIES = (
    FactorProperty(PBR, "metallicFactor", "metallic", 1),
    FactorProperty(PBR, "roughnessFactor", "roughness", 1),
    FactorProperty(TRANSMISSION, "transmissionFactor", "transmission", 0),
    FactorProperty(SPECULAR, "specularFactor", "specular", 1),
    FactorProperty(SPECULAR, "specularColorFactor", "specular_color", 1, math.inf),
    FactorProperty(SHEEN, "sheenColorFactor", "sheen_color", 0),
    FactorProperty(SHEEN, "sheenRoughnessFactor", "sheen_roughness", 0),
    FactorProperty(CLEARCOAT, "clearcoatFactor", "clearcoat", 0),
    FactorProperty(CLEARCOAT, "clearcoatRoughnessFactor", "clearcoat_roughness", 0),
    FactorProperty(ANISOTROPY, "anisotropyStrength", "anisotropy", 0),
)
BASE_COLOR_TEXTURE = TextureProperty(PBR, "baseColorTexture", "texture", is_color=True)
TEXTURE_PROPERTIES = (
    BASE_COLOR_TEXTURE,
    TextureProperty(CORE, "emissiveTexture", "emission_texture", is_color=True),
    TextureProperty(CORE, "normalTexture", "normal_texture", scale_field="normal_scale"),
    TextureProperty(PBR, "metallicRoughnessTexture", "metallic_roughness_texture"),
    TextureProperty(TRANSMISSION, "transmissionTexture", "transmission_texture", channel=0),
    TextureProperty(SPECULAR, "specularTexture", "specular_texture", channel=3),
    TextureProperty(SPECULAR, "specularColorTexture", "specular_color_texture", is_color=True),
    TextureProperty(SHEEN, "sheenColorTexture", "sheen_color_texture", is_color=True),
    TextureProperty(SHEEN, "sheenRoughnessTexture", "sheen_roughness_texture", channel=3),
    TextureProperty(CLEARCOAT, "clearcoatTexture", "clearcoat_texture", channel=0),
    TextureProperty(CLEARCOAT, "clearcoatRoughnessTexture", "clearcoat_roughness_texture", channel=1),
    TextureProperty(
        CLEARCOAT, "clearcoatNormalTexture", "clearcoat_normal_texture", scale_field="clearcoat_normal_scale"
    ),
    TextureProperty(ANISOTROPY, "anisotropyTexture", "anisotropy_texture"),
)


def flip_uv_transform(matrix: Array) -> Array:
    """Convert an affine UV transform (2, 3) between glTF's v = 0 at the top and tairt's at the bottom, either way."""
    flip = np.array([[1, 0, 0], [0, -1, 1], [0, 0, 1]])
    return (flip @ np.vstack([matrix, (0, 0, 1)]) @ flip)[:2]
