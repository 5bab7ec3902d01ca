"""Record types that are declared once, and give the layout on the host, in the heap and in thread-local arrays.

    class LightRecord(Record):
        position: Vec3
        light_type: ti.i32

`LightRecord.pack(n)` is a NumPy array to fill and upload, and `LightRecord.get_view(heap, address).position`
reads it in a kernel. `lights = LightRecord.make_soa(64)` is a thread-local array, and `lights[k].position` reads or
writes it. A field is loaded where it is used, so an unused field costs nothing.
"""

import inspect
import itertools
import math
import platform
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tairt.core.types import Array
from tairt.device.runtime import impl, ti
from tairt.device.types import Static, macro

SIMD_WIDTH = 8 if platform.machine().lower() in ("x86_64", "amd64") else 4  # float32 lanes of AVX2 and of NEON
_NO_DEBUG_INFO = ti._lib.core.DebugInfo("")


def _get_element(array: Any, *indices: Any) -> Any:
    return impl.subscript(None, array, *indices)


@macro
def as_float(word: Any) -> Any:
    """Reinterpret the int32 `word` as a float32."""
    return ti.bit_cast(word, ti.f32)


@macro
def as_int(number: Any) -> Any:
    """Reinterpret the float32 `number` as an int32.

    Two results have the order of their floats if at most one is negative, and integer min and max are cheaper.
    """
    return ti.bit_cast(number, ti.i32)


@macro
def load_float(words: Any, address: Any) -> Any:
    return as_float(_get_element(words, address))


@macro
def load_vector(words: Any, address: Any, size: int = 3, stride: int = 1) -> Any:
    """Return `size` floats of the int32 array `words`, from `address` and `stride` words apart."""
    address = impl.expr_init(address)
    return impl.expr_init(ti.Vector([load_float(words, address + k * stride) for k in range(size)]))


@macro
def load_pair(words: Any, address: Any, offset: int) -> tuple[Any, Any]:
    """Return the two words from `address` + `offset`, both even, with one 64-bit load if the heap has an alias."""
    if getattr(words, "pairs", None) is None:
        return _get_element(words, address + offset), _get_element(words, address + (offset + 1))
    pair = impl.expr_init(_get_element(words.pairs, ti.bit_shr(address, 1), words.pair_offset + offset // 2))
    return ti.cast(pair, ti.i32), ti.cast(pair >> 32, ti.i32)


@macro
def load_words(words: Any, address: Any, count: int, offset: int = 0) -> list[Any]:
    """Return `count` words from `address` + `offset`. `address` is even."""
    address = impl.expr_init(address)
    pairs = [load_pair(words, address, k) for k in range(offset & ~1, offset + count, 2)]
    return [impl.expr_init(word) for pair in pairs for word in pair][offset & 1 :][:count]


@ti.func
def load_row(floats: Static, first_index: ti.i32) -> Static:
    """Return three consecutive elements of the float32 or float64 array `floats`."""
    return ti.Vector([floats[first_index], floats[first_index + 1], floats[first_index + 2]])


@ti.func
def store_row(floats: Static, first_index: ti.i32, vector: Static) -> None:
    """Write `vector` to consecutive elements of the array `floats`."""
    for k in ti.static(range(vector.n)):
        floats[first_index + k] = vector[k]


@ti.func
def load_opaque_zero(heap: Static) -> ti.i32:
    """Return a 0 that LLVM cannot fold, for expressions in which a known constant leads to slower code."""
    return heap[0]


class Reference:
    """Base class of Python objects that a kernel can assign to a variable without a copy."""

    _data_oriented = True


class LocalArray(Reference):
    """A thread-local array. Unlike a vector, it is never copied, and it is uninitialized unless `cleared`."""

    def __init__(self, dtype: Any, count: int, cleared: bool) -> None:
        builder = impl.get_runtime().compiling_callable.ast_builder()
        Expr = ti.lang.expr.Expr
        zeros = [Expr(0.0 if dtype == ti.f32 else 0, dtype=dtype).ptr] * count
        # A variable gets its type from an assignment, even from one in a branch that never runs.
        self.storage = Expr(builder.expr_alloca(_NO_DEBUG_INFO))
        builder.begin_frontend_if(Expr(int(cleared)).ptr, _NO_DEBUG_INFO)
        builder.begin_frontend_if_true()
        self.storage._assign(Expr(builder.make_matrix_expr([count], dtype, zeros, _NO_DEBUG_INFO)))
        builder.pop_scope()
        builder.begin_frontend_if_false()
        builder.pop_scope()

    def __getitem__(self, index: Any) -> Any:
        return _get_element(self.storage, index)


@macro
def make_local_array(dtype: Any, count: int, cleared: bool = False) -> Any:
    """Return a `LocalArray` of `count` elements."""
    return LocalArray(dtype, count, cleared)


class FieldLayout(NamedTuple):
    dtype: Any  # ti.i32 or ti.f32
    shape: tuple[int, ...]  # () for a scalar
    offset: int  # in words

    @property
    def word_count(self) -> int:
        return math.prod(self.shape)


class Record(Reference):
    """Base class of records. A field is `ti.i32`, `ti.f32`, or a vector or matrix of them.

    The class keyword `align` pads a record to a multiple of that many words.
    """

    fields: ClassVar[dict[str, FieldLayout]]
    word_count: ClassVar[int]  # the size of one record
    is_pair_aligned: ClassVar[bool]  # it is stored at even addresses only
    dtype: ClassVar[np.dtype]

    def __init_subclass__(cls, align: int = 1) -> None:
        cls.fields = {}
        offset = 0
        bases = [base for base in reversed(cls.__mro__) if issubclass(base, Record) and base is not Record]
        for name, field_type in (item for base in bases for item in inspect.get_annotations(base).items()):
            shape = tuple(field_type.get_shape()) if hasattr(field_type, "get_shape") else ()
            cls.fields[name] = FieldLayout(field_type.dtype if shape else field_type, shape, offset)
            offset += math.prod(shape)
        cls.is_pair_aligned = align % 2 == 0
        cls.word_count = -(-offset // align) * align
        formats = [("f4" if field.dtype == ti.f32 else "i4", field.shape) for field in cls.fields.values()]
        cls.dtype = np.dtype({"names": list(cls.fields), "formats": formats, "itemsize": 4 * cls.word_count})

    @classmethod
    @macro
    def list_components(cls) -> list[tuple[str, int, int]]:
        """Return for each word the name of its field, its offset in that field, and its offset in the record."""
        return [(name, k, field.offset + k) for name, field in cls.fields.items() for k in range(field.word_count)]

    @classmethod
    def pack(cls, count: int = 1, /, **values: object) -> Array:
        """Return a structured array of `count` records, whose fields are `values` or else 0."""
        records = np.zeros(count, cls.dtype)
        for name, value in values.items():
            records[name] = value
        return records

    @classmethod
    @macro
    def get_view(cls, words: Any, address: Any, index: Any = 0) -> Any:
        """Return a read-only view of record `index` of those that start at `address` of the int32 array `words`."""
        return _RecordView(cls, words, impl.expr_init(address + index * cls.word_count))

    @classmethod
    @macro
    def store(cls, words: Any, index: Any, address: Any = 0, /, **values: Any) -> None:
        """Write `values` to record `index` of those that start at `address` of the int32 array `words`."""
        record_address = impl.expr_init(address + index * cls.word_count)
        for name, value in values.items():
            _, shape, offset = cls.fields[name]
            value = impl.expr_init(value)
            for k, component in enumerate([_get_element(value, k) for k in range(shape[0])] if shape else [value]):
                _get_element(words, record_address + (offset + k))._assign(as_int(component))

    @classmethod
    @macro
    def make_aos(cls, count: int) -> Any:
        """Return `count` uninitialized thread-local records as an array of structures, which suits random access."""
        return _ArrayOfStructures(cls, count)

    @classmethod
    @macro
    def make_soa(cls, count: int, cleared: bool = False) -> Any:
        """Return `count` thread-local records as a structure of arrays, which suits SIMD loops.

        They are uninitialized unless `cleared`.
        """
        return _StructureOfArrays(cls, count, cleared)


@macro
def has_field(lane: "_Lane", name: str) -> bool:
    """Return whether a thread-local record has the field `name`."""
    return name in lane._records.arrays


class _RecordView(Reference):
    """A record in an int32 array. Reading an attribute loads that field."""

    def __init__(self, record_type: type[Record], words: Any, address: Any) -> None:
        self._record_type = record_type
        self._words = words
        self.address = address

    @macro
    def copy(self) -> "_RecordCopy":
        """Load every field now. LLVM vectorizes a loop that stores to lanes only if it loads nothing from the heap."""
        return _RecordCopy(address=self.address, **{name: getattr(self, name) for name in self._record_type.fields})

    @macro
    def attach_values(self, **values: Any) -> "_RecordView":
        """Add `values` as attributes, such as the array arguments that a callback needs, and return this view."""
        self.__dict__.update(values)
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in self._record_type.fields:
            raise AttributeError(name)
        field = self._record_type.fields[name]
        if self._record_type.is_pair_aligned and getattr(self._words, "pairs", None) is not None:
            words = load_words(self._words, self.address, field.word_count, field.offset)
        else:
            words = [_get_element(self._words, self.address + (field.offset + k)) for k in range(field.word_count)]
        values = [as_float(word) for word in words] if field.dtype == ti.f32 else words
        if len(field.shape) == 2:
            return impl.expr_init(ti.Matrix([list(row) for row in itertools.batched(values, field.shape[1])]))
        return impl.expr_init(ti.Vector(values) if field.shape else values[0])


class _RecordCopy(Reference):
    def __init__(self, **values: Any) -> None:
        self.__dict__.update(values)


@macro
def bundle_values(**values: Any) -> Any:
    """Return an object with `values` as attributes, which passes many arrays to a function as one `Static`."""
    return _RecordCopy(**values)


class _StructureOfArrays(Reference):
    """`size` thread-local records. `arrays` has the LocalArray and the shape of each field."""

    def __init__(self, record_type: type[Record], count: int, cleared: bool) -> None:
        self.size = count
        # Each field has its own array, because LLVM assumes that one with more than 100 uses may alias the heap.
        self.arrays = {
            name: (make_local_array(field.dtype, field.word_count * count, cleared), field.shape)
            for name, field in record_type.fields.items()
        }
        self.discard_values()

    @macro
    def discard_values(self) -> None:
        """Declare that no value is read before it is next written.

        A single lane is held in registers. Zeroing them ends their live ranges, which would otherwise span the loop.
        """
        if self.size == 1:
            for array, shape in self.arrays.values():
                for k in range(math.prod(shape)):
                    array[k]._assign(0)

    def get_element_index(self, name: str, lane_index: Any, component: int) -> Any:
        """Return the index of a component of a lane's field `name` in that field's array."""
        return lane_index + component * self.size if component else lane_index

    def __getitem__(self, index: Any) -> "_Lane":
        # With a constant index, a single lane is held in registers.
        return _Lane(self, impl.expr_init(index) if self.size > 1 else 0)

    @macro
    def get_lane(self, index: Any) -> "_Lane":
        """Return `self[index]` for an index that is no loop counter. The mask tells LLVM that it cannot overflow."""
        return self[index & 0xFFFF]

    @macro
    def clamp_count(self, count: Any) -> Any:
        """Return `count` clamped to `size`, which tells LLVM that a loop up to it is short."""
        return ti.min(count, self.size)

    @macro
    def pad_to_simd_width(self, count: Any) -> Any:
        """Round `count` >= 1 up to the SIMD width, which avoids a scalar remainder loop. Added lanes are undefined."""
        return (((count - 1) & (self.size - 1)) | min(SIMD_WIDTH - 1, self.size - 1)) + 1


class _ArrayOfStructures(_StructureOfArrays):
    """Interleaves the int32 fields in one array, and the float32 fields in another."""

    def __init__(self, record_type: type[Record], count: int) -> None:
        self.size = count
        self.arrays = {}
        self._strides_and_offsets = {}
        for dtype in (ti.i32, ti.f32):
            shapes = {name: field.shape for name, field in record_type.fields.items() if field.dtype == dtype}
            *offsets, stride = itertools.accumulate(map(math.prod, shapes.values()), initial=0)
            array = make_local_array(dtype, stride * count)
            for (name, shape), offset in zip(shapes.items(), offsets, strict=True):
                self.arrays[name] = (array, shape)
                self._strides_and_offsets[name] = (stride, offset)

    def get_element_index(self, name: str, lane_index: Any, component: int) -> Any:
        stride, offset = self._strides_and_offsets[name]
        return lane_index * stride + (offset + component)


class MemoryLane(Reference):
    """Makes record 0 of `Record.make_aos(2)` act as `Record.make_soa(1)`, but in local memory instead of registers.

    It suits values that live long and are seldom used. opaque_zero: a 0 that LLVM can neither prove nor hoist.
    """

    _is_wrapped_kernel = True  # as for a `macro`

    def __init__(self, records: _ArrayOfStructures, opaque_zero: Any) -> None:
        self._lane = records[opaque_zero]

    def __getitem__(self, index: Any) -> "_Lane":
        return self._lane

    get_lane = macro(__getitem__)


class _Lane(Reference):
    """One thread-local record. Each attribute is an expression that can be read or assigned."""

    def __init__(self, records: _StructureOfArrays, index: Any) -> None:
        self._records = records
        self._index = index

    def __getattr__(self, name: str) -> Any:
        if name not in self._records.arrays:
            raise AttributeError(name)
        array, shape = self._records.arrays[name]
        if not shape:
            return array[self._records.get_element_index(name, self._index, 0)]
        indices = [
            ti.lang.expr.make_expr_group(self._records.get_element_index(name, self._index, k)) for k in range(shape[0])
        ]
        vector = ti._lib.core.subscript_with_multiple_indices(array.storage.ptr, indices, shape, _NO_DEBUG_INFO)
        return ti.lang.expr.Expr(vector)
