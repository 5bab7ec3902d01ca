"""Measures the wall time of each phase of a run, for `tairt render --stats`."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

PHASES = ("import", "load", "build", "compile", "trace", "denoise", "write")

phase_seconds: dict[str, float] = defaultdict(float)

# Called before the compilation of a kernel that is not in the disk cache.
first_compile_listeners: list[Callable[[], object]] = []

_current_phase: ContextVar[str | None] = ContextVar("current_phase", default=None)


@contextmanager
def measure_phase(name: str) -> Iterator[None]:
    """Add the duration of the block to the phase `name`, and exclude it from the enclosing phase."""
    enclosing_phase = _current_phase.get()
    token = _current_phase.set(name)
    start_time = time.perf_counter()
    try:
        yield
    finally:
        _current_phase.reset(token)
        elapsed_seconds = time.perf_counter() - start_time
        phase_seconds[name] += elapsed_seconds
        if enclosing_phase:
            phase_seconds[enclosing_phase] -= elapsed_seconds


@contextmanager
def measure_warm_up() -> Iterator[None]:
    """Measure an empty kernel launch as "compile" if it loaded a new kernel, and as "trace" otherwise.

    The first launch of a kernel generates its machine code, even if the kernel came from the disk cache.
    """
    initial_compile_seconds = phase_seconds["compile"]
    with measure_phase("warm-up"):
        yield
    phase = "compile" if phase_seconds["compile"] > initial_compile_seconds else "trace"
    phase_seconds[phase] += phase_seconds.pop("warm-up", 0)
