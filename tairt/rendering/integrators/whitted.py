"""Whitted's integrator: every analytic light at every vertex, ambient light, and both branches at mirrors and glass.

`transport.py` describes the interface of an integrator.
"""

from tairt.device.records import as_int
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec2, Vec3, macro
from tairt.rendering.integrators.state import spawn_ray
from tairt.shading.bsdf import Lobe, get_alphas, jitter_direction, sample_microfacet_normal
from tairt.shading.bsdf_setup import LobeType
from tairt.shading.glass import evaluate_glass_fresnel, transmit_direction
from tairt.shading.lights.envmap import evaluate_sh_irradiance
from tairt.shading.material_record import MAX_TRACED_ROUGHNESS, MAX_UNFADED_ROUGHNESS
from tairt.shading.microfacet import reflect_direction
from tairt.shading.sampling.sobol import DIMENSIONS_PER_BOUNCE, Dimension, sample_sobol_2d, sample_uniform_2d
from tairt.shading.variant import KernelVariant

USES_MIS = False
USES_SHADOW_PACKETS = True
MAX_LIGHT_SAMPLE_COUNT = None
MIN_THROUGHPUT = 2.0**-14  # of a branch that is traced
# Branches in glass multiply, so from RR_FIRST_BOUNCE they are subject to Russian roulette. Its threshold starts at a
# quarter of an 8-bit level, and doubles every second bounce, four times.
RR_FIRST_BOUNCE = 8
RR_FIRST_THRESHOLD = 2.0**-10


@macro
def get_branch_count(variant: KernelVariant) -> int:
    features = variant.materials
    return 2 if features.has_glass or (features.has_layers and features.has_mirrors) else int(features.has_mirrors)


@ti.func
def _compute_smoothness(alpha: ti.f32) -> ti.f32:
    """Return the fraction of a coat's reflection that a ray represents."""
    smoothness = (MAX_TRACED_ROUGHNESS - ti.sqrt(alpha)) / (MAX_TRACED_ROUGHNESS - MAX_UNFADED_ROUGHNESS)
    return ti.math.clamp(smoothness, 0, 1)


@ti.func
def _compute_traced_fraction(vertex: Static, features: Static) -> ti.f32:
    """Return the fraction of a GGX lobe that a reflected ray represents: 1 for a metal, and 0 for a rough coat."""
    if ti.static(not features.has_mirrors):
        return 0.0
    metalness = 1 - 8 * vertex.diffuse.sum() / ti.max(vertex.specular_f0.sum(), 1e-30)
    fraction = ti.max(_compute_smoothness(get_alphas(vertex, features).x), metalness)
    return ti.select(vertex.lobe_type == LobeType.GGX, fraction, 0.0)


@ti.func
def evaluate_ambient(heap: Static, params: Static, vertex: Static, variant: Static) -> Vec3:
    """Return the ambient light and the unshadowed environment, reflected by the lobes that no ray represents."""
    features = ti.static(variant.materials)
    specular_albedo = Vec3(0)
    diffuse_albedo = vertex.diffuse
    if ti.static(features.has_microfacets):
        untraced_fraction = 1 - _compute_traced_fraction(vertex, features)
        specular_albedo = ti.select(vertex.lobe_type == LobeType.GGX, untraced_fraction, 0.0) * vertex.specular_albedo
    if ti.static(features.has_layers):
        specular_albedo += (1 - _compute_smoothness(vertex.clearcoat_alpha)) * vertex.clearcoat_albedo
        diffuse_albedo += vertex.sheen_albedo
    radiance = (vertex.ambient + specular_albedo) * params.ambient_radiance
    if ti.static(variant.has_environment):
        radiance += (diffuse_albedo + specular_albedo) * evaluate_sh_irradiance(heap, params, vertex.normal)
    return radiance


@ti.func
def count_light_samples(params: Static, bounce_count: ti.i32) -> ti.i32:
    return params.analytic_light_count


@ti.func
def _apply_roulette(vertex: Static, sample_index: ti.i32, throughput: Static) -> None:
    threshold = RR_FIRST_THRESHOLD * (1 << ti.min(ti.max(vertex.bounce_count - RR_FIRST_BOUNCE, 0) >> 1, 4))
    if vertex.bounce_count >= RR_FIRST_BOUNCE and 0 < throughput.max() < threshold:
        branch_hash = as_int(throughput.max()) ^ as_int(vertex.position.x)
        u_roulette = sample_uniform_2d(vertex.pixel_seed, sample_index, branch_hash).x
        throughput *= ti.select(u_roulette * threshold < throughput.max(), threshold / throughput.max(), 0.0)


@ti.func
def _select_microfacet_normal(
    params: Static, vertex: Static, lobe: ti.i32, normal: Vec3, alpha: ti.f32, u: Vec2, features: Static
) -> Vec3:
    """Return a random normal of a rough GGX lobe in a jittered image, and otherwise `normal`, on the side of `wo`."""
    wm = normal
    if ti.static(features.has_microfacets):
        if params.is_jittered and vertex.lobe_type == LobeType.GGX and alpha > 0:
            sampled_wm = sample_microfacet_normal(vertex, lobe, u, features)
            wm = ti.select(reflect_direction(vertex.wo, sampled_wm).dot(normal) > 0, sampled_wm, normal)
    return wm * ti.select(wm.dot(vertex.wo) < 0, -1, 1)


@ti.func
def _scatter_vertex(
    params: Static, vertex: Static, sample_index: ti.i32, paths: Static, stack_size: Static, variant: Static
) -> None:
    features = ti.static(variant.materials)
    reflectance = vertex.mirror
    if ti.static(features.has_microfacets):
        reflectance += _compute_traced_fraction(vertex, features) * vertex.specular_albedo
    clearcoat_reflectance = 0.0
    if ti.static(features.has_layers):
        clearcoat_reflectance = _compute_smoothness(vertex.clearcoat_alpha) * vertex.clearcoat_albedo
    # A ray from the last vertex can only gather emission.
    is_below_limit = vertex.bounce_count + 1 < params.max_bounce_count + params.has_emission
    if is_below_limit and reflectance.max() + vertex.glass + clearcoat_reflectance > 0:
        u = Vec2(0.5)
        if params.is_jittered:
            dimension = Dimension.BSDF + vertex.bounce_count * DIMENSIONS_PER_BOUNCE
            u = sample_sobol_2d(vertex.pixel_seed, sample_index, dimension)
        wm = _select_microfacet_normal(params, vertex, Lobe.SPECULAR, vertex.normal, vertex.alpha, u, features)

        # The first branch is the base's reflection. The second is its transmission, or else the clearcoat's reflection.
        first_wi = reflect_direction(vertex.wo, wm)
        second_wi = Vec3(0)
        second_weight = Vec3(0)
        if ti.static(features.has_glass):
            if vertex.glass > 0:
                fresnel, cos_theta_t = evaluate_glass_fresnel(vertex, wm.dot(vertex.wo), features)
                reflectance += vertex.glass * fresnel
                second_weight = vertex.glass * (1 - fresnel.max()) * vertex.glass_tint
                second_wi = transmit_direction(vertex, wm, cos_theta_t, features)
        if ti.static(features.has_layers):
            if clearcoat_reflectance > 0:
                clearcoat_wm = _select_microfacet_normal(
                    params, vertex, Lobe.CLEARCOAT, vertex.clearcoat_normal, vertex.clearcoat_alpha, u, features
                )
                clearcoat_wi = reflect_direction(vertex.wo, clearcoat_wm)
                if vertex.glass > 0:  # one ray, along the stronger reflection, represents both
                    first_wi = ti.select(clearcoat_reflectance > reflectance.max(), clearcoat_wi, first_wi)
                    reflectance += clearcoat_reflectance
                else:
                    second_wi = clearcoat_wi
                    second_weight = Vec3(clearcoat_reflectance)

        for branch_index in range(get_branch_count(variant)):
            throughput = vertex.throughput * ti.select(branch_index, second_weight, reflectance)
            if ti.static(get_branch_count(variant) > 1):
                _apply_roulette(vertex, sample_index, throughput)
            if throughput.max() > MIN_THROUGHPUT:
                wi = jitter_direction(vertex, ti.select(branch_index, second_wi, first_wi), u)
                is_transmission = ti.select(vertex.glass > 0, branch_index, 0)
                spawn_ray(params, paths.get_lane(stack_size), vertex, wi, throughput, is_transmission)
                stack_size += 1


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
    """Push the reflected and the refracted ray of each vertex onto `paths`, and update `stack_size`."""
    for k in range(vertices.clamp_count(vertex_count)):
        _scatter_vertex(params, vertices[k], sample_index, paths, stack_size, variant)
