import pytest
from msgspec.structs import replace

from billhook.functions.reconciler import drift
from tests.rules.given import day, subscription

STORED = subscription(user_id="u_1")


def verdict(stored, found, customers_user=None, on=0):
    return drift.compare(stored, found, customers_user, day(on))


def test_a_row_is_missing_or_the_same():
    assert (verdict(None, STORED), verdict(STORED, STORED)) == ("missing", "same")


@pytest.mark.parametrize(
    "change", [{"status": "past_due"}, {"quantity": 2}, {"month": 1}, {"user_id": "u_2"}]
)
def test_what_an_event_should_have_told_is_drift(change):
    assert verdict(STORED, subscription(**{"user_id": "u_1"} | change)) == "drifted"


def test_a_user_may_be_named_by_the_customer():
    assert verdict(STORED, subscription(user_id=None), "u_1") == "same"


def test_an_older_shape_of_row_is_outdated_and_no_drift():
    assert verdict(replace(STORED, revision=0, started_at=None), STORED) == "outdated"


def test_a_lookup_key_that_has_moved_away_is_no_difference():
    keyless = replace(STORED, items=tuple(replace(e, lookup_key=None) for e in STORED.items))
    assert verdict(STORED, keyless) == "same"


def test_a_row_without_a_user_is_looked_at_again_when_its_checkout_must_have_closed():
    nameless = subscription(user_id=None)
    assert [verdict(nameless, nameless, on=on) for on in (0, 2)] == ["same", "outdated"]
