import contextlib
import signal

import pytest

from tairt.core.interrupts import defer_interrupt


def test_interrupt_is_raised_after_a_block_that_would_discard_it():
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), defer_interrupt(), contextlib.suppress(BaseException):
            signal.raise_signal(signal.SIGINT)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous_handler)
