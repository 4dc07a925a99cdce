import dataclasses
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec
import pytest
from msgspec.structs import replace

from billhook.changes import Cause
from billhook.formats.rows import CustomerRow, InvoiceRow, OrderRow, UserRow, recast
from billhook.formats.settings import MAX_RECEIVES
from billhook.functions.consumer import backoff
from billhook.rules import access, customers, invoices, orders, subscribers
from billhook.rules.context import Context, Policy
from billhook.rules.fences import Span, covers
from billhook.rules.fresh_customer import FreshCustomer
from billhook.rules.owners import Evidence
from billhook.testing import sample_invoice, sample_order, sample_subscription

NOW = datetime(2026, 6, 1, tzinfo=UTC)
CONTEXT = Context(
    policy=Policy(livemode=False, announce_from=NOW - timedelta(days=365)),
    now=NOW,
    cause=Cause(source="webhook", event_id="evt_1", event_type="t"),
    received_at=NOW,
)


class Stored(NamedTuple):
    customer: CustomerRow
    subscriptions: dict
    users: dict


NOTHING = Stored(customers.unseen("cus_sample"), {}, {})


def apply(stored, *subscriptions):
    evidence = Evidence(None, None, searched=True)
    fresh = FreshCustomer(list(subscriptions), evidence, Span(NOW, NOW), stored.subscriptions)
    named = subscribers.users_named(stored.customer, fresh, CONTEXT)
    users = {id: access.user(id, stored.users.get(id)) for id in named}
    return customers.apply(stored.customer, fresh, users, CONTEXT)


def after(commits, stored=NOTHING):
    rows = [row for commit in commits for row in commit.rows]
    users = {row.id: row for row in rows if isinstance(row, UserRow)}
    subscriptions = {row.id: row for row in rows if not isinstance(row, UserRow)}
    return Stored(commits[-1].subject, stored.subscriptions | subscriptions, stored.users | users)


def names(commits):
    return [change.type for commit in commits for change in commit.changes]


@pytest.mark.parametrize(
    ("status", "active"),
    [
        *[(status, True) for status in ("trialing", "active", "past_due")],
        *[(status, False) for status in ("incomplete", "unpaid", "paused", "canceled", "novel")],
    ],
)
def test_three_statuses_give_access(status, active):
    [commit] = apply(NOTHING, sample_subscription(status=status))
    assert commit.subject.active is active
    assert ("user.access.granted" in names([commit])) is active


def test_the_version_rises_even_when_nothing_changed():
    subscription = sample_subscription()
    [again] = apply(after(apply(NOTHING, subscription)), subscription)
    assert (again.subject.version, again.rows, again.changes) == (2, (), ())


def test_a_change_names_its_fields_and_holds_no_metadata():
    before = sample_subscription(status="trialing")
    now = replace(before, status="active", metadata={"note": "private"})
    [commit] = apply(after(apply(NOTHING, before)), now)
    [change] = commit.changes
    assert (change.before.status, change.after.status) == ("trialing", "active")
    assert (change.changed, change.version) == (("status", "metadata"), 2)
    assert b"private" not in msgspec.json.encode(change)


def test_a_second_grant_is_another_change():
    subscription = sample_subscription()
    stored, ids = NOTHING, []
    for status in ("active", "unpaid", "active"):
        commits = apply(stored, replace(subscription, status=status))
        stored = after(commits, stored)
        ids += [change.change_id for change in commits[0].changes]
    assert len(set(ids)) == len(ids) == 14


def test_a_long_commit_fits_transactions_and_grants_before_it_revokes():
    held = [sample_subscription(user_id=f"old_{n}") for n in range(200)]
    stored = after(apply(NOTHING, *held))
    moved = [replace(each, user_id=f"new_{n}") for n, each in enumerate(held)]
    commits = apply(stored, *moved)

    assert all(1 + len(c.rows) + len(c.changes) <= 98 for c in commits)
    access = [name for name in names(commits) if "access" in name]
    assert access == ["user.access.granted"] * 200 + ["user.access.revoked"] * 200
    versions = [commit.subject.version for commit in commits]
    assert versions == list(range(stored.customer.version + 1, versions[-1] + 1))
    assert [c.subject.is_settled for c in commits[-2:]] == [False, True]


def test_users_of_an_abandoned_long_commit_are_put_right_by_the_next():
    held = [sample_subscription(user_id=f"u_{n}") for n in range(100)]
    half_done = after(apply(NOTHING, *held)[:1])
    assert any(user.active for user in half_done.users.values())
    assert not half_done.customer.access().known

    unlinked = [replace(each, user_id=None) for each in held]
    assert not any(u.active for u in after(apply(half_done, *unlinked), half_done).users.values())


def test_an_access_change_stays_within_eventbridges_limit():
    held = [sample_subscription() for _ in range(500)]
    held = [replace(each, items=each.items * 3) for each in held]
    grant = apply(NOTHING, *held)[-1].changes[-1]
    assert (grant.type, grant.truncated) == ("customer.access.granted", True)
    assert len(msgspec.json.encode(grant)) < 256_000


@pytest.mark.parametrize(
    ("stored", "fresh", "status", "announced"),
    [
        (None, "pending", "pending", []),
        (None, "paid", "paid", ["order.paid"]),
        ("pending", "failed", "failed", ["order.failed"]),
        ("failed", "pending", "failed", []),
        ("failed", "paid", "paid", ["order.paid"]),
        ("paid", "paid", "paid", []),
    ],
)
def test_an_order_only_moves_forward(stored, fresh, status, announced):
    before = stored and recast(sample_order(status=stored), OrderRow)
    row = orders.merged(before, recast(sample_order(status=fresh), OrderRow))
    commit = orders.apply(before, row, None, None, CONTEXT)
    assert (commit.subject.status, names([commit])) == (status, announced)


def test_the_same_fact_has_the_same_id_whatever_announced_it():
    invoice = recast(sample_invoice(), InvoiceRow)
    other = dataclasses.replace(
        CONTEXT, cause=replace(CONTEXT.cause, event_id="evt_2"), now=NOW + timedelta(days=1)
    )
    [first] = invoices.apply(
        None, invoices.Fresh(invoices.merged(None, invoice), NOW), {}, None, CONTEXT
    ).changes
    unpaid = recast(sample_invoice(paid=False, version=4), InvoiceRow)
    [second] = invoices.apply(
        unpaid, invoices.Fresh(invoices.merged(unpaid, invoice), NOW), {}, None, other
    ).changes
    assert first.change_id == second.change_id


@pytest.mark.parametrize(("seconds", "covered"), [(1.001, True), (1, False)])
def test_only_a_fetch_over_a_second_later_covers_an_event(seconds, covered):
    assert covers(NOW + timedelta(seconds=seconds), NOW) is covered


def test_backoff_doubles_to_fifteen_minutes_and_outlasts_six_hours():
    waits = [[backoff.seconds(n) for _ in range(50)] for n in range(1, MAX_RECEIVES)]
    for longest, drawn in zip([60, 120, 240, 480, 900, 900], waits, strict=False):
        assert 0.8 * longest <= min(drawn) < max(drawn) <= longest
    assert sum(map(min, waits)) > 6 * 3600
