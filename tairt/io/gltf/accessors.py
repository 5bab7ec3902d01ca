"""Reads the buffers and accessors of a glTF document."""

from pathlib import Path
from urllib.parse import unquote

import numpy as np

from tairt.core import limits, validation
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.io.gltf.container import Json, decode_data_uri
from tairt.io.gltf.document import get_entry, locate_errors
from tairt.io.input_files import read_bytes
from tairt.io.references import resolve_reference

MAX_UNBUFFERED_ELEMENT_COUNT = 1 << 22  # The file size does not bound an accessor that has no buffer view.
COMPONENT_DTYPES = {5120: "<i1", 5121: "<u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


def read_buffer(model_path: Path, buffer: Json, binary_chunk: bytes) -> bytes:
    """Return the content of an entry of `buffers`: a data URI, an external file, or the GLB's `binary_chunk`."""
    content = decode_data_uri(buffer["uri"]) if "uri" in buffer else binary_chunk
    if content is None:
        path = resolve_reference(model_path.parent, unquote(buffer["uri"]), "buffer")
        with error_context(path):
            content = read_bytes(path)
    if len(content) < buffer["byteLength"]:
        name = buffer.get("uri", "BIN")[:60]
        raise Error(f"the buffer {name!r} is truncated: it has {len(content)} of {buffer['byteLength']} bytes")
    return content


def _locate_buffer_view(document: Json, buffers: list[bytes], view_index: int) -> memoryview:
    view = get_entry(document, "bufferViews", view_index)
    with locate_errors(f"bufferViews[{view_index}]"):
        get_entry(document, "buffers", view["buffer"])
        buffer = memoryview(buffers[int(view["buffer"])])
        start = int(view.get("byteOffset", 0))
        end = start + int(view["byteLength"])
        if not 0 <= start <= end <= len(buffer):
            raise Error(f"the bytes {start:,} to {end:,} are outside its buffer of {len(buffer):,} bytes")
        return buffer[start:end]


def read_buffer_view(document: Json, buffers: list[bytes], view_index: int) -> bytes:
    """Return the bytes of a buffer view."""
    return bytes(_locate_buffer_view(document, buffers, view_index))


def normalize_integers(array: Array) -> Array:
    """Map unsigned integers to [0, 1] and signed ones to [-1, 1]. Floats are returned unchanged."""
    return array if array.dtype.kind == "f" else np.maximum(array / np.iinfo(array.dtype).max, -1)


class AccessorReader:
    """Decodes the accessors of `document`, whose buffers have the contents `buffers`."""

    def __init__(self, document: Json, buffers: list[bytes]) -> None:
        self.document = document
        self.buffers = buffers

    def read_array(self, index: int, *component_counts: int, elements: Array | None = None) -> Array:
        """Return the accessor `index` as (N, C), with its sparse values and its normalization applied.

        component_counts: the valid values of C. elements: decompressed data, in place of the accessor's buffer view.
        The result may be a read-only view of a buffer.
        """
        accessor = get_entry(self.document, "accessors", index)
        with locate_errors(f"accessors[{index}]"):
            component_count = COMPONENT_COUNTS.get(accessor["type"])
            if component_count not in component_counts:
                expected = " or ".join(name for name, count in COMPONENT_COUNTS.items() if count in component_counts)
                raise Error(f"expected the type {expected}, got {accessor['type']!r}")
            dtype = _get_dtype(accessor)
            if elements is not None:
                array = validation.check_shape(elements, component_count)
                array = array if array.dtype.kind == "f" else array.astype(dtype)
            elif "bufferView" in accessor:
                array = self._view_elements(accessor, (_get_count(accessor), component_count), dtype)
            else:
                limits.check_limit(_get_count(accessor), MAX_UNBUFFERED_ELEMENT_COUNT, "elements without a bufferView")
                array = np.zeros((_get_count(accessor), component_count), dtype)
            if sparse := accessor.get("sparse"):
                with locate_errors("sparse"):
                    array = self._substitute_elements(array, sparse)
            return normalize_integers(array) if accessor.get("normalized") else array

    def read_finite_array(self, index: int, component_count: int) -> Array:
        """Return the accessor `index` as float64 (N, `component_count`). NaN and infinity are errors."""
        array = self.read_array(index, component_count)
        with error_context(f"accessors[{index}]"):
            return validation.to_finite_array(array)

    def _view_elements(self, source: Json, shape: tuple[int, int], dtype: np.dtype) -> Array:
        """Return the array of `shape` at the `bufferView` and the `byteOffset` of `source`, without a copy."""
        content = _locate_buffer_view(self.document, self.buffers, source["bufferView"])
        element_bytes = shape[1] * dtype.itemsize
        stride = int(get_entry(self.document, "bufferViews", source["bufferView"]).get("byteStride") or element_bytes)
        if stride < element_bytes:
            raise Error(f"byteStride is {stride}, but an element has {element_bytes} bytes")
        offset = int(source.get("byteOffset", 0))
        end = offset + stride * (shape[0] - 1) + element_bytes
        if offset < 0 or end > len(content):
            raise Error(
                f"invalid glTF (the bytes {offset:,} to {end:,} are outside a bufferView of {len(content):,} bytes)"
            )
        return np.ndarray(shape, dtype, content, offset, (stride, dtype.itemsize))

    def _substitute_elements(self, array: Array, sparse: Json) -> Array:
        count = _get_count(sparse)
        indices = self._view_elements(sparse["indices"], (count, 1), _get_dtype(sparse["indices"]))[:, 0]
        if indices.dtype.kind != "u" or (indices >= len(array)).any():
            raise Error(f"expected unsigned indices below {len(array)}, got {indices.dtype} up to {indices.max()}")
        array = array.copy()
        array[indices] = self._view_elements(sparse["values"], (count, array.shape[1]), array.dtype)
        return array


def _get_dtype(source: Json) -> np.dtype:
    if source["componentType"] not in COMPONENT_DTYPES:
        raise Error(f"unknown componentType {source['componentType']!r}")
    return np.dtype(COMPONENT_DTYPES[source["componentType"]])


def _get_count(source: Json) -> int:
    with error_context("count"):
        count = source["count"]
        is_whole = isinstance(count, float) and count.is_integer()  # JSON does not distinguish 4.0 from 4.
        return validation.to_integer(int(count) if is_whole else count, 0, 3 * limits.MAX_PRIMITIVE_COUNT)
