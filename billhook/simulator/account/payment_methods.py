"""Saved cards and bank accounts, and which of them pays."""

import time
from dataclasses import dataclass, field
from typing import Any

from billhook.simulator.account import objects
from billhook.simulator.account.cards import CARDS, SLOW_DEBIT, Card, Debit, Outcome
from billhook.simulator.account.records import Declined, Impossible, Records
from billhook.simulator.events import Json

_DEFAULT = "default_payment_method"
# The declines that have an error code of their own.
_CODES = ("authentication_required", "expired_card", "incorrect_cvc", "processing_error")


@dataclass
class PaymentMethods:
    records: Records
    behind: dict[str, Card | Debit] = field(default_factory=dict)
    _detached: set[str] = field(default_factory=set)

    def create_card(
        self, /, card: Card = CARDS["visa"], customer: str | None = None, **fields: Any
    ) -> str:
        """A PaymentMethod for a test card. Given a customer, it is theirs without an event."""
        return self._new_method("card", self._face_of(card), card, customer=customer, **fields)

    def create_debit(
        self, /, iban: str = "DE89370400440532013000", debit: Debit = SLOW_DEBIT, **fields: Any
    ) -> str:
        details = {"country": iban[:2], "last4": iban[-4:]}
        return self._new_method("sepa_debit", details, debit, **fields)

    def create_source(self, card: Card, customer: str) -> str:
        """A card saved in the way that came before PaymentMethods."""
        id = self.records.world.spare_id("card")
        self.behind[id] = card
        face = self._face_of(card) | {"brand": card.brand.capitalize()}
        return self.records.sources.put({"id": id, "object": "card", "customer": customer, **face})

    def check_usable(self, method: str, customer: str | None) -> None:
        """Raise `Impossible` unless a payment method is this customer's, or is still nobody's."""
        if method in self._detached:
            raise Impossible(f"{method} was detached, and cannot be used again.")
        if self.records.payment_methods[method]["customer"] not in (None, customer):
            raise Impossible(f"{method} has already been attached to a customer.")

    def check_attachable(self, method: str, customer: str | None) -> None:
        """Raise what Stripe would if this customer, or a new one, saved the payment method."""
        self.check_usable(method, customer)
        if isinstance(card := self.behind[method], Card) and not card.attaches:
            raise Declined(decline_of(card))

    def attach(self, method: str, customer: str) -> str:
        """Save a payment method. That does not make it the default."""
        self.check_attachable(method, customer)
        if not (stored := self.records.payment_methods[method])["customer"]:
            stored["customer"] = customer
            self.records.payment_methods.put(stored)
            self.records.emit_routine("payment_method.attached", stored)
        return method

    def detach(self, method: str) -> str:
        """Remove a payment method for good, also from where it is the default."""
        stored = self.records.payment_methods[method]
        if not (id := stored["customer"]):
            raise Impossible(f"{method} is not attached to a customer.")
        self._detached.add(method)
        self.records.change("payment_method.detached", stored, customer=None)
        customer = self.records.customers[id]
        if (settings := customer.get("invoice_settings", {})).get(_DEFAULT) == method:
            self.records.change(
                "customer.updated", customer, invoice_settings=settings | {_DEFAULT: None}
            )
        for subscription in self.records.subscriptions.naming(id):
            if subscription[_DEFAULT] == method and subscription["status"] not in objects.ENDED:
                self.records.change(
                    "customer.subscription.updated", subscription, **{_DEFAULT: None}
                )
        return method

    def default_method(self, customer: str, *holders: Json) -> str | None:
        """What pays: the default of the first invoice or subscription with one, or the payer's."""
        payer = self.records.customers[customer]
        named = [each.get(_DEFAULT) for each in (*holders, payer.get("invoice_settings", {}))]
        usable = (id for id in named if id and id not in self._detached)
        return next(usable, None) or payer.get("default_source")

    def outcome_of(self, method: str | None, customer: str | None = None) -> Outcome:
        """How a charge would end. Name the customer to have `declining` count."""
        if method is None:
            return "no_card"
        if customer in self.records.declining:
            return "declined"
        behind = self.behind[method]
        return behind.outcome if isinstance(behind, Card) else "processing"

    def refusal_of(self, method: str | None) -> Json:
        """The error for a declined charge. A card that was told to fail has no funds."""
        card = self.behind.get(method or "")
        if isinstance(card, Card) and card.outcome == "declined":
            return decline_of(card)
        return decline_of(CARDS["chargeDeclinedInsufficientFunds"])

    def _new_method(self, type: str, details: Json, behind: Card | Debit, **fields: Any) -> str:
        id = self.records.world.spare_id("pm")
        self.behind[id] = behind
        method = objects.common(self.records.world, "payment_method", id, self.records.now())
        billing = {"address": None, "email": None, "name": None, "phone": None}
        method |= {"billing_details": billing, "customer": None, "type": type, type: details}
        return self.records.payment_methods.put(method | fields)

    def _face_of(self, card: Card) -> Json:
        today = time.gmtime(self.records.now())
        expiry = {"exp_month": today.tm_mon, "exp_year": today.tm_year + 1}
        return {"brand": card.brand, "last4": card.number[-4:], **expiry}


def decline_of(card: Card) -> Json:
    code = card.decline if card.decline in _CODES else "card_declined"
    return {"type": "card_error", "code": code, "decline_code": card.decline}
