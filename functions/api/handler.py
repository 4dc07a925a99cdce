"""Lambda's entry point. A bad setting fails here, at start-up."""

from billhook.aws import clients
from billhook.client import Billing
from billhook.formats.settings import ApiSettings, from_environment
from billhook.functions.api.api import Api
from billhook.system.clock import Clock

settings = from_environment(ApiSettings)
handler = Api(settings, Billing(settings.state_table), clients.client, Clock())
