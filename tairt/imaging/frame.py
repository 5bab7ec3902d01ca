"""`Frame`, the result of a render, and the files that it is saved as."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tairt.core import timing, validation
from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.core.types import Array, PathLike
from tairt.imaging.colorbar import draw_colorbar
from tairt.imaging.flow import FLO_SUFFIX, encode_flo
from tairt.imaging.tonemap import tonemap_image
from tairt.imaging.visualize import UINT16_AOVS, quantize_aov_to_uint16, visualize_aov
from tairt.io.images import IMAGE_SUFFIXES, LAYERED_SUFFIXES, encode_exr, encode_image, encode_npz
from tairt.io.output_files import write_outputs
from tairt.scene.camera import Camera
from tairt.scene.settings import OUTPUTS, Settings

FRAME_SUFFIXES = (*IMAGE_SUFFIXES, *LAYERED_SUFFIXES, FLO_SUFFIX)


def list_image_aovs(outputs: tuple[str, ...]) -> list[str]:
    """Return the AOVs that get an image file each, the main one first. Alpha gets none if only color accompanies it."""
    if set(outputs) == {"color", "alpha"}:
        return ["color"]
    return sorted(outputs, key=lambda name: name != "color")


def list_output_files(path: Path, outputs: tuple[str, ...], depth_scale: float | None = None) -> list[Path]:
    """Return the files that saving the AOVs `outputs` to `path` creates: `path` itself, and then its side files."""
    suffix = path.suffix.lower()
    with error_context(path):
        if suffix not in FRAME_SUFFIXES:
            raise make_unknown_name_error("image format", path.suffix, FRAME_SUFFIXES)
        if depth_scale is not None:
            with error_context("depth_scale"):
                validation.to_positive(depth_scale)
            if suffix != ".png":
                raise Error(f"depth_scale writes 16-bit images, which need .png, not {suffix}")
            if set(outputs).isdisjoint(UINT16_AOVS):
                raise Error(f"depth_scale needs one of the outputs {', '.join(UINT16_AOVS)}, got {', '.join(outputs)}")
        if suffix == FLO_SUFFIX and "flow" not in outputs:
            raise Error(f"{FLO_SUFFIX} needs the output flow, got {', '.join(outputs)}")
    return [path] if suffix in LAYERED_SUFFIXES else list(_assign_files(path, outputs))


def _assign_files(path: Path, outputs: tuple[str, ...]) -> dict[Path, str]:
    """Return the output in each file, for a format with one per file. The flow has both a .flo file and a preview."""
    names = list_image_aovs(outputs)
    if path.suffix.lower() == FLO_SUFFIX:
        return {path: "flow"} | {path.with_suffix(f".{name}.png"): name for name in names}
    files = {path: names[0]} | {path.with_stem(f"{path.stem}.{name}"): name for name in names[1:]}
    return files | ({path.with_suffix(FLO_SUFFIX): "flow"} if "flow" in outputs else {})


def _to_numpy(layer: Any) -> Array:
    return layer if isinstance(layer, np.ndarray) else layer.numpy(force=True)


@dataclass(frozen=True, eq=False)
class Frame:
    """The result of a render. Each requested output is an attribute, such as `frame.color` or `frame.depth`.

    layers: the outputs by name, as arrays (H, W) or (H, W, C) with row 0 at the top. `color` is linear float32 radiance
    (H, W, 3). Lengths are in scene units, and positions and normals are in world space.
    They are tensors if `Renderer.render` was asked for those.
    camera, settings: those that the frame was rendered with.
    samples: the most samples of a pixel, which a time limit or Ctrl-C can make fewer than `settings.samples`.
    """

    layers: dict[str, Array] = field(repr=False)
    camera: Camera = field(repr=False)
    settings: Settings = field(repr=False)
    samples: int

    def __getattr__(self, name: str) -> Array:
        if name not in OUTPUTS:
            raise AttributeError(name)
        if name not in self.layers:
            raise MissingOutputError(f"this frame has no {name}; render it with outputs=({name!r}, ...)")
        return self.layers[name]

    def to_numpy(self) -> "Frame":
        """Return this frame with NumPy arrays in place of tensors, which are copied if they are on a GPU."""
        return replace(self, layers={name: _to_numpy(layer) for name, layer in self.layers.items()})

    def image(self, output: str | None = None, *, alpha: bool = True) -> Array:
        """Return the tone-mapped color as uint8 (H, W, 3), or a uint8 preview, (H, W) or (H, W, 3), of another output.

        The color image includes `settings.colorbar`.

        output: by default "color", or the first output of a frame without color.
        alpha: if true, a transparent frame gives (H, W, 4) with straight alpha, for blending encoded values as
        image editors do; over white, that gives the opaque image. If false, it is composited over
        `settings.background`, or over white.
        """
        output = output or list_image_aovs(self.settings.outputs)[0]
        with error_context("output"):
            name = validation.to_choice(output, *OUTPUTS)
        if name == "color":
            pixels = tonemap_image(_to_numpy(self.color), _to_numpy(self.alpha), self.settings, alpha)
            return draw_colorbar(pixels, self.settings)
        return visualize_aov(name, _to_numpy(getattr(self, name)))

    @timing.measure_phase("write")
    def encode(self, path: PathLike, *, depth_scale: float | None = None) -> dict[Path, bytes]:
        """Return the content of each file that `save` would write, by path, with `path` first."""
        path = validation.to_path(path)
        list_output_files(path, self.settings.outputs, depth_scale)  # raises if the format cannot store the outputs
        frame = self.to_numpy()
        if path.suffix.lower() in LAYERED_SUFFIXES:
            with error_context(path):
                return {path: encode_exr(frame.layers) if path.suffix.lower() == ".exr" else encode_npz(frame.layers)}
        contents = {}
        for file_path, name in _assign_files(path, self.settings.outputs).items():
            suffix = file_path.suffix.lower()
            with error_context(file_path):
                if suffix == FLO_SUFFIX:
                    contents[file_path] = encode_flo(frame.flow)
                elif depth_scale is not None and name in UINT16_AOVS:
                    contents[file_path] = encode_image(
                        quantize_aov_to_uint16(name, frame.layers[name], depth_scale), suffix
                    )
                else:
                    contents[file_path] = encode_image(frame.image(name, alpha=suffix == ".png"), suffix)
        return contents

    def save(self, path: PathLike, *, depth_scale: float | None = None) -> list[Path]:
        """Write the frame in the format of the suffix of `path`, and return the paths of the files.

        .exr and .npz store every output losslessly. With .png, .jpg and .ppm, each further output is a preview in a
        side file, such as name.depth.png, and the values of the flow are in name.flo. With .flo, the previews are PNGs.
        A side file replaces an existing file only if tairt wrote that file.
        depth_scale: writes 16-bit PNGs of depth and distance times this factor (1000 converts meters to millimeters),
        and of ids plus one.
        """
        contents = self.encode(path, depth_scale=depth_scale)
        write_outputs(contents, named=Path(path))
        return list(contents)

    def _repr_png_(self) -> bytes:
        return encode_image(self.image(), ".png")


class MissingOutputError(Error, AttributeError):
    """Raised for an output that was not rendered. It is an `AttributeError` so that `hasattr` works."""


class Interrupted(KeyboardInterrupt):
    """Raised by Ctrl-C during a render. `frame` has the samples that were completed."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
