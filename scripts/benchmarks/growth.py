"""Detects recompilation and memory growth over the iterations of a long job."""

import resource
from typing import NamedTuple

from tairt.core import timing

BASELINE_ITERATION = 100  # Allocators and caches have reached their steady state by then.


class ResourceUsage(NamedTuple):
    compile_seconds: float
    peak_megabytes: float


def get_resource_usage() -> ResourceUsage:
    return ResourceUsage(timing.phase_seconds["compile"], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)


def describe_growth(usages: list[ResourceUsage]) -> str:
    """Summarize the usage after each iteration."""
    baseline_iteration = min(BASELINE_ITERATION, len(usages))
    return (
        f"{usages[-1].compile_seconds - usages[0].compile_seconds:.2f} s of compiling after the first; "
        f"{usages[baseline_iteration - 1].peak_megabytes:.0f} MB at {baseline_iteration}, "
        f"{usages[-1].peak_megabytes:.0f} MB at {len(usages):,}"
    )
