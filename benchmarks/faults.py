"""How many subscriptions each design leaves wrong, in one storm like the load run's."""

from benchmarks.load import stories, storm
from benchmarks.rig import running
from benchmarks.sizes import sized
from benchmarks.stored import wrong_subscriptions

CUSTOMERS = sized(200, tiny=4)


def measure() -> dict[str, dict[str, int]]:
    with running(storm.stalling) as rig:
        account, designs = rig.stripe.platform, [rig.billhook, rig.baseline]
        storm.blow(rig, designs, stories.lives(account, stories.SUBSCRIBERS, CUSTOMERS))
        wrong = wrong_subscriptions(account, designs)
        return {"wrong_subscriptions": wrong | {"of": len(account.subscriptions)}}
