"""Selects the job that the options of `tairt render` describe.

Each job but a still is imported when it is selected, which shortens the start-up of the others.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, cast

import tairt
from tairt.batch.option_scopes import DestinationType, JobType, SourceType, reject_inapplicable_options
from tairt.batch.options import JobOptions, ViewOptions
from tairt.batch.runner import Report
from tairt.batch.stills import run_stills_job
from tairt.cli.messages import print_message
from tairt.cli.output_paths import DEFAULT_DIRECTORY, classify_destination, get_output_directory, get_still_paths
from tairt.cli.render_arguments import RenderArguments
from tairt.core.input_files import track_inputs
from tairt.core.types import ProgressCallback
from tairt.io.gltf.contents import GLTF_SUFFIXES, read_contents
from tairt.io.input_files import get_stem, get_suffix
from tairt.io.parsing import warn_about_file
from tairt.scene.camera import Camera
from tairt.scene.scene import Scene
from tairt.studio.loading import SCENE_READERS, LoadOptions, get_gltf_camera_name
from tairt.studio.options import StudioOptions

if TYPE_CHECKING:
    from distributed import Client

# Without -o, any of these options makes a movie a directory of frames instead of a video.
FRAME_FILE_OPTIONS = frozenset({"outputs", "format", "depth_scale", "transparent", "annotations"})


@track_inputs()
def run_selected_job(
    arguments: RenderArguments, client: "Client | None", progress: ProgressCallback
) -> tuple[Report, Scene | None]:
    """Run the job, and return its report and its scene, which is None for a batch of models."""
    output = arguments.output
    paths = [Path(text) for text in arguments.scenes]
    destination = classify_destination(output)
    options = JobOptions(
        arguments.settings,
        arguments.format,
        arguments.depth_scale,
        arguments.arch,
        client,
        progress,
        arguments.given_names,
        print_message,
        arguments.annotations,
        arguments.millimeters_per_unit,
    )
    if arguments.compare:
        from tairt.batch.comparisons import run_comparison_job

        reject_inapplicable_options(options, JobType.COMPARISON, destination, _classify_source(paths))
        (path,) = get_still_paths(output, "comparison", ["camera"], options.get_image_suffix()).values()
        is_named = destination is DestinationType.IMAGE
        return run_comparison_job(paths, arguments.caption, path, is_named, arguments.load_options, options), None
    has_many_sources = len(paths) > 1 or any(path.is_dir() for path in paths)
    if not arguments.sequence and (has_many_sources or arguments.sheet is not None):
        directory = get_output_directory(output, DEFAULT_DIRECTORY)
        if arguments.views is not None:
            from tairt.batch.dataset_jobs import run_dataset_job

            view_options = ViewOptions(
                arguments.views,
                arguments.elevation,
                arguments.distance,
                arguments.random_views,
                arguments.random_lighting,
            )
            return run_dataset_job(paths, directory, arguments.load_options, view_options, options), None
        from tairt.batch.model_jobs import run_models_job

        sheet_path = None if arguments.sheet is None else Path(arguments.sheet)
        return run_models_job(paths, directory, sheet_path, arguments.load_options, options), None

    reject_inapplicable_options(options, source=_classify_source(paths))
    scene, name = _load_scene(paths, arguments, destination)
    match _select_job_type(arguments, scene, destination):
        case JobType.VIEWS:
            from tairt.batch.datasets import run_views_job

            directory = get_output_directory(output, DEFAULT_DIRECTORY / name)
            return run_views_job(scene, directory, _create_cameras(scene, arguments), options), scene
        case JobType.MOVIE:
            from tairt.batch.movies import make_movie_path_error, run_movie_job

            if destination is DestinationType.IMAGE:
                raise make_movie_path_error(Path(output or ""))
            default_name = f"{name}.mp4" if FRAME_FILE_OPTIONS.isdisjoint(arguments.given_names) else name
            path = Path(output or DEFAULT_DIRECTORY / default_name)
            return run_movie_job(scene, path, arguments.frames, arguments.camera, options, is_named=bool(output)), scene
        case _:
            reject_inapplicable_options(options, destination=destination)
            camera_names = list(scene.cameras) if arguments.camera is None else [arguments.camera]
            if _is_camera_placed(arguments):  # the other cameras would repeat the view
                camera_names = camera_names[:1]
            still_paths = get_still_paths(output, name, camera_names, options.get_image_suffix())
            named_path = Path(output) if output and destination is DestinationType.IMAGE else None
            return run_stills_job(scene, still_paths, options, named_path), scene


def _is_camera_placed(arguments: RenderArguments) -> bool:
    return "eye" in arguments.load_options or "target" in arguments.load_options


def _classify_source(paths: list[Path]) -> SourceType:
    if not paths:
        return SourceType.DEMO
    return SourceType.SCENE_FILE if get_suffix(paths[0]) in SCENE_READERS else SourceType.MODEL


def _select_job_type(arguments: RenderArguments, scene: Scene, destination: DestinationType) -> JobType:
    if arguments.views is not None or arguments.cameras is not None:
        return JobType.VIEWS
    if arguments.time is not None:
        return JobType.STILLS
    has_movie_option = arguments.turntable is not None or arguments.frames is not None or arguments.sequence
    is_movie_by_default = scene.length > 0 and destination is DestinationType.DIRECTORY
    is_movie = has_movie_option or is_movie_by_default or destination is DestinationType.VIDEO
    return JobType.MOVIE if is_movie else JobType.STILLS


def _select_default_clip(path: Path, arguments: RenderArguments, destination: DestinationType) -> LoadOptions:
    """Return the option for the first clip of a glTF file, if the command asks for motion and names no source of it."""
    names = set(arguments.given_names)
    needs_motion = destination is DestinationType.VIDEO or names & {"frames", "time", "loop"}
    has_motion = "animation" in names or ("turntable" in names and "loop" not in names)
    if has_motion or not needs_motion or get_suffix(path) not in GLTF_SUFFIXES:
        return {}
    clip_names = list(read_contents(path).animations)
    if len(clip_names) > 1:
        warn_about_file(path, f"playing the first clip; --animation selects one of {', '.join(clip_names)}, or all")
    return {"animation": 0} if clip_names else {}


def _load_scene(paths: list[Path], arguments: RenderArguments, destination: DestinationType) -> tuple[Scene, str]:
    """Return the scene with --fps, --turntable and --time applied, and the default stem of its outputs."""
    fps = arguments.settings.get("fps")
    if arguments.sequence:
        scene = tairt.load_sequence(paths, tairt.Settings().updated(fps=fps).fps, **arguments.load_options)
        name = Path(os.path.realpath(paths[0] if paths[0].is_dir() else paths[0].parent)).name or "sequence"
    elif paths:
        load_options = _select_default_clip(paths[0], arguments, destination) | arguments.load_options
        scene = tairt.load(paths[0], camera=get_gltf_camera_name(paths[0], arguments.camera), **load_options)
        name = get_stem(paths[0])
    else:
        scene = tairt.demo(**cast(StudioOptions, arguments.load_options))
        name = "demo"
    scene.settings = scene.settings.updated(fps=fps)
    if arguments.turntable is not None:
        if arguments.camera is not None:
            scene.cameras = {arguments.camera: scene.get_camera(arguments.camera)}
        tairt.turntable(scene, arguments.turntable, fit=not _is_camera_placed(arguments))
    scene.set_time(arguments.time or 0)
    return scene, name


def _create_cameras(scene: Scene, arguments: RenderArguments) -> dict[str, Camera]:
    size = arguments.load_options.get("size")
    if arguments.cameras is not None:
        cameras = tairt.load_cameras(arguments.cameras, size)
    else:
        assert arguments.views is not None
        cameras = tairt.views(scene, arguments.views, elevation=arguments.elevation, distance=arguments.distance)
    return {name: camera.resized(size) if size else camera for name, camera in cameras.items()}
