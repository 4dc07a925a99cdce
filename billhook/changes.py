"""What billhook announces on its bus, and how an app reads it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self

import msgspec

from billhook.balances import Balance
from billhook.errors import UnknownFormat
from billhook.models import Access, Dispute, Invoice, Order, Refund, SubscriptionSummary
from billhook.results import Result

SCHEMA_VERSION = 1
FORWARDED_PREFIX = "stripe."


class Cause(Result, frozen=True, kw_only=True):
    """Its origin: a `webhook`, `catch_up`, `replay`, `repair`, `checkout` return or `spend`."""

    source: str
    event_id: str
    event_type: str


class Change(Result, frozen=True, kw_only=True):
    """Something that happened to a `subject`, such as `order:cs_1`.

    A change is delivered at least once and in no order. `change_id` is the same on every delivery,
    and `version` rises with each write of the subject. `deployment` names the one that sent it,
    for a handler that several share, and is None in a change from before version 0.3.
    """

    schema_version: int
    type: str
    change_id: str
    subject: str
    version: int
    occurred_at: datetime
    cause: Cause
    livemode: bool
    account: str | None
    customer_id: str | None
    user_id: str | None
    deployment: str | None = None

    @classmethod
    def parse(cls, event: Mapping[str, Any]) -> Self:
        """Return the change in an EventBridge `event`, as the subclass that its type calls for.

        Called on a subclass, it accepts that kind alone. Raises `UnknownFormat` if the event is no
        change, is of another kind, or comes from a release that this one cannot read.
        """
        name, detail = event.get("detail-type"), event.get("detail")
        if not isinstance(name, str) or not isinstance(detail, Mapping):
            raise UnknownFormat(
                "This is no EventBridge event. From SQS, pass json.loads(record['body'])."
            )
        kind = kind_of(name)
        if kind is None or not issubclass(kind, cls):
            raise UnknownFormat(f"{name!r} is no {cls.__name__} that this billhook knows.")
        if (found := detail.get("schema_version")) != SCHEMA_VERSION:
            raise UnknownFormat(f"The change has schema version {found!r}. Upgrade billhook.")
        try:
            return msgspec.convert(detail, kind)
        except msgspec.ValidationError as error:
            raise UnknownFormat(f"The {name!r} change is malformed: {error}.") from None


class AccessChange(Change, frozen=True, kw_only=True):
    """A customer's or user's `active` flipped, or a user's plans or features changed.

    If `truncated`, `Billing` has the whole list of subscriptions.
    """

    access: Access
    truncated: bool = False


class SubscriptionChange(Change, frozen=True, kw_only=True):
    """`before` is null for a new subscription. `changed` names the fields that differ."""

    before: SubscriptionSummary | None
    after: SubscriptionSummary
    changed: tuple[str, ...]


class OrderChange(Change, frozen=True, kw_only=True):
    """An order was paid, or its delayed payment failed."""

    order: Order


class InvoiceChange(Change, frozen=True, kw_only=True):
    """An invoice was paid, went unpaid, needs its customer, or was credited, voided or written off.

    `subscription_status` is that of its subscription at the same moment, if it has one. It is
    `incomplete` during a sign-up and `canceled` for someone who has left.
    """

    invoice: Invoice
    subscription_status: str | None = None


class RefundChange(Change, frozen=True, kw_only=True):
    """A refund succeeded or failed. Either `order` or `invoice` is the sale that it is about."""

    refund: Refund
    order: Order | None = None
    invoice: Invoice | None = None


class DisputeChange(Change, frozen=True, kw_only=True):
    """A dispute was opened or closed. Either `order` or `invoice` is the sale that it is about."""

    dispute: Dispute
    order: Order | None = None
    invoice: Invoice | None = None


class TrialChange(Change, frozen=True, kw_only=True):
    """A subscription's trial is about to end, at its `trial_end`."""

    subscription: SubscriptionSummary


class LifecycleChange(Change, frozen=True, kw_only=True):
    """A subscription started, changed its plan, was set to end, recovered, ended or is to renew.

    `before` and `after` are set for `subscription.plan_changed`, and `renews_at` for
    `subscription.renewing`.
    """

    subscription: SubscriptionSummary
    before: SubscriptionSummary | None = None
    after: SubscriptionSummary | None = None
    renews_at: datetime | None = None


class AllowanceChange(Change, frozen=True, kw_only=True):
    """A user has used `percent` of what a window of `allowance` includes, and now has `balance`."""

    allowance: str
    percent: int
    balance: Balance


class ForwardedEvent(Change, frozen=True, kw_only=True):
    """An event of a type in `forward_events`. Its own id is `cause.event_id`."""

    object_id: str | None


CHANGE_TYPES: dict[str, type[Change]] = {
    "customer.access.granted": AccessChange,
    "customer.access.revoked": AccessChange,
    "user.access.granted": AccessChange,
    "user.access.revoked": AccessChange,
    "user.changed": AccessChange,
    "subscription.changed": SubscriptionChange,
    "subscription.trial_ending": TrialChange,
    "subscription.started": LifecycleChange,
    "subscription.plan_changed": LifecycleChange,
    "subscription.ending": LifecycleChange,
    "subscription.recovered": LifecycleChange,
    "subscription.ended": LifecycleChange,
    "subscription.renewing": LifecycleChange,
    "order.paid": OrderChange,
    "order.failed": OrderChange,
    "invoice.paid": InvoiceChange,
    "invoice.payment_failed": InvoiceChange,
    "invoice.action_required": InvoiceChange,
    "invoice.voided": InvoiceChange,
    "invoice.uncollectible": InvoiceChange,
    "invoice.credited": InvoiceChange,
    "refund.succeeded": RefundChange,
    "refund.failed": RefundChange,
    "dispute.opened": DisputeChange,
    "dispute.closed": DisputeChange,
    "allowance.threshold": AllowanceChange,
}


def kind_of(name: str) -> type[Change] | None:
    """Return the class of the changes of this type, or None if there are no such changes."""
    return ForwardedEvent if name.startswith(FORWARDED_PREFIX) else CHANGE_TYPES.get(name)
