"""The arithmetic of a sale: coupons come off first, and tax is on what is left."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from billhook.simulator.events import Json


@dataclass
class Row:
    """One line of an invoice or a Checkout session."""

    amount: int
    product: str | None = None
    rates: Sequence[Json] = ()
    discountable: bool = True
    discounts: list[int] = field(default_factory=list)
    """What each coupon takes off."""

    @property
    def net(self) -> int:
        return self.amount - sum(self.discounts)

    @property
    def tax(self) -> int:
        return sum(tax["amount"] for tax in self.taxes())

    @property
    def total(self) -> int:
        if not self.rates:
            return self.net
        added = (tax["amount"] for tax in self.taxes() if tax["tax_behavior"] == "exclusive")
        return self.net + sum(added)

    def taxes(self) -> list[Json]:
        """The tax at each rate, as an invoice's line shows it."""
        if not self.rates:
            return []
        included = [_part(rate["percentage"]) for rate in self.rates if rate["inclusive"]]
        base = Fraction(self.net) / (1 + sum(included))
        taxable = self.net - sum(rounded(base * part) for part in included)
        return [
            {
                "amount": rounded(base * _part(rate["percentage"])),
                "tax_behavior": "inclusive" if rate["inclusive"] else "exclusive",
                "tax_rate_details": {"tax_rate": rate["id"]},
                "taxability_reason": "standard_rated",
                "taxable_amount": taxable,
                "type": "tax_rate_details",
            }
            for rate in self.rates
        ]


def rounded(amount: Fraction) -> int:
    """The nearest whole amount. A half goes away from zero, so a credit undoes its charge."""
    whole = math.floor(abs(amount) + Fraction(1, 2))
    return whole if amount >= 0 else -whole


def take_off(coupons: Sequence[Json], rows: Sequence[Row]) -> None:
    """Apply coupons in turn. A fixed amount is spread over the rows, and never passes them."""
    for coupon in coupons:
        products = (coupon["applies_to"] or {}).get("products")
        bases = [
            max(row.net, 0) if row.discountable and (not products or row.product in products) else 0
            for row in rows
        ]
        rest = sum(bases)
        left = min(coupon["amount_off"] or rounded(rest * _part(coupon["percent_off"])), rest)
        for row, base in zip(rows, bases, strict=True):
            off = rounded(Fraction(left * base, rest)) if base else 0
            row.discounts.append(off)
            left, rest = left - off, rest - base


def total_taxes(rows: Sequence[Row]) -> list[Json]:
    """The rows' taxes, summed for each rate."""
    totals: dict[str, Json] = {}
    for row in rows:
        for tax in row.taxes():
            total = totals.setdefault(tax["tax_rate_details"]["tax_rate"], tax)
            if total is not tax:
                total["amount"] += tax["amount"]
                total["taxable_amount"] += tax["taxable_amount"]
    return list(totals.values())


def _part(percent: float) -> Fraction:
    return Fraction(str(percent)) / 100
