"""Formats materials as MTL, with the statements from which tairt's reader restores them."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tairt.io.images import encode_image
from tairt.io.method_cache import cache_method
from tairt.io.models.export import ImageEncoder, SideFiles, convert_to_pbr, get_uv_matrix, list_textures
from tairt.io.models.mtl_material import SHEEN_ROUGHNESS
from tairt.io.models.texture_channels import extract_channel, extract_opacity, has_transparent_texels, pack_channels
from tairt.scene.materials import AnyMaterial, Material
from tairt.scene.textures import Texture

COLOR_MAPS = {
    "map_Kd": "texture",
    "map_Ke": "emission_texture",
    "map_Ks": "specular_color_texture",
    "map_Ps": "sheen_color_texture",
}
SCALAR_MAPS = {  # The field and its channel.
    "map_Pr": ("metallic_roughness_texture", 1),
    "map_Pm": ("metallic_roughness_texture", 2),
    "map_Pc": ("clearcoat_texture", 0),
    "map_Pcr": ("clearcoat_roughness_texture", 1),
}
SUPPORTED_FIELDS = (
    *"color metallic roughness specular specular_color transmission thin ior emission opacity opacity_texture".split(),
    *"normal_texture normal_scale sheen_color sheen_roughness clearcoat clearcoat_roughness".split(),
    *("anisotropy", "anisotropy_rotation", *COLOR_MAPS.values(), *(name for name, _ in SCALAR_MAPS.values())),
)
MAX_EXPONENT = 1000
UV_TOLERANCE = 1e-6


def get_reference_texture(material: AnyMaterial) -> Texture | None:
    """Return the texture whose image coordinates the `vt` lines hold, since many readers ignore a map's options."""
    return next(iter(list_textures([material])), None)


def _format_numbers(values: ArrayLike) -> str:
    return " ".join(f"{value:.7g}" for value in np.ravel(values))


class LibraryWriter:
    """Formats the materials of one model, collects their images, and appends what MTL loses to `dropped_features`."""

    def __init__(self, model_path: Path, dropped_features: list[str]) -> None:
        self.side_files = SideFiles(model_path)
        self._images = ImageEncoder(dropped_features)
        self._dropped_features = dropped_features
        self._get_scalar_png = cache_method(self._encode_scalar_png)

    def format_material(self, name: str, source: AnyMaterial) -> str:
        material = convert_to_pbr(source)
        factors = self._collect_factors(material)
        lines = [f"newmtl {name}", *(f"{keyword} {_format_numbers(value)}" for keyword, value in factors.items())]
        reference_texture = get_reference_texture(source)
        for keyword, (texture, content) in self._collect_maps(material).items():
            # The reader takes a zero factor beside a map as 1.
            if reference_texture and (keyword == "norm" or np.any(factors.get(keyword.removeprefix("map_"), 0))):
                if (options := self._format_map_options(texture, reference_texture)) is None:
                    self._dropped_features.append(f"a {keyword} with its own UV set or rotation")
                    continue
                if keyword == "norm" and material.normal_scale != 1:
                    options += f"-bm {material.normal_scale:.7g} "
                lines.append(f"{keyword} {options}{self.side_files.add_png(content)}")
        return "\n".join(lines) + "\n"

    def _collect_factors(self, material: Material) -> dict[str, ArrayLike]:
        """Return the statements without a file. The optional ones are omitted at their default."""
        specular = material.specular * material.specular_color
        if specular.max() > 1:
            self._dropped_features.append("a specular color above 1")
        if material.sheen_color.any() and material.sheen_roughness != SHEEN_ROUGHNESS:
            self._dropped_features.append("the materials' sheen roughness")
        factors: dict[str, ArrayLike] = {
            "Kd": material.color,
            "Ks": np.minimum(specular, 1) / 2,
            "Ke": material.emission,
            "Ns": min(2 / max(material.roughness, 1e-3) ** 4 - 2, MAX_EXPONENT),
            "Pr": material.roughness,
            "Pm": material.metallic,
            "Ni": material.ior,
            "d": material.opacity,
            "illum": 2,
        }
        if material.alpha_cutoff and not (material.texture or material.opacity_texture):
            factors["d"] = float(material.opacity >= material.alpha_cutoff)
        if material.transmission:
            factors |= {"illum": 4 if material.thin else 7, "Tf": [material.transmission] * 3}
        if material.sheen_color.any():
            factors["Ps"] = material.sheen_color
        if material.clearcoat:
            factors |= {"Pc": material.clearcoat, "Pcr": material.clearcoat_roughness}
        if material.anisotropy:
            factors |= {"aniso": material.anisotropy, "anisor": material.anisotropy_rotation / 360 % 1}
        return factors

    def _encode_scalar_png(self, texture: Texture, channel: int | None) -> bytes:
        """Encode a `channel` of `texture`, or its opacity for None, as a gray image."""
        values = extract_opacity(texture) if channel is None else extract_channel(texture, channel)
        return encode_image(pack_channels(values)[..., 0], ".png")

    def _collect_maps(self, material: Material) -> dict[str, tuple[Texture, bytes]]:
        """Return the texture and the PNG file of each map statement."""
        maps = {}
        for keyword, name in (COLOR_MAPS | {"norm": "normal_texture"}).items():
            if texture := getattr(material, name):
                maps[keyword] = (texture, self._images.encode_png(texture, is_color=keyword != "norm"))
        for keyword, (name, channel) in SCALAR_MAPS.items():
            if texture := getattr(material, name):
                maps[keyword] = (texture, self._get_scalar_png(texture, channel))
        texture = material.opacity_texture
        if not texture and material.alpha_cutoff and material.texture and has_transparent_texels(material.texture):
            texture = material.texture
        if texture:
            maps["map_d"] = (texture, self._get_scalar_png(texture, None))
        return maps

    def _format_map_options(self, texture: Texture, reference_texture: Texture) -> str | None:
        """Return the options that map the coordinates of `reference_texture` to those of `texture`, if any can."""
        matrix = get_uv_matrix(texture)
        reference_matrix = get_uv_matrix(reference_texture)
        relative = matrix @ np.linalg.pinv(reference_matrix) if (matrix != reference_matrix).any() else np.eye(3)
        scale = relative.diagonal()[:2]
        offset = relative[:2, 2]
        restored_matrix = np.column_stack([np.diag(scale), offset]) @ reference_matrix
        is_exact = np.abs(restored_matrix - matrix[:2]).max() <= UV_TOLERANCE * np.abs(matrix).max()
        if texture.uv_set != reference_texture.uv_set or not is_exact:
            return None
        if texture.wrap not in (("repeat", "repeat"), ("clamp", "clamp")):
            self._dropped_features.append("the textures' mirrored or mixed wrap modes")
        if texture.filter == "nearest":
            self._dropped_features.append("the textures' filter")
        options = "-clamp on " if texture.wrap == ("clamp", "clamp") else ""
        if (matrix != reference_matrix).any():
            options += f"-s {_format_numbers(scale)} 1 -o {_format_numbers(offset)} 0 "
        return options
