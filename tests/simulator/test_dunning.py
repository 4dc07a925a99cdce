"""How a subscription's status follows its invoices."""

import pytest

from billhook.simulator import Impossible

DAY = 86_400


@pytest.fixture
def subscription(account):
    return account.subscriptions[account.subscribe().subscription]


def statuses(account, subscription):
    return [each["status"] for each in account.invoices.naming(subscription["id"])]


@pytest.mark.parametrize("close", ["mark_uncollectible", "void_invoice"])
def test_closing_the_failed_renewal_makes_the_subscription_active(
    account, sdk, subscription, close
):
    invoice = account.renew(subscription["id"], paid=False)
    assert subscription["status"] == "past_due"
    getattr(sdk.v1.invoices, close)(invoice)
    assert subscription["status"] == "active"


def test_a_void_lets_the_unpaid_invoice_before_it_decide(account, subscription):
    older, newer = (account.renew(subscription["id"], paid=False) for _ in range(2))
    account.void_invoice(newer)
    assert subscription["status"] == "past_due"
    account.retry_invoice(older, paid=True)
    assert subscription["status"] == "active"


def test_only_the_newest_invoice_decides(account, subscription):
    oldest, older, newest = (account.renew(subscription["id"], paid=False) for _ in range(3))
    account.retry_invoice(oldest, paid=True)
    assert subscription["status"] == "past_due"
    account.retry_invoice(newest, paid=True)
    account.exhaust_retries(older)
    assert subscription["status"] == "active"


@pytest.mark.parametrize(
    ("status", "invoices"),
    [
        ("canceled", ["paid", "open"]),
        ("past_due", ["paid", "open", "open"]),
        ("unpaid", ["paid", "open", "draft"]),
    ],
)
def test_retries_end_as_the_account_is_set(account, subscription, status, invoices):
    account.after_retries = status
    account.declining.add(subscription["customer"])
    account.advance(75 * DAY)
    assert (subscription["status"], statuses(account, subscription)) == (status, invoices)


def test_an_unpaid_subscription_is_active_again_once_its_newest_draft_is_paid(
    account, sdk, subscription
):
    account.after_retries = "unpaid"
    account.exhaust_retries(account.renew(subscription["id"], paid=False))
    sdk.v1.invoices.pay(account.renew(subscription["id"]))
    assert subscription["status"] == "active"


def test_an_invoice_on_terms_is_past_due_after_its_due_date(account, shop):
    subscription = shop.subscribe(collection_method="send_invoice", days_until_due=10)
    account.advance(10 * DAY - 1)
    assert shop.now(subscription).status == "active"
    account.advance(1)
    assert shop.now(subscription).status == "past_due"


def test_a_first_debit_that_bounces_leaves_the_subscription_active(account):
    signup = account.subscribe(outcome="processing")
    account.settle_debit(signup.invoice, paid=False)
    subscription = account.subscriptions[signup.subscription]
    assert (subscription["status"], statuses(account, subscription)) == ("active", ["void"])
    with pytest.raises(Impossible, match="not processing"):
        account.settle_debit(signup.invoice, paid=True)


def test_a_later_debit_that_bounces_is_retried(account, subscription):
    invoice = account.renew(subscription["id"], outcome="processing")
    assert subscription["status"] == "active"
    account.settle_debit(invoice, paid=False)
    assert (subscription["status"], statuses(account, subscription)[-1]) == ("past_due", "open")


def test_a_renewal_looks_back_and_only_its_licensed_lines_look_ahead(account, clock):
    id = account.subscribe(prices=("pro", "metered")).subscription
    account.advance(31 * DAY)
    invoice = account.invoices[account.subscriptions[id]["latest_invoice"]]
    ended = {"start": clock.now, "end": clock.now + 31 * DAY}
    begun = {"start": ended["end"], "end": ended["end"] + 28 * DAY}
    assert [line["period"] for line in invoice["lines"]["data"]] == [begun, ended]
    assert (invoice["period_start"], invoice["period_end"]) == (ended["start"], ended["end"])


def test_cancelling_stops_the_collection_of_open_invoices(account, sdk, subscription):
    id = account.renew(subscription["id"], paid=False)
    sdk.v1.subscriptions.cancel(subscription["id"])
    stopped = sdk.v1.invoices.retrieve(id)
    assert (stopped.status, stopped.auto_advance) == ("open", False)
    assert stopped.next_payment_attempt is None


@pytest.mark.parametrize(
    ("declined", "status", "invoice"), [(False, "active", "paid"), (True, "past_due", "open")]
)
def test_a_renewal_can_be_a_draft_first(account, subscription, declined, status, invoice):
    account.draft_seconds = 3600
    if declined:
        account.declining.add(subscription["customer"])
    account.advance(31 * DAY)
    assert (subscription["status"], statuses(account, subscription)[-1]) == ("active", "draft")
    account.advance(3600)
    assert (subscription["status"], statuses(account, subscription)[-1]) == (status, invoice)
