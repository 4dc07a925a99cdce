"""Prorations: the credits and charges for the rest of a period, to the second.

Classic billing credits an item's present price. Flexible billing credits what was billed for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from billhook.simulator.account import amounts, objects, periods
from billhook.simulator.account.catalog import Catalog
from billhook.simulator.account.coupons import Coupons
from billhook.simulator.account.invoices import Invoices
from billhook.simulator.account.records import Records
from billhook.simulator.account.subscriptions import is_flexible
from billhook.simulator.events import Json


class Span(NamedTuple):
    """A stretch of time on one item, and what it costs after discounts."""

    item: Json
    amount: int
    start: int
    end: int

    def rest(self, since: int) -> "Span":
        start = max(since, self.start)
        share = Fraction(self.end - start, self.end - self.start)
        return self._replace(amount=amounts.rounded(self.amount * share), start=start)


@dataclass
class Prorations:
    records: Records
    catalog: Catalog
    coupons: Coupons
    invoices: Invoices
    billed: dict[str, tuple[Span, ...]] = field(default_factory=dict)
    """For a subscription's id, what was billed for its period, paid or not, less credits."""

    def prorate_change(self, before: Json, after: Json, since: int, *, debit: bool) -> list[Json]:
        """Credit the items that go and, if asked to `debit`, charge for those that come."""
        old, new = before["items"]["data"], after["items"]["data"] if debit else []
        same = {*map(_what_is_billed, old)} & {*map(_what_is_billed, new)}
        gone = [item for item in old if _what_is_billed(item) not in same]
        come = [item for item in new if _what_is_billed(item) not in same]
        return self.credit_rest(before, gone, since) + self.debit_rest(after, come, since)

    def credit_rest(self, subscription: Json, items: Sequence[Json], since: int) -> list[Json]:
        """Make, and return, invoice items that give back the items' unused time."""
        ids, billed = {item["id"] for item in items}, self.billed.get(subscription["id"], ())
        self.billed[subscription["id"]] = tuple(b for b in billed if b.item["id"] not in ids)
        if is_flexible(subscription):
            unused = [
                b.rest(since) for b in billed if b.item["id"] in ids and b.amount and since < b.end
            ]
        else:
            unused = self._at_present_prices(subscription, items, since)
        return [self._prorate(subscription, span, -1) for span in unused]

    def debit_rest(self, subscription: Json, items: Sequence[Json], since: int) -> list[Json]:
        """Make, and return, invoice items that charge for the rest of the items' periods."""
        id, spans = subscription["id"], self._at_present_prices(subscription, items, since)
        self.billed[id] = (*self.billed.get(id, ()), *spans)
        return [self._prorate(subscription, span, 1) for span in spans]

    def _at_present_prices(
        self, subscription: Json, items: Sequence[Json], since: int
    ) -> list[Span]:
        if subscription["status"] in ("trialing", "paused"):
            return []
        currency, anchor = subscription["currency"], subscription["billing_cycle_anchor"]
        rows = {
            item["id"]: amounts.Row(
                self.catalog.unit_amount(item["price"], currency) * item.get("quantity", 0),
                item["price"]["product"],
            )
            for item in subscription["items"]["data"]
        }
        coupons = self.coupons.coupons_of(self.coupons.running_at(subscription["discounts"], since))
        amounts.take_off([each for each in coupons if each["duration"] != "once"], [*rows.values()])
        spans = []
        for item in items:
            row, end = rows[item["id"]], item["current_period_end"]
            if row.amount and since < end:
                start = max(since, item["current_period_start"])
                share = periods.share(anchor, item["price"]["recurring"], start, end)
                spans.append(Span(item, amounts.rounded(row.net * share), start, end))
        return spans

    def _prorate(self, subscription: Json, span: Span, sign: int) -> Json:
        """Make a span's invoice item. Its amount is discounted already, so it takes no discount."""
        item, price, currency = span.item, span.item["price"], subscription["currency"]
        details = {"subscription": subscription["id"], "subscription_item": item["id"]}
        name = self.records.products[price["product"]]["name"]
        id = self.invoices.create_invoice_item(
            subscription["customer"],
            sign * span.amount,
            currency,
            description=f"{'Remaining' if sign > 0 else 'Unused'} time on {name}",
            discountable=False,
            parent={"type": "subscription_details", "subscription_details": details},
            period={"start": span.start, "end": span.end},
            pricing=objects.pricing(price, self.catalog.unit_amount(price, currency)),
            proration=True,
            quantity=item["quantity"],
            tax_rates=item["tax_rates"],
        )
        return self.records.invoice_items[id]

    def note_billed(self, subscription: Json, invoice: Json) -> None:
        """Remember the lines of an invoice for a new period, in place of the last period's."""
        items = {item["id"]: item for item in subscription["items"]["data"]}
        self.billed[subscription["id"]] = tuple(
            Span(items[id], _net_amount(line), **line["period"])
            for line in invoice["lines"]["data"]
            if (id := objects.item_billed_by(line))
        )


def _net_amount(line: Json) -> int:
    return int(line["amount"] - sum(each["amount"] for each in line["discount_amounts"]))


def _what_is_billed(item: Json) -> tuple[object, ...]:
    return item["id"], item["price"]["id"], item.get("quantity"), item["current_period_end"]
