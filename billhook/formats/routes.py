"""Which of Stripe's events mean work, on which subject, and why."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import partial
from typing import Literal, NamedTuple, Protocol, assert_never

THIN_PREFIX = "v1."
OWN_PREFIX = "billhook."
REPAIR = f"{OWN_PREFIX}repair"
CAPTURE = f"{OWN_PREFIX}capture"
HISTORY_PREFIX = f"{OWN_PREFIX}history."
UPCOMING = "invoice.upcoming"
REVIEW_PREFIX = f"{OWN_PREFIX}review."

ObjectKind = Literal[
    "subscription", "customer", "session", "invoice", "intent", "refund", "charge", "dispute",
    "credit_note",
]  # fmt: skip
COLLECTIONS: dict[ObjectKind, str] = {
    "subscription": "/v1/subscriptions",
    "customer": "/v1/customers",
    "session": "/v1/checkout/sessions",
    "invoice": "/v1/invoices",
    "intent": "/v1/payment_intents",
    "refund": "/v1/refunds",
    "charge": "/v1/charges",
    "dispute": "/v1/disputes",
    "credit_note": "/v1/credit_notes",
}
"""Where Stripe's API has each kind of object."""


class SubjectKind(Enum):
    """What an event makes billhook sync."""

    CUSTOMER = auto()
    """A customer with all its subscriptions."""
    CHECKOUT = auto()
    """A Checkout session: an order, a new subscriber, or only a link to a user."""
    INVOICE = auto()
    PAYMENT = auto()
    """The order or invoice that a PaymentIntent pays for."""


class Route(NamedTuple):
    subject: SubjectKind
    object: ObjectKind
    """What the event's id names, which says how to find the subject."""
    implies: str | None = None
    """The status that the object had reached, for an event that does not carry one."""
    coverable: bool = True
    """Whether a later fetch of the subject can stand in for this event's own."""
    setting: Literal["payment_intents", "entitlements"] | None = None
    """The setting that turns it on."""
    style: Literal["snapshot", "thin"] | None = None
    """The one payload style in which to ask for it, if not in both."""
    needs_object: bool = False
    """Whether an event that names no object is malformed. Any other such event is passed over."""


class Config(Protocol):
    """The settings that decide which events are wanted."""

    @property
    def forward_events(self) -> Sequence[str]: ...
    @property
    def payment_intents(self) -> bool: ...
    @property
    def entitlements(self) -> bool: ...


def _routes_to(subject: SubjectKind) -> dict[str, Route]:
    match subject:
        case SubjectKind.CUSTOMER:
            subscription = partial(Route, subject, "subscription", needs_object=True)
            customer = partial(Route, subject, "customer")
            features = partial(customer, setting="entitlements")
            summary = "entitlements.active_entitlement_summary"
            return {
                # Made by Checkout, by the API or in the Dashboard.
                "customer.subscription.created": subscription(),
                # Renewed, past due, set to cancel, or with another price, quantity or user.
                "customer.subscription.updated": subscription(),
                # Ended, also when its customer is deleted.
                "customer.subscription.deleted": subscription("canceled"),
                # The status `paused`, which is not the pausing of collection.
                "customer.subscription.paused": subscription("paused"),
                # Back from that status.
                "customer.subscription.resumed": subscription("active"),
                # Only the event says that it is time for the notice: no read shows it.
                "customer.subscription.trial_will_end": subscription(
                    coverable=False, needs_object=False
                ),
                # A renewal is near. It has no id of its own, and no read shows it either.
                UPCOMING: subscription(coverable=False, needs_object=False),
                # Its metadata can name a user, whose next Checkout should then reuse it.
                "customer.created": customer(),
                # Its metadata can name another.
                "customer.updated": customer(needs_object=True),
                # Checkout and the portal refuse its id from now on.
                "customer.deleted": customer("deleted"),
                # The features changed. Its thin twin does not say whose.
                f"{summary}.updated": features(style="snapshot"),
                # So a thin endpoint takes this one for a gained feature,
                f"{summary}.entitlement_added": features(style="thin"),
                # and this one for a lost feature.
                f"{summary}.entitlement_removed": features(style="thin"),
                # The sweep found a difference.
                REPAIR: subscription(),
                # The review found rows from other settings, or from an older release.
                f"{REVIEW_PREFIX}customer": customer(),
            }
        case SubjectKind.CHECKOUT:
            session = partial(Route, subject, "session", needs_object=True)
            return {
                # An order, a subscriber or a saved card, and perhaps the user behind it.
                "checkout.session.completed": session("pending"),
                # A delayed method, such as a bank debit, has paid.
                "checkout.session.async_payment_succeeded": session("paid"),
                # It has failed. The session reads the same as while the debit was pending.
                "checkout.session.async_payment_failed": session("pending", coverable=False),
                # `backfill --history`.
                f"{HISTORY_PREFIX}order": session(),
            }
        case SubjectKind.INVOICE:
            invoice = partial(Route, subject, "invoice")
            # Only a thin event needs the note read, to learn which invoice it is for.
            note = Route(subject, "credit_note", coverable=False)
            return {
                # The only invoice event of an ordinary renewal.
                "invoice.paid": invoice("paid", needs_object=True),
                # One for each attempt, which is what dunning goes by.
                "invoice.payment_failed": invoice("open", needs_object=True),
                # 3-D Secure. The invoice reads like any other open one.
                "invoice.payment_action_required": invoice("open", coverable=False),
                # Sent by e-mail, so that a billing page shows it before it is paid.
                "invoice.sent": invoice("open"),
                # Never to be paid, as after a first bank debit that failed.
                "invoice.voided": invoice("void"),
                # Written off, perhaps at once after the last attempt.
                "invoice.marked_uncollectible": invoice("uncollectible"),
                # Less is owed, or money went back. The invoice has no event of its own for that.
                "credit_note.created": note,
                # Possible while the invoice is open.
                "credit_note.voided": note,
                # `backfill --history`.
                f"{HISTORY_PREFIX}invoice": invoice(needs_object=True),
            }
        case SubjectKind.PAYMENT:
            # A sale's other fetches skip its refunds and disputes, so they can cover none of these.
            payment = partial(Route, subject, coverable=False)
            intent = partial(payment, "intent", setting="payment_intents")
            return {
                # Whole or partial. A card's has succeeded already.
                "refund.created": payment("refund", "pending"),
                # A pending one has succeeded, or was canceled.
                "refund.updated": payment("refund", "succeeded"),
                # Possible for 30 days after it succeeded.
                "refund.failed": payment("refund", "failed"),
                # The same news by way of the charge, should the refund's own event be lost.
                "charge.refunded": payment("charge", "refunded"),
                # A chargeback or an inquiry. It can be lost from the start.
                "charge.dispute.created": payment("dispute", "warning_needs_response"),
                # Under review, appealed or prevented.
                "charge.dispute.updated": payment("dispute", "warning_needs_response"),
                # Won or lost.
                "charge.dispute.closed": payment("dispute", "lost"),
                # A lost one can still be won, and Stripe does not say by which event.
                "charge.dispute.funds_reinstated": payment("dispute", "won"),
                # Paid without a Checkout, or captured by hand.
                "payment_intent.succeeded": intent("paid"),
                # A delayed method was submitted, so the order is pending.
                "payment_intent.processing": intent("pending"),
                # Authorised for a later capture, so the order is pending.
                "payment_intent.amount_capturable_updated": intent("pending"),
                # The delayed method has failed.
                "payment_intent.payment_failed": intent("failed"),
                # The authorisation was released, or has expired.
                "payment_intent.canceled": intent("failed"),
                # The reconciler saw that an authorised payment was captured or released.
                CAPTURE: payment("intent"),
                # `backfill --history`, for a payment with refunds or disputes,
                f"{HISTORY_PREFIX}payment": payment("intent"),
                # and for one made without a Checkout.
                f"{HISTORY_PREFIX}intent": payment("intent"),
                # The review found an order without a Checkout that is stored wrong.
                f"{REVIEW_PREFIX}payment": payment("intent"),
            }
        case _:
            assert_never(subject)


ROUTES = {name: route for kind in SubjectKind for name, route in _routes_to(kind).items()}


def route_for(type: str, config: Config) -> Route | None:
    """Return the route of an event type, unless it has none or its setting is off."""
    route = ROUTES.get(type)
    return route if route and (not route.setting or getattr(config, route.setting)) else None


def is_wanted(type: str, config: Config) -> bool:
    """Return whether an event of Stripe's is handled or forwarded."""
    handled = route_for(type, config) and not type.startswith(OWN_PREFIX)
    return bool(handled) or type in config.forward_events


def subscribed_types(config: Config, *, thin: bool = False) -> list[str]:
    """Return the types that the Stripe endpoint must send, spelled for its payload style."""
    styles = (None, "thin" if thin else "snapshot")
    handled = (name for name, route in ROUTES.items() if route.style in styles)
    types = sorted(name for name in {*handled, *config.forward_events} if is_wanted(name, config))
    if thin:
        return [name if name.startswith("v2.") else THIN_PREFIX + name for name in types]
    return [name for name in types if not name.startswith("v2.")]
