"""Today's stack takes over the shop of `catalog_shop.py` from 0.3.0, and nobody runs a command."""

from collections import Counter
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from billhook.functions.reconciler import review
from tests.released import catalog_shop, manual, stored, typescript
from tests.released.catalog_shop import CATALOG, STORIES
from tests.released.recorded import HERE, recorded

pytestmark = pytest.mark.xdist_group("catalog upgrade")

RELEASE = "0.3.0"
ROWS = recorded("stored_catalog", RELEASE)
THEN = recorded("answers_catalog", RELEASE)

PRO = {"pro": 1}
PLANS = {
    **dict.fromkeys(("u_payer", "u_yearly", "u_trial", "u_for_life", "u_paused"), PRO),
    **dict.fromkeys(("u_refunded", "u_dispute_open", "u_dispute_lost_earlier"), PRO),
    **dict.fromkeys(("u_debit_under_way", "u_retrying", "u_written_off_lately"), PRO),
    "u_team": {"team": 3},
    "u_more_seats": {"team": 5},
    "u_two_plans": {"pro": 1, "team": 2},
    "u_granted": {"team": 1},
    "u_bounced_beside_team": {"team": 1},
}
"""What each user has paid for, or was given. The others have no plan."""
WITHHELD = {
    "u_bounced": "first_payment_failed",
    "u_dispute_lost": "dispute_lost",
    "u_written_off": "unpaid",
    "u_arrears": "unpaid",
    "u_grant_overrun": "grant_ended",
}
"""Those who had access under 0.3.0 without having paid."""
SAME_QUOTA = (
    *("u_payer", "u_yearly", "u_team", "u_free", "u_for_life", "u_packs", "u_pack_refunded"),
    *("u_canceled", "u_trial", "u_granted", "u_refunded", "u_dispute_open", "u_retrying"),
    "u_dispute_lost_earlier",
)
"""Those of whose quota the rules of 0.3.0 and today's say the same."""
EXPIRED_OR_FREE = ("day 31", "day 61", "first month", "last paid month", "deleted")
"""The keys that are over 35 days old, or were given back."""


def repeat(hook, spend):
    return hook.billing.spend(
        spend["user_id"], spend["allowance"], spend["amount"], key=spend["key"]
    ).to_dict()


def hourly_runs(hook, count):
    """Return the changes that the schedule alone leads to, and the drift that it counts."""
    seen, drift = len(hook.changes()), 0
    for _ in range(count):
        hook.clock.skip(hours=1)
        report = {"finished": False}
        while not report["finished"]:
            # A page at a time, as in a large table, whose repairs are worked meanwhile.
            report = hook.reconcile(seconds=0, began_at=report.get("began_at"))
            drift += report["drift"]
            hook.drain()
    return SimpleNamespace(changes=hook.changes()[seen:], drift=drift)


@pytest.fixture(scope="module")
def upgrade(emulator):
    found = SimpleNamespace()
    with catalog_shop.deployed(emulator) as hook, patch.object(review, "SCANNED_ROWS", 7):
        catalog_shop.before_the_upgrade(hook)
        catalog_shop.during_the_upgrade(hook)
        hook.stripe.take_events()
        for table in (*stored.TABLES, "usage_table"):
            stored.load(hook, table, ROWS[table])
        # To the emulator's stream, loading a change looks like making one.
        seen = len(hook.changes())

        found.users_at_once = {id: hook.billing.user(id) for id in STORIES}
        found.balances_at_once = catalog_shop.balances(hook)

        for body in ROWS["queue"]:
            hook.queue.send_body(body)
        hook.drain()
        found.queued = hook.changes()[seen:]
        found.queued_balance = hook.billing.balance("u_queued", "generations")

        found.first_hour = hourly_runs(hook, 1)
        found.users = {id: hook.billing.user(id) for id in STORIES}
        readers = {"0.3.0": (HERE / "0.3.0/reader.ts").read_text()}
        readers["today"] = manual.typescript_reader()
        found.read = {n: typescript.ask(r, hook, CATALOG, STORIES) for n, r in readers.items()}
        found.later = hourly_runs(hook, 2)
        found.balances = catalog_shop.balances(hook)

        recent = (each for each in THEN["spends"] if each["key"] not in EXPIRED_OR_FREE)
        found.repeated = [(each, repeat(hook, each)) for each in recent]
        found.balances_after_repeats = catalog_shop.balances(hook)
        found.given_back = hook.billing.give_back("u_team", "generations", key="this month")
        found.deleted = hook.billing.give_back("u_payer", "projects", key="first")
        found.topped_up = hook.billing.top_up("u_payer", "generations", 70, key="gift")

        hook.clock.skip(hours=23)
        found.next_day = hourly_runs(hook, 1)
        found.left = hook.queue.depth().total + hook.dlq.depth().total
    return found


def test_before_anything_runs_everybody_has_what_they_had(upgrade):
    for id, access in upgrade.users_at_once.items():
        assert stored.holds(access.to_dict(), THEN["users"][id]), id
        assert stored.holds(upgrade.balances_at_once[id], THEN["balances"][id]), id


def test_before_anything_runs_billing_knows_their_plans(upgrade):
    for id in PLANS.keys() - {"u_bounced_beside_team"}:
        assert upgrade.users_at_once[id].plans == PLANS[id], id


def test_a_pack_and_a_signup_that_were_on_the_queue_count_once(upgrade):
    types = Counter(each.type for each in upgrade.queued)
    assert {each.user_id for each in upgrade.queued} <= {"u_queued", None}
    assert types["order.paid"] == types["invoice.paid"] == types["user.access.granted"] == 1
    assert (upgrade.queued_balance.included, upgrade.queued_balance.extra) == (1000, 500)


@pytest.mark.parametrize("id", STORIES)
def test_within_the_hour_a_user_has_the_plans_that_they_paid_for(upgrade, id):
    access = upgrade.users[id]
    assert (access.active, access.plans) == (id in PLANS, PLANS.get(id, {}))


def test_a_withheld_subscription_says_why(upgrade):
    reasons = {
        id: each.withheld
        for id, access in upgrade.users.items()
        for each in access.subscriptions
        if each.withheld
    }
    assert reasons == WITHHELD | {"u_bounced_beside_team": "first_payment_failed"}


def test_only_those_who_lose_access_or_a_plan_are_announced(upgrade):
    changes = upgrade.first_hour.changes
    of_users = Counter((each.type, each.user_id) for each in changes if each.type[:5] == "user.")
    expected = [(type, id) for id in WITHHELD for type in ("user.access.revoked", "user.changed")]
    assert of_users == Counter([*expected, ("user.changed", "u_bounced_beside_team")])

    losers = [*WITHHELD, "u_bounced_beside_team"]
    withheld = (e for id in losers for e in upgrade.users[id].subscriptions if e.withheld)
    others = Counter((each.type, each.customer_id) for each in changes if each.type[:5] != "user.")
    assert others == Counter(("customer.access.revoked", each.customer_id) for each in withheld)


def test_nothing_follows_and_no_drift_is_counted(upgrade):
    assert (upgrade.later.changes, upgrade.next_day.changes, upgrade.left) == ([], [], 0)
    assert (upgrade.first_hour.drift, upgrade.later.drift, upgrade.next_day.drift) == (0, 0, 0)


@pytest.mark.parametrize("reader", ["0.3.0", "today"])
def test_the_typescript_reader_agrees_and_refuses_a_withheld_user(upgrade, reader):
    expected = {id: {"active": id in PLANS, "plans": PLANS.get(id, {})} for id in STORIES}
    assert upgrade.read[reader] == expected


@pytest.mark.parametrize("id", SAME_QUOTA)
def test_a_balance_stays_as_it_was(upgrade, id):
    assert stored.holds(upgrade.balances[id], THEN["balances"][id]), upgrade.balances[id]


@pytest.mark.parametrize("id", ["u_more_seats", "u_two_plans"])
def test_one_who_bought_more_in_this_window_keeps_the_window_and_its_use(upgrade, id):
    now, then = upgrade.balances[id]["generations"], THEN["balances"][id]["generations"]
    assert (now["used"], now["resets_at"]) == (then["used"], then["resets_at"])
    assert then["used"] < now["included"] <= then["included"]


def test_a_withheld_user_has_the_free_allowance(upgrade):
    assert {upgrade.balances[id]["generations"]["included"] for id in WITHHELD} == {20}


def test_a_key_that_was_used_is_not_charged_again(upgrade):
    assert len(upgrade.repeated) > 15
    for spend, answer in upgrade.repeated:
        assert stored.holds(answer, spend["answer"] | {"repeated": True}), spend
    assert upgrade.balances_after_repeats == upgrade.balances
    assert upgrade.topped_up.extra == THEN["balances"]["u_payer"]["generations"]["extra"]


def test_what_was_spent_can_be_given_back(upgrade):
    assert (upgrade.given_back.used, upgrade.given_back.remaining) == (0, 1500)
    assert upgrade.deleted.used == 1
