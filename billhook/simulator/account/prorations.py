"""Prorations: the credits and charges for the rest of a period, to the second.

Classic billing credits an item's present price. Flexible billing credits what was billed for it.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from billhook.simulator.account import amounts, objects, periods
from billhook.simulator.account.dunning import Dunning
from billhook.simulator.account.subscriptions import is_flexible
from billhook.simulator.events import Json
from billhook.simulator.world import World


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


class Prorations(Dunning):
    def __init__(self, world: World, id: str | None) -> None:
        super().__init__(world, id)
        self._billed: dict[str, tuple[Span, ...]] = {}
        """For a subscription's id, what was billed for its period, paid or not, less credits."""

    def _bill(
        self,
        subscription: Json,
        reason: str,
        share: Fraction | int | None = 1,
        *args: Any,
        **kwargs: Any,
    ) -> Json:
        invoice = super()._bill(subscription, reason, share, *args, **kwargs)
        if share is not None:
            items = {item["id"]: item for item in subscription["items"]["data"]}
            self._billed[subscription["id"]] = tuple(
                Span(items[id], _net_amount(line), **line["period"])
                for line in invoice["lines"]["data"]
                if (id := objects.item_billed_by(line))
            )
        return invoice

    def _prorate_change(self, before: Json, after: Json, since: int, *, debit: bool) -> list[Json]:
        """Credit the items that go and, if asked to `debit`, charge for those that come."""
        old, new = before["items"]["data"], after["items"]["data"] if debit else []
        same = {*map(_what_is_billed, old)} & {*map(_what_is_billed, new)}
        gone = [item for item in old if _what_is_billed(item) not in same]
        come = [item for item in new if _what_is_billed(item) not in same]
        return self._credit_rest(before, gone, since) + self._debit_rest(after, come, since)

    def _credit_rest(self, subscription: Json, items: Sequence[Json], since: int) -> list[Json]:
        """Make, and return, invoice items that give back the items' unused time."""
        ids, billed = {item["id"] for item in items}, self._billed.get(subscription["id"], ())
        self._billed[subscription["id"]] = tuple(b for b in billed if b.item["id"] not in ids)
        if is_flexible(subscription):
            unused = [
                b.rest(since) for b in billed if b.item["id"] in ids and b.amount and since < b.end
            ]
        else:
            unused = self._at_present_prices(subscription, items, since)
        return [self._prorate(subscription, span, -1) for span in unused]

    def _debit_rest(self, subscription: Json, items: Sequence[Json], since: int) -> list[Json]:
        """Make, and return, invoice items that charge for the rest of the items' periods."""
        id, spans = subscription["id"], self._at_present_prices(subscription, items, since)
        self._billed[id] = (*self._billed.get(id, ()), *spans)
        return [self._prorate(subscription, span, 1) for span in spans]

    def _at_present_prices(
        self, subscription: Json, items: Sequence[Json], since: int
    ) -> list[Span]:
        if subscription["status"] in ("trialing", "paused"):
            return []
        currency, anchor = subscription["currency"], subscription["billing_cycle_anchor"]
        rows = {
            item["id"]: amounts.Row(
                self.unit_amount(item["price"], currency) * item.get("quantity", 0),
                item["price"]["product"],
            )
            for item in subscription["items"]["data"]
        }
        coupons = self._coupons_of(self._running_at(subscription["discounts"], since))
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
        name = self.products[price["product"]]["name"]
        id = self.create_invoice_item(
            subscription["customer"],
            sign * span.amount,
            currency,
            description=f"{'Remaining' if sign > 0 else 'Unused'} time on {name}",
            discountable=False,
            parent={"type": "subscription_details", "subscription_details": details},
            period={"start": span.start, "end": span.end},
            pricing=objects.pricing(price, self.unit_amount(price, currency)),
            proration=True,
            quantity=item["quantity"],
            tax_rates=item["tax_rates"],
        )
        return self.invoice_items[id]


def _net_amount(line: Json) -> int:
    return int(line["amount"] - sum(each["amount"] for each in line["discount_amounts"]))


def _what_is_billed(item: Json) -> tuple[object, ...]:
    return item["id"], item["price"]["id"], item.get("quantity"), item["current_period_end"]
