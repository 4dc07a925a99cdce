"""Record in the Log the thresholds that an app's spends have put into the Usage table.

The app cannot write the Log itself, so it can cause no other kind of change.
"""

from typing import Any

from billhook.formats.settings import PublisherSettings
from billhook.formats.usage import Threshold
from billhook.rules.thresholds import change_of
from billhook.store.log import Log
from billhook.store.table import Table, decode


def record(image: dict[str, Any], settings: PublisherSettings, dynamodb: Any) -> None:
    """Record the change for a threshold's row. The Log's own stream then brings it to the bus."""
    change = change_of(
        decode(image, Threshold),
        image["account"].get("S"),
        deployment=settings.deployment,
        livemode=settings.mode == "live",
    )
    Log(Table(dynamodb, settings.log_table)).record_once(change)
