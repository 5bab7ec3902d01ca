"""Renders many model files in one job."""

import contextlib
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from numpy.typing import ArrayLike

from tairt.batch.annotations.formats import create_annotation_writer
from tairt.batch.background import map_in_background
from tairt.batch.dataset_jobs import run_dataset_job
from tairt.batch.executors import resolve_arch
from tairt.batch.file_names import make_model_stems
from tairt.batch.model_tasks import ModelTask
from tairt.batch.option_scopes import DestinationType, JobType, OptionAudit
from tairt.batch.options import JobOptions, ViewOptions
from tairt.batch.runner import Report, Runner, record_failure
from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.core.input_files import track_inputs
from tairt.core.types import PathLike, ProgressCallback
from tairt.imaging.contact_sheet import create_contact_sheet
from tairt.imaging.frame import list_output_files
from tairt.io.images import IMAGE_SUFFIXES, encode_image
from tairt.io.input_files import get_suffix
from tairt.io.models.load import register_model_references
from tairt.io.output_files import OutputSet
from tairt.scene.settings import Settings, SettingsOptions
from tairt.studio.loading import SCENE_READERS, LoadOptions, find_model_files, load, split_load_options

if TYPE_CHECKING:
    from distributed import Client


class ModelRenderOptions(LoadOptions, SettingsOptions, total=False):  # type: ignore[misc]  # both have `integrator`
    """The options of `load` and the fields of `Settings`."""


def render_models(
    paths: Iterable[PathLike] | PathLike,
    folder: PathLike,
    *,
    views: int | None = None,
    elevation: ArrayLike | None = None,
    distance: float | None = None,
    random_views: bool | None = None,
    random_lighting: bool | None = None,
    sheet: PathLike | None = None,
    annotations: str | None = None,
    millimeters_per_unit: float | None = None,
    format: str | None = None,
    depth_scale: float | None = None,
    arch: str = "auto",
    client: "Client | None" = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[ModelRenderOptions],
) -> Report:
    """Render each model or scene file of `paths`, or each model under a directory, into the directory `folder`.

    The error of an invalid file is added to the report's `failures`, and the job continues.

    views: makes a data set, in which each model has a directory with this many RGBA images, their labels and cameras,
        and the transform of `center` and `unit`. An interrupted data set resumes. By default each file gives one image.
    elevation, distance: those of `tairt.views`, for a data set.
    random_views, random_lighting: whether the cameras and the lights of a data set vary between models, as they do by
        default. They depend only on `seed` and on the name and the content of the model file.
    sheet: the path of a contact sheet of all images, without `views`.
    options: those of `load`, and fields of `Settings`.

    The other parameters are those of `render_movie`.
    """
    load_options, settings = split_load_options(options)
    job_options = JobOptions(cast(SettingsOptions, settings), format, depth_scale, arch, client, progress)
    job_options = replace(job_options, annotations=annotations, millimeters_per_unit=millimeters_per_unit)
    directory = validation.to_path(folder)
    values = {
        "elevation": elevation,
        "distance": distance,
        "random_views": random_views,
        "random_lighting": random_lighting,
    }
    view_values: dict[str, Any] = {name: value for name, value in values.items() if value is not None}
    if views is None:
        for name in view_values:
            raise Error(f"{name} requires views")
        sheet_path = None if sheet is None else validation.to_path(sheet)
        return run_models_job(paths, directory, sheet_path, load_options, job_options)
    if sheet is not None:
        raise Error("sheet cannot be combined with views")
    path_list = list(map(validation.to_path, [paths] if isinstance(paths, str | os.PathLike) else paths))
    return run_dataset_job(path_list, directory, load_options, ViewOptions(views, **view_values), job_options)


@track_inputs()
def run_models_job(
    paths: Iterable[PathLike] | PathLike,
    directory: Path,
    sheet_path: Path | None,
    load_options: LoadOptions,
    options: JobOptions,
) -> Report:
    """Implement `render_models`."""
    audit = OptionAudit(options, JobType.MODELS, DestinationType.DIRECTORY, options.list_given_names(load_options))
    source_paths = find_model_files(paths)
    suffix = options.get_image_suffix()
    if sheet_path and not {suffix, sheet_path.suffix.lower()}.issubset(IMAGE_SUFFIXES):
        with error_context(sheet_path):
            raise Error(f"a contact sheet and its images need one of the formats {', '.join(IMAGE_SUFFIXES)}")

    image_paths = [directory / f"{stem}{suffix}" for stem in make_model_stems(source_paths)]
    aov_names = Settings().updated(**options.settings).outputs
    file_paths = {path: list_output_files(path, aov_names, options.depth_scale) for path in image_paths}
    named_paths = [sheet_path] if sheet_path else []
    derived_paths = [path for image_files in file_paths.values() for path in image_files]
    if any(path.exists() for path in named_paths + ([directory] if options.annotations else derived_paths)):
        _register_references(source_paths, load_options.get("asset_root"))
    outputs = OutputSet(named_paths, [] if options.annotations else derived_paths)
    writer = create_annotation_writer(directory, outputs, options)
    stored_paths = {path.stem: path for path in image_paths}  # the annotations' layout may move an image
    if options.client is None:
        resolve_arch(options.arch)  # otherwise a missing GPU would be reported once per model
    on_result = writer.handle_result if writer else None
    runner = Runner(len(source_paths), outputs, options, on_result=on_result, continue_on_error=True)

    def load_task(index: int) -> ModelTask | str:
        """Return the task of a source, or the message of its error."""
        image_path = image_paths[index]
        try:
            scene = load(source_paths[index], **load_options)
            task = ModelTask(image_path, scene, None, scene.get_settings(None, options.settings), options.depth_scale)
            if writer:
                task = writer.declare_task(task, scene_index=index)
                stored_paths[image_path.stem] = task.list_files()[0]
                return writer.prepare_task(task, image_path.stem)
            for path in task.list_files():
                if path not in file_paths[image_path]:  # a scene file can request further AOVs
                    outputs.declare_path(path)
        except Error as error:
            return str(error)
        return task

    def generate_tasks() -> Iterator[ModelTask]:
        for task in map_in_background(load_task, range(len(source_paths))):
            if isinstance(task, str):
                record_failure(runner.report, task, options)
            else:
                audit.add_task(task)
                yield task

    report = runner.run_tasks(generate_tasks())
    if writer:
        writer.finish_report(report)
    audit.warn_about_options()
    if sheet_path and report.pictures:
        written_paths = set(report.files)
        pixels = create_contact_sheet({stem: path for stem, path in stored_paths.items() if path in written_paths})
        outputs.write_files({sheet_path: encode_image(pixels, sheet_path.suffix.lower())})
        report.files.append(sheet_path)
    return report


def _register_references(source_paths: Sequence[Path], asset_root: PathLike | None) -> None:
    """Register the textures of every source as inputs, before the image of an earlier source can replace one."""
    with warnings.catch_warnings(action="ignore"):
        for path in source_paths:
            register_model_references(path, asset_root)
            if get_suffix(path) in SCENE_READERS:
                with contextlib.suppress(Error):
                    load(path)
