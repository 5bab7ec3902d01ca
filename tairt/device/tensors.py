"""The array library of a call, NumPy or PyTorch, and launches on its arrays. PyTorch is never imported here."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tairt.core import validation
from tairt.core.errors import Error
from tairt.device.buffers import Buffer, DeviceArray
from tairt.device.runtime import Runtime

type AnyArray = Any  # a NumPy array or a PyTorch tensor


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


class ArrayLibrary:
    """NumPy. Its methods are the interface of both libraries, and take NumPy's dtypes.

    module: `numpy` or `torch`, for the functions that have the same signature in both.
    """

    module: Any = np

    def convert(self, value: object) -> AnyArray:
        """Return `value` as an array of integers or floats. An array of this library is not copied."""
        return validation.to_numeric_array(value)

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> AnyArray:
        """Return an uninitialized array."""
        return np.empty(shape, dtype)

    def cast(self, array: AnyArray, dtype: DTypeLike) -> AnyArray:
        """Return `array` with `dtype`, without a copy if it has that already."""
        with np.errstate(over="ignore"):
            return array.astype(dtype, copy=False)

    def is_contiguous(self, array: AnyArray) -> bool:
        return array.flags.c_contiguous

    def copy_to_host(self, array: AnyArray) -> np.ndarray:
        return array

    def check_output(self, array: object, shape: tuple[int, ...], dtype: DTypeLike) -> AnyArray:
        """Check that a kernel can write results of `shape` and `dtype` to the user's `array`, and return it."""
        actual = self._describe_array(array)
        expected = self._describe_array(self.allocate((0,), dtype))
        if actual != expected:
            raise Error(f"expected {expected}, got {actual}")
        output: AnyArray = array
        if tuple(output.shape) != shape:
            raise Error(f"expected shape {shape}, got {tuple(output.shape)}")
        if not self.is_contiguous(output):
            raise Error("expected a C-contiguous array")
        return output

    def launch[T](
        self, runtime: Runtime, function: Callable[..., T], inputs: Sequence[AnyArray], outputs: Sequence[AnyArray]
    ) -> T:
        """Call `function` in `Runtime.call` with a flat `Buffer` for each of `inputs`, and then for each of `outputs`.

        The `outputs` are contiguous, and hold the results on return. Their buffers start uninitialized.
        """

        def call_function() -> T:
            memory = runtime.memory
            output_buffers = [memory.allocate_output(output) for output in outputs]
            result = function(*map(memory.upload_array, inputs), *output_buffers)
            for buffer, output in zip(output_buffers, outputs, strict=True):
                memory.download_array(buffer, output)
            return result

        return runtime.call(call_function)

    def _describe_array(self, array: Any) -> str:
        if is_tensor(array):
            return f"a tensor of {array.dtype} on {array.device}{' that requires grad' * array.requires_grad}"
        if isinstance(array, np.ndarray):
            return f"a {'' if array.flags.writeable else 'read-only '}NumPy array of {array.dtype}"
        return type(array).__name__


class TensorLibrary(ArrayLibrary):
    """PyTorch, with tensors on `device`."""

    def __init__(self, device: Any) -> None:
        self.module = sys.modules["torch"]
        self._device = device

    def convert(self, value: Any) -> AnyArray:
        if not is_tensor(value):
            array = validation.to_numeric_array(value)
            return self.module.from_numpy(array.astype(np.float32 if array.dtype == np.float32 else float)).to(
                self._device
            )
        if value.is_complex() or value.dtype == self.module.bool or value.layout != self.module.strided:
            raise Error(f"expected a dense tensor of real numbers, got {value.dtype} with layout {value.layout}")
        if value.device != self._device:
            raise Error(f"the tensor is on {value.device}, and another argument is on {self._device}")
        return value.detach()

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> AnyArray:
        return self.module.empty(shape, dtype=self._convert_dtype(dtype), device=self._device)

    def cast(self, array: AnyArray, dtype: DTypeLike) -> AnyArray:
        return array.to(self._convert_dtype(dtype))

    def is_contiguous(self, array: AnyArray) -> bool:
        return array.is_contiguous()

    def copy_to_host(self, array: AnyArray) -> np.ndarray:
        return array.cpu().numpy()

    def launch[T](
        self, runtime: Runtime, function: Callable[..., T], inputs: Sequence[AnyArray], outputs: Sequence[AnyArray]
    ) -> T:
        if self._device.type == "cpu":
            return super().launch(runtime, function, *([item.numpy() for item in group] for group in (inputs, outputs)))
        tensors = [tensor.contiguous() for tensor in inputs] + list(outputs)

        def call_function() -> T:
            result = function(*map(self._get_device_buffer, tensors))
            runtime.synchronize()
            return result

        self.module.cuda.current_stream(self._device).synchronize()  # Taichi launches on the default stream
        return runtime.call(call_function)

    def _get_device_buffer(self, tensor: Any) -> Buffer:
        dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
        # An empty tensor has no address, and Taichi requires one. The placeholder is never accessed.
        tensor = tensor if tensor.numel() else tensor.new_empty(1)
        return DeviceArray(tensor.data_ptr(), tensor.numel(), dtype)

    def _convert_dtype(self, dtype: DTypeLike) -> Any:
        return getattr(self.module, np.dtype(dtype).name)


NUMPY_LIBRARY = ArrayLibrary()


def select_library(arch: str, /, **arguments: Any) -> ArrayLibrary:
    """Return PyTorch on the device of the first tensor among `arguments`, or NumPy if there is none."""
    for name, value in arguments.items():
        if is_tensor(value):
            if value.device.type != "cpu" and (arch, str(value.device)) != ("cuda", "cuda:0"):
                device_name = "cuda:0" if arch == "cuda" else arch
                raise Error(f"{name}: the tensor is on {value.device}, and the renderer runs on {device_name}")
            return TensorLibrary(value.device)
    return NUMPY_LIBRARY
