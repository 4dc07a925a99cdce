"""One account's settings, objects, events and time."""

import copy
import pickle
from bisect import insort
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, Self, TypeVar, cast

from billhook.simulator.account import objects
from billhook.simulator.account.cards import Outcome
from billhook.simulator.account.periods import DAY
from billhook.simulator.account.table import Table
from billhook.simulator.events import Event, Json, encode
from billhook.simulator.world import World

T = TypeVar("T")

AfterRetries = Literal["canceled", "past_due", "unpaid"]
BillingMode = Literal["classic", "flexible"]

TABLES = {
    "billing_portal.session": "portal_sessions",
    "card": "sources",
    "charge": "charges",
    "checkout.session": "sessions",
    "coupon": "coupons",
    "credit_note": "credit_notes",
    "customer": "customers",
    "discount": "discounts",
    "dispute": "disputes",
    "entitlements.feature": "features",
    "invoice": "invoices",
    "invoice_payment": "invoice_payments",
    "invoiceitem": "invoice_items",
    "payment_intent": "payment_intents",
    "payment_method": "payment_methods",
    "price": "prices",
    "product": "products",
    "promotion_code": "promotion_codes",
    "refund": "refunds",
    "setup_intent": "setup_intents",
    "subscription": "subscriptions",
    "subscription_schedule": "schedules",
    "tax_rate": "tax_rates",
    "test_helpers.test_clock": "test_clocks",
}
# The tables whose objects are no one customer's.
_SHARED = ("coupons", "features", "prices", "products", "promotion_codes", "tax_rates")


class Impossible(ValueError):
    """What was asked cannot happen to the object as it is."""

    def __init__(self, message: str, **details: str) -> None:
        super().__init__(message)
        self.details = details
        """Further fields of the API's error, such as its `code`."""


class Declined(Impossible):
    """A payment has failed. What was done up to then stays."""

    def __init__(self, error: Json, message: str = "Your card was declined.") -> None:
        super().__init__(message, **error)


class TooOften(Impossible):
    """One object has been changed more often than Stripe allows."""


@dataclass
class Lag:
    """An earlier state of the account, and how many more reads will see it."""

    past: "Records"
    matching: str
    reads: int


class Records:
    def __init__(self, world: World, id: str | None) -> None:
        self.id = id
        self.world = world
        self.context: str | None = None
        """If set, new events carry it as their `context`."""
        self.after_retries: AfterRetries = "canceled"
        """A subscription's status when Stripe's last retry fails."""
        self.billing_mode: BillingMode = "flexible"
        """That of new subscriptions which ask for none."""
        self.draft_seconds = 0
        """How long a renewal is a draft before its card is charged. In Stripe, 1 to 72 hours."""
        self.renewal_notice = 7 * DAY
        """How long before a renewal `invoice.upcoming` comes."""
        self.managed_payments_by_default = False
        """Whether Stripe is the merchant of record unless a session says otherwise."""
        self.declining: set[str] = set()
        """The customers whose saved cards fail, whichever they are."""
        self.next_outcomes: dict[str, Outcome] = {}
        """For a subscription's id, how the payment of its next renewal ends, whatever its card."""
        # Embedded lists are stored whole, and cut short only when shown.
        self.charges = Table()
        self.coupons = Table()
        self.credit_notes = Table()
        self.customers = Table()
        self.discounts = Table()
        self.disputes = Table()
        self.features = Table()
        self.invoice_items = Table()
        self.invoice_payments = Table()
        self.invoices = Table()
        self.payment_intents = Table()
        self.payment_methods = Table()
        self.portal_sessions = Table()
        self.prices = Table()
        self.products = Table()
        self.promotion_codes = Table()
        self.refunds = Table()
        self.schedules = Table()
        self.sessions = Table()
        self.setup_intents = Table()
        self.sources = Table()
        self.subscriptions = Table()
        self.tax_rates = Table()
        self.test_clocks = Table()
        self.currency_options: dict[str, Json] = {}
        """For a price's id, its amounts in other currencies."""
        self.inline_prices: set[str] = set()
        """The ids of the prices that `price_data` made, which no list shows."""
        self.line_rates: dict[str, list[Json]] = {}
        """The tax rates of those lines that have their own, which Stripe does not show."""
        self.entitlements: dict[str, list[Json]] = {}
        self.deleted_listings: dict[str, str] = {}
        # Ordered by `created`, which differs from insertion when a test turns the clock back.
        self.timeline: list[Event] = []
        self.events_by_id: dict[str, Event] = {}
        self._lags: list[Lag] = []
        self.seconds_ahead = 0
        self._moment: int | None = None

    def table(self, kind: str) -> Table:
        table: Table = getattr(self, TABLES[kind])
        return table

    def add(self, obj: Json) -> str:
        """Store an object without an event, and return its id."""
        with self.world.lock:
            return self.table(obj["object"]).put(obj)

    def owned_by(self, customer: str, table: Table) -> list[Json]:
        return table.naming(customer)

    def emit(
        self, type: str, obj: Json, previous: Json | None = None, *, thin_only: bool = False
    ) -> Event:
        """Announce `obj` as it is now. `previous` holds the old values of changed fields."""
        with self.world.lock:
            data = {"object": objects.shown(obj)}
            if previous:
                data["previous_attributes"] = objects.shown(previous)
            event = Event(
                id=self.world.new_id("evt"),
                type=type,
                created=self.world.now(),
                account=self.id,
                object_id=None if obj.get("object") == "application" else obj.get("id"),
                thin_id=self.world.new_id("evt" if self.world.livemode else "evt_test", 46),
                livemode=self.world.livemode,
                object_type=obj.get("object", type.rpartition(".")[0]),
                data=encode(data),
                context=self.context,
                thin_only=thin_only,
            )
            self.world.events.append(event)
            insort(self.timeline, event, key=attrgetter("created"))
            self.events_by_id[event.id] = self.events_by_id[event.thin_id] = event
            return event

    def now(self, customer: str | None = None) -> int:
        """The time by which objects are dated: that of the customer's test clock, if any."""
        if self._moment is not None:
            return self._moment
        if clock := self.test_clock_of(customer):
            return int(self.test_clocks[clock]["frozen_time"])
        return self.world.now() + self.seconds_ahead

    @contextmanager
    def dated(self, moment: int | None) -> Iterator[None]:
        """Give this time to the objects made in the block. Their events keep the real one."""
        with self.world.lock:
            outer = self._moment
            self._moment = outer if moment is None else moment
            try:
                yield
            finally:
                self._moment = outer

    def lag(self, matching: str = "", reads: int = 1) -> Lag:
        """Have the next reads whose URL holds `matching` see the objects as they are now.

        Call it just before the change that those reads shall miss. Events never lag.
        """
        with self.world.lock:
            names = (*TABLES.values(), "currency_options", "entitlements", "deleted_listings")
            past = copy.copy(self)
            held = {name: vars(self)[name] for name in names}
            vars(past).update(dict.fromkeys(held, Table()))
            vars(past).update(_copied({name: each for name, each in held.items() if each}))
            self._lags.append(lag := Lag(past, matching, reads))
            return lag

    def _copy_for(self, customer: str | None) -> Self:
        """The records as one customer sees them, in a copy whose events go nowhere."""
        twin = copy.copy(self)
        twin.world, twin.timeline, twin.events_by_id = self.world.aside(), [], {}
        for name, value in vars(twin).items():
            if type(value) in (dict, set, list):
                setattr(twin, name, copy.copy(value))
        seen = {name: getattr(self, name).naming(customer) for name in TABLES.values()}
        seen |= {name: list(getattr(self, name).values()) for name in (*_SHARED, "test_clocks")}
        seen["customers"] = [self.customers[customer]] if customer else []
        for name, held in _copied(seen).items():
            setattr(twin, name, table := Table())
            for obj in held:
                table.put(obj)
        return twin

    def as_read_by(self, url: str) -> "Records":
        """The state that a read of this URL sees, which uses up one read of a lag."""
        self._lags = [lag for lag in self._lags if lag.reads > 0]
        for lag in self._lags:
            if lag.matching in url:
                lag.reads -= 1
                return lag.past
        return self

    def emit_routine(self, type: str, obj: Json) -> None:
        """Announce a step of every ordinary sale, if the world is set to make those events."""
        if self.world.every_event:
            self.emit(type, obj)

    def edit(self, obj: Json, fields: Json, topic: str | None = None) -> str:
        """Set fields that nothing else depends on. If any differs, announce `TOPIC.updated`."""
        with self.world.lock:
            if any(obj.get(name) != value for name, value in fields.items()):
                self.change(f"{topic or obj['object']}.updated", obj, **fields)
        return str(obj["id"])

    def change(self, type: str, obj: Json, /, **fields: object) -> None:
        previous = {name: obj.get(name) for name in fields if obj.get(name) != fields[name]}
        obj.update(fields)
        self.emit(type, obj, previous)

    def test_clock_of(self, customer: str | None) -> str | None:
        return self.customers[customer].get("test_clock") if customer else None


def _copied(value: T) -> T:
    # Several times faster than deepcopy.
    return cast(T, pickle.loads(pickle.dumps(value)))
