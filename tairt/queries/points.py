"""The queries at points: the closest surface point, the winding number, and the signed distance from those two."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tairt.core.types import ProgressCallback
from tairt.device.buffers import Buffer
from tairt.device.tensors import AnyArray
from tairt.queries.batches import OutputLayout, QueryArrays, iterate_batches
from tairt.queries.closest_kernels import ClosestPointParams, search_closest_points
from tairt.queries.expansion_trees import build_expansions
from tairt.queries.instance_frames import upload_frames
from tairt.queries.point_order import order_points
from tairt.queries.query_scene import QueryScene, get_table, upload_primitive_ids
from tairt.queries.winding_kernels import INSIDE_THRESHOLD, WindingParams, compute_winding_numbers

MAX_COORDINATE = 1e15  # a squared distance fits in float32
CLOSEST_POINT_LAYOUTS = {
    "position": OutputLayout(np.float64, (3,)),
    "distance": OutputLayout(np.float32),
    "instance": OutputLayout(np.int32),
    "primitive": OutputLayout(np.int32),
    "barycentric": OutputLayout(np.float32, (2,)),
}


class WindingTolerances(NamedTuple):
    """The fields of `WindingParams`."""

    max_ratio: float
    margin: float = 0


# The side of a surface needs less accuracy than the winding number, except where that is near the threshold.
SIDE_TOLERANCES = WindingTolerances(max_ratio=1 / 1.5, margin=0.06)


@dataclass(frozen=True, eq=False)
class ClosestPoints:
    """The result of `Renderer.find_closest_points`. The query points have the shape (..., 3).

    Attributes:
        position: (..., 3) float64, the closest point of any surface, in world space; inf if none is in range.
        distance: (...) float32, in world units; inf if none is in range.
        instance, primitive: (...) int32, as in `Hits`; -1 if none is in range.
        barycentric: (..., 2) float32, the weights of the face's second and third vertex; 0 for other shapes.
    """

    position: AnyArray
    distance: AnyArray
    instance: AnyArray
    primitive: AnyArray
    barycentric: AnyArray

    @property
    def found(self) -> AnyArray:
        """Return whether a surface is within `max_distance` of each point: (...) bool."""
        return self.instance >= 0


def _iterate_points(arrays: QueryArrays, progress: ProgressCallback | None) -> Iterator[tuple[slice, AnyArray]]:
    """Yield each batch, and its validated points (N, 3) float64."""
    library = arrays.library
    for batch in iterate_batches(arrays.row_count, progress):
        points = library.cast(arrays.get_batch("points", batch), np.float64)
        arrays.check_range("points", batch, points, -MAX_COORDINATE, MAX_COORDINATE)
        yield batch, library.module.broadcast_to(points, (batch.stop - batch.start, 3))


def _load_max_distances(arrays: QueryArrays, batch: slice) -> AnyArray:
    max_distances = arrays.library.cast(arrays.get_batch("max_distance", batch), np.float32)
    arrays.check_range("max_distance", batch, max_distances, 0, math.inf)
    return max_distances


def _search_points(scene: QueryScene, order: Buffer, points: Buffer, max_distances: Buffer, *outputs: Buffer) -> None:
    """Write `outputs`, the attributes of `ClosestPoints`. If `position` has no rows, only `distance` is written."""
    tlas = scene.tlas
    params = ClosestPointParams.pack(
        **tlas.get_traversal_root(includes_floors=False),
        max_distance_stride=max_distances.shape[0] > 1,
        has_details=outputs[0].shape[0] > 1,
    )
    frames = get_table(tlas, upload_frames)
    param_words = scene.runtime.memory.upload_array(params.view(np.int32))
    tables = (get_table(tlas, upload_primitive_ids), frames.records, frames.anchors)
    search_closest_points(
        tlas.heap.field, frames.is_anisotropic, param_words, *tables, order, points, max_distances, *outputs
    )


def _sum_windings(
    scene: QueryScene, tolerances: WindingTolerances, order: Buffer, points: Buffer, output: Buffer
) -> None:
    tlas = scene.tlas
    params = WindingParams.pack(**tlas.get_traversal_root(includes_floors=False), **tolerances._asdict())
    frames = get_table(tlas, upload_frames)
    tables = (get_table(tlas, build_expansions).ranges, frames.records, frames.anchors)
    param_words = scene.runtime.memory.upload_array(params.view(np.int32))
    compute_winding_numbers(tlas.heap.field, frames.is_anisotropic, param_words, *tables, order, points, output)


def _is_inside(winding_numbers: AnyArray) -> AnyArray:
    return abs(winding_numbers) > INSIDE_THRESHOLD


def _launch_ordered(
    scene: QueryScene,
    arrays: QueryArrays,
    function: Callable[..., None],
    inputs: list[AnyArray],
    outputs: list[AnyArray],
) -> None:
    """Call `function` with `order_points` of `inputs[0]`, and the buffers of the other `inputs` and `outputs`."""

    def launch_kernels(points: Buffer, *buffers: Buffer) -> None:
        function(*order_points(scene.tlas, points), *buffers)

    arrays.library.launch(scene.runtime, launch_kernels, inputs, outputs)


def find_closest_points(scene: QueryScene, arrays: QueryArrays, progress: ProgressCallback | None) -> ClosestPoints:
    outputs = arrays.create_outputs(ClosestPoints, CLOSEST_POINT_LAYOUTS)
    for batch, points in _iterate_points(arrays, progress):
        inputs = [points, _load_max_distances(arrays, batch)]
        batch_outputs = [arrays.select_rows(output, batch) for output in outputs.values()]
        _launch_ordered(scene, arrays, partial(_search_points, scene), inputs, batch_outputs)
    return ClosestPoints(**outputs)


def compute_winding_number(
    scene: QueryScene, arrays: QueryArrays, accuracy: float, progress: ProgressCallback | None
) -> AnyArray:
    output = arrays.create_output(np.float32)
    sum_windings = partial(_sum_windings, scene, WindingTolerances(1 / accuracy))
    for batch, points in _iterate_points(arrays, progress):
        _launch_ordered(scene, arrays, sum_windings, [points], [arrays.select_rows(output, batch)])
    return output


def test_containment(scene: QueryScene, arrays: QueryArrays, progress: ProgressCallback | None) -> AnyArray:
    output = arrays.create_output(bool)
    for batch, points in _iterate_points(arrays, progress):
        winding_numbers = arrays.library.allocate((len(points), 1), np.float32)
        _launch_ordered(scene, arrays, partial(_sum_windings, scene, SIDE_TOLERANCES), [points], [winding_numbers])
        arrays.select_rows(output, batch)[...] = _is_inside(winding_numbers)
    return output


def compute_signed_distance(scene: QueryScene, arrays: QueryArrays, progress: ProgressCallback | None) -> AnyArray:
    def search_and_sum(
        order: Buffer, points: Buffer, max_distances: Buffer, windings: Buffer, *outputs: Buffer
    ) -> None:
        _sum_windings(scene, SIDE_TOLERANCES, order, points, windings)
        _search_points(scene, order, points, max_distances, *outputs)

    module = arrays.library.module
    output = arrays.create_output(np.float32)
    for batch, points in _iterate_points(arrays, progress):
        distances = arrays.library.allocate((len(points), 1), np.float32)  # `output` may be the array `max_distance`
        max_distances = _load_max_distances(arrays, batch)
        winding_numbers = arrays.library.allocate((len(points), 1), np.float32)
        outputs = arrays.list_kernel_outputs(CLOSEST_POINT_LAYOUTS, {"distance": distances})
        _launch_ordered(scene, arrays, search_and_sum, [points, max_distances], [winding_numbers, *outputs])
        clamped = module.minimum(distances, max_distances)
        arrays.select_rows(output, batch)[...] = module.where(_is_inside(winding_numbers), -clamped, clamped)
    return output
