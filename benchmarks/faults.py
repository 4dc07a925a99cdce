"""How many subscriptions each design leaves wrong, in one storm like the load run's."""

from benchmarks.load import storm
from benchmarks.rig import running
from benchmarks.stored import wrong_subscriptions

CUSTOMERS = 200


def measure() -> dict[str, dict[str, int]]:
    with running(storm.stalling) as rig:
        storm.blow(rig, [rig.billhook, rig.baseline], storm.ordinary(rig.stripe, CUSTOMERS))
        total = len(rig.stripe.platform.subscriptions)
        return {"wrong_subscriptions": wrong_subscriptions(rig) | {"of": total}}
