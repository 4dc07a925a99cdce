import msgspec
import pytest
from msgspec.structs import replace

from billhook.formats import held_items, notes
from billhook.rules import bills, standing
from tests.rules.given import MONTH, PRICE, day, invoice, subscription

GRANT = {notes.GRANT: "prod_pro", notes.GRANT_DAYS: "7", notes.GRANT_QUANTITY: "2"}


def bill(month=0, status="paid", **fields):
    return replace(bills.of(invoice(month, status)), **fields)


def free(month):
    return bill(month, amount_paid=0, amount_discount=PRICE)


def judged(*billed, on, before=None, **fields):
    return standing.judged(subscription(month=on // MONTH, **fields), before, billed, day(on))


def test_without_an_invoice_nothing_is_withheld():
    assert judged(on=400).withheld is None


@pytest.mark.parametrize(
    ("status", "withheld"),
    [("open", None), ("void", "first_payment_failed"), ("uncollectible", "first_payment_failed")],
)
def test_a_first_payment_has_failed_once_it_is_given_up(status, withheld):
    assert judged(bill(0, status), on=5).withheld == withheld


@pytest.mark.parametrize(("status", "withheld"), [("paid", None), ("open", "first_payment_failed")])
def test_after_a_bounce_only_a_paid_period_gives_access(status, withheld):
    assert judged(bill(0, "void"), bill(1, status), on=31).withheld == withheld


@pytest.mark.parametrize(("tried", "withheld"), [(False, None), (True, "first_payment_failed")])
def test_a_renewal_that_is_past_due_fails_no_first_debit_that_is_under_way(tried, withheld):
    billed = bill(0, "open", attempted=tried), bill(1, "open", attempted=False)
    assert judged(*billed, on=31, status="past_due").withheld == withheld


def test_a_voided_first_invoice_that_was_sent_on_terms_is_a_gift():
    assert judged(bill(0, "void", due_at=day(14)), on=5).withheld is None


def test_a_lost_payment_withholds_its_period_and_no_later_one_that_is_paid():
    lost = bill(0, lost=True)
    assert judged(lost, on=5).withheld == "dispute_lost"
    assert judged(lost, bill(1), on=35).withheld is None


@pytest.mark.parametrize(("has_failed", "withheld"), [(False, None), (True, "dispute_lost")])
def test_a_loss_for_an_earlier_period_waits_for_the_renewals_outcome(has_failed, withheld):
    renewal = bill(1, "open", has_failed=has_failed)
    assert judged(bill(0, lost=True), renewal, on=31).withheld == withheld


@pytest.mark.parametrize("status", ["open", "uncollectible"])
@pytest.mark.parametrize(("days", "withheld"), [(64, None), (65, "unpaid")])
def test_arrears_are_counted_from_the_first_unpaid_period(status, days, withheld):
    unpaid = [bill(month, status) for month in (1, 2, 3)]
    assert judged(bill(0), *unpaid, on=MONTH + days).withheld == withheld


@pytest.mark.parametrize(("on", "withheld"), [(78, None), (79, "unpaid")])
def test_an_invoice_on_terms_is_in_arrears_from_its_due_date(on, withheld):
    row = judged(bill(0, "open", due_at=day(14)), on=on)
    assert (row.withheld, row.in_arrears_since) == (withheld, day(14))


def test_paying_the_newest_period_ends_arrears():
    row = judged(bill(0), bill(1, "open"), bill(2, "open"), bill(3), on=100)
    assert (row.withheld, row.in_arrears_since) == (None, None)


def test_voided_renewals_are_no_arrears():
    assert judged(bill(0), *(bill(month, "void") for month in (1, 2, 3)), on=100).withheld is None


def test_paused_collection_is_free_also_after_it_is_resumed():
    billed = [bill(0), *(bill(month, "uncollectible") for month in (1, 2, 3))]
    paused = judged(*billed, on=100, collection_paused=True)
    assert (paused.withheld, judged(*billed, on=101, before=paused).withheld) == (None, None)


def test_a_write_off_does_not_give_back_the_access_that_stripe_took():
    shut_out = judged(bill(0), bill(1, "open"), on=45, status="unpaid")
    assert judged(bill(0), bill(1, "uncollectible"), on=46, before=shut_out).withheld == "unpaid"


@pytest.mark.parametrize(("older_status", "withheld"), [("past_due", None), ("unpaid", "unpaid")])
def test_a_void_gives_back_only_the_access_that_its_own_bill_took(older_status, withheld):
    billed = [bill(0), bill(1, "open")]
    row = judged(*billed, on=45, status=older_status)
    row = judged(*billed, bill(2, "open"), on=61, before=row, status="unpaid")
    billed = [bill(0), bill(1, "uncollectible"), bill(2, "void")]
    assert judged(*billed, on=62, before=row).withheld == withheld


def test_an_unpaid_row_that_names_no_invoice_stays_shut_out_after_a_write_off():
    stored = subscription(month=1, status="unpaid")
    assert judged(bill(0), bill(1, "uncollectible"), on=46, before=stored).withheld == "unpaid"


def test_only_a_status_that_gives_access_is_withheld():
    statuses = ("active", "paused", "canceled")
    rows = [judged(bill(0, lost=True), on=5, status=status) for status in statuses]
    assert [each.withheld for each in rows] == ["dispute_lost", None, None]


def test_under_a_test_clock_the_real_date_ends_nothing():
    row = subscription(month=1, status="past_due", test_clock_id="clock_1")
    assert standing.judged(row, None, [bill(0), bill(1, "open")], day(400)).withheld is None


@pytest.mark.parametrize(("on", "withheld"), [(6, None), (7, "grant_ended")])
def test_a_grant_lasts_for_its_days_and_keeps_its_seats(on, withheld):
    row = judged(free(0), on=on, metadata=GRANT, quantity=100)
    assert (row.withheld, row.granted, row.granted_quantity) == (withheld, True, 2)


def test_a_grant_that_is_paid_for_is_none_any_more():
    row = judged(free(0), bill(1), on=35, metadata=GRANT)
    assert (row.withheld, row.granted) == (None, False)


def with_add_on(on):
    row = subscription(metadata=GRANT, synced_at=day(on))
    add_on = replace(row.items[0], price_id="price_storage", product_id="prod_storage")
    billed = [bill(0, amount_discount=PRICE)]
    return standing.judged(replace(row, items=(*row.items, add_on)), None, billed, day(on))


def test_the_sweep_looks_once_at_a_grant_that_has_ended_beside_an_add_on():
    assert [standing.is_due(with_add_on(on=1), day(on)) for on in (6, 7)] == [False, True]
    assert not standing.is_due(with_add_on(on=7), day(8))


def test_an_app_that_reads_the_table_sees_only_the_add_on_of_an_ended_grant():
    row = {"subscriptions": [msgspec.to_builtins(with_add_on(on=7).summary())]}
    [stored] = held_items.as_stored(row, hides_features=False)["subscriptions"]
    assert [each["product_id"] for each in stored["items"]] == ["prod_storage"]


@pytest.mark.parametrize("days", ["", "soon", "-1", "9" * 40])
def test_a_grant_whose_days_were_garbled_ends_with_its_trial(days):
    row = judged(on=3, metadata=GRANT | {notes.GRANT_DAYS: days}, trial_end=day(7))
    assert (row.withheld, row.grant_ends_at) == (None, day(7))


def test_the_sweep_is_due_when_time_alone_ends_access():
    behind = judged(bill(0), bill(1, "open"), on=31, status="past_due")
    granted = judged(on=1, metadata=GRANT)
    assert [standing.is_due(behind, day(on)) for on in (94, 95)] == [False, True]
    assert [standing.is_due(granted, day(on)) for on in (6, 7)] == [False, True]


def test_a_stored_row_is_outdated_by_a_bill_that_changes_its_access():
    row = judged(bill(0), on=5)
    assert not standing.is_outdated(row, [bill(0)], day(6))
    assert standing.is_outdated(row, [bill(0, lost=True)], day(6))
