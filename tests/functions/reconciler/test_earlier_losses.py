"""A loss from before billhook withholds access, whatever the status was when billhook came."""

import pytest

from tests.world import DAY


@pytest.mark.parametrize("reason", ["first_payment_failed", "unpaid"])
def test_a_loss_is_found_while_its_subscription_is_paused(world, reason):
    account, has_bounced = world.account, reason == "first_payment_failed"
    world.skip(-130 * DAY)
    signup = account.subscribe(reference="u_1", outcome="processing" if has_bounced else "paid")
    world.skip(31 * DAY)
    if has_bounced:
        account.settle_debit(signup.invoice, paid=False)
    else:
        account.mark_uncollectible(account.renew(signup.subscription, paid=False))
    account.update_subscription(signup.subscription, status="paused")
    world.stripe.take_events()
    world.skip(99 * DAY)
    world.an_hour_on()

    account.update_subscription(signup.subscription, status="active")
    world.play()

    assert [each.withheld for each in world.user("u_1").subscriptions] == [reason]
