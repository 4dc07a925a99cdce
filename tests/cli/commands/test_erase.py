import dataclasses
import json

import pytest

from tests.cli.stacks import denied, refused

USER = "gone@example.com"


@pytest.fixture
def hook(deploy):
    return deploy(keep_payloads=True, lifetime_prices="ltd")


def stored(hook):
    """Every row of both tables, as text by its key."""
    tables = hook.deployment.state_table, hook.deployment.log_table
    items = (i for name in tables for i in hook.client("dynamodb").scan(TableName=name)["Items"])
    return {item["pk"]["S"]: json.dumps(item) for item in items}


def naming(hook, *texts):
    return [pk for pk, row in stored(hook).items() if any(text in row for text in texts)]


def test_nothing_names_an_erased_user_and_nothing_brings_them_back(hook, local):
    account = hook.account
    mine = {"user_id": USER, "note": "a private note"}
    signup = account.subscribe(reference=USER, session_metadata={"note": "a private note"})
    lifetime = account.checkout(prices=["ltd"], metadata=mine)
    account.refund(lifetime, amount=1)
    hook.play(events := hook.stripe.take_events())
    assert "Cancel it in Stripe first" in local("erase", USER, "--yes").err
    account.cancel_subscription(signup.subscription)
    hook.play(events := events + hook.stripe.take_events())
    theirs = stored(hook)
    account.checkout(prices=["ltd"], reference="kept@example.com")
    hook.play()
    before, announced = stored(hook), hook.announced()
    link = hook.billing.invoice(signup.invoice).hosted_invoice_url.partition("?")[0]
    assert all(naming(hook, each) for each in (USER, "a private note", link))

    assert "from 1 user row, 1 subscription, 1 order" in local("erase", USER, "--dry-run").out
    assert local("erase", USER).code == 2
    assert stored(hook) == before

    assert local("erase", USER, "--yes").code == 0

    assert naming(hook, USER, "a private note", link) == []
    assert stored(hook).items() >= {(pk, before[pk]) for pk in before.keys() - theirs.keys()}
    assert not hook.billing.user(USER).known
    assert hook.billing.order(lifetime).amount_refunded == 1

    hook.play([dataclasses.replace(each, id=f"{each.id}late") for each in events])
    assert local("events", "replay", "--since", "1h", "--json").json["queued"]
    assert local("backfill", "--history", "--no-wait").code == 0
    hook.drain()

    assert naming(hook, USER, "a private note", link) == []
    assert hook.announced() == announced
    assert "Nothing stored names" in local("erase", USER, "--yes").out


def test_what_became_anothers_keeps_its_user_and_other_accounts_are_apart(hook, local):
    moved = hook.account.subscribe(reference=USER)
    hook.stripe.connected("acct_1").checkout(prices=["ltd"], reference=USER)
    hook.play()
    hook.account.update_subscription(moved.subscription, metadata={"user_id": "heir"})
    hook.play()

    assert local("erase", USER, "--yes").code == 0

    assert hook.billing.user("heir").active
    assert {pk.split("#")[1] for pk in naming(hook, USER)} == {"acct_1"}
    assert (
        local("erase", USER, "--yes", "--json", "--account", "acct_1").json["counts"]["orders"] == 1
    )
    assert naming(hook, USER) == []


def test_sales_from_before_the_customer_had_its_user_are_erased_too(hook, local):
    signup = hook.account.subscribe(metadata={"note": "a private note"})
    hook.play()
    hook.account.update_customer(signup.customer, {"user_id": USER})
    hook.account.cancel_subscription(signup.subscription)
    hook.play()

    local("erase", USER, "--yes")

    assert naming(hook, USER, "a private note") == []
    assert hook.billing.invoice(signup.invoice).hosted_invoice_url is None


def test_an_erasure_that_is_interrupted_or_overtaken_ends_whole(hook, local, before_aws):
    order = hook.account.checkout(prices=["ltd"], reference=USER)
    hook.play()
    hook.store.renewals.note_payment(None, "pi_neither_event_nor_change", hook.clock.now())

    def after_the_record(answer):
        calls = iter([None])
        before_aws["PutItem"] = lambda: next(calls, answer)

    after_the_record(denied())
    assert local("erase", USER, "--yes").code == 1
    after_the_record(refused("ConditionalCheckFailedException"))
    assert "kept changing" in local("erase", USER, "--yes").err
    before_aws.clear()

    assert local("erase", USER, "--yes").code == 0
    assert naming(hook, USER) == []
    assert hook.billing.order(order).user_id is None
    assert local("erase", " ", "--yes").code == 2


def test_a_name_in_a_line_of_an_order_or_invoice_is_erased_and_stays_so(hook, local):
    account = hook.account
    account.create_product("Ticket: Ada Lovelace", id="prod_ticket")
    account.create_price("ticket", interval=None, product="prod_ticket")
    order = account.checkout(prices=["ticket"], reference=USER)
    invoice = account.create_invoice(
        account.create_customer({"user_id": USER}), items=[("ticket", 1, 900)]
    )
    account.invoices[invoice]["lines"]["data"][0]["description"] = "Seat for Ada Lovelace"
    hook.play()
    assert {"order", "invoice", "change"} <= {pk.split("#")[0] for pk in naming(hook, "Lovelace")}

    assert local("erase", USER, "--yes").code == 0

    assert naming(hook, "Lovelace") == []
    account.refund(order)
    account.void_invoice(invoice)
    hook.play()
    assert naming(hook, "Lovelace") == []
