"""What the baseline keeps in its table: subscriptions, and a mark for each event."""

import os
from typing import Any

import boto3
import stripe


class Mirror:
    def __init__(self) -> None:
        secrets = boto3.client("secretsmanager")
        key = secrets.get_secret_value(SecretId=os.environ["API_KEY_SECRET_ID"])["SecretString"]
        self.api = stripe.StripeClient(key, base_addresses={"api": os.environ["STRIPE_API"]}).v1
        self._table = boto3.resource("dynamodb").Table(os.environ["TABLE"])

    def is_marked(self, event_id: str) -> bool:
        return "Item" in self._table.get_item(Key={"id": event_id}, ConsistentRead=True)

    def apply(self, event_id: str, subscription_id: str | None) -> None:
        """Retrieve the subscription, upsert it, and mark the event."""
        if subscription_id:
            found = self.api.subscriptions.retrieve(subscription_id)
            items = [
                {"price_id": i.price.id, "quantity": i.quantity, "period_end": i.current_period_end}
                for i in found["items"].data
            ]
            self._table.put_item(Item={"id": found.id, "status": found.status, "items": items})
        self._table.put_item(Item={"id": event_id})


def subscription_of(about: Any) -> Any:
    """The id of the subscription that an event's object is or belongs to."""
    if about.object == "invoice":
        return about.parent.subscription_details.subscription
    return about.subscription if about.object == "checkout.session" else about.id
