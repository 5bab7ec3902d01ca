"""What a thread stores for each pixel, each ray in flight, and each path vertex.

The records of paths and vertices are composed for each `KernelVariant`, so that a kernel has only the fields it uses.
"""

import functools
from enum import IntEnum
from typing import Any

from tairt.device.records import Record, has_field
from tairt.device.runtime import ti
from tairt.device.types import Int2, Static, Vec3, macro
from tairt.geometry.bvh.traverse import Ray
from tairt.rendering.denoising.features import FeatureSample
from tairt.rendering.integrators import media
from tairt.rendering.integrators.layers import LayerState, has_path_layers
from tairt.rendering.integrators.shadowless import ShadowlessState
from tairt.shading.bsdf import get_bsdf_type
from tairt.shading.variant import KernelVariant, MaterialFeatures


class Pixel(FeatureSample):
    """The current sample of a pixel."""

    position: Int2
    seed: ti.i32
    radiance: Vec3  # reflected or refracted to the camera
    coverage: ti.f32  # the fraction of the camera ray that hits a shape
    alpha_offset: ti.f32  # positive for a shadow on the background, and negative for glass that shows the background
    emitted_radiance: Vec3  # of the shapes that the camera ray hits
    background_radiance: Vec3
    background_weight: Vec3  # the throughput of the paths that reach the background through glass


class PathRole(IntEnum):
    VIEW = 0  # the camera ray, and its refractions if glass shows the background
    SHAPE = 1  # gathers the light that a shape reflects
    CATCHER = 2  # at the shadow catcher's vertex, and on the ray that leaves it
    CATCHER_INDIRECT = 3  # after that ray


class PathState(Record):
    throughput: Vec3
    lane_index: ti.i32  # of its pixel
    pixel_seed: ti.i32
    bounce_count: ti.i32
    is_specular_path: ti.i32  # every bounce so far was at a delta lobe
    role: ti.i32  # a `PathRole`


class ConeState(Record):
    cone_length: ti.f32  # from the camera, along the path


class PathRay(Ray):
    latlong: Vec3  # the direction in the environment map
    pdf: ti.f32  # of the BSDF sample that gave the direction; 0 if no light sample can give it


class Vertex(Record):
    position: Vec3
    geometric_normal: Vec3  # on the side of `normal`
    ray_epsilon: ti.f32  # the distance from the surface at which a ray is certainly off it
    shadow_origin_offset: Vec3  # from `position` to the origin of shadow rays
    material_address: ti.i32
    is_front: ti.i32
    is_two_sided: ti.i32  # its normals are flipped toward `wo`


class GlassVertex(Vertex):
    is_thin: ti.i32
    is_pane_crossed: ti.i32  # as in `LayerState`


def _list_state_types(variant: KernelVariant) -> list[type[Record]]:
    state_types: list[type[Record]] = [PathState]
    if variant.materials.has_glass:
        state_types.append(media.NestedMediumState if variant.has_nested_media else media.MediumState)
    if variant.materials.has_textures:
        state_types.append(ConeState)
    if variant.materials.has_shadowless:
        state_types.append(ShadowlessState)
    return state_types


@macro
@functools.cache
def get_path_type(variant: KernelVariant) -> type[Record]:
    layer_types = [LayerState] if has_path_layers(variant) else []
    return type("PathRay", (PathRay, *layer_types, *_list_state_types(variant)), {})


@macro
@functools.cache
def get_vertex_type(variant: KernelVariant) -> type[Record]:
    """Return a `Vertex` that is also the BSDF."""
    vertex_type = GlassVertex if variant.materials.has_glass else Vertex
    return type("Vertex", (get_bsdf_type(variant.materials), vertex_type, *_list_state_types(variant)), {})


@macro
def has_diffuse_variant(variant: KernelVariant) -> bool:
    """Return whether the kernel has shorter SIMD loops for a bounce at which every vertex is Lambertian."""
    assert variant.integrator
    return variant.lane_count > 1 and variant.integrator.USES_MIS and variant.materials.has_microfacets


@macro
def list_bsdf_variants(is_diffuse: Any, variant: KernelVariant) -> list[tuple[Any, MaterialFeatures]]:
    """Return each condition under which a loop over vertices is compiled, and its features. Exactly one is true."""
    if has_diffuse_variant(variant):
        return [(is_diffuse, MaterialFeatures()), (is_diffuse == 0, variant.materials)]
    return [(True, variant.materials)]


@ti.func
def copy_path_state(target: Static, source: Static) -> None:
    """Copy the fields that paths and vertices share."""
    target.throughput = source.throughput
    target.lane_index = source.lane_index
    target.pixel_seed = source.pixel_seed
    target.bounce_count = source.bounce_count
    target.is_specular_path = source.is_specular_path
    target.role = source.role
    media.copy_media(target, source)
    if ti.static(has_field(source, "cone_length")):
        target.cone_length = source.cone_length
    if ti.static(has_field(source, "sees_shadowless")):
        target.sees_shadowless = source.sees_shadowless


@ti.func
def spawn_ray(
    params: Static, path: Static, vertex: Static, wi: Vec3, throughput: Vec3, is_transmission: ti.i32
) -> None:
    """Continue `path` from `vertex` along `wi`, as for a delta lobe, on the side of `wo` unless `is_transmission`."""
    # CENG's fixed offset is along the normal even where a one-sided face is hit from behind.
    is_normal_side = (vertex.geometric_normal.dot(vertex.wo) > 0) | (params.ray_offset > 0)
    side = ti.select(is_normal_side != (is_transmission != 0), 1.0, -1.0)
    copy_path_state(path, vertex)
    path.origin = vertex.position + side * ti.max(vertex.ray_epsilon, params.ray_offset) * vertex.geometric_normal
    path.direction = wi
    path.throughput = throughput
    path.pdf = 0
    path.bounce_count = vertex.bounce_count + 1
    path.role = ti.max(vertex.role, PathRole.SHAPE)
    if ti.static(has_field(vertex, "is_thin")):
        if is_transmission and params.glass_shows_background:
            path.role = vertex.role
        if is_transmission and not vertex.is_thin:
            media.cross_boundary(path, vertex.material_address, vertex.is_front != 0)
