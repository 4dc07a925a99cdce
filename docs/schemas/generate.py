"""Writes the JSON Schemas beside this file from the models. Run it with `make schemas`."""

import json
from pathlib import Path

import msgspec

from billhook import changes
from billhook.formats.rows import AccessRow

FOLDER = Path(__file__).parent
MODELS = {
    "access-row": AccessRow,
    "access-change": changes.AccessChange,
    "subscription-change": changes.SubscriptionChange,
    "lifecycle-change": changes.LifecycleChange,
    "trial-change": changes.TrialChange,
    "order-change": changes.OrderChange,
    "invoice-change": changes.InvoiceChange,
    "refund-change": changes.RefundChange,
    "dispute-change": changes.DisputeChange,
    "allowance-change": changes.AllowanceChange,
    "forwarded-event": changes.ForwardedEvent,
}


def schemas() -> dict[Path, str]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        FOLDER / f"{name}.json": json.dumps(dialect | msgspec.json.schema(model), indent=2) + "\n"
        for name, model in MODELS.items()
    }


if __name__ == "__main__":
    for path, text in schemas().items():
        path.write_text(text)
