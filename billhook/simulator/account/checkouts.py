"""Checkout sessions, from open to complete or expired."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from billhook.simulator.account import amounts, objects, periods
from billhook.simulator.account.cards import UNPAID, Outcome
from billhook.simulator.account.catalog import Catalog
from billhook.simulator.account.coupons import Coupons
from billhook.simulator.account.dunning import Dunning
from billhook.simulator.account.invoices import Invoices
from billhook.simulator.account.invoicing import Invoicing
from billhook.simulator.account.objects import Metadata
from billhook.simulator.account.payment_methods import PaymentMethods
from billhook.simulator.account.payments import Payments
from billhook.simulator.account.records import Impossible, Records
from billhook.simulator.account.setup_intents import SetupIntents
from billhook.simulator.account.subscriptions import Start, Subscriptions
from billhook.simulator.account.tax_rates import TaxRates
from billhook.simulator.events import Json


class Signup(NamedTuple):
    customer: str
    subscription: str
    session: str
    invoice: str


@dataclass
class Terms:
    """What an open session does not show: what it will make, and what it has made so far."""

    metadata: Metadata = None
    """That of the subscription, or in the other modes of the intent."""
    trial_days: int | None = None
    manual_capture: bool = False
    invoice_creation: bool = False
    customer_creation: bool = False
    start: Start = field(default_factory=Start)
    """How the subscription will begin."""
    intent_fields: Json = field(default_factory=dict)
    invoice_fields: Json = field(default_factory=dict)
    adjustable: dict[str, range] = field(default_factory=dict)
    """For a line item's id, the quantities from which the buyer may choose."""
    method: str | None = None
    intent: Json | None = None
    subscription: Json | None = None


@dataclass
class Checkouts:
    records: Records
    catalog: Catalog
    tax_rates: TaxRates
    coupons: Coupons
    payment_methods: PaymentMethods
    setup_intents: SetupIntents
    payments: Payments
    invoices: Invoices
    subscriptions: Subscriptions
    invoicing: Invoicing
    dunning: Dunning
    terms: dict[str, Terms] = field(default_factory=dict)

    def currency_of(self, customer: str) -> str | None:
        """The currency to which a customer is bound, for as long as something bills in it."""
        binding = (
            *(
                s
                for s in self.records.subscriptions.naming(customer)
                if s["status"] not in objects.ENDED
            ),
            *(item for item in self.records.invoice_items.naming(customer) if not item["invoice"]),
            *(
                session
                for session in self.records.sessions.naming(customer)
                if (session["mode"], session["status"]) == ("subscription", "open")
            ),
        )
        return next((each["currency"] for each in binding), None)

    def open_session(
        self,
        mode: str,
        customer: str | None,
        lines: list[Json],
        terms: Terms,
        /,
        **fields: Any,
    ) -> str:
        """An open session. `fields` are its own, such as `success_url`."""
        buyer = self.records.customers[customer] if customer else None
        session = (
            objects.session(self.records.world, self.records.now(customer), mode, buyer, lines)
            | fields
        )
        if lines:
            self._add_up_session(session, terms)
        if mode == "payment":
            creation = {"enabled": terms.invoice_creation, "invoice_data": terms.invoice_fields}
            session["invoice_creation"] = creation
        elif mode == "setup":
            metadata = dict(terms.metadata or {})
            self.setup_intents.open_setup_intent(
                customer, session["setup_intent"], metadata=metadata
            )
        self.terms[session["id"]] = terms
        return self.records.sessions.put(session)

    def begin_signup(
        self,
        customer: str | None = None,
        *,
        reference: str | None = None,
        metadata: Metadata = None,
        session_metadata: Metadata = None,
        prices: Sequence[str] = ("pro",),
        quantity: int = 1,
        trial_days: int | None = None,
    ) -> str:
        """An open session in subscription mode. `metadata` will be the subscription's."""
        return self.open_session(
            "subscription",
            customer,
            [self.catalog.line_item(self.catalog.price(name), quantity) for name in prices],
            Terms(metadata, trial_days),
            client_reference_id=reference,
            metadata=dict(session_metadata or {}),
        )

    def subscribe(
        self,
        customer: str | None = None,
        *,
        reference: str | None = None,
        metadata: Metadata = None,
        session_metadata: Metadata = None,
        prices: Sequence[str] = ("pro",),
        quantity: int = 1,
        trial_days: int | None = None,
        outcome: Outcome = "paid",
        created: int | None = None,
    ) -> Signup:
        """A whole sign-up in which the subscription is `incomplete` until it is paid.

        That is the order of API versions before 2025-03-31, and of sign-ups without Checkout.
        `begin_signup` and `complete_checkout` play today's, in which the payment comes first.
        """
        with self.records.dated(created):
            id = self.begin_signup(
                customer,
                reference=reference,
                metadata=metadata,
                session_metadata=session_metadata,
                prices=prices,
                quantity=quantity,
                trial_days=trial_days,
            )
            session, terms = self.records.sessions[id], self.terms[id]
            self._find_customer(session, terms)
            terms.method = self.payment_methods.create_card()
            subscription = self._start_subscription(session, terms, "incomplete", outcome)
            if outcome not in UNPAID:
                self._complete(session, terms, outcome)
        return Signup(session["customer"], subscription["id"], id, subscription["latest_invoice"])

    def signup_of(self, session: str) -> Signup:
        """The ids of all that a complete session in subscription mode has made."""
        stored = self.records.sessions[session]
        return Signup(stored["customer"], stored["subscription"], session, stored["invoice"])

    def checkout(
        self,
        *,
        mode: Literal["payment", "setup"] = "payment",
        customer: str | None = None,
        reference: str | None = None,
        metadata: Metadata = None,
        items: Sequence[tuple[str, int, int]] = (("book", 1, 2500),),
        payment_status: str = "paid",
        status: Literal["complete", "open", "expired"] = "complete",
        created: int | None = None,
        intent_metadata: Metadata = None,
        invoice_creation: bool = False,
        manual_capture: bool = False,
        payment_link: str | None = None,
        prices: Sequence[str] = (),
        quantity: int = 1,
    ) -> str:
        """A Checkout session that is no sign-up. Without a customer it is a guest's.

        It sells `quantity` of each of the `prices`, or else the `items`, which are triples of a
        price's name, a quantity and a unit amount.
        """
        lines = [
            self.catalog.line_item(self.catalog.price(name, recurring=False), quantity)
            for name in prices
        ]
        with self.records.dated(created):
            id = self.open_session(
                mode,
                customer,
                lines or self.catalog.one_time_lines(() if mode == "setup" else items),
                Terms(intent_metadata, None, manual_capture, invoice_creation),
                client_reference_id=reference,
                metadata=dict(metadata or {}),
                payment_link=payment_link,
            )
            if status == "complete":
                self.complete_checkout(id, "processing" if payment_status == "unpaid" else "paid")
            elif status == "expired":
                self.expire_checkout(id)
        return id

    def complete_checkout(
        self,
        session: str,
        outcome: Outcome = "paid",
        *,
        stop_after: Literal["payment", "subscription"] | None = None,
        method: str | None = None,
    ) -> str:
        """The buyer pays an open session. If the card is declined, it stays open.

        Without a payment `method`, they enter a card, if the session asks for one.

        Stripe takes the payment, then makes the subscription and its invoice, and only then
        completes the session. `stop_after` stops between two of these steps; a later call goes on.
        """
        stored, terms = self._open(session)
        if outcome == "paid" and terms.manual_capture:
            outcome = "authorized"
        if not (terms.subscription or (terms.intent and terms.intent["amount_received"])):
            self._bring_up_to_date(stored, terms)
        self._find_customer(stored, terms)
        if stored["amount_total"] or stored.get("payment_method_collection") != "if_required":
            terms.method = method or terms.method or self._entered_card(stored, terms)
        if stored["amount_total"] and not terms.subscription:
            self._pay(stored, terms, outcome)
        if outcome in UNPAID or stop_after == "payment":
            return session
        if stored["mode"] == "subscription" and not terms.subscription:
            self._start_subscription(stored, terms, "active", outcome)
        if stop_after is None:
            self._complete(stored, terms, outcome)
        return session

    def enter_promotion_code(self, session: str, code: str) -> str:
        """The buyer types a code. Raises `Impossible` if the session does not take it."""
        stored, terms = self._open(session)
        found = [
            c
            for c in self.coupons.active_codes(code)
            if c["customer"] in (None, stored["customer"])
        ]
        if not (stored["allow_promotion_codes"] and found):
            raise Impossible("This code is invalid.")
        offers = [{"coupon": found[0]["promotion"]["coupon"], "promotion_code": found[0]["id"]}]
        self._check_offers(stored, offers)
        stored["discounts"] = offers
        self._add_up_session(stored, terms)
        return session

    def adjust_quantity(self, session: str, line: str, quantity: int) -> str:
        """The buyer chooses another quantity for a line item that allows it."""
        stored, terms = self._open(session)
        if quantity not in terms.adjustable.get(line, ()):
            raise Impossible("That quantity cannot be chosen.")
        next(each for each in stored["line_items"]["data"] if each["id"] == line)["quantity"] = (
            quantity
        )
        self._add_up_session(stored, terms)
        return session

    def adjustable(self, session: str) -> dict[str, range]:
        return self._open(session)[1].adjustable

    def success_url(self, session: str) -> str | None:
        """Where Checkout sends the buyer afterwards, with the session's id filled in."""
        stored = self.records.sessions[session]
        url: str | None = stored["success_url"] or stored.get("return_url")
        return url and url.replace("{CHECKOUT_SESSION_ID}", session)

    def expire_checkout(self, session: str) -> str:
        stored, _ = self._open(session)
        del self.terms[session]
        stored.update(status="expired", url=None)
        self.records.emit("checkout.session.expired", stored)
        return session

    def settle_checkout(self, session: str, *, paid: bool) -> str:
        """A delayed payment method gives its answer.

        If a subscription's first debit fails, its invoice is voided and it stays active.
        """
        stored = self.records.sessions[session]
        outcome: Outcome = "paid" if paid else "declined"
        if stored["mode"] == "payment":
            self.payments.attempt(self.records.payment_intents[stored["payment_intent"]], outcome)
        else:
            self.invoices.collect(self.records.invoices[stored["invoice"]], outcome, last=True)
            if not paid:
                self.dunning.void_invoice(stored["invoice"])
        if paid:
            self._mark_session_paid(stored)
        self.records.emit(
            f"checkout.session.async_payment_{'succeeded' if paid else 'failed'}", stored
        )
        return session

    def capture(self, sale: str, amount: int | None = None) -> str:
        """Collect an authorised payment. Its session becomes `paid`, with no event of its own."""
        self.payments.capture_intent(sale, amount)
        for session in self.records.sessions.naming(self.payments.intent_of(sale)):
            self._mark_session_paid(session)
        return sale

    def _open(self, session: str) -> tuple[Json, Terms]:
        stored = self.records.sessions[session]
        if session not in self.terms:
            raise Impossible(f"The Checkout session {session} is {stored['status']}, not open.")
        return stored, self.terms[session]

    def _bring_up_to_date(self, session: Json, terms: Terms) -> None:
        """Before a payment, allow for what has changed since the session was opened."""
        self._check_offers(session, session["discounts"])
        anchor = terms.start.fields.get("billing_cycle_anchor")
        if anchor and anchor <= self.records.now(session["customer"]):
            # Checkout then charges for a whole period.
            del terms.start.fields["billing_cycle_anchor"]
            terms.start.prorate = True
        if anchor or session["automatic_tax"]["enabled"]:
            self._add_up_session(session, terms)

    def _check_offers(self, session: Json, offers: list[Json]) -> None:
        for offer in offers:
            amount = sum(line["amount_subtotal"] for line in session["line_items"]["data"])
            self.coupons.check_offer(offer, session["customer"], session["currency"], amount)

    def _entered_card(self, session: Json, terms: Terms) -> str | None:
        """A new card, if the sale keeps it."""
        keeps = session["mode"] != "payment" or terms.intent_fields.get("setup_future_usage")
        return self.payment_methods.create_card() if keeps else None

    def _add_up_session(self, session: Json, terms: Terms) -> None:
        """Work out what is due today, as the first invoice will."""
        lines, fields = session["line_items"]["data"], terms.start.fields
        sale = {"default_tax_rates": fields.get("default_tax_rates", []), **session}
        rows = []
        for line in lines:
            price = line["price"]
            whole = self.catalog.unit_amount(price, line["currency"]) * (line["quantity"] or 0)
            share = self._share_today(session, terms, price)
            rates = self.tax_rates.rates_for(
                sale, self.records.line_rates.get(line["id"], ()), price["id"]
            )
            due = whole if share == 1 else amounts.rounded(Fraction(whole * share))
            rows.append(amounts.Row(due, price["product"], rates))
            line.update(amount_subtotal=whole, amount_total=whole)
        amounts.take_off(
            [self.records.coupons[each["coupon"]] for each in session["discounts"]], rows
        )
        for line, row in zip(lines, rows, strict=True):
            if row.amount:
                line.update(amount_subtotal=row.amount, amount_total=row.total)
                line.update(amount_discount=row.amount - row.net, amount_tax=row.tax)
        total = sum(row.total for row in rows)
        session.update(amount_subtotal=sum(row.amount for row in rows), amount_total=total)
        session["payment_status"] = "unpaid" if total else "no_payment_required"
        for name in ("amount_discount", "amount_tax"):
            session["total_details"][name] = sum(line[name] for line in lines)

    def _share_today(self, session: Json, terms: Terms, price: Json) -> Fraction | int:
        """How much of a price the first payment is for."""
        fields = terms.start.fields
        if not price["recurring"]:
            return 1
        if terms.trial_days or fields.get("trial_end"):
            return 0
        now = self.records.now(session["customer"])
        if (anchor := fields.get("billing_cycle_anchor", now)) <= now:
            return 1
        return periods.share(anchor, price["recurring"], now, anchor) if terms.start.prorate else 0

    def _find_customer(self, session: Json, terms: Terms) -> None:
        """Make a customer for a session that needs one and came without."""
        needed = session["mode"] == "subscription" or terms.invoice_creation
        if (needed or terms.customer_creation) and not session["customer"]:
            customer = objects.customer(self.records.world, self.records.now(), None)
            if session["customer_email"]:
                customer["email"] = session["customer_email"]
            session["customer"] = self.records.customers.put(customer)
            session["customer_details"] = {"email": customer["email"], "name": customer["name"]}
            self.records.sessions.put(session)
            self.records.emit_routine("customer.created", customer)

    def _pay(self, session: Json, terms: Terms, outcome: Outcome) -> None:
        if terms.intent is None:
            metadata = terms.metadata if session["mode"] == "payment" else None
            terms.intent = self.payments.new_intent(
                session["amount_total"],
                session["currency"],
                session["customer"],
                metadata,
                **terms.intent_fields,
            )
        if terms.intent["status"] in ("requires_payment_method", "requires_action"):
            terms.intent.update(amount=session["amount_total"], payment_method=terms.method)
            self.payments.attempt(terms.intent, outcome)

    def _start_subscription(
        self, session: Json, terms: Terms, status: str, outcome: Outcome
    ) -> Json:
        sold = session["line_items"]["data"]
        lines = [line for line in sold if line["price"]["recurring"]]
        inherited = {name: session[name] for name in ("automatic_tax", "currency")}
        start = replace(
            terms.start,
            fields=terms.start.fields
            | inherited
            | {"default_payment_method": self._save(session, terms)},
            items=[{"tax_rates": self.records.line_rates.get(line["id"], [])} for line in lines],
            offers=session["discounts"],
            prepaid=True,
            add_ons=[line for line in sold if not line["price"]["recurring"]],
        )
        id = self.subscriptions.create_subscription(
            session["customer"],
            prices=[line["price"]["id"] for line in lines],
            quantity=[line["quantity"] for line in lines],
            status=status,
            metadata=terms.metadata,
            trial_days=terms.trial_days,
            start=start,
        )
        terms.subscription = subscription = self.records.subscriptions[id]
        invoice = self.invoicing.bill_first(subscription, start)
        self.invoices.finalize(invoice, terms.intent)
        if subscription["status"] == "incomplete" and outcome not in UNPAID:
            self.subscriptions.update_subscription(id, status="active")
        self.invoices.collect(invoice, outcome, last=True)
        return subscription

    def _save(self, session: Json, terms: Terms) -> str | None:
        """Give the customer the payment method that they entered, and return it."""
        if terms.method and session["customer"]:
            self.records.payment_methods.put(
                self.records.payment_methods[terms.method] | {"customer": session["customer"]}
            )
        return terms.method

    def _complete(self, session: Json, terms: Terms, outcome: Outcome) -> None:
        if subscription := terms.subscription:
            session.update(subscription=subscription["id"], invoice=subscription["latest_invoice"])
        elif intent := self.records.setup_intents.get(session["setup_intent"]):
            method = self._save(session, terms)
            intent.update(status="succeeded", customer=session["customer"], payment_method=method)
            self.records.setup_intents.put(intent)
        else:
            session["payment_intent"] = terms.intent["id"] if terms.intent else None
            self.coupons.redeem(
                session["discounts"], session["customer"], checkout_session=session["id"]
            )
            if terms.intent_fields.get("setup_future_usage"):
                self._save(session, terms)
        session.update(status="complete", url=None)
        if outcome == "paid" and session["amount_total"]:
            self._mark_session_paid(session)
        del self.terms[self.records.sessions.put(session)]
        self.records.emit("checkout.session.completed", session)

    def _mark_session_paid(self, session: Json) -> None:
        session["payment_status"] = "paid"
        if (session["invoice_creation"] or {}).get("enabled"):
            fields = session["invoice_creation"]["invoice_data"] | {
                "automatic_tax": session["automatic_tax"],
                "discounts": [
                    each["id"]
                    for each in self.records.discounts.naming(session["customer"])
                    if each["checkout_session"] == session["id"]
                ],
            }
            invoice = self.invoices.new_invoice(session["customer"], session["currency"], fields)
            self.invoices.add_items(invoice, session["line_items"]["data"])
            self.invoices.draft(invoice)
            self.invoices.finalize(invoice, self.records.payment_intents[session["payment_intent"]])
            session["invoice"] = invoice["id"]
            self.invoices.collect(invoice, "paid")
