"""What subscribers do about their plans and bills, and how a seller gives and forgives.

Each action is about the customer's newest live subscription.
"""

from contextlib import suppress
from math import inf

from billhook.simulator.account.records import Impossible
from billhook.simulator.account.subscriptions import Start
from tests.simulation.customers import LIFETIME, Customer, naming
from tests.simulation.standing import ADD_ON, DAY, EXTRA, FreeTime

YEARLY = "pro_yearly"
GRANT_DAYS = (7, 7, 45)


class Subscriber(Customer):
    # Ways to begin

    def subscribe_by_debit(self, user, variant):
        """It is active while the bank takes its time. Through Checkout, or without."""
        account, price = self.account, self._yearly() if variant % 4 < 2 else self._price()
        if variant % 2:
            session = account.begin_signup(self.id, reference=user, prices=[price])
            signup = account.signup_of(account.complete_checkout(session, "processing"))
            self.buyers[signup.subscription] = user
            self._note_patron(user)
            self._sales.append(signup.invoice)
        else:
            self._begin(user, "processing", prices=[price])

    def subscribe_and_be_declined(self, user, variant):
        self._begin(user, "declined", prices=[self._price()], status="incomplete")

    def subscribe_on_terms(self, user, variant):
        terms = {"collection_method": "send_invoice", "start": Start({"days_until_due": 14})}
        self._begin(user, None, prices=[self._price()], **terms)

    def be_granted(self, user, variant):
        """As `Seller.grant` makes it: a trial that ends with itself, and is free ever after."""
        account, days = self.account, GRANT_DAYS[variant % len(GRANT_DAYS)]
        price, ends_at = account.prices[self._price()], account.now(self.id) + days * DAY
        free = {"applies_to": {"products": [price["product"]]}, "duration": "forever"}
        offer = {"coupon": account.create_coupon(percent_off=100, **free), "promotion_code": None}
        ending = {"cancel_at": ends_at, "cancel_at_period_end": True}
        notes = {"grant": price["product"], "grant_days": str(days), "grant_quantity": "1"}
        id = account.create_subscription(
            self.id,
            prices=[price["id"]],
            metadata=naming(user) | {f"billhook_{name}": e for name, e in notes.items()},
            trial_days=days,
            start=Start(ending, offers=[offer]),
        )
        account.send_first_invoice(id)
        self.assigned[id], self.grants[id] = user, FreeTime(price["product"], ends_at)

    # Bills

    def renew_by_debit(self, user, variant):
        for each in self._due_to_renew()[-1:]:
            self._renew(each, "processing")

    def hear_from_the_bank(self, user, variant):
        if sale := self._latest("in_", "processing"):
            self.account.settle_debit(sale, paid=variant % 3 == 0)

    def pay_a_bill(self, user, variant):
        """The newest that is open or written off, or else the oldest."""
        if bills := self._unpaid_bills("open", "uncollectible"):
            self.account.retry_invoice(bills[-1 if variant % 3 else 0], paid=True)

    def run_out_of_retries(self, user, variant):
        for id in self._unpaid_bills("open")[-1:]:
            if self.account.invoices[id]["next_payment_attempt"]:
                self.account.after_retries = ("unpaid", "past_due")[variant % 2]
                self.account.exhaust_retries(id)

    def be_written_off(self, user, variant):
        for id in self._unpaid_bills("open")[-1:]:
            self.account.mark_uncollectible(id)

    def be_forgiven(self, user, variant):
        for id in self._unpaid_bills("open", "uncollectible")[-1:]:
            self.account.void_invoice(id)

    def pause_or_resume_collection(self, user, variant):
        for each in self._live()[-1:]:
            if each["pause_collection"]:
                self.account.pause_collection(each["id"], None)
                self.free_until[each["id"]] = self.account.now(self.id)
            elif each["status"] == "active":
                self.account.pause_collection(
                    each["id"], "mark_uncollectible" if variant % 3 else "void"
                )
                self.free_until[each["id"]] = inf

    def charge_back(self, user, variant):
        """Dispute the newest bill that was paid, or the one before it, or move that dispute on."""
        paid = [e["id"] for e in self._bills() if e["status"] == "paid" and e["amount_paid"]]
        for sale in paid[-2:][:1] if variant >= 10 else paid[-1:]:
            self._dispute(sale, variant)

    # Plans

    def change_the_add_on(self, user, variant):
        """Take two of it. Later, keep it with a quantity of 0, or drop it."""
        for each in self._live()[-1:]:
            plan, *add_on = each["items"]["data"]
            items = {plan["price"]["id"]: plan["quantity"]}
            if not (add_on and variant % 3 == 2):
                items[self._add_on_for(plan)] = 0 if add_on and add_on[0]["quantity"] else 2
            self.account.update_subscription(
                each["id"], prices=list(items), quantity=list(items.values())
            )

    def add_a_seat_in_the_portal(self, user, variant):
        """It is charged for at once, on an invoice that pays for no period."""
        for each in self._live()[-1:]:
            item = each["items"]["data"][0]
            if (
                each["status"] == "active"
                and self.account.now(self.id) < item["current_period_end"]
            ):
                with suppress(Impossible):
                    self.account.portal_change(
                        each["id"], quantity=item["quantity"] + 1, item=item["id"]
                    )
                self.free_bills |= {each["latest_invoice"]} if each["pause_collection"] else set()

    def give_up_all_seats(self, user, variant):
        for each in self._live()[-1:]:
            self._set_seats(each, 0)

    def move_the_lifetime_key(self, user, variant):
        account = self.account
        if old := account.price_with_key(LIFETIME):
            name = f"{LIFETIME}_{len(account.prices)}"
            account.create_price(name, amount=9900, interval=None, product=old["product"])
            account.transfer_lookup_key(LIFETIME, to=name)

    def _begin(self, user, outcome, **terms):
        id = self.account.create_subscription(self.id, metadata=naming(user), **terms)
        self.assigned[id] = user
        self._sales.append(self.account.send_first_invoice(id, outcome))

    def _yearly(self):
        account = self.account
        if not account.known_price(YEARLY):
            account.price("pro")
            account.create_price(YEARLY, amount=20_000, interval="year", product="prod_pro")
        return account.known_price(YEARLY)["id"]

    def _add_on_for(self, plan):
        """A subscription's items share their interval and currency."""
        interval = plan["price"]["recurring"]["interval"]
        if not self.account.known_price(name := f"{ADD_ON}_{interval}"):
            self.account.create_price(name, amount=500, interval=interval, product=EXTRA)
        return f"price_{name}"

    def _bills(self):
        return [e for each in self._live()[-1:] for e in self.account.invoices.naming(each["id"])]

    def _unpaid_bills(self, *statuses):
        """Nobody can touch one whose debit is under way."""
        bills = (each["id"] for each in self._bills() if each["status"] in statuses)
        return [id for id in bills if self._payment_status(id) != "processing"]
