"""The greedy and the honest customer use `Seller`. The promises about credits are checked too."""

import pytest

from billhook.selling import checkouts, holdings, periods, prices, schedules, turns
from tests.simulation.credits.actions import Action, use_a_debit_that_bounces, win_a_dispute
from tests.simulation.credits.search import search
from tests.simulation.selling.actions import (
    ACTIONS,
    OWN_ACTIONS,
    change_today,
    check_out,
    upgrade_while_downgrading,
)
from tests.simulation.selling.shop import SellingShop

SEEDS = range(100)


def test_nobody_is_billed_for_two_base_plans_or_for_a_change_twice():
    report = search(SEEDS, table=ACTIONS, shop=SellingShop)
    assert not report.violations
    assert all(report.tally[each.act.__name__] for each in OWN_ACTIONS)


def write_out_of_turn(self, state, method, *ids, params):
    return self._api.send(method, *ids, params=params)


def swap_in_every_phase(self, request=schedules.Swap.request):
    update = request(self)
    update["phases"][0]["items"] = update["phases"][-1]["items"]
    return update


# Each has the wrong code, the actions to search with, and what the check must then say.
MUTATIONS = {
    "tiers are no alternatives": (
        {(prices.Prices, "is_base"): lambda *_: False},
        [check_out],
        "billed for two base plans",
    ),
    "other tabs stay open": (
        {(checkouts, "_expire"): lambda *_: None},
        [check_out],
        "billed for two base plans",
    ),
    "a subscription that is not paid for counts": (
        {(holdings.Holdings, "_is_paid_for"): lambda *_: True},
        [check_out, win_a_dispute],
        "told that they own",
    ),
    "racing changes both bill": (
        {(turns.Turns, "write"): write_out_of_turn},
        [change_today],
        "1 change(s) were billed 2 times",
    ),
    "a downgrade takes what was just paid for": (
        {(schedules.Swap, "request"): swap_in_every_phase},
        [upgrade_while_downgrading],
        "They paid for",
    ),
    "unpaid time is credited": (
        {(periods.Period, "owed"): None, (periods.Period, "may_be_credited"): lambda _: True},
        [change_today, change_today, use_a_debit_that_bounces],
        "of credit, and have paid",
    ),
}


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_wrong_design_is_caught(name, monkeypatch):
    patches, acts, says = MUTATIONS[name]
    for (owner, attribute), wrong in patches.items():
        monkeypatch.setattr(owner, attribute, wrong)
    table = [Action(each, 1, 1) for each in acts]
    found = (search([seed], table=table, shop=SellingShop).violations for seed in range(400))
    assert any(says in violation for each in found for violation in each.values())
