"""A commit of several steps that is cut off, on a customer who is then deleted."""

import random

import pytest

from billhook.rules import customers
from tests.simulation.deeds import Customer
from tests.simulation.schedule import Rest, Run, Schedule, Wait


@pytest.fixture
def schedule(monkeypatch):
    monkeypatch.setattr(customers, "STEP_ACTIONS", 2)
    random.seed(0)
    schedule = Schedule()
    schedule.customers[0] = Customer(schedule.account, user="u_1")
    yield schedule
    schedule.end()


def crash_once_a_subscription_is(schedule, **fields):
    rows = schedule.ledger.rows
    while not any(fields.items() <= row.items() for row in rows["subscription"].values()):
        schedule.play(Run(0, 1))
    schedule.play(Run(0, 0, "crash"))
    [customer] = rows["customer"].values()
    assert customer["unsettled_user_ids"] is not None


def delete_leaving(listing):
    return lambda customer, _: customer.account.delete_customer(customer.id, listing)


def test_a_subscription_that_only_an_early_step_stored_still_ends(schedule):
    schedule.happen(0, Customer.subscribe, "u_2", "once")
    schedule.happen(0, Customer.subscribe, "u_2", "late")
    crash_once_a_subscription_is(schedule, status="active")
    # This event's sync finds an empty list, and is late enough to cover all the others.
    schedule.happen(0, Customer.move_customer, "u_1", "once")
    schedule.happen(0, delete_leaving("empty"), None, "once")
    schedule.play(Wait(2))

    schedule.play(Rest([0, 1, 2]))

    assert schedule.violations == []
    assert {row["status"] for row in schedule.ledger.rows["subscription"].values()} == {"canceled"}


def test_a_subscription_does_not_go_back_to_the_user_it_was_moved_from(schedule):
    for _ in range(2):
        schedule.happen(0, Customer.subscribe, None, "once")
    schedule.play(Rest([0, 1, 2]))
    schedule.happen(0, Customer.move_customer, "u_2", "once")
    crash_once_a_subscription_is(schedule, user_id="u_2")
    schedule.happen(0, delete_leaving("canceled"), None, "once")

    schedule.play(Rest([0, 1, 2]))

    assert schedule.violations == []
    assert {row["user_id"] for row in schedule.ledger.rows["subscription"].values()} == {"u_2"}
