"""All that a customer can click, and that an app calls for them.

An action takes the shop and a `Random`. It raises `Impossible` if there is nothing to act on or
Stripe refuses, and that step is then skipped.
"""

from collections.abc import Callable
from typing import NamedTuple

from billhook.formats import notes
from billhook.simulator.account.cards import CARDS, Debit
from billhook.simulator.account.records import Impossible
from tests.simulation.credits.shop import DAY, PRICES, offer_of

PLANS = ("pro", "pro", "pro_yearly", "team", "team", "team", "team_yearly", "starter")
SEATS = (1, 1, 2, 5, 100, 100)
PRORATIONS = ("always_invoice", "always_invoice", "create_prorations", "none")


class Action(NamedTuple):
    act: Callable
    greedy: int = 1
    """How often a greedy customer takes it, beside the others."""
    honest: int = 0
    """The same for an honest one."""


def one_of(things, draw):
    """The newest, more often than not."""
    if not things:
        raise Impossible("There is nothing to act on.")
    return draw.choice([things[-1], draw.choice(things)])


def _item(draw, price=None):
    price = price or draw.choice(PLANS)
    seats = draw.choice(SEATS)
    return {"price": f"price_{price}", "quantity": seats if PRICES[price].per_seat else 1}


def _update(shop, subscription, **change):
    shop.post(f"subscriptions/{subscription['id']}", **change)


def _change_item(shop, subscription, draw, **item):
    _update(
        shop,
        subscription,
        items=[{"id": subscription["items"]["data"][0]["id"], **item}],
        proration_behavior=draw.choice(PRORATIONS),
        payment_behavior=draw.choice([None, None, "pending_if_incomplete"]),
        billing_cycle_anchor=draw.choice([None] * 5 + [{"type": "now"}]),
    )


def _price_of(subscription):
    return offer_of(subscription["items"]["data"][0]["price"]["id"])


def _base_plans(shop):
    return [each for each in shop.subscriptions if _price_of(each).plan != "boost"]


# Buying


def subscribe(shop, draw, **terms):
    if _base_plans(shop):
        raise Impossible("They have a plan.")
    subscribe_again(shop, draw, **terms)


def subscribe_again(shop, draw, price=None, **terms):
    shop.post("subscriptions", customer=shop.customer, items=[_item(draw, price)], **terms)


def start_a_trial(shop, draw):
    subscribe(shop, draw, trial_period_days=draw.choice([7, 14, 45]))


def subscribe_on_terms(shop, draw):
    subscribe(shop, draw, collection_method="send_invoice", days_until_due=draw.choice([7, 30]))


def buy_an_add_on(shop, draw):
    if len(shop.subscriptions) > len(_base_plans(shop)):
        raise Impossible("They have it.")
    subscribe_again(shop, draw, "boost")


def get_a_grant(shop, draw):
    item, days = _item(draw, draw.choice(["pro", "team"])), draw.choice([7, 45])
    product = f"prod_{offer_of(item['price']).plan}"
    free = {"percent_off": 100, "duration": "forever", "applies_to": {"products": [product]}}
    shop.post(
        "subscriptions",
        customer=shop.customer,
        items=[item],
        metadata={
            notes.GRANT: product,
            notes.GRANT_DAYS: days,
            notes.GRANT_QUANTITY: item["quantity"],
        },
        discounts=[{"coupon": shop.post("coupons", **free)["id"]}],
        trial_period_days=days,
        cancel_at_period_end=True,
    )


def spend_the_credit_balance(shop, draw):
    """As many seats as it pays for."""
    seats = -shop.account.customers[shop.customer]["balance"] // PRICES["team"].cents
    if seats < 1:
        raise Impossible("They have no credit.")
    item = {"price": "price_team", "quantity": seats}
    shop.post("subscriptions", customer=shop.customer, items=[item], cancel_at_period_end=True)


# Changing


def change_plan(shop, draw):
    _change_item(shop, one_of(_base_plans(shop), draw), draw, **_item(draw))


def change_seats(shop, draw):
    """Up if they have few, and down if they have many."""
    subscription = one_of([e for e in shop.subscriptions if _price_of(e).per_seat], draw)
    few, many = draw.choice([(1, 100), (1, 100), (1, 5), (50, 100), (99, 100)])
    seats = few if subscription["items"]["data"][0]["quantity"] > few else many
    _change_item(shop, subscription, draw, quantity=seats)


def switch_interval(shop, draw):
    subscription = one_of(_base_plans(shop), draw)
    offer, seats = _price_of(subscription), subscription["items"]["data"][0]["quantity"]
    other = offer.plan if offer.interval == "year" else f"{offer.plan}_yearly"
    _change_item(shop, subscription, draw, price=f"price_{other}", quantity=seats)


def change_in_the_portal(shop, draw):
    subscription, item = one_of(_base_plans(shop), draw), _item(draw)
    later = draw.random() < 1 / 3
    shop.account.portal_change(
        subscription["id"], item["price"], item["quantity"], at_period_end=later
    )


def add_an_item(shop, draw):
    subscription = one_of(_base_plans(shop), draw)
    _, *extra = subscription["items"]["data"]
    item = {"id": extra[0]["id"], "deleted": True} if extra else {"price": "price_boost"}
    _update(shop, subscription, items=[item], proration_behavior=draw.choice(PRORATIONS))


def restart_the_period(shop, draw):
    how = {"billing_cycle_anchor": {"type": "now"}, "proration_behavior": draw.choice(PRORATIONS)}
    _update(shop, one_of(shop.subscriptions, draw), **how)


def extend_the_trial(shop, draw):
    trial = one_of([e for e in shop.subscriptions if e["status"] == "trialing"], draw)
    _update(shop, trial, trial_end=trial["trial_end"] + draw.choice([1, 20]) * DAY)


def end_the_trial(shop, draw):
    trial = one_of([e for e in shop.subscriptions if e["status"] == "trialing"], draw)
    _update(shop, trial, trial_end="now")


# Leaving


def cancel_at_the_end(shop, draw):
    shop.account.portal_cancel(one_of(shop.subscriptions, draw)["id"])


def undo_the_cancellation(shop, draw):
    shop.account.portal_keep(one_of([e for e in shop.subscriptions if e["cancel_at"]], draw)["id"])


def cancel_now(shop, draw):
    money = draw.choice([{}, {"prorate": True, "invoice_now": True}, {"invoice_now": True}])
    subscription = one_of(shop.subscriptions[::-1], draw)
    shop.post(f"subscriptions/{subscription['id']}", "DELETE", **money)


def cancel_and_come_back(shop, draw):
    cancel_now(shop, draw)
    shop.pass_time(draw.choice([0, 60]))
    subscribe(shop, draw)


# Paying, or not


def use_a_good_card(shop, draw):
    shop.pay_with(shop.account.create_card(customer=shop.customer))


def use_a_card_that_fails(shop, draw):
    shop.pay_with(shop.account.create_card(CARDS["chargeCustomerFail"], customer=shop.customer))


def use_a_debit(shop, draw, paid=True):
    bank = Debit(paid=paid, seconds=draw.choice([2, 12]) * DAY)
    shop.pay_with(shop.account.create_debit("DE89370400440532013000", bank, customer=shop.customer))


def use_a_debit_that_bounces(shop, draw):
    use_a_debit(shop, draw, paid=False)


def pay_what_is_open(shop, draw):
    use_a_good_card(shop, draw)
    for invoice in shop.invoices("open"):
        shop.post(f"invoices/{invoice['id']}/pay")


def have_an_invoice_written_off(shop, draw):
    shop.post(f"invoices/{one_of(shop.invoices('open'), draw)['id']}/mark_uncollectible")


def win_a_dispute(shop, draw):
    disputed = {each["payment_intent"] for each in shop.account.disputes.values()}
    paid = [each["id"] for each in shop.invoices("paid") if each["amount_paid"]]
    invoice = one_of([id for id in paid if shop.account.intent_of(id) not in disputed], draw)
    shop.account.update_dispute(shop.account.dispute(invoice), "lost")


ACTIONS = [
    Action(subscribe, 2, 2),
    Action(subscribe_again, 2),
    Action(start_a_trial, 1, 1),
    Action(subscribe_on_terms, 1, 1),
    Action(buy_an_add_on, 1, 2),
    Action(get_a_grant, 1, 1),
    Action(spend_the_credit_balance, 1),
    Action(change_plan, 5, 4),
    Action(change_seats, 8, 5),
    Action(switch_interval, 4, 3),
    Action(change_in_the_portal, 3, 3),
    Action(add_an_item, 1),
    Action(restart_the_period, 2, 1),
    Action(extend_the_trial, 1, 1),
    Action(end_the_trial, 1, 1),
    Action(cancel_at_the_end, 1, 1),
    Action(undo_the_cancellation, 1, 1),
    Action(cancel_now, 2, 1),
    Action(cancel_and_come_back, 4),
    Action(use_a_good_card, 2, 1),
    Action(use_a_card_that_fails, 3, 1),
    Action(use_a_debit, 1, 1),
    Action(use_a_debit_that_bounces, 1),
    Action(pay_what_is_open, 1),
    Action(have_an_invoice_written_off, 1),
    Action(win_a_dispute, 1),
]
OPENINGS = (*[subscribe] * 6, start_a_trial, subscribe_on_terms, get_a_grant)
