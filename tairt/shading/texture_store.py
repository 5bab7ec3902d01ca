"""The textures of a material table in the heap. Textures with the same image share its texels."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tairt.core.types import Array
from tairt.device.heap import Heap, HeapBlock
from tairt.scene.textures import Texture
from tairt.shading.mipmaps import ImageUsage, store_image
from tairt.shading.textures import pack_texture_header

OPACITY_IMAGE_USAGE = ImageUsage.COLOR | ImageUsage.COVERAGE  # usually, the material's color has the same image

# None is the usage of an opacity texture. An array is identified by its id, which a `Texture` in the store keeps valid.
type TextureKey = tuple[Texture, ImageUsage | None]
type ImageKey = tuple[Path | int, ImageUsage | None]


class _StoredTexture(NamedTuple):
    header: HeapBlock
    image: HeapBlock


class TextureStore:
    """Owns the blocks of the textures whose addresses it has returned.

    load_pixels: returns the pixels of a texture's image. previous: its blocks are reused until `release_previous`.
    """

    def __init__(
        self, heap: Heap, load_pixels: Callable[[Array | Path], Array], previous: "TextureStore | None"
    ) -> None:
        self._heap = heap
        self._load_pixels = load_pixels
        self._textures: dict[TextureKey, _StoredTexture] = {}
        self._reusable_textures = previous._textures if previous else {}
        # A new `Texture` reads its file again, since that may have changed.
        self._images: dict[ImageKey, HeapBlock] = {
            (id(texture.image), usage): stored.image
            for (texture, usage), stored in self._reusable_textures.items()
            if not isinstance(texture.image, Path)
        }

    def store_texture(self, texture: Texture, usage: ImageUsage) -> int:
        """Return the address of the `TextureHeader` of `texture`."""
        return self._get_or_store(texture, usage)

    def store_opacity_texture(self, texture: Texture) -> int:
        """Return the address of a texture whose alpha is that of `texture` or, if it has none, its first channel."""
        return self._get_or_store(texture, None)

    def release_previous(self) -> None:
        """Release the blocks of `previous` that have not been reused."""
        self._reusable_textures = {}
        self._images = {}

    def _get_or_store(self, texture: Texture, usage: ImageUsage | None) -> int:
        stored = self._textures.get((texture, usage)) or self._reusable_textures.get((texture, usage))
        if stored is None:
            image = self._get_or_store_image(texture.image, usage)
            siblings = (self._textures.get((texture, other)) for other in (None, OPACITY_IMAGE_USAGE))
            stored = next((sibling for sibling in siblings if sibling and sibling.image is image), None)
            stored = stored or _StoredTexture(self._heap.store(pack_texture_header(texture, image.address)), image)
        self._textures[texture, usage] = stored
        return stored.header.address

    def _get_or_store_image(
        self, source: Array | Path, usage: ImageUsage | None, pixels: Array | None = None
    ) -> HeapBlock:
        key = (source.resolve() if isinstance(source, Path) else id(source), usage)
        if key not in self._images:
            pixels = self._load_pixels(source) if pixels is None else pixels
            if usage is not None:
                self._images[key] = store_image(self._heap, pixels, usage)
            elif pixels.shape[2] == 4:
                self._images[key] = self._get_or_store_image(source, OPACITY_IMAGE_USAGE, pixels)
            else:
                first_channel = np.broadcast_to(pixels[..., :1], (*pixels.shape[:2], 4))
                self._images[key] = store_image(self._heap, first_channel, ImageUsage.DATA)
        return self._images[key]
