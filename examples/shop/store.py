"""The shop's own data, in one DynamoDB table: accounts, sessions, and what was done once."""

import hashlib
import os
import secrets
import time
from typing import Any

import boto3

SENDER = os.environ.get("SHOP_SENDER", "billing@example.com")
SESSION_SECONDS = 30 * 86_400

table = boto3.resource("dynamodb").Table(os.environ.get("SHOP_TABLE", "shop"))
ses = boto3.client("ses")


def sign_up(email: str) -> str:
    """Make an account, or find it again, and return its user id."""
    email = email.strip().lower()
    user = f"u_{hashlib.sha256(email.encode()).hexdigest()[:16]}"
    table.put_item(Item={"user": user, "item": "account", "email": email})
    return user


def begin_session(user: str) -> str:
    """Return the id of a new session. A cookie alone could not be taken back at sign-out."""
    id, expires = secrets.token_urlsafe(), int(time.time()) + SESSION_SECONDS
    table.put_item(Item={"user": user, "item": f"session#{id}", "expires": expires})
    return id


def has_session(user: str, id: str) -> bool:
    return bool(_get(user, f"session#{id}").get("expires", 0) > time.time())


def end_session(user: str, id: str) -> None:
    table.delete_item(Key={"user": user, "item": f"session#{id}"})


def has_had(user: str, occasion: str) -> bool:
    return bool(_get(user, occasion))


def note(user: str, occasion: str) -> None:
    table.put_item(Item={"user": user, "item": occasion})


def mail_once(user: str | None, occasion: str, pay_url: str | None) -> None:
    """Ask a user to pay, unless that was done on this occasion or they have no account here."""
    if not (user and (account := _get(user, "account"))) or has_had(user, f"mail#{occasion}"):
        return
    ses.send_email(
        Source=SENDER,
        Destination={"ToAddresses": [account["email"]]},
        Message={
            "Subject": {"Data": "Your payment did not go through"},
            "Body": {"Text": {"Data": f"You can pay here: {pay_url}"}},
        },
    )
    # Noted after sending: a crash in between repeats the e-mail, which beats losing it.
    note(user, f"mail#{occasion}")


def _get(user: str, item: str) -> dict[str, Any]:
    return table.get_item(Key={"user": user, "item": item}, ConsistentRead=True).get("Item", {})
