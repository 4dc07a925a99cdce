"""A pack counts once, for what was kept of its price, as the catalog had it at first."""

from datetime import timedelta

import pytest

from billhook.formats.rows import PackRow
from billhook.formats.schema import digest
from billhook.testing import InMemoryBilling, sample_dispute, sample_order

PACK = [("pack", 1, 1000)]


def extra(shop, user_id="u_1"):
    return shop.balance(user_id).extra


def test_a_pack_counts_once_however_its_events_come(shop):
    shop.buy(2, invoice_creation=True)
    shop.buy(payment_status="unpaid")
    events = shop.hook.stripe.take_events()
    shop.play(events[::-1])
    shop.play(events)
    shop.an_hour_on()
    assert (extra(shop), shop.billing.user("u_1").active) == (1000, False)


def test_a_pack_is_there_on_the_success_page(shop):
    shop.billing.sync_checkout(shop.buy())
    assert extra(shop) == 500


def test_a_pack_is_worth_the_share_not_refunded_and_later_packs_pay_off_a_debt(shop):
    order = shop.buy()
    shop.play()
    assert shop.spend(420)
    refund = shop.account.refund(order, 333)
    shop.play()
    assert extra(shop) == 333 - 400
    shop.pass_time(days=31)
    assert shop.balance().remaining == 20
    shop.buy()
    shop.play()
    assert extra(shop) == 433
    shop.account.update_refund(refund, "failed")
    shop.play()
    assert extra(shop) == 600


def test_only_a_lost_dispute_takes_a_pack(shop):
    dispute = shop.account.dispute(shop.buy())
    shop.play()
    assert extra(shop) == 500
    shop.account.update_dispute(dispute, "lost")
    shop.play()
    assert extra(shop) == 0


def test_a_pack_on_an_invoice_counts_once_paid_and_less_its_credit_notes(shop):
    customer = shop.account.create_customer({"user_id": "u_1"})
    invoice = shop.account.create_invoice(customer, items=PACK)
    shop.play()
    assert extra(shop) == 0
    shop.account.retry_invoice(invoice, paid=True)
    shop.account.create_credit_note(invoice, 400, refund=300, credit=100)
    shop.play()
    assert extra(shop) == 300


@pytest.mark.parametrize("first", ["invoice", "order"])
def test_an_invoice_that_is_counted_without_its_order_is_not_counted_twice(shop, first):
    order = shop.buy(
        customer=shop.account.create_customer({"user_id": "u_2"}), invoice_creation=True
    )
    events, session = shop.hook.stripe.take_events(), shop.account.sessions[order]
    of_invoice = [each for each in events if each.type.startswith("invoice.")]
    if first == "order":
        shop.play(each for each in events if each not in of_invoice)
    # The session is slow to name its invoice.
    invoice, session["invoice"] = session["invoice"], None
    shop.play(of_invoice)
    assert shop.billing.invoice(invoice).order_id is None
    session["invoice"] = invoice
    shop.play(events)
    owner = shop.billing.order(order).user_id
    assert {id: extra(shop, id) for id in ("u_1", "u_2")} == {"u_1": 0, "u_2": 0, owner: 500}


def test_a_pack_goes_to_a_user_who_is_known_only_later(shop):
    customer = shop.account.create_customer()
    shop.buy(customer=customer, reference=None)
    shop.play()
    shop.deploy(packs={"pack": 1})
    shop.hook.clock.skip(minutes=1)
    shop.account.update_customer(customer, {"user_id": "u_1"})
    shop.play()
    assert extra(shop) == 500


@pytest.mark.parametrize("packs", [{"pack": 100}, {}])
def test_editing_the_catalog_never_changes_what_a_past_pack_was_worth(shop, packs):
    order = shop.buy()
    shop.play()
    shop.deploy(packs=packs, packs_since="2100-01-01T00:00:00Z")
    shop.an_hour_on()
    assert extra(shop) == 500
    shop.account.refund(order, 500)
    shop.play()
    assert extra(shop) == 250


@pytest.mark.parametrize("price", ["pack", "ltd"])
def test_a_pack_that_was_sold_before_the_catalog_had_it_is_counted_unaided(shop, price):
    shop.deploy(packs={})
    shop.account.refund(shop.account.checkout(items=[(price, 1, 1000)], reference="u_1"), 100)
    shop.play()
    shop.an_hour_on()
    shop.deploy(packs={price: 500})
    shop.an_hour_on()
    assert extra(shop) == 450


def test_an_app_moves_in_without_giving_old_packs_twice(shop):
    clock = shop.hook.clock
    shop.deploy(packs={})
    shop.buy()
    debit = shop.buy(2, payment_status="unpaid")
    shop.play()
    clock.skip(hours=1)
    shop.deploy(packs_since=clock.now().isoformat())
    shop.billing.top_up("u_1", "generations", 120, key="opening balance")
    shop.an_hour_on()
    assert extra(shop) == 120
    shop.account.settle_checkout(debit, paid=True)
    shop.play()
    assert extra(shop) == 1120


def test_packs_from_before_the_stack_count_only_if_packs_since_says_so(shop):
    clock, pipeline = shop.hook.clock, shop.hook.pipeline
    old = shop.buy()
    clock.skip(days=1)
    since = clock.now() - timedelta(hours=1)
    shop.buy(2)
    shop.hook.stripe.take_events()
    clock.skip(days=40)
    pipeline.configure({**pipeline.options, "BILLHOOK_ANNOUNCE_FROM": clock.now().isoformat()})
    shop.billing.sync_checkout(old)
    shop.an_hour_on()
    assert extra(shop) == 0
    shop.deploy(packs_since=since.isoformat())
    shop.an_hour_on()
    assert extra(shop) == 1000


def test_an_erased_id_returns_without_the_packs_or_the_debts(shop):
    order = shop.buy()
    shop.play()
    shop.spend(300)
    shop.erase()
    assert shop.usage.of_user(None, "u_1") == ([], [])
    assert digest("u_1") not in repr(shop.hook.store.get(PackRow, None, order))
    assert shop.balance().remaining == 20
    shop.buy(2)
    shop.account.refund(order)
    shop.play()
    shop.an_hour_on()
    assert extra(shop) == 1000


def test_in_memory_packs_follow_the_same_rules(catalog):
    lost = sample_order("pack", disputes=[sample_dispute(status="lost")])
    orders = sample_order("pack"), sample_order("pack", amount_refunded=500), lost
    billing = InMemoryBilling(*orders, sample_order("pack", status="pending"), catalog=catalog)
    assert billing.balance("u_42", "generations").extra == 500 + 400


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("refund", "note", "left"),
    [
        (0, {"credit": 1000}, 0),
        (0, {"refund": 400, "out_of_band": 600}, 0),
        (500, {"credit": 500}, 0),
        (200, {"refund": 200, "credit": 200}, 200),
    ],
)
def test_credit_notes_on_an_orders_invoice_take_back_what_it_gave(shop, refund, note, left, order):
    items = [("pack", 1, 500), ("ltd", 1, 500)]
    session = shop.account.checkout(items=items, reference="u_1", invoice_creation=True)
    if order == 1:
        shop.play()
    if refund:
        shop.account.refund(session, refund)
    invoice = shop.account.sessions[session]["invoice"]
    shop.account.create_credit_note(invoice, sum(note.values()), **note)
    shop.play(shop.hook.stripe.take_events()[::order])
    assert (extra(shop), shop.billing.user("u_1").has("pro")) == (left, bool(left))


def test_a_refund_and_a_credit_note_on_an_invoice_add_up(shop):
    invoice = shop.account.create_invoice(
        shop.account.create_customer({"user_id": "u_1"}), items=PACK
    )
    shop.account.retry_invoice(invoice, paid=True)
    shop.account.refund(invoice, 500)
    shop.account.create_credit_note(invoice, 500, credit=500)
    shop.play()
    assert extra(shop) == 0
