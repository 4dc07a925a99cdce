"""Verify with the SDK, and queue the ids of the event and its subscription. No framework."""

import json
import os
from typing import Any

import boto3
import stripe

from benchmarks.baseline.mirror import subscription_of

QUEUE_URL = os.environ["QUEUE_URL"]
SECRET = boto3.client("secretsmanager").get_secret_value(SecretId=os.environ["SIGNING_SECRET_ID"])

sqs = boto3.client("sqs")


def handler(request: dict[str, Any], context: object) -> dict[str, int]:
    try:
        event = stripe.Webhook.construct_event(
            request["body"], request["headers"]["stripe-signature"], SECRET["SecretString"]
        )
    except (KeyError, ValueError, stripe.SignatureVerificationError):
        return {"statusCode": 400}
    ids = event.id, subscription_of(event.data.object)
    sqs.send_message(QueueUrl=QUEUE_URL, MessageBody=json.dumps(ids))
    return {"statusCode": 200}
