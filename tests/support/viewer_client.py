"""A synchronous client of the viewer's WebSocket, which acts as a page does."""

import asyncio
import io
import json
import struct
import time

import aiohttp
import numpy as np
from PIL import Image

TIMEOUT_SECONDS = 120  # A first frame compiles kernels.


def decode_image(content):
    return np.asarray(Image.open(io.BytesIO(content))).astype(int)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class ViewerClient:
    """Attributes: the last messages `view` and `status`; the `frames` of the next image; the `stages` of the last."""

    def __init__(self, url, acknowledges_frames=True, **connect_options):
        self.view = {}
        self.status = {}
        self.frames = []
        self.stages = []
        self._acknowledges_frames = acknowledges_frames
        self._sequence = 0
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._runner.run(self._connect(url, connect_options))

    async def _connect(self, url, options):
        self._session = aiohttp.ClientSession()
        self.socket = await self._session.ws_connect(f"{url}socket", max_msg_size=0, **options)

    def close(self):
        if self._session.closed:
            return
        self._runner.run(self.socket.close())
        self._runner.run(self._session.close())
        self._runner.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def image(self):
        return decode_image(self.frames[-1]["content"])

    def send_raw(self, data):
        self._runner.run(self.socket.send_str(data) if isinstance(data, str) else self.socket.send_bytes(data))

    def send_message(self, message_type, **fields):
        self.send_raw(json.dumps({"type": message_type, **fields}))

    def receive_message(self):
        """Return the next message. The end of the connection is a message of the type "close"."""
        data = self._runner.run(asyncio.wait_for(self.socket.receive(), TIMEOUT_SECONDS)).data
        if isinstance(data, str):
            message = json.loads(data)
        elif isinstance(data, bytes):
            header_end = 4 + struct.unpack_from(">I", data)[0]
            message = json.loads(data[4:header_end]) | {"content": data[header_end:]}
        else:
            return {"type": "close", "code": self.socket.close_code}
        match message["type"]:
            case "view":
                self.view |= message
            case "status":
                self.status = message
            case "frame":
                self.frames.append(message)
                if self._acknowledges_frames:
                    self.send_message("acknowledge")
        return message

    def wait_for_message(self, message_type, **fields):
        """Return the next message of `message_type` that has the values `fields`."""
        while True:
            message = self.receive_message()
            if message["type"] == message_type and fields.items() <= message.items():
                return message
            assert message["type"] not in ("error", "close"), message

    def wait_for_error_status(self):
        """Return the message of the error that the page shows."""
        while self.status.get("phase") != "error":
            self.receive_message()
        return self.status["message"]

    def send_changes(self, **changes):
        self._sequence += 1
        self.send_message("update", sequence=self._sequence, changes=changes)

    def update_view(self, **changes):
        """Send `changes`, and wait for their confirmation."""
        self.frames = []
        self.send_changes(**changes)
        self.wait_for_message("view", sequence=self._sequence)

    def wait_for_image(self):
        """Return the next final image, and empty `frames` for the one after it."""
        while not (self.frames and self.frames[-1]["is_final"] and self.status.get("phase") == "converged"):
            message = self.receive_message()
            assert message["type"] not in ("error", "close"), message
        image = self.image
        self.stages = self.frames
        self.frames = []
        return image

    def render_changes(self, **changes):
        self.update_view(**changes)
        return self.wait_for_image()
