"""The WebSocket of one page."""

import asyncio
import contextlib
from collections import deque
from typing import Any

from aiohttp import WSMsgType, web

from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.viewer.controls import apply_changes, list_choices
from tairt.viewer.messages import (
    Message,
    Phase,
    Status,
    decode_message,
    describe_view,
    encode_message,
    format_exception,
)
from tairt.viewer.session import Session

# Over a slow link, frames are skipped instead of queued. With two, a frame is rendered while another is in transit.
MAX_UNACKNOWLEDGED_FRAME_COUNT = 2
MAX_SEQUENCE = 2**53


class Connection:
    """Applies the messages of a page to `session`, and sends it the newest view, frame and status."""

    def __init__(self, session: Session, socket: web.WebSocketResponse) -> None:
        self._session = session
        self._socket = socket
        self._loop = asyncio.get_running_loop()
        self._has_update = asyncio.Event()
        self._replies: deque[Message] = deque()
        self._sent_values: dict[str, object] = {}
        self._sequence = 0
        self._unacknowledged_count = 0

    def schedule_update(self) -> None:
        with contextlib.suppress(RuntimeError):  # The server has stopped.
            self._loop.call_soon_threadsafe(self._has_update.set)

    def schedule_reply(self, message: Message) -> None:
        self._replies.append(message)
        self.schedule_update()

    async def serve_page(self) -> None:
        """Exchange messages until the socket closes."""
        self._session.add_page(self)
        try:
            async with asyncio.TaskGroup() as tasks:
                sender = tasks.create_task(self._send_updates())
                async for message in self._socket:
                    if message.type is not WSMsgType.ERROR:  # After one, aiohttp has closed the socket with a code.
                        await self._receive_message(message.data)
                sender.cancel()
        except* ConnectionError:
            pass
        finally:
            self._session.remove_page(self)

    async def _receive_message(self, data: Message) -> None:
        try:
            self._apply_message(decode_message(data))
        except Exception as error:  # A camera curve of the program's scene can raise any exception.
            await self._socket.send_str(encode_message("error", message=format_exception(error)))
        self._has_update.set()

    def _apply_message(self, message: dict[str, Any]) -> None:
        session = self._session
        match message:
            case {"type": "update", "sequence": sequence, "changes": dict(changes)}:
                with error_context("sequence"):
                    self._sequence = validation.to_integer(sequence, 0, MAX_SEQUENCE)
                session.update_view(lambda view: apply_changes(view, changes))
            case {"type": "pick", "x": x, "y": y}:
                with error_context("x and y"):
                    session.request_pick(self, validation.to_fraction(x), validation.to_fraction(y))
            case {"type": "download"}:
                session.request_download(self)
            case {"type": "cancel_download"}:
                session.remove_download(self)
            case {"type": "acknowledge"}:
                self._unacknowledged_count = max(self._unacknowledged_count - 1, 0)
            case _:
                raise Error(f"unknown or incomplete message of type {message.get('type')!r:.60}")

    async def _send_updates(self) -> None:
        while True:
            await self._has_update.wait()
            self._has_update.clear()
            for message in self._collect_messages():
                await (self._socket.send_str(message) if isinstance(message, str) else self._socket.send_bytes(message))

    def _mark_as_sent(self, name: str, value: object) -> bool:
        """Record `value`, and return whether the page needs it, because it differs from the previous one."""
        is_new = self._sent_values.get(name) != value
        self._sent_values[name] = value
        return is_new

    def _collect_messages(self) -> list[Message]:
        session = self._session
        with session.condition:
            view = session.view
            frame = session.frame
            overlay = session.overlay
            status = session.status
            is_frame_current = session.frame_view is view
        messages: list[Message] = []
        can_send_frame = self._unacknowledged_count < MAX_UNACKNOWLEDGED_FRAME_COUNT
        if frame and can_send_frame and self._mark_as_sent("frame", frame):
            self._unacknowledged_count += 1
            messages += [overlay, frame] if overlay and self._mark_as_sent("overlay", overlay) else [frame]
        if status.phase is Phase.CONVERGED and not (is_frame_current and self._sent_values.get("frame") is frame):
            status = Status(Phase.REFINING)  # This page does not have the final image of the view yet.
        if self._mark_as_sent("status", status):
            messages.append(encode_message("status", **status._asdict()))
        # The view follows the status, so that a page never combines a confirmed change with an old status.
        if self._mark_as_sent("view", (view, self._sequence, session.notices)):
            fields = describe_view(view)
            if self._mark_as_sent("choices", choices := list_choices(view)):  # A directory may have many files.
                fields["choices"] = choices
            messages.append(encode_message("view", sequence=self._sequence, notices=session.notices, **fields))
        while self._replies:
            messages.append(self._replies.popleft())
        return messages
