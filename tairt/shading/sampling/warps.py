"""Maps from a uniform point `u` in [0, 1)^2 to uniform points of other domains."""

from tairt.device.math import fast_sincos
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec2, Vec3


@ti.func
def sample_spherical_cap(u: Static, cap_height: ti.f32) -> Vec3:
    """Return a unit vector whose z is at least 1 - `cap_height`."""
    one_minus_z = u.x * cap_height
    return Vec3(ti.sqrt(ti.max(one_minus_z * (2 - one_minus_z), 0.0)) * fast_sincos(u.y), 1 - one_minus_z)


@ti.func
def sample_disk(u: Static) -> Vec2:
    """Return a point in the unit disk."""
    return ti.sqrt(u.x) * fast_sincos(u.y)
