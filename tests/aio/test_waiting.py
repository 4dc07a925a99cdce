"""No call keeps the event loop, or another kind of call, waiting."""

import asyncio
import contextvars
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from billhook import AsyncBilling, CheckoutUnavailable, InvalidSetting
from billhook.local.loopback import LoopbackSession
from billhook.system.threads import THREADS
from billhook.testing import InMemoryBilling

# It gives its keys only once the event loop has answered it.
SLOW_KEYS = """
import json, pathlib, sys, time
folder = pathlib.Path(sys.argv[1])
(folder / "asked").touch()
for _ in range(3000):
    if (folder / "answered").exists():
        sys.exit(print(json.dumps({"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b"})))
    time.sleep(0.01)
sys.exit("The loop is blocked.")
"""


async def test_the_loop_runs_while_boto3_looks_up_credentials(gate, tmp_path, monkeypatch):
    (tmp_path / "keys.py").write_text(SLOW_KEYS)
    command = shlex.join([sys.executable, "-S", str(tmp_path / "keys.py"), str(tmp_path)])
    (tmp_path / "config").write_text(f"[default]\ncredential_process = {command}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", gate.url)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")

    read = asyncio.create_task(AsyncBilling("State").user("u_1"))
    while not (tmp_path / "asked").exists():
        await asyncio.sleep(0.01)
    (tmp_path / "answered").touch()

    assert not (await read).known


async def test_a_client_is_made_once_off_the_loop_and_again_if_that_failed(gate):
    makers = []

    class Session(LoopbackSession):
        def client(self, *args, **kwargs):
            makers.append(threading.current_thread())
            if len(makers) == 1:
                raise OSError("No keys yet.")
            return super().client(*args, **kwargs)

    billing = AsyncBilling("State", session=Session(gate.url))
    with pytest.raises(OSError, match="No keys yet"):
        await billing.user("u_1")
    await asyncio.gather(*(billing.user("u_1") for _ in range(8)))

    assert len(makers) == 2
    assert threading.current_thread() not in makers


def test_a_bad_setting_is_refused_before_any_call():
    with pytest.raises(InvalidSetting, match="BILLHOOK_TABLE"):
        AsyncBilling()
    with pytest.raises(InvalidSetting, match=r"^plans is .* Use an object"):
        AsyncBilling("State", plans=["pro"])


async def test_reads_go_on_while_syncs_spends_and_the_apps_own_threads_are_all_stuck(billing, gate):
    loop, many = asyncio.get_running_loop(), range(THREADS + 8)
    loop.set_default_executor(ThreadPoolExecutor(1))
    # The syncs all wait for one lookup, or each for its own, by the version of Python.
    lookups = [gate.hold("GetParameter", fails=True) for _ in many]
    spends = [gate.hold("BatchGetItem", fails=True) for _ in range(THREADS)]
    stuck = asyncio.gather(
        *(billing.sync_user(f"u_{n}") for n in many),
        *(billing.spend(f"u_{n}", "runs", key=n) for n in many),
        asyncio.to_thread(spends[0].released.wait, 60),
        return_exceptions=True,
    )
    await lookups[0].reached()
    await spends[-1].reached()

    assert not any(await asyncio.gather(*(billing.user(f"u_{n}") for n in many)))

    for hold in gate.holds:
        hold.release()
    results = await stuck
    assert {type(each) for each in results[: len(many)]} == {CheckoutUnavailable}
    answered = [each for each in results[len(many) : -1] if not isinstance(each, Exception)]
    assert [each.remaining for each in answered] == [99] * 8


async def test_an_open_block_takes_no_thread():
    catalog = {"allowances": {"runs": {"free": 1}}}
    billing = AsyncBilling.wrap(InMemoryBilling(catalog=catalog))
    everyone_is_in = asyncio.Barrier(10 * THREADS)

    async def work(user):
        async with billing.spending(user, "runs", key="k") as spend:
            await everyone_is_in.wait()
        return spend.remaining

    assert set(await asyncio.gather(*map(work, range(everyone_is_in.parties)))) == {0}


async def test_a_cancelled_read_is_not_waited_for(billing, gate):
    hold, read = gate.hold("GetItem"), asyncio.create_task(billing.user("u_1"))
    await hold.reached()
    read.cancel()
    await asyncio.wait([read])
    assert read.cancelled()


async def test_a_call_keeps_the_context_by_which_tracers_know_its_request():
    request = contextvars.ContextVar("request")

    class Traced(InMemoryBilling):
        def user(self, user_id, *, account=None):
            return request.get()

    request.set("r_1")
    assert await AsyncBilling.wrap(Traced()).user("u_1") == "r_1"


USED_BEFORE_A_FORK = """
import asyncio, os, sys
sys.modules["stripe"] = None
from billhook import AsyncBilling
from billhook.testing import InMemoryBilling
billing = AsyncBilling.wrap(InMemoryBilling())
for _ in range(3):
    asyncio.run(billing.user("u_1"))
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
asyncio.run(asyncio.wait_for(billing.user("u_1"), 30))
"""


def test_it_needs_no_stripe_and_outlives_its_loop_and_a_fork():
    subprocess.run([sys.executable, "-c", USED_BEFORE_A_FORK], check=True, timeout=120)
