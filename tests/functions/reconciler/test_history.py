from collections import defaultdict
from itertools import chain

from billhook.formats.schema import BY_USER, user_list
from billhook.models import Invoice, Order
from billhook.store.table import address
from rigs.simulation.dynamodb import refusal
from tests.functions.reconciler.world import World
from tests.released.recorded import recorded
from tests.released.stored import plain
from tests.world import HOUR, LONG_AGO


def test_history_imports_earlier_sales_with_their_refunds_once_and_in_silence(small_pages):
    world = World(payment_intents=True)
    account = world.account
    with account.dated(LONG_AGO):
        orders = [account.checkout(reference="u_1") for _ in range(4)]
        signup = account.subscribe(reference="u_1")
        intent = account.create_payment_intent(900, metadata={"user_id": "u_1"})
        draft = account.create_invoice(signup.customer, draft=True)
        account.refund(orders[0], 500)
        account.refund(signup.invoice, 700)
        account.update_dispute(account.dispute(orders[1]), "lost")
    world.reconcile(task="history", seconds=0)
    for _ in range(2):
        world.in_steps("history", seconds=0)
    assert len(world.repairs()) == len(set(world.repairs())) == 9
    world.settle()

    stored = world.store.get_many(Order, None, [*orders, intent])
    assert [each.user_id for each in stored.values()] == ["u_1"] * 5
    assert (stored[orders[0]].amount_refunded, stored[orders[1]].dispute_status) == (500, "lost")
    invoices = world.store.get_many(Invoice, None, [signup.invoice, draft])
    assert [(each.user_id, each.amount_refunded) for each in invoices.values()] == [("u_1", 700)]
    assert world.announced() == []
    assert world.reconcile(task="history")["repairs_queued"] == 3


def test_history_imports_recent_sales_too_and_their_events_still_announce_them(world):
    world.skip(HOUR)
    order = world.account.checkout()
    world.account.refund(order, 500)
    invoice = world.account.create_invoice(world.account.create_customer())
    world.account.void_invoice(invoice)
    world.reconcile(task="history")
    world.settle()
    assert world.store.get(Order, None, order).amount_refunded == 500
    assert (world.store.get(Invoice, None, invoice).status, world.announced()) == ("void", [])
    world.play()
    assert sorted(world.announced()) == ["invoice.voided", "order.paid", "refund.succeeded"]


def test_earlier_lifetime_buyers_get_access_unless_they_were_refunded():
    world = World(lifetime_prices=("book",))
    with world.account.dated(LONG_AGO):
        world.account.checkout(reference="u_kept")
        world.account.refund(world.account.checkout(reference="u_refunded"))
        invoice = world.account.subscribe().invoice
    world.reconcile(task="orders")
    world.settle()
    assert (world.user("u_kept").has("book"), world.user("u_refunded").active) == (True, False)
    assert (world.store.get(Invoice, None, invoice), world.announced()) == (None, [])


def test_rows_stored_without_list_keys_get_them_in_steps_and_are_otherwise_untouched(
    world, monkeypatch
):
    monkeypatch.setattr("billhook.functions.reconciler.review.SCANNED_ROWS", 2)
    for account in (world.account, *world.connect(1)):
        account.subscribe(reference="u_1")
        account.checkout(reference="u_1")
        account.checkout()
    world.play()

    def listed_items():
        items = world.dynamodb.scan(TableName="state")["Items"]
        return {item["pk"]["S"]: item for item in items if BY_USER.partition_key in item}

    listed = listed_items()
    for item in listed.values():
        unlisted = {name: item[name] for name in item.keys() - set(BY_USER[1:])}
        world.dynamodb.put_item(TableName="state", Item=unlisted)

    runs = 1
    while not world.reconcile(seconds=0)["finished"]:
        runs += 1
        world.skip(HOUR)
    assert (len(listed), runs > 5) == (6, True)
    assert listed_items() == listed


def test_a_row_that_a_transaction_holds_is_indexed_by_the_next_review(world):
    session = world.account.checkout(reference="u_1")
    world.play()
    key = address(f"order#-#{session}")
    item = world.dynamodb.get_item(TableName="state", Key=key, ConsistentRead=True)["Item"]
    unlisted = {name: item[name] for name in item.keys() - set(BY_USER[1:])}
    world.dynamodb.put_item(TableName="state", Item=unlisted)
    put, conflicts = world.dynamodb.put_item, [refusal("TransactionConflictException")]

    def conflicting(**request):
        if conflicts and request["Item"]["pk"] == item["pk"]:
            raise conflicts.pop()
        return put(**request)

    world.dynamodb.put_item = conflicting
    for _ in range(2):
        world.skip(HOUR)
        assert world.reconcile()["finished"]
    assert not conflicts
    assert world.dynamodb.get_item(TableName="state", Key=key, ConsistentRead=True)["Item"] == item


def test_history_brings_stored_sales_up_to_date(world):
    signup = world.account.subscribe(reference="u_1")
    world.account.checkout(reference="u_2")
    world.play()
    item = world.dynamodb.get_item(
        TableName="state", Key=address(f"invoice#-#{signup.invoice}"), ConsistentRead=True
    )["Item"]
    world.dynamodb.put_item(TableName="state", Item=item | {"number": {"NULL": True}})
    before = sorted(world.announced())

    world.redeploy(lifetime_prices=("book",))
    assert world.reconcile(task="history")["repairs_queued"] == 2
    world.settle()
    assert world.store.get(Invoice, None, signup.invoice).number
    assert (world.user("u_2").has("book"), sorted(world.announced())) == (
        True,
        sorted([*before, "user.access.granted", "user.changed"]),
    )


def test_every_sale_and_subscription_that_the_first_release_stored_comes_into_its_list(world):
    expected = defaultdict(set)
    for item in recorded("stored")["state_table"]:
        world.dynamodb.put_item(TableName="state", Item=item)
        row = plain(item)
        if row["kind"] in ("subscription", "order", "invoice") and row["user_id"]:
            expected[row["kind"], row["account"], row["user_id"]].add(row["pk"])
    world.reconcile()
    assert {kind for kind, _, _ in expected} == {"subscription", "order", "invoice"}
    for owner, pks in expected.items():
        assert set(chain(*world.store.state.pages(BY_USER, user_list(*owner)))) == pks
