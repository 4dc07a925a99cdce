"""An authorised Checkout ends as paid or failed by the next hourly run, with default settings."""

import pytest

from billhook import Order
from billhook.formats.rows import PaymentRow
from tests.world import HOUR


def hourly(world):
    """Run the reconciler, and return how often it read a PaymentIntent."""
    world.skip(HOUR)
    world.stripe.reads.clear()
    world.reconcile()
    reads = [each for each in world.stripe.reads if "/v1/payment_intents/" in str(each)]
    world.settle()
    return len(reads)


def status(world, order, account=None):
    return world.store.get(Order, account, order).status


@pytest.mark.parametrize(("act", "outcome"), [("capture", "paid"), ("cancel_intent", "failed")])
def test_a_capture_or_release_is_announced_once_by_the_next_run(world, act, outcome):
    hourly(world)
    order = world.account.checkout(reference="u_1", manual_capture=True)
    world.play()
    hourly(world)
    assert (status(world, order), world.announced()) == ("pending", [])

    getattr(world.account, act)(order)
    world.play()
    hourly(world)

    assert (status(world, order), world.announced()) == (outcome, [f"order.{outcome}"])
    assert (hourly(world), world.announced()) == (0, [f"order.{outcome}"])


@pytest.mark.parametrize(("act", "outcome"), [("capture", "paid"), ("cancel_intent", "failed")])
def test_an_outcome_that_an_import_stores_first_is_still_announced(world, act, outcome):
    order = world.account.checkout(reference="u_1", manual_capture=True)
    world.play()
    getattr(world.account, act)(order)
    world.ask("orders")
    assert status(world, order) == outcome

    hourly(world)

    assert (hourly(world), world.announced()) == (0, [f"order.{outcome}"])


def test_a_lifetime_deal_that_is_captured_gives_access(world):
    world.redeploy(lifetime_prices=("ltd",))
    hourly(world)
    order = world.account.checkout(reference="u_1", prices=["ltd"], manual_capture=True)
    world.play()
    world.account.capture(order)
    hourly(world)
    assert world.user("u_1").has("ltd")


def test_many_captures_in_several_accounts_are_all_found_in_one_run(world):
    hourly(world)
    [connected] = world.connect(1)
    accounts = [world.account] * 60 + [connected] * 3
    orders = [(each, each.checkout(manual_capture=True)) for each in accounts]
    world.play()
    for account, order in orders:
        account.capture(order)

    hourly(world)
    assert {status(world, order, account.id) for account, order in orders} == {"paid"}


def test_an_order_that_an_earlier_release_left_pending_is_found(world):
    order = world.account.checkout(manual_capture=True)
    world.play()
    world.store.pending.remove(None, PaymentRow(id=world.account.intent_of(order), order_id=order))
    world.account.capture(order)

    hourly(world)
    assert world.announced() == ["order.paid"]


def test_a_bank_debit_is_read_once_and_a_card_payment_never(world):
    hourly(world)
    world.account.checkout()
    world.account.checkout(payment_status="unpaid")
    world.play()
    assert [hourly(world), hourly(world)] == [1, 0]


def test_a_payment_that_stripe_has_deleted_fails_no_run(world):
    order = world.account.checkout(manual_capture=True)
    world.play()
    world.stripe.faults.missing.add(world.account.intent_of(order))
    assert [hourly(world), hourly(world)] == [1, 0]


def test_a_payment_that_cannot_be_decoded_is_named_and_tried_again(world):
    order = world.account.checkout(manual_capture=True)
    world.play()
    world.account.capture(order)
    mend = world.account.garble(world.account.intent_of(order), "null_status")
    assert world.reconcile()["undecodable"] == [world.account.intent_of(order)]

    mend()
    hourly(world)
    assert status(world, order) == "paid"
