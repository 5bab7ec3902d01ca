"""Renders one scene from many cameras."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast

from tairt.batch.dataset_plans import NORMALIZATION_FILE_NAME, POSES_FILE_NAME, encode_normalization
from tairt.batch.directory_jobs import DirectoryJob
from tairt.batch.file_names import make_unique_stems
from tairt.batch.option_scopes import DestinationType, JobType, OptionAudit
from tairt.batch.options import JobOptions
from tairt.batch.runner import Report, warn_about_stale_files
from tairt.batch.tasks import create_task, link_views
from tairt.core import validation
from tairt.core.errors import Error
from tairt.core.input_files import track_inputs
from tairt.core.types import PathLike, ProgressCallback
from tairt.io.cameras import encode_cameras
from tairt.scene.camera import Camera
from tairt.scene.scene import Scene
from tairt.scene.settings import SettingsOptions

if TYPE_CHECKING:
    from distributed import Client

type Cameras = Mapping[str, Camera] | Iterable[Camera] | None


def render_views(
    scene: Scene,
    folder: PathLike,
    cameras: Mapping[str, Camera] | Iterable[Camera] | None = None,
    *,
    annotations: str | None = None,
    millimeters_per_unit: float | None = None,
    format: str | None = None,
    depth_scale: float | None = None,
    arch: str = "auto",
    client: "Client | None" = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[SettingsOptions],
) -> Report:
    """Render one image per camera into the directory `folder`, and write the poses there as transforms.json.

    cameras: by default those of the scene. The keys of a mapping name the files; a list gives view_0000 and so on.
        The `flow` output of a view points at the next one, and that of the last view at the first.

    The other parameters are those of `render_movie`, and an interrupted job resumes in the same way.
    """
    job_options = JobOptions(options, format, depth_scale, arch, client, progress)
    job_options = replace(job_options, annotations=annotations, millimeters_per_unit=millimeters_per_unit)
    return run_views_job(scene, validation.to_path(folder), cameras, job_options)


@track_inputs()
def run_views_job(scene: Scene, directory: Path, cameras: Cameras, options: JobOptions) -> Report:
    """Implement `render_views`."""
    audit = OptionAudit(options, JobType.VIEWS, DestinationType.DIRECTORY)
    suffix = options.get_image_suffix()
    cameras_by_name = _name_cameras(validation.check_type(scene, Scene), cameras)
    tasks = [
        create_task(directory / f"{stem}{suffix}", scene, camera, options)
        for stem, camera in zip(make_unique_stems(map(str, cameras_by_name)), cameras_by_name.values(), strict=True)
    ]
    job = DirectoryJob(directory, link_views(tasks), _select_image_ids(list(map(str, cameras_by_name))), options)
    poses_path = directory / POSES_FILE_NAME
    is_normalized = not {"center", "unit"}.isdisjoint(options.list_given_names())
    metadata = {directory / NORMALIZATION_FILE_NAME: encode_normalization(scene)} if is_normalized else {}
    for path in (poses_path, *metadata):
        job.outputs.declare_path(path)
    audit.warn_about_options(tasks)
    report = job.run_tasks()
    poses = {
        task.list_files()[0].relative_to(directory).as_posix(): scene.get_camera(task.camera) for task in job.tasks
    }
    job.outputs.write_files({poses_path: encode_cameras(poses)} | metadata)
    report.files += [poses_path, *metadata]
    warn_about_stale_files(directory, report.files)
    return report


def _select_image_ids(names: Sequence[str]) -> Sequence[int]:
    """Return `names` as numbers if all are distinct ones, as in BOP's camera files, and otherwise their indices."""
    numbers = [int(name) for name in names if re.fullmatch("[0-9]{1,6}", name)]
    return numbers if len(set(numbers)) == len(names) else range(len(names))


def _name_cameras(scene: Scene, cameras: Cameras) -> Mapping[str, Camera | str]:
    """Return `cameras` by name. The scene's cameras stay names, so that their animation tracks apply."""
    cameras_by_name: Mapping[str, Camera | str]
    if cameras is None:
        cameras_by_name = {name: name for name in scene.cameras}
    elif isinstance(cameras, Mapping):
        cameras_by_name = cameras
    else:
        camera_list = cast(Iterable[Camera], cameras if isinstance(cameras, Iterable) else [cameras])
        cameras_by_name = {f"view_{index:04}": camera for index, camera in enumerate(camera_list)}
    if not cameras_by_name:
        raise Error("cameras: expected at least one camera, got none")
    return cameras_by_name
