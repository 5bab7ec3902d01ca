"""The HTTP server, on its own thread. It serves the page's files and the WebSocket, under the path /TOKEN/."""

import asyncio
import errno
import logging
import os
import re
import secrets
import socket
import threading
from importlib import resources
from pathlib import PurePath

from aiohttp import WSCloseCode, web
from aiohttp.http import HttpProcessingError

from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.viewer.connection import Connection
from tairt.viewer.messages import MAX_MESSAGE_BYTES
from tairt.viewer.session import Session

LOOPBACK_ADDRESS = "127.0.0.1"
# Any port is valid, because that of an SSH forward may differ from the server's.
HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
TOKEN_BYTES = 16
HEARTBEAT_SECONDS = 60  # Detects a page whose link has dropped without closing the socket.
SHUTDOWN_SECONDS = 1
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

_logger = logging.getLogger(__name__)
# A malformed request gets the status 400, and needs no traceback in the user's terminal.
_logger.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


def bind_port(port: int) -> socket.socket:
    """Return a socket that listens on `port` of the loopback address. 0 selects a free port."""
    with error_context("port"):
        port = validation.to_integer(port, 0, 65535)
    try:
        return socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Error(f"port {port} is in use; choose another one, or omit it for a free port") from None
        raise Error(f"port {port}: {os.strerror(error.errno or 0)}") from None


def _read_static_files() -> dict[str, bytes]:
    """Return the content of each of the page's files by name. No request reads the file system."""
    entries = (resources.files("tairt.viewer") / "static").iterdir()
    return {entry.name: entry.read_bytes() for entry in entries if PurePath(entry.name).suffix in MEDIA_TYPES}


class Server:
    """Serves `session` on the socket `listener` until `stop`. Attribute: `url`, with the token."""

    def __init__(self, session: Session, listener: socket.socket) -> None:
        self._session = session
        self._listener = listener
        self._token = secrets.token_hex(TOKEN_BYTES)
        self.url = f"http://{LOOPBACK_ADDRESS}:{listener.getsockname()[1]}/{self._token}/"
        self._files = _read_static_files()
        self._sockets: set[web.WebSocketResponse] = set()
        self._loop = asyncio.new_event_loop()
        self._is_stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run_loop, name="tairt-viewer-server", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Close every connection, and release the port."""
        self._loop.call_soon_threadsafe(self._is_stopping.set)
        self._thread.join()

    def _run_loop(self) -> None:
        asyncio.run(self._serve_requests(), loop_factory=lambda: self._loop)

    async def _serve_requests(self) -> None:
        server = web.Server(self._handle_request, logger=_logger, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=SHUTDOWN_SECONDS)
        await runner.setup()
        site = web.SockSite(runner, self._listener)
        await site.start()
        await self._is_stopping.wait()
        await site.stop()
        if closes := [asyncio.create_task(each.close(code=WSCloseCode.GOING_AWAY)) for each in self._sockets]:
            await asyncio.wait(closes, timeout=SHUTDOWN_SECONDS)
        await runner.cleanup()

    def _authorize_request(self, request: web.BaseRequest) -> None:
        """Raise an HTTP error unless `request` has the token, and comes from the page or from outside a browser."""
        host = request.headers.get("Host", "")
        if not HOST_PATTERN.fullmatch(host):
            raise web.HTTPForbidden(text="tairt: the Host header must be 127.0.0.1 or localhost\n")
        if request.headers.get("Origin", f"http://{host}").lower() != f"http://{host}".lower():
            raise web.HTTPForbidden(text="tairt: the Origin header is not that of the viewer\n")
        token = request.rel_url.raw_path.removeprefix("/").partition("/")[0]
        if not (token.isascii() and secrets.compare_digest(token, self._token)):
            raise web.HTTPForbidden(text="tairt: the token is missing or wrong; open the URL that tairt printed\n")

    async def _handle_request(self, request: web.BaseRequest) -> web.StreamResponse:
        self._authorize_request(request)
        if (request.content_length or 0) > MAX_MESSAGE_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_MESSAGE_BYTES, request.content_length or 0)
        if request.method not in ("GET", "HEAD"):
            raise web.HTTPMethodNotAllowed(request.method, ("GET", "HEAD"))
        path = request.rel_url.raw_path.removeprefix(f"/{self._token}")
        if not path:
            raise web.HTTPFound(f"/{self._token}/")  # The page's URLs are relative to a directory.
        name = path.removeprefix("/") or "index.html"
        if name == "socket":
            return await self._serve_socket(request)
        if name not in self._files:
            raise web.HTTPNotFound()
        media_type = MEDIA_TYPES[PurePath(name).suffix]
        return web.Response(body=self._files[name], content_type=media_type, charset="utf-8", headers=RESPONSE_HEADERS)

    async def _serve_socket(self, request: web.BaseRequest) -> web.WebSocketResponse:
        # Images are compressed already.
        web_socket = web.WebSocketResponse(heartbeat=HEARTBEAT_SECONDS, max_msg_size=MAX_MESSAGE_BYTES, compress=False)
        await web_socket.prepare(request)
        self._sockets.add(web_socket)
        try:
            await Connection(self._session, web_socket).serve_page()
        finally:
            self._sockets.remove(web_socket)
        return web_socket
