"""The sheen of KHR_materials_sheen: the distribution and the shadowing term of Conty and Kulla 2017.

`bsdf.py` has the conventions. The lobe is broad in most directions, so it is sampled uniformly over the hemisphere.
"""

import math

from tairt.device.heap import Heap, HeapBlock
from tairt.device.math import fast_pow, fast_sincos
from tairt.device.records import Record, as_int
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3, schedule_loop
from tairt.shading.albedo_tables import GOLDEN_RATIO, LAYER_CELL_COUNT, compute_cell_parameters, look_up_layer

MIN_SHEEN_ROUGHNESS = 0.07  # below it, the lobe shrinks to a line at the silhouette
SHEEN_PDF = 1 / (2 * math.pi)
SAMPLE_COUNT = 256  # per cell of the albedo table
# The published fit of log(lambda) is a / (1 + b * cos_theta^c) + d * cos_theta + e. These are a to e at two alphas.
FIT_AT_ALPHA_1 = (21.5473, 3.82987, 0.19823, -1.97760, -4.32054)
FIT_AT_ALPHA_0 = (25.3245, 3.32435, 0.16801, -1.27393, -4.85967)
MAX_LOG_LAMBDA = 21  # `fast_pow` returns at most 1, so lambda is computed as a fraction of its maximum
MAX_LAMBDA = math.exp(MAX_LOG_LAMBDA)
LOG2_E = math.log2(math.e)


class SheenLobe(Record):
    sheen_albedo: Vec3
    sheen_scale: Vec3  # of `_evaluate_lobe`
    sheen_alpha: ti.f32
    sheen_lambda_o: ti.f32
    # The inputs, as in `MaterialSample`:
    sheen_color: Vec3
    sheen_roughness: ti.f32


@ti.func
def _evaluate_fit(cos_theta: ti.f32, alpha: ti.f32) -> ti.f32:
    a, b, c, d, e = ti.math.mix(ti.Vector(FIT_AT_ALPHA_1), ti.Vector(FIT_AT_ALPHA_0), (1 - alpha) ** 2)
    return a / (1 + b * fast_pow(cos_theta, c)) + d * cos_theta + e


@ti.func
def _compute_lambda(cos_theta: ti.f32, alpha: ti.f32) -> ti.f32:
    fit = _evaluate_fit(ti.min(cos_theta, 1 - cos_theta), alpha)
    log_lambda = ti.select(cos_theta < 0.5, fit, 2 * _evaluate_fit(0.5, alpha) - fit)
    return MAX_LAMBDA * fast_pow(0.5, (MAX_LOG_LAMBDA - log_lambda) * LOG2_E)


@ti.func
def _evaluate_lobe(normal: Static, wo: Static, wi: Static, alpha: ti.f32, lambda_o: ti.f32) -> ti.f32:
    """Return the white BRDF times the cosine, for `wi` above the surface."""
    half_vector = wo + wi
    sin_squared = 1 - normal.dot(half_vector) ** 2 / ti.max(half_vector.norm_sqr(), 1e-30)
    exponent = 1 / alpha
    ndf = (2 + exponent) * (1 / (2 * math.pi)) * fast_pow(sin_squared, 0.5 * exponent)
    return ndf / (4 * ti.max(normal.dot(wo), 1e-6) * (1 + lambda_o + _compute_lambda(normal.dot(wi), alpha)))


@ti.func
def _convert_roughness_to_alpha(roughness: ti.f32) -> ti.f32:
    return ti.max(roughness, MIN_SHEEN_ROUGHNESS) ** 2


@ti.func
def initialize_sheen(
    heap: Static, bsdf: Static, material: Static, inputs: Static, cos_theta_o: ti.f32, weight: ti.f32
) -> None:
    """Set the fields of the `SheenLobe` `bsdf`, which receives the fraction `weight` of the light."""
    alpha = _convert_roughness_to_alpha(inputs.sheen_roughness)
    albedo = 0.0
    lambda_o = 0.0
    if inputs.sheen_color.sum() > 0:
        coordinate = (ti.sqrt(alpha) - MIN_SHEEN_ROUGHNESS) / (1 - MIN_SHEEN_ROUGHNESS)
        albedo = look_up_layer(heap, material.sheen_table_address, cos_theta_o, ti.sqrt(ti.max(coordinate, 0)), 1)[0]
        lambda_o = _compute_lambda(cos_theta_o, alpha)
    # At grazing angles, the fit reflects more than it receives.
    bsdf.sheen_scale = weight / ti.max(albedo, 1) * inputs.sheen_color
    bsdf.sheen_albedo = albedo * bsdf.sheen_scale
    bsdf.sheen_alpha = alpha
    bsdf.sheen_lambda_o = lambda_o


@ti.func
def evaluate_sheen(bsdf: Static, wi: Static) -> Vec3:
    """Return the lobe times the cosine, for `wi` above the surface."""
    return bsdf.sheen_scale * _evaluate_lobe(bsdf.normal, bsdf.wo, wi, bsdf.sheen_alpha, bsdf.sheen_lambda_o)


@ti.kernel
def _integrate_albedos(heap: Static, table_address: ti.i32) -> None:
    schedule_loop(32)
    for cell_index in range(LAYER_CELL_COUNT):
        cos_theta_o, coordinate = compute_cell_parameters(cell_index)
        alpha = _convert_roughness_to_alpha(ti.math.mix(MIN_SHEEN_ROUGHNESS, 1, coordinate**2))
        wo = Vec3(ti.sqrt(ti.max(1 - cos_theta_o**2, 0)), 0, cos_theta_o)
        lambda_o = _compute_lambda(cos_theta_o, alpha)
        total = 0.0
        for sample_index in range(SAMPLE_COUNT):
            # Concentrate the samples at the horizon, in the half space of positive y.
            u = (sample_index + 0.5) / SAMPLE_COUNT
            azimuth = 0.5 * ti.math.fract((sample_index + 0.5) * GOLDEN_RATIO)
            wi = Vec3(ti.sqrt(1 - u**4) * fast_sincos(azimuth), u * u)
            total += 2 * u * _evaluate_lobe(Vec3(0, 0, 1), wo, wi, alpha, lambda_o)
        heap[table_address + cell_index] = as_int(total / (SAMPLE_COUNT * SHEEN_PDF))


def build_sheen_table(heap: Heap) -> HeapBlock:
    """Return a layer of the lobe's albedo. Its rows are denser at low roughness, where the albedo changes fast."""
    block = heap.allocate(LAYER_CELL_COUNT)
    _integrate_albedos(heap.field, block.address)
    return block
