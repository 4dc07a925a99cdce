"""All of a customer's subscriptions as of one moment, however many reads that takes."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from billhook.errors import Contention, StripeNotFound, StripeUndecodable
from billhook.models import ENDED_STATUSES
from billhook.stripe.objects import Customer, Listing, Page, Skipped, Subscription, decode
from billhook.stripe.reader import StripeReader

CONFIRMING_READS = 3
SINGLE_READS = 10
"""To read hundreds of subscriptions one by one would time out."""
HISTORY_PAGES = 9


class Holdings(NamedTuple):
    customer: Customer
    subscriptions: list[Subscription]
    skipped: tuple[Skipped, ...] = ()
    deleted_ids: tuple[str, ...] = ()
    """Expected subscriptions that were not read, and ended when their customer was deleted."""
    more_after: str | None = None
    """Set if it has over a page of them: ended ones that are older than this one may be missing."""


def read_holdings(stripe: StripeReader, customer_id: str, expected: Sequence[str]) -> Holdings:
    """Read a customer's live subscriptions, the `expected` ones and the newest that have ended."""
    found, at_one_moment = _collect(stripe, customer_id, expected)
    # Between two reads B can begin and A end, so that neither shows as active. Two passes
    # that agree rule that out.
    for _ in range(CONFIRMING_READS):
        if at_one_moment:
            break
        earlier, (found, _) = found, _collect(stripe, customer_id, expected)
        at_one_moment = _standing(found) == _standing(earlier)
    if not at_one_moment:
        raise Contention("The customer's subscriptions kept changing while they were read.")
    return found._replace(subscriptions=list(map(stripe.with_items, found.subscriptions)))


def with_history(stripe: StripeReader, holdings: Holdings) -> Holdings:
    """Add the older ended subscriptions, up to a thousand in all."""
    if not holdings.more_after:
        return holdings
    known = {each.id for each in holdings.subscriptions}
    pages = islice(_ended_after(stripe, holdings.customer.id, holdings.more_after), HISTORY_PAGES)
    older = (stripe.with_items(e) for page in pages for e in page.values() if e.id not in known)
    return holdings._replace(subscriptions=[*holdings.subscriptions, *older])


def embedded_holdings(customer: Customer) -> Holdings | None:
    """Return the subscriptions expanded into a customer, if they are whole. None has ended."""
    try:
        page = decode(customer.subscriptions and customer.subscriptions.json, Page[Any])
        found = [decode(each, Subscription) for each in page.data]
    except StripeUndecodable:
        return None
    is_whole = not page.has_more and not any(each.items.has_more for each in found)
    return Holdings(customer, found) if is_whole else None


def _collect(
    stripe: StripeReader, customer_id: str, expected: Sequence[str]
) -> tuple[Holdings, bool]:
    """Make one pass. Also return whether nothing can have changed during it."""
    try:
        first = stripe.first_subscriptions(customer_id)
    except StripeNotFound:
        if not stripe.customer(customer_id).deleted:
            raise
        first = Listing([], False, [], None)
    more_after = first.last_id if first.has_more else None
    # What has ended stays so. Only the others must be read at one moment.
    pages = list(stripe.subscription_pages(customer_id)) if more_after else [first]
    found = _ended(first) | {each.id: each for page in pages for each in page.data}
    skipped = {each.id: each for page in (first, *pages) for each in page.skipped}
    missing = [id for id in dict.fromkeys(expected) if id not in found and id not in skipped]
    if more_after and len(missing) > SINGLE_READS:
        for ended in _ended_after(stripe, customer_id, more_after):
            found |= {id: ended[id] for id in missing if id in ended}
            if not (missing := [id for id in missing if id not in found]):
                break
    singly = list(map(stripe.subscription, missing[:SINGLE_READS]))
    expanded = singly or first.data
    customer = stripe.customer(expanded[-1].customer if expanded else customer_id)
    unread = missing[SINGLE_READS:]
    if not customer.deleted:
        singly, unread = [*singly, *map(stripe.subscription, unread)], []
    every = [*found.values(), *singly]
    holdings = Holdings(customer, every, tuple(skipped.values()), tuple(unread), more_after)
    is_final = customer.deleted and all(each.status == "canceled" for each in every)
    if is_final or len(pages) > 1 or singly:
        return holdings, is_final
    # If the live ones took a page of their own, the customer came with the page before it.
    return holdings, not more_after or stripe.customer(customer_id) == customer


def _ended(page: Listing[Subscription]) -> dict[str, Subscription]:
    return {each.id: each for each in page.data if each.status in ENDED_STATUSES}


def _ended_after(
    stripe: StripeReader, customer_id: str, last_id: str
) -> Iterator[dict[str, Subscription]]:
    return map(_ended, stripe.subscription_pages(customer_id, status="all", starting_after=last_id))


def _standing(holdings: Holdings) -> object:
    """Return what access depends on. Renewals alone need not hold up a large customer's sync."""
    statuses = {each.id: (each.status, each.metadata) for each in holdings.subscriptions}
    return holdings.customer, statuses
