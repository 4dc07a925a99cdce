"""What every decision shares: the settings, why the sync runs, and how its changes are named."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from billhook.changes import SCHEMA_VERSION, Cause, Change
from billhook.formats.catalog import Catalog
from billhook.formats.claims import Claim
from billhook.formats.routes import ROUTES, News, ObjectKind, Route
from billhook.formats.rows import LONG_AGO
from billhook.formats.schema import RULES, short_digest
from billhook.formats.settings import SyncSettings
from billhook.plans import Plans

AnyChange = TypeVar("AnyChange", bound=Change)

ONLY_ONCE = ""
"""The `fact` of a change of which a subject can have only one."""


class Policy(SyncSettings, frozen=True, kw_only=True, dict=True):
    """The settings, with what a function works out when it starts."""

    livemode: bool
    announce_from: datetime
    deployment: str | None = None
    catalog: Catalog = Catalog()

    @cached_property
    def plans(self) -> Plans:
        return self.catalog.to_plans(self.lifetime_prices)

    @cached_property
    def access_settings(self) -> str:
        """A digest of the settings that a user's row depends on."""
        plans, add_ons = self.catalog.plans, self.catalog.add_ons
        return short_digest(repr((plans, add_ons, sorted(self.lifetime_prices), self.entitlements)))

    @property
    def row_settings(self) -> str:
        """A digest of all that stored rows depend on, including the release's rules."""
        packs = short_digest(msgspec.json.encode(self.catalog.packs, order="sorted").decode())
        return f"{RULES} {self.access_settings}+{packs} {self.user_id_key}"

    @property
    def past_sales(self) -> tuple[str, ...]:
        """The prices whose sales count even if they are older than the stack."""
        dated = (each for each in self.catalog.packs.values() if each.since)
        packs = (f"{price} since {each.since}" for each in dated for price in each.credits)
        return (*self.plans.lifetime_names, *packs)


@dataclass(frozen=True, kw_only=True)
class Context:
    """The settings, the time and the event, as a rule sees them."""

    policy: Policy
    now: datetime
    cause: Cause
    received_at: datetime
    happened_at: datetime = LONG_AGO
    """The event's own time, if the message has it."""
    account: str | None = None
    object_id: str | None = None
    claim: Claim | None = None
    is_repeat: bool = False
    """An operator has replayed an event that was already processed."""

    @property
    def route(self) -> Route | None:
        return ROUTES.get(self.cause.event_type)

    @property
    def is_from_stripe(self) -> bool:
        return self.cause.source in ("webhook", "catch_up")

    @property
    def is_unprocessed_event(self) -> bool:
        """Whether this sync does the work of one of Stripe's events, as its replay can too."""
        return self.is_from_stripe or (self.cause.source == "replay" and not self.is_repeat)

    @property
    def is_call(self) -> bool:
        """Whether an app is waiting for the answer."""
        return self.cause.source == "checkout"

    @property
    def is_import(self) -> bool:
        """Whether the sync imports the past, and leaves any news to Stripe's own events."""
        return self.route is not None and self.route.is_import

    @property
    def is_news(self) -> bool:
        """Whether the event happened at or after `announce_from`."""
        return self.happened_at >= self.policy.announce_from

    def says(self, kind: ObjectKind, *news: News) -> bool:
        """Return whether the event has this news of any object of this kind."""
        return self.route is not None and self.route.says(kind, *news)

    def is_about(self, object_id: str, *news: News) -> bool:
        """Return whether the event names this object and, if any is given, has this `news`."""
        has_news = not news or (self.route is not None and self.route.news in news)
        return self.object_id == object_id and has_news

    def claimed_status(self, *kinds: ObjectKind) -> str | None:
        """Return the status that the event gives its object, if that is of one of these kinds."""
        route, claim = self.route, self.claim
        if not (route and route.object in kinds and self.object_id):
            return None
        # The stages of a session, an intent and a charge are not Stripe's own statuses.
        is_stated = claim and route.object not in ("session", "intent", "charge")
        return (claim.status if claim and is_stated else None) or route.implies

    def change(
        self, kind: type[AnyChange], type: str, *, subject: str, fact: str, **fields: Any
    ) -> AnyChange:
        """Make a change. `fact` tells it from the subject's other changes of the same type."""
        return kind(
            schema_version=SCHEMA_VERSION,
            type=type,
            change_id=change_id(self.account, type, subject, fact),
            subject=subject,
            occurred_at=self.now,
            cause=self.cause,
            livemode=self.policy.livemode,
            account=self.account,
            deployment=self.policy.deployment,
            **fields,
        )


def change_id(account: str | None, type: str, subject: str, fact: str) -> str:
    """Return a change's id. Handlers dedupe on it, so this must never give another result."""
    identity = "\n".join((account or "", type, fact, subject))
    return f"chg_{hashlib.sha256(identity.encode()).hexdigest()[:32]}"
