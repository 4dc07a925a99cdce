"""Comparing the plan with Stripe's customers, and writing the user ids to them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from billhook.cli.link.plan import WRITING, Plan, Step
from billhook.cli.output import progress
from billhook.cli.retries import retrying
from billhook.errors import StripeNotFound
from billhook.formats.rows import CustomerRow
from billhook.models import Subscription
from billhook.store.state import Store
from billhook.stripe.api import PAGE_SIZE, Scope, StripeApi, path_of
from billhook.stripe.objects import Customer
from billhook.stripe.reader import CUSTOMERS
from billhook.stripe.translate import user_named_by

RETRY_SECONDS = (1, 2, 4, 8, 16)


@dataclass(frozen=True, kw_only=True)
class Linker:
    api: StripeApi
    store: Store
    account: str | None
    user_id_key: str
    overwrite: bool

    def check(self, plan: Plan) -> None:
        """Decide what to do with each row. Nothing is written."""
        with progress("Looking up", plan.counts().get("unchecked", 0)) as advance:
            found = self._customers(plan)
            while batch := dict(islice(found, PAGE_SIZE)):
                stored = self._stored(batch)
                for step, customer in batch.items():
                    plan.save(self._decide(step, customer, stored))
                advance(len(batch))

    def write(self, plan: Plan, total: int) -> Iterator[Step]:
        """Carry out the plan. Yield each step that turned out otherwise, as it turned out."""
        steps = plan.steps(*WRITING)
        with progress("Linking", total) as advance:
            while batch := list(islice(steps, PAGE_SIZE)):
                stored = self._stored(batch)
                for planned in batch:
                    # A long run takes hours, in which your app may give the customer a user.
                    step = self._decide(planned, self._customer(planned), stored)
                    if step.action in WRITING:
                        self._request("post", step, metadata={self.user_id_key: step.user_id})
                    if step != planned:
                        plan.save(step)
                        yield step
                    advance(1)

    def _customers(self, plan: Plan) -> Iterator[tuple[Step, Customer | None]]:
        """Find each row's customer: in the account's list while that saves reads, then singly."""
        left, pages, after = plan.counts().get("unchecked", 0), 0, None
        while left > pages + 1:
            read = partial(self.api.page, Customer, CUSTOMERS, Scope(self.account))
            page = retrying(partial(read, starting_after=after), RETRY_SECONDS)
            for customer in page.data:
                if step := plan.unchecked(customer.id):
                    plan.save(step.to("link"))  # For now, so that it is not read again.
                    left -= 1
                    yield step, customer
            if not (page.has_more and page.last_id):
                break
            pages, after = pages + 1, page.last_id
        for step in plan.steps("unchecked"):
            yield step, self._customer(step)

    def _customer(self, step: Step) -> Customer | None:
        try:
            return self._request("get", step)
        except StripeNotFound:
            return None

    def _request(self, method: str, step: Step, **params: object) -> Customer:
        path, scope = path_of(CUSTOMERS, step.customer_id), Scope(self.account)
        request = partial(self.api.request, Customer, method, path, scope, **params)
        return retrying(request, RETRY_SECONDS)

    def _stored(self, steps: Iterable[Step]) -> dict[str, CustomerRow]:
        return self.store.get_many(CustomerRow, self.account, (step.customer_id for step in steps))

    def _decide(self, step: Step, found: Customer | None, stored: dict[str, CustomerRow]) -> Step:
        if found is None:
            return step.to("bad", f"Stripe has no customer {step.customer_id} for this key")
        if found.deleted:
            return step.to("deleted")
        named = user_named_by(found, key=self.user_id_key)
        if named == step.user_id:
            return step.to("unchanged")
        if other := named or self._displaced(stored.get(step.customer_id), step.user_id):
            return step.to("overwrite" if self.overwrite else "conflict", other)
        return step.to("link")

    def _displaced(self, customer: CustomerRow | None, user_id: str) -> str | None:
        """Find another user whom a Checkout named. The customer's metadata would outrank that."""
        if customer is None:
            return None
        if customer.link and customer.link.user_id != user_id:
            return customer.link.user_id
        ids = [each.id for each in customer.subscriptions if each.user_id not in (None, user_id)]
        for each in self.store.get_many(Subscription, self.account, ids).values():
            if not user_named_by(each, key=self.user_id_key):
                return each.user_id
        return None
