"""Loads the scene of the session's view, and again when an option, a file or the program changes it."""

import contextlib
from dataclasses import replace
from pathlib import Path

from tairt.core.errors import Error
from tairt.core.input_files import track_inputs
from tairt.viewer.loaded_scene import LoadedScene, load_scene
from tairt.viewer.messages import Phase, Status
from tairt.viewer.session import Session
from tairt.viewer.sources import Options, Source, SourceType, are_same_options, scan_directory
from tairt.viewer.view import View
from tairt.viewer.watchers import FileWatcher, SceneWatcher


class SceneLoader:
    """Attribute: `error`, the exception of the last load if it failed."""

    def __init__(self, session: Session) -> None:
        view = session.view
        self.error: Exception | None = None
        self._session = session
        self._source: Source | None = None  # These two are the arguments of the last load.
        self._load_options: Options = {}
        self._has_changed = False
        self._file_watcher = FileWatcher()
        self._directory_watcher = FileWatcher([view.directory.root] if view.directory else [])
        self._scene_watcher = SceneWatcher(view.source.value) if view.source.type is SourceType.SCENE_OBJECT else None

    def needs_load(self, view: View) -> bool:
        return (
            self._has_changed
            or view.source is not self._source
            or not are_same_options(view.source.get_load_options(view.options), self._load_options)
        )

    def poll_changes(self) -> None:
        """Check the files, the directory and the program's scene. After a change, `needs_load` returns True."""
        self._has_changed |= self._file_watcher.poll_change()
        if self._scene_watcher:
            self._has_changed |= self._scene_watcher.poll_change()
        if self._directory_watcher.poll_change():
            with contextlib.suppress(Error):  # The directory has become empty; the open file reports that.
                directory = scan_directory(self._directory_watcher.paths[0])
                if (previous := self._session.view.directory) and previous.paths != directory.paths:
                    self._session.update_view(lambda view: replace(view, directory=directory))

    def load_view(self) -> None:
        """Load the session's view, and store the result in it. If that fails, set `error`."""
        view = self._session.view
        source = view.source
        previous_paths = self._file_watcher.paths if source is self._source else []
        self._file_watcher = FileWatcher([source.path, *previous_paths] if source.path else previous_paths)
        self._has_changed = False
        self._source = source
        self._load_options = source.get_load_options(view.options)
        self.error = None
        if source.type is not SourceType.SCENE_OBJECT:
            self._session.clear_notices()
            self._session.set_status(Status(Phase.LOADING))
        with track_inputs() as input_paths:
            try:
                self._store_scene(source, self._load_source(view))
            except Exception as error:  # The program's own objects can raise any exception.
                self.error = error
        self._file_watcher.add_paths(map(Path, input_paths))

    def _load_source(self, view: View) -> LoadedScene:
        source = view.source
        contents = source.read_contents()
        self._session.update_view(lambda view: replace(view, contents=contents) if view.source is source else view)
        options = replace(view, contents=contents).options  # The contents determine the default clip.
        self._load_options = source.get_load_options(options)
        return load_scene(source, options)

    def _store_scene(self, source: Source, loaded: LoadedScene) -> None:
        def store_in_view(view: View) -> View:
            return view.with_loaded_scene(loaded).validate() if view.source is source else view

        self._session.update_view(store_in_view)
