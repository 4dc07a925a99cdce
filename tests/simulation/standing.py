"""Whether a subscriber has paid for their subscription, by the money that the seller holds.

It reads the simulated Stripe's invoices, payments and disputes, and what the people in the story
agreed on. It knows nothing of billhook's rules, and of Stripe's status only when that shut a
subscriber out.
"""

from typing import NamedTuple

DAY = 86_400
PATIENCE = 65 * DAY
"""How long a seller serves somebody who pays nothing."""


class Standing(NamedTuple):
    reasons: frozenset[str] = frozenset()
    """Why it may give nothing, whatever its status."""
    is_withheld: bool = False
    """One of the reasons is beyond debate."""
    is_written_off: bool = False
    """The seller has given up on its newest bill."""


class Bill(NamedTuple):
    id: str
    status: str
    due_at: int
    begins_at: int
    """When the period that it is for begins."""
    asked: int
    received: int
    """What the seller still has of it, but for their own refunds."""
    paid_at: int | None
    is_lost: bool
    has_failed: bool
    is_first: bool
    is_for_a_change: bool
    """It is for the rest of a period at other terms, and so does not pay for that period."""
    is_on_terms: bool
    is_waived: bool
    """The seller has voided it, or had paused collection when it was made."""


def standing_of(account, customer, id, shut_out):
    """`shut_out` has each bill over which Stripe ended access, and if that lasted to a rest."""
    bills = [_bill(account, customer, each) for each in _invoices_of(account, id)]
    now = account.now(customer.id)
    periods = [each for each in bills if not each.is_for_a_change]
    found = dict(_reasons(periods, customer.grants.get(id), shut_out, now))
    if "grant_ended" in found and account.subscriptions[id]["status"] == "trialing":
        # Stripe is late in ending the trial, which it never is by more than moments.
        found["grant_ended"] = False
    if any(each.is_lost and each.is_for_a_change for each in bills):
        found.setdefault("dispute_lost", False)
    counted = [each for each in bills if each.status != "void"]
    is_written_off = bool(counted) and counted[-1].status == "uncollectible"
    return Standing(frozenset(found), any(found.values()), is_written_off)


def newest_bill(account, id):
    return [each["id"] for each in _invoices_of(account, id) if each["status"] != "void"][-1]


def _reasons(bills, grant_ends_at, shut_out, now):
    """Each reason for giving nothing, and whether it is beyond debate."""
    paid = [each for each in bills if each.status == "paid"]
    last_paid = paid[-1] if paid else None
    since = bills[bills.index(last_paid) + 1 :] if last_paid else bills
    owed = [each for each in since if not each.is_waived]
    # The seller's gift of the present period may or may not outweigh an earlier debt.
    is_plain = not (since and since[-1].is_waived and not since[-1].is_first)

    if last_paid and last_paid.is_lost:
        # Somebody whose next payment is on its way may be served meanwhile.
        yield "dispute_lost", is_plain and (not owed or any(each.has_failed for each in owed))
    if not paid and bills and bills[0].is_first and bills[0].has_failed:
        yield "first_payment_failed", is_plain and not bills[0].is_on_terms
    if grant_ends_at and now >= grant_ends_at and not (last_paid and last_paid.received):
        # One who has been asked for money may get the retries that any payer gets.
        yield "grant_ended", not any(each.asked and each.status == "open" for each in since)
    if owed and now >= owed[0].due_at + PATIENCE:
        clocks = owed[0].due_at, owed[0].begins_at, *(each.paid_at for each in paid)
        if is_plain and now >= max(clocks) + PATIENCE:
            yield "unpaid", True
            return
        yield "unpaid", False
    if lapses := [shut_out[each.id] for each in owed if each.id in shut_out]:
        yield "unpaid", is_plain and any(lapses)


def _invoices_of(account, id):
    return [each for each in account.invoices.naming(id) if each["status"] != "draft"]


def _bill(account, customer, invoice):
    id, status = invoice["id"], invoice["status"]
    intents = {each["payment"]["payment_intent"] for each in account.invoice_payments.naming(id)}
    disputes = (each for each in account.disputes.values() if each["payment_intent"] in intents)
    is_lost = any(each["status"] == "lost" for each in disputes)
    return Bill(
        id=id,
        status=status,
        due_at=invoice["due_date"] or invoice["created"],
        begins_at=max(line["period"]["start"] for line in invoice["lines"]["data"]),
        asked=invoice["amount_due"],
        received=0 if is_lost else invoice["amount_paid"],
        paid_at=invoice["status_transitions"]["paid_at"],
        is_lost=is_lost,
        has_failed=status != "paid" and invoice["attempt_count"] > 0,
        is_first=invoice["billing_reason"] == "subscription_create",
        is_for_a_change=invoice["billing_reason"] == "subscription_update"
        and all(map(_is_proration, invoice["lines"]["data"])),
        is_on_terms=invoice["collection_method"] == "send_invoice",
        is_waived=status == "void" or id in customer.free_bills,
    )


def _is_proration(line):
    return line["parent"][line["parent"]["type"]]["proration"]
