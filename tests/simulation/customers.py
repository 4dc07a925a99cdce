"""What buyers and sellers do in Stripe, and whom they mean it for.

Each action takes a user, or None, and a variant. One that does not fit its customer does nothing.
"""

from contextlib import suppress
from typing import NamedTuple

from billhook.simulator.account.checkouts import Terms
from billhook.simulator.account.records import Impossible
from billhook.simulator.account.subscriptions import Start, period_end

ACTIVE = {"trialing", "active", "past_due"}
ENDED = {"canceled", "incomplete_expired"}
SHUT_OUT = {"incomplete", "unpaid"}
"""The statuses that only a payment, or the seller's mercy, leads out of."""
WAYS_TO_NAME = ("reference", "reference", "session_metadata", "metadata")
WAYS_TO_CREDIT = ("refund", "out_of_band", "credit")
LIFETIME = "lifetime"
PACK = "book"
"""What an order is of, unless it is for life."""
FOR_LIFE = {"items": [(LIFETIME, 1, 9900)]}
SHORTEST_MONTH = 28 * 86_400
RENEWALS = ("paid", "declined", "paid", "action_required")
REFUND_OUTCOMES = {"pending": ("succeeded", "succeeded", "canceled"), "succeeded": ("failed",)}
DISPUTE_OUTCOMES = {
    "needs_response": ("lost", "lost", "won", "under_review"),
    "under_review": ("lost", "won"),
    "lost": ("won",),
}


class Order(NamedTuple):
    """A one-time payment, as its buyer and its seller know it."""

    session: str | None
    given_to: str | None = None
    """By the seller, in its own metadata."""
    bought_by: str | None = None
    is_tagged: bool = False
    """Its PaymentIntent's metadata names the buyer too."""
    is_for_life: bool = False
    is_a_guests: bool = False
    quantity: int = 1

    @property
    def packs(self):
        return self.quantity if self.session and not self.is_for_life else 0


class Customer:
    """A Stripe customer, and what the people behind it know. The oracle asks them."""

    def __init__(self, account, user=None):
        self.account = account
        self.id = account.create_customer(naming(user))
        self.owner = user
        """Whom the seller has given this customer to."""
        self.has_changed_hands = False
        """The seller has taken it, or one of its subscriptions, from whoever had it."""
        self.assigned = {}
        """By subscription: whom the seller has given it to."""
        self.buyers = {}
        """By subscription: who went through its Checkout."""
        self.orders = {}
        """By PaymentIntent."""
        self.patrons = set()
        """All who have finished a Checkout of this customer."""
        self.at_checkout = set()
        """The subscriptions whose sessions are still open."""
        self.unfinished = []
        """The open sessions that will be finished, each with its buyer and any order."""
        self.trial_notices = set()
        """The subscriptions of which Stripe has said, during their trial, that it ends soon."""
        self.add_ons = set()
        """The first invoices on which the lifetime price was bought too."""
        self.invoiced_packs = {}
        """By invoice that is no order's: how many packs are on it."""
        self.one_off_payers = {}
        """By invoice that is neither an order's nor a subscription's: whom it was sent to."""
        self.grants = {}
        """By subscription that the seller gave for some days: what it gives, and until when."""
        self.free_bills = set()
        """The invoices that were made while the seller had paused collection."""
        self.free_until = {}
        """By subscription: when its collection was last resumed, or infinity while it is paused."""
        self.renewal_notices = set()
        """Each a subscription, and when it was said to renew."""
        self.fresh_notices = set()
        """Those notices since which nothing has been done to the subscription's end."""
        self._sales = []
        self._refunds = []
        self._disputes = {}

    @property
    def is_deleted(self):
        return "deleted" in self.account.customers[self.id]

    def owns(self, store):
        return self.account.owned_by(self.id, store)

    # Subscriptions

    def check_out(self, user, variant=0, trial_days=None):
        way = WAYS_TO_NAME[variant % len(WAYS_TO_NAME)]
        named = {way: user if way == "reference" else naming(user)}
        signup = self.account.subscribe(
            self.id, prices=[self._price()], trial_days=trial_days, **named
        )
        if not trial_days:
            self._sales.append(signup.invoice)
        if way == "metadata":
            self.assigned[signup.subscription] = user
        else:
            self.buyers[signup.subscription] = user
            self._note_patron(user)
        return signup.subscription

    def subscribe(self, user, variant=0, status="active"):
        """Without a Checkout."""
        id = self.account.create_subscription(
            self.id, prices=[self._price()], metadata=naming(user), status=status
        )
        self.assigned[id] = user

    def replace_subscription(self, user, variant):
        """Create B, cancel A."""
        old = [each for each in self._live() if each["status"] in ACTIVE]
        (self.check_out if variant % 3 == 2 else self.subscribe)(user, variant)
        for each in old:
            self.account.cancel_subscription(each["id"])

    def cancel(self, user, variant):
        for each in self._live()[:1]:
            self.account.cancel_subscription(each["id"])

    def cancel_all(self, user, variant):
        for each in self._live():
            self.account.cancel_subscription(each["id"])

    def pause_or_resume(self, user, variant):
        for each in self._live()[-1:]:
            status = "active" if each["status"] == "paused" else "paused"
            if each["status"] not in SHUT_OUT:
                self.account.update_subscription(each["id"], status=status)

    def add_or_drop_a_seat(self, user, variant):
        for each in self._live()[-1:]:
            self._set_seats(each, 2 if each["items"]["data"][0]["quantity"] == 1 else 1)

    def move_subscription(self, user, variant):
        for each in self._live()[:1]:
            notes = {name: text for name, text in each["metadata"].items() if name != "user_id"}
            self.account.update_subscription(each["id"], metadata=notes | naming(user))
            self.assigned[each["id"]] = user
            self.has_changed_hands = True

    def move_customer(self, user, variant):
        self.account.update_customer(self.id, naming(user))
        self.has_changed_hands |= bool({self.owner, *self.patrons} - {None, user})
        self.owner = user

    def link(self, user, variant):
        """As `billhook link` does, which leaves alone a customer that is somebody else's."""
        if user and not self.owner and self.patrons <= {user}:
            self.move_customer(user, variant)

    def be_deleted(self, user, variant):
        if self.unfinished:
            return
        self.account.delete_customer(self.id, ("canceled", "empty", "error")[variant % 3])

    def move_lookup_key(self, user, variant):
        """The seller raises the price of "pro". Those who have subscribed stay at theirs."""
        self.account.price("pro")
        self.account.transfer_lookup_key("pro", to=f"pro_{len(self.account.prices)}")

    def check_out_slowly(self, user, variant, trial_days=None):
        """Stripe takes the payment, makes the subscription, and only then completes the session.

        This goes as far as the variant says. `finish_checkout` does the rest.
        """
        session = self.account.begin_signup(
            self.id, reference=user, prices=[self._price()], trial_days=trial_days
        )
        self.unfinished.append((session, user, None))
        if stop_after := (None, "payment", "subscription")[variant % 3]:
            self.account.complete_checkout(session, stop_after=stop_after)
        if stop_after == "subscription":
            id = self._live()[-1]["id"]
            self.buyers[id] = user
            self.at_checkout.add(id)
            return id
        return None

    def abandon_checkout(self, user, variant):
        self.account.begin_signup(self.id, reference=user, prices=[self._price()])

    def finish_checkout(self, user=None, variant=0):
        if not self.unfinished:
            return
        session, buyer, order = self.unfinished.pop(0)
        made = self.account.sessions[self.account.complete_checkout(session)]
        self._note_patron(buyer)
        if order:
            self.orders[made["payment_intent"]] = order
        else:
            self.buyers[made["subscription"]] = buyer
            self.at_checkout.discard(made["subscription"])
        if made["amount_total"]:
            self._sales.append(session)

    # Trials and features

    def start_trial(self, user, variant):
        """Stripe gives notice of a short trial's end at once."""
        days = 14 if variant % 3 == 0 else 2
        id = self.check_out(user, variant, trial_days=days)
        if days == 2:
            self.trial_notices.add(id)

    def start_trial_slowly(self, user, variant):
        """The notice comes before the session that names the user is complete."""
        self.trial_notices.add(self.check_out_slowly(user, 2, trial_days=2))

    def near_trial_end(self, user, variant):
        for each in self._trialing()[-1:]:
            self.trial_notices.add(self.account.trial_will_end(each["id"]))

    def end_trial(self, user, variant):
        """Early. Stripe sends the notice all the same, when it is no longer true."""
        for each in self._trialing()[-1:]:
            self._sales.append(self.account.end_trial(each["id"], paid=variant % 3 != 0))

    def add_or_drop_a_feature(self, user, variant):
        if held := {each["lookup_key"] for each in self.account.entitlements.get(self.id, ())}:
            self.account.set_entitlements(self.id, sorted(held ^ {"beta"}))

    # Sales

    def be_billed(self, user, variant):
        """For the open invoice, or else for a renewal."""
        if not self._collect(variant) and (live := self._live()) and not live[0]["cancel_at"]:
            self._renew(live[0], RENEWALS[variant % 4])

    def buy(self, user, variant):
        """Perhaps with an invoice. Or only save a card, which is no order but can be a link."""
        if variant % 4 == 3:
            self.account.checkout(customer=self.id, reference=user, mode="setup")
            self._note_patron(user)
        else:
            order = Order(None, bought_by=user, is_tagged=variant % 3 == 1)
            self._order(order, invoice_creation=variant % 4 == 2)

    def buy_slowly(self, user, variant, *, is_for_life=False):
        """The intent, which names the user too, may succeed before the session is complete."""
        order = Order(None, bought_by=user, is_tagged=True, is_for_life=is_for_life)
        order = order._replace(session=self._checkout(order, status="open"))
        self.unfinished.append((order.session, user, order))
        if variant % 2:
            self.account.complete_checkout(order.session, stop_after="payment")
            self.orders[next(reversed(self.account.payment_intents))] = order

    def buy_for_life(self, user, variant):
        """Named by metadata or by reference; now and then as a guest, or by a debit."""
        named = {"given_to" if variant % 2 == 0 else "bought_by": user}
        order = Order(None, is_for_life=True, is_a_guests=variant % 6 == 5, **named)
        status = "unpaid" if variant % 6 == 4 else "paid"
        self._order(order, payment_status=status, invoice_creation=variant in (6, 7))

    def buy_for_life_slowly(self, user, variant):
        self.buy_slowly(user, variant, is_for_life=True)

    def pay_by_debit(self, user, variant):
        """Settle the order whose payment is delayed, or else begin one."""
        if session := self._latest("cs_", "processing"):
            self.account.settle_checkout(session, paid=variant % 2 == 0)
        else:
            self._order(Order(None, bought_by=user), payment_status="unpaid")

    def authorize_or_capture(self, user, variant):
        if session := self._latest("cs_", "requires_capture"):
            (self.account.capture, self.account.cancel_intent)[variant % 2](session)
        else:
            self._order(Order(None, bought_by=user), manual_capture=True)

    def pay_without_checkout(self, user, variant):
        if intent := self._latest("pi_", "processing"):
            self.account.settle_intent(intent, ("paid", "declined")[variant % 2])
        else:
            outcome = ("paid", "paid", "processing")[variant % 3]
            intent = self.account.create_payment_intent(
                customer=self.id, metadata=naming(user), outcome=outcome
            )
            self.orders[intent] = Order(None, given_to=user)
            self._sales.append(intent)

    # Money and lifecycle

    def set_to_end_or_undo(self, user, variant):
        for each in self._live()[-1:]:
            self.fresh_notices.clear()
            if each["cancel_at"]:
                self.account.update_subscription(each["id"], **self.account.plan_to_end(each, None))
            else:
                self.account.cancel_at_period_end(each["id"], portal=variant % 2 == 0)

    def near_renewal(self, user, variant):
        for each in self._live()[-1:]:
            if each["status"] == "active" and not each["cancel_at"]:
                self.account.announce_renewal(each["id"])
                notice = each["id"], each["items"]["data"][0]["current_period_end"]
                self.renewal_notices.add(notice)
                self.fresh_notices.add(notice)

    def credit(self, user, variant):
        """Credit some of the latest invoice, or void the note on an open one."""
        for each in self.owns(self.account.invoices)[-1:]:
            notes = [e for e in self.account.credit_notes.naming(each["id"]) if not e["voided_at"]]
            left = each["total"] - sum(note["amount"] for note in notes)
            if each["status"] == "open" and notes and variant % 2:
                self.account.void_credit_note(notes[0]["id"])
            elif each["status"] in ("open", "paid") and left > 500:
                paid_back = 100 * (each["status"] == "paid")
                self.account.create_credit_note(each["id"], 100, out_of_band=paid_back)

    def be_billed_with_tax_and_a_coupon(self, user, variant):
        account = self.account
        for each in self._live()[:1]:
            rate = account.tax_rates[account.create_tax_rate(20, inclusive=variant % 2 == 0)]
            offer = {"coupon": account.create_coupon(percent_off=25), "promotion_code": None}
            discounts = account.redeem([offer], self.id, subscription=each["id"])
            account.update_subscription(each["id"], default_tax_rates=[rate], discounts=discounts)
            self.be_billed(user, variant)

    def subscribe_with_an_add_on(self, user, variant):
        """The lifetime price goes on the first invoice."""
        self.add_ons.add(self._subscribe_with(user, LIFETIME, 1, 9900))

    def subscribe_in_pounds(self, user, variant):
        """To a price whose own currency is another, and with a backdated start."""
        account = self.account
        if not account.known_price("abroad"):
            account.create_price("abroad", currency="eur", currency_options={"gbp": 700})
        fields = {"currency": "gbp", "start_date": account.now(self.id) - 3600 * variant}
        start = Start(fields | {"default_payment_method": account.create_card(customer=self.id)})
        named = {"metadata": naming(user), "start": start}
        self.assigned[account.create_subscription(self.id, prices=["abroad"], **named)] = user

    def authorize_or_capture_a_part(self, user, variant):
        if session := self._latest("cs_", "requires_capture"):
            self.account.capture(session, amount=600)
        else:
            self.authorize_or_capture(user, variant)

    # Allowances

    def subscribe_until_soon(self, user, variant):
        """Its first period ends in five minutes."""
        fields = {"billing_cycle_anchor": self.account.now(self.id) + 300}
        start = Start(
            fields | {"default_payment_method": self.account.create_card(customer=self.id)}
        )
        terms = {"prices": [self._price()], "metadata": naming(user), "start": start}
        self.assigned[self.account.create_subscription(self.id, **terms)] = user

    def be_billed_on_time(self, user, variant):
        if not self._collect(variant):
            self.renew_on_time(user, variant)

    def renew_on_time(self, user, variant):
        for each in self._due_to_renew()[-1:]:
            self._renew(each, RENEWALS[variant % 4])

    def change_plan(self, user, variant):
        for each in self._live()[-1:]:
            is_team = each["items"]["data"][0]["price"]["id"] == "price_team"
            self.account.update_subscription(
                each["id"], prices=[self._price() if is_team else "team"]
            )

    def buy_packs(self, user, variant):
        """On a subscription's first invoice, a one-off invoice, an order, or an order with one."""
        quantity = 1 + variant // 4
        if variant % 4 == 0:
            self.invoiced_packs[self._subscribe_with(user, PACK, quantity, 2500)] = quantity
        elif variant % 4 == 1 and user:
            terms = {"items": [(PACK, quantity, 2500)], "metadata": naming(user)}
            id = self.account.retry_invoice(
                self.account.create_invoice(self.id, **terms), paid=True
            )
            self.invoiced_packs[id], self.one_off_payers[id] = quantity, user
            self._sales.append(id)
        else:
            order = Order(None, bought_by=user, quantity=quantity)
            self._order(order, invoice_creation=variant % 4 == 3)

    def credit_a_purchase(self, user, variant):
        """Half of the latest paid invoice, or all that is left of it, in one of three ways."""
        for each in [e for e in self.owns(self.account.invoices) if e["amount_paid"]][-1:]:
            most = each["total"] // 2 if variant % 2 else each["total"]
            self._credit(each, most, WAYS_TO_CREDIT[variant % 3])

    def _credit(self, invoice, most, way):
        account = self.account
        charge = account.payment_intents[account.intent_of(invoice["id"])]["latest_charge"]
        taken = account.charges[charge]["amount_refunded"]
        left = invoice["amount_paid"] - invoice["post_payment_credit_notes_amount"] - taken
        if (amount := min(left, most)) > 0:
            account.create_credit_note(invoice["id"], amount, **{way: amount})
            if way == "credit":
                # The seller pays the balance out, so that each later sale has a payment.
                account.update_customer(self.id, account.customers[self.id]["metadata"], balance=0)

    # After the sale

    def refund(self, user, variant):
        """Refund a quarter of the latest sale, or all that is left of it."""
        if sale := self._latest("", "succeeded"):
            intent = self.account.payment_intents[self.account.intent_of(sale)]
            charge = self.account.charges[intent["latest_charge"]]
            if left := charge["amount_captured"] - charge["amount_refunded"]:
                amount = min(left, charge["amount"] // 4) if variant % 2 else left
                status = "pending" if variant % 3 == 2 else "succeeded"
                self._refunds.append(self.account.refund(sale, amount, status=status))

    def refund_for_life(self, user, variant):
        """Take back the latest lifetime purchase, by a refund, a credit note or a chargeback."""
        bought = [each.session for each in self.orders.values() if each.is_for_life]
        for sale in [each for each in bought if each in self._sales][-1:]:
            self._sales.append(sale)
            invoice = self.account.invoices.get(self.account.sessions[sale]["invoice"])
            if variant % 3 == 2:
                self.dispute(user, variant)
            elif invoice and variant >= 3:
                self._credit(invoice, invoice["total"], WAYS_TO_CREDIT[variant // 3 - 1])
            else:
                self.refund(user, 0)

    def settle_refund(self, user, variant):
        """Even one that has succeeded can fail."""
        for id in reversed(self._refunds):
            if outcomes := REFUND_OUTCOMES.get(self.account.refunds[id]["status"]):
                self.account.update_refund(id, outcomes[variant % len(outcomes)])
                return

    def dispute(self, user, variant):
        """Dispute the latest sale, or move its dispute on. Even a lost one can be won."""
        if sale := self._latest("", "succeeded"):
            self._dispute(sale, variant)

    def _dispute(self, sale, variant):
        sale = self.account.intent_of(sale)
        if not (id := self._disputes.get(sale)):
            status = "lost" if variant % 3 == 2 else "needs_response"
            self._disputes[sale] = self.account.dispute(sale, status=status)
        elif outcomes := DISPUTE_OUTCOMES.get(self.account.disputes[id]["status"]):
            self.account.update_dispute(id, outcomes[variant % len(outcomes)])

    def _collect(self, variant):
        """Do something about the oldest open invoice, and return whether there is one."""
        due = [each["id"] for each in self.owns(self.account.invoices) if each["status"] == "open"]
        if due and self._payment_status(due[0]) == "processing":
            return True  # Nobody can touch one whose debit is under way.
        if due and variant % 6 >= 4:
            (self.account.void_invoice, self.account.mark_uncollectible)[variant % 2](due[0])
        elif due:
            self.account.retry_invoice(due[0], paid=variant % 2 == 0)
        return bool(due)

    def _due_to_renew(self):
        """Those whose period is over. Stripe never bills a whole period late."""
        now = self.account.now(self.id)
        return [each for each in self._live() if 0 <= now - period_end(each) < SHORTEST_MONTH]

    def _renew(self, subscription, outcome):
        if subscription["status"] == "incomplete":
            return
        self._sales.append(invoice := self.account.renew(subscription["id"], outcome=outcome))
        if subscription["pause_collection"] and subscription["status"] not in ENDED:
            self.free_bills.add(invoice)

    def _set_seats(self, subscription, seats):
        _, *add_ons = (each["quantity"] for each in subscription["items"]["data"])
        self.account.update_subscription(subscription["id"], quantity=[seats, *add_ons])

    def _subscribe_with(self, user, name, quantity, amount):
        """Subscribe with a one-time price beside the plan, and return the first invoice."""
        account = self.account
        price = account.known_price(name)
        price = price or account.prices[account.create_price(name, amount=amount, interval=None)]
        plan = account.line_item(account.prices[self._price()], 1)
        lines = [plan, account.line_item(price, quantity)]
        session = account.open_session("subscription", self.id, lines, Terms(naming(user)))
        signup = account.signup_of(account.complete_checkout(session))
        self.assigned[signup.subscription] = user
        self._sales.append(signup.invoice)
        return signup.invoice

    def _order(self, order, **how):
        session = self._checkout(order, **how)
        self.orders[self.account.intent_of(session)] = order._replace(session=session)
        self._sales.append(session)
        if not order.is_a_guests:
            self._note_patron(order.given_to or order.bought_by)

    def _checkout(self, order, **how):
        return self.account.checkout(
            customer=None if order.is_a_guests else self.id,
            metadata=naming(order.given_to),
            reference=order.bought_by,
            intent_metadata=naming(order.bought_by) if order.is_tagged else None,
            **(FOR_LIFE if order.is_for_life else {"items": [(PACK, order.quantity, 2500)]}),
            **how,
        )

    def _note_patron(self, user):
        if user:
            self.patrons.add(user)

    def _latest(self, prefix, status):
        """The latest sale of a kind whose payment has this status."""
        sales = (each for each in reversed(self._sales) if each.startswith(prefix))
        return next((each for each in sales if self._payment_status(each) == status), None)

    def _payment_status(self, sale):
        """None for a sale that asks for no money, or is still a draft."""
        with suppress(Impossible):
            return self.account.payment_intents[self.account.intent_of(sale)]["status"]
        return None

    def _price(self):
        """Whichever price is called "pro" just now."""
        return (self.account.price_with_key("pro") or self.account.price("pro"))["id"]

    def _trialing(self):
        return [each for each in self._live() if each["status"] == "trialing"]

    def _live(self):
        held = self.owns(self.account.subscriptions)
        return [each for each in held if each["status"] not in ENDED]


def naming(user):
    return {"user_id": user} if user else {}
