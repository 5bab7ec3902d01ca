"""Reads the images, samplers and texture transforms of a glTF document."""

import math
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from tairt.core.errors import Error, LimitError
from tairt.core.types import Array
from tairt.io.gltf.accessors import read_buffer_view
from tairt.io.gltf.constants import NEAREST_FILTER, WRAP_CODES
from tairt.io.gltf.container import Json, decode_data_uri
from tairt.io.gltf.material_schema import TEXTURE_TRANSFORM, TEXTURE_WEBP, flip_uv_transform
from tairt.io.images import decode_image, read_referenced_image
from tairt.io.method_cache import cache_method
from tairt.io.parsing import warn_about_file
from tairt.scene.textures import Texture, to_image

WRAP_MODES = {code: name for name, code in WRAP_CODES.items()}


def get_extension(owner: Json, name: str) -> Json:
    """Return the properties of the extension `name` of `owner`, which are empty if it is absent."""
    return owner.get("extensions", {}).get(name, {})


def get_texcoord_index(texture_info: Json) -> int:
    """Return n of the attribute TEXCOORD_n that `texture_info` reads."""
    return (texture_info | get_extension(texture_info, TEXTURE_TRANSFORM)).get("texCoord", 0)


def _compute_uv_transform(texture_info: Json) -> tuple[float, ...] | None:
    """Return the six entries of `Texture.transform`, or None for the identity."""
    transform = get_extension(texture_info, TEXTURE_TRANSFORM)
    cosine = math.cos(transform.get("rotation", 0))
    sine = math.sin(transform.get("rotation", 0))
    linear = np.multiply([[cosine, sine], [-sine, cosine]], transform.get("scale", 1))
    matrix = np.column_stack([linear, transform.get("offset", (0, 0))])
    return None if np.array_equal(matrix, np.eye(2, 3)) else tuple(flip_uv_transform(matrix).flat)


class TextureReader:
    """Decodes each image once, and creates one `Texture` for each combination of image, sampler and coordinates."""

    def __init__(self, path: Path, document: Json, buffers: list[bytes]) -> None:
        self._path = path
        self._document = document
        self._buffers = buffers
        self._get_image_index = cache_method(self._find_image_index)
        self._get_image = cache_method(self._read_image)
        self._get_file_image = cache_method(self._read_image_file)
        self._get_texture = cache_method(self._create_texture)

    def get_texture(self, texture_info: Json, uv_set: int) -> Texture | None:
        """Return the texture of `texture_info`, or None after a `Notice` if its image is unavailable."""
        if (image_index := self._get_image_index(texture_info["index"])) is None:
            return None
        texture = self._document["textures"][texture_info["index"]]
        sampler = self._document["samplers"][texture["sampler"]] if "sampler" in texture else {}
        wrap = tuple(WRAP_MODES[sampler.get(key, WRAP_CODES["repeat"])] for key in ("wrapS", "wrapT"))
        filter_name = "nearest" if sampler.get("magFilter") == NEAREST_FILTER else "bilinear"
        return self._get_texture(image_index, wrap, filter_name, _compute_uv_transform(texture_info), uv_set)

    def _find_image_index(self, texture_index: int) -> int | None:
        texture = self._document["textures"][texture_index]
        image_index = get_extension(texture, TEXTURE_WEBP).get("source", texture.get("source"))
        if image_index is None:
            warn_about_file(self._path, f"texture {texture_index} has no image in a supported format")
        return image_index

    def _create_texture(
        self,
        image_index: int,
        wrap: tuple[str, ...],
        filter_name: str,
        transform: tuple[float, ...] | None,
        uv_set: int,
    ) -> Texture | None:
        if (image := self._get_image(image_index)) is None:
            return None
        matrix = None if transform is None else np.reshape(transform, (2, 3))
        if matrix is not None and matrix[0, 0] > 0 and np.allclose(matrix / matrix[0, 0], np.eye(2, 3), 0, 1e-12):
            return Texture(image, wrap, filter_name, scale=matrix[0, 0], uv_set=uv_set)
        return Texture(image, wrap, filter_name, transform=matrix, uv_set=uv_set)

    def _read_image_file(self, reference: str) -> Array | None:
        return read_referenced_image(self._path, reference)

    def _read_image(self, index: int) -> Array | None:
        image = self._document["images"][index]
        content: bytes | None
        if "bufferView" in image:
            content = read_buffer_view(self._document, self._buffers, image["bufferView"])
        elif (content := decode_data_uri(image["uri"])) is None:
            return self._get_file_image(unquote(image["uri"]))
        try:
            return np.asarray(to_image(decode_image(content)))
        except LimitError:
            raise
        except Error as error:
            warn_about_file(self._path, f"image {image.get('name') or index} cannot be decoded: {error}")
            return None
