"""`billhook sync`: read one user from Stripe now.

`Billing.sync_user` reads the customers that billhook knows of. Stripe cannot list by user, so for
purchases whose every webhook was lost, this also goes through the account's newest ones.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Annotated, Any

from cyclopts import Parameter, validators

from billhook.cli.exits import NEEDS_ATTENTION, OK
from billhook.cli.output import note, progress, say, show_json, show_table
from billhook.cli.target import NO_FLAGS, Common, Target, find
from billhook.cli.typed import Account, UserId
from billhook.client import Billing
from billhook.errors import BillhookError, StripeNotFound
from billhook.formats.messages import Message
from billhook.formats.routes import COLLECTIONS, ObjectKind
from billhook.models import Access
from billhook.stripe.api import Scope
from billhook.stripe.objects import Brief
from billhook.stripe.translate import id_of
from billhook.system.clock import Clock

SEARCHED: dict[ObjectKind, str] = {"subscription": "all", "session": "complete"}
"""The lists in which a user is looked for, each with its `status` filter."""
INVOICES_PER_CUSTOMER = 10
TIMEOUT_SECONDS = 60
POLL_SECONDS = 0.5


def sync(
    user: UserId,
    /,
    *,
    account: Account = None,
    limit: Annotated[int, Parameter(validator=validators.Number(gt=0, lte=10**9))] = 2000,
    common: Common = NO_FLAGS,
) -> int:
    """Read a user from Stripe now, also one whose webhooks were all lost.

    What billhook had missed is stored and announced, so your handlers run. It exits with 3 if
    neither billhook nor Stripe knows the user.

    Parameters
    ----------
    user
        The user's id in your app.
    limit
        Look for the user in this many of Stripe's newest subscriptions, and as many Checkouts.
    """
    target = find(common)
    syncer = UserSync(target, user, account)
    before = syncer.billing.user(user, account=account)
    # First, so that what billhook knows of is fixed even if the search fails.
    syncer.billing.sync_user(user, account=account)
    found = syncer.search(limit)
    syncer.store(found)
    after = syncer.billing.user(user, account=account)

    if common.json:
        show_json(
            {
                "user_id": user,
                "before": before,
                "after": after,
                "subscription_ids": [*found.subscriptions],
                "order_ids": found.order_ids,
                "searched_all": found.searched_all,
            }
        )
    else:
        _show(user, before, after, found)
    if not found.searched_all:
        note(f"Only the newest {limit} subscriptions and Checkouts were searched. Raise --limit.")
    if after.purchases:
        note(
            "A refund or dispute of a lifetime purchase was not looked for. If its webhook was "
            f"lost, run {target.command('reconcile')}."
        )
    if after.known or found.subscriptions or found.order_ids:
        return OK
    note(
        f"Nothing that was read names {user!r}. Check the id, and pass --account for a connected "
        f"account. To give a customer its user, run {target.command('link FILE')}."
    )
    return NEEDS_ATTENTION


class _Named(Brief, frozen=True, kw_only=True):
    """What is needed here of a subscription, a Checkout session or an invoice."""

    mode: str | None = None
    client_reference_id: str | None = None
    customer: str | Brief | None = None
    subscription: str | None = None


@dataclass
class Found:
    """What in Stripe names the user. Whose each thing really is, the stack decides."""

    subscriptions: dict[str, str] = field(default_factory=dict)
    """Each one's customer, by its id."""
    order_ids: list[str] = field(default_factory=list)
    searched_all: bool = True


class UserSync:
    def __init__(self, target: Target, user_id: str, account: str | None) -> None:
        self.billing = Billing(target.deployment.state_table, session=target.session)
        self._target = target
        self._user_id = user_id
        self._account = account
        self._stripe = target.stripe()

    def search(self, limit: int) -> Found:
        """Look for the user in the account's newest subscriptions and completed Checkouts."""
        found = Found()
        with progress("Searching Stripe") as advance:
            for kind, status in SEARCHED.items():
                listed = self._list(COLLECTIONS[kind], status=status, expand=["data.customer"])
                for each in islice(listed, limit):
                    advance(1)
                    if not self._names_user(each):
                        continue
                    subscription_id = each.id if kind == "subscription" else each.subscription
                    if subscription_id and each.customer:
                        found.subscriptions[subscription_id] = id_of(each.customer)
                    elif each.mode == "payment":
                        found.order_ids.append(each.id)
                found.searched_all &= next(listed, None) is None
        return found

    def store(self, found: Found) -> None:
        """Have the stack read whatever of the user's it lacks, and their newest invoices."""
        billing, account = self.billing, self._account
        with progress("Syncing"):
            self._repair(found.subscriptions)
            for id in found.order_ids:
                order = billing.order(id, account=account)
                if not order or order.status == "pending":
                    billing.sync_checkout(id, account=account)
            # An order can have shown one more customer to be theirs.
            known = billing.sync_user(self._user_id, account=account).customer_ids
            for invoice in self._newest_invoices({*known, *found.subscriptions.values()}):
                stored = billing.invoice(invoice.id, account=account)
                if invoice.status not in ("draft", stored and stored.status):
                    billing.sync_invoice(invoice.id, account=account)

    def _names_user(self, named: _Named) -> bool:
        holders = [named, named.customer] if isinstance(named.customer, Brief) else [named]
        key = self._target.deployment.user_id_key
        names = [(holder.metadata or {}).get(key, "") for holder in holders]
        return self._user_id in map(str.strip, [*names, named.client_reference_id or ""])

    def _repair(self, subscriptions: dict[str, str]) -> None:
        """Queue a sync of each customer with a subscription that is not the user's yet; wait."""
        repairs = {}
        for id, customer_id in subscriptions.items():
            stored = self.billing.subscription(id, account=self._account)
            if not stored or stored.user_id != self._user_id:
                repairs[customer_id] = Message.repair(self._account, customer_id, id, Clock().now())
        for repair in repairs.values():
            self._target.queue.send(repair, delay_seconds=0)
        for repair in repairs.values():
            self._wait_for(repair)

    def _wait_for(self, repair: Message) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            row = self._target.store.log.event(self._account, repair.event_id)
            if row and row.processed_at:
                return
            if time.monotonic() > deadline:
                why = row.errors[-1].detail if row and row.errors else "It is still in the queue."
                raise BillhookError(
                    f"{repair.object_id} was found, but is not stored yet. {why} The stack goes on "
                    f"trying. Check it with {self._target.command('doctor')}."
                )
            time.sleep(POLL_SECONDS)

    def _newest_invoices(self, customer_ids: Iterable[str]) -> Iterator[_Named]:
        for id in sorted(customer_ids):
            # Whether Stripe lists those of a deleted customer is not documented.
            with suppress(StripeNotFound):
                listed = self._list(
                    COLLECTIONS["invoice"], customer=id, limit=INVOICES_PER_CUSTOMER
                )
                yield from islice(listed, INVOICES_PER_CUSTOMER)

    def _list(self, path: str, **params: Any) -> Iterator[_Named]:
        for page in self._stripe.pages(_Named, path, Scope(self._account), **params):
            yield from page.data


def _show(user: str, before: Access, after: Access, found: Found) -> None:
    since = "as before" if after.active == before.active else "as of this sync"
    say(f"{user} has {'access' if after else 'no access'}, {since}.")
    rows = [
        (each.id, each.status, ", ".join(item.lookup_key or item.price_id for item in each.items))
        for each in after.subscriptions
    ]
    rows += [(p.order_id, "for life", p.lookup_key or p.price_id) for p in after.purchases]
    if rows:
        show_table(("Holds", "Status", "Price"), rows)
    if ids := [*found.subscriptions, *found.order_ids]:
        say("Named in Stripe by:", ", ".join(ids))
