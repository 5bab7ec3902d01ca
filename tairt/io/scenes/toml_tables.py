"""Validates TOML tables and passes them as keyword arguments, so that a signature is also the table's schema."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from tairt.core import limits, validation
from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.scene.animation.keyframes import Keyframes

type Table = dict[str, Any]
type Factory = Callable[..., Any]


def copy_table(value: object) -> Table:
    """Return a shallow copy of `value`, which must be a table."""
    if not isinstance(value, dict):
        raise Error(f"expected a table, got {type(value).__name__}")
    return dict(value)


def check_keys(table: Table, valid_keys: Iterable[str]) -> None:
    """Raise `Error` for the first key of `table` that is not in `valid_keys`."""
    for key in table:
        if key not in valid_keys:
            raise make_unknown_name_error("key", key, valid_keys)


def check_nesting_depth(value: Table | list[Any], depth: int = 0) -> None:
    """Raise `Error` if the tables and lists in `value` are nested deeper than the limit."""
    limits.check_limit(depth, limits.MAX_NESTING_DEPTH, "levels of nesting")
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            check_nesting_depth(item, depth + 1)


@functools.cache
def get_parameters(factory: Factory) -> dict[str, bool]:
    """Map each parameter name of `factory` to whether it is required."""
    parameters = inspect.signature(factory).parameters
    return {name: parameter.default is parameter.empty for name, parameter in parameters.items()}


def call_factory(factory: Factory, value: object) -> Any:
    """Call `factory` with the table `value` as keyword arguments, after checking for unknown and missing keys."""
    table = copy_table(value)
    parameters = get_parameters(factory)
    check_keys(table, parameters)
    for name, is_required in parameters.items():
        if is_required and name not in table:
            raise Error(f"the key {name!r} is missing")
    return factory(**table)


def pop_factory(table: Table, factories: dict[str, Factory], default_type: str | None = None) -> Factory:
    """Remove the key `type` from `table`, and return the factory that it selects."""
    with error_context("type"):
        if "type" not in table and default_type is None:
            raise Error(f"the key is missing; choose from {', '.join(factories)}")
        return factories[validation.to_choice(table.pop("type", default_type), *factories)]


def parse_curves(table: Table) -> dict[str, Keyframes]:
    """Convert each value of `table` that is a keyframe table to `Keyframes`."""
    curves = {}
    for key, value in table.items():
        if isinstance(value, dict) and ("times" in value or "values" in value):
            with error_context(key):
                curves[key] = call_factory(Keyframes, value)
    return curves
