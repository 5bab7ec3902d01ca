"""Selects the writer for a job's `annotations`."""

from enum import StrEnum
from pathlib import Path

from tairt.batch.annotations.bop import BopWriter
from tairt.batch.annotations.coco import CocoWriter
from tairt.batch.annotations.writer import AnnotationWriter
from tairt.batch.options import JobOptions
from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.io.output_files import OutputSet

BOP_IMAGE_SUFFIXES = (".png", ".jpg")


class AnnotationFormat(StrEnum):
    COCO = "coco"
    BOP = "bop"


def select_format(options: JobOptions) -> AnnotationFormat | None:
    """Return the format that `options` request, if any. Raise `Error` if their other values do not suit it."""
    selected = None
    if options.annotations is not None:
        with error_context("annotations"):
            selected = AnnotationFormat(validation.to_choice(options.annotations, *map(str, AnnotationFormat)))
    if selected is not AnnotationFormat.BOP:
        if options.millimeters_per_unit is not None:
            raise Error(f"millimeters_per_unit applies only to the annotations bop, got {selected or 'none'}")
        return selected
    if (suffix := options.get_image_suffix()) not in BOP_IMAGE_SUFFIXES:
        raise Error(f"format: BOP's images are png or jpg, got {suffix[1:]}")
    for name in ("millimeters_per_unit", "depth_scale"):
        if (value := getattr(options, name)) is not None:
            with error_context(name):
                validation.to_positive(value)
    return selected


def create_annotation_writer(directory: Path, outputs: OutputSet, options: JobOptions) -> AnnotationWriter | None:
    """Return the writer of the data set in `directory`, or None if `options` request no annotations."""
    selected = select_format(options)
    if selected is AnnotationFormat.BOP:
        return BopWriter(directory, outputs, options)
    return CocoWriter(directory, outputs) if selected else None
