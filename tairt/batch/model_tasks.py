"""The tasks of a batch of models."""

from dataclasses import dataclass, replace
from pathlib import Path

from tairt.batch.tasks import RenderTask
from tairt.imaging.frame import Frame
from tairt.io.images import LAYERED_SUFFIXES

IMAGE_OUTPUTS = ("color", "alpha")


@dataclass(frozen=True)
class ModelTask(RenderTask):
    """A task that is rendered with the shared kernel variants."""


@dataclass(frozen=True)
class DatasetTask(ModelTask):
    """A task whose labels are stored losslessly in an NPZ file beside the image, instead of as previews."""

    def _split_outputs(self) -> dict[Path, tuple[str, ...]]:
        """Return the outputs that are saved under each path."""
        outputs = self.settings.outputs
        if self.depth_scale is not None or self.path.suffix in LAYERED_SUFFIXES:
            return {self.path: outputs}
        image_names = tuple(name for name in outputs if name in IMAGE_OUTPUTS)
        label_names = tuple(name for name in outputs if name not in IMAGE_OUTPUTS)
        outputs_by_path = {self.path: image_names, self.path.with_suffix(".npz"): label_names}
        return {path: names for path, names in outputs_by_path.items() if names}

    def list_output_files(self) -> list[Path]:
        return [
            file_path
            for path, names in self._split_outputs().items()
            for file_path in RenderTask.list_output_files(
                replace(self, path=path, settings=self.settings.updated(outputs=names))
            )
        ]

    def encode_outputs(self, frame: Frame) -> dict[Path, bytes]:
        contents: dict[Path, bytes] = {}
        for path, names in self._split_outputs().items():
            layer_names = IMAGE_OUTPUTS + names if "color" in names else names
            layers = {name: layer for name, layer in frame.layers.items() if name in layer_names}
            part = replace(frame, layers=layers, settings=frame.settings.updated(outputs=names))
            contents |= part.encode(path, depth_scale=self.depth_scale)
        return contents
