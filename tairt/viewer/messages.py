"""The messages of the WebSocket. Each is a JSON object with a `type`.

From the page:
    update {sequence, changes}: new values of controls.
    pick {x, y}: asks for the surface at these fractions of the image's width and height.
    download, cancel_download: of the image at its full size.
    acknowledge: a frame has been drawn.
To the page:
    view {sequence, values, choices, snippets, ...}: the state after the page's update number `sequence`.
    status {phase, progress, message}; pick {x, y, position, properties}; error {message}.
    frame, overlay, download: binary, with a 4-byte length, the JSON object, and then an image file.
"""

import json
import struct
from enum import StrEnum
from typing import Any, NamedTuple

from tairt.core.errors import Error
from tairt.studio.viewpoint import get_world_from_studio
from tairt.viewer.controls import get_values
from tairt.viewer.literals import to_plain_value
from tairt.viewer.snippets import format_snippets
from tairt.viewer.view import View

type Message = str | bytes

MAX_MESSAGE_BYTES = 64 << 10  # From the page.


class Phase(StrEnum):
    LOADING = "loading"
    PREPARING = "preparing"
    COMPILING = "compiling"
    REFINING = "refining"
    CONVERGED = "converged"
    DOWNLOADING = "downloading"
    ERROR = "error"


class Status(NamedTuple):
    """What the render thread is doing. progress: from 0 to 1."""

    phase: Phase
    progress: float = 0
    message: str = ""


def decode_message(data: Message) -> dict[str, Any]:
    """Parse a message from the page."""
    try:
        message = json.loads(data) if isinstance(data, str) else None
    except (ValueError, RecursionError):
        raise Error("the message is not valid JSON") from None
    if not isinstance(message, dict):
        raise Error("expected a text message with a JSON object")
    return message


def encode_message(message_type: str, **fields: object) -> str:
    return json.dumps({"type": message_type, **fields}, default=to_plain_value)


def encode_image_message(message_type: str, media_type: str, content: bytes, **fields: object) -> bytes:
    header = encode_message(message_type, media_type=media_type, **fields).encode()
    return struct.pack(">I", len(header)) + header + content


def describe_view(view: View) -> dict[str, Any]:
    """Return the fields of a "view" message that depend only on `view`, except its choices."""
    source = view.source
    loaded = view.loaded
    return {
        "title": source.path.name if source.path else source.stem.capitalize(),
        "statistics": loaded.statistics if loaded else "",
        "duration": loaded.duration if loaded else 0,
        "up": get_world_from_studio(loaded.up if loaded else "y")[:, 1],
        "values": get_values(view),
        "snippets": format_snippets(view),
        "is_loaded": view.is_loaded,
    }


def format_exception(exception: Exception) -> str:
    """Return the line that the page shows for `exception`."""
    return str(exception) if isinstance(exception, Error) else f"{type(exception).__name__}: {exception}"
