"""An erased user stays erased, and their id can come back as a new user's."""

import pytest
from msgspec.structs import replace

from billhook import Invoice, Order, Subscription
from billhook.formats.rows import Commit, ErasureRow, InvoiceRow, UserRow
from billhook.formats.schema import Key, digest
from rigs.simulation.scheduler import Worker

LTD = [("ltd", 1, 9900)]
PRIVATE = {"note": "private"}


@pytest.fixture
def world(simulate):
    return simulate(lifetime_prices=("ltd",))


def erase_a_minute_on(world):
    world.scheduler.now += 60
    world.erase("u_1")
    world.scheduler.now += 60


@pytest.mark.parametrize("was_stored", [True, False])
def test_an_import_after_the_id_has_returned_leaves_the_past_anonymous(world, was_stored):
    order = world.account.checkout(items=LTD, reference="u_1", metadata=PRIVATE)
    signup = world.account.subscribe(reference="u_1")
    world.account.cancel_subscription(signup.subscription)
    world.play() if was_stored else world.stripe.take_events()
    erase_a_minute_on(world)
    world.account.subscribe(reference="u_1")
    world.play()
    world.ask("history")
    assert [world.user("u_1").has(each) for each in ("pro", "ltd")] == [True, False]
    assert world.store.get(Order, None, order).user_id is None
    assert world.store.get(Invoice, None, signup.invoice).user_id is None
    assert "private" not in str(world.dynamodb.tables["state"])


@pytest.mark.parametrize("first", ["event", "success page", "import"])
def test_a_checkout_that_is_paid_after_the_erasure_is_a_new_users(world, first):
    session = world.account.checkout(items=LTD, reference="u_1", status="open")
    erase_a_minute_on(world)
    world.account.complete_checkout(session)
    if first == "success page":
        world.call({"session_id": session})
    elif first == "import":
        world.ask("history")
    world.play()
    world.an_hour_on()
    assert (world.user("u_1").has("ltd"), world.flips("u_1")) == (True, ["granted"])
    assert [change.user_id for change in world.changes("order.")] == ["u_1"]


@pytest.mark.parametrize("version_was_kept", [True, False])
def test_the_version_of_an_id_that_returns_goes_on_rising(world, version_was_kept):
    versions = []
    for _ in range(3):
        signup = world.account.subscribe(reference="u_1")
        world.play()
        world.account.cancel_subscription(signup.subscription)
        world.play()
        versions += [change.version for change in world.changes("user.access.")]
        erase_a_minute_on(world)
        if not version_was_kept:
            key, state = Key("erasure", None, digest("u_1")), world.store.state
            state.put(key, state.get(key, ErasureRow), {"last_version": None})
    assert len(versions) == 6
    assert versions == sorted(set(versions))


@pytest.mark.parametrize("named_by", ["its metadata", "the link", "metadata that has moved on"])
def test_a_read_that_lags_behind_a_leavers_last_step_does_not_bring_them_back(world, named_by):
    account = world.account
    customer = account.create_customer()
    metadata = {} if named_by == "the link" else {"user_id": "u_1"}
    subscription = account.create_subscription(customer, metadata=metadata)
    if named_by == "the link":
        world.play()
        account.checkout(customer=customer, reference="u_1")
    account.lag("/v1/subscriptions", 3)
    if named_by == "metadata that has moved on":
        account.update_subscription(subscription, metadata={"user_id": "u_2"})
    else:
        account.cancel_subscription(subscription)
    written = []
    world.dynamodb.on_write = lambda pairs: written.extend(after for _, after in pairs)
    world.scheduler.now += 2
    world.erase("u_1")
    world.play()
    assert world.store.get(Subscription, None, subscription).user_id in (None, "u_2")
    assert "u_1" not in str([item for item in written if not item["pk"]["S"].startswith("event#")])


def test_an_erased_user_who_proves_to_be_paying_still_gets_their_access(world):
    world.account.subscribe(reference="u_1")
    world.scheduler.now += 2
    world.erase("u_1")
    world.play()
    assert (world.flips("u_1"), world.dlq.bodies) == (["granted"], [])
    assert world.scheduler.elapsed < 7 * 60


def test_a_guest_who_is_back_after_an_erasure_follows_the_settings_like_any_other(world):
    erase_a_minute_on(world)
    world.account.checkout(items=LTD, reference="u_1")
    world.play()
    for prices in ((), ("ltd",)):
        world.redeploy(lifetime_prices=prices)
        world.an_hour_on()
    assert world.flips("u_1") == ["granted", "revoked", "granted"]


class CutOff(Exception):
    pass


def leaver(simulate):
    """Their sales were stored before their user was known, as an earlier release left them."""
    world = simulate(lifetime_prices=("ltd",))
    signup = world.account.subscribe(metadata=PRIVATE)
    world.account.renew(signup.subscription)
    world.account.checkout(items=LTD, reference="u_1", invoice_creation=True)
    world.play()
    world.account.update_subscription(signup.subscription, metadata={"user_id": "u_1"})
    world.account.cancel_subscription(signup.subscription)
    world.play()
    for row in world.store.get_many(InvoiceRow, None, world.account.invoices).values():
        ownerless = replace(row, user_id=None, version=row.version + 1)
        world.store.commit(None, Commit(ownerless), publish=False)
    world.scheduler.now += 60
    return world


@pytest.mark.no_cover
def test_an_erasure_that_is_cut_off_anywhere_and_run_again_ends_whole(simulate):
    for cut in range(100):
        world, writes = leaver(simulate), iter(range(cut))

        def write(_, writes=writes):
            if next(writes, None) is None:
                raise CutOff

        world.dynamodb.on_write = write
        try:
            world.erase("u_1")
            break
        except CutOff:
            world.dynamodb.on_write = lambda _: None
            world.erase("u_1")
        invoices = world.store.get_many(Invoice, None, world.account.invoices).values()
        assert [each.hosted_invoice_url for each in invoices] == [None] * 3
        assert "u_1" not in str(world.dynamodb.tables)
    assert cut > 6


def test_a_name_that_a_sync_in_flight_leaves_is_gone_after_the_next_hourly_run(world):
    order = world.account.checkout(items=LTD, reference="u_1")
    world.play()
    world.an_hour_on()
    world.account.refund(order, amount=1)
    world.play()
    record = ErasureRow(id=digest("u_1"), erased_at=Worker(world.scheduler).now(), last_version=0)
    world.store.state.put(Key("erasure", None, record.id), record)
    world.an_hour_on()
    assert world.store.get(UserRow, None, "u_1") is None
    assert "u_1" not in str(world.dynamodb.tables["state"])


def test_a_revoke_waits_for_a_subscription_that_an_erasure_has_put_in_doubt(world):
    world.account.subscribe(reference="u_1")
    world.stripe.take_events()
    world.scheduler.now += 2
    world.erase("u_1")
    world.scheduler.now += 2
    second = world.account.subscribe(reference="u_1")
    world.play()
    world.account.cancel_subscription(second.subscription)
    world.play()
    assert (world.flips("u_1"), world.dlq.bodies) == (["granted"], [])
    assert world.user("u_1").has("pro")


def test_a_revoke_outwaits_the_doubt_that_another_users_erasure_casts_meanwhile(world):
    shared = world.account.subscribe(reference="u_1").customer
    world.account.subscribe(shared, reference="u_2")
    world.stripe.take_events()
    second = world.account.subscribe(reference="u_2")
    world.play()
    world.account.lag(reads=2)
    world.account.cancel_subscription(second.subscription)
    world.deliver()
    world.work(10)
    world.erase("u_1")
    world.settle()
    assert (world.flips("u_2"), world.dlq.bodies) == (["granted"], [])


def test_a_paid_invoice_keeps_its_payer_when_its_subscription_goes_to_an_erased_user(world):
    signup = world.account.subscribe(reference="u_2")
    world.account.cancel_subscription(signup.subscription)
    world.play()
    erase_a_minute_on(world)
    world.account.update_customer(signup.customer, metadata={"user_id": "u_1"})
    world.play()
    world.account.refund(signup.invoice)
    world.play()
    invoice = world.store.get(Invoice, None, signup.invoice)
    assert (invoice.user_id, invoice.amount_refunded) == ("u_2", invoice.amount_paid)


def test_a_sale_that_proves_to_be_an_erased_users_loses_its_metadata(world):
    customer = world.account.create_customer()
    order = world.account.checkout(customer=customer, metadata=PRIVATE)
    world.play()
    world.scheduler.now += 60
    world.account.update_customer(customer, metadata={"user_id": "u_1"})
    erase_a_minute_on(world)
    world.play()
    stored = world.store.get(Order, None, order)
    assert (stored.user_id, stored.metadata) == (None, {})
    assert "u_1" not in str(world.dynamodb.tables["state"])
