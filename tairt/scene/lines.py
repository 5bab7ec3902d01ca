"""Lines and arrows: models of meshes and spheres that annotate a figure."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tairt.core import limits, transforms, validation
from tairt.core.arrays import compute_bounds
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.scene.instance import Model, Part
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Points
from tairt.scene.tubes import Segments, build_arrows, build_tubes

# The default number of sides is SIDE_COUNT_FACTOR / sqrt(the number of segments), within SIDE_COUNT_RANGE.
SIDE_COUNT_FACTOR = 3200
SIDE_COUNT_RANGE = (8, 64)
MAX_SIDE_COUNT = 256
LINE_RADIUS_FRACTION = 0.004  # Of the diagonal of the AABB.
ARROW_RADIUS_FRACTION = 0.035  # Of the median length.
ARROW_TRIANGLES_PER_SIDE = 6
HEAD_RADIUS_FACTOR = 2.5  # Times the shaft's radius.
HEAD_LENGTH_FACTOR = 2.8  # Times the head's radius.
MAX_HEAD_FRACTION = 0.5  # Of an arrow's length.


class GeneratedModel(Model):
    """Base class of the models whose parts are generated shapes without materials.

    Attribute: `source_count`, the number of points or arrows that `vertex_ids` refer to, even if some have no shape.
    """

    source_count: int

    def __init__(self, shapes: Iterable[Mesh | Points], source_count: int) -> None:
        super().__init__(tuple(Part(shape, None, transforms.IDENTITY) for shape in shapes))
        self.__dict__["source_count"] = source_count

    @property
    def bounds(self) -> Array:
        """The lower and upper corner (2, 3) of an AABB that contains every part, in object space."""
        shapes: list[Any] = [part.shape for part in self.parts]
        return compute_bounds(np.concatenate([shape.bounds for shape in shapes]))


def to_element_colors(value: Any) -> Array:
    """Convert one color to linear float32 (3,), or an array or a list of colors to (N, 3)."""
    if isinstance(value, list | tuple) and any(isinstance(item, str) for item in value):
        value = [validation.to_color(item) for item in value]
    elif isinstance(value, str) or np.isscalar(value):
        value = validation.to_color(value)
    colors = validation.to_numeric_array(value)
    if colors.ndim == 0 or colors.shape[-1] not in (3, 4):
        raise Error(
            f"expected one color or shape (N, 3), got {colors.shape}; tairt.colormap converts numbers to colors"
        )
    rows = colors.reshape(-1, colors.shape[-1])
    linear_colors = validation.to_color_array(rows, len(rows))
    return linear_colors[0] if colors.ndim == 1 else linear_colors


def _to_lengths(value: object) -> Array:
    """Convert one positive length to shape (), or an array of them to (N,)."""
    lengths = validation.to_finite_array(value)
    if (lengths <= 0).any():
        raise Error(f"expected positive numbers, got {lengths.min():g}")
    return lengths.ravel() if lengths.ndim else lengths


def broadcast_to_elements(values: Array, value_ndim: int, count: int, element_name: str) -> Array:
    """Return `count` rows, from one value with `value_ndim` dimensions or from as many rows."""
    if values.ndim == value_ndim:
        return np.broadcast_to(values, (count, *values.shape))
    if len(values) != count:
        raise Error(f"expected one, or one for each {element_name} ({count:,}), got {len(values):,}")
    return values


def _select_side_count(sides: int | None, element_count: float) -> int:
    if sides is None:
        return int(np.clip(SIDE_COUNT_FACTOR / math.sqrt(element_count), *SIDE_COUNT_RANGE))
    with error_context("sides"):
        return validation.to_integer(sides, 3, MAX_SIDE_COUNT)


def _to_polylines(value: Any) -> tuple[Array, Array]:
    """Convert one or several polylines to their concatenated points (N, 3), and the point count (M,) of each."""
    if isinstance(value, list | tuple) and value and validation.to_numeric_array(value[0]).ndim == 2:
        polylines = [validation.check_shape(validation.to_numeric_array(polyline), 3) for polyline in value]
        points = np.concatenate(polylines)
        point_counts = np.array([len(polyline) for polyline in polylines])
    else:
        array = validation.to_numeric_array(value)
        if array.ndim not in (2, 3) or array.shape[-1] != 3:
            raise Error(f"expected shape (N, 3) or (M, K, 3), or a list of arrays (K, 3), got {array.shape}")
        points = array.reshape(-1, 3)
        point_counts = np.full(len(array) if array.ndim == 3 else 1, array.shape[-2])
    if len(points) == 0 or point_counts.min() < 2:
        raise Error(f"expected at least 2 points in each line, got {point_counts.min(initial=len(points))}")
    return validation.to_finite_array(points), point_counts


def _connect_polylines(point_counts: Array, is_closed: bool) -> tuple[Array, Array]:
    """Return the point indices (S, 2) and the polyline (S,) of each segment, from the `point_counts` (M,)."""
    last_indices = point_counts.cumsum() - 1
    edges = np.arange(last_indices[-1] + 1)[:, None] + (0, 1)
    edges[last_indices, 1] = last_indices + 1 - point_counts
    polyline_indices = np.repeat(np.arange(len(point_counts)), point_counts - (not is_closed))
    return edges if is_closed else np.delete(edges, last_indices, axis=0), polyline_indices


def _to_edges(value: object, point_count: int) -> Array:
    edges = validation.check_shape(validation.to_numeric_array(value), 2)
    if edges.dtype.kind == "f" or len(edges) == 0:
        raise Error(f"expected at least one pair of integers, got shape {edges.shape} of {edges.dtype}")
    is_invalid = (edges < 0) | (edges >= point_count)
    if is_invalid.any():
        row, column = np.argwhere(is_invalid)[0]
        raise Error(f"edge {row} has the index {edges[row, column]}, but there are {point_count} points")
    return edges


def _distribute_values(
    values: Array, value_ndim: int, polyline_indices: Array, point_count: int
) -> tuple[Array | None, Array | None]:
    """Return `values` for each segment, or else for each point. The other result is None."""
    segment_count = len(polyline_indices)
    polyline_count = polyline_indices[-1] + 1
    if values.ndim == value_ndim or len(values) == segment_count:
        return broadcast_to_elements(values, value_ndim, segment_count, "segment"), None
    if len(values) == point_count:
        return None, values
    if len(values) == polyline_count:
        return values[polyline_indices], None
    counts = f"segment ({segment_count:,}), point ({point_count:,}) or polyline ({polyline_count:,})"
    raise Error(f"expected one, or one for each {counts}, got {len(values):,}")


class Lines(GeneratedModel):
    """Round tubes with round joints and ends. The `primitive` output is the index of a segment.

    points: in object space; a polyline (N, 3), M separate segments (M, 2, 3), M polylines (M, K, 3), or a list of
        polylines of any lengths.
    radius: in object space. The default is 0.4 % of the diagonal of the points' AABB.
    colors: floats are linear, and integers and strings such as "#ff8000" are sRGB. They multiply the material's color.
        `radius` and `colors` are one value, or one for each segment, point or polyline, in that order of precedence.
    point_colors: (N, 3); needed only where there are as many segments as points.
    edges: the point indices (S, 2) of the segments of a graph, instead of consecutive points.
    closed: connect the last point of each polyline to its first.
    sides: of a tube's cross section. The default is 64 for up to 2,500 segments, and falls to 10 for 100,000.
    """

    def __init__(
        self,
        points: ArrayLike,
        radius: ArrayLike | None = None,
        colors: ArrayLike | None = None,
        *,
        point_colors: ArrayLike | None = None,
        edges: ArrayLike | None = None,
        closed: bool = False,
        sides: int | None = None,
    ) -> None:
        with error_context("points"):
            positions, point_counts = _to_polylines(points)
        with error_context("closed"):
            closed = validation.to_boolean(closed)
        if edges is None:
            edges, polyline_indices = _connect_polylines(point_counts, closed)
        elif closed or len(point_counts) > 1:
            raise Error("edges needs points of shape (N, 3), and cannot be combined with closed")
        else:
            with error_context("edges"):
                edges = _to_edges(edges, len(positions))
            polyline_indices = np.zeros(len(edges), int)

        if radius is None:
            radius = LINE_RADIUS_FRACTION * math.dist(*compute_bounds(positions)) or 1.0
        with error_context("radius"):
            segment_radii, point_radii = _distribute_values(_to_lengths(radius), 0, polyline_indices, len(positions))
        radii = np.column_stack([segment_radii] * 2) if point_radii is None else point_radii[edges]  # type: ignore[list-item]
        color_arrays: tuple[Array | None, Array | None] = (None, None)
        if point_colors is not None:
            if colors is not None:
                raise Error("colors cannot be combined with point_colors")
            with error_context("point_colors"):
                color_arrays = (
                    None,
                    broadcast_to_elements(to_element_colors(point_colors), 1, len(positions), "point"),
                )
        elif colors is not None:
            with error_context("colors"):
                color_arrays = _distribute_values(to_element_colors(colors), 1, polyline_indices, len(positions))
        segments = Segments(positions, edges, polyline_indices, radii, *color_arrays)
        super().__init__(build_tubes(segments, _select_side_count(sides, len(edges))), len(positions))


class Arrows(GeneratedModel):
    """Round arrows from `origins` to `origins + scale * vectors`. The `primitive` output is the index of an arrow.

    origins, vectors: (N, 3) or (3,), in object space; they broadcast. A zero vector has no arrow.
    radius: that of the shaft, in object space. The default is 3.5 % of the median length.
    colors: floats are linear, and integers and strings such as "#ff8000" are sRGB. They multiply the material's color.
    head_radius, head_length: by default 2.5 and 7 times `radius`. An arrow that is shorter than two heads is scaled
        down as a whole. Like `radius` and `colors`, each is one value or one for each arrow.
    sides: of the cross section. The default is 64 for up to 270 arrows, and falls to 8 for 15,000.
    """

    def __init__(
        self,
        origins: ArrayLike,
        vectors: ArrayLike,
        radius: ArrayLike | None = None,
        colors: ArrayLike | None = None,
        *,
        scale: float = 1,
        head_radius: ArrayLike | None = None,
        head_length: ArrayLike | None = None,
        sides: int | None = None,
    ) -> None:
        with error_context("origins"):
            origins = validation.to_vector_array(validation.to_finite_array(origins), 3)
        with error_context("scale"):
            scale = validation.to_real(scale)
        with error_context("vectors"):
            vectors = validation.to_vector_array(validation.to_finite_array(vectors), 3) * scale
            try:
                origins, vectors = (array.reshape(-1, 3) for array in np.broadcast_arrays(origins, vectors))
            except ValueError:
                raise Error(f"the shape {vectors.shape} does not broadcast with {origins.shape} of origins") from None
            lengths = np.linalg.norm(validation.to_finite_array(vectors), axis=1)
            indices = np.flatnonzero(lengths)
            if len(indices) == 0:
                raise Error("expected at least one vector that is not zero")

        def to_dimension(name: str, value: ArrayLike | None, default: ArrayLike) -> Array:
            with error_context(name):
                return broadcast_to_elements(_to_lengths(default if value is None else value), 0, len(lengths), "arrow")

        radii = to_dimension("radius", radius, ARROW_RADIUS_FRACTION * np.median(lengths[indices]))
        head_radii = to_dimension("head_radius", head_radius, HEAD_RADIUS_FACTOR * radii)
        head_lengths = to_dimension("head_length", head_length, HEAD_LENGTH_FACTOR * head_radii)
        scale_factors = np.minimum(MAX_HEAD_FRACTION * lengths / head_lengths, 1)
        dimensions = np.column_stack([radii, head_radii, head_lengths]) * scale_factors[:, None]
        arrow_colors = None
        if colors is not None:
            with error_context("colors"):
                arrow_colors = broadcast_to_elements(to_element_colors(colors), 1, len(lengths), "arrow")
        side_count = _select_side_count(sides, len(indices) * (ARROW_TRIANGLES_PER_SIDE / 2) ** 2)
        limits.check_limit(
            ARROW_TRIANGLES_PER_SIDE * side_count * len(indices), limits.MAX_PRIMITIVE_COUNT, "triangles"
        )
        super().__init__([build_arrows(origins, vectors, dimensions, arrow_colors, side_count)], len(origins))
