"""The only write path: read the subject's version, fetch it from Stripe, decide, commit."""

from functools import partial

from billhook.errors import UnknownEventType
from billhook.formats.messages import Message
from billhook.sync import events
from billhook.sync.marks import Processed, mark
from billhook.sync.request import Request
from billhook.sync.runner import Runner
from billhook.sync.wiring import Parts


def process(parts: Parts, runner: Runner, message: Message, receives: int) -> Processed:
    """Apply a message once, however often and in whatever order it comes."""
    return Request.of(parts, message).retrying(partial(_process, parts, runner, message, receives))


def _process(parts: Parts, runner: Runner, message: Message, receives: int) -> Processed:
    store = parts.store
    earlier = store.log.event(message.account, message.event_id)
    if earlier and earlier.processed_at:
        store.log.count_duplicate(message)
        return Processed("duplicate")
    if not (message.route or message.type in parts.policy.forward_events):
        raise UnknownEventType(
            f"This deployment neither handles nor forwards {message.type}. "
            "Deploy the release and the settings that queued it, and redrive it."
        )
    if message.account and message.is_from_stripe:
        store.accounts.note(message.account, message.context, message.received_at)
    lagged_at = earlier.lagged_at if earlier else ()
    request = events.with_parent(Request.of(parts, message, lagged_at, receives))
    return mark(request, earlier, runner.run_event(request))
