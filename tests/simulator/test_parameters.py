"""Which parameters are accepted, and which are refused."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import stripe
from werkzeug.test import Client

from billhook.simulator.api import resources


def refusal(call, *args, **params):
    with pytest.raises(stripe.InvalidRequestError) as raised:
        call(*args, **params)
    return raised.value


@pytest.mark.parametrize(
    "params",
    [
        {"allow_promotion_codes": True},
        {"automatic_tax": {"enabled": True}, "customer_update": {"address": "auto"}},
        {
            "tax_id_collection": {"enabled": True},
            "customer_update": {"name": "auto", "address": "auto"},
        },
        {"discounts": [{"coupon": "WELCOME"}]},
        {"billing_address_collection": "required"},
        {"customer_update": {"address": "auto", "name": "auto"}},
        {"locale": "de"},
        {"payment_method_collection": "if_required"},
        {"consent_collection": {"terms_of_service": "required"}},
        {"custom_text": {"submit": {"message": "Thanks"}}},
        {"allowed_payment_method_types": ["card", "sepa_debit"]},
        {"subscription_data": {"description": "Team", "billing_mode": {"type": "flexible"}}},
        {"managed_payments": {"enabled": False}},
        {"metadata": {"transfer_data": "only a key"}},
    ],
    ids=lambda params: next(iter(params)),
)
def test_an_ordinary_checkout_parameter_is_accepted(shop, params):
    shop.coupon(id="WELCOME", percent_off=10)
    assert shop.pay(shop.session(customer=shop.customer(None), **params)).status == "complete"


def test_a_harmless_parameter_comes_back_with_its_type(shop):
    session = shop.session(
        locale="de", allow_promotion_codes=True, tax_id_collection={"enabled": True}
    )
    assert (session.locale, session.allow_promotion_codes) == ("de", True)
    assert session.tax_id_collection.enabled is True
    customer = shop.v1.customers.create({"address": {"postal_code": "01234"}, "phone": "1"})
    assert (customer.address.postal_code, customer.phone) == ("01234", "1")


@pytest.mark.parametrize(
    ("params", "param", "code"),
    [
        ({"alow_promotion_codes": True}, "alow_promotion_codes", "parameter_unknown"),
        (
            {"subscription_data": {"trial_days": 7}},
            "subscription_data[trial_days]",
            "parameter_unknown",
        ),
        ({"discounts": [{"cupon": "a"}]}, "discounts[0][cupon]", "parameter_unknown"),
        ({"payment_method_types": ["card"]}, "payment_method_types", "parameter_unknown"),
        ({"max_network_retries": 2}, "max_network_retries", "parameter_unknown"),
        (
            {"tax_id_collection": {"required": "never"}},
            "tax_id_collection[enabled]",
            "parameter_missing",
        ),
        ({"expires_at": "soon"}, "expires_at", "parameter_invalid_integer"),
        ({"expires_at": 1}, "expires_at", None),
        ({"billing_address_collection": "always"}, "billing_address_collection", None),
        ({"allow_promotion_codes": "yes"}, "allow_promotion_codes", None),
        ({"discounts": {"coupon": "a"}}, "discounts", None),
        ({"customer_update": {"name": "auto"}}, "customer_update", None),
        ({"allow_promotion_codes": True, "discounts": [{"coupon": "a"}]}, "discounts", None),
    ],
)
def test_a_wrong_parameter_is_refused_by_its_name(account, shop, params, param, code):
    refused = refusal(shop.session, **params)
    assert (refused.param, refused.code) == (param, code)
    assert account.sessions == {}


def test_what_moves_money_and_is_not_played_is_refused(shop):
    price, tier = shop.price(), {"up_to": "inf", "unit_amount": 1}
    subscription, rate = shop.subscribe(), {"shipping_rate": "shr_1"}
    for call, params, param in [
        (shop.session, {"shipping_options": [rate]}, "shipping_options"),
        (shop.session, {"optional_items": [{"price": price, "quantity": 1}]}, "optional_items"),
        (
            shop.session,
            {"subscription_data": {"application_fee_percent": 5}},
            "subscription_data[application_fee_percent]",
        ),
        (shop.price, {"tiers": [tier]}, "tiers"),
        (shop.price, {"unit_amount": None, "unit_amount_decimal": "0.5"}, "unit_amount_decimal"),
        (shop.customer, {"tax_exempt": "exempt"}, "tax_exempt"),
        (
            shop.subscribe,
            {"items": [{"price": price, "discounts": [{"coupon": "a"}]}]},
            "items[0][discounts]",
        ),
        (shop.subscribe, {"billing_thresholds": {"amount_gte": 100}}, "billing_thresholds"),
        (
            lambda **given: shop.v1.invoices.pay(subscription.latest_invoice, given),
            {"forgive": True},
            "forgive",
        ),
    ]:
        refused = refusal(call, **params)
        assert (refused.param, "not simulated" in refused.user_message) == (param, True)


@pytest.mark.parametrize(
    "body", [b"", b"expand[0][a]=1", b"metadata=x", b"\xff=\xff", b"items[0]="]
)
def test_no_write_fails_on_a_bare_or_broken_request(sim, body):
    headers = {"Authorization": f"Bearer {sim.api_key}"}
    for route in resources.ROUTES:
        method, path = route.replace("<id>", "x_1").split()
        answer = Client(sim).open(path, method=method, headers=headers, data=body)
        assert answer.status_code in (200, 400, 404), route


def test_a_repeated_key_gets_the_first_answer_for_a_day(account, sdk):
    def create():
        return sdk.v1.customers.create({"name": "A"}, {"idempotency_key": "k"})

    first, again = create(), create()
    assert (again.id, again.last_response.headers["Idempotent-Replayed"]) == (first.id, "true")
    account.advance(86_400)
    assert create().id != first.id


def test_a_key_repeats_a_decline_but_is_not_used_up_by_a_refused_request(account, sdk):
    def charge(**more):
        params = {"amount": 900, "currency": "usd", "confirm": True, **more}
        sdk.v1.payment_intents.create(params, {"idempotency_key": "k"})

    assert refusal(charge).param == "payment_method"
    for _ in range(2):
        with pytest.raises(stripe.CardError):
            charge(payment_method="pm_card_chargeDeclined")
    assert len(account.charges) == 1
    assert "255" in str(refusal(sdk.v1.customers.create, {}, {"idempotency_key": "k" * 256}))


def test_a_key_that_is_still_in_flight_is_refused(sim, api_url):
    sdk = stripe.StripeClient(sim.api_key, base_addresses={"api": api_url}, max_network_retries=0)
    stall, once = sim.faults.stall_next("/v1/customers"), {"idempotency_key": "k"}
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(sdk.v1.customers.create, {}, once)
        try:
            assert stall.reached.wait(60)
            with pytest.raises(stripe.StripeError) as refused:
                sdk.v1.customers.create({}, once)
        finally:
            stall.release()
    assert (refused.value.http_status, refused.value.error.code) == (409, "idempotency_key_in_use")
    assert sdk.v1.customers.create({}, once).id == first.result().id


def test_a_search_by_name_says_that_it_is_not_simulated(sdk):
    assert "not simulated" in str(refusal(sdk.v1.customers.search, {"query": "name:'A'"}))


def test_a_search_by_metadata_ignores_case_and_finds_a_customer_only_after_a_minute(sdk, clock):
    made = sdk.v1.customers.create({"metadata": {"team": 'The "A" \\ team'}})
    sdk.v1.customers.create({"metadata": {"team": "The"}})
    query = {"query": r'metadata["team"]:"the \"a\" \\ TEAM"'}
    assert sdk.v1.customers.search(query).data == []
    clock.now += 60
    assert [each.id for each in sdk.v1.customers.search(query).auto_paging_iter()] == [made.id]
