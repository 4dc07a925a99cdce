"""What a customer can click in an app that uses `Seller`: once, twice or in two tabs at once."""

from contextlib import suppress

from billhook import AlreadyOwned, Seller
from billhook.simulator.account import Impossible
from tests.simulation.credits import actions as by_hand
from tests.simulation.credits.actions import PLANS, SEATS, Action
from tests.simulation.credits.shop import PRICES, USER
from tests.simulation.selling import checks

BACK = {"success_url": "http://127.0.0.1:1/thanks"}


def _choice(draw, plans=PLANS):
    price = draw.choice(plans)
    return price, draw.choice(SEATS) if PRICES[price].per_seat else 1


def _clicks(draw, choose):
    """One wish, the same one twice, or two."""
    first = choose()
    return draw.choice([[first], [first, first], [first, choose()]])


def _calls(method, wishes, **params):
    return [lambda seller, wish=wish: method(seller, USER, *wish, **params) for wish in wishes]


def check_out(shop, draw):
    """Open Checkouts, and pay every one that takes the money."""
    trial = draw.choice([{}, {}, {"subscription_data": {"trial_period_days": 14}}])
    wishes = _clicks(draw, lambda: _choice(draw, (*PLANS, "boost")))
    results = shop.click(draw, *_calls(Seller.checkout, wishes, **BACK, **trial))
    for result in results:
        if isinstance(result, AlreadyOwned):
            checks.has_what_they_were_told(shop, result.plan)
    method = shop.account.default_method(shop.customer)
    for session in (each for each in results if not isinstance(each, Exception)):
        with suppress(Impossible):
            outcome = shop.account.outcome_of(method)
            shop.account.complete_checkout(session.id, outcome, method=method)
    # Later actions change the customer's card, which a subscription's own would override.
    for each in shop.subscriptions:
        each["default_payment_method"] = None
    checks.pays_for_one_base_plan(shop)


def _change(shop, draw, wishes, *others):
    known, credit = set(shop.account.invoices), checks.credit_of(shop)
    results = shop.click(draw, *_calls(Seller.change, wishes), *others)
    if all(isinstance(each, Exception) for each in results):
        raise Impossible("They pay for nothing that can change.")
    new = [each for id, each in shop.account.invoices.items() if id not in known]
    # A call that is made again after another's change is a new change.
    changes = 1 if len(set(wishes)) == 1 else len(wishes) + shop.crashes
    checks.is_billed_once_for_each(new, changes)
    checks.keeps_what_they_paid_for(shop, new)
    checks.gets_no_credit_beyond_their_money(shop, credit)
    checks.pays_for_one_base_plan(shop)


def change(shop, draw):
    _change(shop, draw, _clicks(draw, lambda: _choice(draw)))


def change_today(shop, draw):
    _change(shop, draw, _clicks(draw, lambda: (*_choice(draw), True)))


def upgrade_while_downgrading(shop, draw):
    seats = max((i["quantity"] for e in shop.subscriptions for i in e["items"]["data"]), default=0)
    _change(shop, draw, [("team", seats + 2), ("starter", 1)])


def change_while_cancelling(shop, draw):
    other = draw.choice([Seller.cancel, Seller.resume])
    _change(shop, draw, [_choice(draw)], *_calls(other, [()]))


def cancel(shop, draw):
    now = draw.random() < 1 / 3
    shop.click(draw, *_calls(Seller.cancel, _clicks(draw, lambda: (None, now))))


def resume(shop, draw):
    shop.click(draw, *_calls(Seller.resume, _clicks(draw, tuple)))


def be_granted(shop, draw):
    wishes = _clicks(draw, lambda: ("team",))
    shop.click(draw, *_calls(Seller.grant, wishes, days=7, quantity=draw.choice([1, 5])))


_IN_STRIPE = {
    *(by_hand.change_in_the_portal, by_hand.cancel_at_the_end, by_hand.end_the_trial),
    *(by_hand.use_a_good_card, by_hand.use_a_card_that_fails, by_hand.use_a_debit),
    *(by_hand.use_a_debit_that_bounces, by_hand.pay_what_is_open, by_hand.win_a_dispute),
    by_hand.have_an_invoice_written_off,
}
OWN_ACTIONS = [
    Action(check_out, 6, 4),
    Action(change, 8, 8),
    Action(change_today, 6, 2),
    Action(upgrade_while_downgrading, 2, 2),
    Action(change_while_cancelling, 2, 1),
    Action(cancel, 2, 1),
    Action(resume, 1, 1),
    Action(be_granted, 1, 1),
]
ACTIONS = [*OWN_ACTIONS, *(each for each in by_hand.ACTIONS if each.act in _IN_STRIPE)]
