"""COCO's instance annotations: the mask, the box and the category of each visible object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tairt.batch.annotations.annotator import Annotator, Labels, ObjectTable, Record
from tairt.batch.annotations.categories import IdAllocator, assign_categories, find_unbounded_objects
from tairt.batch.annotations.json_files import write_text_chunks
from tairt.batch.annotations.writer import AnnotationWriter, View, create_object_table, generate_view_json
from tairt.batch.tasks import RenderTask
from tairt.imaging.masks import encode_masks
from tairt.io.output_files import OutputSet
from tairt.scene.objects import ObjectInfo

if TYPE_CHECKING:
    from tairt.rendering.renderer import Renderer

COCO_FILE_NAME = "annotations.json"


@dataclass(frozen=True)
class CocoAnnotator(Annotator):
    def _render_labels(self, task: RenderTask, renderer: "Renderer") -> Labels:
        return Labels(renderer.render(task.camera, settings=task.settings, outputs=("object",)))

    def _encode_labels(self, task: RenderTask, labels: Labels) -> tuple[Record, dict[Path, bytes]]:
        assert self.objects
        annotations = [
            self.objects.format_annotation(object_id, mask, labels.frame.camera.size)
            for object_id, mask in encode_masks(labels.frame.object).items()
            if self.objects.key_indices[object_id] >= 0
        ]
        return {"annotations": annotations}, {}


class CocoWriter(AnnotationWriter):
    """Writes annotations.json. The images keep their paths."""

    def __init__(self, directory: Path, outputs: OutputSet) -> None:
        super().__init__(directory, outputs)
        self._category_ids = IdAllocator()
        self._declare_json(directory / COCO_FILE_NAME)

    def _place_task[T: RenderTask](self, task: T, image_id: int | None, scene_index: int) -> tuple[T, int]:
        return replace(task, annotator=CocoAnnotator()), len(self._views) if image_id is None else image_id

    def _create_table(self, objects: Sequence[ObjectInfo], scene_name: str | None) -> ObjectTable:
        unbounded_ids = find_unbounded_objects(objects)
        categories = [
            None if info.id in unbounded_ids and not (info.label or info.category) else category
            for info, category in zip(objects, assign_categories(objects, scene_name), strict=True)
        ]
        self._category_ids.add_keys(dict.fromkeys(filter(None, categories)))
        return create_object_table(objects, [category.name if category else None for category in categories])

    def _write_views(self, views: list[View]) -> list[Path]:
        ids = self._category_ids.ids
        categories = {name: {"id": ids[name], "name": name, "supercategory": name} for name in ids}
        path = self._directory / COCO_FILE_NAME
        write_text_chunks(self._outputs, path, generate_view_json(self._directory, views, categories))
        return [path]
