"""Generate docs/api.md from the signatures and docstrings of the names in `tairt.__all__`.

Annotations and docstrings are read from the source text. Unlike their run-time forms, that does not depend on the
Python version, and it keeps aliases such as ArrayLike unexpanded.
"""

import argparse
import ast
import difflib
import functools
import inspect
import re
import sys
import textwrap
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

import tairt  # noqa: E402

OUTPUT_PATH = ROOT / "docs" / "api.md"
MAX_SIGNATURE_WIDTH = 100
TOPICS = {
    "Rendering": "render Renderer Settings Frame",
    "Queries": "Hits AllHits ClosestPoints",
    "Scenes": "Scene Instance Model AnimatedModel Camera translate rotate scale ObjectInfo",
    "Shapes": "Mesh Points Sphere Plane Floor",
    "Materials": "Material Phong Unlit Texture colormap",
    "Lights": "PointLight SpotLight DirectionalLight AreaLight AmbientLight Environment Portal",
    "Loading and the studio": "load load_model load_mesh load_sequence load_cameras in_studio demo",
    "Figures": "Colorbar Comparison render_comparison Lines Arrows Frustum",
    "Viewer": "show_scene Viewer",
    "Animation": "Keyframes turntable render_movie Video",
    "Data sets and clusters": "views render_views render_models Report local_cluster connect",
    "Model files": "info convert",
    "Errors and warnings": "Error Notice Interrupted",
}
# The methods and properties that users may rely on. The others serve tairt's own packages.
PUBLIC_MEMBERS = {
    "Camera": (
        "look_at from_opencv from_opengl from_blender eye camera_from_world is_linear is_panoramic resized project "
        "project_points generate_rays unproject"
    ),
    "Frame": "image save to_numpy",
    "ClosestPoints": "found",
    "Hits": "hit",
    "Instance": "parts",
    "Keyframes": "__call__ end",
    "Lines": "bounds",
    "Arrows": "bounds",
    "Frustum": "bounds",
    "Mesh": "with_vertices bounds",
    "Model": "transformed",
    "Points": "bounds",
    "Renderer": (
        "arch render intersect occluded intersect_all find_closest_points compute_winding_number contains_points "
        "compute_signed_distance"
    ),
    "Scene": "add remove list_objects instances lights camera resize animate animate_camera set_time time length",
    "Settings": "updated",
    "Sphere": "bounds",
    "Texture": "checker",
    "Video": "write close",
}
INTRODUCTION = """# API reference

Every name that `tairt` exports. `python scripts/generate_api_reference.py` generates this page from the docstrings.

Unless an entry says otherwise, coordinates are in the right-handed world frame with y up, angles are in degrees, times
are in seconds, colors are linear RGB, image sizes are (width, height), and image arrays are (H, W, ...) with row 0 on
top. The signature of a scene class shows the type that each attribute has after validation. The constructor also takes
what converts to it, such as a tuple for an array, or a number or an sRGB hex string for a color."""

# The start of a docstring's entry for parameters or attributes, such as "origins, directions: ".
_ENTRY_PATTERN = re.compile(r"(\w+(?:, \w+)*):(?: |$)")
_SECTION_PATTERN = re.compile(r"(Args|Attributes|Returns|Raises):")
_SENTENCE_END_BEFORE_ENTRY = re.compile(rf"\. (?={_ENTRY_PATTERN.pattern})")


@functools.cache
def parse_definition(definition: Any) -> Any:
    """Return the syntax tree of a class or a function."""
    return ast.parse(textwrap.dedent(inspect.getsource(definition))).body[0]


def format_annotation(node: ast.expr) -> str:
    """Return the source text of an annotation, without the quotes of a forward reference or the wrapper Converted."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return re.sub(r"^Converted\[(.*)\]$", r"\1", ast.unparse(node))


def get_source_classes(cls: type) -> list[type]:
    """Return `cls` and its bases within tairt, most derived first. A TypedDict has its bases only in __orig_bases__."""
    bases = vars(cls).get("__orig_bases__", ()) if typing.is_typeddict(cls) else cls.__bases__
    own_bases = [base for base in bases if base.__module__.startswith("tairt.")]
    return list(dict.fromkeys([cls, *(ancestor for base in own_bases for ancestor in get_source_classes(base))]))


def get_field_annotations(cls: type) -> dict[str, str]:
    """Return the source text of each annotation in the body of `cls`."""
    statements = [node for node in parse_definition(cls).body if isinstance(node, ast.AnnAssign)]
    return {ast.unparse(node.target): format_annotation(node.annotation) for node in statements}


def get_inherited_annotations(cls: type) -> dict[str, str]:
    owners = reversed(get_source_classes(cls))
    return {name: text for owner in owners for name, text in get_field_annotations(owner).items()}


def format_default(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return repr(value.tolist())
    is_literal = value is None or isinstance(value, int | float | str | tuple)
    return repr(value) if is_literal and value is not attrs.NOTHING else "..."  # "..." is a computed default.


def format_signature(name: str, parameters: list[inspect.Parameter], annotations: dict[str, str]) -> str:
    """Return the signature on one line, or with one parameter per line if it exceeds MAX_SIGNATURE_WIDTH."""
    items: list[str] = []
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and not any(item.startswith("*") for item in items):
            items.append("*")
        prefix = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}.get(parameter.kind.name, "")
        annotation = f": {annotations[parameter.name]}" if parameter.name in annotations else ""
        default = "" if parameter.default is parameter.empty else f" = {format_default(parameter.default)}"
        items.append(prefix + parameter.name + annotation + default)
    result = f" -> {annotations['return']}" if "return" in annotations else ""
    signature = f"{name}({', '.join(items)}){result}"
    if len(signature) > MAX_SIGNATURE_WIDTH:
        signature = f"{name}(\n" + "".join(f"    {item},\n" for item in items) + f"){result}"
    return signature


def get_function_annotations(function: Any) -> dict[str, str]:
    node = parse_definition(function)
    arguments = [child for child in ast.walk(node.args) if isinstance(child, ast.arg)]
    annotations = {argument.arg: argument.annotation for argument in arguments} | {"return": node.returns}
    texts = {name: format_annotation(annotation) for name, annotation in annotations.items() if annotation}
    if any(ast.unparse(decorator).endswith("contextmanager") for decorator in node.decorator_list):
        texts["return"] = texts["return"].replace("Iterator", "ContextManager")
    return texts


def format_function_signature(name: str, function: Any) -> str:
    parameters = inspect.signature(function).parameters
    explicit_parameters = [parameter for key, parameter in parameters.items() if key not in ("self", "cls")]
    if type_parameters := parse_definition(function).type_params:
        name += f"[{', '.join(map(ast.unparse, type_parameters))}]"
    return format_signature(name, explicit_parameters, get_function_annotations(function))


def get_written_constructor(cls: type) -> Any:
    """Return the `__init__` in the source of `cls`, or None if it is generated or inherited."""
    is_written = any(getattr(node, "name", None) == "__init__" for node in parse_definition(cls).body)
    return vars(cls)["__init__"] if is_written else None


def format_class_signature(cls: type) -> str:
    if constructor := get_written_constructor(cls):
        return "class " + format_function_signature(cls.__name__, constructor).removesuffix(" -> None")
    if issubclass(cls, BaseException):
        return f"class {cls.__name__}({', '.join(base.__name__ for base in cls.__bases__)})"
    # attrs removes the leading underscore from the parameter of a private attribute.
    annotations = {name.lstrip("_"): text for name, text in get_inherited_annotations(cls).items()}
    return "class " + format_signature(cls.__name__, list(inspect.signature(cls).parameters.values()), annotations)


def format_docstring(definition: Any) -> str:
    """Return the docstring as Markdown, in which each sentence that starts with "name: " begins a list item."""
    docstring = ast.get_docstring(parse_definition(definition)) or ""
    lines: list[str] = []
    is_in_list = False
    for line in map(str.strip, _SENTENCE_END_BEFORE_ENTRY.sub(".\n", docstring).splitlines()):
        if _SECTION_PATTERN.match(line):
            lines += ["", line] if lines and lines[-1] else [line]
            is_in_list = False
        elif entry := _ENTRY_PATTERN.match(line):
            if not is_in_list and lines and lines[-1]:
                lines.append("")
            names = ", ".join(f"`{name}`" for name in entry[1].split(", "))
            lines.append(f"- {names}: {line[entry.end() :]}".rstrip())
            is_in_list = True
        else:
            is_in_list = is_in_list and bool(line)
            lines.append("  " + line if is_in_list else line)
    return "\n".join(lines)


def format_code_block(code: str) -> str:
    return f"```python\n{code}\n```"


def find_option_types(function: Any) -> list[type]:
    """Return the TypedDict of `**options: Unpack[...]`, if `function` has such a parameter."""
    names = re.findall(r"Unpack\[(\w+)\]", " ".join(get_function_annotations(function).values()))
    return [inspect.unwrap(function).__globals__[name] for name in names]


class ReferenceWriter:
    """Generates the paragraphs of the page, and collects the option types that they refer to."""

    def __init__(self) -> None:
        self._option_types: dict[str, type] = {}

    def describe_function(self, name: str, function: Any) -> Iterator[str]:
        variants = typing.get_overloads(function) or [function]
        yield format_code_block("\n".join(format_function_signature(name, variant) for variant in variants))
        yield format_docstring(function)
        for option_type in find_option_types(function):
            self._option_types[option_type.__name__] = option_type
            yield f"Keyword options: [`{option_type.__name__}`](#{option_type.__name__.lower()})."

    def describe_class(self, cls: type) -> Iterator[str]:
        yield format_code_block(format_class_signature(cls))
        yield format_docstring(cls)
        if constructor := get_written_constructor(cls):
            yield format_docstring(constructor)
        # A base that is not exported has no entry of its own, so its fields are described here.
        for base in get_source_classes(cls)[1:]:
            if base.__name__ not in tairt.__all__ and get_field_annotations(base):
                yield format_docstring(base)
        for name in PUBLIC_MEMBERS.get(cls.__name__, "").split():
            yield from self.describe_member(f"{cls.__name__}.{name}", inspect.getattr_static(cls, name))

    def describe_member(self, name: str, member: Any) -> Iterator[str]:
        yield f"#### {name}"
        function = getattr(member, "__func__", member)
        if isinstance(member, property | functools.cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            yield f"Property of type `{get_function_annotations(getter)['return']}`. {format_docstring(getter)}".strip()
        elif name.endswith(f".{function.__name__}"):
            yield from self.describe_function(name, function)
        else:
            yield f"An alias of `{function.__qualname__}`."

    def describe_option_types(self) -> Iterator[str]:
        if self._option_types:
            yield "## Keyword options"
        for name, option_type in sorted(self._option_types.items()):
            yield f"### {name}"
            yield from map(format_docstring, get_source_classes(option_type))
            annotations = get_inherited_annotations(option_type)
            yield format_code_block("\n".join(f"{key}: {text}" for key, text in annotations.items()))

    def describe_package(self) -> Iterator[str]:
        yield INTRODUCTION
        yield "| topic | names |\n|---|---|\n" + "\n".join(
            f"| {topic} | {', '.join(f'[`{name}`](#{name.lower()})' for name in names.split())} |"
            for topic, names in TOPICS.items()
        )
        for topic, names in TOPICS.items():
            yield f"## {topic}"
            for name in names.split():
                export = getattr(tairt, name)
                yield f"### {name}"
                yield from (
                    self.describe_class(export) if inspect.isclass(export) else self.describe_function(name, export)
                )
        yield from self.describe_option_types()


def format_type_aliases(page: str) -> str:
    """Return the section that defines each of tairt's type aliases that the signatures in `page` use."""
    definitions = {
        node.name.id: ast.unparse(node)
        for path in sorted(Path(tairt.__file__).parent.rglob("*.py"))
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.TypeAlias)
    }
    used_names = set(re.findall(r"\w+", " ".join(re.findall(r"```python(.*?)```", page, re.DOTALL))))
    used_definitions = [text for name, text in sorted(definitions.items()) if name in used_names]
    return "## Type aliases\n\n" + format_code_block("\n".join(used_definitions))


def generate_reference() -> str:
    if names := set(" ".join(TOPICS.values()).split()) ^ set(tairt.__all__):
        raise SystemExit(f"TOPICS and tairt.__all__ differ in: {', '.join(sorted(names))}")
    page = "\n\n".join(filter(None, ReferenceWriter().describe_package()))
    return f"{page}\n\n{format_type_aliases(page)}\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the page is out of date")
    options = parser.parse_args()
    expected = generate_reference()
    if not options.check:
        OUTPUT_PATH.write_text(expected, encoding="utf-8")
        return 0
    actual = OUTPUT_PATH.read_text(encoding="utf-8")
    if actual == expected:
        return 0
    print(*difflib.unified_diff(actual.splitlines(), expected.splitlines(), lineterm=""), sep="\n")
    print("docs/api.md is out of date; run: python scripts/generate_api_reference.py", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
