"""Signing and sending webhooks."""

import hmac
import json
import random
from collections.abc import Iterable

import requests

from billhook.simulator.events import Event, Json

TIMEOUT = 30


def sign(payload: Json, secret: str, now: int) -> tuple[bytes, str]:
    # A lone surrogate has no UTF-8 form, and goes as its JSON escape.
    body = json.dumps(payload, indent=2, ensure_ascii=False).encode(errors="backslashreplace")
    digest = hmac.new(secret.encode(), b"%d.%b" % (now, body), "sha256").hexdigest()
    return body, f"t={now},v1={digest}"


def disturb(
    events: Iterable[Event], chance: random.Random, *, duplicate: float, reorder: bool, drop: float
) -> list[Event]:
    kept = [event for event in events if chance.random() >= drop]
    sent = [event for event in kept for _ in range(2 if chance.random() < duplicate else 1)]
    if reorder:
        chance.shuffle(sent)
    return sent


def post(url: str, body: bytes, signature: str) -> int:
    headers = {"Content-Type": "application/json; charset=utf-8", "Stripe-Signature": signature}
    with requests.Session() as session:
        session.trust_env = False  # A proxy from the environment could not reach loopback.
        response = session.post(url, body, headers=headers, timeout=TIMEOUT, allow_redirects=False)
    return response.status_code
