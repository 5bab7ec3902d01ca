"""Wall-clock timing of calls within this process."""

import statistics
import time
from collections.abc import Callable, Mapping

IDLE_SECONDS = 0.02  # Lets the spin-waiting threads of the previous call block, so that they do not slow the next.


def time_call(call: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    call()
    return time.perf_counter() - start_time


def time_interleaved(calls: Mapping[str, Callable[[], object]], round_count: int) -> dict[str, float]:
    """Return the median seconds of each call over `round_count` round-robin rounds, after one warm-up round."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(round_count + 1):
        for name, call in calls.items():
            time.sleep(IDLE_SECONDS)
            seconds[name].append(time_call(call))
    return {name: statistics.median(values[1:]) for name, values in seconds.items()}


def time_median(call: Callable[[], object], round_count: int) -> float:
    """Return the median seconds of `round_count` calls, after one warm-up call."""
    return time_interleaved({"call": call}, round_count)["call"]
