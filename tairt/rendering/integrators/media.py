"""The solid glass that a path is inside.

A medium is the address of its material, or 0 for air. Where bodies overlap, the one that the path entered last is the
medium, and the boundary of another is a false interface, which has no effect on light.
"""

from tairt.device.records import Record, has_field
from tairt.device.runtime import ti
from tairt.device.types import Int3, Int4, Static, Vec3
from tairt.shading.material_record import MaterialRecord


class MediumState(Record):
    medium_address: ti.i32


class NestedMediumState(MediumState):
    outer_media: Int3  # the other media that contain the path, from the latest; a fifth replaces the earliest
    is_at_contact: ti.i32  # the hit is also on the boundary of the medium, which ends there


@ti.func
def _load_media(state: Static) -> Int4:
    return Int4(state.medium_address, state.outer_media)


@ti.func
def _remove_medium(media: Int4, medium_address: ti.i32) -> Int4:
    is_shifted = False
    for k in ti.static(range(4)):
        is_shifted |= media[k] == medium_address
        media[k] = ti.select(is_shifted, media[k + 1] if ti.static(k < 3) else 0, media[k])
    return media


@ti.func
def reset_media(path: Static) -> None:
    if ti.static(has_field(path, "medium_address")):
        path.medium_address = 0
    if ti.static(has_field(path, "outer_media")):
        path.outer_media = Int3(0)
        path.is_at_contact = 0


@ti.func
def copy_media(target: Static, source: Static) -> None:
    if ti.static(has_field(source, "medium_address")):
        target.medium_address = source.medium_address
    if ti.static(has_field(source, "outer_media")):
        target.outer_media = source.outer_media
        target.is_at_contact = source.is_at_contact


@ti.func
def cross_boundary(path: Static, medium_address: ti.i32, is_entering: ti.u1) -> None:
    """Move `path` into or out of the medium `medium_address`."""
    if ti.static(has_field(path, "outer_media")):
        media = _remove_medium(_load_media(path), medium_address)
        if is_entering:
            path.outer_media = ti.select(path.is_at_contact, media.yzw, media.xyz)
            path.medium_address = medium_address
        else:
            path.outer_media = media.yzw
            path.medium_address = media.x
    else:
        path.medium_address = ti.select(is_entering, medium_address, 0)


@ti.func
def is_inside_medium(path: Static, medium_address: ti.i32) -> ti.u1:
    return ti.abs(_load_media(path) - medium_address).min() == 0


@ti.func
def get_exterior_ior(heap: Static, state: Static, material_address: ti.i32) -> ti.f32:
    """Return the refractive index on the front side of a surface of `material_address` that the path has hit."""
    ior = 1.0
    if ti.static(has_field(state, "outer_media")):
        exterior_address = _remove_medium(_load_media(state), material_address).x
        if exterior_address != 0 and MaterialRecord.get_view(heap, material_address).transmission > 0:
            ior = MaterialRecord.get_view(heap, exterior_address).ior
    return ior


@ti.func
def compute_medium_transmittance(heap: Static, medium_address: ti.i32, distance: ti.f32) -> Vec3:
    """Return the fraction of light that a medium does not absorb over `distance`, in world units."""
    transmittance = Vec3(1)
    if medium_address != 0:
        transmittance = ti.exp(-MaterialRecord.get_view(heap, medium_address).absorption * ti.min(distance, 1e30))
    return transmittance
