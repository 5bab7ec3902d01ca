"""The thread, exit and floating-point state of the process, as far as Taichi depends on it or changes it."""

import atexit
import contextlib
import contextvars
import ctypes
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

FLOAT_ENVIRONMENT_BYTES = 256  # exceeds the size of `fenv_t` on every platform


class WorkerThread:
    """A thread that runs calls in order. It starts at the first call.

    Unlike a ThreadPoolExecutor, which stops when the main thread ends, it serves other threads and exit handlers too.
    """

    def __init__(self, name: str) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run_calls, name=name, daemon=True)
        self._start_lock = threading.Lock()

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Run `function` on the thread, with the caller's context variables, and return its result.

        Ctrl-C ends the wait, but not `function`. Later calls run after it.
        """
        if threading.current_thread() is self._thread:
            return function(*arguments)
        with self._start_lock:
            if self._thread.ident is None:
                self._thread.start()
        context = contextvars.copy_context()
        future: Future[T] = Future()
        self._calls.put((future, lambda: context.run(function, *arguments)))
        try:
            return future.result()
        finally:
            del future  # an exception's traceback would form a cycle through it, and so retain device memory

    def _run_calls(self) -> None:
        while True:
            future, run_call = self._calls.get()
            try:
                result = run_call()
            except BaseException as error:
                future.set_exception(error)
            else:
                del run_call  # the caller may release the arguments as soon as it resumes
                future.set_result(result)
            future = run_call = result = None  # type: ignore[assignment]


def register_exit_handler(handler: Callable[[], object]) -> None:
    """Call `handler` when this process exits, but not when a forked child does."""
    process_id = os.getpid()
    atexit.register(lambda: os.getpid() == process_id and handler())


def count_cpus() -> int:
    """Return the number of CPUs that this process may use."""
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1


def count_native_threads() -> int | None:
    """Return the number of this process's threads that Python did not start, or None if that is unknown."""
    try:
        thread_ids = {int(path.name) for path in Path("/proc/self/task").iterdir()}
    except OSError:
        return None
    return len(thread_ids - {thread.native_id for thread in threading.enumerate()})


@contextlib.contextmanager
def preserve_float_environment() -> Iterator[None]:
    """Restore the calling thread's floating-point modes after the block, on Linux.

    `ti.init` enables flush-to-zero, which changes NumPy's results on that thread and makes it warn. Taichi's thread
    pool is created inside the block, and retains the mode.
    """
    if sys.platform != "linux":
        yield
        return
    math_library = ctypes.CDLL("libm.so.6")
    environment = ctypes.create_string_buffer(FLOAT_ENVIRONMENT_BYTES)
    math_library.fegetenv(environment)
    try:
        yield
    finally:
        math_library.fesetenv(environment)


@contextlib.contextmanager
def hide_environment_variable(name: str) -> Iterator[None]:
    value = os.environ.pop(name, None)
    try:
        yield
    finally:
        if value is not None:
            os.environ[name] = value
