"""Writes option values as command-line words, Python expressions and TOML values, without losing precision."""

import json
import os
import re
import shlex
from enum import Enum
from typing import Any

import numpy as np

from tairt.scene.settings import AdaptiveSampleCount

NEGATIVE_NUMBER_PATTERN = re.compile(r"-[\d.]")


def to_plain_value(value: Any) -> Any:
    """Convert arrays, paths and enums to lists, strings and numbers. An integral float becomes an integer."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, AdaptiveSampleCount):
        return "auto"
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, list | tuple):
        return [to_plain_value(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def is_literal(value: Any) -> bool:
    """Return whether the functions of this module can write `value`. They cannot write a `Material`, for example."""
    value = to_plain_value(value)
    return all(map(is_literal, value)) if isinstance(value, list) else isinstance(value, str | int | float | None)


def format_option(name: str, value: Any) -> str:
    """Return the option `name` of `tairt render`, quoted for a POSIX shell."""
    flag = name.replace("_", "-")
    value = to_plain_value(value)
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    text = ("x" if name == "size" else ",").join(map(str, value)) if isinstance(value, list) else str(value)
    looks_like_option = text.startswith("-") and not NEGATIVE_NUMBER_PATTERN.match(text)
    return f"--{flag}{'=' if looks_like_option else ' '}{shlex.quote(text)}"


def format_python_value(value: Any) -> str:
    value = to_plain_value(value)
    if isinstance(value, list):
        return f"({', '.join(map(format_python_value, value))}{',' * (len(value) == 1)})"
    if isinstance(value, str) and value.isprintable():
        return json.dumps(value, ensure_ascii=False)
    return repr(value)


def format_toml_value(value: Any) -> str:
    """Return `value` in TOML, where false stands for None."""
    value = to_plain_value(False if value is None else value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
