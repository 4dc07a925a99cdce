"""What happens in Stripe. Each story makes ten events, and yields where time may pass."""

from collections.abc import Iterator

from billhook.local.simulator import Account

Story = Iterator[object]

LARGE_CUSTOMER_SUBSCRIPTIONS = 500


def upgrades_and_leaves(account: Account, user: str) -> Story:
    yield (signup := account.subscribe(reference=user))
    yield account.renew(signup.subscription)
    yield account.renew(signup.subscription)
    yield account.update_subscription(signup.subscription, prices=["team"])
    yield account.cancel_subscription(signup.subscription)


def pays_late_and_switches(account: Account, user: str) -> Story:
    yield (signup := account.subscribe(reference=user))
    yield (invoice := account.renew(signup.subscription, paid=False))
    yield account.retry_invoice(invoice, paid=True)
    yield account.create_subscription(signup.customer, prices=["team"])
    yield account.cancel_subscription(signup.subscription)


def leaves_and_returns(account: Account, user: str) -> Story:
    yield (signup := account.subscribe(reference=user))
    yield account.checkout(customer=signup.customer, reference=user)
    yield account.cancel_subscription(signup.subscription)
    yield (second := account.create_subscription(signup.customer))
    yield account.renew(second)
    yield account.update_subscription(second, quantity=5)


def stops_paying(account: Account, user: str) -> Story:
    yield (signup := account.subscribe(reference=user))
    yield (order := account.checkout(customer=signup.customer, payment_status="unpaid"))
    yield account.settle_checkout(order, paid=True)
    yield account.update_subscription(signup.subscription, quantity=3)
    yield account.renew(signup.subscription, paid=False)
    yield account.update_subscription(signup.subscription, status="unpaid")


ORDINARY = (upgrades_and_leaves, pays_late_and_switches, leaves_and_returns, stops_paying)


def holds_the_most(account: Account, user: str) -> Story:
    """Stripe's limit, reached in steps that no transaction can hold. Then a fifth is replaced."""
    yield (signup := account.subscribe(reference=user))
    held = [signup.subscription]
    for size in (150, 300, LARGE_CUSTOMER_SUBSCRIPTIONS):
        held += [account.create_subscription(signup.customer) for _ in range(size - len(held))]
        yield held
    for subscription in held[::5]:
        account.cancel_subscription(subscription)
        account.create_subscription(signup.customer, prices=["team"])
    yield held
