"""Opening a Checkout session, of which a user can pay only one for a plan.

Requests take turns to make their sessions, so each sees all earlier ones. It hands out its link
only once it has closed whatever else could be paid for the plan.
"""

import time
from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import Any

from billhook.errors import AlreadyOwned
from billhook.formats.schema import digest
from billhook.selling import holdings, sessions
from billhook.selling.api import Api, Params, key_for, sdk, together
from billhook.selling.buyer import Buyer
from billhook.selling.customers import Customers
from billhook.selling.holdings import Holdings
from billhook.selling.objects import Price, Subscription
from billhook.selling.payers import Payer
from billhook.selling.subscriptions import end_now
from billhook.selling.turns import Overtaken, Turns
from billhook.stripe import objects as stripe
from billhook.stripe.translate import id_of

REQUEST = "billhook_request"
"""On a session for a plan: what was asked for, as a digest, and whether it has a trial."""
WITH_TRIAL = " trial"
REUSE_SECONDS = 3600
"""For so long at most, the same request gets the same session. It then has most of its day left."""

Obstacle = stripe.Session | Subscription


class Checkout:
    """One call of `Seller.checkout`."""

    def __init__(
        self,
        buyer: Buyer,
        customers: Customers,
        price: str,
        quantity: int,
        params: Params,
        repeat_trial: bool,
    ) -> None:
        self._buyer = buyer
        self._api = buyer.api
        self._customers = customers
        self._params = dict(params)
        self._email = self._params.pop("customer_email", None)
        lines = (each.get("price") for each in params.get("line_items") or ())
        self._names = [price, *filter(None, lines)]
        self._quantity = quantity
        self._repeat_trial = repeat_trial
        self._turns = Turns(buyer.api)

    def open(self) -> Any:
        prices = self._find_prices()
        sale = sessions.request(self._buyer, prices, self._quantity, self._params)
        goods = zip(self._names, map(self._buyer.prices.good, prices), strict=True)
        self._goods = {
            name: good for name, good in goods if self._buyer.prices.is_bought_once(good)
        }
        self._refuse_two_base_plans()
        if not self._goods:
            own = self._customers.own() or self._customers.make()
            return self._api.send(
                self._api.v1.checkout.sessions.create, params=self._for(own, sale)
            )

        currency = str(sale.get("currency") or prices[0].currency).lower()
        while True:
            self._customers.read(holdings.reads_for(self._buyer))
            held = Holdings(self._buyer, self._customers.payers)
            self._refuse_what_is_held(held)
            if not (payer := self._customers.own()):
                self._customers.make()
                continue
            is_second_trial = (
                sessions.has_trial(sale) and not self._repeat_trial and held.has_had_a_trial()
            )
            terms = self._for(payer, sessions.without_trial(sale) if is_second_trial else sale)
            with suppress(Overtaken):
                return self._open_alone(terms, payer, held, currency)
            self._customers.forget_reads()

    def _find_prices(self) -> list[Price]:
        """Read the prices and, unless a pack is sold, what the user has meanwhile."""
        prices = self._buyer.prices
        find = partial(together, *(partial(prices.find, name) for name in self._names))
        if all(isinstance(name, str) and name in prices.plans.packs for name in self._names):
            return find()
        found: list[Price] = self._customers.read(holdings.reads_for(self._buyer), find)
        return found

    def _refuse_two_base_plans(self) -> None:
        prices = self._buyer.prices
        for (name, one), (other_name, other) in combinations(self._goods.items(), 2):
            if prices.are_rivals(one, other) and not prices.are_one_plan(one, other):
                raise ValueError(
                    f"{name!r} and {other_name!r} are alternative plans. To sell them together, "
                    "list one in the catalog's add_ons."
                )

    def _refuse_what_is_held(self, held: Holdings) -> None:
        for name, good in self._goods.items():
            if found := held.in_the_way_of(good):
                raise AlreadyOwned(self._buyer.id, name, found.plan)

    def _for(self, payer: Payer, sale: Params) -> Params:
        """Return the sale for this customer, who gets the given e-mail address if it has none."""
        customer = payer.customer()
        if self._email and customer and not customer.email:
            self._api.send(self._api.v1.customers.update, payer.id, params={"email": self._email})
        return sale | {"customer": payer.id}

    def _open_alone(self, sale: Params, payer: Payer, held: Holdings, currency: str) -> Any:
        """Return a session that has no open rival. Raise `Overtaken` if things have moved on."""
        has_trial = sessions.has_trial(sale)
        request = digest(key_for(sale, time.time() // REUSE_SECONDS)) + WITH_TRIAL * has_trial
        rivals = self._rivals(held, for_trial=has_trial and not self._repeat_trial)
        lapsed = {each.id: each for good in self._goods.values() for each in held.lapsed(good)}
        obstacles: list[Obstacle] = [*rivals, *lapsed.values()]
        if rivals and _request_of(rivals[0]) == request:
            session = self._still_open(obstacles.pop(0).id, sale)
        else:
            # These bind the customer to their currency, so Stripe would refuse the new session.
            signups = (s for s in held.sessions if (s.status, s.mode) == ("open", "subscription"))
            binding: list[Obstacle] = [*signups, *lapsed.values()]
            binding = [e for e in binding if held.payer_of(e) is payer and e.currency != currency]
            _close(self._api, binding)
            obstacles = [each for each in obstacles if each not in binding]
            session = self._create(
                sale | {"metadata": sale["metadata"] | {REQUEST: request}}, payer
            )
        try:
            _close(self._api, obstacles)
        except Overtaken:
            _expire(self._api, session.id)
            raise
        return session

    def _create(self, sale: Params, payer: Payer) -> Any:
        newest = next((each.id for each in payer.sessions() if _request_of(each)), None)
        create = self._api.v1.checkout.sessions.create
        try:
            return self._turns.write((payer.id, newest), create, params=sale)
        except Overtaken as overtaken:
            if not overtaken.answer:
                raise
            return self._still_open(overtaken.answer.id, sale)

    def _still_open(self, id: str, sale: Params) -> Any:
        """Return the session of an earlier request that was the same."""
        retrieve = self._api.v1.checkout.sessions.retrieve
        session = self._api.send(retrieve, id, params={"expand": sale.get("expand")})
        if session.status != "open":
            raise Overtaken
        return session

    def _rivals(self, held: Holdings, *, for_trial: bool) -> list[stripe.Session]:
        """Return the open sessions that sell the same plan, an alternative or another trial."""
        are_rivals, sold = self._buyer.prices.are_rivals, self._goods.values()
        return [
            session
            for session in held.sessions
            if session.status == "open"
            if (for_trial and _request_of(session).endswith(WITH_TRIAL))
            or any(are_rivals(one, other) for one in held.goods_in(session) for other in sold)
        ]


def _request_of(session: stripe.Session) -> str:
    return (session.metadata or {}).get(REQUEST, "")


def _close(api: Api, obstacles: list[Obstacle]) -> None:
    """Make sure that none of these can be paid. Raise `Overtaken` if one has just been."""
    unpaid = (partial(_expire, api, e.id) for e in obstacles if isinstance(e, stripe.Session))
    lapsed = (partial(_end, api, each) for each in obstacles if isinstance(each, Subscription))
    together(*unpaid, *lapsed)


def _expire(api: Api, id: str) -> None:
    service = api.v1.checkout.sessions
    try:
        api.send(service.expire, id, params={})
    except sdk().InvalidRequestError:
        status = api.get(service, id, stripe.Session).status
        if status == "open":
            raise
        if status == "complete":
            raise Overtaken from None


def _end(api: Api, lapsed: Subscription) -> None:
    """End a subscription. What it owes is voided first, which fails if it has just been paid."""
    invoice_id = id_of(lapsed.latest_invoice)
    if invoice_id and lapsed.status in ("incomplete", "past_due"):
        try:
            api.send(api.v1.invoices.void_invoice, invoice_id, params={})
        except sdk().InvalidRequestError:
            status = api.get(api.v1.invoices, invoice_id, stripe.Invoice).status
            if status == "open":
                raise
            if status == "paid":
                raise Overtaken from None
    end_now(api, lapsed.id)
