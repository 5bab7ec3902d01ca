"""Runs one stage of a job in another thread, so that it overlaps with tracing."""

import contextvars
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor


def map_in_background[T, R](function: Callable[[T], R], items: Iterable[T], lookahead: int = 1) -> Generator[R]:
    """Yield `function(item)` for each item in order, while one thread computes the next `lookahead` results.

    `items` is iterated in the calling thread. `function` sees the caller's context variables.
    """
    futures: deque[Future[R]] = deque()
    executor = ThreadPoolExecutor(1)
    try:
        for item in items:
            futures.append(executor.submit(contextvars.copy_context().run, function, item))
            del item
            if len(futures) > lookahead:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)
