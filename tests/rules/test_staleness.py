import pytest

from billhook.formats.claims import Claim
from billhook.rules import staleness
from billhook.rules.sales import CreditNotes
from tests.rules.given import context, invoice, subscription

BELIEVED, NEVER = "believed", None
BRIEFLY, AT_LENGTH = 2, len(staleness.RETRY_SECONDS)
"""How often a read is made again before it is believed."""


def retries(retry):
    return retry.retries if retry else BELIEVED


@pytest.mark.parametrize(
    ("stored", "read", "expected"),
    [
        ("canceled", "active", NEVER),
        ("active", "incomplete", NEVER),
        ("past_due", "active", BELIEVED),
        ("active", "novel", BELIEVED),
    ],
)
def test_a_subscription_never_goes_back_to_an_earlier_stage(stored, read, expected):
    known, found = {"sub_1": subscription(status=stored)}, [subscription(status=read)]
    assert retries(staleness.of_customer(found, known, context(), deleted=False)) == expected


def test_a_subscription_that_reads_as_live_after_its_deletion_is_read_again():
    event = context("customer.subscription.deleted", "sub_1")
    assert retries(staleness.of_customer([subscription()], {}, event, deleted=False)) == AT_LENGTH


@pytest.mark.parametrize(
    ("stored", "read", "expected"),
    [
        ({"status": "paid"}, {"status": "open"}, NEVER),
        ({"status": "uncollectible"}, {"status": "paid"}, BELIEVED),
        ({"status": "open", "attempt_count": 2}, {"status": "open", "attempt_count": 1}, NEVER),
    ],
)
def test_an_invoice_loses_no_payment_or_attempt(stored, read, expected):
    assert retries(staleness.of_invoice(invoice(**stored), invoice(**read), context())) == expected


@pytest.mark.parametrize(("attempts", "expected"), [(1, AT_LENGTH), (2, BELIEVED), (3, BELIEVED)])
def test_an_invoice_must_show_the_attempt_that_its_event_names(attempts, expected):
    event = context("invoice.payment_failed", "in_0", claim=Claim(status="open", attempt_count=2))
    read = invoice(0, "open", attempt_count=attempts)
    assert retries(staleness.of_invoice(None, read, event)) == expected


@pytest.mark.parametrize(("waited", "expected"), [(9, BRIEFLY), (10, BELIEVED)])
def test_a_thin_event_without_news_is_doubted_for_ten_seconds(waited, expected):
    event, same = context("invoice.payment_failed", "in_0", waited=waited), invoice(0, "open")
    assert retries(staleness.of_invoice(same, same, event)) == expected


@pytest.mark.parametrize(
    ("type", "state", "expected"),
    [
        ("checkout.session.completed", "open", AT_LENGTH),
        ("checkout.session.completed", "pending", BELIEVED),
        ("checkout.session.async_payment_succeeded", "pending", AT_LENGTH),
        ("refund.created", "pending", AT_LENGTH),
        ("refund.created", "paid", BELIEVED),
    ],
)
def test_an_order_must_have_got_as_far_as_its_event_implies(type, state, expected):
    assert retries(staleness.of_order(state, context(type, "cs_1"))) == expected


@pytest.mark.parametrize(("status", "expected"), [("paid", NEVER), ("open", BRIEFLY)])
def test_only_an_open_invoice_can_lose_credit(status, expected):
    stored, read = invoice(status=status, amount_credited=500), invoice(status=status)
    assert retries(staleness.of_credit(stored, read, None, context())) == expected


@pytest.mark.parametrize(
    ("type", "own_status", "listed", "expected"),
    [
        ("credit_note.created", "missing", 500, AT_LENGTH),
        ("credit_note.created", "issued", 800, AT_LENGTH),
        ("credit_note.created", "issued", 500, BELIEVED),
        ("credit_note.created", "void", 500, BELIEVED),
        ("credit_note.voided", "issued", 500, AT_LENGTH),
        ("credit_note.voided", "void", 500, BELIEVED),
    ],
)
def test_an_invoice_must_agree_with_a_list_that_shows_the_events_note(
    type, own_status, listed, expected
):
    read, notes = invoice(amount_credited=500), CreditNotes(listed, 0, own_status)
    assert retries(staleness.of_credit(None, read, notes, context(type, "in_0"))) == expected


def test_a_paid_invoice_must_show_its_first_credit_note():
    event = context("credit_note.created", "in_0", waited=60)
    assert retries(staleness.of_credit(invoice(), invoice(), None, event)) == AT_LENGTH


def test_of_several_reasons_the_one_with_the_most_retries_counts():
    brief, long, endless = (staleness.RetryLater("", each) for each in (BRIEFLY, AT_LENGTH, NEVER))
    assert staleness.longest_retry([None, brief, long]) == long
    assert staleness.longest_retry([long, endless]) == endless
