"""Stripe's previews of invoices."""

from datetime import datetime
from typing import Any

from billhook.selling.api import Api, read
from billhook.selling.models import NextCharge
from billhook.selling.objects import Preview


def invoice(api: Api, **params: Any) -> Preview:
    return read(api.send(api.v1.invoices.create_preview, params=params), Preview)


def charge(api: Api, at: datetime, **params: Any) -> NextCharge:
    previewed = invoice(api, **params)
    return NextCharge(
        at=at,
        total=previewed.total,
        tax=sum(each.amount for each in previewed.total_taxes or ()),
        discount=sum(each.amount for each in previewed.total_discount_amounts or ()),
        currency=previewed.currency,
        amount_due=previewed.amount_due,
    )
