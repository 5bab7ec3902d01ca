"""The loop of every job: render the tasks that an earlier run did not finish, and write their files in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tairt.batch.executors import ClusterError, TaskFuture, TaskResult, create_executor
from tairt.batch.legacy_fingerprint import LegacyAssetRegistry, matches_legacy_fingerprint
from tairt.batch.options import JobOptions
from tairt.batch.serialization import AssetRegistry, SerializedTask
from tairt.batch.tasks import RenderTask
from tairt.core.errors import Error
from tairt.imaging.frame import Interrupted
from tairt.io.manifest import load_manifest
from tairt.io.output_files import OutputSet
from tairt.io.parsing import warn_about_file


@dataclass
class Report:
    """The result of a job.

    files: the output files; for a data set of models, its index and the directory of each model. BOP's masks are
        represented by their directories.
    pictures: the number of images, of which an earlier run had finished `reused`.
    arch: the back end, or "" if every image was reused. failures: the errors of the models that a batch skipped.
    interrupted: the samples per pixel of a still that Ctrl-C stopped, or 0.
    """

    files: list[Path] = field(default_factory=list)
    pictures: int = 0
    reused: int = 0
    arch: str = ""
    interrupted: int = 0
    failures: list[Error] = field(default_factory=list)


def record_failure(report: Report, message: str, options: JobOptions) -> None:
    """Add an `Error` to `report`. It is a new one, because the traceback of the original keeps its model in memory."""
    report.failures.append(Error(message))
    if options.on_failure:
        options.on_failure(report.failures[-1])


@dataclass(frozen=True)
class PendingTask:
    """A task whose files are not written yet. `work` is a future, or the files of an earlier run."""

    path: Path
    fingerprint: str
    work: TaskFuture[TaskResult] | TaskResult

    def is_done(self) -> bool:
        return isinstance(self.work, TaskResult) or self.work.done()


class Runner:
    """Runs the `task_count` tasks of one job, whose files are declared in `outputs`.

    resume_directory: the directory of the files, if they are to be reused by a later run.
    on_result: is called with each result, in the order of the tasks.
    continue_on_error: add the `Error` of a task to `report.failures` instead of raising it.
    """

    def __init__(
        self,
        task_count: int,
        outputs: OutputSet,
        options: JobOptions,
        *,
        resume_directory: Path | None = None,
        on_result: Callable[[TaskResult], object] | None = None,
        continue_on_error: bool = False,
    ) -> None:
        self.report = Report()
        self._task_count = task_count
        self._outputs = outputs
        self._options = options
        self._manifest = None if resume_directory is None else load_manifest(resume_directory)
        self._on_result = on_result
        self._continue_on_error = continue_on_error
        self._assets = AssetRegistry()
        self._legacy_assets = LegacyAssetRegistry()
        self._is_legacy_run_reproducible: bool | None = None
        self._executor = create_executor(options, self._assets)

    def run_tasks(self, tasks: Iterable[RenderTask]) -> Report:
        queue: deque[PendingTask] = deque()
        with closing(self._executor):
            try:
                for task in tasks:
                    with self._handle_task_error(task.path):
                        queue.append(self._start_task(task))
                    while queue and (len(queue) >= self._executor.max_pending_count or queue[0].is_done()):
                        self._finish_task(queue.popleft())
                while queue:
                    self._finish_task(queue.popleft())
            except Interrupted:
                raise KeyboardInterrupt from None  # a job does not save an image with fewer samples
        return self.report

    @contextmanager
    def _handle_task_error(self, path: Path) -> Iterator[None]:
        try:
            yield
        except Error as error:
            if not self._continue_on_error or isinstance(error, ClusterError):
                raise
            record_failure(self.report, f"{path}: {error}", self._options)

    def _start_task(self, task: RenderTask) -> PendingTask:
        if self._manifest is None:
            return PendingTask(task.path, "", self._executor.submit_task(task, None))
        serialized = SerializedTask(task, self._assets)
        fingerprint = serialized.fingerprint
        work = self._find_reusable_result(task, serialized) or self._executor.submit_task(task, serialized)
        return PendingTask(task.path, fingerprint, work)

    @cached_property
    def _executor_archs(self) -> set[str]:
        return self._executor.resolve_archs()

    def _find_reusable_result(self, task: RenderTask, serialized: SerializedTask) -> TaskResult | None:
        """Return the files of an earlier run of the same task on the same back end, if they are unchanged."""
        assert self._manifest
        entry = self._manifest.get_entry(task.path.name)
        if entry is None or not entry.fingerprint:
            return None
        is_legacy = not entry.arch
        if is_legacy:
            is_match = matches_legacy_fingerprint(serialized, entry.fingerprint, self._legacy_assets)
        else:
            is_match = entry.fingerprint == serialized.fingerprint and entry.arch in self._executor_archs
        files = self._manifest.read_unchanged_files(entry) if is_match else {}
        if not files or len(files) < len(entry.files):
            return None
        if is_legacy and self._is_legacy_run_reproducible is None:
            # A legacy entry does not record its back end, so one image is rendered again for comparison.
            result = self._executor.wait_for_result(self._executor.submit_task(task, serialized))
            self._is_legacy_run_reproducible = result.files == files
        return None if is_legacy and not self._is_legacy_run_reproducible else TaskResult(files, arch="")

    def _finish_task(self, pending: PendingTask) -> None:
        result = None
        with self._handle_task_error(pending.path):
            work = pending.work
            result = work if isinstance(work, TaskResult) else self._executor.wait_for_result(work)
        if result is None:
            return
        contents = {pending.path.parent / name: content for name, content in result.files.items()}
        if result is pending.work:
            self.report.reused += 1
        else:
            self._outputs.write_files(contents, pending.fingerprint, result.arch)
            self.report.arch = result.arch
        if self._on_result:
            self._on_result(result)
        self.report.files += filter(self._outputs.is_declared, contents)
        self.report.pictures += 1
        if self._options.progress:
            self._options.progress((self.report.pictures + len(self.report.failures)) / self._task_count)


def warn_about_stale_files(directory: Path, current_files: Iterable[Path]) -> None:
    """Issue a `Notice` if `directory` has files of an earlier run that are not among `current_files`."""
    current_names = {path.relative_to(directory).as_posix() for path in current_files if path.is_relative_to(directory)}
    other_names = load_manifest(directory).find_outdated_names(current_names)
    if stale_names := [name for name in other_names if name[:1] != "." and (directory / name).exists()]:
        message = f"{len(stale_names):,} of its files are from an earlier run, such as {min(stale_names)}"
        warn_about_file(directory, message)
