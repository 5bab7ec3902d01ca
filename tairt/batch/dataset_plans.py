"""Determines, for one model of a data set, which files to write and which of them an earlier run has finished."""

import contextvars
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tairt import __version__
from tairt.batch.annotations.formats import create_annotation_writer
from tairt.batch.annotations.writer import AnnotationWriter
from tairt.batch.model_tasks import DatasetTask
from tairt.batch.options import JobOptions, ViewOptions
from tairt.batch.serialization import AssetRegistry
from tairt.batch.tasks import link_views
from tairt.core.errors import Error, error_context
from tairt.core.input_files import register_input, track_inputs
from tairt.io.cameras import encode_cameras
from tairt.io.input_files import get_suffix, register_input_file
from tairt.io.manifest import Manifest, compute_digest, compute_file_digest
from tairt.io.models.load import register_model_references
from tairt.io.output_files import OutputSet
from tairt.scene.scene import Scene
from tairt.studio.camera_rigs import list_view_names, views
from tairt.studio.loading import SCENE_READERS, LoadOptions, load
from tairt.studio.random_lighting import randomize_lighting

POSES_FILE_NAME = "transforms.json"
NORMALIZATION_FILE_NAME = "normalization.json"


@dataclass
class ModelOutput:
    """The directory of one model. `metadata` is written after the last view, and is empty if nothing is missing.

    view_directory: the one that the file names of a view's result are relative to.
    """

    outputs: OutputSet
    view_directory: Path
    fingerprint: str
    reused_count: int
    has_stale_files: bool
    annotation_writer: AnnotationWriter | None
    metadata: dict[Path, bytes] = field(default_factory=dict)


class ModelPlanner:
    """Creates the tasks of each model of one job.

    template: a task of the job, whose path is a file name. archs: the back ends whose earlier files may be reused.
    """

    def __init__(
        self,
        template: DatasetTask,
        load_options: LoadOptions,
        view_options: ViewOptions,
        options: JobOptions,
        archs: Collection[str],
    ) -> None:
        self._template = template
        self._load_options = load_options
        self._view_options = view_options
        self._options = options
        self._archs = archs
        self._view_names = list_view_names(view_options.views)
        file_names = [path.name for name in self._view_names for path in self._create_task(Path(), name).list_files()]
        # The template's scene has the environment, whose file is digested. Other paths are only names.
        values = {name: str(value) if isinstance(value, Path) else value for name, value in load_options.items()}
        color_by = load_options.get("color_by")
        if isinstance(color_by, str | Path) and Path(color_by).is_file():
            values["color_by"] = compute_file_digest(Path(color_by))
        description = (sorted(values.items()), view_options, template.settings, template.scene.environment)
        file_options = (options.depth_scale, options.annotations, options.millimeters_per_unit)
        self._job_description = AssetRegistry().encode_object(
            (__version__, description, sorted(options.settings), file_names, file_options)
        )

    def plan_model(self, source_path: Path, directory: Path, name: str) -> tuple[ModelOutput, list[DatasetTask]]:
        """Return the output of a model, and the tasks of its missing views. A finished model is not loaded.

        name: the model's category in the annotations.
        """
        source_digest, input_digests = self._digest_inputs(source_path)
        category_name = name if self._options.annotations else None
        fingerprint = compute_digest(
            self._job_description + repr((source_digest, input_digests, category_name)).encode()
        )
        outputs = OutputSet()
        writer = create_annotation_writer(directory, outputs, self._options)
        tasks = [self._create_task(directory, view_name) for view_name in self._view_names]
        if writer:
            tasks = list(map(writer.declare_task, tasks))
        view_directory = tasks[0].path.parent
        manifests = {path: Manifest(path) for path in (directory, view_directory)}
        for manifest in manifests.values():
            manifest.refresh()
        view_paths = [task.list_files() for task in tasks]
        missing_indices = [
            index
            for index, paths in enumerate(view_paths)
            if not self._is_finished(manifests[view_directory], paths[0].name, fingerprint)
        ]
        metadata_paths = [directory / POSES_FILE_NAME, directory / NORMALIZATION_FILE_NAME]
        json_paths = writer.json_paths if writer else []
        has_stale_files = _has_stale_files(manifests.values(), set(metadata_paths).union(json_paths, *view_paths))
        reused_count = len(tasks) - len(missing_indices)
        output = ModelOutput(outputs, view_directory, fingerprint, reused_count, has_stale_files, writer)
        has_metadata = self._is_finished(manifests[directory], POSES_FILE_NAME, fingerprint)
        if not missing_indices and has_metadata and all(map(Path.exists, json_paths)):
            return output, []

        for path in metadata_paths + ([] if writer else [path for k in missing_indices for path in view_paths[k]]):
            outputs.declare_path(path)
        scene = load(source_path, **self._load_options)
        tasks = self._complete_tasks(tasks, scene, source_digest)
        if writer:
            tasks = [writer.prepare_task(task, name) for task in tasks]
        cameras = {
            paths[0].relative_to(directory).as_posix(): scene.get_camera(task.camera)
            for task, paths in zip(tasks, view_paths, strict=True)
        }
        output.metadata = dict(zip(metadata_paths, (encode_cameras(cameras), encode_normalization(scene)), strict=True))
        return output, [tasks[index] for index in missing_indices]

    def _digest_inputs(self, source_path: Path) -> tuple[str, list[str]]:
        """Return a digest of the model file's name and content, and those of the files that it refers to."""

        def list_references() -> list[Path]:
            with track_inputs() as input_paths:
                register_model_references(source_path, self._load_options.get("asset_root"))
            return sorted(map(Path, input_paths - {str(source_path.resolve())}))

        with error_context(source_path):
            if get_suffix(register_input_file(source_path)) in SCENE_READERS:
                raise Error("a data set needs bare models, not scene files")
            source_digest = compute_digest(repr((source_path.name, compute_file_digest(source_path))).encode())
            reference_paths = contextvars.Context().run(list_references)  # without the inputs of other models
            for path in reference_paths:
                register_input(path)
            return source_digest, [compute_file_digest(path) for path in reference_paths]

    def _is_finished(self, manifest: Manifest, name: str, fingerprint: str) -> bool:
        entry = manifest.get_entry(name)
        if entry is None or entry.fingerprint != fingerprint or (entry.arch and entry.arch not in self._archs):
            return False
        return len(manifest.read_unchanged_files(entry)) == len(entry.files)

    def _create_task(self, directory: Path, view_name: str) -> DatasetTask:
        return replace(self._template, path=directory / self._template.path.with_stem(view_name))

    def _complete_tasks(self, tasks: list[DatasetTask], scene: Scene, source_digest: str) -> list[DatasetTask]:
        """Light `scene`, and give it and a camera to each task. The random numbers depend on the seed and the file."""
        view_options = self._view_options
        settings = scene.get_settings(None, self._options.settings)
        view_rng, lighting_rng = np.random.default_rng([settings.seed, int(source_digest, 16)]).spawn(2)
        up = self._load_options.get("up") or "y"
        if view_options.random_lighting:
            randomize_lighting(scene, up, lighting_rng)
        cameras = views(
            scene,
            view_options.views,
            elevation=view_options.elevation,
            distance=view_options.distance,
            seed=view_rng if view_options.random_views else None,
            up=up,
        )
        pairs = zip(tasks, cameras.values(), strict=True)
        return link_views([replace(task, scene=scene, camera=camera, settings=settings) for task, camera in pairs])


def _has_stale_files(manifests: Iterable[Manifest], current_paths: set[Path]) -> bool:
    """Return whether `manifests` record other existing files beside `current_paths`, apart from BOP's models."""
    directories = {path.parent for path in current_paths}
    paths = {
        manifest.directory / name
        for manifest in manifests
        for entry in manifest.iterate_entries()
        for name in entry.files
        if "models/" not in name
    }
    return any(path.parent in directories and path.exists() for path in paths - current_paths)


def encode_normalization(scene: Scene) -> bytes:
    """Encode the transform from the coordinates of the model file to those of the studio `scene` as JSON."""
    matrix = scene.instances[0].transform
    document = {"world_from_model": matrix.tolist(), "scale": matrix[0, 0], "translation": matrix[:3, 3].tolist()}
    return json.dumps(document, indent=1).encode()
