"""Each exception that the oracle allows is a documented limit. These show it, and its end."""

from contextlib import ExitStack

import pytest

from tests.simulation.plans import OPERATOR, Erase, Happen, Rest, Return, Run, World
from tests.simulation.schedule import Schedule

SIGN_UP = Happen(0, "subscribe", "a"), Rest()
CHANGE_CUSTOMERS = Happen(1, "subscribe", "a", "late"), Happen(0, "cancel")


@pytest.fixture
def begin():
    """Starts a schedule in a `World` with these fields. It must break no guarantee."""
    with ExitStack() as stack:
        begun = []

        def begin(**fields):
            begun.append(stack.enter_context(Schedule(World(shared_users=True, **fields))))
            return begun[-1]

        yield begin
    assert [wrong for schedule in begun for wrong in schedule.violations] == []


def play(schedule, *steps):
    for step in steps:
        schedule.play(step)


def told(schedule):
    types = (each["type"] for each in schedule.ledger_of(0).changes)
    return [type.removeprefix("user.access.") for type in types if type.startswith("user.access.")]


def stored(schedule, kind):
    return list(schedule.ledger_of(0).rows[kind].values())


def work_the_queue(schedule):
    """Without the late events and the healing that a `Rest` brings."""
    while not schedule.is_drained():
        play(schedule, Run(0))
        schedule.scheduler.now += 3


# A flip between two customers


def test_a_user_who_changes_customers_is_not_revoked(begin):
    schedule = begin()

    play(schedule, *SIGN_UP, *CHANGE_CUSTOMERS, Rest())

    assert told(schedule) == ["granted"]


def test_unless_the_accounts_lists_fail(begin):
    schedule = begin()
    play(schedule, *SIGN_UP, *CHANGE_CUSTOMERS)
    schedule.stripe.faults.fail_next(500, 10, path="/v1/checkout/sessions")

    work_the_queue(schedule)
    schedule.stripe.faults.reset()
    play(schedule, Rest())

    assert told(schedule) == ["granted", "revoked", "granted"]
    assert schedule.ledger_of(0).tally["limit: a flip between two customers"]


# A read that lags behind a vague event


def test_a_change_that_lagging_reads_hide_waits_for_the_sweep(begin):
    schedule = begin()
    play(schedule, *SIGN_UP, Happen(0, "add_or_drop_a_seat", lagging_reads=5))

    work_the_queue(schedule)
    assert [row["items"][0]["quantity"] for row in stored(schedule, "subscription")] == [1]

    play(schedule, Rest())
    assert [row["items"][0]["quantity"] for row in stored(schedule, "subscription")] == [2]


def test_a_sale_whose_thin_event_met_lagging_reads_waits_for_its_next_event(begin):
    """No seed draws this, since nothing mends it."""
    schedule = begin()
    declined = Happen(0, "be_billed", variant=1)
    play(schedule, *SIGN_UP, declined, Rest())

    play(schedule, declined._replace(delivery="thin", lagging_reads=5))
    work_the_queue(schedule)
    assert [row["attempt_count"] for row in stored(schedule, "invoice")] == [1]

    play(schedule, Happen(0, "be_billed", variant=0), Rest())
    assert [row["status"] for row in stored(schedule, "invoice")] == ["paid"]


# A long commit without a message


def test_a_long_commit_that_an_apps_call_abandoned_waits_for_the_sweep(begin):
    schedule = begin(small_steps=True, pasts=("payer_for_two_teams", "newcomer", "newcomer"))
    play(schedule, Return(0))
    while not stored(schedule, "customer"):
        play(schedule, Run(0, 1))
    play(schedule, Run(0, 0, "crash"))

    assert schedule.is_drained()
    assert len(stored(schedule, "subscription")) < 2

    play(schedule, Rest())
    assert sorted(row["user_id"] for row in stored(schedule, "subscription")) == ["a", "b"]


# A deleted customer


def test_a_customer_that_is_deleted_before_it_is_read_no_longer_names_its_user(begin):
    schedule = begin()

    play(schedule, Happen(0, "move_customer", "a"), Happen(0, "subscribe"))
    play(schedule, Happen(0, "be_deleted"), Rest())

    assert [row["user_id"] for row in stored(schedule, "subscription")] == [None]


# What is promised only by the next scheduled run


def test_a_sync_in_flight_cannot_make_an_erased_users_row(begin):
    schedule = begin()
    play(schedule, Happen(0, "buy", "a"), Run(0, "after stripe"))
    while schedule.network.calls["transact_write_items"] == 0:
        play(schedule, Run(0, 1))

    play(schedule, Erase(0), Run(OPERATOR), Run(0))

    assert [row["user_id"] for row in stored(schedule, "order")] == [None]
    assert stored(schedule, "user") == []
