"""The manifest of an output directory: which files tairt wrote there, and from which render task.

The file is an append-only log of JSON lines, each written just before the files that it describes:

    {"format": 1, "name": "a.png", "fingerprint": "...", "files": {"a.png": "<digest>", ...}, "arch": "cpu"}

`fingerprint` identifies the render task, and is empty for outputs that cannot be reused. `arch` is optional.
A key of `files` may start with one subdirectory, as in "rgb/a.png".
Lines that are truncated or have another format are skipped.
"""

import contextlib
import functools
import hashlib
import json
import re
import threading
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from tairt.core.errors import error_context

MANIFEST_NAME = ".tairt-finished.jsonl"
MANIFEST_FORMAT = 1
LINE = re.compile(rb"[^\n]+")
DIGEST_LENGTH = 32  # hexadecimal digits of a SHA-256


def compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:DIGEST_LENGTH]


@dataclass(frozen=True)
class ManifestEntry:
    """One line of a manifest. `files` maps each file name to its digest, and `name` is the main file."""

    name: str
    fingerprint: str
    files: dict[str, str]
    arch: str = ""


def _parse_entry(line: bytes) -> ManifestEntry | None:
    """Return the entry of `line`, or None if that is truncated or has another format."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        fields = json.loads(line)
        if fields["format"] == MANIFEST_FORMAT:
            files = {str(name): digest for name, digest in dict(fields["files"]).items()}
            return ManifestEntry(str(fields["name"]), fields["fingerprint"], files, str(fields.get("arch", "")))
    return None


def _iterate_entries(content: bytes, offset: int = 0) -> Iterator[tuple[slice, ManifestEntry]]:
    """Yield the byte range and the entry of each valid line of `content`, from the line that contains `offset`."""
    for match in LINE.finditer(content, content.rfind(b"\n", 0, offset) + 1):
        if entry := _parse_entry(match[0]):
            yield slice(*match.span()), entry


class Manifest:
    """The manifest of `directory`. Queries see the state at the last `refresh`.

    It holds the file's bytes and parses an entry on demand, because a job may write millions of files.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.path = directory / MANIFEST_NAME
        self._content = b""
        self._latest_lines: dict[str, slice] = {}  # by the entry's name
        self._digests: dict[str, tuple[str, ...]] = {}  # by file name, of the first `_indexed_length` bytes
        self._indexed_length = 0
        self._lock = threading.Lock()

    def refresh(self) -> None:
        """Read the file, and parse the lines that were appended since the last call."""
        with self._lock, error_context(self.path):
            content = self.path.read_bytes() if self.path.exists() else b""
            if not content.startswith(self._content):
                self._content = b""
                self._latest_lines = {}
                self._digests = {}
                self._indexed_length = 0
            for line, entry in _iterate_entries(content, len(self._content)):
                self._latest_lines[entry.name] = line
            self._content = content

    def list_entry_names(self) -> list[str]:
        with self._lock:
            return list(self._latest_lines)

    def get_entry(self, name: str) -> ManifestEntry | None:
        """Return the latest entry of `name`, if there is one."""
        with self._lock:
            return _parse_entry(self._content[self._latest_lines[name]]) if name in self._latest_lines else None

    def iterate_entries(self) -> Iterator[ManifestEntry]:
        """Yield every entry, including those that a later one has superseded."""
        return (entry for _, entry in _iterate_entries(self._content))

    def get_digests(self, file_name: str) -> Collection[str]:
        """Return all digests of a file, because a job can be killed between appending an entry and writing it."""
        with self._lock:
            if self._indexed_length < len(self._content):
                for _, entry in _iterate_entries(self._content, self._indexed_length):
                    for name, digest in entry.files.items():
                        if digest not in (digests := self._digests.get(name, ())):
                            self._digests[name] = (*digests, digest)
                self._indexed_length = len(self._content)
            return self._digests.get(file_name, ())

    def find_outdated_names(self, current_names: Collection[str]) -> set[str]:
        """Return the recorded files that are neither in `current_names` nor in the latest entry of one of those."""

        def is_current(entry: ManifestEntry) -> bool:
            return next(iter(entry.files), None) in current_names and entry == self.get_entry(entry.name)

        names = {name for entry in self.iterate_entries() if not is_current(entry) for name in entry.files}
        for entry in filter(is_current, self.iterate_entries() if names else ()):
            names.difference_update(entry.files)
        return names.difference(current_names)

    def append(self, entry: ManifestEntry) -> None:
        """Append `entry` to the file. Call this before writing the entry's files."""
        line = json.dumps({"format": MANIFEST_FORMAT} | asdict(entry))
        with error_context(self.path):
            self.directory.mkdir(parents=True, exist_ok=True)
            with self.path.open("a") as stream:
                stream.write("\n" + line)  # the leading newline terminates a truncated line

    def read_unchanged_files(self, entry: ManifestEntry) -> dict[str, bytes]:
        """Return the contents, by name, of those files of `entry` that still have the recorded digest."""
        contents = {}
        for name, digest in entry.files.items():
            relative_path = Path(name)
            if relative_path.anchor or ".." in relative_path.parts:
                continue
            with contextlib.suppress(OSError, ValueError):
                content = (self.directory / relative_path).read_bytes()
                if compute_digest(content) == digest:
                    contents[name] = content
        return contents


_get_cached_manifest = functools.lru_cache(maxsize=8)(Manifest)


def load_manifest(directory: Path) -> Manifest:
    """Return the current manifest of `directory`. It is cached, so a loop of `Frame.save` parses each line once."""
    manifest = _get_cached_manifest(directory.absolute())
    manifest.refresh()
    return manifest
