"""Rules for credits that are known to fail. Each takes the `wrap` of `mutations.applied`."""

from billhook.allowances import debts, ledger, runs, shares, terms
from billhook.allowances.payments import Payments
from billhook.allowances.terms import Terms
from billhook.allowances.windows import CALENDAR, window_at
from billhook.formats.funding import seconds
from billhook.formats.usage import Debt
from billhook.rules import funding


def go_by_the_present_anchor_and_seats(wrap):
    """As version 0.3 did."""

    @wrap(ledger, "terms")
    def _(real, quotas, access, _funding, counter, now):
        held, period = quotas.plans.held(access), quotas.allowance.resets
        oldest = next((each for each in access.subscriptions if each.active), None)
        if not held or oldest.status == "past_due":
            return real(quotas, access, {}, counter, now)
        window = window_at(now, period, seconds(oldest.billing_anchor))
        return Terms(window, quotas.level(held), "plan", window.end)


def forget_what_was_credited_back(wrap):
    @wrap(debts, "debt_at")
    def _(real, time, *arguments):
        return Debt(time)


def trust_every_renewal_anew(wrap):
    @wrap(shares, "grace_left")
    def _(real, debt, level, **how):
        return real(Debt(), level, **how)


def take_a_failed_payment_for_a_late_one(wrap):
    @wrap(funding, "_with_failure")
    def _(real, known, bill, lines, history):
        return funding._with_payment(known, bill, lines, [], 0)


def take_credit_for_unpaid_time_as_money(wrap):
    @wrap(Payments, "overcredited")
    def _(real, *arguments):
        return 0


def reset_on_the_first_of_the_month(wrap):
    @wrap(terms, "latest_run")
    def _(real, *arguments):
        return (run := real(*arguments)) and run._replace(anchor=CALENDAR)


def open_a_window_with_each_subscription(wrap):
    @wrap(runs, "_reach")
    def _(real, run, period):
        return run.start


def wait_for_each_invoice(wrap):
    @wrap(shares, "grace_left")
    def _(real, *arguments, **how):
        return 0
