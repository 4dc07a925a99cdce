"""Rows of earlier releases are read in today's shape, and today's rows as they were written."""

from datetime import UTC, datetime
from fnmatch import fnmatch

import pytest
from msgspec.structs import replace

from billhook import Order, UnknownFormat
from billhook.formats.cursors import CatchUpCursor, SweepCursor
from billhook.formats.rows import (
    LONG_AGO,
    AnnouncedChanges,
    ErasureRow,
    InvoiceRow,
    OrderRow,
    SubscriptionRow,
    UserRow,
)
from billhook.formats.schema import Key
from billhook.store.attributes import from_item, to_item
from billhook.store.table import Table, decode
from tests.functions.reconciler.world import World
from tests.released.recorded import recorded


def item(release, pk, shop="", **edits):
    items = recorded(f"stored{shop}", release)["state_table"]
    [found] = (each for each in items if fnmatch(each["pk"]["S"], pk))
    return found | to_item(edits)


def rewritten(row):
    return decode(Table(None, "state").put_request(Key("any", None, "id"), row)["Item"], type(row))


@pytest.mark.parametrize(
    ("id", "announced"),
    [("orders1", ("order.paid",)), ("orders3", ()), ("orders4", ("order.failed",))],
)
def test_an_order_of_0_1_has_announced_its_status(id, announced):
    assert decode(item("0.1.0", f"order#-#cs_test_{id}"), OrderRow).announced == announced


def test_an_invoice_of_0_1_has_announced_its_payment_or_its_failure():
    paid, failed = (decode(item("0.1.0", f"invoice#-#in_pastdue{n}"), InvoiceRow) for n in (1, 2))

    assert paid.announced == ("invoice.paid",)
    assert failed.announced == ("invoice.payment_failed attempt 1",)
    assert (paid.status_untracked, failed.status_untracked) == (False, True)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_subscription_from_before_0_3_has_started_and_told_of_its_end(release):
    row = decode(item(release, "subscription#-#sub_bymetadata1"), SubscriptionRow)
    unpaid = item(release, "subscription#-#sub_pastdue1", status="incomplete")

    assert row.ends_at
    assert row.story == AnnouncedChanges(started=True, endings=(row.ends_at,))
    assert decode(unpaid, SubscriptionRow).story == AnnouncedChanges()


def test_a_user_of_0_1_has_their_customers_and_was_announced_if_inactive():
    payer = decode(item("0.1.0", "user#-#u_past_due"), UserRow)
    leaver = decode(item("0.1.0", "user#-#u_canceled"), UserRow)

    assert payer.customers == {"cus_pastdue1": payer.subscriptions[0].created_at}
    assert leaver.customers == {"cus_canceled1": LONG_AGO}
    assert (payer.announced, leaver.announced) == (False, True)


def test_a_user_whom_0_2_erased_returns_above_every_version_that_they_had():
    row = decode(item("0.2.0", "erasure#*", "_full"), ErasureRow)
    assert row.version_floor >= int(row.erased_at.timestamp())


@pytest.mark.parametrize("kind", [Order, OrderRow])
def test_an_order_that_0_3_erased_has_no_descriptions(kind):
    erased = item("0.3.0", "order#-#cs_test_erased2", "_full")

    assert from_item(erased)["line_items"][0]["description"]
    assert [each.description for each in decode(erased, kind).line_items] == [None]
    assert decode(item("0.3.0", "order#-#cs_test_orders1"), kind).line_items[0].description


def test_a_sweep_that_0_2_left_in_a_later_stage_begins_again():
    position = {"stage": "link", "ceiling": "2026-03-02T00:00:00Z"}
    cursor = decode(item("0.2.0", "cursor#-#sweep", unfinished=position), SweepCursor)
    assert cursor.unfinished is None


@pytest.mark.parametrize("in_window", [False, True])
def test_the_catch_up_reaches_back_to_the_events_that_were_set_aside(in_window):
    parked = {"parked_since": "2026-02-20T00:00:00Z", "parked_for": ["after_sale"]}
    edits = {"unfinished": parked} if in_window else parked
    stored = item("0.3.0", "cursor#-#catch_up", waiting_since="2026-03-01T00:00:00Z", **edits)
    assert decode(stored, CatchUpCursor).waiting_since == datetime(2026, 2, 20, tzinfo=UTC)


@pytest.mark.parametrize(
    ("pk", "kind", "empty"),
    [
        ("order#-#cs_test_orders1", OrderRow, {"announced": ()}),
        ("invoice#-#in_pastdue1", InvoiceRow, {"announced": ()}),
        ("subscription#-#sub_pastdue1", SubscriptionRow, {"story": AnnouncedChanges()}),
        ("user#-#u_canceled", UserRow, {"announced": False, "customers": {}}),
    ],
)
def test_a_row_of_today_with_empty_fields_is_not_taken_for_an_old_one(pk, kind, empty):
    row = replace(decode(item("0.3.0", pk), kind), **empty)
    assert rewritten(row) == row


def test_an_old_row_that_is_damaged_is_refused_by_name():
    with pytest.raises(UnknownFormat, match="order row is damaged"):
        decode(item("0.1.0", "order#-#cs_test_orders1", status=None), OrderRow)


def test_the_review_removes_from_the_table_what_0_3_left_of_an_erased_order():
    world = World()
    erased = item("0.3.0", "order#-#cs_test_erased2", "_full")
    world.dynamodb.put_item(TableName="state", Item=erased)

    world.reconcile()

    stored = world.dynamodb.tables["state"].get((erased["pk"]["S"], "-"))
    assert "description" not in str(stored)
    assert decode(stored, OrderRow) == decode(erased, OrderRow)
