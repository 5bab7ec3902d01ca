"""The part of an annotated task that runs on a worker.

Besides its images, such a task writes a hidden record of its annotations. The record is reused together with the
images, and the data set's JSON files are assembled from the records, so no job holds the annotations of all views.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tairt.core import timing
from tairt.core.types import Array
from tairt.imaging.frame import Frame
from tairt.imaging.masks import CroppedMask, EncodedMask

if TYPE_CHECKING:
    from tairt.batch.tasks import RenderTask
    from tairt.rendering.renderer import Renderer

RECORD_DIRECTORY_NAME = ".tairt-annotations"

type Record = dict[str, Any]


@dataclass(frozen=True)
class ObjectTable:
    """The N objects of a scene, indexed by the `object` output.

    keys: the distinct categories or models. A key becomes a number only when the records are assembled, so a record
        does not depend on the other scenes of its job.
    key_indices: int32 (N,), into `keys`; -1 for an object that is not annotated.
    names: of the objects that have one. world_from_model: float64 (N, 4, 4), rigid; only for BOP.
    """

    keys: tuple[str, ...]
    key_indices: Array
    names: Mapping[int, str]
    world_from_model: Array | None = None

    def describe_object(self, object_id: int) -> Record:
        """Return the fields that identify an object in the annotation files."""
        return {"object_id": object_id} | ({"name": self.names[object_id]} if object_id in self.names else {})

    def format_annotation(self, object_id: int, mask: EncodedMask, size: tuple[int, int]) -> Record:
        """Return the COCO annotation of an object in an image of `size`, with a key in place of its ids."""
        return {
            "key": self.keys[self.key_indices[object_id]],
            **self.describe_object(object_id),
            "iscrowd": 0,
            "area": mask.area,
            "bbox": mask.box,
            "segmentation": {"size": size[::-1], "counts": mask.counts},
        }


@dataclass(frozen=True)
class Labels:
    """What a view's annotations are computed from. `silhouettes` are by object id."""

    frame: Frame
    silhouettes: Mapping[int, CroppedMask] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class LabeledFrame(Frame):
    """The frame of an annotated task."""

    labels: Labels = field(kw_only=True, repr=False)


def get_record_path(task_path: Path) -> Path:
    return task_path.parent / RECORD_DIRECTORY_NAME / f"{task_path.name}.json"


@dataclass(frozen=True)
class Annotator(ABC):
    """Computes the annotations of one task. `objects` is None until `AnnotationWriter.prepare_task` sets it."""

    objects: ObjectTable | None = field(default=None, kw_only=True)

    def relocate_file(self, task: "RenderTask", path: Path) -> Path:
        """Return where the layout stores `path`, one of the output files of `task`."""
        return path

    def list_files(self, task: "RenderTask") -> list[Path]:
        """Return the files of `task` that are known before rendering, with the main file first."""
        return [*(self.relocate_file(task, path) for path in task.list_output_files()), get_record_path(task.path)]

    def label_frame(self, frame: Frame, task: "RenderTask", renderer: "Renderer") -> LabeledFrame:
        """Return `frame`, the image of `task`, with its labels."""
        return LabeledFrame(**vars(frame), labels=self._render_labels(task, renderer))

    def encode_frame(self, frame: Frame, task: "RenderTask") -> dict[Path, bytes]:
        """Return all files of `task`, with the main file first. `frame` is the result of `label_frame`."""
        assert isinstance(frame, LabeledFrame)
        contents = {self.relocate_file(task, path): content for path, content in task.encode_outputs(frame).items()}
        with timing.measure_phase("write"):
            record, files = self._encode_labels(task, frame.labels)
            width, height = frame.camera.size
            content = json.dumps({"width": width, "height": height} | record).encode()
        return contents | files | {get_record_path(task.path): content}

    @abstractmethod
    def _render_labels(self, task: "RenderTask", renderer: "Renderer") -> Labels: ...

    @abstractmethod
    def _encode_labels(self, task: "RenderTask", labels: Labels) -> tuple[Record, dict[Path, bytes]]:
        """Return the record of `task`, in which "annotations" are those of COCO, and its further files."""
