"""What each function may do, beyond writing its log and reading its own event source."""

from collections.abc import Iterable

from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam

from billhook.formats import schema
from billhook.infra.encryption import DECRYPT, SEND, Encryption
from billhook.infra.functions import Functions
from billhook.infra.storage import Storage

READ = ["dynamodb:GetItem", "dynamodb:BatchGetItem"]
# A transaction has no action of its own: it needs those of its parts.
WRITE = ["dynamodb:PutItem", "dynamodb:UpdateItem"]


def grant_all(
    functions: Functions, storage: Storage, bus: events.IEventBus, encryption: Encryption
) -> None:
    state, log = storage.state_table.table_arn, storage.log_table.table_arn
    indexes = [
        *index_arns(storage.state_table, schema.STATE_INDEXES),
        *index_arns(storage.log_table, schema.LOG_INDEXES),
    ]
    work = [storage.queue.queue_arn, storage.bulk_queue.queue_arn]

    storage.signing_secret.grant_read(functions.receiver)
    allow(functions.receiver, ["sqs:SendMessage"], [storage.queue.queue_arn])

    for syncer in (functions.consumer, functions.checkout, functions.reconciler):
        storage.api_key_secret.grant_read(syncer)
        allow(syncer, READ + WRITE, [state, log])
        allow(syncer, ["dynamodb:Query"], indexes)
        allow(syncer, ["dynamodb:ConditionCheckItem"], [state])  # That a new user is not erased.
        allow(syncer, ["dynamodb:DeleteItem"], [state])  # An erased user's row, if it comes back.
        allow(syncer, ["dynamodb:DescribeTable"], [state])  # Its age is `announce_from`'s default.

    allow(functions.consumer, ["sqs:SendMessage"], [*work, storage.dlq.queue_arn])

    allow(functions.reconciler, ["dynamodb:Scan"], [state])  # For rows that an index lacks.
    allow(functions.reconciler, ["dynamodb:DeleteItem"], [log])  # An erased user's changes.
    allow(functions.reconciler, ["sqs:SendMessage", "sqs:GetQueueAttributes"], work)

    allow(functions.publisher, ["events:PutEvents"], [bus.event_bus_arn])
    allow(functions.publisher, ["dynamodb:PutItem"], [log])  # The changes about thresholds.

    if encryption.key:
        _grant_key(functions, storage, encryption)


def _grant_key(functions: Functions, storage: Storage, encryption: Encryption) -> None:
    """Grant the key twice, so that a deploy that adds or changes it locks no function out.

    A role's own policy names the tables, so it is updated after them, and holds the old key until
    then. A second policy gives the new key before anything is put under it.
    """
    services = {
        functions.receiver: ("secretsmanager", "sqs"),
        functions.consumer: ("secretsmanager", "dynamodb", "sqs"),
        functions.checkout: ("secretsmanager", "dynamodb"),
        functions.reconciler: ("secretsmanager", "dynamodb", "sqs"),
        functions.publisher: ("dynamodb", "sqs"),
    }
    for function, used in services.items():
        assert function.role is not None
        early = iam.Policy(functions, f"{function.node.id}Key", roles=[function.role])
        storage.node.add_dependency(early)
        for service in used:
            for grantee in (function, early):
                encryption.allow(grantee, SEND if service == "sqs" else DECRYPT, via=service)


def allow(grantee: iam.IGrantable, actions: list[str], resources: list[str]) -> iam.Grant:
    return iam.Grant.add_to_principal(grantee=grantee, actions=actions, resource_arns=resources)


def index_arns(table: dynamodb.ITable, indexes: Iterable[schema.Index]) -> list[str]:
    return [f"{table.table_arn}/index/{index.name}" for index in indexes]
