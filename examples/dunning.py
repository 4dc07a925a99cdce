"""Ask a user to mend a failed payment: a target for `invoice.payment_failed`.

The app's own table has the address: `{"pk": "user#u_42", "email": "…"}`.
"""

import os
from typing import Any

import boto3

from billhook import Billing, InvoiceChange


def handler(event: dict[str, Any], context: object) -> None:
    change = InvoiceChange.parse(event)
    invoice = change.invoice

    # Changes come in no order: the invoice may have been paid, or have failed again, since.
    latest = Billing().invoice(invoice.id, account=change.account) or invoice
    if latest.status != "open" or latest.attempt_count > invoice.attempt_count:
        return

    table = boto3.resource("dynamodb").Table(os.environ["APP_TABLE"])
    sent = {"pk": f"sent#{change.change_id}"}
    if "Item" in table.get_item(Key=sent, ConsistentRead=True):
        return
    user = table.get_item(Key={"pk": f"user#{change.user_id}"})["Item"]
    boto3.client("ses").send_email(
        Source=os.environ["SENDER"],
        Destination={"ToAddresses": [str(user["email"])]},
        Message={
            "Subject": {"Data": "Your payment did not go through"},
            "Body": {"Text": {"Data": f"You can pay here: {invoice.hosted_invoice_url}"}},
        },
    )
    # Noted after sending: a crash in between repeats the e-mail, which beats losing it.
    table.put_item(Item=sent)
