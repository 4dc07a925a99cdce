"""Coupons, their promotion codes, and the discounts that redeeming one makes.

An `offer` names a `coupon`, and perhaps the `promotion_code` that led to it. One that names a
`discount` keeps that discount as it is.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from billhook.simulator.account import objects, periods
from billhook.simulator.account.records import Impossible, Records
from billhook.simulator.events import Json


@dataclass
class Coupons:
    records: Records

    def create_coupon(self, /, id: str | None = None, **fields: Any) -> str:
        """`fields` are as in Stripe's API, such as `percent_off=20, duration="forever"`."""
        id = id or self.records.world.new_id("coupon", 8).removeprefix("coupon_")
        unset = ("amount_off", "applies_to", "currency", "duration_in_months", "max_redemptions")
        coupon = objects.common(self.records.world, "coupon", id, self.records.now())
        coupon |= dict.fromkeys((*unset, "name", "percent_off", "redeem_by"))
        coupon |= {"duration": "once", "times_redeemed": 0, "valid": True, **fields}
        self.records.emit_routine("coupon.created", coupon)
        return self.records.coupons.put(coupon)

    def create_promotion_code(self, /, coupon: str, code: str | None = None, **fields: Any) -> str:
        id = self.records.world.new_id("promo")
        made: Json = objects.common(
            self.records.world, "promotion_code", id, self.records.now()
        ) | {
            "active": True,
            "code": code or id[-8:].upper(),
            "customer": None,
            "expires_at": None,
            "max_redemptions": None,
            "promotion": {"type": "coupon", "coupon": coupon},
            "restrictions": {"first_time_transaction": False, "minimum_amount": None},
            "times_redeemed": 0,
            **fields,
        }
        rivals = self.active_codes(made["code"]) if made["active"] else []
        if any(each["customer"] in (None, made["customer"] or each["customer"]) for each in rivals):
            raise Impossible(f"An active promotion code {made['code']!r} already exists.")
        self.records.emit_routine("promotion_code.created", made)
        return self.records.promotion_codes.put(made)

    def active_codes(self, code: str) -> list[Json]:
        """The active promotion codes that read like this, in any case."""
        codes = self.records.promotion_codes.values()
        return [each for each in codes if each["active"] and each["code"].lower() == code.lower()]

    def check_offer(self, offer: Json, customer: str | None, currency: str, amount: int) -> None:
        """Raise `Impossible` unless this customer can redeem the offer on a sale of this size."""
        if offer.get("discount"):
            return
        coupon, now = self.records.coupons[offer["coupon"]], self.records.now(customer)
        if not coupon["valid"] or now > (coupon["redeem_by"] or now):
            raise Impossible(f"The coupon {coupon['id']} has expired.", code="coupon_expired")
        if coupon["amount_off"] and coupon["currency"] != currency:
            raise Impossible(f"The coupon {coupon['id']} is not in the currency {currency}.")
        if not (code := self.records.promotion_codes.get(offer["promotion_code"])):
            return
        limits = code["restrictions"]
        if not code["active"] or now > (code["expires_at"] or now):
            raise Impossible("This promotion code is no longer active.")
        if code["customer"] not in (None, customer):
            raise Impossible("This promotion code is for another customer.")
        if limits["first_time_transaction"] and customer and self._has_bought(customer):
            raise Impossible("This promotion code is only for a first purchase.")
        if (least := limits["minimum_amount"]) and (
            amount < least or currency != limits["minimum_amount_currency"]
        ):
            raise Impossible("This promotion code needs a larger purchase.")

    def redeem(self, offers: Iterable[Json], customer: str | None, **holder: str) -> list[str]:
        """Make the offers' discounts, for a `subscription`, `invoice` or `checkout_session`."""
        return [each.get("discount") or self._redeem(each, customer, holder) for each in offers]

    def _redeem(self, offer: Json, customer: str | None, holder: dict[str, str]) -> str:
        coupon, now = self.records.coupons[offer["coupon"]], self.records.now(customer)
        if _is_used_up_by_one_more(coupon):
            coupon["valid"] = False
        code = self.records.promotion_codes.get(offer["promotion_code"])
        if code and _is_used_up_by_one_more(code):
            code["active"] = False
        lasts = {"interval": "month", "interval_count": coupon["duration_in_months"]}
        discount = dict.fromkeys(("checkout_session", "invoice", "subscription")) | {
            "id": self.records.world.new_id("di"),
            "object": "discount",
            "customer": customer,
            "end": periods.after(now, lasts) if coupon["duration"] == "repeating" else None,
            "promotion_code": offer["promotion_code"],
            "source": {"type": "coupon", "coupon": coupon["id"]},
            "start": now,
            **holder,
        }
        self.records.emit_routine("customer.discount.created", discount)
        return self.records.discounts.put(discount)

    def coupons_of(self, discounts: Sequence[str]) -> list[Json]:
        return [
            self.records.coupons[self.records.discounts[id]["source"]["coupon"]] for id in discounts
        ]

    def running_at(self, discounts: Sequence[str], at: int) -> list[str]:
        return [id for id in discounts if at < (self.records.discounts[id]["end"] or at + 1)]

    def _has_bought(self, customer: str) -> bool:
        paid = any(charge["paid"] for charge in self.records.charges.naming(customer))
        return paid or any(
            each["status"] == "paid" for each in self.records.invoices.naming(customer)
        )


def _is_used_up_by_one_more(redeemed: Json) -> bool:
    """Count a redemption, and return whether it was the last."""
    redeemed["times_redeemed"] += 1
    return bool(redeemed["times_redeemed"] == redeemed["max_redemptions"])
