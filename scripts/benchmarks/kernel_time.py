"""The GPU time of the kernels that a call launches, from each library's own CUDA events."""

import contextlib
import os
import statistics
from collections.abc import Callable, Iterator

from tairt.device.runtime import impl, start_runtime, ti

type Timer = Callable[[Callable[[], object]], float]


@contextlib.contextmanager
def enable_profiler() -> Iterator[None]:
    """Restart Taichi with its kernel profiler. That slows complete calls, so time those outside this context."""
    os.environ["TI_KERNEL_PROFILER"] = "1"
    ti.reset()
    try:
        yield
    finally:
        del os.environ["TI_KERNEL_PROFILER"]
        ti.reset()


def _pop_kernel_seconds() -> float:
    """Return the time of the kernels that were launched since the previous call."""
    program = impl.get_runtime().prog
    program.sync_kernel_profiler()
    program.update_kernel_profiler()
    milliseconds = sum(record.kernel_time for record in program.get_kernel_profiler_records())
    program.clear_kernel_profiler()
    return milliseconds / 1e3


def time_tairt_kernels(call: Callable[[], object]) -> float:
    """Return seconds. It requires `enable_profiler`."""
    runtime = start_runtime()
    runtime.call(_pop_kernel_seconds)
    call()
    return runtime.call(_pop_kernel_seconds)


def time_mitsuba_kernels(call: Callable[[], object]) -> float:
    """Return seconds. OptiX's BVH builds are not among the kernels that Dr.Jit records."""
    import drjit

    drjit.kernel_history_clear()
    with drjit.scoped_set_flag(drjit.JitFlag.KernelHistory, True):
        call()
    return sum(kernel["execution_time"] for kernel in drjit.kernel_history()) / 1e3


def measure_median(timer: Timer, call: Callable[[], object], round_count: int) -> float:
    """Return the median seconds of `round_count` runs of `call`, after one that compiles."""
    call()
    return statistics.median(timer(call) for _ in range(round_count))
