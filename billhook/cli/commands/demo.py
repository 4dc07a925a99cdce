"""`billhook demo`."""

from billhook.cli.live_log import LogEntry, show_entry, watching_log
from billhook.cli.output import AsJson, plain, say, show_json, show_table
from billhook.local.emulator import Emulator
from billhook.local.environment import sealed
from billhook.local.pipeline import Pipeline, StripeAccess
from billhook.local.story import Story
from billhook.simulator import SimulatedStripe


def demo(*, as_json: AsJson = False) -> int:
    """Watch a subscription survive a bad day. Exits with 1 if the store ends up unlike Stripe."""
    stripe = SimulatedStripe(seed=42)
    entries: list[LogEntry] = []
    with (
        sealed(),
        StripeAccess.simulated(stripe) as access,
        Emulator.running() as emulator,
        Pipeline(emulator, access).listening() as pipeline,
        watching_log(entries.append if as_json else _tell),
    ):
        story = Story(pipeline, stripe)
        for number, (title, play) in enumerate(story.chapters(), 1):
            if not as_json:
                say(plain(f"{number}. {title}", "bold"))
            play()
        announced, comparisons = story.announced(), story.comparisons()

    agrees = all(each.stored == each.stripe for each in comparisons)
    if as_json:
        state = [each._asdict() for each in comparisons]
        show_json(
            {"agrees": agrees, "state": state, "announced": dict(announced), "fates": entries}
        )
    else:
        say()
        show_table(("Announced on the bus", "Times"), sorted(announced.items()))
        say()
        show_table(("", "Stored", "Stripe"), comparisons)
        say()
        verdict = ("equals", "bold green") if agrees else ("DIFFERS FROM", "bold red")
        say(plain(f"The stored state {verdict[0]} Stripe's.", verdict[1]))
    return 0 if agrees else 1


def _tell(entry: LogEntry) -> None:
    """The story reads better without ids, and without a line for each arrival."""
    if entry.get("outcome") != "queued":
        show_entry(entry | {"event_id": None, "detail": None})
