"""Reads the texture maps of MTL files, and converts them to the channel layouts of `Material`."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np

from tairt.core.color import compute_luminance, decode_srgb, quantize_to_uint8
from tairt.core.types import Array
from tairt.io.images import read_referenced_image
from tairt.io.method_cache import cache_method
from tairt.io.models.texture_channels import (
    ALPHA_CHANNEL,
    extract_channel,
    has_transparent_texels,
    pack_channels,
    resample_nearest,
)
from tairt.io.parsing import parse_numbers, warn_about_file
from tairt.io.references import list_matching_files
from tairt.scene.textures import Texture

UNPREFIXED_MAP_KEYWORDS = ("bump", "decal", "disp", "norm", "refl")  # All other map keywords start with "map_".
NUMBER_PATTERN = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
MAP_OPTION_PATTERN = re.compile(
    r"-(blendu|blendv|cc|clamp|imfchan|type|colorspace)[ \t]+(\S+)[ \t]+"
    rf"|-([a-z]+)((?:[ \t]+{NUMBER_PATTERN}){{1,3}})[ \t]+",
    re.IGNORECASE | re.ASCII,
)
COMMENT_PATTERN = re.compile(r"[ \t]#(?![0-9]).*")  # After a name. 3ds Max writes names like "Material #25".
CHANNEL_INDICES = {"r": 0, "g": 1, "b": 2, "m": ALPHA_CHANNEL}
# MTL gives a bump map no unit. White lies this fraction of the image's longer side above black, and at least 1 texel.
RELATIVE_BUMP_HEIGHT = 1 / 256
MAX_PROBE_SIZE = 64  # Texels on a side of the sample that tells a normal map from a height map.

type MapOptions = dict[str, str]  # The lowercase arguments of each option, by its name without the hyphen.


def is_map_keyword(keyword: str) -> bool:
    """Return whether the argument of the statement with the lowercase `keyword` ends in a file name."""
    return (keyword.startswith("map_") and keyword != "map_aat") or keyword in UNPREFIXED_MAP_KEYWORDS


def parse_map_argument(argument: str) -> tuple[MapOptions, str]:
    """Split the argument of a map statement into its options and its file name."""
    options = {}
    position = 0
    while option := MAP_OPTION_PATTERN.match(argument, position):
        options[(option[1] or option[3]).lower()] = (option[2] or option[4]).lower()
        position = option.end()
    return options, argument[position:]


def select_reference(directory: Path, text: str) -> str:
    """Return `text` without its comment, unless all of it names a file in `directory`."""
    reference = COMMENT_PATTERN.sub("", text).rstrip(" \t")
    return text if reference != text and list_matching_files(directory, text) else reference


def _parse_pair(options: MapOptions, name: str, defaults: tuple[float, float]) -> tuple[float, float]:
    values = list(map(float, parse_numbers(options.get(name, ""))[:2]))
    first, second = (*values, *defaults[len(values) :])
    return first, second


class TextureMap(NamedTuple):
    """A map statement. `texture` has the image as it is stored, and the options that affect the coordinates."""

    texture: Texture
    channel: str | None  # -imfchan
    value_range: tuple[float, float]  # -mm: the base and the gain
    bump_multiplier: float  # -bm


def extract_scalars(texture_map: TextureMap) -> Array:
    """Return the values (H, W) of a scalar map: its channel, by default the luminance, after its base and gain."""
    if texture_map.channel in CHANNEL_INDICES:
        values = extract_channel(texture_map.texture, CHANNEL_INDICES[texture_map.channel])
    else:
        values = compute_luminance(np.dstack([extract_channel(texture_map.texture, index) for index in range(3)]))
    base, gain = texture_map.value_range
    return (base + gain * values).astype(np.float32)


def _is_normal_map(texture: Texture) -> bool:
    """Return whether the texels are unit vectors around +z. Exporters write both kinds of map as `bump`."""
    pixels = np.asarray(texture.image)
    step = max(pixels.shape[:2]) // MAX_PROBE_SIZE + 1
    vectors = pixels[::step, ::step, :3].reshape(-1, 3) * (2 / 255 if pixels.dtype == np.uint8 else 2) - 1
    is_gray = np.ptp(vectors, axis=1) < 0.1
    is_unit = np.abs(np.linalg.norm(vectors, axis=1) - 1) < 0.25
    is_normal = is_unit & (vectors[:, 2] > 0) & ~is_gray
    is_background = vectors.max(axis=1) < -0.9  # Bakers leave the texels outside the UV islands black.
    return bool(is_normal.sum() > 0.8 * (~is_background).sum())


def _convert_heights_to_normals(heights: Array, is_periodic: bool) -> Array:
    """Convert `heights` (H, W), with row 0 at the top, to a tangent-space normal map (H, W, 3) of uint8."""
    padded = np.pad(heights, 1, mode="wrap" if is_periodic else "edge")
    padded *= max(RELATIVE_BUMP_HEIGHT * max(heights.shape), 1) / 2
    u_slopes = padded[1:-1, 2:] - padded[1:-1, :-2]
    v_slopes = padded[:-2, 1:-1] - padded[2:, 1:-1]
    half_z = 0.5 / np.sqrt(u_slopes**2 + v_slopes**2 + 1)
    return pack_channels(0.5 - u_slopes * half_z, 0.5 - v_slopes * half_z, 0.5 + half_z)


def _create_color_texture(texture_map: TextureMap) -> Texture:
    base, gain = texture_map.value_range
    if (base, gain) == (0, 1):
        return texture_map.texture
    pixels = np.asarray(texture_map.texture.image)[..., :3]
    if pixels.dtype == np.uint8:
        return attrs.evolve(texture_map.texture, image=quantize_to_uint8(base + gain * decode_srgb(pixels)))
    return attrs.evolve(texture_map.texture, image=np.maximum(base + gain * pixels, 0))


def _create_opacity_texture(texture_map: TextureMap) -> Texture:
    if texture_map.channel is None and has_transparent_texels(texture_map.texture):
        if texture_map.value_range == (0, 1):
            return texture_map.texture
        texture_map = texture_map._replace(channel="m")
    return _create_gray_texture(texture_map)


def _create_gray_texture(texture_map: TextureMap) -> Texture:
    return attrs.evolve(texture_map.texture, image=pack_channels(extract_scalars(texture_map)))


def _create_bump_texture(texture_map: TextureMap) -> Texture:
    texture = texture_map.texture
    if texture_map.channel is None and _is_normal_map(texture):
        return texture
    normals = _convert_heights_to_normals(extract_scalars(texture_map), texture.wrap[0] == "repeat")
    return attrs.evolve(texture, image=normals)


class MapReader:
    """Decodes each image of a model once, and creates each texture once."""

    def __init__(self, model_path: Path) -> None:
        self._model_path = model_path
        self._get_image = cache_method(self._read_image)
        self._get_texture = cache_method(self._create_texture)
        self.get_map = cache_method(self._read_map)
        self.get_color_texture = functools.cache(_create_color_texture)
        self.get_opacity_texture = functools.cache(_create_opacity_texture)
        self.get_gray_texture = functools.cache(_create_gray_texture)
        self.get_bump_texture = functools.cache(_create_bump_texture)
        self.get_metallic_roughness_texture = cache_method(self._create_metallic_roughness_texture)

    def _read_image(self, directory: Path, reference: str) -> Array | None:
        return read_referenced_image(self._model_path, reference, directory)

    def _create_texture(
        self, directory: Path, reference: str, wrap: str, scale: tuple[float, float], offset: tuple[float, float]
    ) -> Texture | None:
        if (image := self._get_image(directory, reference)) is None:
            return None
        if scale[0] == scale[1] > 0 and offset == (0, 0):
            return Texture(image, wrap, scale=scale[0])
        return Texture(image, wrap, transform=np.column_stack([np.diag(scale), offset]))

    def _read_map(self, library_path: Path, argument: str) -> TextureMap | None:
        """Read the map with the `argument`, or return None after a `Notice` if its image is unavailable."""
        options, text = parse_map_argument(argument)
        reference = select_reference(library_path.parent, text)
        if any(_parse_pair(options, "t", (0, 0))):
            warn_about_file(library_path, f"the turbulence (-t) of {reference!r} is ignored")
        texture = self._get_texture(
            library_path.parent,
            reference,
            "clamp" if options.get("clamp") == "on" else "repeat",
            _parse_pair(options, "s", (1, 1)),
            _parse_pair(options, "o", (0, 0)),
        )
        if texture is None:
            return None
        bump_multiplier, _ = _parse_pair(options, "bm", (1, 1))
        return TextureMap(texture, options.get("imfchan"), _parse_pair(options, "mm", (0, 1)), bump_multiplier)

    def _create_metallic_roughness_texture(
        self, metallic_map: TextureMap | None, roughness_map: TextureMap | None, exponent: float | None
    ) -> Texture | None:
        """Pack both maps into one texture. With an `exponent`, `roughness_map` multiplies that Phong exponent."""
        textures = [texture_map.texture for texture_map in (roughness_map, metallic_map) if texture_map]
        if not textures:
            return None
        if len({(texture.wrap, texture.scale, str(texture.transform)) for texture in textures}) > 1:
            warn_about_file(self._model_path, "a metallic map uses the -s, -o and -clamp of the roughness map")
        metallic = extract_scalars(metallic_map) if metallic_map else np.ones((1, 1))
        roughness = extract_scalars(roughness_map) if roughness_map else np.ones((1, 1))
        if exponent is not None:
            roughness = convert_exponent_to_roughness(exponent * np.maximum(roughness, 0))
        image = pack_channels(0, *resample_nearest(roughness, metallic))
        return attrs.evolve(textures[0], image=image)


def convert_exponent_to_roughness(exponent: Array) -> Array:
    """Return the perceptual roughness whose highlight is as wide as that of the Blinn-Phong `exponent`."""
    return (2 / (exponent + 2)) ** 0.25
