"""What can happen in a Stripe account. Each change appends the events that Stripe would send."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, TypeVar

from billhook.local.simulator import objects
from billhook.local.simulator.events import Json
from billhook.local.simulator.objects import DAY, ENDED, PERIOD, Metadata
from billhook.local.simulator.records import Records

P = ParamSpec("P")
T = TypeVar("T")


def _atomic(
    method: Callable[Concatenate["Account", P], T],
) -> Callable[Concatenate["Account", P], T]:
    """No read sees half of a change."""

    @functools.wraps(method)
    def locked(self: "Account", /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self.world.lock:
            return method(self, *args, **kwargs)

    return locked


class Signup(NamedTuple):
    customer: str
    subscription: str
    session: str
    invoice: str


class Account(Records):
    @_atomic
    def create_customer(self, metadata: Metadata = None) -> str:
        id = self._add(self.customers, objects.customer(self.world, metadata))
        self.emit("customer.created", self.customers[id])
        return id

    @_atomic
    def update_customer(self, id: str, metadata: Metadata) -> str:
        self._change("customer.updated", self.customers[id], metadata=dict(metadata or {}))
        return id

    @_atomic
    def delete_customer(
        self, id: str, listing: Literal["canceled", "empty", "error"] = "canceled"
    ) -> str:
        """`listing` is how its subscriptions are listed afterwards, which Stripe leaves open."""
        for subscription in self.owned_by(id, self.subscriptions):
            if subscription["status"] not in ENDED:
                self.cancel_subscription(subscription["id"])
        self.emit("customer.deleted", self.customers[id])
        self.customers[id] = {"id": id, "object": "customer", "deleted": True}
        self.deleted_listings[id] = listing
        return id

    @_atomic
    def create_subscription(
        self,
        customer: str,
        *,
        prices: Sequence[str] = ("pro",),
        quantity: int = 1,
        status: str = "active",
        metadata: Metadata = None,
        created: int | None = None,
        test_clock: str | None = None,
    ) -> str:
        """The name "pro" means price_pro of prod_pro. A name starting "metered" has no quantity."""
        owner = self.customers[customer]["id"]
        subscription = objects.subscription(self.world, owner, status, metadata, created)
        subscription["test_clock"] = test_clock
        subscription["items"] = self._items(subscription, prices, quantity)
        self.emit("customer.subscription.created", subscription)
        return self._add(self.subscriptions, subscription)

    @_atomic
    def update_subscription(
        self,
        /,
        id: str,
        *,
        prices: Sequence[str] | None = None,
        quantity: int | None = None,
        **fields: Any,
    ) -> str:
        subscription = self.subscriptions[id]
        if unknown := fields.keys() - subscription.keys():
            raise TypeError(f"A subscription has no field {min(unknown)!r}.")
        if prices is not None or quantity is not None:
            fields["items"] = self._items(subscription, prices, quantity)
        if "metadata" in fields:
            fields["metadata"] = dict(fields["metadata"] or {})
        if fields.get("status") in ENDED:
            fields.setdefault("ended_at", self.world.now())
        was_paused = subscription["status"] == "paused"
        self._change("customer.subscription.updated", subscription, **fields)
        if was_paused != (subscription["status"] == "paused"):
            verb = "resumed" if was_paused else "paused"
            self.emit(f"customer.subscription.{verb}", subscription)
        return id

    @_atomic
    def cancel_subscription(self, id: str) -> str:
        now = self.world.now()
        self.subscriptions[id].update(status="canceled", canceled_at=now, ended_at=now)
        self.emit("customer.subscription.deleted", self.subscriptions[id])
        return id

    @_atomic
    def subscribe(
        self,
        customer: str | None = None,
        *,
        reference: str | None = None,
        metadata: Metadata = None,
        prices: Sequence[str] = ("pro",),
        quantity: int = 1,
    ) -> Signup:
        """A whole Checkout in subscription mode. `metadata` is the subscription's."""
        customer = customer or self._add(self.customers, objects.customer(self.world, None))
        id = self.create_subscription(
            customer, prices=prices, quantity=quantity, status="incomplete", metadata=metadata
        )
        invoice = self._bill(self.subscriptions[id], "subscription_create")
        self.update_subscription(id, status="active")
        self._charge(invoice, paid=True)
        lines = [
            objects.line_item(self.world, item["price"], item.get("quantity"))
            for item in self.subscriptions[id]["items"]["data"]
        ]
        session = objects.session(self.world, "subscription", self.customers[customer], lines)
        session.update(client_reference_id=reference, subscription=id, invoice=invoice)
        session.update(status="complete", payment_status="paid")
        self.emit("checkout.session.completed", session)
        return Signup(customer, id, self._add(self.sessions, session), invoice)

    @_atomic
    def renew(self, subscription: str, *, paid: bool = True) -> str:
        """Begin the next period, and return its invoice."""
        for item in self.subscriptions[subscription]["items"]["data"]:
            item["current_period_start"] = item["current_period_end"]
            item["current_period_end"] += PERIOD
        invoice = self._bill(self.subscriptions[subscription], "subscription_cycle")
        self.update_subscription(subscription, status="active" if paid else "past_due")
        self._charge(invoice, paid=paid)
        return invoice

    @_atomic
    def retry_invoice(self, invoice: str, *, paid: bool) -> str:
        subscription = self.invoices[invoice]["parent"]["subscription_details"]["subscription"]
        if paid and self.subscriptions[subscription]["status"] in ("past_due", "unpaid"):
            self.update_subscription(subscription, status="active")
        self._charge(invoice, paid=paid)
        return invoice

    @_atomic
    def void_invoice(self, invoice: str) -> str:
        self.invoices[invoice].update(status="void", next_payment_attempt=None)
        self.invoices[invoice]["status_transitions"]["voided_at"] = self.world.now()
        self.emit("invoice.voided", self.invoices[invoice])
        return invoice

    @_atomic
    def checkout(
        self,
        *,
        mode: Literal["payment", "setup"] = "payment",
        customer: str | None = None,
        reference: str | None = None,
        metadata: Metadata = None,
        items: Sequence[tuple[str, int, int]] = (("book", 1, 2500),),
        payment_status: str = "paid",
        status: Literal["complete", "open", "expired"] = "complete",
        created: int | None = None,
    ) -> str:
        """A Checkout session. Items are (name, quantity, unit amount); no customer is a guest."""
        world = self.world
        lines = [
            objects.line_item(world, objects.price(world, name, amount, recurring=False), quantity)
            for name, quantity, amount in (() if mode == "setup" else items)
        ]
        buyer = self.customers[customer] if customer else None
        session = objects.session(world, mode, buyer, lines, metadata, created)
        session.update(client_reference_id=reference, status=status)
        if status == "complete" and session["amount_total"]:
            session["payment_status"] = payment_status
            progress = "processing" if payment_status == "unpaid" else "succeeded"
            intent = objects.payment_intent(world, session, progress)
            session["payment_intent"] = self._add(self.payment_intents, intent)
        if status != "open":
            verb = "completed" if status == "complete" else "expired"
            self.emit(f"checkout.session.{verb}", session)
        return self._add(self.sessions, session)

    @_atomic
    def settle_checkout(self, session: str, *, paid: bool) -> str:
        """A delayed payment method gives its answer."""
        stored = self.sessions[session]
        intent = self.payment_intents[stored["payment_intent"]]
        if paid:
            stored["payment_status"] = "paid"
            intent.update(status="succeeded", last_payment_error=None)
        else:
            error = {"type": "card_error", "code": "insufficient_funds"}
            intent.update(status="requires_payment_method", last_payment_error=error)
        self.emit(f"checkout.session.async_payment_{'succeeded' if paid else 'failed'}", stored)
        return session

    def _change(self, type: str, obj: Json, **fields: Any) -> None:
        previous = {name: obj[name] for name, value in fields.items() if obj[name] != value}
        obj.update(fields)
        self.emit(type, obj, previous)

    def _items(
        self, subscription: Json, prices: Sequence[str] | None, quantity: int | None
    ) -> Json:
        """The item list after a change. An item whose price stays keeps its id and period."""
        old = subscription["items"]["data"]
        kept = {item["price"]["id"].removeprefix("price_"): item for item in old}
        start = old[0]["current_period_start"] if old else subscription["created"]
        seats = next((item["quantity"] for item in old if "quantity" in item), 1)
        items = [
            kept.get(name)
            or objects.subscription_item(self.world, subscription["id"], name, seats, start)
            for name in (kept if prices is None else prices)
        ]
        if quantity is not None:
            items = [
                item | {"quantity": quantity} if "quantity" in item else item for item in items
            ]
        return {**subscription["items"], "data": items}

    def _bill(self, subscription: Json, reason: str) -> str:
        customer = self.customers[subscription["customer"]]
        id = self._add(self.invoices, objects.invoice(self.world, subscription, customer, reason))
        subscription["latest_invoice"] = id
        return id

    def _charge(self, id: str, *, paid: bool) -> None:
        invoice, now = self.invoices[id], self.world.now()
        invoice["attempt_count"] += 1
        invoice["next_payment_attempt"] = None if paid else now + 3 * DAY
        if paid:
            invoice.update(status="paid", amount_paid=invoice["amount_due"], amount_remaining=0)
            invoice["status_transitions"]["paid_at"] = now
        self.emit("invoice.paid" if paid else "invoice.payment_failed", invoice)
