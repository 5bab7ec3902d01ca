"""Renders model files side by side to one image."""

from collections.abc import Sequence
from pathlib import Path

from tairt.batch.executors import resolve_arch
from tairt.batch.option_scopes import DestinationType, JobType, OptionAudit
from tairt.batch.options import JobOptions
from tairt.batch.runner import Report
from tairt.batch.tasks import create_task
from tairt.core import timing
from tairt.imaging.comparison import Comparison
from tairt.io.output_files import OutputSet
from tairt.rendering.comparison import render_panels
from tairt.studio.comparison import create_comparison_scenes, get_captions
from tairt.studio.loading import LoadOptions, find_model_files


def run_comparison_job(
    paths: Sequence[Path],
    captions: Sequence[str] | None,
    image_path: Path,
    is_named: bool,
    load_options: LoadOptions,
    options: JobOptions,
) -> Report:
    """Render the model files of `paths`, which may be directories, in a row.

    is_named: the user named `image_path`, so it may replace any file that is not an input.
    """
    audit = OptionAudit(options, JobType.COMPARISON, DestinationType.IMAGE if is_named else DestinationType.DIRECTORY)
    model_paths = find_model_files(paths)
    captions = get_captions(model_paths, captions)
    with timing.measure_phase("load"):
        scenes, colorbar = create_comparison_scenes(model_paths, load_options)
    tasks = [create_task(image_path, scene, None, options) for scene in scenes]
    file_paths = tasks[0].list_files()
    outputs = OutputSet(file_paths[:is_named], file_paths[is_named:])
    audit.warn_about_options(tasks)
    frames = render_panels(scenes, options.arch, options.progress, options.settings)
    contents = Comparison.from_frames(frames, captions, colorbar).encode(image_path, depth_scale=options.depth_scale)
    outputs.write_files(contents)
    return Report(arch=resolve_arch(options.arch), pictures=1, files=list(contents))
