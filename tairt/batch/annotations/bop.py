"""A data set in the layout of the BOP benchmark for 6D object pose estimation."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from tairt.batch.annotations.annotator import ObjectTable, Record
from tairt.batch.annotations.bop_models import ModelCatalog
from tairt.batch.annotations.bop_views import MASK_DIRECTORY_NAMES, BopAnnotator
from tairt.batch.annotations.categories import IdAllocator
from tairt.batch.annotations.json_files import generate_json_items, write_text_chunks
from tairt.batch.annotations.writer import AnnotationWriter, View, create_object_table, generate_view_json
from tairt.batch.options import JobOptions
from tairt.batch.tasks import RenderTask
from tairt.core import transforms
from tairt.core.errors import error_context
from tairt.imaging.visualize import UINT16_AOVS
from tairt.io.cameras.bop import format_bop_camera
from tairt.io.models.bop_writer import encode_bop_model
from tairt.io.output_files import OutputSet
from tairt.scene.objects import ObjectInfo

DEFAULT_MILLIMETERS_PER_UNIT = 1000.0
SPLIT_NAME = "train"
# The field of the records that each file of a scene holds.
RECORD_FIELDS = {"scene_camera.json": "camera", "scene_gt.json": "poses", "scene_gt_info.json": "visibilities"}
SCENE_COCO_FILE_NAME = "scene_gt_coco.json"


class BopWriter(AnnotationWriter):
    """Writes camera.json, models/ and, for each scene, train/SCENE_ID/."""

    def __init__(self, directory: Path, outputs: OutputSet, options: JobOptions) -> None:
        super().__init__(directory, outputs)
        millimeters_per_unit = float(options.millimeters_per_unit or DEFAULT_MILLIMETERS_PER_UNIT)
        self._annotator = BopAnnotator(millimeters_per_unit, options.depth_scale)
        self._catalog = ModelCatalog()
        self._model_ids = IdAllocator()
        self._model_entries: dict[str, Record] = {}  # of models_info.json, by key
        self._model_paths: list[Path] = []
        self._image_counts: Counter[int] = Counter()  # by scene index
        self._camera_path = directory / "camera.json"
        self._models_info_path = directory / "models" / "models_info.json"
        outputs.declare_subdirectory(self._models_info_path.parent)
        self._declare_json(self._camera_path)
        self._declare_json(self._models_info_path)

    def _place_task[T: RenderTask](self, task: T, image_id: int | None, scene_index: int) -> tuple[T, int]:
        with error_context(f"the camera of {task.path.stem}"):
            format_bop_camera(task.scene.get_camera(task.camera), self._annotator.millimeters_per_unit)
        scene_directory = self._directory / SPLIT_NAME / f"{scene_index:06}"
        if scene_index not in self._image_counts:
            for name in MASK_DIRECTORY_NAMES:
                self._outputs.declare_subdirectory(scene_directory / name)
            for name in (*RECORD_FIELDS, SCENE_COCO_FILE_NAME):
                self._declare_json(scene_directory / name)
        image_id = self._image_counts[scene_index] if image_id is None else image_id
        self._image_counts[scene_index] += 1
        path = scene_directory / f"{image_id:06}{task.path.suffix}"
        # The annotator writes the depth image, so the task needs `depth_scale` only for further 16-bit outputs.
        has_16_bit_outputs = not set(task.settings.outputs).isdisjoint(set(UINT16_AOVS) - {"depth"})
        depth_scale = task.depth_scale if has_16_bit_outputs else None
        return replace(task, path=path, depth_scale=depth_scale, annotator=self._annotator), image_id

    def _create_table(self, objects: Sequence[ObjectInfo], scene_name: str | None) -> ObjectTable:
        keys, world_from_model, new_models = self._catalog.add_objects(objects, scene_name)
        self._model_ids.add_keys((new.key, new.category.preferred_id or None) for new in new_models)
        for key, category, model in new_models:
            path = self._models_info_path.with_name(f"obj_{self._model_ids.ids[key]:06}.ply")
            files, entry = encode_bop_model(
                model.transformed(transforms.scale(self._annotator.millimeters_per_unit)), path
            )
            with error_context(path):
                is_current = all(name.is_file() and name.read_bytes() == content for name, content in files.items())
            if not is_current:
                self._outputs.write_files(files)
                self._remove_outdated_files()
            self._model_paths += files
            self._model_entries[key] = entry | {"category": category.name}
        return create_object_table(objects, keys, world_from_model)

    def _write_views(self, views: list[View]) -> list[Path]:
        model_ids = self._model_ids.ids
        entries = {model_ids[key]: entry for key, entry in self._model_entries.items()}
        documents = {
            self._camera_path: _format_sensor(views[0].read_record()),
            self._models_info_path: dict(sorted(entries.items())),
        }
        for path, document in documents.items():
            write_text_chunks(self._outputs, path, [json.dumps(document, indent=2)])
        paths = [*documents, *self._model_paths]
        for directory, group in groupby(views, lambda view: view.record_path.parents[1]):
            scene_views = sorted(group)
            keys = model_ids.keys() if len(self._image_counts) == 1 else _list_model_keys(scene_views)
            categories = {key: self._format_category(key) for key in keys}
            texts = {
                name: generate_json_items("{}", self._generate_items(scene_views, field_name))
                for name, field_name in RECORD_FIELDS.items()
            }
            texts[SCENE_COCO_FILE_NAME] = generate_view_json(directory, scene_views, categories)
            for name, chunks in texts.items():
                write_text_chunks(self._outputs, directory / name, chunks)
                paths.append(directory / name)
            paths += filter(Path.is_dir, (directory / name for name in MASK_DIRECTORY_NAMES))
        return paths

    def _format_category(self, key: str) -> Record:
        model_id = self._model_ids.ids[key]
        return {"id": model_id, "name": str(model_id), "supercategory": self._model_entries[key]["category"]}

    def _generate_items(self, views: list[View], field_name: str) -> Iterator[str]:
        """Yield the member of a scene's JSON file for each of `views`."""
        for view in views:
            value = view.read_record()[field_name]
            if field_name == "poses":
                value = [{"obj_id": self._model_ids.ids[pose.pop("key")]} | pose for pose in value]
            yield f'"{view.id}": {json.dumps(value)}'


def _list_model_keys(views: list[View]) -> set[str]:
    return {pose["key"] for view in views for pose in view.read_record()["poses"]}


def _format_sensor(record: Record) -> Record:
    """Return the content of camera.json for the image of `record`."""
    fx, _, cx, _, fy, cy, *_ = record["camera"]["cam_K"]
    sizes = {"width": record["width"], "height": record["height"]}
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy, **sizes, "depth_scale": record["camera"]["depth_scale"]}
