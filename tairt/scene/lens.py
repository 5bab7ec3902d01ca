"""The lens models, which map directions in camera space to the normalized coordinates that `Camera.K` maps to pixels.

Before distortion, those coordinates are:

    pinhole           (x / z, y / z)
    fisheye           the angle from the optical axis, in radians, along (x, y)
    equirectangular   the longitude from z toward x, and the latitude toward y, in radians
    equal_area        that longitude, and the sine of that latitude
"""

import math
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from tairt.core import validation
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.scene.distortion import Coefficients, ValidRange, distort_points, find_valid_range, undistort_points


class LensModel(StrEnum):
    PINHOLE = "pinhole"
    FISHEYE = "fisheye"
    EQUIRECTANGULAR = "equirectangular"
    EQUAL_AREA = "equal_area"


# The largest normalized coordinates of each panoramic model.
PANORAMA_HALF_EXTENTS = {LensModel.EQUIRECTANGULAR: (math.pi, math.pi / 2), LensModel.EQUAL_AREA: (math.pi, 1.0)}
PANORAMA_TOLERANCE = 1e-6  # relative; the image's border is valid despite rounding
MAX_PINHOLE_RADIUS = 300.0  # with distortion: 89.8 degrees, up to which the Jacobian's determinant fits in float32
# The field of `Coefficients` for each element of `Camera.distortion`, and the lengths that it may have.
COEFFICIENT_NAMES = {
    LensModel.PINHOLE: ("n1", "n2", "p1", "p2", "n3", "d1", "d2", "d3", "s1", "s2", "s3", "s4", "n4"),
    LensModel.FISHEYE: ("n1", "n2", "n3", "n4", "p1", "p2", "s1", "s3"),
}
COEFFICIENT_COUNTS = {LensModel.PINHOLE: (4, 5, 8, 12, 13), LensModel.FISHEYE: (4, 8)}
TILTED_COEFFICIENT_COUNT = 14


def to_lens_model(value: object) -> LensModel:
    return LensModel(validation.to_choice(value, *(model.value for model in LensModel)))


def to_distortion(value: object) -> Array:
    """Convert None, a vector, or one of OpenCV's row and column vectors to coefficients (N,)."""
    coefficients = validation.to_finite_array(() if value is None else value)
    if coefficients.size and coefficients.size not in coefficients.shape:
        raise Error(f"expected a vector of coefficients, got shape {coefficients.shape}")
    coefficients = coefficients.ravel()
    if len(coefficients) == TILTED_COEFFICIENT_COUNT:
        if coefficients[-2:].any():
            raise Error(f"a tilted sensor is not supported, got (tauX, tauY) = {tuple(coefficients[-2:].tolist())}")
        return coefficients[:-2]
    return coefficients


def check_coefficient_count(model: LensModel, count: int) -> None:
    counts = COEFFICIENT_COUNTS.get(model, ())
    if count and count not in counts:
        expected = f"{', '.join(map(str, counts[:-1]))} or {counts[-1]}" if counts else "no"
        raise Error(f"expected {expected} coefficients for the model {model}, got {count}")


class Lens(NamedTuple):
    """A lens model and its distortion. Directions and coordinates outside its valid range give NaN."""

    model: LensModel
    coefficients: Coefficients

    @classmethod
    def from_distortion(cls, model: LensModel, distortion: Array) -> "Lens":
        """Create a lens from coefficients (N,) in the order of `Camera.distortion`."""
        names = COEFFICIENT_NAMES.get(model, ())
        return cls(model, Coefficients(**dict(zip(names, distortion.tolist(), strict=False))))

    @property
    def valid_range(self) -> ValidRange:
        return find_valid_range(self.coefficients, MAX_PINHOLE_RADIUS if self.model == LensModel.PINHOLE else math.pi)

    def project_directions(self, directions: Array) -> Array:
        """Map camera-space `directions` (..., 3) of any length to normalized coordinates (..., 2)."""
        x, y, z = np.moveaxis(directions, -1, 0)
        if self.model == LensModel.PINHOLE:
            coordinates = directions[..., :2] / np.where(z > 0, z, np.nan)[..., None]
        elif self.model == LensModel.FISHEYE:
            azimuths = np.arctan2(y, x)
            coordinates = np.arctan2(np.hypot(x, y), z)[..., None] * np.stack([np.cos(azimuths), np.sin(azimuths)], -1)
        else:
            latitudes = np.arctan2(y, np.hypot(x, z))
            heights = latitudes if self.model == LensModel.EQUIRECTANGULAR else np.sin(latitudes)
            coordinates = np.stack([np.arctan2(x, z), heights], axis=-1)
        if any(self.coefficients):
            coordinates = distort_points(coordinates, self.coefficients, self.valid_range)
        is_valid = np.asarray(directions.any(axis=-1) & np.isfinite(directions).all(axis=-1))
        return np.where(is_valid[..., None], coordinates, np.nan)

    def unproject_coordinates(self, coordinates: Array) -> Array:
        """Map normalized `coordinates` (..., 2) to unit directions (..., 3) in camera space."""
        if any(self.coefficients):
            coordinates = undistort_points(coordinates, self.coefficients, self.valid_range)
        x, y = np.moveaxis(coordinates, -1, 0)
        if self.model == LensModel.PINHOLE:
            return np.stack([x, y, np.ones_like(x)], axis=-1) / np.sqrt(x * x + y * y + 1)[..., None]
        if self.model == LensModel.FISHEYE:
            angles = np.hypot(x, y)
            scales = np.sinc(angles / math.pi)
            directions = np.stack([x * scales, y * scales, np.cos(angles)], axis=-1)
            is_valid = angles <= math.pi
        else:
            latitudes = y if self.model == LensModel.EQUIRECTANGULAR else np.arcsin(np.clip(y, -1, 1))
            directions = np.stack([np.sin(x) * np.cos(latitudes), np.sin(latitudes), np.cos(x) * np.cos(latitudes)], -1)
            is_valid = (np.abs(coordinates) / PANORAMA_HALF_EXTENTS[self.model] <= 1 + PANORAMA_TOLERANCE).all(axis=-1)
        return np.where(is_valid[..., None], directions, np.nan)
