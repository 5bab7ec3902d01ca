"""Tone mapping: from linear radiance to 8-bit images."""

import numpy as np

from tairt.core.color import quantize_to_uint8
from tairt.core.types import Array
from tairt.scene.settings import Settings

MIN_COVERAGE = 1e-6  # bounds the division that undoes premultiplied alpha
# A color within about this many 8-bit levels of white is too faint over white to determine its alpha.
MIN_CONTRAST_LEVELS = 8


def _apply_filmic_curve(radiance: Array) -> Array:
    """Apply Narkowicz's fit of the ACES curve, scaled so that middle gray is about unchanged."""
    x = np.minimum(0.7 * radiance, 100)
    return x * (2.51 * x + 0.03) / (x * (2.43 * x + 0.59) + 0.14)


def _tonemap_foreground(color: Array, coverage: Array, settings: Settings) -> Array:
    """Apply the exposure and the curve to the premultiplied `color` (H, W, 3). The result can exceed `coverage`."""
    color = np.maximum(color, 0) * np.float32(2**settings.exposure)
    if settings.curve != "filmic":
        return color
    # A highlight on clear glass has little coverage. Dividing by that alone would limit the highlight to it.
    divisor = np.maximum(coverage, color.max(axis=-1, keepdims=True).clip(MIN_COVERAGE, 1))
    return np.minimum(_apply_filmic_curve(color / divisor), 1) * divisor


def _convert_to_straight_alpha(foreground: Array, coverage: Array, is_srgb: bool) -> Array:
    """Return uint8 RGBA (H, W, 4) for the linear premultiplied `foreground` (H, W, 3) with `coverage` (H, W, 1).

    Editors and browsers blend the encoded values: 255 - result = alpha * (255 - color) over white. Alpha is the
    least-squares solution of that equation for the opaque image and the foreground's own color, so that edges have no
    halo and shadows stay black. The color then absorbs the residual.
    """
    over_white = quantize_to_uint8(foreground + (1 - coverage), is_srgb)
    pixels = np.dstack([over_white, quantize_to_uint8(coverage, is_srgb=False)])
    is_empty = (coverage[..., 0] <= 0) & ~foreground.any(axis=-1)
    pixels[is_empty] = 0
    is_partial = (coverage[..., 0] < 1) & ~is_empty
    foreground = foreground[is_partial]

    # White light beyond the coverage, such as a highlight on glass, needs alpha to be visible over dark backgrounds.
    coverage = np.maximum(coverage[is_partial], foreground.min(axis=-1, keepdims=True).clip(MIN_COVERAGE, 1))
    color_contrast = 255 - quantize_to_uint8(foreground / coverage, is_srgb).astype(np.float32)
    result_contrast = 255 - over_white[is_partial].astype(np.float32)
    numerator = (result_contrast * color_contrast).mean(axis=-1, keepdims=True) + MIN_CONTRAST_LEVELS**2 * coverage
    denominator = (color_contrast**2).mean(axis=-1, keepdims=True) + MIN_CONTRAST_LEVELS**2
    alpha = np.rint(255 * numerator / denominator).clip(result_contrast.max(axis=-1, keepdims=True), 255)
    color = 255 - np.where(alpha > 0, np.rint(255 * result_contrast / np.maximum(alpha, 1)), color_contrast)
    pixels[is_partial] = np.hstack([color, alpha])
    return pixels


def tonemap_image(color: Array, alpha: Array, settings: Settings, with_alpha: bool) -> Array:
    """Apply `settings.exposure` and `settings.curve` to linear `color` (H, W, 3) with the coverage `alpha` (H, W).

    Returns uint8 (H, W, 4) with straight alpha if `with_alpha` and `settings.transparent`, and otherwise (H, W, 3).
    `settings.background` is not tone mapped.
    """
    is_srgb = settings.curve != "linear"
    if settings.exposure == 0 and settings.curve != "filmic" and not settings.transparent:
        return quantize_to_uint8(color, is_srgb)

    coverage = alpha[..., None]
    if settings.background is None and not settings.transparent:
        coverage = np.ones_like(coverage)  # a visible environment is tone mapped like the foreground
    background = (1 - coverage) * np.float32(1 if settings.background is None else settings.background)
    foreground = _tonemap_foreground(color if settings.transparent else color - background, coverage, settings)
    if settings.transparent and with_alpha:
        return _convert_to_straight_alpha(foreground, coverage, is_srgb)
    return quantize_to_uint8(foreground + background, is_srgb)
