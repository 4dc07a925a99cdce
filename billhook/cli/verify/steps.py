"""The steps of `verify`, in order. Each returns what it has shown, or raises."""

from collections.abc import Callable
from contextlib import suppress

from botocore.exceptions import BotoCoreError, ClientError

from billhook.cli.exits import aws_trouble
from billhook.cli.target import Target
from billhook.cli.typed import CLOCK_SKEW
from billhook.cli.verify import assumptions, preflight
from billhook.cli.verify.report import Report, Stuck
from billhook.cli.verify.sandbox import SEATS, Sandbox
from billhook.cli.verify.selling import Selling
from billhook.cli.verify.watcher import Expected, Watcher
from billhook.client import Billing
from billhook.errors import BillhookError
from billhook.models import Access, Invoice
from billhook.store.erasure import Erasure
from billhook.system.clock import Clock

Step = Callable[[], str]

ERASE_AGAIN_SECONDS = 3


class Steps:
    def __init__(self, target: Target, sandbox: Sandbox, watcher: Watcher, report: Report) -> None:
        self._target = target
        self._sandbox = sandbox
        self._watcher = watcher
        self._user_id = report.user_id
        self._assumptions = report.assumptions
        self._billing = Billing(target.deployment.state_table, session=target.session)
        self._selling = Selling(self._billing, sandbox, target.deployment.stripe_api, self._user_id)

    def in_order(self) -> dict[str, Step]:
        """Name all but `clean_up`, which follows however these end."""
        steps: dict[str, Step] = {"key": lambda: preflight.check_key(self._target)}
        # `billhook dev` has no endpoint: events come from the simulated Stripe or `stripe listen`.
        if not self._target.is_local:
            steps["endpoint"] = lambda: preflight.check_endpoint(self._target)
        return steps | {
            "subscribe": self._subscribe,
            "seats": self._change_seats,
            "invoice": self._pay_invoice,
            "refund": self._refund,
            "upgrade": self._upgrade,
            "downgrade": self._downgrade,
            "cancel": self._cancel,
            "checkout": self._check_out,
        }

    def clean_up(self) -> str:
        if not self._sandbox.customer_id:
            return "Nothing was made."
        left, fixes = list(self._sandbox.remove_all()), []
        if left:
            fixes.append("Remove that in Stripe's Dashboard.")
        try:
            self._erase_user()
        except (BillhookError, BotoCoreError, ClientError) as error:
            why = error if isinstance(error, BillhookError) else aws_trouble(error)
            left.append(f"{self._user_id} is left in the tables: {why}")
            sync, erase = (self._target.command(f"{c} {self._user_id}") for c in ("sync", "erase"))
            fixes.append(f"Run {sync}, and then {erase}.")
        if left:
            raise Stuck(" ".join(left), " ".join(fixes))
        return "The customer is deleted, its prices archived and the user erased."

    def _subscribe(self) -> str:
        sandbox = self._sandbox
        sandbox.create_customer()
        preflight.check_same_sandbox(self._target, sandbox.customer_id)
        self._do(
            sandbox.subscribe,
            "customer.subscription.created",
            lambda: self._access().has(sandbox.price_id),
            assumptions.customer_embeds_live,
        )
        return f"{self._user_id} has access."

    def _change_seats(self) -> str:
        self._do(
            self._sandbox.change_seats,
            "customer.subscription.updated",
            lambda: self._access().quantity(self._sandbox.price_id) == SEATS,
            assumptions.lists_are_current,
        )
        return f"The user has {SEATS} seats."

    def _pay_invoice(self) -> str:
        self._do(
            self._sandbox.pay_invoice,
            "invoice.paid",
            lambda: self._invoice_is(lambda stored: stored.status == "paid"),
        )
        return f"{self._sandbox.invoice_id} is the user's, and paid."

    def _refund(self) -> str:
        self._do(
            self._sandbox.refund,
            "refund.created",
            lambda: self._invoice_is(lambda stored: stored.amount_refunded == stored.amount_paid),
            assumptions.payment_leads_to_invoice,
        )
        return "It is refunded in full."

    def _upgrade(self) -> str:
        self._do(
            self._selling.upgrade,
            "customer.subscription.updated",
            lambda: self._access().quantity(self._sandbox.higher_price_id) == SEATS,
        )
        return "The higher price is paid for, and has the same seats."

    def _downgrade(self) -> str:
        self._selling.downgrade()
        return "The lower price is scheduled for the period's end."

    def _cancel(self) -> str:
        self._do(
            self._selling.cancel,
            "customer.subscription.deleted",
            lambda: not self._access(),
            assumptions.customer_omits_canceled,
        )
        return "The user has no access."

    def _check_out(self) -> str:
        self._selling.check_out()
        self._try(assumptions.events_are_listed, assumptions.deleted_customer_is_readable)
        return "A second Checkout took the place of the first, and is expired."

    def _do(
        self,
        act: Callable[[], str],
        event_type: str,
        is_stored: Callable[[], bool],
        *shown_at_once: assumptions.Assumption,
    ) -> None:
        """Act in Stripe, try what that should show there at once, and wait for the result."""
        queued_before = self._target.queue.depth().total
        object_id = act()
        self._try(*shown_at_once)
        expected = Expected(event_type, object_id, is_stored)
        self._watcher.wait_for(expected, queued_before=queued_before)

    def _try(self, *tried: assumptions.Assumption) -> None:
        api = self._target.stripe()
        self._assumptions += [assumptions.attempt(each, api, self._sandbox) for each in tried]

    def _access(self) -> Access:
        return self._billing.user(self._user_id)

    def _invoice_is(self, condition: Callable[[Invoice], bool]) -> bool:
        stored = self._billing.invoice(self._sandbox.invoice_id)
        return stored is not None and stored.user_id == self._user_id and condition(stored)

    def _erase_user(self) -> None:
        """Erase even one who is not stored yet, so that a late event cannot bring them back."""
        # After Ctrl-C, a sync that is under way can store the subscription as live once more.
        with suppress(BillhookError):
            self._end_and_erase()
            return
        Clock().sleep(ERASE_AGAIN_SECONDS)
        self._end_and_erase()

    def _end_and_erase(self) -> None:
        if self._access().subscriptions:
            self._billing.sync_user(self._user_id)
        erasure = Erasure(self._target.store, None, self._user_id)
        # Dated ahead, or what was bought a moment ago could pass for a returning user's.
        erasure.erase(erasure.find(), Clock().now() + CLOCK_SKEW)
