"""A stack's life on ministack: upgrading, and starting again."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from billhook import Billing, Change, __version__
from billhook.aws.queue import Queue
from billhook.simulator import SimulatedStripe
from rigs.ministack import ROOT, eventually
from tests.e2e.deployed import STACK_NAME, deployed
from tests.released.resources import REPLACED_BY
from tests.released.source import extract

pytestmark = pytest.mark.xdist_group("e2e upgrade")

TYPES = ("order.paid", "invoice.paid", "user.access.granted", "user.access.revoked")


def billhook(stack, source, *words, statuses=(0,)):
    """Run a command of the release in `source`, and return its JSON."""
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("COVERAGE")}
    key = {"STRIPE_SECRET_KEY": stack.stripe.api_key}
    result = subprocess.run(
        [sys.executable, "-m", "billhook", *words, "--env", "e2e", "--json"],
        cwd=source,
        env=inherited | stack.operator | key,
        capture_output=True,
        text=True,
    )
    assert result.returncode in statuses, result.stdout + result.stderr
    return json.loads(result.stdout)


def holding_data(stack):
    found = stack.client("cloudformation").describe_stack_resources(StackName=STACK_NAME)
    return {
        each["LogicalResourceId"]: each["PhysicalResourceId"]
        for each in found["StackResources"]
        if each["ResourceType"] in REPLACED_BY
    }


class Shop:
    """Sells, and knows by itself what its handlers must be told."""

    def __init__(self, stack):
        self.stack, self.account = stack, stack.stripe.platform
        self.events, self.due, self.told, self.signups = [], Counter(), Counter(), {}

    def sell(self, user):
        self.signups[user] = signup = self.account.subscribe(reference=user)
        order = self.account.checkout(reference=user)
        self.due += Counter([
            ("user.access.granted", f"user:{user}"),
            ("invoice.paid", f"invoice:{signup.invoice}"),
            ("order.paid", f"order:{order}"),
        ])  # fmt: skip
        self.deliver()

    def cancel(self, user):
        self.account.cancel_subscription(self.signups.pop(user).subscription)
        self.due["user.access.revoked", f"user:{user}"] += 1
        self.deliver()

    def deliver(self, *, again=False):
        stripe = self.stack.stripe
        [endpoint] = stripe.endpoints.values()
        new = list(filter(endpoint.wants, stripe.take_events()))
        self.events += new
        stripe.signing_secret = endpoint.secret
        assert set(stripe.deliver(endpoint.url, self.events if again else new)) == {200}

    def settle(self):
        stack, sqs = self.stack, self.stack.client("sqs")
        deployment, target = stack.deployment, Queue(sqs, stack.outputs["OrdersUrl"])
        queues = [Queue(sqs, url) for url in (deployment.queue_url, deployment.bulk_queue_url)]

        def all_is_told():
            is_idle = not any(queue.depth().total for queue in queues)
            while messages := target.receive(hide_seconds=3600):
                changes = (Change.parse(json.loads(each["Body"])) for each in messages)
                self.told.update((change.type, change.subject) for change in changes)
            return is_idle and self.told >= self.due

        eventually(all_is_told, "every change", seconds=300)
        assert self.told == self.due
        assert Queue(sqs, deployment.dlq_url).depth().total == 0


def test_nothing_is_lost_or_announced_twice_on_upgrading(tmp_path):
    old, stripe = extract("0.3.0", tmp_path / "old"), SimulatedStripe(livemode=True)
    with deployed(tmp_path, stripe, source=old, types=TYPES, mode="live") as stack:
        assert stack.deployment.version == "0.3.0"
        billhook(stack, old, "connect")
        shop, resources, endpoints = Shop(stack), holding_data(stack), set(stripe.endpoints)
        shop.sell("u_0")
        shop.settle()

        with stack.consumer_paused():
            shop.sell("u_queued")
            shop.stack = stack = stack.redeploy(ROOT)
        assert stack.deployment.version == __version__
        shop.sell("u_1")
        shop.cancel("u_0")
        shop.settle()
        shop.deliver(again=True)
        assert billhook(stack, ROOT, "reconcile")["sweep"]["drift"] == 0
        shop.settle()

        billing = Billing(stack.deployment.state_table, session=stack.aws.session())
        users = [subject[5:] for type, subject in shop.due if type == "user.access.granted"]
        assert {user for user in users if billing.user(user).has("pro")} == shop.signups.keys()
        assert all(len(billing.orders(user)) == 1 for user in users)
        recorded = billhook(stack, ROOT, "changes", "list", "--limit", "1000")
        assert (
            Counter((c["type"], c["subject"]) for c in recorded if c["type"] in TYPES) == shop.due
        )
        assert resources.items() - holding_data(stack).items() == set()
        assert set(stripe.endpoints) == endpoints
        findings = billhook(stack, ROOT, "doctor", statuses=(0, 3))["findings"]
        assert [each for each in findings if each["level"] == "problem"] == []


def test_a_test_stack_that_is_destroyed_and_deployed_starts_again_empty(tmp_path):
    """The manual's way on after a sandbox's data was deleted in Stripe."""
    with deployed(tmp_path, types=TYPES) as stack:
        billhook(stack, ROOT, "connect")
        shop = Shop(stack)
        shop.sell("u_wiped")
        shop.settle()

        stack.cdk("destroy", "--force")
        stack.stripe.endpoints.clear()
        stack = stack.redeploy(ROOT)
        billhook(stack, ROOT, "connect")

        billing = Billing(stack.deployment.state_table, session=stack.aws.session())
        assert not billing.user("u_wiped").known
        shop = Shop(stack)
        shop.sell("u_new")
        shop.settle()
