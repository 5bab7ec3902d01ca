"""The path tracer: light samples and BSDF samples under multiple importance sampling, and Russian roulette.

`transport.py` describes the interface of an integrator.
"""

from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec2, Vec3, macro
from tairt.rendering.integrators.shadow_rays import set_light_sample
from tairt.rendering.integrators.shadowless import inherit_shadowless_flag
from tairt.rendering.integrators.state import list_bsdf_variants, spawn_ray
from tairt.shading.bsdf import has_only_delta_lobes, sample_bsdf
from tairt.shading.lights.analytic import LightRecord, LightSample, LightType, sample_analytic_light
from tairt.shading.lights.envmap import sample_environment
from tairt.shading.lights.light_sampler import compute_expected_sample_count, select_light
from tairt.shading.lights.mesh_lights import sample_mesh_lights
from tairt.shading.lights.portals import PortalSample, compute_environment_density, sample_environment_with_portals
from tairt.shading.sampling.sobol import DIMENSIONS_PER_BOUNCE, Dimension, sample_sobol_2d, sample_uniform_2d
from tairt.shading.variant import KernelVariant

USES_MIS = True
USES_SHADOW_PACKETS = False
MAX_LIGHT_SAMPLE_COUNT = 4  # at the first vertex; later vertices take one
# At glass that the camera sees. With Fresnel's 4 %, its highlights would be noisy.
FIRST_MIN_REFLECTION_PROBABILITY = 0.125
# Russian roulette: a path continues with probability min(max(throughput) / RR_THRESHOLD, 1).
RR_THRESHOLD = 0.15


class ScatterSample(Record):
    u: Vec2
    u_decisions: Vec2  # for reflection at glass, and for Russian roulette
    wi: Vec3
    throughput: Vec3
    pdf: ti.f32
    is_transmission: ti.i32


@macro
def get_branch_count(variant: KernelVariant) -> int:
    return 1


@ti.func
def evaluate_ambient(heap: Static, params: Static, vertex: Static, variant: Static) -> Vec3:
    """Return the ambient light. It is not physical, so it applies only where Whitted's integrator would show it."""
    return ti.select(vertex.is_specular_path, vertex.ambient * params.ambient_radiance, 0.0)


@ti.func
def count_light_samples(params: Static, bounce_count: ti.i32) -> ti.i32:
    return ti.min(params.light_count, ti.select(bounce_count == 0, MAX_LIGHT_SAMPLE_COUNT, 1))


@ti.func
def _compute_expected_sample_count(params: Static, bounce_count: ti.i32, light_pmf: ti.f32) -> ti.f32:
    """Return how many samples of one light a vertex takes on average: 1 if it samples every light."""
    return compute_expected_sample_count(params, count_light_samples(params, bounce_count), light_pmf)


@ti.func
def compute_mis_weight(pdf: ti.f32, other_pdf: ti.f32, uses_balance_heuristic: ti.u1) -> ti.f32:
    """Return the MIS weight of a sample with `pdf`, which is 0 for a delta distribution.

    Local lights take the power heuristic. An environment map's distribution is compensated for the balance heuristic.
    """
    ratio = ti.min(other_pdf / pdf, 1e18)
    return ti.select(pdf > 0, 1 / (1 + ratio * ti.select(uses_balance_heuristic, 1.0, ratio)), 1.0)


@ti.func
def compute_bsdf_mis_weight(params: Static, path: Static, light_pmf: ti.f32, light_pdf: ti.f32) -> ti.f32:
    """Return the MIS weight of a local light that the BSDF sample `path` has hit."""
    sample_count = _compute_expected_sample_count(params, path.bounce_count - 1, light_pmf)
    return compute_mis_weight(path.pdf, light_pdf * sample_count, False)


@ti.func
def compute_environment_mis_weight(
    heap: Static, params: Static, path: Static, map_pdf: ti.f32, variant: Static
) -> ti.f32:
    """Return the MIS weight of the environment that the BSDF sample `path` has reached."""
    if ti.static(variant.has_portals):
        sample_count = count_light_samples(params, path.bounce_count - 1)
        density = compute_environment_density(heap, params, path.origin, path.direction, map_pdf, sample_count)
        return compute_mis_weight(path.pdf, density, False)
    expected_count = _compute_expected_sample_count(params, path.bounce_count - 1, params.environment_pmf)
    return compute_mis_weight(path.pdf, map_pdf * expected_count, True)


@ti.func
def _set_weighted_sample(shadow_ray: Static, sample: Static, sample_count: ti.f32, is_environment: Static) -> None:
    sample.radiance_over_pdf *= 1 / sample_count
    sample.pdf *= sample_count
    set_light_sample(shadow_ray, sample, is_environment)


@ti.func
def sample_lights(
    heap: Static,
    params: Static,
    light_sample_index: ti.i32,
    vertices: Static,
    vertex_count: ti.i32,
    is_diffuse: ti.u1,
    shadow_rays: Static,
    variant: Static,
) -> None:
    """Aim each vertex's shadow ray at the light `light_sample_index` or, unless all are sampled, at a random one."""
    bounce_count = vertices[0].bounce_count
    environment_samples = PortalSample.make_soa(variant.lane_count)
    environment_count = 0
    for k in range(vertices.clamp_count(vertex_count)):
        vertex = vertices[k]
        light_index = light_sample_index
        u = shadow_rays[k].u
        light_sample_count = count_light_samples(params, bounce_count)
        if light_sample_count < params.light_count:
            light_index, u.x = select_light(heap, params, (light_sample_index + u.x) / light_sample_count)
        light = LightRecord.get_view(heap, params.light_address, light_index)
        if not is_diffuse and has_only_delta_lobes(vertex, variant.materials):
            _set_weighted_sample(shadow_rays[k], LightSample(0, 0, 0, 0), 1, False)
        elif light.light_type >= LightType.ENVIRONMENT:  # or a portal
            environment_samples.get_lane(environment_count).u = u
            environment_samples.get_lane(environment_count).lane_index = k
            if ti.static(variant.has_portals):
                environment_samples.get_lane(environment_count).light_index = light_index
                environment_samples.get_lane(environment_count).origin = vertex.position + vertex.shadow_origin_offset
            environment_count += 1
        else:
            sample = LightSample(0, 0, 0, 0)
            if light.light_type != LightType.MESH_LIGHTS:
                sample = sample_analytic_light(light, vertex.position, u)
            elif ti.static(variant.has_mesh_lights):
                origin = vertex.position + vertex.shadow_origin_offset
                sample = sample_mesh_lights(heap, params, origin, u, variant.materials)
            sample_count = _compute_expected_sample_count(params, bounce_count, light.pmf)
            _set_weighted_sample(shadow_rays[k], sample, sample_count, False)

    if ti.static(variant.has_environment):
        sample_count = 1.0  # with portals, a sample's pdf includes it
        if ti.static(variant.has_portals):
            light_sample_count = count_light_samples(params, bounce_count)
            sample_environment_with_portals(heap, params, environment_samples, environment_count, light_sample_count)
        else:
            sample_environment(heap, params, environment_samples, environment_count)
            sample_count = _compute_expected_sample_count(params, bounce_count, params.environment_pmf)
        for k in range(environment_samples.clamp_count(environment_count)):
            source = environment_samples[k]
            sample = LightSample(source.wi, ti.math.inf, source.radiance * (1 / source.pdf), source.pdf)
            _set_weighted_sample(shadow_rays.get_lane(source.lane_index), sample, sample_count, True)


@ti.func
def _sample_vertex(vertex: Static, sample: Static, is_first: ti.u1, features: Static, variant: Static) -> None:
    """Complete the `ScatterSample` `sample` from its random numbers. Russian roulette may set its throughput to 0."""
    min_reflection_probability = ti.select(is_first, FIRST_MIN_REFLECTION_PROBABILITY, 0.0)
    if ti.static(variant.has_panes):
        min_reflection_probability = ti.max(min_reflection_probability, vertex.is_pane_crossed)
    bsdf_sample = sample_bsdf(vertex, sample.u, sample.u_decisions.x, min_reflection_probability, features)
    throughput = vertex.throughput * bsdf_sample.weight
    # Inside glass the throughput is lower by eta^2, which the path regains when it leaves.
    glass_scale = 1
    if ti.static(variant.materials.has_glass):
        glass_scale = ti.select((vertex.medium_address | bsdf_sample.is_transmission) != 0, 4, 1)
    rr_probability = ti.min(throughput.max() * glass_scale * (1 / RR_THRESHOLD), 1)
    rr_probability = ti.select((is_first == 0) & (bsdf_sample.pdf > 0), rr_probability, 1.0)
    sample.throughput = ti.select(sample.u_decisions.y < rr_probability, throughput * (1 / rr_probability), 0.0)
    sample.wi = bsdf_sample.wi
    sample.pdf = bsdf_sample.pdf
    sample.is_transmission = bsdf_sample.is_transmission


@ti.func
def scatter_rays(
    params: Static,
    vertices: Static,
    vertex_count: ti.i32,
    is_diffuse: ti.u1,
    sample_index: ti.i32,
    paths: Static,
    stack_size: Static,
    variant: Static,
) -> None:
    """Push one BSDF sample onto `paths` for each vertex that survives Russian roulette, and update `stack_size`."""
    samples = ScatterSample.make_soa(variant.lane_count)
    first_dimension = vertices[0].bounce_count * DIMENSIONS_PER_BOUNCE
    for k in range(vertices.pad_to_simd_width(vertex_count)):
        pixel_seed = vertices[k].pixel_seed
        samples[k].u = sample_sobol_2d(pixel_seed, sample_index, first_dimension + Dimension.BSDF)
        samples[k].u_decisions = sample_uniform_2d(pixel_seed, sample_index, first_dimension + Dimension.ROULETTE)

    for is_selected, features in ti.static(list_bsdf_variants(is_diffuse, variant)):
        if is_selected:
            for k in range(vertices.pad_to_simd_width(vertex_count)):
                _sample_vertex(vertices[k], samples[k], first_dimension == 0, features, variant)

    for k in range(vertices.clamp_count(vertex_count)):
        vertex = vertices[k]
        sample = samples[k]
        path = paths.get_lane(stack_size)
        if sample.throughput.max() > 0:
            spawn_ray(params, path, vertex, sample.wi, sample.throughput, sample.is_transmission)
            if sample.pdf > 0:
                path.pdf = sample.pdf
                path.is_specular_path = 0
                inherit_shadowless_flag(path, vertex, sample.is_transmission, variant.materials, variant)
                if not sample.is_transmission and params.ray_offset == 0:
                    path.origin += vertex.shadow_origin_offset
            stack_size += 1
