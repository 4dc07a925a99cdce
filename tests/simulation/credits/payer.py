"""The promise to the payer: they get what they pay for, on time.

It knows the price list, the subscriptions and paid invoices that the payer can see in Stripe's
portal, and what they spent. Of billhook it knows only what a balance shows.
"""

from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise
from math import inf

from dateutil.relativedelta import relativedelta
from msgspec.structs import replace

from billhook.formats import notes
from billhook.simulator.account.invoices import subscription_of
from tests.simulation.credits.shop import DAY, PRICES, offer_of, quota_of

SKEW = 1
"""In seconds. Two payments in one second cannot both open a window at that second."""


class Payer:
    def __init__(self, shop):
        self._shop = shop
        self._period = relativedelta(**{f"{shop.resets}s": 1})
        self._diary = [(shop.now, 0)]
        """Each time at which the quota that they held and had paid for changed, and to what."""
        self._spends = []
        """Each with its time, its amount and the quota that was then paid for."""
        self._held = 0
        self._paying = set()
        """The subscriptions that were paid for at the last look."""
        self._began_at, self._looked_at = 0, shop.now
        self._resets_at = None
        self._has_begun, self._free_until = False, inf
        self._beginnings = []
        self._overdrawn_at = inf
        """When they first gave up seats whose credits they had already spent."""
        self._is_ahead = False
        self.checks = 0

    def look(self):
        """Note what they have now. Call it after every change in Stripe."""
        now, quota = self._shop.now, self._quota_at(self._shop.now)
        for ended_at, _ in list(self._stretches(self._looked_at, now))[1:]:
            # Paid time can run out without any news, as when an app has waived the days after it.
            self._diary.append((ended_at, min(self._diary[-1][1], self._quota_at(ended_at))))
        self._looked_at = now
        paying = {e["id"] for e in self._shop.subscriptions if self._paid_quota(e, now)}
        if not paying & self._paying:
            self._began_at, self._resets_at, self._has_begun = now, None, bool(paying)
            self._beginnings += [now] if paying else []
        for each in self._shop.invoices("open"):
            is_overdue = now >= (each["due_date"] or inf)
            self._began_at = now if is_overdue else self._began_at
            has_failed = is_overdue or each["attempt_count"]
            if has_failed and any(each["created"] <= at for at in self._beginnings[-1:]):
                # The reset that they were shown as they began to pay counted on this payment.
                self._resets_at = None
        held, self._held = self._held, sum(map(quota_of, self._shop.subscriptions))
        has_fallen = quota < self._diary[-1][1] or self._held < held
        if has_fallen and self._is_ahead:
            self._overdrawn_at = min(self._overdrawn_at, now)
        if has_fallen or quota != self._diary[-1][1]:
            self._diary.append((now, quota))
        self._paying = paying

    def see_spend(self, amount, *, is_ahead):
        """`is_ahead` says that it is more than the time so far has paid for."""
        self._spends.append((self._shop.now, amount, self._diary[-1][1]))
        self._is_ahead |= is_ahead

    def earned(self, balance):
        """What they can spend without running ahead of the time."""
        if not (self._paying and balance.resets_at):
            return 0
        start, end = self._window(balance)
        earned = int(self._worth(start, self._shop.now) / (end - start)) - self._spent(start)
        return max(0, min(earned, balance.remaining))

    def see_balance(self, balance):
        """Return how a balance breaks the promise, if it does."""
        if not self._paying or self._has_false_credit:
            return None
        self.checks += 1
        self._free_until = inf
        if balance.reason != "plan":
            # They are shown the free amount, which says only when their own window ends at latest.
            self._free_until = balance.resets_at.timestamp() if balance.resets_at else inf
            balance = replace(balance, resets_at=None)
        return self._late_reset(balance) or self._shortfall(balance)

    @property
    def _has_false_credit(self):
        """Whether Stripe has credited them for time that they have not paid for."""
        times = ((id, time) for id, start, end in self._credits() for time in (start, end - 1))
        return any(-self._invoiced_prices(id, time) for id, time in times)

    def _kept(self):
        """The least quota that they have had since they spent credits and were paid back for them.

        A credit that is invoiced late can pay back for time that they have used in between.
        """
        quotas = [quota for at, quota in self._diary if at >= self._overdrawn_at]
        credits = list(self._credits())
        for at, _, was in self._spends:
            if any(start < at < end for _, start, end in credits):
                invoiced = self._invoiced_total(at)
                quotas += [invoiced] if invoiced < was else []
        return min(quotas, default=inf)

    def _credits(self):
        for id, line in self._lines():
            if line["amount"] < 0:
                yield id, line["period"]["start"], line["period"]["end"]

    def _late_reset(self, balance):
        now, promised = self._shop.now, self._resets_at
        if balance.resets_at is None:
            return None
        self._resets_at = resets_at = balance.resets_at.timestamp()
        # From the 28th of February, the next 31st is more than a month away.
        longest = {"day": DAY, "month": 31 * DAY}[self._shop.resets] + SKEW
        latest = promised if promised and now < promised else now + longest
        if resets_at > latest:
            return f"no_reset_is_delayed: it is {(resets_at - latest) / DAY:.1f} days late"
        return None

    def _shortfall(self, balance):
        now, has_begun, self._has_begun = self._shop.now, self._has_begun, False
        if has_begun and not balance.included and self._kept() == inf:
            return "a_new_payer_can_spend: nothing is included"
        if has_begun and len(self._beginnings) == sum(1 for _ in self._lines()) == 1:
            bought = int(self._worth_ahead(now, self._next(now)) / (self._next(now) - now))
            if balance.included < bought * 28 // 31:
                return f"a_new_payer_can_spend: {balance.included:,} credits of {bought:,}"
        # Without a next reset, they still have the time that is paid for.
        start, end = self._window(balance) if balance.resets_at else (now, self._next(now))
        until = min(end, self._free_until)
        past = self._worth(start, now) - self._credited_since(start, now)
        due = (past + self._worth_ahead(now, until)) / (end - start)
        if not balance.resets_at and self._is_ahead:
            return None
        # Credits that they spent and were paid back for may come off all but the plan they kept.
        due = min(due, self._kept() * self._paid_share(now, end))
        got = self._spent(start) + balance.remaining
        if got < int(due * (1 - SKEW / DAY)) and not self._owes_over_a_window():
            return f"a_payer_gets_their_quota: {got:,} credits of {due:,.0f}"
        return None

    def _owes_over_a_window(self):
        """Whether they were paid back for more than a window of the credits that they spent."""
        if self._kept() == inf:
            return False
        end, lines = self._next(self._shop.now), [line["period"] for _, line in self._lines()]
        cuts = {end, *(min(end, time) for each in lines for time in (each["start"], each["end"]))}
        spans = pairwise(sorted(cuts))
        bought = sum(self._invoiced_total(a) * (b - a) / (self._next(a) - a) for a, b in spans)
        spent = sum(min(amount, quota) for _, amount, quota in self._spends)
        return spent - bought > max(quota for _, quota in self._diary)

    def _window(self, balance):
        """A window that ends on the 30th can have begun on the 31st."""
        start = balance.resets_at - self._period
        if start.day >= 28 and start < balance.starts_at <= start + relativedelta(day=31):
            start = balance.starts_at if self._shop.resets == "month" else start
        return start.timestamp(), balance.resets_at.timestamp()

    def _next(self, time):
        return (datetime.fromtimestamp(time, UTC) + self._period).timestamp()

    def _spent(self, since):
        return sum(amount for at, amount, _ in self._spends if at >= since)

    def _worth(self, start, end):
        """The quota that they held and paid for between two past times, times its seconds."""
        start = max(start, self._began_at)
        steps = pairwise([*self._diary, (end, 0)])
        return sum(quota * max(0, min(b, end) - max(a, start)) for (a, quota), (b, _) in steps)

    def _credited_since(self, start, end):
        """The part of that worth which a later invoice has paid back."""
        cuts = {time for _, *times in self._credits() for time in times if start < time < end}
        return sum(
            max(0, self._worth(a, b) - self._invoiced_total(a) * (b - a))
            for a, b in pairwise(sorted({start, end, *cuts}))
            if any(since <= a < until for _, since, until in self._credits())
            and self._invoiced_total(a) == self._invoiced_total(b - 1)
        )

    def _invoiced_total(self, time):
        ids = {id for id, _ in self._lines()}
        return sum(max(0, self._invoiced_quota(id, time)) for id in ids)

    def _worth_ahead(self, now, end):
        return sum(self._quota_at(a) * (b - a) for a, b in self._stretches(now, end))

    def _paid_share(self, now, end):
        paid = sum(b - a for a, b in self._stretches(now, end) if self._quota_at(a))
        return max(paid / (end - now), 1e-9)

    def _stretches(self, now, end):
        ends = {line["period"]["end"] for _, line in self._lines()}
        ends |= {each["cancel_at"] for each in self._shop.subscriptions if each["cancel_at"]}
        return pairwise(sorted({now, end, *(each for each in ends if now < each < end)}))

    def _quota_at(self, time):
        """A plan without seats gives its quota once, however many subscriptions have it."""
        held = self._shop.subscriptions
        quotas, plans = [self._paid_quota(each, time) for each in held], Counter()
        for each in held if len(held) > 1 else ():
            items = {offer_of(item["price"]["id"]).plan for item in each["items"]["data"]}
            plans.update(items | {*+self._invoiced_plans(each["id"], time)})
        is_twice = any(count > 1 and not PRICES[plan].per_seat for plan, count in plans.items())
        return max(quotas) if is_twice else sum(quotas)

    def _paid_quota(self, subscription, time):
        """What they hold of a subscription, as far as its paid invoices cover that time."""
        is_over = time >= (subscription["cancel_at"] or inf)
        if is_over or subscription["status"] not in ("active", "past_due"):
            return 0
        paid = self._invoiced_quota(subscription["id"], time)
        prices = (each["price"] for each in subscription["items"]["data"])
        is_free = all(
            not each["unit_amount"] or each["product"] == subscription["metadata"].get(notes.GRANT)
            for each in prices
        )
        return 0 if is_free else max(0, min(paid, quota_of(subscription)))

    def _invoiced_quota(self, subscription_id, time):
        plans = self._invoiced_plans(subscription_id, time).items()
        return sum(PRICES[plan].quota(count) for plan, count in plans)

    def _invoiced_plans(self, subscription_id, time):
        seats = Counter()
        for price, count in self._invoiced_prices(subscription_id, time).items():
            seats[offer_of(price).plan] += count
        return seats

    def _invoiced_prices(self, subscription_id, time):
        seats = Counter()
        for id, line in self._lines():
            if id == subscription_id and line["period"]["start"] <= time < line["period"]["end"]:
                price = line["pricing"]["price_details"]["price"]
                seats[price] += line["quantity"] if line["amount"] > 0 else -line["quantity"]
        return seats

    def _lines(self):
        on_terms = [each for each in self._shop.invoices("open") if each["due_date"]]
        if any(self._shop.now >= each["due_date"] for each in on_terms):
            on_terms = []
        for invoice in (*self._shop.invoices("paid"), *on_terms):
            for line in invoice["lines"]["data"]:
                if line["amount"] != sum(each["amount"] for each in line["discount_amounts"]):
                    yield subscription_of(invoice), line
