"""The compile-time description of what a traversal does with the hits that it finds."""

import functools
from collections.abc import Callable
from typing import Any, Literal

from tairt.device.records import Reference
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3, macro
from tairt.geometry.bvh.layout import PLANE, SPHERES, TRIANGLES

# A `ti.func` of (heap, root, instance address, primitive address, local point) that returns whether a hit is opaque.
type AlphaTest = Callable[..., Any] | Literal[False] | None


class HitCallback(Reference):
    """A template argument of `traverse_rays` and `traverse_packet`. Create each once: a new one compiles a new kernel.

    A candidate is an intersection with `t_min` < t < `t`. An accepted candidate becomes the ray's hit, and its distance
    the ray's `t`. An all-hits query records each candidate and rejects it; a transmittance query attenuates a field of
    the ray, and accepts only an opaque candidate.

    Attributes:
        ends_at_first_hit: the first accepted candidate ends the traversal, and only `instance` is set. Children are
            then not visited in order of distance.
        accept_hit: None to accept every candidate, or a `ti.func` that returns whether to accept one. It takes
            (heap, root, ray, instance address, primitive address, t, local point), where `ray` is the caller's
            record, whose own fields it may write. It runs once for each primitive's first candidate, in no order.
        primitive_types: those for which `accept_hit` runs. Candidates of the others are accepted.
        counts_edges_once: a ray through an edge or a vertex has one candidate for each crossing of the surface, and not
            one for each triangle there.
    """

    # It is no dataclass, because gstaichi would flatten one that is a kernel's argument.
    def __init__(
        self,
        ends_at_first_hit: bool,
        accept_hit: Callable[..., Any] | None = None,
        primitive_types: tuple[int, ...] = (TRIANGLES, SPHERES, PLANE),
        counts_edges_once: bool = False,
    ) -> None:
        self.counts_edges_once = counts_edges_once
        self.ends_at_first_hit = ends_at_first_hit
        self.accept_hit = accept_hit
        self.primitive_types = primitive_types

    def __repr__(self) -> str:
        """Return a description that is the same in every process, for the kernel cache's markers."""
        return f"HitCallback{self.ends_at_first_hit, getattr(self.accept_hit, '__name__', None), self.primitive_types}"

    @macro
    def filters_type(self, primitive_type: int) -> bool:
        """Return whether `accept_hit` runs for candidates of `primitive_type`."""
        return self.accept_hit is not None and primitive_type in self.primitive_types


@functools.cache
def _create_callback(ends_at_first_hit: bool, alpha_test: Callable[..., Any] | None) -> HitCallback:
    if alpha_test is None:
        return HitCallback(ends_at_first_hit)

    @ti.func
    def accept_opaque_hit(
        heap: Static, root: Static, ray: Static, instance: ti.i32, primitive: ti.i32, t: ti.f32, local_point: Vec3
    ) -> ti.u1:
        return alpha_test(heap, root, instance, primitive, local_point)

    accept_opaque_hit.__name__ = alpha_test.__name__
    return HitCallback(ends_at_first_hit, accept_opaque_hit)


@macro
def get_closest_hit_callback(alpha_test: AlphaTest = None) -> HitCallback:
    """Return the callback that finds the closest hit. Hits that fail `alpha_test` are ignored."""
    return _create_callback(False, alpha_test or None)


@macro
def get_any_hit_callback(alpha_test: AlphaTest = None) -> HitCallback:
    """Return the callback that finds whether there is a hit. Hits that fail `alpha_test` are ignored."""
    return _create_callback(True, alpha_test or None)
