import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
from stripe import StripeClient
from werkzeug import Response

from billhook import Billing
from billhook.cli.app import run
from billhook.errors import InvalidSetting
from billhook.local import dev_file, environment
from billhook.local.loopback import LoopbackSession
from billhook.local.server import serve
from billhook.simulator import SimulatedStripe
from billhook.simulator.api.keys import PERMISSIONS
from tests.privacy import assert_private
from tests.released.commands import lost_keys

# None of it may be used: the profile does not exist, and nothing listens at the proxy.
USERS_OWN = {
    "AWS_PROFILE": "production",
    "AWS_DEFAULT_REGION": "eu-west-1",
    "AWS_USE_FIPS_ENDPOINT": "true",
    "http_proxy": "http://127.0.0.1:9",
    "no_proxy": "",
    "NO_PROXY": "",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@contextmanager
def dev(folder, *arguments):
    """Yields a function that returns what it has printed."""
    output = folder / "output"
    command = [sys.executable, "-m", "billhook", "dev", "--port", "0", *arguments]
    with (
        output.open("w") as file,
        subprocess.Popen(command, stdout=file, env=os.environ | USERS_OWN) as process,
    ):
        try:
            eventually(lambda: "\n" in output.read_text() or process.poll() is not None)
            yield output.read_text
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(60)
            process.kill()
    assert process.returncode == 0
    assert not (folder / ".billhook/dev.json").exists()
    # The first line of JSON holds the simulated Stripe's key, which is no secret.
    assert_private(re.sub(r'"stripe_key": "\w+"', "", output.read_text()))


def eventually(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def billing_at(described):
    return Billing(described["state_table"], session=LoopbackSession(described["aws_endpoint_url"]))


def trigger(capsys, *arguments):
    assert run(["trigger", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


HANDLERS = """
from billhook import Billing, Change

billing = Billing()

def welcome(event, context):
    print("This is no JSON.")
    return {"seats": billing.user(Change.parse(event).user_id).quantity("gold")}

def fulfil(event, context):
    raise LookupError("out of stock")
"""


def test_an_app_and_its_handlers_run_against_dev(folder, capsys):
    (folder / "handlers.py").write_text(HANDLERS)
    on = ("--on", "user.access.granted=handlers:welcome", "--on", "order.paid=handlers:fulfil")
    with dev(folder, "--json", *on) as printed:
        described = json.loads(printed().splitlines()[0])
        assert lost_keys("dev", described) == []
        billing = billing_at(described)

        def calls(name):
            lines = map(json.loads, printed().splitlines())
            return [line for line in lines if line.get("handler") == f"handlers:{name}"]

        bought = ("--price", "gold", "--seats", "3", "--trial", "7")
        played = trigger(capsys, "subscribe", *bought, "--fault", "500", "--fault", "duplicate")
        assert lost_keys("trigger", played) == []
        assert billing.subscription(played["subscription_id"]).status == "trialing"
        assert [call["result"] for call in calls("welcome")] == [{"seats": 3}]

        assert run(["trigger", "order"]) == 3
        told = capsys.readouterr()
        assert "checkout.session.completed" in told.out
        assert "handlers:fulfil failed on order.paid" in told.err
        assert [call["outcome"] for call in calls("fulfil")] == ["failed", "failed", "dead"]
        assert "LookupError: out of stock" in calls("fulfil")[0]["traceback"]

        api = {"api": described["stripe_api"]}
        stripe = StripeClient(described["stripe_key"], base_addresses=api)
        stripe.v1.subscriptions.cancel(played["subscription_id"])
        eventually(lambda: not billing.user("u_42"))

        trigger(capsys, "subscribe", "--user", "u_lost", "--fault", "drop")
        assert not billing.user("u_lost").known
        assert run(["sync", "u_lost", "--env", "local"]) == 0
        assert billing.user("u_lost")

        assert run(["trigger", "order", "--price", "gold"]) == 1
        assert "is a recurring price" in capsys.readouterr().err


def test_dev_runs_a_command_that_reaches_it_and_ends_with_it(folder, capfd, monkeypatch):
    (folder / ".env").write_text("OWN_SETTING=7\nAWS_PROFILE=production\n")
    monkeypatch.setattr("sys.path", [*sys.path])
    app = "import os, billhook; billhook.Billing().user('u'); exit(int(os.environ['OWN_SETTING']))"
    assert run(["dev", "--port", "0", "--", sys.executable, "-c", app]) == 7
    assert "export STRIPE_API=http://127.0.0.1:" in capfd.readouterr().out
    assert "OWN_SETTING" not in os.environ


SPENDER = """
import os
from billhook import Billing
from billhook.cli.app import run

def left():
    return Billing().balance("u_42", "generations").remaining

for action in (["subscribe"], ["order", "--price", "pack"]):
    run(["trigger", *action])
Billing().spend("u_42", "generations", 15, key="a")
before = left()
run(["trigger", "renew"])
os.chdir("..")
print("left:", before, left())
"""


def test_an_app_gets_the_catalog_from_dev_and_a_renewal_resets_its_allowance(
    folder, capfd, monkeypatch
):
    allowance = {"resets": "month", "plans": {"pro": 10}, "packs": {"pack": 50}}
    catalog = {"plans": {"pro": ["pro"]}, "allowances": {"generations": allowance}}
    (folder / "catalog.json").write_text(json.dumps(catalog))
    (folder / ".env").write_text("BILLHOOK_CATALOG=catalog.json\n")
    monkeypatch.setattr("sys.path", [*sys.path])
    assert run(["dev", "--port", "0", "--", sys.executable, "-c", SPENDER]) == 0
    assert "left: 45 55\n" in capfd.readouterr().out

    (folder / "catalog.json").write_text('{"plan": {}}')
    assert run(["dev", "--port", "0", "--", sys.executable, "-c", ""]) == 1
    assert "'catalog.json': the top level has the unknown name 'plan'" in capfd.readouterr().err


def test_dev_says_how_to_use_stripes_own_cli(capfd, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    assert run(["dev", "--port", "0", "--", sys.executable, "-c", ""]) == 0
    told = capfd.readouterr().out
    exported = dict(re.findall(r"export (\w+)=(\S+)", told))
    key, api = exported["STRIPE_SECRET_KEY"], exported["STRIPE_API"]
    assert f"  STRIPE_API_KEY={key} stripe trigger EVENT --api-base {api}\n" in told


def test_a_second_dev_that_starts_and_stops_does_not_hide_the_first(folder, capfd, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    with dev(folder, "--json") as printed:
        first = json.loads(printed().splitlines()[0])
        assert run(["dev", "--port", "0", "--", sys.executable, "-c", ""]) == 0
        assert "Another `billhook dev` is running" in capfd.readouterr().err
        trigger(capfd, "subscribe")
        assert billing_at(first).user("u_42")


def test_the_newest_dev_that_still_answers_is_found_whichever_stops_or_dies(hook, folder):
    def announcing(url):
        return dev_file.announcing(dev_file.Dev(aws_endpoint_url=url, deployment=hook.deployment))

    with serve(Response()) as lasting, ExitStack() as first, ExitStack() as others:
        first.enter_context(announcing(hook.pipeline.emulator.url))
        others.enter_context(announcing(lasting))
        with serve(Response()) as killed:
            others.enter_context(announcing(killed))
            assert dev_file.find().aws_endpoint_url == killed
        assert dev_file.find().aws_endpoint_url == lasting
        first.close()
        assert dev_file.find().aws_endpoint_url == lasting
    assert not [*folder.glob(".billhook/*.json")]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--on", "shop:fulfil"], "TYPE=MODULE:FUNCTION"),
        (["--on", "order.payed=json:loads"], "'order.payed' is no change type"),
        (["--on", "order.paid=absent:fulfil"], "cannot be loaded: No module named 'absent'"),
        (["--on", "order.paid=json"], "is no function"),
        (["--", "no-such-program"], "cannot be run"),
    ],
)
def test_a_bad_handler_or_command_is_named(capfd, monkeypatch, arguments, error):
    monkeypatch.setattr("sys.path", [*sys.path])
    assert run(["dev", "--port", "0", *arguments]) in (1, 2)
    assert error in capfd.readouterr().err


def test_keys_in_dot_env_make_dev_read_that_stripe(folder, capsys):
    stripe = SimulatedStripe()
    key = stripe.restricted_key(*PERMISSIONS, prefix="rkcs")
    (folder / ".env").write_bytes(
        f'\ufeffexport STRIPE_SECRET_KEY="{key}"\r\n'
        f"STRIPE_WEBHOOK_SECRET = {stripe.signing_secret} # from stripe listen\r\n"
        "BILLHOOK_USER_ID_KEY=team\r\nBILLHOOK_FORWARD_EVENTS=v1.payout.paid\r\n".encode()
    )
    with serve(stripe) as url, dev(folder, "--stripe-api", url + "/") as printed:
        eventually(lambda: "stripe listen" in printed())
        listened = re.search(r"stripe listen --events (\S+) --forward-to http", printed())[1]
        assert {"invoice.paid", "payout.paid"} < {*listened.split(",")}
        running = json.loads((folder / ".billhook/dev.json").read_text())
        stripe.platform.subscribe(metadata={"team": "t_1"})
        stripe.deliver(running["deployment"]["webhook_url"])
        eventually(lambda: "published user.access.granted" in printed())
        assert billing_at(running | running["deployment"]).user("t_1").active
        assert run(["trigger", "cancel"]) == 1
        assert "stripe trigger" in capsys.readouterr().err


SIGNALS_ITS_OWN_THREAD = """
import pathlib, signal, sys, threading, time
from billhook.cli.app import run

def interrupt():
    while not pathlib.Path(".billhook/dev.json").exists():
        time.sleep(0.1)
    time.sleep(1)
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

threading.Thread(target=interrupt, daemon=True).start()
sys.exit(run(["dev", "--port", "0"]))
"""


def test_dev_stops_whichever_thread_gets_the_signal(folder):
    subprocess.run([sys.executable, "-c", SIGNALS_ITS_OWN_THREAD], check=True, timeout=60)
    assert not (folder / ".billhook/dev.json").exists()


KEYS = b"STRIPE_SECRET_KEY=sk_test_1\nSTRIPE_WEBHOOK_SECRET=whsec_1\n"
LOOPBACK = ["--stripe-api", "http://127.0.0.1:9"]


@pytest.mark.parametrize(
    ("saved", "arguments", "error"),
    [
        (b"STRIPE_SECRET_KEY=sk_test_1", [], "STRIPE_WEBHOOK_SECRET must be set"),
        (b"", LOOPBACK, "STRIPE_SECRET_KEY and STRIPE_WEBHOOK_SECRET must be set"),
        (KEYS, ["--stripe-api", "127.0.0.1:9"], "needs a whole URL"),
        (KEYS, ["--stripe-api", "http://[::1"], "needs a whole URL"),
        (KEYS.replace(b"sk_", b"pk_"), LOOPBACK, "STRIPE_SECRET_KEY must start"),
        (KEYS.replace(b"whsec_", b"we_"), LOOPBACK, "STRIPE_WEBHOOK_SECRET must start"),
        (KEYS.decode().encode("utf-16"), LOOPBACK, "not UTF-8"),
    ],
)
def test_bad_stripe_settings_are_named(folder, capsys, saved, arguments, error):
    (folder / ".env").write_bytes(saved)
    assert run(["dev", "--port", "0", *arguments]) == 1
    assert error in capsys.readouterr().err


GIVEN = {"STRIPE_SECRET_KEY": "sk_test_1", "STRIPE_WEBHOOK_SECRET": "whsec_1"}


@pytest.mark.parametrize(
    "url",
    [
        "http://stripe.invalid",
        "HTTP://192.0.2.1:12111",
        "http://127.0.0.1.invalid",
        "http://localhost@stripe.invalid",
        "http://stripe.invalid\\@127.0.0.1",
        "http://[2001:db8::1]",
    ],
)
def test_the_key_is_never_sent_unencrypted_to_another_host(url):
    with pytest.raises(InvalidSetting, match="Use https, or http on loopback"):
        environment.stripe_access(GIVEN, url)


@pytest.mark.parametrize("url", ["https://stripe.invalid", "http://localhost:9", "http://[::1]:9"])
def test_https_and_loopback_may_be_sent_the_key(url):
    assert environment.stripe_access(GIVEN, url).api_url == url


def test_a_taken_port_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(["dev", "--port", str(taken.getsockname()[1])]) == 1
    assert "is not free" in capsys.readouterr().err


def test_trigger_says_when_no_dev_is_running(capsys):
    assert run(["trigger", "subscribe"]) == 1
    assert "No `billhook dev` is running" in capsys.readouterr().err
