"""Shadowless instances, which have `cast_shadow=False`: the camera sees them, and light passes through them.

A ray hits them only if its `sees_shadowless` is set. That holds for a camera ray, and is kept across delta lobes and
through glass. A light sample and a BSDF sample in one direction have the same flag, as their MIS weights require.
"""

import functools
from typing import Any

from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3, macro
from tairt.geometry.bvh.hit_callback import HitCallback, get_any_hit_callback, get_closest_hit_callback
from tairt.geometry.bvh.layout import InstanceRecord
from tairt.shading.opacity import get_alpha_test
from tairt.shading.variant import KernelVariant


class ShadowlessState(Record):
    sees_shadowless: ti.i32


@functools.cache
def _exclude_shadowless(callback: HitCallback) -> HitCallback:
    """Return a callback that is `callback` without the hits on shadowless instances that a ray does not see."""
    accept_hit: Any = callback.accept_hit

    @ti.func
    def accept_seen_hit(
        heap: Static, params: Static, ray: Static, instance: ti.i32, primitive: ti.i32, t: ti.f32, local_point: Vec3
    ) -> ti.u1:
        is_accepted = True
        if ray.sees_shadowless == 0 and params.shadow_flag_address != 0:
            is_accepted = heap[params.shadow_flag_address + InstanceRecord.get_view(heap, instance).instance_index] != 0
        if ti.static(accept_hit):
            if is_accepted:
                is_accepted = accept_hit(heap, params, ray, instance, primitive, t, local_point)
        return is_accepted

    accept_seen_hit.__name__ += getattr(accept_hit, "__name__", "")
    return HitCallback(callback.ends_at_first_hit, accept_seen_hit)


@macro
def get_transport_callback(variant: KernelVariant, ends_at_first_hit: bool) -> HitCallback:
    """Return the callback of rays that carry light. With shadowless instances, they must have a `ShadowlessState`."""
    get_callback = get_any_hit_callback if ends_at_first_hit else get_closest_hit_callback
    callback = get_callback(get_alpha_test(variant.materials, True))
    return _exclude_shadowless(callback) if variant.materials.has_shadowless else callback


@ti.func
def inherit_shadowless_flag(
    ray: Static, vertex: Static, is_transmission: ti.i32, features: Static, variant: Static
) -> None:
    """Set `sees_shadowless` of a light sample or a BSDF sample `ray` that leaves `vertex` through a rough lobe."""
    if ti.static(variant.materials.has_shadowless):
        ray.sees_shadowless = 0
        if ti.static(features.has_glass and variant.integrator.USES_MIS):
            is_inside_glass = (vertex.glass > 0) & (vertex.is_thin == 0) & (vertex.is_front == 0)
            ray.sees_shadowless = ti.select((is_transmission != 0) | is_inside_glass, vertex.sees_shadowless, 0)
