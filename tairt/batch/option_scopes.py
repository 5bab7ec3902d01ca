"""The table of where each option applies, for the command line and for the Python jobs.

An option that contradicts the type of job, source or destination, or another option, is an `Error`. An option that is
valid but cannot change the files gives a `Notice`. The loaders report those that depend on a model's content.
"""

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum

from tairt.batch.options import JobOptions
from tairt.batch.tasks import RenderTask
from tairt.core.errors import Error, Notice
from tairt.io.images import LAYERED_SUFFIXES

MAX_DETERMINISTIC_BOUNCE_COUNT = 8  # beyond it, the Whitted integrator uses Russian roulette


class JobType(Enum):
    STILLS = "a still"
    MOVIE = "a movie"
    VIEWS = "a set of views"
    MODELS = "a batch of models"
    DATASET = "a data set of models"
    COMPARISON = "a comparison"


class SourceType(Enum):
    DEMO = "the demo scene"
    MODEL = "a bare model"
    SCENE_FILE = "a scene file"


class DestinationType(Enum):
    IMAGE = "an image file"
    VIDEO = "a video"
    DIRECTORY = "a directory"


@dataclass(frozen=True)
class TaskContext:
    """One task of a job, with the names of the options that the user gave."""

    job: JobType
    destination: DestinationType
    task: RenderTask
    names: Collection[str]

    def has_output(self, *names: str) -> bool:
        return not set(names).isdisjoint(self.task.settings.outputs)

    @property
    def is_shaded(self) -> bool:
        return self.has_output("color", "alpha")


@dataclass(frozen=True)
class Requirement:
    """A condition for an option to have an effect. `reason` completes the sentence "OPTION has no effect ..."."""

    reason: str
    is_met: Callable[[TaskContext], bool]


@dataclass(frozen=True)
class OptionScope:
    """Where an option applies. `excludes` names the options that cannot be combined with it."""

    requirements: tuple[Requirement, ...] = ()
    jobs: tuple[JobType, ...] = tuple(JobType)
    sources: tuple[SourceType, ...] = tuple(SourceType)
    destinations: tuple[DestinationType, ...] = tuple(DestinationType)
    excludes: tuple[str, ...] = ()


def _uses_random_numbers(context: TaskContext) -> bool:
    settings = context.task.settings
    is_deterministic = settings.samples == 1 and settings.max_bounces <= MAX_DETERMINISTIC_BOUNCE_COUNT
    return settings.integrator == "path" or not is_deterministic


def _uses_frame_rate(context: TaskContext) -> bool:
    # With --time, the frame rate of a turntable or a sequence determines which frame is shown.
    has_frames = "turntable" in context.names or "sequence" in context.names
    has_flow = context.has_output("flow", "flow_occlusion")
    return context.job is JobType.MOVIE or has_flow or (has_frames and "time" in context.names)


def _exempt_datasets(requirement: Requirement) -> Requirement:
    return Requirement(
        requirement.reason, lambda context: context.job is JobType.DATASET or requirement.is_met(context)
    )


MODEL_ONLY = (SourceType.MODEL,)
STUDIO_ONLY = (SourceType.MODEL, SourceType.DEMO)
SINGLE_SCENE_JOBS = (JobType.STILLS, JobType.MOVIE, JobType.VIEWS)
SINGLE_VIEW_JOBS = (JobType.STILLS, JobType.MOVIE, JobType.MODELS, JobType.COMPARISON)
MULTI_VIEW_JOBS = (JobType.VIEWS, JobType.DATASET)
ANNOTATED_JOBS = (*MULTI_VIEW_JOBS, JobType.MOVIE, JobType.MODELS)
SCENE_CAMERA_JOBS = (JobType.STILLS, JobType.MOVIE)
IMAGE_DESTINATIONS = (DestinationType.IMAGE, DestinationType.DIRECTORY)

SHADED = Requirement("without the output color or alpha", lambda context: context.is_shaded)
COLOR = Requirement("without the output color", lambda context: context.has_output("color"))
SURFACE_COLOR = Requirement("without the output color or albedo", lambda context: context.has_output("color", "albedo"))
NORMALS = Requirement(
    "without the output color, alpha or normal", lambda context: context.is_shaded or context.has_output("normal")
)
TONE_MAPPED = Requirement(
    "on .exr and .npz files, which are linear", lambda context: context.task.path.suffix.lower() not in LAYERED_SUFFIXES
)
OPAQUE = Requirement("on a transparent image", lambda context: not context.task.settings.transparent)
MULTIPLE_SAMPLES = Requirement("with samples = 1", lambda context: context.task.settings.samples > 1)
RANDOM_NUMBERS = Requirement("on one Whitted sample, which is deterministic", _uses_random_numbers)
JITTERED = Requirement(
    "on one Whitted sample, which goes through the pixel center",
    lambda context: context.task.settings.integrator == "path" or context.task.settings.samples > 1,
)
ANIMATED = Requirement("on a scene that is not animated", lambda context: bool(context.task.scene.tracks))
MOTION = Requirement(
    "without a moving instance or camera", lambda context: any(track.is_blurred for track in context.task.scene.tracks)
)
PAST_FIRST_FRAME = Requirement(
    "on a still at the time 0", lambda context: context.job is JobType.MOVIE or context.task.scene.time != 0
)
FRAME_RATE = Requirement("except on a movie", _uses_frame_rate)
IMAGE_FILES = Requirement(
    "on a video, whose suffix selects its format", lambda context: context.destination is not DestinationType.VIDEO
)
STUDIO_CAMERA_OR_LIGHTS = Requirement(
    "on a set of views without the output color or alpha",
    lambda context: context.job not in MULTI_VIEW_JOBS or context.is_shaded,
)
FIXED_LIGHTING = Requirement(
    "on a data set with random lighting",
    lambda context: context.job is not JobType.DATASET or "random_lighting" in context.names,
)
STUDIO_ORIENTATION = Requirement(
    "on cameras from a file without the output color or alpha",
    lambda context: "cameras" not in context.names or context.is_shaded,
)

OPTION_SCOPES = {
    # Execution
    "scenes": OptionScope(),
    "output": OptionScope(),
    "arch": OptionScope(),
    "stats": OptionScope(),
    "scheduler": OptionScope(),
    "workers": OptionScope(excludes=("scheduler",)),
    # Images
    "size": OptionScope(),
    "outputs": OptionScope(),
    "integrator": OptionScope((SHADED,)),
    "samples": OptionScope((SHADED,)),
    "max_bounces": OptionScope((SHADED,)),
    "time_limit": OptionScope((SHADED, MULTIPLE_SAMPLES)),
    "seed": OptionScope((_exempt_datasets(SHADED), _exempt_datasets(RANDOM_NUMBERS))),
    "denoise": OptionScope((SHADED,)),
    "see_through_glass": OptionScope((SHADED,)),
    "two_sided": OptionScope((SHADED,)),
    "ray_offset": OptionScope((SHADED,)),
    "environment": OptionScope((SHADED,)),
    "exposure": OptionScope((COLOR, TONE_MAPPED)),
    "curve": OptionScope((COLOR, TONE_MAPPED)),
    "background": OptionScope((COLOR, OPAQUE)),
    "transparent": OptionScope((COLOR,)),
    "pixel_filter": OptionScope((SHADED, JITTERED)),
    "camera": OptionScope(jobs=SCENE_CAMERA_JOBS),
    "eye": OptionScope(jobs=SINGLE_VIEW_JOBS),
    "target": OptionScope(jobs=SINGLE_VIEW_JOBS),
    "fov": OptionScope(excludes=("cameras",)),
    # The studio and the model loaders
    "up": OptionScope((STUDIO_ORIENTATION,), sources=STUDIO_ONLY),
    "view": OptionScope((STUDIO_CAMERA_OR_LIGHTS, FIXED_LIGHTING), sources=STUDIO_ONLY),
    "center": OptionScope(sources=STUDIO_ONLY),
    "unit": OptionScope(sources=STUDIO_ONLY),
    "floor": OptionScope(sources=STUDIO_ONLY),
    "outline": OptionScope(sources=STUDIO_ONLY),
    "material": OptionScope(sources=STUDIO_ONLY),
    "color": OptionScope((SURFACE_COLOR,), sources=STUDIO_ONLY),
    "opacity": OptionScope(sources=STUDIO_ONLY),
    "wireframe": OptionScope((SURFACE_COLOR,), sources=STUDIO_ONLY),
    "crease": OptionScope((NORMALS,), sources=MODEL_ONLY),
    "radius": OptionScope(sources=MODEL_ONLY),
    "color_by": OptionScope((SURFACE_COLOR,), sources=MODEL_ONLY),
    "colormap": OptionScope((SURFACE_COLOR,), sources=MODEL_ONLY),
    "range": OptionScope((SURFACE_COLOR,), sources=MODEL_ONLY),
    "colorbar": OptionScope((COLOR, TONE_MAPPED), jobs=SINGLE_VIEW_JOBS, sources=MODEL_ONLY),
    "colorbar_label": OptionScope((COLOR, TONE_MAPPED), jobs=SINGLE_VIEW_JOBS, sources=MODEL_ONLY),
    "compare": OptionScope(sources=MODEL_ONLY, destinations=IMAGE_DESTINATIONS, excludes=("scheduler", "workers")),
    "caption": OptionScope((COLOR, TONE_MAPPED), jobs=(JobType.COMPARISON,)),
    "asset_root": OptionScope(sources=MODEL_ONLY),
    "variant": OptionScope(sources=MODEL_ONLY, excludes=("color_by",)),
    "lights": OptionScope((SHADED,), sources=MODEL_ONLY, excludes=("sequence",)),
    # Files and data sets
    "format": OptionScope((IMAGE_FILES,), destinations=(DestinationType.DIRECTORY, DestinationType.VIDEO)),
    "depth_scale": OptionScope(destinations=IMAGE_DESTINATIONS),
    "views": OptionScope(jobs=MULTI_VIEW_JOBS, excludes=("cameras",)),
    "elevation": OptionScope(jobs=MULTI_VIEW_JOBS, excludes=("cameras",)),
    "distance": OptionScope(jobs=MULTI_VIEW_JOBS, excludes=("cameras",)),
    "random_views": OptionScope(jobs=(JobType.DATASET,)),
    "random_lighting": OptionScope((SHADED,), jobs=(JobType.DATASET,)),
    "cameras": OptionScope(jobs=(JobType.VIEWS,)),
    "annotations": OptionScope(jobs=ANNOTATED_JOBS, destinations=(DestinationType.DIRECTORY,)),
    "millimeters_per_unit": OptionScope(jobs=ANNOTATED_JOBS, destinations=(DestinationType.DIRECTORY,)),
    "sheet": OptionScope(jobs=(JobType.MODELS,)),
    # Animation
    "animation": OptionScope(sources=MODEL_ONLY, excludes=("sequence",)),
    "loop": OptionScope((PAST_FIRST_FRAME,), sources=MODEL_ONLY, excludes=("sequence",)),
    "turntable": OptionScope(jobs=SCENE_CAMERA_JOBS),
    "sequence": OptionScope(jobs=SINGLE_SCENE_JOBS, sources=MODEL_ONLY),
    "frames": OptionScope(jobs=(JobType.MOVIE,), excludes=("time",)),
    "time": OptionScope((ANIMATED,), jobs=(JobType.STILLS, JobType.VIEWS), destinations=IMAGE_DESTINATIONS),
    "fps": OptionScope((FRAME_RATE,)),
    "shutter": OptionScope((SHADED, MULTIPLE_SAMPLES, MOTION)),
}


def _format_option_name(name: str, options: JobOptions) -> str:
    return name if options.command_line_names is None else "--" + name.replace("_", "-")


def reject_inapplicable_options(
    options: JobOptions,
    job: JobType | None = None,
    destination: DestinationType | None = None,
    source: SourceType | None = None,
    load_options: Mapping[str, object] | None = None,
) -> None:
    """Raise `Error` for the first given option that is outside its scope. An argument of None is not checked."""
    names = options.list_given_names(load_options)
    for name in names:
        scope = OPTION_SCOPES.get(name, OptionScope())  # `Settings` reports an unknown name
        label = _format_option_name(name, options)
        for excluded_name in set(scope.excludes).intersection(names):
            raise Error(f"{label} cannot be combined with {_format_option_name(excluded_name, options)}")
        for actual, allowed in ((job, scope.jobs), (source, scope.sources), (destination, scope.destinations)):
            if actual is not None and actual not in allowed:
                allowed_text = " or ".join(member.value for member in allowed)
                raise Error(f"{label} applies to {allowed_text}, not to {actual.value}")


class OptionAudit:
    """Finds the options among `names` that have no effect on any task of a job."""

    def __init__(
        self, options: JobOptions, job: JobType, destination: DestinationType, names: Collection[str] | None = None
    ) -> None:
        reject_inapplicable_options(options, job, destination)
        self._options = options
        self._job = job
        self._destination = destination
        self._names = options.list_given_names() if names is None else names
        self._reasons: dict[str, str] | None = None  # of the options without an effect on the tasks so far

    def add_task(self, task: RenderTask) -> None:
        context = TaskContext(self._job, self._destination, task, self._names)
        candidate_names = list(self._names if self._reasons is None else self._reasons)
        self._reasons = {}
        for name in candidate_names:
            for requirement in OPTION_SCOPES[name].requirements:
                if not requirement.is_met(context):
                    self._reasons[name] = requirement.reason
                    break

    def warn_about_options(self, tasks: Iterable[RenderTask] = ()) -> None:
        """Add `tasks`, and issue a `Notice` for each option that has no effect."""
        for task in tasks:
            self.add_task(task)
        for name, reason in (self._reasons or {}).items():
            warnings.warn(f"{_format_option_name(name, self._options)} has no effect {reason}", Notice, stacklevel=4)
