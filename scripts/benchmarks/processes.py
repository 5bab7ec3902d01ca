"""Wall-clock time and peak memory of complete processes."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import tairt

type Command = list[object]

ROOT = Path(__file__).resolve().parents[2]
# A direct child would inherit the benchmark's peak resident set size, so this small process starts the command.
_WRAPPER_SOURCE = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
exit_code = subprocess.run(sys.argv[1:]).returncode
print("\\n", time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000, end="")
sys.exit(exit_code)
"""


class ProcessResult(NamedTuple):
    seconds: float
    peak_megabytes: float
    output: str  # standard output, then standard error


def measure_process(command: Command, directory: Path = ROOT, **environment: str) -> ProcessResult:
    """Run `command` in `directory`, with additional `environment` variables. Bytecode is cached, as by pip."""
    arguments = list(map(str, command))
    python_path = os.pathsep.join([str(ROOT), str(ROOT / "scripts")])
    process = subprocess.run(
        [sys.executable, "-S", "-c", _WRAPPER_SOURCE, *arguments],
        capture_output=True,
        text=True,
        cwd=directory,
        env=os.environ | {"PYTHONPATH": python_path, "PYTHONDONTWRITEBYTECODE": ""} | environment,
    )
    if process.returncode:
        raise tairt.Error(f"{arguments[:3]} exited with status {process.returncode}: {process.stderr[-500:]}")
    output, _, measurements = process.stdout.rpartition("\n")
    seconds, peak_megabytes = map(float, measurements.split())
    return ProcessResult(seconds, peak_megabytes, f"{output.strip()}\n{process.stderr}".strip())


def measure_warm_process(command: Command, round_count: int = 3) -> ProcessResult:
    """Return the run of median duration, after one that fills the kernel cache."""
    measure_process(command)
    return sorted(measure_process(command) for _ in range(round_count))[round_count // 2]


def make_call_command(function: Callable[..., object], *arguments: str | int) -> Command:
    """Return the command that calls a module-level function in a new process."""
    name = function.__name__
    return [sys.executable, "-c", f"from {function.__module__} import {name}; {name}(*{arguments!r})"]
