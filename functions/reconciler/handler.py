"""Lambda's entry point. A bad setting fails here, at start-up."""

from billhook import aws
from billhook.clock import Clock
from billhook.functions.reconciler.reconciler import Reconciler
from billhook.settings import ReconcilerSettings, from_environment

handler = Reconciler(from_environment(ReconcilerSettings), aws.client, Clock())
