"""The seeds that `make test` plays catch each design that is known to fail, by the harm it does."""

import pytest

from tests.simulation import mutations
from tests.simulation.invariants import (
    access,
    allowances,
    erasure,
    events,
    lifecycle,
    money,
    payers,
    plans,
    sales,
    stories,
    subscriptions,
)
from tests.simulation.search import TESTED_SEEDS, Violation, search

STALE = subscriptions.g4_subscriptions_equal_stripes
BACKWARDS = subscriptions.g5_no_subscription_goes_backwards
CUSTOMERS_FALSE_FLIP = stories.g5_a_customers_access_flips_only_as_in_stripe
USERS_FALSE_FLIP = stories.g5_a_users_access_flips_only_as_in_stripe
LOCKED_OUT = access.g4_whoever_paid_has_access
FOR_LIFE = access.g4_whoever_bought_for_life_has_access
FEATURES = access.g4_features_are_those_paid_for
NOT_AS_PAID = access.g4_access_follows_the_money
WRONG_ITEMS = access.g4_the_items_held_are_those_paid_for
WRONG_PLANS = plans.g4_each_user_holds_the_plans_paid_for
NO_USER = payers.g4_each_sale_has_its_user
OVERSPENT = allowances.nobody_uses_more_than_they_were_owed
SHORTCHANGED = allowances.nobody_is_refused_what_they_have_left

# The number is a seed that catches the design. It only saves time: the others are tried after it.
DESIGNS = [
    (mutations.refetch_then_upsert, STALE, 1),
    (mutations.mark_first_then_work, STALE, 4),
    (mutations.fetch_before_reading_the_version, STALE, 1),
    (mutations.raise_the_version_only_on_a_change, STALE, 1),
    (mutations.take_a_ticket_and_the_highest_wins, BACKWARDS, 147),
    (mutations.sync_one_subscription_at_a_time, CUSTOMERS_FALSE_FLIP, 9),
    (mutations.trust_one_pass_over_several_pages, CUSTOMERS_FALSE_FLIP, 11),
    (mutations.believe_a_contradicting_read_at_once, events.g3_a_mark_means_applied, 4),
    (mutations.let_a_fetch_without_refunds_cover_a_refund, sales.g4_refunds_add_up_to_stripes, 15),
    (mutations.apply_a_page_without_the_time_fence, BACKWARDS, 54),
    (mutations.fence_a_page_by_when_the_rows_fetch_began, BACKWARDS, 54),
    (mutations.cover_a_checkout_link, LOCKED_OUT, 11),
    (mutations.let_the_link_outrank_a_subscriptions_own_session, LOCKED_OUT, 3),
    (mutations.look_for_a_missing_user_only_in_repairs, LOCKED_OUT, 58),
    (mutations.store_every_invoice_without_a_user, payers.a_payment_is_announced_with_its_user, 2),
    (mutations.move_a_paid_sale_with_its_customer, payers.a_sale_keeps_its_user, 19),
    (mutations.leave_earlier_sales_out_of_a_link, NO_USER, 30),
    (mutations.sweep_only_the_platforms_account, STALE, 17),
    (mutations.leave_features_with_whoever_once_had_them, FEATURES, 42),
    (
        mutations.give_a_trials_notice_before_its_checkout_is_complete,
        stories.a_trials_end_is_announced_truly,
        24,
    ),
    (mutations.keep_one_customer_for_each_user, LOCKED_OUT, 1),
    (mutations.revoke_without_looking_for_a_purchase, USERS_FALSE_FLIP, 137),
    (mutations.keep_lifetime_access_after_a_lost_dispute, FOR_LIFE, 34),
    (mutations.let_an_import_flip_access_in_silence, stories.g3_a_users_flip_is_announced, 65),
    (mutations.import_a_lifetime_order_without_its_refunds, USERS_FALSE_FLIP, 44),
    (mutations.leave_rows_as_the_old_settings_made_them, FOR_LIFE, 41),
    (mutations.erase_only_what_is_stored, erasure.an_erased_user_is_not_written_back, 71),
    (mutations.erase_what_is_bought_afterwards_too, NO_USER, 7),
    (mutations.begin_an_erased_ids_versions_again, stories.a_users_version_goes_on_rising, 47),
    (mutations.take_the_authorised_amount_as_paid, money.g4_each_payers_money_adds_up, 19),
    (mutations.announce_only_an_invoices_first_credit, money.g4_the_last_credit_is_announced, 179),
    (
        mutations.forget_what_was_told_of_a_subscription,
        lifecycle.only_true_moments_are_announced,
        1,
    ),
    (mutations.tell_a_story_only_at_first_sight, lifecycle.g4_a_subscriptions_story_is_told, 9),
    (mutations.take_a_change_of_seats_for_none, lifecycle.g4_a_subscriptions_story_is_told, 2),
    (
        mutations.pass_on_a_renewals_notice_to_one_who_has_canceled,
        lifecycle.only_true_moments_are_announced,
        20,
    ),
    (mutations.take_a_bounced_debit_for_a_payment, NOT_AS_PAID, 35),
    (mutations.keep_a_subscription_after_a_lost_dispute, NOT_AS_PAID, 15),
    (mutations.wait_for_a_payment_for_ever, NOT_AS_PAID, 30),
    (mutations.give_lost_access_back_on_a_write_off, NOT_AS_PAID, 45),
    (mutations.let_a_grant_run_as_long_as_its_subscription, NOT_AS_PAID, 25),
    (mutations.let_an_add_on_pay_for_an_ended_grant, WRONG_ITEMS, 305),
    (mutations.take_paused_collection_for_arrears, NOT_AS_PAID, 37),
    (mutations.notice_arrears_only_at_an_event, NOT_AS_PAID, 30),
    (mutations.take_a_price_without_a_key_for_no_plan, WRONG_PLANS, 12),
    (mutations.announce_a_user_only_when_access_flips, plans.g4_an_apps_column_ends_right, 2),
    (
        mutations.tell_a_payer_that_their_grant_ends,
        lifecycle.a_payer_is_not_told_that_their_grant_ends,
        12,
    ),
    (
        mutations.leave_a_deferred_ending_to_the_sync_that_made_it_due,
        lifecycle.g6_a_user_left_with_a_grant_knows_its_end,
        2727,
    ),
    (mutations.check_the_balance_and_then_count, OVERSPENT, 78),
    (mutations.refuse_a_spend_that_meets_another, SHORTCHANGED, 3),
    (mutations.look_for_the_key_and_then_charge, allowances.no_key_is_charged_twice, 3),
    (mutations.count_without_a_request_token, SHORTCHANGED, 3),
    (mutations.spend_packs_first, SHORTCHANGED, 48),
    (mutations.give_back_as_often_as_asked, OVERSPENT, 13),
    (mutations.take_a_pack_back_only_if_all_is_refunded, OVERSPENT, 58),
    (mutations.keep_a_pack_after_a_lost_dispute, OVERSPENT, 43),
    (mutations.leave_a_pack_whole_after_a_credit_note, OVERSPENT, 28),
    (mutations.count_no_pack_on_an_invoice, SHORTCHANGED, 18),
    (mutations.value_old_packs_by_todays_catalog, OVERSPENT, 48),
    (mutations.leave_an_erased_users_use, SHORTCHANGED, 23),
]


@pytest.mark.parametrize(("mutation", "broken", "seed"), DESIGNS)
def test_the_tested_seeds_catch_a_failed_design(mutation, broken, seed):
    seeds = sorted(TESTED_SEEDS, key=lambda each: each != seed)

    with mutations.applied(mutation), pytest.raises(Violation, match=broken.__name__) as caught:
        search(seeds, only=broken)

    print(f"\n{mutation.__name__}: caught by seed {caught.value.seed}")
    search([caught.value.seed])
