"""What a user pays for or owns, read from Stripe. Stored rows only say where else to look."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from billhook.formats import notes
from billhook.selling import payments
from billhook.selling.buyer import Buyer
from billhook.selling.objects import InvoiceItem, Subscription, SubscriptionItem
from billhook.selling.payers import Payer
from billhook.selling.prices import Good, stored_good
from billhook.selling.subscriptions import is_ending, is_live
from billhook.stripe import objects as stripe
from billhook.stripe import translate
from billhook.stripe.translate import id_of


def reads_for(buyer: Buyer) -> Callable[[Payer], list[Callable[[], object]]]:
    """Name what `Holdings` reads of each customer, as a rule."""
    sells_for_life = bool(buyer.prices.plans.lifetime_names)
    return lambda payer: [
        payer.customer,
        payer.sessions,
        payer.subscriptions,
        *([payer.paid_invoices] if sells_for_life else []),
    ]


class Held(NamedTuple):
    """A plan that the user has, or for which a payment is on its way or overdue."""

    plan: str
    subscription: Subscription | None = None


class Holdings:
    def __init__(self, buyer: Buyer, payers: list[Payer]) -> None:
        self._buyer = buyer
        self._api = buyer.api
        self._prices = buyer.prices
        self._payers = {each.id: each for each in payers}
        self.sessions = [s for payer in payers for s in payer.sessions() if payer.is_users(s)]
        self.subscriptions = [
            each
            for payer in payers
            for each in self._subscriptions_of(payer)
            if payer.is_users(each)
        ]
        """Ended ones too, each customer's newest first."""
        self._live = {each.id: each for each in self.subscriptions if is_live(each)}
        self._standing = cache(lambda id: payments.standing_of(buyer, self._live[id]))
        self._counts = cache(self._is_paid_for)

    def in_the_way_of(self, sold: Good) -> Held | None:
        """Return what keeps the user from buying something, if anything does."""
        if not self._prices.is_bought_once(sold):
            return None
        return self.owned_for_life(sold) or next(self._subscribed(sold), None)

    def owned_for_life(self, sold: Good) -> Held | None:
        """Return the user's lifetime deal of this plan, if it is paid or being paid."""
        for goods, is_kept in chain(self._sales(), self._stored_sales()):
            deals = [e for e in goods if not e.recurs and self._prices.are_rivals(e, sold)]
            if deals and is_kept():
                return Held(self._prices.plan_of(deals[0]))
        return None

    def has_sold_a_lifetime_deal(self) -> bool:
        """Return whether one of these very customers has bought one that still stands."""
        is_deal = self._prices.plans.is_lifetime_deal
        return any(
            any(not each.recurs and is_deal(each) for each in goods) and is_kept()
            for goods, is_kept in self._sales()
        )

    def lapsed(self, sold: Good) -> list[Subscription]:
        """Return the subscriptions that give nothing now, and could come to charge beside it."""
        return [
            each
            for each in self._live.values()
            if self._rivals_in(each, sold) and not self._counts(each.id) and not self.is_grant(each)
        ]

    def paying(self) -> list[Subscription]:
        """Return the subscriptions that give their plans, or would once a payment arrives."""
        return [each for each in self._live.values() if self._counts(each.id)]

    def is_grant(self, live: Subscription) -> bool:
        return notes.GRANT in (live.metadata or {}) and self._standing(live.id).row.granted

    def items_of(self, live: Subscription) -> list[SubscriptionItem]:
        """Return a subscription's items, without one that is left of an ended grant."""
        judged = self._standing(live.id).row.items if notes.GRANT in (live.metadata or {}) else ()
        withheld = {each.id for each in judged if each.withheld}
        return [each for each in live.items.data if each.id not in withheld]

    def has_had_a_trial(self) -> bool:
        """A grant is no trial, and that of an erased person does not count."""
        buyer = self._buyer
        theirs = (s for s in self.subscriptions if not self.payer_of(s).predates_erasure())
        # Only the stored ones outlast their customer.
        stored = buyer.billing.subscriptions(buyer.id, account=self._api.account)
        trials = [each.metadata for each in theirs if each.trial_end]
        trials += (each.metadata for each in stored if each.trial_end)
        return any(notes.GRANT not in (metadata or {}) for metadata in trials)

    def payer_of(self, bought: Subscription | stripe.Session) -> Payer:
        return self._payers[id_of(bought.customer) or ""]

    def goods_in(self, bought: Subscription | stripe.Session) -> list[Good]:
        """Return what a session sells or a subscription holds, which a quantity of 0 does not."""
        lines: Sequence[stripe.LineItem | stripe.SubscriptionItem]
        if isinstance(bought, Subscription):
            lines = self.items_of(bought) if bought.id in self._live else bought.items.data
        elif bought.line_items and bought.line_items.has_more:
            listing = self._api.v1.checkout.sessions.line_items.list
            lines = self._api.all(listing, stripe.LineItem, bought.id)
        else:
            lines = bought.line_items.data if bought.line_items else []
        prices = (each.price for each in lines if each.price and each.quantity != 0)
        return [self._prices.good(each, bought.metadata) for each in prices]

    def _subscriptions_of(self, payer: Payer) -> list[Subscription]:
        """The lists are read side by side, so a session may show one that the other list lacks."""
        listed = payer.subscriptions()
        made = {id_of(each.subscription) for each in payer.sessions() if payer.customer()}
        missed = sorted(filter(None, made - {each.id for each in listed}))
        found = (self._api.find(self._api.v1.subscriptions, id, Subscription) for id in missed)
        return [*filter(None, found), *listed]

    def _rivals_in(self, subscription: Subscription, sold: Good) -> list[Good]:
        return [each for each in self.goods_in(subscription) if self._prices.are_rivals(each, sold)]

    def _subscribed(self, sold: Good) -> Iterator[Held]:
        prices, stored = self._prices, self._buyer.stored
        # Whoever has cancelled may buy for life.
        binding = [each for each in self._live.values() if sold.recurs or not is_ending(each)]
        for each in binding:
            if (rivals := self._rivals_in(each, sold)) and self._counts(each.id):
                yield Held(prices.plan_of(rivals[0]), each)

        # Stripe does not say which subscription gave a feature.
        known = {each.id for each in stored.subscriptions}
        featured = prices.plans.of_features(stored.features)
        base = prices.plans.base_plan(featured) if prices.is_base(sold) else None
        if plan := next((each for each in prices.plans.of(sold) if each in featured), base):
            yield from (Held(plan) for s in binding if s.id in known and self._counts(s.id))

        # An app's tests can store a subscription that Stripe does not know.
        listed = {each.id for each in self.subscriptions}
        for row in (each for each in stored.subscriptions if each.id not in listed):
            for good in map(stored_good, row.held_items):
                is_rival = prices.are_rivals(good, sold) and not row.granted
                if is_rival and not self._api.find(
                    self._api.v1.subscriptions, row.id, stripe.Object
                ):
                    yield Held(prices.plan_of(good))

    def _is_paid_for(self, id: str) -> bool:
        subscription = self._live[id]
        if subscription.status == "paused" or self.is_grant(subscription):
            return False
        if subscription.status != "incomplete":
            withheld = self._standing(id).row.withheld
            if not withheld or (withheld == "unpaid" and subscription.status == "past_due"):
                return True
        return self._is_being_paid(subscription)

    def _is_being_paid(self, subscription: Subscription) -> bool:
        """After a declined card or a bounced debit, the buyer must be free to try again."""
        invoice_id = id_of(subscription.latest_invoice)
        intents = payments.intents_of(self._buyer, invoice_id) if invoice_id else []
        statuses = {each.status for each in intents}
        if subscription.status != "incomplete":
            return "processing" in statuses
        completed = {id_of(s.subscription) for s in self.sessions if s.status == "complete"}
        has_failed = bool(statuses) and statuses <= translate.FAILED_INTENT_STATUSES
        return bool(statuses & payments.SUBMITTED) or (
            subscription.id in completed and not has_failed
        )

    def _sales(self) -> Iterator[tuple[list[Good], Callable[[], bool]]]:
        """Yield what each of the user's sales was of, and how to ask whether it still stands."""
        buyer, judged = self._buyer, set[str | None]()
        if not self._prices.plans.lifetime_names:
            return
        for session in self.sessions:
            if session.status != "expired" and not self.payer_of(session).predates_erasure():
                # A payment's invoice is the same sale as its session.
                judged |= {session.id, id_of(session.invoice)}
                yield self.goods_in(session), partial(payments.is_session_kept, buyer, session)
        for payer in (each for each in self._payers.values() if not each.predates_erasure()):
            for invoice, goods in self._invoiced(payer):
                if goods and invoice.id not in judged and payer.is_users(invoice):
                    judged.add(invoice.id)
                    yield goods, partial(payments.is_invoice_kept, buyer, invoice)

    def _stored_sales(self) -> Iterator[tuple[list[Good], Callable[[], bool]]]:
        """A guest's sale, or a deleted customer's, is in no customer's list."""
        for each in self._buyer.stored.purchases:
            yield [stored_good(each)], partial(self._is_still_kept, each.order_id)

    def _invoiced(self, payer: Payer) -> Iterator[tuple[stripe.Invoice, list[Good]]]:
        """Yield each paid invoice with its one-time prices, at no request for each."""
        invoices, api = payer.paid_invoices(), self._api
        is_cut_short = any(each.lines.has_more for each in invoices)
        items = (
            api.all(api.v1.invoice_items.list, InvoiceItem, customer=payer.id)
            if is_cut_short
            else []
        )
        keys = {each.id: each.lookup_key for each in self._prices.keyed()}
        for invoice in invoices:
            lines: list[stripe.InvoiceLine | InvoiceItem] = [
                *(each for each in invoice.lines.data if each.is_one_time),
                *(each for each in items if each.invoice == invoice.id and not each.proration),
            ]
            sold = (e.pricing.price_details for e in lines if e.pricing and e.amount >= 0)
            prices = (
                stripe.Price(
                    id=id_of(e.price), product=e.product, lookup_key=keys.get(id_of(e.price))
                )
                for e in filter(None, sold)
            )
            yield invoice, [self._prices.good(each, invoice.metadata) for each in prices]

    def _is_still_kept(self, sale_id: str) -> bool:
        """Check a stored purchase with Stripe. One that Stripe does not know stands."""
        api = self._api
        if sale_id.startswith("in_"):
            invoice = api.find(api.v1.invoices, sale_id, stripe.Invoice)
            return invoice is None or payments.is_invoice_kept(self._buyer, invoice)
        session = api.find(api.v1.checkout.sessions, sale_id, stripe.Session)
        return session is None or payments.is_session_kept(self._buyer, session)
