"""The server of the page. Only this machine can reach it, and only with the token."""

import json
import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

from visualizer.errors import Flag, UserError
from visualizer.render.player import hand_play_page

Exchange = Callable[[dict[str, Any]], dict[str, Any]]
_OWN_NAMES, _MOST_BYTES = ("127.0.0.1", "localhost"), 2**20
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; script-src 'unsafe-inline'; style-src "
    "'unsafe-inline'; img-src data:; connect-src 'self'; frame-ancestors 'none'",
}


@contextmanager
def serving(exchange: Exchange, port: int) -> Iterator[tuple[int, str]]:
    """Serve the page for the length of a block, and give its port and address."""
    try:
        server = _Server(port, exchange)
    except OSError as error:
        raise UserError(
            f"The page cannot be served on port {port} ({error.strerror}). Choose another "
            f"{Flag('port').name}, or leave it out."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield server.server_port, f"http://127.0.0.1:{server.server_port}{server.path}"
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    def __init__(self, port: int, exchange: Exchange) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.exchange, self.page = exchange, hand_play_page().encode()
        self.path = f"/{secrets.token_urlsafe(24)}/"

    def server_bind(self) -> None:
        """Bind without asking DNS for this machine's name, as the base class would."""
        TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Keep quiet about a tab that was closed in the middle of a request."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self) -> None:
        if self._is_allowed():
            self._send(self.server.page, "text/html")

    def do_POST(self) -> None:
        if not self._is_allowed():
            return
        length = self.headers.get("Content-Length", "")
        try:
            fits = length.isdecimal() and int(length) <= _MOST_BYTES
            message = json.loads(self.rfile.read(int(length))) if fits else None
        except (ValueError, RecursionError):
            message = None
        if isinstance(message, dict):
            self._send(json.dumps(self.server.exchange(message)).encode(), "application/json")
        else:
            self.send_error(HTTPStatus.BAD_REQUEST, "The request is not a small JSON object.")

    def _is_allowed(self) -> bool:
        """Check the token, and that no other site makes the request. Answer if it is refused."""
        host = self.headers.get("Host", "")
        name, _, port = host.partition(":")  # An SSH tunnel may have any port.
        is_local = name in _OWN_NAMES and (port.isdecimal() or not port)
        is_own_page = self.headers.get("Origin", f"http://{host}") == f"http://{host}"
        has_token = secrets.compare_digest(self.path.encode(), self.server.path.encode())
        if not (is_local and is_own_page and has_token):
            self.send_error(HTTPStatus.FORBIDDEN, "Open the address that the command printed.")
        return is_local and is_own_page and has_token

    def _send(self, content: bytes, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(content))}
        for name, value in (_HEADERS | own).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since each key is a request and each address holds the token."""
