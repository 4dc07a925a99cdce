"""What only the real `Billing` does. The rest is in the suite that it shares with its double."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from billhook import (
    AlreadyOwned,
    BillhookError,
    Billing,
    CheckoutUnavailable,
    InvalidSetting,
    Seller,
)
from billhook.formats.schema import user_list
from billhook.store.table import address


def test_a_list_says_so_while_its_index_is_being_built(hook):
    def refuse(**_):
        message = "Cannot read from backfilling global secondary index: by_user"
        error = {"Error": {"Code": "ValidationException", "Message": message}}
        return SimpleNamespace(status_code=400), error

    hook.billing._table.client.meta.events.register("before-call.*.Query", refuse)
    with pytest.raises(BillhookError, match="by_user is not ready"):
        hook.billing.invoices("u_1")
    assert not hook.billing.user("u_1")


def test_an_app_gets_its_own_write_and_fresh_links_before_any_webhook(hook):
    signup = hook.account.subscribe(metadata={"user_id": "u_1"})
    hook.play()
    stale = hook.billing.invoice(signup.invoice)
    hook.account.update_subscription(signup.subscription, quantity=7)

    assert hook.billing.sync_user("u_1").quantity("pro") == 7
    assert hook.billing.user("u_1").quantity("pro") == 7
    assert hook.billing.sync_invoice(signup.invoice).hosted_invoice_url != stale.hosted_invoice_url

    hook.stripe.faults.fail_next(500)
    with pytest.raises(CheckoutUnavailable, match=r"user cannot .*stripe_unavailable"):
        hook.billing.sync_user("u_1")
    first_release = {"result": None, "error": "not_found"}
    hook.pipeline.emulator.functions[hook.deployment.checkout_function] = lambda *_: first_release
    with pytest.raises(CheckoutUnavailable, match="not_found"):
        hook.billing.sync_invoice(signup.invoice)


def test_a_list_reads_only_what_it_shows_and_never_another_users_row(hook):
    sessions = []
    for user_id in ("u_1", "u_1", "u_1", "u_2"):
        sessions.append(hook.account.checkout(reference=user_id))
        hook.clock.skip(seconds=2)
    hook.play()
    read = []
    hook.billing._table.client.meta.events.register(
        "provide-client-params.*.BatchGetItem",
        lambda params, **_: read.extend(
            *(each["Keys"] for each in params["RequestItems"].values())
        ),
    )
    assert ([order.id for order in hook.billing.orders("u_1", limit=1)], len(read)) == (
        sessions[2:3],
        1,
    )

    # As while the index has not yet followed a row to its new user.
    hook.client("dynamodb").update_item(
        TableName=hook.deployment.state_table,
        Key=address(f"order#-#{sessions[3]}"),
        UpdateExpression="SET user_key = :list",
        ExpressionAttributeValues={":list": {"S": user_list("order", None, "u_1")}},
    )
    assert [order.id for order in hook.billing.orders("u_1", limit=2)] == sessions[2:0:-1]


@pytest.mark.parametrize("plans", [["pro"], {"pro": None}, {"pro": [1]}, {1: ["pro"]}, "pro"])
def test_malformed_plans_are_refused_by_name(plans):
    with pytest.raises(InvalidSetting, match=r"^plans.*\. Use "):
        Billing("state", plans=plans)


def test_the_manuals_checkout_gives_its_user_the_plan(billhook):
    page = (Path(__file__).parents[2] / "docs/selling.md").read_text()
    [code] = re.findall(r"```python\n(seller = .*?)```", page, re.DOTALL)
    terms = {"currency": "usd", "unit_amount": 900, "recurring": {"interval": "month"}}
    billhook.stripe.v1.prices.create(
        {"lookup_key": "pro_monthly", "product_data": {"name": "Pro"}, **terms}
    )
    names = {"Seller": Seller, "AlreadyOwned": AlreadyOwned, "billing": billhook.billing}
    names |= {"StripeClient": lambda _: billhook.stripe, "api_key": None, "user_id": "u_42"}
    names |= {"thanks": "https://example.com/{CHECKOUT_SESSION_ID}", "home": "https://example.com"}
    exec(code, names)
    session = billhook.stripe.v1.checkout.sessions.list().data[0]

    assert names["url"] == session.url
    assert billhook.billing.sync_checkout(session.id, expected_user="u_42").state == "open"
    billhook.pay(session)
    assert billhook.billing.user("u_42").has("pro_monthly")
    exec(code, names)
    assert "portal" in names["url"]
