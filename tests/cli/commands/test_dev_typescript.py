"""docs/typescript.md's code, type-checked and run with Node against `billhook dev`."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from werkzeug import Request, Response

from billhook import Change
from billhook.errors import InvalidSetting
from billhook.local import handlers
from billhook.local.server import serve
from rigs.ministack import ROOT

PAGE = (ROOT / "docs/typescript.md").read_text()
CATALOG = {"plans": {"pro": ["pro"]}, "allowances": {"generations": {"free": 1}}}
DRIVER = """
import { execFileSync } from "node:child_process";
import { checkoutUrl, isPro, spend } from "./app.mjs";

const before = await isPro("u_1");
const spends = [await spend("u_2", "a"), await spend("u_2", "a"), await spend("u_2", "b")];
execFileSync(process.argv[2], ["-m", "billhook", "trigger", "subscribe", "--user", "u_1"]);
const urls = [await checkoutUrl("u_1", "pro"), await checkoutUrl("u_2", "pro")];
console.log(JSON.stringify({ before, spends, after: await isPro("u_1"), urls }));
"""


def test_the_pages_code_checks_access_spends_and_sells(tmp_path):
    [code] = re.findall(r"```typescript\n(.*?)```", PAGE, re.S)
    [generate] = re.findall(r"^billhook dev -- sh -c '(.+)'$", PAGE, re.M)
    files = {"app.mts": code, "driver.mts": DRIVER, "catalog.json": json.dumps(CATALOG)}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "node_modules").symlink_to(ROOT / "node_modules")
    steps = [
        generate,
        "npx tsc --strict --noEmit --skipLibCheck --module nodenext --target es2022 driver.mts",
        f"node --import tsx driver.mts {shlex.quote(sys.executable)} > result.json",
    ]
    app = ["sh", "-ec", "\n".join(steps)]

    ran = subprocess.run(
        [sys.executable, "-m", "billhook", "dev", "--port", "0", "--", *app],
        cwd=tmp_path,
        env=os.environ | {"BILLHOOK_CATALOG": "catalog.json", "npm_config_offline": "true"},
        capture_output=True,
        text=True,
        timeout=300,
    )

    assert ran.returncode == 0, ran.stdout + ran.stderr
    result = json.loads((tmp_path / "result.json").read_text())
    owned, url = result.pop("urls")
    assert result == {"before": False, "spends": [True, True, False], "after": True}
    assert (owned, url.startswith("http://127.0.0.1:")) == ("/account", True)


@pytest.mark.parametrize(
    ("statuses", "outcomes"),
    [([500, 204], ["failed", "handled"]), ([500, 302, 404], ["failed", "failed", "dead"])],
)
def test_a_change_is_posted_to_a_url_with_lambdas_retries(hook, statuses, outcomes):
    posted, calls, answers = [], [], iter(statuses)

    @Request.application
    def app(request):
        posted.append(Change.parse(request.json))
        return Response(status=next(answers), headers={"Location": "/elsewhere"})

    with serve(app) as url:
        hook.pipeline.call_listeners.append(calls.append)
        for types in ("order.paid", "order.paid,order.failed"):
            hook.pipeline.on(types, handlers.load(f"{url}/changes"))
        hook.account.checkout(reference="u_1")
        hook.play()

    assert posted == hook.changes("order.") * len(statuses)
    assert [(each.handler, each.outcome) for each in calls] == [
        (f"{url}/changes", each) for each in outcomes
    ]


@pytest.mark.parametrize("url", ["https://shop.invalid/changes", "ftp://127.0.0.1/changes"])
def test_changes_are_posted_only_to_this_machine(url):
    with pytest.raises(InvalidSetting, match="not on this machine"):
        handlers.load(url)
