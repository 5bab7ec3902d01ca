"""Text decoding, number parsing and error reporting for the file readers."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tairt.core.errors import Error, Notice
from tairt.core.types import Array


def decode_text(content: bytes) -> str:
    """Decode UTF-8 with an optional byte order mark and universal newlines.

    Invalid bytes become surrogates, as in `os.fsdecode`, so two names are equal only if their bytes are.
    """
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="surrogateescape").read()


def parse_numbers(text: str | bytes) -> Array:
    """Parse whitespace-separated numbers into a float64 array (N,)."""
    try:
        return np.fromstring(text, sep=" ") if text and not text.isspace() else np.empty(0)
    except ValueError:
        for token in (text if isinstance(text, str) else decode_text(text)).split():
            try:
                float(token.replace("_", "?"))  # Python accepts "1_000", but NumPy does not.
            except ValueError:
                raise Error(f"expected a number, got {token[:40]!r}") from None
        raise Error(f"expected whitespace-separated numbers, got {text[:40]!r}") from None


def is_padding(content: bytes) -> bool:
    """Return whether `content` has only whitespace, NUL bytes and the end-of-file mark of DOS."""
    return not content.strip(b"\0\x1a \t\r\n")


def warn_about_file(path: Path, message: str) -> None:
    """Issue a `Notice` that starts with `path`."""
    warnings.warn(f"{path}: {message}", Notice, stacklevel=2)


@contextmanager
def wrap_parse_errors(description: str) -> Iterator[None]:
    """Convert any exception in the block to `Error("invalid <description> (...)")`.

    Third-party parsers raise arbitrary exception types for malformed input.
    """
    try:
        with np.errstate(all="ignore"):
            yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        detail = f"missing key {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0][:160]
        raise Error(f"invalid {description} ({detail or type(error).__name__})") from error
