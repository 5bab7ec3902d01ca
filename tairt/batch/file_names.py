"""Safe and unique file stems for images, from the names of cameras and models."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from tairt.io.input_files import get_stem

MAX_STEM_BYTES = 180  # leaves room for a counter, an AOV name and a suffix within 255 bytes
FALLBACK_STEM = "picture"
UNSAFE_CHARACTERS = re.compile(r'[/\\:*?"<>|\x00-\x1f]+')


def _sanitize_stem(name: str) -> str:
    parts = [part for part in UNSAFE_CHARACTERS.split(name) if part.strip(". ")]
    truncated = "_".join(parts).encode(errors="replace")[-MAX_STEM_BYTES:].decode(errors="ignore")
    return truncated.lstrip(".") or FALLBACK_STEM


def make_unique_stems(names: Iterable[str]) -> list[str]:
    """Return each name as one safe path component, with a counter where it equals another case-insensitively."""
    use_counts: dict[str, int] = {}
    stems = []
    for name in names:
        stem = base_stem = _sanitize_stem(name)
        while stem.lower() in use_counts:
            use_counts[base_stem.lower()] += 1
            stem = f"{base_stem}_{use_counts[base_stem.lower()]}"
        use_counts[stem.lower()] = 1
        stems.append(stem)
    return stems


def make_model_stems(paths: Sequence[Path]) -> list[str]:
    """Return each file's stem. Equal stems are qualified with their directories and then with their suffixes."""
    common_directory = os.path.commonpath([os.path.abspath(path.parent) for path in paths])  # noqa: PTH100
    relative_paths = [Path(os.path.relpath(path.parent, common_directory), path.name) for path in paths]
    names = [get_stem(path) for path in paths]
    for qualified_names in (
        [str(path.parent / get_stem(path)) for path in relative_paths],
        [str(path.parent / path.name.replace(".", "_")) for path in relative_paths],
    ):
        counts = Counter(name.lower() for name in names)
        names = [
            qualified_name if counts[name.lower()] > 1 else name
            for name, qualified_name in zip(names, qualified_names, strict=True)
        ]
    return make_unique_stems(names)


def make_model_directories(paths: Sequence[Path], arguments: Sequence[Path]) -> list[Path]:
    """Return a relative directory for each model file of `paths`: its path without the suffix.

    The paths are relative to the deepest directory that contains `arguments`, the files and directories that the user
    named. The suffix becomes part of a name that another model or a directory of models also has.
    """
    root = os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in arguments])  # noqa: PTH100
    parents = [Path(os.path.relpath(path.parent, root)) for path in paths]
    keys = [str(parent / get_stem(path)).lower() for parent, path in zip(parents, paths, strict=True)]
    use_counts = Counter(keys)
    use_counts.update({str(ancestor).lower() for parent in set(parents) for ancestor in (parent, *parent.parents)})
    names_by_parent: dict[Path, list[str]] = defaultdict(list)
    for parent, path, key in zip(parents, paths, keys, strict=True):
        names_by_parent[parent].append(path.name.replace(".", "_") if use_counts[key] > 1 else get_stem(path))
    stems_by_parent = {parent: iter(make_unique_stems(names)) for parent, names in names_by_parent.items()}
    return [parent / next(stems_by_parent[parent]) for parent in parents]
