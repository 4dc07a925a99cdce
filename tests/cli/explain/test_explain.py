import io
import re
from typing import get_args

import pytest

from billhook.cli import output
from billhook.cli.explain.reasons import WITHHELD
from billhook.models import Withheld
from tests.cli.stacks import AS_TEXT, ESCAPES, denied, refused


def types(story, kind):
    return [entry[kind]["type"] for entry in story["timeline"] if kind in entry]


def test_a_user_is_explained_across_its_customers_in_order_of_time(hook, local):
    first = hook.account.subscribe(metadata={"user_id": "u_1"})
    hook.play()
    hook.account.cancel_subscription(first.subscription)
    hook.play()
    second = hook.account.subscribe(metadata={"user_id": "u_1"}, quantity=3)
    hook.play()

    [story] = local("explain", "u_1", "--json").json
    shown = local("explain", "u_1").out

    assert (story["kind"], story["state"]["active"]) == ("user", True)
    flips = [each.rpartition(".")[2] for each in types(story, "change") if "user.access" in each]
    assert flips == ["granted", "revoked", "granted"]
    assert types(story, "event").count("checkout.session.completed") == 2
    for fact in ("Access: yes", second.customer, "x3", f"{first.subscription} is canceled"):
        assert fact in shown
    [cut] = local("explain", "u_1", "--json", "--limit", "2").json
    assert cut["timeline"] == story["timeline"][-2:]


def test_a_subscriptions_timeline_leaves_out_its_siblings(hook, local):
    signup = hook.account.subscribe()
    hook.play()
    sibling = hook.account.create_subscription(signup.customer)
    hook.play()

    [story] = local("explain", sibling, "--json").json
    [first] = local("explain", signup.subscription, "--json").json

    assert types(story, "event") == ["customer.subscription.created"]
    assert sorted(types(story, "change")) == ["subscription.changed", "subscription.started"]
    assert "customer.access.granted" in types(first, "change")


def test_an_id_that_is_both_a_users_and_a_customers_explains_both(hook, local):
    customer = hook.account.create_customer()
    hook.account.subscribe(customer, reference=customer)
    hook.play()
    shown = local("explain", customer).out
    assert f"User {customer}" in shown
    assert f"Customer {customer}" in shown


def test_a_customer_whose_events_all_failed_shows_why(hook, local):
    customer = hook.account.create_customer()
    hook.account.create_subscription(customer)
    hook.stripe.faults.missing.add(customer)
    hook.play()

    shown = local("explain", customer).out

    assert "never been synced" in shown
    assert "dead: stripe_not_found" in shown


def test_a_connected_accounts_customer_needs_its_account(hook, local):
    account = hook.stripe.connected("acct_1")
    signup = account.subscribe()
    account.cancel_subscription(signup.subscription)
    hook.play()

    assert "--account" in local("explain", signup.customer).err
    assert local("explain", "x" * 3000).code == 1
    assert "Access: no" in local("explain", signup.customer, "--account", "acct_1").out


@pytest.mark.parametrize("terminal", [False, True])
def test_metadata_with_escapes_or_markup_prints_as_plain_text(hook, local, monkeypatch, terminal):
    console = output.Console(force_terminal=terminal, width=300, color_system=None)
    monkeypatch.setattr(output, "console", console)
    user = f"u{ESCAPES}1"
    signup = hook.account.subscribe(metadata={"user_id": user, ESCAPES: ESCAPES})
    hook.play()

    assert f"Metadata {AS_TEXT}: {AS_TEXT}" in local("explain", signup.subscription).out
    for words in (("explain", user), ("explain", signup.customer), ("changes", "list")):
        shown = local(*words)
        assert f"u{AS_TEXT}1" in shown.out
        for ran in (shown, local(*words, "--json")):
            assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", ran.out + ran.err)
    assert local("explain", user, "--json").json[0]["state"]["id"] == user
    assert "\x1b" not in local("events", "show", ESCAPES).err


def test_text_that_the_terminal_cannot_encode_is_escaped(hook, local, monkeypatch):
    hook.account.subscribe(metadata={"user_id": "é日本"})
    hook.play()
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", stdout := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert local("explain", "é日本").code == local("changes", "list").code == 0
    assert stdout.buffer.getvalue().decode("cp1252").count(r"é\u65e5\u672c") > 2


def test_one_sentence_says_why_a_subscriber_has_access_or_lost_it(hook, local):
    account = hook.account

    def subscribe(user, **how):
        return account.subscribe(metadata={"user_id": user}, **how)

    def why(id):
        return local("explain", id, "--json").json[0]["why"]

    earlier, failed = subscribe("failed"), subscribe("failed")
    paused, moved = subscribe("paused").subscription, subscribe("moved").subscription
    declined = account.create_subscription(account.create_customer({"user_id": "declined"}))
    account.update_subscription(declined, status="incomplete")
    hook.play()
    account.cancel_subscription(earlier.subscription)
    hook.clock.skip(seconds=2)
    account.cancel_subscription(failed.subscription, reason="payment_failed")
    account.pause_collection(paused, "void", resumes_at=2_000_000_000)
    account.update_subscription(moved, metadata={"user_id": "heir"})
    hook.play()

    lost = rf"Lost access: subscription {failed.subscription} was canceled on [\d-]+ because its "
    assert re.fullmatch(rf"{lost}payment failed \(payment_failed\)\.", why("failed"))
    assert why(failed.customer) == why("failed")
    assert why(failed.subscription).startswith("Gives no access")
    assert why("moved") == f"Lost access: subscription {moved} now belongs to the user heir."
    assert why("declined").startswith(f"No access: subscription {declined} is incomplete")
    assert why("paused").endswith("is active, with collection paused (void) until 2033-05-18.")
    assert "active, collection paused (void)" in local("explain", paused).out


def test_sales_and_those_who_only_bought_once_are_explained(deploy, announce, cli):
    hook = announce(deploy(lifetime_prices="ltd"))
    account = hook.account

    def explain(*words):
        return cli("explain", *words, "--env", "local")

    lifetime = account.checkout(prices=["ltd"], reference="owner")
    once = account.checkout(reference="guest")
    signup = account.subscribe(metadata={"user_id": "subscriber"})
    hook.play()
    assert f"Has access: order {lifetime} is for life." in explain("owner").out
    refund, dispute = account.refund(lifetime), account.dispute(once, status="lost")
    account.refund(signup.invoice, amount=1)
    hook.play()

    owner = explain("owner").out
    assert f"Lost access: the lifetime order {lifetime} was paid, and was refunded in full" in owner
    assert refund in owner
    [guest], [order] = explain("guest", "--json").json, explain(once, "--json").json
    assert guest["why"] == "No access: no subscription or lifetime purchase."
    assert guest["orders"] == [order["state"]]
    assert types(guest, "change") == types(order, "change")
    assert {"order.paid", "dispute.closed"} <= set(types(order, "change"))
    assert "checkout.session.completed" in types(order, "event")
    assert re.search(rf"lost in a dispute.*User: guest.*{dispute}", explain(once).out, re.DOTALL)
    assert "was refunded in part" in explain(signup.invoice).out


def test_a_stack_without_the_lists_by_user_is_explained_as_before(hook, local, before_aws):
    hook.account.subscribe(metadata={"user_id": "u_1"})
    hook.play()
    answers = [refused("ValidationException")] * 2
    before_aws["Query"] = lambda: answers.pop() if answers else None
    assert "Has access" in local("explain", "u_1").out
    before_aws["Query"] = denied
    assert local("explain", "u_1").code == 1


def test_support_is_told_what_to_run_for_a_payer_whose_webhooks_were_lost(hook, local):
    hook.account.subscribe(metadata={"user_id": "team 1"})
    hook.stripe.take_events()

    assert "`billhook sync 'team 1' --env local`" in local("explain", "team 1").err
    assert "sync u_1 --account acct_1" in local("explain", "u_1", "--account", "acct_1").err
    assert "`billhook reconcile --env local`" in local("explain", "cus_1").err


def test_support_is_told_what_to_run_for_a_user_without_access(hook, local):
    signup = hook.account.subscribe(metadata={"user_id": "u_1"})
    hook.play()
    assert local("explain", "u_1").err == ""

    hook.account.cancel_subscription(signup.subscription)
    hook.play()
    assert "`billhook sync u_1 --env local`" in local("explain", "u_1").err


def test_a_withheld_subscription_says_why_and_what_ends_that(hook, local):
    signup = hook.account.subscribe(reference="u_1", outcome="processing")
    hook.play()
    hook.account.settle_checkout(signup.session, paid=False)
    hook.play()

    why = (
        f"subscription {signup.subscription} is active in Stripe, but is withheld "
        "(first_payment_failed) because its first payment failed, until a period is paid."
    )
    assert local("explain", "u_1", "--json").json[0]["why"] == f"Lost access: {why}"
    assert local("explain", signup.customer, "--json").json[0]["why"] == f"Lost access: {why}"
    shown = local("explain", signup.subscription).out
    assert f"Gives no access: {why}" in shown
    assert "active, withheld (first_payment_failed)" in shown


def test_every_reason_for_withholding_has_its_words():
    assert WITHHELD.keys() == set(get_args(Withheld))
