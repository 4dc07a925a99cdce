"""Lambda's entry point. A bad setting fails here, at start-up."""

from billhook import aws
from billhook.clock import Clock
from billhook.functions.checkout.checkout import Checkout
from billhook.settings import StripeReaderSettings, from_environment

handler = Checkout(from_environment(StripeReaderSettings), aws.client, Clock())
