"""The async classes have the calls of the sync ones, and give their answers."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Iterator
from typing import get_args, get_origin
from unittest.mock import create_autospec

import pytest
import stripe

from billhook import AlreadyOwned, AsyncBilling, AsyncSeller, Billing, Seller
from billhook.aio.charges import Reserving
from billhook.testing import InMemoryBilling, sample_subscription

TWINS = {Billing: AsyncBilling, Seller: AsyncSeller}


def public(kind):
    return {name: each for name, each in inspect.getmembers(kind) if not name.startswith("_")}


def members(*skipped):
    pairs = [(kind, name) for kind in TWINS for name in public(kind) if name not in skipped]
    return pytest.mark.parametrize(("kind", "name"), pairs)


def test_the_twins_have_the_same_names_and_are_made_alike():
    assert public(AsyncBilling).keys() - {"wrap"} == public(Billing).keys()
    assert public(AsyncSeller).keys() == public(Seller).keys()
    assert inspect.signature(AsyncBilling) == inspect.signature(Billing)
    assert [*inspect.signature(AsyncSeller).parameters] == [*inspect.signature(Seller).parameters]


@members()
def test_a_twin_has_the_same_signature_and_is_awaited(kind, name):
    sync, twin = getattr(kind, name), getattr(TWINS[kind], name)
    if isinstance(sync, property):
        assert inspect.signature(twin.fget) == inspect.signature(sync.fget)
        return
    wanted = inspect.signature(sync)
    if name == "reserve":
        wanted = wanted.replace(return_annotation=Reserving)
    elif get_origin(wanted.return_annotation) is Iterator:
        wanted = wanted.replace(return_annotation=AsyncIterator[get_args(wanted.return_annotation)])
        assert inspect.isasyncgenfunction(twin.__wrapped__)
    else:
        assert inspect.iscoroutinefunction(twin)
    assert inspect.signature(twin) == wanted


@members("plans", "packs", "spend", "spending", "reserve")
async def test_a_twin_passes_on_every_argument_in_another_thread(kind, name):
    spy = create_autospec(kind, instance=True)
    getattr(spy, name).side_effect = lambda *_, **__: threading.current_thread()
    if kind is Billing:
        twin = AsyncBilling.wrap(spy)
    else:
        twin = AsyncSeller(InMemoryBilling(), stripe.StripeClient("sk_test_unused"))
        twin._seller = spy
    arguments = {each: object() for each in inspect.signature(getattr(twin, name)).parameters}

    thread = await getattr(twin, name)(**arguments)

    getattr(spy, name).assert_called_once_with(**arguments)
    assert thread.name.startswith("billhook-")


async def test_an_app_tests_with_an_in_memory_billing():
    catalog = {
        "plans": {"paid": ["pro"]},
        "allowances": {"runs": {"free": 10, "packs": {"pack": 5}}},
    }
    memory = InMemoryBilling(catalog=catalog)
    billing = AsyncBilling.wrap(memory)
    memory.add(sample_subscription(user_id="u_1"))

    assert (await billing.user("u_1")).has("paid")
    assert (billing.plans, billing.packs) == ({"paid": ("pro",)}, {"pack"})
    assert await billing.spend("u_1", "runs", 2, key="a", account="acct_1")
    async with billing.spending("u_1", "runs", 3, key="b", account="acct_1") as spend:
        assert spend.remaining == 5
    assert memory.balance("u_1", "runs", account="acct_1").used == 5
    spends = await asyncio.gather(*(billing.spend("u_1", "runs", key=n) for n in range(100)))
    assert sum(map(bool, spends)) == 10
    with pytest.raises(TypeError, match="takes a Billing, not AsyncBilling"):
        AsyncBilling.wrap(billing)


async def test_two_tabs_of_an_async_app_buy_one_plan_as_one_customer(hook):
    simulated = hook.stripe
    sdk = stripe.StripeClient(simulated.api_key, base_addresses={"api": hook.deployment.stripe_api})
    monthly = {"unit_amount": 900, "currency": "usd", "recurring": {"interval": "month"}}
    price = sdk.v1.prices.create(monthly | {"product_data": {"name": "Pro"}}).id
    billing = AsyncBilling(hook.deployment.state_table, session=hook.pipeline.emulator.session)
    seller, url = AsyncSeller(billing, sdk), "http://127.0.0.1:1/thanks"

    tabs = await asyncio.gather(*(seller.checkout("u_1", price, success_url=url) for _ in "ab"))
    (still_open,) = sdk.v1.checkout.sessions.list({"status": "open"})
    hook.account.complete_checkout(still_open.id, "paid")

    assert {tab.customer for tab in tabs} == {await seller.customer_id("u_1")}
    assert (await billing.sync_checkout(still_open.id, expected_user="u_1")).access.has(price)
    assert [each.next_charge.total for each in await seller.overview("u_1")] == [900]
    with pytest.raises(AlreadyOwned):
        await seller.checkout("u_1", price, success_url=url)
