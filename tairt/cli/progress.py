"""A progress bar that appears only if a job takes longer than a second."""

import sys
import time
from typing import TYPE_CHECKING, Self

from tairt.cli.messages import print_message

if TYPE_CHECKING:
    from rich.progress import Progress

DISPLAY_DELAY_SECONDS = 1.0
LOG_INTERVAL_SECONDS = 10.0  # between lines, if standard error is not a terminal


class ProgressBar:
    """A progress callback, which takes the completed fraction of a job."""

    def __init__(self) -> None:
        self._start_time: float | None = None
        self._start_fraction = 0.0
        self._log_time = 0.0
        self._display: Progress | None = None

    def __call__(self, fraction: float) -> None:
        now = time.monotonic()
        if self._start_time is None:  # the estimate starts here, which excludes loading and compilation
            self._start_time = self._log_time = now
            self._start_fraction = fraction
        elapsed_seconds = now - self._start_time
        if elapsed_seconds < DISPLAY_DELAY_SECONDS or not self._start_fraction < fraction < 1:
            return
        minutes, seconds = divmod(round(elapsed_seconds * (1 - fraction) / (fraction - self._start_fraction)), 60)
        text = f"{fraction:.0%}, {minutes}:{seconds:02} left"
        if sys.stderr.isatty():
            self._display = self._display or _start_display()
            self._display.update(self._display.task_ids[0], completed=fraction, description=text, refresh=True)
        elif now - self._log_time >= LOG_INTERVAL_SECONDS:
            self._log_time = now
            print_message(text)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._display:
            self._display.stop()


def _start_display() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    console = Console(stderr=True)
    display = Progress(BarColumn(), "{task.description}", console=console, transient=True, auto_refresh=False)
    display.add_task("", total=1)
    display.start()
    return display
