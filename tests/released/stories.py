"""What happens in Stripe, with the same ids and times under every release's simulator."""

from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from unittest.mock import patch

import pytest

from tests.harness import Harness, SkippingClock
from tests.released.recorded import releases_with

try:
    from billhook.simulator.account.periods import SECONDS
except ImportError:  # The recorder, in a release whose months all had 30 days.
    SECONDS = {}

DEPLOYED = datetime(2026, 3, 2, tzinfo=UTC)
UPGRADED = DEPLOYED + timedelta(days=3)
FORWARDED = "customer.tax_id.created"
CONNECTED = "acct_1"
ERASED = "u_erased"


@contextmanager
def deployed(emulator, shop):
    settings = {"announce_from": DEPLOYED.isoformat(), "forward_events": FORWARDED}
    with (
        patch.object(SkippingClock, "skipped", DEPLOYED - datetime.now(UTC)),
        patch.dict(SECONDS, month=timedelta(days=30) // timedelta(seconds=1)),
        Harness.running(emulator, **settings, **shop.settings) as hook,
    ):
        yield hook


def set_clock(hook, moment):
    hook.clock.skipped += moment - hook.clock.now()


@contextmanager
def scene(hook, name, hour):
    """Stop Stripe's clock, and number what is made `sub_NAME1`, `sub_NAME2` and so on."""
    moment, made = DEPLOYED + timedelta(hours=hour), Counter()

    def new_id(prefix, length=None):
        made[prefix] += 1
        return f"{prefix}_{name}{made[prefix]}"

    set_clock(hook, moment)
    with patch.multiple(hook.account.world, new_id=new_id, now=lambda: int(moment.timestamp())):
        yield


def each_change(hook):
    """One event at a time, so that each sync, and with it each version, is certain."""
    account = hook.account
    with scene(hook, "a", 1):
        customer = account.create_customer()
        subscription = account.create_subscription(customer, metadata={"user_id": "u_1"})
        hook.play()
        account.cancel_subscription(subscription)
        hook.play()
    with scene(hook, "b", 2):
        subscription = account.create_subscription(account.create_customer())
        invoice = account.renew(subscription, paid=False)
        hook.play(_of("invoice.", hook))
        account.retry_invoice(invoice, paid=True)
        hook.play(_of("invoice.", hook))
    with scene(hook, "c", 3):
        account.checkout()
        account.settle_checkout(account.checkout(payment_status="unpaid"), paid=False)
        hook.stripe.connected(CONNECTED).checkout()
        hook.play()
    with scene(hook, "d", 4):
        account.emit(FORWARDED, {"id": "txi_1", "object": "tax_id", "customer": customer})
        hook.play()


def each_later_change(hook):
    """Likewise, the changes that came with 0.2.0."""
    account = hook.account
    with scene(hook, "e", 1):
        for_life = account.checkout(reference="u_2", prices=("ltd",))
        hook.play(_of("checkout.", hook))
        refund = account.refund(for_life)
        hook.play(_of("refund.created", hook))
        account.update_refund(refund, "failed")
        hook.play(_of("refund.failed", hook))
    with scene(hook, "f", 2):
        intent = account.create_payment_intent(metadata={"user_id": "u_3"})
        hook.play(_of("payment_intent.succeeded", hook))
        dispute = account.dispute(intent)
        hook.play(_of("charge.dispute.created", hook))
        account.update_dispute(dispute, "lost")
        hook.play(_of("charge.dispute.closed", hook))
    with scene(hook, "g", 3):
        invoice = account.create_invoice(account.create_customer())
        account.mark_uncollectible(invoice)
        hook.play(_of("invoice.marked_uncollectible", hook))
        account.void_invoice(invoice)
        hook.play(_of("invoice.voided", hook))
    with scene(hook, "h", 4):
        trial = account.create_subscription(account.create_customer(), trial_days=2)
        hook.play(_of("customer.subscription.created", hook))
        account.trial_will_end(trial)
        hook.play(_of("customer.subscription.trial_will_end", hook))
    with scene(hook, "i", 5):
        subscription = account.create_subscription(account.create_customer())
        account.renew(subscription, outcome="action_required")
        hook.play(_of("invoice.payment_action_required", hook))


def each_lifecycle_change(hook):
    """Likewise, the changes that came with 0.3.0."""
    account = hook.account
    with scene(hook, "j", 1):
        id = account.create_subscription(account.create_customer())
        for act in (
            lambda: None,
            lambda: account.update_subscription(id, quantity=2),
            lambda: account.update_subscription(id, status="past_due"),
            lambda: account.update_subscription(id, status="active"),
            lambda: account.announce_renewal(id),
            lambda: account.cancel_at_period_end(id),
            lambda: account.cancel_subscription(id),
        ):
            act()
            hook.play(_of(("customer.subscription.", "invoice.upcoming"), hook))
    with scene(hook, "k", 2):
        invoice = account.create_invoice(account.create_customer())
        hook.play(_of("invoice.sent", hook))
        account.create_credit_note(invoice, 500)
        hook.play(_of("credit_note.created", hook))


def change_ids(hook):
    return {each.change_id: f"{each.type} {each.subject}" for each in hook.changes()}


def _of(prefix, hook):
    return [event for event in hook.stripe.take_events() if event.type.startswith(prefix)]


def before_the_upgrade(hook, shop, settle=lambda: None, reconcile=lambda: None):
    """A shop's first days. The recorder passes what moves its pipeline; a test, nothing."""
    account = hook.account
    with scene(hook, "older", -2000):
        account.subscribe(metadata={"user_id": "u_older"})
        account.subscribe(reference="u_older_by_reference")
        account.create_subscription(account.create_customer())
    with scene(hook, "early", -1000):
        early = account.subscribe(reference="u_renewed_before_the_backfill")
    hook.stripe.take_events()
    with scene(hook, "renewal", 1):
        account.renew(early.subscription)
        settle()
        reconcile()
    for hour, act in enumerate(shop.acts, 2):
        with scene(hook, act.__name__.replace("_", ""), hour):
            act(hook, account, settle)
            settle()
    with scene(hook, "quiet", 48):
        reconcile()


def by_metadata(hook, account, settle):
    signup = account.subscribe(metadata={"user_id": "u_seats"}, prices=("pro", "metered"))
    settle()
    account.update_subscription(signup.subscription, quantity=5, cancel_at_period_end=True)


def by_customer(hook, account, settle):
    customer = account.create_customer({"user_id": "u_customer"})
    account.create_subscription(customer, status="trialing")
    paused = account.create_subscription(customer, prices=("team",))
    account.update_subscription(paused, pause_collection={"behavior": "void", "resumes_at": None})


def past_due(hook, account, settle):
    signup = account.subscribe(reference="u_past_due")
    settle()
    account.renew(signup.subscription, paid=False)


def two_teams(hook, account, settle):
    first = account.subscribe(reference="u_first_team")
    settle()
    with scene(hook, "secondteam", 5.5):
        account.subscribe(first.customer, reference="u_second_team", prices=("team",))
        settle()


def by_session(hook, account, settle):
    account.sessions[account.subscribe().session]["metadata"] = {"user_id": "u_session"}


def canceled(hook, account, settle):
    signup = account.subscribe(reference="u_canceled")
    settle()
    account.cancel_subscription(signup.subscription)


def orders(hook, account, settle):
    account.checkout(customer=account.create_customer(), reference="u_buyer")
    account.checkout(metadata={"user_id": "u_guest", "cart": "7"})
    account.checkout(payment_status="unpaid")
    debit = account.checkout(payment_status="unpaid")
    settle()
    account.settle_checkout(debit, paid=False)


def connect(hook, account, settle):
    theirs = hook.stripe.connected(CONNECTED)
    theirs.subscribe(reference="u_seats")
    theirs.checkout(reference="u_seats")


def forwarded(hook, account, settle):
    account.emit(FORWARDED, {"id": "txi_1", "object": "tax_id", "customer": "cus_bycustomer1"})


def for_life(hook, account, settle):
    account.checkout(customer=account.create_customer(), reference="u_for_life", prices=("ltd",))
    refunded = account.checkout(reference="u_refunded", prices=("ltd",))
    disputed = account.checkout(reference="u_disputed", prices=("ltd",))
    settle()
    account.refund(refunded)
    dispute = account.dispute(disputed)
    settle()
    account.update_dispute(dispute, "lost")


def refunds(hook, account, settle):
    signup = account.subscribe(reference="u_partly_refunded")
    settle()
    account.refund(signup.invoice, 500)
    account.dispute(account.checkout(reference="u_invoiced", invoice_creation=True))


def intents(hook, account, settle):
    account.create_payment_intent(metadata={"user_id": "u_intent"})
    account.create_payment_intent(customer=account.create_customer(), outcome="processing")


def features(hook, account, settle):
    account.attach_features("plus", "reports")
    account.subscribe(reference="u_features", prices=("plus",))


def trial(hook, account, settle):
    signup = account.subscribe(metadata={"user_id": "u_trial"}, trial_days=3)
    settle()
    account.trial_will_end(signup.subscription)


def invoices(hook, account, settle):
    customer = account.create_customer({"user_id": "u_billed"})
    _, voided, written_off = (account.create_invoice(customer) for _ in range(3))
    settle()
    account.void_invoice(voided)
    account.mark_uncollectible(written_off)


def erased(hook, account, settle):
    """The recorder erases this user before the upgrade."""
    signup = account.subscribe(reference=ERASED)
    account.checkout(customer=signup.customer, metadata={"user_id": ERASED}, prices=("ltd",))
    settle()
    account.cancel_subscription(signup.subscription)


class Shop(NamedTuple):
    suffix: str
    """Ends the names of its recordings."""
    settings: dict[str, object]
    acts: tuple[Callable, ...]
    each_change: Callable


ACTS = (
    *(by_metadata, by_customer, past_due, two_teams, by_session, canceled),
    *(orders, connect, forwarded),
)
PLAIN = Shop("", {}, ACTS, each_change)
FULL = Shop(
    "_full",
    {"payment_intents": True, "entitlements": True, "lifetime_prices": "ltd"},
    (*ACTS, for_life, refunds, intents, features, trial, invoices, erased),
    each_later_change,
)
"""Uses every feature of 0.2.0."""
SHOPS = (PLAIN, FULL)
RECORDED_SHOPS = [
    pytest.param((release, shop), id=release + shop.suffix)
    for shop in SHOPS
    for release in releases_with(f"stored{shop.suffix}")
]


def during_the_upgrade(hook, deliver=lambda: None):
    """An order whose event is on the queue while the functions are replaced."""
    with scene(hook, "queued", 71):
        hook.account.checkout(reference="u_queued")
        deliver()
