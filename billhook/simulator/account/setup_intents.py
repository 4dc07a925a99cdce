"""SetupIntents, which save a payment method without charging it."""

from dataclasses import dataclass
from typing import Any

from billhook.simulator.account import objects
from billhook.simulator.account.payment_methods import PaymentMethods
from billhook.simulator.account.records import Declined, Records


@dataclass
class SetupIntents:
    records: Records
    payment_methods: PaymentMethods

    def open_setup_intent(
        self, /, customer: str | None, id: str | None = None, **fields: Any
    ) -> str:
        id = id or self.records.world.new_id("seti")
        intent = objects.common(
            self.records.world, "setup_intent", id, self.records.now(customer)
        ) | {
            "client_secret": self.records.world.spare_id(f"{id}_secret"),
            "customer": customer,
            "last_setup_error": None,
            "payment_method": None,
            "status": "requires_confirmation"
            if fields.get("payment_method")
            else "requires_payment_method",
            "usage": "off_session",
        }
        return self.records.setup_intents.put(intent | fields)

    def confirm_setup_intent(self, id: str, method: str) -> str:
        """Save a payment method, which does not make it the default. Raises if it is declined."""
        intent = self.records.setup_intents[id]
        try:
            self.payment_methods.check_attachable(method, intent["customer"])
        except Declined as error:
            intent.update(status="requires_payment_method", last_setup_error=error.details)
            self.records.emit("setup_intent.setup_failed", intent)
            raise
        status = (
            "requires_action"
            if self.payment_methods.outcome_of(method) == "action_required"
            else "succeeded"
        )
        if status == "succeeded" and intent["customer"]:
            self.payment_methods.attach(method, intent["customer"])
        intent.update(status=status, payment_method=method, last_setup_error=None)
        self.records.emit(f"setup_intent.{status}", intent)
        return id
