"""Renders an animated scene to a video or to numbered frames."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from tairt.batch import frame_cache
from tairt.batch.directory_jobs import DirectoryJob
from tairt.batch.executors import TaskResult
from tairt.batch.option_scopes import DestinationType, JobType, OptionAudit
from tairt.batch.options import JobOptions
from tairt.batch.runner import Report, Runner, warn_about_stale_files
from tairt.batch.tasks import RenderTask, create_task
from tairt.core import limits, validation
from tairt.core.errors import Error, error_context
from tairt.core.input_files import track_inputs
from tairt.core.types import PathLike, ProgressCallback
from tairt.imaging.frame import FRAME_SUFFIXES, list_image_aovs
from tairt.imaging.video import VIDEO_SUFFIXES, Video
from tairt.io.output_files import TEMPORARY_PREFIX, OutputSet
from tairt.scene.scene import Scene
from tairt.scene.settings import SettingsOptions

if TYPE_CHECKING:
    from distributed import Client


def render_movie(
    scene: Scene,
    path: PathLike,
    *,
    frames: range | slice | None = None,
    camera: str | None = None,
    annotations: str | None = None,
    millimeters_per_unit: float | None = None,
    format: str | None = None,
    depth_scale: float | None = None,
    arch: str = "auto",
    client: "Client | None" = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[SettingsOptions],
) -> Report:
    """Render an animated scene to an .mp4, a .gif, or a directory of frame_0000.png and so on. `scene` is not modified.

    Repeating the call reuses the frames that an interrupted one finished.
    frames: the frame indices, by default all. Frame `i` is at the time `i / fps` seconds.
    camera: the name of one of the scene's cameras, by default the first.
    annotations: "coco" or "bop" writes that format's annotations with the images of a directory.
    millimeters_per_unit: the scene's unit of length, for "bop"; by default 1000, for a scene in meters.
    format: the suffix of the images in a directory, by default "png". depth_scale: as in `Frame.save`.
    arch: "cpu", "cuda", or "auto" for a GPU if there is one. client: a Dask client whose workers render the frames.
    progress: is called with the completed fraction after each frame.
    options: fields of `Settings`, such as `fps`, which override those of the scene.
    """
    job_options = JobOptions(options, format, depth_scale, arch, client, progress)
    job_options = replace(job_options, annotations=annotations, millimeters_per_unit=millimeters_per_unit)
    return run_movie_job(scene, validation.to_path(path), frames, camera, job_options, is_named=True)


@track_inputs()
def run_movie_job(
    scene: Scene, path: Path, frames: range | slice | None, camera: str | None, options: JobOptions, *, is_named: bool
) -> Report:
    """Implement `render_movie`. `is_named` is false if tairt chose `path`."""
    if path.suffix.lower() in FRAME_SUFFIXES:
        raise make_movie_path_error(path)
    is_video = path.suffix.lower() in VIDEO_SUFFIXES
    audit = OptionAudit(options, JobType.MOVIE, DestinationType.VIDEO if is_video else DestinationType.DIRECTORY)
    template = create_task(path, validation.check_type(scene, Scene), camera, options)
    fps = template.settings.fps
    directory = frame_cache.get_cache_directory(path) if is_video else path
    suffix = frame_cache.CACHED_FRAME_SUFFIX if is_video else options.get_image_suffix()
    indices = _select_frame_indices(scene.count_frames(fps), frames)
    tasks = [replace(template, path=directory / f"frame_{index:04}{suffix}", time=index / fps) for index in indices]

    if is_video:
        settings = template.settings
        if len(list_image_aovs(settings.outputs)) > 1 or settings.transparent:
            raise Error(f"{path}: a video stores one output without alpha; for more, write the frames to a directory")
        outputs = OutputSet(named=[path]) if is_named else OutputSet(derived=[path])
        audit.warn_about_options(tasks[:1])
        return _render_video(tasks, path, outputs, options, is_complete=frames is None)

    job = DirectoryJob(directory, tasks, indices, options)
    audit.warn_about_options(tasks[:1])
    report = job.run_tasks()
    if frames is None or options.annotations:  # the annotation files list only the frames of this call
        warn_about_stale_files(directory, report.files)
    return report


def make_movie_path_error(path: Path) -> Error:
    return Error(f"{path}: a movie needs the suffix .mp4 or .gif, or a directory")


def _select_frame_indices(frame_count: int, frames: range | slice | None) -> range:
    if not isinstance(frames, range | slice | None):
        raise Error(f"frames: expected a range such as range(10, 20), got {frames!r}")
    if not isinstance(frames, range):
        bounds = frames or slice(None)
        frames = range(bounds.start or 0, frame_count if bounds.stop is None else bounds.stop, bounds.step or 1)
    if not frames or min(frames[0], frames[-1]) < 0:
        if frame_count == 0:
            raise Error("the scene is not animated, or needs a scene.duration")
        raise Error(f"frames: {frames} is empty or has a negative index; the scene has {frame_count} frames")
    limits.check_limit(max(frames[0], frames[-1]) + 1, limits.MAX_FRAME_COUNT, "frames")
    return frames


def _render_video(
    tasks: list[RenderTask], path: Path, outputs: OutputSet, options: JobOptions, is_complete: bool
) -> Report:
    """Encode the frames as they finish. Unless the video `is_complete`, the cached frames outside it are kept."""
    cache_directory = frame_cache.get_cache_directory(path)
    with frame_cache.open_frame_cache(path):
        # The names are reserved for tairt, so a damaged frame is replaced like a named output.
        cache_outputs = OutputSet(named=[task.path for task in tasks])
        with error_context(path):
            temporary_directory = tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=cache_directory)
        with temporary_directory:
            video = Video(Path(temporary_directory.name, path.name), tasks[0].settings.fps, keep_partial=False)

            def write_frame(result: TaskResult) -> None:
                pixels = result.pixels
                video.write(frame_cache.decode_cached_frame(*result.files.values()) if pixels is None else pixels)

            runner = Runner(len(tasks), cache_outputs, options, resume_directory=cache_directory, on_result=write_frame)
            with video:
                report = runner.run_tasks(tasks)
            outputs.move_file(video.path, path)
        frame_cache.remove_cached_frames(path, None if is_complete else [task.path.name for task in tasks])
    report.files = [path]
    return report
