"""Subscriptions: their items, periods, trials and ends. Nothing here makes an invoice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from billhook.simulator.account import objects, periods
from billhook.simulator.account.catalog import Catalog
from billhook.simulator.account.coupons import Coupons
from billhook.simulator.account.invoices import subscription_of
from billhook.simulator.account.objects import ENDED, Metadata
from billhook.simulator.account.payment_methods import PaymentMethods
from billhook.simulator.account.periods import DAY
from billhook.simulator.account.records import BillingMode, Records
from billhook.simulator.events import Json

TRIAL_DAYS = 30
TRIAL_NOTICE = 3 * DAY


@dataclass
class Start:
    """How a subscription begins, beyond its prices."""

    fields: Json = field(default_factory=dict)
    """By their names in Stripe's API, such as `default_payment_method` or `start_date`."""
    items: Sequence[Json] = ()
    """Further fields for each item."""
    offers: Sequence[Json] = ()
    add_ons: Sequence[Json] = ()
    """Line items of one-time prices, for the first invoice."""
    prorate: bool = True
    """Whether to charge for backdated time, and for the time up to a later anchor."""
    prepaid: bool = False
    """Checkout has taken its own total, so pending items and the balance wait for a renewal."""


@dataclass
class Subscriptions:
    records: Records
    catalog: Catalog
    coupons: Coupons
    payment_methods: PaymentMethods
    trial_notices: set[tuple[str, int]] = field(default_factory=set)
    """The trials whose end was announced, each as its subscription and that end."""

    def create_subscription(
        self,
        customer: str,
        *,
        prices: Sequence[str] = ("pro",),
        quantity: int | Sequence[int] = 1,
        status: str = "active",
        metadata: Metadata = None,
        created: int | None = None,
        test_clock: str | None = None,
        trial_days: int | None = None,
        collection_method: str = "charge_automatically",
        billing_mode: BillingMode | None = None,
        start: Start | None = None,
    ) -> str:
        """A subscription made through the API, without its first invoice.

        `prices` are as `price` takes them. `quantity` is that of every item, or one for each.
        Without a `start`, a customer who has no card gets one that works.
        """
        with self.records.dated(created):
            now = self.records.now(customer)
            if start is None:
                self._give_card(customer)
                start = Start()
            trial_end = now + trial_days * DAY if trial_days else start.fields.get("trial_end")
            status = "trialing" if trial_end else status
            subscription = objects.subscription(self.records.world, now, customer, status, metadata)
            subscription["items"] = self.items(subscription, prices, quantity)
        id, items = str(subscription["id"]), subscription["items"]["data"]
        subscription.update(
            billing_mode={"type": billing_mode or self.records.billing_mode},
            collection_method=collection_method,
            currency=items[0]["price"]["currency"],
            discounts=self.coupons.redeem(start.offers, customer, subscription=id),
            test_clock=test_clock or self.records.test_clock_of(customer),
        )
        subscription.update(start.fields)
        for item, fields in zip(items, start.items, strict=False):
            item.update(fields)
        if status == "trialing":
            end = trial_end or now + TRIAL_DAYS * DAY
            subscription.update(trial_start=now, trial_end=end, billing_cycle_anchor=end)
        begins = now
        if subscription["start_date"] < now:
            present = periods.around(
                subscription["billing_cycle_anchor"], items[0]["price"]["recurring"], now
            )
            begins = max(subscription["start_date"], present[0])
        subscription.update(self.period_from(subscription, begins))
        self.records.subscriptions.put(subscription)
        self.records.emit("customer.subscription.created", subscription)
        if trial_end and trial_end - now <= TRIAL_NOTICE:
            self.trial_will_end(id)
        self.catalog.entitle(customer)
        return id

    def update_subscription(
        self,
        /,
        id: str,
        *,
        prices: Sequence[str] | None = None,
        quantity: int | Sequence[int] | None = None,
        **fields: Any,
    ) -> str:
        """Change the prices, the quantities, or any field by its name in Stripe's API.

        It charges nothing. `change_subscription` does.
        """
        subscription = self.records.subscriptions[id]
        if unknown := fields.keys() - subscription.keys():
            raise TypeError(f"A subscription has no field {min(unknown)!r}.")
        if prices is not None or quantity is not None:
            fields["items"] = self.items(subscription, prices, quantity)
        if "metadata" in fields:
            fields["metadata"] = dict(fields["metadata"] or {})
        if fields.get("status") in ENDED:
            fields.setdefault("ended_at", self.records.now(subscription["customer"]))
        was_paused = subscription["status"] == "paused"
        self.records.change("customer.subscription.updated", subscription, **fields)
        if was_paused != (subscription["status"] == "paused"):
            verb = "resumed" if was_paused else "paused"
            self.records.emit(f"customer.subscription.{verb}", subscription)
        self.catalog.entitle(subscription["customer"])
        return id

    def cancel_subscription(
        self, /, id: str, reason: str = "cancellation_requested", **fields: Any
    ) -> str:
        """End a subscription now, and with it its schedule and the collection of its invoices.

        Other reasons are `payment_failed` and `payment_disputed`.
        """
        subscription = self.records.subscriptions[id]
        now = self.records.now(subscription["customer"])
        subscription.update({"status": "canceled", "canceled_at": now, "ended_at": now} | fields)
        details = subscription["cancellation_details"] or objects.cancellation_details(None)
        subscription["cancellation_details"] = details | {"reason": reason}
        for invoice in self.records.invoices.naming(id):
            if invoice["status"] in ("draft", "open") and invoice["auto_advance"]:
                invoice.update(
                    auto_advance=False, automatically_finalizes_at=None, next_payment_attempt=None
                )
                self.records.emit_routine("invoice.updated", invoice)
        self.records.emit("customer.subscription.deleted", subscription)
        self.catalog.entitle(subscription["customer"])
        if schedule := self.records.schedules.get(subscription["schedule"]):
            # Only an end that was planned brings its own `canceled_at`.
            planned = schedule["end_behavior"] == "cancel" and "canceled_at" in fields
            self.finish_schedule(schedule, "completed" if planned else "canceled")
        return id

    def cancel_at_period_end(self, id: str, *, portal: bool = False) -> str:
        """Plan the end. In flexible billing the portal sets only `cancel_at`, and not the flag."""
        subscription = self.records.subscriptions[id]
        flag = not (portal and is_flexible(subscription))
        plan = self.plan_to_end(subscription, period_end(subscription), flag=flag)
        return self.update_subscription(id, **plan)

    def keep_subscription(self, id: str) -> str:
        """Take back a planned end."""
        return self.update_subscription(
            id, **self.plan_to_end(self.records.subscriptions[id], None)
        )

    def plan_to_end(self, subscription: Json, at: int | None, *, flag: bool = False) -> Json:
        """The fields of a subscription that is to end at this time, or not at all."""
        return {
            "cancel_at": at,
            "cancel_at_period_end": flag,
            "canceled_at": self.records.now(subscription["customer"]) if at else None,
            "cancellation_details": objects.cancellation_details(
                "cancellation_requested" if at else None
            ),
        }

    def pause_collection(
        self, id: str, behavior: str | None = "void", *, resumes_at: int | None = None
    ) -> str:
        """Leave renewals `void`, `mark_uncollectible` or `keep_as_draft`. None resumes."""
        pause = {"behavior": behavior, "resumes_at": resumes_at} if behavior else None
        return self.update_subscription(id, pause_collection=pause)

    def trial_will_end(self, id: str) -> str:
        """Send the notice that a trial is about to end."""
        self.trial_notices.add((id, self.records.subscriptions[id]["trial_end"]))
        self.records.emit("customer.subscription.trial_will_end", self.records.subscriptions[id])
        return id

    def method_for(self, invoice: Json) -> str | None:
        """The saved payment method that pays an invoice."""
        subscription = self.records.subscriptions.get(subscription_of(invoice) or "", {})
        return self.payment_methods.default_method(invoice["customer"], invoice, subscription)

    def new_item(self, subscription: Json, price: Json) -> Json:
        """An item that could join a subscription, with the period and quantity of its others."""
        old = subscription["items"]["data"]
        start = old[0]["current_period_start"] if old else subscription["created"]
        seats = next((item["quantity"] for item in old if "quantity" in item), 1)
        item = objects.subscription_item(
            self.records.world, start, subscription["id"], price, seats
        )
        if old and subscription["status"] == "trialing" and subscription["trial_end"]:
            item["current_period_end"] = subscription["trial_end"]
        elif old and objects.period_of(old[0]["price"]) == objects.period_of(price):
            item["current_period_end"] = old[0]["current_period_end"]
        return item

    def _give_card(self, customer: str) -> None:
        """Save a default card without an event. Checkout, unlike this, sets the subscription's."""
        payer = self.records.customers[customer]
        if "deleted" not in payer and not self.payment_methods.default_method(customer):
            default = {
                "default_payment_method": self.payment_methods.create_card(customer=customer)
            }
            payer["invoice_settings"] = payer["invoice_settings"] | default

    def items(
        self, subscription: Json, prices: Sequence[str] | None, quantity: int | Sequence[int] | None
    ) -> Json:
        """The item list after a change. An item whose price stays keeps its id and period."""
        old = subscription["items"]["data"]
        kept = {item["price"]["id"]: item for item in old}
        items = old
        if prices is not None:
            wanted = map(self.catalog.price, prices)
            items = [kept.get(each["id"]) or self.new_item(subscription, each) for each in wanted]
        if quantity is not None:
            seats = [quantity] * len(items) if isinstance(quantity, int) else quantity
            items = [
                item | {"quantity": count} if "quantity" in item else item
                for item, count in zip(items, seats, strict=True)
            ]
        return {**subscription["items"], "data": items}

    def period_from(self, subscription: Json, start: int | None) -> Json:
        """The fields for a period that begins at `start`, or else where the present one ends."""
        cancel_at, follows = subscription["cancel_at"], subscription["cancel_at_period_end"]
        items = []
        for item in subscription["items"]["data"]:
            begins = item["current_period_end"] if start is None else start
            if subscription["status"] == "trialing":
                ends = subscription["trial_end"]
            else:
                every = item["price"]["recurring"]
                opens, ends = periods.around(subscription["billing_cycle_anchor"], every, begins)
                if start is None and opens != begins:  # `update_subscription` left the anchor.
                    ends = periods.after(begins, every)
            if cancel_at and not follows and cancel_at > begins:
                ends = min(ends, cancel_at)
            items.append(item | {"current_period_start": begins, "current_period_end": ends})
        fields = {"items": subscription["items"] | {"data": items}}
        return fields | {"cancel_at": period_end(fields)} if follows else fields

    def lacks_card_to_go_on(self, subscription: Json) -> bool:
        """Whether this is a trial that is set to cancel or pause for want of a card."""
        if subscription["status"] != "trialing" or _without_card(subscription) == "create_invoice":
            return False
        return not self.payment_methods.default_method(subscription["customer"], subscription)

    def stops_without_card(self, stored: Json) -> bool:
        """Cancel or pause a trial that ends with no card, if it is set to. Return whether so."""
        if not self.lacks_card_to_go_on(stored):
            return False
        if _without_card(stored) == "cancel":
            self.cancel_subscription(stored["id"])
        else:
            self.update_subscription(stored["id"], status="paused")
        return True

    def finish_schedule(self, schedule: Json, status: str, **fields: Any) -> None:
        schedule.update(fields, status=status, current_phase=None)
        schedule[f"{status}_at"] = self.records.now(schedule["customer"])
        self.records.emit(f"subscription_schedule.{status}", schedule)


def period_end(subscription: Json) -> int:
    return int(min(item["current_period_end"] for item in subscription["items"]["data"]))


def is_flexible(subscription: Json) -> bool:
    return bool(subscription["billing_mode"]["type"] == "flexible")


def ends_with_period(subscription: Json) -> bool:
    """Whether a subscription is set to end before it would next renew."""
    if cancel_at := subscription["cancel_at"]:
        return bool(cancel_at <= period_end(subscription))
    return bool(subscription["cancel_at_period_end"])


def _without_card(subscription: Json) -> str:
    return str(subscription["trial_settings"]["end_behavior"]["missing_payment_method"])
