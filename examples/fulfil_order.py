"""Fulfil an order once: a target for `order.paid`.

When the app creates a Checkout session, it saves what it expects in its own table:
`{"pk": "purchase#cs_…", "amount": 2500, "currency": "usd"}`.
"""

import os
from typing import Any

import boto3

from billhook import OrderChange


def handler(event: dict[str, Any], context: object) -> None:
    change = OrderChange.parse(event)
    order = change.order
    table = boto3.resource("dynamodb").Table(os.environ["APP_TABLE"])
    key = {"pk": f"purchase#{order.id}"}

    # Any Checkout of the Stripe account lands here, a cheap Payment Link's too.
    # Raising sends the change to the target's DLQ, where the alarm gets it seen.
    purchase = table.get_item(Key=key, ConsistentRead=True).get("Item")
    if not purchase:
        raise LookupError(f"The app did not create {order.id}.")
    if (purchase["amount"], purchase["currency"]) != (order.amount_total, order.currency):
        raise ValueError(f"{order.id} was paid with another amount than the app asked for.")

    # The effect and the note of it are one write, so a second delivery changes nothing.
    table.update_item(
        Key=key,
        UpdateExpression="SET fulfilled_by = if_not_exists(fulfilled_by, :change)",
        ExpressionAttributeValues={":change": change.change_id},
    )
