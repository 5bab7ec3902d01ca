"""The network that weights the edge between two pixels: a perceptron with one hidden layer for each filter pass.

`scripts/train_denoiser.py` writes `weights.npz`, whose arrays have the pass as their first axis:

    hidden_weights    (passes, HIDDEN_COUNT, INPUT_COUNT)
    context_weights   (passes, HIDDEN_COUNT, 4), for the inputs from `compute_context`
    output_weights    (passes, OUTPUT_COUNT, HIDDEN_COUNT)
    output_biases     (passes, OUTPUT_COUNT)
"""

import functools
import math
from pathlib import Path

import numpy as np

from tairt.core.types import Array
from tairt.device.records import make_local_array
from tairt.device.runtime import ti
from tairt.device.types import Static

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")
TAP_SPACINGS = (1, 2, 5, 12, 3, 1)  # in pixels, for each pass; the last two remove the grid pattern of the wide ones
EDGE_DIRECTIONS = ((1, 0), (0, 1), (1, 1), (-1, 1))  # (dx, dy); with their opposites, the 3 x 3 taps
INPUT_COUNT = 18
HIDDEN_COUNT = 8
OUTPUT_COUNT = 4
MAX_CONTEXT_SAMPLE_COUNT = 128  # the network is not extrapolated further
# The words of a hidden unit: its input weights, its output weights, and its bias for each edge direction.
_UNIT_WORD_COUNT = INPUT_COUNT + OUTPUT_COUNT + len(EDGE_DIRECTIONS)


def compute_context(sample_count: float) -> Array:
    """Return the inputs (directions, 4) that are the same for all pixels, and so become biases."""
    log_count = (math.log2(min(sample_count, MAX_CONTEXT_SAMPLE_COUNT)) - 4) / 3
    return np.array([[1, abs(dx * dy), log_count, sample_count == 1] for dx, dy in EDGE_DIRECTIONS], np.float32)


@functools.cache
def _load_weights() -> dict[str, Array]:
    with np.load(WEIGHTS_PATH) as archive:
        return dict(archive)


def pack_weights(sample_count: float) -> Array:
    """Return the float32 words (passes, N) that `evaluate_network` reads for an image of `sample_count` samples."""
    weights = _load_weights()
    biases = weights["context_weights"] @ compute_context(sample_count).T
    units = np.concatenate([weights["hidden_weights"], weights["output_weights"].mT, biases], axis=2)
    return np.concatenate([units.reshape(len(TAP_SPACINGS), -1), weights["output_biases"]], axis=1)


@ti.func
def evaluate_network(
    weights: Static, pass_index: ti.i32, direction_index: ti.i32, inputs: Static, run_length: Static
) -> Static:
    """Return the outputs for `run_length` edges. They and `inputs` are local arrays with the edge as the last axis."""
    first_address = pass_index * (HIDDEN_COUNT * _UNIT_WORD_COUNT + OUTPUT_COUNT)
    outputs = make_local_array(ti.f32, OUTPUT_COUNT * run_length)
    for i in ti.static(range(OUTPUT_COUNT)):
        output_bias = weights[first_address + HIDDEN_COUNT * _UNIT_WORD_COUNT + i]
        for k in range(run_length):
            outputs[i * run_length + k] = output_bias
    for unit_index in range(HIDDEN_COUNT):
        address = first_address + unit_index * _UNIT_WORD_COUNT
        unit = ti.Vector([weights[address + i] for i in ti.static(range(INPUT_COUNT + OUTPUT_COUNT))])
        bias = weights[address + INPUT_COUNT + OUTPUT_COUNT + direction_index]
        for k in range(run_length):
            sums = ti.Vector([bias, unit[0] * inputs[k]])  # two, which halves the chain of dependent additions
            for i in ti.static(range(1, INPUT_COUNT)):
                sums[(i + 1) % 2] += unit[i] * inputs[i * run_length + k]
            activation = ti.select(sums.sum() > 0, sums.sum(), 0.0)
            for i in ti.static(range(OUTPUT_COUNT)):
                outputs[i * run_length + k] += unit[INPUT_COUNT + i] * activation
    return outputs
