import re
from html import unescape

import boto3
import pytest
import requests


@pytest.fixture
def user(browser):
    return sign_up(browser, "first@example.com")


def sign_up(browser, email):
    browser.post("/sign-up", data={"email": email})
    with browser.session_transaction() as session:
        return session["user"]


def checkout(browser, key, quantity=1):
    return browser.post(f"/buy/{key}", data={"quantity": quantity}).location


def words(response):
    """What a visitor reads."""
    main = re.search(r"<main>(.*)</main>", response.text, re.DOTALL)[1]
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", main)).split())


def credits(browser):
    return int(re.search(r"(\d+) credits? left", words(browser.get("/billing")))[1])


def slogan(browser, topic, form_id="f1"):
    return browser.post("/slogans", data={"topic": topic, "form_id": form_id})


def redeem(browser, code="friend"):
    return browser.post("/partner", data={"code": code}, follow_redirects=True)


def subscriptions(billhook):
    return billhook.stripe.v1.subscriptions.list().data


def refund(billhook, user, **amount):
    order = billhook.billing.orders(user)[0]
    billhook.stripe.v1.refunds.create({"payment_intent": order.payment_intent_id, **amount})
    billhook.settle()


def mails():
    return boto3.client("ses").get_send_quota()["SentLast24Hours"]


def test_a_subscriber_sees_their_plan_card_next_charge_and_invoices(billhook, browser, user):
    assert "$12.00 a seat each month, after 14 days free" in words(browser.get("/"))
    assert browser.get("/reports").status_code == 403

    success = billhook.pay(checkout(browser, "pro_monthly", 3), settle=False)
    assert "You have Pro, with 3 seats" in words(browser.get(success))
    assert "Seats: 3" in words(browser.get("/reports"))
    page = words(browser.get("/billing"))
    assert re.search(
        r"Pro, 3 seats Your free trial runs until (.+?)\. Next charge: \$36.00 on \1", page
    )
    assert "Payment method: Visa ending in 4242" in page
    assert "50 credits left" in page

    billhook.advance(days=15)
    page = browser.get("/billing")
    assert "$36.00 Paid" in words(page)
    invoice = re.search(r'href="(/invoices/\w+)"', page.text)[1]
    assert browser.get(invoice).status_code == 302
    assert "/portal/" in browser.post("/portal").location

    sign_up(browser, "second@example.com")
    assert [browser.get(url).status_code for url in (success, invoice)] == [404, 404]


def test_two_tabs_make_one_customer_and_one_subscription(billhook, browser, user):
    first, second = (checkout(browser, "pro_monthly", seats) for seats in (1, 2))
    billhook.pay(second, settle=False)
    with pytest.raises(ValueError, match="expired"):
        billhook.pay(first, settle=False)
    assert "You already have Pro" in words(browser.post("/buy/pro_monthly"))
    assert len(billhook.stripe.v1.customers.list().data) == len(subscriptions(billhook)) == 1


def test_a_lifetime_deal_is_paid_once_and_lasts_until_it_is_refunded(billhook, browser, user):
    success = billhook.pay(checkout(browser, "lifetime"), settle=False)
    assert browser.post("/buy/lifetime").status_code == 409
    assert "Thank you! Pro for life, for $299.00: Paid." in words(browser.get(success))
    billhook.advance(days=400)
    assert browser.get("/reports").status_code == 200

    refund(billhook, user)
    assert browser.get("/reports").status_code == 403
    assert "Your order Pro for life, for $299.00: Refunded." in words(browser.get(success))
    assert "$299.00 Refunded" in words(browser.get("/billing"))


def test_the_partner_code_works_at_once_and_once_and_ends_by_itself(billhook, browser, user):
    assert "Free, as our partner" in words(redeem(browser))
    assert browser.get("/reports").status_code == 200
    redeem(browser)
    assert len(subscriptions(billhook)) == 1

    billhook.advance(days=366)
    assert browser.get("/reports").status_code == 403
    assert {invoice.total for invoice in billhook.billing.invoices(user)} == {0}
    assert "You have had your free year" in words(redeem(browser))
    assert subscriptions(billhook) == []


def test_a_subscriber_is_told_that_their_subscription_would_go_on_charging(billhook, browser, user):
    billhook.pay(checkout(browser, "pro_monthly"))
    [paid] = subscriptions(billhook)
    assert "or it would go on charging" in words(browser.post("/buy/lifetime"))
    assert "It goes on charging until you cancel it" in words(redeem(browser))

    billhook.stripe.v1.subscriptions.update(paid.id, {"cancel_at_period_end": True})
    billhook.pay(checkout(browser, "lifetime"))
    page = words(browser.get("/billing"))
    assert "Pro for life" in page
    assert "charg" not in page


def test_a_failed_renewal_is_said_in_plain_words_with_a_way_to_pay(billhook, browser, user):
    billhook.pay(checkout(browser, "pro_monthly"))
    billhook.decline_renewals(billhook.billing.user(user).customer_id)
    billhook.advance(days=18)
    assert mails() == 2
    assert browser.get("/reports").status_code == 200
    page = browser.get("/billing")
    assert "Your payment of $12.00 did not go through. Pay now" in words(page)
    assert "past_due" not in page.text

    requests.post(re.search(r'href="(.+)">Pay now', page.text)[1], {"outcome": "paid"}, timeout=30)
    billhook.advance(days=7)
    assert mails() == 2
    assert "did not go through" not in words(browser.get("/billing"))


def test_one_who_cancels_is_told_the_last_day_and_offered_no_second_trial(billhook, browser, user):
    success = billhook.pay(checkout(browser, "pro_monthly"))
    [first] = subscriptions(billhook)
    billhook.stripe.v1.subscriptions.update(first.id, {"cancel_at_period_end": True})
    page = words(browser.get("/billing"))
    assert re.search(r"It ends on \d+ [A-Z][a-z]+ \d{4}\.", page)
    assert "Next charge" not in page

    billhook.advance(days=15)
    assert browser.get("/reports").status_code == 403
    assert "no longer running" in words(browser.get(success))
    assert "$12.00 a seat each month, starting today" in words(browser.get("/"))
    billhook.pay(checkout(browser, "pro_monthly"))
    assert billhook.billing.invoices(user)[0].amount_paid == 1200


def test_the_success_page_says_that_a_subscription_was_refunded(billhook, browser, user):
    success = billhook.pay(checkout(browser, "pro_monthly"))
    billhook.advance(days=15)
    [charge] = billhook.stripe.v1.charges.list().data
    billhook.stripe.v1.refunds.create({"charge": charge.id})
    billhook.settle()
    assert "Your last payment, of $12.00: Refunded." in words(browser.get(success))


def subscribe(billhook, browser, key, seats=1):
    """Subscribe, and pass the trial."""
    billhook.pay(checkout(browser, key, seats))
    billhook.advance(days=15)


def test_an_upgrade_costs_what_its_preview_says_and_begins_at_once(billhook, browser, user):
    subscribe(billhook, browser, "pro_monthly", 2)
    assert "Switch to Team" in words(browser.get("/"))
    preview = words(browser.get("/change/team_monthly?quantity=2"))
    assert "Pro, 2 seats" in words(browser.get("/billing"))
    page = browser.post("/change/team_monthly", data={"quantity": 2}, follow_redirects=True)
    assert "Team, 2 seats" in words(page)
    paid = billhook.stripe.v1.charges.list().data[0].amount / 100
    assert float(re.search(r"You pay \$([\d.]+) on", preview)[1]) == pytest.approx(paid, abs=0.01)
    assert "Seats: 2" in words(browser.get("/reports"))


def test_an_upgrade_that_is_declined_leads_to_its_invoice(billhook, browser, user):
    subscribe(billhook, browser, "pro_monthly")
    billhook.decline_renewals(billhook.billing.user(user).customer_id)
    pay_url = browser.post("/change/team_monthly").location
    assert "Pro, 1 seat" in words(browser.get("/billing"))
    requests.post(pay_url, {"outcome": "paid"}, timeout=30)
    assert "Team, 1 seat" in words(browser.get("/billing"))


def test_a_downgrade_and_a_cancellation_wait_and_can_be_taken_back(billhook, browser, user):
    subscribe(billhook, browser, "team_monthly")
    assert "You pay $12.00 on" in words(browser.get("/change/pro_monthly"))
    page = words(browser.post("/change/pro_monthly", follow_redirects=True))
    assert re.search(r"It changes to Pro with 1 seat on (.+?)\. .*Next charge: \$12.00 on \1", page)
    assert "It changes" not in words(browser.post("/change/team_monthly", follow_redirects=True))

    assert "You keep Team until" in words(browser.get("/cancel"))
    assert "It ends on" in words(browser.post("/cancel", follow_redirects=True))
    assert "Next charge: $30.00" in words(browser.post("/resume", follow_redirects=True))


def test_without_a_subscription_there_is_nothing_to_change(browser, user):
    assert "no subscription to change" in words(browser.get("/change/team_monthly"))


@pytest.mark.parametrize(
    ("key", "buttons"),
    [
        ("pro_monthly", ["Change seats", "Switch to Team", "Buy"]),
        ("lifetime", ["Subscribe", "Buy"]),
    ],
)
def test_the_pricing_page_offers_an_owner_only_what_they_can_do(
    billhook, browser, user, key, buttons
):
    billhook.pay(checkout(browser, key))
    assert re.findall(r"<button >(.+?)</button>", browser.get("/").text) == buttons


def test_after_a_bounced_debit_there_is_no_plan_and_a_card_can_buy_it(billhook, browser, user):
    subscribe(billhook, browser, "pro_monthly")
    billhook.stripe.v1.subscriptions.cancel(subscriptions(billhook)[0].id)
    billhook.pay(checkout(browser, "pro_monthly"), "processing")
    billhook.bounce(subscriptions(billhook)[0].latest_invoice)
    assert browser.get("/reports").status_code == 403
    assert "It is not running. Subscribe again" in words(browser.get("/billing"))
    billhook.pay(checkout(browser, "pro_monthly"))
    assert (browser.get("/reports").status_code, len(subscriptions(billhook))) == (200, 1)


def test_a_credit_and_two_unpaid_invoices_are_said_in_a_customers_words(billhook, browser, user):
    billhook.set_status_after_retries("past_due")
    subscribe(billhook, browser, "pro_monthly", 2)
    [subscription] = subscriptions(billhook)
    fewer = {"items": [{"id": subscription["items"].data[0].id, "quantity": 1}]}
    billhook.stripe.v1.subscriptions.update(
        subscription.id, fewer | {"proration_behavior": "always_invoice"}
    )
    billhook.settle()
    assert re.search(r" \$11.\d\d Credit, taken off your next", words(browser.get("/billing")))

    billhook.stripe.v1.customers.update(subscription.customer, {"balance": 0})
    billhook.decline_renewals(subscription.customer)
    billhook.advance(days=63)
    assert "you owe $24.00 in all" in words(browser.get("/billing"))


def test_a_poem_is_charged_by_the_lines_that_were_written(billhook, browser, user):
    billhook.billing.top_up(user, "credits", 3, key="gift")
    assert "At night, Tea again." in words(browser.post("/poems", data={"topic": "Tea"}))
    assert credits(browser) == 3

    with browser.post("/poems", data={"topic": "Jam"}) as stream:
        next(chunk for chunk in stream.response if b"Morning" in chunk)
    assert credits(browser) == 2
    assert "You have only 2 credits left" in words(browser.post("/poems", data={"topic": "Ink"}))


def test_credits_that_are_owed_after_a_refund_are_shown(billhook, browser, user):
    billhook.pay(checkout(browser, "credits", 2))
    assert billhook.billing.spend(user, "credits", 203, key="all")
    refund(billhook, user)
    success = billhook.pay(checkout(browser, "credits"))
    for page in (browser.get(success), browser.get("/billing"), slogan(browser, "Tea")):
        assert "so you owe 100 credits" in words(page)


@pytest.mark.parametrize("leave", ["/sign-out", "/sign-up"])
def test_nothing_of_a_user_stays_in_a_browser_that_they_have_left(browser, user, leave):
    assert browser.get("/billing").headers["Cache-Control"] == "no-store"
    copied = browser.get_cookie("session").value
    browser.post(leave, data={"email": "second@example.com"})
    browser.set_cookie("session", copied)
    assert browser.get("/billing").location == "/"
    assert user not in browser.get("/").text


def test_a_phone_is_told_to_draw_the_pages_at_its_own_width(browser):
    assert 'name="viewport" content="width=device-width' in browser.get("/").text


def test_credits_are_spent_once_for_a_form_and_never_past_the_last(browser, user):
    assert "Tea: you will" in words(slogan(browser, "Tea"))
    slogan(browser, "Tea")
    assert credits(browser) == 2
    slogan(browser, "Jam"), slogan(browser, "Tea", "f2")
    refused = slogan(browser, "Ink")
    assert refused.status_code == 402
    assert "You have no credits left" in words(refused)


def test_a_pack_comes_once_and_goes_with_the_money(billhook, browser, user):
    success = billhook.pay(checkout(browser, "credits", 2))
    assert "100 credits, for $10.00: Paid." in words(browser.get(success))
    assert credits(browser) == 203

    refund(billhook, user, amount=500)
    assert credits(browser) == 103
    assert "Paid, $5.00 refunded" in words(browser.get(success))

    [order] = billhook.billing.orders(user)
    billhook.dispute(order.id, "lost")
    assert credits(browser) == 3
    billhook.dispute(order.id, "won")
    assert credits(browser) == 103


@pytest.mark.parametrize("seats", ["0", "101", "1.5", "many", ""])
def test_a_wrong_seat_count_gets_a_page_that_says_so(browser, user, seats):
    page = browser.post("/buy/pro_monthly", data={"quantity": seats})
    assert page.status_code == 400
    assert "from 1 to 100" in words(page)


def test_a_wrong_code_gets_a_page_that_says_so(billhook, browser, user):
    assert "That is not the partner code" in words(redeem(browser, "guess"))
    assert subscriptions(billhook) == []


def test_checkout_has_a_way_back_and_the_shop_a_way_out(billhook, browser, user):
    checkout(browser, "credits")
    [session] = billhook.stripe.v1.checkout.sessions.list().data
    assert "Pricing" in words(browser.get(session.cancel_url))
    browser.post("/sign-out")
    assert browser.get("/billing").location == "/"
