"""The output policy. Every file that tairt writes goes through an `OutputSet`.

An output is either *named*, if the user gave that very path, or *derived*, if tairt chose the name: `renders/NAME.png`,
frames, extra AOV files, `transforms.json`, MTL files and textures. The rules are:

1. A file is written atomically.
2. An input (see `tairt.core.input_files`) is never replaced.
3. A derived output replaces an existing file only if tairt wrote that file and it is unchanged. The digests are in the
   directory's manifest (see `tairt.io.manifest`), which is created only where a derived output is written.
4. Two outputs of one job cannot have the same path.

A job declares its outputs before any work, which raises `Error` on a violation and creates nothing:

    outputs = OutputSet(named=[path], derived=side_paths)
    ...
    outputs.write_files({path: content, side_path: side_content})

Where the side files are known only with their contents, call `check_writable(path)` before the work, and
`write_outputs(contents, named=path)` after it.
"""

import io
import os
import secrets
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import numpy as np

from tairt.core.errors import Error, error_context
from tairt.core.input_files import is_input
from tairt.io.manifest import (
    MANIFEST_NAME,
    Manifest,
    ManifestEntry,
    compute_digest,
    compute_file_digest,
    load_manifest,
)

TEMPORARY_PREFIX = ".tairt-"


class OutputSet:
    """The checked output paths of one job. Each is checked again when it is written.

    contents: the new contents, if they are known. A derived output may replace a file with identical bytes.
    """

    def __init__(
        self, named: Iterable[Path] = (), derived: Iterable[Path] = (), contents: Mapping[Path, bytes] | None = None
    ) -> None:
        self._is_named: dict[Path, bool] = {}
        self._manifests: dict[Path, Manifest] = {}
        self._resolved_directories: dict[Path, Path] = {}
        self._resolved_paths: set[Path] = set()
        self._subdirectories: set[Path] = set()
        for path in named:
            self.declare_path(path, is_named=True)
        for path in derived:
            self.declare_path(path, content=(contents or {}).get(path))
        for directory, resolved_directory in self._resolved_directories.items():
            if not self._resolved_paths.isdisjoint([resolved_directory, *resolved_directory.parents]):
                raise Error(f"{directory}: this output directory conflicts with the path of an output file")

    def declare_path(self, path: Path, *, is_named: bool = False, content: bytes | None = None) -> None:
        """Check `path` and add it to the set. Outside the constructor, this is for paths that depend on an input."""
        with error_context(path):
            if path.parent not in self._resolved_directories:
                _check_directory(path)
                self._resolved_directories[path.parent] = Path(os.path.realpath(path.parent))
            resolved_path = self._resolved_directories[path.parent] / path.name
            if resolved_path in self._resolved_paths:
                raise Error("two outputs have this path")
        self._resolved_paths.add(resolved_path)
        self._is_named[path] = is_named
        self._check_replaceable(path, content)

    def declare_subdirectory(self, directory: Path) -> None:
        """Declare any file in `directory` as a derived output, which the manifest of `directory.parent` records.

        This is for a task whose files are in several directories, or whose file names depend on its result.
        """
        if directory not in self._subdirectories:
            with error_context(directory):
                _check_directory(directory / MANIFEST_NAME)
            self._subdirectories.add(directory)

    def is_declared(self, path: Path) -> bool:
        """Return whether `path` itself is declared, and not only its subdirectory."""
        return path in self._is_named

    def write_files(self, contents: Mapping[Path, bytes], fingerprint: str = "", arch: str = "") -> None:
        """Write declared outputs of one manifest. The first is the main file, and is written last.

        fingerprint, arch: identify the render task and its back end, so that a later job can reuse the files.
        """
        for path, content in contents.items():
            self._check_replaceable(path, content)
        main_path = next(iter(contents))
        if fingerprint or any(map(self._needs_entry, contents)):
            digests = {self._locate_entry(path)[1]: compute_digest(content) for path, content in contents.items()}
            directory, _ = self._locate_entry(main_path)
            Manifest(directory).append(ManifestEntry(main_path.name, fingerprint, digests, arch))
        for path, content in reversed(list(contents.items())):
            _write_atomically(path, content)

    def move_file(self, source: Path, path: Path) -> None:
        """Rename the complete file `source`, on the same file system, to the declared output `path`."""
        self._check_replaceable(path)
        with error_context(path):
            if self._needs_entry(path):
                directory, name = self._locate_entry(path)
                Manifest(directory).append(ManifestEntry(path.name, "", {name: compute_file_digest(source)}))
            source.replace(path)

    def _locate_entry(self, path: Path) -> tuple[Path, str]:
        """Return the directory of the manifest that records `path`, and the name of `path` in it."""
        if path.parent in self._subdirectories:
            return path.parent.parent, f"{path.parent.name}/{path.name}"
        return path.parent, path.name

    def _is_derived(self, path: Path) -> bool:
        return path.parent in self._subdirectories or not self._is_named[path]

    def _needs_entry(self, path: Path) -> bool:
        # A named output is recorded in an existing manifest, which would otherwise report the file as modified.
        return self._is_derived(path) or path.with_name(MANIFEST_NAME).exists()

    def _check_replaceable(self, path: Path, new_content: bytes | None = None) -> None:
        with error_context(path):
            if is_input(path):
                raise Error("it is an input, which is never overwritten")
            if not os.path.lexists(path):
                return
            if path.is_dir():
                raise Error("it is a directory")
            if not self._is_derived(path):
                return
            if path.is_file():
                digest = compute_file_digest(path)
                if new_content is not None and digest == compute_digest(new_content):
                    return
                recorded_digests = self._get_recorded_digests(path, digest)
                if digest in recorded_digests or (not recorded_digests and _is_png_from_tairt(path)):
                    return
                if recorded_digests:
                    raise Error("this file was modified after tairt wrote it; remove it, or choose another output")
            raise Error(
                "tairt did not write this file, or has no record of it, and will not replace it; "
                "remove it, or choose another output"
            )

    def _get_recorded_digests(self, path: Path, digest: str) -> Collection[str]:
        """Return the manifest's digests for `path`. The manifest is read again only if `digest` is not among them."""
        directory, name = self._locate_entry(path)
        manifest = self._manifests.get(directory)
        if manifest is None or digest not in manifest.get_digests(name):
            manifest = self._manifests[directory] = load_manifest(directory)
        return manifest.get_digests(name)


def check_writable(path: Path) -> None:
    """Raise `Error` if the named output `path` cannot be written or is an input. Nothing is created."""
    OutputSet(named=[path])


def write_outputs(contents: Mapping[Path, bytes], *, named: Path) -> None:
    """Check and then write the output `named` and its side files, which are in the same directory.

    contents: the bytes of each file, with the main file first. If any path violates the policy, nothing is written.
    """
    OutputSet([named], [path for path in contents if path != named], contents).write_files(contents)


def _make_temporary_path(directory: Path) -> Path:
    return directory / f"{TEMPORARY_PREFIX}{secrets.token_hex(6)}"


def _write_atomically(path: Path, content: bytes) -> None:
    temporary_path = _make_temporary_path(path.parent)
    with error_context(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary_path.write_bytes(content)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def _check_directory(path: Path) -> None:
    """Raise `Error` unless a file can be created in the nearest existing ancestor of `path`."""
    directory = next((parent for parent in path.absolute().parents if parent.exists()), path)
    if not directory.is_dir():
        raise Error(f"cannot write, because {directory} is not a directory")
    probe_path = _make_temporary_path(directory)
    try:
        probe_path.touch(exist_ok=False)
    except OSError as error:
        raise Error(f"cannot write in {directory}: {error.strerror}") from error
    probe_path.unlink()


def _is_png_from_tairt(path: Path) -> bool:
    """Return whether `path` is byte for byte what tairt's PNG encoder produces from the file's own pixels.

    This recognizes files without a manifest entry: the stills of tairt 0.1.0, and earlier named outputs. The encoder
    uses Pillow with zlib's run-length strategy and writes no metadata, so a file that another program saved differs.
    """
    from PIL import Image

    from tairt.io.images import PNG_OPTIONS

    if path.suffix.lower() != ".png":
        return False
    encoded = io.BytesIO()
    try:
        with Image.open(path, formats=["PNG"]) as image:
            Image.fromarray(np.asarray(image)).save(encoded, "PNG", **PNG_OPTIONS)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
    return encoded.getvalue() == path.read_bytes()
