"""Accumulates the sections and the binary data of a glTF document."""

import base64
import json
from collections import defaultdict

from tairt.core.arrays import compute_bounds
from tairt.core.types import Array
from tairt.io.gltf.constants import BufferTarget, ComponentType
from tairt.io.gltf.container import Json, encode_container


class DocumentBuilder:
    """A document with one scene and one buffer. Each method that adds an entry returns its index."""

    def __init__(self) -> None:
        self._sections: dict[str, list[Json]] = defaultdict(list)
        self._extension_names: set[str] = set()
        self._buffer = bytearray()

    def append_entry(self, section: str, entry: Json) -> int:
        self._sections[section].append(entry)
        return len(self._sections[section]) - 1

    def attach_extensions(self, owner: Json, extensions: Json) -> None:
        """Set the `extensions` of `owner`, and declare them in the document."""
        if extensions:
            owner["extensions"] = extensions
            self._extension_names.update(extensions)

    def add_buffer_view(self, content: bytes, target: BufferTarget | None = None) -> int:
        view = {"buffer": 0, "byteOffset": len(self._buffer), "byteLength": len(content)}
        self._buffer += content + bytes(-len(content) % 4)
        return self.append_entry("bufferViews", view | ({"target": target} if target else {}))

    def add_accessor(self, array: Array) -> int:
        """Add indices (N,) or a vertex attribute (N, C)."""
        accessor: Json
        if array.ndim == 1:
            view_index = self.add_buffer_view(array.astype("<u4").tobytes(), BufferTarget.INDICES)
            accessor = {"componentType": ComponentType.UNSIGNED_INT, "type": "SCALAR"}
        else:
            array = array.astype("<f4")
            view_index = self.add_buffer_view(array.tobytes(), BufferTarget.VERTEX_ATTRIBUTES)
            lower, upper = compute_bounds(array).tolist()
            accessor = {"componentType": ComponentType.FLOAT, "type": f"VEC{len(lower)}", "min": lower, "max": upper}
        return self.append_entry("accessors", {"bufferView": view_index, "count": len(array), **accessor})

    def encode_document(self, root_node_indices: list[int], is_binary: bool) -> bytes:
        """Encode a GLB file if `is_binary`, and otherwise a JSON file whose buffer is a data URI."""
        buffer: Json = {"byteLength": len(self._buffer)}
        document = {
            "asset": {"version": "2.0", "generator": "tairt"},
            "scene": 0,
            **self._sections,
            "scenes": [{"nodes": root_node_indices}],
            "buffers": [buffer],
        }
        if self._extension_names:
            document["extensionsUsed"] = sorted(self._extension_names)
        if is_binary:
            return encode_container(document, self._buffer)
        buffer["uri"] = "data:application/octet-stream;base64," + base64.b64encode(self._buffer).decode()
        return json.dumps(document).encode()
