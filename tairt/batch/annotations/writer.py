"""The part of an annotated job that runs in the calling process."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tairt.batch.annotations.annotator import RECORD_DIRECTORY_NAME, ObjectTable, Record, get_record_path
from tairt.batch.annotations.json_files import generate_coco_json, read_json
from tairt.batch.executors import TaskResult
from tairt.batch.runner import Report
from tairt.batch.tasks import RenderTask
from tairt.core.errors import error_context
from tairt.core.types import Array
from tairt.io.output_files import OutputSet
from tairt.scene.base import get_revision
from tairt.scene.objects import ObjectInfo


class View(NamedTuple):
    """An image of the data set."""

    id: int
    image_path: Path
    record_path: Path

    def read_record(self) -> Record:
        return read_json(self.record_path)


def generate_view_json(directory: Path, views: Sequence[View], categories: Mapping[str, Record]) -> Iterator[str]:
    """Yield the text of a COCO file in `directory`. `categories` have an "id" and a "name", and are by key."""

    def generate_images() -> Iterator[Record]:
        for view in views:
            record = view.read_record()
            name = view.image_path.relative_to(directory).as_posix()
            yield {"id": view.id, "file_name": name, "width": record["width"], "height": record["height"]}

    def generate_annotations() -> Iterator[Record]:
        for view in views:
            for annotation in view.read_record()["annotations"]:
                yield {"image_id": view.id, "category_id": categories[annotation.pop("key")]["id"]} | annotation

    return generate_coco_json(categories.values(), generate_images(), generate_annotations())


def create_object_table(
    objects: Sequence[ObjectInfo], keys: Sequence[str | None], world_from_model: Array | None = None
) -> ObjectTable:
    """Create the table of `objects` from the key of each, which is None if it is not annotated."""
    indices = {key: index for index, key in enumerate(dict.fromkeys(filter(None, keys)))}
    key_indices = np.array([indices[key] if key else -1 for key in keys], np.int32)
    return ObjectTable(
        tuple(indices), key_indices, {info.id: info.name for info in objects if info.name}, world_from_model
    )


class AnnotationWriter(ABC):
    """Writes one data set in `directory`, whose files it declares in `outputs`.

    A job passes each task through `declare_task` and `prepare_task`, each result to `handle_result`, and finally calls
    `finish_report`. The tasks of one scene are consecutive. The writer keeps no scene alive.

    Attribute: `json_paths`, the declared files that `write_files` writes.
    """

    def __init__(self, directory: Path, outputs: OutputSet) -> None:
        self._directory = directory
        self._outputs = outputs
        self.json_paths: list[Path] = []
        self._views: list[View] = []
        self._outdated_paths: list[Path] = []
        self._table: ObjectTable | None = None
        self._table_state: object = None  # what `_table` was created from

    def declare_task[T: RenderTask](self, task: T, image_id: int | None = None, scene_index: int = 0) -> T:
        """Return `task` with its path in the layout, and check and declare its files. Nothing is created.

        image_id: by default consecutive. scene_index: of the task's scene, in a batch.
        """
        task, image_id = self._place_task(task, image_id, scene_index)
        paths = task.list_files()
        for directory in {path.parent for path in paths} - {task.path.parent}:
            self._outputs.declare_subdirectory(directory)
        for path in paths:
            self._outputs.declare_path(path)
        self._views.append(View(image_id, paths[0], get_record_path(task.path)))
        return task

    def prepare_task[T: RenderTask](self, task: T, scene_name: str | None = None) -> T:
        """Return a result of `declare_task` with the objects of its scene, and write the files that describe them.

        scene_name: in a batch, the category of the scene's objects that have none.
        """
        assert task.annotator
        state = (weakref.ref(task.scene), task.time, get_revision())
        if self._table is None or state != self._table_state:
            self._table = self._create_table(task.scene.list_objects(task.time), scene_name)
            self._table_state = state
        return replace(task, annotator=replace(task.annotator, objects=self._table))

    def handle_result(self, result: TaskResult) -> None:
        """Remove an earlier run's JSON files when an image is replaced, so that a kill leaves no outdated one."""
        if result.arch:
            self._remove_outdated_files()

    def write_files(self) -> list[Path]:
        """Write the JSON files of all declared views, and return the files of no view. The first is in `directory`."""
        return self._write_views(self._views) if self._views else []

    def finish_report(self, report: Report) -> None:
        """Write the JSON files of the views that `report` lists, and add them to it in place of the records."""
        record_paths = {path for path in report.files if path.parent.name == RECORD_DIRECTORY_NAME}
        self._views = [view for view in self._views if view.record_path in record_paths]
        report.files = self.write_files() + [path for path in report.files if path not in record_paths]

    def _remove_outdated_files(self) -> None:
        while self._outdated_paths:
            with error_context(path := self._outdated_paths.pop()):
                path.unlink(missing_ok=True)

    def _declare_json(self, path: Path) -> None:
        self._outputs.declare_path(path)
        self.json_paths.append(path)
        self._outdated_paths.append(path)

    @abstractmethod
    def _place_task[T: RenderTask](self, task: T, image_id: int | None, scene_index: int) -> tuple[T, int]:
        """Return `task` with its annotator and its path, and the id of its image."""

    @abstractmethod
    def _create_table(self, objects: Sequence[ObjectInfo], scene_name: str | None) -> ObjectTable: ...

    @abstractmethod
    def _write_views(self, views: list[View]) -> list[Path]:
        """Implement `write_files`."""
