"""The hidden directory beside a video, where its frames are cached until the video is complete."""

import contextlib
import os
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.io.manifest import load_manifest
from tairt.io.output_files import TEMPORARY_PREFIX

CACHED_FRAME_SUFFIX = ".frame"
HEADER_BYTE_COUNT = 4


def encode_cached_frame(pixels: Array) -> bytes:
    """Encode uint8 `pixels` (H, W, 3) as the width and the deflated differences of consecutive rows.

    This takes a third of the time of PNG encoding, and releases the GIL.
    """
    row_differences = np.concatenate([pixels[:1], pixels[1:] - pixels[:-1]])
    compressor = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return pixels.shape[1].to_bytes(HEADER_BYTE_COUNT) + compressor.compress(row_differences.data) + compressor.flush()


def decode_cached_frame(content: bytes) -> Array:
    """Invert `encode_cached_frame`."""
    width = int.from_bytes(content[:HEADER_BYTE_COUNT])
    row_differences = np.frombuffer(zlib.decompress(content[HEADER_BYTE_COUNT:]), np.uint8).reshape(-1, width, 3)
    return row_differences.cumsum(axis=0, dtype=np.uint8)


def get_cache_directory(video_path: Path) -> Path:
    return video_path.with_name(f".{video_path.name}.frames")


@contextlib.contextmanager
def open_frame_cache(video_path: Path) -> Iterator[None]:
    """Create and lock the cache directory of `video_path`. It is removed afterward if it is empty."""
    directory = get_cache_directory(video_path)
    with contextlib.ExitStack() as stack:
        with error_context(video_path):
            directory.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_lock_directory(directory))
        for stale_directory in directory.glob(f"{TEMPORARY_PREFIX}*/"):  # of the encoder of a killed job
            shutil.rmtree(stale_directory, ignore_errors=True)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                directory.rmdir()


def remove_cached_frames(video_path: Path, names: Iterable[str] | None = None) -> None:
    """Remove the frames with these file names, by default all, and the manifest if no frame remains.

    A file is removed only if tairt wrote it and it is unchanged.
    """
    directory = get_cache_directory(video_path)
    manifest = load_manifest(directory)
    with error_context(directory):
        for entry in filter(None, map(manifest.get_entry, manifest.list_entry_names() if names is None else names)):
            for file_name in manifest.read_unchanged_files(entry):
                (directory / file_name).unlink()
        if not any((directory / name).exists() for name in manifest.list_entry_names()):
            manifest.path.unlink(missing_ok=True)


@contextlib.contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive advisory lock, which the operating system releases if the process is killed."""
    if sys.platform == "win32":  # it has no flock, but does not delete another job's open files either
        yield
        return
    import fcntl

    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error("another job is rendering this video") from None
        except OSError:  # a network file system may not support locks on directories
            pass
        yield
    finally:
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may still hold the descriptor
        os.close(descriptor)
