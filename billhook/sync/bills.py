"""Reading a subscription's bills, and adding a stored invoice to them."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from billhook.formats.bills import BillsRow
from billhook.formats.rows import Commit, InvoiceRow, SubscriptionRow, UserRow
from billhook.rules import bills, funding, histories, standing
from billhook.stripe import translate
from billhook.sync.request import Request


def load(request: Request, subscription_ids: Iterable[str]) -> dict[str, BillsRow]:
    """Return the bills of each of these subscriptions, as an empty row if it has none."""
    ids = list(subscription_ids)
    stored = request.store.get_many(BillsRow, request.account, ids)
    return {id: stored.get(id, BillsRow(id=id)) for id in ids}


def with_bill(request: Request, commit: Commit) -> Commit:
    """Add the subscription's bills to an invoice's commit, if the invoice changes them."""
    invoice = commit.subject
    assert isinstance(invoice, InvoiceRow)
    for row in _changed(request, filter(None, [invoice.subscription_id]), [invoice]):
        commit = _with_bills(request, commit, row)
    return commit


def _with_bills(request: Request, commit: Commit, row: BillsRow) -> Commit:
    """Add a subscription's bills to a commit, and what they pay for to its user's row."""
    # The subscription is read after its bills, so the bills' version fences both.
    subscription, now = request.stored(SubscriptionRow, row.id), request.clock.now()
    if subscription and not row.history:
        row = histories.seen(row, subscription, subscription, request.policy.announce_from)
    commit = commit._replace(bills=(row,))
    if not (subscription and subscription.user_id):
        return commit
    written = [e for e in commit.rows if isinstance(e, UserRow) and e.id == subscription.user_id]
    user = written[0] if written else request.stored(UserRow, subscription.user_id)
    if not user or user in commit.removed:
        return commit
    funded = funding.given_to(user, {row.id: funding.of(row, subscription, now)}, now)
    if funded == user:
        return commit
    funded = funded if written else replace(funded, version=user.version + 1)
    return commit._replace(rows=(*(each for each in commit.rows if each not in written), funded))


def add_stored(request: Request, invoices: list[InvoiceRow]) -> list[str]:
    """Add stored invoices to their live subscriptions' bills. Return the customers to sync."""
    live = _live_subscriptions(request, invoices)

    def add() -> None:
        for row in _changed(request, live, invoices):
            request.commit(_with_bills(request, Commit(), row))

    request.retrying(add)
    return outdated_customers(request, invoices)


def outdated_customers(request: Request, invoices: list[InvoiceRow]) -> list[str]:
    """Return the customers to sync, because these stored invoices change their access."""
    live, now = _live_subscriptions(request, invoices), request.clock.now()
    billed = load(request, live)
    outdated = (e for e in live.values() if standing.is_outdated(e, billed[e.id].bills, now))
    return sorted({each.customer_id for each in outdated})


def _live_subscriptions(request: Request, invoices: list[InvoiceRow]) -> dict[str, SubscriptionRow]:
    ids = filter(None, (each.subscription_id for each in invoices))
    rows = request.store.get_many(SubscriptionRow, request.account, ids)
    return {id: row for id, row in rows.items() if row.live}


def _changed(
    request: Request, ids: Iterable[str], invoices: list[InvoiceRow]
) -> Iterator[BillsRow]:
    """Yield the rows to write, so that these subscriptions have the bills of their `invoices`."""
    for id, before in load(request, ids).items():
        row = bills.with_invoices(before, (e for e in invoices if e.subscription_id == id))
        if row != before:
            yield replace(row, version=row.version + 1)


def listed_invoices(request: Request, subscription_id: str) -> list[InvoiceRow]:
    """Read a subscription's newest invoices from Stripe, whether or not their events have come."""
    began_at = request.clock.now()
    return [translate.invoice(e, began_at) for e in request.stripe.invoices_of(subscription_id)]
