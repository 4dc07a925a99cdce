"""What `billhook trigger` can make happen to one user, in a simulated Stripe account."""

from typing import assert_never

from msgspec.structs import replace

from billhook.local.triggers import Action, Ids, Selection
from billhook.models import ENDED_STATUSES
from billhook.simulator import Account
from billhook.simulator.account import Outcome
from billhook.simulator.account.subscriptions import ends_with_period, period_end
from billhook.simulator.events import Json

TRIAL_DAYS = 14
ORDER_AMOUNT = 2500
SALE_IDS = {
    "checkout.session": "session_id",
    "invoice": "invoice_id",
    "payment_intent": "payment_intent_id",
}


class UserActions:
    """Makes things happen to one user, and notes in `ids` the objects that it touches.

    An action works on what the user already has, also from an app's own Checkout. A user who has
    nothing that fits buys it first. Call `prepare`, let the time pass that it asks for, then `do`.
    """

    def __init__(self, account: Account, user_id_key: str, ids: Ids, selection: Selection) -> None:
        self._account = account
        self._owner = {user_id_key: ids.user_id}
        self._ids = ids
        self._selection = selection

    def prepare(self, action: Action) -> int:
        """Set up what an action waits for, and return the seconds that must pass before `do`.

        Raises `ValueError` if that would never come.
        """
        match action:
            case "renew":
                return self._await_renewal(self._subscription(), None)
            case "end-trial":
                return self._await_renewal(self._trial(), None)
            case "fail-payment":
                return self._await_renewal(self._charged(), "declined")
            case "require-action":
                return self._await_renewal(self._charged(), "action_required")
            case "recover" | "write-off" | "void" if not self._open_invoices(self._subscription()):
                return self._await_renewal(self._charged(), "declined")
            case "bounce":
                self._subscribe(self._selection, "processing")
        return 0

    def do(self, action: Action) -> None:
        """Finish one action. Raises `ValueError` if Stripe would refuse it."""
        account, ids = self._account, self._ids
        match action:
            case "subscribe":
                self._subscribe(self._selection)
            case "upgrade":
                self._upgrade()
            case "upcoming":
                account.announce_renewal(self._charged())
            case "renew" | "end-trial" | "fail-payment" | "require-action":
                ids.invoice_id = account.subscriptions[str(ids.subscription_id)]["latest_invoice"]
            case "trial-ending":
                account.trial_will_end(self._trial())
            case "recover":
                ids.invoice_id = account.retry_invoice(self._unpaid_invoice(), paid=True)
            case "bounce":
                account.settle_debit(str(ids.invoice_id), paid=False)
            case "write-off":
                ids.invoice_id = account.mark_uncollectible(self._unpaid_invoice())
            case "void":
                ids.invoice_id = account.void_invoice(self._unpaid_invoice())
            case "pause":
                account.pause_collection(self._subscription())
            case "cancel-later":
                account.cancel_at_period_end(self._subscription())
            case "cancel":
                account.cancel_subscription(self._subscription())
            case "order":
                self._order()
            case "payment-intent":
                ids.payment_intent_id = account.create_payment_intent(metadata=self._owner)
            case "send-invoice":
                ids.customer_id = self._customer() or account.create_customer(metadata=self._owner)
                ids.invoice_id = account.create_invoice(ids.customer_id)
            case "credit":
                self._credit()
            case "refund":
                ids.refund_id = account.refund(self._sale())
            case "dispute":
                ids.dispute_id = account.dispute(self._sale())
            case "win-dispute":
                ids.dispute_id = account.update_dispute(self._dispute(unless="won"), "won")
            case "lose-dispute":
                ids.dispute_id = account.update_dispute(self._dispute(unless="lost"), "lost")
            case _:
                assert_never(action)

    def _subscribe(self, selection: Selection, outcome: Outcome = "paid") -> str:
        if outcome == "processing" and selection.trial_days:
            raise ValueError("A trial has no first payment that could bounce. Leave out --trial.")
        signup = self._account.subscribe(
            self._customer(),
            metadata=self._owner,
            prices=(self._plan(selection.price or "pro", selection.features),),
            quantity=selection.seats or 1,
            trial_days=selection.trial_days,
            outcome=outcome,
        )
        self._ids.invoice_id = signup.invoice
        return self._use(self._account.subscriptions[signup.subscription])

    def _upgrade(self) -> None:
        price, seats = self._selection.price, self._selection.seats
        if not (price or seats):
            price, seats = "team", 5
        prices = (self._plan(price, self._selection.features),) if price else None
        subscription = self._live() or self._subscribe(
            Selection(trial_days=self._selection.trial_days)
        )
        self._account.change_plan(subscription, prices, seats)

    def _credit(self) -> None:
        """Credit half of what the newest invoice has left: off what is owed, or to the balance."""
        subscription = self._account.subscriptions[self._subscription()]
        invoice = self._account.invoices[subscription["latest_invoice"]]
        left = invoice["amount_remaining"] or (
            invoice["amount_paid"] - invoice["post_payment_credit_notes_amount"]
        )
        to_balance = 0 if invoice["amount_remaining"] else left // 2
        self._account.create_credit_note(invoice["id"], left // 2, credit=to_balance)
        self._ids.invoice_id = invoice["id"]

    def _order(self) -> str:
        if self._selection.trial_days or self._selection.features:
            raise ValueError("An order has no trial and no features. Leave out those flags.")
        price = self._price(self._selection.price or "book", recurring=False)
        line = (price["id"], self._selection.seats or 1, price["unit_amount"])
        self._ids.session_id = self._account.checkout(metadata=self._owner, items=(line,))
        return self._ids.session_id

    def _plan(self, name: str, features: tuple[str, ...]) -> str:
        price: str = self._price(name, recurring=True)["id"]
        if features:
            self._account.attach_features(price, *features)
        return price

    def _price(self, name: str, *, recurring: bool) -> Json:
        """The price with this id or lookup key. An unknown name makes one."""
        account = self._account
        price = account.known_price(name)
        if price is None and recurring:
            return account.price(name)
        if price is None:
            made = account.create_price(
                name.removeprefix("price_"), amount=ORDER_AMOUNT, interval=None
            )
            return account.prices[made]
        if recurring != bool(price["recurring"]):
            kind, action = ("one-time", "order") if recurring else ("recurring", "subscribe")
            raise ValueError(f"{name!r} is a {kind} price. Use it with `trigger {action}`.")
        return price

    def _subscription(self) -> str:
        return self._live() or self._subscribe(self._selection)

    def _await_renewal(self, id: str, outcome: Outcome | None) -> int:
        """Return the seconds to a period's end. An `outcome` overrides what the card does then."""
        account, subscription = self._account, self._account.subscriptions[self._resumed(id)]
        if (status := subscription["status"]) in ("incomplete", "paused"):
            raise ValueError(f"{id} is {status}, so it does not renew. Take another --user.")
        if outcome:
            account.next_outcomes[id] = outcome
        seconds = max(period_end(subscription) - account.now(subscription["customer"]), 1)
        if clock := subscription["test_clock"]:
            account.advance(seconds, test_clock=clock)
            return 0
        return seconds

    def _charged(self) -> str:
        """The subscription whose renewal is to fail."""
        subscription = self._subscription()
        if ends_with_period(self._account.subscriptions[subscription]):
            raise ValueError(
                f"{subscription} is set to end with its period, so it will not be charged again. "
                "End it with `trigger renew`, or take another --user."
            )
        return self._resumed(subscription)

    def _resumed(self, subscription: str) -> str:
        """End a pause, under which Stripe would void the next invoice and charge nothing."""
        if self._account.subscriptions[subscription]["pause_collection"]:
            self._account.pause_collection(subscription, None)
        return subscription

    def _trial(self) -> str:
        if trial := self._live("trialing"):
            return trial
        if self._live():
            raise ValueError(
                f"{self._ids.user_id} subscribes, but has no trial. "
                f"Start one with `trigger subscribe --trial {TRIAL_DAYS}`, or take another --user."
            )
        return self._subscribe(
            replace(self._selection, trial_days=self._selection.trial_days or TRIAL_DAYS)
        )

    def _open_invoices(self, subscription: str) -> list[str]:
        invoices = self._account.invoices.naming(subscription)
        return [each["id"] for each in invoices if each["status"] == "open"]

    def _unpaid_invoice(self) -> str:
        subscription = str(self._ids.subscription_id)
        if not (unpaid := self._open_invoices(subscription)):
            raise ValueError(f"The renewal of {subscription} left nothing to pay.")
        return unpaid[-1]

    def _sale(self) -> str:
        """The newest payment that is not refunded in full, or else a new order."""
        sales = self._sales()
        for charge in reversed(self._account.charges.values()):
            if charge["payment_intent"] in sales and charge["paid"] and not charge["refunded"]:
                return self._use_sale(sales[charge["payment_intent"]])
        return self._order()

    def _dispute(self, *, unless: str) -> str:
        """The newest dispute that can still get this outcome, or else a new one."""
        sales = self._sales()
        for dispute in reversed(self._account.disputes.values()):
            if dispute["payment_intent"] in sales and dispute["status"] not in ("won", unless):
                self._use_sale(sales[dispute["payment_intent"]])
                return str(dispute["id"])
        return self._account.dispute(self._sale())

    def _sales(self) -> dict[str, Json]:
        """The user's orders, invoices and other payments, by their PaymentIntents' ids."""
        account = self._account
        orders = [s for s in account.sessions.values() if s["payment_intent"] and self._owns(s)]
        invoices = [
            invoice
            for subscription in self._subscriptions()
            for invoice in account.invoices.naming(subscription["id"])
            if invoice["amount_paid"]
        ]
        intents = filter(self._owns, account.payment_intents.values())
        # An intent gives way to the order or invoice that it pays.
        return {account.intent_of(sale["id"]): sale for sale in (*intents, *orders, *invoices)}

    def _customer(self) -> str | None:
        """The user's newest customer, if there is one."""
        named = [id for id, customer in self._account.customers.items() if self._owns(customer)]
        known = named + [each["customer"] for each in self._subscriptions()]
        return known[-1] if known else None

    def _live(self, status: str | None = None) -> str | None:
        for each in reversed(self._subscriptions()):
            if each["status"] not in ENDED_STATUSES and status in (None, each["status"]):
                return self._use(each)
        return None

    def _subscriptions(self) -> list[Json]:
        account = self._account
        return [
            each
            for each in account.subscriptions.values()
            if self._owns(each, *account.sessions.naming(each["id"]))
        ]

    def _owns(self, obj: Json, *sessions: Json) -> bool:
        """Whether the first user that the object, its customer or its session names is this one."""
        [(key, user)] = self._owner.items()
        holders = (obj, self._account.customers.get(obj.get("customer", ""), {}), *sessions)
        named = [each.get("metadata", {}).get(key) for each in holders]
        named += [each.get("client_reference_id") for each in holders]
        return next(filter(None, named), None) == user

    def _use(self, subscription: Json) -> str:
        ids = self._ids
        sessions = self._account.sessions.naming(subscription["id"])
        ids.customer_id, ids.subscription_id = subscription["customer"], subscription["id"]
        ids.session_id = sessions[0]["id"] if sessions else None
        return str(subscription["id"])

    def _use_sale(self, sale: Json) -> str:
        self._ids.customer_id = sale["customer"]
        setattr(self._ids, SALE_IDS[sale["object"]], sale["id"])
        return str(sale["id"])
