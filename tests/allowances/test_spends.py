"""A spend is whole or not at all, never past what is left, and once for its key."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

import boto3
import pytest
from botocore.exceptions import ReadTimeoutError

from billhook import AllowanceExceeded, AllowanceUnavailable, Billing, InvalidUse
from billhook.testing import InMemoryBilling


@pytest.fixture(params=["on DynamoDB", "in memory"])
def billing(request, catalog):
    if request.param == "in memory":
        return InMemoryBilling(catalog=catalog)
    return request.getfixturevalue("shop").billing


def left(billing, allowance="generations"):
    return billing.balance("u_1", allowance).remaining


@contextmanager
def once_at(billing, event, action):
    """Run `action` at the first such event of the app's DynamoDB client."""
    events, due = billing._table.client.meta.events, [action]

    def hook(**_):
        return due.pop()() if due else None

    events.register_first(event, hook)
    try:
        yield
    finally:
        events.unregister(event, hook)
    assert not due


def test_a_stranger_has_the_free_amount_and_no_more(billing):
    answers = [billing.spend("u_1", "generations", n, key=f"k{n}") for n in (15, 6, 5, 1)]
    assert [(bool(e), e.remaining) for e in answers] == [
        (True, 5),
        (False, 5),
        (True, 0),
        (False, 0),
    ]
    assert billing.balance("u_2", "generations").remaining == 20
    assert billing.balance("u_1", "generations", account="acct_1").remaining == 20


def test_a_key_gets_its_first_answer_and_no_second_charge(billing):
    key = uuid.uuid4()
    first = billing.spend("u_1", "generations", 5, key=key)
    billing.spend("u_1", "generations", 15, key="other")
    again = billing.spend(" u_1", "generations ", 5, key=f"{key}\n")
    assert (first.repeated, again.repeated, bool(again), again.remaining) == (False, True, True, 15)
    with pytest.raises(InvalidUse, match="amount 5, not 4"):
        billing.spend("u_1", "generations", 4, key=key)
    assert billing.spend("u_1", "projects", key=key).remaining == 2
    assert billing.balance("u_1", "generations").used == 20


def test_a_key_that_was_refused_or_wholly_given_back_is_free_again(billing):
    assert not billing.spend("u_1", "generations", 21, key="k")
    assert billing.spend("u_1", "generations", 20, key="k")
    assert billing.give_back("u_1", "generations", key="k").remaining == 20
    again = billing.spend("u_1", "generations", 7, key="k")
    assert (again.repeated, left(billing)) == (False, 13)
    assert billing.give_back("u_1", "generations", key="k").remaining == 20


def test_giving_back_counts_once_and_goes_first_to_extra(billing):
    billing.top_up("u_1", "generations", 10, key="gift")
    billing.spend("u_1", "generations", 25, key="k")
    with pytest.raises(InvalidUse, match="this key spent 25"):
        billing.give_back("u_1", "generations", key="k", amount=26)
    for _ in range(2):
        after = billing.give_back("u_1", "generations", key="k", amount=7)
        assert (after.used, after.extra, after.remaining) == (18, 10, 12)
    assert billing.spend("u_1", "generations", 25, key="k").repeated
    assert billing.give_back("u_1", "generations", key="never used") == after


def test_a_top_up_counts_once_and_is_spent_last(billing):
    for _ in range(2):
        assert billing.top_up("u_1", "generations", 100, key="k").extra == 100
    with pytest.raises(InvalidUse, match="amount 100, not 50"):
        billing.top_up("u_1", "generations", 50, key="k")
    assert not billing.spend("u_1", "generations", 21, key="k").repeated
    balance = billing.balance("u_1", "generations")
    assert (balance.included, balance.used, balance.extra, balance.remaining) == (20, 20, 99, 99)


def test_a_block_that_fails_is_not_charged_unless_an_earlier_call_was(billing):
    with billing.spending("u_1", "generations", 2, key="done") as spend:
        assert spend.remaining == 18
    for key in ("done", "failed"):
        with pytest.raises(KeyboardInterrupt), billing.spending("u_1", "generations", 2, key=key):
            raise KeyboardInterrupt
    with (
        pytest.raises(AllowanceExceeded, match="19 of generations, and 18 are left"),
        billing.spending("u_1", "generations", 19, key="big"),
    ):
        pytest.fail("The work must not begin.")
    assert left(billing) == 18


def test_a_limit_counts_things_held_and_a_gift_raises_it(billing):
    assert [bool(billing.spend("u_1", "projects", key=id)) for id in (1, 2, 3, 4, "1")] == [
        *(True, True, True, False, True)
    ]
    billing.top_up("u_1", "projects", 1, key="gift")
    assert billing.spend("u_1", "projects", key=4)
    after = billing.give_back("u_1", "projects", key=1)
    assert (after.used, after.extra, after.remaining, after.resets_at) == (3, 1, 1, None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"allowance": "generation"}, "no allowance 'generation'. It has 'generations', 'proj"),
        ({"allowance": None}, "no allowance None"),
        *(({"amount": each}, "whole number") for each in (0, -1, 1.5, "2", True, 10**5000)),
        *(({"key": each}, "The key") for each in (" ", "k" * 501, "\ud800", object(), True)),
        ({"user_id": " "}, "A user's id"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_argument_is_an_error_that_changes_nothing(catalog, arguments, cause):
    billing = InMemoryBilling(catalog=catalog)
    billing.spend("u_1", "generations", 2, key="k")
    for call in (billing.spend, billing.top_up, billing.give_back):
        with pytest.raises(InvalidUse, match=cause):
            call(
                **{"user_id": "u_1", "allowance": "generations", "amount": 1, "key": "k"}
                | arguments
            )
    assert left(billing) == 18


def test_threads_get_exactly_what_is_left(billing):
    def spend(number):
        return billing.spend("u_1", "generations", 3, key=number // 2)

    billing.top_up("u_1", "generations", 5, key="gift")
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(spend, range(24)))
    assert [bool(each) for each in answers[::2]] == [bool(each) for each in answers[1::2]]
    assert (sum(bool(each) and not each.repeated for each in answers), left(billing)) == (8, 1)


@pytest.mark.parametrize("call", ["spend", "top_up", "give_back"])
def test_a_write_that_botocore_sends_twice_counts_once(shop, call):
    shop.spend(5, key="k" if call == "give_back" else "earlier")
    with once_at(shop.billing, "needs-retry.dynamodb.TransactWriteItems", lambda: 0):
        answer = getattr(shop.billing, call)("u_1", "generations", amount=3, key="k")
    assert answer.remaining == left(shop.billing) == (12 if call == "spend" else 18)
    assert not getattr(answer, "repeated", False)


def test_after_a_lost_reply_the_same_key_is_safe(shop):
    def lose():
        raise ReadTimeoutError(endpoint_url="http://127.0.0.1")

    with (
        once_at(shop.billing, "after-call.dynamodb.TransactWriteItems", lose),
        pytest.raises(AllowanceUnavailable, match="did not answer"),
    ):
        shop.spend(5, key="k")
    assert (shop.spend(5, key="k").remaining, left(shop.billing)) == (15, 15)


def test_a_stack_without_a_catalog_is_an_error_that_says_so(shop):
    session = boto3.Session()
    session.client = lambda *_, **__: shop.dynamodb
    with pytest.raises(AllowanceUnavailable, match="Deploy the stack with its `catalog`"):
        Billing("another", session=session, catalog=shop.catalog).balance("u_1", "projects")


def test_keys_expire_after_30_days_at_the_soonest_and_those_of_things_and_gifts_never(shop):
    shop.spend(key="request")
    shop.billing.top_up("u_1", "generations", 1, key="gift")
    for key in ("kept", "deleted"):
        shop.billing.spend("u_1", "projects", key=key)
    shop.billing.give_back("u_1", "projects", key="deleted")
    expiry = {each.key: each.expires_at for each in shop.usage.of_user(None, "u_1")[1]}
    assert {key for key, at in expiry.items() if at is None} == {"gift", "kept"}
    assert expiry["request"] > (shop.hook.clock.now() + timedelta(days=30)).timestamp()


@pytest.mark.parametrize("has_spent", [False, True])
def test_a_spend_under_way_leaves_an_erased_id_no_debt(shop, has_spent):
    shop.buy()
    shop.play()
    if has_spent:
        shop.spend()
    with once_at(shop.billing, "before-call.dynamodb.TransactWriteItems", shop.erase):
        assert not shop.spend(100)
    assert (shop.balance().used, shop.balance().extra) == (0, 0)


@pytest.mark.parametrize("rest", [None, 7, 10])
def test_the_rest_can_be_given_back_after_a_part(billing, rest):
    billing.spend("u_1", "generations", 10, key="k")
    billing.spend("u_1", "generations", 4)
    for amount in (3, 3, rest, rest):
        billing.give_back("u_1", "generations", key="k", amount=amount)
    assert left(billing) == 16


def test_a_give_back_returns_the_pack_credits_that_later_spends_took(billing):
    billing.top_up("u_1", "generations", 10)
    billing.spend("u_1", "generations", 20, key="first")
    billing.spend("u_1", "generations", 6, key="second")
    after = billing.give_back("u_1", "generations", key="first")
    assert (after.used, after.extra) == (6, 10)
    after = billing.give_back("u_1", "generations", key="second")
    assert (after.used, after.extra) == (0, 10)


def test_without_a_key_each_call_is_charged_and_a_limit_asks_for_one(billing):
    for _ in range(10):
        with billing.spending("u_1", "generations") as spend:
            assert not spend.repeated
    assert left(billing) == 10
    with pytest.raises(InvalidUse, match="Pass the thing's id"):
        billing.spend("u_1", "projects")
    with pytest.raises(InvalidUse, match="The key must be"):
        billing.give_back("u_1", "generations", key=None)


@pytest.mark.parametrize("clicks", [1, 20])
def test_work_that_a_double_click_has_done_stays_charged_when_the_first_fails(billing, clicks):
    def first():
        with billing.spending("u_1", "projects", key="p"):
            for _ in range(clicks):
                with billing.spending("u_1", "projects", key="p") as again:
                    assert again.repeated
            raise RuntimeError

    with pytest.raises(RuntimeError):
        first()
    assert left(billing, "projects") == 2


def test_a_double_click_of_which_both_fail_is_not_charged(billing):
    with (
        pytest.raises(RuntimeError),
        billing.spending("u_1", "generations", 5, key="k"),
        billing.spending("u_1", "generations", 5, key="k"),
    ):
        raise RuntimeError
    assert left(billing) == 20


@pytest.mark.parametrize("stays_down", [False, True])
def test_after_a_lost_reply_a_retry_whose_work_fails_is_not_charged(shop, stays_down):
    def lose(**_):
        raise ReadTimeoutError(endpoint_url="http://127.0.0.1")

    def go_down():
        if stays_down:
            events.register("before-call.dynamodb", lose)
        lose()

    events = shop.billing._table.client.meta.events
    with (
        once_at(shop.billing, "after-call.dynamodb.TransactWriteItems", go_down),
        pytest.raises(AllowanceUnavailable),
    ):
        shop.spend(5, key="k")
    if stays_down:
        events.unregister("before-call.dynamodb", lose)
    retrying = shop.billing if stays_down else shop.new_billing()
    with pytest.raises(RuntimeError), retrying.spending("u_1", "generations", 5, key="k"):
        raise RuntimeError
    assert left(shop.billing) == 20


@pytest.mark.parametrize("id", [SimpleNamespace(id=1), True, 1.0, b"u_1", ("u_1",)])
def test_a_user_object_in_place_of_its_id_is_refused(catalog, id):
    billing = InMemoryBilling(catalog=catalog)
    for call in (billing.user, partial(billing.spend, allowance="generations")):
        with pytest.raises(TypeError, match="must be a str, an int or a UUID"):
            call(id)
