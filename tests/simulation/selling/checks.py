"""What a payer and a merchant can expect of `Seller`, read from Stripe's own books."""

from billhook.formats import notes
from tests.simulation.credits.schedule import Broken
from tests.simulation.credits.shop import USER, offer_of


def pays_for_one_base_plan(shop):
    billed = [
        each
        for each in shop.subscriptions
        if notes.GRANT not in each["metadata"]
        if any(offer_of(item["price"]["id"]).plan != "boost" for item in each["items"]["data"])
    ]
    if len(billed) > 1:
        raise Broken(f"They are billed for two base plans: {shop.describe()}.")


def has_what_they_were_told(shop, plan):
    """Whoever is refused a sale has the plan, or a payment for it on its way or overdue."""
    shop.work()
    if not (shop.app.user(USER).has(plan) or shop.invoices("open")):
        raise Broken(f"They were told that they own {plan}, and do not: {shop.describe()}.")


def is_billed_once_for_each(new_invoices, changes):
    charged = [each for each in new_invoices if each["status"] != "void"]
    if len(charged) > changes:
        raise Broken(f"{changes} change(s) were billed {len(charged)} times.")


def keeps_what_they_paid_for(shop, new_invoices):
    """What the last change charged for is what they hold."""
    held = {
        (item["price"]["id"], item["quantity"])
        for each in shop.subscriptions
        for item in each["items"]["data"]
    }
    for invoice in [each for each in new_invoices if each["status"] != "void"][-1:]:
        lines = (each for each in invoice["lines"]["data"] if each["amount"] > 0)
        bought = {(e["pricing"]["price_details"]["price"], e["quantity"]) for e in lines}
        if (
            invoice["status"] == "paid"
            and bought
            and shop.subscriptions
            and bought.isdisjoint(held)
        ):
            raise Broken(f"They paid for {bought}, and hold {held}.")


def gets_no_credit_beyond_their_money(shop, before):
    """`before` is their credit before the step. An invoice on terms is as good as money."""
    lost = {each["payment_intent"] for each in shop.account.disputes.values()}
    paid = (each for each in shop.invoices("paid") if each["amount_paid"])
    money = sum(e["amount_paid"] for e in paid if shop.account.intent_of(e["id"]) not in lost)
    money += sum(each["amount_due"] for each in shop.invoices("open") if each["due_date"])
    if credit_of(shop) - before > money + before:
        raise Broken(f"They have {credit_of(shop)} of credit, and have paid {money}.")


def credit_of(shop):
    return -shop.account.customers[shop.customer]["balance"]
