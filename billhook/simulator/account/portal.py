"""What a customer can do in the portal. Each action raises `Impossible` if it is not on offer."""

from dataclasses import dataclass, field

from billhook.simulator.account import objects
from billhook.simulator.account.cards import SLOW_DEBIT, Card, Debit
from billhook.simulator.account.catalog import Catalog
from billhook.simulator.account.changes import Change, Changes
from billhook.simulator.account.payment_methods import PaymentMethods
from billhook.simulator.account.periods import HOUR
from billhook.simulator.account.phases import phase_item
from billhook.simulator.account.records import Impossible, Records
from billhook.simulator.account.schedules import Schedules
from billhook.simulator.account.subscriptions import Subscriptions
from billhook.simulator.events import Json

UNUSED_LIMIT = 5 * 60
IDLE_LIMIT = HOUR
"""A link expires if it is not opened within the first, or is then left alone for the second."""


@dataclass
class Portal:
    records: Records
    catalog: Catalog
    payment_methods: PaymentMethods
    subscriptions: Subscriptions
    changes: Changes
    schedules: Schedules
    _last_visits: dict[str, int] = field(default_factory=dict)

    def visit_portal(self, session: str) -> bool:
        """Open a portal session's link, and return whether it still works."""
        now, last = self.records.world.now(), self._last_visits.get(session)
        created = self.records.portal_sessions[session]["created"]
        if works := now < (last + IDLE_LIMIT if last else created + UNUSED_LIMIT):
            self._last_visits[session] = now
        return bool(works)

    def portal_change(
        self,
        subscription: str,
        price: str | None = None,
        quantity: int | None = None,
        *,
        item: str | None = None,
        at_period_end: bool = False,
        proration: str = "always_invoice",
        reset_anchor: bool = False,
        end_trial: bool = False,
    ) -> str:
        """Change the plan or the seats of an `item`, by default the first. None keeps either.

        The other keywords are the portal's settings. Nothing changes if a card is declined.
        """
        stored = self.records.subscriptions[subscription]
        held = stored["items"]["data"]
        chosen = {"price": self.catalog.price(price)} if price else {}
        seats = {} if quantity is None else {"quantity": quantity}
        items = [i | chosen | seats if i["id"] == (item or held[0]["id"]) else i for i in held]
        if at_period_end:
            return self.portal_change_later(subscription, items)
        restart = end_trial if stored["status"] == "trialing" else reset_anchor
        return self.portal_change_now(subscription, items, proration, restart=restart)

    def portal_change_now(
        self,
        id: str,
        items: list[Json],
        proration: str = "always_invoice",
        *,
        restart: bool = False,
    ) -> str:
        self._check_choice(self.records.subscriptions[id], items)
        change = Change({"items": items}, None, proration, None, "error_if_incomplete", restart)
        self.changes.change_subscription(id, change)
        self._drop_schedule(id)
        return id

    def portal_change_later(self, id: str, items: list[Json]) -> str:
        self._check_choice(self.records.subscriptions[id], items)
        self.schedules.change_at_period_end(id, list(map(phase_item, items)))
        return id

    def portal_cancel(self, subscription: str, now: bool = False) -> str:
        """Cancel at the period's end, or `now` and with no credit."""
        self._check_running(subscription)
        if now:
            return self.changes.end_subscription(subscription, prorate=False, invoice_now=False)
        self._drop_schedule(subscription)
        return self.subscriptions.cancel_at_period_end(subscription, portal=True)

    def portal_keep(self, subscription: str) -> str:
        """Take back a planned end, whoever planned it."""
        self._check_running(subscription)
        self._drop_schedule(subscription)
        kept = self.subscriptions.plan_to_end(self.records.subscriptions[subscription], None)
        return self.changes.change_subscription(subscription, Change(kept))

    def replace_card(self, id: str, card: Card) -> str:
        """Save a card as the one that pays for all of a customer's subscriptions, and return it."""
        return self._pay_with(id, self.payment_methods.create_card(card))

    def use_debit(self, customer: str, paid: bool = True, seconds: int = SLOW_DEBIT.seconds) -> str:
        """Likewise a bank account, whose bank answers after `seconds` or on `settle_debit`."""
        return self._pay_with(
            customer, self.payment_methods.create_debit(debit=Debit(paid, seconds))
        )

    def plans_on_offer(self, subscription: Json, item: Json) -> list[Json]:
        """The prices that an item can have: its own, and the active ones that fit."""
        own, currency = item["price"], subscription["currency"]
        alone = len(subscription["items"]["data"]) == 1

        def fits(price: Json) -> bool:
            return bool(
                price["active"]
                and price["recurring"]
                and self.records.products[price["product"]]["active"]
                and currency
                in (price["currency"], *self.records.currency_options.get(price["id"], ()))
                and objects.is_metered(price) == objects.is_metered(own)
                and (alone or objects.period_of(price) == objects.period_of(own))
            )

        return [own, *(p for p in self.records.prices.values() if p["id"] != own["id"] and fits(p))]

    def _check_running(self, id: str) -> None:
        if self.records.subscriptions[id]["status"] in objects.ENDED:
            raise Impossible("This subscription has ended.")

    def _check_choice(self, subscription: Json, items: list[Json]) -> None:
        if not can_change(subscription):
            raise Impossible("This subscription cannot be changed now.")
        for old, new in zip(subscription["items"]["data"], items, strict=True):
            if new["price"]["id"] not in (p["id"] for p in self.plans_on_offer(subscription, old)):
                raise Impossible("That plan is not on offer.")
            if new.get("quantity", 1) < 1 or ("quantity" in new) != ("quantity" in old):
                raise Impossible("The number of seats must be 1 or more, on a plan that has seats.")
        if len({item["price"]["id"] for item in items}) < len(items):
            raise Impossible("A plan can be in a subscription only once.")

    def _drop_schedule(self, id: str) -> None:
        if schedule := self.records.subscriptions[id]["schedule"]:
            self.schedules.release_schedule(schedule, keep_end=True)

    def _pay_with(self, id: str, method: str) -> str:
        self.payment_methods.attach(method, id)
        self.records.declining.discard(id)
        customer, default = self.records.customers[id], {"default_payment_method": method}
        self.records.edit(customer, {"invoice_settings": customer["invoice_settings"] | default})
        for subscription in self.records.subscriptions.naming(id):
            if (
                subscription["default_payment_method"]
                and subscription["status"] not in objects.ENDED
            ):
                self.subscriptions.update_subscription(
                    subscription["id"], default_payment_method=method
                )
        return method


def can_change(subscription: Json) -> bool:
    running = subscription["status"] in ("active", "past_due", "trialing")
    return running and not subscription["cancel_at"]
