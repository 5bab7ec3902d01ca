"""Parses a CENG scene, in XML or JSON, into a tree of `Node`."""

import json
from dataclasses import dataclass, field
from xml.etree import ElementTree

import numpy as np

from tairt.core import limits
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.io.parsing import decode_text, parse_numbers, wrap_parse_errors


@dataclass
class Node:
    """An element. Lookups of tags and attributes are case-insensitive, and skip empty elements."""

    tag: str
    attributes: dict[str, str] = field(default_factory=dict)  # The keys are lowercase.
    text: str = ""
    children: list["Node"] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.tag} {self['id']}".strip()

    def __getitem__(self, attribute: str) -> str:
        """Return the value of `attribute`, or "" if it is absent."""
        return self.attributes.get(attribute.lower(), "").strip()

    @property
    def is_empty(self) -> bool:
        has_content = self.text.strip() or self.attributes.keys() - {"id"}
        return not has_content and all(child.is_empty for child in self.children)

    def find_children(self, tag: str) -> list["Node"]:
        return [child for child in self.children if child.tag.lower() == tag.lower() and not child.is_empty]

    def find_child(self, tag: str) -> "Node | None":
        return next(iter(self.find_children(tag)), None)

    def find_section_entries(self, tag: str) -> list["Node"]:
        """Return the children of all children named `tag`."""
        return [entry for section in self.find_children(tag) for entry in section.children if not entry.is_empty]

    def get_child_text(self, tag: str) -> str:
        """Return the text of the child `tag` with normalized whitespace, or "" if the child is absent."""
        child = self.find_child(tag)
        return " ".join(child.text.split()) if child else ""

    def parse_text(self, count: int) -> Array:
        """Parse the first `count` numbers of this element's text."""
        values = parse_numbers(self.text)
        if len(values) < count or not np.isfinite(values).all():
            raise Error(f"expected {count} finite number{'s' * (count > 1)}, got {self.text.strip()[:60]!r}")
        return values[:count]

    def parse_vector(self, tag: str, count: int = 3, default: float | None = None) -> Array:
        """Parse the first `count` numbers of the child `tag`, which is required unless there is a `default`."""
        with error_context(tag):
            if child := self.find_child(tag):
                return child.parse_text(count)
            if default is None:
                raise Error("the element is missing")
            return np.full(count, default)

    def parse_scalar(self, tag: str, default: float | None = None) -> float:
        """Parse the first number of the child `tag`, which is required unless there is a `default`."""
        return float(self.parse_vector(tag, 1, default)[0])


def parse_scene(content: bytes, suffix: str) -> Node:
    """Return the `Scene` element of a file whose `suffix` is ".xml" or ".json"."""
    with wrap_parse_errors(suffix[1:].upper()):
        if suffix == ".xml":
            # XML forbids whitespace before the declaration, but hand-edited files have it.
            document = Node("", children=[_convert_xml(ElementTree.fromstring(content.lstrip()))])
        else:
            document = next(iter(_convert_json("", json.loads(decode_text(content)))), Node(""))
    if not (scene := document.find_child("Scene")):
        raise Error("not a CENG scene: the root element is not 'Scene'")
    return scene


def _convert_xml(element: ElementTree.Element, depth: int = 0) -> Node:
    limits.check_limit(depth, limits.MAX_NESTING_DEPTH, "levels of nesting")
    attributes = {name.lower(): value for name, value in element.attrib.items()}
    return Node(element.tag, attributes, element.text or "", [_convert_xml(child, depth + 1) for child in element])


def _convert_json(tag: str, value: object, depth: int = 0) -> list[Node]:
    """Convert a JSON value to elements named `tag`. The key `_data` is the text, and other `_` keys are attributes."""
    limits.check_limit(depth, limits.MAX_NESTING_DEPTH, "levels of nesting")
    if isinstance(value, list) and value and all(isinstance(item, int | float) for item in value):
        value = " ".join(map(str, value))
    if isinstance(value, list):
        return [node for item in value for node in _convert_json(tag, item, depth + 1)]
    if not isinstance(value, dict):
        return [Node(tag, text="" if value is None else str(value))]
    node = Node(tag)
    for key, item in value.items():
        if key == "_data":
            node.text = " ".join(part.text for part in _convert_json(key, item, depth + 1))
        elif key.startswith("_"):
            node.attributes[key[1:].lower()] = str(item)
        else:
            node.children += _convert_json(key, item, depth + 1)
    return [node]
