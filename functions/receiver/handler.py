"""Lambda's entry point. A bad setting fails here, at start-up."""

from billhook import aws
from billhook.clock import Clock
from billhook.functions.receiver.receiver import Receiver
from billhook.settings import ReceiverSettings, from_environment

handler = Receiver(from_environment(ReceiverSettings), aws.client, Clock())
