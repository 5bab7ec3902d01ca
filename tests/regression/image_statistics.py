"""Estimate an image from independent renders, and compare two estimates with z-tests.

The samples within one render are stratified, not independent. The unit of observation is therefore a complete render
of SAMPLES_PER_RENDER samples per pixel, and variances are measured across seeds.
"""

from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

REFERENCE_DIRECTORY = Path(__file__).parent / "references"
SAMPLES_PER_RENDER = 64
# The probability that one z-test of a correct image fails, over all of its pixels and channels.
SIGNIFICANCE_LEVEL = 1e-6
# Differences that are not sampling noise: the references' float16 rounding, and the arithmetic of other processors.
RELATIVE_TOLERANCE = 2e-3
ABSOLUTE_TOLERANCE = 1e-4
MAX_NOISE_RATIO = 2


class Estimate(NamedTuple):
    """The mean and the standard deviation of an array over `render_count` independent renders."""

    mean: np.ndarray
    standard_deviation: np.ndarray
    render_count: int

    @classmethod
    def from_renders(cls, values):
        return cls(values.mean(axis=0), values.std(axis=0, ddof=1), len(values))


class ImageEstimate(NamedTuple):
    """Estimates of linear RGBA: of each pixel (H, W, 4), and of the average over the image (4,)."""

    pixels: Estimate
    average: Estimate


def estimate_image(renderer, integrator, seeds):
    frames = [
        renderer.render(integrator=integrator, samples=SAMPLES_PER_RENDER, seed=seed, pixel_filter="box")
        for seed in seeds
    ]
    images = np.array([np.dstack([frame.color, frame.alpha]) for frame in frames], np.float64)
    return ImageEstimate(Estimate.from_renders(images), Estimate.from_renders(images.mean(axis=(1, 2))))


def get_reference_path(scene_name, integrator):
    return REFERENCE_DIRECTORY / f"{scene_name}.{integrator}.npz"


def save_reference(path, estimate):
    np.savez_compressed(
        path,
        pixels=np.array([estimate.pixels.mean, estimate.pixels.standard_deviation], np.float16),
        average=np.array([estimate.average.mean, estimate.average.standard_deviation]),
        render_count=estimate.pixels.render_count,
    )


def load_reference(path):
    with np.load(path) as arrays:
        render_count = int(arrays["render_count"])
        return ImageEstimate(*(Estimate(*arrays[name].astype(float), render_count) for name in ImageEstimate._fields))


def run_z_test(actual, reference):
    """Return a description of the largest significant difference between two estimates, or None if there is none."""
    # A rare bright path inflates the variance of only the estimate that contains it. The larger of the two variances
    # keeps the test valid for such heavy-tailed pixels.
    standard_error = np.sqrt(
        np.maximum(actual.standard_deviation, reference.standard_deviation) ** 2 / actual.render_count
        + reference.standard_deviation**2 / reference.render_count
    )
    difference = np.abs(actual.mean - reference.mean) - RELATIVE_TOLERANCE * reference.mean - ABSOLUTE_TOLERANCE
    z_scores = difference / np.maximum(standard_error, 1e-12)
    # The Sidak correction for the number of simultaneous tests, as in Mitsuba 3.
    corrected_level = -np.expm1(np.log1p(-SIGNIFICANCE_LEVEL) / z_scores.size)
    z_limit = -NormalDist().inv_cdf(corrected_level / 2)
    is_rejected = ~(z_scores <= z_limit)  # NaN is rejected too.
    if not is_rejected.any():
        return None
    index = tuple(map(int, np.unravel_index(z_scores.argmax(), z_scores.shape)))
    return (
        f"{is_rejected.sum()} of {is_rejected.size} values exceed z = {z_limit:.1f}; at index {index}, "
        f"got {actual.mean[index]:.5f}, expected {reference.mean[index]:.5f}, z = {z_scores[index]:.3g}"
    )


def check_noise(actual, reference):
    """Return a description of excess noise, which could hide a bias from the z-tests, or None if there is none."""
    tolerance = RELATIVE_TOLERANCE * reference.mean + ABSOLUTE_TOLERANCE
    ratios = (actual.standard_deviation + tolerance) / (reference.standard_deviation + tolerance)
    ratio = np.quantile(ratios[..., :3], 0.75)
    return None if ratio <= MAX_NOISE_RATIO else f"the standard deviation is {ratio:.1f} times that of the reference"


def compare_images(actual, reference):
    """Return the description of each failed test by its name: "pixels", "average" or "noise"."""
    results = {
        "pixels": run_z_test(actual.pixels, reference.pixels),
        "average": run_z_test(actual.average, reference.average),
        "noise": check_noise(actual.pixels, reference.pixels),
    }
    return {name: description for name, description in results.items() if description}
