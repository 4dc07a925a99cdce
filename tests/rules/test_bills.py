from itertools import permutations

from billhook.formats.bills import BillsRow
from billhook.rules import bills
from tests.rules.given import invoice


def after(*invoices):
    row = BillsRow(id="sub_1")
    for each in invoices:
        row = bills.with_invoices(row, [each])
    return [(each.id, each.status) for each in row.bills]


def test_the_order_in_which_an_invoice_is_read_makes_no_difference():
    statuses = enumerate(("open", "uncollectible", "paid"), 1)
    reads = [invoice(0, status, version=version) for version, status in statuses]
    assert all(after(*order) == [("in_0", "paid")] for order in permutations(reads))


def test_a_list_that_is_ahead_of_the_row_keeps_what_only_the_row_knows():
    failed = invoice(0, "open", version=2, announced=("invoice.payment_failed attempt 1",))
    row = bills.with_invoices(BillsRow(id="sub_1"), [failed, invoice(0, "void", version=0)])
    assert [(each.status, each.has_failed) for each in row.bills] == [("void", True)]


def test_a_draft_is_no_bill():
    assert after(invoice(0, "draft")) == []


def test_a_steady_payer_keeps_only_the_newest_bill():
    assert after(*map(invoice, range(12))) == [("in_11", "paid")]


def test_unpaid_bills_are_kept_with_the_last_paid_one():
    kept = after(invoice(0), invoice(1), invoice(2, "open"), invoice(3, "uncollectible"))
    assert kept == [("in_1", "paid"), ("in_2", "open"), ("in_3", "uncollectible")]
