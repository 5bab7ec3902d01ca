"""Writes JSON files that can be larger than memory, one item at a time."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from tairt.batch.annotations.annotator import Record
from tairt.core.errors import error_context
from tairt.io.output_files import TEMPORARY_PREFIX, OutputSet


def read_json(path: Path) -> Record:
    """Read a file that this job has written or verified."""
    with error_context(path):
        return json.loads(path.read_bytes())


def generate_json_items(brackets: str, items: Iterable[str]) -> Iterator[str]:
    """Yield the text of a JSON array or object, in `brackets` "[]" or "{}", with one of `items` on each line."""
    yield brackets[0]
    for index, item in enumerate(items):
        yield f"{',' if index else ''}\n{item}"
    yield f"\n{brackets[1]}"


def generate_coco_json(
    categories: Iterable[Record], images: Iterable[Record], annotations: Iterable[Record]
) -> Iterator[str]:
    """Yield the text of a COCO file. It numbers `annotations` from 1, because COCOeval takes 0 for "no match"."""
    yield '{"info": {"description": "Rendered by tairt"},\n"licenses": []'
    for name, items in (
        ("categories", sorted(categories, key=lambda category: category["id"])),
        ("images", images),
        ("annotations", (annotation | {"id": index} for index, annotation in enumerate(annotations, 1))),
    ):
        yield f',\n"{name}": '
        yield from generate_json_items("[]", map(json.dumps, items))
    yield "}"


def write_text_chunks(outputs: OutputSet, path: Path, chunks: Iterable[str]) -> None:
    """Write the text `chunks` atomically to `path`, which is declared in `outputs`, without joining them."""
    with error_context(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_directory = tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=path.parent)
    with temporary_directory:
        temporary_path = Path(temporary_directory.name, path.name)
        with error_context(path), temporary_path.open("w") as stream:
            stream.writelines(chunks)
            stream.write("\n")
        outputs.move_file(temporary_path, path)
