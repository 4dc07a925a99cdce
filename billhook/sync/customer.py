"""A customer with all its subscriptions at once, so that "create B, cancel A" is no gap."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from msgspec import structs

from billhook.errors import Contention, StripeUndecodable
from billhook.formats import claims
from billhook.formats.checkouts import Checkout
from billhook.formats.rows import Commit, CustomerRow, SubscriptionRow
from billhook.models import Subscription
from billhook.rules import customers, fences, staleness
from billhook.rules.customers import Billed, Fresh, Known
from billhook.rules.fences import Span
from billhook.rules.owners import Evidence
from billhook.rules.staleness import Doubt
from billhook.store import upgrade
from billhook.stripe import objects, translate
from billhook.stripe.holdings import Holdings, embedded_holdings, read_holdings, with_history
from billhook.sync import bills, users
from billhook.sync.attempt import Attempt
from billhook.sync.lookup_keys import subscription_with_keys
from billhook.sync.owners import search_checkouts, user_outranking_link
from billhook.sync.sequence import Subject, sync

Shortfall = Literal["needs_user", "needs_fetch"]
MOST_INVOICE_LISTS = 50
"""For one sync, which would time out. Further subscriptions go by their stored bills."""


class Copy(NamedTuple):
    """A customer with its subscriptions, as expanded into another object's read or a list's."""

    customer: objects.Customer
    span: Span


def sync_customer(subject: "CustomerSubject") -> None:
    """Sync a customer and what follows from it. The event comes back if its news is not there."""
    attempt = subject.attempt
    customer, fresh = sync(subject)
    row, context = attempt.stored(SubscriptionRow, subject.subscription_id), attempt.context()
    users.follow(attempt, _as_named(customer, fresh), has_user=bool(row and row.user_id))
    if not context.is_call:
        own = row if row and context.is_about(row.id) else None
        attempt.retry_if(staleness.of_news(customer, own, context, after_copy=subject.was_copied))


def _as_named(customer: CustomerRow, fresh: Fresh | None) -> CustomerRow:
    """Put back an erased user whom the row leaves out, so that their sales become anonymous."""
    if not (fresh and customer.erased):
        return customer
    named, link = fresh.evidence.metadata_user_id, fresh.evidence.link
    return structs.replace(customer, metadata_user_id=named, link=link)


class CustomerSubject(Subject[CustomerRow, Fresh]):
    may_link = True
    was_copied = False

    def __init__(
        self,
        attempt: Attempt,
        id: str,
        *,
        subscription_id: str | None = None,
        checkouts: Sequence[Checkout] = (),
        copy: Copy | None = None,
        coverable: bool = True,
    ) -> None:
        """`subscription_id` must be among those fetched. A `copy` saves the fetch if it will do."""
        super().__init__(attempt, id)
        self.subscription_id = subscription_id
        self._checkouts = tuple(checkouts)
        self._copy = copy
        self._coverable = coverable
        self._rows: Known | None = None
        self._bills: Billed | None = None

    def read(self) -> CustomerRow:
        stored = self.attempt.stored(CustomerRow, self.id) or customers.unseen(self.id)
        self.was_copied = stored.live_only
        return stored

    def is_covered(self, stored: CustomerRow) -> bool:
        attempt, id = self.attempt, self.subscription_id
        if not (self._coverable and stored.is_settled and attempt.is_covered_by(stored)):
            return False
        lacks_features = attempt.policy.entitlements and stored.features is None
        is_partial = lacks_features or stored.unread_ids or stored.erased
        if is_partial or self._evidence(stored).link != stored.link:
            return False
        known = [each for each in stored.subscriptions if each.id == id]
        if id and not known:
            # A deleted customer's list may have come back empty, without this subscription.
            row = attempt.stored(SubscriptionRow, id)
            if not row or row.live or row.presumed or stored.live_only:
                return False
            known = [row]
        if any(c.user_id not in (None, each.user_id) for c in self._checkouts for each in known):
            return False
        return not staleness.of_customer(known, {}, attempt.context(), deleted=stored.deleted)

    def fetch(self, stored: CustomerRow) -> Fresh:
        copy = self._copy or self._first_copy(stored)
        copied = self.from_copy(stored, copy) if copy else None
        fresh = copied if isinstance(copied, Fresh) else self._from_stripe(stored)
        return self._with_invoices(self.with_features(fresh))

    def doubt(self, stored: CustomerRow, fresh: Fresh) -> Doubt | None:
        known, context = self._known(fresh), self.attempt.context()
        doubt = staleness.of_customer(fresh.subscriptions, known, context, deleted=fresh.deleted)
        if not doubt and customers.trial_awaits_user(known, fresh, context):
            return Doubt(f"{context.object_id} may be from a Checkout that is not listed yet.")
        return doubt

    def decide(self, stored: CustomerRow, fresh: Fresh) -> list[Commit]:
        known, billed, context = self._known(fresh), self._billed(fresh), self.attempt.context()
        self._rows = self._bills = None  # If this decision collides, the next must read them again.
        if self._unverified(known, billed, fresh):
            raise Contention("A subscription's invoices have to be read first.")
        named = users.load(self.attempt, customers.users_named(stored, known, fresh, context))
        commits = customers.apply(stored, known, billed, named, fresh, context)
        # Here and not in `doubt`: the erasures come with the users, and one can overtake a commit.
        self.attempt.retry_if(staleness.of_erased(commits, known, named, fresh.span.began_at))
        return commits

    def from_copy(self, stored: CustomerRow, copy: Copy) -> Fresh | Shortfall:
        """Return the customer as a copy has it, or why only a fetch of its own will do."""
        holdings = embedded_holdings(copy.customer)
        if not holdings:
            return "needs_fetch"
        fresh = replace(self._translate(stored, holdings, copy.span), live_only=True)
        # A copy leaves out the ended subscriptions, which follow the customer's user too.
        named, link = fresh.evidence.metadata_user_id, fresh.evidence.link
        is_linked_anew = not named and link != stored.link
        moved = stored.version and (named != stored.metadata_user_id or is_linked_anew)
        is_short = set(self._expected(stored)) - set(fresh.ids)
        if moved or is_short or not fences.is_newer(copy.span, stored):
            return "needs_fetch"
        return "needs_user" if self._unclaimed(fresh) else fresh

    def with_features(self, fresh: Fresh) -> Fresh:
        """Add the customer's features, which no copy holds, if `entitlements` is on."""
        if not self.attempt.policy.entitlements:
            return fresh
        features = () if fresh.deleted else self.attempt.stripe.features(self.id)
        span = fresh.span._replace(ended_at=self.attempt.clock.now())
        return replace(fresh, features=features, span=span)

    def _with_invoices(self, fresh: Fresh) -> Fresh:
        ids = self._unverified(self._known(fresh), self._billed(fresh), fresh)
        return replace(fresh, invoices={id: bills.listed_invoices(self.attempt, id) for id in ids})

    def _unverified(self, known: Known, billed: Billed, fresh: Fresh) -> list[str]:
        ids = customers.unverified(known, billed, fresh, self.attempt.context())
        return ids[: MOST_INVOICE_LISTS - len(fresh.invoices)]

    def _first_copy(self, stored: CustomerRow) -> Copy | None:
        """Read a new customer, or a new subscriber's sessions with it, in one read and not two."""
        attempt, message = self.attempt, self.attempt.message
        if stored.version:
            return None
        began_at, customer = attempt.clock.now(), None
        claim, by_checkout = message.claim, attempt.habits.subscribes_by_checkout
        if claim and (claim.is_signup or (claim.is_paid_signup and by_checkout)):
            sessions, key = attempt.stripe.few_sessions_of(self.id), attempt.policy.user_id_key
            self._checkouts = tuple(translate.checkout(each, key) for each in sessions)
            customer = sessions[0].customer if sessions else None
        elif message.object_id and message.type in ("customer.created", "customer.updated"):
            customer = attempt.stripe.customer_copy(self.id)
        span = Span(began_at, attempt.clock.now())
        return Copy(customer, span) if isinstance(customer, objects.Customer) else None

    def _from_stripe(self, stored: CustomerRow) -> Fresh:
        stripe, clock = self.attempt.stripe, self.attempt.clock
        began_at, key = clock.now(), self.attempt.policy.user_id_key
        holdings = read_holdings(stripe, self.id, self._expected(stored))
        is_known = stored.is_settled and not stored.live_only and stored.default_user_id
        # What ended long ago is read once, and again when it may go to another user.
        if not is_known or stored.metadata_user_id != translate.user_named_by(
            holdings.customer, key=key
        ):
            holdings = with_history(stripe, holdings)
        for id, reason in holdings.skipped:
            if id == self.subscription_id:
                raise StripeUndecodable(f"The subscription {id} is an odd object: {reason}.")
        fresh = self._translate(stored, holdings, Span(began_at, clock.now()))
        unclaimed = self._unclaimed(fresh)
        return self._with_sessions(fresh, unclaimed) if unclaimed else fresh

    def _with_sessions(self, fresh: Fresh, unclaimed: set[str]) -> Fresh:
        """Add the customer's sessions, which may name the users of these subscriptions."""
        attempt = self.attempt
        evidence = search_checkouts(attempt, self.id, fresh.evidence, unclaimed)
        fresh = replace(fresh, evidence=evidence)
        found = customers.owners_of(self._known(fresh), fresh, attempt.context()).values()
        uses_new_link = not evidence.stored_link and any(e and e.is_from_link for e in found)
        if uses_new_link and user_outranking_link(attempt, self.id, evidence):
            attempt.retry_if(Doubt(f"{self.id} was given a user while it was being read."))
        return fresh

    def _translate(self, stored: CustomerRow, holdings: Holdings, span: Span) -> Fresh:
        self._rows = self._bills = None
        customer, key = holdings.customer, self.attempt.policy.user_id_key
        evidence, named = self._evidence(stored), translate.user_named_by(customer, key=key)
        priced = (self._priced(each, span.began_at) for each in holdings.subscriptions)
        return Fresh(
            [subscription_with_keys(self.attempt, each, stored) for each in priced],
            evidence if customer.deleted else replace(evidence, metadata_user_id=named),
            span,
            created_at=datetime.fromtimestamp(customer.created, UTC),
            deleted=customer.deleted or stored.deleted,
            metadata_checksum=None
            if customer.deleted
            else claims.metadata_checksum(customer.metadata),
            features=stored.features if self.attempt.policy.entitlements else None,
            unread_ids=tuple(each.id for each in holdings.skipped),
            deleted_ids=holdings.deleted_ids,
            can_retry=self.attempt.can_retry,
            retries=self.attempt.retries,
        )

    def _priced(self, found: objects.Subscription, fetched_at: datetime) -> Subscription:
        """Translate a subscription, with the amounts of prices whose own currency is another."""
        attempt = self.attempt
        subscription = translate.subscription(found, attempt.policy.user_id_key, fetched_at)
        items = list(subscription.items)
        for n, (item, each) in enumerate(zip(items, found.items.data, strict=True)):
            if item.currency and item.currency != each.price.currency:
                amount = attempt.prices.amount(attempt.scope, item.price_id, item.currency)
                items[n] = structs.replace(item, unit_amount=amount)
        return structs.replace(subscription, items=tuple(items))

    def _evidence(self, stored: CustomerRow) -> Evidence:
        return Evidence(
            stored.metadata_user_id, stored.link, self._checkouts, may_link=self.may_link
        )

    def _expected(self, stored: CustomerRow) -> list[str]:
        return [*filter(None, [self.subscription_id]), *(e.id for e in stored.subscriptions)]

    def _unclaimed(self, fresh: Fresh) -> set[str]:
        found = customers.owners_of(self._known(fresh), fresh, self.attempt.context())
        return {id for id, owner in found.items() if owner is None}

    def _known(self, fresh: Fresh) -> Known:
        if self._rows is None:
            rows = self.attempt.store.get_many(SubscriptionRow, self.attempt.account, fresh.ids)
            link = fresh.evidence.stored_link
            self._rows = {id: upgrade.with_link(row, link) for id, row in rows.items()}
        return self._rows

    def _billed(self, fresh: Fresh) -> Billed:
        if self._bills is None:
            self._bills = bills.load(self.attempt, (e.id for e in fresh.subscriptions if e.live))
        return self._bills
