"""A customer's metadata outranks its link, also when both appear while a sync is under way."""

import pytest

from billhook.formats.rows import InvoiceRow, OrderRow, SubscriptionRow


def order(account, customer):
    return OrderRow, account.checkout(customer=customer)


def invoice(account, customer):
    return InvoiceRow, account.retry_invoice(account.create_invoice(customer), paid=True)


def subscription(account, customer):
    return SubscriptionRow, account.create_subscription(customer)


def is_read_of(sale, url):
    return f"/{sale}" in url or (sale.startswith("sub_") and "/v1/subscriptions?" in url)


@pytest.mark.parametrize("buy", [order, invoice, subscription])
def test_a_purchase_does_not_go_to_a_later_buyer_on_a_customer_that_has_a_user(world, buy):
    account = world.account
    customer = account.create_customer()
    world.scheduler.now += 3600
    kind, id = buy(account, customer)
    world.scheduler.now += 60
    later = []

    def name_the_customer_and_sell_to_another(worker, url, status):
        if is_read_of(id, url) and not later:
            account.update_customer(customer, {"user_id": "ada"})
            later.append(account.checkout(customer=customer, reference="bob"))

    world.network.on_answer = name_the_customer_and_sell_to_another
    last = [each for each in world.stripe.take_events() if world.is_subscribed(each)][-1]
    world.play([last])
    world.play()

    assert later
    assert world.store.get(kind, None, id).user_id == "ada"
    assert [each.type for each in world.changes() if each.user_id == "bob"] == []


def test_an_order_does_not_go_by_a_link_that_was_stored_after_the_order_was_read(world):
    account = world.account
    customer = account.create_customer()
    session = account.checkout(customer=customer)
    its_events = world.stripe.take_events()
    before = account.lag(f"/v1/checkout/sessions/{session}", 1)
    account.update_customer(customer, {"user_id": "ada"})
    account.checkout(customer=customer, reference="bob")
    world.play()
    world.play(its_events)

    assert before.reads == 0
    assert world.store.get(OrderRow, None, session).user_id == "ada"
