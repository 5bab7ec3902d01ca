"""Converts the statements of one MTL material, including those of the PBR extension, to a `Material`."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.io.models.mtl_maps import MapReader, TextureMap, convert_exponent_to_roughness, is_map_keyword
from tairt.io.models.texture_channels import has_transparent_texels
from tairt.io.parsing import parse_numbers, warn_about_file
from tairt.scene.materials import Material
from tairt.scene.textures import Texture

# Values of `illum`.
DIFFUSE_MODELS = (0, 1)
MIRROR_MODELS = (3, 5, 8)
THIN_GLASS_MODELS = (4, 9)
REFRACTION_MODELS = (6, 7)

PBR_KEYWORDS = ("pr", "pm", "map_pr", "map_pm")
DEFAULT_EXPONENT = 30
DEFAULT_IOR = 1.5
SHEEN_ROUGHNESS = 0.5  # MTL has no statement for it.
RGB_FROM_XYZ = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]])
NAN_PATTERN = re.compile(r"nan|1\.#(?:ind|qnan|snan)")  # The latter are the spellings of older MSVC versions.


class MaterialDefinition(NamedTuple):
    path: Path  # of the MTL file
    name: str
    statements: dict[str, str]  # The argument of each lowercase keyword.
    # Blender writes its metallic factor as Ka with illum 3 or 6, its map as map_refl, and a roughness map as map_Ns.
    is_from_blender: bool


def create_material(definition: MaterialDefinition, maps: MapReader) -> Material:
    """Create the material of `definition`, with a `Notice` for each map that it cannot represent."""
    with error_context(f"{definition.path}: material {definition.name[:80]!r}"):
        return _MaterialBuilder(definition, maps).build_material()


class _MaterialBuilder:
    """Collects the keyword arguments of a `Material`, one group of statements at a time."""

    def __init__(self, definition: MaterialDefinition, maps: MapReader) -> None:
        self._definition = definition
        self._statements = definition.statements
        self._maps = maps
        self._read_arguments: set[str] = set()
        self._parameters: dict[str, Any] = {}
        self._illumination_model = self._parse_scalar("illum", 2)
        self._is_pbr = any(keyword in self._statements for keyword in PBR_KEYWORDS)

    def build_material(self) -> Material:
        self._add_colors()
        self._add_opacity()
        self._add_metallic_roughness()
        self._add_normal_map()
        self._add_layers()
        if self._illumination_model in THIN_GLASS_MODELS + REFRACTION_MODELS:
            self._add_transmission()
        elif self._illumination_model in MIRROR_MODELS and not (self._is_pbr or self._definition.is_from_blender):
            self._add_mirror()
        unread_keywords = [
            keyword
            for keyword, argument in self._statements.items()
            if is_map_keyword(keyword) and argument not in self._read_arguments
        ]
        if unread_keywords:
            warn_about_file(self._definition.path, f"these maps are not read: {', '.join(unread_keywords)}")
        return Material(**self._parameters)

    def _parse_color(self, keyword: str, default: float) -> Array:
        """Return the non-negative linear RGB (3,) of a statement. A single number is gray."""
        argument = self._statements.get(keyword, str(default)).lower().removeprefix("-halo")
        if argument.startswith("spectral") or NAN_PATTERN.search(re.split(r"\s#", argument)[0]):
            warn_about_file(self._definition.path, f"{keyword} {argument[:80]!r} is ignored")
            return np.full(3, float(default))
        with error_context(keyword):
            values = parse_numbers(argument.partition("#")[0].removeprefix("xyz"))
            if len(values) not in (1, 3, 4):
                raise Error(f"expected 1 or 3 numbers, got {len(values)}")
        values = np.resize(values, 3)
        return np.maximum(RGB_FROM_XYZ @ values if argument.startswith("xyz") else values, 0)

    def _parse_scalar(self, keyword: str, default: float) -> float:
        return float(self._parse_color(keyword, default)[0])

    def _parse_factor(self, keyword: str, default: float, has_map: object) -> Array:
        """Return the color (3,) that a map multiplies. Some exporters write black beside a map, which then is white."""
        color = self._parse_color(keyword, 1 if has_map else default)
        return np.ones(3) if has_map and not color.any() else color

    def _parse_fraction(self, keyword: str, default: float, has_map: object = False) -> float:
        return min(float(self._parse_factor(keyword, default, has_map)[0]), 1)

    def _read_map(self, *keywords: str) -> TextureMap | None:
        """Read the map of the first of `keywords` that the material has."""
        for keyword in keywords:
            if argument := self._statements.get(keyword):
                self._read_arguments.add(argument)
                with error_context(keyword):
                    return self._maps.get_map(self._definition.path, argument)
        return None

    def _read_color_texture(self, keyword: str) -> Texture | None:
        texture_map = self._read_map(keyword)
        return self._maps.get_color_texture(texture_map) if texture_map else None

    def _read_gray_texture(self, keyword: str) -> Texture | None:
        texture_map = self._read_map(keyword)
        return self._maps.get_gray_texture(texture_map) if texture_map else None

    def _add_colors(self) -> None:
        texture = self._read_color_texture("map_kd")
        emission_texture = self._read_color_texture("map_ke")
        ior = self._parse_scalar("ni", DEFAULT_IOR)
        self._parameters |= {
            "color": np.minimum(self._parse_factor("kd", 0.8, texture), 1),
            "texture": texture,
            "emission": self._parse_factor("ke", 0, emission_texture),
            "emission_texture": emission_texture,
            "ior": min(ior, 10) if ior > 1 else DEFAULT_IOR,  # Exporters write 0 or 1 for any opaque material.
            "specular": 0,
        }
        if self._illumination_model in DIFFUSE_MODELS and not self._is_pbr:
            return
        specular_texture = self._read_color_texture("map_ks")
        specular = self._parse_factor("ks", 0.5 if self._is_pbr else 0, specular_texture)
        if specular.any():
            self._parameters |= {
                "specular": min(2 * specular.max(), 1),
                "specular_color": specular / specular.max(),
                "specular_color_texture": specular_texture,
            }

    def _add_opacity(self) -> None:
        # Tr is 1 - d, except that MeshLab writes "Tr 1" for an opaque material.
        transparency = 0 if "d" in self._statements else self._parse_scalar("tr", 0)
        self._parameters["opacity"] = self._parse_fraction("d", 1 - transparency if transparency < 1 else 1)
        if texture_map := self._read_map("map_d"):
            # The color image stands for its own alpha channel, even if it has none.
            is_color_image = self._statements["map_d"] == self._statements.get("map_kd")
            if not is_color_image or has_transparent_texels(texture_map.texture):
                self._parameters["opacity_texture"] = self._maps.get_opacity_texture(texture_map)

    def _add_metallic_roughness(self) -> None:
        is_from_blender = self._definition.is_from_blender
        metallic_map = self._read_map("map_pm", "map_refl", "refl") if is_from_blender else self._read_map("map_pm")
        roughness_map = self._read_map("map_pr", "map_ns") if is_from_blender else self._read_map("map_pr")
        exponent_map = None if roughness_map or "pr" in self._statements else self._read_map("map_ns")
        exponent = self._parse_color("ns", DEFAULT_EXPONENT)[0]
        has_metallic_ambient = is_from_blender and self._illumination_model in (3, 6)
        metallic = self._parse_fraction("ka", 0) if has_metallic_ambient else 0
        roughness = float(convert_exponent_to_roughness(exponent))
        self._parameters |= {
            "metallic": self._parse_fraction("pm", metallic, metallic_map),
            "roughness": self._parse_fraction("pr", roughness, roughness_map or exponent_map),
            "metallic_roughness_texture": self._maps.get_metallic_roughness_texture(
                metallic_map, roughness_map or exponent_map, exponent if exponent_map else None
            ),
        }

    def _add_normal_map(self) -> None:
        if texture_map := self._read_map("norm", "map_norm", "map_kn"):
            self._parameters["normal_texture"] = texture_map.texture
        elif texture_map := self._read_map("bump", "map_bump"):
            self._parameters["normal_texture"] = self._maps.get_bump_texture(texture_map)
        if texture_map:
            self._parameters["normal_scale"] = texture_map.bump_multiplier
            for keyword in ("bump", "map_bump"):  # They describe the same relief.
                self._read_arguments.add(self._statements.get(keyword, ""))

    def _add_layers(self) -> None:
        sheen_texture = self._read_color_texture("map_ps")
        if (sheen_color := np.minimum(self._parse_factor("ps", 0, sheen_texture), 1)).any():
            self._parameters |= {
                "sheen_color": sheen_color,
                "sheen_color_texture": sheen_texture,
                "sheen_roughness": SHEEN_ROUGHNESS,
            }
        for keyword, name in (("pc", "clearcoat"), ("pcr", "clearcoat_roughness")):
            texture = self._read_gray_texture(f"map_{keyword}")
            self._parameters |= {name: self._parse_fraction(keyword, 0, texture), f"{name}_texture": texture}
        self._parameters["anisotropy"] = self._parse_fraction("aniso", 0)
        self._parameters["anisotropy_rotation"] = 360 * self._parse_scalar("anisor", 0)

    def _is_base_black(self) -> bool:
        return not self._parameters["color"].any()

    def _add_mirror(self) -> None:
        """Make Ks the reflectance at normal incidence: of a metal if Kd is black, and otherwise of the coat."""
        parameters = self._parameters
        texture = parameters.pop("specular_color_texture", None)
        if not (reflectance := np.minimum(self._parse_factor("ks", 0, texture), 1)).any():
            return
        if self._is_base_black():
            parameters |= {"color": reflectance, "texture": texture, "metallic": 1, "specular_color": 1}
            parameters |= {"roughness": 0, "metallic_roughness_texture": None}  # Ns shapes only the highlight.
        else:
            coat_reflectance = (1 - 2 / (parameters["ior"] + 1)) ** 2
            parameters |= {"specular_color": reflectance / coat_reflectance, "specular_color_texture": texture}
        parameters["specular"] = 1

    def _add_transmission(self) -> None:
        """Convert the transmission filter Tf."""
        parameters = self._parameters
        is_thin = self._illumination_model in THIN_GLASS_MODELS
        has_filter = "tf" in self._statements
        if self._is_pbr:
            is_glass = has_filter
        elif is_thin:  # Maya writes "illum 4", "Tf 1 1 1" and "Ni 1" for every opaque material.
            is_glass = has_filter and self._is_base_black() and self._parse_scalar("ni", 1) > 1
        else:  # Without Tf, exporters use these models to announce a dissolve.
            is_glass = has_filter or not (parameters["opacity"] < 1 or "map_d" in self._statements)
        transmittance = np.minimum(self._parse_color("tf", 1), 1)
        if not (is_glass and transmittance.any()):
            return
        if self._is_pbr:  # Kd is the base color, and the magnitude of Tf the transmissive fraction.
            base_color = 1 if self._is_base_black() else parameters["color"]
            parameters["color"] = base_color * transmittance / transmittance.max()
            parameters["transmission"] = transmittance.max()
        else:
            parameters |= {"color": transmittance, "transmission": 1, "metallic": 0}
            parameters |= {"specular": 1, "specular_color": 1, "roughness": 0, "metallic_roughness_texture": None}
        parameters["thin"] = is_thin
        parameters["ior"] = np.clip(self._parse_scalar("ni", DEFAULT_IOR), 1, 10)
