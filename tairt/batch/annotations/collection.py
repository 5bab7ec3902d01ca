"""The annotations of a whole data set of models, in which each model's directory also has its own."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tairt.batch.annotations.annotator import Record
from tairt.batch.annotations.categories import IdAllocator
from tairt.batch.annotations.coco import COCO_FILE_NAME
from tairt.batch.annotations.formats import AnnotationFormat, select_format
from tairt.batch.annotations.json_files import generate_coco_json, read_json, write_text_chunks
from tairt.batch.options import JobOptions
from tairt.core.errors import error_context
from tairt.io.output_files import OutputSet


class CollectionWriter:
    """Checks the annotation options of a job, and for COCO writes one file for all models in `directory`."""

    def __init__(self, directory: Path, outputs: OutputSet, options: JobOptions) -> None:
        self._outputs = outputs
        self._path = directory / COCO_FILE_NAME if select_format(options) is AnnotationFormat.COCO else None
        if self._path:
            outputs.declare_path(self._path)

    def remove_outdated_file(self) -> None:
        """Remove the file of an earlier run. Call this when an image is replaced."""
        if self._path:
            with error_context(self._path):
                self._path.unlink(missing_ok=True)

    def write_files(self, model_directories: Sequence[Path]) -> list[Path]:
        """Write the annotations of the finished `model_directories`, and return the paths of the files."""
        if self._path is None:
            return []
        _merge_coco_files(model_directories, self._path, self._outputs)
        return [self._path]


def _merge_coco_files(directories: Sequence[Path], path: Path, outputs: OutputSet) -> None:
    """Write the declared `path` with the content of the COCO files in `directories`, which are under `path.parent`.

    Categories with equal names are merged, and all ids are renumbered. One file at a time is in memory.
    """
    category_ids = IdAllocator()
    for directory in directories:
        category_ids.add_keys((item["name"], None) for item in read_json(directory / COCO_FILE_NAME)["categories"])

    def generate_items(field_name: str) -> Iterator[Record]:
        image_count = 0
        for directory in directories:
            document = read_json(directory / COCO_FILE_NAME)
            image_ids = {image["id"]: image_count + index for index, image in enumerate(document["images"])}
            new_ids = {item["id"]: category_ids.ids[item["name"]] for item in document["categories"]}
            image_count += len(image_ids)
            for item in document[field_name]:
                if field_name == "images":
                    name = (directory.relative_to(path.parent) / item["file_name"]).as_posix()
                    yield item | {"id": image_ids[item["id"]], "file_name": name}
                else:
                    yield item | {"image_id": image_ids[item["image_id"]], "category_id": new_ids[item["category_id"]]}

    categories = [{"id": value, "name": name, "supercategory": name} for name, value in category_ids.ids.items()]
    chunks = generate_coco_json(categories, generate_items("images"), generate_items("annotations"))
    write_text_chunks(outputs, path, chunks)
