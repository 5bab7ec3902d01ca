"""The digest of a scene's instances, which is computed for every image of a job, and so avoids pickling them."""

import hashlib
import marshal
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tairt.core.types import Array
from tairt.scene.instance import Instance, Model
from tairt.scene.instance_table import extract_instance_state
from tairt.scene.materials import MaterialBase
from tairt.scene.shapes import Plane, Sphere

MARSHAL_VERSION = 2  # the last one whose output does not depend on which equal objects are shared
PLAIN_TYPES = frozenset({float, int, bool, str, type(None)})


class InstanceDigester:
    """Computes the digests of successive versions of a scene, and encodes only the objects that have changed.

    encode_object: returns bytes that identify the content of any object.
    """

    def __init__(self, encode_object: Callable[[object], bytes]) -> None:
        self._encode_object = encode_object
        # The digest of each object, and for an editable one the field values that it was computed from.
        self._entries: dict[object, tuple[bytes, tuple[object, ...]]] = {}
        self._previous_entries = self._entries

    def compute_digest(self, instances: Iterable[Instance]) -> bytes:
        """Return a digest that depends on the content and the order of `instances`, and not on object identities."""
        states = [extract_instance_state(instance.__dict__) for instance in instances]
        shapes, materials, transforms, *columns = zip(*states, strict=True) if states else ((),) * 4
        self._previous_entries = self._entries
        self._entries = {}
        digest = self._digest_rows(shapes, materials, transforms)
        self._previous_entries = {}
        return hashlib.sha256(digest + b"".join(map(self._encode_values, columns))).digest()

    def list_small_objects(self) -> tuple[list[object], bytes]:
        """Return the distinct materials, spheres and planes of the last `compute_digest`, and a digest of that list."""
        return list(self._entries), hashlib.sha256(b"".join(digest for digest, _ in self._entries.values())).digest()

    def _digest_rows(self, shapes: Sequence[object], materials: Sequence[object], transforms: Sequence[Array]) -> bytes:
        hasher = hashlib.sha256(np.array([matrix.size for matrix in transforms]).data)
        hasher.update(b"".join(map(np.ndarray.tobytes, transforms)))
        for column in (shapes, materials):
            digests = {value: self._get_digest(value) for value in dict.fromkeys(column)}
            hasher.update(b"".join(map(digests.__getitem__, column)))
        return hasher.digest()

    def _get_digest(self, value: Any) -> bytes:
        entry = self._previous_entries.get(value) or self._entries.get(value)
        if entry is None or (entry[1] and not all(map(operator.is_, value.__dict__.values(), entry[1]))):
            if type(value) is Model:  # not cached, because its materials are editable
                parts = value.parts
                shapes = [part.shape for part in parts]
                return self._digest_rows(
                    shapes, [part.material for part in parts], [part.model_from_shape for part in parts]
                )
            if not isinstance(value, MaterialBase | Sphere | Plane):
                return hashlib.sha256(self._encode_object(value)).digest()
            fields = tuple(value.__dict__.values())
            digest = hashlib.sha256(self._encode_values((type(value).__name__, *fields))).digest()
            entry = (digest, fields if isinstance(value, MaterialBase) else ())
        self._entries[value] = entry
        return entry[0]

    def _encode_values(self, values: Iterable[Any]) -> bytes:
        """Encode field values. An array among them is a vector whose dtype its field determines."""
        items = [
            value
            if type(value) in PLAIN_TYPES
            else value.tobytes()
            if type(value) is np.ndarray
            else self._encode_object(value)
            for value in values
        ]
        return marshal.dumps(items, MARSHAL_VERSION)
