"""Renders several views of each of many models, into a directory for each model.

The job is a pipeline with a few models in flight: one thread loads, the calling thread traces or submits to a cluster,
and one thread writes.
"""

import itertools
import json
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tairt.batch.annotations.collection import CollectionWriter
from tairt.batch.background import map_in_background
from tairt.batch.dataset_plans import ModelOutput, ModelPlanner
from tairt.batch.executors import ClusterError, TaskFuture, TaskResult, create_executor
from tairt.batch.file_names import make_model_directories
from tairt.batch.model_tasks import DatasetTask
from tairt.batch.option_scopes import DestinationType, JobType, OptionAudit, reject_inapplicable_options
from tairt.batch.options import JobOptions, ViewOptions
from tairt.batch.runner import Report, record_failure
from tairt.batch.serialization import AssetRegistry
from tairt.batch.tasks import OPAQUE_SUFFIXES
from tairt.core.errors import Error
from tairt.core.input_files import track_inputs
from tairt.device.process import count_cpus
from tairt.imaging.frame import Interrupted
from tairt.io.output_files import OutputSet
from tairt.io.parsing import warn_about_file
from tairt.scene.settings import SettingsOptions
from tairt.studio.loading import LoadOptions, find_model_files
from tairt.studio.placeholder import create_placeholder_scene

INDEX_FILE_NAME = "index.json"
MAX_ENCODER_COUNT = 8  # threads; a GPU traces an image faster than one thread compresses it
DEFAULT_SIZE = (512, 512)
DEFAULT_OUTPUTS = ("color", "alpha", "depth", "normal", "instance")


@dataclass(slots=True)
class _Model:
    """One model of the job. `message` describes its failure."""

    source_path: Path
    directory: Path
    name: str
    message: str = ""


class _Group(NamedTuple):
    """Consecutive views of one model. `output` is None if the model could not be loaded."""

    model: _Model
    output: ModelOutput | None
    results: Sequence[TaskResult] = ()
    is_last: bool = True


@contextmanager
def _capture_failure(model: _Model) -> Iterator[None]:
    """Record an exception as the failure of `model`. Only its text is kept, because its traceback holds the model."""
    try:
        yield
    except ClusterError:
        raise
    except Exception as error:  # one unforeseen file must not end a job of many hours
        text = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        prefix = f"{model.source_path}: "
        model.message = model.message or prefix + text.removeprefix(prefix)


def _apply_defaults(load_options: LoadOptions, options: JobOptions) -> tuple[LoadOptions, JobOptions]:
    settings: SettingsOptions = {name: value for name, value in options.settings.items() if value is not None}  # type: ignore[assignment]
    settings.setdefault("outputs", DEFAULT_OUTPUTS)
    settings.setdefault(
        "transparent", "background" not in settings and options.get_image_suffix() not in OPAQUE_SUFFIXES
    )
    return load_options | {"size": load_options.get("size") or DEFAULT_SIZE}, replace(options, settings=settings)


class _Pipeline:
    """The stages of one job. Each takes and yields its items in the order of the models."""

    def __init__(
        self, template: DatasetTask, load_options: LoadOptions, view_options: ViewOptions, options: JobOptions
    ) -> None:
        self._executor = create_executor(options, AssetRegistry(), min(max(count_cpus() // 2, 1), MAX_ENCODER_COUNT))
        self._planner = ModelPlanner(template, load_options, view_options, options, self._executor.resolve_archs())

    def process_models(self, models: Iterable[_Model]) -> Generator[_Group]:
        """Yield each group of views when its files are written."""
        with closing(self._executor), closing(map_in_background(self._plan_model, models)) as plans:
            try:
                yield from map_in_background(self._write_group, self._render_groups(plans))
            except Interrupted:
                raise KeyboardInterrupt from None  # a job does not save an image with fewer samples

    def _plan_model(self, model: _Model) -> tuple[_Group, list[DatasetTask]]:
        with _capture_failure(model):
            output, tasks = self._planner.plan_model(model.source_path, model.directory, model.name)
            return _Group(model, output), tasks
        return _Group(model, None), []

    def _render_groups(self, plans: Iterable[tuple[_Group, list[DatasetTask]]]) -> Iterator[_Group]:
        executor = self._executor
        pending: deque[tuple[_Group, TaskFuture[list[TaskResult]] | None]] = deque()

        def finish_group() -> _Group:
            group, future = pending.popleft()
            with _capture_failure(group.model):
                return group._replace(results=executor.wait_for_result(future) if future else ())
            return group

        for last_group, tasks in plans:
            batches = list(itertools.batched(tasks, executor.max_group_size)) or [()]
            for index, batch in enumerate(batches):
                future = None
                if batch and not last_group.model.message:
                    with _capture_failure(last_group.model):
                        future = executor.submit_group(batch)
                pending.append((last_group._replace(is_last=index == len(batches) - 1), future))
                while len(pending) >= executor.max_pending_count:
                    yield finish_group()
            del tasks, batches, batch  # so that this model is released while the next one loads
        while pending:
            yield finish_group()

    @staticmethod
    def _write_group(group: _Group) -> _Group:
        """Write the files of `group`. An error here, such as a full disk, ends the job."""
        model, output, results, is_last = group
        if output:
            writer = output.annotation_writer
            for result in results:
                if writer:
                    writer.handle_result(result)
                contents = {output.view_directory / name: content for name, content in result.files.items()}
                output.outputs.write_files(contents, output.fingerprint, result.arch)
            if is_last and output.metadata and not model.message:
                if writer:
                    writer.write_files()
                output.outputs.write_files(output.metadata, output.fingerprint)
        return group


def _encode_index(models: Sequence[_Model], directory: Path) -> bytes:
    document = {
        "models": [
            {"source": str(model.source_path), "directory": model.directory.relative_to(directory).as_posix()}
            for model in models
            if not model.message
        ],
        "failures": [{"source": str(model.source_path), "error": model.message} for model in models if model.message],
    }
    return json.dumps(document, indent=1).encode()


@track_inputs()
def run_dataset_job(
    paths: Sequence[Path], directory: Path, load_options: LoadOptions, view_options: ViewOptions, options: JobOptions
) -> Report:
    """Implement `render_models` with `views`."""
    reject_inapplicable_options(options, JobType.DATASET, load_options=load_options)
    names = [name for name in options.list_given_names(load_options) if name != "random_lighting"]
    names += [] if view_options.random_lighting else ["random_lighting"]  # the name stands for fixed lighting
    audit = OptionAudit(options, JobType.DATASET, DestinationType.DIRECTORY, names)
    load_options, options = _apply_defaults(load_options, options)
    scene = create_placeholder_scene(load_options)
    settings = scene.get_settings(None, options.settings)
    template = DatasetTask(Path(f"view{options.get_image_suffix()}"), scene, None, settings, options.depth_scale)
    source_paths = find_model_files(paths)
    models = [
        _Model(source_path, directory / name, Path(name).as_posix())
        for source_path, name in zip(source_paths, make_model_directories(source_paths, paths), strict=True)
    ]
    index_path = directory / INDEX_FILE_NAME
    outputs = OutputSet(derived=[index_path])
    collection_writer = CollectionWriter(directory, outputs, options)
    pipeline = _Pipeline(template, load_options, view_options, options)
    audit.warn_about_options([template])

    report = Report()
    stale_directories = []
    finished_count = 0  # of models
    view_count = 0  # of the current model
    with closing(pipeline.process_models(models)) as groups:
        for model, output, results, is_last in groups:
            view_count += len(results)
            if results:
                collection_writer.remove_outdated_file()
            report.arch = results[0].arch if results else report.arch
            if is_last:
                if model.message or output is None:
                    record_failure(report, model.message, options)
                else:
                    report.files.append(model.directory)
                    report.pictures += view_options.views
                    report.reused += output.reused_count
                    stale_directories += [model.directory] * output.has_stale_files
                finished_count += 1
                view_count = 0
            if options.progress:
                options.progress((finished_count + view_count / view_options.views) / len(models))

    report.files += collection_writer.write_files([model.directory for model in models if not model.message])
    outputs.write_files({index_path: _encode_index(models, directory)})
    report.files.insert(0, index_path)
    if stale_directories:
        message = f"{len(stale_directories):,} of its directories also have files from an earlier run"
        warn_about_file(directory, f"{message}, such as {stale_directories[0]}")
    return report
