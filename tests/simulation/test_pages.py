"""A customer whose subscriptions take several pages is stored as it was at one moment."""

from tests.simulation.plans import Happen, Plan, Rest, Run, World
from tests.simulation.search import play


def test_a_customers_former_user_does_not_get_what_changed_after_the_first_page():
    world = World(pasts=("subscriber_without_a_user", "newcomer", "newcomer"), small_pages=True)
    reading = Happen(0, "move_customer", "a"), Run(0, "after stripe")
    changes = Happen(0, "move_customer", "b"), Happen(0, "add_or_drop_a_seat")

    assert (
        play(Plan(world, [Rest(sweep=True), *reading, *changes, Run(0), Rest()])).violations == []
    )
