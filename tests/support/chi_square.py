"""A chi-square test of whether sampled directions follow a pdf over the unit sphere."""

import numpy as np

# The histogram has bins of equal solid angle, over z and the azimuth.
Z_BIN_COUNT = 12
AZIMUTH_BIN_COUNT = 24
INTEGRATION_STEP_COUNT = 24  # per bin and axis
MIN_EXPECTED_COUNT = 10  # Bins with a smaller expected count are pooled.
MAX_Z_SCORE = 3.7  # p = 0.0001


def generate_uniform_samples(count):
    """Return seeded uniform samples in [0, 1), float32 (count, 3)."""
    return np.random.default_rng(7).random((count, 3), np.float32)


def _compute_midpoints(bin_count):
    """Return the midpoints of the integration steps over [-1, 1]."""
    step_count = bin_count * INTEGRATION_STEP_COUNT
    return (np.arange(step_count) + 0.5) / step_count * 2 - 1


def _integrate_pdf(pdf):
    """Return the probability of each bin, flattened."""
    z, azimuth = np.meshgrid(
        _compute_midpoints(Z_BIN_COUNT), np.pi * _compute_midpoints(AZIMUTH_BIN_COUNT), indexing="ij"
    )
    sin_theta = np.sqrt(1 - z * z)
    directions = np.dstack([sin_theta * np.cos(azimuth), sin_theta * np.sin(azimuth), z]).reshape(-1, 3)
    values = pdf(directions.astype(np.float32))
    means = values.reshape(Z_BIN_COUNT, INTEGRATION_STEP_COUNT, AZIMUTH_BIN_COUNT, -1).mean(axis=(1, 3))
    return means.ravel() * 4 * np.pi / means.size


def assert_chi_square_fit(directions, pdf, sample_count=None):
    """Assert that the unit vectors `directions` (N, 3) follow `pdf`, a function of such an array.

    sample_count: the number of samples, including the invalid ones that `directions` omits. The default is N.
    """
    expected = _integrate_pdf(pdf) * (sample_count or len(directions))
    x, y, z = directions.T
    bin_counts = (Z_BIN_COUNT, AZIMUTH_BIN_COUNT)
    observed = np.histogram2d(z.clip(-1, 1), np.arctan2(y, x) / np.pi, bin_counts, [[-1, 1]] * 2)[0].ravel()

    is_pooled = expected < MIN_EXPECTED_COUNT
    observed, expected = (
        np.append(counts[~is_pooled], counts[is_pooled].sum() + MIN_EXPECTED_COUNT) for counts in (observed, expected)
    )
    degrees_of_freedom = len(expected)
    assert degrees_of_freedom > 4
    chi_square = ((observed - expected) ** 2 / expected).sum()
    # The Wilson-Hilferty transformation of the statistic to a standard normal variable.
    variance = 2 / (9 * degrees_of_freedom)
    z_score = ((chi_square / degrees_of_freedom) ** (1 / 3) - 1 + variance) / np.sqrt(variance)
    assert z_score < MAX_Z_SCORE, f"z = {z_score:.1f} with {degrees_of_freedom} degrees of freedom"
