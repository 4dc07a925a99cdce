"""Restoring the lookup keys of sold prices, which Stripe may have moved to newer prices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from billhook.formats.notes import noted_lookup_key
from billhook.formats.rows import CustomerRow, InvoiceRow, SaleRow
from billhook.models import Item, LineItem, Subscription
from billhook.plans import Plans
from billhook.rules import lookup_keys, purchases
from billhook.rules.sales import Sale
from billhook.stripe import objects, translate
from billhook.stripe.api import Scope
from billhook.stripe.prices import Prices
from billhook.sync.request import Request


def subscription_with_keys(
    request: Request, found: Subscription, customer: CustomerRow
) -> Subscription:
    """Return a subscription with its items' former keys. A stored price is not read again."""
    stored = (item for e in customer.subscriptions if e.id == found.id for item in e.items)
    known = {item.price_id: item.lookup_key for item in stored}
    is_repair = request.message.is_repair

    def with_key(item: Item) -> Item:
        if item.lookup_key or known.get(item.price_id):
            return item
        key = noted_lookup_key(found.metadata, item.price_id)
        if not key and found.live and (is_repair or item.price_id not in known):
            key = FormerKeys.of(request).find(item)
        return replace(item, lookup_key=key)

    return replace(found, items=tuple(map(with_key, found.items)))


def sale_with_keys(request: Request, sale: Sale, *notes: Mapping[str, str] | None) -> Sale:
    """Return a sale with its lines' former keys. `notes` are the metadata that may name them."""

    def with_key(line: LineItem) -> LineItem:
        if line.lookup_key or not line.price_id:
            return line
        key = next(filter(None, (noted_lookup_key(each, line.price_id) for each in notes)), None)
        if not key and request.policy.plans.counts_sales:
            key = FormerKeys.of(request).find(line)
        return replace(line, lookup_key=key)

    return replace(sale, line_items=tuple(map(with_key, sale.line_items)))


def invoice_with_keys(request: Request, row: InvoiceRow, found: objects.Invoice) -> InvoiceRow:
    """Return an invoice with the keys of its one-time prices, which its lines do not show."""
    if not row.has_keys:
        prices = [request.prices.read(request.scope, e.price_id or "") for e in row.line_items]
        if row.subscription_id and None in prices:
            prices += (each.price for each in request.stripe.lines_of_signup(row.subscription_id))
        keys = {each.id: each.lookup_key for each in prices if each}
        lines = (replace(e, lookup_key=keys.get(e.price_id or "")) for e in row.line_items)
        row = replace(row, line_items=tuple(lines), has_keys=True)
    subscription_metadata = found.subscription.metadata if found.subscription else None
    return sale_with_keys(request, row, found.metadata, subscription_metadata)


@dataclass(frozen=True)
class FormerKeys:
    """Finds, among one account's prices, the key that a price has lost."""

    prices: Prices
    scope: Scope
    plans: Plans

    @classmethod
    def of(cls, request: Request) -> Self:
        return cls(request.prices, request.scope, request.policy.plans)

    def find(self, priced: Item | LineItem) -> str | None:
        if not (priced.price_id and priced.product_id):
            return None
        siblings = self.prices.of_product(self.scope, priced.product_id)
        if not any(each.lookup_key for each in siblings):
            return None
        price = next((each for each in siblings if each.id == priced.price_id), None)
        # The list leaves out an archived price, and one that is newer than the kept answer.
        if not price and (price := self.prices.read(self.scope, priced.price_id)):
            siblings = self.prices.of_product(self.scope, priced.product_id, since=price.created)
        if not price or price.lookup_key:
            return price.lookup_key if price else None
        listed = map(translate.listed_price, siblings)
        return lookup_keys.former_key(translate.listed_price(price), listed, self.plans)

    def needs_sync(self, sale: SaleRow) -> bool:
        """Return whether a stored sale may give a deal or pack that only a sync can count."""
        return purchases.is_uncounted(sale, self.plans) or self.is_any_missing(sale.line_items)

    def is_any_missing(self, stored: Iterable[Item | LineItem]) -> bool:
        """Return whether a sync would give one of these a key that a plan, deal or pack names.

        It reads only the products that have such a key, so a pass over all rows takes few reads.
        """
        names = (*self.plans.lifetime_names, *sorted(self.plans.packs))
        keyless = [each for each in stored if each.price_id and not each.lookup_key]
        if not (names and keyless):
            return False
        products = self.prices.products_with_keys(self.scope, names)
        return any(self.find(each) in names for each in keyless if each.product_id in products)
