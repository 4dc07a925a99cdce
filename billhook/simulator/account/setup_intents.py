"""SetupIntents, which save a payment method without charging it."""

from typing import Any

from billhook.simulator.account import objects
from billhook.simulator.account.payment_methods import PaymentMethods
from billhook.simulator.account.records import Declined, atomic


class SetupIntents(PaymentMethods):
    @atomic
    def open_setup_intent(
        self, /, customer: str | None, id: str | None = None, **fields: Any
    ) -> str:
        id = id or self.world.new_id("seti")
        intent = objects.common(self.world, "setup_intent", id, self.now(customer)) | {
            "client_secret": self.world.spare_id(f"{id}_secret"),
            "customer": customer,
            "last_setup_error": None,
            "payment_method": None,
            "status": "requires_confirmation"
            if fields.get("payment_method")
            else "requires_payment_method",
            "usage": "off_session",
        }
        return self.setup_intents.put(intent | fields)

    @atomic
    def confirm_setup_intent(self, id: str, method: str) -> str:
        """Save a payment method, which does not make it the default. Raises if it is declined."""
        intent = self.setup_intents[id]
        try:
            self.check_attachable(method, intent["customer"])
        except Declined as error:
            intent.update(status="requires_payment_method", last_setup_error=error.details)
            self.emit("setup_intent.setup_failed", intent)
            raise
        status = "requires_action" if self.outcome_of(method) == "action_required" else "succeeded"
        if status == "succeeded" and intent["customer"]:
            self.attach(method, intent["customer"])
        intent.update(status=status, payment_method=method, last_setup_error=None)
        self.emit(f"setup_intent.{status}", intent)
        return id
