"""The state of one Stripe account at one moment, in the few terms that the oracle needs."""

from collections.abc import Set
from typing import NamedTuple

from tests.simulation.customers import ACTIVE
from tests.simulation.standing import Standing, standing_of

ORDER_STATUS = {
    "processing": "pending",
    "requires_capture": "pending",
    "requires_payment_method": "failed",
    "canceled": "failed",
    "succeeded": "paid",
}


class Subscription(NamedTuple):
    customer: str
    status: str
    seats: int
    period_end: int
    add_ons: tuple[int, ...]
    """The quantities of its further items."""
    lookup_key: str | None
    given_to: str | None
    """By the seller, who has the last word."""
    bought_by: str | None
    is_at_checkout: bool
    """Its session is still open, so that Stripe does not yet show who bought it."""
    price: str
    anchor: int
    period_start: int
    invoice: str | None
    """Its latest."""
    items: tuple[tuple[str, int], ...]
    """Each a product and its quantity."""
    ends_at: int | None
    standing: Standing

    @property
    def terms(self):
        return self[:5]

    @property
    def gives_access(self):
        """Beyond debate."""
        return self.status in ACTIVE and not self.standing.reasons

    @property
    def may_give_access(self):
        return self.status in ACTIVE and not self.standing.is_withheld

    @property
    def owed_items(self):
        """Those that give their plans while it gives access, beyond debate."""
        return tuple(each for each in self.items if each[0] != self.standing.unpaid_product)

    @property
    def possible_items(self):
        return self.owed_items if self.standing.is_product_withheld else self.items

    @property
    def payer(self):
        """None if nobody said whom it is for. It is then for any one of its customer's patrons."""
        return self.given_to or self.bought_by


class Sale(NamedTuple):
    status: str
    attempts: int = 0


class Reversal(NamedTuple):
    """A refund or a dispute."""

    status: str
    amount: int
    intent: str


class Payers(NamedTuple):
    """Whose something is. There are several if that depends on when it is first read."""

    users: Set[str] = frozenset()
    is_named: bool = False
    """Stripe shows whose it is, so that it must be one of theirs."""

    @property
    def certain(self):
        return next(iter(self.users)) if self.is_named and len(self.users) == 1 else None


class Grant(NamedTuple):
    """A subscription that gives access, or a lifetime purchase whose money the seller still has."""

    id: str
    source: str
    """What one read shows as a whole: its customer, or the purchase by itself."""
    users: Set[str]
    """Those who may have its access."""
    payer: str | None
    """Who must have it."""
    items: tuple[tuple[str, int], ...]
    """Each a product and its quantity."""
    owed_items: tuple[tuple[str, int], ...]
    """Those of which that is beyond debate."""


class Moment(NamedTuple):
    subscriptions: dict[str, Subscription]
    sales: dict[str, Sale]
    """Invoices by id, and orders by the id of their PaymentIntent."""
    refunds: dict[str, Reversal]
    disputes: dict[str, Reversal]
    grants: list[Grant]


def subscriptions_of(account, customers, shut_out):
    found = {}
    for id, each in account.subscriptions.items():
        (item, *add_ons), customer = each["items"]["data"], customers[each["customer"]]
        terms = customer.id, each["status"], item["quantity"], item["current_period_end"]
        terms += (tuple(add_on["quantity"] for add_on in add_ons),)
        given_to = customer.assigned.get(id) or customer.owner
        people = given_to, customer.buyers.get(id), id in customer.at_checkout
        billing = each["billing_cycle_anchor"], item["current_period_start"], each["latest_invoice"]
        price = item["price"]
        found[id] = Subscription(
            *(*terms, price["lookup_key"], *people, price["id"], *billing),
            items=tuple((e["price"]["product"], e["quantity"]) for e in (item, *add_ons)),
            ends_at=each["cancel_at"],
            standing=standing_of(account, customer, id, shut_out),
        )
    return found


def sales_of(account):
    """The payments of Checkouts and those that name a user, and then the invoices."""
    of_sessions = {each["payment_intent"] for each in account.sessions.values()}
    orders = {
        id: Sale(ORDER_STATUS[each["status"]])
        for id, each in account.payment_intents.items()
        if id in of_sessions or each["metadata"]
    }
    invoices = [(id, each) for id, each in account.invoices.items() if each["status"] != "draft"]
    return orders | {id: Sale(each["status"], each["attempt_count"]) for id, each in invoices}


def awaits_the_bank(account, key):
    """Whether it is an invoice whose debit is under way, of which Stripe sends no event."""
    payments = account.invoice_payments.naming(key) if key in account.invoices else ()
    intents = (account.payment_intents[each["payment"]["payment_intent"]] for each in payments)
    return any(each["status"] == "processing" for each in intents)


def credited_apart(account, intent):
    """By credit note: what it gives back of a payment in other ways than by a refund."""
    invoices = (each["invoice"] for each in account.invoice_payments.naming(intent))
    return {
        note["id"]: note["post_payment_amount"] - sum(e["amount_refunded"] for e in note["refunds"])
        for invoice in invoices
        for note in account.credit_notes.naming(invoice)
    }


def reversals_of(table):
    return {
        id: Reversal(each["status"], each["amount"], each["payment_intent"])
        for id, each in table.items()
    }
