"""What the stack would create, created on an emulator."""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import msgspec

from billhook import __version__
from billhook.formats import schema
from billhook.formats.catalog import Catalog
from billhook.formats.deployment import (
    Deployment,
    catalog_parameter,
    deployment_parameter,
    to_parts,
)
from billhook.formats.settings import MAX_RECEIVES, Mode

STATE_TABLE = "billhook-state"
LOG_TABLE = "billhook-log"


def create(
    client: Callable[[str], Any],
    *,
    mode: Mode,
    webhook_url: str,
    stripe_api: str,
    api_key: str,
    signing_secret: str,
    forward_events: tuple[str, ...] = (),
) -> Deployment:
    dynamodb, sqs, secrets = client("dynamodb"), client("sqs"), client("secretsmanager")
    dynamodb.create_table(**_table(STATE_TABLE, schema.STATE_INDEXES))
    stream = {"StreamSpecification": {"StreamEnabled": True, "StreamViewType": "NEW_IMAGE"}}
    dynamodb.create_table(**_table(LOG_TABLE, schema.LOG_INDEXES), **stream)
    dynamodb.create_table(**_table(schema.usage_table(STATE_TABLE), ()), **stream)
    dlq_url = sqs.create_queue(QueueName="billhook-dlq")["QueueUrl"]
    redrive = {"deadLetterTargetArn": _arn(sqs, dlq_url), "maxReceiveCount": MAX_RECEIVES}
    attributes = {"RedrivePolicy": json.dumps(redrive)}
    queue = sqs.create_queue(QueueName="billhook-queue", Attributes=attributes)
    bulk_queue = sqs.create_queue(QueueName="billhook-bulk-queue", Attributes=attributes)
    deployment = Deployment(
        name="local",
        version=__version__,
        mode=mode,
        webhook_url=webhook_url,
        state_table=STATE_TABLE,
        log_table=LOG_TABLE,
        queue_url=queue["QueueUrl"],
        bulk_queue_url=bulk_queue["QueueUrl"],
        dlq_url=dlq_url,
        bus_name="billhook",
        signing_secret_id="billhook-signing-secret",
        api_key_secret_id="billhook-api-key",
        checkout_function="billhook-checkout",
        reconciler_function="billhook-reconciler",
        stripe_api=stripe_api,
        forward_events=forward_events,
    )
    client("events").create_event_bus(Name=deployment.bus_name)
    secrets.create_secret(Name=deployment.signing_secret_id, SecretString=signing_secret)
    secrets.create_secret(Name=deployment.api_key_secret_id, SecretString=api_key)
    describe(client, deployment)
    return deployment


def add_catalog(client: Callable[[str], Any], deployment: Deployment, catalog: Catalog) -> None:
    """Store a catalog in place of any earlier one."""
    state, parts, ssm = deployment.state_table, to_parts(catalog), client("ssm")
    for number, part in enumerate(parts):
        _put_parameter(client, catalog_parameter(state, number), part)
    with suppress(ssm.exceptions.ParameterNotFound):
        ssm.delete_parameter(Name=catalog_parameter(state, len(parts)))


def describe(client: Callable[[str], Any], deployment: Deployment) -> None:
    """Store the description where the CLI and `Billing` look for it."""
    name = deployment_parameter(deployment.state_table)
    _put_parameter(client, name, msgspec.json.encode(deployment).decode())


def subscribe_to_changes(
    client: Callable[[str], Any], bus_name: str, name: str = "changes", types: Collection[str] = ()
) -> str:
    """The URL of a queue that gets the changes of these types, by default all, as a target would.

    Called again with the same name, it changes the types.
    """
    sqs, events = client("sqs"), client("events")
    url: str = sqs.create_queue(QueueName=f"billhook-{name}")["QueueUrl"]
    pattern = {"source": [schema.CHANGE_SOURCE]} | ({"detail-type": [*types]} if types else {})
    events.put_rule(Name=name, EventBusName=bus_name, EventPattern=json.dumps(pattern))
    targets = [{"Id": "queue", "Arn": _arn(sqs, url)}]
    events.put_targets(Rule=name, EventBusName=bus_name, Targets=targets)
    return url


def _put_parameter(client: Callable[[str], Any], name: str, value: str) -> None:
    client("ssm").put_parameter(Name=name, Value=value, Type="String", Overwrite=True)


def _table(name: str, indexes: tuple[schema.Index, ...]) -> dict[str, Any]:
    keys = {schema.PARTITION_KEY, schema.SORT_KEY}
    keys.update(key for index in indexes for key in (index.partition_key, index.sort_key))
    table: dict[str, Any] = {
        "TableName": name,
        "BillingMode": "PAY_PER_REQUEST",
        "AttributeDefinitions": [{"AttributeName": key, "AttributeType": "S"} for key in keys],
        "KeySchema": _key_schema(schema.PARTITION_KEY, schema.SORT_KEY),
    }
    if indexes:
        table["GlobalSecondaryIndexes"] = [
            {
                "IndexName": index.name,
                "KeySchema": _key_schema(index.partition_key, index.sort_key),
                "Projection": {"ProjectionType": "KEYS_ONLY"},
            }
            for index in indexes
        ]
    return table


def _key_schema(partition_key: str, sort_key: str) -> list[dict[str, str]]:
    return [
        {"AttributeName": partition_key, "KeyType": "HASH"},
        {"AttributeName": sort_key, "KeyType": "RANGE"},
    ]


def _arn(sqs: Any, url: str) -> str:
    answer = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])
    return str(answer["Attributes"]["QueueArn"])
