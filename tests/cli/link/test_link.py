import pytest


@pytest.fixture
def link(hook, prod, tmp_path, monkeypatch):
    """Runs `link` on rows of (customer, user), with a key that may write customers and no more."""
    monkeypatch.setenv("STRIPE_SECRET_KEY", hook.stripe.restricted_key("customers:write"))

    def link(rows, *flags):
        path = tmp_path / "users.csv"
        path.write_text("customer_id,user_id\n" + "".join(f"{c},{u}\n" for c, u in rows))
        return prod("link", str(path), *flags)

    return link


def users(account, *customers):
    return [account.customers[each].get("metadata", {}).get("user_id") for each in customers]


def actions(ran):
    return [row["action"] for row in ran.json["rows"]]


def test_linking_shows_its_plan_asks_gives_access_and_is_safe_to_repeat(hook, link):
    hook.set_secret(hook.deployment.api_key_secret_id, hook.stripe.api_key)
    customer = hook.account.create_customer({"plan": "old"})
    hook.account.create_subscription(customer)
    hook.stripe.take_events()
    rows = [(customer, "007"), (customer, "007")]

    assert f"Line 2: {customer} gets the user 007.\nWould link 1" in link(rows, "--dry-run").out
    assert link(rows).code == 2
    assert hook.stripe.take_events() == []

    assert link(rows, "--yes").code == 0
    assert hook.account.customers[customer]["metadata"] == {"plan": "old", "user_id": "007"}
    hook.set_secret(hook.deployment.signing_secret_id, hook.stripe.signing_secret)
    hook.play()
    assert hook.billing.user("007").active

    again = link(rows)
    assert (again.code, hook.stripe.take_events()) == (0, [])
    assert "Linked 0 customers. Left alone: 1 already linked." in again.out


def test_no_other_user_is_displaced_without_overwrite(hook, link):
    hook.set_secret(hook.deployment.api_key_secret_id, hook.stripe.api_key)
    hook.set_secret(hook.deployment.signing_secret_id, hook.stripe.signing_secret)
    account = hook.account
    named = account.create_customer({"user_id": "old"})
    referred = account.subscribe(reference="buyer").customer
    shared = account.subscribe(reference="new").customer
    account.subscribe(shared, session_metadata={"user_id": "second"})
    own = account.subscribe(metadata={"user_id": "keeps_it"}).customer
    deleted = account.create_customer()
    account.delete_customer(deleted)
    hook.play()
    customers = named, referred, shared, own, deleted
    rows = [(each, "new") for each in customers]

    ran = link(rows, "--yes", "--json")

    assert ran.code == 3
    assert actions(ran) == ["conflict", "conflict", "conflict", "link", "deleted"]
    assert f"{referred} keeps the user buyer" in ran.err
    assert users(account, *customers) == ["old", None, None, "new", None]

    assert "gets the user new in place of old" in link(rows, "--yes", "--overwrite").out
    assert users(account, *customers) == ["new"] * 4 + [None]


def test_bad_rows_are_named_and_stop_everything_unless_skipped(hook, link):
    good, twice = hook.account.create_customer(), hook.account.create_customer()
    rows = [(good, "a"), (twice, "b"), (twice, "c"), ("acme", "d"), ("cus_typo", "e")]

    in_the_file, in_stripe = link(rows, "--yes"), link([rows[0], rows[-1]], "--yes")

    assert in_the_file.code == in_stripe.code == 2
    assert f"Line 3: line 4 gives {twice} another user." in in_the_file.err
    assert "Line 5: 'acme' is no customer id" in in_the_file.err
    assert "Line 3: Stripe has no customer cus_typo" in in_stripe.err
    assert users(hook.account, good, twice) == [None, None]

    ran = link(rows, "--yes", "--skip-bad-rows", "--json")
    assert (ran.code, ran.json["counts"]["bad"]) == (3, 4)
    assert users(hook.account, good, twice) == ["a", None]


def test_a_long_file_is_looked_up_by_the_page_and_outlasts_a_rate_limit(hook, link):
    account = hook.stripe.connected("acct_1")
    rows = [(account.create_customer(), f"u_{n}") for n in range(150)]
    hook.stripe.faults.fail_next(429, 2)

    ran = link(rows, "--account", "acct_1")

    assert "And 140 more" in ran.out
    assert "on 150 customers" in ran.err
    assert hook.stripe.reads == ["/v1/customers"] * 4


def test_a_user_given_while_link_runs_is_not_overwritten(hook, link, monkeypatch):
    customer = hook.account.create_customer()
    monkeypatch.setattr(
        "billhook.cli.link.command.confirm",
        lambda *_, **__: hook.account.update_customer(customer, {"user_id": "quick"}),
    )
    ran = link([(customer, "slow")])
    assert (ran.code, users(hook.account, customer)) == (3, ["quick"])
    assert "keeps the user quick" in ran.out


def test_what_stops_link_is_named(hook, link, prod, monkeypatch):
    rows = [(hook.account.create_customer(), "u")]
    assert "cannot be read: No such file" in prod("link", "nowhere.csv").err

    with monkeypatch.context() as patch:
        outage = lambda *_, **__: setattr(hook.stripe.faults, "outage", 500)  # noqa: E731
        patch.setattr("billhook.cli.link.command.confirm", outage)
        assert "Run this again to link the rest" in link(rows).err
    hook.stripe.faults.outage = None

    monkeypatch.setenv("STRIPE_SECRET_KEY", hook.stripe.restricted_key("customers"))
    assert "a key that may write Customers" in link(rows, "--yes").err
    monkeypatch.delenv("STRIPE_SECRET_KEY")
    assert "STRIPE_SECRET_KEY" in link(rows, "--yes").err


def test_free_members_are_skipped_and_counted(hook, link):
    payer = hook.account.create_customer()
    rows = [("", "u_free"), (payer, "u_payer"), ("NULL", "u_also_free")]

    assert link(rows, "--dry-run", "--json").json["counts"]["no_customer"] == 2
    ran = link(rows, "--yes")

    assert (ran.code, users(hook.account, payer)) == (0, ["u_payer"])
    assert "Linked 1 customer. Left alone: 2 without a customer." in ran.out


@pytest.mark.parametrize("placeholder", ["NA", "0"])
def test_a_placeholder_does_not_give_many_customers_to_one_user(hook, link, placeholder):
    customers = [hook.account.create_customer() for _ in range(3)]
    rows = list(zip(customers, [placeholder, "u_1", placeholder], strict=True))

    assert link(rows, "--yes").code == 2
    assert link(rows, "--yes", "--skip-bad-rows").code == 3
    assert users(hook.account, *customers) == [None, "u_1", None]
