"""One suite for `Billing` and its double, and the samples beside what the pipeline sends."""

import json
import pickle
from types import SimpleNamespace

import jsonschema
import pytest
from msgspec.structs import replace

from billhook import Billing, Change, CheckoutNotFound
from billhook.changes import CHANGE_TYPES
from billhook.testing import InMemoryBilling, sample_change
from docs.schemas import generate
from tests.harness import Harness
from tests.released import stored

pytestmark = pytest.mark.xdist_group("shop")

PLANS = {"pro": ["pro_monthly", "pro_yearly", "ltd"], "secure": ["sso"]}
SETTINGS = {"lifetime_prices": "ltd", "entitlements": True, "forward_events": "charge.refunded"}
LIFETIME = (("ltd", 2, 9900),)
RECORDS = ("subscription", "order", "invoice")


def sell(hook):
    """A day in which every type of change happens."""
    account, made = hook.account, SimpleNamespace()

    def play(made_now=None):
        hook.play()
        hook.clock.skip(seconds=5)
        return made_now

    def subscribe(user_id, price, account=account, **more):
        return play(account.subscribe(metadata={"user_id": user_id}, prices=(price,), **more))

    made.monthly = subscribe("u_team", "pro_monthly", quantity=3)
    made.yearly = subscribe("u_team", "pro_yearly", quantity=2)
    play(account.set_entitlements(made.monthly.customer, ["sso"]))
    made.renewal = play(account.renew(made.monthly.subscription, paid=False))
    play(account.mark_uncollectible(made.renewal))
    play(account.void_invoice(made.renewal))
    made.unconfirmed = play(account.renew(made.yearly.subscription, outcome="action_required"))
    play(account.update_refund(play(account.refund(made.monthly.invoice)), "failed"))

    made.left = subscribe("u_left", "basic", trial_days=3)
    play(account.trial_will_end(made.left.subscription))
    play(account.update_subscription(made.left.subscription, prices=("plus",)))
    play(account.cancel_subscription(made.left.subscription))

    grower = subscribe("u_grower", "basic")
    play(account.update_subscription(grower.subscription, quantity=2))
    play(account.announce_renewal(grower.subscription))
    play(account.create_credit_note(grower.invoice, 100, out_of_band=100))
    play(account.retry_invoice(play(account.renew(grower.subscription, paid=False)), paid=True))
    play(account.cancel_at_period_end(grower.subscription))

    made.lifetime = play(account.checkout(reference="u_lifetime", items=LIFETIME))
    play(account.refund(made.lifetime, 100))
    made.buyer = account.create_customer()
    made.disputed = play(account.checkout(customer=made.buyer, reference="u_lost", items=LIFETIME))
    play(account.update_dispute(play(account.dispute(made.disputed)), "lost"))
    made.failed = play(account.checkout(reference="u_lifetime", payment_status="unpaid"))
    play(account.settle_checkout(made.failed, paid=False))
    made.theirs = subscribe("u_team", "basic", hook.stripe.connected("acct_1"))
    runs = {"allowances": {"runs": {"resets": "month", "free": 10, "notify_at": [80]}}}
    session = hook.pipeline.emulator.session
    Billing(hook.deployment.state_table, session=session, catalog=runs).spend("u_team", "runs", 8)
    return made


@pytest.fixture(scope="module")
def shop(emulator):
    with Harness.running(emulator, **SETTINGS) as hook:
        shop = sell(hook)
        shop.hook = hook
        shop.real = Billing(hook.deployment.state_table, session=emulator.session, plans=PLANS)
        shop.rows = [stored.plain(item) for item in stored.dump(hook)["state_table"]]
        shop.double = InMemoryBilling(plans=PLANS, lifetime_prices=["ltd"])
        shop.double.set_features(shop.monthly.customer, ["sso"])
        for row in shop.rows:
            if row["kind"] in RECORDS:
                record = getattr(shop.real, row["kind"])(row["id"], account=row["account"])
                session = shop.monthly.session if record.id == shop.monthly.subscription else None
                shop.double.add(record, account=row["account"], session_id=session)
        yield shop


@pytest.fixture(params=["real", "double"])
def billing(request, shop):
    return getattr(shop, request.param)


def ids(records):
    return [record.id for record in records]


def test_a_plan_is_any_of_its_prices_and_features(billing, shop):
    team = billing.user("u_team")
    assert (team.has("pro"), team.quantity("pro"), team.quantity("pro_yearly")) == (True, 5, 2)
    assert (team.has("secure"), team.features, team.has("basic")) == (True, ("sso",), False)
    assert billing.customer(shop.monthly.customer).quantity("pro") == 3
    assert pickle.loads(pickle.dumps(team)).has("pro")


def test_a_lifetime_price_gives_access_until_its_money_is_gone(billing, shop):
    kept, lost = billing.user("u_lifetime"), billing.user("u_lost")
    assert (kept.active, kept.quantity("pro"), kept.customer_id) == (True, 2, None)
    assert [purchase.order_id for purchase in kept.purchases] == [shop.lifetime]
    assert (lost.active, lost.known, lost.has("pro")) == (False, True, False)


def test_the_customer_is_the_newest_and_outlasts_a_cancellation(billing, shop):
    assert billing.user("u_team").customer_ids == (shop.yearly.customer, shop.monthly.customer)
    left = billing.user("u_left")
    assert (bool(left), left.subscriptions, left.customer_id) == (False, (), shop.left.customer)
    assert billing.user("u_lost").customer_id == shop.buyer


def test_the_lists_are_one_users_newest_first_and_bounded(billing, shop):
    subscriptions = [shop.yearly.subscription, shop.monthly.subscription]
    assert ids(billing.subscriptions("u_team")) == subscriptions
    assert ids(billing.subscriptions(" u_left\n")) == [shop.left.subscription]
    assert ids(billing.orders("u_lifetime")) == [shop.failed, shop.lifetime]
    invoices = [shop.unconfirmed, shop.renewal, shop.yearly.invoice, shop.monthly.invoice]
    assert ids(billing.invoices("u_team")) == invoices
    assert ids(billing.invoices("u_team", limit=3)) == invoices[:3]
    for limit in (0, -1, 1001, "5", None):
        with pytest.raises(ValueError, match="from 1 to 1000"):
            billing.orders("u_team", limit=limit)


def test_accounts_are_kept_apart(billing, shop):
    theirs = {"account": "acct_1"}
    assert ids(billing.subscriptions("u_team", **theirs)) == [shop.theirs.subscription]
    for access in (billing.user("u_team", **theirs), billing.sync_user("u_team", **theirs)):
        assert (access.has("basic"), access.has("pro")) == (True, False)
    assert billing.invoice(shop.theirs.invoice) is None
    assert billing.sync_invoice(shop.theirs.invoice, **theirs).user_id == "u_team"


@pytest.mark.parametrize("id", ["in_nobody", " ", "x" * 5000, "in_/../customers", "\ud800", 42])
def test_an_unknown_id_has_nothing(billing, shop, id):
    assert [billing.user(id).known, billing.sync_user(id).known] == [False, False]
    assert [billing.subscriptions(id), billing.orders(id), billing.invoices(id)] == [[], [], []]
    assert [billing.invoice(id), billing.sync_invoice(id)] == [None, None]
    with pytest.raises(CheckoutNotFound):
        billing.sync_checkout(shop.lifetime, expected_user=id)


@pytest.mark.parametrize("method", ["user", "orders", "sync_user", "sync_invoice"])
def test_none_is_no_id(billing, method):
    with pytest.raises(TypeError, match="is None"):
        getattr(billing, method)(None)


def test_what_is_synced_knows_the_plans_too(billing, shop):
    assert billing.sync_user("u_team").quantity("pro") == 5
    result = billing.sync_checkout(shop.monthly.session, expected_user="u_team")
    assert (result.state, result.order, result.access.quantity("pro")) == ("paid", None, 5)
    result = billing.sync_checkout(shop.lifetime)
    assert (result.order.amount_refunded, result.access.has("pro")) == (100, True)
    assert billing.sync_checkout(shop.failed).state == "failed"
    with pytest.raises(CheckoutNotFound):
        billing.sync_checkout(shop.lifetime, expected_user="u_team")


def test_the_double_gives_the_very_same_access(shop):
    for row in shop.rows:
        if row["kind"] in ("user", "customer"):
            real, double = (
                getattr(billing, row["kind"])(row["id"], account=row["account"])
                for billing in (shop.real, shop.double)
            )
            assert replace(double, version=real.version) == real


def test_a_sample_of_a_real_changes_records_is_that_change(shop):
    for event in shop.hook.published():
        real = Change.parse(event)
        names = ["account", "deployment", "cause", "occurred_at", *RECORDS, "refund", "dispute"]
        if real.type.startswith("stripe."):
            names += ["object_id", "customer_id"]
        elif real.type.startswith(("user.", "customer.")):
            names += ["access", "version", "user_id", "customer_id"]
        elif real.type.startswith("subscription."):
            names += ["before", "after", "version"]
        elif real.type.startswith("allowance."):
            names += ["allowance", "percent", "balance", "version", "user_id"]
        elif real.type.startswith("invoice."):
            names += ["subscription_status"]
        given = {name: getattr(real, name) for name in names if hasattr(real, name)}

        sample = sample_change(real.type, **given)

        assert sample["detail"] == event["detail"]
        assert sample.keys() >= event.keys()


def outline(change):
    """What a handler branches on."""
    held = (getattr(change, name, None) for name in ("order", "invoice", "refund", "dispute"))
    sale, *_ = [*filter(None, held), None]
    entry = getattr(change, "refund", None) or getattr(change, "dispute", None)
    return {
        "user": bool(change.user_id),
        "access": bool(getattr(change, "access", None)),
        "subscription": getattr(getattr(change, "subscription", None), "status", None),
        "sale": sale and (sale.status, bool(sale.amount_refunded), sale.dispute_status),
        "entry": entry and (entry.status, entry in (*sale.refunds, *sale.disputes)),
        "subscription_status": getattr(change, "subscription_status", None),
    }


@pytest.mark.parametrize("type", [*CHANGE_TYPES, "stripe.charge.refunded"])
def test_a_plain_sample_is_like_a_real_change_of_its_type(shop, type):
    real = [outline(change) for change in shop.hook.changes(type)]
    assert outline(Change.parse(sample_change(type))) in real


def test_what_is_published_and_stored_fits_the_documented_schemas(shop):
    validators = {
        model: jsonschema.Draft202012Validator(
            json.loads((generate.FOLDER / f"{name}.json").read_bytes())
        )
        for name, model in generate.MODELS.items()
    }
    for event in shop.hook.published():
        validators[type(Change.parse(event))].validate(event["detail"])
    access_row = validators[generate.MODELS["access-row"]]
    rows = [row for row in shop.rows if row["kind"] in ("user", "customer")]
    assert [access_row.is_valid(row) for row in rows] == [True] * 12
    assert not access_row.is_valid(rows[0] | {"active": "yes"})
