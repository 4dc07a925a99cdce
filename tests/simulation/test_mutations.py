"""The search catches designs that are known to fail, each by the harm that it does."""

import pytest

from tests.simulation import mutations
from tests.simulation.invariants import access, sales, subscriptions
from tests.simulation.plans import draw
from tests.simulation.search import Violation, play, search

STALE = subscriptions.g4_subscriptions_equal_stripes
BACKWARDS = subscriptions.g5_no_subscription_goes_backwards
FALSE_FLIP = access.g5_a_customers_access_flips_only_as_in_stripe
LOCKED_OUT = access.g4_whoever_paid_has_access

# The number is a seed that catches the design. It only saves time: the search goes on from there.
DESIGNS = [
    (mutations.refetch_then_upsert, STALE, 66),
    (mutations.mark_first_then_work, STALE, 10),
    (mutations.fetch_before_reading_the_version, STALE, 128),
    (mutations.raise_the_version_only_on_a_change, STALE, 66),
    (mutations.take_a_ticket_and_the_highest_wins, BACKWARDS, 462),
    (mutations.sync_one_subscription_at_a_time, FALSE_FLIP, 43),
    (mutations.cover_a_checkout_link, LOCKED_OUT, 3700),
    (mutations.trust_one_pass_over_several_pages, FALSE_FLIP, 360),
    (mutations.let_the_link_outrank_a_subscriptions_own_session, LOCKED_OUT, 0),
    (mutations.look_for_a_missing_user_only_in_repairs, LOCKED_OUT, 15),
    (mutations.believe_a_contradicting_read_at_once, sales.g4_sales_are_stored_and_announced, 116),
    (mutations.let_a_fetch_without_refunds_cover_a_refund, sales.g4_refunds_add_up_to_stripes, 47),
    (
        mutations.revoke_without_looking_for_a_purchase,
        access.g5_a_users_access_flips_only_as_in_stripe,
        1066,
    ),
    (mutations.apply_a_page_without_the_time_fence, BACKWARDS, 294),
    (mutations.fence_a_page_by_when_the_rows_fetch_began, BACKWARDS, 294),
]


@pytest.mark.parametrize(("mutation", "broken", "first_seed"), DESIGNS)
def test_the_search_catches_a_failed_design(mutation, broken, first_seed):
    with mutations.applied(mutation), pytest.raises(Violation, match=broken.__name__) as caught:
        search(range(first_seed, first_seed + 5_000), only=broken)

    print(f"\n{mutation.__name__}: caught by seed {caught.value.seed}")
    assert play(draw(caught.value.seed)).violations == []
