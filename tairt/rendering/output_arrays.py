"""The arrays that receive the outputs of one render: NumPy arrays, or tensors on the render's device."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.device.buffers import Buffer
from tairt.device.runtime import Runtime, ti
from tairt.device.tensors import NUMPY_LIBRARY, AnyArray, ArrayLibrary, TensorLibrary, select_library
from tairt.device.types import schedule_loop
from tairt.scene.settings import OUTPUT_TYPES

_Elements: Any = ti.types.ndarray(ndim=1)


@ti.kernel
def _copy_elements(source: _Elements, target: _Elements) -> None:
    schedule_loop(1 << 16)
    for index in range(target.shape[0]):
        target[index] = source[index]


def _select_output_library(arch: str, out: Mapping[str, AnyArray], as_tensors: bool) -> ArrayLibrary:
    library = select_library(arch, **{f"out[{name!r}]": array for name, array in out.items()})
    with error_context("as_tensors"):
        if library is not NUMPY_LIBRARY or not validation.to_boolean(as_tensors):
            return library
        try:
            torch = importlib.import_module("torch")
        except ImportError:
            raise Error("PyTorch is not installed; run `pip install torch`") from None
        if arch == "cuda" and not torch.cuda.is_available():
            raise Error("the renderer runs on cuda, and this PyTorch has no CUDA support")
    return TensorLibrary(torch.device("cuda:0" if arch == "cuda" else "cpu"))


class OutputArrays:
    """Creates the arrays (H, W) or (H, W, C) of a frame of `size` (width, height).

    names: the requested outputs. out: the user's arrays for some of them, which select the `library` of all.
    as_tensors: without a tensor in `out`, use tensors on the device of `runtime`.
    """

    def __init__(
        self,
        runtime: Runtime,
        size: tuple[int, int],
        names: Sequence[str] = (),
        out: Mapping[str, AnyArray] | None = None,
        as_tensors: bool = False,
    ) -> None:
        self.runtime = runtime
        self._shape = size[::-1]
        self._out = dict(out or {})
        self.library = _select_output_library(runtime.arch, self._out, as_tensors)
        for name, array in self._out.items():
            with error_context(f"out[{name!r}]"):
                if name not in names:
                    raise Error(f"the outputs are only {', '.join(names)}")
                self.library.check_output(array, self._shape + OUTPUT_TYPES[name].shape, OUTPUT_TYPES[name].base)
        self._host_arrays: dict[str, Array] = {}  # the destination of each buffer from `allocate_buffer`

    def allocate_buffer(self, name: str, dtype: np.dtype) -> Buffer:
        """Return a buffer with one `dtype` per pixel, to pass to `read_buffer`. Call this inside `Runtime.call`.

        For a NumPy array on the CPU, the buffer is the array's own memory.
        """
        memory = self.runtime.memory
        if self.library is not NUMPY_LIBRARY:
            return memory.allocate_array(int(np.prod(self._shape + dtype.shape)), dtype.base)
        self._host_arrays[name] = self._get_array(name, dtype)
        return memory.allocate_output(self._host_arrays[name])

    def read_buffer(self, name: str, buffer: Buffer, dtype: np.dtype) -> AnyArray:
        """Return the content of `buffer`, which has one `dtype` per pixel. It is in `out[name]` if that has `dtype`."""
        runtime = self.runtime
        if (array := self._host_arrays.pop(name, None)) is not None:
            return runtime.call(runtime.memory.download_array, buffer, array)
        if self.library is NUMPY_LIBRARY and name not in self._out:
            return runtime.call(runtime.memory.download_array, buffer).reshape(self._shape + dtype.shape)
        array = self._get_array(name, dtype)
        self.library.launch(runtime, lambda target: _copy_elements(buffer, target), [], [array])
        return array

    def store_array(self, name: str, values: AnyArray) -> AnyArray:
        """Return the output `name` with `values`, which are copied to `out[name]` if they are not there already."""
        if name not in self._out or self._out[name] is values:
            return values
        self._out[name][...] = values
        return self._out[name]

    def convert_table(self, table: Array) -> AnyArray:
        """Return the NumPy array `table` in `library`, on its device, with the same dtype."""
        if self.library is NUMPY_LIBRARY:
            return table
        return self.library.module.tensor(table, device=self.library.allocate((0,), table.dtype).device)

    def _get_array(self, name: str, dtype: np.dtype) -> AnyArray:
        if name in self._out and OUTPUT_TYPES[name] == dtype:
            return self._out[name]
        return self.library.allocate(self._shape + dtype.shape, dtype.base)
