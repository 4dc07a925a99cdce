import pytest
from msgspec.structs import replace

from billhook.rules import lifecycle
from tests.rules.given import MONTH, context, day, subscription

NOTICE = context("invoice.upcoming", "sub_1", now=23)


def told(*states, event=None, is_older=False):
    """The news of each state that is read in turn, and the facts that tell them apart."""
    before, found = None, []
    for version, row in enumerate(states):
        row = replace(row, version=version)
        announced = lifecycle.already_announced(before, row, is_older)
        announced, news = lifecycle.news(before, row, announced, event or context())
        found += news
        before = replace(row, story=announced, version=version + 1)
    assert len({(each.type, each.fact) for each in found}) == len(found)
    return [each.type.removeprefix("subscription.") for each in found]


def test_it_starts_once_and_only_when_it_gives_access():
    statuses = ("incomplete", "active", "paused", "active")
    assert told(*(subscription(status=each) for each in statuses)) == ["started"]
    assert told(subscription(withheld="first_payment_failed")) == []


def test_one_from_before_billhook_does_not_start():
    assert told(subscription(), is_older=True) == []


@pytest.mark.parametrize(
    ("after", "news"),
    [({"plan": "team"}, ["plan_changed"]), ({"quantity": 2}, ["plan_changed"]), ({"month": 1}, [])],
)
def test_another_price_or_quantity_is_a_change_of_plan_and_a_renewal_is_none(after, news):
    assert told(subscription(), subscription(**after)) == ["started", *news]


@pytest.mark.parametrize(
    ("after", "news"),
    [({}, ["recovered"]), ({"in_arrears_since": day(0)}, []), ({"collection_paused": True}, [])],
)
def test_it_recovers_only_when_its_arrears_are_paid(after, news):
    assert told(subscription(status="past_due"), subscription(**after)) == ["started", *news]


def test_an_end_is_announced_each_time_that_it_is_set():
    ending = subscription(ends_at=day(MONTH))
    assert told(ending, ending, *[subscription(), ending] * 2) == ["started", *["ending"] * 3]


@pytest.mark.parametrize(("ended_on", "news"), [(0, ["ended"]), (-2, [])])
def test_one_that_is_first_seen_canceled_has_ended_if_that_was_in_billhooks_time(ended_on, news):
    canceled = subscription(status="canceled", ends_at=day(ended_on))
    assert told(canceled, canceled) == news


def test_a_renewal_is_announced_once_for_each_period():
    assert told(subscription(), subscription(), event=NOTICE, is_older=True) == ["renewing"]


@pytest.mark.parametrize(
    "fields", [{"ends_at": day(MONTH)}, {"collection_paused": True}, {"status": "unpaid"}]
)
def test_no_renewal_is_announced_that_will_not_be_charged(fields):
    assert told(subscription(**fields), event=NOTICE, is_older=True) == []
