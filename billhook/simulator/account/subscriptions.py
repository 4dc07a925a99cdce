"""Subscriptions: their items, trials, renewals and ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal

from billhook.simulator.account import objects, periods
from billhook.simulator.account.cards import UNPAID, Outcome
from billhook.simulator.account.invoices import Invoices, subscription_of
from billhook.simulator.account.objects import ENDED, Metadata
from billhook.simulator.account.periods import DAY
from billhook.simulator.account.records import atomic
from billhook.simulator.events import Json
from billhook.simulator.world import World

TRIAL_DAYS = 30
TRIAL_NOTICE = 3 * DAY

BillingMode = Literal["classic", "flexible"]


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


class Subscriptions(Invoices):
    def __init__(self, world: World, id: str | None) -> None:
        super().__init__(world, id)
        self.billing_mode: BillingMode = "flexible"
        """That of new subscriptions which ask for none."""
        self.draft_seconds = 0
        """How long a renewal is a draft before its card is charged. In Stripe, 1 to 72 hours."""

    @atomic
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
        with self.dated(created):
            now = self.now(customer)
            if start is None:
                self._give_card(customer)
                start = Start()
            trial_end = now + trial_days * DAY if trial_days else start.fields.get("trial_end")
            status = "trialing" if trial_end else status
            subscription = objects.subscription(self.world, now, customer, status, metadata)
            subscription["items"] = self._items(subscription, prices, quantity)
        id, items = str(subscription["id"]), subscription["items"]["data"]
        subscription.update(
            billing_mode={"type": billing_mode or self.billing_mode},
            collection_method=collection_method,
            currency=items[0]["price"]["currency"],
            discounts=self.redeem(start.offers, customer, subscription=id),
            test_clock=test_clock or self._test_clock_of(customer),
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
        subscription.update(self._period_from(subscription, begins))
        self.subscriptions.put(subscription)
        self.emit("customer.subscription.created", subscription)
        if trial_end and trial_end - now <= TRIAL_NOTICE:
            self.trial_will_end(id)
        self._entitle(customer)
        return id

    @atomic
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
        subscription = self.subscriptions[id]
        if unknown := fields.keys() - subscription.keys():
            raise TypeError(f"A subscription has no field {min(unknown)!r}.")
        if prices is not None or quantity is not None:
            fields["items"] = self._items(subscription, prices, quantity)
        if "metadata" in fields:
            fields["metadata"] = dict(fields["metadata"] or {})
        if fields.get("status") in ENDED:
            fields.setdefault("ended_at", self.now(subscription["customer"]))
        was_paused = subscription["status"] == "paused"
        self._change("customer.subscription.updated", subscription, **fields)
        if was_paused != (subscription["status"] == "paused"):
            verb = "resumed" if was_paused else "paused"
            self.emit(f"customer.subscription.{verb}", subscription)
        self._entitle(subscription["customer"])
        return id

    @atomic
    def send_first_invoice(
        self, id: str, outcome: Outcome | None = "paid", start: Start | None = None
    ) -> str:
        """Bill the first period of a subscription from `create_subscription`, and collect it.

        Without an outcome, nothing is charged yet.
        """
        subscription = self.subscriptions[id]
        invoice = self._bill_first(subscription, start or Start())
        self._finalize(invoice)
        if not invoice["amount_due"]:
            self._collect(invoice, "paid")
        elif outcome and invoice["collection_method"] == "charge_automatically":
            self._collect(invoice, outcome, last=True, method=self.method_for(invoice))
        return str(invoice["id"])

    @atomic
    def cancel_subscription(
        self, /, id: str, reason: str = "cancellation_requested", **fields: Any
    ) -> str:
        """End a subscription now, and with it the collection of its invoices.

        Other reasons are `payment_failed` and `payment_disputed`.
        """
        subscription = self.subscriptions[id]
        now = self.now(subscription["customer"])
        subscription.update({"status": "canceled", "canceled_at": now, "ended_at": now} | fields)
        details = subscription["cancellation_details"] or objects.cancellation_details(None)
        subscription["cancellation_details"] = details | {"reason": reason}
        for invoice in self.invoices.naming(id):
            if invoice["status"] in ("draft", "open") and invoice["auto_advance"]:
                invoice.update(
                    auto_advance=False, automatically_finalizes_at=None, next_payment_attempt=None
                )
                self._emit_routine("invoice.updated", invoice)
        self.emit("customer.subscription.deleted", subscription)
        self._entitle(subscription["customer"])
        return id

    @atomic
    def cancel_at_period_end(self, id: str, *, portal: bool = False) -> str:
        """Plan the end. In flexible billing the portal sets only `cancel_at`, and not the flag."""
        subscription = self.subscriptions[id]
        flag = not (portal and is_flexible(subscription))
        plan = self.plan_to_end(subscription, period_end(subscription), flag=flag)
        return self.update_subscription(id, **plan)

    @atomic
    def keep_subscription(self, id: str) -> str:
        """Take back a planned end."""
        return self.update_subscription(id, **self.plan_to_end(self.subscriptions[id], None))

    def plan_to_end(self, subscription: Json, at: int | None, *, flag: bool = False) -> Json:
        """The fields of a subscription that is to end at this time, or not at all."""
        return {
            "cancel_at": at,
            "cancel_at_period_end": flag,
            "canceled_at": self.now(subscription["customer"]) if at else None,
            "cancellation_details": objects.cancellation_details(
                "cancellation_requested" if at else None
            ),
        }

    @atomic
    def pause_collection(
        self, id: str, behavior: str | None = "void", *, resumes_at: int | None = None
    ) -> str:
        """Leave renewals `void`, `mark_uncollectible` or `keep_as_draft`. None resumes."""
        pause = {"behavior": behavior, "resumes_at": resumes_at} if behavior else None
        return self.update_subscription(id, pause_collection=pause)

    @atomic
    def trial_will_end(self, id: str) -> str:
        self.emit("customer.subscription.trial_will_end", self.subscriptions[id])
        return id

    @atomic
    def end_trial(self, id: str, *, paid: bool = True) -> str:
        """End a trial early, which also sends its notice, and return the latest invoice."""
        subscription = self.subscriptions[id]
        now = self.now(subscription["customer"])
        subscription.update(trial_end=now, billing_cycle_anchor=now)
        if not self._stops_without_card(subscription):
            self._begin_period(subscription, now, None if paid else "declined")
        self.trial_will_end(id)
        return _latest_invoice(subscription)

    @atomic
    def renew(
        self,
        subscription: str,
        *,
        paid: bool = True,
        outcome: Outcome | None = None,
        reason: str = "subscription_cycle",
    ) -> str:
        """Pass the end of the period, and return the latest invoice.

        That is the next period's, unless the subscription was set to end or pause here. Its card
        decides whether it is paid, unless `paid` is false or there is an `outcome`.
        """
        stored = self.subscriptions[subscription]
        if ends_with_period(stored):
            self._end_as_planned(stored)
        elif not self._stops_without_card(stored):
            self._begin_period(stored, None, outcome or (None if paid else "declined"), reason)
        return _latest_invoice(stored)

    def method_for(self, invoice: Json) -> str | None:
        """The saved payment method that pays an invoice."""
        subscription = self.subscriptions.get(subscription_of(invoice) or "", {})
        return self.default_method(invoice["customer"], invoice, subscription)

    def new_item(self, subscription: Json, price: Json) -> Json:
        """An item that could join a subscription, with the period and quantity of its others."""
        old = subscription["items"]["data"]
        start = old[0]["current_period_start"] if old else subscription["created"]
        seats = next((item["quantity"] for item in old if "quantity" in item), 1)
        item = objects.subscription_item(self.world, start, subscription["id"], price, seats)
        if old and subscription["status"] == "trialing" and subscription["trial_end"]:
            item["current_period_end"] = subscription["trial_end"]
        elif old and objects.period_of(old[0]["price"]) == objects.period_of(price):
            item["current_period_end"] = old[0]["current_period_end"]
        return item

    def _give_card(self, customer: str) -> None:
        """Save a default card without an event. Checkout, unlike this, sets the subscription's."""
        payer = self.customers[customer]
        if "deleted" not in payer and not self.default_method(customer):
            default = {"default_payment_method": self.create_card(customer=customer)}
            payer["invoice_settings"] = payer["invoice_settings"] | default

    def _items(
        self, subscription: Json, prices: Sequence[str] | None, quantity: int | Sequence[int] | None
    ) -> Json:
        """The item list after a change. An item whose price stays keeps its id and period."""
        old = subscription["items"]["data"]
        kept = {item["price"]["id"]: item for item in old}
        items = old
        if prices is not None:
            wanted = map(self.price, prices)
            items = [kept.get(each["id"]) or self.new_item(subscription, each) for each in wanted]
        if quantity is not None:
            seats = [quantity] * len(items) if isinstance(quantity, int) else quantity
            items = [
                item | {"quantity": count} if "quantity" in item else item
                for item, count in zip(items, seats, strict=True)
            ]
        return {**subscription["items"], "data": items}

    def _period_from(self, subscription: Json, start: int | None) -> Json:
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

    def _begin_period(
        self,
        stored: Json,
        start: int | None,
        outcome: Outcome | None,
        reason: str = "subscription_cycle",
        changes: Json | None = None,
    ) -> None:
        """Bill and collect a new period, in which these `changes` to the subscription hold."""
        fields: Json = {"status": "unpaid" if stored["status"] == "unpaid" else "active"}
        fields |= changes or {}
        if stored["status"] == "trialing" and start is None:
            fields["billing_cycle_anchor"] = period_end(stored)
        fields |= self._period_from(stored | fields, start)
        # Features that were attached meanwhile arrive now, with no event of their own.
        self._entitle(stored["customer"], announce=False)
        invoice = self._bill(stored | fields, reason)
        _look_back(invoice, stored)
        self._charge(stored, fields, invoice, outcome)

    def _charge(self, stored: Json, fields: Json, invoice: Json, outcome: Outcome | None) -> None:
        """Open a draft, give the subscription these fields, and collect as it is set to."""
        after, method = stored | fields, self.default_method(stored["customer"], stored | fields)
        pause = (after["pause_collection"] or {}).get("behavior")
        if after["status"] == "unpaid":
            pause, invoice["auto_advance"] = "keep_as_draft", False
        if self.draft_seconds and not (pause or outcome):
            pause = "keep_as_draft"
            invoice["automatically_finalizes_at"] = invoice["created"] + self.draft_seconds
        outcome = outcome or self.outcome_of(method, stored["customer"])
        charged = not pause and after["collection_method"] == "charge_automatically"
        if pause != "keep_as_draft":
            self._finalize(invoice)
        if charged and invoice["amount_due"] and outcome in UNPAID:
            fields = fields | {"status": "past_due"}
        billed = {"latest_invoice": invoice["id"], "discounts": self._left_after(after, invoice)}
        self.update_subscription(stored["id"], **fields | billed)
        if charged or not (pause or invoice["amount_due"]):
            self._collect(invoice, outcome, method=method)
        elif pause == "void":
            self.void_invoice(invoice["id"])
        elif pause == "mark_uncollectible":
            self.mark_uncollectible(invoice["id"])

    def _lacks_card_to_go_on(self, subscription: Json) -> bool:
        """Whether this is a trial that is set to cancel or pause for want of a card."""
        if subscription["status"] != "trialing" or _without_card(subscription) == "create_invoice":
            return False
        return not self.default_method(subscription["customer"], subscription)

    def _stops_without_card(self, stored: Json) -> bool:
        """Cancel or pause a trial that ends with no card, if it is set to. Return whether so."""
        if not self._lacks_card_to_go_on(stored):
            return False
        if _without_card(stored) == "cancel":
            self.cancel_subscription(stored["id"])
        else:
            self.update_subscription(stored["id"], status="paused")
        return True

    def _end_as_planned(self, stored: Json) -> None:
        """End a subscription, and bill what is pending. `canceled_at` stays the request's time."""
        asked = stored["canceled_at"] or self.now(stored["customer"])
        self.cancel_subscription(stored["id"], canceled_at=asked)
        self._bill_last(stored, "subscription_cycle")

    def _bill_last(self, stored: Json, reason: str) -> None:
        if any(map(subscription_of, self.pending_items(stored["customer"], stored["id"]))):
            invoice = self._bill(stored, reason, share=None)
            stored["latest_invoice"] = invoice["id"]
            self._finalize(invoice)
            if stored["collection_method"] == "charge_automatically" or not invoice["amount_due"]:
                method = self.method_for(invoice)
                outcome = self.outcome_of(method, stored["customer"])
                self._collect(invoice, outcome, last=True, method=method)

    def _bill_first(self, subscription: Json, start: Start) -> Json:
        anchor, item = subscription["billing_cycle_anchor"], subscription["items"]["data"][0]
        begins = subscription["start_date" if start.prorate else "created"]
        share: Fraction | int = 1
        if subscription["status"] == "trialing" or not (start.prorate or anchor == begins):
            share = 0
        elif not anchor == begins == subscription["created"] or subscription["cancel_at"]:
            every = item["price"]["recurring"]
            share = periods.share(anchor, every, begins, item["current_period_end"])
        billed = subscription
        if share and begins < item["current_period_start"]:
            backdated = [
                i | {"current_period_start": begins} for i in subscription["items"]["data"]
            ]
            billed = subscription | {"items": {"data": backdated}}
        pending = () if start.prepaid else None
        invoice = self._bill(billed, "subscription_create", share, start.add_ons, pending=pending)
        left = self._left_after(subscription, invoice)
        subscription.update(latest_invoice=invoice["id"], discounts=left)
        return invoice

    def _bill(
        self,
        subscription: Json,
        reason: str,
        share: Fraction | int | None = 1,
        add_ons: Sequence[Json] = (),
        *,
        pending: Sequence[Json] | None = None,
    ) -> Json:
        """Draft an invoice for a share of the period, unless that is None, and for invoice items.

        Those are the given `pending` ones, or else all that wait.
        """
        customer, items = subscription["customer"], subscription["items"]["data"]
        begins, ends = items[0]["current_period_start"], items[0]["current_period_end"]
        if share == 1 and ends == subscription["cancel_at"] and reason != "subscription_create":
            anchor = subscription["billing_cycle_anchor"]
            share = periods.share(anchor, items[0]["price"]["recurring"], begins, ends)
        inherited = ("automatic_tax", "collection_method", "default_tax_rates", "test_clock")
        invoice = self._new_invoice(
            customer, subscription["currency"], {name: subscription[name] for name in inherited}
        )
        invoice.update(
            billing_reason=reason,
            discounts=self._running_at(subscription["discounts"], max(begins, invoice["created"])),
            parent=objects.invoice_parent(subscription),
        )
        if subscription["days_until_due"] is not None:
            invoice["due_date"] = invoice["created"] + subscription["days_until_due"] * DAY
        if pending is None:
            pending = self.pending_items(customer, subscription["id"])
        self._add_invoice_items(invoice, pending)
        if share is not None:
            self._add_items(invoice, items, share)
        self._add_items(invoice, add_ons)
        self._draft(invoice)
        return invoice

    def _left_after(self, subscription: Json, invoice: Json) -> list[str]:
        """The discounts that outlast an invoice. A `once` one stays until it is used."""
        used = {each["discount"] for each in invoice["total_discount_amounts"] if each["amount"]}
        held = [id for id in subscription["discounts"] if id in invoice["discounts"]]
        coupons = zip(held, self._coupons_of(held), strict=True)
        return [id for id, coupon in coupons if coupon["duration"] != "once" or id not in used]


def period_end(subscription: Json) -> int:
    return int(min(item["current_period_end"] for item in subscription["items"]["data"]))


def is_flexible(subscription: Json) -> bool:
    return bool(subscription["billing_mode"]["type"] == "flexible")


def ends_with_period(subscription: Json) -> bool:
    """Whether a subscription is set to end before it would next renew."""
    if cancel_at := subscription["cancel_at"]:
        return bool(cancel_at <= period_end(subscription))
    return bool(subscription["cancel_at_period_end"])


def _look_back(invoice: Json, before: Json) -> None:
    """Give a renewal, and its metered lines, the period that has just ended. Others look ahead."""
    for item in before["items"]["data"]:
        start = item["current_period_start"]
        end = max(start, min(item["current_period_end"], invoice["created"]))
        invoice.update(period_start=start, period_end=end)
        for line in invoice["lines"]["data"]:
            if objects.is_metered(item["price"]) and objects.item_billed_by(line) == item["id"]:
                line["period"] = {"start": start, "end": end}


def _without_card(subscription: Json) -> str:
    return str(subscription["trial_settings"]["end_behavior"]["missing_payment_method"])


def _latest_invoice(subscription: Json) -> str:
    return str(subscription["latest_invoice"] or "")
