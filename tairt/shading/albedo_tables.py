"""Tables of the GGX lobes' single-scattering albedos, with which the BSDF conserves energy.

A layer is a grid over sqrt(cos_theta) and the roughness. An isotropic table is one layer, and an anisotropic table
is a grid of layers over the anisotropy and the azimuth, whose first layer is the isotropic table. Each table is for one
relative index of refraction. A directory has the address of the table for each bin of that index.
"""

import weakref

import numpy as np

from tairt.core.types import Array
from tairt.device.heap import Heap, HeapBlock
from tairt.device.records import as_int, load_vector
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec2, Vec3, Vec4, schedule_loop
from tairt.shading import microfacet
from tairt.shading.microfacet import MIN_ALPHA, compute_anisotropic_lambda_plus_half

LAYER_SIZE = 32  # along each axis
LAYER_CELL_COUNT = LAYER_SIZE * LAYER_SIZE
CHANNEL_COUNT = 4
ANISOTROPY_COUNT = 8  # layers along the anisotropy
AZIMUTH_COUNT = 6  # layers along sqrt(abs(cos_phi))
DEFAULT_TABLE_ETA = 1.5  # opaque materials can use any table, and common glass shares this one
SAMPLE_COUNT = 256  # per cell
INTERIOR_SAMPLE_COUNT = 1024  # of an isotropic table whose integrand has a step at the critical angle
# Bins are uniform in the fourth root of F0, which resolves the fast change of the critical angle near an index of 1.
BINS_PER_SIDE = 64  # for indices below 1, and again for those above it
IOR_RESOLUTION = 2e-3  # relative; closer indices count as one, which bounds the number of their ratios
GOLDEN_RATIO = 0.618034

_default_tables: weakref.WeakKeyDictionary[Heap, HeapBlock] = weakref.WeakKeyDictionary()


@ti.func
def _locate_cell(coordinates: Vec2, size: Static) -> Static:
    """Return the lower cell and the fraction within it, for `coordinates` from 0 to 1 over `size` grid points."""
    position = ti.min(coordinates, 0.99999) * (size - 1)
    cell = ti.cast(position, ti.i32)
    return cell, position - cell


@ti.func
def compute_cell_parameters(cell_index: ti.i32) -> "tuple[ti.f32, ti.f32]":
    """Return the cosine of `wo` and the roughness of a cell of a layer."""
    cos_theta = ((cell_index % LAYER_SIZE) / (LAYER_SIZE - 1)) ** 2
    return ti.max(cos_theta, 1e-4), (cell_index // LAYER_SIZE % LAYER_SIZE) / (LAYER_SIZE - 1)


@ti.func
def look_up_layer(heap: Static, address: ti.i32, cos_theta: ti.f32, roughness: ti.f32, channel_count: Static) -> Static:
    """Return the interpolated vector of a layer with `channel_count` floats per cell."""
    cell, fraction = _locate_cell(Vec2(ti.sqrt(cos_theta), roughness), LAYER_SIZE)
    first_address = address + channel_count * (cell.y * LAYER_SIZE + cell.x)
    corners = [
        load_vector(heap, first_address + channel_count * offset, channel_count)
        for offset in ti.static((0, 1, LAYER_SIZE, LAYER_SIZE + 1))
    ]
    lower = ti.math.mix(corners[0], corners[1], fraction.x)
    return ti.math.mix(lower, ti.math.mix(corners[2], corners[3], fraction.x), fraction.y)


@ti.func
def look_up_albedos(heap: Static, table_address: ti.i32, cos_theta: ti.f32, roughness: ti.f32) -> Vec4:
    """Return four albedos: the factors of F0 and of F90 in Schlick's term, glass, and glass with a Fresnel term of 0.

    The last includes total internal reflection.
    """
    return look_up_layer(heap, table_address, cos_theta, roughness, CHANNEL_COUNT)


@ti.func
def look_up_anisotropic_albedos(
    heap: Static, table_address: ti.i32, cos_theta: ti.f32, roughness: ti.f32, anisotropy: ti.f32, cos_phi: ti.f32
) -> Vec4:
    """Return the same as `look_up_albedos`. cos_phi: of the azimuth of `wo`, from the tangent."""
    size = ti.Vector([AZIMUTH_COUNT, ANISOTROPY_COUNT])
    cell, fraction = _locate_cell(Vec2(ti.sqrt(ti.abs(cos_phi)), anisotropy), size)
    albedos = Vec4(0)
    for corner_index in range(ti.select(anisotropy > 0, 4, 1)):
        offset = ti.Vector([corner_index & 1, corner_index >> 1])
        weights = ti.select(offset != 0, fraction, 1 - fraction)
        layer_index = ti.select(anisotropy > 0, (cell.y + offset.y) * AZIMUTH_COUNT + cell.x + offset.x, 0)
        layer_address = table_address + layer_index * (CHANNEL_COUNT * LAYER_CELL_COUNT)
        weight = ti.select(anisotropy > 0, weights.x * weights.y, 1.0)
        albedos += weight * look_up_albedos(heap, layer_address, cos_theta, roughness)
    return albedos


@ti.func
def find_glass_table(heap: Static, directory_address: ti.i32, eta: ti.f32) -> ti.i32:
    """Return the address of the table for the relative index `eta`."""
    distance = ti.min(ti.cast(ti.sqrt(ti.abs(eta - 1) / (eta + 1)) * BINS_PER_SIDE, ti.i32), BINS_PER_SIDE - 1)
    return heap[directory_address + ti.select(eta < 1, BINS_PER_SIDE - 1 - distance, BINS_PER_SIDE + distance)]


def _compute_bins(etas: Array) -> Array:
    """Return the bins of `etas`, as `find_glass_table` computes them."""
    distances = np.minimum(np.sqrt(np.abs(etas - 1) / (etas + 1)) * BINS_PER_SIDE, BINS_PER_SIDE - 1).astype(int)
    return np.where(etas < 1, BINS_PER_SIDE - 1 - distances, BINS_PER_SIDE + distances)


def _remove_similar_iors(iors: Array) -> Array:
    return iors[np.unique(np.round(np.log(iors) / IOR_RESOLUTION), return_index=True)[1]].astype(np.float64)


def list_table_etas(iors: Array, exterior_iors: Array) -> list[float]:
    """Return the relative indices, at most one per bin, of glass of `iors` (N,) in air or in `exterior_iors` (M,)."""
    ratios = (_remove_similar_iors(iors) / np.append(1, _remove_similar_iors(exterior_iors))[:, None]).ravel()
    etas = np.append(ratios, 1 / ratios)
    return [float(eta) for eta in etas[np.unique(_compute_bins(etas), return_index=True)[1]]]


def build_directory(heap: Heap, table_addresses: dict[float, int]) -> HeapBlock:
    """Return a directory in which each bin has the nearest of the tables, which are keyed by their relative indices."""
    distances = np.abs(np.arange(2 * BINS_PER_SIDE)[:, None] - _compute_bins(np.array(list(table_addresses))))
    return heap.store(np.array(list(table_addresses.values()), np.int32)[distances.argmin(axis=1)])


@ti.kernel
def _integrate_albedos(
    heap: Static, table_address: ti.i32, layer_count: ti.i32, sample_count: ti.i32, eta: ti.f32
) -> None:
    schedule_loop(32)
    for cell_index in range(layer_count * LAYER_CELL_COUNT):
        cos_theta_o, roughness = compute_cell_parameters(cell_index)
        layer_index = cell_index // LAYER_CELL_COUNT
        anisotropy = (layer_index // AZIMUTH_COUNT) / (ANISOTROPY_COUNT - 1)
        cos_phi = ((layer_index % AZIMUTH_COUNT) / (AZIMUTH_COUNT - 1)) ** 2
        alphas = ti.max(Vec2(microfacet.compute_anisotropic_alpha(roughness**2, anisotropy), roughness**2), MIN_ALPHA)
        sin_phi = ti.sqrt(ti.max(1 - cos_phi * cos_phi, 0))
        wo = Vec3(ti.sqrt(ti.max(1 - cos_theta_o**2, 0)) * Vec2(cos_phi, sin_phi), cos_theta_o)
        lambda_o = compute_anisotropic_lambda_plus_half(wo, alphas)
        total = Vec4(0)
        for sample_index in range(sample_count):
            # Concentrate the samples at the rim of the cap, where the energy is lost.
            u = (sample_index + 0.5) / sample_count
            wm = microfacet.sample_visible_normal(
                wo, alphas, Vec2(1 - u * u, ti.math.fract(sample_index * GOLDEN_RATIO))
            )
            weight = 2 * u * (lambda_o + 0.5)
            cos_theta_i = wo.dot(wm)
            cos_theta_t = microfacet.compute_cos_theta_t(cos_theta_i, eta)
            wi = microfacet.reflect_direction(wo, wm)
            reflected = ti.select(wi.z > 0, weight / (lambda_o + compute_anisotropic_lambda_plus_half(wi, alphas)), 0.0)
            wi = microfacet.refract_direction(wo, wm, cos_theta_t, eta)
            refracted = ti.select(wi.z < 0, weight / (lambda_o + compute_anisotropic_lambda_plus_half(wi, alphas)), 0.0)
            schlick_weight = microfacet.compute_schlick_weight(cos_theta_i)
            fresnel = microfacet.evaluate_dielectric_fresnel(cos_theta_i, cos_theta_t, eta)
            total += Vec4(
                reflected * (1 - schlick_weight),
                reflected * schlick_weight,
                ti.math.mix(refracted, reflected, fresnel),
                ti.select(cos_theta_t > 0, refracted, reflected),
            )
        for channel in ti.static(range(CHANNEL_COUNT)):
            heap[table_address + CHANNEL_COUNT * cell_index + channel] = as_int(total[channel] / sample_count)


def get_default_albedo_table(heap: Heap) -> HeapBlock:
    """Return the isotropic table for DEFAULT_TABLE_ETA. Nearly every scene needs it, so `heap` keeps it."""
    if heap not in _default_tables:
        _default_tables[heap] = build_albedo_table(heap, DEFAULT_TABLE_ETA, False)
    return _default_tables[heap]


def build_albedo_table(heap: Heap, eta: float, is_anisotropic: bool) -> HeapBlock:
    """Return a table for `look_up_albedos`. Only its two albedos of glass depend on `eta`."""
    layer_count = ANISOTROPY_COUNT * AZIMUTH_COUNT if is_anisotropic else 1
    block = heap.allocate(layer_count * LAYER_CELL_COUNT * CHANNEL_COUNT)
    sample_count = INTERIOR_SAMPLE_COUNT if eta < 1 and not is_anisotropic else SAMPLE_COUNT
    _integrate_albedos(heap.field, block.address, layer_count, sample_count, eta)
    return block
