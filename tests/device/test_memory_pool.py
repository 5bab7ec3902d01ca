import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tairt
from tairt.device import buffers
from tairt.device.cuda_driver import CudaDriver
from tairt.device.range_allocator import RangeAllocator
from tairt.device.runtime import start_runtime
from tests.support.costs import count_executed_lines
from tests.support.helpers import ARCH, create_icosphere, create_renderer

requires_cuda = pytest.mark.skipif(ARCH != "cuda", reason="the CPU back end has no memory pool")


class Owner:
    pass


def reserve_range(allocator, size):
    owner = Owner()
    owner.address = allocator.find_free_range(size)
    allocator.reserve_range(owner.address, size, owner)
    return owner


def record_calls(monkeypatch, method_name):
    calls = []
    method = getattr(CudaDriver, method_name)
    monkeypatch.setattr(CudaDriver, method_name, lambda self, *args: calls.append(args) or method(self, *args))
    return calls


def test_range_allocator_reuses_adjacent_released_ranges():
    allocator = RangeAllocator(first_address=8)
    owners = [reserve_range(allocator, 10) for _ in range(4)]
    assert [owner.address for owner in owners] == [8, 18, 28, 38]
    del owners[1:3]
    assert (allocator.find_free_range(20), allocator.find_free_range(21)) == (18, 48)
    assert allocator.get_used_size() == 20
    owners.clear()
    assert (allocator.get_used_size(), allocator.get_end_address()) == (0, 8)


def test_buffers_keep_their_contents_while_others_are_released_on_another_thread():
    device = start_runtime(ARCH)
    arrays = [np.arange(count, dtype=np.int32) * count for count in (1, 63, 64, 5000, 7, 9_000_000)]
    uploaded = [device.call(device.memory.upload_array, array) for array in arrays * 2]
    with ThreadPoolExecutor(1) as executor:
        executor.submit(uploaded.__delitem__, slice(len(arrays))).result()
    zeros = device.call(device.memory.allocate_zeros, 5000, np.float32)
    assert not device.call(device.memory.download_array, zeros).any()
    for buffer, expected in zip(uploaded, arrays, strict=True):
        np.testing.assert_array_equal(device.call(device.memory.download_array, buffer), expected)


@requires_cuda
def test_warm_calls_allocate_no_device_memory(monkeypatch):
    renderer = create_renderer(create_icosphere(3, crease=30), environment=1)
    directions = np.random.default_rng(0).normal(size=(5000, 3))

    def call_each_method():
        renderer.intersect((0, 0, 3), directions, details=True)
        renderer.occluded((0, 0, 3), directions)
        renderer.render(integrator="path", samples=4, denoise=True, outputs=("color", "depth"))

    call_each_method()
    allocations = record_calls(monkeypatch, "allocate_memory")
    call_each_method()
    assert allocations == []


@requires_cuda
@pytest.mark.parametrize("subdivisions", [3, 6])
def test_build_download_count_does_not_grow_with_depth(monkeypatch, subdivisions):
    renderer = create_renderer(create_icosphere(subdivisions, crease=30))
    downloads = record_calls(monkeypatch, "copy_to_host")
    assert renderer.occluded((0, 0, 3), (0, 0, -1))
    assert len(downloads) == 2  # the build's summary, and the result


@requires_cuda
def test_idle_chunks_above_the_limit_are_freed(monkeypatch):
    device = start_runtime(ARCH)
    device.call(device.memory.allocate_array, 2 * buffers.MIN_CHUNK_BYTES, np.uint8)
    gc.collect()
    frees = record_calls(monkeypatch, "free_memory")
    monkeypatch.setattr(buffers, "MAX_IDLE_FRACTION", 0)
    device.call(gc.collect)
    assert frees


@requires_cuda
@pytest.mark.parametrize("operation", ["film", "build"])
def test_full_gpu_raises_one_line_and_the_renderer_recovers(monkeypatch, operation):
    renderer = create_renderer((create_icosphere(), tairt.Unlit(0.5)))
    expected = renderer.render().color
    device = start_runtime(ARCH)
    with monkeypatch.context() as patch:
        patch.setattr(buffers, "MAX_IDLE_FRACTION", 0)
        device.call(gc.collect)
        patch.setattr(CudaDriver, "get_memory_info", lambda self: (20 << 20, 1 << 30))
        if operation == "build":
            instance = renderer.scene.add(create_icosphere(8))
        with pytest.raises(tairt.Error, match=r"^out of memory on the GPU: [\d,]+ MiB required, 20 MiB free$"):
            renderer.render(size=(8000, 8000) if operation == "film" else None)
    if operation == "build":
        renderer.scene.remove(instance)
    np.testing.assert_array_equal(renderer.render().color, expected)


@requires_cuda
def test_failed_driver_allocation_raises_one_line(monkeypatch):
    device = start_runtime(ARCH)
    monkeypatch.setattr(device.memory, "require_free_memory", lambda size: None)
    with pytest.raises(tairt.Error, match=r"^out of memory on the GPU: cuMemAlloc_v2 failed$"):
        device.call(device.memory.allocate_array, 2 * device.memory.total_size, np.uint8)
    assert create_renderer(create_icosphere()).occluded((0, 0, 3), (0, 0, -1))


def test_range_allocator_matches_a_bitmap_under_random_use():
    rng = np.random.default_rng(0)
    allocator = RangeAllocator()
    is_used = np.zeros(4000, bool)
    allocations = []
    for size in rng.integers(1, 20, 2000).tolist():
        if len(allocations) > 100 * rng.random():
            owner, owned_size = allocations.pop(rng.integers(len(allocations)))
            is_used[owner.address : owner.address + owned_size] = False
            del owner
        else:
            allocations.append((reserve_range(allocator, size), size))
            address = allocations[-1][0].address
            assert not is_used[address : address + size].any()
            is_used[address : address + size] = True
        assert allocator.get_used_size() == is_used.sum()
        assert allocator.get_end_address() == np.flatnonzero(is_used).max(initial=-1) + 1


def test_allocation_cost_does_not_depend_on_the_number_of_ranges():
    def count_allocation_lines(range_count):
        allocator = RangeAllocator()
        owners = [reserve_range(allocator, 10) for _ in range(range_count)]
        del owners[::2]
        allocator.get_used_size()
        return count_executed_lines(lambda: reserve_range(allocator, 11))

    assert count_allocation_lines(2000) == count_allocation_lines(20)
