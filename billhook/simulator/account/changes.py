"""Starting and changing a subscription as the API does: with prorations, and only if it is paid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from billhook.simulator.account import objects
from billhook.simulator.account.cards import UNPAID, Outcome
from billhook.simulator.account.coupons import Coupons
from billhook.simulator.account.dunning import Dunning
from billhook.simulator.account.invoices import Invoices
from billhook.simulator.account.invoicing import Invoicing
from billhook.simulator.account.payment_methods import PaymentMethods
from billhook.simulator.account.pending_updates import PendingUpdates
from billhook.simulator.account.periods import DAY, HOUR
from billhook.simulator.account.phases import Phases
from billhook.simulator.account.prorations import Prorations, Span
from billhook.simulator.account.records import Declined, Impossible, Records, TooOften
from billhook.simulator.account.subscriptions import Start, Subscriptions, is_flexible, period_end
from billhook.simulator.events import Json

INVOICE_LIMITS = {"minute": (10, 60), "day": (20, DAY)}
"""How many invoices a subscription can get in so many seconds."""
QUANTITY_CHANGES_AN_HOUR = 200

NO_CARD = "This customer has no attached payment source or default payment method."


@dataclass(frozen=True)
class Change:
    fields: Json = field(default_factory=dict)
    """The subscription's new fields. `items` is a plain list."""
    offers: Sequence[Json] | None = None
    """What replaces its discounts."""
    proration: str = "create_prorations"
    prorated_from: int | None = None
    payment: str = "allow_incomplete"
    restart: bool = False
    """Whether a new period begins now. That also ends a trial."""


@dataclass
class Changes:
    records: Records
    coupons: Coupons
    payment_methods: PaymentMethods
    invoices: Invoices
    subscriptions: Subscriptions
    phases: Phases
    prorations: Prorations
    invoicing: Invoicing
    pending_updates: PendingUpdates
    dunning: Dunning
    rehearsal: Callable[[str], "Changes"]
    """Gives this part of a copy of the account, as one customer sees it."""
    _quantity_changes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """For a subscription's id, the times of those in the last hour."""

    def start_subscription(self, /, customer: str, start: Start, payment: str, **what: Any) -> str:
        """Make a subscription and collect its first invoice. `payment` is its `payment_behavior`.

        `what` is as `create_subscription` takes it.
        """
        twin = self.rehearsal(customer)
        id = twin.subscriptions.create_subscription(customer, start=start, **what)
        tried = twin.records.subscriptions[id]
        due = twin.invoicing.bill_first(tried, start)["amount_due"]
        outcome: Outcome | None = "paid"
        if due and tried["collection_method"] == "charge_automatically":
            outcome = None if payment == "default_incomplete" else self.try_card(tried, payment)
        status = "incomplete" if outcome in (None, *UNPAID) else "active"
        id = self.subscriptions.create_subscription(customer, start=start, status=status, **what)
        self.invoicing.send_first_invoice(id, outcome, start)
        return id

    def change_subscription(self, id: str, change: Change) -> str:
        """Make a change directly. The next phase of a schedule will overwrite it."""
        self.make_change(id, change)
        self.phases.split_phase(self.records.subscriptions[id])
        return id

    def make_change(self, id: str, change: Change) -> None:
        """Change a subscription, and charge or credit the rest of its period.

        Raises `Impossible`, and changes nothing, if the change needs a payment that cannot be had.
        """
        stored = self.records.subscriptions[id]
        if change.payment == "pending_if_incomplete":
            self.pending_updates.check_can_wait(stored)
        twin = self.rehearsal(stored["customer"])
        if invoice := twin.rehearse_change(id, change):
            self._check_invoice_limits(stored)
            # A trial can be ended without a card, which leaves its invoice unpaid.
            lenient = stored["status"] == "trialing" and change.payment != "error_if_incomplete"
            if (
                invoice["amount_due"]
                and _is_charged(twin.records.subscriptions[id])
                and not lenient
            ):
                self.try_card(stored | change.fields, change.payment)
        self._count_quantity_change(stored, change)
        self.apply(stored, change)

    def change_plan(self, id: str, prices: Sequence[str] | None, quantity: int | None) -> str:
        """Replace the prices or the quantities, and invoice the difference at once."""
        items = self.subscriptions.items(self.records.subscriptions[id], prices, quantity)["data"]
        return self.change_subscription(id, Change({"items": items}, proration="always_invoice"))

    def rehearse_change(self, id: str, change: Change) -> Json | None:
        """On a `rehearsal`, make a change whatever its payment does, and return its invoice."""
        return self.apply(self.records.subscriptions[id], change)

    def end_subscription(
        self, /, id: str, *, prorate: bool, invoice_now: bool, **fields: Any
    ) -> str:
        """Cancel now. Pending prorations are dropped, unless they are to be billed or added to."""
        stored = self.records.subscriptions[id]
        customer = stored["customer"]
        if prorate:
            self.prorations.credit_rest(stored, stored["items"]["data"], self.records.now(customer))
        elif not invoice_now:
            for item in self.invoices.pending_items(customer, id):
                if item["proration"]:
                    self.invoices.delete_invoice_item(item["id"])
        self.subscriptions.cancel_subscription(id, **fields)
        if invoice_now:
            self.invoicing.bill_last(stored, "subscription_update")
        return id

    def _check_invoice_limits(self, subscription: Json) -> None:
        now = self.records.now(subscription["customer"])
        made = self.records.invoices.naming(subscription["id"])
        # Tests pass a period's end without passing time, so renewals do not count.
        times = [each["created"] for each in made if each["billing_reason"] != "subscription_cycle"]
        for name, (most, seconds) in INVOICE_LIMITS.items():
            if sum(at > now - seconds for at in times) >= most:
                raise TooOften(f"A subscription can get at most {most} new invoices a {name}.")

    def _count_quantity_change(self, subscription: Json, change: Change) -> None:
        held = {item["id"]: item.get("quantity") for item in subscription["items"]["data"]}
        seats = {item["id"]: item.get("quantity") for item in change.fields.get("items", ())}
        if all(held[id] == seats[id] for id in held.keys() & seats.keys()):
            return
        id, now = subscription["id"], self.records.now(subscription["customer"])
        recent = [at for at in self._quantity_changes.get(id, ()) if at > now - HOUR]
        if len(recent) >= (most := QUANTITY_CHANGES_AN_HOUR):
            raise TooOften(f"A subscription's quantity can change at most {most} times an hour.")
        self._quantity_changes[id] = (*recent, now)

    def try_card(self, subscription: Json, payment: str) -> Outcome:
        """How a charge would end. Raises if `payment` does not allow for that."""
        method = self.payment_methods.default_method(subscription["customer"], subscription)
        outcome = self.payment_methods.outcome_of(method, subscription["customer"])
        if outcome == "no_card" and payment != "default_incomplete":
            raise Impossible(NO_CARD, code="resource_missing")
        if outcome == "declined" and payment == "error_if_incomplete":
            raise Declined(self.payment_methods.refusal_of(method))
        if outcome == "action_required" and payment == "error_if_incomplete":
            error = {"type": "card_error", "code": "subscription_payment_intent_requires_action"}
            raise Declined(error, "This payment requires additional user action.")
        return outcome

    def apply(self, stored: Json, change: Change) -> Json | None:
        """Carry out a change, and return the invoice that it makes, if any."""
        id, customer = stored["id"], stored["customer"]
        now, fields = self.records.now(customer), dict(change.fields)
        fields["items"] = stored["items"] | {"data": fields.get("items", stored["items"]["data"])}
        if change.offers is not None:
            fields["discounts"] = self.coupons.redeem(change.offers, customer, subscription=id)
        ends_trial = change.restart and stored["status"] == "trialing"
        if ends_trial and self.subscriptions.lacks_card_to_go_on(stored | fields):
            self._update_if_changed(stored, fields)
            stored.update(trial_end=now, billing_cycle_anchor=now)
            self.subscriptions.stops_without_card(stored)
            self.subscriptions.trial_will_end(id)
            return None
        since = change.prorated_from or now
        new_period = self._move_period(stored, fields, since, restart=change.restart)
        if fields["items"] != stored["items"]:
            self.pending_updates.drop_pending(stored)
        after, billed = stored | fields, self.prorations.billed.get(id, ())
        if change.proration == "none":
            prorations = []
        elif change.restart and not new_period:
            # The old period's credit and debit cancel out, which leaves the added time.
            prorations = self.prorations.debit_rest(
                after, after["items"]["data"], period_end(stored)
            )
        else:
            prorations = self.prorations.prorate_change(stored, after, since, debit=not new_period)
        if not new_period and not (prorations and change.proration == "always_invoice"):
            self._update_if_changed(stored, fields)
            return None
        share = (0 if after["status"] == "trialing" else 1) if new_period else None
        takes_all = change.payment != "pending_if_incomplete" and (new_period or is_flexible(after))
        pending = None if takes_all else prorations
        invoice = self.invoicing.bill(after, "subscription_update", share, pending=pending)
        self._charge_change(stored, fields, invoice, change.payment, billed)
        if ends_trial and stored["status"] != "trialing":
            self.subscriptions.trial_will_end(id)
        return invoice

    def _update_if_changed(self, stored: Json, fields: Json) -> None:
        if any(stored[name] != value for name, value in fields.items()):
            self.subscriptions.update_subscription(stored["id"], **fields)

    def _move_period(self, stored: Json, fields: Json, since: int, *, restart: bool) -> bool:
        """Add to `fields` what they mean for the period. Return whether a new one is billed."""
        now, status = self.records.now(stored["customer"]), stored["status"]
        old, new = stored["items"]["data"], fields["items"]["data"]
        other_interval = objects.period_of(old[0]["price"]) != objects.period_of(new[0]["price"])
        start: int | None = None
        new_period: bool
        if trial_end := fields.get("trial_end"):
            fields["billing_cycle_anchor"], start = trial_end, old[0]["current_period_start"]
            if new_period := status != "trialing":
                first = None if is_flexible(stored) else stored["trial_start"]
                fields.update(status="trialing", trial_start=first or now)
        elif status in ("trialing", "paused"):
            if new_period := restart:
                fields.update(status="active", trial_end=now, billing_cycle_anchor=now)
        elif is_flexible(stored):
            new_period = restart and _prices_and_seats(old) != _prices_and_seats(new)
            if restart:
                fields["billing_cycle_anchor"], start = now, now
            elif other_interval:
                start = since
        else:
            begins_to_cost = _is_free(old) and not _is_free(new)
            if new_period := restart or other_interval or begins_to_cost:
                fields["billing_cycle_anchor"] = now
        if new_period:
            fields.setdefault("status", "active")
            start = now
        if start or "cancel_at" in fields:
            fields |= self.subscriptions.period_from(
                stored | fields, start or old[0]["current_period_start"]
            )
        return new_period

    def _charge_change(
        self, stored: Json, fields: Json, invoice: Json, payment: str, billed: tuple[Span, ...]
    ) -> None:
        customer = stored["customer"]
        method = self.payment_methods.default_method(customer, stored | fields)
        outcome = self.payment_methods.outcome_of(method, customer)
        needs_payment = invoice["amount_due"] and _is_charged(stored | fields)
        if needs_payment and payment == "default_incomplete":
            self.invoices.finalize(invoice)
            unpaid = {"latest_invoice": invoice["id"], "status": "past_due"}
            self.subscriptions.update_subscription(stored["id"], **fields | unpaid)
        elif needs_payment and payment == "pending_if_incomplete" and outcome != "paid":
            self.invoices.finalize(invoice)
            self.pending_updates.hold(stored, fields, invoice, billed)
            self.invoices.collect(invoice, outcome, last=True, method=method)
        else:
            self.dunning.charge(stored, fields, invoice, outcome)
            if invoice["status"] == "paid":
                self.dunning.count_as_paid(invoice, {})


def _is_charged(subscription: Json) -> bool:
    automatic = subscription["collection_method"] == "charge_automatically"
    return automatic and not subscription["pause_collection"]


def _is_free(items: list[Json]) -> bool:
    return not any(item["price"]["unit_amount"] and item.get("quantity", 1) for item in items)


def _prices_and_seats(items: list[Json]) -> list[tuple[str, int | None]]:
    return [(item["price"]["id"], item.get("quantity")) for item in items]
