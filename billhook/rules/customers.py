"""A customer with all its subscriptions, and what they give their users."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from billhook.formats.bills import BillsRow
from billhook.formats.funding import Funding
from billhook.formats.rows import (
    LONG_AGO,
    Commit,
    CustomerRow,
    InvoiceRow,
    SubscriptionRow,
    gives_access,
)
from billhook.formats.schema import short_digest
from billhook.models import Subscription, SubscriptionSummary
from billhook.rules import (
    access,
    bills,
    erasures,
    funding,
    histories,
    lifecycle,
    owners,
    standing,
    steps,
    subscriptions,
)
from billhook.rules.access import User
from billhook.rules.context import Context
from billhook.rules.fences import Span
from billhook.rules.owners import Bought, Evidence, Owner
from billhook.rules.steps import Write

Known = Mapping[str, SubscriptionRow]
"""The stored rows of the fetched subscriptions."""
Billed = Mapping[str, BillsRow]
"""The bills of those that are live, or whose end is news."""


@dataclass(frozen=True)
class Fresh:
    """The customer as Stripe has it. Each subscription's `user_id` is from its own metadata."""

    subscriptions: list[Subscription]
    evidence: Evidence
    span: Span
    created_at: datetime = LONG_AGO
    deleted: bool = False
    metadata_checksum: int | None = None
    features: tuple[str, ...] | None = None
    """None unless the `entitlements` setting is on."""
    live_only: bool = False
    unread_ids: tuple[str, ...] = ()
    """Subscriptions that could not be decoded, and stay as they are stored."""
    deleted_ids: tuple[str, ...] = ()
    """Subscriptions that were not read, and ended when the customer was deleted."""
    can_retry: bool = True
    """False once the sync has waited long enough for an open Checkout."""
    retries: int = 0
    latest_invoice_ids: Mapping[str, str | None] = field(default_factory=dict)
    """Each subscription's newest invoice. Once that is known to be paid, no other can matter."""
    invoices: Mapping[str, list[InvoiceRow]] = field(default_factory=dict)
    """Stripe's list of them, for each subscription that needs it."""

    @property
    def ids(self) -> list[str]:
        return [*(each.id for each in self.subscriptions), *self.unread_ids, *self.deleted_ids]


def unseen(customer_id: str) -> CustomerRow:
    return CustomerRow(id=customer_id, version=0, active=False, subscriptions=())


def owners_of(known: Known, fresh: Fresh, context: Context) -> dict[str, Owner | None]:
    """Return each fetched subscription's owner, or None if the sessions must be read first."""
    return {
        each.id: owners.owner(_bought(each, known.get(each.id), fresh, context), fresh.evidence)
        for each in fresh.subscriptions
    }


def _bought(
    found: Subscription, before: SubscriptionRow | None, fresh: Fresh, context: Context
) -> Bought:
    evidence = fresh.evidence
    is_young = fresh.can_retry and fresh.span.began_at < found.created_at + owners.COMPLETION
    may_wait = (is_young or found.status == "incomplete") and not (before and before.user_id)
    bought = Bought(found.id, found.created_at, found.user_id, may_wait=may_wait)
    if before is None:
        return bought
    # An ended one is looked for only if it has a user, or would now get the link's.
    is_moot = before.erased or not (found.live or before.user_id or evidence.link)
    # Work that a person or the sweep asked for looks once more for a missing user.
    is_over = before.search_over and (context.is_from_stripe or evidence.link is not None)
    was_searched = is_moot or is_over
    return bought._replace(checkout_user_id=before.checkout_user_id, was_searched=was_searched)


def trial_awaits_user(known: Known, fresh: Fresh, context: Context) -> bool:
    """Return whether a trial's notice, which comes only once, would lack a user who may turn up.

    Stripe announces the end of a short trial as it begins, before its Checkout is complete.
    """
    found, now = owners_of(known, fresh, context), fresh.span.began_at
    return any(
        context.is_about(each.id, "trial_ending")
        and not getattr(found[each.id], "user_id", None)
        and now < each.created_at + owners.COMPLETION
        and not owners.is_search_over(each, fresh.evidence, now)
        for each in fresh.subscriptions
    )


def users_named(stored: CustomerRow, known: Known, fresh: Fresh, context: Context) -> list[str]:
    """Return every user who has or had something of the customer's."""
    evidence, found = fresh.evidence, filter(None, owners_of(known, fresh, context).values())
    named = {
        *(each.user_id for each in (*stored.subscriptions, *known.values())),
        *(id for each in found for id in (each.user_id, each.checkout_user_id)),
        *(stored.unsettled_user_ids or ()),
        *(stored.metadata_user_id, evidence.metadata_user_id),
        evidence.link.user_id if evidence.link else None,
    }
    return sorted(filter(None, named))


def ids_of_bills(known: Known, fresh: Fresh, context: Context) -> set[str]:
    """Return the subscriptions whose bills a decision needs."""
    announce_from = context.policy.announce_from
    unseen = (each for each in fresh.subscriptions if each.id not in known)
    recent = (each for each in unseen if not subscriptions.is_older(each, announce_from))
    live = (each for each in (*fresh.subscriptions, *known.values()) if each.live)
    return {each.id for each in (*live, *recent)}


def unverified(known: Known, billed: Billed, fresh: Fresh, context: Context) -> list[str]:
    """Return the subscriptions that cannot be judged before Stripe has listed their invoices."""
    unlisted = (each for each in fresh.subscriptions if each.live and each.id not in fresh.invoices)
    rows = (subscriptions.row_for(each, known.get(each.id)) for each in unlisted)
    judged = (_judged(each, known, billed, context) for each in rows)
    return [
        each.id
        for each in judged
        if each.withheld or not _is_paid(fresh.latest_invoice_ids.get(each.id), billed[each.id])
        if standing.needs_every_invoice(each, known.get(each.id), context.now)
        or (each.id not in known and histories.lacks_first_bill(each, billed[each.id], context))
    ]


def _is_paid(invoice_id: str | None, row: BillsRow) -> bool:
    """Return whether the bills show that this invoice has paid for a period."""
    return any(e.id == invoice_id and e.is_for_a_period and e.is_kept for e in row.bills)


def _judged(
    row: SubscriptionRow, known: Known, billed: Billed, context: Context
) -> SubscriptionRow:
    own = billed[row.id].bills if row.id in billed else ()
    return standing.judged(row, known.get(row.id), own, context.now)


def apply(
    stored: CustomerRow,
    known: Known,
    billed: Billed,
    users: Mapping[str, User],
    fresh: Fresh,
    context: Context,
) -> list[Commit]:
    """Return the commits that store what was fetched: one, unless that cannot hold it all."""
    found, plans = owners_of(known, fresh, context), context.policy.plans
    erased = {id: user.erasure for id, user in users.items() if user.erasure}
    billed = {id: bills.with_invoices(e, fresh.invoices.get(id, ())) for id, e in billed.items()}
    rows = _rows(known, fresh, found)
    rows = [e if e.id in fresh.unread_ids else _judged(e, known, billed, context) for e in rows]
    rows = [erasures.filtered(each, known.get(each.id), erased) for each in rows]
    awaited = [id for id, owner in found.items() if owner and owner.is_awaited]
    awaited += (e.id for e in rows if e.id not in awaited and _may_yet_be_named(e, fresh))
    customer = _without_erased(_customer_row(stored, fresh, rows, awaited), rows, users, fresh)
    customer = access.with_plans(customer, plans)
    adopted = _adopted(stored, rows, context.policy.announce_from)
    left = _left_unseen(known, rows, context)

    had = {stored.metadata_user_id, *(each.user_id for each in known.values())}
    owned = {id: [each for each in rows if each.user_id == id] for id in users}
    holding = {
        id: subscriptions.given_to(user.row, customer, owned[id], had_customer=id in had)
        for id, user in users.items()
    }

    writes: list[Write] = []
    funded: dict[str, Funding | None] = {}
    for row in rows:
        holder = holding.get(row.user_id or "")
        written = subscriptions.written(
            known.get(row.id),
            row,
            context,
            user_is_announced=bool(holder and holder.announced),
            awaits_user=row.id in awaited,
            is_spare=bool(holder and subscriptions.is_spare_grant(row, holder, plans)),
        )
        if written and row.id in billed:
            seen = histories.seen(
                billed[row.id], known.get(row.id), row, context.policy.announce_from
            )
            written = [_with_bills(each, seen) for each in written]
            funded[row.id] = funding.of(seen, row, context.now)
        writes += written
    told = {change.user_id for write in writes for change in write.changes}
    for id, user in users.items():
        own, facts = owned[id], holding[id]
        others = dict.fromkeys(each.id for each in rows if each.user_id != id)
        facts = funding.given_to(
            access.with_features(facts, customer), funded | others, context.now
        )
        if not own and any(e.erased and e.id in known and known[e.id].user_id == id for e in rows):
            facts = replace(facts, customer_ids=tuple({*facts.customer_ids} - {customer.id}))
        # An older subscription that has stopped meanwhile says nothing about this user's past.
        adopts = any(each.active and each.id in adopted for each in own)
        adopts |= any(each.id in left for each in own) and not access.derived(facts).active
        facts = replace(facts, announced=True) if id in told else facts
        writes[:0] = access.settle(user, facts, context, customer.id, adopts=adopts)

    *early, last = steps.commits(stored, customer, writes)
    assert isinstance(last.subject, CustomerRow)
    payers = {each.user_id for each in customer.subscriptions or stored.subscriptions or rows}
    has_left = bool(left) and not (stored.synced_at or customer.active)
    flip = access.flip(
        last.subject,
        context,
        was_active=stored.active or bool(adopted) or has_left,
        customer_id=customer.id,
        user_id=payers.pop() if len(payers) == 1 else None,
    )
    return [*early, last._replace(changes=(*last.changes, *flip))]


def _with_bills(write: Write, row: BillsRow) -> Write:
    """Write the bills that a subscription was judged by, which fails if they have changed."""
    return write._replace(bills=(replace(row, version=row.version + 1),))


def _may_yet_be_named(row: SubscriptionRow, fresh: Fresh) -> bool:
    """Return whether a new subscription's start, told only once, should wait for its Checkout."""
    if row.user_id or row.search_over or not row.active or row.story.started:
        return False
    age, evidence = fresh.span.began_at - row.created_at, fresh.evidence
    if evidence.candidates(Bought(row.id, row.created_at, None)):
        return fresh.can_retry and age < owners.COMPLETION
    # A session that makes its own customer is not listed under it while it is open.
    return fresh.retries < 2 and abs(age) < owners.USUAL_COMPLETION


def _rows(known: Known, fresh: Fresh, found: Mapping[str, Owner | None]) -> list[SubscriptionRow]:
    """Return each subscription's row as it should be, still with its stored version."""
    rows = []
    for each in fresh.subscriptions:
        before, owner = known.get(each.id), found[each.id]
        # Nothing is stored without a user while a search could still find one.
        assert owner
        is_over = bool(before and before.search_over)
        if not (each.user_id or fresh.evidence.metadata_user_id or owner.is_awaited):
            is_over |= owners.is_search_over(each, fresh.evidence, fresh.span.began_at)
        row = subscriptions.row_for(each, before, user_id=owner.user_id, search_over=is_over)
        rows.append(replace(row, checkout_user_id=owner.checkout_user_id))
    ended_at = max((each.ends_at for each in rows if each.ends_at), default=None)
    presumed = (known[id] for id in fresh.deleted_ids if id in known)
    return [
        *rows,
        *(known[id] for id in fresh.unread_ids if id in known),
        *(replace(each, status="canceled", ends_at=ended_at, presumed=True) for each in presumed),
    ]


def _customer_row(
    stored: CustomerRow, fresh: Fresh, rows: list[SubscriptionRow], awaited: list[str]
) -> CustomerRow:
    live = access.in_order(each.summary() for each in rows if each.live)
    active = {each.id for each in live if each.active}
    complete = (each for each in fresh.evidence.checkouts if each.status == "complete")
    signups = tuple(short_digest(each.id) for each in complete if each.subscription_id in active)
    return CustomerRow(
        id=stored.id,
        version=stored.version,
        active=gives_access(live),
        subscriptions=live,
        features=fresh.features,
        customer_id=None if fresh.deleted else stored.id,
        synced_at=fresh.span.began_at,
        fetch_ended_at=fresh.span.ended_at,
        live_only=fresh.live_only,
        unread_ids=(*fresh.unread_ids, *awaited),
        metadata_user_id=fresh.evidence.metadata_user_id,
        metadata_checksum=fresh.metadata_checksum,
        deleted=fresh.deleted,
        link=fresh.evidence.link,
        signups=signups[:5] if fresh.evidence.may_link and signups else stored.signups,
        erased=stored.erased or any(each.erased for each in rows),
    )


def _without_erased(
    row: CustomerRow, rows: list[SubscriptionRow], users: Mapping[str, User], fresh: Fresh
) -> CustomerRow:
    """Take out each erased user, unless they have used the customer since."""
    link, paying = row.link, {each.user_id for each in rows}
    for id, user in users.items():
        used_at = max(
            fresh.created_at,
            user.row.customers.get(row.id, LONG_AGO),
            link.created_at if link and link.user_id == id else LONG_AGO,
        )
        if id not in paying and used_at < erasures.since(user.erasure):
            row = row.without_user(id)
    return row


def _adopted(stored: CustomerRow, rows: list[SubscriptionRow], announce_from: datetime) -> set[str]:
    """Return the active subscriptions older than billhook whose user only now becomes known."""
    older = [each for each in rows if subscriptions.is_older(each, announce_from)]
    seen: list[SubscriptionSummary] = list(stored.subscriptions if stored.synced_at else older)
    unclaimed = {e.id for e in seen if e.active and not (stored.synced_at and e.user_id)}
    return unclaimed & {each.id for each in older}


def _left_unseen(known: Known, rows: list[SubscriptionRow], context: Context) -> set[str]:
    """Return the subscriptions older than billhook that were canceled before their first sight.

    The app gave them access before billhook came, so it must be told to take that away.
    """
    unseen = (each for each in rows if each.id not in known and not each.erased)
    older = (e for e in unseen if subscriptions.is_older(e, context.policy.announce_from))
    return {each.id for each in older if lifecycle.has_just_ended(None, each, context)}
