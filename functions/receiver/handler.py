"""Lambda's entry point. A bad setting fails here, at start-up."""

import gc

# Stripe waits for this start-up, and searching it for garbage finds next to none.
gc.disable()
try:
    from billhook import aws
    from billhook.clock import Clock
    from billhook.functions.receiver.receiver import Receiver
    from billhook.settings import ReceiverSettings, from_environment

    handler = Receiver(from_environment(ReceiverSettings), aws.client, Clock())
finally:
    gc.freeze()
    gc.enable()
