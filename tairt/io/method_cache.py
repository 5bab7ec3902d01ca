"""Caches the methods of readers and writers, which hold large buffers and images."""

import functools
import weakref
from collections.abc import Callable
from typing import Any


def cache_method[T](method: Callable[..., T]) -> Callable[..., T]:
    """Return a cached form of the bound `method`, to be stored in its object and called while that is alive.

    `functools.cache` would form a reference cycle, which keeps the object in memory until a full garbage collection.
    """
    reference: Callable[[], Any] = weakref.WeakMethod(method)
    return functools.cache(lambda *arguments, **options: reference()(*arguments, **options))
