"""Lambda's entry point. A bad setting fails here, at start-up."""

from billhook import aws
from billhook.clock import Clock
from billhook.functions.publisher.publisher import Publisher
from billhook.settings import PublisherSettings, from_environment

handler = Publisher(from_environment(PublisherSettings), aws.client, Clock())
