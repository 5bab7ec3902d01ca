"""The container of a glTF file: its JSON document, its binary chunk and the files that its URIs name."""

import base64
import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tairt.core.errors import Error
from tairt.io.input_files import read_bytes, read_prefix
from tairt.io.parsing import decode_text
from tairt.io.references import register_referenced_file

type Json = dict[str, Any]

GLB_MAGIC = b"glTF"
GLB_HEADER_BYTES = 12
CHUNK_HEADER_BYTES = 8
JSON_OFFSET = GLB_HEADER_BYTES + CHUNK_HEADER_BYTES


def _get_json_end(glb_content: bytes) -> int:
    return JSON_OFFSET + struct.unpack_from("<I", glb_content, GLB_HEADER_BYTES)[0]


def parse_container(content: bytes) -> tuple[Json, bytes]:
    """Return the document and the binary chunk of a GLB file, or the document and `b""` for a JSON file."""
    if not content.startswith(GLB_MAGIC):
        return json.loads(decode_text(content)), b""
    if len(content) < JSON_OFFSET or struct.unpack_from("<I", content, 8)[0] > len(content):
        raise Error(f"the file is truncated: it has {len(content):,} bytes, fewer than its header declares")
    json_end = _get_json_end(content)
    return json.loads(decode_text(content[JSON_OFFSET:json_end])), content[json_end + CHUNK_HEADER_BYTES :]


def encode_container(document: Json, binary_chunk: bytes | bytearray) -> bytes:
    """Encode a GLB file. The length of `binary_chunk` must be a multiple of 4."""
    json_chunk = json.dumps(document).encode()
    json_chunk += b" " * (-len(json_chunk) % 4)
    file_size = JSON_OFFSET + len(json_chunk) + CHUNK_HEADER_BYTES + len(binary_chunk)
    file_header = struct.pack("<4sII", GLB_MAGIC, 2, file_size)
    json_header = struct.pack("<I4s", len(json_chunk), b"JSON")
    binary_header = struct.pack("<I4s", len(binary_chunk), b"BIN")
    return b"".join([file_header, json_header, json_chunk, binary_header, binary_chunk])


def decode_data_uri(uri: str) -> bytes | None:
    """Return the bytes of a base64 data URI, or None if `uri` refers to a file."""
    return base64.b64decode(uri.partition("base64,")[2]) if uri.startswith("data:") else None


def register_uris(path: Path, document: Json) -> None:
    """Register the file of every buffer and image in the `document` of the model `path` as an input."""
    for section in ("buffers", "images"):
        for entry in document.get(section) or []:
            uri = entry.get("uri") if isinstance(entry, dict) else None
            if isinstance(uri, str) and not uri.startswith("data:"):
                register_referenced_file(path.parent, unquote(uri))


def read_document(path: Path) -> Json:
    """Read only the JSON of a glTF or GLB file."""
    header = read_prefix(path, JSON_OFFSET)
    is_glb = header.startswith(GLB_MAGIC)
    content = read_prefix(path, _get_json_end(header))[JSON_OFFSET:] if is_glb else read_bytes(path)
    return json.loads(decode_text(content))


def register_gltf_references(path: Path) -> None:
    """Register the buffers and images of a glTF or GLB file as inputs."""
    register_uris(path, read_document(path))
