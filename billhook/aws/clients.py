"""AWS clients for the functions. They come from botocore, since boto3 only adds to a cold start."""

import threading
from functools import cache
from typing import Any

import botocore.session
from botocore.config import Config

# botocore would wait 60 s for an answer, which is longer than most of the functions live.
TIMEOUTS = Config(
    connect_timeout=2, read_timeout=4, retries={"mode": "standard", "total_max_attempts": 3}
)


class LazyClients:
    """An app's clients that it may never need, each made on first use."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._made: dict[tuple[str, Config], Any] = {}
        # boto3's clients may be shared between threads, but its sessions may not.
        self._making = threading.Lock()

    def get(self, service: str, config: Config = TIMEOUTS) -> Any:
        with self._making:
            if (service, config) not in self._made:
                self._made[service, config] = self._session.client(service, config=config)
            return self._made[service, config]


def client(service: str) -> Any:
    return _session().create_client(service, config=TIMEOUTS)


@cache
def _session() -> botocore.session.Session:
    return botocore.session.get_session()
