"""A caller who is cancelled pays for nothing, and undoes nobody else's payment."""

import asyncio
import random
import time

import anyio
import pytest

from billhook import AllowanceExceeded, AllowanceUnavailable, InvalidUse
from billhook.system.threads import THREADS


async def by_spend(billing, key="k"):
    return await billing.spend("u_1", "runs", 5, key=key)


async def by_spending(billing, key="k"):
    async with billing.spending("u_1", "runs", 5, key=key) as spend:
        return spend


async def in_a_block(billing, work):
    async with billing.spending("u_1", "runs", 5, key="k"):
        await work()


async def failing():
    raise RuntimeError("The work failed.")


each_way = pytest.mark.parametrize("spend", [by_spend, by_spending])


async def cancel_at(hold, task, times=1):
    """Cancel a task while its request is held, and let the request go on."""
    await hold.reached()
    for _ in range(times):
        task.cancel()
        await asyncio.sleep(0.005)
    hold.release()


async def ends_cancelled(task):
    await asyncio.wait([task])
    return task.cancelled()


@each_way
@pytest.mark.parametrize("times", [1, 3])
@pytest.mark.parametrize(
    ("operation", "how"),
    [
        ("BatchGetItem", {}),
        ("TransactWriteItems", {}),
        ("TransactWriteItems", {"is_applied": True}),
        ("TransactWriteItems", {"is_applied": True, "fails": True}),
    ],
    ids=["reading", "writing", "written", "written, and the answer lost"],
)
async def test_a_cancelled_spend_ends_with_no_charge(
    billing, gate, used, spend, times, operation, how
):
    hold, task = gate.hold(operation, **how), asyncio.create_task(spend(billing))
    await cancel_at(hold, task, times)

    assert await ends_cancelled(task)
    assert (gate.operations.count("TransactWriteItems"), used()) == (2, 0)


@each_way
async def test_cancelling_again_does_not_stop_the_give_back(billing, gate, used, spend):
    charging, giving_back = gate.hold(), gate.hold()
    task = asyncio.create_task(spend(billing))
    await cancel_at(charging, task)
    await giving_back.reached()
    assert used() == 5
    await cancel_at(giving_back, task, times=2)

    assert await ends_cancelled(task)
    assert used() == 0


@each_way
async def test_a_cancelled_repeat_leaves_the_earlier_charge(billing, gate, used, spend):
    await spend(billing)
    hold, task = gate.hold("BatchGetItem"), asyncio.create_task(spend(billing))
    await cancel_at(hold, task)

    assert await ends_cancelled(task)
    assert used() == 5


@each_way
async def test_a_retry_pays_for_itself_while_a_cancelled_spend_is_undone(
    billing, gate, used, spend
):
    charging, giving_back = gate.hold(is_applied=True), gate.hold()
    first = asyncio.create_task(spend(billing, key=7))
    await charging.reached()
    retry = asyncio.create_task(spend(billing, key=" 7"))
    await cancel_at(charging, first)
    await giving_back.reached()
    giving_back.release()

    assert not (await retry).repeated
    assert await ends_cancelled(first)
    assert used() == 5


async def test_a_retry_pays_for_itself_while_a_failed_block_is_undone(billing, gate, used):
    gate.hold().release()
    giving_back, first = gate.hold(), asyncio.create_task(in_a_block(billing, failing))
    await giving_back.reached()
    retry = asyncio.create_task(by_spend(billing))
    await asyncio.wait([retry], timeout=0.2)
    giving_back.release()

    assert not (await retry).repeated
    with pytest.raises(RuntimeError, match="The work failed"):
        await first
    assert used() == 5


@pytest.mark.parametrize("was_charged", [False, True])
async def test_a_cancelled_block_gives_back_its_own_charge_alone(billing, used, was_charged):
    if was_charged:
        await by_spend(billing)

    async def cancelled():
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    assert await ends_cancelled(asyncio.create_task(in_a_block(billing, cancelled)))
    assert used() == (5 if was_charged else 0)


async def test_cancelling_does_not_stop_a_failed_blocks_give_back(billing, gate, used):
    gate.hold().release()
    giving_back, task = gate.hold(), asyncio.create_task(in_a_block(billing, failing))
    await cancel_at(giving_back, task, times=2)

    assert await ends_cancelled(task)
    assert used() == 0


async def test_a_timeout_is_still_a_timeout(billing, gate, used):
    async def too_slow():
        timeout.reschedule(0)
        await asyncio.sleep(60)

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout:
            await in_a_block(billing, too_slow)
    assert used() == 0


async def test_a_scope_that_cancels_every_await_as_starlettes_do_leaves_no_charge(billing, used):
    with anyio.CancelScope() as scope:
        async with billing.spending("u_1", "runs", 5, key="k"):
            await by_spend(billing, key="by hand")
            scope.cancel()
            try:
                await asyncio.sleep(60)
            finally:
                await billing.give_back("u_1", "runs", key="by hand")

    assert scope.cancelled_caught
    assert used() == 0


def test_a_loop_that_shuts_down_in_mid_spend_leaves_no_charge(billing, gate, used):
    async def main():
        hold, task = gate.hold(is_applied=True), asyncio.create_task(by_spend(billing))
        await hold.reached()
        asyncio.get_running_loop().call_later(0.05, hold.release)
        return task

    assert asyncio.run(main()).cancelled()
    assert used() == 0


async def test_a_spend_that_is_still_queued_is_cancelled_at_once_and_never_made(
    billing, gate, used
):
    holds = [gate.hold("BatchGetItem", fails=True) for _ in range(THREADS)]
    others = (billing.spend(f"other {n}", "runs") for n in range(THREADS))
    ahead = asyncio.gather(*others, return_exceptions=True)
    await holds[-1].reached()
    queued = asyncio.create_task(by_spend(billing))
    await asyncio.sleep(0.05)
    queued.cancel()

    assert await ends_cancelled(queued)
    for hold in holds:
        hold.release()
    assert {type(each) for each in await ahead} == {AllowanceUnavailable}
    assert (len(gate.operations), used()) == (THREADS, 0)


@pytest.mark.parametrize("cancelled_while", ["spending", "working", "giving back"])
async def test_a_give_back_that_fails_is_logged_and_the_task_still_ends_cancelled(
    billing, gate, used, caplog, cancelled_while
):
    charging, giving_back = gate.hold(), gate.hold(fails=True)

    async def work():
        if cancelled_while == "working":
            task.cancel()
            await asyncio.sleep(60)
        await failing()

    task = asyncio.create_task(in_a_block(billing, work))
    await cancel_at(charging, task, times=cancelled_while == "spending")
    await cancel_at(giving_back, task, times=cancelled_while == "giving back")

    assert await ends_cancelled(task)
    assert used() == 5
    (logged,) = [each.getMessage() for each in caplog.records if each.name.startswith("billhook.")]
    assert "user_id='u_1', allowance='runs', key='k'" in logged


async def test_without_a_cancellation_errors_are_those_of_billing(billing, gate, used):
    with pytest.raises(AllowanceExceeded) as refused:
        async with billing.spending("u_1", "runs", 101, key="k"):
            pytest.fail("The work began.")
    assert refused.value.remaining == 100
    with pytest.raises(InvalidUse, match="The key must be"):
        await by_spend(billing, key=" ")

    gate.hold().release()
    gate.hold(fails=True).release()
    with pytest.raises(AllowanceUnavailable) as failed:
        await in_a_block(billing, failing)
    assert used() == 5
    assert "Injected" in str(failed.value)


async def test_whenever_tasks_are_cancelled_the_keys_that_were_answered_are_those_charged(
    billing, used
):
    chance, loop, answered = random.Random(1), asyncio.get_running_loop(), set()

    async def request(key):
        if await chance.choice([by_spend, by_spending])(billing, key):
            answered.add(key)

    tasks = [asyncio.create_task(request(chance.randrange(16))) for _ in range(32)]
    for task in chance.choices(tasks, k=48):
        loop.call_later(chance.uniform(0, 0.3), task.cancel)
    await asyncio.wait(tasks)

    assert [task.exception() for task in tasks if not task.cancelled() and task.exception()] == []
    assert used() == 5 * len(answered) > 0


async def test_a_call_that_anyio_cancels_waits_idle_for_its_thread(billing, gate, used):
    hold, loop = gate.hold(), asyncio.get_running_loop()
    loop.call_later(0.5, hold.release)
    began = time.thread_time()
    with anyio.move_on_after(0.1):
        await by_spend(billing)
    assert (time.thread_time() - began < 0.1, used()) == (True, 0)


async def test_a_cancelled_reserve_leaves_no_hold(billing, gate):
    async def reserve():
        await billing.reserve("u_1", "runs", 5)

    hold, task = gate.hold(is_applied=True), asyncio.create_task(reserve())
    await cancel_at(hold, task)

    assert await ends_cancelled(task)
    assert (await billing.balance("u_1", "runs")).remaining == 100


@pytest.mark.parametrize("is_awaited_first", [False, True])
async def test_a_stream_that_anyio_cancels_is_charged_what_it_used(billing, is_awaited_first):
    reserving = billing.reserve("u_1", "runs", 50)
    with anyio.CancelScope() as scope:
        async with await reserving if is_awaited_first else reserving as hold:
            hold.used += 7
            scope.cancel()
            await asyncio.sleep(60)

    assert (scope.cancelled_caught, hold.settlement.charged) == (True, 7)
    assert (await billing.balance("u_1", "runs")).remaining == 93
