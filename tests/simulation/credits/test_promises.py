"""The seeds that `make test` plays keep both promises, and catch each rule that breaks one."""

import pytest

from tests.simulation.credits import actions, mutations
from tests.simulation.credits.search import TESTED_SEEDS, search
from tests.simulation.mutations import applied
from tests.simulation.search import TOO_HARD

MINTED = "use_stays_within_the_money"
DELAYED = "no_reset_is_delayed"
SHORT = "a_payer_gets_their_quota"
WAITING = "a_new_payer_can_spend"

# The number is a seed that catches the rule. It only saves time: the others are tried after it.
RULES = [
    (mutations.go_by_the_present_anchor_and_seats, MINTED, 0),
    (mutations.go_by_the_present_anchor_and_seats, DELAYED, 6),
    (mutations.forget_what_was_credited_back, MINTED, 73),
    (mutations.trust_every_renewal_anew, MINTED, 73),
    (mutations.take_a_failed_payment_for_a_late_one, MINTED, 5),
    (mutations.take_credit_for_unpaid_time_as_money, MINTED, 161),
    (mutations.reset_on_the_first_of_the_month, WAITING, 0),
    (mutations.open_a_window_with_each_subscription, DELAYED, 36),
    (mutations.wait_for_each_invoice, SHORT, 114),
]


def test_no_customer_gets_more_or_less_than_they_paid_for():
    report = search(TESTED_SEEDS)
    assert (report.violations, report.tally[TOO_HARD]) == ({}, 0)
    assert {each.act.__name__ for each in actions.ACTIONS} <= report.tally.keys()


@pytest.mark.parametrize(("mutation", "broken", "seed"), RULES)
def test_the_tested_seeds_catch_a_rule_that_breaks_a_promise(mutation, broken, seed):
    def is_caught(seed):
        return search([seed]).violations.get(seed, "").startswith(broken)

    with applied(mutation):
        caught = next(filter(is_caught, sorted(TESTED_SEEDS, key=lambda e: e != seed)), None)

    print(f"\n{mutation.__name__}, {broken}: caught by seed {caught}")
    assert caught is not None
    assert not search([caught]).violations
