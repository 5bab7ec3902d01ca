"""The directory in which Taichi stores compiled kernels between processes."""

import contextlib
import functools
import hashlib
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

from tairt.core import timing
from tairt.device.process import register_exit_handler

STALE_LOCK_SECONDS = 20  # Taichi holds its lock for a few milliseconds
# An entry of Taichi's index files (*.tcb): its key, the length of the key, the key again, and the size of its file.
INDEX_ENTRY_PATTERN = re.compile(rb"(T[0-9a-f]{64}).{8}\1(.{8})", re.DOTALL)
KERNEL_HEADER_BYTES = 24  # a kernel file (*.tic) is a header, its content, and the content's SHA-256 in hexadecimal
KERNEL_DIGEST_BYTES = 64
TIMESTAMP_RESOLUTION_SECONDS = 2  # of the coarsest file systems


class KernelCache:
    """The cache of the Taichi package `package_name`, in the user's cache directory."""

    def __init__(self, package_name: str) -> None:
        self._directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tairt" / package_name

    @functools.cached_property
    def _source_version(self) -> float:
        return max(path.stat().st_mtime for path in Path(__file__).parents[1].rglob("*.py"))

    def prepare_directory(self) -> Path:
        """Create the directory, remove the locks of killed processes and any damaged content, and return it.

        If it is not writable, return a temporary directory.
        """
        with contextlib.suppress(OSError):
            self._directory.mkdir(parents=True, exist_ok=True)
            for lock_path in self._directory.rglob("*.lock"):
                if time.time() - lock_path.stat().st_mtime > STALE_LOCK_SECONDS:
                    lock_path.unlink()
            if all(os.access(path, os.W_OK) for path in (self._directory, *self._directory.glob("*/"))):
                self._remove_damaged_content()
                return self._directory
        temporary_directory = Path(tempfile.mkdtemp(prefix="tairt-"))
        register_exit_handler(lambda: shutil.rmtree(temporary_directory, ignore_errors=True))
        return temporary_directory

    def record_compilation(self, kernel_description: str) -> None:
        """Call `timing.first_compile_listeners` unless an earlier process compiled the kernel.

        Taichi cannot be queried for the kernels that it has stored, so an empty marker file stands for each.
        """
        digest = hashlib.sha256(f"{kernel_description} {self._source_version}".encode()).hexdigest()
        marker_path = self._directory / f"{digest[:16]}.seen"
        if not marker_path.exists():
            register_exit_handler(lambda: _create_marker(marker_path))  # Taichi also writes its files at exit
            for listener in timing.first_compile_listeners:
                listener()

    def _remove_damaged_content(self) -> None:
        """Empty the cache if a file of an index is missing or damaged. Taichi never writes an indexed file again."""
        stamp_path = self._directory / "verified"  # its modification time is that of the last complete check
        verified_time = stamp_path.stat().st_mtime if stamp_path.exists() else 0
        start_time = time.time()
        if any(self._directory.rglob("*.lock")):  # another process is writing
            return
        if not all(_is_intact(index_path, verified_time) for index_path in self._directory.rglob("*.tcb")):
            for pattern in ("*.tcb", "*.tic", "*.ptx", "*.seen"):
                for path in self._directory.rglob(pattern):
                    path.unlink(missing_ok=True)
        with contextlib.suppress(PermissionError):  # only the owner of a file can set its time
            stamp_path.touch()
            os.utime(stamp_path, (start_time, start_time - TIMESTAMP_RESOLUTION_SECONDS))


def _is_intact(index_path: Path, verified_time: float) -> bool:
    """Check the size of each file of an index, and the digest of each kernel file changed after `verified_time`."""
    index = index_path.read_bytes()
    if int.from_bytes(index[:8], "little") != len(index):
        return False
    suffix = ".tic" if index_path.name == "ticache.tcb" else ".ptx"
    for key, size in INDEX_ENTRY_PATTERN.findall(index):
        path = index_path.with_name(key.decode() + suffix)
        try:
            status = path.stat()
        except FileNotFoundError:
            return False
        if status.st_size != int.from_bytes(size, "little"):
            return False
        if suffix == ".tic" and status.st_ctime > verified_time:
            content = path.read_bytes()
            digest = hashlib.sha256(content[KERNEL_HEADER_BYTES:-KERNEL_DIGEST_BYTES]).hexdigest()
            if digest.encode() != content[-KERNEL_DIGEST_BYTES:]:
                return False
    return True


def _create_marker(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.touch()
