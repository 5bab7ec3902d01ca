"""Analytic shapes: spheres, planes and point clouds."""

import attrs
import numpy as np
from attrs import field
from numpy.typing import ArrayLike

from tairt.core import limits, validation
from tairt.core.arrays import compute_bounds
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.core.validation import to_direction, to_positive, to_vector
from tairt.scene.base import SceneValue, prepare_fields
from tairt.scene.file_order import OrderedShape
from tairt.scene.scalar_field import ScalarField

# The default point radius is estimated from the distances between PROBE_COUNT points and MAX_SAMPLE_SIZE points.
PROBE_COUNT = 128
MAX_SAMPLE_SIZE = 8192


@attrs.frozen(eq=False, slots=False, field_transformer=prepare_fields)
class Sphere(SceneValue):
    """An analytic sphere with `center` (3,) and `radius` in object space. A transform can make it an ellipsoid."""

    center: Array = field(default=(0, 0, 0), converter=to_vector)
    radius: float = field(default=1, converter=to_positive)

    @property
    def bounds(self) -> Array:
        """The lower and upper corner (2, 3) of the AABB, in object space."""
        return np.array([self.center - self.radius, self.center + self.radius])


@attrs.frozen(eq=False, slots=False, field_transformer=prepare_fields)
class Plane(SceneValue):
    """An infinite plane through `point` (3,) with `normal` (3,), in object space."""

    point: Array = field(default=(0, 0, 0), converter=to_vector)
    normal: Array = field(default=(0, 1, 0), converter=to_direction)


@attrs.frozen(eq=False, slots=False, field_transformer=prepare_fields)
class Floor(Plane):
    """A shadow catcher: a world-space plane of which the camera sees only the shadows.

    The shadows fade out at the distance `radius` from `point`, and toward the border of the image.
    """

    radius: float = field(default=1e6, converter=to_positive)


@attrs.frozen(eq=False, slots=False, init=False)
class Points(OrderedShape):
    """A point cloud, rendered as spheres.

    xyz: the centers (N, 3), in object space.
    radius: a scalar or (N,). The default is just large enough to close a scanned surface.
    colors: (N, 3); floats are linear and integers are sRGB. They multiply the material's color.
    """

    xyz: Array = field(repr=False)
    radius: Array = field(repr=False)
    colors: Array | None = field(repr=False)
    is_fully_framed: bool = field(default=False, init=False, repr=False)  # Automatic framing excludes no outliers.
    scalars: ScalarField | None = field(default=None, init=False, repr=False)

    def __init__(self, xyz: ArrayLike, radius: ArrayLike | None = None, colors: ArrayLike | None = None) -> None:
        with error_context("xyz"):
            centers = validation.check_shape(validation.to_numeric_array(xyz), 3)
            point_count = len(centers)
            if point_count == 0:
                raise Error("expected at least one point, got 0")
            limits.check_limit(point_count, limits.MAX_PRIMITIVE_COUNT, "points")
            centers = validation.to_finite_array(centers)
        with error_context("radius"):
            radii = validation.to_finite_array(_estimate_radius(centers) if radius is None else radius)
            if radii.shape not in ((), (point_count,)):
                raise Error(f"expected one number or shape ({point_count},), got {radii.shape}")
            if radii.min() < 0:
                raise Error(f"a radius cannot be negative, got {radii.min():g}")
        with error_context("colors"):
            linear_colors = None if colors is None else validation.to_color_array(colors, point_count)
        self.__attrs_init__(centers, radii, linear_colors)

    @property
    def bounds(self) -> Array:
        """The lower and upper corner (2, 3) of an AABB that contains every sphere, in object space."""
        return compute_bounds(self.xyz) + np.array([[-1], [1]]) * self.radius.max()


def _estimate_radius(centers: Array) -> float:
    """Estimate the distance between neighboring points from a fixed-seed random sample of `centers` (N, 3)."""
    rng = np.random.default_rng(0)
    point_count = len(centers)
    sample = centers if point_count <= MAX_SAMPLE_SIZE else centers[rng.integers(point_count, size=MAX_SAMPLE_SIZE)]
    sample = np.unique(sample, axis=0)
    if len(sample) == 1:
        return 1.0
    probes = sample[rng.permutation(len(sample))[:PROBE_COUNT]]
    squared_distances = sum((probes[:, None, axis] - sample[:, axis]) ** 2 for axis in range(3))
    neighbor_ranks = np.minimum([6, 48], len(sample) - 1)
    near_distance, far_distance = np.median(np.sqrt(np.sort(squared_distances)[:, neighbor_ranks]), axis=0)

    # A ball with 8 times as many neighbors has 8 ** (1 / dimension) times the radius. That distinguishes curves,
    # surfaces and volumes.
    dimension = np.clip(np.log(8) / np.log(max(far_distance / near_distance, 1.01)), 1, 3)
    spacing = near_distance * min(1, MAX_SAMPLE_SIZE / point_count) ** (1 / dimension)
    return float(min(spacing * (0.6 if dimension < 2.5 else 0.35), np.ptp(sample, axis=0).max() / 25))
