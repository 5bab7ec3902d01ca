"""Discrete distributions, stored in the heap as CDFs: N + 1 floats that rise from 0 to 1."""

import numpy as np

from tairt.core.types import Array
from tairt.device.records import load_float
from tairt.device.runtime import ti
from tairt.device.types import Static

ONE_MINUS_EPSILON = 1 - 2.0**-24


def build_cdf(weights: Array) -> Array:
    """Return the float32 CDFs (..., N + 1) of non-negative `weights` (..., N). A row of zeros becomes uniform."""
    sums = np.cumsum(np.where(weights.any(axis=-1, keepdims=True), weights, 1), axis=-1, dtype=np.float64)
    return np.concatenate([np.zeros_like(sums[..., :1]), sums / sums[..., -1:]], axis=-1).astype(np.float32)


@ti.func
def remap_sample(u: ti.f32, lower: ti.f32, width: ti.f32) -> ti.f32:
    """Map `u` from [`lower`, `lower` + `width`) to [0, 1), so that it can be used again."""
    return ti.max(ti.min((u - lower) / width, ONE_MINUS_EPSILON), 0.0)


@ti.func
def bisect_step(heap: Static, cdf_address: ti.i32, first_index: ti.i32, candidate_count: ti.i32, u: ti.f32) -> ti.i32:
    """Return the first candidate for `u` after one step of a binary search, which drops `candidate_count` >> 1."""
    half_count = candidate_count >> 1
    return first_index + ti.select(load_float(heap, cdf_address + first_index + half_count) <= u, half_count, 0)


@ti.func
def get_probability_and_remap(heap: Static, entry_address: ti.i32, u: ti.f32) -> "tuple[ti.f32, ti.f32]":
    """Return the probability of the CDF entry at `entry_address`, which `u` has selected, and `u` remapped."""
    lower = load_float(heap, entry_address)
    probability = load_float(heap, entry_address + 1) - lower
    return probability, remap_sample(u, lower, probability)


@ti.func
def sample_discrete(heap: Static, cdf_address: ti.i32, count: ti.i32, u: ti.f32) -> "tuple[ti.i32, ti.f32]":
    """Return the index among `count` that `u` selects, and `u` remapped."""
    index = 0
    candidate_count = count
    while candidate_count > 1:
        index = bisect_step(heap, cdf_address, index, candidate_count, u)
        candidate_count -= candidate_count >> 1
    return index, get_probability_and_remap(heap, cdf_address + index, u)[1]
