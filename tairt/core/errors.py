"""The exception and the warning that tairt reports to users."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Error(Exception):
    """Invalid input, or a request that this machine cannot fulfill. The message is one line."""


class LimitError(Error):
    """Input that exceeds one of `tairt.core.limits`."""


class Notice(UserWarning):
    """A warning that data or an option was ignored, such as a missing texture. The operation continues."""


@contextmanager
def error_context(location: object) -> Iterator[None]:
    """Prefix the message of an `Error` with `location`, such as a path or a parameter name.

    An `OSError` or a `MemoryError` is converted to an `Error` with the same prefix.
    """
    try:
        yield
    except Error as error:
        raise type(error)(f"{location}: {error}") from error.__cause__
    except OSError as error:
        raise Error(f"{location}: {error.strerror or error}") from error
    except MemoryError as error:
        raise Error(f"{location}: out of memory") from error


def make_unknown_name_error(category: str, name: object, valid_names: Iterable[str]) -> Error:
    """Create the error for a `name` that is not in `valid_names`. It suggests the closest match, or lists them all."""
    valid_names = list(valid_names)
    if close_matches := difflib.get_close_matches(str(name).lower(), valid_names, n=1):
        hint = f"did you mean {close_matches[0]!r}?"
    elif valid_names:
        hint = f"choose from {', '.join(valid_names)}"
    else:
        hint = "none is defined"
    return Error(f"unknown {category} {name!r}; {hint}")
