"""A WSGI app on loopback, for as long as a `with` block lasts."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from wsgiref.types import WSGIApplication

from werkzeug.serving import WSGIRequestHandler, make_server

HOST = "127.0.0.1"


class _QuietHandler(WSGIRequestHandler):
    # Headers and body are separate writes, and Nagle would hold the second for 40 ms.
    disable_nagle_algorithm = True

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


@contextmanager
def serve(app: WSGIApplication, port: int = 0) -> Iterator[str]:
    """Yield the app's base URL. Port 0 takes a free one; a taken one raises `OSError`."""
    # Bound here because werkzeug exits the process when it cannot bind.
    with socket.create_server((HOST, port), backlog=socket.SOMAXCONN) as listener:
        port = listener.getsockname()[1]
        server = make_server(
            HOST, port, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno()
        )
    thread = threading.Thread(
        target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True
    )
    thread.start()
    try:
        yield f"http://{HOST}:{port}"
    finally:
        server.shutdown()
        thread.join()
