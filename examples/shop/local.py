"""The shop offline. It first makes what Stripe's Dashboard and `cdk deploy` would have made."""

from typing import Any

import boto3
from flask import Flask

from shop import store, web
from shop.billing import stripe

PRICES: list[tuple[str, str, Any]] = [
    ("pro_monthly", "Pro", {"unit_amount": 1200, "recurring": {"interval": "month"}}),
    ("team_monthly", "Team", {"unit_amount": 3000, "recurring": {"interval": "month"}}),
    ("lifetime", "Pro for life", {"unit_amount": 29900}),
    ("credits", "100 credits", {"unit_amount": 500}),
]


def create_app() -> Flask:
    for key, name, terms in PRICES:
        stripe.v1.prices.create(
            terms | {"lookup_key": key, "currency": "usd", "product_data": {"name": name}}
        )
    boto3.client("dynamodb").create_table(
        TableName=store.table.name,
        BillingMode="PAY_PER_REQUEST",
        KeySchema=[
            {"AttributeName": "user", "KeyType": "HASH"},
            {"AttributeName": "item", "KeyType": "RANGE"},
        ],
        AttributeDefinitions=[
            {"AttributeName": name, "AttributeType": "S"} for name in ("user", "item")
        ],
    )
    store.ses.verify_email_identity(EmailAddress=store.SENDER)
    web.app.config["PARTNER_CODE"] = "friend"
    return web.app
