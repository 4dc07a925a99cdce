"""A fault at every request of every call. Calling again must end as one undisturbed call does."""

import itertools
import json
import threading
from contextlib import suppress

import pytest
import stripe

from tests.selling.shop import USER, Shop

WITH_EXTRA = {"line_items": [{"price": "extra", "quantity": 1}]}


def stranger(shop):
    pass


def browsing(shop):
    shop.checkout("basic")


def subscriber(shop):
    shop.subscribe("pro", **WITH_EXTRA)
    shop.pass_days(15)


def leaving(shop):
    shop.account.portal_cancel(shop.subscribe("pro")["id"])
    shop.pass_days(15)


def downgrading(shop):
    subscriber(shop)
    shop.seller.change(USER, "basic")


def declined(shop):
    subscriber(shop)
    shop.decline()
    shop.seller.change(USER, "team")


def bounced(shop):
    invoice = shop.subscribe("pro", outcome="processing")["latest_invoice"]
    shop.account.settle_debit(invoice, paid=False)


def granted(shop):
    shop.seller.grant(USER, "pro", days=40)


def buy(shop):
    session = shop.checkout("pro", customer_email="a@example.com")
    assert shop.payable == [session.id]


CALLS = {
    "customer_id": (stranger, lambda shop: shop.seller.customer_id(USER, name="A")),
    "first checkout": (stranger, buy),
    "second checkout": (browsing, buy),
    "checkout after a bounce": (bounced, buy),
    "portal": (stranger, lambda shop: shop.seller.portal(USER)),
    "grant": (granted, lambda shop: shop.seller.grant(USER, "pro", days=40, quantity=3)),
    "overview": (downgrading, lambda shop: shop.seller.overview(USER)),
    "prices": (subscriber, lambda shop: shop.seller.prices(USER)),
    "preview": (subscriber, lambda shop: shop.seller.preview_change(USER, "team")),
    "upgrade": (downgrading, lambda shop: shop.seller.change(USER, "team")),
    "yearly": (leaving, lambda shop: shop.seller.change(USER, "pro_yearly")),
    "downgrade": (declined, lambda shop: shop.seller.change(USER, "basic")),
    "downgrade in place of leaving": (leaving, lambda shop: shop.seller.change(USER, "basic")),
    "cancel": (downgrading, lambda shop: shop.seller.cancel(USER)),
    "cancel now": (subscriber, lambda shop: shop.seller.cancel(USER, now=True)),
    "cancel an add-on": (subscriber, lambda shop: shop.seller.cancel(USER, "extra")),
    "resume": (leaving, lambda shop: shop.seller.resume(USER)),
}


def refusal(send):
    return json.dumps({"error": {"type": "api_error", "message": "Sorry."}}).encode(), 500, {}


def lost_reply(send):
    send()
    raise stripe.APIConnectionError("Timed out.", should_retry=True)


def outcome(shop):
    """All that the user can be billed for, now and at the next renewal."""
    shop.line.around = None
    for id in shop.payable:
        shop.account.complete_checkout(id)
    today = (len(shop.account.customers), len(shop.live), shop.held, shop.paid)
    if shop.account.customers:
        shop.pay_open_invoices()
    shop.pass_days(20)
    return today, shop.held, shop.paid


def strike_at(number, fault, struck):
    counter, lock = itertools.count(), threading.Lock()

    def around(method, path, send):
        with lock:
            is_struck = next(counter) == number
        if is_struck:
            struck.append(f"{method} {path}")
        return fault(send) if is_struck else send()

    return around


@pytest.mark.parametrize(("fault", "retries"), [(refusal, 0), (lost_reply, 0), (lost_reply, 2)])
@pytest.mark.parametrize("name", CALLS)
def test_a_fault_at_any_request_is_mended_by_calling_again(name, fault, retries):
    prepare, call = CALLS[name]
    undisturbed = Shop()
    prepare(undisturbed)
    call(undisturbed)
    expected = outcome(undisturbed)

    for number in itertools.count():
        shop, struck = Shop(retries=retries), []
        prepare(shop)
        # With retries, only a write's second try can differ from its first.
        strike = strike_at(number, fault, struck)
        shop.line.around = lambda method, path, send, strike=strike: (
            send() if retries and method == "GET" else strike(method, path, send)
        )
        with suppress(*() if retries else (stripe.APIError, stripe.APIConnectionError)):
            call(shop)
        if not struck:
            break
        if not retries:
            call(shop)
        assert outcome(shop) == expected, struck
    assert number or (retries and name == "prices")


@pytest.mark.parametrize("name", ["first checkout", "upgrade", "cancel"])
def test_a_request_that_meets_a_lock_or_the_rate_limit_is_made_again(name, shop, monkeypatch):
    monkeypatch.setattr("billhook.selling.api.time.sleep", lambda _: None)
    prepare, call = CALLS[name]
    undisturbed = Shop()
    for each in (shop, undisturbed):
        prepare(each)
    refused = threading.local()

    def every_other(method, path, send):
        refused.last = not getattr(refused, "last", False)
        error = {"error": {"type": "invalid_request_error", "code": "lock_timeout"}}
        return (json.dumps(error).encode(), 429, {}) if refused.last else send()

    shop.line.around = every_other
    for each in (shop, undisturbed):
        call(each)
    assert outcome(shop) == outcome(undisturbed)


def test_a_rate_limit_that_lasts_is_raised(shop, monkeypatch):
    waits = []
    monkeypatch.setattr("billhook.selling.api.time.sleep", waits.append)
    shop.stripe.faults.fail_next(429, times=100, path="/v1/checkout/sessions")
    with pytest.raises(stripe.RateLimitError):
        shop.checkout("pro")
    assert 0 < sum(waits) < 2
