"""Lets the caller of a long computation abort it between two kernel launches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)


class Cancelled(Exception):
    """Raised by `check_cancellation`."""


@contextmanager
def cancel_when(is_cancelled: Callable[[], bool]) -> Iterator[None]:
    """Make `check_cancellation` raise inside the block once `is_cancelled` returns True."""
    token = _is_cancelled.set(is_cancelled)
    try:
        yield
    finally:
        _is_cancelled.reset(token)


def check_cancellation() -> None:
    """Raise `Cancelled` if the enclosing `cancel_when` asks for it. Call it only where no cache is partly updated."""
    if _is_cancelled.get()():
        raise Cancelled
