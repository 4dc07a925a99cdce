"""AWS clients for the functions. They come from botocore, since boto3 only adds to a cold start."""

import json
from contextlib import suppress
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
READS_OF_ROWS = ("GetItem", "BatchGetItem", "Query", "Scan")


def client(service: str) -> Any:
    return with_quick_reads(_session().create_client(service, config=TIMEOUTS))


def with_quick_reads(client: Any) -> Any:
    """Have a client pass on DynamoDB's rows as the JSON in which they come.

    botocore would copy each attribute in Python, only to decode bytes, which no row holds.
    """
    for operation in READS_OF_ROWS:
        client.meta.events.register(f"before-parse.dynamodb.{operation}", _take_the_body)
    return client


def _take_the_body(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object
) -> None:
    if response_dict["status_code"] == 200:
        # A damaged answer is left to botocore, whose checksum has it sent again.
        with suppress(ValueError):
            customized_response_dict.update(json.loads(response_dict["body"]))
            response_dict["body"] = b""


@cache
def _session() -> botocore.session.Session:
    return botocore.session.get_session()
