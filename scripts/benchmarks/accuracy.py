"""Checks that tairt and a peer computed the same result."""

import numpy as np

import tairt
from tairt.core.types import Array

MIN_AGREEMENT = 0.999  # The peers miss a few rays at triangle edges.


def check_agreement(distances: Array, peer_distances: Array) -> float:
    """Return the fraction of rays with the same hit distance. Raise `Error` if it is below MIN_AGREEMENT."""
    fraction = float(np.isclose(np.ravel(distances), np.ravel(peer_distances), rtol=1e-3, atol=0).mean())
    if fraction < MIN_AGREEMENT:
        raise tairt.Error(f"only {fraction:.2%} of the hit distances agree; expected at least {MIN_AGREEMENT:.1%}")
    return fraction


def compute_relative_mse(squared_errors: Array, reference: Array) -> float:
    """Return the mean of `squared_errors` relative to the squared `reference` image, regularized for dark pixels."""
    return float((squared_errors / (reference**2 + 0.01)).mean())
