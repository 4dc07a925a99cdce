"""A simulated Stripe. It shares no code with the pipeline, so that it can witness against it."""

from billhook.simulator.account import Account, Impossible
from billhook.simulator.app import SimulatedStripe
from billhook.simulator.events import Event

__all__ = ["Account", "Event", "Impossible", "SimulatedStripe"]
