"""Reads MTL files, the material libraries of OBJ models. Two names are equal only if their bytes are."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tairt.core.errors import Error, error_context
from tairt.io.input_files import read_text
from tairt.io.method_cache import cache_method
from tairt.io.models.mtl_maps import COMMENT_PATTERN, MapReader, is_map_keyword, parse_map_argument, select_reference
from tairt.io.models.mtl_material import MaterialDefinition, create_material
from tairt.io.parsing import warn_about_file
from tairt.io.references import list_matching_files, register_referenced_file, resolve_reference
from tairt.scene.materials import Material

ASCII_WHITESPACE = " \t\f\v"
STATEMENT_PATTERN = re.compile(r"^[ \t]*(\w+)(?:[ \t]+(.*))?$", re.MULTILINE)
BLENDER_HEADER_PATTERN = re.compile(r"^[ \t]*# Blender\b", re.MULTILINE)
DEFAULT_MATERIAL_NAMES = ("none", "(null)", "default")  # Exporters use these for faces without a material.


def _split_library_names(directory: Path, argument: str) -> list[str]:
    """Split the `argument` of `mtllib`, which is either one name that may contain spaces, or several names."""
    argument = select_reference(directory, argument)
    if list_matching_files(directory, argument):
        return [argument]
    return re.split(r"(?i)(?<=\.mtl)\s+", argument)


def resolve_library_names(directory: Path, argument: str) -> dict[str, Path | None]:
    """Map each file name in the `argument` of `mtllib` to its path, or to None if it is missing or not permitted."""
    paths: dict[str, Path | None] = {}
    for name in _split_library_names(directory, argument):
        register_referenced_file(directory, name)
        try:
            paths[name] = resolve_reference(directory, name, "material library")
        except Error:
            paths[name] = None
    return paths


def read_statements(path: Path) -> list[tuple[str, str]]:
    """Read the (lowercase keyword, argument) pairs of an MTL file, and register all of its maps as inputs."""
    with error_context(path):
        return _parse_statements(path, read_text(path))


def _parse_statements(path: Path, text: str) -> list[tuple[str, str]]:
    statements = [
        (keyword.lower(), argument.strip(ASCII_WHITESPACE)) for keyword, argument in STATEMENT_PATTERN.findall(text)
    ]
    for keyword, argument in dict.fromkeys(statements):
        if is_map_keyword(keyword):
            register_referenced_file(path.parent, select_reference(path.parent, parse_map_argument(argument)[1]))
    return statements


def _normalize_name(name: str) -> str:
    return re.sub(r"\s+", " ", name, flags=re.ASCII).strip(" ")


def _read_definitions(path: Path) -> Iterator[MaterialDefinition]:
    """Yield the materials of an MTL file. Each is complete only when the iterator is exhausted."""
    with error_context(path):
        text = read_text(path)
    is_from_blender = bool(BLENDER_HEADER_PATTERN.search(text))
    statements: dict[str, str] = {}
    for keyword, argument in _parse_statements(path, text):
        if keyword == "newmtl":
            statements = {}
            yield MaterialDefinition(path, _normalize_name(argument), statements, is_from_blender)
        elif argument:
            statements[keyword] = argument


class MaterialLibrary:
    """The materials of all MTL files of one OBJ model. An image is decoded when a material first needs it."""

    def __init__(self, model_path: Path) -> None:
        self._model_path = model_path
        self._has_missing_file = False
        self._paths: set[Path] = set()
        self._definitions: dict[str, MaterialDefinition] = {}
        self._commented_names: dict[str, set[str]] = defaultdict(set)  # The key is the name without its comment.
        self._maps = MapReader(model_path)
        self._get_defined_material = cache_method(self._create_material)
        self.get_material = cache_method(self._find_material)

    def add_files(self, argument: str) -> None:
        """Read the MTL files that the `argument` of `mtllib` names."""
        directory = self._model_path.parent
        for name in _split_library_names(directory, argument):
            try:
                path = resolve_reference(directory, name, "material library")
            except Error as error:
                warn_about_file(self._model_path, str(error))
                self._has_missing_file = True
                continue
            if path not in self._paths:
                self._paths.add(path)
                for definition in _read_definitions(path):
                    self._definitions[definition.name] = definition
                    self._commented_names[COMMENT_PATTERN.sub("", definition.name)].add(definition.name)

    def _create_material(self, name: str) -> Material:
        return create_material(self._definitions[name], self._maps)

    def _find_material(self, argument: str | None) -> Material | None:
        """Return the material that the `argument` of `usemtl` names. A comment counts unless that finds none."""
        if argument is None:
            return None
        name = _normalize_name(argument)
        bare_name = COMMENT_PATTERN.sub("", name)
        similar_names = self._commented_names.get(bare_name, set())
        for candidate in (name, bare_name, *(similar_names if len(similar_names) == 1 else ())):
            if candidate in self._definitions:
                return self._get_defined_material(candidate)
        is_library_complete = self._paths and not self._has_missing_file
        if name and is_library_complete and bare_name.lower() not in DEFAULT_MATERIAL_NAMES:
            warn_about_file(self._model_path, f"the material {name!r} is missing")
        return None
