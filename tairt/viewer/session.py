"""The state that the server's thread and the render thread share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from tairt.viewer.messages import Message, Phase, Status
from tairt.viewer.view import View

MAX_NOTICE_COUNT = 20


class Page(Protocol):
    """An open page. Any thread may call these methods."""

    def schedule_update(self) -> None:
        """Send the page whatever has changed in the session."""

    def schedule_reply(self, message: Message) -> None:
        """Send `message` to the page."""


@dataclass(eq=False)
class Session:
    """One view, which every page shares. Any thread may read a field; write one inside `with session.condition`.

    frame, overlay: the messages with the newest image, and with the color bar that a coarse image lacks.
    frame_view: the view that `frame` shows.
    picks, downloads: the pending requests. A page has at most one of each.
    pause_count: the number of active `Viewer.pause` blocks.
    """

    view: View
    status: Status = field(default_factory=lambda: Status(Phase.LOADING))
    frame: bytes | None = None
    frame_view: View | None = None
    overlay: bytes | None = None
    notices: tuple[str, ...] = ()
    pages: frozenset[Page] = frozenset()
    picks: dict[Page, tuple[float, float]] = field(default_factory=dict)
    downloads: dict[Page, object] = field(default_factory=dict)
    pause_count: int = 0
    is_closed: bool = False
    condition: threading.Condition = field(default_factory=threading.Condition)

    @property
    def is_active(self) -> bool:
        """Whether the render thread may run."""
        return bool(self.pages) and not self.pause_count and not self.is_closed

    def update_view(self, transform_view: Callable[[View], View]) -> None:
        """Replace the view with `transform_view` of it. An exception leaves it unchanged."""
        with self.condition:
            self.view = transform_view(self.view)
            self._notify_all()

    def set_status(self, status: Status) -> None:
        with self.condition:
            self.status = status
            self._notify_all()

    def set_frame(self, view: View, frame: bytes, overlay: bytes | None) -> None:
        with self.condition:
            self.frame_view = view
            self.overlay = overlay
            self.frame = frame
            self._notify_all()

    def add_notice(self, message: str) -> None:
        with self.condition:
            self.notices = tuple(dict.fromkeys([*self.notices, message]))[:MAX_NOTICE_COUNT]
            self._notify_all()

    def clear_notices(self) -> None:
        with self.condition:
            self.notices = ()
            self._notify_all()

    def add_page(self, page: Page) -> None:
        with self.condition:
            self.pages |= {page}
            self._notify_all()

    def remove_page(self, page: Page) -> None:
        with self.condition:
            self.pages -= {page}
            self.picks.pop(page, None)
            self.downloads.pop(page, None)

    def request_pick(self, page: Page, x: float, y: float) -> None:
        with self.condition:
            self.picks[page] = (x, y)
            self.condition.notify_all()

    def take_picks(self) -> dict[Page, tuple[float, float]]:
        with self.condition:
            picks = self.picks
            self.picks = {}
            return picks

    def request_download(self, page: Page) -> None:
        with self.condition:
            self.downloads[page] = object()  # Its identity distinguishes this request from a cancelled one.
            self.condition.notify_all()

    def remove_download(self, page: Page) -> None:
        with self.condition:
            self.downloads.pop(page, None)

    def add_pauses(self, count: int) -> None:
        with self.condition:
            self.pause_count += count
            self.condition.notify_all()

    def close(self) -> bool:
        """Close the session, and return whether it was open."""
        with self.condition:
            was_open = not self.is_closed
            self.is_closed = True
            self.condition.notify_all()
            return was_open

    def _notify_all(self) -> None:
        self.condition.notify_all()
        for page in self.pages:
            page.schedule_update()
