"""What holds data. Ids here are frozen: a new one would replace the resource with an empty one."""

import re
from collections.abc import Iterable

from aws_cdk import Duration
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from billhook.errors import InvalidSetting
from billhook.formats import schema
from billhook.formats.settings import MAX_RECEIVES, QUEUE_DELAY_SECONDS
from billhook.infra.common import acknowledge, dead_letter_queue, removal_policy
from billhook.infra.encryption import Encryption
from billhook.infra.options import Options

CONSUMER_TIMEOUT_SECONDS = 60

# Frozen too: on any change here, CloudFormation overwrites the real secret with a new placeholder.
# With no punctuation it has no underscore, and so cannot pass for a key.
PLACEHOLDER = secretsmanager.SecretStringGenerator(
    secret_string_template='{"note":"Not set yet. Run billhook connect."}',
    generate_string_key="placeholder",
    exclude_punctuation=True,
)


class Storage(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        options: Options,
        encryption: Encryption,
        signing_secret: secretsmanager.ISecret | str | None,
        api_key_secret: secretsmanager.ISecret | str | None,
        selling_key_secret: secretsmanager.ISecret | str | bool,
    ) -> None:
        super().__init__(scope, id)
        self._removal_policy = removal_policy(options)
        self._encryption = encryption

        self.state_table = self._table("State", schema.STATE_INDEXES)
        self.log_table = self._table(
            "Log",
            schema.LOG_INDEXES,
            ttl_attribute=schema.TTL_ATTRIBUTE,
            stream=dynamodb.StreamViewType.NEW_IMAGE,
        )
        # It is made even without allowances, so that a deploy that lacks the catalog by mistake
        # cannot remove it. An app finds it by this name.
        self.usage_table = self._table(
            "Usage",
            (),
            name=schema.usage_table(self.state_table.table_name),
            ttl_attribute=schema.TTL_ATTRIBUTE,
            stream=dynamodb.StreamViewType.NEW_IMAGE,
        )

        self.dlq = dead_letter_queue(self, "DeadLetters", options)
        self.unpublished = dead_letter_queue(self, "Unpublished", options)
        self.queue = self._work_queue("Queue", delay=Duration.seconds(QUEUE_DELAY_SECONDS))
        self.bulk_queue = self._work_queue("BulkQueue")
        for queue in (self.queue, self.bulk_queue, self.dlq, self.unpublished):
            encryption.encrypt_queue(queue)

        self.signing_secret = self._secret("SigningSecret", "signing_secret", signing_secret)
        self.api_key_secret = self._secret("ApiKey", "api_key_secret", api_key_secret)
        if secret_id(self.signing_secret) == secret_id(self.api_key_secret):
            raise InvalidSetting(
                "signing_secret and api_key_secret are the same secret. Use two, "
                "so that the function that faces the internet cannot read the API key."
            )
        self.selling_key = None
        if selling_key_secret:
            self.selling_key = self._selling_key(selling_key_secret, options)

    def _selling_key(self, given: object, options: Options) -> secretsmanager.ISecret:
        if not options.api:
            raise InvalidSetting("selling_key_secret: only the HTTP API uses it. Set api to true.")
        secret = self._secret("SellingKey", "selling_key_secret", None if given is True else given)
        if secret_id(secret) in map(secret_id, (self.signing_secret, self.api_key_secret)):
            raise InvalidSetting(
                "selling_key_secret: give it a secret of its own, so that no webhook function can "
                "read a key that writes to Stripe."
            )
        return secret

    def _work_queue(self, id: str, *, delay: Duration | None = None) -> sqs.Queue:
        return sqs.Queue(
            self,
            id,
            delivery_delay=delay,
            visibility_timeout=Duration.seconds(6 * CONSUMER_TIMEOUT_SECONDS),
            # A dead letter keeps its age, so this leaves it a week at least.
            retention_period=Duration.days(7),
            dead_letter_queue=sqs.DeadLetterQueue(queue=self.dlq, max_receive_count=MAX_RECEIVES),
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
            removal_policy=self._removal_policy,
        )

    def _table(
        self,
        id: str,
        indexes: Iterable[schema.Index],
        *,
        name: str | None = None,
        ttl_attribute: str | None = None,
        stream: dynamodb.StreamViewType | None = None,
    ) -> dynamodb.Table:
        table = dynamodb.Table(
            self,
            id,
            table_name=name,
            partition_key=_text(schema.PARTITION_KEY),
            sort_key=_text(schema.SORT_KEY),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
                point_in_time_recovery_enabled=True
            ),
            time_to_live_attribute=ttl_attribute,
            stream=stream,
            encryption_key=self._encryption.key,
            removal_policy=self._removal_policy,
        )
        for index in indexes:
            table.add_global_secondary_index(
                index_name=index.name,
                partition_key=_text(index.partition_key),
                sort_key=_text(index.sort_key),
                projection_type=dynamodb.ProjectionType.KEYS_ONLY,
            )
        return table

    def _secret(self, id: str, setting: str, given: object) -> secretsmanager.ISecret:
        if given is None:
            secret = secretsmanager.Secret(
                self, id, generate_secret_string=PLACEHOLDER, removal_policy=self._removal_policy
            )
            self._encryption.encrypt_secret(secret)
            acknowledge(secret, "SMG4", "Stripe issues the value, and has no API to rotate it.")
            return secret
        if hasattr(given, "secret_arn"):
            return given  # type: ignore[return-value]  # A jsii interface has no isinstance.
        name = given.strip() if isinstance(given, str) else ""
        if not name or re.match(r"whsec_|(sk|rk|rkcs)_(live|test)_", name):
            raise InvalidSetting(
                f"{setting}: give a Secrets Manager secret, or its name or ARN, never its value."
            )
        if not name.startswith("arn:"):
            return secretsmanager.Secret.from_secret_name_v2(self, id, name)
        if not re.search(r":secret:.+-[A-Za-z0-9]{6}$", name):
            raise InvalidSetting(f"{setting}: give the whole ARN, with its six-character suffix.")
        return secretsmanager.Secret.from_secret_complete_arn(self, id, name)


def secret_id(secret: secretsmanager.ISecret) -> str:
    # Never a partial ARN: Secrets Manager misreads one that ends like "-secret".
    return secret.secret_full_arn or secret.secret_name


def _text(name: str) -> dynamodb.Attribute:
    return dynamodb.Attribute(name=name, type=dynamodb.AttributeType.STRING)
