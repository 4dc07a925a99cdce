"""The promise to the merchant: included use stays within what the money buys at list price.

It knows the price list, Stripe's invoices and disputes, and what was spent. It knows no window of
billhook's, and nothing that billhook has stored.
"""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from math import ceil, inf

from billhook.formats import notes
from tests.simulation.credits.shop import DAY, FREE, PRICES, offer_of, quota_of

MOST_WINDOWS = {
    "month": {"month": 1, "year": 12},
    "day": {"month": 31, "year": 366},
}
"""By how often credits reset: how many windows a billing period can hold."""
SHORTEST_WINDOW = {"month": 28 * DAY, "day": DAY}


class Merchant:
    def __init__(self, shop):
        self._shop, self._account = shop, shop.account
        self.used = self._grace = self._rightly_taken = 0
        self._free_windows = set()
        self._gifts = Counter()
        """What each trial and grant is worth, and each calendar window of a price of $0."""
        self._granted = {}
        self._from_before = set()
        self._counted = {}
        """By invoice, the cents that counted as money at the last look."""
        self._beyond_recall = 0
        """What was spent before its money, or a yearly price's discount, was taken back."""

    def see_spend(self, amount):
        """Enter a spend, and return how it breaks the promise, if it does."""
        self.look()
        self.used += amount
        self._free_windows.add(self._calendar_window())
        taken = self.used - self.on_top
        if taken <= self.bought or taken <= self.bought + self.grace + self.leeway:
            self._rightly_taken = taken
        # A bounce ends the leeway after it was used. They then still have the free amount.
        elif taken > self._rightly_taken + FREE:
            return (
                f"use_stays_within_the_money: {self.used:,} credits for ${self.cents / 100:,.2f}, "
                f"which buys {self.bought:,.0f}, with {self.on_top:,.0f} free "
                f"and {self.grace:,.0f} of grace"
            )
        return None

    def see_deploy(self):
        """A subscriber from before billhook counts as paid. Stripe sends no news of old terms."""
        self._from_before = {each["id"] for each in self._shop.invoices("open") if each["due_date"]}

    def look(self):
        """Note what the merchant has given away, and what money has gone again."""
        for each in self._shop.subscriptions:
            self._note_gifts(each)
        money = dict(self._money())
        if self._shop.has_news:
            # Nobody can act on a loss before they hear of it.
            money = self._counted | money
        bought = self.bought if self._counted.keys() != money.keys() else 0
        self._counted = money
        if bought:
            # Many daily windows can be lost at once, and no paid day is docked for them.
            kept = self.bought if self._shop.resets != "day" else 0
            ahead = self.used - self._beyond_recall - kept - self.grace
            self._beyond_recall += max(0, min(bought - self.bought, ahead))

    @property
    def cents(self):
        return sum(self._counted.values())

    @property
    def on_top(self):
        """The free, trial and granted windows, and one credit of rounding for each spend."""
        free = FREE * len(self._free_windows) + self._gifts.total()
        return free + self._shop.spends + self._beyond_recall

    @property
    def bought(self):
        """Each cent at the list price of what it paid for. One that is left over buys Pro."""
        lines = [line for id in self._counted for line in self._lines(self._account.invoices[id])]
        left_over = self.cents - sum(cents for _, cents, _ in lines)
        spent = sum(cents * self._rate(offer) for offer, cents, _ in lines)
        plain = self._rate(PRICES["pro"])
        return max(self.cents * plain, spent + left_over * plain)

    @property
    def grace(self):
        """One window of the most that they were ever billed for at one time, paid or not.

        Seats that were added for under a week count only for their money. An item that is still
        held counts as billed until now.
        """
        billed, lines = [], defaultdict(list)
        for invoice in self._account.invoices.values():
            for offer, cents, line in self._lines(invoice):
                start, end = line["period"]["start"], line["period"]["end"]
                quota = offer.quota(line["quantity"])
                item = line["parent"]["subscription_item_details"]["subscription_item"]
                if end - start < 7 * DAY:
                    before = sum(n for a, b, n in lines[item] if a < start <= b)
                    quota = min(quota, max(0, before) + cents * self._rate(offer))
                # Stripe can bill an item anew without crediting what it has billed before.
                earlier = sum(n for a, b, n in lines[item] if a <= start < b)
                lines[item].append(
                    (start, end, quota if cents > 0 else -offer.quota(line["quantity"]))
                )
                billed += [(start, end, item, quota + max(0, earlier))] if cents > 0 else []
        held = {item["id"] for each in self._shop.subscriptions for item in each["items"]["data"]}
        last = {item: (start, inf, item, n) for start, _, item, n in billed if item in held}
        billed += last.values()
        self._grace = max([self._grace, *(_most_at(billed, start) for start, *_ in billed)])
        return self._grace

    @property
    def leeway(self):
        """What no rule that keeps the payer's promise can avoid.

        A month that is paid for can have 31 days and fill a window of 28, which leaves three days
        of the next. And time that has passed while Stripe or a bank is still collecting for it
        cannot count against the payer.
        """
        invoices, now = self._account.invoices.values(), self._shop.now
        total = self.grace * 3 / 28 if self._shop.resets == "month" else 0
        under_way = (e for e in invoices if _will_be_sent(e) or self._awaits_the_bank(e))
        for offer, cents, line in (line for each in under_way for line in self._lines(each)):
            start, end = line["period"]["start"], line["period"]["end"]
            passed = max(0, min(now, end) - start) / max(1, end - start)
            total += max(0, cents) * self._rate(offer) * passed
        return total

    def _money(self):
        """Yield each invoice that counts as paid, with its cents."""
        disputes = self._account.disputes.values()
        lost = {each["payment_intent"] for each in disputes if each["status"] == "lost"}
        for each in self._shop.invoices("paid", "open"):
            if each["status"] == "open":
                if each["id"] in self._from_before or self._is_given_time(each):
                    yield each["id"], each["amount_due"]
            elif not (lost and each["amount_paid"] and self._account.intent_of(each["id"]) in lost):
                yield each["id"], each["amount_paid"]

    def _is_given_time(self, invoice):
        """Terms are the merchant's own loan. So is a debit, which outlasts many daily windows."""
        if invoice["collection_method"] == "send_invoice":
            return self._shop.now <= invoice["due_date"]
        return self._shop.resets == "day" and self._awaits_the_bank(invoice)

    def _awaits_the_bank(self, invoice):
        payments = self._account.invoice_payments.naming(invoice["id"])
        intents = (self._account.payment_intents[e["payment"]["payment_intent"]] for e in payments)
        return any(e["status"] == "processing" for e in intents)

    def _lines(self, invoice):
        for line in invoice["lines"]["data"]:
            offer = offer_of(line["pricing"]["price_details"]["price"])
            if offer.cents:
                discount = sum(each["amount"] for each in line["discount_amounts"])
                yield offer, line["amount"] - discount, line

    def _rate(self, offer):
        """Credits for a cent."""
        return offer.credits * MOST_WINDOWS[self._shop.resets][offer.interval] / offer.cents

    def _note_gifts(self, subscription):
        id, metadata = subscription["id"], subscription["metadata"]
        if notes.GRANT in metadata:
            # Its days can begin and end inside the windows of a plan that is paid for.
            quota = self._granted.setdefault(id, quota_of(subscription))
            length = subscription["trial_end"] - subscription["created"]
            length = max(length, int(metadata[notes.GRANT_DAYS]) * DAY)
            windows = ceil(length / SHORTEST_WINDOW[self._shop.resets]) + 1
            self._gifts[id, "grant"] = max(self._gifts[id, "grant"], quota * windows)
        products = {each["price"]["product"] for each in subscription["items"]["data"]}
        if subscription["status"] == "trialing" and products != {metadata.get(notes.GRANT)}:
            self._gifts[id, "trial"] = max(self._gifts[id, "trial"], quota_of(subscription, 1))
        if "prod_starter" in products:
            for window in ("first", self._calendar_window()):
                self._gifts["starter", window] = PRICES["starter"].credits

    def _calendar_window(self):
        today = datetime.fromtimestamp(self._shop.now, UTC).date()
        return today if self._shop.resets == "day" else today.replace(day=1)


def _will_be_sent(invoice):
    """A draft stays one for good if its subscription is canceled."""
    return invoice["status"] == "draft" and invoice["auto_advance"]


def _most_at(billed, time):
    by_item = Counter()
    for start, end, item, quota in billed:
        if start <= time < end:
            by_item[item] = max(by_item[item], quota)
    return by_item.total()
