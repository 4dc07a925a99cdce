"""Syncing a customer with all its subscriptions, so that replacing one leaves no gap in access."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from msgspec import structs

from billhook.errors import Contention, StripeUndecodable
from billhook.formats import claims
from billhook.formats.checkouts import Checkout
from billhook.formats.rows import Commit, CustomerRow, SubscriptionRow
from billhook.models import Subscription
from billhook.rules import customers, staleness, subscribers
from billhook.rules.fences import Span
from billhook.rules.fresh_customer import FreshCustomer
from billhook.rules.owners import Evidence
from billhook.rules.staleness import RetryLater
from billhook.store import upgrade
from billhook.stripe import objects, translate
from billhook.stripe.holdings import Holdings, read_holdings, with_history
from billhook.sync import bills, users
from billhook.sync.lookup_keys import subscription_with_keys
from billhook.sync.owners import search_checkouts, user_outranking_link
from billhook.sync.sequence import Outcome, Subject, revoked_by

MOST_INVOICE_LISTS = 50
"""More lists would make one sync time out. Further subscriptions go by their stored bills."""


@dataclass(frozen=True)
class CustomerSubject(Subject[CustomerRow, FreshCustomer]):
    subscription_id: str | None = None
    """The subscription that the event names, which the fetch must include."""
    checkouts: tuple[Checkout, ...] = ()
    """Sessions of the customer that have just been read."""
    coverable: bool = True
    """False if the customer must be fetched, however recent its row is."""

    def read(self) -> CustomerRow:
        return self.request.stored(CustomerRow, self.id) or customers.unseen(self.id)

    def is_covered(self, stored: CustomerRow) -> bool:
        request, id = self.request, self.subscription_id
        if not (self.coverable and stored.is_settled and request.is_covered_by(stored)):
            return False
        lacks_features = request.policy.entitlements and stored.features is None
        is_partial = (
            lacks_features or stored.unread_ids or stored.erased or id in stored.silent_lapses
        )
        if is_partial or self.evidence(stored).link != stored.link:
            return False
        known = [each for each in stored.subscriptions if each.id == id]
        if id and not known:
            # A deleted customer's list may have come back empty, without this subscription.
            row = request.stored(SubscriptionRow, id)
            if not row or row.live or row.presumed or stored.live_only:
                return False
            known = [row]
        if any(c.user_id not in (None, each.user_id) for c in self.checkouts for each in known):
            return False
        return not staleness.of_customer(known, {}, request.context(), deleted=stored.deleted)

    def fetch(self, stored: CustomerRow) -> FreshCustomer:
        stripe, clock = self.request.stripe, self.request.clock
        began_at, key = clock.now(), self.request.policy.user_id_key
        holdings = read_holdings(stripe, self.id, self.expected_ids(stored))
        is_known = stored.is_settled and not stored.live_only and stored.default_user_id
        named = translate.user_named_by(holdings.customer, key=key)
        # Subscriptions that ended long ago are read once, and again when their user may change.
        if not is_known or stored.metadata_user_id != named:
            holdings = with_history(stripe, holdings)
        for id, reason in holdings.skipped:
            if id == self.subscription_id:
                raise StripeUndecodable(f"The subscription {id} is an odd object: {reason}.")
        fresh = self.translate(stored, holdings, Span(began_at, clock.now()))
        return self.with_features_and_invoices(self._with_sessions(self.with_stored_rows(fresh)))

    def staleness(self, stored: CustomerRow, fresh: FreshCustomer) -> RetryLater | None:
        context, known = self.request.context(), fresh.known
        retry = staleness.of_customer(fresh.subscriptions, known, context, deleted=fresh.deleted)
        if not retry and subscribers.trial_awaits_user(fresh, context):
            return RetryLater(f"{context.object_id} may be from a Checkout that is not listed yet.")
        return retry

    def decide(self, stored: CustomerRow, fresh: FreshCustomer) -> list[Commit]:
        request, context = self.request, self.request.context()
        if self._unverified(fresh):
            raise Contention("A subscription's invoices have to be read first.")
        named = users.load(request, subscribers.users_named(stored, fresh, context))
        commits = customers.apply(stored, fresh, named, context)
        # Erasures are loaded with the users, so `staleness` is too early to check for them.
        request.retry_if(staleness.of_erased(commits, fresh.known, named, fresh.span.began_at))
        if revoked_by(commits):
            # Anything else that a lagging read gets wrong can wait for the retry to mend it.
            written = (e for each in commits for e in each.rows if isinstance(e, SubscriptionRow))
            rows = {**fresh.known, **{each.id: each for each in written}}
            customer = commits[-1].subject
            assert isinstance(customer, CustomerRow)
            self._retry_without_news(stored, customer, rows.get(self.subscription_id or ""))
        return commits

    def with_stored_rows(self, fresh: FreshCustomer) -> FreshCustomer:
        request, link = self.request, fresh.evidence.stored_link
        rows = request.store.get_many(SubscriptionRow, request.account, fresh.ids)
        fresh = replace(fresh, known={id: upgrade.with_link(row, link) for id, row in rows.items()})
        billed_ids = customers.ids_of_bills(fresh, request.context())
        return replace(fresh, bills=bills.load(request, billed_ids))

    def pass_on(self, outcome: Outcome[CustomerRow, FreshCustomer]) -> list[Commit]:
        """Give the customer's sales their user, and retry an event that the rows do not show."""
        request, customer = self.request, outcome.row
        row = request.stored(SubscriptionRow, self.subscription_id)
        named = customer
        if outcome.fetched and customer.erased:
            # The row leaves an erased user out, but their sales must still become anonymous.
            evidence = outcome.fetched.evidence
            named = structs.replace(
                customer, metadata_user_id=evidence.metadata_user_id, link=evidence.link
            )
        commits = users.follow(request, named, has_user=bool(row and row.user_id))
        if not request.context().is_call:
            request.retry_if(staleness.of_awaited(customer))
            self._retry_without_news(outcome.before, customer, row)
        return commits

    def _retry_without_news(
        self, before: CustomerRow, customer: CustomerRow, row: SubscriptionRow | None
    ) -> None:
        context = self.request.context()
        own = row if row and context.is_about(row.id) else None
        self.request.retry_if(
            staleness.of_news(customer, own, context, after_copy=before.live_only)
        )

    # The steps of a fetch, which `bulk/` also applies to a copy.

    def expected_ids(self, stored: CustomerRow) -> list[str]:
        """Return the subscriptions that a whole read must include, even if they have ended."""
        return [*filter(None, [self.subscription_id]), *(e.id for e in stored.subscriptions)]

    def evidence(self, stored: CustomerRow) -> Evidence:
        return Evidence(stored.metadata_user_id, stored.link, self.checkouts)

    def translate(self, stored: CustomerRow, holdings: Holdings, span: Span) -> FreshCustomer:
        request, customer = self.request, holdings.customer
        evidence, checksum = self.evidence(stored), None
        if not customer.deleted:
            named = translate.user_named_by(customer, key=request.policy.user_id_key)
            evidence = replace(evidence, metadata_user_id=named)
            checksum = claims.metadata_checksum(customer.metadata)
        priced = (self._priced(each, span.began_at) for each in holdings.subscriptions)
        return FreshCustomer(
            [subscription_with_keys(request, each, stored) for each in priced],
            evidence,
            span,
            created_at=datetime.fromtimestamp(customer.created, UTC),
            deleted=customer.deleted or stored.deleted,
            metadata_checksum=checksum,
            features=stored.features if request.policy.entitlements else None,
            unread_ids=tuple(each.id for each in holdings.skipped),
            deleted_ids=holdings.deleted_ids,
            latest_invoice_ids={
                each.id: translate.id_of(each.latest_invoice) for each in holdings.subscriptions
            },
            can_retry=request.can_retry,
            retries=request.retries,
        )

    def unclaimed(self, fresh: FreshCustomer) -> set[str]:
        """Return the subscriptions whose user only the customer's sessions can name."""
        found = subscribers.owners_of(fresh, self.request.context())
        return {id for id, owner in found.items() if owner is None}

    def with_features_and_invoices(self, fresh: FreshCustomer) -> FreshCustomer:
        """Read the customer's features, and the invoices of the subscriptions that need them."""
        request = self.request
        if request.policy.entitlements:
            features = () if fresh.deleted else request.stripe.features(self.id)
            span = fresh.span._replace(ended_at=request.clock.now())
            fresh = replace(fresh, features=features, span=span)
        invoices = {id: bills.listed_invoices(request, id) for id in self._unverified(fresh)}
        return replace(fresh, invoices=invoices)

    def _with_sessions(self, fresh: FreshCustomer) -> FreshCustomer:
        """Read the customer's Checkout sessions, if a subscription's user depends on them."""
        if not (unclaimed := self.unclaimed(fresh)):
            return fresh
        request = self.request
        evidence = search_checkouts(request, self.id, fresh.evidence, unclaimed)
        fresh = replace(fresh, evidence=evidence)
        found = subscribers.owners_of(fresh, request.context()).values()
        uses_new_link = not evidence.stored_link and any(e and e.is_from_link for e in found)
        if uses_new_link and user_outranking_link(request, self.id, evidence):
            request.retry_if(RetryLater(f"{self.id} was given a user while it was being read."))
        return fresh

    def _unverified(self, fresh: FreshCustomer) -> list[str]:
        ids = customers.unverified(fresh, self.request.context())
        return ids[: MOST_INVOICE_LISTS - len(fresh.invoices)]

    def _priced(self, found: objects.Subscription, fetched_at: datetime) -> Subscription:
        """Translate a subscription, with the amounts of prices whose own currency is another."""
        request = self.request
        subscription = translate.subscription(found, request.policy.user_id_key, fetched_at)
        items = list(subscription.items)
        for n, (item, each) in enumerate(zip(items, found.items.data, strict=True)):
            if item.currency and item.currency != each.price.currency:
                amount = request.prices.amount(request.scope, item.price_id, item.currency)
                items[n] = structs.replace(item, unit_amount=amount)
        return structs.replace(subscription, items=tuple(items))
