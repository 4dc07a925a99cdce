"""Runs a TypeScript reader of the access row, unchanged, with Node and AWS's own SDK."""

import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.released.manual import ROOT

DRIVER = """
import { access } from "./reader.mts";

const [userIds, plans] = JSON.parse(process.argv[2]);
const answers = {};
for (const id of userIds) {
  const user = await access(id);
  const held = plans.filter(user.has).map((plan) => [plan, user.quantity(plan)]);
  answers[id] = { active: user.active, plans: Object.fromEntries(held) };
}
console.log(JSON.stringify(answers));
"""


def ask(reader, hook, catalog, user_ids):
    """Return what the reader says of each user: `active`, and the seats of each plan they have."""
    plans = list(json.loads(catalog.read_text())["plans"])
    environment = os.environ | {
        "AWS_ENDPOINT_URL": hook.pipeline.emulator.url,
        "AWS_REGION": os.environ["AWS_DEFAULT_REGION"],
        "BILLHOOK_TABLE": hook.deployment.state_table,
        "BILLHOOK_CATALOG": str(catalog),
    }
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "node_modules").symlink_to(ROOT / "node_modules")
        (folder / "reader.mts").write_text(reader)
        (folder / "driver.mts").write_text(DRIVER)
        command = ["node", "--import", "tsx", "driver.mts", json.dumps([[*user_ids], plans])]
        return json.loads(subprocess.check_output(command, cwd=folder, env=environment))
