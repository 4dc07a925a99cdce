"""Lambda's entry point. A bad setting fails here, at start-up."""

from billhook import aws
from billhook.clock import Clock
from billhook.functions.consumer.consumer import Consumer
from billhook.settings import ConsumerSettings, from_environment

handler = Consumer(from_environment(ConsumerSettings), aws.client, Clock())
