"""Reads input files, which may be gzipped."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tairt.core import limits
from tairt.core.errors import Error
from tairt.core.input_files import register_input
from tairt.io.parsing import decode_text

MAX_DEFLATE_RATIO = 1032
GZIP_CHUNK_BYTES = 1 << 20
# A gzip file does not state its size reliably. Larger content is decompressed twice: to measure it, and to store it.
MAX_UNMEASURED_GZIP_BYTES = 256 << 20


def register_input_file(path: Path) -> Path:
    """Check that `path` is a regular file, register it as an input, and return it."""
    if not path.is_file():
        raise Error("not a regular file" if path.exists() else "no such file")
    register_input(path)
    return path


def get_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path`, ignoring a final `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def get_stem(path: Path) -> str:
    """Return the stem of `path`, ignoring a final `.gz`."""
    return Path(path.stem).stem if _is_gzipped(path) else path.stem


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def _wrap_gzip_errors() -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Error(f"the gzip data is truncated or corrupt ({error})") from None


def read_bytes(path: Path) -> bytes:
    """Register `path` as an input and return its content, decompressed if its suffix is `.gz`."""
    limits.check_limit(register_input_file(path).stat().st_size, limits.MAX_FILE_BYTES, "bytes")
    if not _is_gzipped(path):
        return path.read_bytes()
    with _wrap_gzip_errors(), gzip.open(path) as stream:
        chunks = []
        size = 0
        while chunk := stream.read(GZIP_CHUNK_BYTES):
            size += len(chunk)
            limits.check_limit(size, limits.MAX_FILE_BYTES, "decompressed bytes")
            chunks.append(chunk)
            if size > MAX_UNMEASURED_GZIP_BYTES:
                chunks.clear()
        if size <= MAX_UNMEASURED_GZIP_BYTES:
            return b"".join(chunks)
        stream.seek(0)
        return stream.read(size)


def read_prefix(path: Path, byte_count: int) -> bytes:
    """Read at most the first `byte_count` bytes of the content that `read_bytes` returns."""
    register_input_file(path)
    with _wrap_gzip_errors(), gzip.open(path) if _is_gzipped(path) else path.open("rb") as stream:
        return stream.read(byte_count)


def get_max_content_size(path: Path) -> int:
    """Return the length of the content that `read_bytes` returns or, if the file is gzipped, an upper bound on it."""
    return path.stat().st_size * (MAX_DEFLATE_RATIO if _is_gzipped(path) else 1)


def read_text(path: Path) -> str:
    """Register `path` as an input and return its content, decoded as UTF-8."""
    return decode_text(read_bytes(path))
