"""Renders cameras of one scene to one image each."""

from collections.abc import Mapping
from pathlib import Path

from tairt.batch.option_scopes import DestinationType, JobType, OptionAudit
from tairt.batch.options import JobOptions
from tairt.batch.runner import Report, Runner
from tairt.batch.tasks import create_task
from tairt.core import timing
from tairt.imaging.frame import Interrupted
from tairt.io.output_files import OutputSet
from tairt.scene.scene import Scene


def run_stills_job(scene: Scene, paths: Mapping[str, Path], options: JobOptions, named_path: Path | None) -> Report:
    """Render each camera of `paths` to its file. Without a cluster, Ctrl-C saves the current image and ends the job.

    named_path: the one among `paths` that the user named, if any.
    """
    audit = OptionAudit(options, JobType.STILLS, DestinationType.IMAGE if named_path else DestinationType.DIRECTORY)
    tasks = [create_task(path, scene, camera_name, options) for camera_name, path in paths.items()]
    derived_paths = [path for task in tasks for path in task.list_files()]
    if named_path:
        derived_paths.remove(named_path)
    outputs = OutputSet([named_path] if named_path else [], derived_paths)
    audit.warn_about_options(tasks)
    if options.client:
        return Runner(len(tasks), outputs, options).run_tasks(tasks)

    with timing.measure_phase("import"):
        from tairt.rendering.renderer import Renderer

    renderer = Renderer(scene, options.arch)
    report = Report(arch=renderer.arch)

    def report_progress(task_fraction: float) -> None:
        if options.progress:
            options.progress((report.pictures + task_fraction) / len(tasks))

    for task in tasks:
        try:
            frame = renderer.render(task.camera, settings=task.settings, progress=report_progress)
        except Interrupted as interrupt:
            frame = interrupt.frame
            report.interrupted = frame.samples
        contents = frame.encode(task.path, depth_scale=task.depth_scale)
        outputs.write_files(contents)
        report.files += contents
        report.pictures += 1
        if report.interrupted:
            break
    return report
