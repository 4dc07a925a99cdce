"""Whether a subscriber has paid for their subscription, by the money that the seller holds.

It reads the simulated Stripe's invoices, payments and disputes, and what the people in the story
agreed on. It knows nothing of billhook's rules.
"""

from typing import NamedTuple

DAY = 86_400
ADD_ON = "extra"
EXTRA = f"prod_{ADD_ON}"
PATIENCE = 65 * DAY
"""How long a seller serves somebody who pays nothing."""
SURELY, PERHAPS = True, False
"""Whether a reason must end access, or leaves room for debate. None is no reason at all."""


class Standing(NamedTuple):
    reasons: frozenset[str] = frozenset()
    """Why it may give nothing, whatever its status."""
    is_withheld: bool = False
    """One of the reasons is beyond debate."""
    is_written_off: bool = False
    """The seller has given up on its newest bill."""
    is_overdue: bool = False
    """A bill that was sent on terms is unpaid past its date."""
    unpaid_product: str | None = None
    """The product of a grant that is over, which its coupon keeps free beside an add-on."""
    is_product_withheld: bool = False
    """Only add-ons were paid for, so it is beyond debate that this product gives nothing."""


class FreeTime(NamedTuple):
    """What a seller has granted."""

    product: str
    ends_at: int


class Bill(NamedTuple):
    id: str
    status: str
    created_at: int
    due_at: int
    begins_at: int
    """When the time that it is for begins."""
    paid_at: int | None
    received: int
    """What the seller still has of it, but for their own refunds."""
    products: set[str]
    is_for_a_plan: bool
    """It charges for more than add-ons."""
    is_from_credit: bool
    is_lost: bool
    has_failed: bool
    is_under_way: bool
    is_first: bool
    is_for_a_period: bool
    """Otherwise it is for a change within one."""
    is_on_terms: bool
    is_waived: bool
    """The seller has voided it, or had paused collection when it was made."""


def standing_of(account, customer, id, shut_out):
    """`shut_out` has each bill over which Stripe ended access, and if that lasted to a rest."""
    bills = [_bill(account, customer, each) for each in _invoices_of(account, id)]
    books, now = Books(bills), account.now(customer.id)
    subscription, grant = account.subscriptions[id], customer.grants.get(id)
    is_on_trial = subscription["status"] == "trialing"
    is_over = grant and grant.ends_at <= books.stripes_time(now)
    held = {each["price"]["product"]: each["quantity"] for each in subscription["items"]["data"]}
    verdicts = {
        "dispute_lost": books.has_lost_a_dispute(),
        "first_payment_failed": books.has_never_paid(),
        "grant_ended": books.has_outlasted(grant, held, is_on_trial) if is_over else None,
        "unpaid": books.is_long_unpaid(now) or books.was_shut_out(shut_out, now),
    }
    for reason in books.reasons_to_doubt_credit():
        verdicts[reason] = verdicts[reason] or PERHAPS
    if verdicts["unpaid"] and customer.free_until.get(id, 0) >= books.owed[0].created_at:
        # The seller has paused collection since, which may be meant to forgive the debt.
        verdicts["unpaid"] = PERHAPS
    reasons = frozenset(reason for reason, verdict in verdicts.items() if verdict is not None)
    counted = [each for each in bills if each.status != "void"]
    is_written_off = any(e.status == "uncollectible" and not e.is_waived for e in counted[-1:])
    is_overdue = any(each.is_on_terms and each.due_at < now for each in books.owed)
    standing = Standing(reasons, any(verdicts.values()), is_written_off, is_overdue)
    if not is_over or any(each.is_for_a_plan for each in books.paid[-1:]):
        return standing
    is_sure = EXTRA in held and not (is_on_trial or any(e.is_for_a_plan for e in books.recent))
    return standing._replace(unpaid_product=grant.product, is_product_withheld=is_sure)


def newest_bill(account, id):
    return [each["id"] for each in _invoices_of(account, id) if each["status"] != "void"][-1]


class Books:
    """One subscription's bills. Each question is answered `SURELY`, `PERHAPS` or None."""

    def __init__(self, bills):
        self.bills = bills
        periods = [each for each in bills if each.is_for_a_period]
        self.paid = [each for each in periods if each.status == "paid"]
        self.recent = bills[bills.index(self.paid[-1]) :] if self.paid else bills
        """The last period that was paid for, and all that was billed after it."""
        since = periods[periods.index(self.paid[-1]) + 1 :] if self.paid else periods
        self.owed = [each for each in since if not each.is_waived]
        self.is_plain = not (since and since[-1].is_waived and not since[-1].is_first)
        """The seller's gift of the present period may or may not outweigh an earlier debt."""

    def has_lost_a_dispute(self):
        if self.paid and self.paid[-1].is_lost:
            # Somebody whose next payment is on its way may be served meanwhile.
            return self.is_plain and (not self.owed or any(e.has_failed for e in self.owed))
        # A lost payment for a change is a part of its period's price, and of no later period's.
        return PERHAPS if any(each.is_lost for each in self.recent) else None

    def reasons_to_doubt_credit(self):
        """Credit for unused time has settled the last period, but was not backed by money."""
        if not (self.paid and self.paid[-1].is_from_credit):
            return
        for each in self.bills[: self.bills.index(self.paid[-1])]:
            if each.is_lost:
                yield "dispute_lost"
            elif each.is_for_a_period and each.status != "paid":
                yield "first_payment_failed" if each.is_first else "unpaid"

    def has_never_paid(self):
        first = next((each for each in self.bills if each.is_first), None)
        if self.paid or not first or first.is_on_terms:
            return None
        if first.has_failed:
            return self.is_plain
        # The seller has given it up before the bank's answer, or a later payment has failed too.
        is_doubtful = first.status != "open" or any(each.has_failed for each in self.bills)
        return PERHAPS if is_doubtful else None

    def has_outlasted(self, grant, held, is_on_trial):
        """Ask it once the grant is over. `held` has the subscription's quantities by product."""
        received = [each for each in self.recent if each.received]
        if any(held.get(EXTRA) or each.is_for_a_plan for each in received):
            return None
        if received and held.keys() != {grant.product}:
            # They paid only for an add-on, and have since switched to something else.
            return PERHAPS
        if self.paid and grant.product not in self.paid[-1].products:
            # It has renewed as another plan. With no seats that is free for anybody.
            return PERHAPS
        # Stripe is never late in ending a trial, and whoever is then charged gets its retries.
        return not (is_on_trial or self.owed) and self.is_plain

    def stripes_time(self, now):
        """In some stories a period is billed early, and Stripe's time has then run ahead."""
        return max([now, *(each.begins_at for each in self.bills)])

    def is_long_unpaid(self, now):
        if not self.owed or self.stripes_time(now) < self.owed[0].due_at + PATIENCE:
            return None
        first = self.owed[0]
        clocks = first.due_at, first.begins_at, *(each.paid_at for each in self.paid)
        has_waited = now >= max(clocks) + PATIENCE
        return self.is_plain and has_waited and self._is_in_default(first)

    def was_shut_out(self, shut_out, now):
        """Access that Stripe took away comes back only with money."""
        lapses = [shut_out[each.id] for each in self.owed if each.id in shut_out]
        return self.is_plain and any(lapses) if lapses else self.is_long_unpaid(now)

    def _is_in_default(self, bill):
        """Whether Stripe shows that a bill is not merely waiting."""
        if bill.is_on_terms:
            return any(each.created_at > bill.due_at for each in self.bills)
        return not bill.is_under_way and (bill.has_failed or bill.status == "open")


def _invoices_of(account, id):
    return [each for each in account.invoices.naming(id) if each["status"] != "draft"]


def _bill(account, customer, invoice):
    id, status, lines = invoice["id"], invoice["status"], invoice["lines"]["data"]
    intents = {each["payment"]["payment_intent"] for each in account.invoice_payments.naming(id)}
    disputes = (each for each in account.disputes.values() if each["payment_intent"] in intents)
    is_lost = any(each["status"] == "lost" for each in disputes)
    is_update = invoice["billing_reason"] == "subscription_update"
    return Bill(
        id=id,
        status=status,
        created_at=invoice["created"],
        due_at=invoice["due_date"] or invoice["created"],
        begins_at=max(line["period"]["start"] for line in lines),
        paid_at=invoice["status_transitions"]["paid_at"],
        received=0 if is_lost else invoice["amount_paid"],
        products=set(map(_product_of, lines)),
        is_for_a_plan=any(map(_charges_for_a_plan, lines)),
        is_from_credit=invoice["starting_balance"] < 0 or any(e["amount"] < 0 for e in lines),
        is_lost=is_lost,
        has_failed=status != "paid" and invoice["attempt_count"] > 0,
        is_under_way=any(account.payment_intents[e]["status"] == "processing" for e in intents),
        is_first=invoice["billing_reason"] == "subscription_create",
        is_for_a_period=not (is_update and all(map(_is_proration, lines))),
        is_on_terms=invoice["collection_method"] == "send_invoice",
        is_waived=status == "void" or id in customer.free_bills,
    )


def _charges_for_a_plan(line):
    is_charged = line["amount"] > sum(each["amount"] for each in line["discount_amounts"])
    return is_charged and _product_of(line) != EXTRA


def _product_of(line):
    return line["pricing"]["price_details"]["product"]


def _is_proration(line):
    return line["parent"][line["parent"]["type"]]["proration"]
