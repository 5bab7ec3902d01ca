"""The paths that `tairt render` writes to, from `-o` or by default under renders/."""

import os
from pathlib import Path

from tairt.batch.file_names import make_unique_stems
from tairt.batch.option_scopes import DestinationType
from tairt.core.errors import Error
from tairt.imaging.frame import FRAME_SUFFIXES
from tairt.imaging.video import VIDEO_SUFFIXES

DEFAULT_DIRECTORY = Path("renders")


def classify_destination(output: str | None) -> DestinationType:
    """Return what the value of `-o` names."""
    if output is None or output.endswith(("/", os.sep)) or Path(output).is_dir() or not Path(output).suffix:
        return DestinationType.DIRECTORY
    return DestinationType.VIDEO if Path(output).suffix.lower() in VIDEO_SUFFIXES else DestinationType.IMAGE


def get_output_directory(output: str | None, default: Path) -> Path:
    """Return the directory for a job of many images."""
    if output is None:
        return default
    is_file = classify_destination(output) is not DestinationType.DIRECTORY
    if is_file and Path(output).suffix.lower() in FRAME_SUFFIXES + VIDEO_SUFFIXES:
        raise Error(f"{output}: this job writes many images, so -o must be a directory; --format selects their suffix")
    return Path(output)


def get_still_paths(output: str | None, scene_name: str, camera_names: list[str], suffix: str) -> dict[str, Path]:
    """Return the image path of each camera. `suffix` applies unless `output` is a file."""
    is_single_default = output is None and len(camera_names) == 1
    stems = make_unique_stems(scene_name if name == "camera" or is_single_default else name for name in camera_names)
    if output is not None and classify_destination(output) is not DestinationType.DIRECTORY:
        first_path = Path(output)
        paths = [first_path, *(first_path.with_stem(f"{first_path.stem}_{stem}") for stem in stems[1:])]
    else:
        default_directory = DEFAULT_DIRECTORY if is_single_default else DEFAULT_DIRECTORY / scene_name
        paths = [Path(output or default_directory) / f"{stem}{suffix}" for stem in stems]
    return dict(zip(camera_names, paths, strict=True))
