"""Starts a viewer."""

import atexit
import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Self, Unpack

from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.rendering.api import RenderOptions
from tairt.scene.camera import Camera
from tairt.scene.settings import Settings, SettingsOptions
from tairt.studio.loading import LOAD_OPTIONS
from tairt.viewer.scene_loader import SceneLoader
from tairt.viewer.session import Session
from tairt.viewer.sources import Options, Source, SourceType, make_absolute, scan_directory
from tairt.viewer.view import View

OPTION_NAMES = {*LOAD_OPTIONS, *SettingsOptions.__annotations__, "camera", "time"} - {"outputs"}
MISSING_EXTRA_MESSAGE = "the viewer needs aiohttp; in tairt's directory, run: pip install '.[viewer]'"


def _is_path(name: str, value: object) -> bool:
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    if name == "color_by":
        return value.lower().endswith(".npy")
    return name == "asset_root" or (name == "environment" and not value.startswith("#"))


def _check_options(options: Options) -> dict[str, object]:
    """Return `options` without those that are None, and with absolute paths, which are valid in any directory."""
    for name in options.keys() - OPTION_NAMES:
        raise make_unknown_name_error("option", name, sorted(OPTION_NAMES))
    Settings().updated(**{name: options[name] for name in options.keys() - {*LOAD_OPTIONS, "camera", "time"}})
    checked_options = {name: value for name, value in options.items() if value is not None or name == "crease"}
    return {name: make_absolute(value) if _is_path(name, value) else value for name, value in checked_options.items()}


def create_session(source: object, options: Options) -> Session:
    """Create the session of a viewer, without loading `source`. The arguments are those of `show_scene`."""
    options = _check_options(options)
    directory = None
    if isinstance(source, str | os.PathLike):
        with error_context(source):
            source = make_absolute(source)
        if source.is_dir():
            directory = scan_directory(source)
            source = next(iter(directory.paths.values()))
    view = View(Source(source), options, options, directory)
    if view.source.type is SourceType.SCENE_OBJECT:
        for name in options:
            if not view.source.accepts_option(name):
                raise Error(f"the option {name} is for files and models, not for a Scene")
    elif not isinstance(options.get("camera", ""), str):
        raise Error("camera: expected a name; only a Scene can be shown through a Camera")
    return Session(view)


class Viewer:
    """A running viewer, from `show_scene`. As a context manager, it closes at the end of the block.

    Attribute: `url`, the address of the page, with its secret token.
    """

    def __init__(self, session: Session, port: int, arch: str) -> None:
        try:
            from tairt.viewer.server import Server, bind_port
        except ModuleNotFoundError:
            raise Error(MISSING_EXTRA_MESSAGE) from None

        with contextlib.ExitStack() as stack:
            listener = stack.enter_context(bind_port(port))
            loader = SceneLoader(session)
            loader.load_view()
            if loader.error and not session.view.directory:
                raise loader.error

            # These import Taichi, which a busy port or a bad file does not need.
            from tairt.viewer.render_worker import RenderWorker
            from tairt.viewer.view_renderer import ViewRenderer

            renderer = ViewRenderer(arch)
            if session.view.source.type is SourceType.SCENE_OBJECT:
                renderer.build_scene(session.view)  # After the program's own `ti.init`, only its main thread may.
            self._server = Server(session, listener)
            stack.pop_all()
        self.url: str = self._server.url
        self._session = session
        self._is_closed = threading.Event()
        self._worker = RenderWorker(session, loader, renderer)
        self._worker.start()
        atexit.register(self.close)  # It runs before the exit handler of Taichi, which was registered earlier.

    @property
    def camera(self) -> Camera:
        """The camera of the view that the page shows, with the size of the image. It remains after `close`."""
        return self._session.view.camera

    @contextlib.contextmanager
    def pause(self) -> Iterator[None]:
        """Keep the viewer from reading the scene and from using Taichi during a `with` block."""
        self._session.add_pauses(1)
        try:
            with self._worker.step_lock:
                yield
        finally:
            self._session.add_pauses(-1)

    def wait(self) -> None:
        """Block until Ctrl-C, or until another thread calls `close`."""
        with contextlib.suppress(KeyboardInterrupt):
            self._is_closed.wait()

    def close(self) -> None:
        """Stop rendering, disconnect the pages and release the port. Further calls do nothing."""
        if self._session.close():
            atexit.unregister(self.close)
            self._server.stop()
            self._worker.join()
            self._is_closed.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Viewer {'closed' if self._session.is_closed else self.url}>"


def show_scene(
    scene: object,
    camera: Camera | str | None = None,
    *,
    port: int = 0,
    arch: str = "auto",
    **options: Unpack[RenderOptions],
) -> Viewer:
    """Serve an interactive view of `scene` to a browser, print its URL, and return while it runs in the background.

    scene: a `Scene`, which the viewer does not modify and whose edits it follows; the path of a model, a scene file or
        a directory; or a model as for `in_studio`.
    camera: the name of the initial camera or, for a `Scene`, a camera.
    port: on 127.0.0.1; 0 selects a free one.
    arch: "cpu", "cuda", or "auto" for a GPU where there is one.
    options: those of `render`, except `outputs`, `settings` and `progress`.
    """
    viewer = Viewer(create_session(scene, {**options, "camera": camera}), port, arch)
    print(viewer.url, flush=True)
    return viewer
