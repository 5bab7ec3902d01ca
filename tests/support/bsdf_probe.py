"""Samples and evaluates the BSDF of materials directly, on a surface whose tangent is x and whose normal is z."""

from typing import NamedTuple

import numpy as np

from tairt.device.heap import get_heap
from tairt.device.records import load_row
from tairt.device.runtime import start_runtime, ti
from tairt.device.types import Floats, Static, Vec3
from tairt.shading.bsdf import evaluate_bsdf, get_bsdf_type, sample_bsdf
from tairt.shading.bsdf_setup import initialize_bsdf
from tairt.shading.material_record import MaterialRecord
from tairt.shading.material_table import MaterialTable
from tairt.shading.materials import load_material_factors
from tairt.shading.variant import MaterialFeatures
from tests.support.helpers import ARCH

FEATURES = MaterialFeatures._make([True] * len(MaterialFeatures._fields))
RESULT_SIZE = 7


class BsdfResults(NamedTuple):
    wi: np.ndarray  # (N, 3)
    value: np.ndarray  # (N, 3): the weight of a sample, or the BSDF times the cosine
    pdf: np.ndarray  # (N,)


@ti.kernel
def _query_bsdf(
    heap: Static,
    material_address: ti.i32,
    is_sampling: ti.i32,
    exterior_ior: ti.f32,
    vectors: Floats,
    inputs: Floats,
    results: Floats,
):
    for index in range(inputs.shape[0] // 3):
        material = MaterialRecord.get_view(heap, material_address)
        wo = load_row(vectors, 0)
        bsdf = get_bsdf_type(FEATURES).make_soa(1)[0]
        bsdf.normal = Vec3(0, 0, 1)
        bsdf.wo = Vec3(wo.xy, ti.abs(wo.z))
        material_sample = load_material_factors(material, Vec3(1), load_row(vectors, 3), FEATURES)
        material_sample.anisotropy = material.anisotropy
        material_sample.tangent = Vec3(1, 0, 0)
        initialize_bsdf(heap, bsdf, material, material_sample, wo.z > 0, exterior_ior, FEATURES)
        wi = load_row(inputs, 3 * index)
        value, pdf = evaluate_bsdf(bsdf, wi, FEATURES)
        if is_sampling:
            sample = sample_bsdf(bsdf, wi.xy, wi.z, 0.125, FEATURES)
            wi = sample.wi
            value = sample.weight
            pdf = sample.pdf
        for axis in ti.static(range(3)):
            results[RESULT_SIZE * index + axis] = wi[axis]
            results[RESULT_SIZE * index + 3 + axis] = value[axis]
        results[RESULT_SIZE * index + 6] = pdf


def create_direction(cos_theta, azimuth=0):
    """Return the unit vector (3,) with `cos_theta` to z, at `azimuth` degrees from x."""
    angle = np.radians(azimuth)
    return np.append(np.sqrt(1 - cos_theta**2) * np.array([np.cos(angle), np.sin(angle)]), cos_theta)


class BsdfProbe:
    """The BSDF of `material` in the medium of the glass `exterior`, or in air.

    A `wo` with negative z hits the back face, and is mirrored to positive z.
    """

    previous_table = None  # its albedo tables are reused

    def __init__(self, material, exterior=None, clearcoat_normal=(0, 0, 1)):
        self._runtime = start_runtime(ARCH)
        self._heap = get_heap(self._runtime)
        materials = [material, exterior or material]
        self._table = self._runtime.call(MaterialTable, self._heap, materials, np.asarray, BsdfProbe.previous_table)
        BsdfProbe.previous_table = self._table
        self._exterior_ior = exterior.ior if exterior else 1
        self._clearcoat_normal = clearcoat_normal

    def sample(self, wo, random_numbers):
        """Return a sample for each row of `random_numbers` (N, 3)."""
        return self._query(True, wo, random_numbers)

    def evaluate(self, wo, directions):
        """Return the value and the pdf for each row of `directions` (N, 3)."""
        return self._query(False, wo, directions)

    def _query(self, is_sampling, wo, inputs):
        vectors = np.concatenate([wo, self._clearcoat_normal], dtype=np.float32)
        results = np.empty((len(inputs), RESULT_SIZE), np.float32)
        arguments = (self._table.block.address, is_sampling, self._exterior_ior, vectors)
        rows = np.ascontiguousarray(inputs, np.float32).ravel()
        self._runtime.call(lambda: _query_bsdf(self._heap.field, *arguments, rows, results.ravel()))
        return BsdfResults(results[:, :3], results[:, 3:6], results[:, 6])
