"""An erased id comes back while the sync of its first purchase is under way."""

import pytest

from tests.simulation.plans import OPERATOR, Erase, Happen, Plan, Rest, Run, World
from tests.simulation.search import play


@pytest.mark.parametrize("action", ["buy_for_life", "buy"])
@pytest.mark.parametrize("variant", [0, 6])
def test_a_sale_that_was_read_before_the_link_gets_the_returning_user(action, variant):
    purchase = Happen(0, action, variant=variant), Run(0, "after stripe")
    steps = [Erase(0), *purchase, Happen(0, "link", "a"), Rest()]

    schedule = play(Plan(World(lifetime_prices=True), steps))

    assert schedule.violations == []
    assert [row["user_id"] for row in schedule.ledger_of(0).rows["order"].values()] == ["a0"]


def test_a_returning_user_outranks_a_link_that_was_stored_during_the_sync():
    purchase = Happen(0, "buy_for_life"), Run(0, "after stripe"), Happen(0, "link", "a")
    steps = [Erase(0), *purchase, Erase(0, "b"), Happen(0, "buy_for_life", "b"), Rest()]

    assert play(Plan(World(lifetime_prices=True), steps)).violations == []


def test_a_returning_user_keeps_their_invoice_when_its_subscriptions_next_user_is_erased():
    bought = Happen(0, "check_out", "a", "late", variant=3)
    leaving = Happen(0, "move_subscription", "b"), Happen(0, "cancel_all"), Erase(0, "b")
    steps = [Erase(0), bought, *leaving, Run(OPERATOR), *[Run(0)] * 4, Rest()]

    schedule = play(Plan(World(), steps))

    assert schedule.violations == []
    assert [row["user_id"] for row in schedule.ledger_of(0).rows["invoice"].values()] == ["a0"]
