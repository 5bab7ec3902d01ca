"""The calls to NVIDIA's driver library that Taichi does not expose.

Taichi uses the primary context of device 0 and the default stream. These calls use the same two, so they are ordered
with its kernel launches.
"""

import ctypes
import sys

from tairt.core.errors import Error

CUDA_ERROR_OUT_OF_MEMORY = 2


class DeviceMemoryError(Exception):
    """The GPU has too little free memory."""


class CudaDriver:
    """Each method except `make_context_current` requires a current context. Addresses and sizes are in bytes.

    A failed allocation raises DeviceMemoryError, and any other failure raises Error.
    """

    def __init__(self) -> None:
        self._library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        context = ctypes.c_uint64()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.addressof(context), 0)
        self._context = context.value

    def make_context_current(self) -> None:
        """Bind the context to the calling thread. Taichi does this only for launches."""
        self._call("cuCtxSetCurrent", self._context)

    def get_memory_info(self) -> tuple[int, int]:
        """Return the free size and the total size of device memory."""
        free_size = ctypes.c_size_t()
        total_size = ctypes.c_size_t()
        self._call("cuMemGetInfo_v2", ctypes.addressof(free_size), ctypes.addressof(total_size))
        return free_size.value, total_size.value

    def allocate_memory(self, size: int) -> int:
        address = ctypes.c_uint64()
        self._call("cuMemAlloc_v2", ctypes.addressof(address), size)
        return address.value

    def free_memory(self, address: int) -> None:
        self._call("cuMemFree_v2", address)

    def clear_memory(self, address: int, size: int) -> None:
        self._call("cuMemsetD8_v2", address, 0, size)

    def copy_to_device(self, device_address: int, host_address: int, size: int) -> None:
        self._call("cuMemcpyHtoD_v2", device_address, host_address, size)

    def copy_to_host(self, host_address: int, device_address: int, size: int) -> None:
        """Copy after all earlier launches have completed."""
        self._call("cuMemcpyDtoH_v2", host_address, device_address, size)

    def copy_on_device(self, target_address: int, source_address: int, size: int) -> None:
        self._call("cuMemcpyDtoD_v2", target_address, source_address, size)

    def _call(self, function_name: str, *arguments: int) -> None:
        status = getattr(self._library, function_name)(*map(ctypes.c_uint64, arguments))
        if status == CUDA_ERROR_OUT_OF_MEMORY:
            raise DeviceMemoryError(f"{function_name} failed")
        if status:
            status_name = ctypes.c_char_p()
            self._library.cuGetErrorName(status, ctypes.byref(status_name))
            raise Error(f"the CUDA driver failed in {function_name}: {(status_name.value or b'').decode()} ({status})")
