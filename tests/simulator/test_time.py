"""What Stripe does by itself as time passes."""

DAY = 86_400


def told(sim):
    return [event.type.rpartition(".")[2] for event in sim.take_events()]


def test_a_trial_gives_notice_ends_and_renews_until_a_planned_end(sim, account, clock):
    id = account.subscribe(trial_days=14).subscription
    account.begin_signup()
    sim.take_events()
    account.advance(11 * DAY)
    assert told(sim) == ["expired", "upcoming", "trial_will_end"]
    account.advance(33 * DAY)
    assert told(sim) == ["updated", "paid", "upcoming", "updated", "paid"]
    account.cancel_at_period_end(id)
    account.advance(365 * DAY)
    assert told(sim) == ["updated", "deleted"]
    billed = [
        ((i["created"] - clock.now) / DAY, i["amount_paid"]) for i in account.invoices.values()
    ]
    assert billed == [(0, 0), (14, 2000), (44, 2000)]
    assert account.subscriptions[id]["ended_at"] == clock.now + 73 * DAY
    assert {event.created for event in sim.events} == {clock.now}


def test_four_failed_attempts_cancel_and_a_mended_card_recovers(sim, account):
    lost, saved = account.subscribe(), account.subscribe()
    account.declining |= {lost.customer, saved.customer}
    account.advance(31 * DAY)
    account.declining.remove(saved.customer)
    account.advance(20 * DAY)
    assert told(sim).count("payment_failed") == 4 + 1
    assert account.subscriptions[saved.subscription]["status"] == "active"
    details = account.subscriptions[lost.subscription]["cancellation_details"]
    assert details["reason"] == "payment_failed"


def test_collection_resumes_by_itself(account, clock):
    id = account.pause_collection(account.subscribe().subscription, resumes_at=clock.now + 40 * DAY)
    account.advance(60 * DAY)
    assert [each["status"] for each in account.invoices.naming(id)] == ["paid", "void", "paid"]


def test_a_test_clock_dates_and_hides_only_its_own_objects(account, sdk, clock):
    then = clock.now - 100 * DAY
    test_clock = account.create_test_clock(then)
    other = account.subscribe()
    signup = account.subscribe(account.create_customer(test_clock=test_clock))
    account.advance(31 * DAY, test_clock=test_clock)
    assert [each.id for each in sdk.v1.invoices.list()] == [other.invoice]
    theirs = sdk.v1.invoices.list({"subscription": signup.subscription})
    assert [each.created for each in theirs] == [then + 31 * DAY, then]
    assert [each.id for each in sdk.v1.customers.list({"test_clock": test_clock})] == [
        signup.customer
    ]
