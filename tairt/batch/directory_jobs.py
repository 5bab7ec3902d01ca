"""Renders images of one scene into a directory, with their annotations if the options request them."""

from collections.abc import Sequence
from pathlib import Path

from tairt.batch.annotations.formats import create_annotation_writer
from tairt.batch.options import JobOptions
from tairt.batch.runner import Report, Runner, warn_about_stale_files
from tairt.batch.tasks import RenderTask
from tairt.io.output_files import OutputSet


class DirectoryJob:
    """Declares the files of `tasks`, which creates nothing. `image_ids` number the images in the annotations.

    Attributes: `outputs`, and `tasks` with their paths in the annotations' layout.
    """

    def __init__(
        self, directory: Path, tasks: Sequence[RenderTask], image_ids: Sequence[int], options: JobOptions
    ) -> None:
        self._directory = directory
        self._options = options
        self.outputs = OutputSet()
        self._writer = create_annotation_writer(directory, self.outputs, options)
        if self._writer:
            self.tasks = list(map(self._writer.declare_task, tasks, image_ids))
        else:
            self.tasks = list(tasks)
            for task in tasks:
                for path in task.list_files():
                    self.outputs.declare_path(path)

    def run_tasks(self) -> Report:
        """Render the images that an earlier run did not finish, and write the annotation files."""
        writer = self._writer
        task_directory = self.tasks[0].path.parent
        runner = Runner(
            len(self.tasks),
            self.outputs,
            self._options,
            resume_directory=task_directory,
            on_result=writer.handle_result if writer else None,
        )
        if writer is None:
            return runner.run_tasks(self.tasks)
        report = runner.run_tasks(map(writer.prepare_task, self.tasks))
        writer.finish_report(report)
        if task_directory != self._directory:
            warn_about_stale_files(task_directory, report.files)
        return report
