"""Adding a user's plans, balances and recent use to their story."""

from billhook.cli.explain.reasons import access_reason
from billhook.cli.explain.stories import Story
from billhook.cli.output import newest, note
from billhook.cli.plans import differences, prices_in_no_plan
from billhook.cli.target import Target
from billhook.cli.use import Use
from billhook.client import Billing
from billhook.formats.catalog import VARIABLE
from billhook.formats.rows import UserRow
from billhook.models import NO_ACCESS


def with_allowances(
    story: Story | None, target: Target, account: str | None, user_id: str, limit: int
) -> Story | None:
    """Return a user's story with them. One who has only used what is free has a story too."""
    counters, receipts = target.usage.of_user(account, user_id)
    if not (story or counters):
        return None
    story = story or Story("user", None, [], access_reason(None, ()))
    catalog = target.catalog
    if differences(catalog, target.stack_catalog):
        note(f"This goes by the catalog in {VARIABLE}, which differs from the stack's.")
    access = story.state.access() if isinstance(story.state, UserRow) else NO_ACCESS
    billing = Billing(target.deployment.state_table, session=target.session, catalog=catalog)
    names = sorted(catalog.allowances)
    balances = {name: billing.balance(user_id, name, account=account) for name in names}
    return story._replace(
        plans=sorted(target.plans.held(access)),
        prices_in_no_plan=prices_in_no_plan(access, target.plans),
        balances=balances,
        use=[Use.of(each, user_id) for each in reversed(newest(receipts, limit))],
    )
