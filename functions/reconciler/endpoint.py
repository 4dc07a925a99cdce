"""Learn the endpoint's payload style, and notice when Stripe has switched it off."""

from collections.abc import Collection

from billhook.formats.cursors import EndpointCursor
from billhook.formats.metrics import Metric
from billhook.functions.reconciler.job import DAILY
from billhook.functions.reconciler.run import Run
from billhook.stripe.endpoints import list_endpoints


def check_endpoint(run: Run, webhook_urls: Collection[str | None]) -> EndpointCursor:
    """Return what is known of the endpoint. Look daily, and in each run while it is disabled."""
    cursor = run.cursors.get(EndpointCursor)
    began_at = run.report.began_at
    if cursor.began_before(began_at if run.requested or cursor.disabled else began_at - DAILY):
        with run.isolating_failure():
            cursor = _look(run, webhook_urls, cursor)
            run.cursors.put(cursor)
            run.telemetry.info("Endpoint checked", Metric.ENDPOINT_DISABLED, int(cursor.disabled))
    return cursor


def _look(run: Run, webhook_urls: Collection[str | None], cursor: EndpointCursor) -> EndpointCursor:
    endpoints = list_endpoints(run.stripe)
    ours = [each for each in endpoints if each.url in webhook_urls]
    # One never seen may be registered under a domain of the user's own, as any of the others.
    candidates = ours if ours or cursor.seen else endpoints
    candidates = [each for each in candidates if each.enabled] or ours
    deleted = cursor.seen and not ours
    silenced = {each.connect for each in ours} - {each.connect for each in ours if each.enabled}
    now = run.clock.now()
    return EndpointCursor(
        started_at=now,
        finished_at=now,
        seen=cursor.seen or bool(ours),
        thin=all(each.thin for each in candidates) if candidates else cursor.thin,
        disabled=deleted or bool(silenced),
    )
