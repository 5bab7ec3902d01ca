"""Measures of cost that do not depend on the speed of the machine."""

import sys
import tracemalloc

from tests.support.helpers import ROOT


def count_executed_lines(function):
    """Return how many lines of tairt the calling thread executes in `function()`."""
    package_path = str(ROOT / "tairt")
    line_count = 0

    def trace_frame(frame, event, _):
        nonlocal line_count
        line_count += event == "line"
        return trace_frame if frame.f_code.co_filename.startswith(package_path) else None

    previous_tracer = sys.gettrace()
    sys.settrace(trace_frame)
    try:
        function()
    finally:
        sys.settrace(previous_tracer)
    return line_count


def measure_peak_bytes(function):
    """Return the most memory that Python and NumPy hold at once for `function()`."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
