"""What the example promises beyond its own tests, which use only the public fixture."""

import re
from pathlib import Path
from pkgutil import resolve_name

import boto3
import pytest

from shop import CHANGES

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def visitor(billhook):
    billhook.configure(catalog=EXAMPLES / "shop/catalog.json")
    visitor = resolve_name("shop.local:create_app")().test_client()
    visitor.post("/sign-up", data={"email": "payer@example.com"})
    return visitor


def test_the_shop_stores_nothing_of_what_is_bought_or_spent(billhook, visitor):
    for key in ("credits", "pro_monthly"):
        billhook.pay(visitor.post(f"/buy/{key}").location)
    assert visitor.post("/slogans", data={"topic": "Tea", "form_id": "1"}).status_code == 200
    rows = resolve_name("shop.store:table").scan()["Items"]
    assert sorted(row["item"].partition("#")[0] for row in rows) == ["account", "session"]


def test_each_page_says_so_when_stripe_fails_and_signing_in_and_access_go_on(billhook, visitor):
    success = billhook.pay(visitor.post("/buy/pro_monthly").location)
    billhook._simulated.faults.outage = 503
    pages = [visitor.get(url) for url in ("/cancel", "/billing")]
    pages += [visitor.post(url, data={"code": "friend"}) for url in ("/buy/credits", "/partner")]
    for page in (*pages, visitor.post("/portal")):
        assert page.status_code == 503
        assert "The shop or its payment provider has a fault" in page.text
    visitor.post("/sign-out")
    assert "Sign up or in" in visitor.get("/").text
    signed_in = visitor.post("/sign-up", data={"email": "payer@example.com"}, follow_redirects=True)
    assert (signed_in.status_code, "cannot be shown just now" in signed_in.text) == (200, True)
    assert [visitor.get(url).status_code for url in ("/reports", "/slogans")] == [200, 200]
    billhook._simulated.faults.outage = None
    assert "Thank you" in visitor.get(success).text


def test_the_home_page_says_so_when_stripe_hangs(billhook, visitor, monkeypatch):
    client = resolve_name("shop.billing:stripe")._requestor._client
    assert client._timeout <= 10
    monkeypatch.setattr(client, "_timeout", 0.5)
    stall = billhook._simulated.faults.stall_next("/v1/prices")
    try:
        assert "The prices cannot be shown just now" in visitor.get("/").text
    finally:
        stall.release()


def test_a_bank_debit_is_called_pending_and_is_not_taken_twice(billhook, visitor):
    account = billhook._simulated.platform
    session = visitor.post("/buy/lifetime").location.rpartition("/")[2]
    account.complete_checkout(session, "processing")
    assert "waiting for your bank" in visitor.get(account.success_url(session)).text
    assert visitor.post("/buy/lifetime").status_code == 409
    account.settle_checkout(session, paid=False)
    billhook.settle()
    assert "did not go through" in visitor.get(account.success_url(session)).text


def test_the_run_script_sends_the_handler_what_the_stack_sends():
    routes = re.findall(r"--on (\S+)=shop.billing:remind", (EXAMPLES / "run").read_text())
    assert ",".join(routes).split(",") == CHANGES


def test_only_a_renewal_that_is_really_unpaid_is_mailed_about_and_only_once(billhook):
    resolve_name("shop.local:create_app")()
    from shop import billing, store

    events = []
    billhook.on(CHANGES, lambda event, context: events.append(event))
    account = billhook._simulated.platform
    owner = {"user_id": store.sign_up("payer@example.com")}

    def mails():
        """Handles each change twice, and long after it was announced."""
        billhook.settle()
        assert events
        for event in events * 2:
            billing.remind(event, None)
        events.clear()
        return boto3.client("ses").get_send_quota()["SentLast24Hours"]

    account.subscribe(metadata=owner, outcome="declined")
    assert mails() == 0

    subscription = account.subscribe(metadata=owner).subscription
    paid_since = account.renew(subscription, paid=False)
    billhook.settle()
    account.retry_invoice(paid_since, paid=True)
    assert mails() == 0

    last = account.renew(subscription, outcome="action_required")
    assert mails() == 1

    account.cancel_subscription(subscription)
    account.retry_invoice(last, paid=False)
    assert mails() == 1
