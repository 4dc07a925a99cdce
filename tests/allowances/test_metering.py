"""Holds, a user's own limit, and the warning before an allowance runs out."""

import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from werkzeug.serving import make_server

from billhook import AllowanceExceeded, InvalidUse, TooManyHolds
from billhook.allowances import holds
from billhook.testing import InMemoryBilling, sample_subscription

ABOUT = ("u_1", "generations")


@pytest.fixture(params=["on DynamoDB", "in memory"])
def billing(request, catalog):
    """A `Billing` with `skip`, which lets time pass."""
    if request.param == "in memory":
        billing = InMemoryBilling(catalog=catalog)
        billing.skip = billing.advance
    else:
        shop = request.getfixturevalue("shop")
        billing, billing.skip = shop.billing, shop.hook.clock.skip
    return billing


def state(billing):
    balance = billing.balance(*ABOUT)
    return balance.used, balance.held, balance.remaining


def test_a_hold_keeps_its_amount_and_the_rest_goes_back(billing):
    with billing.reserve(*ABOUT, 15) as hold:
        assert (hold.remaining, state(billing)) == (5, (0, 15, 5))
        assert not billing.spend(*ABOUT, 6)
        with pytest.raises(AllowanceExceeded, match="6 of generations, and 5 are left"):
            billing.reserve(*ABOUT, 6)
        hold.used += 4
    assert (hold.settlement.charged, state(billing)) == (4, (4, 0, 16))
    assert hold.to_dict().keys() == {"key", "amount", "remaining", "expires_at", "repeated"}


@pytest.mark.parametrize(
    ("used", "fails", "charged"), [(None, False, 15), (None, True, 0), (0, False, 0), (9, True, 9)]
)
def test_a_block_is_charged_what_it_used_however_it_ends(billing, used, fails, charged):
    def work():
        with billing.reserve(*ABOUT, 15) as hold:
            if used is not None:
                hold.used = used
            if fails:
                raise KeyboardInterrupt

    if fails:
        with pytest.raises(KeyboardInterrupt):
            work()
    else:
        work()
    assert state(billing) == (charged, 0, 20 - charged)


def test_a_job_reserves_and_settles_once_by_its_key(billing):
    first, again = (billing.reserve(*ABOUT, 15, key="job") for _ in range(2))
    assert (first.repeated, again.repeated, again.expires_at) == (False, True, first.expires_at)
    first, again = (billing.settle(*ABOUT, 6, key="job") for _ in range(2))
    assert (first.repeated, again.repeated, again.charged, again.remaining) == (False, True, 6, 14)
    assert billing.reserve(*ABOUT, 15, key="job").expires_at is None
    assert state(billing) == (6, 0, 14)
    assert billing.give_back(*ABOUT, key="job", amount=2).remaining == 16


def test_a_hold_comes_back_by_itself_and_a_late_settle_takes_what_is_left(billing):
    billing.reserve(*ABOUT, 15, key="job")
    billing.skip(minutes=14)
    assert state(billing) == (0, 15, 5)
    billing.skip(minutes=1)
    assert billing.spend(*ABOUT, 12)
    late = billing.settle(*ABOUT, 10, key="job")
    assert (late.charged, late.uncharged, state(billing)) == (8, 2, (20, 0, 0))


def test_a_larger_settle_leaves_other_holds_their_amount(billing):
    billing.reserve(*ABOUT, 5, key="a")
    billing.reserve(*ABOUT, 10, key="b")
    assert billing.settle(*ABOUT, 30, key="a").uncharged == 20
    assert billing.settle(*ABOUT, 10, key="b").uncharged == 0


def test_a_hold_costs_no_pack_credits_while_included_ones_end_up_unused(billing):
    billing.top_up(*ABOUT, 100)
    with billing.reserve(*ABOUT, 50) as hold:
        assert billing.spend(*ABOUT, 10)
        hold.used = 5
    balance = billing.balance(*ABOUT)
    assert (balance.used, balance.extra) == (15, 100)


def test_a_hold_that_crosses_a_reset_is_charged_to_its_own_window(billing):
    billing.top_up(*ABOUT, 10)
    until_reset = billing.balance(*ABOUT).resets_at - billing._clock.now()
    billing.skip(minutes=until_reset / timedelta(minutes=1) - 5)
    billing.reserve(*ABOUT, 25, key="job")
    billing.skip(minutes=10)
    assert state(billing) == (0, 5, 25)
    billing.settle(*ABOUT, 22, key="job")
    assert (state(billing), billing.balance(*ABOUT).extra) == ((2, 0, 28), 10)


def test_a_hold_that_is_settled_in_time_is_charged_though_its_pack_was_refunded(shop):
    order = shop.buy()
    shop.play()
    with shop.billing.reserve(*ABOUT, 120) as hold:
        shop.account.refund(order)
        shop.play()
    assert (hold.settlement.uncharged, shop.balance().extra) == (0, -100)


def test_a_hold_of_an_erased_user_charges_nobody(shop):
    with shop.billing.reserve(*ABOUT, 15) as hold:
        shop.erase()
    assert (hold.settlement, shop.usage.of_user(None, "u_1")) == (None, ([], []))


def test_a_hold_can_be_given_back_and_its_key_is_then_free(billing):
    billing.reserve(*ABOUT, 15, key="job")
    assert billing.give_back(*ABOUT, key="job").remaining == 20
    assert not billing.reserve(*ABOUT, 3, key="job").repeated


def test_a_second_block_with_the_key_is_charged_after_the_first_has_failed(billing):
    first, second = (billing.reserve(*ABOUT, 15, key="job") for _ in range(2))
    with pytest.raises(RuntimeError), first:
        raise RuntimeError
    with second:
        second.used = 7
    assert state(billing) == (7, 0, 13)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda b: b.settle(*ABOUT, 1, key="unknown"), "no hold"),
        (lambda b: b.settle(*ABOUT, 1, key="spent"), "no hold"),
        (lambda b: b.settle(*ABOUT, -1, key="held"), "from 0 to"),
        (lambda b: b.settle(*ABOUT, 2, key="settled"), "amount 1, not 2"),
        (lambda b: b.reserve(*ABOUT, 1, key="spent"), "used for a spend"),
        (lambda b: b.reserve(*ABOUT, 3, key="held"), "amount 2, not 3"),
        (lambda b: b.reserve(*ABOUT, 1, ttl=0), "The ttl"),
        (lambda b: b.reserve(*ABOUT, 1, ttl=timedelta(days=31)), "The ttl"),
        (lambda b: b.reserve(*ABOUT, 1, ttl="60"), "The ttl"),
        (lambda b: b.spend(*ABOUT, 2, key="held"), "open hold"),
        (lambda b: b.give_back(*ABOUT, key="held", amount=1), "open hold"),
        (lambda b: setattr(b.reserve(*ABOUT, 2, key="held"), "used", 1.5), "whole number"),
        *((lambda b, n=n: b.set_limit(*ABOUT, n), "The limit") for n in (-1, 1.5, True, "lots")),
    ],
)
def test_a_bad_argument_is_an_error_that_changes_nothing(catalog, call, cause):
    billing = InMemoryBilling(catalog=catalog)
    billing.spend(*ABOUT, 1, key="spent")
    billing.reserve(*ABOUT, 2, key="held")
    billing.settle(*ABOUT, 1, key=billing.reserve(*ABOUT, 1, key="settled").key)
    with pytest.raises(InvalidUse, match=cause):
        call(billing)
    assert state(billing) == (2, 2, 16)


def test_a_hold_of_billing_cannot_end_an_async_block(catalog):
    async def work():
        async with InMemoryBilling(catalog=catalog).reserve(*ABOUT, 1):
            pytest.fail("The work began.")

    with pytest.raises(TypeError, match="AsyncBilling"):
        asyncio.run(work())


def test_holds_beyond_the_most_are_refused_until_some_end(billing, monkeypatch):
    monkeypatch.setattr(holds, "MOST_HOLDS", 3)
    for _ in range(3):
        billing.reserve(*ABOUT, 1)
    with pytest.raises(TooManyHolds, match="3 open holds of generations"):
        billing.reserve(*ABOUT, 1)
    billing.skip(minutes=15)
    assert billing.reserve(*ABOUT, 1).remaining == 19


def test_a_stream_that_its_client_stops_is_charged_what_was_sent(catalog):
    billing = InMemoryBilling(sample_subscription(user_id="u_1"), catalog=catalog)
    has_left, has_ended = threading.Event(), threading.Event()

    def answer(hold):
        try:
            with hold:
                for number in range(1000):
                    hold.used += 1
                    yield b"token " * 1000
                    if number == 94:
                        has_left.wait(30)
        finally:
            has_ended.set()

    def app(environ, start_response):
        start_response("200 OK", [])
        return answer(billing.reserve(*ABOUT, 1000))

    server = make_server("127.0.0.1", 0, app)
    threading.Thread(target=server.handle_request, daemon=True).start()
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        received = 0
        while received < 95 * 6000:
            received += len(client.recv(65_536))
    has_left.set()
    assert has_ended.wait(30)
    server.server_close()
    used, held, _ = state(billing)
    assert (95 <= used < 200, held) == (True, 0)


def test_a_users_own_limit_replaces_their_plans_until_it_is_ended(billing):
    billing.spend(*ABOUT, 15)
    balance = billing.set_limit(*ABOUT, 5000)
    assert (balance.included, balance.remaining, balance.reason) == (5000, 4985, "custom")
    billing.skip(days=31)
    assert billing.spend(*ABOUT, 5000).remaining == 0
    assert billing.set_limit(*ABOUT, "unlimited").remaining is None
    assert billing.set_limit("u_1", "projects", 0).remaining == 0
    assert billing.set_limit(*ABOUT, None).included == 20


def test_a_payers_own_limit_keeps_their_window_and_makes_no_debt(shop):
    shop.account.subscribe(reference="u_1")
    shop.play()
    resets_at = shop.balance().resets_at
    assert shop.billing.set_limit(*ABOUT, 5000).resets_at == resets_at
    assert shop.spend(5000)
    shop.pass_time(days=31)
    balance = shop.billing.set_limit(*ABOUT, None)
    assert (balance.remaining, balance.owed) == (1000, 0)


def test_a_threshold_is_announced_once_for_each_window(shop):
    shop.deploy(notify_at=[80, 100, 50])
    shop.spend(9)
    with ThreadPoolExecutor(4) as pool:
        others = [shop.new_billing() for _ in range(4)]
        assert all(pool.map(lambda billing: billing.spend(*ABOUT, 2), others))
    shop.billing.give_back(*ABOUT, key=shop.billing.reserve(*ABOUT, 3).key)
    shop.spend(3, key="k")
    shop.billing.give_back(*ABOUT, key="k")
    shop.spend(3)
    shop.hook.clock.skip(days=31)
    with shop.billing.reserve(*ABOUT, 17):
        pass
    told = [(each.percent, each.balance.used) for each in shop.hook.changes("allowance.")]
    assert told == [(50, 11), (80, 17), (100, 20), (50, 17), (80, 17)]
    change = shop.hook.changes("allowance.")[0]
    assert (change.user_id, change.allowance, change.livemode) == (*ABOUT, False)


def test_a_threshold_that_the_stream_delivers_twice_is_recorded_once(shop):
    shop.deploy(notify_at=[100])
    shop.spend(20)
    stream = shop.hook.pipeline.streams[0]
    shop.hook.pipeline.publisher({"Records": stream._records()})
    assert len(shop.hook.changes("allowance.")) == 1
