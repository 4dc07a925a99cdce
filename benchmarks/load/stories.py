"""What happens in Stripe. Each story is one customer's, and yields where time may pass."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle

from billhook.simulator import Account

Story = Iterator[object]

LARGE_CUSTOMER_SUBSCRIPTIONS = 500


def lives(
    account: Account, plots: Sequence[Callable[[Account, str], Story]], customers: int
) -> list[Story]:
    """A story for each customer, with the plots in turn."""
    told = zip(range(customers), cycle(plots))
    return [plot(account, f"user_{number}") for number, plot in told]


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


def is_refunded(account: Account, user: str) -> Story:
    yield (signup := account.subscribe(reference=user))
    order = account.checkout(customer=signup.customer, reference=user)
    # No time passes, so the refund's events can overtake the sale's.
    yield (first := account.refund(order, 500))
    yield (second := account.refund(order, 700, status="pending"))
    yield account.refund(signup.invoice)
    yield account.update_refund(second, "succeeded")
    yield account.update_refund(first, "failed")


def disputes(account: Account, user: str) -> Story:
    yield (signup := account.subscribe(reference=user))
    yield (invoice := account.renew(signup.subscription))
    yield (dispute := account.dispute(invoice))
    yield account.update_dispute(dispute, "lost")
    yield (
        order := account.checkout(customer=signup.customer, reference=user, invoice_creation=True)
    )
    yield account.refund(order, 300)
    yield account.update_dispute(dispute, "won")
    yield account.dispute(order)


def pays_without_checkout(account: Account, user: str) -> Story:
    yield (signup := account.subscribe(reference=user))
    pay = partial(account.create_payment_intent, customer=signup.customer)
    yield (debit := pay(metadata={"user_id": user}, outcome="processing"))
    yield account.settle_intent(debit, "paid")
    yield account.refund(debit, 1000)
    yield account.update_dispute(account.dispute(debit), "lost")
    # Without a user this is no order, and its refund is nobody's news.
    yield account.refund(pay())


def is_charged_later(account: Account, user: str) -> Story:
    yield (signup := account.subscribe(reference=user))
    hold = partial(account.checkout, customer=signup.customer, reference=user, manual_capture=True)
    yield (shipped := hold())
    yield (sold_out := hold())
    yield account.capture(shipped)
    yield account.cancel_intent(sold_out)
    yield account.refund(shipped)


SUBSCRIBERS = (upgrades_and_leaves, pays_late_and_switches, leaves_and_returns, stops_paying)
BUYERS = (is_refunded, disputes, pays_without_checkout, is_charged_later)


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
