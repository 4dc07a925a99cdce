"""The pages that stand in for Stripe's."""

import re

import pytest
import requests

DAY = 86_400
NASTY = '"><script>alert(1)</script>{title}'


def read(url):
    return requests.get(url, timeout=30).text


@pytest.fixture
def visit(shop):
    """Opens a subscriber's portal. Gives its URL, and a function that chooses a plan and seats."""

    def visit(subscription, **more):
        url = shop.v1.billing_portal.sessions.create(
            {"customer": subscription.customer, **more}
        ).url
        item = subscription["items"].data[0].id

        def choose(action, confirm="yes", **chosen):
            form = {f"{name}.{item}": value for name, value in chosen.items()}
            return shop.press(url, **form, **{subscription.id: action}, confirm=confirm)

        return url, choose

    return visit


def test_an_invoices_link_leads_to_a_page_on_which_it_is_paid_once(account, shop):
    subscription = shop.subscribe(card=None, trial_period_days=1)
    account.advance(DAY)
    url = shop.now(subscription).latest_invoice.hosted_invoice_url
    assert "Due: 10.00 USD" in read(url)
    assert shop.press(url, outcome="declined").status_code == 402
    assert shop.now(subscription).status == "past_due"
    for _ in range(2):
        assert "This invoice is paid" in shop.press(url, outcome="paid").text
    assert shop.now(subscription).status == "active"
    assert [each.status for each in shop.v1.charges.list()] == ["succeeded", "failed"]


def test_a_void_or_unknown_invoice_cannot_be_paid(shop):
    url = shop.v1.invoices.void_invoice(shop.invoice().id).hosted_invoice_url
    assert "was withdrawn" in shop.press(url, outcome="paid").text
    assert shop.press(url.replace("test_", "other_"), outcome="paid").status_code == 404
    assert shop.v1.charges.list().data == []


def test_the_portal_changes_the_plan_and_seats_and_charges_the_difference(shop, visit):
    subscription, team = shop.subscribe(), shop.price(2500, name="Team")
    archived = shop.price(1, active=False)
    url, choose = visit(subscription)
    assert re.findall(r'value="price_\w+"[^>]*>(\w+)', read(url)) == ["Pro", "Team"]
    for wrong in ({"price": archived}, {"quantity": "0"}, {"quantity": "²"}, {"quantity": "-1"}):
        assert choose("change", **wrong).status_code == 400
    for _ in range(2):
        assert choose("change", price=team, quantity="2").status_code == 303
    assert shop.billed(subscription) == [("paid", 1000), ("paid", 4000)]


def test_the_portal_defers_a_downgrade_and_a_cancellation_drops_it(account, shop, visit):
    stays, leaves, cheap = shop.subscribe(), shop.subscribe(), shop.price(400, name="Basic")
    for subscription in (stays, leaves):
        url, choose = visit(subscription)
        choose("change_at_period_end", price=cheap)
        assert "From 2027-02-15: 1 \N{MULTIPLICATION SIGN} Basic" in read(url)
    choose("cancel_at_period_end")
    account.advance(31 * DAY)
    assert shop.billed(stays) == [("paid", 1000), ("paid", 400)]
    assert (shop.now(leaves).status, shop.billed(leaves)) == ("canceled", [("paid", 1000)])


def test_the_portal_shows_what_a_change_costs_before_it_is_confirmed(shop, visit):
    subscription = shop.subscribe()
    url, choose = visit(subscription)
    page = choose("change", confirm=None, quantity="999").text
    assert "Due today: 9,980.00 USD" in page
    assert "Your next payment is 9,990.00 USD, on 2027-02-15." in page
    assert shop.billed(subscription) == [("paid", 1000)]
    repeated = dict(re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', page))
    shop.press(url, **repeated, confirm="yes")
    assert shop.billed(subscription)[-1] == ("paid", 998_000)


def test_a_downgrades_credit_is_called_credit(shop, visit):
    subscription, cheap = shop.subscribe(4000), shop.price(400)
    _, choose = visit(subscription)
    assert "next invoices: 36.00 USD" in choose("change", confirm=None, price=cheap).text
    choose("change", price=cheap)
    assert "36.00 USD of credit" in read(shop.now(subscription).latest_invoice.hosted_invoice_url)


def test_the_portal_names_the_whole_sum_that_is_owed(account, api_url, shop, visit):
    subscription = shop.subscribe()
    for _ in range(2):
        account.renew(subscription.id, paid=False)
    page = read(visit(subscription, return_url="http://127.0.0.1:1/billing")[0])
    assert ("You owe 20.00 USD" in page, "past_due" in page) == (True, False)
    invoice = read(api_url + re.search(r'href="(/invoice/.*?)"', page)[1])
    assert 'href="http://127.0.0.1:1/billing"' in invoice


@pytest.mark.parametrize(
    ("waits", "statuses"), [([300], [410]), ([299, 3599, 3600, 0], [200, 200, 410, 410])]
)
def test_a_portal_link_expires(clock, shop, visit, waits, statuses):
    subscription = shop.subscribe()
    url, choose = visit(subscription)
    for wait, status in zip(waits, statuses, strict=True):
        clock.now += wait
        assert requests.get(url, timeout=30).status_code == status
    choose("cancel")
    assert shop.now(subscription).status == "active"


def test_an_expired_checkout_leads_back_to_the_shop(shop):
    session = shop.session()
    shop.v1.checkout.sessions.expire(session.id)
    page = read(session.url)
    assert ("you were not charged" in page, 'href="http://127.0.0.1:1/"' in page) == (True, True)


def test_checkout_and_the_first_invoice_name_the_trial(shop):
    session = shop.session(subscription_data={"trial_period_days": 14})
    assert "free until 2027-01-29" in read(session.url)
    assert "free trial, until 2027-01-29" in read(shop.pay(session).invoice.hosted_invoice_url)


def test_an_invoice_whose_debit_is_under_way_cannot_be_paid_again(account, shop):
    subscription = shop.subscribe()
    account.use_debit(subscription.customer)
    url = shop.v1.invoices.retrieve(account.renew(subscription.id)).hosted_invoice_url
    assert "is processing" in shop.press(url, outcome="paid").text


def test_the_portal_changes_the_card_that_pays(account, shop, visit):
    subscription = shop.pay(shop.session()).subscription
    url, choose = visit(subscription)
    shop.press(url, card="chargeCustomerFail")
    assert "ends in 0341" in read(url)
    assert "declined" in choose("change", quantity="2").text
    account.advance(31 * DAY)
    assert shop.now(subscription).status == "past_due"
    shop.press(url, card="mastercard")
    account.advance(3 * DAY)
    assert shop.billed(subscription) == [("paid", 1000)] * 2


def test_a_portal_flow_proposes_its_change_and_then_leads_back(shop, visit):
    subscription, team = shop.subscribe(), shop.price(2500)
    items = [{"id": subscription["items"].data[0].id, "price": team}]
    flow = {
        "type": "subscription_update_confirm",
        "subscription_update_confirm": {"subscription": subscription.id, "items": items},
        "after_completion": {"type": "redirect", "redirect": {"return_url": "http://127.0.0.1:1/"}},
    }
    url, choose = visit(subscription, flow_data=flow)
    assert f'value="{team}" selected' in read(url)
    assert choose("change", price=team).headers["Location"] == "http://127.0.0.1:1/"


def test_a_buyer_chooses_a_quantity_within_its_limits(shop):
    line = {
        "price": shop.price(),
        "quantity": 1,
        "adjustable_quantity": {"enabled": True, "maximum": 5},
    }
    session = shop.session(line_items=[line], expand=["line_items"])
    id = session.line_items.data[0].id
    assert [shop.press(session.url, **{id: n}).status_code for n in ("6", "x", "5")] == [
        400,
        400,
        200,
    ]
    assert shop.pay(session).invoice.amount_paid == 5000


def test_an_apps_text_stays_text_on_every_page(shop, visit):
    price = shop.price(name=NASTY)
    subscription = shop.subscribe(items=[{"price": price}])
    shop.v1.invoice_items.create(
        {"customer": subscription.customer, "amount": 1, "description": NASTY}
    )
    draft = {
        "customer": subscription.customer,
        "pending_invoice_items_behavior": "include",
        "number": NASTY,
    }
    invoice = shop.v1.invoices.finalize_invoice(shop.v1.invoices.create(draft).id)
    for url in (shop.session(price).url, visit(subscription)[0], invoice.hosted_invoice_url):
        page = read(url)
        assert ("&lt;script&gt;" in page, "<script>" in page) == (True, False)
