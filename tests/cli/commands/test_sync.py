"""No test here delivers the events of what it syncs: every webhook is lost."""

import pytest

from billhook.cli.commands import sync as command

OWNER = {"user_id": "u_1"}


@pytest.fixture
def sync(hook, local, monkeypatch):
    """Runs the command, and works the queue in this thread whenever it would wait."""
    wait_for = command.UserSync._wait_for
    monkeypatch.setattr(command.UserSync, "_wait_for", lambda *a: hook.drain() or wait_for(*a))
    return lambda *arguments: local("sync", *arguments)


def bury(hook):
    """Make more newer sales than the first page of Stripe's lists holds."""
    for number in range(101):
        hook.account.subscribe(reference=f"u_other_{number}")


def test_a_payer_of_whom_nothing_is_known_gets_access_and_it_is_announced_once(hook, sync):
    bought = hook.account.subscribe(reference="u_1")

    ran = sync(" u_1 ")

    assert (ran.code, ran.err) == (0, "")
    assert "u_1 has access, as of this sync." in ran.out
    assert bought.subscription in ran.out
    assert hook.billing.user("u_1").has("pro")
    assert hook.billing.invoice(bought.invoice).status == "paid"
    assert "u_1 has access, as before." in sync("u_1").out
    hook.play()
    announced = hook.announced()
    assert (announced.count("user.access.granted"), announced.count("invoice.paid")) == (1, 1)


@pytest.mark.parametrize("named_by", ["checkout", "subscription", "customer"])
def test_a_payer_is_found_behind_many_newer_ones_whatever_names_them(hook, sync, named_by):
    shop = hook.account
    if named_by == "checkout":
        id = shop.subscribe(reference="u_1").subscription
    elif named_by == "subscription":
        id = shop.create_subscription(shop.create_customer(), metadata={"user_id": "u_1 "})
    else:
        id = shop.create_subscription(shop.create_customer(metadata=OWNER))
    bury(hook)

    cut_short = sync("u_1", "--limit", "101", "--json")
    assert (cut_short.code, cut_short.json["searched_all"]) == (3, False)
    assert "Raise --limit" in cut_short.err

    told = sync("u_1", "--limit", "102", "--json").json
    assert (told["before"]["active"], told["after"]["active"]) == (False, True)
    assert (told["subscription_ids"], told["searched_all"]) == ([id], True)
    assert hook.announced("user.access.") == ["user.access.granted"]


def test_a_user_with_access_gets_the_order_and_the_second_plan_that_were_lost(hook, sync):
    hook.account.subscribe(metadata=OWNER)
    hook.play()
    order = hook.account.checkout(reference="u_1")
    hook.account.subscribe(metadata=OWNER, prices=("team",))

    assert sync("u_1", "--json").json["order_ids"] == [order]

    assert hook.billing.user("u_1").has("team")
    assert [each.order.id for each in hook.changes("order.paid")] == [order]


def test_a_lifetime_buyer_is_found_and_the_advice_for_a_lost_refund_works(hook, sync):
    hook.pipeline.configure({"BILLHOOK_LIFETIME_PRICES": "price_ltd"})
    order = hook.account.checkout(reference="u_1", items=(("price_ltd", 1, 9900),))
    ran = sync("u_1")
    assert "u_1 has access, as of this sync." in ran.out
    assert "If its webhook was lost, run `billhook reconcile --env local`" in ran.err

    hook.account.refund(order)
    hook.clock.skip(minutes=10)
    hook.reconcile(task="catch_up")
    hook.drain()
    assert not hook.billing.user("u_1")


def test_a_cancellation_that_was_lost_ends_access(hook, sync):
    bought = hook.account.subscribe(metadata=OWNER)
    hook.play()
    hook.account.cancel_subscription(bought.subscription)
    assert "u_1 has no access, as of this sync." in sync("u_1").out
    assert hook.announced("user.access.") == ["user.access.granted", "user.access.revoked"]


def test_a_subscription_of_the_users_customer_that_names_another_stays_theirs(hook, sync):
    customer = hook.account.create_customer(metadata=OWNER)
    hook.account.create_subscription(customer, metadata={"user_id": "u_2"})
    assert not sync("u_1", "--json").json["after"]["active"]
    assert hook.billing.user("u_2")


def test_a_connected_accounts_user_is_found_only_with_its_account(hook, sync):
    hook.stripe.connected("acct_shop").subscribe(metadata=OWNER)
    assert sync("u_1").code == 3
    assert sync("u_1", "--account", "acct_shop").code == 0
    assert hook.billing.user("u_1", account="acct_shop")


def test_an_unknown_id_is_said_to_be_so_and_stays_text(sync):
    ran = sync("[bold]u\x1b[2J")
    assert ran.code == 3
    assert "Check the id" in ran.err
    assert "[bold]u\\x1b[2J has no access" in ran.out


@pytest.mark.parametrize("arguments", [[" "], ["u" * 501], ["u_1", "--limit", "0"]])
def test_bad_input_is_refused(sync, arguments):
    assert sync(*arguments).code == 2


def test_an_outage_is_an_error_and_not_a_user_without_access(hook, sync):
    hook.stripe.faults.outage = 503
    ran = sync("u_1")
    assert (ran.code, ran.out) == (1, "")
    assert "stripe_unavailable" in ran.err


def test_a_queue_that_is_not_worked_is_an_error(hook, local, monkeypatch):
    monkeypatch.setattr(command, "TIMEOUT_SECONDS", 0)
    hook.account.subscribe(metadata=OWNER)
    hook.play()
    id = hook.account.subscribe(metadata=OWNER).subscription
    ran = local("sync", "u_1")
    assert ran.code == 1
    assert f"{id} was found, but is not stored yet" in ran.err
