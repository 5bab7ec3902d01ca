"""The thread that loads and renders the session's view. It sleeps unless a page is open and something has changed."""

import math
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

from tairt.core import timing
from tairt.core.cancellation import Cancelled, cancel_when, check_cancellation
from tairt.imaging.frame import Frame
from tairt.scene.settings import AdaptiveSampleCount
from tairt.viewer.frame_encoder import encode_download, encode_frame
from tairt.viewer.messages import Phase, Status, encode_message, format_exception
from tairt.viewer.refinement import PreviewBudget, Stage, plan_stages
from tairt.viewer.scene_loader import SceneLoader
from tairt.viewer.session import Page, Session
from tairt.viewer.snippets import get_file_name
from tairt.viewer.view import View
from tairt.viewer.view_renderer import ViewRenderer

POLL_SECONDS = 0.25  # Between two checks of the input files.
REST_SECONDS = 0.15  # Without a change, before a preview is refined.
CLOSE_TIMEOUT_SECONDS = 2  # Loading and compiling cannot be interrupted.
MAX_SAMPLING_PROGRESS = 0.95  # The rest is for denoising and encoding.


@dataclass(eq=False)
class _Refinement:
    """The progress on the image of `view`. `frame` is that of the last complete stage."""

    view: View
    stages: list[Stage] = field(default_factory=list)
    stage_index: int = 0
    frame: Frame | None = None
    resume_time: float = 0
    error: Exception | None = None

    @property
    def is_finished(self) -> bool:
        return self.error is not None or self.stage_index == len(self.stages)

    def get_status(self, stage_progress: float = 0) -> Status:
        if self.error:
            return Status(Phase.ERROR, message=format_exception(self.error))
        if self.is_finished and self.frame:
            message = "{} \N{MULTIPLICATION SIGN} {}".format(*self.frame.camera.size)
            if self.frame.samples > 1:
                message += f", {self.frame.samples:,} samples"
            return Status(Phase.CONVERGED, message=message)
        costs = [stage.cost for stage in self.stages]
        completed_cost = sum(costs[: self.stage_index]) + stage_progress * costs[self.stage_index]
        return Status(Phase.REFINING, MAX_SAMPLING_PROGRESS * completed_cost / sum(costs))


class RenderWorker:
    """Attribute: `step_lock`, which the thread holds whenever it reads the scene or uses Taichi."""

    def __init__(self, session: Session, loader: SceneLoader, renderer: ViewRenderer) -> None:
        self.step_lock = threading.RLock()
        self._session = session
        self._loader = loader
        self._renderer = renderer
        self._refinement: _Refinement | None = None
        self._budgets: dict[str, PreviewBudget] = defaultdict(PreviewBudget)  # By output.
        self._poll_time = 0.0
        self._is_rendering = False
        self._thread = threading.Thread(target=self._run_steps, name="tairt-viewer-render", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def join(self) -> None:
        """Wait for the thread to end, after the session is closed."""
        self._thread.join(CLOSE_TIMEOUT_SECONDS)

    def _run_steps(self) -> None:
        timing.first_compile_listeners.append(self._report_compilation)
        try:
            while self._wait_for_step():
                with self.step_lock:
                    self._run_guarded_step()
        except KeyboardInterrupt:  # Taichi's exit handler has aborted a compilation.
            pass
        finally:
            if self._report_compilation in timing.first_compile_listeners:
                timing.first_compile_listeners.remove(self._report_compilation)

    def _report_compilation(self) -> None:
        status = self._session.status
        if self._is_rendering and status.phase is not Phase.DOWNLOADING:
            self._session.set_status(Status(Phase.COMPILING, status.progress))

    def _wait_for_step(self) -> bool:
        """Block until a step is due, and return False if the session is closed."""
        session = self._session
        with session.condition:
            while not session.is_closed:
                timeout = self._get_due_time() - time.monotonic() if session.is_active else None
                if timeout is not None and timeout <= 0:
                    return True
                session.condition.wait(timeout)
        return False

    def _get_due_time(self) -> float:
        session = self._session
        refinement = self._refinement
        if refinement is None or refinement.view is not session.view or session.picks or session.downloads:
            return 0
        return min(self._poll_time, math.inf if refinement.is_finished else refinement.resume_time)

    def _run_guarded_step(self) -> None:
        """Run a step. After an error, show it, and wait for the next change."""
        session = self._session
        view = session.view
        self._is_rendering = True
        try:
            self._run_step()
        except Cancelled:
            pass
        except Exception as error:  # A curve of the program's scene can raise any exception.
            self._fail_refinement(view, error)
        finally:
            self._is_rendering = False

    def _run_step(self) -> None:
        session = self._session
        if not session.is_active:
            return
        self._poll_changes()
        if self._loader.needs_load(session.view):
            self._loader.load_view()
        view = session.view
        if self._loader.needs_load(view):
            self._refinement = None
        elif self._loader.error:
            self._fail_refinement(view, self._loader.error)
        elif self._refinement is None or self._refinement.view is not view:
            self._start_refinement(view)
        elif downloads := session.downloads.copy():
            self._render_download(self._refinement, *next(iter(downloads.items())))
        elif not self._refinement.is_finished and time.monotonic() >= self._refinement.resume_time:
            self._refine_image(self._refinement)
        elif session.picks:
            self._answer_picks(view)
            session.set_status(self._refinement.get_status())

    def _poll_changes(self) -> None:
        if time.monotonic() >= self._poll_time:
            self._poll_time = time.monotonic() + POLL_SECONDS
            self._loader.poll_changes()

    def _fail_refinement(self, view: View, error: Exception) -> None:
        session = self._session
        self._refinement = _Refinement(view, error=error)
        status = self._refinement.get_status()
        if status != session.status:
            session.set_status(status)
        session.take_picks()
        for page in session.downloads.copy():
            session.remove_download(page)
            page.schedule_reply(encode_message("error", message=f"no download: {status.message}"))

    def _start_refinement(self, view: View) -> None:
        """Show a first image of `view`: the previous image with a new exposure, or else a preview."""
        previous = self._refinement
        if previous and previous.frame and previous.stage_index > 1 and view.differs_only_in_exposure(previous.view):
            stage_index = previous.stage_index
            if previous.is_finished and isinstance(view.settings.samples, AdaptiveSampleCount):
                stage_index -= 1  # The exposure determines which tiles need more samples.
            frame = replace(previous.frame, settings=view.settings)
            self._show_frame(_Refinement(view, previous.stages, stage_index), frame, REST_SECONDS)
            return

        is_warm = bool(previous and previous.frame and view.has_same_kernels(previous.view))
        if not is_warm:
            self._session.set_status(Status(Phase.PREPARING))
            self._budgets.pop(view.output, None)
        budget = self._budgets[view.output]
        stages = plan_stages(view.camera.size, view.settings, budget.pixel_count)
        start_time = time.perf_counter()
        frame = self._renderer.render_stage(view, stages[0], None)
        self._show_frame(_Refinement(view, stages, 1), frame, REST_SECONDS)
        if is_warm:
            budget.record_frame(stages[0].size, time.perf_counter() - start_time)

    def _show_frame(self, refinement: _Refinement, frame: Frame, rest_seconds: float = 0) -> None:
        view = refinement.view
        self._session.set_frame(view, *encode_frame(frame, view.camera.size, refinement.is_finished))
        refinement.frame = frame
        refinement.resume_time = time.monotonic() + rest_seconds
        self._refinement = refinement
        self._session.set_status(refinement.get_status())

    def _refine_image(self, refinement: _Refinement) -> None:
        """Render the next stage, unless it becomes obsolete."""
        session = self._session
        view = refinement.view

        def is_obsolete() -> bool:
            is_replaced = session.view is not view or self._loader.needs_load(view)
            return is_replaced or not session.is_active or bool(session.downloads)

        def report_progress(fraction: float) -> None:
            self._poll_changes()
            check_cancellation()
            self._answer_picks(view)
            session.set_status(refinement.get_status(fraction))

        with cancel_when(is_obsolete):
            report_progress(0)
            frame = self._renderer.render_stage(view, refinement.stages[refinement.stage_index], report_progress)
            check_cancellation()
        self._show_frame(replace(refinement, stage_index=refinement.stage_index + 1), frame)

    def _answer_picks(self, view: View) -> None:
        for page, (x, y) in self._session.take_picks().items():
            page.schedule_reply(encode_message("pick", **self._renderer.pick_surface(view, x, y)))

    def _render_download(self, refinement: _Refinement, page: Page, request: object) -> None:
        session = self._session
        view = refinement.view

        def report_progress(fraction: float) -> None:
            check_cancellation()
            session.set_status(Status(Phase.DOWNLOADING, MAX_SAMPLING_PROGRESS * fraction))

        try:
            with cancel_when(lambda: session.downloads.get(page) is not request or not session.is_active):
                report_progress(0)
                frame = refinement.frame
                if not (refinement.is_finished and frame and frame.camera.size == view.camera.size):
                    stage = Stage(view.camera.size, view.settings.samples)
                    frame = self._renderer.render_stage(view, stage, report_progress)
                message = encode_download(frame, get_file_name(view))
                check_cancellation()
            session.remove_download(page)
            page.schedule_reply(message)
        finally:
            session.set_status(refinement.get_status())
