"""The attrs conventions of scene classes: field conversion, read-only arrays, and the revision of the last edit.

A scene class derives from `SceneValue` if it is frozen or from `SceneObject` if it is editable, and passes
`eq=False, slots=False, field_transformer=prepare_fields` to attrs. Converters are named functions, because mypy
infers the constructor's parameter types only from those.
"""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

from tairt.core.arrays import make_read_only
from tairt.core.errors import Error, make_unknown_name_error

type Converter = Callable[[object], Any]

_revision_counter = itertools.count(1)
_revision = 0


def get_revision() -> int:
    """Return a number that changes whenever any scene object is edited. Compare revisions only for equality."""
    return _revision


def advance_revision() -> None:
    """Record an edit. Call this after the write, so that a reader that missed the write sees a new revision."""
    global _revision
    _revision = next(_revision_counter)  # `next` is atomic, so no revision is ever stored twice.


class Converted[T]:
    """Annotates an editable field that reads as `T` and accepts other types on assignment, such as a color string.

    It exists for type checkers only: at run time, `Converted[T]` is `T`.
    """

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type) -> T: ...

        def __set__(self, instance: object, value: object) -> None: ...

    def __class_getitem__(cls, value_type: object) -> object:
        return value_type


def is_same_value(first: object, second: object) -> bool:
    """Compare two field values: arrays by content, scene objects by identity, and everything else by equality."""
    if first is second:
        return True
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return first.dtype == second.dtype and np.array_equal(first, second)
    return type(first) is type(second) and first == second


class SceneValue:
    """Base class of everything in a scene. It keeps arrays read-only across `copy.deepcopy` and `pickle`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                make_read_only(value)
        self.__dict__.update(state)

    def _copy_with(self, values: Mapping[str, object]) -> Self:
        """Return a shallow copy with `values`, which must already be converted. Unlike `evolve`, it copies no array."""
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(self.__getstate__(), **values)  # type: ignore[call-overload]
        return duplicate


class SceneObject(SceneValue):
    """Base class of editable objects. An assignment converts the value and advances the revision."""

    # The on_setattr hooks of attrs run before the write, which is too early to advance the revision.
    def __setattr__(self, name: str, value: object) -> None:
        converters = get_converters(self)
        if name in converters:
            self.__dict__[name] = converters[name](value)
        elif getattr(getattr(type(self), name, None), "fset", None):
            object.__setattr__(self, name, value)
        else:
            raise make_unknown_name_error(f"{type(self).__name__} attribute", name, list_field_names(type(self)))
        advance_revision()


def get_converters(scene_object: SceneObject) -> dict[str, Converter]:
    """Return the converter of each field of `scene_object`."""
    cls: type = type(scene_object)
    return _collect_converters(cls)


@functools.cache
def _collect_converters(cls: Any) -> dict[str, Converter]:
    return {field.name: field.converter or (lambda value: value) for field in attrs.fields(cls)}


def list_field_names(cls: Any) -> list[str]:
    """List the constructor's parameters of the attrs class `cls`."""
    return [field.name for field in attrs.fields(cls) if field.init]


def _wrap_converter(field: Any) -> Converter:
    """Wrap the converter of `field` so that errors name the field and the default is converted only once."""
    convert = field.converter
    default = field.default
    has_constant_default = default is not attrs.NOTHING and not hasattr(default, "factory")
    converted_default = convert(default) if has_constant_default else None

    def convert_field(value: object) -> Any:
        try:
            return converted_default if value is default else convert(value)
        except Error as error:
            raise type(error)(f"{field.name}: {error}") from None

    convert_field.__annotations__["value"] = field.type  # attrs copies this into the signature of __init__.
    return convert_field


def prepare_fields(cls: type, fields: list[Any]) -> list[Any]:
    """Wrap each converter, and leave assignments to `SceneObject.__setattr__`. This is an attrs field transformer."""
    on_setattr = attrs.setters.NO_OP if issubclass(cls, SceneObject) else None
    return [
        field
        if field.inherited
        else field.evolve(converter=field.converter and _wrap_converter(field), on_setattr=on_setattr)
        for field in fields
    ]
