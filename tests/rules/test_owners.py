import pytest

from billhook.formats.checkouts import Checkout
from billhook.rules.owners import Bought, Evidence, is_search_over, owner
from tests.rules.given import day, subscription

BOUGHT = Bought("sub_1", day(2), None)


def checkout(user, made=None, *, on=1, status="complete"):
    return Checkout(f"cs_{user}", "subscription", status, day(on), user, made)


LINK = checkout("link", "sub_0", on=0).link()
OWN = checkout("buyer", "sub_1")


@pytest.mark.parametrize(
    ("own_metadata", "customers_metadata", "checkouts", "user"),
    [
        ("own", "customers", (OWN,), "own"),
        (None, "customers", (OWN,), "customers"),
        (None, None, (OWN,), "buyer"),
        (None, None, (), "link"),
    ],
)
def test_the_first_of_four_sources_names_the_user(
    own_metadata, customers_metadata, checkouts, user
):
    evidence = Evidence(customers_metadata, LINK, checkouts, searched=True)
    assert owner(BOUGHT._replace(metadata_user_id=own_metadata), evidence).user_id == user


def test_the_link_does_not_count_before_the_sessions_are_searched():
    assert owner(BOUGHT, Evidence(None, LINK)) is None


def test_the_link_is_the_oldest_complete_checkout_and_a_stored_one_stays():
    found = checkout("new", on=3), checkout("old", on=2), checkout("open", status="open")
    assert Evidence(None, None, found).link.user_id == "old"
    assert Evidence(None, LINK, found).link == LINK
    assert Evidence(None, None, found, may_link=False).link is None


@pytest.mark.parametrize(
    ("user", "opened_on", "is_awaited"),
    [("other", 1, True), ("other", 3, False), ("link", 1, False)],
)
def test_it_waits_only_for_an_open_checkout_that_could_give_it_to_another(
    user, opened_on, is_awaited
):
    evidence = Evidence(None, LINK, (checkout(user, on=opened_on, status="open"),), searched=True)
    found = owner(BOUGHT._replace(may_wait=True), evidence)
    assert (found.is_awaited, found.user_id) == (is_awaited, None if is_awaited else "link")


@pytest.mark.parametrize(("days", "is_over"), [(0.9, False), (1.1, True)])
def test_a_search_that_found_nobody_is_over_when_no_session_can_be_open(days, is_over):
    assert is_search_over(subscription(), Evidence(None, None, searched=True), day(days)) is is_over
