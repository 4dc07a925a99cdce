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


News = Literal[
    "created", "updated", "trial_ending", "renewal_near", "features_changed",
    "completed", "paid", "payment_failed", "action_required", "voided", "written_off",
    "credited", "credit_voided",
]  # fmt: skip
"""What an event says has happened to its object, as far as any rule has to know."""


class Route(NamedTuple):
    """All that an event's type means. No other code looks at the type."""

    subject: SubjectKind
    object: ObjectKind
    """What the event's id names, which says how to find the subject."""
    implies: str | None = None
    """The status that the object had reached, for an event that does not carry one."""
    news: News | None = None
    coverable: bool = True
    """Whether a later fetch of the subject can stand in for this event's own."""
    setting: Literal["payment_intents", "entitlements"] | None = None
    """The setting that turns it on."""
    style: Literal["snapshot", "thin"] | None = None
    """The one payload style in which to ask for it, if not in both."""
    needs_object: bool = False
    """Whether an event that names no object is malformed. Any other such event is passed over."""
    syncs_parent: bool = False
    """Its object is not stored, so the invoice or subscription that it belongs to is synced."""
    reads_refunds: bool = False
    """The payment's refunds and disputes are read too."""
    is_import: bool = False
    """It stores the past, and leaves any news of that to Stripe's own events."""
    backlog: Literal["renewal", "can_wait"] | None = None
    """In a crowd of events it gives way: as a possible renewal, or as one that no payer awaits."""

    def says(self, kind: ObjectKind, *news: News) -> bool:
        return self.object == kind and self.news in news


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
            notice = partial(Route, subject, "subscription", coverable=False)
            customer = partial(Route, subject, "customer")
            features = partial(customer, news="features_changed", setting="entitlements")
            summary = "entitlements.active_entitlement_summary"
            return {
                # Made by Checkout, by the API or in the Dashboard.
                "customer.subscription.created": subscription(news="created"),
                # Renewed, past due, set to cancel, or with another price, quantity or user.
                "customer.subscription.updated": subscription(news="updated", backlog="renewal"),
                # Ended, also when its customer is deleted.
                "customer.subscription.deleted": subscription("canceled", backlog="can_wait"),
                # The status `paused`, which is not the pausing of collection.
                "customer.subscription.paused": subscription("paused", backlog="can_wait"),
                # Back from that status.
                "customer.subscription.resumed": subscription("active"),
                # Only the event says that it is time for the notice: no read shows it.
                "customer.subscription.trial_will_end": notice(news="trial_ending"),
                # A renewal is near. It has no id of its own, and no read shows it either.
                UPCOMING: notice(news="renewal_near", syncs_parent=True, backlog="can_wait"),
                # Its metadata can name a user, whose next Checkout should then reuse it.
                "customer.created": customer(news="created"),
                # Its metadata can name another.
                "customer.updated": customer(news="updated", needs_object=True),
                # Checkout and the portal refuse its id from now on.
                "customer.deleted": customer("deleted", backlog="can_wait"),
                # The features changed. Its thin twin does not say whose.
                f"{summary}.updated": features(style="snapshot"),
                # So a thin endpoint takes this one for a gained feature,
                f"{summary}.entitlement_added": features(style="thin"),
                # and this one for a lost feature.
                f"{summary}.entitlement_removed": features(style="thin"),
                # The sweep found a difference.
                REPAIR: subscription(),
                # The review found rows from other settings, or from an older release.
                f"{REVIEW_PREFIX}customer": customer(is_import=True),
            }
        case SubjectKind.CHECKOUT:
            session = partial(Route, subject, "session", needs_object=True)
            return {
                # An order, a subscriber or a saved card, and perhaps the user behind it.
                "checkout.session.completed": session("pending", "completed"),
                # A delayed method, such as a bank debit, has paid.
                "checkout.session.async_payment_succeeded": session("paid", "paid"),
                # It has failed. The session reads the same as while the debit was pending.
                "checkout.session.async_payment_failed": session(
                    "pending", "payment_failed", coverable=False
                ),
                # `backfill --history`.
                f"{HISTORY_PREFIX}order": session(is_import=True),
            }
        case SubjectKind.INVOICE:
            invoice = partial(Route, subject, "invoice")
            # Only a thin event needs the note read, to learn which invoice it is for.
            note = partial(Route, subject, "credit_note", coverable=False, syncs_parent=True)
            return {
                # The only invoice event of an ordinary renewal.
                "invoice.paid": invoice("paid", "paid", needs_object=True, backlog="renewal"),
                # One for each attempt, which is what dunning goes by.
                "invoice.payment_failed": invoice("open", "payment_failed", needs_object=True),
                # 3-D Secure. The invoice reads like any other open one.
                "invoice.payment_action_required": invoice(
                    "open", "action_required", coverable=False
                ),
                # Sent by e-mail, so that a billing page shows it before it is paid.
                "invoice.sent": invoice("open", backlog="renewal"),
                # Never to be paid, as after a first bank debit that failed.
                "invoice.voided": invoice("void", "voided"),
                # Written off, perhaps at once after the last attempt.
                "invoice.marked_uncollectible": invoice("uncollectible", "written_off"),
                # Less is owed, or money went back. The invoice has no event of its own for that.
                "credit_note.created": note("issued", "credited"),
                # Possible while the invoice is open.
                "credit_note.voided": note("void", "credit_voided"),
                # `backfill --history`.
                f"{HISTORY_PREFIX}invoice": invoice(needs_object=True, is_import=True),
            }
        case SubjectKind.PAYMENT:
            # A sale's other fetches skip its refunds and disputes, so they can cover none of these.
            payment = partial(Route, subject, coverable=False, reads_refunds=True)
            own = partial(Route, subject, "intent", coverable=False)
            intent = partial(own, setting="payment_intents")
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
                "charge.dispute.created": payment("dispute", "warning_needs_response", "created"),
                # Under review, appealed or prevented.
                "charge.dispute.updated": payment("dispute", "warning_needs_response"),
                # Won or lost.
                "charge.dispute.closed": payment("dispute", "lost"),
                # A lost one can still be won, and Stripe does not say by which event.
                "charge.dispute.funds_reinstated": payment("dispute", "won"),
                # Paid without a Checkout, or captured by hand.
                "payment_intent.succeeded": intent("paid", backlog="renewal"),
                # A delayed method was submitted, so the order is pending.
                "payment_intent.processing": intent("pending", backlog="renewal"),
                # Authorised for a later capture, so the order is pending.
                "payment_intent.amount_capturable_updated": intent("pending"),
                # The delayed method has failed.
                "payment_intent.payment_failed": intent("failed"),
                # The authorisation was released, or has expired.
                "payment_intent.canceled": intent("failed"),
                # The reconciler saw that an authorised payment was captured or released.
                CAPTURE: own(),
                # `backfill --history`, for a payment with refunds or disputes,
                f"{HISTORY_PREFIX}payment": payment("intent", is_import=True),
                # and for one made without a Checkout.
                f"{HISTORY_PREFIX}intent": own(is_import=True),
                # The review found an order without a Checkout that is stored wrong.
                f"{REVIEW_PREFIX}payment": payment("intent", is_import=True),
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
