"""The rows of both tables, and the unit in which they are committed.

A field added to a row needs a default, since rows written before it must still open.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, Self, TypeVar, get_args

from msgspec import Struct
from msgspec.structs import replace

from billhook.changes import Change
from billhook.formats.bills import BillsRow
from billhook.formats.funding import Funding
from billhook.formats.messages import Message
from billhook.models import (
    Access,
    Invoice,
    LineItem,
    Order,
    Purchase,
    Subscription,
    SubscriptionSummary,
)

LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)

AnyStruct = TypeVar("AnyStruct", bound=Struct)


def recast(source: Struct, kind: type[AnyStruct], **fields: Any) -> AnyStruct:
    """Return a `kind` with the fields that it shares with `source`, and with `fields`."""
    shared = (name for name in kind.__struct_fields__ if name in source.__struct_fields__)
    return kind(**{name: getattr(source, name) for name in shared} | fields)


def gives_access(
    subscriptions: Iterable[SubscriptionSummary], purchases: Iterable[Purchase] = ()
) -> bool:
    """Decide `active`, for a user or a customer."""
    return any(each.active for each in subscriptions) or bool(tuple(purchases))


class Link(Struct, frozen=True, kw_only=True):
    """The user named by the first of a customer's Checkouts that billhook saw naming one."""

    user_id: str
    session_id: str
    created_at: datetime
    subscription_id: str | None = None
    """The subscription that this Checkout made, if any."""


class AnnouncedChanges(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The lifecycle changes of a subscription that are not to be announced again."""

    started: bool = False
    endings: tuple[datetime, ...] = ()
    renews_at: datetime | None = None
    ending_deferred: bool = False
    """It is a grant whose `ending` was left out, and is due if its user ceases to pay."""


class SubscriptionRow(Subscription, frozen=True, kw_only=True):
    """A subscription, with what billhook has learned and announced of it."""

    revision: int = 0
    """Says which fields the release that wrote it knew: see `revisions`."""
    checkout_user_id: str | None = None
    """The user named by its own Checkout, who has it unless metadata names another."""
    search_over: bool = False
    """Its own Checkout was looked for, and can no longer turn up."""
    trial_notice_for: datetime | None = None
    """The `trial_end` that was last announced as near."""
    trial_extended: bool = False
    story: AnnouncedChanges = AnnouncedChanges()
    standing_told: bool = False
    """A `subscription.changed` has said whether it is withheld."""
    in_arrears_since: datetime | None = None
    """Set while it is behind with a payment, also after that was written off."""
    given_up: tuple[str, ...] = ()
    """The invoices for which Stripe has marked it `unpaid`, while they are owed."""
    collection_resumed_at: datetime | None = None
    """What was billed before then was free, since collection was paused."""
    presumed: bool = False
    """Stored as canceled because its customer was deleted, without being read itself."""
    erased: bool = False

    def public(self) -> Subscription:
        return recast(self, Subscription)

    def anonymized(self) -> Self:
        return replace(self, user_id=None, checkout_user_id=None, metadata={}, erased=True)


class OrderRow(Order, frozen=True, kw_only=True):
    """An order, with what billhook has counted and announced of it."""

    announced: tuple[str, ...] = ()
    """The facts never to announce again."""
    amount_captured: int | None = None
    """Set if only a part of `amount_total` was captured."""
    submitted_at: datetime | None = None
    """When the buyer paid or began to, which can be a day after `created_at`."""
    paid_at: datetime | None = None
    """When a payment that took time succeeded."""
    invoice_credited: int = 0
    credited_apart: int = 0
    """If it is counted, its invoice's `amount_credited` and `credited_apart`."""
    is_counted: bool = False
    """It is of a lifetime price or a pack, and its refunds and disputes were read for that."""
    erased: bool = False

    @property
    def bought_at(self) -> datetime:
        return self.submitted_at or self.created_at

    @property
    def is_ownerless(self) -> bool:
        return not (self.user_id or self.erased)

    @property
    def amount_received(self) -> int:
        return self.amount_captured or self.amount_total

    def public(self) -> Order:
        return recast(self, Order)

    def anonymized(self) -> Self:
        lines = _without_descriptions(self.line_items)
        return replace(self, user_id=None, metadata={}, line_items=lines, erased=True)


class InvoiceRow(Invoice, frozen=True, kw_only=True):
    """An invoice, with what billhook has counted and announced of it."""

    announced: tuple[str, ...] = ()
    """The facts never to announce again."""
    credit_announced: int | None = None
    """The `amount_credited` that was last announced, if that is known."""
    status_untracked: bool = False
    """Its status may have changed while billhook did not follow that, which makes it no news."""
    credited_apart: int = 0
    """The part of `amount_credited` that was no refund. It is read only for one-time prices."""
    line_items: tuple[LineItem, ...] = ()
    """The lines of one-time prices, unless an order has them too."""
    has_keys: bool = False
    """The lookup keys of `line_items` were looked for."""
    is_counted: bool = False
    erased: bool = False

    @property
    def bought_at(self) -> datetime:
        return self.created_at

    @property
    def is_ownerless(self) -> bool:
        return not (self.user_id or self.erased)

    @property
    def amount_received(self) -> int:
        return self.amount_paid

    def public(self) -> Invoice:
        return recast(self, Invoice)

    def anonymized(self) -> Self:
        return replace(
            self,
            user_id=None,
            metadata={},
            lines=_without_descriptions(self.lines),
            line_items=_without_descriptions(self.line_items),
            hosted_invoice_url=None,
            invoice_pdf=None,
            erased=True,
        )


def _without_descriptions(lines: Iterable[AnyStruct]) -> tuple[AnyStruct, ...]:
    """Somebody may have typed a name into a description."""
    return tuple(replace(each, description=None) for each in lines)


class AccessRow(Struct, frozen=True, kw_only=True):
    """The part of a user's or customer's row that apps may read directly."""

    id: str
    version: int
    active: bool
    subscriptions: tuple[SubscriptionSummary, ...]
    purchases: tuple[Purchase, ...] = ()
    features: tuple[str, ...] | None = None
    customer_id: str | None = None
    plans: dict[str, int] | None = None
    """None on a row from before version 0.4, until it is next written."""
    plan: str | None = None

    def _access(
        self, *, known: bool, customer_id: str | None, customer_ids: tuple[str, ...]
    ) -> Access:
        return Access(
            active=self.active,
            known=known,
            subscriptions=self.subscriptions,
            purchases=self.purchases,
            features=self.features or (),
            customer_id=customer_id,
            customer_ids=customer_ids,
            plans=self.plans or {},
            plan=self.plan,
            version=self.version,
        )


class UserRow(AccessRow, frozen=True, kw_only=True):
    """All that gives one user access, so that an access check is one read.

    Every commit that flips `active` announces that, so `active` is also what was last announced.
    """

    customer_ids: tuple[str, ...]
    """Every customer whose subscriptions or orders are or were this user's."""
    customers: dict[str, datetime] = {}
    """The customers that are still the user's, each with when the user last bought through it."""
    features_by_customer: dict[str, tuple[str, ...]] = {}
    funding: dict[str, Funding] = {}
    """By subscription, also of those that ended lately. One without any counts as paid."""
    order_ids: tuple[str, ...] = ()
    """The sales of a lifetime price, whether or not they give access now."""
    order_customers: dict[str, str] = {}
    """The customer of each of those sales that has one."""
    announced: bool = False
    """Whether any change about the user's access or subscriptions was announced."""
    only_features_announced: bool = False
    """All that was announced is a `user.changed` without access, so a revoke is still news."""
    erased_at: datetime | None = None
    """When an earlier user with this id was erased."""
    first_version: int = 1
    """The first version of this row, which is above the erased user's last."""
    settings: str = ""
    """The `Policy.access_settings` under which its plans, purchases and features were derived."""

    def access(self) -> Access:
        dates = self.customers
        newest_first = sorted(dates, key=lambda id: (dates[id], id), reverse=True)
        best = max(newest_first, key=self._standing, default=None)
        return self._access(known=True, customer_id=best, customer_ids=tuple(newest_first))

    def _standing(self, customer_id: str) -> tuple[bool, ...]:
        """Rank a customer for the portal: by what it gives, and then by what it still bills."""
        held = [each for each in self.subscriptions if each.customer_id == customer_id]
        bought = (self.order_customers.get(each.order_id) for each in self.purchases)
        return gives_access(held), customer_id in bought, bool(held)


class CustomerRow(AccessRow, frozen=True, kw_only=True):
    """A Stripe customer's live subscriptions, and who its user is. Its version fences a sync."""

    synced_at: datetime | None = None
    """When the fetch behind this row began. None until a first sync has committed all its steps."""
    fetch_ended_at: datetime | None = None
    live_only: bool = False
    """That fetch left out the subscriptions that have ended."""
    unread_ids: tuple[str, ...] = ()
    """The subscriptions that could not be decoded, or whose Checkout is still awaited."""
    metadata_user_id: str | None = None
    metadata_checksum: int | None = None
    deleted: bool = False
    link: Link | None = None
    signups: tuple[str, ...] = ()
    """The `short_digest`s of the last completed Checkouts seen with their subscription active."""
    silent_lapses: tuple[str, ...] = ()
    """Subscriptions older than billhook that were unpaid or paused when they were first read."""
    never_active: bool = False
    """No read has shown access, and no revoke was announced, so an older loss is still news."""
    unsettled_user_ids: tuple[str, ...] | None = None
    """Set between the steps of a long commit: the users whom the next sync must look at again."""
    erased: bool = False
    """One of its users was erased, so the payloads of its events are no longer kept."""

    def access(self) -> Access:
        id, known = None if self.deleted else self.id, self.synced_at is not None
        access = self._access(known=known, customer_id=id, customer_ids=(id,) if id else ())
        return replace(access, features=()) if self.is_withheld else access

    @property
    def is_withheld(self) -> bool:
        """Whether it gives no access, although Stripe thinks so and goes on giving features."""
        return not self.active and any(each.withheld for each in self.subscriptions)

    @property
    def default_user_id(self) -> str | None:
        """Whose its purchases are, unless they name somebody themselves."""
        return self.metadata_user_id or (self.link.user_id if self.link else None)

    @property
    def user_ids(self) -> set[str]:
        """The default user, and the users of its live subscriptions."""
        return set(filter(None, (self.default_user_id, *(e.user_id for e in self.subscriptions))))

    @property
    def is_settled(self) -> bool:
        """Whether its last sync has committed all its steps."""
        return self.synced_at is not None and self.unsettled_user_ids is None

    def without_user(self, user_id: str) -> Self:
        """Return the row as it is after that user's erasure."""
        unsettled = self.unsettled_user_ids
        return replace(
            self,
            metadata_user_id=None if self.metadata_user_id == user_id else self.metadata_user_id,
            link=None if self.link and self.link.user_id == user_id else self.link,
            unsettled_user_ids=unsettled and tuple(id for id in unsettled if id != user_id),
            erased=True,
        )


class PaymentRow(Struct, frozen=True, kw_only=True):
    """Says which order a PaymentIntent is, so that it cannot become a second one."""

    id: str
    order_id: str
    version: int = 1


class PackRow(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The packs of the sale with this id."""

    id: str
    version: int = 0
    credits: dict[str, dict[str, int]] = {}
    """By price and allowance, as the catalog had them when each price was first counted."""
    worth: dict[str, int] = {}
    """What of them is in the `holder`'s total, by allowance."""
    holder: str | None = None
    erased_at: datetime | None = None
    """The `erased_at` of the holder's `CreditsRow`."""
    order_id: str | None = None
    """This invoice's packs are counted on that order."""


class CreditsRow(Struct, frozen=True, kw_only=True):
    """What all of a user's packs are worth, by allowance. `id` is the `schema.digest` of theirs."""

    id: str
    version: int = 0
    packs: dict[str, int] = {}
    erased_at: datetime | None = None
    """When an earlier user with this id was erased."""


class ErasureRow(Struct, frozen=True, kw_only=True):
    """Says that a user was erased, without naming them: `id` is the `schema.digest` of theirs."""

    id: str
    erased_at: datetime
    last_version: int
    """Of the user's row."""

    @property
    def version_floor(self) -> int:
        """A version that no change about the erased user was above."""
        # With room for the syncs that were under way.
        return self.last_version + 1000


SaleRow = OrderRow | InvoiceRow
SubjectRow = CustomerRow | SaleRow
OwnedRow = SubscriptionRow | SaleRow
"""What can belong to a user."""
PackCount = PackRow | CreditsRow
Bookkeeping = PaymentRow | PackCount | BillsRow
StateRow = CustomerRow | UserRow | Subscription | Order | Invoice | ErasureRow | Bookkeeping

Kind = str
"""How a row's key begins: as in `ROW_KINDS`, or `account`, `cursor`, `event` or `change`."""

ROW_KINDS: dict[type, Kind] = {
    CustomerRow: "customer",
    UserRow: "user",
    SubscriptionRow: "subscription",
    OrderRow: "order",
    InvoiceRow: "invoice",
    PaymentRow: "payment",
    ErasureRow: "erasure",
    BillsRow: "bills",
    PackRow: "pack",
    CreditsRow: "credits",
    # The public part of the same rows.
    Subscription: "subscription",
    Order: "order",
    Invoice: "invoice",
}
OWNED_KINDS: dict[Kind, type[OwnedRow]] = {ROW_KINDS[each]: each for each in get_args(OwnedRow)}

EventOutcome = Literal["applied", "unchanged", "covered", "failed", "dead", "discarded"]


class Failure(Struct, frozen=True, kw_only=True):
    at: datetime
    cause: str
    detail: str


class EventRow(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What became of an event. With `processed_at` it is the mark, and nothing replaces it."""

    message: Message
    outcome: EventOutcome
    attempts: int
    processed_at: datetime | None = None
    duplicates: int = 0
    errors: tuple[Failure, ...] = ()
    """The last few."""
    lagged_at: tuple[datetime, ...] = ()
    """When each attempt ended that found a read lagging."""


class ChangeRow(Struct, frozen=True, kw_only=True):
    change_id: str
    type: str
    subject: str
    occurred_at: datetime
    event_id: str
    outbox: str
    """`publish`, or `hold` for a change from before `announce_from`."""
    detail: str
    """The JSON that goes on the bus, so that a republished change is the same to the byte."""


class Commit(NamedTuple):
    """One transaction. Each row is written only if its stored version is one less than its own."""

    subject: SubjectRow | None = None
    rows: tuple[UserRow | SubscriptionRow, ...] = ()
    changes: tuple[Change, ...] = ()
    payment: PaymentRow | None = None
    """Like the subject's row, it must be won, or the sync starts again."""
    removed: tuple[UserRow, ...] = ()
    """Rows of erased users, each deleted only if it still has this version."""
    packs: tuple[PackCount, ...] = ()
    bills: tuple[BillsRow, ...] = ()
