"""Small inputs for the pure rules. Times are counted in days from `BEGIN`."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from billhook.changes import Cause
from billhook.formats import revisions
from billhook.formats.rows import InvoiceRow, SubscriptionRow, recast
from billhook.rules.context import Context, Policy
from billhook.testing import sample_invoice, sample_subscription

BEGIN = datetime(2026, 6, 1, tzinfo=UTC)
MONTH = 30
PRICE = 2000


def day(number):
    return BEGIN + timedelta(days=number)


def context(type="billhook.repair", about=None, *, now=0, waited=0, claim=None):
    """An event that happened at `now`, and has `waited` so many seconds since it arrived."""
    source = "repair" if type.startswith("billhook.") else "webhook"
    return Context(
        policy=Policy(livemode=False, announce_from=day(-1)),
        now=day(now) + timedelta(seconds=waited),
        cause=Cause(source=source, event_id="evt_1", event_type=type),
        received_at=day(now),
        happened_at=day(now),
        object_id=about,
        claim=claim,
    )


def subscription(plan="pro", *, month=0, quantity=1, **fields):
    """The row of a monthly subscription that began on day 0, in one of its months."""
    sample = sample_subscription(plan, quantity=quantity, id="sub_1", created_at=BEGIN)
    period = {
        "id": "si_1",
        "current_period_start": day(month * MONTH),
        "current_period_end": day((month + 1) * MONTH),
    }
    items = tuple(replace(each, **period) for each in sample.items)
    row = recast(sample, SubscriptionRow, items=items, revision=revisions.REVISION)
    return replace(row, **{"started_at": BEGIN, "billing_anchor": BEGIN} | fields)


def invoice(month=0, status="paid", **fields):
    """The row of that subscription's invoice for one of its months."""
    sample = sample_invoice(paid=status == "paid", id=f"in_{month}", subscription_id="sub_1")
    period = {"period_start": day(month * MONTH), "period_end": day((month + 1) * MONTH)}
    usual = {
        "status": status,
        "billing_reason": "subscription_cycle" if month else "subscription_create",
        "created_at": day(month * MONTH),
        "lines": tuple(replace(each, **period) for each in sample.lines),
    }
    return replace(recast(sample, InvoiceRow), **usual | fields)
