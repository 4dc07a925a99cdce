"""Check the event's id, retrieve its subscription, upsert, and mark: one read an event."""

import json
from typing import Any

import stripe

from benchmarks.baseline.mirror import Mirror

mirror = Mirror()


def handler(batch: dict[str, Any], context: object) -> dict[str, Any]:
    failed = []
    for record in batch["Records"]:
        event_id, subscription_id = json.loads(record["body"])
        try:
            if not mirror.is_marked(event_id):
                mirror.apply(event_id, subscription_id)
        except stripe.StripeError:
            failed.append({"itemIdentifier": record["messageId"]})
    return {"batchItemFailures": failed}
