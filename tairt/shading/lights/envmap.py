"""The environment map: its radiance, a distribution to sample it by, and its unshadowed irradiance.

Its local frame has +y at the top of the latitude-longitude image, and -z at the center.
"""

import itertools
import math
from typing import Any

import numpy as np

from tairt.core.color import compute_luminance, decode_srgb
from tairt.core.types import Array
from tairt.device.heap import Heap
from tairt.device.math import fast_atan2, fast_sincos
from tairt.device.records import Record, load_float, load_vector
from tairt.device.runtime import ti
from tairt.device.types import Int2, Mat3, Static, Vec2, Vec3
from tairt.scene.lights import Environment
from tairt.shading.sampling.distributions import bisect_step, build_cdf, get_probability_and_remap

MAX_GRID_SHAPE = (256, 512)  # the rows and columns of the sampling distribution


class EnvironmentParams(Record):
    environment_texel_address: ti.i32
    environment_size: Int2  # width and height
    environment_cdf_address: ti.i32  # the CDF of the grid's rows, and then that of each row's columns
    environment_grid_size: Int2  # columns and rows
    environment_from_world: Mat3
    environment_scale: ti.f32
    environment_sh_address: ti.i32


class EnvironmentSample(Record):
    lane_index: ti.i32  # for the caller's use
    u: Vec2  # set by the caller, and replaced by the image coordinates
    wi: Vec3
    radiance: Vec3
    pdf: ti.f32
    cell_index: ti.i32  # these two are the state of the search
    cdf_address: ti.i32


def _resample_image(image: Array, shape: tuple[int, int]) -> Array:
    """Return the means of `image` (H, W, 3) over the cells of a grid of `shape`."""
    # Each pass reduces the first axis, and swaps the first two. `np.add.reduceat` is far slower along that axis.
    for cell_count in shape:
        ranges = itertools.pairwise(index * len(image) // cell_count for index in range(cell_count + 1))
        means = [image[start : max(end, start + 1)].mean(axis=0, dtype=np.float64) for start, end in ranges]
        image = np.stack(means, axis=1)
    return image


def _evaluate_sh_basis(x: Any, y: Any, z: Any) -> list[Any]:
    """Return polynomials that span the spherical harmonics up to order 2, of NumPy arrays or of kernel values."""
    return [1 + 0 * x, x, y, z, x * y, y * z, z * x, x * x - z * z, 3 * y * y - 1]


class EnvironmentMap:
    """The image `pixels` (H, W, 3 or 4) in the heap. Bytes are sRGB, and floats are linear.

    Attribute: `contrast`, the mean squared luminance over the squared mean: 1 if constant, and thousands with a sun.
    """

    def __init__(self, heap: Heap, pixels: Array) -> None:
        image = (decode_srgb(pixels) if pixels.dtype == np.uint8 else pixels)[..., :3]
        row_count, column_count = (
            int(np.clip(size, max_size // 8, max_size))
            for size, max_size in zip(image.shape, MAX_GRID_SHAPE, strict=False)
        )
        cells = _resample_image(image, (row_count, column_count))
        theta = (np.arange(row_count)[:, None] + 0.5) * math.pi / row_count
        phi = ((np.arange(column_count) + 0.5) / column_count - 0.5) * 2 * math.pi
        sin_theta = np.sin(theta)
        solid_angles = sin_theta * 4 * math.pi / (sin_theta.sum() * column_count)
        directions = np.broadcast_arrays(sin_theta * np.sin(phi), np.cos(theta), -sin_theta * np.cos(phi))
        luminance = compute_luminance(cells)
        self._directions = np.stack(directions, axis=-1)
        self._cell_irradiances = luminance * solid_angles
        self._mean_luminance = float(self._cell_irradiances.sum() / (4 * math.pi))
        relative_luminance = luminance / (self._mean_luminance or 1)
        self.contrast = float((relative_luminance**2 * solid_angles).sum() / (4 * math.pi))

        # Project onto each basis function, and convolve with the cosine lobe (Ramamoorthi and Hanrahan 2001).
        basis = np.array(_evaluate_sh_basis(*directions)).reshape(9, -1)
        weighted_basis = basis * np.repeat(solid_angles, column_count)
        sh_coefficients = weighted_basis @ cells.reshape(-1, 3) / np.einsum("ij,ij->i", weighted_basis, basis)[:, None]
        sh_coefficients *= np.repeat([1, 2 / 3, 1 / 4], [1, 3, 5])[:, None]
        self._max_diffuse_luminance = float((compute_luminance(sh_coefficients) @ basis).max())

        # Blur, because a texel is interpolated into its neighbors' cells. Then subtract the constant part, which BSDF
        # samples cover well (MIS compensation, Karlik et al. 2019).
        for axis in range(2):
            luminance = 0.75 * luminance + 0.125 * (np.roll(luminance, 1, axis) + np.roll(luminance, -1, axis))
        weights = np.maximum(luminance - 0.5 * self._mean_luminance, 0.02 * self._mean_luminance) * sin_theta
        cdfs = np.concatenate([build_cdf(weights.sum(axis=1)), build_cdf(weights).ravel()])

        self._texel_block = heap.store(image.astype(np.float32, copy=False))
        self._cdf_block = heap.store(cdfs)
        self._sh_block = heap.store(sh_coefficients.astype(np.float32))
        self._size = image.shape[1::-1]
        self._grid_size = (column_count, row_count)

    def get_scale(self, environment: Environment) -> float:
        """Return the factor of the image's values: the intensity, or for None the automatic exposure."""
        return 1 / (self._max_diffuse_luminance or 1) if environment.intensity is None else environment.intensity

    def get_mean_luminance(self, environment: Environment) -> float:
        return self._mean_luminance * self.get_scale(environment)

    def compute_diffuse_luminance(self, environment: Environment, normal: Array) -> float:
        """Return the luminance of an unshadowed white Lambertian surface with the world-space unit `normal` (3,)."""
        cosines = np.maximum(self._directions @ (environment.envmap_from_world @ normal), 0)
        return (self._cell_irradiances * cosines).sum() / math.pi * self.get_scale(environment)

    def pack_params(self, environment: Environment) -> Array:
        """Return the `EnvironmentParams` (1,)."""
        return EnvironmentParams.pack(
            environment_texel_address=self._texel_block.address,
            environment_size=self._size,
            environment_cdf_address=self._cdf_block.address,
            environment_grid_size=self._grid_size,
            environment_from_world=environment.envmap_from_world,
            environment_scale=self.get_scale(environment),
            environment_sh_address=self._sh_block.address,
        )


@ti.func
def _look_up_radiance(heap: Static, params: Static, uv: Static) -> Vec3:
    """Interpolate the image bilinearly. It wraps in u and is clamped in v."""
    size = params.environment_size
    texel_position = uv * size + 0.5  # the lower texel's index + 1, which is positive
    upper = ti.math.clamp(ti.cast(texel_position, ti.i32), 0, size)
    fraction = texel_position - upper
    left_column = ti.select(upper.x == 0, size.x, upper.x) - 1
    right_column = ti.select(upper.x == size.x, 0, upper.x)
    top_row = ti.max(upper.y - 1, 0)
    bottom_row = ti.min(upper.y, size.y - 1)
    total = Vec3(0)
    for row, weight in ti.static(((top_row, 1 - fraction.y), (bottom_row, fraction.y))):
        row_address = params.environment_texel_address + 3 * row * size.x
        left_texel = load_vector(heap, row_address + 3 * left_column)
        total += weight * ti.math.mix(left_texel, load_vector(heap, row_address + 3 * right_column), fraction.x)
    return total * params.environment_scale


@ti.func
def _convert_to_solid_angle_pdf(image_pdf: ti.f32, sin_theta: ti.f32) -> ti.f32:
    return image_pdf / (2 * math.pi**2 * ti.max(sin_theta, 1e-6))


@ti.func
def convert_direction_to_latlong(local_direction: Vec3) -> Vec3:
    """Return the image coordinates u and v of a direction of any length in the map's frame, and its sin(theta)."""
    radius = local_direction.xz.norm()
    phi = fast_atan2(local_direction.x, -local_direction.z)
    theta = fast_atan2(radius, local_direction.y)
    return Vec3(0.5 + phi * (0.5 / math.pi), theta * (1 / math.pi), radius / local_direction.norm())


@ti.func
def evaluate_environment(heap: Static, params: Static, latlong: Vec3) -> "tuple[Vec3, ti.f32]":
    """Return the radiance at `latlong`, from `convert_direction_to_latlong`, and the pdf of sampling it."""
    grid_size = params.environment_grid_size
    cell = ti.math.clamp(ti.cast(latlong.xy * grid_size, ti.i32), 0, grid_size - 1)
    row_address = params.environment_cdf_address + cell.y
    column_address = params.environment_cdf_address + grid_size.y + 1 + cell.y * (grid_size.x + 1) + cell.x
    row_pmf = load_float(heap, row_address + 1) - load_float(heap, row_address)
    column_pmf = load_float(heap, column_address + 1) - load_float(heap, column_address)
    pdf = _convert_to_solid_angle_pdf(row_pmf * column_pmf * (grid_size.x * grid_size.y), latlong.z)
    return _look_up_radiance(heap, params, latlong.xy), pdf


@ti.func
def sample_environment(heap: Static, params: Static, samples: Static, sample_count: ti.i32) -> None:
    """Fill `sample_count` lanes of `EnvironmentSample`. Their searches run in lockstep, so their loads overlap."""
    grid_size = params.environment_grid_size
    cdf_address = params.environment_cdf_address
    environment_from_world = params.environment_from_world
    for k in range(samples.clamp_count(sample_count)):
        samples[k].cell_index = 0
        samples[k].cdf_address = cdf_address
        samples[k].pdf = grid_size.x * grid_size.y

    # Select the row and then the column. Each step consumes u.y, and shifts its coordinate in as u.x.
    for is_column in range(2):
        cell_count = ti.select(is_column, grid_size.x, grid_size.y)
        candidate_count = cell_count
        while candidate_count > 1:
            for k in range(samples.clamp_count(sample_count)):
                sample = samples[k]
                sample.cell_index = bisect_step(
                    heap, sample.cdf_address, sample.cell_index, candidate_count, sample.u.y
                )
            candidate_count -= candidate_count >> 1
        for k in range(samples.clamp_count(sample_count)):
            sample = samples[k]
            pmf, u_remapped = get_probability_and_remap(heap, sample.cdf_address + sample.cell_index, sample.u.y)
            sample.u = Vec2((sample.cell_index + u_remapped) * (1 / cell_count), sample.u.x)
            sample.pdf = sample.pdf * pmf
            sample.cdf_address = cdf_address + grid_size.y + 1 + sample.cell_index * (grid_size.x + 1)
            sample.cell_index = 0

    for k in range(samples.clamp_count(sample_count)):
        cos_phi, sin_phi = fast_sincos(samples[k].u.x)
        cos_theta, sin_theta = fast_sincos(0.5 * samples[k].u.y)
        samples[k].wi = Vec3(-sin_theta * sin_phi, cos_theta, sin_theta * cos_phi) @ environment_from_world
        samples[k].pdf = _convert_to_solid_angle_pdf(samples[k].pdf, sin_theta)
    for k in range(samples.clamp_count(sample_count)):
        samples[k].radiance = _look_up_radiance(heap, params, samples[k].u)


@ti.func
def evaluate_sh_irradiance(heap: Static, params: Static, normal: Vec3) -> Vec3:
    """Return the unshadowed irradiance over pi at the world-space unit `normal`."""
    local_normal = params.environment_from_world @ normal
    total = Vec3(0)
    for k, basis_value in ti.static(enumerate(_evaluate_sh_basis(local_normal.x, local_normal.y, local_normal.z))):
        total += basis_value * load_vector(heap, params.environment_sh_address + 3 * k)
    return ti.max(total, 0) * params.environment_scale
