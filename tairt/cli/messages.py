"""The text that the commands print."""

import os
import sys
from typing import TYPE_CHECKING

import tairt
from tairt.core import timing

if TYPE_CHECKING:
    from tairt.batch.runner import Report
    from tairt.scene.scene import Scene

MAX_LISTED_FILE_COUNT = 4


def print_message(message: object) -> None:
    """Print `message` as one line on standard error."""
    print(f"tairt: {' '.join(str(message).splitlines())}", file=sys.stderr, flush=True)


def format_phase_times() -> str:
    return "  ".join(f"{name} {timing.phase_seconds[name]:.2f} s" for name in timing.PHASES)


def format_summary(report: "Report", scene: "Scene | None", elapsed_seconds: float) -> str:
    """Return the last line of `tairt render`. `scene` is None for a batch of models."""
    parts = [report.arch] if report.arch else []
    if scene is not None:
        instances = scene.flatten_instances()
        parts.append(f"{instances.count_primitives(tairt.Mesh):,} triangles")
        if point_count := instances.count_primitives(tairt.Points):
            parts.append(f"{point_count:,} points")
    if report.pictures != 1 or scene is None:
        reused_text = f" ({report.reused:,} were finished before)" if report.reused else ""
        parts.append(f"{report.pictures:,} pictures{reused_text}")
    if report.failures:
        parts.append(f"{len(report.failures):,} failed")
    summary = ", ".join([*parts, f"{elapsed_seconds:.2f} s"])
    if len(report.files) > MAX_LISTED_FILE_COUNT:
        return f"{summary}: {report.files[0].parent}{os.sep}"
    return f"{summary}: {' '.join(map(str, report.files))}" if report.files else summary
