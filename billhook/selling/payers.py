"""One Stripe customer through which a user may have bought, and how far it is theirs."""

from datetime import UTC, datetime
from functools import cache
from typing import Any, Literal, Self

from billhook.formats.rows import CustomerRow
from billhook.models import ENDED_STATUSES
from billhook.rules import owners
from billhook.selling.api import together
from billhook.selling.buyer import Buyer, stored_row
from billhook.selling.objects import Customer, Subscription
from billhook.stripe import objects as stripe
from billhook.stripe import translate
from billhook.stripe.translate import id_of

AFTER_ERASURE = "billhook_after_erasure"
"""On the customer of a user who has come back, the time at which their id was erased."""

Role = Literal["own", "link", "other"]
"""`link` is a customer that is known only from a Payment Link, in which anyone can name a user."""


class Payer:
    """Each of its reads is made once, when it is first needed."""

    def __init__(self, buyer: Buyer, id: str, seen: Customer | None = None) -> None:
        """`seen` is the customer, if it has just been read."""
        self.id = id
        self._buyer = buyer
        self._api = buyer.api
        self.customer = cache(lambda: seen or self._customer())
        self.sessions = cache(self._sessions)
        self.subscriptions = cache(self._subscriptions)
        self.paid_invoices = cache(self._paid_invoices)
        self.role = cache(self._role)
        self.predates_erasure = cache(self._predates_erasure)

    @classmethod
    def new(cls, buyer: Buyer, made: Customer) -> Self:
        """Return a customer that has just been made, and so has nothing to read."""
        payer = cls(buyer, made.id, made)
        nothing: Any = list
        payer.sessions = payer.subscriptions = payer.paid_invoices = nothing
        return payer

    def live_subscriptions(self) -> list[Subscription]:
        """Return those that have not ended, from the customer itself if it holds them all."""
        customer = self.customer()
        if not customer:
            return []
        embedded = customer.subscriptions
        page = embedded and stripe.decode(embedded.json, stripe.Page[Subscription])
        found = page.data if page and not page.has_more else self.subscriptions()
        return [each for each in found if each.status not in ENDED_STATUSES]

    def is_users(self, bought: stripe.Session | Subscription | stripe.Invoice) -> bool:
        """Return whether one of the customer's objects is the user's, as the stack would say."""
        buyer = self._buyer
        parent = bought.subscription if isinstance(bought, stripe.Invoice) else None
        if named := buyer.user_of(bought, parent, self.customer()):
            return named == buyer.id
        if any(each.id == bought.id for each in buyer.stored.subscriptions):
            return True
        checkouts = tuple(translate.checkout(each, buyer.key) for each in self.sessions())
        owner = owners.owner(
            owners.Bought(bought.id, datetime.fromtimestamp(bought.created, UTC), None),
            owners.Evidence(None, None, checkouts, searched=True),
        )
        return owner.user_id == buyer.id if owner and owner.user_id else self.role() == "own"

    def _role(self) -> Role:
        buyer, customer = self._buyer, self.customer()
        if not customer or self.predates_erasure():
            return "other"
        if named := buyer.user_of(customer):
            return "own" if named == buyer.id else "other"
        sessions, subscriptions = together(self.sessions, self.subscriptions)
        sessions = [each for each in sessions if each.status == "complete"]
        linked = {id_of(each.subscription) for each in sessions if each.payment_link}
        named_purchases = [
            (each.created, user, each.id in linked or bool(getattr(each, "payment_link", None)))
            for each in (*reversed(sessions), *reversed(subscriptions))
            if (user := buyer.user_of(each) or _reference(each))
        ]
        if not named_purchases:
            return "own"
        _, first_user, _ = min(named_purchases, key=lambda each: each[0])
        if first_user != buyer.id:
            return "other"
        by_link = all(is_link for _, user, is_link in named_purchases if user == buyer.id)
        return "link" if by_link else "own"

    def _predates_erasure(self) -> bool:
        """Return whether the customer is that of an erased person who had the user's id."""
        buyer, customer = self._buyer, self.customer()
        if not (buyer.erased_at and customer):
            return False
        if (customer.metadata or {}).get(AFTER_ERASURE) == buyer.erased_at.isoformat():
            return False
        row = stored_row(buyer.billing, CustomerRow, self._api.account, self.id)
        return customer.created <= buyer.erased_at.timestamp() or bool(row and row.erased)

    def _customer(self) -> Customer | None:
        found = self._api.find(self._api.v1.customers, self.id, Customer, expand=["subscriptions"])
        return None if found is None or found.deleted else found

    def _sessions(self) -> list[stripe.Session]:
        listing = self._api.v1.checkout.sessions.list
        return self._api.all(listing, stripe.Session, customer=self.id, expand=["data.line_items"])

    def _subscriptions(self) -> list[Subscription]:
        listing = self._api.v1.subscriptions.list
        return self._api.all(listing, Subscription, customer=self.id, status="all")

    def _paid_invoices(self) -> list[stripe.Invoice]:
        listing = self._api.v1.invoices.list
        return self._api.all(listing, stripe.Invoice, customer=self.id, status="paid")


def _reference(bought: stripe.Session | Subscription) -> str | None:
    return translate.reference(bought) if isinstance(bought, stripe.Session) else None
