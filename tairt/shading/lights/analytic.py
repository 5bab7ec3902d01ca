"""Point, spot, directional and area lights."""

import math
from enum import IntEnum

import numpy as np

from tairt.core import transforms
from tairt.core.color import compute_luminance
from tairt.core.types import Array
from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec2, Vec3, struct
from tairt.scene.lights import AreaLight, DirectionalLight, Light, PointLight, Portal, SpotLight


class LightType(IntEnum):
    """The analytic types come first, up to AREA. Those from ENVIRONMENT on are samples of the environment."""

    POINT = 0
    SPOT = 1
    DIRECTIONAL = 2
    AREA = 3
    MESH_LIGHTS = 4
    ENVIRONMENT = 5
    PORTAL = 6


class LightRecord(Record):
    """The environment has one too, as do all mesh lights together, with only `light_type` and `pmf`."""

    light_type: ti.i32
    pmf: ti.f32  # the probability that a light sample selects it
    position: Vec3
    axis: Vec3
    intensity: Vec3  # along the axis; for a directional light, the irradiance
    first_edge: Vec3  # of an area light or a portal
    second_edge: Vec3
    area: ti.f32
    cone: Vec2  # of a spot light: the cosine of its outer half angle, and 1 / (the inner cosine - that)


@struct
class LightSample:
    """A point of a light, as seen from a shading point."""

    wi: Vec3
    distance: ti.f32
    radiance_over_pdf: Vec3  # for a delta light, the irradiance at normal incidence
    pdf: ti.f32  # per solid angle; 0 for a delta light


def pack_light(light: Light, world_origin: Array) -> Array:
    """Return the `LightRecord` (1,) of an analytic `light`, with positions relative to `world_origin` (3,)."""
    if isinstance(light, DirectionalLight):
        return LightRecord.pack(light_type=LightType.DIRECTIONAL, axis=light.direction, intensity=light.irradiance)
    if isinstance(light, AreaLight):
        edges = transforms.build_orthonormal_basis(light.normal).T * light.size
        return LightRecord.pack(
            light_type=LightType.AREA,
            position=light.position - world_origin,
            axis=light.normal,
            intensity=light.radiance * light.size**2,
            first_edge=edges[0],
            second_edge=edges[1],
            area=light.size**2,
        )
    assert isinstance(light, PointLight | SpotLight)
    record = LightRecord.pack(
        light_type=LightType.POINT, position=light.position - world_origin, intensity=light.intensity
    )
    if isinstance(light, SpotLight):
        cos_outer = math.cos(math.radians(light.angle / 2))
        cos_inner = math.cos(math.radians(light.inner_angle / 2))
        record["light_type"] = LightType.SPOT
        record["axis"] = light.direction
        record["cone"] = (cos_outer, 1 / max(cos_inner - cos_outer, 1e-6))
    return record


def pack_portal(portal: Portal, world_origin: Array, environment_luminance: float) -> Array:
    """Return the `LightRecord` (1,) of `portal`. Its intensity serves only to estimate its irradiance."""
    first_edge, second_edge = portal.edges
    area = math.prod(portal.size)
    return LightRecord.pack(
        light_type=LightType.PORTAL,
        position=portal.position - world_origin,
        axis=portal.normal,
        intensity=environment_luminance * area,
        first_edge=first_edge,
        second_edge=second_edge,
        area=area,
    )


def estimate_irradiance(records: Array, bounds: Array) -> Array:
    """Return the approximate luminous irradiance (N,) that each of `records` (N,) gives the AABB `bounds` (2, 3)."""
    squared_distances = np.square(records["position"] - bounds.mean(axis=0)).sum(axis=1)
    squared_distances = np.maximum(squared_distances, max(np.square(bounds[1] - bounds[0]).sum() / 16, 1e-30))
    is_directional = records["light_type"] == LightType.DIRECTIONAL
    return compute_luminance(records["intensity"]) / np.where(is_directional, 1, squared_distances)


@ti.func
def sample_analytic_light(light: Static, position: Static, u: Static) -> LightSample:
    """Sample `light` from `position`. It has no branch, so that a loop over lanes is vectorized."""
    # Tests of `light_type` alone would be compiled to a switch, so the area and the cone select their cases.
    is_directional = light.light_type == LightType.DIRECTIONAL
    axis = light.axis
    cone = light.cone
    area = light.area
    to_light = light.position - position + (u.x - 0.5) * light.first_edge + (u.y - 0.5) * light.second_edge
    distance = ti.max(to_light.norm(), 1e-18)
    inverse_distance = 1 / distance
    wi = to_light * inverse_distance
    cos_theta = -wi.dot(axis)
    spot_ramp = ti.math.clamp((cos_theta - cone.x) * cone.y, 0, 1) ** 2
    angular_falloff = ti.select(area > 0, ti.abs(cos_theta), ti.select(cone.y > 0, spot_ramp * spot_ramp, 1.0))
    falloff = inverse_distance * inverse_distance * angular_falloff
    return LightSample(
        ti.select(is_directional, -axis, wi),
        ti.select(is_directional, ti.math.inf, distance),
        light.intensity * ti.select(is_directional, 1.0, falloff),
        ti.select(area > 0, 1 / ti.max(falloff * area, 1e-30), 0.0),
    )


@ti.func
def intersect_area_light(light: Static, origin: Static, direction: Static) -> "tuple[ti.f32, ti.f32]":
    """Return the distance along the unit `direction`, or inf for a miss, and the pdf of sampling that point."""
    cos_theta = direction.dot(light.axis)
    distance = (light.position - origin).dot(light.axis) / cos_theta
    offset = origin + distance * direction - light.position
    is_inside = ti.abs(offset.dot(light.first_edge)) <= 0.5 * light.first_edge.norm_sqr()
    is_inside &= ti.abs(offset.dot(light.second_edge)) <= 0.5 * light.second_edge.norm_sqr()
    pdf = distance * distance / (ti.abs(cos_theta) * light.area)
    return ti.select(is_inside & (distance > 0), distance, ti.math.inf), pdf
