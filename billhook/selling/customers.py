"""Finding a user's customers in Stripe, and making the first one exactly once."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from billhook.selling.api import is_replayed, read, sdk, together
from billhook.selling.buyer import Buyer
from billhook.selling.memory import Memory
from billhook.selling.objects import Customer
from billhook.selling.payers import AFTER_ERASURE, Payer

Reads = Callable[[Payer], Iterable[Callable[[], object]]]
"""Names the reads of a customer that a call will need, so that they are made side by side."""


class Customers:
    """The customers that may hold something of a user's, the one to sell to first."""

    def __init__(self, buyer: Buyer, memory: Memory) -> None:
        """`memory` has the customer that an earlier call used, which a search may not show yet."""
        self._buyer = buyer
        self._api = buyer.api
        self._memory = memory
        self._slot = (buyer.api.account, buyer.id)
        known = (buyer.stored.customer_id, *buyer.stored.customer_ids, memory.get(self._slot))
        self._payers = {id: Payer(buyer, id) for id in known if id}
        self._has_searched = False

    @property
    def payers(self) -> list[Payer]:
        """Those found so far. All are, after `read`."""
        return list(self._payers.values())

    def read(self, reads: Reads, meanwhile: Callable[[], Any] = lambda: None) -> Any:
        """Find all the customers and make their `reads`, in one round trip if they are known.

        Return the result of `meanwhile`, which is called beside them.
        """
        known = self.payers
        first = (each for payer in known for each in reads(payer))
        result, *_ = together(meanwhile, self._search, *first)
        found = (payer for payer in self.payers if payer not in known)
        together(*(each for payer in found for each in reads(payer)))
        return result

    def forget_reads(self) -> None:
        self._payers = {id: Payer(self._buyer, id) for id in self._payers}

    def own(self) -> Payer | None:
        """Return the customer to sell to, if the user has one."""
        own = next((each for each in self.payers if each.role() == "own"), None)
        if not (own or self._has_searched):
            self._search()
            return self.own()
        if own:
            self._memory.put(self._slot, own.id)
        return own

    def visitable(self) -> list[Payer]:
        """Return those whose card and invoices the user may see."""
        own = [each for each in self.payers if each.role() == "own"]
        return own or [each for each in self.payers if each.role() == "link"]

    def make(self) -> Payer:
        """Make the user's own customer, unless another request has just done so."""
        buyer, replaced = self._buyer, None
        mark = {AFTER_ERASURE: buyer.erased_at.isoformat()} if buyer.erased_at else {}
        # Nothing but the user goes in the request, so that any two requests are the same one.
        params = buyer.named_in({}, **mark)
        while True:
            made = self._api.create_once(self._api.v1.customers, params, replaced)
            is_new = not is_replayed(made)
            payer = Payer.new(buyer, read(made, Customer)) if is_new else Payer(buyer, made.id)
            if payer.role() == "own":
                self._payers[payer.id] = payer
                self._memory.put(self._slot, payer.id)
                return payer
            replaced = made.id

    def _search(self) -> None:
        """Add those that name the user, oldest first. The newest are not in Stripe's index yet."""
        if self._has_searched:
            return
        newest = partial(self._api.newest, self._api.v1.customers.list, Customer)
        indexed, recent = together(self._indexed, newest)
        for each in sorted((*indexed, *recent), key=lambda each: (each.created, each.id)):
            # Stripe's search ignores case.
            if self._buyer.user_of(each) == self._buyer.id:
                self._payers.setdefault(each.id, Payer(self._buyer, each.id, each))
        self._has_searched = True

    def _indexed(self) -> list[Customer]:
        query = f"metadata[{_quoted(self._buyer.key)}]:{_quoted(self._buyer.id)}"
        search = self._api.v1.customers.search
        try:
            return self._api.newest(search, Customer, query=query, expand=["data.subscriptions"])
        except sdk().StripeError as error:
            # Some regions have no search.
            if error.http_status in (400, 404):
                return []
            raise


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
