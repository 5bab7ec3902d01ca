"""Math functions for kernels. The `fast_` ones avoid the C library, so LLVM can vectorize loops that use them."""

import math

from tairt.device.records import as_float, as_int
from tairt.device.runtime import ti
from tairt.device.types import Mat3, Static, Vec2, Vec3

# The coefficients of t^16, t^14, ... t^0 in atan(t) / t (Abramowitz and Stegun 4.4.49).
ATAN_COEFFICIENTS = (
    0.0028662257, -0.0161657367, 0.0429096138, -0.0752896400, 0.1065626393,
    -0.1420889944, 0.1999355085, -0.3333314528, 1,
)  # fmt: skip
SQRT_HALF_BITS = 0x3F3504F3


@ti.func
def normalize(vector: Vec3) -> Vec3:
    return vector * (1 / vector.norm())


@ti.func
def compute_luminance(rgb: Static) -> ti.f32:
    """Return the luminance of a linear Rec. 709 color."""
    return 0.2126 * rgb.x + 0.7152 * rgb.y + 0.0722 * rgb.z


@ti.func
def fast_sincos(fraction: ti.f32) -> Vec2:
    """Return the cosine and the sine of 2 pi * `fraction`, for `fraction` from 0 to 1, within 1e-6."""
    x = math.pi * (fraction - 0.5)  # half of (angle - pi)
    s = x * x
    sine = x * (1 + s * (-1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * (1 / 362880 - s / 40580000)))))
    cosine = 1 + s * (-1 / 2 + s * (1 / 24 + s * (-1 / 720 + s * (1 / 40320 - s / 3697000))))
    return Vec2(sine * sine - cosine * cosine, -2 * sine * cosine)


@ti.func
def fast_atan2(y: ti.f32, x: ti.f32) -> ti.f32:
    """Return atan2(`y`, `x`) in radians, within 1e-6."""
    t = ti.min(ti.abs(x), ti.abs(y)) / ti.max(ti.abs(x), ti.abs(y), 1e-30)
    t_squared = t * t
    series = ATAN_COEFFICIENTS[0]
    for coefficient in ti.static(ATAN_COEFFICIENTS[1:]):
        series = series * t_squared + coefficient
    angle = ti.select(ti.abs(y) > ti.abs(x), math.pi / 2 - t * series, t * series)
    angle = ti.select(x < 0, math.pi - angle, angle)
    return ti.select(y < 0, -angle, angle)


@ti.func
def fast_pow(base: ti.f32, exponent: ti.f32) -> ti.f32:
    """Return `base` ** `exponent`, for `base` from 0 to 1, within 1e-4."""
    base_exponent = (as_int(ti.max(base, 1e-30)) - SQRT_HALF_BITS) >> 23
    mantissa = as_float(as_int(ti.max(base, 1e-30)) - (base_exponent << 23))  # from sqrt(1/2) to sqrt(2)
    s = (mantissa - 1) / (mantissa + 1)
    log2_base = base_exponent + s * (2.8853901 + s * s * (0.9614708 + s * s * 0.5989790))
    log2_result = ti.math.clamp(exponent * log2_base, -120, 0)
    result_exponent = ti.cast(log2_result - 0.5, ti.i32)
    x = (log2_result - result_exponent) * 0.69314718
    return (1 + x * (1 + x * (1 / 2 + x * (0.1677 + x / 24)))) * as_float((result_exponent + 127) << 23)


@ti.func
def build_orthonormal_basis(z: Static) -> Mat3:
    """Return a rotation whose last column is the unit vector `z` (Duff et al. 2017)."""
    sign = ti.select(z.z < 0, -1.0, 1.0)
    a = -1 / (sign + z.z)
    b = z.x * z.y * a
    return ti.Matrix(
        [[1 + sign * z.x * z.x * a, b, z.x], [sign * b, sign + z.y * z.y * a, z.y], [-sign * z.x, -z.y, z.z]]
    )
