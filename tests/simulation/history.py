"""Every state that one Stripe account has been in, and who had paid for what.

It shares no code with billhook and sees none of its rows. Whose something is comes from the people
who acted, and not from metadata or sessions, which billhook has to read it from.
"""

from collections import defaultdict

from tests.simulation import moments
from tests.simulation.customers import ACTIVE, ENDED
from tests.simulation.moments import Grant, Moment, Payers
from tests.simulation.offers import FOR_LIFE
from tests.simulation.standing import newest_bill

A_LIFETIME = ((FOR_LIFE, 1),)


class History:
    def __init__(self, account, customers, settings):
        self.account = account
        self.customers = {each.id: each for each in customers}
        self.settings = settings
        self.moments = []
        self.last_rest = 0
        """The moment at which all was last stored. No later read shows an earlier one."""
        self.moment_of = {}
        """By event id: the first moment that shows what the event announces."""
        self.made_at, self.paid_at, self.ended_at = {}, {}, {}
        """By subscription or sale: a moment."""
        self.at_checkout_until = {}
        """By order: the first moment after the last at which its session was open."""
        self.named_at = {}
        """By user: the last moment at which anything was done in their name."""
        self.erasure_begun, self.erasure_done = {}, {}
        """By user: the first moment after their latest erasure, and after the latest whole one."""
        self.payers = {}
        """By sale: all whose it has been, until it was paid and there was time to store it."""
        self.once_unnamed = set()
        """The sales whose payer Stripe has not shown all along."""
        self.holders = defaultdict(set)
        """By subscription: all whom it was ever given to, or bought by."""
        self.due = set()
        """The objects that billhook must know of: from an event, a sweep or an import."""
        self.stored = set()
        """Those that were due at the last rest."""
        self.unheard = set()
        """The payments whose events were on their way when `payment_intents` was switched off."""
        self.has_had_an_hourly_run = False
        self.vague = set()
        """The events whose read may lag with nothing in them to show it, and their objects."""
        self._nameless = set()
        """The subscriptions that have been in nobody's name since the last rest."""
        self._paused_unseen = set()
        """The subscriptions that were paused before billhook had to know of them."""
        self._shut_out = {}
        """By invoice over which Stripe took access away: whether that lasted until a rest."""
        self._settled = set()
        self._billed_to = {}
        self.record()

    @property
    def present(self):
        return self.moments[-1]

    # What it is told

    def record(self, events=(), *, is_at_rest=False):
        account, now = self.account, len(self.moments)
        subscriptions = moments.subscriptions_of(account, self.customers, self._shut_out)
        for id, each in subscriptions.items():
            for verdict in ("is_withheld", "is_product_withheld"):
                if getattr(each.standing, verdict) and not self._is_evident(
                    id, verdict, is_at_rest
                ):
                    each = each._replace(standing=each.standing._replace(**{verdict: False}))
            subscriptions[id] = each
        sales = moments.sales_of(account)
        refunds, disputes = map(moments.reversals_of, (account.refunds, account.disputes))
        self.moments.append(Moment(subscriptions, sales, refunds, disputes, []))
        for id, each in subscriptions.items():
            self.made_at.setdefault(id, now)
            self.holders[id].update(filter(None, (each.given_to, each.bought_by)))
            if each.status in ENDED:
                self.ended_at.setdefault(id, now)
            if each.status == "unpaid":
                self._shut_out.setdefault(newest_bill(account, id), False)
            if each.status == "paused" and id not in self.stored:
                self._paused_unseen.add(id)
            if not self.may_hold(each):
                self._nameless.add(id)
        for key, each in sales.items():
            self.made_at.setdefault(key, now)
            if each.status == "paid":
                self.paid_at.setdefault(key, now)
            if now and not self.is_older(key):
                self.due.add(key)
            if key not in self._settled:
                earlier, (users, is_named) = self.payers.get(key, Payers()), self._payers_now(key)
                self.payers[key] = Payers(earlier.users | users, is_named)
                if not is_named or self._bills_a_nameless_subscription(key):
                    self.once_unnamed.add(key)
        for customer in self.customers.values():
            for intent, order in customer.orders.items():
                self.made_at.setdefault(intent, now)
                if order.session and account.sessions[order.session]["status"] == "open":
                    self.at_checkout_until[intent] = now + 1
        for event in events:
            self._note_event(event, now)
        self.due -= {key for key in sales if moments.awaits_the_bank(account, key)}
        self.present.grants.extend((*self._subscription_grants(), *self._lifetime_grants()))

    def note_sweep(self):
        self.due.update(id for id in self.present.subscriptions if id not in self.ended_at)

    def note_import(self, *, with_invoices):
        sales = self.present.sales
        self.due.update(key for key in sales if with_invoices or key not in self.account.invoices)

    def note_deploy(self):
        """Without `payment_intents`, nothing tells of a payment that only its own events do."""
        earlier, intents = self.moments[self.last_rest].sales, self.account.payment_intents
        for id, sale in self.present.sales.items():
            is_news = id in intents and sale != earlier.get(id)
            is_off = "payment_intents" not in self.settings.on
            if is_news and is_off and self.order(id)[1].session is None:
                self.unheard.add(id)
        self.record()

    def note_erasing(self, user):
        self.erasure_begun[user] = len(self.moments)
        self.record()

    def note_erased(self, user, *, met_a_sync):
        """What a sync under way writes afterwards is gone by the next rest, and not before."""
        if not met_a_sync:
            self.erasure_done[user] = self.erasure_begun[user]
            self.record()

    def note_rest(self):
        """All is stored by now, so a paid sale that has a user stays theirs."""
        self.erasure_done |= self.erasure_begun
        self.stored = self.due - self.unheard
        self._settled.update(
            key for key in self.paid_at if key in self.stored and self.payers[key].is_named
        )
        for id, each in self.present.subscriptions.items():
            if each.status == "unpaid" and id in self.stored:
                self._shut_out[newest_bill(self.account, id)] = True
        self._nameless.clear()
        self.record(is_at_rest=True)
        self.last_rest = len(self.moments) - 1

    # What it is asked

    def first(self, fits, since):
        """The first moment, from `since` on, that fits. None if Stripe has not been there since."""
        for number in range(since, len(self.moments)):
            if fits(self.moments[number]):
                return number
        return None

    def is_older(self, id):
        """Whether a subscription or sale is from before billhook."""
        return self.made_at[id] == 0

    def has_had_older_access(self, user):
        """Whether they had a subscription or a lifetime deal from before billhook."""
        grants = (each for moment in self.moments for each in moment.grants)
        return any(user in each.users and self.is_older(each.id) for each in grants)

    def has_left(self, id):
        """Whether a subscription from before billhook has ended since."""
        return self.is_older(id) and self.ended_at.get(id, 0) > 0

    def has_lost_older_access(self, id):
        """Whether Stripe's status let an older subscriber in, who has since had no right to it."""
        if not self.is_older(id):
            return False
        states = [each.subscriptions[id] for each in self.moments]
        let_in = [n for n, each in enumerate(states) if each.status in ACTIVE]
        since = states[let_in[0] :] if let_in else ()
        return self.has_left(id) or not all(
            e.gives_access and not e.standing.reasons for e in since
        )

    def was_paid_beside(self, id, since):
        """For each moment, whether this is a grant whose user may have had its plan otherwise."""
        for moment in self.moments[since:]:
            if (state := moment.subscriptions.get(id)) and self.is_granted(id):
                others = (each for each in moment.grants if each.id != id)
                yield any(each.users & self.may_hold(state) for each in others)

    def is_granted(self, id):
        return any(id in each.grants for each in self.customers.values())

    def is_being_erased(self, user):
        return self.erasure_begun.get(user) != self.erasure_done.get(user)

    def is_deleted(self, customer):
        return self.customers[customer].is_deleted

    def may_hold(self, subscription):
        """The users who may have a subscription's access."""
        if subscription.payer:
            return {subscription.payer}
        return self.customers[subscription.customer].patrons

    def payers_of(self, subscription):
        if subscription.payer:
            is_shown = subscription.given_to or not subscription.is_at_checkout
            return Payers({subscription.payer}, bool(is_shown))
        return self._patrons_of(self.customers[subscription.customer])

    def ever_held(self, id):
        """All whom a subscription may have been stored under."""
        return self.holders[id] | self.customers[self.present.subscriptions[id].customer].patrons

    def bought_at(self, key):
        """When a buyer had done their part. An order's invoice can come days later."""
        return self.made_at[self.account.intent_of(key) if self.is_an_orders(key) else key]

    def is_an_orders(self, key):
        """Whether it is the invoice of an order."""
        invoice = self.account.invoices.get(key)
        if not invoice or invoice["parent"]:
            return False
        return not any(key in each.one_off_payers for each in self.customers.values())

    def over_at(self, key):
        """When a subscription ended, or a sale was bought and its Checkout was complete."""
        if key in self.present.subscriptions:
            return self.ended_at.get(key, len(self.moments))
        return max(self.bought_at(key), self.at_checkout_until.get(key, 0))

    def is_erased(self, user, key):
        """Whether a subscription or sale may no longer name this user."""
        return user in self.erasure_done and self.over_at(key) < self.erasure_done[user]

    def may_be_erased(self, users, key):
        """Whether it was bought before an erasure of one of these users began."""
        begun = (self.erasure_begun[user] for user in users if user in self.erasure_begun)
        return any(self.bought_at(key) < moment for moment in begun)

    def must_have_user(self, key):
        """Whether a stored sale must name one of its payers by the next rest."""
        payers = self.payers[key]
        sale = self.account.invoices.get(key) or self.account.payment_intents[key]
        is_hidden = key in self.once_unnamed and sale["customer"] in self.vague
        # A subscription that has ended takes its invoices with it into anonymity.
        id = self._subscription_of(key)
        bought = id if id in self.ended_at else key
        return payers.is_named and not (is_hidden or self.may_be_erased(payers.users, bought))

    def order(self, intent):
        """The customer who made a one-time payment, and what they know of it."""
        return next((c, c.orders[intent]) for c in self.customers.values() if intent in c.orders)

    def sale_of(self, intent):
        """The order or else the invoice that a payment is for. None for one that names nobody."""
        if intent in self.present.sales:
            return None if intent in self.unheard else intent
        payments = self.account.invoice_payments.naming(intent)
        return next((each["invoice"] for each in payments), None)

    def features_of(self, customer):
        held = self.account.entitlements.get(customer, ())
        return {each["lookup_key"] for each in held if "entitlements" in self.settings.on}

    # How it knows

    def _is_evident(self, id, verdict, is_at_rest):
        """Whether billhook has had the time to learn that a subscription is not paid for.

        Its invoices' events can be slower than its own, and older invoices have none.
        """
        if not self.moments or id not in self.made_at:
            return False
        if not is_at_rest:
            earlier = self.moments[self.last_rest].subscriptions.get(id)
            return bool(earlier and getattr(earlier.standing, verdict))
        older = self.moments[0].subscriptions.get(id)
        if id in self._paused_unseen and older and older.standing.reasons == {"unpaid"}:
            # The seller has resumed it in spite of its debt, of which no status tells any more.
            return False
        return self.has_had_an_hourly_run or not (older and older.standing.reasons)

    def _note_event(self, event, now):
        """An event about a subscription or a customer brings in the customer's older ones too."""
        self.moment_of[event.id] = self.moment_of[event.thin_id] = now
        if event.type.startswith(("entitlements.", "invoice.updated")):
            return
        if event.type == "customer.updated" and _changed_by(event) == {"balance"}:
            return
        self.due.add(event.object_id)
        subscriptions = self.present.subscriptions
        about = subscriptions.get(event.object_id)
        customer = about.customer if about else event.object_id
        if event.type == "customer.deleted":
            # Its list may now be empty, so only what an event has named can still be found.
            theirs = {id for id, each in subscriptions.items() if each.customer == customer}
            self.due -= {id for id in theirs - self.stored if self.ended_at[id] == 0}
        elif customer in self.customers and not self.is_deleted(customer):
            # Only the list that shows an ended one shows the others that have ended.
            with_ended = event.type == "customer.subscription.deleted"
            self.due.update(
                id
                for id, each in subscriptions.items()
                if each.customer == customer and (with_ended or each.status not in ENDED)
            )

    def _payers_now(self, key):
        if not (invoice := self.account.invoices.get(key)):
            return self._buyers_now(key)
        if self.is_an_orders(key):
            return self.payers[self.account.intent_of(key)]
        if not invoice["parent"]:
            return Payers({self.customers[invoice["customer"]].one_off_payers[key]}, True)
        id = self._subscription_of(key)
        subscription = self.present.subscriptions[id]
        customer = self.customers[subscription.customer]
        # An invoice keeps the metadata that its subscription had when it was billed.
        if billed_to := self._billed_to.setdefault(key, customer.assigned.get(id)):
            return Payers({billed_to}, True)
        if customer.is_deleted and not customer.assigned.get(id):
            return Payers(self.ever_held(id))
        return self.payers_of(subscription)

    def _bills_a_nameless_subscription(self, key):
        """Its payer was never named. Somebody has only just used the customer for another thing."""
        id = self._subscription_of(key)
        return id in self._nameless and not self.present.subscriptions[id].payer

    def _subscription_of(self, key):
        parent = self.account.invoices.get(key, {}).get("parent")
        return parent and parent["subscription_details"]["subscription"]

    def _buyers_now(self, intent):
        customer, order = self.order(intent)
        owner = None if order.is_a_guests or customer.is_deleted else customer.owner
        if user := order.given_to or owner or order.bought_by:
            # Before its session is complete, only the PaymentIntent's metadata can be read.
            return Payers({user, (order.is_tagged and order.bought_by) or user}, True)
        return Payers() if order.is_a_guests else self._patrons_of(customer)

    def _patrons_of(self, customer):
        """What names nobody is for one of them, unless the customer or one of them is gone."""
        is_gone = customer.is_deleted or customer.patrons & self.erasure_begun.keys()
        return Payers(set(customer.patrons), bool(customer.patrons and not is_gone))

    def _subscription_grants(self):
        for id, each in self.present.subscriptions.items():
            if each.may_give_access:
                payer = each.payer and self.payers_of(each).certain if each.gives_access else None
                items = each.possible_items, each.owed_items
                yield Grant(id, each.customer, self.may_hold(each), payer, *items)

    def _lifetime_grants(self):
        if not any(self.settings.sells_for_life):
            return
        is_in_force = all(self.settings.sells_for_life)
        for customer in self.customers.values():
            for intent, order in customer.orders.items():
                if order.is_for_life and self._is_kept(intent, order.session):
                    payers = self.payers[intent]
                    users = {user for user in payers.users if not self.is_erased(user, intent)}
                    is_owed = is_in_force and intent in self.due and self.must_have_user(intent)
                    source = customer.id if is_in_force and not order.is_a_guests else intent
                    payer = payers.certain if is_owed else None
                    yield Grant(intent, source, users, payer, A_LIFETIME, A_LIFETIME)
            for id in sorted(customer.add_ons):
                invoice = self.account.invoices[id]
                if self._given_back(self.account.intent_of(id)) < invoice["total"]:
                    payers = self.payers[id]
                    users = {user for user in payers.users if not self.is_erased(user, id)}
                    is_owed = is_in_force and self.must_have_user(id)
                    source = customer.id if is_in_force else id
                    payer = payers.certain if is_owed else None
                    yield Grant(id, source, users, payer, A_LIFETIME, A_LIFETIME)

    def _given_back(self, intent):
        returned = [each for each in self.present.refunds.values() if each.status == "succeeded"]
        returned += [each for each in self.present.disputes.values() if each.status == "lost"]
        notes = moments.credited_apart(self.account, intent).values()
        return sum(each.amount for each in returned if each.intent == intent) + sum(notes)

    def _is_kept(self, intent, session_id):
        session = self.account.sessions[session_id]
        is_paid = session["status"] == "complete" and intent in self.paid_at
        return is_paid and self._given_back(intent) < session["amount_total"]


def _changed_by(event):
    return event.snapshot()["data"].get("previous_attributes", {}).keys()
