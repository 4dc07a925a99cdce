"""Verify with the SDK, and queue the event's id."""

import os
from typing import Any

import boto3
import stripe
from aws_lambda_powertools.event_handler import APIGatewayHttpResolver
from aws_lambda_powertools.event_handler.exceptions import BadRequestError
from aws_lambda_powertools.utilities.typing import LambdaContext

QUEUE_URL = os.environ["QUEUE_URL"]
SECRET = boto3.client("secretsmanager").get_secret_value(SecretId=os.environ["SIGNING_SECRET_ID"])

app = APIGatewayHttpResolver()
sqs = boto3.client("sqs")


@app.post("/webhooks/stripe")
def webhook() -> dict[str, bool]:
    request = app.current_event
    try:
        event = stripe.Webhook.construct_event(
            request.decoded_body or "", request.headers["stripe-signature"], SECRET["SecretString"]
        )
    except (KeyError, ValueError, stripe.SignatureVerificationError):
        raise BadRequestError("Invalid webhook") from None
    sqs.send_message(QueueUrl=QUEUE_URL, MessageBody=event.id)
    return {"received": True}


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    return app.resolve(event, context)
