"""What orders and invoices share: refunds, disputes, and announcing each fact once.

A sale's row lists the facts that were announced. The row outlives the log, so none is repeated.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from billhook.changes import CHANGE_TYPES, Change
from billhook.formats.rows import InvoiceRow, OrderRow
from billhook.models import Dispute, DisputeOutcome, Refund
from billhook.rules.context import Context

MAX_NEWS = 20
UNDATED = ("dispute.closed", "refund.failed")
"""Stripe does not say when these happened, so they may be news even of an old dispute or refund."""
_MOST_SERIOUS_FIRST: tuple[DisputeOutcome, ...] = ("open", "lost", "won")

Sale = TypeVar("Sale", OrderRow, InvoiceRow)
Entry = TypeVar("Entry", Refund, Dispute)
Novelty = Literal["new", "seen", "old"]
"""A fact is new, or was already in the stored row, or dates from before `announce_from`."""


class RefundsAndDisputes(NamedTuple):
    """The refunds and disputes of one payment, as Stripe has them."""

    refunds: list[Refund]
    disputes: list[Dispute]


class CreditNotes(NamedTuple):
    """The sums of an invoice's credit notes that are not void."""

    amount: int
    amount_refunded: int
    own_status: str
    """The status of the note that the event is about, or `missing`."""


class Fact(NamedTuple):
    """Something true of a sale that a change may announce."""

    type: str
    key: str
    """Distinguishes the fact from the sale's other facts of that type."""
    novelty: Novelty
    is_events_own: bool
    """The event being processed is about this very fact, which makes it news in any case."""
    fields: dict[str, Any]

    @property
    def name(self) -> str:
        return fact_name(self.type, self.key)


def fact_name(type: str, key: str) -> str:
    return f"{type} {key}".rstrip()


def novelty(*, seen: bool, changed: bool, since: datetime, context: Context) -> Novelty:
    """Return how new a fact is. The stored row has `seen` it, or shows that it has `changed`."""
    if seen:
        return "seen"
    return "new" if changed or since >= context.policy.announce_from else "old"


def payer_of(stored: Sale | None) -> str | None:
    """Return a paid sale's user, who keeps it if its customer or subscription moves."""
    return stored.user_id if stored and stored.status == "paid" else None


def user_of(stored: Sale | None, fresh: Sale) -> str | None:
    """Return a sale's user. A read that names nobody does not take the stored user away."""
    return payer_of(stored) or fresh.user_id or (stored.user_id if stored else None)


def with_refunds_and_disputes(
    row: Sale, stored: Sale | None, fetched: RefundsAndDisputes | None
) -> Sale:
    """Return the row with the stored refunds and disputes, updated by any that were fetched."""
    refunds = _merged(stored.refunds if stored else (), fetched.refunds if fetched else ())
    disputes = _merged(stored.disputes if stored else (), fetched.disputes if fetched else ())
    outcomes = {each.outcome for each in disputes}
    return replace(
        row,
        refunds=refunds,
        amount_refunded=sum(each.amount for each in refunds if each.status == "succeeded"),
        disputes=disputes,
        dispute_status=next((each for each in _MOST_SERIOUS_FIRST if each in outcomes), None),
    )


def announce(
    row: Sale, stored: Sale | None, own_facts: Iterable[Fact], context: Context
) -> tuple[Sale, tuple[Change, ...]]:
    """Return the row with its news recorded in `announced`, and the changes that tell that news."""
    announced: list[str] = list(row.announced)
    news: list[Fact] = []
    facts = [
        *own_facts,
        *_refund_facts(row.refunds, stored.refunds if stored else (), announced, context),
        *_dispute_facts(row.disputes, stored.disputes if stored else (), context),
    ]
    for fact in facts:
        # What does not fit the transaction is left to its own event, which is yet to come.
        if fact.name in announced or (len(news) >= MAX_NEWS and not fact.is_events_own):
            continue
        is_past = fact.type not in UNDATED if context.is_import else fact.type.endswith(".paid")
        if not context.is_import and (fact.is_events_own or fact.novelty == "new"):
            news.append(fact)
            announced.append(fact.name)
        elif fact.novelty == "old" and is_past:
            # An earlier handler has dealt with this fact. Any other fact that is passed over may
            # still have its own event on the way, and is announced then.
            announced.append(fact.name)
    row = replace(row, announced=tuple(announced))
    kind = "order" if isinstance(row, OrderRow) else "invoice"
    changes = tuple(
        context.change(
            CHANGE_TYPES[fact.type],
            fact.type,
            subject=f"{kind}:{row.id}",
            version=row.version,
            fact=fact.key,
            customer_id=row.customer_id,
            user_id=row.user_id,
            **{kind: row.public()},
            **fact.fields,
        )
        for fact in news
    )
    return row, changes


def _merged(stored: Iterable[Entry], fetched: Iterable[Entry]) -> tuple[Entry, ...]:
    by_id: dict[str, Entry] = {each.id: each for some in (stored, fetched) for each in some}
    return tuple(sorted(by_id.values(), key=lambda each: each.created_at))


def _refund_facts(
    refunds: Iterable[Refund], stored: Iterable[Refund], announced: list[str], context: Context
) -> Iterator[Fact]:
    known = {each.id: each.status for each in stored}
    for refund in refunds:
        # A refund that is canceled after it was announced is announced as failed.
        was_announced = fact_name("refund.succeeded", refund.id) in announced
        undone = refund.status == "canceled" and was_announced
        if refund.status in ("succeeded", "failed") or undone:
            yield Fact(
                "refund.succeeded" if refund.status == "succeeded" else "refund.failed",
                refund.id,
                novelty(
                    seen=known.get(refund.id) == refund.status,
                    changed=refund.id in known,
                    since=refund.created_at,
                    context=context,
                ),
                _is_told_by_event(refund, context),
                {"refund": refund},
            )


def _dispute_facts(
    disputes: Iterable[Dispute], stored: Iterable[Dispute], context: Context
) -> Iterator[Fact]:
    known = {each.id: each.outcome for each in stored}
    for dispute in disputes:
        id, since, fields = dispute.id, dispute.created_at, {"dispute": dispute}
        opened = novelty(seen=id in known, changed=False, since=since, context=context)
        yield Fact("dispute.opened", id, opened, context.is_about(id, "created"), fields)
        if dispute.outcome != "open":
            seen = known.get(id) == dispute.outcome
            closed = novelty(seen=seen, changed=id in known, since=since, context=context)
            key = f"{id} {dispute.outcome}"
            yield Fact("dispute.closed", key, closed, _is_told_by_event(dispute, context), fields)


def _is_told_by_event(entry: Refund | Dispute, context: Context) -> bool:
    """Whether the event tells how a refund or dispute ended, and not, say, of new metadata."""
    if not context.is_about(entry.id):
        return False
    if context.claim:
        return not context.claim.status_unchanged
    # A thin event does not say what changed. A refund gets one when its bank's reference arrives,
    # days after it succeeded, so an older refund's success is left to the earlier handler.
    return entry.status != "succeeded" or entry.created_at >= context.policy.announce_from
