"""The wait for a lagging read takes six minutes, whatever else fails meanwhile."""

import pytest


@pytest.mark.parametrize(
    ("lags_before", "failures", "minutes"),
    [(0, 0, 6), (1, 1, 6), (2, 1, 6), (3, 1, 6), (4, 1, 6), (2, 2, 6), (5, 1, 7)],
)
def test_a_500_does_not_restart_the_wait_for_a_lagging_read(world, lags_before, failures, minutes):
    session = world.account.checkout(status="open")
    event = world.account.emit("checkout.session.completed", world.account.sessions[session])
    began_at = world.scheduler.now

    def record():
        return world.store.log.event(None, event.id)

    def has_failed(times):
        return lambda: getattr(record(), "attempts", 0) >= times

    world.deliver([event])
    world.scheduler.run(world.workers, until=has_failed(lags_before))
    world.stripe.faults.outage = 500
    world.scheduler.run(world.workers, until=has_failed(lags_before + failures))
    world.stripe.faults.outage = None
    world.drain(world.workers)

    assert record().attempts == 6 + failures
    assert (world.scheduler.now - began_at) // 60 == minutes


def test_copies_of_an_event_do_not_use_up_each_others_wait(world):
    session = world.account.checkout(status="open")
    world.account.lag(matching=session, reads=8)
    world.account.complete_checkout(session)
    world.play(twice=True)
    assert world.announced() == ["order.paid"]


def test_a_replay_of_an_event_that_is_waiting_does_not_end_its_wait(world):
    customer = world.account.create_customer()
    world.play()
    world.account.lag(reads=6)
    world.account.update_customer(customer, {"user_id": "u_1"})
    [event] = world.stripe.take_events()
    world.deliver([event])
    world.work(4)
    waiting = world.event_row(event)
    assert not waiting.processed_at
    world.queue.send(waiting.message.replayed(world.clock.now(), processed=False).encode(), delay=0)
    world.settle()
    assert world.user("u_1").customer_id == customer
