"""Changes as EventBridge delivers them, each true to what it holds."""

import itertools
import uuid
from datetime import timedelta
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from billhook import changes
from billhook.balances import Balance
from billhook.formats.revisions import REVISION
from billhook.formats.rows import SubscriptionRow, recast
from billhook.formats.schema import CHANGE_SOURCE
from billhook.models import Access, Invoice, Order, SubscriptionSummary
from billhook.plans import Plans
from billhook.rules import thresholds
from billhook.rules.context import ONLY_ONCE, change_id
from billhook.rules.lifecycle import fact_of
from billhook.rules.subscriptions import changed_fields
from billhook.testing import samples
from billhook.testing.samples import CUSTOMER, NOW, USER

Fields = dict[str, Any]

CAUSES = {
    "user.changed": "customer.subscription.updated",
    "customer.access.granted": "customer.subscription.created",
    "customer.access.revoked": "customer.subscription.deleted",
    "user.access.granted": "customer.subscription.created",
    "user.access.revoked": "customer.subscription.deleted",
    "subscription.changed": "customer.subscription.updated",
    "subscription.trial_ending": "customer.subscription.trial_will_end",
    "subscription.started": "customer.subscription.created",
    "subscription.plan_changed": "customer.subscription.updated",
    "subscription.ending": "customer.subscription.updated",
    "subscription.recovered": "customer.subscription.updated",
    "subscription.ended": "customer.subscription.deleted",
    "subscription.renewing": "invoice.upcoming",
    "invoice.credited": "credit_note.created",
    "order.paid": "checkout.session.completed",
    "order.failed": "checkout.session.async_payment_failed",
    "invoice.action_required": "invoice.payment_action_required",
    "invoice.uncollectible": "invoice.marked_uncollectible",
    "refund.succeeded": "refund.created",
    "dispute.opened": "charge.dispute.created",
    "dispute.closed": "charge.dispute.closed",
    "allowance.threshold": "billhook.spend",
}
"""The usual event behind a change, where it has another name than the change."""

INVOICES: dict[str, Fields] = {
    "invoice.paid": {},
    "invoice.credited": {"amount_credited": 500},
    "invoice.payment_failed": {"paid": False},
    "invoice.action_required": {"paid": False, "attempt_count": 0, "next_payment_attempt": None},
    "invoice.voided": {"paid": False, "status": "void", "next_payment_attempt": None},
    "invoice.uncollectible": {
        "paid": False,
        "status": "uncollectible",
        "next_payment_attempt": None,
    },
}
_windows = itertools.count()


class Content(NamedTuple):
    """What tells one kind of change from another."""

    subject: str
    fact: str
    fields: Fields


def sample_change(type: str, **fields: Any) -> dict[str, Any]:
    """Return the event that a handler gets for a change of this `type`.

    `fields` replace the change's, as in `order=sample_order()`, and the rest follows from them as
    in the pipeline: the subject, the user, `changed`, a sale's totals and the `change_id`.
    Raises `ValueError` for an unknown type, and `TypeError` for a field that it lacks.
    """
    kind = changes.kind_of(type)
    if not kind:
        raise ValueError(
            f"{type!r} is no change. They are {', '.join(changes.CHANGE_TYPES)}, stripe.*."
        )
    event_type = CAUSES.get(type, type.removeprefix(changes.FORWARDED_PREFIX))
    source = "spend" if kind is changes.AllowanceChange else "webhook"
    cause = changes.Cause(source=source, event_id=samples.new_id("evt"), event_type=event_type)
    given: Fields = {"cause": cause, "account": None} | fields
    subject, fact, content = _content(type, given)
    envelope: Fields = {
        "schema_version": changes.SCHEMA_VERSION,
        "type": type,
        "change_id": change_id(given["account"], type, subject, fact),
        "subject": subject,
        "occurred_at": NOW,
        "livemode": False,
    }
    # The content's records are the given ones, completed.
    records: Fields = {
        name: each for name, each in content.items() if isinstance(each, msgspec.Struct)
    }
    change = kind(**envelope | content | given | records)
    return {
        "version": "0",
        "id": str(uuid.uuid4()),
        "detail-type": type,
        "source": CHANGE_SOURCE,
        "account": "123456789012",
        "time": f"{NOW:%Y-%m-%dT%H:%M:%SZ}",
        "region": "us-east-1",
        "resources": [],
        "detail": msgspec.json.decode(msgspec.json.encode(change)),
    }


def _content(type: str, given: Fields) -> Content:
    owners: Fields = {name: given[name] for name in ("customer_id", "user_id") if name in given}
    own = owners | {name: given[name] for name in ("version",) if name in given}
    sale = given.get("order") or given.get("invoice")
    match type.split("."):
        case ["user" | "customer" as noun, "access", flip]:
            return _access(noun, flip == "granted", given, owners)
        case ["user", "changed"]:
            return _access("user", True, given, owners)
        case ["allowance", "threshold"]:
            return _threshold(given, own)
        case ["subscription", "changed"]:
            return _subscription(given, own)
        case ["subscription", "trial_ending"]:
            return _trial(given, own)
        case ["subscription", moment]:
            return _moment(moment, given, own)
        case ["order", status]:
            return _sale(sale or samples.sample_order(status=status, **own), ONLY_ONCE)
        case ["invoice", _]:
            return _invoice(type, given, own)
        case ["refund", status]:
            return _refund(status, sale or samples.sample_order(**own), given)
        case ["dispute", verb]:
            return _dispute(verb == "closed", sale or samples.sample_order(**own), given)
    about = {"customer_id": CUSTOMER, "user_id": None, "version": 1, "object_id": "obj_sample"}
    return Content(f"event:{given['cause'].event_id}", ONLY_ONCE, about)


def _access(noun: str, granted: bool, given: Fields, owners: Fields) -> Content:
    access: Access | None = given.get("access")
    if access is None:
        held = samples.sample_subscription(**owners).summary()
        access = Access(
            active=granted,
            known=True,
            subscriptions=(held,) if granted else (),
            customer_id=held.customer_id,
            customer_ids=(held.customer_id,) if held.customer_id else (),
            version=given.get("version") or (1 if granted else 2),
        )
        # A sample's plan is named after its price's lookup key.
        named = {item.lookup_key: () for item in held.items if item.lookup_key}
        access = Plans(prices=named).applied_to(access)
    about = {
        "customer_id": access.customer_id or (None if access.purchases else CUSTOMER),
        "user_id": USER,
    }
    if access.subscriptions:
        about = _owners(access.subscriptions[-1])
    about |= owners
    # Without a version, each sample is another flip.
    fact = str(given.get("version") or samples.new_id("flip"))
    fields = about | {"access": access, "version": access.version or (1 if granted else 2)}
    return Content(f"{noun}:{about[f'{noun}_id']}", fact, fields)


def _subscription(given: Fields, own: Fields) -> Content:
    before = given.get("before")
    after = given.get("after") or (
        replace(before, status="canceled" if before.status == "active" else "active")
        if before
        else samples.sample_subscription(**own)
    )
    if "before" not in given:
        before = replace(after, status="active" if after.status != "active" else "trialing")
    # Two samples have two ids, but a change is about one subscription.
    old, new = _row(replace(before, id=after.id)) if before else None, _row(after)
    version = given.get("version") or max(new.version, old.version + 1 if old else 1)
    fields = {
        "before": old and old.summary(),
        "after": new.summary(),
        "changed": changed_fields(old, new),
        "version": version,
    }
    return Content(f"subscription:{new.id}", str(version), fields | _owners(new))


def _trial(given: Fields, own: Fields) -> Content:
    soon = NOW + timedelta(days=3)
    row = _row(
        given.get("subscription")
        or samples.sample_subscription(status="trialing", trial_end=soon, **own)
    )
    fact = fact_of(row.trial_end or soon)
    fields = {"subscription": row.summary(), "version": row.version}
    return Content(f"subscription:{row.id}", fact, fields | _owners(row))


def _moment(moment: str, given: Fields, own: Fields) -> Content:
    later = NOW + timedelta(days=31)
    usual: dict[str, Fields] = {
        "plan_changed": {"plan": "team"},
        "ending": {"ends_at": later},
        "ended": {"status": "canceled", "ends_at": NOW},
    }
    chosen = given.get("subscription") or given.get("after")
    row = _row(chosen or samples.sample_subscription(**usual.get(moment, {}), **own))
    fields: Fields = {"subscription": row.summary(), "version": given.get("version") or row.version}
    fact = str(fields["version"]) if moment in ("plan_changed", "recovered") else ONLY_ONCE
    if moment == "plan_changed":
        before = given.get("before") or replace(row, items=samples.sample_subscription().items)
        fields |= {"before": _row(replace(before, id=row.id)).summary(), "after": row.summary()}
    elif moment == "ending":
        fact = fact_of(row.ends_at or later)
    elif moment == "renewing":
        ends = (each.current_period_end for each in row.items if each.current_period_end)
        fields["renews_at"] = given.get("renews_at") or min(ends, default=later)
        fact = fact_of(fields["renews_at"])
    return Content(f"subscription:{row.id}", fact, fields | _owners(row))


def _invoice(type: str, given: Fields, own: Fields) -> Content:
    invoice = given.get("invoice") or samples.sample_invoice(**INVOICES[type], **own)
    fact = f"attempt {invoice.attempt_count}" if type == "invoice.payment_failed" else ONLY_ONCE
    if type == "invoice.credited":
        fact = str(given.get("version") or invoice.version)
    status = "active"
    if invoice.status == "open":
        status = "incomplete" if invoice.billing_reason == "subscription_create" else "past_due"
    return _sale(invoice, fact, subscription_status=status if invoice.subscription_id else None)


def _refund(status: str, sale: Order | Invoice, given: Fields) -> Content:
    refund = given.get("refund") or (
        sale.refunds[-1] if sale.refunds else samples.sample_refund(status=status, **_all_of(sale))
    )
    return _sale(samples.with_entries(sale, refund), refund.id, refund=refund)


def _dispute(closed: bool, sale: Order | Invoice, given: Fields) -> Content:
    status = "lost" if closed else "needs_response"
    dispute = given.get("dispute") or (
        sale.disputes[-1] if sale.disputes else samples.sample_dispute(status, **_all_of(sale))
    )
    fact = f"{dispute.id} {dispute.outcome}" if closed else dispute.id
    return _sale(samples.with_entries(sale, dispute), fact, dispute=dispute)


def _all_of(sale: Order | Invoice) -> Fields:
    if isinstance(sale, Invoice):
        return {"amount": sale.amount_paid, "currency": sale.currency}
    known = {"currency": sale.currency, "payment_intent_id": sale.payment_intent_id}
    return {"amount": sale.amount_paid or sale.amount_total} | {
        name: each for name, each in known.items() if each
    }


def _sale(sale: Order | Invoice, fact: str, **more: Any) -> Content:
    noun = "order" if isinstance(sale, Order) else "invoice"
    fields = {noun: sale, "version": sale.version} | _owners(sale) | more
    return Content(f"{noun}:{sale.id}", fact, fields)


def _row(subscription: SubscriptionSummary) -> SubscriptionRow:
    """A summary or a whole subscription, as the rules compare them."""
    version = getattr(subscription, "version", 1)
    return recast(subscription, SubscriptionRow, version=version, synced_at=NOW, revision=REVISION)


def _owners(record: SubscriptionSummary | Order | Invoice) -> Fields:
    return {"customer_id": record.customer_id, "user_id": record.user_id}


def _threshold(given: Fields, own: Fields) -> Content:
    percent, allowance = given.get("percent", 80), given.get("allowance", "credits")
    # Each sample has a window of its own, as other samples have an id.
    starts_at = NOW + timedelta(seconds=next(_windows))
    window = {"starts_at": starts_at, "resets_at": starts_at + timedelta(days=31)}
    used: Fields = {"used": 10 * percent, "remaining": 1000 - 10 * percent, **window}
    balance = Balance(included=1000, extra=0, reason="plan", paid=1000, **used)
    fields = {"user_id": samples.USER, "customer_id": None, "version": 1} | own
    about = {"allowance": allowance, "percent": percent, "balance": given.get("balance", balance)}
    fact = thresholds.fact_of(allowance, percent, about["balance"])
    return Content(f"user:{fields['user_id']}", fact, fields | about)
