import pytest

from billhook.formats.rows import ErasureRow
from billhook.rules import erasures
from tests.rules.given import day, invoice, subscription

ERASED = {"u_1": ErasureRow(id="digest", erased_at=day(10), last_version=0)}


@pytest.mark.parametrize(("month", "user"), [(0, None), (1, "u_1")])
def test_what_is_bought_after_an_erasure_is_a_new_users(month, user):
    assert erasures.filtered(invoice(month, user_id="u_1"), None, ERASED).user_id == user


@pytest.mark.parametrize(("status", "user"), [("active", "u_1"), ("canceled", None)])
def test_an_erased_user_who_still_pays_keeps_their_subscription(status, user):
    row = subscription(status=status, user_id="u_1")
    assert erasures.filtered(row, None, ERASED).user_id == user


def test_an_anonymous_row_stays_so_whoever_stripe_names():
    stored, read = invoice(user_id="u_1").anonymized(), invoice(user_id="u_2", metadata={"a": "b"})
    row = erasures.filtered(read, stored, {})
    assert (row.user_id, row.metadata, row.hosted_invoice_url) == (None, {}, None)
