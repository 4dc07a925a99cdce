"""Check the event's id, retrieve the event and then its subscription, upsert, and mark."""

import os
from typing import Any

import boto3
import stripe
from aws_lambda_powertools.utilities.batch import (
    BatchProcessor,
    EventType,
    process_partial_response,
)
from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext

KEY = boto3.client("secretsmanager").get_secret_value(SecretId=os.environ["API_KEY_SECRET_ID"])

api = stripe.StripeClient(KEY["SecretString"], base_addresses={"api": os.environ["STRIPE_API"]}).v1
table = boto3.resource("dynamodb").Table(os.environ["TABLE"])
processor = BatchProcessor(EventType.SQS, raise_on_entire_batch_failure=False)


def work(record: SQSRecord) -> None:
    event_id = record.body
    if "Item" in table.get_item(Key={"id": event_id}, ConsistentRead=True):
        return
    if subscription_id := subscription_of(api.events.retrieve(event_id).data.object):
        subscription = api.subscriptions.retrieve(subscription_id)
        items = [
            {"price_id": i.price.id, "quantity": i.quantity, "period_end": i.current_period_end}
            for i in subscription["items"].data
        ]
        table.put_item(Item={"id": subscription.id, "status": subscription.status, "items": items})
    table.put_item(Item={"id": event_id})


def subscription_of(about: Any) -> Any:
    if about.object == "invoice":
        return about.parent.subscription_details.subscription
    return about.subscription if about.object == "checkout.session" else about.id


def handler(event: dict[str, Any], context: LambdaContext) -> PartialItemFailureResponse:
    return process_partial_response(event, work, processor, context)
