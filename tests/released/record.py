"""Records what a release offers and stores, for later ones to be held to.

In a checkout of the release: `.venv/bin/python -m tests.released.record FOLDER`.
"""

import tests.conftest  # noqa: F401 - It keeps every client on loopback, so it comes first.

# isort: split
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import msgspec
from aws_cdk import Stack

import billhook
import billhook.infra
from billhook.cli.app import app
from billhook.formats.messages import Message
from billhook.infra import StripeWebhooks
from billhook.local.emulator import Emulator
from billhook.system.clock import Clock
from tests.infra.templates import new_app, synthesised
from tests.infra.test_delivery import shop as shop_template
from tests.released import catalog_shop, commands, manual, resources, stored, stories, surface


def templates():
    found = {"shop": shop_template(list)}
    for name, env, settings in (
        ("dev", "dev", {"mode": "test"}),
        ("prod", "prod", {"mode": "live", "alarm_email": "ops@example.com"}),
        ("catalog", "dev", {"mode": "test", "catalog": str(catalog_shop.CATALOG)}),
    ):
        stack = Stack(new_app(), f"Billhook-{env}")
        StripeWebhooks(stack, "Billing", **settings)
        found[name] = synthesised(stack)
    return {name: resources.identities(template) for name, template in found.items()}


def shop_before_the_upgrade(hook, shop):
    def reconcile():
        hook.reconcile()
        hook.drain()

    stories.before_the_upgrade(hook, shop, hook.play, reconcile)
    if stories.erased in shop.acts:
        now = hook.clock.now()
        with commands.terminal(hook) as run, patch.object(Clock, "now", lambda _: now):
            run(f"erase {stories.ERASED} --yes")
    hook.sent.clear()
    stories.during_the_upgrade(hook, hook.deliver)
    repair = Message.repair(None, "cus_older3", "sub_older3", hook.clock.now())
    return stored.dump(hook) | {"queue": [*hook.sent, repair.encode()]}


def catalog_shop_before_the_upgrade(hook):
    spends = catalog_shop.before_the_upgrade(hook, running=True)
    hook.reconcile()
    hook.drain()
    hook.sent.clear()
    catalog_shop.during_the_upgrade(hook, hook.deliver)
    tables = stored.dump(hook, (*stored.TABLES, "usage_table"))
    yield "stored_catalog", tables | {"queue": list(hook.sent)}
    answers = {
        "balances": catalog_shop.balances(hook),
        "spends": spends,
        "users": {id: hook.billing.user(id).to_dict() for id in catalog_shop.STORIES},
    }
    yield "answers_catalog", msgspec.to_builtins(answers)


def local_answers():
    command = [sys.executable, "-m", "billhook"]
    with tempfile.TemporaryDirectory() as folder:

        def answer(*words):
            return json.loads(subprocess.check_output([*command, *words, "--json"], cwd=folder))

        arguments = [*command, "dev", "--port", "0", "--json"]
        with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE) as dev:
            try:
                found = {"dev": json.loads(dev.stdout.readline())}
                found["trigger"] = answer("trigger", "subscribe")
            finally:
                dev.terminate()
                dev.communicate()
        return found | {"demo": answer("demo")}


def record():
    with Emulator.running() as emulator:
        for shop in stories.SHOPS:
            with stories.deployed(emulator, shop) as hook:
                shop.each_change(hook)
                yield f"change_ids{shop.suffix}", stories.change_ids(hook)
            with stories.deployed(emulator, shop) as hook:
                yield f"stored{shop.suffix}", shop_before_the_upgrade(hook, shop)
                hook.drain()
                answers = commands.answers(hook)
            if shop is stories.PLAIN:
                answers |= local_answers()
            keys = {name: sorted(surface.json_keys(each)) for name, each in answers.items()}
            yield f"json_keys{shop.suffix}", keys
        with stories.deployed(emulator, stories.PLAIN) as hook:
            stories.each_lifecycle_change(hook)
            yield "change_ids_lifecycle", stories.change_ids(hook)
        with catalog_shop.deployed(emulator) as hook:
            yield from catalog_shop_before_the_upgrade(hook)
    yield "names", surface.library()
    yield "construct", surface.names(billhook.infra)
    yield "commands", surface.commands(app)
    yield "documented", manual.names_in_code()
    yield "resources", templates()


def as_text(value, depth=2):
    """JSON with one row, name or model on each line."""
    if not (depth and value and isinstance(value, dict | list)):
        return json.dumps(value)
    if isinstance(value, list):
        return "[\n" + ",\n".join(as_text(each, depth - 1) for each in value) + "\n]"
    lines = (f"{json.dumps(name)}: {as_text(each, depth - 1)}" for name, each in value.items())
    return "{\n" + ",\n".join(lines) + "\n}"


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    for name, value in record():
        (folder / f"{name}.json").write_text(as_text(value) + "\n")
    (folder / "reader.ts").write_text(manual.typescript_reader())
