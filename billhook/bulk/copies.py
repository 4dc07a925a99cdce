"""Syncing a customer from a copy that came with another read, which saves its own fetch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal, NamedTuple

from billhook.errors import Contention, ReadLags, StripeFailure
from billhook.formats.checkouts import Checkout
from billhook.formats.rows import CustomerRow
from billhook.rules import access
from billhook.rules.fences import CLOCK_SKEW, Span
from billhook.rules.fresh_customer import FreshCustomer
from billhook.rules.owners import Evidence
from billhook.stripe import objects
from billhook.stripe.holdings import embedded_holdings
from billhook.sync import sequence, users
from billhook.sync.customer import CustomerSubject
from billhook.sync.request import Request
from billhook.sync.sequence import Outcome

LONGEST_FETCH = timedelta(seconds=60)
"""The consumer's timeout. Older rows do not say when their fetch ended, so this is assumed."""

Shortfall = Literal["needs_user", "needs_fetch"]
Verdict = Literal["applied", "unchanged"] | Shortfall


class Copy(NamedTuple):
    """A customer with its subscriptions, as expanded into another object's read or a list's."""

    customer: objects.Customer
    span: Span


def is_newer(read: Span, stored: CustomerRow) -> bool:
    """Return whether a read made before the row's version was known may replace the row.

    The version then proves nothing about the order of the two fetches. Their times do, if the
    stored one ended before this one began.
    """
    if stored.version == 0:
        return True
    if not (stored.is_settled and stored.synced_at):
        return False
    ended_at = stored.fetch_ended_at or stored.synced_at + LONGEST_FETCH
    return ended_at + CLOCK_SKEW < read.began_at


def from_copy(
    subject: CustomerSubject, stored: CustomerRow, copy: Copy
) -> FreshCustomer | Shortfall:
    """Return the customer as a copy has it, or why only a fetch of its own will do."""
    holdings = embedded_holdings(copy.customer)
    if not holdings:
        return "needs_fetch"
    fresh = replace(subject.translate(stored, holdings, copy.span), live_only=True)
    # A copy leaves out the ended subscriptions, which follow the customer's user too.
    named, link = fresh.evidence.metadata_user_id, fresh.evidence.link
    is_linked_anew = not named and link != stored.link
    moved = stored.version and (named != stored.metadata_user_id or is_linked_anew)
    is_short = set(subject.expected_ids(stored)) - set(fresh.ids)
    if moved or is_short or not is_newer(copy.span, stored):
        return "needs_fetch"
    fresh = subject.with_stored_rows(fresh)
    return "needs_user" if subject.unclaimed(fresh) else fresh


def apply_copy(
    request: Request, copy: Copy, checkouts: Sequence[Checkout] = (), *, may_be_first: bool = True
) -> Verdict:
    """Sync a customer from a copy if that is safe and enough, and say how it went.

    `may_be_first` lets it be the customer's first sync, which then leaves out ended subscriptions.
    """
    subject = _ListedCustomer(request, copy.customer.id, checkouts=tuple(checkouts))
    stored = subject.read()
    if not (stored.is_settled or may_be_first):
        return "needs_fetch"
    fetched = from_copy(subject, stored, copy)
    if not isinstance(fetched, FreshCustomer):
        return fetched
    try:
        if stored.is_settled and _is_same(subject, stored, fetched):
            # The row keeps the time of its last fetch, so its version need not rise.
            return "unchanged"
        request.retry_if(subject.staleness(stored, fetched))
        fetch = Outcome(stored, stored, subject.with_features_and_invoices(fetched))
        outcome = sequence.commit(subject, fetch, confirmed=frozenset())
    except (Contention, ReadLags):
        return "needs_fetch"
    if stored.version and outcome.row.user_ids != stored.user_ids:
        try:
            users.follow(request, outcome.row)
        except StripeFailure:
            return "needs_fetch"
    return "needs_fetch" if outcome.unconfirmed else "applied"


@dataclass(frozen=True)
class _ListedCustomer(CustomerSubject):
    def evidence(self, stored: CustomerRow) -> Evidence:
        # Only some of its sessions were listed, so none of them may become its permanent link.
        return replace(super().evidence(stored), may_link=False)


def _is_same(subject: CustomerSubject, stored: CustomerRow, fetched: FreshCustomer) -> bool:
    """Return whether storing the copy would change nothing."""
    held = [each.items for each in access.in_order(fetched.subscriptions)]
    if held != [each.items for each in stored.subscriptions]:
        return False
    [first, *_] = subject.decide(stored, fetched)
    assert isinstance(first.subject, CustomerRow)
    return first.subject.subscriptions == stored.subscriptions and not first.rows
