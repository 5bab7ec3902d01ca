"""Flat arrays that kernels take as arguments, and the one owner of their memory on each back end.

`ti.ndarray` is not used: it frees its memory in `__del__`, which aborts the process on a thread without a CUDA context.
"""

import ctypes
import gc
import math
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tairt.core.types import Array
from tairt.device.cuda_driver import CudaDriver, DeviceMemoryError
from tairt.device.range_allocator import RangeAllocator

type Buffer = Any  # a flat NumPy array on the CPU, and a DeviceArray on CUDA

ALIGNMENT_BYTES = 256
MIN_CHUNK_BYTES = 32 << 20
HEADROOM_BYTES = 16 << 20  # left free for Taichi's kernel code and launch arguments
MAX_IDLE_FRACTION = 1 / 8  # of device memory, that the pool retains in unused chunks


class HostMemory:
    """The CPU back end's buffers, which are NumPy arrays. Its methods are the interface of both back ends."""

    def allocate_array(self, count: int, dtype: DTypeLike) -> Buffer:
        """Return an uninitialized buffer of max(`count`, 1) elements."""
        return np.empty(max(count, 1), dtype)

    def allocate_zeros(self, count: int, dtype: DTypeLike) -> Buffer:
        return np.zeros(max(count, 1), dtype)

    def allocate_output(self, destination: Array) -> Buffer:
        """Return a buffer for results that `download_array` then stores in the C-contiguous array `destination`."""
        return destination.reshape(-1) if destination.size else self.allocate_array(1, destination.dtype)

    def upload_array(self, array: Array) -> Buffer:
        """Return a buffer with the elements of `array` in C order. It may share memory with `array`."""
        return np.ascontiguousarray(array).reshape(-1)

    def download_array(self, buffer: Buffer, destination: Array | None = None) -> Array:
        """Return the elements of `buffer`, which they may share memory with.

        destination: the argument of the `allocate_output` call that returned `buffer`.
        """
        return buffer if destination is None else destination

    def write_bytes(self, address: int, array: Array) -> None:
        """Copy the C-contiguous `array` to the byte address `address` of a Taichi field."""
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def copy_bytes(self, target_address: int, source_address: int, size: int) -> None:
        """Copy `size` bytes between two Taichi fields."""
        ctypes.memmove(target_address, source_address, size)

    def require_free_memory(self, size: int) -> None:
        """Raise an error unless `size` bytes can be allocated. Taichi does not recover from a failed allocation."""
        np.empty(size, np.uint8)

    def make_context_current(self) -> None:
        """Prepare the calling thread for calls to this object and to Taichi."""

    def trim_pool(self) -> None:
        """Return excess unused memory to the system."""


class DeviceArray:
    """A flat array in a range of the memory pool.

    Taichi passes a NumPy array to a kernel without a copy if its data pointer is a device address. This class has the
    attributes that Taichi reads for that, and no others, so the host cannot dereference the address.
    """

    __class__ = np.ndarray  # type: ignore[assignment]
    flags = SimpleNamespace(c_contiguous=True)

    def __init__(self, address: int, count: int, dtype: np.dtype) -> None:
        self.address = address
        self.dtype = dtype
        self.shape = (count,)
        self.nbytes = count * dtype.itemsize
        self.ctypes = SimpleNamespace(data=address)


@dataclass(eq=False)
class _Chunk:
    """One allocation from the driver. `ranges` holds byte offsets from `address`."""

    address: int
    size: int
    ranges: RangeAllocator = field(default_factory=RangeAllocator)


class CudaMemoryPool(HostMemory):
    """Suballocates buffers from chunks of device memory, which it retains between calls.

    The garbage collector only marks a buffer's range as free; the driver is called by the methods alone. A range can
    be reused at once, because all launches and copies run in order on one stream.
    """

    def __init__(self) -> None:
        self._driver = CudaDriver()
        self._driver.make_context_current()
        self._chunks: list[_Chunk] = []
        self.total_size = self._driver.get_memory_info()[1]

    def allocate_array(self, count: int, dtype: DTypeLike) -> Buffer:
        dtype = np.dtype(dtype)
        count = max(count, 1)
        size = -(-count * dtype.itemsize // ALIGNMENT_BYTES) * ALIGNMENT_BYTES
        for chunk in self._chunks:
            offset = chunk.ranges.find_free_range(size)
            if offset + size <= chunk.size:
                break
        else:
            chunk = self._allocate_chunk(max(size, MIN_CHUNK_BYTES))
            offset = 0
        buffer = DeviceArray(chunk.address + offset, count, dtype)
        chunk.ranges.reserve_range(offset, size, buffer)
        return buffer

    def allocate_zeros(self, count: int, dtype: DTypeLike) -> Buffer:
        buffer = self.allocate_array(count, dtype)
        self._driver.clear_memory(buffer.address, buffer.nbytes)
        return buffer

    def allocate_output(self, destination: Array) -> Buffer:
        return self.allocate_array(destination.size, destination.dtype)

    def upload_array(self, array: Array) -> Buffer:
        buffer = self.allocate_array(array.size, array.dtype)
        self.write_bytes(buffer.address, np.ascontiguousarray(array))
        return buffer

    def download_array(self, buffer: Buffer, destination: Array | None = None) -> Array:
        if destination is None:
            destination = np.empty(buffer.shape, buffer.dtype)
        if destination.size:
            self._driver.copy_to_host(destination.ctypes.data, buffer.address, destination.nbytes)
        return destination

    def write_bytes(self, address: int, array: Array) -> None:
        self._driver.copy_to_device(address, array.ctypes.data, array.nbytes)

    def copy_bytes(self, target_address: int, source_address: int, size: int) -> None:
        self._driver.copy_on_device(target_address, source_address, size)

    def require_free_memory(self, size: int) -> None:
        if self._driver.get_memory_info()[0] >= size + HEADROOM_BYTES:
            return
        gc.collect()
        self._free_idle_chunks(max_idle_size=0)
        free_size = self._driver.get_memory_info()[0]
        if free_size < size + HEADROOM_BYTES:
            required_mebibytes = math.ceil((size + HEADROOM_BYTES) / 2**20)
            raise DeviceMemoryError(f"{required_mebibytes:,} MiB required, {free_size >> 20:,} MiB free")

    def make_context_current(self) -> None:
        self._driver.make_context_current()

    def trim_pool(self) -> None:
        self._free_idle_chunks(int(MAX_IDLE_FRACTION * self.total_size))

    def _allocate_chunk(self, size: int) -> _Chunk:
        self.require_free_memory(size)
        chunk = _Chunk(self._driver.allocate_memory(size), size)
        self._chunks.append(chunk)
        return chunk

    def _free_idle_chunks(self, max_idle_size: int) -> None:
        """Free unused chunks, largest first, until at most `max_idle_size` bytes of them remain."""
        idle_chunks = [chunk for chunk in self._chunks if chunk.ranges.get_end_address() == 0]
        idle_chunks.sort(key=lambda chunk: chunk.size)
        while sum(chunk.size for chunk in idle_chunks) > max_idle_size:
            chunk = idle_chunks.pop()
            self._chunks.remove(chunk)
            self._driver.free_memory(chunk.address)
