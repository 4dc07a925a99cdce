import threading

import pytest

from billhook import CheckoutNotFound, CheckoutUnavailable


def test_a_subscriber_has_access_before_any_webhook(hook):
    signup = hook.account.subscribe(reference="u_1")
    result = hook.billing.sync_checkout(signup.session, expected_user="u_1")
    assert (result.state, result.order, result.access.has("pro")) == ("paid", None, True)
    assert hook.billing.user("u_1").active
    hook.play()
    assert [change.cause.source for change in hook.changes("user.access.")] == ["checkout"]


def test_without_a_user_the_access_is_the_customers(hook):
    assert hook.billing.sync_checkout(hook.account.subscribe().session).access.active


@pytest.mark.parametrize("slow", ["page", "webhook"])
def test_the_page_and_the_webhook_race_to_one_order_paid(hook, slow):
    session = hook.account.checkout(reference="u_1")
    hook.deliver()
    states = []
    racers = {
        "page": lambda: states.append(hook.billing.sync_checkout(session).order.status),
        "webhook": hook.work,
    }
    stall = hook.stripe.faults.stall_next()
    loser = threading.Thread(target=racers.pop(slow))
    loser.start()
    assert stall.reached.wait(10)
    racers.popitem()[1]()
    stall.release()
    loser.join()
    assert (states, hook.announced(), hook.queue.depth().total) == (["paid"], ["order.paid"], 0)


@pytest.mark.parametrize(
    ("session", "state", "is_order"),
    [
        ({"status": "open", "payment_status": "unpaid"}, "open", False),
        ({"status": "expired", "payment_status": "unpaid"}, "expired", False),
        ({"mode": "setup", "payment_status": "no_payment_required"}, "complete", False),
        ({"payment_status": "unpaid"}, "pending", True),
    ],
)
def test_an_unpaid_session_reports_its_state(hook, session, state, is_order):
    result = hook.billing.sync_checkout(hook.account.checkout(**session))
    assert (result.state, bool(result.order), hook.announced()) == (state, is_order, [])


def test_an_old_success_url_fulfils_nothing(hook):
    session = hook.account.checkout(created=int(hook.clock.now().timestamp()) - 86_400)
    result = hook.billing.sync_checkout(session)
    assert (result.state, result.order) == ("paid", None)
    assert (hook.billing.order(session), hook.announced()) == (None, [])


def test_unknown_and_other_peoples_sessions_look_alike(hook):
    theirs = hook.account.checkout(reference="u_2")
    claimed = hook.account.subscribe(reference="u_1", metadata={"user_id": "u_2"}).session
    texts = set()
    for session in (theirs, claimed, hook.account.checkout(), "cs_test_unknown"):
        with pytest.raises(CheckoutNotFound) as error:
            hook.billing.sync_checkout(session, expected_user="u_1")
        texts.add(str(error.value))
    assert texts == {"No such Checkout session."}
    assert hook.announced() == []


@pytest.mark.parametrize(
    "id", [None, "", "{CHECKOUT_SESSION_ID}", "cs_1/../../customers", "sub_1", "cs_" + "a" * 999]
)
def test_a_malformed_id_never_reaches_stripe(hook, id):
    with pytest.raises(CheckoutNotFound):
        hook.billing.sync_checkout(id)
    assert hook.stripe.reads == []


def test_a_connected_accounts_session_is_synced_in_that_account(hook):
    session = hook.stripe.connected("acct_1").checkout()
    assert hook.billing.sync_checkout(f" {session}\n", account="acct_1").state == "paid"
    assert hook.billing.order(session, account="acct_1")


def test_a_failure_of_stripe_or_of_the_function_is_a_typed_error(hook):
    session = hook.account.checkout()
    hook.stripe.faults.fail_next(500)
    with pytest.raises(CheckoutUnavailable, match="stripe_unavailable"):
        hook.billing.sync_checkout(session)

    functions = hook.pipeline.emulator.functions
    functions[hook.deployment.checkout_function] = lambda event, context: 1 / 0
    with pytest.raises(CheckoutUnavailable, match="function failed"):
        hook.billing.sync_checkout(session)


def test_a_session_in_an_account_that_is_not_connected_is_not_found(hook):
    with pytest.raises(CheckoutNotFound):
        hook.billing.sync_checkout("cs_test_1", account="acct_unknown")
