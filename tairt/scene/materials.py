"""Surface materials. docs/materials.md describes each parameter."""

import attrs
from attrs import field
from attrs.converters import optional

from tairt.core.types import Array
from tairt.core.validation import (
    to_albedo,
    to_boolean,
    to_color,
    to_fraction,
    to_non_negative,
    to_number,
    to_positive,
    to_real,
)
from tairt.scene.base import Converted, SceneObject, prepare_fields
from tairt.scene.textures import Texture, to_texture


def _to_ior(value: object) -> float:
    return to_number(value, 1, 10)


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields, kw_only=True)
class MaterialBase(SceneObject):
    """The keyword-only parameters of every material.

    texture: multiplies the color; a `Texture`, an image (H, W, C) or a path.
    opacity: the fraction of the surface that is covered, from 0 to 1, as in glTF's BLEND.
    opacity_texture: multiplies `opacity` by the image's alpha or, if it has none, by its first channel.
    alpha_cutoff: if positive, the surface is opaque where its opacity is at least this, and absent elsewhere.
        The alpha of `texture` then stands in for a missing `opacity_texture`.
    wireframe: the width of lines along triangle edges, in pixels. wire_color: their color.
    """

    texture: Converted[Texture | None] = field(default=None, converter=to_texture)
    alpha_cutoff: float = field(default=0, converter=to_fraction)
    wireframe: float = field(default=0, converter=to_non_negative)
    wire_color: Converted[Array] = field(default=0.01, converter=to_color)
    opacity: float = field(default=1, converter=to_fraction)
    opacity_texture: Converted[Texture | None] = field(default=None, converter=to_texture)


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields)
class Material(MaterialBase):
    """The metallic-roughness model of glTF: a metal, or a diffuse or transmissive base under a dielectric coat.

    A color is linear RGB (3,), one linear gray value, or an sRGB string such as "#ff8000".
    metallic, roughness, specular, transmission: from 0 to 1. ior: the index of refraction, from 1 to 10.
    emission: the emitted radiance. absorption: the absorption coefficient of the interior, per world unit.
    thin: the glass is a pane with both of its interfaces, which neither refracts nor encloses a medium.
    specular_color: multiplies the dielectric reflectance at normal incidence, and may exceed 1.
    sheen_color, sheen_roughness: a layer of fibers, as on velvet. Black is none.
    clearcoat, clearcoat_roughness: a layer of varnish on top, from 0 to 1.
    anisotropy: from 0 to 1; raises the roughness along the tangent, which is the direction of increasing u.
    anisotropy_rotation: turns that direction toward increasing v, in degrees.
    The textures, and their channels, are those of glTF's KHR_materials extensions.
    """

    color: Converted[Array] = field(default=0.8, converter=to_albedo)
    metallic: float = field(default=0, converter=to_fraction)
    roughness: float = field(default=0.5, converter=to_fraction)
    specular: float = field(default=1, converter=to_fraction)
    transmission: float = field(default=0, converter=to_fraction)
    ior: float = field(default=1.5, converter=_to_ior)
    emission: Converted[Array] = field(default=0, converter=to_color)
    absorption: Converted[Array] = field(default=0, converter=to_color)
    metallic_roughness_texture: Converted[Texture | None] = field(default=None, converter=to_texture)
    normal_texture: Converted[Texture | None] = field(default=None, converter=to_texture)
    emission_texture: Converted[Texture | None] = field(default=None, converter=to_texture)
    normal_scale: float = field(default=1, converter=to_real, kw_only=True)
    thin: bool = field(default=False, converter=to_boolean, kw_only=True)
    transmission_texture: Converted[Texture | None] = field(default=None, converter=to_texture, kw_only=True)
    specular_texture: Converted[Texture | None] = field(default=None, converter=to_texture, kw_only=True)
    specular_color: Converted[Array] = field(default=1, converter=to_color, kw_only=True)
    specular_color_texture: Converted[Texture | None] = field(default=None, converter=to_texture, kw_only=True)
    sheen_color: Converted[Array] = field(default=0, converter=to_albedo, kw_only=True)
    sheen_color_texture: Converted[Texture | None] = field(default=None, converter=to_texture, kw_only=True)
    sheen_roughness: float = field(default=0, converter=to_fraction, kw_only=True)
    sheen_roughness_texture: Converted[Texture | None] = field(default=None, converter=to_texture, kw_only=True)
    clearcoat: float = field(default=0, converter=to_fraction, kw_only=True)
    clearcoat_texture: Converted[Texture | None] = field(default=None, converter=to_texture, kw_only=True)
    clearcoat_roughness: float = field(default=0, converter=to_fraction, kw_only=True)
    clearcoat_roughness_texture: Converted[Texture | None] = field(default=None, converter=to_texture, kw_only=True)
    clearcoat_normal_texture: Converted[Texture | None] = field(default=None, converter=to_texture, kw_only=True)
    clearcoat_normal_scale: float = field(default=1, converter=to_real, kw_only=True)
    anisotropy: float = field(default=0, converter=to_fraction, kw_only=True)
    anisotropy_rotation: float = field(default=0, converter=to_real, kw_only=True)
    anisotropy_texture: Converted[Texture | None] = field(default=None, converter=to_texture, kw_only=True)


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields)
class Phong(MaterialBase):
    """Ambient, Lambert and Blinn-Phong terms, with optional mirror, conductor or glass reflection.

    ambient: the reflectance for ambient light; None uses `diffuse`. mirror: the mirror reflectance.
    extinction: makes the mirror a conductor with the complex index of refraction `ior + i * extinction`.
    glass: reflect and refract as a dielectric. schlick: use Schlick's approximation of the Fresnel term.
    absorption: the absorption coefficient of the interior, per world unit.
    conserve_energy: where the terms' albedos sum to more than 1, reduce `diffuse` first, and then the others.
    """

    ambient: Converted[Array | None] = field(default=None, converter=optional(to_color))
    diffuse: Converted[Array] = field(default=0.8, converter=to_color)
    specular: Converted[Array] = field(default=0, converter=to_color)
    exponent: float = field(default=32, converter=to_non_negative)
    mirror: Converted[Array] = field(default=0, converter=to_color)
    extinction: float | None = field(default=None, converter=optional(to_non_negative))
    glass: bool = field(default=False, converter=to_boolean)
    ior: float = field(default=1.5, converter=to_positive)
    absorption: Converted[Array] = field(default=0, converter=to_color)
    schlick: bool = field(default=False, converter=to_boolean)
    roughness: float = field(default=0, converter=to_non_negative)
    conserve_energy: bool = field(default=True, converter=to_boolean, kw_only=True)


@attrs.define(eq=False, slots=False, field_transformer=prepare_fields)
class Unlit(MaterialBase):
    """A material that shows the product of `color`, the shape's colors and the texture, independent of lighting."""

    color: Converted[Array] = field(default=1, converter=to_color)


type AnyMaterial = Material | Phong | Unlit
