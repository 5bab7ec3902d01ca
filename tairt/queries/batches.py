"""The arrays of a query: validated inputs, outputs, and their division into batches, which bounds working memory."""

import math
import reprlib
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.core.types import Array, ProgressCallback
from tairt.device.tensors import AnyArray, ArrayLibrary, select_library

MAX_BATCH_SIZE = 1 << 20  # rows
FIRST_BATCH_SIZE = 1 << 12  # for queries whose cost per row has no useful bound
MAX_BATCH_GROWTH = 16
BATCH_SECONDS = 0.2  # a launch cannot be interrupted
VIEWPOINT_SAMPLE_COUNT = 15


class OutputLayout(NamedTuple):
    dtype: DTypeLike
    row_shape: tuple[int, ...] = ()


def iterate_batches(row_count: int, progress: ProgressCallback | None, is_adaptive: bool = True) -> Iterator[slice]:
    """Cover `row_count` rows, and report each batch to `progress` once the caller has completed it.

    is_adaptive: start with a small batch, and choose the next sizes so that a batch takes about BATCH_SECONDS.
    """
    if progress and not callable(progress):
        raise Error(f"progress: expected a function that takes the completed fraction, got {reprlib.repr(progress)}")
    batch_size = min(FIRST_BATCH_SIZE, MAX_BATCH_SIZE) if is_adaptive else MAX_BATCH_SIZE
    start = 0
    while start < row_count:
        stop = min(start + batch_size, row_count)
        start_time = time.perf_counter()
        yield slice(start, stop)
        if is_adaptive:
            growth = min(BATCH_SECONDS / max(time.perf_counter() - start_time, 1e-6), MAX_BATCH_GROWTH)
            batch_size = min(max(int(batch_size * growth), FIRST_BATCH_SIZE), MAX_BATCH_SIZE)
        if progress:
            progress(stop / row_count)
        start = stop


def _convert_vectors(library: ArrayLibrary, value: Any) -> AnyArray:
    """Return `value` as an array (..., 3)."""
    try:
        array = library.convert(value)
    except Error:
        for index, row in enumerate(value if isinstance(value, list | tuple) else ()):
            if isinstance(row, list | tuple | np.ndarray) and len(row) != 3 and np.ndim(row[:1]) == 1:
                raise Error(f"expected 3 numbers in row {index}, got {reprlib.repr(row)}") from None
        raise
    if tuple(array.shape[-1:]) != (3,):
        raise Error(f"expected shape (..., 3), with 3 numbers in each row, got {tuple(array.shape)}")
    return array


def _unravel_indices(indices: AnyArray, shape: tuple[int, ...]) -> tuple[AnyArray, ...]:
    return tuple(indices // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape))


class QueryArrays:
    """The inputs of a query, broadcast against each other without a copy, and its outputs.

    vectors, scalars: by parameter name, of the shapes (..., 3) and (...).
    out: the user's array, or the user's earlier result with an array in each attribute, or None.

    Attributes:
        library: that of the results; PyTorch if any argument is a tensor.
        shape: the broadcast `...`.
        strides: of each input, the number of elements per row, or 0 if all rows share one value.
    """

    def __init__(self, arch: str, vectors: Mapping[str, object], scalars: Mapping[str, object], out: object) -> None:
        self._out = out
        first_output = next(iter(vars(out).values())) if hasattr(out, "__dataclass_fields__") else out
        self.library = select_library(arch, **vectors, **scalars, out=first_output)
        self._arrays = {}
        for name, value in {**vectors, **scalars}.items():
            with error_context(name):
                is_vector = name in vectors
                array = _convert_vectors(self.library, value) if is_vector else self.library.convert(value)[..., None]
                self._arrays[name] = array
        shapes = [tuple(array.shape[:-1]) for array in self._arrays.values()]
        try:
            self.shape = np.broadcast_shapes(*shapes)
        except ValueError:
            *names, last_name = self._arrays
            raise Error(f"the shapes of {', '.join(names)} and {last_name} do not broadcast: {shapes}") from None
        self.row_count = math.prod(self.shape)
        self.strides = [0 if math.prod(array.shape[:-1]) == 1 else array.shape[-1] for array in self._arrays.values()]

    def get_batch(self, name: str, batch: slice) -> AnyArray:
        """Return the input `name` with one row for each of `batch`, or one row in all if its stride is 0."""
        array = self._arrays[name]
        if math.prod(array.shape[:-1]) == 1:
            return array.reshape(1, -1)
        array = self.library.module.broadcast_to(array, (*self.shape, array.shape[-1]))
        if array.ndim == 2 or self.library.is_contiguous(array):
            return array.reshape(self.row_count, -1)[batch]
        indices = self.library.module.arange(batch.start, batch.stop, device=array.device)
        return array[_unravel_indices(indices, self.shape)]

    def check_range(self, name: str, batch: slice, rows: AnyArray, minimum: float, maximum: float) -> None:
        """Check that `rows`, the input `name` for `batch`, are in a range. An error names the first row that is not."""
        if minimum <= float(rows.min()) and float(rows.max()) <= maximum:
            return
        values = self.library.copy_to_host(self.library.cast(rows, np.float64))
        row_index = int(np.argmin(((values >= minimum) & (values <= maximum)).all(axis=1)))
        own_shape = tuple(self._arrays[name].shape[:-1])
        indices = _unravel_indices(batch.start + row_index, self.shape)[len(self.shape) - len(own_shape) :]
        own_indices = tuple(index % size for index, size in zip(indices, own_shape, strict=True))
        location = f" in row {own_indices[0] if len(own_indices) == 1 else own_indices}" if own_indices else ""
        row = values[row_index]
        text = validation.format_vector(row) if len(row) > 1 else f"{row[0]:g}"
        raise Error(f"{name}: expected numbers from {minimum:g} to {maximum:g}, got {text}{location}")

    def find_viewpoint(self, name: str) -> Array | None:
        """Return the median (3,) of a sample of the vectors `name`, or None if none of the sample is finite."""
        points = self._arrays[name]
        point_count = math.prod(points.shape[:-1])
        if point_count > 1:
            step = point_count // VIEWPOINT_SAMPLE_COUNT + 1
            indices = self.library.module.arange(0, point_count, step, device=points.device)
            points = points[_unravel_indices(indices, tuple(points.shape[:-1]))]
        points = self.library.copy_to_host(self.library.cast(points, np.float64)).reshape(-1, 3)
        points = points[np.isfinite(points).all(axis=1)]
        return np.sort(points, axis=0)[len(points) // 2] if len(points) else None

    def create_output(self, dtype: DTypeLike) -> AnyArray:
        """Return the array (...) of a query's only result, which is `out` if that is given."""
        return self._prepare_output("out", self._out, self._out is None, self.shape, dtype)

    def create_outputs(
        self, result_type: type, layouts: Mapping[str, OutputLayout], shape: tuple[int, ...] | None = None
    ) -> dict[str, AnyArray]:
        """Return an array for each attribute of `result_type` in `layouts`. They are those of `out` if that is given.

        shape: in place of `...`.
        """
        if self._out is not None:
            with error_context("out"):
                validation.check_type(self._out, result_type)
        leading_shape = self.shape if shape is None else shape
        return {
            name: self._prepare_output(
                f"out.{name}", getattr(self._out, name, None), self._out is None, leading_shape + row_shape, dtype
            )
            for name, (dtype, row_shape) in layouts.items()
        }

    def list_kernel_outputs(
        self, layouts: Mapping[str, OutputLayout], outputs: Mapping[str, AnyArray]
    ) -> list[AnyArray]:
        """Return `outputs` in the order of `layouts`, with an empty array for each that is absent."""
        return [
            outputs[name] if name in outputs else self.library.allocate((0,), layouts[name].dtype) for name in layouts
        ]

    def select_rows(self, output: AnyArray, batch: slice) -> AnyArray:
        """Return a view of the rows `batch` of `output`, whose shape starts with `...`."""
        return output.reshape(self.row_count, -1)[batch]

    def _prepare_output(
        self, name: str, array: object, is_new: bool, shape: tuple[int, ...], dtype: DTypeLike
    ) -> AnyArray:
        with error_context("results" if is_new else name):
            return self.library.allocate(shape, dtype) if is_new else self.library.check_output(array, shape, dtype)
