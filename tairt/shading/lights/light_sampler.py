"""A scene's lights in the heap, and the distribution that selects among them."""

import math
from collections.abc import Sequence

import numpy as np

from tairt.core.types import Array
from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3
from tairt.geometry.tlas import Tlas
from tairt.scene.lights import AmbientLight, AreaLight, Light, Portal
from tairt.shading.lights.analytic import LightRecord, LightType, estimate_irradiance, pack_light, pack_portal
from tairt.shading.sampling.distributions import ONE_MINUS_EPSILON, build_cdf, sample_discrete

# With portals, a map of at most this `EnvironmentMap.contrast` is not sampled by its own distribution. BSDF samples
# find its light well enough where no portal leads to it.
MAX_SMOOTH_CONTRAST = 4


class LightParams(Record):
    """The records are the area lights, the other analytic lights, the environment, the mesh lights and the portals."""

    light_address: ti.i32  # of the `LightRecord`s, which their CDF follows
    light_count: ti.i32
    analytic_light_count: ti.i32
    area_light_count: ti.i32
    portal_count: ti.i32
    ambient_radiance: Vec3
    environment_pmf: ti.f32  # 0 if the environment has no record
    mesh_light_pmf: ti.f32
    shadow_flag_address: ti.i32  # of the instance table's `shadow_flags`, or 0 if all are set


def _join_records(parts: list[Array]) -> Array:
    return np.concatenate([LightRecord.pack(0), *parts])


class LightSampler:
    """Stores `lights`, relative to the origin of `tlas`. Attributes: `params`, a `LightParams` (1,), and `has_portals`.

    environment_luminance: the environment's mean, or 0. mesh_light_intensity: that of `MeshLights`, or 0.
    environment_contrast: that of `EnvironmentMap`.
    """

    def __init__(
        self,
        tlas: Tlas,
        lights: Sequence[Light],
        environment_luminance: float,
        mesh_light_intensity: float,
        environment_contrast: float = 1,
    ) -> None:
        analytic_lights = [light for light in lights if not isinstance(light, AmbientLight | Portal)]
        analytic_lights.sort(key=lambda light: not isinstance(light, AreaLight))
        analytic_records = _join_records([pack_light(light, tlas.origin) for light in analytic_lights])
        portals = [light for light in lights if isinstance(light, Portal) and environment_luminance > 0]
        portal_records = _join_records([pack_portal(portal, tlas.origin, environment_luminance) for portal in portals])
        portal_irradiances = estimate_irradiance(portal_records, tlas.bounds)

        environment_irradiance = math.pi * environment_luminance
        if portals:
            # A sun gets as many samples as all portals, since they would seldom find it.
            environment_irradiance = portal_irradiances.sum() * (1 - MAX_SMOOTH_CONTRAST / environment_contrast)
        squared_diagonal = max(float(np.square(tlas.bounds[1] - tlas.bounds[0]).sum()), 1e-30)
        other_irradiances = {
            LightType.ENVIRONMENT: environment_irradiance,
            LightType.MESH_LIGHTS: 4 * mesh_light_intensity / squared_diagonal,
        }
        other_irradiances = {light_type: value for light_type, value in other_irradiances.items() if value > 0}
        other_records = LightRecord.pack(len(other_irradiances), light_type=list(other_irradiances))
        records = _join_records([analytic_records, other_records, portal_records])

        # The estimates are coarse, so a fifth of the probability is distributed uniformly.
        analytic_irradiances = estimate_irradiance(analytic_records, tlas.bounds)
        weights = np.concatenate([analytic_irradiances, list(other_irradiances.values()), portal_irradiances])
        cdf = build_cdf(weights + weights.sum() / max(4 * len(weights), 1))
        records["pmf"] = np.diff(cdf)
        other_pmfs = dict(zip(other_irradiances, records["pmf"][len(analytic_lights) :], strict=False))
        self.has_portals = bool(portals)
        self._block = tlas.heap.store(np.concatenate([records.view(np.float32), cdf]))
        self.params = LightParams.pack(
            light_address=self._block.address,
            light_count=len(records),
            analytic_light_count=len(analytic_lights),
            area_light_count=sum(isinstance(light, AreaLight) for light in analytic_lights),
            portal_count=len(portals),
            ambient_radiance=sum(light.color for light in lights if isinstance(light, AmbientLight)),
            environment_pmf=other_pmfs.get(LightType.ENVIRONMENT, 0),
            mesh_light_pmf=other_pmfs.get(LightType.MESH_LIGHTS, 0),
        )
        if tlas.instances.has_shadowless_rows:
            # The first flag is that of a floor, whose instance index is -1.
            self._shadow_flag_block = tlas.heap.store(np.append(np.int32(1), tlas.instances.shadow_flags))
            self.params["shadow_flag_address"] = self._shadow_flag_block.address + 1


@ti.func
def select_light(heap: Static, params: Static, u: ti.f32) -> "tuple[ti.i32, ti.f32]":
    """Return the index of the light that `u` in [0, 1] selects, and `u` remapped."""
    cdf_address = params.light_address + params.light_count * LightRecord.word_count
    return sample_discrete(heap, cdf_address, params.light_count, ti.min(u, ONE_MINUS_EPSILON))


@ti.func
def compute_expected_sample_count(params: Static, light_sample_count: ti.i32, light_pmf: ti.f32) -> ti.f32:
    """Return how many of a vertex's `light_sample_count` samples go to one light on average: 1 if each gets one."""
    return ti.select(light_sample_count == params.light_count, 1.0, light_sample_count * light_pmf)
