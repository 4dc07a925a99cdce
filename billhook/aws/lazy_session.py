"""Putting off boto3's slow start until a call needs the client, in that call's thread."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import boto3
from botocore.config import Config

from billhook.aws.clients import with_quick_reads
from billhook.system.threads import THREADS

# Reads and spends share a client. Beyond its pool, each call would open a connection and drop it.
CONNECTIONS = Config(max_pool_connections=2 * THREADS)

# A session is not thread-safe, and an app may give the same one to several of these.
_making_a_client = threading.Lock()


class LazySession:
    """Stands in for a session. Making a client reads files, and may ask a server for keys."""

    def __init__(self, session: boto3.Session | None) -> None:
        self._session = session

    def client(self, service: Any, *, config: Config) -> Any:
        return LazyClient(partial(self.client_now, service, config=config))

    def client_now(self, service: Any, *, config: Config) -> Any:
        self._session = self._session or boto3.Session()
        return with_quick_reads(self._session.client(service, config=config.merge(CONNECTIONS)))


class LazyClient:
    """A client that is made when it is first used."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        self._client: Any = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # An app's framework may inspect it, on the event loop.
            raise AttributeError(name)
        if self._client is None:
            with _making_a_client:
                self._client = self._client or self._make()
        return getattr(self._client, name)
