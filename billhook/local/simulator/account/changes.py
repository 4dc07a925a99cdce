"""Starting and changing a subscription as the API does: with prorations, and only if it is paid."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from billhook.local.simulator.account import amounts, objects, periods
from billhook.local.simulator.account.cards import UNPAID, Outcome
from billhook.local.simulator.account.dunning import Dunning
from billhook.local.simulator.account.invoices import subscription_of
from billhook.local.simulator.account.periods import HOUR
from billhook.local.simulator.account.records import Declined, Impossible, atomic
from billhook.local.simulator.account.subscriptions import Start, period_end
from billhook.local.simulator.events import Json
from billhook.local.simulator.world import World

TIME_TO_PAY = 23 * HOUR
"""After this, an unpaid first invoice or pending update expires."""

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


class Changes(Dunning):
    def __init__(self, world: World, id: str | None) -> None:
        super().__init__(world, id)
        self._pending: dict[str, Json] = {}
        """For an invoice's id, the fields that its subscription gets once it is paid."""

    @atomic
    def start_subscription(self, /, customer: str, start: Start, payment: str, **what: Any) -> str:
        """Make a subscription and collect its first invoice. `payment` is its `payment_behavior`.

        `what` is as `create_subscription` takes it.
        """
        twin = self.rehearsal(customer)
        tried = twin.subscriptions[twin.create_subscription(customer, start=start, **what)]
        due = twin._bill_first(tried, start)["amount_due"]
        outcome: Outcome | None = "paid"
        if due and tried["collection_method"] == "charge_automatically":
            outcome = None if payment == "default_incomplete" else self._try_card(tried, payment)
        status = "incomplete" if outcome in (None, *UNPAID) else "active"
        id = self.create_subscription(customer, start=start, status=status, **what)
        self.send_first_invoice(id, outcome, start)
        return id

    @atomic
    def change_subscription(self, id: str, change: Change) -> str:
        """Change a subscription, and charge or credit the rest of its period.

        Raises `Impossible`, and changes nothing, if the change needs a payment that cannot be had.
        """
        stored = self.subscriptions[id]
        ends_trial = change.restart and stored["status"] == "trialing"
        if change.payment == "error_if_incomplete" or not ends_trial:
            twin = self.rehearsal(stored["customer"])
            invoice = twin._apply(twin.subscriptions[id], change)
            if invoice and invoice["amount_due"] and _is_charged(twin.subscriptions[id]):
                self._try_card(stored | change.fields, change.payment)
        self._apply(stored, change)
        return id

    @atomic
    def resume_subscription(self, id: str) -> str:
        """Take a subscription out of the status `paused`, with a period that begins now."""
        stored = self.subscriptions[id]
        if stored["status"] != "paused":
            raise Impossible("Only a paused subscription can be resumed.")
        now, outcome = self.now(stored["customer"]), self._try_card(stored, "allow_incomplete")
        self._begin_period(stored, now, outcome, changes={"billing_cycle_anchor": now})
        return id

    @atomic
    def end_subscription(
        self, /, id: str, *, prorate: bool, invoice_now: bool, **fields: Any
    ) -> str:
        """Cancel now. Pending prorations are dropped, unless they are to be billed or added to."""
        stored = self.subscriptions[id]
        customer = stored["customer"]
        if prorate:
            self._prorate(stored, stored["items"]["data"], self.now(customer), -1)
        elif not invoice_now:
            for item in self.pending_items(customer, id):
                if item["proration"]:
                    self.delete_invoice_item(item["id"])
        self.cancel_subscription(id, **fields)
        if invoice_now:
            self._bill_last(stored, "subscription_update")
        return id

    @atomic
    def void_invoice(self, invoice: str) -> str:
        """Void an invoice. An update that waited for it expires."""
        super().void_invoice(invoice)
        if self._pending.pop(invoice, None):
            self._close_pending(self.invoices[invoice], "expired", {})
        return invoice

    def _try_card(self, subscription: Json, payment: str) -> Outcome:
        """How a charge would end. Raises if `payment` does not allow for that."""
        method = self.default_method(subscription["customer"], subscription)
        outcome = self.outcome_of(method, subscription["customer"])
        if outcome == "no_card" and payment != "default_incomplete":
            raise Impossible(NO_CARD, code="resource_missing")
        if outcome == "declined" and payment == "error_if_incomplete":
            raise Declined(self.refusal_of(method))
        if outcome == "action_required" and payment == "error_if_incomplete":
            error = {"type": "card_error", "code": "subscription_payment_intent_requires_action"}
            raise Declined(error, "This payment requires additional user action.")
        return outcome

    def _apply(self, stored: Json, change: Change) -> Json | None:
        """Carry out a change, and return the invoice that it makes, if any."""
        id, customer = stored["id"], stored["customer"]
        now, fields = self.now(customer), dict(change.fields)
        fields["items"] = stored["items"] | {"data": fields.get("items", stored["items"]["data"])}
        if change.offers is not None:
            fields["discounts"] = self.redeem(change.offers, customer, subscription=id)
        if change.restart and stored["status"] == "trialing":
            return self._end_trial_with(stored, fields)
        new_period = self._move_period(stored, fields, now, restart=change.restart)
        if fields["items"] != stored["items"]:
            self._drop_pending(stored)
        prorated = change.proration != "none" and self._prorate_change(
            stored, stored | fields, change.prorated_from or now, new_period
        )
        if not new_period and not (prorated and change.proration == "always_invoice"):
            if any(stored[name] != value for name, value in fields.items()):
                self.update_subscription(id, **fields)
            return None
        share = (0 if fields["status"] == "trialing" else 1) if new_period else None
        invoice = self._bill(stored | fields, "subscription_update", share)
        self._charge_change(stored, fields, invoice, change.payment)
        return invoice

    def _end_trial_with(self, stored: Json, fields: Json) -> Json | None:
        before = stored["latest_invoice"]
        if any(stored[name] != value for name, value in fields.items()):
            self.update_subscription(stored["id"], **fields)
        invoice = self.end_trial(stored["id"], paid=stored["customer"] not in self.declining)
        return self.invoices[invoice] if invoice != (before or "") else None

    def _move_period(self, stored: Json, fields: Json, now: int, *, restart: bool) -> bool:
        """Add to `fields` what they mean for the period. Return whether a new one begins now."""
        after, trial_end = stored | fields, fields.get("trial_end")
        before, price = stored["items"]["data"][0], after["items"]["data"][0]["price"]
        if trial_end:
            fields["billing_cycle_anchor"] = trial_end
        if trial_end and stored["status"] != "trialing":
            fields.update(status="trialing", trial_start=now)
            restart = True
        elif stored["status"] not in ("trialing", "paused"):
            restart |= objects.period_of(before["price"]) != objects.period_of(price)
            if restart:
                fields.update(status="active", billing_cycle_anchor=now)
        if restart or trial_end or "cancel_at" in fields:
            start = now if restart else before["current_period_start"]
            fields |= self._period_from(stored | fields, start)
        return restart

    def _prorate_change(self, before: Json, after: Json, since: int, new_period: bool) -> bool:
        """Credit the items that go and charge for those that come. Return whether any did."""
        old, new = before["items"]["data"], [] if new_period else after["items"]["data"]
        same = {*map(_what_is_billed, old)} & {*map(_what_is_billed, new)}
        gone = [item for item in old if _what_is_billed(item) not in same]
        come = [item for item in new if _what_is_billed(item) not in same]
        return bool(self._prorate(before, gone, since, -1) + self._prorate(after, come, since, 1))

    def _prorate(self, subscription: Json, items: list[Json], since: int, sign: int) -> int:
        """Make an invoice item for the rest of each item's period, and return how many.

        It is of the discounted price, and so is not discounted again.
        """
        if subscription["status"] in ("trialing", "paused"):
            return 0
        currency, held = subscription["currency"], subscription["items"]["data"]
        units = {item["id"]: self.unit_amount(item["price"], currency) for item in held}
        rows = {
            item["id"]: amounts.Row(
                units[item["id"]] * item.get("quantity", 0), item["price"]["product"]
            )
            for item in held
        }
        coupons = self._coupons_of(self._running_at(subscription["discounts"], since))
        amounts.take_off([each for each in coupons if each["duration"] != "once"], [*rows.values()])
        due = [
            item for item in items if rows[item["id"]].amount and since < item["current_period_end"]
        ]
        for item in due:
            price, ends = item["price"], item["current_period_end"]
            begins = max(since, item["current_period_start"])
            share = periods.share(
                subscription["billing_cycle_anchor"], price["recurring"], begins, ends
            )
            details = {"subscription": subscription["id"], "subscription_item": item["id"]}
            name = self.products[price["product"]]["name"]
            self.create_invoice_item(
                subscription["customer"],
                sign * amounts.rounded(rows[item["id"]].net * share),
                currency,
                description=f"{'Remaining' if sign > 0 else 'Unused'} time on {name}",
                discountable=False,
                parent={"type": "subscription_details", "subscription_details": details},
                period={"start": begins, "end": ends},
                pricing=objects.pricing(price, units[item["id"]]),
                proration=True,
                quantity=item["quantity"],
                tax_rates=item["tax_rates"],
            )
        return len(due)

    def _charge_change(self, stored: Json, fields: Json, invoice: Json, payment: str) -> None:
        customer = stored["customer"]
        method = self.default_method(customer, stored | fields)
        outcome = self.outcome_of(method, customer)
        needs_payment = invoice["amount_due"] and _is_charged(stored | fields)
        if needs_payment and payment == "default_incomplete":
            self._finalize(invoice)
            unpaid = {"latest_invoice": invoice["id"], "status": "past_due"}
            self.update_subscription(stored["id"], **fields | unpaid)
        elif needs_payment and payment == "pending_if_incomplete" and outcome != "paid":
            self._finalize(invoice)
            self._hold(stored, fields, invoice)
            self._collect(invoice, outcome, last=True, method=method)
        else:
            self._charge(stored, fields, invoice, outcome)

    def _hold(self, stored: Json, fields: Json, invoice: Json) -> None:
        """Keep a change back until its invoice is paid."""
        held = {name: value for name, value in fields.items() if stored[name] != value}
        if "metadata" in held:
            held["metadata"] = _difference(stored["metadata"], held["metadata"])
        self._pending[invoice["id"]] = held | {"items": fields["items"]}
        pending = {
            "billing_cycle_anchor": fields.get("billing_cycle_anchor"),
            "expires_at": min(invoice["created"] + TIME_TO_PAY, period_end(stored)),
            "metadata": held.get("metadata"),
            "subscription_items": fields["items"]["data"],
            "trial_end": fields.get("trial_end"),
        }
        self.update_subscription(stored["id"], latest_invoice=invoice["id"], pending_update=pending)

    def _counts_for_status(self, invoice: Json) -> bool:
        return invoice["id"] not in self._pending and super()._counts_for_status(invoice)

    def _pending_invoice(self, subscription: Json) -> str | None:
        waiting = (id for id in self._pending if id in self.invoices)
        mine = (id for id in waiting if subscription_of(self.invoices[id]) == subscription["id"])
        return next(mine, None)

    def _drop_pending(self, subscription: Json) -> None:
        """Void the invoice of a pending update that a newer change or period has overtaken."""
        if subscription["pending_update"] and (invoice := self._pending_invoice(subscription)):
            self.void_invoice(invoice)

    def _begin_period(self, stored: Json, *args: Any, **kwargs: Any) -> None:
        self._drop_pending(stored)
        super()._begin_period(stored, *args, **kwargs)

    def _reward_payment(self, subscription: Json, invoice: Json, method: str | None) -> None:
        if fields := self._pending.pop(invoice["id"], None):
            merged = subscription["metadata"] | fields.get("metadata", {})
            fields = fields | {"metadata": {key: value for key, value in merged.items() if value}}
            fields["discounts"] = self._left_after(subscription | fields, invoice)
            if subscription["cancel_at_period_end"]:
                fields["cancel_at"] = period_end(fields)
            self._close_pending(invoice, "applied", fields)
        super()._reward_payment(subscription, invoice, method)

    def _close_pending(self, invoice: Json, verb: str, fields: Json) -> None:
        subscription = self.subscriptions[subscription_of(invoice) or ""]
        if subscription["status"] not in objects.ENDED:
            self.update_subscription(subscription["id"], pending_update=None, **fields)
            self.emit(f"customer.subscription.pending_update_{verb}", subscription)


def _is_charged(subscription: Json) -> bool:
    automatic = subscription["collection_method"] == "charge_automatically"
    return automatic and not subscription["pause_collection"]


def _difference(old: Json, new: Json) -> Json:
    """The metadata that turns `old` into `new`. An empty value removes a key."""
    return {key: new.get(key, "") for key in old | new if old.get(key) != new.get(key)}


def _what_is_billed(item: Json) -> tuple[object, ...]:
    return item["id"], item["price"]["id"], item.get("quantity"), item["current_period_end"]
