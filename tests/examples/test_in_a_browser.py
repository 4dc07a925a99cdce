"""The shop as `make example` runs it, in Chromium at a phone's width.

It needs `chromium` on the PATH and the `playwright` package. Screenshots go to pytest's `tmp_path`.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from rigs.ministack import eventually

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
WIDTH = 360
LOOPBACK_ONLY = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed."),
    pytest.mark.xdist_group("browser"),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop") / "examples"
    shutil.copytree(Path(__file__).parents[2] / "examples", folder)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    output = folder / "output"
    with (
        output.open("w") as file,
        subprocess.Popen(
            [folder / "run", "--port", "0"],
            env=os.environ | {"PATH": path, "FLASK_RUN_PORT": str(port), "PYTHONUNBUFFERED": "1"},
            stdout=file,
            stderr=file,
            start_new_session=True,
        ) as process,
    ):

        def is_running():
            assert process.poll() is None, output.read_text()
            return "Running on" in output.read_text()

        try:
            eventually(is_running, "the shop to start")
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(process.pid, signal.SIGTERM)


@pytest.fixture
def page(site, request):
    """The pricing page, for a user who has just signed up."""
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=CHROMIUM,
            args=LOOPBACK_ONLY,
            ignore_default_args=["--disable-back-forward-cache"],
        )
        size = {"width": WIDTH, "height": 740}
        page = browser.new_context(base_url=site, viewport=size, is_mobile=True).new_page()
        page.goto("/")
        page.get_by_label("E-mail").fill(f"{request.node.name[:40]}@example.com")
        press(page, "Sign up or in")
        yield page
        browser.close()


@pytest.fixture
def see(tmp_path):
    def see(page, *texts):
        """Check that the page says these things, at full size and with nothing cut off."""
        for text in texts:
            expect(page.locator("body")).to_contain_text(text)
        assert page.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [WIDTH] * 2
        page.screenshot(path=tmp_path / f"{len([*tmp_path.iterdir()]):02}.png", full_page=True)

    return see


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def offer(page, heading):
    return page.locator("section", has=page.get_by_role("heading", name=heading, exact=True))


def test_a_subscriber_with_two_tabs_pays_once_changes_plan_and_cancels(page, see):
    see(page, "after 14 days free")
    other = page.context.new_page()
    other.goto("/")
    press(offer(other, "Pro"), "Subscribe")
    see(other, "Due today")
    offer(page, "Pro").get_by_label("Seats").fill("3")
    press(offer(page, "Pro"), "Subscribe")
    press(page, "Pay")
    see(page, "You have Pro, with 3 seats")
    press(other, "Pay")
    see(other, "expired")
    other.goto("/")
    see(other, "Cancel your subscription first")

    follow(page, "Billing")
    see(page, "Next charge: $36.00", "Visa ending in 4242", "50 credits left")
    expect(page.get_by_role("heading", name="Pro,")).to_have_count(1)
    follow(page, "Change plan or seats")
    press(page, "Switch to Team")
    see(page, "Change to Team, with 3 seats", "You pay $90.00")
    press(page, "Confirm")
    see(page, "Team, 3 seats")
    follow(page, "Cancel")
    see(page, "You keep Team until")
    press(page, "Confirm")
    see(page, "It ends on")
    press(page, "Keep my subscription")
    see(page, "Next charge: $90.00")


def test_back_shows_the_next_user_nothing_of_the_last(page, see):
    press(offer(page, "100 credits"), "Buy")
    press(page, "Pay")
    follow(page, "Billing")
    see(page, "103 credits left")
    press(page, "Sign out")
    page.get_by_label("E-mail").fill("next@example.com")
    press(page, "Sign up or in")
    see(page, "Sign out")
    for _ in range(2):
        # A page from the back/forward cache does not load, so Playwright would wait for ever.
        page.evaluate("history.back()")
        page.wait_for_timeout(1000)
    see(page, "this month's 3")
    expect(page.locator("body")).not_to_contain_text("103 credits")


def test_a_buyer_turns_back_buys_credits_spends_one_and_signs_out(page, see):
    press(offer(page, "Pro for life"), "Buy")
    follow(page, "Back")
    press(offer(page, "100 credits"), "Buy")
    press(page, "Pay")
    see(page, "100 credits, for $5.00: Paid")
    follow(page, "Slogans")
    page.get_by_label("Topic").fill("<b>Tea</b>")
    press(page, "Write one for 1 credit")
    see(page, "<b>Tea</b>: you will")
    follow(page, "Poems")
    page.get_by_label("Topic").fill("Tea")
    press(page, "Write three lines, for 1 credit each")
    see(page, "At night, Tea again.")
    follow(page, "Billing")
    see(page, "99 credits left", "Orders")
    press(page, "Sign out")
    see(page, "Sign up or in")


def test_a_partner_mistypes_the_code_and_then_double_clicks(page, see):
    page.get_by_label("Partner code").fill("fiend")
    press(page, "Redeem")
    see(page, "That is not the partner code")
    follow(page, "Back to the prices")
    page.get_by_label("Partner code").fill("friend")
    page.get_by_role("button", name="Redeem").dblclick()
    see(page, "Free, as our partner")
    expect(page.get_by_role("heading", name="Pro,")).to_have_count(1)
    follow(page, "Reports")
    see(page, "Seats: 1")
