"""Detects changes of input files and edits of a scene, by polling."""

from collections.abc import Iterable
from pathlib import Path

from tairt.scene.scene import Scene
from tairt.scene.snapshot import SceneSnapshot, take_snapshot

type FileSignature = tuple[int, int, int] | None


def _read_signature(path: Path) -> FileSignature:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


class FileWatcher:
    """Compares files with their state when they were added. Unlike inotify, polling works on network file systems."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._signatures: dict[Path, FileSignature] = {}
        self._last_signatures: dict[Path, FileSignature] = {}
        self.add_paths(paths)

    @property
    def paths(self) -> list[Path]:
        return list(self._signatures)

    def add_paths(self, paths: Iterable[Path]) -> None:
        self._signatures = {path: _read_signature(path) for path in paths} | self._signatures

    def poll_change(self) -> bool:
        """Return True once for each change, when two successive calls find it, so that its writer has finished."""
        signatures = {path: _read_signature(path) for path in self._signatures}
        has_changed = signatures != self._signatures and signatures == self._last_signatures
        self._last_signatures = signatures
        if has_changed:
            self._signatures = signatures
        return has_changed


class SceneWatcher:
    """Compares snapshots of `scene`, whose unchanged parts are identical objects."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._snapshot: SceneSnapshot = take_snapshot(scene)
        self._state = self._get_state()

    def poll_change(self) -> bool:
        """Return whether the scene was edited since the last call."""
        self._snapshot = take_snapshot(self._scene, self._snapshot)
        previous_state = self._state
        self._state = self._get_state()
        return self._state != previous_state

    def _get_state(self) -> tuple[object, ...]:
        snapshot = self._snapshot
        parts = (snapshot.instances, snapshot.materials, snapshot.lights, snapshot.environment, snapshot.settings)
        return *parts, dict(snapshot.cameras), snapshot.time, self._scene.tracks, self._scene.duration
