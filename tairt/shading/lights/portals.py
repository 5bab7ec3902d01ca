"""Portals: rectangles through which the environment is sampled.

Each portal is an entry of the light list. It is sampled by area like an area light, with the environment's radiance.
That would seldom find a sun, so a map of high contrast keeps its own entry, and also gives each portal's sample a
second candidate. If that passes through the portal, resampling selects one of the two (Talbot et al. 2005).

The balance heuristic combines all of these: a sample is divided by their total density, which also competes with the
BSDF's pdf. BSDF samples cover all other directions, so a portal needs no inner side, and cannot bias the image.
"""

from tairt.device.math import compute_luminance
from tairt.device.records import as_int
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3
from tairt.shading.lights.analytic import LightRecord, intersect_area_light, sample_analytic_light
from tairt.shading.lights.envmap import (
    EnvironmentSample,
    convert_direction_to_latlong,
    evaluate_environment,
    sample_environment,
)
from tairt.shading.lights.light_sampler import compute_expected_sample_count
from tairt.shading.sampling.sobol import sample_uniform_2d


class PortalSample(EnvironmentSample):
    """A sample of the environment in a scene with portals. The caller sets `u` and the first two fields."""

    light_index: ti.i32  # of a portal, or of the environment
    origin: Vec3
    portal_wi: Vec3  # the candidate from the portal's area
    portal_pdf: ti.f32
    portal_latlong: Vec3
    u_resampling: ti.f32


@ti.func
def _sum_densities(
    heap: Static,
    params: Static,
    origin: Vec3,
    wi: Vec3,
    map_pdf: ti.f32,
    light_sample_count: ti.i32,
    sampled_index: ti.i32,
    sampled_pdf: ti.f32,
) -> ti.f32:
    """As `compute_environment_density`. The portal `sampled_index` has `sampled_pdf`, even if rounding misses it."""
    used_map_pdf = ti.select(params.environment_pmf > 0, map_pdf, 0.0)
    density = used_map_pdf * compute_expected_sample_count(params, light_sample_count, params.environment_pmf)
    for light_index in range(params.light_count - params.portal_count, params.light_count):
        portal = LightRecord.get_view(heap, params.light_address, light_index)
        distance = 0.0
        pdf = sampled_pdf
        if light_index != sampled_index:
            distance, pdf = intersect_area_light(portal, origin, wi)
        if distance < ti.math.inf:
            density += (pdf + used_map_pdf) * compute_expected_sample_count(params, light_sample_count, portal.pmf)
    return density


@ti.func
def compute_environment_density(
    heap: Static, params: Static, origin: Vec3, wi: Vec3, map_pdf: ti.f32, light_sample_count: ti.i32
) -> ti.f32:
    """Return the expected number of candidates per solid angle at the unit `wi`, from the map and all portals.

    map_pdf: from `evaluate_environment`. light_sample_count: of the vertex at `origin`.
    """
    return _sum_densities(heap, params, origin, wi, map_pdf, light_sample_count, -1, 0.0)


@ti.func
def _resample_candidates(heap: Static, params: Static, sample: Static, light_sample_count: ti.i32) -> None:
    """Select the portal's candidate or the map's, in proportion to its unshadowed contribution."""
    map_weight = 0.0
    if params.environment_pmf > 0:
        portal = LightRecord.get_view(heap, params.light_address, sample.light_index)
        if intersect_area_light(portal, sample.origin, sample.wi)[0] < ti.math.inf:
            map_weight = compute_luminance(sample.radiance) / sample.pdf
    radiance, map_pdf = evaluate_environment(heap, params, sample.portal_latlong)
    density = _sum_densities(
        heap,
        params,
        sample.origin,
        sample.portal_wi,
        map_pdf,
        light_sample_count,
        sample.light_index,
        sample.portal_pdf,
    )
    probability = ti.select(map_weight > 0, map_weight / (map_weight + compute_luminance(radiance) / density), 0.0)
    if sample.u_resampling < probability:
        sample.radiance *= 1 / probability
    else:
        sample.wi = sample.portal_wi
        sample.radiance = radiance * (1 / (1 - probability))
        sample.pdf = density


@ti.func
def sample_environment_with_portals(
    heap: Static, params: Static, samples: Static, sample_count: ti.i32, light_sample_count: ti.i32
) -> None:
    """Fill `sample_count` lanes of `PortalSample`, whose vertices take `light_sample_count` light samples each.

    A sample's `pdf` is `compute_environment_density`. Its `radiance` is divided by the probability of resampling.
    """
    for k in range(samples.clamp_count(sample_count)):
        sample = samples[k]
        light = LightRecord.get_view(heap, params.light_address, sample.light_index)
        candidate = sample_analytic_light(light, sample.origin, sample.u)  # unused for the environment's own entry
        sample.portal_wi = candidate.wi
        sample.portal_pdf = candidate.pdf
    environment_from_world = params.environment_from_world
    for k in range(samples.clamp_count(sample_count)):
        sample = samples[k]
        sample.portal_latlong = convert_direction_to_latlong(environment_from_world @ sample.portal_wi)
        sample.u_resampling = sample_uniform_2d(as_int(sample.u.x), as_int(sample.u.y), 0).x

    if params.environment_pmf > 0:
        sample_environment(heap, params, samples, sample_count)
        for k in range(samples.clamp_count(sample_count)):
            sample = samples[k]
            sample.pdf = compute_environment_density(
                heap, params, sample.origin, sample.wi, sample.pdf, light_sample_count
            )
    for k in range(samples.clamp_count(sample_count)):
        if samples[k].light_index >= params.light_count - params.portal_count:
            _resample_candidates(heap, params, samples[k], light_sample_count)
