"""A WSGI app on loopback, for as long as a `with` block lasts.

It keeps connections open, as AWS and Stripe do. The servers of werkzeug and wsgiref close each one.
waitress changes the case of headers, and so of an app's S3 metadata. cheroot cannot be stopped
while a request hangs.
"""

import io
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import unquote
from wsgiref.types import WSGIApplication, WSGIEnvironment

from werkzeug.exceptions import InternalServerError
from werkzeug.test import run_wsgi_app

HOST = "127.0.0.1"


@contextmanager
def serve(app: WSGIApplication, port: int = 0) -> Iterator[str]:
    """Yield the app's base URL. Port 0 takes a free one; a taken one raises `OSError`."""
    with socket.create_server((HOST, port), backlog=socket.SOMAXCONN) as listener:
        server = _Server(app, listener)
        thread = threading.Thread(target=server.serve_until_stopped, daemon=True)
        thread.start()
        try:
            yield f"http://{HOST}:{server.port}"
        finally:
            server.stop()
            thread.join()


class _Server:
    """Gives each connection a thread. It sleeps until one comes, where socketserver would poll."""

    def __init__(self, app: WSGIApplication, listener: socket.socket) -> None:
        self.app = app
        self.port: int = listener.getsockname()[1]
        self._listener = listener
        self._connections: set[socket.socket] = set()
        self._stopped = False

    def serve_until_stopped(self) -> None:
        while not self._stopped:
            with suppress(ConnectionError):
                connection, address = self._listener.accept()
                self._connections.add(connection)
                threading.Thread(target=self._talk, args=(connection, address), daemon=True).start()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def stop(self) -> None:
        self._stopped = True
        with suppress(OSError):
            socket.create_connection((HOST, self.port)).close()  # Wakes the loop.

    def _talk(self, connection: socket.socket, address: object) -> None:
        with connection, suppress(OSError):  # A client may hang up at any time.
            _Handler(connection, address, self)  # type: ignore[arg-type]
        self._connections.discard(connection)


class _Handler(BaseHTTPRequestHandler):
    server: _Server  # type: ignore[assignment]
    protocol_version = "HTTP/1.1"
    # Headers and body are separate writes, and Nagle would hold the second for 40 ms.
    disable_nagle_algorithm = True

    def answer(self) -> None:
        try:
            environ = self._environ(self._body())
        except ValueError:
            self.send_error(400, "The length of the body is no number")
            return
        try:
            chunks, status, headers = run_wsgi_app(self.server.app, environ, buffered=True)
        except Exception:  # noqa: BLE001 - The client gets an answer, and the terminal the cause.
            traceback.print_exc()
            chunks, status, headers = run_wsgi_app(InternalServerError(), environ, buffered=True)
        body = b"".join(chunks)
        headers.setdefault("Content-Length", len(body))
        self.send_response(int(status[:3]))
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = answer  # noqa: N815

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _body(self) -> bytes:
        """Read all of it: whatever the app left unread would be taken for the next request."""
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(max(int(self.headers.get("Content-Length", 0)), 0))
        body = bytearray()
        while (size := int(self.rfile.readline().partition(b";")[0], 16)) > 0:
            body += self.rfile.read(size)
            self.rfile.readline()
        while self.rfile.readline().strip():  # The trailers.
            pass
        return bytes(body)

    def _environ(self, body: bytes) -> WSGIEnvironment:
        path, _, query = self.path.partition("?")
        environ: WSGIEnvironment = {}
        for name in self.headers:
            key = name.upper().replace("-", "_")
            if key not in ("CONTENT_LENGTH", "TRANSFER_ENCODING"):
                value = ",".join(self.headers.get_all(name, ()))
                environ[key if key == "CONTENT_TYPE" else f"HTTP_{key}"] = value
        return environ | {
            "REQUEST_METHOD": self.command,
            "SCRIPT_NAME": "",
            "PATH_INFO": unquote(path, "latin-1"),
            "QUERY_STRING": query,
            "RAW_URI": self.path,  # moto reads the keys of S3's objects from it.
            "CONTENT_LENGTH": str(len(body)),
            "REMOTE_ADDR": self.client_address[0],
            "SERVER_NAME": HOST,
            "SERVER_PORT": str(self.server.port),
            "SERVER_PROTOCOL": self.request_version,
            "wsgi.version": (1, 0),
            "wsgi.url_scheme": "http",
            "wsgi.input": io.BytesIO(body),
            "wsgi.errors": sys.stderr,
            "wsgi.multithread": True,
            "wsgi.multiprocess": False,
            "wsgi.run_once": False,
        }
