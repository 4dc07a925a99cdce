import csv
import io
import json
import os

import pytest
from msgspec.structs import replace

from billhook.formats.schema import Key
from billhook.models import Item, Subscription


def rows(ran):
    assert ran.code == 0, ran.err
    return list(csv.DictReader(io.StringIO(ran.out)))


def test_an_export_holds_what_revenue_and_a_ledger_need(hook, local):
    account = hook.account
    account.create_price("team", amount=12000, interval="year")
    account.create_price("support", amount=2400, interval="year")
    team = account.subscribe(prices=["team", "support"], quantity=2, metadata={"user_id": "u_1"})
    nobodys = hook.stripe.connected("acct_1").subscribe().subscription
    account.cancel_subscription(account.subscribe().subscription)
    order = account.checkout(reference="u_2")
    account.refund(order, amount=5)
    hook.play()

    items = rows(local("export", "subscriptions"))
    yearly = [each for each in items if each["interval"] == "year" and each["active"] == "true"]
    assert sum(int(each["unit_amount"]) * int(each["quantity"]) for each in yearly) == 28800
    assert {(each["id"], each["user_id"]) for each in yearly} == {(team.subscription, "u_1")}
    assert len(items) == len({each["item_id"] for each in items}) == 4
    assert {(each["withheld"], each["item_withheld"]) for each in items} == {("", "false")}
    for only in (("--without-user",), ("--account", "acct_1")):
        [row] = rows(local("export", "subscriptions", *only))
        assert (row["id"], row["user_id"], row["account"]) == (nobodys, "", "acct_1")

    [sold] = rows(local("export", "orders"))
    assert (sold["id"], sold["amount_refunded"]) == (order, "5")
    assert json.loads(sold["refunds"])[0]["status"] == "succeeded"
    lines = [json.loads(line) for line in local("export", "invoices", "--json").out.splitlines()]
    assert len(lines) == 3
    assert {each["id"]: each["user_id"] for each in lines}[team.invoice] == "u_1"


def test_no_command_shows_a_next_attempt_once_the_subscription_is_canceled(hook, local):
    signup = hook.account.subscribe(reference="u_1")
    invoice = hook.account.renew(signup.subscription, paid=False)
    hook.play()

    def show_one():
        exported = map(json.loads, local("export", "invoices", "--json").out.splitlines())
        [own], [users] = (json.loads(local("explain", e, "--json").out) for e in (invoice, "u_1"))
        shown = (*exported, own["state"], *users["invoices"])
        return [bool(each["next_payment_attempt"]) for each in shown if each["id"] == invoice]

    assert show_one() == [True] * 3
    hook.account.cancel_subscription(signup.subscription)
    hook.play()
    assert show_one() == [False] * 3


def test_text_stays_text_and_is_utf8_whatever_the_terminal(hook, local, monkeypatch):
    user = '=HYPERLINK("日本",\n\x1b[2J)'
    hook.account.checkout(metadata={"user_id": user, "note": "\x9b"})
    hook.play()
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", stdout := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        local("export", "orders")
    [row] = csv.DictReader(io.StringIO(stdout.buffer.getvalue().decode()))

    assert row["user_id"] == '\'=HYPERLINK("日本",\n\\u001b[2J)'
    assert json.loads(row["metadata"]) == {"user_id": user, "note": "\x9b"}
    assert local("export", "orders", "--json").json["user_id"] == user


def test_rows_without_amounts_are_mentioned_and_a_closed_pipe_is_no_traceback(
    hook, local, monkeypatch
):
    hook.account.subscribe()
    hook.play()
    [(_, row)] = hook.store.state.scan("subscription", Subscription)
    older = replace(row, items=(Item(price_id="price_1", product_id="prod_1"),))
    hook.store.state.put(Key("subscription", None, row.id), older)
    assert "1 live subscription without amounts" in local("export", "subscriptions").err

    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", pipe)
        assert local("export", "invoices") == (1, "", "")


@pytest.mark.parametrize("text", ["x;=1+1;", 'x; "@A1";', "x\t+1+1\t", "x\n-1+1", "x;\uff1d1+1"])
def test_no_cell_is_a_formula_whatever_the_spreadsheet_splits_on(hook, local, text):
    metadata = {"user_id": f"u{text}u", text: text}
    hook.account.checkout(metadata=metadata)
    hook.play()
    ran = local("export", "orders")

    for delimiter in ",;\t":
        for row in csv.reader(io.StringIO(ran.out), delimiter=delimiter):
            assert not [cell for cell in row if cell.lstrip(' "').startswith(tuple("=+-@\uff1d"))]
    assert json.loads(rows(ran)[0]["metadata"]) == metadata


def test_a_withheld_subscription_is_not_active_and_new_columns_come_last(hook, local):
    signup = hook.account.subscribe(reference="u_1", outcome="processing")
    hook.play()
    hook.account.settle_checkout(signup.session, paid=False)
    hook.play()

    [row] = rows(local("export", "subscriptions"))
    assert (row["status"], row["active"]) == ("active", "false")
    assert row["withheld"] == "first_payment_failed"
    assert list(row)[list(row).index("account") + 1 :][:4] == [
        *("started_at", "billing_anchor", "cancellation_feedback"),
        "withheld",
    ]
    assert rows(local("export", "users"))[0]["active"] == "false"
