"""Textures in the heap, and their filtering."""

from typing import Any

import numpy as np

from tairt.core.types import Array
from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Int2, Static, Vec2, Vec4
from tairt.scene.textures import WRAP_MODES, Texture
from tairt.shading.mipmaps import ImageHeader, compute_channel_weights, get_level, load_texel

Mat2: Any = ti.types.matrix(2, 2, ti.f32)

WRAP_REPEAT = WRAP_MODES.index("repeat")
WRAP_CLAMP = WRAP_MODES.index("clamp")
WRAP_MIRROR = WRAP_MODES.index("mirror")
MAX_PROBE_COUNT = 16  # along a footprint; one that is more elongated than this is widened
MAX_FOOTPRINT_TEXELS = 1e9  # its fourth power is finite in float32
# The texel size of the level that is read, in footprint widths. It is below 1, since interpolation also blurs.
LEVEL_SCALE = 0.75


class TextureHeader(Record):
    image_address: ti.i32  # of an `ImageHeader`, which several textures may share
    uv_set: ti.i32
    uv_matrix: Mat2  # with `uv_offset`, the texture's `transform` and `scale`
    uv_offset: Vec2
    wrap_modes: Int2  # indices in WRAP_MODES, for u and v
    is_nearest: ti.i32


def pack_texture_header(texture: Texture, image_address: int) -> Array:
    """Return the `TextureHeader` (1,) of `texture`, whose image is stored at `image_address`."""
    transform = texture.scale * (np.eye(2, 3) if texture.transform is None else texture.transform)
    return TextureHeader.pack(
        image_address=image_address,
        uv_set=texture.uv_set,
        uv_matrix=transform[:, :2],
        uv_offset=transform[:, 2],
        wrap_modes=[WRAP_MODES.index(name) for name in texture.wrap],
        is_nearest=texture.filter == "nearest",
    )


@ti.func
def _compute_principal_axes(footprint: Static) -> "tuple[Vec2, ti.f32]":
    """Return the elongation and the width of the ellipse whose conjugate diameters are the columns of `footprint`.

    The elongation is a vector along the major axis. Its squared length is that of the axis, minus the squared width.
    """
    covariance = footprint @ footprint.transpose()
    difference = covariance[0, 0] - covariance[1, 1]
    squared_length = Vec2(difference, 2 * covariance[0, 1]).norm()
    elongation = ti.sqrt(0.5 * ti.max(squared_length + Vec2(difference, -difference), 0))
    elongation.y *= ti.select(covariance[0, 1] < 0, -1.0, 1.0)
    major_length = ti.sqrt(0.5 * (covariance.trace() + squared_length))
    return elongation, ti.abs(footprint.determinant()) / ti.max(major_length, 1e-18)


@ti.func
def _wrap_position(position: Vec2, wrap_modes: Static) -> Vec2:
    """Map `position`, in image sizes, to [0, 1] or, on a clamped axis, to [-1, 2]."""
    repeated = position - ti.floor(position)
    mirrored = ti.abs(position - 2 * ti.floor(0.5 * position + 0.5))
    wrapped = ti.select(wrap_modes == WRAP_REPEAT, repeated, ti.select(wrap_modes == WRAP_MIRROR, mirrored, position))
    return ti.math.clamp(ti.select(wrapped == wrapped, wrapped, 0.0), -1, 2)


@ti.func
def _wrap_texel(texel: Int2, level: Static, wrap_modes: Static) -> Int2:
    """Return the stored texel for `texel`, which is adjacent to a wrapped position."""
    repeated = ti.select(texel < 0, level.size - 1, ti.select(texel >= level.size, 0, texel))
    border = ti.select(wrap_modes == WRAP_CLAMP, level.border, 0)
    return ti.select(wrap_modes == WRAP_REPEAT, repeated, ti.max(ti.min(texel, level.size - 1 + border), -border))


@ti.func
def filter_texture(heap: Static, texture: Static, uv: Vec2, uv_footprint: Mat2) -> Vec4:
    """Return the mean linear RGBA of the `TextureHeader` view `texture` over an ellipse around `uv`.

    uv: before the texture's transform, with v = 0 at the bottom.
    uv_footprint: its columns are two conjugate diameters of the ellipse. With zeros, only the first level is read.

    The ellipse is covered by a row of trilinear probes along its major axis, whose level suits its minor axis.
    """
    image = ImageHeader.get_view(heap, texture.image_address).copy()
    wrap_modes = texture.wrap_modes
    uv_matrix = texture.uv_matrix
    center = (uv_matrix @ uv + texture.uv_offset) * Vec2(1, -1) + Vec2(0, 1)

    probe_count = 1
    probe_step = Vec2(0)
    first_level = 0
    upper_weight = 0.0  # of the level after `first_level`
    box_size = Vec2(0)  # of a probe in texels, over which "nearest" blends at the edge of a texel
    is_alpha_weighted = 0
    footprint = Mat2([[image.size.x, 0], [0, -image.size.y]]) @ uv_matrix @ uv_footprint
    footprint_size = ti.abs(Vec4(footprint[0, :], footprint[1, :])).sum()
    if 0 < footprint_size < ti.math.inf:
        elongation, width = _compute_principal_axes(footprint * ti.min(MAX_FOOTPRINT_TEXELS / footprint_size, 1))
        length = elongation.norm()
        width = ti.max(width, length / MAX_PROBE_COUNT)
        level_coordinate = ti.math.clamp(ti.math.log2(LEVEL_SCALE * width), 0, image.level_count - 1)
        first_level = ti.cast(level_coordinate, ti.i32)
        upper_weight = level_coordinate - first_level
        probe_count = ti.math.clamp(ti.ceil(length / ti.max(width, 1), ti.i32), 1, MAX_PROBE_COUNT)
        if first_level == image.level_count - 1 and (wrap_modes != WRAP_CLAMP).all():
            probe_count = 1  # the level is constant
        probe_step = elongation / (probe_count * image.size)
        box_size = ti.sqrt(width**2 + (elongation / probe_count) ** 2)
        is_alpha_weighted = ti.select(ti.max(length, width) > 1, image.is_alpha_weighted, 0)
    box_size = ti.select(texture.is_nearest != 0, ti.min(box_size, 1), 1.0)

    total = Vec4(0)
    total_weight = Vec4(0)
    for level_index in range(first_level, first_level + ti.select(upper_weight > 0, 2, 1)):
        level = get_level(heap, image, level_index)
        level_weight = ti.select(level_index == first_level, 1 - upper_weight, upper_weight)
        for probe_index in range(probe_count):
            position = center + (probe_index - 0.5 * (probe_count - 1)) * probe_step
            texel_position = _wrap_position(position, wrap_modes) * level.size - 0.5
            unwrapped_texel = ti.floor(texel_position, ti.i32)
            edge_distance = texel_position - unwrapped_texel - 0.5
            fraction = ti.select(
                edge_distance >= 0.5 * box_size, 1.0, ti.max(0.5 + edge_distance / ti.max(box_size, 1e-18), 0)
            )
            lower_texel = _wrap_texel(unwrapped_texel, level, wrap_modes)
            upper_texel = _wrap_texel(unwrapped_texel + 1, level, wrap_modes)
            for tap_index in range(4):
                is_upper = ti.Vector([tap_index & 1, tap_index >> 1]) != 0
                value = load_texel(heap, image, level, ti.select(is_upper, upper_texel, lower_texel))
                axis_weights = ti.select(is_upper, fraction, 1 - fraction)
                weight = level_weight * axis_weights.x * axis_weights.y
                weights = compute_channel_weights(value, weight, is_alpha_weighted)
                total += weights * value
                total_weight += weights
    return total / total_weight
