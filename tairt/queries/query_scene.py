"""What queries read on the device, and the tables that are built for them on first use."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tairt.device.buffers import Buffer
from tairt.device.runtime import Runtime, ti
from tairt.device.types import Static
from tairt.geometry.bvh.hit_callback import AlphaTest
from tairt.geometry.bvh.layout import InstanceRecord, get_primitive_index
from tairt.geometry.tlas import Tlas

_tables: weakref.WeakKeyDictionary[Tlas, dict[object, Any]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class QueryScene:
    tlas: Tlas
    material_address: int
    material_owner: object  # keeps the memory at `material_address` allocated
    alpha_test: AlphaTest

    @property
    def runtime(self) -> Runtime:
        return self.tlas.heap.runtime


def get_table[T](tlas: Tlas, build: Callable[[Tlas], T]) -> T:
    """Return `build(tlas)`, which is cached while `tlas` is alive and must not refer to it.

    It runs in `Runtime.call`. Building may replace the heap's field.
    """
    tables = _tables.setdefault(tlas, {})
    if build not in tables:
        tables[build] = build(tlas)
    return tables[build]


def upload_primitive_ids(tlas: Tlas) -> Buffer:
    """Return the table of `get_primitive_id`: for each instance the start of its ids or -1, and then the ids."""
    id_map = tlas.instances.primitive_id_map
    words = np.array([-1])
    if not id_map.is_identity:
        starts = np.where(id_map.offsets < 0, -1, id_map.offsets + len(id_map.offsets))
        words = np.concatenate([starts, id_map.ids])
    return tlas.heap.runtime.memory.upload_array(words.astype(np.int32))


@ti.func
def get_primitive_id(heap: Static, id_table: Static, instance_address: ti.i32, primitive_address: ti.i32) -> ti.i32:
    """Return a primitive's index in the order of its file, or -1 if `instance_address` is 0."""
    primitive_id = get_primitive_index(heap, instance_address, primitive_address)
    if id_table.shape[0] > 1 and instance_address != 0:
        start = id_table[InstanceRecord.get_view(heap, instance_address).instance_index]
        if start >= 0:
            primitive_id = id_table[start + primitive_id]
    return primitive_id
