"""AWS clients for the functions. They come from botocore, since boto3 only adds to a cold start."""

from functools import cache
from typing import Any

import botocore.session
from botocore.config import Config

# botocore would wait 60 s for an answer, which is longer than most of the functions live.
TIMEOUTS = Config(
    connect_timeout=2,
    read_timeout=4,
    retries={"mode": "standard", "total_max_attempts": 3},
    # AWS checks each request too, and botocore's own check is a tenth of a spend's CPU time.
    parameter_validation=False,
)


def client(service: str) -> Any:
    return _session().create_client(service, config=TIMEOUTS)


@cache
def _session() -> botocore.session.Session:
    return botocore.session.get_session()
